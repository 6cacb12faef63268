"""Runs a program on the current GPU, in CuPy's current stream."""

from collections.abc import Callable
from math import gcd
from typing import Any

import numpy as np

from regionc.codegen.cuda.launches import Launch, Source
from regionc.codegen.cuda.memory import CONSTANTS, FIRST_ARRAY, FLAG, SCRATCH, Memory
from regionc.codegen.gpu.grid import ACCESS_BYTES, THREADS
from regionc.ir.buffer import Buffer
from regionc.ir.program import Program, isolated
from regionc.ir.steps import Step
from regionc.ir.types import Array
from regionc.runtime.cuda import device
from regionc.runtime.cuda.device import DeviceArray
from regionc.runtime.frame import Executor, flattened, laid_out
from regionc.runtime.native.executor import NativeExecutor
from regionc.runtime.numpy.executor import raise_bad_index


class CudaExecutor:
    """Each array may be NumPy's, which is then copied to or from the device, or CuPy's, which is used in place.

    A run waits for the device only to copy from or to the host, or to learn whether an index was out of range.
    """

    def __init__(self, program: Program) -> None:
        device.cupy()
        self._program = program
        self._memory = Memory(program)
        self._buffers = [program.tensors[name] for name in program.slots]
        self._sources: dict[bool, Source] = {}
        self._loaded: dict[tuple[int, bool], tuple[dict[str, Any], DeviceArray]] = {}
        self._on_host: dict[int, tuple[Program, Executor]] = {}

    def __call__(self, arrays: list[Any], threads: int) -> None:
        with device.reported():
            self._run(arrays, threads)

    def bare_launch(self) -> Callable[[list[int]], bool] | None:
        """If a run was one launch with no memory of its own, a function that repeats it on the arrays' addresses.

        That gives False, and does nothing, for addresses that the loaded code cannot take.
        """
        loaded = self._loaded.get((device.cupy().cuda.runtime.getDevice(), True))
        if loaded is None or self._sources[True].can_fail or self._program.arena_bytes:
            return None
        (functions, constants), actions = loaded, self._sources[True].actions
        if len(actions) != 1 or not isinstance(action := actions[0], Launch) or action.scratch_bytes:
            return None
        fixed = [constants.data.ptr if slot == CONSTANTS else 0 for slot in range(FIRST_ARRAY)]

        def launch(addresses: list[int]) -> bool:
            if is_aligned := gcd(ACCESS_BYTES, *addresses) == ACCESS_BYTES:
                device.launch(functions[action.name], action.blocks, THREADS, fixed + addresses)
            return is_aligned

        return launch

    def _run(self, arrays: list[Any], threads: int) -> None:
        inputs = len(self._program.inputs)
        blocks = [
            _on_device(array, buffer, k < inputs)
            for k, (array, buffer) in enumerate(zip(arrays, self._buffers, strict=True))
        ]
        if any(isinstance(array, np.ndarray) for array in arrays[:inputs]):
            device.wait()  # the caller may change or free them as soon as the run returns
        source, functions, constants = self._load(not any(block.data.ptr % ACCESS_BYTES for block in blocks))
        flag = device.uploaded(np.zeros(8, np.uint8)) if source.can_fail else None
        slots: list[DeviceArray] = [device.empty(self._program.arena_bytes), constants, flag, None, *blocks]
        for action in source.actions:
            if not isinstance(action, Launch):
                self._check(slots, threads)
                self._run_on_host(action, slots, arrays, threads)
                continue
            if action.scratch_bytes:
                slots[SCRATCH] = device.cupy().empty(-(-action.scratch_bytes // 8), np.int64)
            if action.sorted_keys:
                slots[SCRATCH].sort()
            addresses = [0 if block is None else block.data.ptr for block in slots]
            device.launch(functions[action.name], action.blocks, THREADS, addresses)
        self._check(slots, threads)
        for array, block, buffer in list(zip(arrays, blocks, self._buffers, strict=True))[inputs:]:
            if isinstance(array, np.ndarray) and buffer.type.is_static:
                block.get(out=array.reshape(-1).view(np.uint8))

    def _load(self, aligned: bool) -> tuple[Source, dict[str, Any], DeviceArray]:
        if aligned not in self._sources:
            self._sources[aligned] = Source(self._program, self._memory, aligned)
        source, key = self._sources[aligned], (device.cupy().cuda.runtime.getDevice(), aligned)
        if key not in self._loaded:
            module, constants = device.load(source.text), device.uploaded(self._memory.constants())
            device.wait()  # other streams will read the constants
            names = [action.name for action in source.actions if isinstance(action, Launch)]
            # Of threads that race, the first must win: a bare launch has only the address of its constants.
            self._loaded.setdefault(key, ({name: module.get_function(name) for name in names}, constants))
        return source, *self._loaded[key]

    def _check(self, slots: list[DeviceArray], threads: int) -> None:
        if slots[FLAG] is not None and slots[FLAG].get().any():
            raise_bad_index(self._program, self._host_arrays(self._program, slots), threads)

    def _run_on_host(self, step: Step, slots: list[DeviceArray], arrays: list[Any], threads: int) -> None:
        if id(step) not in self._on_host:
            alone = isolated(step, self._program)
            self._on_host[id(step)] = alone, NativeExecutor(alone)
        alone, execute = self._on_host[id(step)]
        values = self._host_arrays(alone, slots)
        execute(values, threads)
        for name, result in zip(alone.outputs, values[len(alone.inputs) :], strict=True):
            if alone.tensors[name].type.is_static:
                self._bytes_of(name, slots).set(result.reshape(-1).view(np.uint8))
            else:
                slot = self._memory.locate(name).slot - FIRST_ARRAY
                arrays[slot] = result if isinstance(arrays[slot], np.ndarray) else device.cupy().asarray(result)

    def _host_arrays(self, program: Program, slots: list[DeviceArray]) -> list[Array]:
        """What a processor's executor takes: copies of a program's inputs, and room for its outputs."""
        arrays = []
        for name in program.slots:
            buffer = program.tensors[name]
            if name in program.inputs:
                arrays.append(laid_out(self._bytes_of(name, slots).get().view(buffer.type.dtype), buffer))
            else:
                arrays.append(np.empty(buffer.type.shape if buffer.type.is_static else 0, buffer.type.dtype))
        return arrays

    def _bytes_of(self, name: str, slots: list[DeviceArray]) -> DeviceArray:
        slot, offset = self._memory.locate(name)
        return device.bytes_at(slots[slot], offset, _nbytes(self._program.tensors[name]))


def _nbytes(buffer: Buffer) -> int:
    return buffer.extent_bytes if buffer.type.is_static else 0


def _on_device(array: Any, buffer: Buffer, is_input: bool) -> DeviceArray:
    """The bytes that Regions address."""
    if not isinstance(array, np.ndarray):
        return device.bytes_at(array, -buffer.first_byte, _nbytes(buffer))
    return device.uploaded(flattened(array, buffer).view(np.uint8)) if is_input else device.empty(_nbytes(buffer))
