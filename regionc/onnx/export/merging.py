"""How each standard op runs with fewer axes. A rule gives tensors that have its node's results in their order."""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple, TypeAlias

from onnx import NodeProto

from regionc.ir.spans import Span
from regionc.ir.types import Shape
from regionc.onnx.export.draft import Draft, NotWrittenError, attributes_of, is_standard
from regionc.onnx.export.geometry import ops_of
from regionc.onnx.export.kinds import BROADCASTING, QUANTISERS, REDUCTIONS, SOFTMAXES, UNARY
from regionc.onnx.export.permutations import steps_of
from regionc.onnx.export.standard import expand, reshape, select, tile, transpose, typed
from regionc.onnx.export.tidy import is_reshape
from regionc.ops.blocks import Regroup
from regionc.ops.indexing import Slice
from regionc.regions.extent import typical

Groups: TypeAlias = list[list[int]]
"""Neighbouring axes that become one. An axis in no group has the extent 1."""


class Narrowing(NamedTuple):
    """A node above the limit, as its rule sees it. All its tensors have static shapes."""

    draft: Draft
    node: NodeProto
    limit: int
    writers: dict[str, NodeProto]
    """Of the tensors before it."""

    @property
    def x(self) -> str:
        return str(self.node.input[0])

    @property
    def shape(self) -> Shape:
        return self.draft.shape(self.x)

    @property
    def result(self) -> Shape:
        return self.draft.shape(self.node.output[0])

    def attribute(self, name: str, default: Any = None) -> Any:
        return attributes_of(self.node).get(name, default)

    def axis(self, default: int) -> int:
        return int(self.attribute("axis", default)) % len(self.shape)

    def numbers(self, position: int, attribute: str = "") -> list[int] | None:
        """An input, or in older opsets an attribute."""
        if position >= len(self.node.input) or not self.node.input[position]:
            return self.attribute(attribute)  # type: ignore[no-any-return]
        if (value := self.draft.value(self.node.input[position])) is None:
            raise NotWrittenError(f"its input {self.node.input[position]!r} is not constant")
        return list(value.ravel().tolist())

    def first(self, x: str) -> str:
        """The tensor that `x` is a reshape of."""
        while x in self.writers and is_reshape(self.draft, self.writers[x]):
            x = self.writers[x].input[0]
        return x

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        """Engines look for a DequantizeLinear just before the node that reads it, so the integers are reshaped."""
        draft, first = self.draft, self.first(x)
        writer = self.writers.get(first)
        if draft.shape(first) == tuple(shape):
            return first
        if writer is None or not (is_standard(writer, ["DequantizeLinear"]) and _is_per_tensor(draft, writer)):
            return reshape(draft, x, shape) if draft.shape(x) != tuple(shape) else x
        (result,) = draft.like(writer, [reshape(draft, writer.input[0], shape), *writer.input[1:]])
        draft.types[result] = draft.types[x].with_shape(shape)
        return result

    def run(self, operands: Sequence[str], *shapes: Sequence[int], **attributes: Any) -> list[str]:
        """The node itself on these first operands. Its results have these shapes, or all the same."""
        draft, node = self.draft, self.node
        inputs = [*operands, *node.input[len(operands) :]]
        results = draft.like(node, inputs, **attributes)
        for position, (result, name) in enumerate(zip(results, node.output, strict=True)):
            if name:
                draft.types[result] = draft.types[name].with_shape(shapes[min(position, len(shapes) - 1)])
        if (rank := max(draft.types[name].rank for name in (*inputs, *results) if name)) > self.limit:
            raise NotWrittenError(f"with its axes merged it still has rank {rank}")
        return results


Rule: TypeAlias = Callable[[Narrowing], list[str]]
RULES: dict[str, Rule] = {}


def _rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _groups(roles: Sequence[Hashable], limit: int) -> Groups:
    """Axes with no role are dropped, and neighbours of one role merged, each only until `limit` groups are left."""
    groups = [[axis] for axis in range(len(roles))]
    for axis in range(len(roles)):
        if roles[axis] is None and len(groups) > limit:
            groups.remove([axis])
    for position in reversed(range(1, len(groups))):
        if len(groups) > limit and roles[groups[position - 1][0]] == roles[groups[position][0]]:
            groups[position - 1] += groups.pop(position)
    return groups


def _merged(shape: Shape, groups: Groups) -> Shape:
    return tuple(prod(shape[axis] for axis in group) for group in groups)


def _aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _is_per_tensor(draft: Draft, node: NodeProto) -> bool:
    return draft.is_static(node.input[1]) and draft.types[node.input[1]].size == 1


