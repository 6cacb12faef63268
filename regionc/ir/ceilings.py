"""The most that a plan or a model may hold. Whatever is above is refused before any work in proportion to it."""

from regionc.errors import PlanError
from regionc.ir.types import MAX_BYTES, MAX_RANK

__all__ = ["MAX_BYTES", "MAX_RANK"]  # every TensorType checks these two, so they are defined beside it

MAX_REGIONS = 1_000_000
"""Regions and nests in one plan."""
MAX_TERMS = 4096
"""Terms in one nest."""
MAX_NAMED_AXES = 512
"""Different names among the axes of a plan's inputs."""
MAX_NODES = 1_000_000
"""Nodes in one ONNX model, with its subgraphs, once its functions are inlined."""
MAX_NESTING = 24
"""Levels of records within a record dtype, and of subgraphs and functions within a model."""
MAX_SCRATCH_BYTES = 64 << 20
"""Scratch of one step, for each thread."""
MAX_JSON_BYTES = 4 << 30
MAX_GROWTH, FREE_BYTES = 16, 256 << 20
"""Data files may unpack to this many times their size, or to this many bytes whatever their size."""


def check_growth(what: str, stored: int, unpacked: int) -> None:
    """Both sizes are in bytes."""
    if unpacked > (most := max(FREE_BYTES, MAX_GROWTH * stored)):
        raise PlanError(
            f"{what} would unpack from {stored:,} to {unpacked:,} bytes, above the limit of {most:,}; "
            "store the data whole and uncompressed"
        )
