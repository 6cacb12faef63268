"""Lets `einops.rearrange` and its kin work on Tensors."""

from functools import cache
from importlib.util import find_spec

from regionc.graph.tensor import Tensor
from regionc.host.forks import fork_deferred


@cache
def register_with_einops() -> type | None:
    """Define the back end that einops finds by walking its subclasses. The cache keeps the class alive."""
    if find_spec("einops") is None:
        return None
    with fork_deferred():
        from einops._backends import NumpyBackend

    class TensorBackend(NumpyBackend):
        framework_name = "regionc"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, Tensor)

    return TensorBackend
