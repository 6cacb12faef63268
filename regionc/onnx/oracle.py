"""What verification compares an imported graph with: its model in onnxruntime, whole and node by node."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

from regionc.backends.delegate import Session, describe_nodes
from regionc.errors import OutOfMemoryError, RegioncError
from regionc.graph.claims import Expectation, LocalOracle
from regionc.graph.graph import Graph, Node, Result, live_nodes
from regionc.graph.tensor import Tensor
from regionc.graph.types import Array, TensorType
from regionc.onnx.analyse import Analysis
from regionc.onnx.calls import MAX_MODEL_BYTES, Call, submodel
from regionc.onnx.legacy import OLDEST_OPSET
from regionc.onnx.model import Model, opset_of
from regionc.onnx.opsets import IR_VERSION
from regionc.onnx.protos import array_of, reads_of, renamed
from regionc.onnx.types import static_type
from regionc.ops.meanings.resize import nearest
from regionc.ops.resample import ResizeNearest

Sessions: TypeAlias = Callable[[bytes], Session]

_SLACK = {"Sigmoid": 2e-7}
"""onnxruntime's approximations that have an absolute error, however small the result."""
_ARRAY = re.compile(r"tensor\((bool|double|b?float(8\w+|16)?|u?int(8|16|32|64))\)")
"""onnxruntime's names of the types whose elements fill whole bytes."""


def run_whole(
    model: Model, fixed: Mapping[str, Array], outputs: list[str], inputs: Mapping[str, Array]
) -> dict[str, Array]:
    """The outputs from onnxruntime alone, which runs no opset below 7."""
    proto = ModelProto()
    proto.CopyFrom(model.original if opset_of(model.original) >= OLDEST_OPSET else model.proto)
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    if sum(len(tensor.raw_data) for tensor in proto.graph.initializer) > MAX_MODEL_BYTES:
        raise RegioncError("the model is above 2 GB, too large to hand over whole")
    results = Session(proto.SerializeToString(), "the whole model").run({**inputs, **fixed}, {}, outputs)
    return dict(zip(outputs, results, strict=True))


