"""The validator's checks of tensors that take over another's memory."""

from regionc.errors import PlanError, within
from regionc.ir.program import Program, last_uses
from regionc.ir.reuse import is_safe_in_place
from regionc.ir.steps import Step


def check_reuse(program: Program) -> None:
    """The steps are valid otherwise."""
    tensors, last = program.tensors, last_uses(program.steps)
    available = set(program.inputs).difference(program.outputs)
    for number, step in enumerate(program.steps):
        for name in step.writes:
            if (old := tensors[name].reuses) is None:
                continue
            with within(f"step {number}: {name!r} reuses {old!r}"):
                if old not in available:
                    raise PlanError("expected an input or an earlier step's intermediate, which nothing else reuses")
                if last.get(old, number) > number:
                    raise PlanError(f"step {last[old]} still reads that")
                _check_fit(step, name, old, program)
            available.remove(old)
        available.update(name for name in step.writes if name not in program.outputs)

    homes = program.homes
    for name, buffer in tensors.items():
        has_place = buffer.arena is not None or buffer.data is not None or buffer.scratch
        if name in homes and has_place:
            raise PlanError(f"tensor {name!r} lies where {homes[name]!r} does, and so has no place of its own")
        if not (name in homes or has_place or name in program.inputs or name in program.outputs):
            raise PlanError(f"tensor {name!r} has no place: expected an arena offset, or an output to reuse it")
    for name in set(homes.values()).intersection(program.inputs):
        if name not in program.changes or tensors[program.changes[name]].type.shape != tensors[name].type.shape:
            raise PlanError(f"input {name!r} is overwritten, so the last to reuse it must be an output of its shape")


def _check_fit(step: Step, name: str, old: str, program: Program) -> None:
    new, taken = program.tensors[name], program.tensors[old]
    is_alike = (new.type.dtype, new.type.size, new.layout) == (taken.type.dtype, taken.type.size, taken.layout)
    if not (is_alike and new.type.is_static) or (new.layout and new.type.shape != taken.type.shape):
        raise PlanError(f"expected one dtype, size and layout, got {new.type} and {taken.type}")
    if not is_safe_in_place(step, old):
        raise PlanError("it may read an element that it has overwritten")
