"""Recognising the tensors of a handwritten plan by their values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.errors import RegioncError
from regionc.graph.evaluate import evaluate_each
from regionc.graph.graph import Graph
from regionc.graph.node import Result
from regionc.ir.program import Program
from regionc.ir.types import Array, TensorType
from regionc.plan.dtypes import dtype_name
from regionc.verifier.compare import agreement
from regionc.verifier.stepping import Stepper
from regionc.verifier.trials import NO_VERDICT

_FINGERPRINT_SIZE = 64
"""In elements: enough to tell results apart, and few enough to keep for every result of a model."""
_MAJORITY = 0.5
"""A tensor that is partly wrong is still recognised, if more than this share of its fingerprint agrees."""
_SLIGHTLY_OFF, _NEARLY_ALL = 0.05, 0.9
"""So is one in which nearly every element is wrong by a few percent."""

_ByFingerprint: TypeAlias = dict[bytes, list[Result]]


class _Kind(NamedTuple):
    """What a tensor must share with a result to hold it. Their shapes may differ."""

    size: int
    dtype: str

    @staticmethod
    def of(type: TensorType) -> "_Kind":
        return _Kind(type.size, dtype_name(type.dtype))


def recognised(graph: Graph, program: Program, inputs: Mapping[str, Array]) -> dict[str, Result]:
    """For each tensor, the result that most of its fingerprint agrees with. Its name only chooses among equals."""
    results = _fingerprints(graph, inputs)
    holds: dict[str, Result] = {}
    for name, array in _written(program, inputs):
        candidates = results.get(_Kind.of(program.tensors[name].type))
        closest = _closest(candidates, _fingerprint(array)) if candidates else []
        if closest:
            holds[name] = next((result for result in closest if result.label == name), closest[0])
    return holds


def _fingerprint(array: Array) -> Array:
    """A few elements, from places that depend only on the size."""
    return np.asarray(array.flat[np.random.default_rng(0).integers(0, array.size, _FINGERPRINT_SIZE)])


def _fingerprints(graph: Graph, inputs: Mapping[str, Array]) -> dict[_Kind, _ByFingerprint]:
    results: dict[_Kind, _ByFingerprint] = defaultdict(lambda: defaultdict(list))
    for node, _, arrays in evaluate_each(graph, inputs):
        for position, (type, array) in enumerate(zip(node.types, arrays, strict=True)):
            if type.is_static and type.size:
                results[_Kind.of(type)][_fingerprint(array).tobytes()].append(Result(node, position))
    return results


def _written(program: Program, inputs: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    """Each tensor that the steps write, until one fails."""
    try:
        for results in Stepper(program).run(inputs, "numpy"):
            yield from results.items()
    except NO_VERDICT:
        raise
    except RegioncError:  # the comparison of the whole plan reports it
        return


def _closest(candidates: _ByFingerprint, fingerprint: Array) -> list[Result]:
    if equal := candidates.get(fingerprint.tobytes()):
        return equal
    rows = np.frombuffer(b"".join(candidates), fingerprint.dtype).reshape(-1, _FINGERPRINT_SIZE)
    for within, least in (0, _MAJORITY), (_SLIGHTLY_OFF, _NEARLY_ALL):
        shares = agreement(rows, fingerprint, within)
        if (best := shares.max()) > least:
            return [result for group in compress(candidates.values(), shares == best) for result in group]
    return []
