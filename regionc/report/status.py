"""What became of each op: a step of its own, a share of one, or nothing at all."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from regionc.ir.steps import Step
from regionc.report.outline import Outline

RESHAPE = "a reshape moves nothing"
FOLDED = "folded into a constant while compiling"
REPEATED = "repeats an earlier op, and shares its result"
UNNEEDED = "changes nothing, cancels out or is never read"
FUSED = "shares a pass with other ops, and has none of its own"


class Status(NamedTuple):
    """`verdict` is `input`, `constant`, `free`, `fused`, or the action of a step that the op has to itself."""

    verdict: str
    why: str = ""
    steps: tuple[int, ...] = ()


def action_of(step: Step) -> str:
    return "copy" if step.only_copies else step.kind


def statuses_of(outline: Outline, steps: Sequence[tuple[Step, tuple[str, ...]]]) -> list[Status]:
    """`steps` holds each step with its ops, in the graph's order."""
    constant: list[bool] = []
    for sketch in outline:
        is_folded = bool(sketch.operands) and all(constant[k] for k in sketch.operands)
        constant.append(sketch.kind == "constant" or is_folded)
    idle = {sketch.name for sketch in outline if sketch.kind in ("reshape", "constant")}

    calls = {ops: number for number, (step, ops) in enumerate(steps) if step.is_delegated}
    places: dict[str, list[int]] = defaultdict(list)
    alone: dict[str, str] = {}
    for number, (step, ops) in enumerate(steps):
        if not step.is_delegated:
            for name in ops:
                places[name].append(number)
            # A copy of nothing but reshapes is charged to the last of them.
            working = [name for name in ops if name not in idle] or ops[-1:]
            if len(working) == 1:
                alone[working[0]] = action_of(step)

    def status(number: int) -> Status:
        sketch = outline[number]
        name, kind = sketch.name, sketch.kind
        where = tuple(places.get(name, ()))
        if kind in ("input", "constant"):
            return Status(kind)
        if kind == "call" and sketch.delegated in calls:
            return Status("call", "", (calls[sketch.delegated],))
        if name in alone:
            return Status(alone[name], "", where)
        if kind == "reshape":
            return Status("free", RESHAPE, where)
        if where:
            return Status("fused", FUSED, where)
        if constant[number] or sketch.is_folded:
            return Status("free", FOLDED)
        if sketch.twin is not None:
            return Status("free", REPEATED, tuple(places.get(outline[sketch.twin].name, ())))
        return Status("free", UNNEEDED)

    return [status(number) for number in range(len(outline))]
