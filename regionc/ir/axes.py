"""The named axes of a plan's inputs: finding their sizes, and checking what the plan requires of them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import NamedTuple

from regionc.errors import SizeError
from regionc.ir.ceilings import MAX_NAMED_AXES
from regionc.ir.types import Shape, TensorType
from regionc.regions.conditions import Condition
from regionc.regions.extent import TYPICAL_SIZE, Sizes, axes_in, evaluated, is_named, named

_NEARBY = 130
"""So many sizes around a wanted one are tried, which passes any usual multiple."""
_MAX_TRIALS = 20_000


class Requirement(NamedTuple):
    """A condition, with the name and the kind of the node that has it."""

    condition: Condition
    node: str
    kind: str

    @property
    def axes(self) -> frozenset[str]:
        return axes_in([self.condition.left, self.condition.right])


class Place(NamedTuple):
    input: str
    axis: int

    def __str__(self) -> str:
        return f"axis {self.axis} of input {self.input!r}"


class Axes:
    def __init__(self, inputs: Mapping[str, TensorType], requirements: Sequence[Requirement] = ()) -> None:
        self.inputs, self.requirements = inputs, requirements
        self._extents = {
            Place(name, axis): extent
            for name, type in inputs.items()
            for axis, extent in enumerate(type.shape)
            if is_named(extent)
        }
        self._sources: dict[str, Place] = {}
        """Where each size is read."""
        for place, extent in self._extents.items():
            for name in axes_in([extent]):
                if extent == named(name):
                    self._sources.setdefault(name, place)

    @property
    def names(self) -> set[str]:
        return set(self._sources)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __str__(self) -> str:
        names = [str(named(name)) for name in self]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def check_known(self, extents: Iterable[int] = ()) -> None:
        """Raise SizeError unless the inputs' shapes decide these extents, their own, and the requirements."""
        if len(self._sources) > MAX_NAMED_AXES:
            raise SizeError(f"the inputs have {len(self._sources):,} named axes; the limit is {MAX_NAMED_AXES}")
        required = (name for each in self.requirements for name in each.axes)
        for name in sorted(axes_in([*extents, *self._extents.values()]).union(required) - self.names):
            raise SizeError(f"no input has an axis that is just {name!r}, so its size cannot be known")

    def sizes_of(self, shapes: Mapping[str, Shape]) -> dict[str, int]:
        """From the shape of each input. Raises SizeError unless the plan takes those shapes."""
        self._check_numbers(shapes)
        sizes = {name: shapes[place.input][place.axis] for name, place in self._sources.items()}
        for place, extent in self._extents.items():
            if (size := shapes[place.input][place.axis]) != evaluated(extent, sizes):
                known = self._told(axes_in([extent]), sizes)
                raise SizeError(f"{place} is {extent}, and has the size {size}; but {known}")
        self.check(sizes)
        return sizes

    def sizes_for(self, shapes: Mapping[str, Shape], wanted: Sizes | None = None) -> dict[str, int]:
        """From the shapes of some inputs. The sizes that they leave open are near the wanted, or else typical."""
        if shapes.keys() == self.inputs.keys():
            return self.sizes_of(shapes)
        self._check_numbers(shapes)
        given = {place: shapes[place.input][place.axis] for place in self._extents if place.input in shapes}
        by_extent: dict[int, int] = {self._extents[place]: size for place, size in given.items()}
        read = {name: by_extent[named(name)] for name in self.decided_by(shapes)}
        equations = [Condition(self._extents[place], "==", size) for place, size in given.items()]
        if (sizes := self.near({**(wanted or {}), **read}, equations)) is not None:
            return sizes
        # What is wrong with these inputs alone is the best explanation.
        if all(axes_in([self._extents[place]]) <= read.keys() for place in given):
            decided = [each for each in self.requirements if each.axes <= read.keys()]
            Axes({name: self.inputs[name] for name in shapes}, decided).sizes_of(shapes)
        raise SizeError(f"no sizes of {self} were found that meet the conditions; give every input")

    def decided_by(self, inputs: Container[str]) -> set[str]:
        """The names whose sizes can be read from these inputs."""
        extents = {extent for place, extent in self._extents.items() if place.input in inputs}
        return {name for name in self if named(name) in extents}

    def _check_numbers(self, shapes: Mapping[str, Shape]) -> None:
        for name, shape in shapes.items():
            type = self.inputs[name]
            fixed = zip(type.shape, shape, strict=False)
            if len(shape) != type.rank or any(n != size for n, size in fixed if not is_named(n)):
                raise SizeError(f"input {name!r} has the shape {shape}, but the plan expects {type}")

    def check(self, sizes: Sizes) -> None:
        for each in self.requirements:
            if not each.condition.holds(sizes):
                known = self._told(each.axes, sizes)
                raise SizeError(f"node {each.node!r} ({each.kind}) needs {each.condition}, but {known}")

    def _told(self, names: Iterable[str], sizes: Sizes) -> str:
        return " and ".join(f"{named(name)} is {sizes[name]} ({self._sources[name]})" for name in sorted(names))

    def near(self, wanted: Sizes, also: Iterable[Condition] = ()) -> dict[str, int] | None:
        """Sizes that the plan takes and that meet `also`, close to the wanted ones, if a short search finds any."""
        conditions = [*also, *(each.condition for each in self.requirements)]
        conditions += [Condition(0, "<=", extent) for extent in self._extents.values()]
        order = {name: position for position, name in enumerate(self)}
        # Each is tested as soon as the last of its axes has a size.
        ready: dict[str | None, list[Condition]] = defaultdict(list)
        for each in dict.fromkeys(conditions):
            ready[max(axes_in([each.left, each.right]), key=order.__getitem__, default=None)].append(each)
        if not all(each.holds({}) for each in ready[None]):
            return None
        trials = count()

        def extend(sizes: dict[str, int], others: list[str]) -> Iterator[dict[str, int]]:
            if not others:
                yield sizes
                return
            name, *rest = others
            decided = ready[name]
            for size in _candidates(name, wanted.get(name, TYPICAL_SIZE), decided, sizes):
                if next(trials) >= _MAX_TRIALS:
                    return
                if all(each.holds(sizes | {name: size}) for each in decided):
                    yield from extend(sizes | {name: size}, rest)

        return next(extend({}, list(self)), None)


def _candidates(name: str, wanted: int, conditions: list[Condition], sizes: dict[str, int]) -> list[int]:
    """Those around the wanted size, and those at which a condition that is linear there begins to hold."""
    candidates = {0, 1, *islice(count(max(0, wanted - _NEARBY // 2)), _NEARBY)}
    for condition in conditions:
        here, next_to = (evaluated(condition.right - condition.left, sizes | {name: n}) for n in (wanted, wanted + 1))
        if here != next_to:
            root = wanted + here // (here - next_to)
            candidates.update(size for size in (root, root + 1) if size >= 0)
    return sorted(candidates, key=lambda size: (abs(size - wanted), -size))
