"""Repeating a call on arrays that differ only in their addresses.

A GPU copies 200 MB in about the time that Python needs to exchange and check arrays, so that is done once.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from regionc.ir.program import Program
from regionc.runtime.cuda import device
from regionc.runtime.cuda.calls import torch_stream


def signature(inputs: Sequence[Any], outs: Sequence[Any]) -> Hashable | None:
    """All that the checks of a call depend on, if its arrays are all CuPy's or all torch's."""
    arrays = [*inputs, *outs]
    kinds, cupy, torch = set(map(type, arrays)), sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and kinds == {cupy.ndarray}:
        return len(outs), *[(a.shape, a.dtype, a.strides, a.data.device_id) for a in arrays]
    if torch and kinds == {torch.Tensor} and all(a.is_cuda and a.layout is torch.strided for a in arrays):
        return len(outs), *[
            (a.shape, a.dtype, a.stride(), a.device, a.requires_grad, a.is_conj(), a.is_neg()) for a in arrays
        ]
    return None


class Replay:
    """`results` are those of a call that succeeded, and `launch` takes the lowest address of each input and output."""

    def __init__(self, program: Program, launch: Callable[[list[int]], bool], results: Sequence[Any]) -> None:
        self._launch, self._cupy = launch, device.cupy()
        self._torch = None if isinstance(results[0], self._cupy.ndarray) else sys.modules["torch"]
        self._device = results[0].__dlpack_device__()[1]
        empty = partial(self._torch.empty, device=results[0].device) if self._torch else self._cupy.empty
        self._allocators = [partial(empty, result.shape, dtype=result.dtype) for result in results]
        buffers = [program.tensors[name] for name in (*program.inputs, *program.outputs)]
        self._firsts = [buffer.first_byte for buffer in buffers]
        self._sizes = [buffer.extent_bytes for buffer in buffers]

    def __call__(self, inputs: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any] | None:
        """The results, or None if the call needs the full checks after all. `outs` has no result or every one."""
        if self._cupy.cuda.runtime.getDevice() != self._device:
            return None
        try:
            results = outs or [new() for new in self._allocators]
        except (MemoryError, RuntimeError):  # torch's error for this is the second
            return None
        addresses = [a.data_ptr() if self._torch else a.data.ptr for a in (*inputs, *results)]
        starts = [address - first for address, first in zip(addresses, self._firsts, strict=True)]
        if outs and self._overlap(starts, len(inputs)):
            return None
        with torch_stream(self._torch, self._device) if self._torch else nullcontext():
            return results if self._launch(starts) else None

    def _overlap(self, starts: list[int], inputs: int) -> bool:
        ends = [start + size for start, size in zip(starts, self._sizes, strict=True)]
        return any(starts[j] < ends[k] and starts[k] < ends[j] for k in range(inputs, len(starts)) for j in range(k))
