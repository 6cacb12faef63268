"""Texture sampling, 2D and cube, and its gradient."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply, known_value
from regionc.graph.op import Op
from regionc.graph.shapes import require_numbers
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, hull, last_place
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value, concatenate, literal, scattered
from regionc.ops.meanings import texture as meaning
from regionc.ops.meanings.sampling import Taps
from regionc.ops.render import addressing
from regionc.ops.render.addressing import Face, Tap
from regionc.ops.render.operands import floats
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import always, is_named

FILTERS = ("nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear")
BOUNDARIES = ("clamp", "wrap", "mirror", "zero")
MAX_TEXELS, MAX_SIDE = 2**31 - 1, 2**22
_LEVEL_ERROR = 2e-4
"""Of a level of detail that is computed from derivatives in float32."""
_SEAMS_FROM = 1 << 14
"""Fewer samples do not repay a step."""


@attrs.frozen
class _Sampling(Op):
    """`levels` has the height and width of each level. They lie one after another in a list of texels."""

    is_approximate: ClassVar[bool] = True

    levels: tuple[tuple[int, int], ...]
    is_cube: bool
    filter: str
    boundary: str

    @property
    def _mode(self) -> str:
        return self.filter.partition("-")[0]

    @property
    def _is_bilinear(self) -> bool:
        return len(self.levels) == 1 and not self.is_cube and self._mode == "linear"

    @property
    def _tables(self) -> tuple[Array, Array, Array]:
        """Each level's height, width and first texel."""
        heights, widths = np.array(self.levels, np.int32).T
        sizes = heights * widths * (6 if self.is_cube else 1)
        return heights, widths, (np.cumsum(sizes) - sizes).astype(np.int32)

    def _taps(
        self, loops: Loops, uv: Value, detail: Sequence[Value] = (), *, has_seams: bool = False
    ) -> tuple[list[Tap], Expr | None]:
        """The taps of each pixel, which the box's first three axes count, and whether they count if they may not."""

        def components(value: Value) -> list[Expr]:
            return [loops.read(value, value.strides[:3], k) for k in range(value.shape[3])]

        coordinates = components(uv)
        valid, slopes = addressing.is_finite(coordinates), components(detail[1]) if detail[1:] else []
        if self.is_cube:
            face = Face.of(*coordinates)
            s, t, out = face.project(*coordinates)
            coordinates, valid = [(s / out + 1) * 0.5, (t / out + 1) * 0.5], valid & (out > 0)
            moves = [face.project(*slopes[k::2]) for k in range(2)] if slopes else []
            slopes = [(move[k] - c / out * move[2]) / out * 0.5 for k, c in enumerate((s, t)) for move in moves]
        u, v = coordinates

        def level_taps(height: Any, width: Any) -> list[Tap]:
            if self.is_cube:
                return addressing.cube_taps(face, u, v, width, self._mode)
            positions = [
                addressing.texel_position(c, n, self._mode, self.boundary) for c, n in ((v, height), (u, width))
            ]
            return addressing.grid_taps(positions, (height, width), self._mode, self.boundary)

        if self._is_bilinear:
            return addressing.bilinear_taps((v, u), self.levels[0], self.boundary, valid, has_seams=has_seams), None
        if len(self.levels) == 1:
            return level_taps(*self.levels[0]), valid
        level, last = loops.along(detail[0], range(3)), len(self.levels) - 1
        if slopes:
            ux, uy, vx, vy = (d * n for d, n in zip(slopes, np.repeat(self.levels[0][::-1], 2), strict=True))
            p, q, r = ux * ux + vx * vx, uy * uy + vy * vy, ux * uy + vx * vy
            largest = (p + q) * 0.5 + ((p - q) * (p - q) * 0.25 + r * r).apply("sqrt")
            level += largest.where(p + q < np.inf, p + q).apply("log2") * 0.5
        level = addressing.bounded(level, 0, last)
        lower = level.apply("floor")
        blended = [(lower, 1 - (level - lower)), ((lower + 1).apply("minimum", last), level - lower)]
        tables, taps = list(map(literal, self._tables)), []
        for number, share in blended if self.filter.endswith("linear") else [(lower, None)]:
            at = [(number.astype(np.int32).index(last + 1), 1)]
            height, width, start = (loops.read(table, at=at) for table in tables)
            for texel, weight, counts, _ in level_taps(height.astype(np.float32), width.astype(np.float32)):
                taps.append(Tap(texel + start, addressing.both(weight, share, "multiply"), counts))
        return taps, valid

    @property
    def _sampler(self) -> meaning.Sampler:
        return meaning.Sampler(self.levels, self.is_cube, self.filter, self.boundary)


