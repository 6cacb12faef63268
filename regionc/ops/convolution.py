"""Convolution and its transpose. Both read an input that is padded with zeros, mostly with its channels last."""

import itertools
from collections.abc import Sequence
from functools import reduce
from math import gcd, prod
from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, integer
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.graph.shapes import assume_multiple, assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Loops
from regionc.ir.nest import Nest
from regionc.ir.rounding import Bounds
from regionc.ir.spans import Span
from regionc.ir.types import Array, DType, Shape, TensorType
from regionc.ir.value import Value, Virtual, is_computed, literal
from regionc.ops.meanings import convolution as meaning
from regionc.ops.pad import pad_with
from regionc.ops.pool import spatial_axes
from regionc.ops.products import (
    Factor,
    accumulating,
    common_dtype,
    product_bounds,
    require_accumulating,
    sum_of_products,
)
from regionc.ops.sliding import Slide, padding_of, per_axis, slides, tap_count
from regionc.regions.box import Affine, dense_strides
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import always, is_named, maximum, typical

MAX_PHASES = 1 << 14
"""Of a transposed convolution, which takes a nest for each."""
_LONG_ROW = 16
_WIDEST_BORDER = 32


class _Walk(NamedTuple):
    """Along one axis, `y[outputs[i]]` is the sum over `t` of `w[taps[t]] * x[first + i * stride + t * dilation]`."""

    outputs: Span
    taps: range
    first: int
    stride: int
    dilation: int

    @property
    def last(self) -> int:
        """The last input that is read."""
        return self.first + (self.outputs.length - 1) * self.stride + (len(self.taps) - 1) * self.dilation


class _Channels(NamedTuple):
    """The channels of a group, and the weights' stride along each."""

    inputs: int
    outputs: int
    input_stride: int
    output_stride: int


