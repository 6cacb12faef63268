"""Turns a program into jobs, and runs them."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from regionc.backends.delegate import Delegate
from regionc.backends.frame import Frame, aligned_empty, slots_of
from regionc.backends.loops.copies import Copy, Pattern, copies_of
from regionc.backends.loops.raster import general_settings, specialised
from regionc.backends.native.job import Job, Stage, Work
from regionc.backends.native.machine import Code, Machine, host
from regionc.backends.native.pool import pool
from regionc.backends.native.render import render
from regionc.graph.types import Array
from regionc.plan.program import Program
from regionc.plan.steps import CallStep, RasterStep
from regionc.regions.box import Form

SPECIALISE_BYTES = 4096
"""A pattern that moves less than this in all is left to the general kernel, which needs no compilation."""
MAX_KERNELS = 192
"""Only this many patterns, the heaviest, are specialised, which bounds the time to compile a plan."""


class NativeExecutor:
    def __init__(self, program: Program, machine: Machine | None = None) -> None:
        machine = machine or host()
        self._program = program
        self._slots = slots_of(program)
        self._pool = pool()
        self._arena_bytes = program.arena_bytes
        self._idle_arenas: list[Array] = []

        copies = {
            step.output: list(copies_of(step.output, step.regions, program.tensors[step.output].type.dtype.itemsize))
            for step in program.steps
            if isinstance(step, RasterStep)
        }
        weights: Counter[Pattern] = Counter()
        for step_copies in copies.values():
            for pattern, _ in step_copies:
                weights[pattern] += pattern.nbytes
        patterns = [pattern for pattern, nbytes in weights.most_common(MAX_KERNELS) if nbytes >= SPECIALISE_BYTES]
        kernels = [specialised(pattern, machine.vectors) for pattern in patterns]
        self._kernels: dict[Pattern, tuple[int, int]] = {}
        if kernels:
            self._code = Code(render([kernel for kernel, _ in kernels]), machine)
            for k, (pattern, (_, units)) in enumerate(zip(patterns, kernels, strict=True)):
                self._kernels[pattern] = self._code.address(f"k{k}"), units

        self._segments: list[Job | Delegate] = []
        for is_call, steps in groupby(program.steps, key=lambda step: isinstance(step, CallStep)):
            if is_call:
                self._segments += [Delegate(step) for step in steps if isinstance(step, CallStep)]
            else:
                self._segments.append(Job([self._stage(step.writes[0], copies[step.writes[0]]) for step in steps]))

    def __call__(self, arrays: list[Array], threads: int) -> None:
        # An arena is kept between runs, as a fresh one would pay page faults. Runs that overlap each get one.
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = aligned_empty((self._arena_bytes,), np.dtype(np.uint8), self._arena_bytes)
        for segment in self._segments:
            if isinstance(segment, Job):
                self._pool.run(segment, [arena, *arrays], threads)
            else:
                segment(Frame(self._program, self._slots, arrays, arena), threads)
        if not self._idle_arenas:
            self._idle_arenas.append(arena)

    def _stage(self, output: str, copies: list[Copy]) -> Stage:
        nbytes = self._program.tensors[output].type.nbytes
        return Stage([work for copy in copies for work in self._work(copy, nbytes)], nbytes)

    def _work(self, copy: Copy, output_bytes: int) -> Iterator[Work]:
        pattern, pointers = copy
        word = pattern.word
        start = pointers[0][1]
        end = start + word * (Form(0, pattern.dst_strides).bounds(pattern.counts)[1] + 1)
        span = start / output_bytes, end / output_bytes
        if pattern in self._kernels:
            kernel, units = self._kernels[pattern]
            yield Work(kernel, [number for pointer in pointers for number in self._locate(*pointer)], units, *span)
            return
        for number, (shift, pointer, src) in enumerate(pattern.strands):
            settings, units = general_settings(pattern, number)
            origin, offset = pointers[pointer]
            record = [
                *self._locate(pointers[0][0], start + shift * word),
                *self._locate(origin, offset + src.offset * word),
            ]
            yield Work(self._pool.general[word], record + settings, units, *span)

    def _locate(self, name: str, offset: int) -> tuple[int, int]:
        """A byte of a tensor as a slot and an offset. Slot 0 is address 0, 1 the arena, and the arrays follow."""
        buffer = self._program.tensors[name]
        if buffer.data is not None:
            return 0, buffer.data.ctypes.data + offset
        if buffer.arena is not None:
            return 1, buffer.arena + offset
        # An array's data pointer is at its first element, and Regions count from its lowest.
        first = buffer.layout.offset * buffer.type.dtype.itemsize if buffer.layout else 0
        return 2 + self._slots[name], offset - first
