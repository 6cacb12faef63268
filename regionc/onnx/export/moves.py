"""The writers of the movement ops."""

from regionc.graph.op import Arange, Constant
from regionc.onnx.export.draft import Draft
from regionc.onnx.export.writers import writes
from regionc.ops.indexing import Slice
from regionc.ops.join import Concatenate
from regionc.ops.pad import Pad
from regionc.ops.repeat import Broadcast, Tile
from regionc.ops.reshape import Reshape
from regionc.ops.transpose import Transpose


@writes(Constant)
def constant(draft: Draft, op: Constant) -> str:
    return draft.constant(op.data)


@writes(Arange)
def arange(draft: Draft, op: Arange) -> str:
    if not op.extents:
        return draft.extents(op.start)
    flat = draft.node("Range", start=op.start, limit=op.start + op.shape().size, delta=1)
    return draft.node("Reshape", flat, shape=op.extents)


@writes(Reshape)
def reshape(draft: Draft, op: Reshape, x: str) -> str:
    return draft.node("Reshape", x, shape=op.extents)


@writes(Transpose)
def transpose(draft: Draft, op: Transpose, x: str) -> str:
    return draft.node("Transpose", x, perm=op.axes) if op.axes else x


@writes(Slice)
def slice_(draft: Draft, op: Slice, x: str) -> str:
    ends = [s.last + 1 if s.step > 0 else s.last - 1 - n for s, n in zip(op.spans, draft.shape(x), strict=True)]
    axes = list(range(len(ends)))
    return draft.node(
        "Slice", x, starts=[s.start for s in op.spans], ends=ends, axes=axes, steps=[s.step for s in op.spans]
    )


@writes(Broadcast)
def broadcast(draft: Draft, op: Broadcast, x: str) -> str:
    return draft.node("Expand", x, shape=op.target)


@writes(Tile)
def tile(draft: Draft, op: Tile, x: str) -> str:
    return draft.node("Tile", x, repeats=op.repeats)


@writes(Concatenate)
def concatenate(draft: Draft, op: Concatenate, *parts: str) -> str:
    return draft.node("Concat", *parts, axis=op.axis)


@writes(Pad)
def pad(draft: Draft, op: Pad, x: str, fill: str) -> str:
    before, after = zip(*op.widths, strict=True)
    return draft.node("Pad", x, pads=before + after, constant_value=fill)
