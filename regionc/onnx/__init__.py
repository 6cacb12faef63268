"""ONNX import. The `onnx` extra is loaded only when a model is."""

import importlib
import os
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from regionc.errors import import_extra
from regionc.graph.graph import Graph
from regionc.host.collector import collector_paused
from regionc.host.forks import fork_deferred
from regionc.onnx.policy import Policy

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["backend", "from_onnx"]


def from_onnx(
    model: "str | os.PathLike[str] | ModelProto",
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    *,
    delegate: bool = True,
    lower: str = "all",
) -> Graph:
    """The graph of an ONNX model. `shapes` gives sizes or names to dynamic axes, and the others keep their names.

    Shape arithmetic folds away. `lower="all"` compiles every node that regionc can, and `"movement"` only those that
    copy. The other nodes run in onnxruntime as `call` steps, or with `delegate=False` are an error.
    """
    policy = Policy.of(delegate, lower)
    import_extra("onnx", "onnx")
    with fork_deferred():
        from regionc.onnx.importer import import_model
        from regionc.onnx.model import read_model

    with collector_paused():
        return import_model(read_model(model), {} if shapes is None else shapes, {}, policy)


def __getattr__(name: str) -> ModuleType:
    if name == "backend":
        return importlib.import_module("regionc.onnx.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
