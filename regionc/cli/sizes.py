"""Giving sizes to named axes from the command line, and asking for them."""

import shlex
from collections.abc import Mapping
from typing import NoReturn

from regionc.api import Plan
from regionc.api.named import AnySize, axes_of
from regionc.errors import NeedsNumbersError, RegioncError
from regionc.graph.graph import Graph
from regionc.graph.sized import at_sizes
from regionc.ir.axes import Axes
from regionc.ir.types import Shape
from regionc.regions.extent import any_named, axes_in


def axes_of_source(read: Graph | Plan) -> Axes:
    if isinstance(read, Graph):
        return axes_of(read)
    return read._axes if isinstance(read, AnySize) else Axes({})


def with_shapes(read: Graph | Plan, shapes: Mapping[str, Shape], source: str) -> Graph | Plan:
    """The same with numbers alone. The shapes must decide every axis."""
    axes = axes_of_source(read)
    if not axes.names:
        raise RegioncError(f"--shape gives sizes to the axes of a model or to named ones, and {source} has neither")
    for name, shape in shapes.items():
        if name not in axes.inputs:
            raise RegioncError(f"{source} has no input {name!r}; its inputs are {list(axes.inputs)}")
        if any_named(shape):
            raise RegioncError(f"--shape {name}: only the axes of an ONNX model can be given other names")
    sizes = axes.sizes_for(shapes)
    decided = axes.decided_by(shapes)
    if undecided := {name: type for name, type in axes.inputs.items() if axes_in(type.shape) - decided}:
        ask_for_sizes("--shape must give every named axis a size", Axes(undecided))
    if isinstance(read, AnySize):
        return Plan(read._at(sizes)._program)
    assert isinstance(read, Graph)
    return at_sizes(read, sizes)


def require_numbers(read: Graph | Plan, purpose: str) -> None:
    if (axes := axes_of_source(read)).names:
        ask_for_sizes(f"{purpose} needs a size for {axes}", axes)


def ask_for_sizes(problem: str, axes: Axes) -> NoReturn:
    shapes = (f"{name}={','.join(map(str, type.shape))}" for name, type in axes.inputs.items() if type.is_named)
    flags = " ".join(f"--shape {shlex.quote(shape)}" for shape in shapes)
    raise NeedsNumbersError(f"{problem}; add {flags}, with numbers for the names")