def _error(taps: Taps, apply: Callable[[Taps], Array]) -> Array:
    """Of a blend of taps. A weight is off by a few last places of 1, however small it is itself."""
    return 16 * last_place(np.dtype(np.float32)) * apply([(texel, weight != 0) for texel, weight in taps])


def _seams_repay(texels: Value, uv: Value) -> bool:
    """Whether a copy of the texture takes less than fetching each sample's taps from four addresses would."""
    samples = prod(uv.shape[:3])
    return always(samples - _SEAMS_FROM) and always(2 * samples - texels.type.size)


def _with_seams(texels: Value, height: int, width: int) -> Value:
    """A level whose first row and column come again after its last."""
    batch, _, channels = texels.shape
    grid = texels.reshape((batch, height, width, channels))
    for axis in 1, 2:
        grid = concatenate([grid, grid.along(axis, range(1))], axis)
    return grid.reshape((batch, (height + 1) * (width + 1), channels))


@attrs.frozen
class Texture(_Sampling):
    """Texels [B or 1, N, C] at coordinates [B, H, W, 2 or 3]. For mipmaps, a bias and any derivatives follow."""

    def shape(self, texels: TensorType, uv: TensorType, *detail: TensorType) -> TensorType:
        return texels.with_shape((*uv.shape[:3], texels.shape[2]))

    def geometry(self, texels: Value, uv: Value, *detail: Value) -> Value:
        has_seams = self._is_bilinear and self.boundary == "wrap" and _seams_repay(texels, uv)
        texels = _with_seams(texels, *self.levels[0]) if has_seams else texels
        batch, count, channels = texels.shape
        loops = Loops((*uv.shape[:3], channels))
        taps, valid = self._taps(loops, uv, detail, has_seams=has_seams)
        strides = (count * channels if batch != 1 else 0, 0, 0, 1)
        extent = count - taps[-1].shift
        values = [
            loops.read(texels, strides, tap.shift * channels, [(tap.texel.index(extent, wraps=False), channels)])
            for tap in taps
        ]
        return loops.result(addressing.blend(list(map(addressing.weighed, taps)), values, valid))

    def reference(self, texels: Array, uv: Array, *detail: Array) -> Array:
        taps = self._sampler.taps(uv, self._sampler.level(uv, *detail))
        return meaning.sampled(texels, taps).astype(texels.dtype)

    def bounds(self, texels: Array, uv: Array, *detail: Array) -> Bounds:
        level = self._sampler.level(uv, *detail)
        ends: list[Array] = []
        for shift in (-_LEVEL_ERROR, 0, _LEVEL_ERROR) if detail[1:] else (0,):
            taps = self._sampler.taps(uv, level + shift)
            error = _error(taps, partial(meaning.sampled, np.abs(texels)))
            bounds = around(meaning.sampled(texels, taps), error, texels.dtype)
            ends += [bounds.low, bounds.high]
        return hull(ends)


