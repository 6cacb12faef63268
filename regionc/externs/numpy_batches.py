"""The axes along which a function of NumPy does the same to each row, matrix or element."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regionc.externs.numpy_functions import FUNCTIONS, UFUNCS
from regionc.ir.batching import Batching, Labels
from regionc.ir.types import Shape


def _named(*endings: str) -> list[str]:
    return [name for name in FUNCTIONS if name.endswith(endings)]


_OWN_AXES: dict[str, Any] = {
    **dict.fromkeys(["sort", "argsort", *_named("partition", "unwrap", "fft")], -1),
    **dict.fromkeys(_named(".accumulate", ".reduce"), 0),
    **dict.fromkeys(_named("fft2"), (-2, -1)),
    **dict.fromkeys(_named("fftn", "median", "percentile", "quantile", "argmax", "argmin"), None),
    **dict.fromkeys(["linalg.norm", "linalg.vector_norm"], None),
}
"""Functions that work along some axes of their first operand, each with those that it takes by default."""
_OF_MATRICES = "inv det slogdet cholesky eigh eigvalsh svd svdvals qr matrix_power cond matrix_norm"
_OF_EACH_ELEMENT = {"isin": "element", "searchsorted": "v", "digitize": "x", "interp": "x", "i0": "x"}


def batching_of(
    function: str, arguments: Mapping[str, Any], operands: Sequence[Shape], result_ranks: Sequence[int]
) -> Batching | None:
    """`arguments` are as a plan stores them. There is none if the function needs all of its operands at once."""
    inputs = {name: value["input"] for name, value in arguments.items() if _is_input(value)}
    if len(inputs) != len(operands):  # some lie inside lists
        return None
    if function in UFUNCS:
        return None if any(isinstance(x, list) for x in arguments.values()) else _broadcast(operands, result_ranks)
    main = _OF_EACH_ELEMENT.get(function, FUNCTIONS[function].positional[0])
    if main not in inputs:
        return None
    rank = len(operands[inputs[main]])
    others = [arguments.get(name) for name in FUNCTIONS[function].optional]
    if function in _OF_EACH_ELEMENT:
        labels: Labels = tuple(range(rank))
        results = [labels for _ in result_ranks]
    elif any(_is_input(value) or isinstance(value, list) for value in others):  # such as weights, or a mask
        return None
    elif function.removeprefix("linalg.") in _OF_MATRICES.split():
        labels = (*range(rank - 2), None, None)[:rank]
        results = [labels[:each] for each in result_ranks]
    elif (own := _own_axes(function, arguments, rank)) is not None:
        labels = tuple(None if axis in own else axis for axis in range(rank))
        drops = not arguments.get("keepdims") and "keepdims" in FUNCTIONS[function].fixed
        kept = tuple(label for label in labels if label is not None or not drops)
        results = [(None,) * (each - len(kept)) + kept for each in result_ranks]  # quantiles add axes in front
    else:
        return None
    given = (labels if k == inputs[main] else (None,) * len(shape) for k, shape in enumerate(operands))
    return Batching(tuple(given), tuple(results))


def _is_input(value: Any) -> bool:
    return isinstance(value, dict) and "input" in value


def _own_axes(function: str, arguments: Mapping[str, Any], rank: int) -> set[int] | None:
    """There are none to name if it takes all, or if NumPy will refuse them."""
    if function not in _OWN_AXES:
        return None
    given = arguments.get("axis", arguments.get("axes", _OWN_AXES[function]))
    axes = given if isinstance(given, list | tuple) else [given]
    if not all(type(axis) is int and -rank <= axis < rank for axis in axes):
        return None
    return {axis % rank for axis in axes}


def _broadcast(operands: Sequence[Shape], result_ranks: Sequence[int]) -> Batching | None:
    try:
        shape = np.broadcast_shapes(*operands)
    except ValueError:
        return None
    labels = (
        tuple(axis if n == shape[axis] else None for axis, n in enumerate(each, len(shape) - len(each)))
        for each in operands
    )
    return Batching(tuple(labels), tuple(tuple(range(len(shape))) for _ in result_ranks))
