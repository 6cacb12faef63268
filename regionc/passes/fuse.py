"""Compose each virtual tensor with those that it reads, so that nests read only stored tensors."""

from collections import Counter, defaultdict
from typing import TypeAlias

import attrs

from regionc.graph.op import Input
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest, buffers_read, computes
from regionc.ir.provenance import Provenance
from regionc.ir.rejoin import rejoin
from regionc.ir.value import Returned, Value, Virtual
from regionc.passes import payoff
from regionc.passes.contractions import contracting
from regionc.passes.definition import Definition
from regionc.passes.demand import demand_of
from regionc.passes.effort import Chain, Patience, budget_for
from regionc.passes.gathering import has_gathers, is_gathered
from regionc.passes.lowered import Lowered
from regionc.passes.options import Options
from regionc.passes.payoff import Declined
from regionc.passes.substitute import CutAxisError, substitute
from regionc.passes.widen import widened
from regionc.progress import track
from regionc.regions.compose_named import UndecidedError
from regionc.regions.cut import OverBudgetError

Nests: TypeAlias = list[Nest[Value]]

_MAX_RETREAT = 16
"""How many values back fusion looks for a better one to store."""


def fuse(lowered: Lowered, options: Options) -> Lowered:
    fusion = _Fusion(lowered, options)
    for value in track(lowered.values, "fusing"):
        if isinstance(value, Virtual):
            fusion.define(value)
    return attrs.evolve(lowered, definitions=fusion.definitions)