@attrs.frozen
class TextureGrad(_Sampling):
    """The transpose of Texture: each pixel's gradient is added to its taps, by their weights."""

    texels: Shape

    def shape(self, grad: TensorType, uv: TensorType) -> TensorType:
        return grad.with_shape(self.texels)

    def geometry(self, grad: Value, uv: Value) -> Value:
        batch, count, channels = self.texels
        zeros = literal(np.zeros((), grad.type.dtype)).broadcast(self.texels)
        if grad.type.size == 0:
            return zeros
        pixels, values = Loops((*uv.shape[:3], 1)), Loops(grad.shape)
        first = pixels.position(0, 0 if batch == 1 else count)
        rows = [pixels.result(first + tap.texel.astype(np.int64) + tap.shift) for tap in self._taps(pixels, uv)[0]]
        taps, valid = self._taps(values, uv)
        taps = list(map(addressing.weighed, taps))
        updates = [values.result(addressing.blend([tap], [values.operand(grad)], valid)) for tap in taps]
        return scattered(zeros, concatenate(rows, 3), concatenate(updates, 3), channels, "sum")

    def reference(self, grad: Array, uv: Array) -> Array:
        return meaning.spread(grad, self._sampler.taps(uv, self._sampler.level(uv)), self.texels).astype(grad.dtype)

    def bounds(self, grad: Array, uv: Array) -> Bounds:
        taps = self._sampler.taps(uv, self._sampler.level(uv))
        error = _error(taps, lambda each: meaning.spread(np.abs(grad), each, self.texels))
        # Each addition to a texel rounds too, by no more than a last place of the whole.
        counts = meaning.spread(np.ones_like(grad), [(texel, weight != 0) for texel, weight in taps], self.texels)
        return around(meaning.spread(grad, taps, self.texels), error * (1 + counts / 16), grad.dtype)


def _check_shape(shape: Shape) -> None:
    is_cube = len(shape) == 5
    require_numbers(shape[1:-1], "a texture's sides decide its levels and its addresses")
    has_texels = all(assume_at_most(1, n) for n in shape[:-1])
    if len(shape) not in (4, 5) or (is_cube and shape[1:3] != (6, shape[3])) or not has_texels:
        raise ShapeError(
            f"expected a texture [B, H, W, C] or a cube [B, 6, S, S, C] that has texels, got shape {shape}"
        )
    if max(shape[1:-1]) > MAX_SIDE or 2 * prod(shape[1:-1]) > MAX_TEXELS:
        raise ShapeError(f"a texture has at most {MAX_SIDE} texels a side and 2**30 in all, got shape {shape}")


def _check(shape: Shape, uv: Any, boundary: str) -> tuple[Any, bool]:
    """The coordinates as float32, and whether the texture is a cube."""
    _check_shape(shape)
    is_cube = len(shape) == 5
    one_of(boundary, "boundary", [*BOUNDARIES, *["cube"] * is_cube])
    batch = "B" if shape[0] == 1 else shape[0]
    return floats(uv, "directions" if is_cube else "uv", (batch, "H", "W", 2 + is_cube)), is_cube


def _as_texture(tex: Any) -> Any:
    tex = floats(tex, "a texture", ("B", "H", "W", "C"), ("B", 6, "S", "S", "C"))
    _check_shape(tex.shape)
    return tex


