"""One walk over a model's nodes, which finds each tensor's type, and its value if that is constant.

Shapes may depend on such values. With named axes, extents and those values are formulas. The walk also finds which
nodes regionc can lower.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TypeAlias

import attrs
import networkx as nx
import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TypeProto, helper

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.ir.axes import Requirement
from regionc.ir.names import Names
from regionc.ir.types import INT64, UNKNOWN, Array, TensorType
from regionc.onnx import lowerings  # noqa: F401
from regionc.onnx.calls import has_kernel
from regionc.onnx.constants import Folding, has_loop, is_random
from regionc.onnx.formulas import as_tensor, formula
from regionc.onnx.from_sizes import FromSizes
from regionc.onnx.functions import body_of, is_function
from regionc.onnx.inference import Question
from regionc.onnx.lowering import LOWERINGS, PLACEMENTS, NotLoweredError, Placement, Site, Values, lower_node
from regionc.onnx.model import Model
from regionc.onnx.node import OnnxNode, dependencies, sources_of_shapes
from regionc.onnx.opsets import checked_schema, domain_of, imports_of, version_of
from regionc.onnx.policy import Policy
from regionc.onnx.protos import all_names, array_of, defined_in, reads_of, renamed
from regionc.onnx.requirements import assume_all
from regionc.onnx.trials import Trial, Trials
from regionc.onnx.types import static_type, tensor_type, type_proto
from regionc.progress import track
from regionc.regions.conditions import Assumptions

Follow: TypeAlias = Callable[[list[NodeProto]], Iterable[NodeProto]]
"""Yields the nodes, and may report progress."""

_SMALL = 1024
"""A constant of up to this many elements may decide a shape."""
OPAQUE = TensorType((UNKNOWN,), np.dtype(object))
"""Stands in the graph for a sequence, or for a tensor of strings or of packed elements."""
_LITERALS = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


class Analysis:
    def __init__(
        self,
        model: Model,
        inputs: Mapping[str, TensorType],
        fixed: Mapping[str, Array],
        policy: Policy,
        follow: Follow = lambda nodes: track(nodes, "importing"),
    ) -> None:
        """`fixed` gives values to inputs, which then are constants."""
        graph = model.proto.graph
        self.policy = policy
        self._model = model
        self.opsets = {"": 17, **imports_of(model.proto)}
        self.types: dict[str, TypeProto] = {name: type_proto(type) for name, type in inputs.items()}
        self._given = {*inputs, *fixed}
        self._folding = Folding(model, self.types, self.opsets, policy, self._given)
        self.constants = self._folding.constants
        self.from_sizes = FromSizes(self.types, self.constants)
        self.requirements: list[Requirement] = []
        """What the nodes assume of named axes."""
        self.why_numbers = ""
        """Names the first node that cannot be decided for every size. Later types are only as far as known."""
        self.nodes: list[OnnxNode] = []
        """In topological order. An If whose condition is known has the nodes of its branch before it."""
        self.names = Names(all_names(graph))
        self._outputs = [info.name for info in graph.output]
        self._bodies: dict[str, Analysis] = {}  # of the nodes that are lowered as functions, by their names
        self._node_names = Names()
        self._trials = Trials(self.types)
        for name, array in fixed.items():
            self._folding.define(name, array)
        self._walk(graph, follow)
        for info in graph.output:
            if info.name not in self.types:
                raise RegioncError(f"nothing in the model gives its output {info.name!r}")

    def value(self, name: str) -> Array | None:
        """A constant or a formula."""
        if self._folding.are_known([name]):
            return self._folding.known(name)
        return self.from_sizes.formulas.get(name, self.from_sizes.ratios.get(name))

    def folded(self, name: str, graph: Graph) -> Tensor:
        """A constant or a formula, as data."""
        if name in self.from_sizes.formulas:
            return as_tensor(graph, self.from_sizes.formulas[name], self._static_type(name).dtype)
        return graph.constant(self.constants[name])

    def lower(
        self,
        proto: NodeProto,
        graph: Graph,
        tensor: Callable[[str], Tensor],
        unrounded: dict[str, Tensor],
        value: Values | None = None,
    ) -> dict[str, Tensor]:
        """Add a node's ops to a graph, and give its outputs by name."""
        if proto.name in self._bodies:
            return self._bodies[proto.name]._lower_whole(graph, tensor)
        opset = version_of(proto, self.opsets)
        return lower_node(proto, Site(proto, opset, graph, tensor, value or self.value, self.types, unrounded))

    def _lower_whole(self, graph: Graph, outer: Callable[[str], Tensor]) -> dict[str, Tensor]:
        """Of a function's body. `outer` gives its inputs."""
        tensors: dict[str, Tensor] = {}
        unrounded: dict[str, Tensor] = {}

        def tensor(name: str) -> Tensor:
            if name not in tensors:
                tensors[name] = outer(name) if name in self._given else self.folded(name, graph)
            return tensors[name]

        for node in dependencies(self.nodes, self._outputs):
            tensors.update(self.lower(node.proto, graph, tensor, unrounded))
        return {name: tensor(name) for name in self._outputs}

    def _walk(self, graph: GraphProto, follow: Follow = iter) -> None:
        for tensor in {tensor.name: tensor for tensor in graph.initializer}.values():
            self._folding.define_stored(tensor.name, partial(self._model.array, tensor))
        for original in follow(in_order(graph.node)):
            proto = NodeProto()
            proto.CopyFrom(original)
            proto.name = self._node_names.fresh(proto.name) if proto.name else self._node_names.numbered(proto.op_type)
            proto.domain = domain_of(proto.domain)
            try:
                with Assumptions() as conditions:
                    self._visit(proto)
            except RegioncError as error:
                raise RegioncError(f"node {proto.name!r} ({proto.op_type}): {error}") from None
            self.requirements += [Requirement(condition, proto.name, proto.op_type) for condition in conditions]

    def _visit(self, proto: NodeProto) -> None:
        node = OnnxNode(proto, tuple(reads_of(proto)))
        for name in node.reads:
            if name not in self.types:
                raise RegioncError(f"nothing in the model gives its input {name!r}")
        for name in node.writes:
            if name in self.types:
                raise RegioncError(f"not valid ONNX: its output {name!r} is defined elsewhere too")
        if not self._folding.unshared.isdisjoint(node.reads):
            self._folding.unshared.update(node.writes)
        schema = checked_schema(proto, version_of(proto, self.opsets))
        if not proto.domain and self._inline_branch(proto):
            node = OnnxNode(helper.make_node("If", proto.input, [], proto.name), tuple(proto.input[:1]))
        elif proto.domain or not self._resolve(proto):
            node = self._decided(node, schema)
        types = tuple(tensor_type(self.types[name]) or OPAQUE for name in node.writes)
        self.nodes.append(attrs.evolve(node, types=types, is_folded=self._is_folded(node)))

    def _is_folded(self, node: OnnxNode) -> bool:
        return all(name in self.constants or name in self.from_sizes.formulas for name in node.writes)

    def _decided(self, node: OnnxNode, schema: onnx.defs.OpSchema | None) -> OnnxNode:
        """Once the model needs numbers, its types are only a description. Each import for numbers finds its own."""
        if not self.why_numbers:
            try:
                return self._analysed(node, schema)
            except RegioncError as error:
                if not (isinstance(error, NeedsNumbersError) or self._question(node, schema).fits_some_sizes()):
                    raise
                self.why_numbers = f"node {node.name!r} ({node.kind}): {error}"
        self.types.update({name: TypeProto() for name in node.writes} | self._question(node, schema).by_rules())
        return node

    def _analysed(self, node: OnnxNode, schema: onnx.defs.OpSchema | None) -> OnnxNode:
        try:
            return self._try_lowering(node, schema)
        except NotLoweredError as error:
            node = attrs.evolve(node, why_not_lowered=str(error), wanted_value=error.operand)
        deciding = node.proto.input[0] if node.kind == "If" else node.wanted_value
        if deciding in self.from_sizes.names:
            raise NeedsNumbersError(f"its input {deciding!r} depends on the sizes of named axes")
        try:
            self.types.update(self._question(node, schema).answer())
            self._folding.fold(node)
        except RegioncError:
            if not self._folding.fold_unchecked(node):
                raise
        if self._is_from_sizes(node) and not (is_random(node.proto) or has_loop(node.proto)):
            if not (self.policy.delegates and all(static_type(self.types[name]) for name in node.writes)):
                raise NeedsNumbersError(f"it folds only for numbers, and {node.why_not_lowered}")
            self.from_sizes.names.update(node.writes)
        return node

    def _is_from_sizes(self, node: OnnxNode) -> bool:
        reads = node.reads[:1] if node.kind == "CastLike" else node.reads
        others = [name for name in reads if name not in self.from_sizes.names]
        return len(others) < len(reads) and self._folding.are_known(others)

    def _resolve(self, proto: NodeProto) -> bool:
        """Settle a node that needs no computation: a literal, or a static shape."""
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
        if proto.op_type == "Constant" and len(attributes) == 1:
            ((key, value),) = attributes.items()
            if key == "value" or key in _LITERALS:
                name = proto.output[0]
                read = partial(array_of, value, name) if key == "value" else partial(np.array, value, _LITERALS[key])
                self._folding.define_stored(name, read)
                return True
        elif proto.op_type in ("Shape", "Size") and (type := static_type(self.types[proto.input[0]])):
            extents = type.shape[attributes.get("start") : attributes.get("end")]
            measured = formula(extents if proto.op_type == "Shape" else type.size)
            self.from_sizes.define(proto.output[0], measured, INT64)
            return True
        return False

    def _inline_branch(self, proto: NodeProto) -> bool:
        """Walk the branch that an If takes, if its condition is known."""
        if proto.op_type != "If" or not (proto.input and self._folding.are_known(proto.input[:1])):
            return False
        key = "then_branch" if self._folding.known(proto.input[0]).all() else "else_branch"
        branch = next((helper.get_attribute_value(each) for each in proto.attribute if each.name == key), None)
        if not isinstance(branch, GraphProto) or len(branch.output) != len(proto.output):
            raise RegioncError(f"not valid ONNX: expected a {key} with {len(proto.output)} output(s)")
        branch = renamed(branch, {name: self.names.fresh(name) for name in sorted(defined_in(branch))})
        for info, name in zip(branch.output, proto.output, strict=True):
            branch.node.append(helper.make_node("Identity", [info.name], [name]))
        self._folding.unshared.update(defined_in(branch))  # another import may give these names to the other branch
        self._walk(branch)
        return True

    def _try_lowering(self, node: OnnxNode, schema: onnx.defs.OpSchema | None) -> OnnxNode:
        """Lower a node in a graph of its own, which gives its types and, for constants, its values."""
        proto = node.proto
        if not proto.domain and proto.op_type in LOWERINGS:
            placement, trial = PLACEMENTS[proto.op_type], self._trial(proto)
        elif schema is not None and is_function(schema):
            placement = self._expand(node, schema)
            trial = Trial(proto, self._alone(proto, self.value))
        else:
            raise NotLoweredError("regionc has no lowering for it")
        self.types.update(trial.types(proto))

        node = attrs.evolve(node, is_copy=trial.only_moves, placement=placement)
        if node.kind == "Gather":
            self.from_sizes.bound_indices(proto)
        is_from_sizes = self._is_from_sizes(node)
        if is_from_sizes:
            self.from_sizes.add(node, trial)
        if not is_from_sizes and self._folding.are_known(trial.reads(proto)) and not self._folding.keeps_small(proto):
            self._folding.fold_lowered(node, trial)
        elif not self._is_folded(node) and trial.only_reshapes:
            return attrs.evolve(node, reshaped=trial.reads(proto)[0])
        if self.policy.only_copies and not node.is_copy:
            if is_from_sizes and self.value(node.writes[0]) is None:
                raise NeedsNumbersError('it folds only for numbers, and lower is "movement"')
            return attrs.evolve(node, why_not_lowered='it is no copy, and lower is "movement"')
        return node

    def _trial(self, proto: NodeProto) -> Trial:
        try:
            return self._trials.of(proto, version_of(proto, self.opsets), self.value, partial(self._alone, proto))
        except NeedsNumbersError as error:
            is_called = self.policy.delegates and PLACEMENTS[proto.op_type] is Placement.FALLBACK
            if is_called and has_kernel(proto, self.types, self.opsets):  # as it would be for numbers
                raise NotLoweredError(str(error)) from None
            raise

    def _alone(self, proto: NodeProto, value: Values) -> Graph:
        graph = Graph()

        @cache
        def operand(name: str) -> Tensor:
            type = self._static_type(name)
            return graph.input(name, type.shape, type.dtype)

        with graph._naming(proto.name), unrecorded():
            lowered = self.lower(proto, graph, operand, {}, value)
        for name, tensor in lowered.items():
            graph.output(name, tensor)
        for node in graph._dag:
            assume_all(node.conditions)
        return graph

    def _expand(self, node: OnnxNode, schema: onnx.defs.OpSchema) -> Placement:
        """Analyse the body of a function. It is lowered whole or not at all, under the node's own name."""
        fixed = self._small_operands(node)
        inputs = {name: self._static_type(name) for name in node.reads if name not in fixed}
        model = body_of(node.proto, schema, version_of(node.proto, self.opsets), self.types, self.names)
        try:
            body = Analysis(model, inputs, fixed, Policy(delegates=False), iter)
        except RegioncError as error:  # the fault may be the body's, and then onnxruntime's kernel still runs it
            raise NotLoweredError(f"its definition fails at {error}") from None
        if body.why_numbers:
            raise NeedsNumbersError(f"it is defined by {body.why_numbers}")
        assume_all(each.condition for each in body.requirements)
        running = list(dependencies(body.nodes, node.writes))
        for inner in running:
            if inner.why_not_lowered:
                wanted = (name for names in sources_of_shapes(running) for name in inputs if name in names)
                raise NotLoweredError(f"it is defined by a {inner.kind}, and {inner.why_not_lowered}", next(wanted, ""))
        self._bodies[node.name] = body
        return max((inner.placement for inner in running), default=Placement.LOWERED)

    def _static_type(self, name: str) -> TensorType:
        type = static_type(self.types[name])
        if type is None:
            raise NotLoweredError(f"its input {name!r} has no static shape or no fixed-size elements")
        return type

    def _small_operands(self, node: OnnxNode) -> dict[str, Array]:
        return {name: a for name in node.reads if (a := self.constants.get(name)) is not None and a.size <= _SMALL}

    def _question(self, node: OnnxNode, schema: onnx.defs.OpSchema | None) -> Question:
        types = {name: self.types[name] for name in node.reads}
        formulas = {name: self.from_sizes.formulas[name] for name in node.reads if name in self.from_sizes.formulas}
        return Question(node, schema, self.opsets, types, self._small_operands(node), formulas)


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """ONNX asks for topological order, but tools that edit models often break it."""
    writer = {name: k for k, node in enumerate(nodes) for name in node.output if name}
    dag: nx.DiGraph[int] = nx.DiGraph()
    dag.add_nodes_from(range(len(nodes)))
    dag.add_edges_from((writer[name], k) for k, node in enumerate(nodes) for name in reads_of(node) if name in writer)
    if not nx.is_directed_acyclic_graph(dag):
        raise RegioncError(f"the model has a cycle through node {nodes[nx.find_cycle(dag)[0][0]].name!r}")
    return [nodes[k] for k in nx.lexicographical_topological_sort(dag)]