@attrs.frozen
class _Convolution(Op):
    window: tuple[Slide, ...]
    groups: int
    dtype: DType

    @property
    def is_approximate(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def _channel_axis(self) -> int:
        return 1 if self.window[0].axis == 2 else len(self.window) + 1

    def _result(self, x: TensorType, space: Sequence[int], channels: int) -> TensorType:
        shape = [x.shape[0], *space]
        shape.insert(self._channel_axis, channels)
        return x.with_shape(shape)

    def _convolved(self, x: Value, weight: Value, channels: _Channels, walks: Sequence[Sequence[_Walk]]) -> Value:
        """One nest for each choice of a walk along every axis. Together the walks of an axis give all its results."""
        order = [0, *(slide.axis for slide in self.window), self._channel_axis]
        type = self.shape(x.type, weight.type)
        assert isinstance(type, TensorType)
        if type.size == 0:
            return Virtual(type, ())
        result = type.with_shape(type.shape[axis] for axis in order)
        widths = list(map(_borders, walks, (x.shape[axis] for axis in order[1:-1])))
        zero = literal(np.zeros((), self.dtype))
        if order != sorted(order) and _suits_planes(x, channels, walks[-1]):
            padded = pad_with(x, ((0, 0), (0, 0), *widths), zero)
            image = Factor(padded, [padded.strides[axis] for axis in order])
        else:
            padded = pad_with(x if order == sorted(order) else x.permute(order), ((0, 0), *widths, (0, 0)), zero)
            image = Factor(padded, padded.strides)
        shifted = [
            [walk._replace(first=walk.first + before) for walk in along]
            for along, (before, _) in zip(walks, widths, strict=True)
        ]
        nests = (self._nest(image, weight, channels, choice, result.shape) for choice in itertools.product(*shifted))
        y = Virtual(result, tuple(nests))
        return y if order == sorted(order) else y.permute(np.argsort(order).tolist())

    def _nest(
        self, x: Factor, weight: Value, channels: _Channels, walks: Sequence[_Walk], result: Shape
    ) -> Nest[Value]:
        """Its loops are batch, places, group and output channel, and then taps and input channel."""
        y_batch, *y_steps, _ = dense_strides(result)
        x_batch, *x_steps, x_channel = x.strides
        y_axes, x_axes, w_axes = (list(zip(walks, s, strict=True)) for s in (y_steps, x_steps, weight.strides[2:]))
        dst = Affine(
            sum(walk.outputs.start * step for walk, step in y_axes),
            (y_batch, *(walk.outputs.step * step for walk, step in y_axes), channels.outputs, 1),
        )
        shape = (result[0], *(walk.outputs.length for walk in walks), self.groups, channels.outputs)
        loops = Loops(shape, (*(len(walk.taps) for walk in walks), channels.inputs), dst)

        x_places = [x_batch, *(walk.stride * step for walk, step in x_axes), channels.inputs * x_channel, 0]
        x_taps = [*(walk.dilation * step for walk, step in x_axes), x_channel]
        seen = Factor(x.value, x_places + x_taps, sum(walk.first * step for walk, step in x_axes))

        w_places = [0, *(0 for _ in walks), weight.shape[0] // self.groups * weight.strides[0], channels.output_stride]
        w_taps = [*(walk.taps.step * step for walk, step in w_axes), channels.input_stride]
        weights = Factor(weight, w_places + w_taps, sum(walk.taps.start * step for walk, step in w_axes))

        part = loops.result(sum_of_products(loops, seen, weights))
        assert isinstance(part, Virtual)
        return part.nests[0]


def _suits_planes(x: Value, channels: _Channels, along_rows: Sequence[_Walk]) -> bool:
    """A depthwise convolution of planes that already lie in memory does too little to repay two transposes."""
    has_long_rows = all(
        walk.stride == walk.outputs.step == 1 and typical(walk.outputs.length) >= _LONG_ROW for walk in along_rows
    )
    return channels.inputs == 1 and has_long_rows and not is_computed(x)


def _borders(walks: Sequence[_Walk], extent: int) -> tuple[int, int]:
    """How far the walks read before an axis, and after it."""
    reading = [walk for walk in walks if walk.taps]
    before, after = [-walk.first for walk in reading], [walk.last + 1 - extent for walk in reading]
    return reduce(maximum, map(_at_most, before), 0), reduce(maximum, map(_at_most, after), 0)


def _at_most(width: int) -> int:
    """A small number for a width that follows the remainder of a named extent, which keeps the strides simple."""
    return next((n for n in range(_WIDEST_BORDER) if always(n - width)), width) if is_named(width) else width


@attrs.frozen
class Conv(_Convolution):
    """The sum of taps times weights, over a window and a group's channels. Weights are [out, in / groups, *kernel]."""

    def shape(self, x: TensorType, weight: TensorType) -> TensorType:
        require_accumulating(self.dtype, x, weight)
        channels, (outputs, inputs, *_) = x.shape[self._channel_axis], weight.shape
        if not assume_equal(inputs * self.groups, channels):
            raise ShapeError(
                f"the input has {channels} channels, but the weight is for {inputs * self.groups} "
                f"with groups={self.groups}; a weight is [out, in / groups, *kernel]"
            )
        if not assume_multiple(outputs, self.groups):
            raise ShapeError(f"{self.groups} groups do not divide the weight's {outputs} output channels")
        return self._result(x, [slide.outputs for slide in self.window], outputs)

    def geometry(self, x: Value, weight: Value) -> Value:
        channels = _Channels(weight.shape[1], weight.shape[0] // self.groups, weight.strides[1], weight.strides[0])
        walks = [[_Walk(Span(0, s.outputs), range(s.kernel), -s.before, s.stride, s.dilation)] for s in self.window]
        return self._convolved(x, weight, channels, walks)

    def reference(self, x: Array, weight: Array) -> Array:
        return meaning.gathered(x, weight, self.window, self.groups).astype(self.dtype)

    def bounds(self, x: Array, weight: Array) -> Bounds:
        exact = meaning.gathered(x, weight, self.window, self.groups)
        magnitudes = meaning.gathered(np.abs(x), np.abs(weight), self.window, self.groups)
        return product_bounds(exact, magnitudes, prod(weight.shape[1:]), self.dtype)


@attrs.frozen
class ConvTranspose(_Convolution):
    """The adjoint of the `Conv` with this window, which slides over the result. Weights are [in, out / groups, ...]."""

    def shape(self, x: TensorType, weight: TensorType) -> TensorType:
        require_accumulating(self.dtype, x, weight)
        channels, (inputs, outputs, *_) = x.shape[self._channel_axis], weight.shape
        if not assume_equal(inputs, channels):
            raise ShapeError(
                f"the input has {channels} channels, but the weight is for {inputs}; "
                "a weight is [in, out / groups, *kernel]"
            )
        if not assume_multiple(inputs, self.groups):
            raise ShapeError(f"{self.groups} groups do not divide the {inputs} input channels")
        if prod(map(_phase_count, self.window)) > MAX_PHASES:
            raise ShapeError(f"the product of the strides is above the limit of {MAX_PHASES:,}")
        return self._result(x, [slide.extent for slide in self.window], outputs * self.groups)

    def geometry(self, x: Value, weight: Value) -> Value:
        channels = _Channels(weight.shape[0] // self.groups, weight.shape[1], weight.strides[0], weight.strides[1])
        return self._convolved(x, weight, channels, list(map(_phases, self.window)))

    def reference(self, x: Array, weight: Array) -> Array:
        return meaning.scattered(x, weight, self.window, self.groups).astype(self.dtype)

    def bounds(self, x: Array, weight: Array) -> Bounds:
        exact = meaning.scattered(x, weight, self.window, self.groups)
        magnitudes = meaning.scattered(np.abs(x), np.abs(weight), self.window, self.groups)
        bounds = product_bounds(exact, magnitudes, tap_count(self.window) * len(weight) // self.groups, self.dtype)
        # The zeros around the input are multiplied too, so a weight that is not finite may give NaN near a border.
        grouped = np.isfinite(weight).all(tuple(range(2, weight.ndim)))
        is_finite = grouped.reshape(self.groups, len(weight) // self.groups, weight.shape[1]).all(1)
        is_finite = is_finite.reshape(is_finite.size, *[1] * (x.ndim - 1 - self._channel_axis))
        return Bounds(np.where(is_finite, bounds.low, -np.inf), np.where(is_finite, bounds.high, np.inf))


def _phase_count(slide: Slide) -> int:
    return slide.stride if is_named(slide.extent) else min(slide.stride, slide.extent)


def _phases(slide: Slide) -> list[_Walk]:
    """Results that are a stride apart get the same taps. These are taken last first, so that the input ascends."""
    common = gcd(slide.stride, slide.dilation)
    period = slide.stride // common
    last_taps = {tap * slide.dilation % slide.stride: tap for tap in range(slide.kernel)[-period:]}
    walks = []
    for phase in range(_phase_count(slide)):
        last = last_taps.get((phase + slide.before) % slide.stride, -1)
        first = (phase + slide.before - last * slide.dilation) // slide.stride
        outputs, taps = (
            Span(phase, (slide.extent - phase - 1) // slide.stride + 1, slide.stride),
            range(last, -1, -period),
        )
        walks.append(_Walk(outputs, taps, first, 1, slide.dilation // common))
    return walks


def _lengths(x: Tensor, weight: Tensor, layout: str) -> dict[int, int]:
    """The extent of each axis that the kernel slides along."""
    lengths = {axis: x.shape[axis] for axis in spatial_axes(x, layout)}
    if weight.ndim != x.ndim:
        raise ShapeError(f"expected a weight of rank {x.ndim} for an input of shape {x.shape}, got {weight.shape}")
    return lengths


def _spread_slides(
    lengths: dict[int, int], kernel: Shape, strides: Any, dilations: Any, padding: Any, output_padding: Any
) -> tuple[Slide, ...]:
    """The window of the convolution that takes a transposed one's result back to these lengths."""
    count = len(lengths)
    kernel, strides = per_axis(kernel, count, "kernel"), per_axis(strides, count, "strides")
    dilations, padding = per_axis(dilations, count, "dilations"), padding_of(padding, count, signed=True)
    extras = extents(output_padding, "output_padding")
    if len(extras) not in (1, count):
        raise ShapeError(f"expected one integer, or an output_padding for each of {count} axes; got {output_padding}")
    window = []
    for k, (axis, n) in enumerate(lengths.items()):
        extra = extras[k % len(extras)]
        whole = (n - 1) * strides[k] + (kernel[k] - 1) * dilations[k] + 1 + extra
        if isinstance(padding, str):
            total = whole - n * strides[k]
            before = max(0, total // 2 if padding == "same" else total - total // 2)
            after = total - before
        else:
            before, after = padding[k]
        if not assume_at_most(before + after, whole):
            raise ShapeError(f"padding of {before} and {after} is more than the {whole} results along axis {axis}")
        window.append(
            Slide(axis, whole - before - after, kernel[k], strides[k], dilations[k], before, after - extra, n)
        )
    return tuple(window)


def _layer(
    kind: type[Conv | ConvTranspose], window: tuple[Slide, ...], groups: Any, x: Tensor, weight: Tensor, bias: Any
) -> Tensor:
    if integer(groups, "groups") < 1:
        raise ShapeError(f"groups must be 1 or more, got {groups}")
    dtype = common_dtype([x, weight] if bias is None else [x, weight, bias])
    x, weight = accumulating(x, dtype), accumulating(weight, dtype)
    op = kind(window, int(groups), x.dtype)
    y = apply(op, x, weight)
    if bias is not None:
        channels = y.shape[op._channel_axis]
        if not assume_same_shape(bias.shape, (channels,)):
            raise ShapeError(f"expected a bias of shape ({channels},), one for each output channel; got {bias.shape}")
        y = y + accumulating(bias, dtype).reshape(channels, *[1] * (y.ndim - 1 - op._channel_axis))
    return y.astype(dtype)


@operation("x", "weight", "bias", meaning=meaning.conv)
def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    strides: Any = 1,
    dilations: Any = 1,
    padding: Any = "valid",
    groups: int = 1,
    layout: str = "NCHW",
) -> Any:
    """Correlate with `weight`, which is [out, in / groups, *kernel] in either layout. `padding` is as for a pool."""
    window = slides(_lengths(x, weight, layout), weight.shape[2:], strides, dilations, padding)
    return _layer(Conv, window, groups, x, weight, bias)


@operation("x", "weight", "bias", meaning=meaning.conv_transpose)
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    strides: Any = 1,
    dilations: Any = 1,
    padding: Any = "valid",
    output_padding: Any = 0,
    groups: int = 1,
    layout: str = "NCHW",
) -> Any:
    """The adjoint of `conv`. `weight` is [in, out / groups, *kernel] in either layout.

    `padding` is cut from the result, and a negative width extends it. `output_padding` extends it at the end.
    `same` gives `strides` results for each input.
    """
    window = _spread_slides(_lengths(x, weight, layout), weight.shape[2:], strides, dilations, padding, output_padding)
    return _layer(ConvTranspose, window, groups, x, weight, bias)