def _convenient(site: Narrowing, x: str) -> Shape:
    """For a node that takes any shape: the one that the elements are stored in."""
    stored = site.draft.shape(site.first(x))
    return (
        stored if len(stored) <= site.limit else _merged(stored, _groups([n != 1 or None for n in stored], site.limit))
    )


@_rule(*UNARY)
def _unary(site: Narrowing) -> list[str]:
    shape = _convenient(site, site.x) if len(site.shape) > site.limit else site.shape
    others = [site.reshaped(x, _convenient(site, x)) for x in site.node.input[1:] if site.node.op_type == "CastLike"]
    shapes = [shape, ()] if site.node.op_type == "DynamicQuantizeLinear" else [shape]
    return site.run([site.reshaped(site.x, shape), *others], *shapes)


@_rule(*QUANTISERS)
def _quantiser(site: Narrowing) -> list[str]:
    if site.attribute("block_size"):
        raise NotWrittenError("its scales are for blocks")
    return _unary(site) if _is_per_tensor(site.draft, site.node) else _on_axis(site, site.axis(1))


@_rule(*BROADCASTING, "PRelu")
def _elementwise(site: Narrowing) -> list[str]:
    draft, result = site.draft, site.result
    whole = [x for x in site.node.input if _aligned(draft.shape(x), len(result)) == result]
    if whole and all(x in whole or draft.types[x].size == 1 for x in site.node.input):
        shape = _convenient(site, whole[0])
        return site.run([site.reshaped(x, shape if x in whole else ()) for x in site.node.input], shape)
    operands, shape = _broadcast(site, site.node.input, result, 0)
    return site.run(operands, shape)


def _broadcast(site: Narrowing, operands: Sequence[str], batch: Shape, kept: int) -> tuple[list[str], Shape]:
    """The operands, with all but their last `kept` axes merged, and what those broadcast to.

    Axes merge where the same operands are broadcast. If too many are left, the smallest operands are expanded.
    """
    draft, operands, limit = site.draft, list(operands), site.limit - kept
    if limit < 1 and any(n != 1 for n in batch):
        raise NotWrittenError(f"it needs a rank of {kept + 1}")
    while True:
        shapes = [_aligned(draft.shape(x), len(batch) + kept) for x in operands]
        roles = [None if n == 1 else tuple(shape[axis] == 1 for shape in shapes) for axis, n in enumerate(batch)]
        groups = _groups(roles, limit)
        if len(groups) <= limit:
            break
        # Expanding an axis gives it the role of its neighbour, as far as one operand goes.
        left, right = min(
            ((a, b) for a, b in zip(groups, groups[1:], strict=False)),
            key=lambda pair: sum(typical(prod(_widened(shape, batch, [*pair[0], *pair[1]]))) for shape in shapes),
        )
        for position, shape in enumerate(shapes):
            if (wider := _widened(shape, batch, [*left, *right])) != shape:
                operands[position] = expand(draft, operands[position], wider)
    merged = [(*_merged(shape, groups), *shape[len(batch) :]) for shape in shapes]
    fitted = [
        x if draft.types[x].rank <= kept else site.reshaped(x, shape) for x, shape in zip(operands, merged, strict=True)
    ]
    return fitted, _merged(batch, groups)


def _widened(shape: Shape, batch: Shape, axes: list[int]) -> Shape:
    """Whole along all of these axes, unless it is broadcast along all."""
    if all(shape[axis] == 1 for axis in axes):
        return shape
    return tuple(batch[axis] if axis in axes else n for axis, n in enumerate(shape))


@_rule("MatMul", "MatMulInteger")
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


@_rule(*REDUCTIONS)
def _reduction(site: Narrowing) -> list[str]:
    draft, shape = site.draft, site.shape
    given = site.numbers(1, "axes")
    if not given and site.attribute("noop_with_empty_axes"):
        return _unary(site)
    axes = {axis % len(shape) for axis in given or range(len(shape))}
    x, roles = site.x, [axis in axes for axis in range(len(shape))]
    groups = _groups([role or (None if n == 1 else False) for role, n in zip(roles, shape, strict=True)], site.limit)
    if len(groups) > site.limit:
        x = transpose(draft, x, sorted(range(len(shape)), key=roles.__getitem__))
        roles = sorted(roles)
        groups = [[axis for axis, _ in run] for _, run in groupby(enumerate(roles), lambda item: item[1])]
    merged = _merged(draft.shape(x), groups)
    reduced = [position for position, group in enumerate(groups) if roles[group[0]]]
    is_kept = site.attribute("keepdims", 1)
    result = [1 if axis in reduced else n for axis, n in enumerate(merged) if is_kept or axis not in reduced]
    if site.attribute("axes") or len(site.node.input) == 1:
        return site.run([site.reshaped(x, merged)], result, axes=reduced if given else None)
    return site.run([site.reshaped(x, merged), draft.extents(reduced)], result)


