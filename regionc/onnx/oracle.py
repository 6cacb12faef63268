"""What verification compares an imported graph with: its model in onnxruntime, whole and node by node."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

from regionc.errors import OutOfMemoryError, RegioncError
from regionc.externs.onnx_call import OnnxCall
from regionc.externs.session import Session
from regionc.graph.claims import Departure, Expectation, LocalOracle
from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.tensor import Tensor
from regionc.ir.steps import describe_nodes
from regionc.ir.types import Array, Shape, TensorType
from regionc.onnx.analyse import Analysis
from regionc.onnx.calls import MAX_MODEL_BYTES, Call, submodel
from regionc.onnx.legacy import OLDEST_OPSET
from regionc.onnx.model import Model, opset_of
from regionc.onnx.opsets import IR_VERSION
from regionc.onnx.protos import reads_of, renamed
from regionc.onnx.types import static_type
from regionc.onnx.weights import restore_weights
from regionc.ops.meanings.resize import nearest
from regionc.ops.resample import ResizeNearest

Sessions: TypeAlias = Callable[[bytes], Session]

_SLACK = dict.fromkeys(("Sigmoid", "Elu", "Celu", "Softplus", "Mish", "LogSoftmax"), 2e-7)
_SLACK |= {"Selu": 4e-7, "Softmax": 2e-38}
"""onnxruntime's approximations that have an absolute error, however small the result."""
_ORDERING = ("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Max", "Min", "Clip", "Relu", "Sign")
_THROUGH_FLOATS = ("ReduceProd", "ReduceSum", "ReduceL1", "ReduceSumSquare", "Pow")
_LOCATING = ("ArgMax", "ArgMin", "Hardmax")
_POSITION_ERROR = 2**-21
"""As a share of its axis: how far a position that is computed in float32 may be off."""
_ARRAY = re.compile(r"tensor\((bool|double|b?float(8\w+|16)?|u?int(8|16|32|64))\)")
"""onnxruntime's names of the types whose elements fill whole bytes."""


def run_whole(
    model: Model, fixed: Mapping[str, Array], outputs: list[str], inputs: Mapping[str, Array], *, optimise: bool = True
) -> dict[str, Array]:
    """The outputs from onnxruntime alone, which runs no opset below 7."""
    proto = ModelProto()
    proto.CopyFrom(model.original if opset_of(model.original) >= OLDEST_OPSET else model.proto)
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    inline = sum(len(tensor.raw_data) for tensor in proto.graph.initializer)
    if inline + sum(array.nbytes for array in model.weights.values()) > MAX_MODEL_BYTES:
        raise RegioncError("the model is above 2 GB, too large to hand over whole")
    restore_weights(proto.graph, model.weights)
    session = Session(proto.SerializeToString(), "the whole model", optimise=optimise)
    results = session.run({**inputs, **fixed}, {}, outputs)
    return dict(zip(outputs, results, strict=True))


def rounded_constants(analysis: Analysis) -> set[str]:
    """The floats that were folded by more than copying."""
    rounded: set[str] = set()
    for node in analysis.nodes:
        computes = node.reads and not node.is_copy
        if node.is_folded and (computes or not rounded.isdisjoint(node.reads)):
            rounded.update(n for n, type in zip(node.writes, node.types, strict=True) if "float" in type.dtype.name)
    return rounded


