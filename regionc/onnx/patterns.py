"""The shapes that a model has been run with, as one shape for each input in which the axes that varied have names."""

from collections.abc import Mapping
from typing import TypeAlias

from regionc.ir.names import Names
from regionc.ir.types import Shape
from regionc.onnx.model import UNNAMED, Model, declared_shape

Pattern: TypeAlias = dict[str, tuple[int | str, ...]]


def widened(model: Model, pattern: Pattern, shapes: Mapping[str, Shape]) -> Pattern:
    """The narrowest pattern that holds both, or the shapes alone if a rank differs.

    Axes share a name if the model names them alike, and they have never differed.
    """
    if any(len(pattern[name]) != len(shape) for name, shape in shapes.items()):
        return dict(shapes)
    names = Names()
    groups: dict[tuple[int | str, ...], str] = {}

    def extent(input: str, axis: int, param: int | str) -> int | str:
        old, new = pattern[input][axis], shapes[input][axis]
        if old != new and (param, old, new) not in groups:
            groups[param, old, new] = names.fresh(f"{input}_{axis}" if param == UNNAMED else str(param))
        return old if old == new else groups[param, old, new]

    declared = {info.name: declared_shape(info) or [UNNAMED] * len(shapes[info.name]) for info in model.inputs}
    return {name: tuple(extent(name, *each) for each in enumerate(params)) for name, params in declared.items()}