def _around(site: Narrowing, shape: Shape, axis: int) -> tuple[Groups, int]:
    """Groups that leave one axis alone, and its position among them."""
    roles = ["axis" if k == axis else None if n == 1 else k < axis for k, n in enumerate(shape)]
    groups = _groups(roles, site.limit)
    return groups, groups.index([axis])


def _on_axis(site: Narrowing, axis: int, operands: int = 1) -> list[str]:
    """For a node whose first operands and whose results differ in shape only along one axis, which they may lack."""
    draft, rank = site.draft, len(site.shape)
    groups, position = _around(site, site.shape, axis)
    shapes = [draft.shape(name) for name in site.node.output]
    merged = [_merged(s if len(s) == rank else (*s[:axis], 1, *s[axis:]), groups) for s in shapes]
    if len(shapes[0]) < rank:
        merged = [(*shape[:position], *shape[position + 1 :]) for shape in merged]
    inputs = [site.reshaped(x, _merged(draft.shape(x), groups)) for x in site.node.input[:operands]]
    if site.node.op_type in ("CumSum", "CumProd"):
        return site.run([*inputs, draft.extents(position)], *merged)
    return site.run(inputs, *merged, axis=position)


@_rule("ArgMax", "ArgMin", "Split")
def _first_axis_by_default(site: Narrowing) -> list[str]:
    return _on_axis(site, site.axis(0))


@_rule("TopK", "LpNormalization", *SOFTMAXES)
def _last_axis_by_default(site: Narrowing) -> list[str]:
    if site.node.op_type in SOFTMAXES and site.draft.opset < 13:
        shape = prod(site.shape[: site.axis(1)]), prod(site.shape[site.axis(1) :])
        return site.run([site.reshaped(site.x, shape)], shape, axis=1)
    return _on_axis(site, site.axis(-1))


@_rule("CumSum", "CumProd")
def _scan(site: Narrowing) -> list[str]:
    (axis,) = site.numbers(1) or [0]
    return _on_axis(site, axis % len(site.shape))


@_rule("Concat", "GatherElements", "ScatterElements")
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


@_rule("Gather")
def _gather(site: Narrowing) -> list[str]:
    axis, indices = site.axis(0), site.node.input[1]
    groups, position = _around(site, site.shape, axis)
    shape, picked = _merged(site.shape, groups), site.draft.shape(indices)
    if len(shape) - 1 + len(picked) > site.limit:
        picked = (prod(picked),)
    result = (*shape[:position], *picked, *shape[position + 1 :])
    return site.run([site.reshaped(site.x, shape), site.reshaped(indices, picked)], result, axis=position)


@_rule("GatherND", "ScatterND")
def _by_tuples(site: Narrowing) -> list[str]:
    indices, batch_axes = site.node.input[1], site.attribute("batch_dims", 0)
    *places, depth = site.draft.shape(indices)
    batch = [prod(places[:batch_axes])] if batch_axes else []
    rows, end = prod(places[batch_axes:]), batch_axes + depth
    rest = [prod(site.shape[end:])] if site.shape[end:] else []
    data = (*batch, *site.shape[batch_axes:end], *rest)
    operands = [site.reshaped(site.x, data), site.reshaped(indices, (*batch, rows, depth))]
    if site.node.op_type == "GatherND":
        return site.run(operands, (*batch, rows, *rest), batch_dims=1 if batch else None)
    return site.run([*operands, site.reshaped(site.node.input[2], (rows, *rest))], data)


@_rule("LayerNormalization", "RMSNormalization")
def _layer_normalisation(site: Narrowing) -> list[str]:
    draft, axis = site.draft, site.axis(-1)
    inner = site.shape[axis:]
    outer = _merged(site.shape, _groups([n != 1 or None for n in site.shape[:axis]], max(site.limit - 1, 1)))
    shape = (*outer, prod(inner))
    parameters = [x for x in site.node.input[1:] if x]
    if any(draft.types[x].size != prod(draft.shape(x)[-len(inner) :]) for x in parameters):
        raise NotWrittenError("its parameters differ between rows")
    rows = [
        reshape(draft, expand(draft, reshape(draft, x, draft.shape(x)[-len(inner) :]), inner), shape[-1:])
        for x in parameters
    ]
    return site.run([site.reshaped(site.x, shape), *rows], shape, (*outer, 1), axis=-1)


@_rule("BatchNormalization", "InstanceNormalization", "GroupNormalization")
@_rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _by_channel(site: Narrowing) -> list[str]:
    groups = _groups(["batch", "channel", *("space" for _ in site.shape[2:])], site.limit)
    shapes = [_merged(site.result, groups), *(site.draft.shape(name) if name else () for name in site.node.output[1:])]
    return site.run([site.reshaped(site.x, _merged(site.shape, groups))], *shapes)


