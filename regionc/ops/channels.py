"""Channel packing: NCHW to and from NC4HW4, with any pack width and any number of spatial axes."""

from math import prod
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extent_or_integer, integer
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.ops.blocks import Regroup
from regionc.ops.meanings import blocks as meaning
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import maximum


@operation("x", meaning=meaning.pack_channels)
def pack_channels(x: Any, pack: int = 4) -> Any:
    """[N, C, ...] to [N, ceil(C / pack), ..., pack]. The tail of the last pack is zero."""
    pack = integer(pack, "pack")
    if pack < 1 or x.ndim < 2:
        raise ShapeError(f"expected [N, C, ...] and a pack of at least 1, got shape {x.shape} and pack {pack}")
    batch, channels, *space = x.shape
    if tail := -channels % pack:
        x = np.concatenate([x, np.zeros_like(x, shape=(batch, tail, *space))], 1)
    groups = x.shape[1] // pack
    split = (batch, groups, pack, prod(space))
    return apply(Regroup("pack_channels", split, (0, 1, 3, 2), (batch, groups, *space, pack)), x)


@operation("x", meaning=meaning.unpack_channels)
def unpack_channels(x: Any, channels: int | None = None) -> Any:
    """[N, G, ..., pack] to [N, channels, ...], the inverse of `pack_channels`. By default, G · pack channels."""
    if x.ndim < 3:
        raise ShapeError(f"expected [N, G, ..., pack], got shape {x.shape}")
    batch, groups, *space, pack = x.shape
    channels = groups * pack if channels is None else extent_or_integer(channels, "channels")
    if not (assume_at_most(maximum(0, (groups - 1) * pack + 1), channels) and assume_at_most(channels, groups * pack)):
        raise ShapeError(f"{channels} channels do not make {groups} packs of {pack}")
    split = (batch, groups, prod(space), pack)
    return apply(Regroup("unpack_channels", split, (0, 1, 3, 2), (batch, groups * pack, *space)), x)[:, :channels]