class NodeByNode:
    """Runs each node of a model alone, on the values that regionc has for its operands.

    regionc has a tensor's value as a result of the graph, as a folded constant, or inside a call. Where it has none,
    the nodes before are run too.
    """

    def __init__(self, model: Model, analysis: Analysis, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
        self._model = model
        self._nodes = list(model.proto.graph.node)
        self._opsets = analysis.opsets
        self._types = analysis.types
        self._titles = {name: node.name for node in analysis.nodes if not node.is_folded for name in node.writes}
        self._writers = {name: node for node in self._nodes for name in node.output if name}
        self._weights = {tensor.name: tensor for tensor in model.proto.graph.initializer}
        self._folded = {name: array for name, array in analysis.constants.items() if name not in self._weights}
        self._constants = analysis.constants
        self._graph = graph
        self._computed = {name: tensor._result for name, tensor in tensors.items() if name not in analysis.constants}

    @cached_property
    def _results(self) -> dict[str, Result]:
        """Those that the graph uses. A float16 tensor that is passed on unrounded is none of them."""
        live = set(live_nodes(self._graph, (tensor._result for tensor in self._graph.outputs.values())))
        return {name: r for name, r in self._computed.items() if r.node in live or name not in self._writers}

    def oracles(self) -> Iterator[LocalOracle]:
        """One for the nodes that were folded, one for each that was lowered, and one for those of each call."""
        sessions = _sessions()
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

    def within_call(self, call: object, operands: Mapping[str, Array]) -> Iterator[Expectation]:
        """For each of the model's nodes whose operands and results a call has, under the same names."""
        assert isinstance(call, OnnxCall)
        sessions = _sessions()
        inner = _inside(call.model, operands, "a call of the plan")
        known = self._constants | dict(operands) | inner
        for node in self._nodes:
            actual = {name: inner[name] for name in node.output if name in inner}
            if actual and all(name in known for name in reads_of(node)):
                inputs = {name: known[name] for name in reads_of(node)}
                title = self._titles.get(next(iter(actual)), node.name)
                yield Expectation(title, node.op_type, actual, _run([node], inputs, [*actual], self._opsets, sessions))

    def _needs(self, nodes: list[NodeProto]) -> set[Result]:
        written = set(_written(nodes))
        read = {name for node in nodes if not self._measured(node) for name in self._cut(node, written)[1]}
        return {self._results[name] for name in read | written if name in self._results}

    def _expectations(
        self, nodes: list[NodeProto], call: Node | None, sessions: Sessions, values: Mapping[Result, Array]
    ) -> Iterator[Expectation]:
        inner = _inside_node(call, [values[operand] for operand in call.operands]) if call else {}

        def value(name: str) -> Array:
            if name in inner:
                return inner[name]
            if name in self._results:
                return values[self._results[name]]
            return self._folded[name] if name in self._folded else self._model.array(self._weights[name])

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
            expectation = Expectation(
                title,
                node.op_type,
                actual,
                answers,
                operands={self._results[name] for name in reads if name in self._results},
                results=results,
                slack=_SLACK.get(node.op_type, 0),
            )
            if results and answers:
                departure = partial(_departure, node, results[0], inputs, actual[names[0]], answers[0][0])
                expectation = expectation._replace(departure=departure)
            if answers and node.op_type == "Attention" and names[-1] in node.output[3:]:
                departure = partial(_in_masked_scores, len(names) - 1, actual[names[-1]], answers[0][-1])
                expectation = expectation._replace(departure=departure)
            yield expectation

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


def _sessions() -> Sessions:
    return lru_cache(256)(lambda model: Session(model, "one node", 1, optimise=False))


def _inside_node(call: Node, operands: list[Array]) -> dict[str, Array]:
    assert isinstance(call.op, Call)
    return _inside(call.op.model, dict(zip(call.op.inputs, operands, strict=True)), describe_nodes(call.op.nodes))


def _inside(serialised: bytes, operands: Mapping[str, Array], what: str) -> dict[str, Array]:
    """Every array that a call's nodes write. Nothing is optimised, as that would merge some of them away."""
    model = onnx.load_model_from_string(serialised)
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, _written(model.graph.node)))
    session = Session(model.SerializeToString(), what, 1, optimise=False)
    names = [output.name for output in session.outputs if _ARRAY.fullmatch(output.type)]
    return dict(zip(names, session.run(operands, {}, names), strict=True))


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


def _departure(
    node: NodeProto, result: Result, inputs: Mapping[str, Array], ours: Array, theirs: Array
) -> Departure | None:
    """Where onnxruntime gives another first result than regionc by design, as docs/onnx.md says."""
    if TensorType.of(ours) != TensorType.of(theirs) or ours.dtype.kind not in "iuf":
        return None
    x, *others = [inputs.get(name) for name in node.input] or [None]
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type in _ORDERING and ours.dtype.kind == "f":
        has_nan = any(a is None or np.isnan(a).any() for name, a in zip(node.input, [x, *others], strict=True) if name)
        return Departure("drops NaN", np.isnan(ours) & has_nan)
    if node.op_type in _THROUGH_FLOATS and ours.dtype.kind in "iu":
        info = np.iinfo(ours.dtype)
        return Departure("saturates integers", (theirs == info.min) | (theirs == info.max))
    if node.op_type == "AveragePool":
        return _past_the_pads(attributes, ours.shape)
    if x is None:
        return None
    if node.op_type in _LOCATING and x.dtype.kind == "f":
        return Departure("drops NaN", _in_rows_with_nan(node.op_type, attributes, x, ours))
    with np.errstate(all="ignore"):
        if node.op_type in ("Resize", "Upsample"):
            return _in_a_resize(result.node, x, others, ours, theirs)
        if node.op_type == "GridSample" and others[0] is not None:
            return _in_a_grid(attributes, x, others[0], ours, theirs)
    return None


