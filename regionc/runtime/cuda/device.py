"""CuPy, and the few things that the executor asks of it."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from regionc.errors import OutOfMemoryError, RegioncError, UnavailableError, import_extra
from regionc.ir.types import Array

DeviceArray: TypeAlias = Any

OPTIONS = ("--std=c++17", "--fmad=false")
"""Each operation rounds on its own, as NumPy's do."""
_NO_MEMORY = 2
"""The status, in the runtime and the driver, of an allocation that fails outside CuPy's pool."""


@cache
def cupy() -> Any:
    """The module, if it has a GPU to work with."""
    module = import_extra("cupy", "cuda")
    try:
        module.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise UnavailableError(
            f"CuPy is installed, but finds no usable NVIDIA GPU ({error}); regionc's 'cuda' extra needs one with a "
            "driver for CUDA 13, and backend='native' needs none"
        ) from None
    return module


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except cupy().cuda.memory.OutOfMemoryError as error:
        raise out_of_memory(error) from None
    except MemoryError as error:  # the host's, or the device's in a sort
        raise OutOfMemoryError(f"not enough memory to run the plan: {error}") from None
    except (cupy().cuda.runtime.CUDARuntimeError, cupy().cuda.driver.CUDADriverError) as error:
        raise _failure(error) from None


def out_of_memory(error: Exception) -> RegioncError:
    return OutOfMemoryError(f"not enough GPU memory to run the plan: {error}")


def _failure(error: Any) -> RegioncError:
    return out_of_memory(error) if error.status == _NO_MEMORY else RegioncError(f"CUDA failed: {error}")


def load(source: str) -> Any:
    """A module for the current device. `cupy.RawModule` would flush subnormal floats to zero."""
    try:
        binary, _ = cupy().cuda.compiler.compile_using_nvrtc(source, OPTIONS, cache_in_memory=True)
    except cupy().cuda.compiler.CompileException as error:
        log = " ".join(str(error).split())
        raise RegioncError(f"CUDA's compiler refused the plan's kernels; use backend='native': {log}") from None
    except RuntimeError as error:
        raise UnavailableError(f"CUDA's run-time compiler is missing; regionc's 'cuda' extra has it: {error}") from None
    module = cupy().cuda.function.Module()
    module.load(binary)
    return module


def launch(function: Any, blocks: int, threads: int, addresses: list[int]) -> None:
    """CuPy passes an array of one element by value, whatever its size."""
    try:
        function((blocks,), (threads,), (np.frombuffer(array("Q", addresses), f"V{8 * len(addresses)}"),))
    except cupy().cuda.driver.CUDADriverError as error:
        raise _failure(error) from None


def empty(nbytes: int) -> DeviceArray:
    return cupy().empty(nbytes, np.uint8)


def uploaded(host: Array) -> DeviceArray:
    """A copy of some bytes. If they are pinned, they may still be read until `wait` returns."""
    block = empty(host.nbytes)
    block.set(host)
    return block


def wait() -> None:
    """Until the current stream has done all its work."""
    cupy().cuda.get_current_stream().synchronize()


def bytes_at(block: DeviceArray, offset: int, nbytes: int) -> DeviceArray:
    """A view of the memory around an array's first element."""
    return cupy().ndarray((nbytes,), np.uint8, block.data + offset)