class _Fusion:
    def __init__(self, lowered: Lowered, options: Options) -> None:
        self.definitions: dict[Value, Definition] = {}
        self._lowered = lowered
        self._options = options
        self._patience = Patience(options.target)
        self._node_names = [node.name for node in lowered.nodes]
        self._stored = {*lowered.outputs.values(), *lowered.stored_writes}
        self._demands = demand_of(lowered)
        self._repeated: dict[Value, Declined] = {}
        """The values that are not worth repeating in their uses, and why."""
        self._reads: Counter[Value] = Counter()
        self._gathers: Counter[Value] = Counter()
        self._chains: dict[Value, Chain] = {}
        self._depths: Counter[Value] = Counter()
        for value in lowered.values:
            if isinstance(value, Returned):
                self._stored.update(value.sources)
            elif isinstance(value, Virtual):
                for nest in value.nests:
                    for read in nest.formula.reads:
                        self._reads[read.buffer] += nest.box.volume
                        if is_gathered(nest, read):
                            self._gathers[read.buffer] += nest.box.volume

    def define(self, value: Virtual) -> None:
        nests = self._resolve(self._own_nests(value), value, _MAX_RETREAT)
        self.definitions[value] = Definition(value, nests)
        if declined := payoff.repetition(self.definitions[value], self._demands[value], self._patience.target):
            self._repeated[value] = declined
        sources = value.sources
        self._depths[value] = 1 + max((self._depths[source] for source in sources), default=0)
        fused = (self._chains[s] for s in sources if s in self._chains and s not in self._stored)
        self._chains[value] = max(fused, key=lambda chain: chain.weight, default=Chain()).then(nests, len(value.nests))

    def _own_nests(self, value: Virtual) -> Nests:
        """The nests that the geometry computer gave, marked with their node."""
        number = self._lowered.maker[value]
        node = self._lowered.nodes[number]
        ops = Provenance(self._node_names, 0 if isinstance(node.op, Input) else 1 << number)
        return [nest.computing(nest.formula.blaming(node.name), ops) for nest in value.nests]

    def _resolve(self, nests: Nests, consumer: Value, retreat: int) -> Nests:
        """The nests of `consumer`, composed with each virtual tensor that they read."""
        groups: dict[Formula[Value], Nests] = defaultdict(list)
        for nest in nests:
            groups[nest.formula].append(nest)
        resolved: Nests = []
        for formula, group in groups.items():
            for producer in formula.buffers:
                readers = [nest for nest in group if producer in nest.formula.buffers]
                if readers and isinstance(producer, Virtual):
                    others = [nest for nest in group if producer not in nest.formula.buffers]
                    group = others + self._read(readers, producer, consumer, retreat)
            resolved += group
        return rejoin(resolved) if len(groups) > 1 else resolved

    def _read(self, readers: Nests, value: Virtual, consumer: Value, retreat: int) -> Nests:
        """The readers of `value`, fused with it if that pays."""
        producer = self.definitions[value]
        if value in self._lowered.stored_writes:
            producer.reason = "it is one of many writes in a row"
            return readers
        is_inside_an_op = value not in self._lowered.results
        if not (self._options.across_ops or producer.alias or is_inside_an_op):
            return readers
        is_stored = value in self._stored
        if is_stored and computes(producer.nests):
            return readers
        fused = self._fused(readers, value)
        if not isinstance(fused, Declined):
            # A tensor that is stored anyway is read as it lies, unless reading through it is as simple.
            return readers if is_stored and len(fused) > len(readers) else fused

        if not is_stored:
            if fused.is_over_budget:
                self._patience.halve()
            if self._options.across_ops and (past := self._by_whole_axes(readers, value)):
                return past
            if retreat and (past := self._past_expansion(readers, value, retreat)):
                return self._resolve(past, consumer, retreat - 1)
        producer.reason = f"not fused into {self._lowered.node_of(consumer).name}: {fused.reason}"
        self._stored.add(value)
        return readers

    def _by_whole_axes(self, readers: Nests, value: Virtual) -> Nests | None:
        """Indexed reads of part of an axis, composed as reads of all of it: of the value, or of what it crops."""
        if not any(read.indices and read.buffer is value for nest in readers for read in nest.formula.reads):
            return None
        for retreat in range(_MAX_RETREAT):
            wide = [widened(nest, value) for nest in readers]
            if (retreat or wide != readers) and not isinstance(fused := self._fused(wide, value), Declined):
                return fused
            if len(value.nests) > 1 or computes(value.nests):
                return None
            (before,) = value.sources
            if not isinstance(before, Virtual) or before in self._stored:
                return None
            stepped = self._one_step_back(readers, value)
            if isinstance(stepped, Declined):
                return None
            readers, value = stepped, before
        return None

    def _past_expansion(self, readers: Nests, value: Virtual, retreat: int) -> Nests | None:
        """Windows and broadcasts are larger than what they read. Fuse that one step, and store what lies before."""
        nests = self.definitions[value].nests
        if contracting(nests) or value.type.size <= 2 * sum(source.type.size for source in buffers_read(nests)):
            return None
        alone, target = Definition(value, value.nests), self._patience.target
        if has_gathers(readers) and payoff.repetition(alone, self._demands[value], target):
            return None  # a table of positions, which is there to be computed once
        stepped = self._one_step_back(readers, value)
        return None if isinstance(stepped, Declined) or not _has_grown(value, retreat) else stepped

    def _fused(self, readers: Nests, value: Virtual) -> Nests | Declined:
        if value in self._repeated:
            return self._repeated[value]
        return self._compose(readers, self.definitions[value])

    def _one_step_back(self, readers: Nests, value: Virtual) -> Nests | Declined:
        return self._compose(readers, Definition(value, self._own_nests(value)))

    def _compose(self, readers: Nests, producer: Definition) -> Nests | Declined:
        value = producer.value
        if not producer.alias and (reason := self._patience.objection(self._chains[value], self._depths[value])):
            return Declined(reason, is_over_budget=True)
        if declined := payoff.never_repeated(readers, producer, self._reads[value]):
            return declined
        if declined := payoff.gathering(readers, producer, self._gathers[value], self._options):
            return declined
        budget = budget_for(len(readers), len(producer.nests))
        try:
            fused = rejoin(part for nest in readers for part in substitute(nest, producer, budget))
        except UndecidedError:
            return Declined("the two do not compose in one way at every size")
        except OverBudgetError:
            return Declined("composing the two exceeds the work budget", is_over_budget=True)
        except CutAxisError:
            return Declined("its Regions change along an axis that is reduced over or indexed")
        declined = None if producer.alias else payoff.objection(readers, producer, fused, self._patience.target)
        return declined or fused


def _has_grown(value: Value, depth: int) -> bool:
    """Whether a much smaller tensor lies at most `depth` steps before this one."""
    layer = {value}
    for _ in range(depth):
        layer = {source for each in layer if isinstance(each, Virtual) for source in each.sources}
        if not layer:
            return False
        if 2 * max(source.type.size for source in layer) <= value.type.size:
            return True
    return False
