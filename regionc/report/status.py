"""What became of each op: a step of its own, a share of one, or nothing at all."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from regionc.ir.steps import Step
from regionc.report.outline import Sketch

RESHAPE = "a reshape moves nothing"
FOLDED = "folded into a constant while compiling"
REPEATED = "repeats an earlier op, and shares its result"
UNNEEDED = "changes nothing, cancels out or is never read"
FUSED = "shares a pass with other ops, and has none of its own"

FREE = ("free", "folded", "dead")
"""The verdicts of what costs nothing."""


class Status(NamedTuple):
    """`verdict` is `input`, `constant`, one of FREE, `fused`, or the action of a step that the op has to itself."""

    verdict: str
    why: str = ""
    steps: tuple[int, ...] = ()


def action_of(step: Step) -> str:
    return "copy" if step.only_copies else step.kind


def statuses_of(ops: Sequence[Sketch], steps: Sequence[Step]) -> list[Status]:
    """One for each op. A call is told by its nodes, and has no steps here."""
    constant: list[bool] = []
    for sketch in ops:
        is_folded = bool(sketch.operands) and all(constant[k] for k in sketch.operands)
        constant.append(sketch.kind == "constant" or is_folded)
    idle = {sketch.name for sketch in ops if sketch.kind in ("reshape", "constant")}
    order = {sketch.name: number for number, sketch in enumerate(ops)}

    places: dict[str, list[int]] = defaultdict(list)
    alone: dict[str, str] = {}
    for number, step in enumerate(steps):
        if not step.is_delegated:
            names = sorted(step.ops, key=lambda name: order.get(name, 0))
            for name in names:
                places[name].append(number)
            # A copy of nothing but reshapes is charged to the last of them.
            working = [name for name in names if name not in idle] or names[-1:]
            if len(working) == 1:
                alone[working[0]] = action_of(step)

    def status(number: int) -> Status:
        sketch = ops[number]
        name, kind = sketch.name, sketch.kind
        where = tuple(places.get(name, ()))
        if kind in ("input", "constant", "call"):
            return Status(kind)
        if name in alone:
            return Status(alone[name], "", where)
        if kind == "reshape":
            return Status("free", RESHAPE, where)
        if where:
            return Status("fused", FUSED, where)
        if constant[number]:
            return Status("folded", FOLDED)
        if sketch.twin is not None:
            return Status("free", REPEATED, tuple(places.get(ops[sketch.twin].name, ())))
        return Status("free", UNNEEDED)

    return [status(number) for number in range(len(ops))]
