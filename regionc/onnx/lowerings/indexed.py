"""ONNX's Gather and Scatter families, and the other ops that select elements."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, one_of
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import Site, lowers
from regionc.ops.gather import Sources, along_axis, gather, reverse_sequence, scatter_at, take

_REDUCTIONS = {"none": "none", "add": "sum", "mul": "prod", "min": "min", "max": "max", "mean": "mean"}


@lowers("Gather")
def gather_(site: Site) -> Tensor:
    return take(site.tensor(), site.operand(1), site.attribute("axis", 0))


def _elements(site: Site) -> tuple[Sources, Any]:
    x, indices = site.tensor(), site.operand(1)
    if indices.ndim != x.ndim:
        raise ShapeError(f"expected indices of rank {x.ndim}, as the data has, got shape {indices.shape}")
    return along_axis(x.ndim, axis_of(site.attribute("axis", 0), x.ndim)), indices


@lowers("GatherElements")
def gather_elements(site: Site) -> Tensor:
    sources, indices = _elements(site)
    return gather(site.tensor(), sources, indices.shape, [indices])


def _tuples(site: Site, batch: int) -> tuple[Tensor, Sources, tuple[int, ...], list[Any]]:
    """The last axis of the indices holds a place in the data's axes after `batch`. The later axes are whole."""
    x, indices = site.tensor(), site.operand(1)
    if not (
        0 <= batch < indices.ndim
        and indices.shape[-1] <= x.ndim - batch
        and assume_same_shape(indices.shape[:batch], x.shape[:batch])
    ):
        raise ShapeError(f"indices of shape {indices.shape} with {batch} batch axes do not fit data of shape {x.shape}")
    if indices.shape[-1] == 0:  # an empty tuple selects everything, as index 0 into a new axis does
        x = x.reshape((*x.shape[:batch], 1, *x.shape[batch:]))
        indices = np.broadcast_to(np.int64(0), (*indices.shape[:-1], 1))
    *outer, depth = indices.shape
    rest = x.shape[batch + depth :]
    sources = (*range(batch), *[None] * depth, *range(len(outer), len(outer) + len(rest)))
    return x, sources, (*outer, *rest), [indices[..., k].reshape((*outer, *[1] * len(rest))) for k in range(depth)]


@lowers("GatherND")
def gather_nd(site: Site) -> Tensor:
    return gather(*_tuples(site, site.attribute("batch_dims", 0)))


def _scatter(site: Site, x: Tensor, sources: Sources, extents: tuple[int, ...], indices: list[Any]) -> Any:
    reduction = _REDUCTIONS[one_of(site.attribute("reduction", "none"), "reduction", _REDUCTIONS)]
    updates = site.tensor(2) if reduction == "none" else site.arithmetic(2)
    if not assume_same_shape(updates.shape, extents):
        raise ShapeError(f"expected updates of shape {extents}, got {updates.shape}")
    if reduction in ("sum", "prod") and x.dtype == updates.dtype == np.float16:  # rounded once, at the end
        return scatter_at(x.astype("f4"), sources, indices, updates.astype("f4"), reduction).astype(x.dtype)
    return scatter_at(x, sources, indices, updates, reduction)


@lowers("ScatterElements", "Scatter")
def scatter_elements(site: Site) -> Any:
    sources, indices = _elements(site)
    return _scatter(site, site.tensor(), sources, indices.shape, [indices])


@lowers("ScatterND")
def scatter_nd(site: Site) -> Any:
    result = _scatter(site, *_tuples(site, 0))
    return result if result.ndim == site.tensor().ndim else result[0]


@lowers("ReverseSequence")
def reverse_sequence_(site: Site) -> Any:
    time, batch = site.attribute("time_axis", 0), site.attribute("batch_axis", 1)
    return reverse_sequence(site.tensor(), site.operand(1), time_axis=time, batch_axis=batch)


@lowers("Trilu")
def trilu(site: Site) -> Any:
    return (np.triu if site.attribute("upper", 1) else np.tril)(site.tensor(), site.numbers(1, default=[0])[0])
