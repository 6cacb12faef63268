"""Plans whose inputs have named axes. A run finds the sizes, and hands over to an ordinary plan for those."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, partial
from typing import Any, NoReturn

import attrs
import numpy as np

from regionc.api.plan import Plan
from regionc.errors import NeedsNumbersError
from regionc.graph.graph import Graph, input_ops
from regionc.graph.sized import at_sizes
from regionc.host.collector import collector_paused
from regionc.ir.axes import Axes
from regionc.ir.buffer import Buffer
from regionc.ir.program import Program, Stats
from regionc.ir.repeats import repeats_at, repeats_of
from regionc.ir.types import Shape
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.passes.pipeline import build, requirements_of
from regionc.passes.regroup import Regrouper
from regionc.plan.validate import validate
from regionc.plan.validate_sizes import CheckedSizer, sizes_text
from regionc.regions.extent import Sizes
from regionc.regions.limits import Limits
from regionc.report.explanation import Explanation
from regionc.report.outline import Outline, outline_of
from regionc.runtime.arrays import as_array, is_on_gpu
from regionc.runtime.cache import Cache
from regionc.runtime.executable import check_names
from regionc.runtime.twins import StandIns, twins_of

_SIZED_PLANS, _WHOLE_PLANS = 256, 16
"""How many shapes each kind remembers. The first holds little more than tables of offsets for each."""


class AnySize(Plan, ABC):
    """It has no executor of its own."""

    def __init__(self, axes: Axes, remembered: int) -> None:
        self._axes = axes
        self._inputs = {name: Buffer(type) for name, type in axes.inputs.items()}
        self._plans: Cache[Plan] = Cache(remembered)

    @abstractmethod
    def _at(self, sizes: Sizes) -> Plan:
        """The ordinary plan for sizes that meet the conditions."""

    @property
    @abstractmethod
    def _kind(self) -> str:
        """How it serves other sizes, as a sentence."""

    @property
    def stats(self) -> Stats:
        """At the typical sizes that `explain` shows."""
        return self._at(self._axes.sizes_for({})).stats

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        backend: str = "native",
        threads: int | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        shapes = self._shapes(inputs)
        plan = self._plans.peek(shapes) or self._plans.get(shapes, lambda: self._at(self._sizes(shapes)))
        return plan.run(inputs, backend=backend, threads=threads, out=out)

    def explain(
        self,
        *,
        measure: bool = False,
        inputs: Mapping[str, Any] | None = None,
        backend: str = "native",
        threads: int | None = None,
    ) -> Explanation:
        """At the sizes of `inputs`, and typical ones for the axes that they leave open."""
        sizes = self._axes.sizes_for(shapes_of({} if inputs is None else inputs, self._axes))
        timed = inputs if measure else None
        explanation = self._at(sizes).explain(measure=measure, inputs=timed, backend=backend, threads=threads)
        return explanation._noting(self._note(sizes))

    def _note(self, sizes: Sizes) -> str:
        return f"{self._kind} These figures are for {sizes_text(sizes)}."

    def _within(self, limits: Limits) -> Plan:
        if limits != Limits():
            raise NeedsNumbersError(f"splitting Regions to obey {limits} needs a size for {self._axes}")
        return self

    def _shapes(self, inputs: Mapping[str, Any]) -> tuple[Shape, ...]:
        check_names(self._inputs, inputs)
        return tuple([x.shape if type(x := inputs[name]) is np.ndarray else _shape(x, name) for name in self._inputs])

    def _sizes(self, shapes: tuple[Shape, ...]) -> Sizes:
        return self._axes.sizes_of(dict(zip(self._inputs, shapes, strict=True)))


def is_named_graph(graph: Graph) -> bool:
    return any(op.type.is_named for op in input_ops(graph))


def axes_of(graph: Graph) -> Axes:
    """A model's conditions come with the ops that its nodes become, if it has those before it has sizes."""
    with suppress(NeedsNumbersError):
        graph = partition(graph, Options())
    axes = Axes({op.name: op.type for op in input_ops(graph)}, requirements_of(graph))
    axes.check_known()
    return axes


def shapes_of(inputs: Mapping[str, Any], axes: Axes) -> dict[str, Shape]:
    """Of some of the inputs."""
    buffers = {name: Buffer(type) for name, type in axes.inputs.items()}
    check_names(buffers, {**buffers, **inputs} if isinstance(inputs, Mapping) else inputs)
    return {name: _shape(value, name) for name, value in inputs.items()}


