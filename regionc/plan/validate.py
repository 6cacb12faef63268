"""The one check that every plan, compiled or loaded, passes before it may drive raw pointers.

It takes time in proportion to the plan's text, whatever the size of the tensors.
"""

from bisect import bisect_left

from regionc.errors import PlanError, within
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.program import ALIGNMENT, Program, deaths
from regionc.ir.steps import Tensors
from regionc.ir.types import MAX_BYTES, UNKNOWN
from regionc.plan.validate_reuse import check_reuse
from regionc.plan.validate_steps import check_step
from regionc.regions.box import Box


def validate(program: Program) -> None:
    """Raise PlanError unless each address is in bounds, each element is written once, nothing is read
    before it is written, and live buffers are disjoint."""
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

    written = inputs | {name for name, buffer in program.tensors.items() if buffer.data is not None}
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
            check_step(step, program.tensors)
    for name in program.tensors:
        if name not in written:
            raise PlanError(f"no step writes tensor {name!r}")
    if reused:
        check_reuse(program)
    _check_arena(program)


def buffer_named(name: str, tensors: Tensors) -> Buffer:
    if name not in tensors:
        raise PlanError(f"{name!r} is not among the plan's tensors")
    return tensors[name]


def _check_buffer(buffer: Buffer, is_input: bool, is_output: bool, is_reused: bool) -> None:
    shape = buffer.type.shape
    places = (is_input or is_output) + (buffer.data is not None) + (buffer.arena is not None) + buffer.scratch
    if places > 1 or not (places or is_reused or buffer.reuses is not None):
        raise PlanError("expected exactly one of: an input or output, a constant's data, an arena offset, scratch")
    if buffer.reuses is not None and (is_input or buffer.data is not None or buffer.scratch):
        raise PlanError("only the result of a step can reuse another tensor")
    if any(n < (UNKNOWN if is_output and not is_input else 0) for n in shape):
        raise PlanError(f"shape {shape} has a negative or unknown extent")
    if buffer.arena is not None and (buffer.arena % ALIGNMENT or not 0 <= buffer.arena <= MAX_BYTES):
        raise PlanError(f"expected an arena offset that is a multiple of {ALIGNMENT}, got {buffer.arena}")
    if buffer.layout is not None:
        if not (is_input or is_output) or len(buffer.layout.strides) != len(shape):
            raise PlanError("only an input has strides, one for each axis")
        if buffer.type.size and buffer.layout.bounds(shape)[0] != 0:
            raise PlanError(f"offset {buffer.layout.offset} does not put the lowest element at address 0")
        if buffer.extent_bytes > MAX_BYTES:
            raise PlanError("the strides span more than 2**60 bytes")
        if not (is_input or Box(shape, (buffer.layout,)).is_nested()):
            raise PlanError("it is written, so each of its strides must exceed the reach of the smaller ones")


def _check_arena(program: Program) -> None:
    dying = deaths(program)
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
        for old in filter(None, map(span, dying[number])):
            del live[bisect_left(live, old)]
