"""Serving a new shape with no planning, by the plan of a trace in which the sizes that vary had names.

Python's `==` and `if` mean something else on a name than on a number, so that trace is only a *guess*. A call uses it
if, with the call's sizes for its names, it is the very graph that the call's own trace gave.
"""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, islice
from math import ceil
from statistics import fmean
from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.api import Plan, plan_of
from regionc.api.named import NamedPlan
from regionc.errors import SizeError
from regionc.graph.copying import substituted
from regionc.graph.graph import Graph
from regionc.graph.op import Input, Op
from regionc.ir.types import Array
from regionc.passes.gathering import LIKELY_SIZE
from regionc.passes.options import Options
from regionc.regions.extent import Sizes, any_named, is_named, named
from regionc.trace.arguments import Arguments
from regionc.trace.forms import Form, Parameter
from regionc.trace.patience import Patience
from regionc.trace.tracing import Tracer

_REMEMBERED = 8
"""A size gets a name if it has changed within so many calls. Sizes that were equal in them all share one."""
_MAX_GUESSES = 4
_MAX_NODES = 200
"""Planning with names takes many times as long as with numbers."""
_COPIED_BYTES = 64 << 10
"""A strided array up to this size, such as the first four columns of some detections, costs nothing to copy."""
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
    copied: Sequence[int]
    """The positions of the arguments that it takes as contiguous copies."""
    is_final: bool
    """Whether all its steps repeat kernels that know every other size."""


def _is_size(number: Any) -> bool:
    return isinstance(number, int | np.integer) and type(number) is not bool and 0 <= int(number) < 2**31


class _Guess:
    """`sizes` has a name or a number for each of the call's. A number with a name comes in as an empty array."""

    def __init__(self, tracer: Tracer, call: Call, sizes: Sequence[Any], likely: Sizes) -> None:
        waiting, arguments = iter(sizes), call.arguments
        shapes = [tuple(islice(waiting, array.ndim)) for array in arguments.arrays]
        numbers = [size if is_named(size) else number for size, number in zip(waiting, arguments.numbers, strict=True)]
        self._dense = [k for k, shape in enumerate(shapes) if any_named(shape)]
        """The arrays with a named extent, which the plan takes only if they are contiguous."""
        arrays = [np.array(x, order="C") if self._is_copied(k, x) else x for k, x in enumerate(arguments.arrays)]
        tracer.copied(arguments._replace(arrays=arrays, numbers=numbers), shapes, graph := Graph())
        self._inputs = list(graph.inputs)
        self._named_numbers = [k - len(numbers) for k, number in enumerate(numbers) if is_named(number)]
        """Their positions from the end."""
        for k in self._named_numbers:
            graph.input(f"{-k}_size", (numbers[k], 0), np.uint8)
        self._form, self._lifted = Form(graph), call.lifted
        self._plan = plan_of(self._form.with_inputs(call.lifted), Options(likely_sizes=likely))
        self._ops = self._form.ops_apart_from(call.lifted)

    def _is_copied(self, position: int, array: Array) -> bool:
        return position in self._dense and not array.flags.c_contiguous and array.nbytes <= _COPIED_BYTES

    def sized_for(self, call: Call) -> Sized | None:
        plan, (arguments, form, lifted), sizes = self._plan, call, call.sizes
        if not (isinstance(plan, NamedPlan) and lifted == self._lifted and form.is_wired_like(self._form)):
            return None
        extra = [np.empty((sizes[k], 0), np.uint8) for k in self._named_numbers]
        try:
            by_name = plan._sizes(tuple([array.shape for array in (*arguments.arrays, *extra, *form.arrays(lifted))]))
        except SizeError:
            return None
        copied = [k for k, array in enumerate(arguments.arrays) if self._is_copied(k, array)]
        names = [self._inputs[k] for k in copied]
        ops = [_contiguous(op, names) for op in form.ops_apart_from(lifted)]
        is_right = substituted(self._ops, by_name) == ops
        return Sized(plan._at(by_name), extra, copied, plan._only_repeats) if is_right else None


def _contiguous(op: Op, names: Sequence[str]) -> Op:
    return attrs.evolve(op, layout=None) if isinstance(op, Input) and op.name in names else op


def _likely_size(history: Sequence[int], form: Form) -> int:
    """A plan for stacks is kept for good, so a crowd in the first frames must not make it convert every frame whole."""
    mean = ceil(fmean(history))
    return min(mean, LIKELY_SIZE) if form.stacks else mean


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

    def guess(self, call: Call, own: Callable[[], Plan]) -> Sized | None:
        """Try to serve later calls like this one. It has to be planned itself, unless the guess is as fast."""
        names: dict[tuple[int, ...], Any] = {}
        histories = zip(*tuple(self._seen), call.sizes, strict=True)
        sizes = [names.setdefault(h, named(f"n{len(names)}")) if len(set(h)) > 1 else h[0] for h in histories]
        if not names or len(call.form.wiring) > _MAX_NODES or not self._patience.runs_out():
            return None
        self._patience.multiply(4)
        extents = len(sizes) - len(call.arguments.numbers)
        likely = {str(name): _likely_size(history, call.form) for history, name in names.items()}
        for each in dict.fromkeys([tuple(sizes), (*sizes[:extents], *call.sizes[extents:])]):  # a number may be no size
            if sized := self._adopted(call, each, likely, own):
                break
        self._tracer(call.arguments)  # what the function keeps of a call then holds no name
        return sized if sized and sized.is_final else None

    def _adopted(self, call: Call, sizes: Sequence[Any], likely: Sizes, own: Callable[[], Plan]) -> Sized | None:
        try:
            made = _Guess(self._tracer, call, sizes, likely)
            sized = made.sized_for(call)
        except Exception:  # the function or an op needs a number, and may say so in any way
            return None
        if sized and (sized.is_final or sized.plan.stats.bytes_moved <= own().stats.bytes_moved + _PLANNING_BYTES):
            self._guesses.appendleft(made)
            return sized
        return None
