"""The rules for nodes that stay themselves, and run once at merged axes."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import prod

from regionc.ir.types import Shape, stretches
from regionc.onnx.export.draft import Draft, NotWrittenError
from regionc.onnx.export.kinds import BROADCASTING, QUANTISERS, REDUCTIONS, SOFTMAXES, UNARY
from regionc.onnx.export.ranks.narrowing import Groups, Narrowing, aligned, grouped, is_per_tensor, merges, product_by
from regionc.onnx.export.standard import expand, reshape, transpose, typed
from regionc.regions.box import dense_strides
from regionc.regions.extent import any_named, is_named, typical


def _convenient(site: Narrowing, x: str) -> Shape:
    """For a node that takes any shape: the one that the elements are stored in."""
    return _within(site.draft.shape(site.first(x)), site.limit)


def _within(shape: Shape, rank: int) -> Shape:
    return product_by(shape, grouped([None if n == 1 else "any" for n in shape], rank))


@merges(*UNARY)
def _unary(site: Narrowing) -> list[str]:
    shape = _convenient(site, site.x) if len(site.shape) > site.limit else site.shape
    others = [site.reshaped(x, _convenient(site, x)) for x in site.node.input[1:] if site.node.op_type == "CastLike"]
    shapes = [shape, ()] if site.node.op_type == "DynamicQuantizeLinear" else [shape]
    return site.run([site.reshaped(site.x, shape), *others], *shapes)


@merges(*QUANTISERS)
def _quantiser(site: Narrowing) -> list[str]:
    if site.attribute("block_size"):
        raise NotWrittenError("its scales are for blocks")
    return _unary(site) if is_per_tensor(site.draft, site.node) else _on_axis(site, site.axis(1))


@merges(*BROADCASTING, "PRelu")
def _elementwise(site: Narrowing) -> list[str]:
    draft, result = site.draft, site.result
    whole = [x for x in site.node.input if aligned(draft.shape(x), len(result)) == result]
    if whole and all(x in whole or draft.types[x].size == 1 for x in site.node.input):
        shape = _convenient(site, whole[0])
        return site.run([site.reshaped(x, shape if x in whole else ()) for x in site.node.input], shape)
    operands, shape = _broadcast(site, site.node.input, result, 0)
    return site.run(operands, shape)


def _broadcast(site: Narrowing, operands: Sequence[str], batch: Shape, kept: int) -> tuple[list[str], Shape]:
    """The operands, with all but their last `kept` axes merged, and what those broadcast to.

    Axes merge where the same operands are broadcast. If too many are left, operands are expanded
    until two neighbours can merge, which are those that take the fewest elements.
    """
    draft, operands, limit = site.draft, list(operands), site.limit - kept
    if limit < 1 and any(n != 1 for n in batch):
        raise NotWrittenError(f"it needs a rank of {kept + 1}")
    if any(is_named(n) and stretches(n) for x in operands for n in draft.shape(x)):
        raise NotWrittenError("it broadcasts a named axis")
    while True:
        shapes = [aligned(draft.shape(x), len(batch) + kept) for x in operands]
        roles = [None if n == 1 else tuple(shape[axis] == 1 for shape in shapes) for axis, n in enumerate(batch)]
        groups = grouped(roles, limit)
        if len(groups) <= limit:
            break
        left, right = min(
            pairwise(groups),
            key=lambda pair: sum(typical(prod(_widened(shape, batch, [*pair[0], *pair[1]]))) for shape in shapes),
        )
        for position, shape in enumerate(shapes):
            if (wider := _widened(shape, batch, [*left, *right])) != shape:
                operands[position] = expand(draft, operands[position], wider)
    merged = [(*product_by(shape, groups), *shape[len(batch) :]) for shape in shapes]
    fitted = [
        x if draft.types[x].rank <= kept else site.reshaped(x, shape) for x, shape in zip(operands, merged, strict=True)
    ]
    return fitted, product_by(batch, groups)


def _widened(shape: Shape, batch: Shape, axes: list[int]) -> Shape:
    """Whole along all of these axes, unless it is broadcast along all."""
    if all(shape[axis] == 1 for axis in axes):
        return shape
    return tuple(batch[axis] if axis in axes else n for axis, n in enumerate(shape))


@merges("MatMul", "MatMulInteger")
def _product(site: Narrowing) -> list[str]:
    draft, (a, b) = site.draft, site.node.input[:2]
    if draft.types[a].rank == 1:
        a = reshape(draft, a, (1, *draft.shape(a)))
    if draft.types[b].rank == 1:
        b = reshape(draft, b, (*draft.shape(b), 1))
    rows, columns = draft.shape(a)[-2], draft.shape(b)[-1]
    batch = site.result[: max(draft.types[a].rank, draft.types[b].rank) - 2]
    operands, merged = _broadcast(site, [a, b], batch, 2)
    return site.run(operands, (*merged, rows, columns))


@merges(*REDUCTIONS)
def _reduction(site: Narrowing) -> list[str]:
    draft, shape = site.draft, site.shape
    given = site.numbers(1, "axes")
    if not given and site.attribute("noop_with_empty_axes"):
        return _unary(site)
    axes = {axis % len(shape) for axis in given or range(len(shape))}
    x, roles = site.x, [axis in axes for axis in range(len(shape))]
    groups = grouped([role or (None if n == 1 else False) for role, n in zip(roles, shape, strict=True)], site.limit)
    if len(groups) > site.limit:
        x = transpose(draft, x, sorted(range(len(shape)), key=roles.__getitem__))
        roles = sorted(roles)
        groups = [[axis for axis, _ in run] for _, run in groupby(enumerate(roles), lambda item: item[1])]
    merged = product_by(draft.shape(x), groups)
    reduced = [position for position, group in enumerate(groups) if roles[group[0]]]
    is_kept = site.attribute("keepdims", 1)
    result = [1 if axis in reduced else n for axis, n in enumerate(merged) if is_kept or axis not in reduced]
    if site.attribute("axes") or len(site.node.input) == 1:
        return site.run([site.reshaped(x, merged)], result, axes=reduced if given else None)
    return site.run([site.reshaped(x, merged), draft.extents(reduced)], result)


def _around(site: Narrowing, shape: Shape, axis: int) -> tuple[Groups, int]:
    """Groups that leave one axis alone, and its position among them."""
    roles = ["axis" if k == axis else None if n == 1 else k < axis for k, n in enumerate(shape)]
    groups = grouped(roles, site.limit)
    return groups, groups.index([axis])


def _on_axis(site: Narrowing, axis: int, operands: int = 1) -> list[str]:
    """For a node whose first operands and whose results differ in shape only along one axis, which they may lack."""
    draft, rank = site.draft, len(site.shape)
    groups, position = _around(site, site.shape, axis)
    shapes = [draft.shape(name) for name in site.node.output]
    merged = [product_by(s if len(s) == rank else (*s[:axis], 1, *s[axis:]), groups) for s in shapes]
    if len(shapes[0]) < rank:
        merged = [(*shape[:position], *shape[position + 1 :]) for shape in merged]
    inputs = [site.reshaped(x, product_by(draft.shape(x), groups)) for x in site.node.input[:operands]]
    if site.node.op_type in ("CumSum", "CumProd"):
        return site.run([*inputs, draft.extents(position)], *merged)
    return site.run(inputs, *merged, axis=position)


@merges("ArgMax", "ArgMin", "Split")
def _first_axis_by_default(site: Narrowing) -> list[str]:
    return _on_axis(site, site.axis(0))


@merges("TopK", "LpNormalization", *SOFTMAXES)
def _last_axis_by_default(site: Narrowing) -> list[str]:
    if site.node.op_type in SOFTMAXES and site.draft.opset < 13:
        shape = prod(site.shape[: site.axis(1)]), prod(site.shape[site.axis(1) :])
        return site.run([site.reshaped(site.x, shape)], shape, axis=1)
    return _on_axis(site, site.axis(-1))


@merges("CumSum", "CumProd")
def _scan(site: Narrowing) -> list[str]:
    (axis,) = site.numbers(1) or [0]
    return _on_axis(site, axis % len(site.shape))


@merges("Concat", "GatherElements", "ScatterElements")
def _side_by_side(site: Narrowing) -> list[str]:
    axis = site.axis(0)
    if (
        len({site.draft.types[x].with_extent(axis, 0).shape for x in site.node.input}) > 1
        and site.node.op_type != "Concat"
    ):
        raise NotWrittenError("its indices cover only a part of the other axes")
    if any(site.draft.types[x].rank != len(site.result) for x in site.node.input):
        raise NotWrittenError("its operands differ in rank")
    return _on_axis(site, axis, len(site.node.input))


@merges("Gather")
def _gather(site: Narrowing) -> list[str]:
    axis, indices = site.axis(0), site.node.input[1]
    groups, position = _around(site, site.shape, axis)
    shape, picked = product_by(site.shape, groups), site.draft.shape(indices)
    if len(shape) - 1 + len(picked) > site.limit:
        picked = (prod(picked),)
    result = (*shape[:position], *picked, *shape[position + 1 :])
    return site.run([site.reshaped(site.x, shape), site.reshaped(indices, picked)], result, axis=position)


@merges("GatherND", "ScatterND")
def _by_tuples(site: Narrowing) -> list[str]:
    indices, batch_axes = site.node.input[1], site.attribute("batch_dims", 0)
    *places, depth = site.draft.shape(indices)
    batch = [prod(places[:batch_axes])] if batch_axes else []
    rows, end = prod(places[batch_axes:]), batch_axes + depth
    rest = [prod(site.shape[end:])] if site.shape[end:] else []
    indexed, tuples = site.shape[batch_axes:end], site.reshaped(indices, (*batch, rows, depth))
    if len(batch) + depth + len(rest) > site.limit:
        indexed, tuples = (prod(indexed),), _ravelled(site.draft, tuples, indexed)
    data = (*batch, *indexed, *rest)
    operands = [site.reshaped(site.x, data), tuples]
    if site.node.op_type == "GatherND":
        return site.run(operands, (*batch, rows, *rest), batch_dims=1 if batch else None)
    return site.run([*operands, site.reshaped(site.node.input[2], (rows, *rest))], data)


def _ravelled(draft: Draft, tuples: str, shape: Shape) -> str:
    """Each tuple of indices into `shape`, which may be negative, as one index into its merged axes."""
    strides, own = dense_strides(shape), draft.shape(tuples)
    if tuples in draft.constants and not any_named(shape):
        return draft.constant((draft.constants[tuples] % shape * strides).sum(-1, keepdims=True))
    positive = typed(draft, draft.node("Mod", tuples, draft.extents(shape)), tuples, own)
    terms = typed(draft, draft.node("Mul", positive, draft.extents(strides)), tuples, own)
    return typed(draft, draft.node("ReduceSum", terms, axes=[-1]), tuples, (*own[:-1], 1))


@merges("LayerNormalization", "RMSNormalization")
def _layer_normalisation(site: Narrowing) -> list[str]:
    draft, axis = site.draft, site.axis(-1)
    inner = site.shape[axis:]
    outer = _within(site.shape[:axis], max(site.limit - 1, 1))
    shape = (*outer, prod(inner))
    parameters = [x for x in site.node.input[1:] if x]
    if any(draft.types[x].size != prod(draft.shape(x)[-len(inner) :]) for x in parameters):
        raise NotWrittenError("its parameters differ between rows")
    rows = [
        reshape(draft, expand(draft, reshape(draft, x, draft.shape(x)[-len(inner) :]), inner), shape[-1:])
        for x in parameters
    ]
    return site.run([site.reshaped(site.x, shape), *rows], shape, (*outer, 1), axis=-1)


@merges("BatchNormalization", "InstanceNormalization", "GroupNormalization")
@merges("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _by_channel(site: Narrowing) -> list[str]:
    groups = grouped(["batch", "channel", *("space" for _ in site.shape[2:])], site.limit)
    shapes = [
        product_by(site.result, groups),
        *(site.draft.shape(name) if name else () for name in site.node.output[1:]),
    ]
    return site.run([site.reshaped(site.x, product_by(site.shape, groups))], *shapes)


@merges("Trilu")
def _triangle(site: Narrowing) -> list[str]:
    shape = prod(site.shape[:-2]), *site.shape[-2:]
    return site.run([site.reshaped(site.x, shape)], shape)


@merges("ConstantOfShape")
def _filled(site: Narrowing) -> list[str]:
    return site.run([site.draft.extents([prod(site.result)])], [prod(site.result)])
