"""ONNX import and export. The `onnx` extra is loaded only when a model is."""

import importlib
import os
import warnings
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

__all__ = ["backend", "from_onnx", "to_onnx"]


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


def to_onnx(graph: Graph, *, max_rank: int | None = None, opset: int | None = None) -> "ModelProto":
    """The graph as a standard ONNX model, with each chain of movement in the fewest nodes.

    No tensor but an input or an output has more than `max_rank` axes. `opset` is by default that of the model which
    the graph was imported from, or else 18. A node that cannot meet either is an error.
    """
    import_extra("onnx", "onnx")
    with fork_deferred():
        from regionc.onnx.export.models import with_data
        from regionc.onnx.export.rewrite import rewritten

    with collector_paused():
        result = rewritten(graph, max_rank, opset)
    if result.caveat:
        warnings.warn(result.caveat, stacklevel=2)
    return with_data(result.model)


def __getattr__(name: str) -> ModuleType:
    if name == "backend":
        return importlib.import_module("regionc.onnx.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
