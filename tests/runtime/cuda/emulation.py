"""A stand-in for the part of CuPy that regionc uses. Its "GPU" is the processor, with g++ for a compiler.

An access that is misaligned, or a signed sum that overflows, ends the process. So does one past an allocation's end.
"""

import contextlib
import ctypes
import mmap
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from regionc.codegen.cuda.render import PRELUDE

CHECKS = "-fsanitize=undefined", "-fno-sanitize-recover=all"
_one_launch = threading.Lock()


class State:
    def __init__(self):
        self.launches, self.transfers, self.stream = [], 0, 0
        self.largest_allocation = 2**40
        self.uploading = []
        """The host arrays that a GPU might still be reading, were they pinned."""


state = State()


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


class CUDAError(RuntimeError):
    def __init__(self, message, status=1):
        super().__init__(message)
        self.status = status


class MemoryPointer:
    device_id = 0

    def __init__(self, block, offset=0):
        self.block, self.offset = block, offset
        self.ptr = block.ctypes.data + offset

    def __add__(self, offset):
        return MemoryPointer(self.block, self.offset + offset)


def _allocated(nbytes):
    """Poisoned memory, with a page after it that cannot be touched."""
    if nbytes > state.largest_allocation:
        raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
    size = -(-nbytes // 16) * 16
    end = (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    pages[:end] = 0xA5
    return MemoryPointer(pages[end - size : end])


class ndarray:
    def __init__(self, shape, dtype, memptr, strides=None):
        self.data = memptr
        self._array = np.ndarray(shape, dtype, memptr.block, memptr.offset, strides)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "strides", "itemsize", "nbytes", "flags", "sort"):
            return getattr(self._array, name)
        raise AttributeError(name)

    def _view(self, view):
        return ndarray(view.shape, view.dtype, self.data + (view.ctypes.data - self.data.ptr), view.strides)

    def __getitem__(self, key):
        return self._view(self._array[key])

    def __setitem__(self, key, other):
        self._array[key] = other._array if isinstance(other, ndarray) else other

    def reshape(self, *shape):
        return self._view(self._array.reshape(*shape))

    def transpose(self, *axes):
        return self._view(self._array.transpose(*axes))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        if "stream" not in options:
            raise BufferError("the array is not in main memory")
        return self

    def get(self, out=None):
        state.transfers += 1
        _synchronize()
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._array
        return out

    def set(self, host):
        state.transfers += 1
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        self._array[...] = host
        state.uploading.append(host)


class Tensor:
    """What regionc uses of torch's."""

    device, layout, is_cuda, requires_grad = "cuda:0", "strided", True, False

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __dlpack__(self, stream):
        assert stream == TORCH_STREAM
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        return self.array

    def __dlpack_device__(self):
        return 2, 0

    def stride(self):
        return tuple(stride // self.dtype.itemsize for stride in self.array.strides)

    def is_conj(self):
        return False

    def is_neg(self):
        return False

    def data_ptr(self):
        return self.array.data.ptr


TORCH_STREAM = 77
torch = SimpleNamespace(
    Tensor=Tensor,
    cuda=SimpleNamespace(
        current_stream=lambda device: SimpleNamespace(cuda_stream=TORCH_STREAM), OutOfMemoryError=OutOfMemoryError
    ),
    empty=lambda shape, dtype, device: Tensor(empty(shape, dtype)),
    from_dlpack=Tensor,
    int32=np.dtype(np.int32),
    strided="strided",
)


def empty(shape, dtype):
    return ndarray(shape, dtype, _allocated(int(np.prod(shape)) * np.dtype(dtype).itemsize))


def _synchronize():
    state.uploading.clear()


def asarray(values, blocking=False):
    if isinstance(values, ndarray):
        return values
    array = empty(values.shape, values.dtype)
    array.set(values)
    if blocking:
        _synchronize()
    return array


def ascontiguousarray(array):
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def from_dlpack(array):
    return array.__dlpack__(stream=state.stream or 1)


def _compile(source, options, cache_in_memory):
    text = source.replace(PRELUDE, "")
    waits = str("__syncthreads" in source).lower()
    for name in re.findall(r"(step\d+)\(", source):
        kernel = f"[](const void *slots) {{ regionc::{name}(*(const regionc::Slots *)slots); }}"
        parameters = "const void *slots, unsigned blocks, unsigned threads"
        text += (
            f'extern "C" int run_{name}({parameters}) {{ return launch({kernel}, slots, blocks, threads, {waits}); }}\n'
        )
    with tempfile.TemporaryDirectory() as folder:
        flags = (
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-ffp-contract=off",
            "-fno-strict-aliasing",
            "-fno-gnu-unique",
            *CHECKS,
        )
        header = Path(__file__).with_suffix(".h")
        command = ["g++", *flags, "-include", header, "-x", "c++", "-", "-o", f"{folder}/kernels.so"]
        subprocess.run(command, input=text, text=True, check=True)
        return ctypes.CDLL(f"{folder}/kernels.so"), None


class Module:
    def load(self, library):
        self._library = library

    def get_function(self, name):
        def launch(grid, block, args):
            (slots,) = args
            assert slots.size == 1
            assert 0 < grid[0] < 2**31
            with _one_launch:
                state.launches.append(SimpleNamespace(name=name, blocks=grid[0], stream=state.stream))
                diverged = self._library[f"run_{name}"](ctypes.c_void_p(slots.ctypes.data), *grid, *block)
            assert not diverged

        return launch


@contextlib.contextmanager
def _external_stream(foreign):
    before, (_, state.stream) = state.stream, foreign.__cuda_stream__()
    try:
        yield
    finally:
        state.stream = before


cuda = SimpleNamespace(
    Device=contextlib.nullcontext,
    Stream=SimpleNamespace(from_external=_external_stream),
    compiler=SimpleNamespace(compile_using_nvrtc=_compile, CompileException=CompileException),
    driver=SimpleNamespace(CUDADriverError=CUDAError),
    function=SimpleNamespace(Module=Module),
    get_current_stream=lambda: SimpleNamespace(synchronize=_synchronize),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(CUDARuntimeError=CUDAError, getDevice=lambda: 0, getDeviceCount=lambda: 1),
)
