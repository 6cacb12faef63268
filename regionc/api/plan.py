"""The runnable plan."""

import os
from collections.abc import Mapping
from typing import Any

from regionc.ir.program import Program
from regionc.ir.repeats import Repeat
from regionc.passes.fit import fit
from regionc.passes.options import Options
from regionc.plan import files
from regionc.plan.encode import encode
from regionc.plan.writing import PLAN, checked_path, warn_of_suffix
from regionc.regions.limits import Limits
from regionc.report.explanation import Explanation, explain
from regionc.report.outline import Outline
from regionc.runtime.executable import Executable
from regionc.runtime.twins import StandIns


class Plan(Executable):
    """Scheduled steps that have passed the validator. Get one from `compile` or `load_plan`."""

    def __init__(
        self,
        program: Program,
        outline: Outline | None = None,
        *,
        varies: bool = False,
        stand_ins: StandIns | None = None,
        repeats: Mapping[str, Repeat] = {},
    ) -> None:
        super().__init__(program, varies=varies, stand_ins=stand_ins, repeats=repeats)
        self._outline = outline

    def explain(
        self,
        *,
        measure: bool = False,
        inputs: Mapping[str, Any] | None = None,
        backend: str = "native",
        threads: int | None = None,
    ) -> Explanation:
        """What each step costs, and which ops it came from. `measure` also times each, on `inputs` or made-up ones."""
        return explain(self._program, self._outline, measure, inputs, backend, threads)

    def to_json(self) -> str:
        """The plan as self-contained JSON."""
        return encode(self._program)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as JSON, with any large constants and models in `<stem>.data.npz` beside it."""
        warn_of_suffix(checked_path(path), PLAN)
        files.save(self._program, checked_path(path))

    def __repr__(self) -> str:
        return f"<Plan {list(self._program.inputs)} -> {list(self._program.outputs)}: {self.stats}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self._program, self._outline)

    def _within(self, limits: Limits) -> "Plan":
        """The same plan, with its Regions split to fit."""
        return self if limits == Limits() else Plan(fit(self._program, Options(limits=limits)), self._outline)
