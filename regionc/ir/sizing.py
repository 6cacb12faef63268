"""A program with named axes, evaluated at given sizes.

A new size should cost little, so whatever is equal is evaluated once: the layers of a model have the same boxes and
types. What comes out as it did at the last sizes is the very same object, by which an executor knows its own work.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from regionc.errors import PlanError
from regionc.ir.arena import offsets_in_arena
from regionc.ir.buffer import Buffer, ramp_data
from regionc.ir.extern import Extern
from regionc.ir.formula import Formula, FormulaBuilder
from regionc.ir.nest import Nest, Update
from regionc.ir.operators import identity_of
from regionc.ir.program import Program
from regionc.ir.steps import ExternStep, LoopStep, Stage, Step
from regionc.ir.terms import CheckedIndex, IndexTerm, Read, Reduction, Scalar, Term
from regionc.ir.types import TensorType
from regionc.regions.box import Affine, Box
from regionc.regions.extent import Extent, Sizes, any_named, evaluated, is_named

T = TypeVar("T")

_SIZE_BITS = 3
"""The arena is laid out for sizes that are rounded up to so many significant bits."""
_LAYOUTS = 64


class Loops(NamedTuple):
    """A nest's box and the roles of its axes."""

    box: Box
    tiled: int
    reduced: int
    is_update: bool

    @property
    def is_idle(self) -> bool:
        return 0 in self.box.counts[: len(self.box.counts) - self.reduced]


