"""The one check that every plan, compiled or loaded, passes before it may drive raw pointers.

It takes time in proportion to the plan's text, whatever the size of the tensors.
"""

from bisect import bisect_left

from regionc.errors import PlanError, SizeError, within
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_REGIONS, MAX_SCRATCH_BYTES
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.sizing import numbers_in
from regionc.ir.steps import Tensors
from regionc.ir.types import INT64, MAX_BYTES, UNKNOWN
from regionc.plan.validate_reuse import check_reuse
from regionc.plan.validate_steps import check_form, check_numbers
from regionc.regions.box import Box
from regionc.regions.extent import is_named


def validate(program: Program) -> None:
    """Raise PlanError unless each address is in bounds, each element is written once, nothing is read
    before it is written, and live buffers are disjoint.

    With named axes, whatever depends on their sizes is left to `CheckedSizer`.
    """
    if program.regions > MAX_REGIONS:
        raise PlanError(f"it has {program.regions:,} Regions; the limit is {MAX_REGIONS:,}")
    for role, names in (("inputs", program.inputs), ("outputs", program.outputs)):
        with within(role):
            if len(set(names)) < len(names):
                raise PlanError(f"a name occurs twice in {list(names)}")
            for name in names:
                buffer_named(name, program.tensors)
    inputs, outputs = set(program.inputs), set(program.outputs)
    reused = {buffer.reuses for buffer in program.tensors.values() if buffer.reuses is not None}
    for name, buffer in program.tensors.items():
        with within(f"tensor {name!r}"):
            _check_buffer(buffer, name in inputs, name in outputs, name in reused)
            if buffer.ramp is not None and not (program.is_named and buffer.type.dtype == INT64):
                raise PlanError("expected a ramp to be int64, in a plan with named axes")
    if program.is_named:
        _check_named(program)

    written = inputs | {name for name, buffer in program.tensors.items() if buffer.is_constant}
    for number, step in enumerate(program.steps):
        with within(f"step {number} ({step.kind})"):
            for name in step.reads:
                if not buffer_named(name, program.tensors).type.is_static:
                    raise PlanError(f"reads {name!r}, whose shape depends on data")
                if name not in written or program.tensors[name].scratch:
                    raise PlanError(f"reads {name!r} before any step writes it")
            for name in (*step.writes, *step.scratch):
                if buffer_named(name, program.tensors).scratch == (name in step.writes):
                    raise PlanError(f"writes {name!r}, but scratch is written by the inner stages and only by them")
                if name in written:
                    raise PlanError(f"writes {name!r}, which is an input, a constant or already written")
                written.add(name)
            check_form(step, program.tensors)
            if not program.is_named:
                check_numbers(step, program.tensors)
                if step.scratch_bytes(program.tensors) > MAX_SCRATCH_BYTES:
                    raise PlanError(f"its scratch is above the limit of {MAX_SCRATCH_BYTES} bytes")
    for name in program.tensors:
        if name not in written:
            raise PlanError(f"no step writes tensor {name!r}")
    if reused:
        check_reuse(program)
    if not program.is_named:
        _check_arena(program)


def _check_named(program: Program) -> None:
    try:
        program.axes.check_known(numbers_in(program))
    except SizeError as error:
        raise PlanError(str(error)) from None
    for name, buffer in program.tensors.items():
        may_have_strides = name in program.inputs and not buffer.type.is_named
        if (buffer.layout is not None and not may_have_strides) or buffer.reuses is not None or buffer.arena:
            raise PlanError(f"tensor {name!r}: with named axes, expected no strides, no reuse, and 0 for the arena")


def buffer_named(name: str, tensors: Tensors) -> Buffer:
    if name not in tensors:
        raise PlanError(f"{name!r} is not among the plan's tensors")
    return tensors[name]


def _check_buffer(buffer: Buffer, is_input: bool, is_output: bool, is_reused: bool) -> None:
    shape = buffer.type.shape
    places = (is_input or is_output) + buffer.scratch
    places += sum(place is not None for place in (buffer.data, buffer.ramp, buffer.arena))
    if places > 1 or not (places or is_reused or buffer.reuses is not None):
        raise PlanError("expected exactly one of: an input or output, a constant's data, an arena offset, scratch")
    if buffer.reuses is not None and (is_input or buffer.data is not None or buffer.scratch):
        raise PlanError("only the result of a step can reuse another tensor")
    if any(n < (UNKNOWN if is_output and not is_input else 0) for n in shape if not is_named(n)):
        raise PlanError(f"shape {shape} has a negative or unknown extent")
    if buffer.arena is not None and (buffer.arena % ALIGNMENT or not 0 <= buffer.arena <= MAX_BYTES):
        raise PlanError(f"expected an arena offset that is a multiple of {ALIGNMENT}, got {buffer.arena}")
    if buffer.layout is not None and not buffer.type.is_named:
        if not (is_input or is_output) or len(buffer.layout.strides) != len(shape):
            raise PlanError("only an input has strides, one for each axis")
        if buffer.type.size and buffer.layout.bounds(shape)[0] != 0:
            raise PlanError(f"offset {buffer.layout.offset} does not put the lowest element at address 0")
        if buffer.extent_bytes > MAX_BYTES:
            raise PlanError("the strides span more than 2**60 bytes")
        if not (is_input or Box(shape, (buffer.layout,)).is_nested()):
            raise PlanError("it is written, so each of its strides must exceed the reach of the smaller ones")


def _check_arena(program: Program) -> None:
    live: list[tuple[int, int, str]] = []  # start, end and name, in address order

    def span(name: str) -> tuple[int, int, str] | None:
        buffer = program.tensors[name]
        if buffer.arena is None or buffer.type.nbytes == 0:
            return None
        return buffer.arena, buffer.arena + buffer.type.nbytes, name

    for number, step in enumerate(program.steps):
        for new in filter(None, map(span, step.writes)):
            at = bisect_left(live, new)
            for start, end, other in live[max(0, at - 1) : at + 1]:
                if start < new[1] and new[0] < end:
                    raise PlanError(f"step {number}: {new[2]!r} overlaps {other!r} in the arena while both are live")
            live.insert(at, new)
        for old in filter(None, map(span, program.deaths.get(number, ()))):
            del live[bisect_left(live, old)]
