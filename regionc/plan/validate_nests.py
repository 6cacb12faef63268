"""The validator's checks of one nest: its loops, the types of its terms, and the bounds of its accesses."""

from math import prod

from regionc.errors import PlanError, within
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_TERMS
from regionc.ir.nest import Access, Nest
from regionc.ir.operators import RECASTS, REDUCTIONS, can_recast, is_arithmetic, result_dtype
from regionc.ir.steps import Stage, Tensors
from regionc.ir.terms import Apply, CheckedIndex, Read, Reduction, Scalar, Term
from regionc.ir.types import BOOL, INT64, MAX_BYTES, MAX_RANK, DType
from regionc.regions.box import Affine, Box


def check_nest_form(nest: Nest[str], stage: Stage, tensors: Tensors) -> None:
    _check_loops(nest, stage.tiles)
    output = tensors[stage.output]
    if nest.is_region:
        if nest.formula.dtype != output.type.dtype:
            raise PlanError(f"copies {nest.formula.dtype} to {output.type.dtype}; expected one dtype")
        _check_read(nest, nest.formula.reads[0], tensors)
    else:
        _check_formula(nest, tensors)
        if nest.formula.dtype != output.type.dtype:
            raise PlanError(f"its last term is not {output.type.dtype}, as {stage.output!r} is")

    _check_address(nest, nest.write(stage.output), output)
    if nest.update:
        combine = nest.update.combine
        if combine != "set" and not (combine in REDUCTIONS and is_arithmetic(output.type.dtype)):
            raise PlanError(f"cannot reduce {output.type.dtype} by {combine!r}")


def check_nest_numbers(nest: Nest[str], stage: Stage, tensors: Tensors) -> None:
    counts, output = nest.counts, tensors[stage.output]
    fewest = 0 if nest.update else 1
    if min(counts, default=1) < fewest or nest.box.volume > MAX_BYTES:
        raise PlanError(f"expected sizes and counts of at least 1, and at most 2**60 points, got {counts}")
    if stage.tiles is not None and prod(counts[: nest.tiled]) != stage.tiles:
        raise PlanError(f"its tiled axes {counts[: nest.tiled]} do not count {stage.tiles} tiles")
    for number, term in enumerate(nest.formula.terms):
        if isinstance(term, Read):
            prefix = "" if nest.is_region else f"term {number} (read): "
            _check_bounds(nest, nest.access(term), f"{prefix}reads", tensors[term.buffer])
        elif isinstance(term, CheckedIndex) and term.extent < 1:
            raise PlanError(f"term {number} (index): expected an extent of at least 1, got {term.extent}")
    _check_bounds(nest, nest.write(stage.output), "writes", output)


def checked_filling(nest: Nest[str], output: Buffer) -> Box:
    """The points that write an element each, and just their addresses. For scratch, those of one tile."""
    counts, ((offset, strides), *_) = nest.box
    axes = slice(nest.tiled if output.scratch else 0, len(counts) - nest.reduced)
    box = Box(counts[axes], (Affine(offset, strides[axes]),))
    if not box.is_nested():
        raise PlanError("each destination stride must exceed the reach of the smaller ones")
    return box


def _check_loops(nest: Nest[str], tiles: int | None) -> None:
    counts = nest.counts
    if len(counts) > MAX_RANK:
        raise PlanError(f"has {len(counts)} loops; the limit is {MAX_RANK}")
    if any(len(address.strides) != len(counts) for address in nest.box.affines):
        raise PlanError(f"expected a stride for each of its {len(counts)} loops")
    if not 0 <= nest.tiled <= len(counts) - nest.reduced or (tiles is None and nest.tiled):
        raise PlanError(f"cannot have {nest.tiled} tiled axes")


def _check_formula(nest: Nest[str], tensors: Tensors) -> None:
    terms = nest.formula.terms
    if not 0 < len(terms) <= MAX_TERMS:
        raise PlanError(f"expected 1 to {MAX_TERMS} terms, got {len(terms)}")
    varying: set[int] = set()  # the terms that change along the reduced axes
    reduced: set[int] = set()  # those that depend on a reduction
    for number, term in enumerate(terms):
        with within(f"term {number} ({term.op})"):
            if not all(0 <= arg < number for arg in term.args):
                raise PlanError(f"its arguments {list(term.args)} must be earlier terms")
            operands = [terms[arg].dtype for arg in term.args]
            if isinstance(term, Read):
                _check_read(nest, term, tensors)
            elif not _is_well_typed(term, operands):
                raise PlanError(f"cannot give {term.dtype} from ({', '.join(map(str, operands))})")
            if isinstance(term, Reduction) and term.arg in reduced:
                raise PlanError("reduces the result of another reduction")
        if isinstance(term, Reduction) or reduced.intersection(term.args):
            reduced.add(number)
        moves = isinstance(term, Read) and any(nest.address(term).strides[nest.reduced_axes.start :])
        if moves or (varying.intersection(term.args) and not isinstance(term, Reduction)):
            varying.add(number)
    if nest.formula.result in varying:
        raise PlanError("its last term varies along the reduced axes")


def _is_well_typed(term: Term[str], operands: list[DType]) -> bool:
    if term.op == "where":
        return operands == [BOOL, term.dtype, term.dtype]
    if term.op in RECASTS:
        return can_recast(term.op, operands, term.dtype)
    if not all(map(is_arithmetic, [term.dtype, *operands])):
        return False
    match term:
        case Scalar():
            return len(term.bits) == term.dtype.itemsize
        case CheckedIndex():
            return operands[0].kind in "iu" and term.dtype == INT64
        case Reduction():
            return operands == [term.dtype] and (term.op == "sum" or not term.contracts)
        case Apply(op="cast"):
            return len(operands) == 1
    dtype = result_dtype(term.op, operands) if operands else None
    return dtype is not None and dtype == term.dtype


def _check_read(nest: Nest[str], read: Read[str], tensors: Tensors) -> None:
    buffer = tensors[read.buffer]
    if buffer.type.dtype != read.dtype:
        raise PlanError(f"reads {read.buffer!r} as {read.dtype}, but it is {buffer.type.dtype}")
    _check_address(nest, nest.access(read), buffer)


def _check_address(nest: Nest[str], access: Access[str], buffer: Buffer) -> None:
    if buffer.scratch and any(access.address.strides[: nest.tiled]):
        raise PlanError("an address in scratch must be the same in every tile")
    if not all(isinstance(nest.formula.terms[index.source], CheckedIndex) for index in access.indices):
        raise PlanError("expected each digit to be of an index term")


def _check_bounds(nest: Nest[str], access: Access[str], verb: str, buffer: Buffer) -> None:
    if access.indices and any(min(index.divisor, index.extent) < 1 for index in access.indices):
        raise PlanError(f"{verb} by a digit; expected a divisor and an extent of at least 1")
    low, high = access.footprint(nest.counts).bounds(0) if access.indices else access.address.bounds(nest.counts)
    if (low < 0 or high >= buffer.extent) and nest.box.volume:
        raise PlanError(f"{verb} {access.buffer!r} at {low} to {high}, but it has {buffer.extent} elements")
