"""How often each value would be evaluated, if it were fused into all its readers.

Readers that meet again in one formula at the same address, as in `x * sigmoid(x)`, share one evaluation. So the pass
goes backwards, and follows each value's *uses* through the ops that read it element for element.
"""

from collections import Counter, defaultdict
from math import prod
from typing import NamedTuple

from regionc.ir.nest import Nest, computes
from regionc.ir.terms import Read
from regionc.ir.value import Value, Virtual
from regionc.passes.gathering import is_gathered
from regionc.passes.lowered import Lowered

_SMALL_SHARE = 1 / 8


class Place(NamedTuple):
    """A read of some value's nests. The operands of a join are its branches, which one kernel may compute together."""

    reader: Value
    number: int | None = None
    branch: Value | None = None


class Use(NamedTuple):
    """One place where a value's formula would be written out."""

    evaluations: float
    elements: float
    """How many of those differ, apart from broadcasts."""
    computes: bool
    """Whether the place is in arithmetic, which needs a kernel, and not only in Regions."""
    reduces: bool = False


class Demand(NamedTuple):
    """All the uses of a value together."""

    evaluations: float
    elements: float
    """How many of its elements are needed."""
    copies: float
    """In how many uses the average one of those is."""
    computes: bool
    is_reduced: bool
    """Whether one use is a reduction and another is not, as in a softmax. Such stages meet in scratch."""
    small_uses: int
    """How many uses take only a little of it, such as a row, while another takes most."""
    branches: int
    """The most branches of one join that use it, as both of `stack([a + b, a - b])` do."""

    @property
    def times(self) -> float:
        return self.evaluations / self.elements if self.elements else 0


def demand_of(lowered: Lowered) -> dict[Value, Demand]:
    uses: dict[Value, dict[Place, Use]] = defaultdict(dict)
    for value in lowered.outputs.values():
        uses[value][Place(value)] = _stored(value)
    demands = {}
    for value in reversed(lowered.values):
        own = uses.pop(value)
        together = _by_read(own)
        demands[value] = demand = _total(value, list(map(max, together)), max(map(len, together)))
        if not isinstance(value, Virtual):
            for source in value.sources:
                uses[source][Place(source)] = _stored(source)
            continue
        # With several uses, it is weighed for storing itself. What it reads then counts it once.
        place = next(iter(own)) if len(together) == 1 else Place(value)
        for (source, key), use in _uses_by(value, place, demand).items():
            uses[source][key] = max(use, uses[source].get(key, use))
    return demands


def _stored(value: Value) -> Use:
    return Use(value.type.size, value.type.size, computes=False)


def _by_read(uses: dict[Place, Use]) -> list[list[Use]]:
    groups = defaultdict(list)
    for (reader, number, _), use in uses.items():
        groups[reader, number].append(use)
    return list(groups.values())


def _total(value: Value, uses: list[Use], branches: int) -> Demand:
    touched = sum(min(use.elements, value.type.size) for use in uses)
    elements = min(touched, value.type.size)
    evaluations = sum(use.evaluations for use in uses)
    copies, is_reduced = touched / elements if elements else 0, len({use.reduces for use in uses}) > 1
    shares = [use.elements / value.type.size for use in uses if use.computes and use.elements] if uses[1:] else []
    small_uses = sum(share < _SMALL_SHARE for share in shares) if max(shares, default=0) > 1 / 2 else 0
    return Demand(evaluations, elements, copies, any(use.computes for use in uses), is_reduced, small_uses, branches)


def _uses_by(value: Virtual, place: Place, demand: Demand) -> dict[tuple[Value, Place], Use]:
    """By source and place: what `value` asks of its sources, for the share of its elements that is needed."""
    evaluations: Counter[tuple[Value, Place]] = Counter()
    elements: Counter[tuple[Value, Place]] = Counter()
    for nest in value.nests:
        for number, read in enumerate(nest.formula.reads):
            if is_gathered(nest, read):  # what those repeat is weighed apart, so together they count as one pass
                key = read.buffer, Place(value, None, read.buffer)
                evaluations[key] = elements[key] = min(elements[key] + nest.box.volume, read.buffer.type.size)
                continue
            is_in_step = not (read.indices or nest.reduced) and nest.address(read) == nest.dst
            key = read.buffer, place if is_in_step and len(value.nests) == 1 else Place(value, number, read.buffer)
            evaluations[key] += nest.box.volume
            elements[key] += points_apart_from_broadcasts(nest, read)
    share = demand.elements / value.type.size if value.nests else 0
    is_arithmetic = demand.computes or computes(value.nests)
    reduces = any(nest.reduced for nest in value.nests)
    return {key: Use(share * evaluations[key], share * elements[key], is_arithmetic, reduces) for key in evaluations}


def points_apart_from_broadcasts(nest: Nest[Value], read: Read[Value]) -> int:
    if read.indices:
        return nest.box.volume
    return prod(count for count, stride in zip(nest.counts, nest.address(read).strides, strict=True) if stride)
