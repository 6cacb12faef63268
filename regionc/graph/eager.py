"""Lets an op that NumPy lacks be called on Tensors, to trace it, or on arrays alone, to run it."""

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ParamSpec

import numpy as np

from regionc.errors import RegioncError
from regionc.graph.aliasing import aliased
from regionc.graph.calls import deciding
from regionc.graph.claims import claimed
from regionc.graph.dispatch import called_as
from regionc.graph.graph import graph_of
from regionc.graph.sharing import Sharing
from regionc.graph.tensor import Tensor

P = ParamSpec("P")


class Runner:
    """Holds `jit`, which lives in a higher layer and puts itself here when regionc is imported."""

    jit: Callable[[Callable[..., Any]], Callable[..., Any]]


def operation(
    *operands: str, several: str | None = None, meaning: Callable[..., Any] | None = None
) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Decorate a public op function. The named parameters hold data; the others are attributes.

    The function itself always receives its data as Tensors. Only the operand `several` may be a tuple of them; a
    list for any other is stacked, as NumPy would.

    `meaning` takes every parameter by name, with arrays for Tensors, and verification compares each call with it. A
    function that only hands its arguments to one op needs none, as the op's `reference` says it all.
    """

    def decorate(function: Callable[P, Any]) -> Callable[P, Any]:
        signature = inspect.signature(function)
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
        jitted = cache(lambda: Runner.jit(function))

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> Any:
            if (decider := deciding((*args, *kwargs.values()))) is not None:
                return decider._takes_call(call, args, kwargs)
            with called_as(function.__name__.lstrip("_")):
                try:
                    bound = signature.bind(*args, **kwargs)
                except TypeError as error:
                    raise RegioncError(f"{error}; the parameters are {', '.join(signature.parameters)}") from None
                given = bound.arguments
                for name in operands:
                    if given.get(name) is None and signature.parameters[name].default is inspect.Parameter.empty:
                        raise RegioncError(f"expected {name} as an array, got None")
                data = [name for name in operands if given.get(name) is not None]
                leaves = [leaf for name in data for leaf in _leaves(given[name])]
                traced = any(isinstance(leaf, Tensor) for leaf in leaves)
                convert = graph_of(leaves)._own if traced else _as_array
                for name, value in given.items():
                    if name == several and _is_group(value):
                        given[name] = tuple(map(convert, value))
                    elif name in data:
                        is_list = _is_group(value) and len(value) > 0
                        given[name] = np.stack(list(map(convert, value))) if is_list else convert(value)
                    elif isinstance(value, np.ndarray):  # floats keep their precision
                        given[name] = list(value) if value.ndim == 1 and value.dtype.kind == "f" else value.tolist()
                run = partial(function if traced else jitted(), *bound.args, **bound.kwargs)
                result = claimed(function.__name__.lstrip("_"), meaning if traced else None, run, (), defaults | given)
                return aliased(result, Sharing.C_ORDER, ()) if traced else result

        return call

    return decorate


def _is_group(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(item, Tensor) or _is_array(item) for item in value)


def _leaves(value: Any) -> Any:
    return value if _is_group(value) else [value]


def _as_array(value: Any) -> Any:
    return value if _is_array(value) else np.asarray(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")
