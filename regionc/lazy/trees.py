"""A reduction as a tree: the tensors that give its partial results, combine some of those, and finish it."""

from regionc.graph.op import Partial, each
from regionc.ir.loops import Loops
from regionc.ir.types import TensorType
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.lowering import Lowering
from regionc.lazy.tensors import Batched, Chunked, Factor, Nested, Operand, Tensors
from regionc.ops.reduce import Reduce
from regionc.regions.box import dense_strides

_FAN_IN = range(2, 33)


def partial_of(tensor: Batched) -> Partial | None:
    return tensor.op.partial([operand.type for operand in tensor.given])


def leaves(tensor: Batched, tensors: Tensors) -> Batched | None:
    """The same op with the axes that it reduces over as its last, if it has any and can be run on parts of them."""
    reduced = {
        factor: n
        for operand in tensor.given
        for factor, n in zip(operand.factors, tensors[operand.tensor].type.shape, strict=True)
        if factor and factor not in tensor.factors
    }
    if not (reduced and (partial := partial_of(tensor))):
        return None
    results = each(partial.op.shape(*(operand.type for operand in tensor.given)))
    return tensor._replace(
        type=TensorType((*tensor.type.shape, *reduced.values()), results[tensor.position].dtype),
        factors=(*tensor.factors, *reduced),
        op=partial.op,
        results=results,
        partial_axes=len(reduced),
    )


def branches(lowering: Lowering, partials: Chunked, tensor: Batched, size: int) -> tuple[Batched, Grid]:
    """What combines neighbouring partial results of a tensor, and windows that fit in `size` with their copy."""
    type, kept, partial = partials.type, tensor.type.rank, partial_of(tensor)
    assert partial is not None
    op = Reduce(partial.combine, tuple(range(kept, type.rank)), type.dtype)
    view = lowering.nested(lowering.stand_in(partials).reshape(type.shape), tensor.name)
    factors = tuple(Factor(axis, 0) for axis in range(type.rank))
    operand = Operand(lowering.add(view), type, factors)
    combined = Batched(
        type, tensor.name, factors, op, op.batching([type]), (operand,), (op.shape(type),), 0, len(op.axes)
    )
    grid, left = list(partials.chunks), min(max(size // (2 * partials.chunk_bytes), _FAN_IN[0]), _FAN_IN[-1])
    for axis in reversed(op.axes):
        grid[axis] = Cuts.even(type.shape[axis], left)
        left //= grid[axis].size
    return combined, tuple(grid)


def root(lowering: Lowering, total: Chunked, tensor: Batched) -> Nested:
    """The tensor, from the one partial result that is left."""
    loops, partial = Loops(tensor.type.shape), partial_of(tensor)
    assert partial is not None
    result = loops.read(lowering.stand_in(total), dense_strides(tensor.type.shape))
    if partial.divisor is not None:
        result = result.astype("float64") / partial.divisor
    return lowering.nested(loops.result(result.astype(tensor.type.dtype)), tensor.name)
