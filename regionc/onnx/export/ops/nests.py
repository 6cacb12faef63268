"""Any op by its geometry: each read of a nest is a tensor over its loops, and each term an operator on those."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from regionc.graph.graph import Graph, apply, arange, graph_of, known_value
from regionc.graph.op import Op, each
from regionc.graph.places import Assign, View
from regionc.ir.nest import Nest
from regionc.ir.operators import RECASTS
from regionc.ir.terms import Apply, CheckedIndex, Read, Reduction, Scalar
from regionc.ir.types import INT64, Shape
from regionc.ir.value import Argument, Literal, Ramp, Value, Virtual, literal
from regionc.onnx.export.draft import NotWrittenError
from regionc.onnx.export.ops.operators import applied
from regionc.onnx.export.ops.spelling import cast, node, spells
from regionc.ops.contract import Labelled, contract
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.reduce import Reduce
from regionc.ops.special import Erf
from regionc.regions.box import Affine, dense_strides


@spells(Op)  # type: ignore[type-abstract]
def by_geometry(op: Op, *operands: Any) -> tuple[Any, ...]:
    graph, values = graph_of(operands), [_value(x, x.shape) for x in operands]
    given = dict(zip(values, operands, strict=True))

    @cache
    def tensor(value: Value) -> Any:
        if value in given:
            return given[value]
        if isinstance(value, Literal):
            return graph.constant(value.data)
        if isinstance(value, Ramp):
            return arange(graph, value.type.size, value.start).reshape(value.shape)
        if isinstance(value, Virtual):
            return _filled(graph, value, tensor)
        raise NotWrittenError("ONNX has no nodes that do the same")

    return tuple(map(tensor, each(op.geometry(*values))))


@spells(Ufunc, Cast, Where)
def elementwise(op: Op, *operands: Any) -> Any:
    """Its geometry for one element is a formula for whole tensors, which ONNX broadcasts as NumPy does."""
    if isinstance(op, Ufunc) and op.name == "isnan" and op.loop[0].kind == "f":
        return node("IsNaN", *operands, dtype=bool)
    values = [_value(x, ()) for x in operands]
    given, result = dict(zip(values, operands, strict=True)), op.geometry(*values)
    assert isinstance(result, Virtual)
    y = _evaluated(graph_of(operands), result.nests[0], lambda read, _: given[read.buffer])
    (type,) = each(op.shape(*(x._type for x in operands)))
    return y if y.shape == type.shape else np.broadcast_to(y, type.shape)


@spells(Erf)
def erf(op: Erf, x: Any) -> Any:
    return node("Erf", x)


def _value(x: Any, shape: Shape) -> Value:
    known = known_value(x)
    return Argument(x._type.with_shape(shape), "", None) if known is None else literal(known.reshape(shape))


def _filled(graph: Graph, value: Virtual, tensor: Callable[[Value], Any]) -> Any:
    result: Any = np.broadcast_to(graph.constant(np.zeros((), value.type.dtype)), value.shape)
    for nest in value.nests:
        written = nest.written
        part = _evaluated(graph, nest, lambda read, terms, nest=nest: _read(tensor(read.buffer), nest, read, terms))
        part = np.broadcast_to(part, (*written.counts, *[1] * nest.reduced)).reshape(written.counts)
        if written.volume == value.type.size and written.dst == Affine(0, dense_strides(written.counts)):
            return part.reshape(value.shape)
        result = apply(Assign(written.dst), result, part)
    return result


def _read(x: Any, nest: Nest[Value], read: Read[Value], terms: Sequence[Any]) -> Any:
    """With an axis for each loop, of extent 1 where it does not move."""
    offset, strides = place = nest.address(read)
    shape = tuple(n if stride else 1 for n, stride in zip(nest.counts, strides, strict=True))
    if not read.indices:
        return apply(View(shape, place), x)
    addresses = offset
    for source, divisor, extent, stride in read.indices:
        is_whole = divisor == 1 and getattr(nest.formula.terms[source], "extent", None) == extent
        addresses = addresses + (terms[source] if is_whole else terms[source] // divisor % extent) * stride
    for axis, (n, stride) in enumerate(zip(shape, strides, strict=True)):
        if stride:
            addresses = addresses + arange(graph_of([x]), n).reshape(n, *(1 for _ in shape[axis + 1 :])) * stride
    return np.take(x, addresses)


def _evaluated(graph: Graph, nest: Nest[Value], read: Callable[..., Any]) -> Any:
    terms: list[Any] = []
    for term in nest.formula.terms:
        operands = [terms[position] for position in term.args]
        match term:
            case Read():
                result = read(term, terms)
            case Scalar(dtype, bits):
                result = graph.constant(np.frombuffer(bits, dtype)[0])
            case CheckedIndex(extent=extent, wraps=wraps):
                index = cast(operands[0], INT64)
                result = np.where(index < 0, index + extent, index) if wraps else index
            case Reduction():
                result = _reduced(nest, term, terms)
            case Apply(dtype, "cast"):
                result = cast(operands[0], dtype)
            case Apply(op=name) if name in RECASTS:
                raise NotWrittenError("ONNX cannot compute with complex numbers, or see one dtype as another")
            case Apply(op=name):
                result = applied(name, *operands)
        terms.append(result)
    return terms[-1]


def _reduced(nest: Nest[Value], term: Reduction, terms: Sequence[Any]) -> Any:
    """The products of a contraction are never stored."""
    kept, axes = nest.reduced_axes.start, tuple(range(len(nest.counts)))

    def over_loops(x: Any) -> Any:
        shape = (1,) * (len(axes) - x.ndim) + x.shape
        return np.broadcast_to(x, (*shape[:kept], *nest.reduced_counts))

    if term.contracts:
        left, right = (Labelled(over_loops(terms[k]), axes) for k in nest.formula.terms[term.arg].args)
        total = contract(left, right, axes[:kept])
    else:
        total = apply(Reduce(term.op, axes[kept:], term.dtype), over_loops(terms[term.arg]))
    return total.reshape((*total.shape, *[1] * nest.reduced))
