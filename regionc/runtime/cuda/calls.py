"""Checking a call's arrays. They come in and go out through DLPack, in their library's current stream."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from math import gcd
from types import SimpleNamespace
from typing import Any

import numpy as np

from regionc.errors import RegioncError
from regionc.ir.buffer import Buffer
from regionc.ir.program import Program
from regionc.ir.types import TensorType, layout_of
from regionc.runtime.arrays import check_out, check_type, checked_input, is_on_gpu
from regionc.runtime.cuda import device
from regionc.runtime.cuda.device import DeviceArray
from regionc.runtime.frame import Executor


def first_on_gpu(values: Iterable[Any]) -> Any:
    return next(filter(is_on_gpu, values), None)


def _torch_of(value: Any) -> Any:
    """The module, if the value is one of its tensors."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(value, torch.Tensor) else None


@contextmanager
def stream_of(lead: Any) -> Iterator[None]:
    """Make an array's device, and its library's stream there, CuPy's current ones."""
    torch, (_, number) = _torch_of(lead), lead.__dlpack_device__()
    with device.reported(), device.cupy().cuda.Device(number), torch_stream(torch, number) if torch else nullcontext():
        yield


def torch_stream(torch: Any, number: int) -> Any:
    """torch's current stream on a GPU, as one of CuPy's."""
    handle = torch.cuda.current_stream(number).cuda_stream
    return device.cupy().cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def as_cupy(value: Any, what: str) -> DeviceArray:
    """A view of the same memory."""
    cupy = device.cupy()
    if _torch_of(value) and value.is_neg():  # DLPack would drop the sign
        raise RegioncError(f"{what} has torch's negative bit set; pass its resolve_neg()")
    if (number := value.__dlpack_device__()[1]) != (current := cupy.cuda.runtime.getDevice()):
        raise RegioncError(f"{what} is on GPU {number}, and the first array on GPU {current}; move them to one")
    try:
        array = value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise RegioncError(f"{what} cannot be read through DLPack: {error}") from None
    if array.data.ptr % gcd(array.itemsize, 8) or any(stride % array.itemsize for stride in array.strides):
        raise RegioncError(f"{what} does not lie at multiples of its item size; pass a copy of it")
    return array


def run(
    program: Program, execute: Executor, inputs: Mapping[str, Any], out: Mapping[str, Any], threads: int, lead: Any
) -> dict[str, Any]:
    """Results that `out` lacks stay on the GPU, as torch's tensors if `lead` is one, and else as CuPy's arrays."""
    cupy, torch = device.cupy(), _torch_of(lead)
    given = {name: _input(inputs[name], name, program.tensors[name]) for name in program.inputs}
    results: dict[str, Any] = {}
    owners = dict(out)
    for name in program.outputs:
        type = program.tensors[name].type
        if name in out:
            results[name] = _out(out[name], name, type, [*given.items(), *results.items()])
        elif type.is_static:
            owners[name] = _new(name, type, lead)
            results[name] = as_cupy(owners[name], f"output {name!r}")
        else:
            results[name] = cupy.empty(0, type.dtype)
    computed = [name for name in program.outputs if name not in given]
    arrays = [*given.values(), *(results[name] for name in computed)]
    execute(arrays, threads)
    results.update(zip(computed, arrays[len(given) :], strict=True))
    for name in given.keys() & results.keys():
        value = cupy.asarray(given[name], blocking=True)
        results[name][...] = value if is_on_gpu(results[name]) else value.get()
    return {n: owners[n] if n in owners else torch.from_dlpack(a) if torch else a for n, a in results.items()}


def _new(name: str, type: TensorType, lead: Any) -> Any:
    """A result from the allocator of `lead`'s library. torch's `record_stream` does nothing for memory of another."""
    torch = _torch_of(lead)
    exhausted = torch.cuda.OutOfMemoryError if torch else MemoryError
    try:
        if torch:
            return torch.empty(type.shape, dtype=getattr(torch, type.dtype.name), device=lead.device)
        return device.cupy().empty(type.shape, type.dtype)
    except exhausted as error:
        raise device.out_of_memory(error) from None
    except (AttributeError, TypeError, ValueError):
        library = "torch" if torch else "CuPy"
        raise RegioncError(f"output {name!r} is {type}, which {library} cannot hold; give it a NumPy out") from None


def are_in_place(program: Program, inputs: Mapping[str, Any]) -> bool:
    """Whether a run reads all these device arrays where they lie, and writes each output with a kernel."""
    lie_right = all(layout_of(as_cupy(inputs[n], n)) == program.tensors[n].layout for n in program.inputs)
    return lie_right and not set(program.inputs) & set(program.outputs)


def _input(value: Any, name: str, buffer: Buffer) -> Any:
    if not is_on_gpu(value):
        return checked_input(value, name, buffer)
    array = as_cupy(value, f"input {name!r}")
    check_type(array, name, buffer.type)
    if layout_of(array) == buffer.layout:
        return array
    if buffer.layout is None:
        return device.cupy().ascontiguousarray(array)
    raise RegioncError(
        f"input {name!r} lacks the strides {buffer.layout.strides} that the plan was made for; "
        "compile a plan for this array"
    )


def _out(value: Any, name: str, type: TensorType, others: list[tuple[str, Any]]) -> Any:
    if not is_on_gpu(value) or not type.is_static:
        check_out(value, name, type, [(other, array) for other, array in others if not is_on_gpu(array)])
        return np.asarray(value)
    array = as_cupy(value, f"out for {name!r}")
    if TensorType.of(array) != type or not array.flags.c_contiguous:
        raise RegioncError(f"out for {name!r} must be a C-contiguous {type}, got {TensorType.of(array)}")
    start, end = _span(array)
    for other, (low, high) in ((other, _span(neighbour)) for other, neighbour in others if is_on_gpu(neighbour)):
        if max(start, low) < min(end, high):
            raise RegioncError(
                f"out for {name!r} lies within {other!r}; plans do not work in place, so pass a separate array"
            )
    return array


def _span(array: DeviceArray) -> tuple[int, int]:
    """The address of the lowest byte, and the one after the highest."""
    layout = layout_of(array)
    if layout is None:
        return array.data.ptr, array.data.ptr + array.nbytes
    start = array.data.ptr - layout.offset * array.itemsize
    return start, start + (layout.bounds(array.shape)[1] + 1) * array.itemsize
