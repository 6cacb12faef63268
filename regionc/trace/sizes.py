"""Serving a new shape with no planning, by the plan of a trace in which the sizes that vary had names.

Python's `==` and `if` mean something else on a name than on a number, so that trace is only a *guess*. A call uses it
if, with the call's sizes for its names, it is the very graph that the call's own trace gave.
"""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from regionc.api import Plan, plan_of
from regionc.api.named import NamedPlan
from regionc.errors import SizeError
from regionc.graph.copying import substituted
from regionc.graph.graph import Graph
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.regions.extent import is_named, named
from regionc.trace.arguments import Arguments
from regionc.trace.forms import Form, Parameter
from regionc.trace.patience import Patience
from regionc.trace.tracing import Tracer

_REMEMBERED = 8
"""A size gets a name if it has changed within so many calls. Sizes that were equal in them all share one."""
_MAX_GUESSES = 4
_MAX_NODES = 200
"""Planning with names takes many times as long as with numbers."""
_PLANNING_BYTES = 16 << 20
"""Less fuses with names than with numbers. Moving so much more takes as long as planning a small graph."""


class Call(NamedTuple):
    arguments: Arguments
    form: Form
    """Of its own trace."""
    lifted: Sequence[Parameter]
    """Scalars that are inputs."""

    @property
    def sizes(self) -> list[int]:
        """Each extent of each array, and then each number. One that cannot be a size counts as 0."""
        numbers = (int(number) if _is_size(number) else 0 for number in self.arguments.numbers)
        return [*chain.from_iterable(self.arguments.shapes), *numbers]


class Sized(NamedTuple):
    plan: Plan
    extra: list[Array]
    """The inputs that it takes between the arguments and the lifted scalars."""


def _is_size(number: Any) -> bool:
    return isinstance(number, int | np.integer) and type(number) is not bool and 0 <= int(number) < 2**31


class _Guess:
    """`sizes` has a name or a number for each of the call's. A number with a name comes in as an empty array."""

    def __init__(self, tracer: Tracer, call: Call, sizes: Sequence[Any]) -> None:
        waiting, arguments = iter(sizes), call.arguments
        shapes = [tuple(islice(waiting, array.ndim)) for array in arguments.arrays]
        numbers = [size if is_named(size) else number for size, number in zip(waiting, arguments.numbers, strict=True)]
        tracer.copied(arguments._replace(numbers=numbers), shapes, graph := Graph())
        self._named_numbers = [k - len(numbers) for k, number in enumerate(numbers) if is_named(number)]
        """Their positions from the end."""
        for k in self._named_numbers:
            graph.input(f"{-k}_size", (numbers[k], 0), np.uint8)
        self._form, self._lifted = Form(graph), call.lifted
        self._plan = plan_of(self._form.with_inputs(call.lifted), Options())
        self._ops = self._form.ops_apart_from(call.lifted)

    def sized_for(self, call: Call) -> Sized | None:
        plan, (arguments, form, lifted), sizes = self._plan, call, call.sizes
        if not (isinstance(plan, NamedPlan) and lifted == self._lifted and form.is_wired_like(self._form)):
            return None
        extra = [np.empty((sizes[k], 0), np.uint8) for k in self._named_numbers]
        try:
            by_name = plan._sizes(tuple([array.shape for array in (*arguments.arrays, *extra, *form.arrays(lifted))]))
        except SizeError:
            return None
        is_right = substituted(self._ops, by_name) == form.ops_apart_from(lifted)
        return Sized(plan._at(by_name), extra) if is_right else None


class Guesses:
    """For calls whose arguments have one structure and the same ranks."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._seen: deque[list[int]] = deque(maxlen=_REMEMBERED)
        self._guesses: deque[_Guess] = deque(maxlen=_MAX_GUESSES)
        self._patience = Patience()

    def note(self, call: Call) -> None:
        self._seen.append(call.sizes)

    def sized_for(self, call: Call) -> Sized | None:
        return next(filter(None, (guess.sized_for(call) for guess in tuple(self._guesses))), None)

    def guess(self, call: Call, own: Callable[[], Plan]) -> None:
        """Try to serve later calls like this one, which has to be planned."""
        names: dict[tuple[int, ...], Any] = {}
        histories = zip(*tuple(self._seen), call.sizes, strict=True)
        sizes = [names.setdefault(h, named(f"n{len(names)}")) if len(set(h)) > 1 else h[0] for h in histories]
        if not names or len(call.form.wiring) > _MAX_NODES or not self._patience.runs_out():
            return
        self._patience.multiply(4)
        extents = len(sizes) - len(call.arguments.numbers)
        for each in dict.fromkeys([tuple(sizes), (*sizes[:extents], *call.sizes[extents:])]):  # a number may be no size
            if made := self._tried(call, each, own):
                self._guesses.appendleft(made)
                break
        self._tracer(call.arguments)  # what the function keeps of a call then holds no name

    def _tried(self, call: Call, sizes: Sequence[Any], own: Callable[[], Plan]) -> _Guess | None:
        try:
            made = _Guess(self._tracer, call, sizes)
            sized = made.sized_for(call)
        except Exception:  # the function or an op needs a number, and may say so in any way
            return None
        return made if sized and sized.plan.stats.bytes_moved <= own().stats.bytes_moved + _PLANNING_BYTES else None