class _Distinct(Generic[T]):
    """Numbers things, equal ones alike."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def number(self, item: T) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


class _Values(NamedTuple):
    """Each distinct thing, at some sizes."""

    of: Callable[[int], int]
    loops: list[Loops]
    types: list[TensorType]


class _Made(NamedTuple):
    """A step or a buffer, and the values that it was made from."""

    key: Hashable
    item: Any


class Sizer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._loops: _Distinct[Loops] = _Distinct()
        self._types: _Distinct[TensorType] = _Distinct()
        self._named = {
            name: self._types.number(buffer.type)
            for name, buffer in program.tensors.items()
            if buffer.type.is_named or buffer.arena is not None or buffer.ramp is not None
        }
        self._in_arena = [name for name, buffer in program.tensors.items() if buffer.arena is not None]
        self._nests = [[self._loops.number(_loops_of(nest)) for nest in step.nests] for step in program.steps]
        self._others = [tuple(filter(is_named, _other_numbers(step))) for step in program.steps]
        self._offsets = lru_cache(_LAYOUTS)(self._placed)
        self._last: dict[int | str, _Made] = {}

    def at(self, sizes: Sizes) -> Program:
        """Steps keep their positions. It has yet to be checked that their accesses are in bounds."""
        of = _evaluator(sizes)
        loops = [_sized_loops(each, of) for each in self._loops.numbers]
        types = [_sized_type(each, of) for each in self._types.numbers]
        values, program = _Values(of, loops, types), self._program
        room = _evaluator({name: _rounded_up(size) for name, size in sizes.items()})
        pairs = zip(types, self._types.numbers, strict=True)
        offsets = self._offsets(tuple([max(type.nbytes, room(named.nbytes)) for type, named in pairs]))
        tensors = dict(program.tensors)
        for name, number in self._named.items():
            ramp = tensors[name].ramp
            key = types[number], offsets.get(name), ramp and of(ramp)
            tensors[name] = self._made(name, key, partial(_sized_buffer, tensors[name], *key))
        steps = tuple([self._step(number, values) for number in range(len(program.steps))])
        return Program(program.inputs, program.outputs, tensors, steps)

    def _made(self, place: int | str, key: Hashable, make: Callable[[], T]) -> T:
        last = self._last.get(place)
        if last is None or last.key != key:
            last = self._last[place] = _Made(key, make())
        item: T = last.item
        return item

    def _step(self, number: int, values: _Values) -> Step:
        loops = tuple([values.loops[each] for each in self._nests[number]])
        others = tuple(map(values.of, self._others[number]))
        make = partial(_sized_step, self._program.steps[number], iter(loops), values.of if others else None)
        return self._made(number, (loops, others), make)

    def _placed(self, nbytes: tuple[int, ...]) -> dict[str, int]:
        return offsets_in_arena(self._program, {name: nbytes[self._named[name]] for name in self._in_arena})


def numbers_in(program: Program) -> Iterator[int]:
    """All that may be named extents, apart from its requirements."""
    for buffer in program.tensors.values():
        yield from (*buffer.type.shape, buffer.ramp or 0)
    for step in program.steps:
        yield from _other_numbers(step)
        for nest in step.nests:
            yield from nest.counts
            for offset, strides in nest.box.affines:
                yield from (offset, *strides)


def _other_numbers(step: Step) -> Iterator[int]:
    """Those outside its boxes."""
    yield from (stage.tiles for stage in step.stages if stage.tiles is not None)
    yield from (extent for binding in step.bindings for extent in binding.shape)
    if isinstance(step, ExternStep):
        yield from step.extern.numbers
    for nest in step.nests:
        yield from (term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex))
        for access in (nest.write(""), *nest.reads):
            yield from (number for index in access.indices for number in index)


def _evaluator(sizes: Sizes) -> Callable[[int], int]:
    known: dict[int, int] = {}

    def of(value: int) -> int:
        if type(value) is not Extent:
            return value
        if (number := known.get(value)) is None:
            number = known[value] = evaluated(value, sizes)
            if abs(number) >= 2**63:
                raise PlanError(f"{value} does not fit in 64 bits")
        return number

    return of


def _rounded_up(size: int) -> int:
    step = 1 << max(0, size.bit_length() - _SIZE_BITS)
    return -(-size // step) * step


def _sized_type(type: TensorType, of: Callable[[int], int]) -> TensorType:
    if not type.is_named:
        return type
    if any(of(extent) < 0 for extent in type.shape if is_named(extent)):
        raise PlanError(f"{type} has a negative extent")
    return type.with_shape(map(of, type.shape))


def _sized_buffer(buffer: Buffer, type: TensorType, arena: int | None, ramp: int | None) -> Buffer:
    if ramp is None:
        return Buffer(type, arena=arena, scratch=buffer.scratch)
    return Buffer(type, data=ramp_data(ramp, type))


def _loops_of(nest: Nest[str]) -> Loops:
    return Loops(nest.box, nest.tiled, nest.reduced, nest.update is not None)


def _sized_loops(loops: Loops, of: Callable[[int], int]) -> Loops:
    named, tiled, reduced, is_update = loops
    affines = [Affine(of(offset), tuple(map(of, strides))) for offset, strides in named.affines]
    box = Box(tuple(map(of, named.counts)), tuple(affines))
    if min(box.counts, default=1) <= 0 or is_update:
        return loops._replace(box=box)
    box, reduced = canonical_loops(box, tiled, reduced)
    return Loops(box, tiled, reduced, is_update)


def canonical_loops(box: Box, tiled: int, reduced: int) -> tuple[Box, int]:
    """The parallel axes become canonical, and so do the reduced ones. Gives the new number of those too."""
    if not (tiled or reduced):
        return box.canonical(), 0
    axes = box.axes
    parallel = Box.from_axes(box.offsets, axes[tiled : len(axes) - reduced]).canonical()
    summed = Box.from_axes(box.offsets, axes[len(axes) - reduced :]).canonical().axes
    return Box.from_axes(parallel.offsets, axes[:tiled] + parallel.axes + summed), len(summed)


def _sized_step(step: Step, loops: Iterator[Loops], of: Callable[[int], int] | None) -> Step:
    """`loops` are those of its nests, in order. `of` is given only if a number outside them is named."""
    if isinstance(step, ExternStep):
        return _sized_extern(step, of) if of else step
    assert isinstance(step, LoopStep)

    def sized(nests: tuple[Nest[str], ...]) -> tuple[Nest[str], ...]:
        pairs = zip(nests, loops, strict=False)
        return tuple([_sized_nest(nest, own, of) for nest, own in pairs if not own.is_idle])

    fill = sized(step.fill)
    tiled = [Stage(name, sized(nests), of(tiles) if of and tiles else tiles) for name, nests, tiles in step.tiled]
    has_tiles = tiled and tiled[-1].nests
    return LoopStep(step.output, fill, tuple(tiled) if has_tiles else (), sized(step.updates), step.declined)


def _sized_extern(step: ExternStep, of: Callable[[int], int]) -> Step:
    inputs, outputs = (
        tuple(binding._replace(shape=tuple(map(of, binding.shape))) for binding in side)
        for side in (step.inputs, step.outputs)
    )
    extern: Extern = step.extern
    if any_named(extern.numbers):
        extern = extern.with_numbers(tuple(map(of, extern.numbers)))
    return attrs.evolve(step, extern=extern, inputs=inputs, outputs=outputs)


def _sized_nest(nest: Nest[str], loops: Loops, of: Callable[[int], int] | None) -> Nest[str]:
    formula, update, (box, tiled, reduced, _) = nest.formula, nest.update, loops
    if of:
        formula = Formula(tuple([_sized_term(term, of) for term in formula.terms]))
        update = update and Update(update.combine, _sized_indices(update.indices, of))
    if 0 in box.counts:
        return Nest(box.only_axes(range(len(box.counts) - reduced)), _reducing_nothing(formula), nest.ops, 0, tiled)
    return Nest(box, formula, nest.ops, reduced, tiled, update)


def _sized_term(term: Term[str], of: Callable[[int], int]) -> Term[str]:
    if isinstance(term, Read) and term.indices:
        return term._replace(indices=_sized_indices(term.indices, of))
    return term._replace(extent=of(term.extent)) if isinstance(term, CheckedIndex) else term


def _sized_indices(indices: tuple[IndexTerm, ...], of: Callable[[int], int]) -> tuple[IndexTerm, ...]:
    return tuple([IndexTerm(*map(of, index)) for index in indices])


def _reducing_nothing(formula: Formula[str]) -> Formula[str]:
    terms: FormulaBuilder[str] = FormulaBuilder()
    positions: list[int] = []
    for term in formula.terms:
        if isinstance(term, Reduction):
            term = Scalar(term.dtype, identity_of(term.op, term.dtype).tobytes())
        positions.append(terms.add(term.moved(positions)))
    return terms.finish(positions[-1])
