"""Sampling a texture's levels, which lie one after another in a list of texels."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.ir.types import Array, Shape
from regionc.ops.meanings import sampling
from regionc.ops.meanings.sampling import Taps


class Sampler(NamedTuple):
    """`levels` has the height and the width of each level."""

    levels: Sequence[Shape]
    is_cube: bool
    filter: str
    boundary: str

    def level(self, uv: Array, bias: Array | float = 0, uv_da: Array | None = None) -> Array:
        """Each pixel's level of detail, before it is clamped."""
        if uv_da is None:
            return np.broadcast_to(bias, uv.shape[:3])
        slopes = uv_da.reshape(*uv.shape, 2).astype(np.float64)
        if self.is_cube:
            face = sampling.face_of(uv)
            place = sampling.on_face(face, uv)[..., None]
            moves = np.stack([sampling.on_face(face, slopes[..., k]) for k in (0, 1)], -1)
            slopes = np.moveaxis((moves[:2] - place[:2] / place[2] * moves[2]) / place[2] / 2, 0, -2)
        slopes = slopes * np.array(self.levels[0][::-1])[:, None]
        largest = np.linalg.svd(np.nan_to_num(slopes).clip(-1e30, 1e30), compute_uv=False)[..., 0]
        return np.asarray(bias + np.log2(np.where(np.isnan(slopes).any((-1, -2)), np.nan, largest)), np.float32)

    def taps(self, uv: Array, level: Array) -> Taps:
        valid = np.isfinite(uv).all(-1) & (uv.any(-1) | (not self.is_cube))
        mode, last = self.filter.split("-")[0], len(self.levels) - 1
        level = np.nan_to_num(level).clip(0, last)
        lower = np.floor(level).astype(np.int64)
        chosen: Taps = [(lower, np.ones(()))]
        if self.filter.endswith("mipmap-linear"):
            chosen = [(lower, 1 - (level - lower)), (np.minimum(lower + 1, last), level - lower)]
        starts = np.cumsum([0, *(prod(shape) * (6 if self.is_cube else 1) for shape in self.levels)])
        taps = []
        for number, share in chosen:
            height, width = np.moveaxis(np.array(self.levels, np.int64)[number], -1, 0)
            if self.is_cube:
                found = sampling.cube_taps(uv, width, mode)
            else:
                row = sampling.position(uv[..., 1], height, mode, self.boundary)
                column = sampling.position(uv[..., 0], width, mode, self.boundary)
                found = sampling.grid_taps((row, column), (height, width), mode, self.boundary)
            taps += [(texel + starts[number], np.where(valid, weight * share, 0)) for texel, weight in found]
        return taps


def sampled(texels: Array, taps: Taps) -> Array:
    """Texels [B or 1, N, C] at taps [B, H, W], in float64."""
    batch = np.arange(len(taps[0][1]))[:, None, None] % len(texels)
    terms = ((texels[batch, texel], weight[..., None]) for texel, weight in taps)
    return np.asarray(sum(np.where(weight != 0, values * weight, 0) for values, weight in terms))


def spread(grad: Array, taps: Taps, shape: Shape) -> Array:
    """The transpose of `sampled`, for texels of `shape`."""
    total = np.zeros(shape)
    batch = np.arange(len(grad))[:, None, None] % len(total)
    for texel, weight in taps:
        np.add.at(total, (batch, texel), np.where(weight[..., None] != 0, grad * weight[..., None], 0))
    return total


def mipmaps(tex: Array) -> tuple[Array, ...]:
    levels = [tex.astype(np.float32)]
    while (sides := set(levels[-1].shape[-3:-1]) - {1}) and not any(side % 2 for side in sides):
        level = levels[-1].astype(np.float64)
        if level.shape[-3] > 1:
            level = (level[..., 0::2, :, :] + level[..., 1::2, :, :]) / 2
        if level.shape[-2] > 1:
            level = (level[..., 0::2, :] + level[..., 1::2, :]) / 2
        levels.append(level.astype(np.float32))
    return tuple(levels[1:])


def texture(tex: Array, uv: Array, filter: str, boundary: str, mips: Any, uv_da: Any, bias: Any) -> Array:
    levels, uv = [tex], uv.astype(np.float32)
    if "mipmap" in filter:
        levels += mipmaps(tex) if mips is None else mips
    else:
        bias = uv_da = None
    sampler = Sampler([level.shape[-3:-1] for level in levels], tex.ndim == 5, filter, boundary)
    level = sampler.level(uv, 0 if bias is None else bias.astype(np.float32), uv_da)
    texels = np.concatenate([part.reshape(len(tex), prod(part.shape[1:-1]), tex.shape[-1]) for part in levels], 1)
    return sampled(texels.astype(np.float32), sampler.taps(uv, level)).astype(np.float32)


def texture_grad(grad: Array, uv: Array, shape: Sequence[int], filter: str, boundary: str) -> Array:
    sampler, uv = Sampler([tuple(shape[-3:-1])], len(shape) == 5, filter, boundary), uv.astype(np.float32)
    total = spread(
        grad.astype(np.float32), sampler.taps(uv, sampler.level(uv)), (shape[0], prod(shape[1:-1]), shape[-1])
    )
    return total.reshape(shape).astype(np.float32)