def _level_shapes(shape: Shape) -> list[Shape]:
    """Levels 1 and up. An extent of 1 stays 1, and the chain stops at any other odd one."""
    *outer, height, width, channels = shape
    shapes = []
    while max(height, width) > 1 and all(n == 1 or n % 2 == 0 for n in (height, width)):
        height, width = max(1, height // 2), max(1, width // 2)
        shapes.append((*outer, height, width, channels))
    return shapes


@operation("tex", meaning=meaning.mipmaps)
def mipmaps(tex: Any) -> tuple[Any, ...]:
    """Levels 1 and up of a texture or a cube, each the 2 × 2 mean of the last."""
    levels = [_as_texture(tex)]
    for *outer, height, width, channels in _level_shapes(tex.shape):
        rows, columns = levels[-1].shape[-3:-1]
        levels.append(
            levels[-1].reshape(*outer, height, rows // height, width, columns // width, channels).mean((-4, -2))
        )
    return tuple(levels[1:])


def _nearest(coordinates: Array, extent: int, boundary: str) -> Array:
    """The index of the texel at each coordinate. For `zero`, the axis has one more texel at each end."""
    near = coordinates.clip(-addressing.FAR, addressing.FAR)
    period = addressing.PERIODS.get(boundary)
    index = np.floor((np.fmod(near, period) if period else near) * np.float32(extent)).astype(np.int64)
    if period:
        index %= period * extent
        return np.asarray(np.where(index < extent, index, 2 * extent - 1 - index))
    return np.asarray((index + 1).clip(0, extent + 1) if boundary == "zero" else index.clip(0, extent - 1))


def _on_lattice(tex: Any, uv: Array, boundary: str) -> Any:
    """Nearest sampling as constant indices along each axis, if `uv`'s rows and columns are the texture's."""
    if not uv.size or not np.isfinite(uv).all() or len(uv) > 64 or is_named(tex.shape[0]):
        return None
    source = np.pad(tex, [(0, 0), (1, 1), (1, 1), (0, 0)]) if boundary == "zero" else tex
    images = []
    for number, coordinates in enumerate(uv):
        rows, columns = (_nearest(coordinates[..., 1 - k], n, boundary) for k, n in enumerate(tex.shape[1:3]))
        image = source[number % len(tex)]
        if (rows != rows[:, :1]).any() or (columns != columns[:1]).any():
            image, rows, columns = image.swapaxes(0, 1), columns, rows
        if (rows != rows[:, :1]).any() or (columns != columns[:1]).any():
            return None
        images.append(image[rows[:, 0]][:, columns[0]])
    return np.stack(images)


@operation("tex", "uv", "mips", "uv_da", "bias", several="mips", meaning=meaning.texture)
def texture(
    tex: Any,
    uv: Any,
    *,
    filter: str = "linear",
    boundary: str = "clamp",
    mips: Any = None,
    uv_da: Any = None,
    bias: Any = None,
) -> Any:
    """Sample [B, Ht, Wt, C] at uv [B, H, W, 2], or a cube [B, 6, S, S, C] at directions [B, H, W, 3].

    The result is float32 [B, H, W, C]. A mipmap filter needs `uv_da` or `bias`, and uses `mips` or else
    `mipmaps(tex)`. docs/render.md has the conventions.
    """
    tex, known = _as_texture(tex), known_value(uv)
    uv, is_cube = _check(tex.shape, uv, boundary)
    one_of(filter, "filter", FILTERS)
    if filter == "nearest" and known is not None and not is_cube:
        with np.errstate(over="ignore"):
            regions = _on_lattice(tex, known.astype(np.float32), boundary)
        if regions is not None:
            return regions
    levels, detail = [tex], []
    if "mipmap" in filter:
        if uv_da is None and bias is None:
            raise ShapeError(f"filter {filter!r} needs uv_da or bias to choose a level")
        given, shapes = mipmaps(tex) if mips is None else mips, _level_shapes(tex.shape)
        if not isinstance(given, tuple) or [level.shape for level in given] != shapes[: len(given)]:
            raise ShapeError(f"expected mips as a list of the first levels of the shapes {shapes}")
        levels += map(_as_texture, given)
        pixels = uv.shape[:3]
        bias = np.zeros((), np.float32) if bias is None else floats(bias, "bias", (), pixels)
        detail = [bias if bias.ndim else bias.reshape(1, 1, 1)]
        detail += [] if uv_da is None else [floats(uv_da, "uv_da", (*pixels, 2 * uv.shape[3]))]
    texels = [level.reshape(level.shape[0], prod(level.shape[1:-1]), level.shape[-1]) for level in levels]
    op = Texture(tuple(level.shape[-3:-1] for level in levels), is_cube, filter, boundary)
    return apply(op, np.concatenate(texels, 1) if len(texels) > 1 else texels[0], uv, *detail)


@operation("grad", "uv", meaning=meaning.texture_grad)
def texture_grad(grad: Any, uv: Any, shape: Sequence[int], *, filter: str = "linear", boundary: str = "clamp") -> Any:
    """The gradient for a texture of `shape`, from that for `texture`'s result: the transpose of the forward map."""
    size = extents(shape, "shape")
    uv, is_cube = _check(size, uv, boundary)
    grad = floats(grad, "grad", (*uv.shape[:3], size[-1]))
    texels = size[0], prod(size[1:-1]), size[-1]
    op = TextureGrad(((size[-3], size[-2]),), is_cube, one_of(filter, "filter", FILTERS[:2]), boundary, texels)
    return apply(op, grad, uv).reshape(size)
