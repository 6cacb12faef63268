"""regionc: a geometry compiler for tensor graphs."""

from regionc import image, ops, render
from regionc.api import Plan, compile, load_plan
from regionc.errors import RegioncError
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.host import sources as _sources  # noqa: F401 (it notes when the source was imported)
from regionc.onnx import from_onnx, to_onnx
from regionc.regions.limits import Limits
from regionc.regions.region import Region, View
from regionc.trace.jit import jit
from regionc.verifier import Report, verify

__version__ = "0.1.0"

__all__ = [
    "Graph",
    "Limits",
    "Plan",
    "Region",
    "RegioncError",
    "Report",
    "Tensor",
    "View",
    "compile",
    "from_onnx",
    "image",
    "jit",
    "load_plan",
    "ops",
    "render",
    "to_onnx",
    "verify",
]
