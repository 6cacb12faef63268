"""A program with named axes, evaluated at given sizes.

A new size should cost little, so whatever is equal is evaluated once: the layers of a model have the same boxes and
types. What comes out as it did at the last sizes is the very same object, by which an executor knows its own work.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Generic, NamedTuple, TypeVar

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
from regionc.ir.types import Shape, TensorType
from regionc.regions.box import Affine, Box
from regionc.regions.extent import Sizes, any_named, evaluated, is_named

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


class _Distinct(Generic[T]):
    """Gives things positions, equal ones the same."""

    def __init__(self) -> None:
        self.items: dict[T, int] = {}

    def position(self, item: T) -> int:
        return self.items.setdefault(item, len(self.items))


class _Made(NamedTuple, Generic[T]):
    """A step or a buffer, and the values that it was made from."""

    values: Hashable
    item: T


class Sizer:
    """In the boxes and the shapes that it holds, each number is a position among the program's distinct numbers.

    `firsts` has for each step the number of the one that is to stand in for it: its own, or an earlier one.
    """

    def __init__(self, program: Program, firsts: Sequence[int] | None = None) -> None:
        self._program, self._firsts = program, firsts or range(len(program.steps))
        steps = {k: program.steps[k] for k in self._firsts}
        unused = {name for k, step in enumerate(program.steps) if k not in steps for name in step.scratch}
        self._named = {name: buffer for name, buffer in program.tensors.items() if name not in unused}
        numbers: _Distinct[int] = _Distinct()
        loops: _Distinct[Loops] = _Distinct()
        types: _Distinct[TensorType] = _Distinct()
        self._type_of = {
            name: types.position(buffer.type)
            for name, buffer in self._named.items()
            if buffer.type.is_named or buffer.arena is not None or buffer.ramp is not None
        }
        self._loops_of = {k: [loops.position(_loops_of(nest)) for nest in step.nests] for k, step in steps.items()}
        self._in_terms = {k: [numbers.position(n) for n in _in_terms(steps[k]) if is_named(n)] for k in steps}
        self._loops = [each._replace(box=_mapped(each.box, numbers.position)) for each in loops.items]
        self._fixed = {k: _sized_loops(each, int) for k, each in enumerate(loops.items) if not each.box.is_named}
        self._types = list(types.items)
        self._shapes = [tuple(map(numbers.position, type.shape)) for type in self._types]
        self._numbers = list(numbers.items)
        self._layout = lru_cache(_LAYOUTS)(self._offsets)
        self._room = lru_cache(_LAYOUTS)(self._nbytes)
        self._buffers: dict[str, _Made[Buffer]] = {}
        self._steps: dict[int, _Made[Step]] = {}

    def at(self, sizes: Sizes) -> Program:
        """Steps keep their positions. It has yet to be checked that their accesses are in bounds."""
        of = partial(_number, sizes)
        numbers = list(map(of, self._numbers))
        loops = [self._fixed.get(k) or _sized_loops(each, numbers.__getitem__) for k, each in enumerate(self._loops)]
        shapes = (tuple(map(numbers.__getitem__, shape)) for shape in self._shapes)
        tensors = self._tensors(list(map(_sized_type, self._types, shapes)), sizes)
        steps = {}
        for k, positions in self._loops_of.items():
            own, in_terms = [loops[each] for each in positions], [numbers[each] for each in self._in_terms[k]]
            values, made = (*own, *in_terms), self._steps.get(k)
            if made is None or made.values != values:
                step = _sized_step(self._program.steps[k], iter(own), of, has_named_terms=bool(in_terms))
                made = self._steps[k] = _Made(values, step)
            steps[k] = made.item
        return Program(self._program.inputs, self._program.outputs, tensors, tuple([steps[k] for k in self._firsts]))

    def _tensors(self, types: list[TensorType], sizes: Sizes) -> dict[str, Buffer]:
        room = self._room(tuple([(name, _rounded_up(size)) for name, size in sizes.items()]))
        offsets = self._layout(tuple([max(type.nbytes, nbytes) for type, nbytes in zip(types, room, strict=True)]))
        tensors = dict(self._named)
        for name, position in self._type_of.items():
            type, buffer, made = types[position], tensors[name], self._buffers.get(name)
            values = type.shape, offsets.get(name), buffer.ramp and _number(sizes, buffer.ramp)
            if made is None or made.values != values:
                made = self._buffers[name] = _Made(values, _sized_buffer(buffer, type, *values[1:]))
            tensors[name] = made.item
        return tensors

    def _nbytes(self, sizes: tuple[tuple[str, int], ...]) -> list[int]:
        return [prod([evaluated(n, dict(sizes)) for n in type.shape]) * type.dtype.itemsize for type in self._types]

    def _offsets(self, nbytes: tuple[int, ...]) -> dict[str, int]:
        in_arena = (name for name, buffer in self._program.tensors.items() if buffer.arena is not None)
        return offsets_in_arena(self._program, {name: nbytes[self._type_of[name]] for name in in_arena})


def numbers_in(program: Program) -> Iterator[int]:
    """All that may be named extents, apart from its requirements."""
    for buffer in program.tensors.values():
        yield from (*buffer.type.shape, buffer.ramp or 0)
    for step in program.steps:
        yield from _in_terms(step)
        yield from (stage.tiles or 0 for stage in step.stages)
        for nest in step.nests:
            yield from nest.counts
            for offset, strides in nest.box.affines:
                yield from (offset, *strides)


def _in_terms(step: Step) -> Iterator[int]:
    """Those in its terms, or in its extern and its bindings."""
    yield from (extent for binding in step.bindings for extent in binding.shape)
    if isinstance(step, ExternStep):
        yield from step.extern.numbers
    for nest in step.nests:
        yield from (term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex))
        for access in (nest.write(""), *nest.reads):
            yield from (number for index in access.indices for number in index)


def _number(sizes: Sizes, value: int) -> int:
    if abs(number := evaluated(value, sizes)) >= 2**63:
        raise PlanError(f"{value} does not fit in 64 bits")
    return number


def _mapped(box: Box, of: Callable[[int], int]) -> Box:
    affines = [Affine(of(offset), tuple(map(of, strides))) for offset, strides in box.affines]
    return Box(tuple(map(of, box.counts)), tuple(affines))


def _rounded_up(size: int) -> int:
    step = 1 << max(0, size.bit_length() - _SIZE_BITS)
    return -(-size // step) * step


def _sized_type(type: TensorType, shape: Shape) -> TensorType:
    if min(shape, default=0) < 0 and any(n < 0 for n, old in zip(shape, type.shape, strict=True) if is_named(old)):
        raise PlanError(f"{type} has a negative extent")
    return TensorType(shape, type.dtype)


def _sized_buffer(buffer: Buffer, type: TensorType, arena: int | None, ramp: int | None) -> Buffer:
    if ramp is None:
        return Buffer(type, arena=arena, scratch=buffer.scratch)
    if ramp + type.size >= 2**63:
        raise PlanError(f"a ramp of {type} from {ramp} does not fit in 64 bits")
    return Buffer(type, data=ramp_data(ramp, type))


def _loops_of(nest: Nest[str]) -> Loops:
    return Loops(nest.box, nest.tiled, nest.reduced, nest.update is not None)


def _sized_loops(loops: Loops, of: Callable[[int], int]) -> Loops | None:
    """None if it writes nothing. Tiles are left as they are, for `Regrouper`."""
    numbered, tiled, reduced, is_update = loops
    box = _mapped(numbered, of)
    written = len(box.counts) - reduced
    if 0 in box.counts[:written]:
        return None
    # Only in a damaged plan does a parallel axis not move the write. The validator has to see that.
    repeats = any(box.counts[axis] > 1 and not box.dst.strides[axis] for axis in range(written))
    if tiled or is_update or repeats or min(box.counts, default=1) <= 0:
        return Loops(box, tiled, reduced, is_update)
    box = box.canonical()
    return Loops(box, 0, box.dst.strides.count(0), is_update)


def _sized_step(step: Step, loops: Iterator[Loops | None], of: Callable[[int], int], *, has_named_terms: bool) -> Step:
    """`loops` are those of its nests, in order."""
    if isinstance(step, ExternStep):
        return _sized_extern(step, of) if has_named_terms else step
    assert isinstance(step, LoopStep)

    def sized(nests: tuple[Nest[str], ...]) -> tuple[Nest[str], ...]:
        if has_named_terms:
            nests = tuple([_with_sized_terms(nest, of) for nest in nests])
        return tuple([_over(nest, own) for nest, own in zip(nests, loops, strict=False) if own])

    fill = sized(step.fill)
    tiles = of(step.tiled[0].tiles or 0) if step.tiled else None
    tiled = tuple([Stage(stage.output, sized(stage.nests), tiles) for stage in step.tiled])
    return LoopStep(step.output, fill, tiled if tiled and tiled[-1].nests else (), sized(step.updates), step.declined)


def _sized_extern(step: ExternStep, of: Callable[[int], int]) -> Step:
    inputs, outputs = (
        tuple(binding._replace(shape=tuple(map(of, binding.shape))) for binding in side)
        for side in (step.inputs, step.outputs)
    )
    extern: Extern = step.extern
    if any_named(extern.numbers):
        extern = extern.with_numbers(tuple(map(of, extern.numbers)))
    return attrs.evolve(step, extern=extern, inputs=inputs, outputs=outputs)


def _over(nest: Nest[str], loops: Loops) -> Nest[str]:
    box, tiled, reduced, _ = loops
    if 0 in box.counts:
        written = box.only_axes(range(len(box.counts) - reduced))
        return Nest(written, _reducing_nothing(nest.formula), nest.ops, 0, tiled)
    return Nest(box, nest.formula, nest.ops, reduced, tiled, nest.update)


def _with_sized_terms(nest: Nest[str], of: Callable[[int], int]) -> Nest[str]:
    formula = Formula(tuple([_sized_term(term, of) for term in nest.formula.terms]))
    update = nest.update and Update(nest.update.combine, _sized_indices(nest.update.indices, of))
    return nest._replace(formula=formula, update=update)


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
