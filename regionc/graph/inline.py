"""Calling a graph on Tensors, which copies its nodes into theirs."""

from collections.abc import Mapping, Sequence
from functools import partial

from regionc.errors import ShapeError, SizeError
from regionc.graph.copying import Copier
from regionc.graph.dag import Dag
from regionc.graph.imported import Inlined
from regionc.graph.node import Result
from regionc.ir.axes import Axes, Place
from regionc.ir.names import Names
from regionc.ir.types import TensorType
from regionc.regions.extent import Sizes, is_named, named, with_extents


def inline(
    source: Dag, models: Sequence[Inlined], inputs: Mapping[str, Result], target: Dag, operands: Mapping[str, Result]
) -> Mapping[Result, Result]:
    """Gives the copy of each result. `models` are those within `source`, and `inputs` are its own."""
    sizes = _sizes({name: x.type for name, x in inputs.items()}, {name: x.type for name, x in operands.items()})
    if all(size == named(axis) for axis, size in sizes.items()):
        sizes = {}
    copier = Copier(target, {x: operands[name] for name, x in inputs.items()}, sizes, partial(unique, target._names))
    copier.copy_graph(source, models, {x.node for x in inputs.values()})
    target._has_writes |= source._has_writes
    return copier.moved


def unique(names: Names, wanted: str) -> str:
    """`wanted` if it is free, else `wanted#2`, and so on. An underscore would say that it is a part of `wanted`."""
    name, number = wanted, 1
    while name in names:
        number += 1
        name = f"{wanted}#{number}"
    return names.fresh(name)


def _sizes(inputs: Mapping[str, TensorType], operands: Mapping[str, TensorType]) -> Sizes:
    """What each named axis stands for. Raises unless the operands then have the inputs' types."""
    Axes(inputs).check_known()
    sizes: dict[str, int] = {}
    for name, type in inputs.items():
        given = operands[name]
        if not given.is_static:
            raise ShapeError(f"input {name!r} takes {type}, got a shape that depends on data")
        fixed = ((n, size) for n, size in zip(type.shape, given.shape, strict=False) if not is_named(n))
        if (given.dtype, given.rank) != (type.dtype, type.rank) or any(n != size for n, size in fixed):
            raise ShapeError(f"input {name!r} takes {type}, got {given}")
        for extent, size in zip(type.shape, given.shape, strict=True):
            if is_named(extent) and extent == named(axis := min(extent.polynomial.axes)):
                sizes.setdefault(axis, size)
    for name, type in inputs.items():
        for k, (extent, size) in enumerate(zip(type.shape, operands[name].shape, strict=True)):
            if (expected := with_extents(extent, sizes)) != size:
                raise SizeError(f"{Place(name, k)} is {extent}, which other axes make {expected}, but got {size}")
    return sizes
