"""What became of each op: a step of its own, a share of one, or nothing at all."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from regionc.report.outline import Outline

RESHAPE = "a reshape moves nothing"
FOLDED = "folded into a constant while compiling"
REPEATED = "repeats an earlier op, and shares its result"
UNNEEDED = "changes nothing, cancels out or is never read"
FUSED = "shares a pass with other ops, and has none of its own"


class Fate(NamedTuple):
    """`verdict` is `input`, `constant`, `free`, `fused`, or the action of a step that the op has to itself."""

    verdict: str
    why: str = ""
    steps: tuple[int, ...] = ()


def fates_of(outline: Outline, steps: Sequence[tuple[str, tuple[str, ...]]]) -> list[Fate]:
    """`steps` holds each step's action and ops."""
    constant: list[bool] = []
    for sketch in outline:
        constant.append(sketch.kind == "constant" or min((constant[k] for k in sketch.operands), default=False))
    idle = {sketch.name for sketch in outline if sketch.kind in ("reshape", "constant")}

    calls = {ops: number for number, (action, ops) in enumerate(steps) if action == "call"}
    places: dict[str, list[int]] = defaultdict(list)
    alone: dict[str, str] = {}
    for number, (action, ops) in enumerate(steps):
        if action != "call":
            for name in ops:
                places[name].append(number)
            # A copy of nothing but reshapes is charged to the last of them.
            working = [name for name in ops if name not in idle] or ops[-1:]
            if len(working) == 1:
                alone[working[0]] = action

    def fate(number: int) -> Fate:
        name, kind, _, _, twin, delegated = outline[number]
        where = tuple(places.get(name, ()))
        if kind in ("input", "constant"):
            return Fate(kind)
        if kind == "call" and delegated in calls:
            return Fate("call", "", (calls[delegated],))
        if name in alone:
            return Fate(alone[name], "", where)
        if kind == "reshape":
            return Fate("free", RESHAPE, where)
        if where:
            return Fate("fused", FUSED, where)
        if constant[number]:
            return Fate("free", FOLDED)
        if twin is not None:
            return Fate("free", REPEATED, tuple(places.get(outline[twin].name, ())))
        return Fate("free", UNNEEDED)

    return [fate(number) for number in range(len(outline))]