def _in_masked_scores(position: int, ours: Array, theirs: Array) -> Departure | None:
    """The specification adds −inf to a masked score, and onnxruntime the lowest number, which the score may raise."""
    if TensorType.of(ours) != TensorType.of(theirs) or ours.dtype.kind != "f":
        return None
    is_lowest = theirs <= np.finfo(theirs.dtype).min / 2
    return Departure("masks scores with the lowest number", np.isneginf(ours) & is_lowest, position)


def _in_rows_with_nan(op_type: str, attributes: Mapping[str, Any], x: Array, ours: Array) -> Array:
    if op_type != "Hardmax":
        return np.asarray(np.isnan(x).any(attributes.get("axis", 0))).reshape(ours.shape)
    first = attributes.get("axis", min(1, x.ndim - 1)) % x.ndim  # the axes from here on hold a row of any opset
    return np.broadcast_to(np.isnan(x).any(tuple(range(first, x.ndim)), keepdims=True), x.shape)


def _past_the_pads(attributes: Mapping[str, Any], shape: Shape) -> Departure:
    places = np.zeros(shape, bool)
    if attributes.get("ceil_mode") and attributes.get("count_include_pad"):
        for axis, dilation in enumerate(attributes.get("dilations", ()), 2):
            np.moveaxis(places, axis, 0)[-1:] |= dilation > 1
    return Departure("leaves out the taps past the pads", places)


def _in_a_resize(node: Node, x: Array, others: list[Array | None], ours: Array, theirs: Array) -> Departure:
    scales = others[1 if others[1:] else 0] if others else None
    if scales is not None and (scales != 1).any() and np.array_equal(x, theirs, equal_nan=True):
        return Departure("skips scales that change no size", np.ones(ours.shape, bool))
    if isinstance(node.op, ResizeNearest):
        return Departure("misses ties", _missed_ties(node.op, node.operands[0].type.shape, ours.shape))
    if ours.dtype.kind != "f":
        return Departure("does not round to the nearest", abs(ours.astype(np.float64) - theirs) <= 1)
    changed = [n for n, length in zip(x.shape, ours.shape, strict=True) if n != length]
    return Departure("rounds positions", _within_a_rounded_position(x, sum(changed), ours, theirs))


def _missed_ties(op: ResizeNearest, before: Shape, after: Shape) -> Array:
    """The ties that onnxruntime divides by an inexact float32 to find."""
    places = np.zeros(after, bool)
    for axis, grid in op.grids:
        if grid.step and _is_inexact(1 / grid.step):
            indices = np.arange(before[axis])
            error = Fraction(len(indices) * _POSITION_ERROR)
            below, above = (
                nearest(indices, 0, grid._replace(start=grid.start + e), op.rounding) for e in (-error, error)
            )
            np.moveaxis(places, axis, 0)[below != above] = True
    return places


def _in_a_grid(attributes: Mapping[str, Any], x: Array, grid: Array, ours: Array, theirs: Array) -> Departure:
    extents = np.array(x.shape[:1:-1])
    is_nowhere = np.expand_dims(~np.isfinite(grid).all(-1), 1)
    if attributes.get("mode") == b"nearest":
        positions = grid * ((extents - attributes.get("align_corners", 0)) / 2) + (extents - 1) / 2
        is_rounded = (abs(positions % 1 - 0.5) <= extents * _POSITION_ERROR).any(-1)[:, None]
    else:
        is_rounded = _within_a_rounded_position(x, extents.sum(), ours, theirs)
    reason = "places infinite coordinates otherwise" if is_nowhere.any() else "rounds positions"
    return Departure(reason, np.broadcast_to(is_nowhere | is_rounded, ours.shape))


def _within_a_rounded_position(x: Array, extent: int, ours: Array, theirs: Array) -> Array:
    """A blend moves by no more than its position does, times the step between two elements."""
    step = 2 * float(np.abs(x).max(initial=0, where=np.isfinite(x)))
    rounding = np.spacing(np.abs(theirs)).astype(np.float64)
    return np.asarray(abs(ours.astype(np.float64) - theirs) <= extent * _POSITION_ERROR * step + rounding)


def _is_inexact(number: Fraction) -> bool:
    return Fraction(float(np.float32(number))) != number