class NodeByNode:
    """Runs each node of a model alone, on the values that regionc has for its operands.

    regionc has a tensor's value as a result of the graph, as a folded constant, or inside a call. Where it has none,
    the nodes before are run too.
    """

    def __init__(self, model: Model, analysis: Analysis, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
        self._nodes = list(model.proto.graph.node)
        self._opsets = analysis.opsets
        self._types = analysis.types
        self._titles = {name: work.proto.name for work in analysis.work for name in work.writes}
        self._writers = {name: node for node in self._nodes for name in node.output if name}
        self._weights = {tensor.name: tensor for tensor in model.proto.graph.initializer}
        self._folded = {name: array for name, array in analysis.constants.items() if name not in self._weights}
        self._graph = graph
        self._computed = {name: tensor._result for name, tensor in tensors.items() if name not in analysis.constants}

    @cached_property
    def _results(self) -> dict[str, Result]:
        """Those that the graph uses. A float16 tensor that is passed on unrounded is none of them."""
        live = set(live_nodes(self._graph, (tensor._result for tensor in self._graph.outputs.values())))
        return {name: r for name, r in self._computed.items() if r.node in live or name not in self._writers}

    def oracles(self) -> Iterator[LocalOracle]:
        """One for the nodes that were folded, one for each that was lowered, and one for those of each call."""
        sessions = lru_cache(256)(lambda model: Session(model, "one node", 1, optimise=False))
        calls = {result.node: None for result in self._results.values() if isinstance(result.node.op, Call)}
        call_of = {name: call for call in calls for name in _written(_model_of(call).graph.node)}
        groups: dict[Node | str | None, list[NodeProto]] = defaultdict(list)
        for node in self._nodes:
            if names := [name for name in node.output if name in call_of]:
                groups[call_of[names[0]]].append(node)
            elif names := [name for name in node.output if name in self._results]:
                groups[names[0]].append(node)
            elif not self._folded.keys().isdisjoint(node.output):
                groups[None].append(node)
        for key, nodes in groups.items():
            call = key if isinstance(key, Node) else None
            needs = self._needs(nodes).union(call.operands if call else ())
            yield _Group(needs, partial(self._expectations, nodes, call, sessions))

    def _needs(self, nodes: list[NodeProto]) -> set[Result]:
        written = set(_written(nodes))
        read = {name for node in nodes if not self._measured(node) for name in self._cut(node, written)[1]}
        return {self._results[name] for name in read | written if name in self._results}

    def _expectations(
        self, nodes: list[NodeProto], call: Node | None, sessions: Sessions, values: Mapping[Result, Array]
    ) -> Iterator[Expectation]:
        inner = _inside(call, [values[operand] for operand in call.operands]) if call else {}

        def value(name: str) -> Array:
            if name in inner:
                return inner[name]
            if name in self._results:
                return values[self._results[name]]
            return self._folded[name] if name in self._folded else array_of(self._weights[name], name)

        for node in nodes:
            names = [name for name in node.output if name in inner or name in self._results or name in self._folded]
            title = self._titles.get(next(iter(names), "")) or node.name or next(_written([node]))
            cut, reads = self._cut(node, inner)
            if type := self._measured(node):
                cut, inputs = [node], {node.input[0]: np.zeros(type.shape, type.dtype)}
            else:
                inputs = {name: value(name) for name in reads}
            is_lowered = not call and all(name in self._results for name in names)
            results = [self._results[name] for name in names] if is_lowered else []
            actual = {name: value(name) for name in names}
            answers = _run(cut, inputs, names, self._opsets, sessions) if names else []
            yield Expectation(
                title,
                node.op_type,
                actual,
                answers,
                operands={self._results[name] for name in reads if name in self._results},
                results=results,
                slack=_SLACK.get(node.op_type, 0),
                is_known_wrong=bool(results and answers)
                and _misses_ties(results[0].node, actual[names[0]], answers[0][0]),
            )

    def _measured(self, node: NodeProto) -> TensorType | None:
        """The operand's type, if the node was folded by that alone."""
        is_measure = node.op_type in ("Shape", "Size") and not node.domain and node.output[0] in self._folded
        return static_type(self._types[node.input[0]]) if is_measure else None

    def _cut(self, last: NodeProto, inner: Collection[str]) -> tuple[list[NodeProto], list[str]]:
        """A node after those that give it what regionc has no value for, and what they all read."""
        order: dict[int, NodeProto] = {}
        reads: dict[str, None] = {}
        pending = [(last, False)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                order[id(node)] = node
            elif id(node) not in order:
                pending.append((node, True))
                for name in reads_of(node):
                    if name in inner or name in self._results or name in self._folded or name in self._weights:
                        reads[name] = None
                    else:
                        pending.append((self._writers[name], False))
        written = set(_written(order.values()))
        return list(order.values()), [name for name in reads if name not in written]


class _Group(NamedTuple):
    needs: set[Result]
    expectations: Callable[[Mapping[Result, Array]], Iterator[Expectation]]


def _written(nodes: Iterable[NodeProto]) -> Iterator[str]:
    return (name for node in nodes for name in node.output if name)


def _model_of(call: Node) -> ModelProto:
    assert isinstance(call.op, Call)
    return onnx.load_model_from_string(call.op.model)


def _inside(call: Node, operands: list[Array]) -> dict[str, Array]:
    """Every array that a call's nodes write. Nothing is optimised, as that would merge some of them away."""
    assert isinstance(call.op, Call)
    model = _model_of(call)
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, _written(model.graph.node)))
    session = Session(model.SerializeToString(), describe_nodes(call.op.nodes), 1, optimise=False)
    names = [output.name for output in session.outputs if _ARRAY.fullmatch(output.type)]
    return dict(zip(names, session.run(dict(zip(call.op.inputs, operands, strict=True)), {}, names), strict=True))


def _run(
    nodes: list[NodeProto], inputs: dict[str, Array], outputs: list[str], opsets: Mapping[str, int], sessions: Sessions
) -> list[list[Array]]:
    """One answer, or none if onnxruntime cannot run the nodes. Without names and shapes, like nodes share a session."""
    plain = {name: f"regionc:{k}" for k, name in enumerate([*inputs, *_written(nodes)])}
    anonymous = renamed(GraphProto(node=nodes), plain).node
    for node in anonymous:
        node.name = node.doc_string = ""
    types = {
        plain[name]: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in inputs.items()
    }
    wanted = [plain[name] for name in outputs]
    try:
        session = sessions(submodel(anonymous, types, {}, wanted, opsets))
        return [session.run({plain[name]: array for name, array in inputs.items()}, {}, wanted)]
    except OutOfMemoryError:
        raise
    except RegioncError:
        return []


def _misses_ties(node: Node, ours: Array, theirs: Array) -> bool:
    """Whether a nearest resize differs, but only at ties that onnxruntime divides by an inexact float32 to find."""
    if not isinstance(node.op, ResizeNearest) or ours.shape != theirs.shape:
        return False
    differs = ours != theirs
    is_explained = np.zeros(ours.shape, bool)
    for axis, grid in node.op.grids:
        if grid.step and _is_inexact(1 / grid.step):
            indices = np.arange(node.operands[0].type.shape[axis])
            error = Fraction(len(indices), 2**21)
            below, above = (
                nearest(indices, 0, grid._replace(start=grid.start + e), node.op.rounding) for e in (-error, error)
            )
            np.moveaxis(is_explained, axis, 0)[below != above] = True
    return bool(differs.any() and is_explained[differs].all())


def _is_inexact(number: Fraction) -> bool:
    return Fraction(float(np.float32(number))) != number