@_rule("Trilu")
def _triangle(site: Narrowing) -> list[str]:
    shape = prod(site.shape[:-2]), *site.shape[-2:]
    return site.run([site.reshaped(site.x, shape)], shape)


@_rule("ConstantOfShape")
def _filled(site: Narrowing) -> list[str]:
    return site.run([site.draft.extents([prod(site.result)])], [prod(site.result)])


@_rule("Transpose")
def _transpose(site: Narrowing) -> list[str]:
    x, axes = site.x, site.attribute("perm", range(len(site.shape))[::-1])
    for step in steps_of(site.shape, axes, site.limit):
        x = transpose(site.draft, site.reshaped(x, step.shape), step.axes)
    return [x]


@_rule("DepthToSpace", "SpaceToDepth")
def _blocks(site: Narrowing) -> list[str]:
    op = ops_of(site.draft, site.node)[-1].op
    assert isinstance(op, Regroup)
    return [transpose(site.draft, reshape(site.draft, site.x, op.split), op.axes)]


def _axis_by_axis(site: Narrowing, shape: Shape, changes: dict[int, int], change: "_Change") -> list[str]:
    """For a node that gives some axes new extents, each without regard to the others: as many at once as fit."""
    x, pending = site.x, list(changes)
    while pending:
        for count in reversed(range(1, len(pending) + 1)):
            now = pending[:count]
            groups = _groups(
                [axis if axis in now else None if n == 1 else "kept" for axis, n in enumerate(shape)], site.limit
            )
            if len(groups) <= site.limit:
                break
        else:
            raise NotWrittenError(f"it needs a rank of {len(groups)}")
        x = change(
            site.reshaped(x, _merged(shape, groups)), [group[0] if group[0] in now else None for group in groups]
        )
        shape = tuple(changes[axis] if axis in now else n for axis, n in enumerate(shape))
        pending = pending[count:]
    return [x]


_Change: TypeAlias = Callable[[str, list[int | None]], str]
"""Changes a tensor. It is told which of the node's axes each of its own is, for those that are to change."""


@_rule("Slice")
def _slice(site: Narrowing) -> list[str]:
    draft, op = site.draft, ops_of(site.draft, site.node)[-1].op
    spans = op.spans if isinstance(op, Slice) else [Span(0, n) for n in site.shape]

    def change(x: str, axes: list[int | None]) -> str:
        return select(
            draft, x, [Span(0, n) if k is None else spans[k] for k, n in zip(axes, draft.shape(x), strict=True)]
        )

    changes = {axis: span.length for axis, span in enumerate(spans) if span != Span(0, site.shape[axis])}
    return _axis_by_axis(site, site.shape, changes, change)


@_rule("Expand")
def _expand(site: Narrowing) -> list[str]:
    draft, whole = site.draft, _aligned(site.shape, len(site.result))
    groups = _groups([None if n == 1 else n == own for n, own in zip(site.result, whole, strict=True)], site.limit)
    shape, result = _merged(whole, groups), _merged(site.result, groups)

    def change(x: str, axes: list[int | None]) -> str:
        return expand(draft, x, [n if k is None else result[k] for k, n in zip(axes, draft.shape(x), strict=True)])

    return _axis_by_axis(site, shape, {axis: n for axis, n in enumerate(result) if n != shape[axis]}, change)


@_rule("Tile")
def _tile(site: Narrowing) -> list[str]:
    repeats = site.numbers(1) or []

    def change(x: str, axes: list[int | None]) -> str:
        return tile(site.draft, x, [1 if axis is None else repeats[axis] for axis in axes])

    return _axis_by_axis(site, site.shape, {k: site.result[k] for k, n in enumerate(repeats) if n != 1}, change)


@_rule("Pad")
def _pad(site: Narrowing) -> list[str]:
    draft, node, pads = site.draft, site.node, site.numbers(1, "pads") or []
    axes = [axis % len(site.shape) for axis in site.numbers(3) or range(len(site.shape))]
    widths = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))

    def change(x: str, axes: list[int | None]) -> str:
        own = [0 if axis is None else widths[axis][side] for side in (0, 1) for axis in axes]
        is_input = len(node.input) > 1
        (result,) = (
            draft.like(node, [x, draft.extents(own), *node.input[2:3]]) if is_input else draft.like(node, [x], pads=own)
        )
        return typed(
            draft, result, x, [n if k is None else site.result[k] for k, n in zip(axes, draft.shape(x), strict=True)]
        )

    return _axis_by_axis(site, site.shape, {k: site.result[k] for k, pair in widths.items() if any(pair)}, change)