def _shape(value: Any, name: str) -> Shape:
    return tuple(value.shape) if is_on_gpu(value) else as_array(value, f"input {name!r}").shape


class _Sized(Plan):
    def _validate(self, program: Program) -> None:
        """Its sizer has checked it."""


class _Evaluator:
    """Makes the ordinary programs of one with named axes. `firsts` are as for a `Sizer`."""

    def __init__(self, program: Program, firsts: Sequence[int]) -> None:
        self._sizer, self._regrouper = CheckedSizer(program, firsts), Regrouper(program, firsts)

    def at(self, sizes: Sizes) -> tuple[Program, Sequence[int]]:
        return self._regrouper.regrouped(self._sizer.at(sizes))


def _spelled_out(evaluator: Callable[[], _Evaluator], sizes: Sizes) -> Program:
    program, _ = evaluator().at(sizes)
    return program


class NamedPlan(AnySize):
    """One program, whose numbers are evaluated for each size. To run it, only the first of any twins is."""

    def __init__(self, program: Program, outline: Outline | None = None) -> None:
        validate(program)
        super().__init__(program.axes, _SIZED_PLANS)
        self._written, self._stand_ins, self._outline = program, None, outline
        self._twins, self._repeats = twins_of(program), repeats_of(program)
        self._only_repeats = 0 < len(self._repeats) == len(program.steps)
        self._of_firsts = _Evaluator(program, [twin.first for twin in self._twins])
        self._of_all = cache(partial(_Evaluator, program, range(len(program.steps))))
        self._has_twins = any(twin.first != number for number, twin in enumerate(self._twins))

    def _at(self, sizes: Sizes) -> Plan:
        program, origins = self._of_firsts.at(sizes)
        repeats = repeats_at(self._repeats, sizes)
        if not self._has_twins:
            return _Sized(program, self._outline, varies=True, repeats=repeats)
        names = [self._twins[number].names for number in origins]
        spelled_out = cache(partial(_spelled_out, self._of_all, dict(sizes)))
        return _Sized(program, self._outline, varies=True, stand_ins=StandIns(names, spelled_out), repeats=repeats)

    @property
    def _kind(self) -> str:
        conditions = [f"{each.condition} ({each.node})" for each in self._axes.requirements]
        provided = f", if {' and '.join(conditions)}" if conditions else ""
        return f"One plan serves every size of {self._axes}{provided}."

    def __repr__(self) -> str:
        return f"<Plan {list(self._inputs)} -> {list(self._program.outputs)} for every size of {self._axes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedPlan, (self._program, self._outline)


class PlanForEachShape(AnySize):
    """A graph that is planned anew for each shape, on the same weights and kernels. `reason` names the node."""

    def __init__(self, graph: Graph, options: Options, reason: str) -> None:
        super().__init__(axes_of(graph), _WHOLE_PLANS)
        self._graph, self._options, self._reason = graph._copy(), attrs.evolve(options, dump=None), reason

    def _at(self, sizes: Sizes) -> Plan:
        with collector_paused():
            graph = at_sizes(self._graph, sizes)
            built = build(graph, self._options)
            return Plan(built.program, outline_of(graph, built.holds), varies=True)

    @property
    def _kind(self) -> str:
        return f"It is planned anew for each size of {self._axes}, as {self._reason}."

    def to_json(self) -> str:
        self._refuse_saving()

    def save(self, path: str | os.PathLike[str]) -> None:
        self._refuse_saving()

    @property
    def _refusal(self) -> str:
        return f"no one plan can be stored, as {self._reason}"

    def _refuse_saving(self) -> NoReturn:
        raise NeedsNumbersError(f"{self._refusal}; give {self._axes} a size, and compile again")

    def __repr__(self) -> str:
        return f"<Plan {list(self._inputs)} -> {list(self._graph.outputs)} for each size of {self._axes} in turn>"

    def __reduce__(self) -> tuple[Any, ...]:
        return PlanForEachShape, (self._graph, self._options, self._reason)

    def __deepcopy__(self, memo: dict[int, Any]) -> Plan:
        """Its graph never changes, and a deep copy of a Tensor would stay in the old one."""
        return copy(self)
