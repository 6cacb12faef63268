"""Comparing a model's file in onnxruntime with the graph that it was written from."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from regionc.api import compile
from regionc.api.named import axes_of, shapes_of
from regionc.errors import RegioncError
from regionc.externs.session import Session
from regionc.graph.graph import Graph
from regionc.ir.axes import Axes
from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, TensorType
from regionc.onnx.constants import is_random
from regionc.onnx.export.models import is_too_large
from regionc.onnx.export.rewrite import Rewritten
from regionc.onnx.protos import one_line
from regionc.regions.extent import Sizes, evaluated
from regionc.runtime.samples import random_values
from regionc.verifier.sizes import unrelated_sizes

_TRIALS = 3
_IMAGE_SIDES = 64, 96, 224
"""For a model whose conditions are not known, and which refuses small sizes."""
_TOLERANCES = {2: 2e-2, 4: 1e-3, 8: 1e-6}
"""By the bytes of the narrowest float in the model, as shares of an output's largest magnitude."""

Reference = Callable[[Mapping[str, Array]], Mapping[str, Array]]


class MismatchError(Exception):
    """The file is not valid, or does not do what the graph does."""


class Agreement(NamedTuple):
    reference: str
    trials: int
    difference: float
    """The greatest, as a share of its output's largest magnitude."""


def compare(graph: Graph, rewritten: Rewritten, path: Path, given: Mapping[str, Array]) -> Agreement:
    """Raises MismatchError. Inputs that are not given are random, and named axes are tried at several sizes."""
    try:
        onnx.checker.check_model(path, full_check=True)
        session = Session(path, "the model", optimise=False)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RegioncError) as error:
        raise MismatchError(one_line(error)) from None
    name, reference = _reference(graph, rewritten)
    proto = rewritten.model.proto
    is_drawn = any(is_random(node) for body in (proto.graph, *proto.functions) for node in body.node)
    refusals: list[RegioncError] = []
    differences = []
    for inputs, expected in islice(_answered(reference, _samples(axes_of(graph), given), refusals), _TRIALS):
        try:
            results = session.run(inputs, {}, list(expected))
        except RegioncError as error:
            raise MismatchError(str(error)) from None
        pairs = zip(expected.items(), results, strict=True)
        differences.append(max(_difference(*pair, result, rewritten, is_drawn=is_drawn) for pair, result in pairs))
    if not differences:
        cause = f" ({refusals[0]})" if refusals else ""
        if given:
            raise RegioncError(f"the model cannot be verified, as {name} refuses what --input gives{cause}")
        raise RegioncError(
            f"the model cannot be verified, as {name} takes no random inputs{cause}; give some with --input"
        )
    return Agreement(name, len(differences), max(differences))


def _reference(graph: Graph, rewritten: Rewritten) -> tuple[str, Reference]:
    if rewritten.is_model and graph._unoptimised and not is_too_large(rewritten.model):
        return "the original", graph._unoptimised
    return "the graph", compile(graph).run


def _answered(
    reference: Reference, samples: Iterator[dict[str, Array]], refusals: list[RegioncError]
) -> Iterator[tuple[dict[str, Array], Mapping[str, Array]]]:
    for inputs in samples:
        try:
            expected = reference({name: array.copy() for name, array in inputs.items()})
        except RegioncError as error:
            refusals.append(error)
        else:
            yield inputs, expected


def _samples(axes: Axes, given: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
    """Integers may be indices. So, unless they are bytes, they are 0 or 1."""
    rng = np.random.default_rng(0)
    for sizes in _sizes(axes, given):
        inputs = dict(given)
        for name, type in axes.inputs.items():
            if name not in given:
                buffer = Buffer(type.with_shape(evaluated(n, sizes) for n in type.shape))
                inputs[name] = random_values(buffer, rng, 256 if type.dtype.itemsize == 1 else 2)
        yield inputs


def _sizes(axes: Axes, given: Mapping[str, Array]) -> Iterator[Sizes]:
    if given or not axes.names:
        yield axes.sizes_for(shapes_of(given, axes), dict.fromkeys(axes, 2))
        return
    yield from filter(None, [axes.near(dict.fromkeys(axes, 1))])
    yield from islice(unrelated_sizes(axes), _TRIALS - 1)
    batches = {str(type.shape[0]) for type in axes.inputs.values() if type.shape}
    for batch, side in zip((2, 1, 1), _IMAGE_SIDES, strict=True):
        yield from filter(None, [axes.near({axis: batch if axis in batches else side for axis in axes})])


def _difference(name: str, expected: Array, result: Array, rewritten: Rewritten, *, is_drawn: bool) -> float:
    """Integers must be equal. Only where a graph's floats are rounded to them may they differ by 1."""
    expected = np.asarray(expected)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        raise MismatchError(f"output {name!r} is {TensorType.of(result)}; expected {TensorType.of(expected)}")
    if is_drawn or result.tobytes() == expected.tobytes():
        return 0
    if (
        rewritten.float_bytes is None
        or (expected.dtype.kind in "biu" and rewritten.is_model)
        or expected.dtype.kind == "b"
    ):
        raise MismatchError(f"output {name!r} differs in {np.count_nonzero(result != expected):,} elements")
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    result, wanted = result.astype(wide), expected.astype(wide)
    scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=np.finfo(np.float32).tiny))
    allowed = 1 if expected.dtype.kind in "iu" else scale * _TOLERANCES[max(rewritten.float_bytes, 2)]
    with np.errstate(invalid="ignore"):
        is_same = (result == wanted) | (np.isnan(result) & np.isnan(wanted))
        difference = float(np.where(is_same, 0, np.abs(result - wanted)).max())
    if not difference <= allowed:
        raise MismatchError(f"output {name!r} differs by {difference:.3g}, where its largest magnitude is {scale:.3g}")
    return difference / scale
