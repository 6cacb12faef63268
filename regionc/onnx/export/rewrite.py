"""The steps from a graph to a model.

A graph that is more than an imported model is first written op by op, and that is imported. So all later steps work on
standard nodes with known types, whoever wrote them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import onnx
from onnx import NodeProto

from regionc.errors import RegioncError
from regionc.graph.arguments import integer
from regionc.graph.graph import Graph
from regionc.ir.axes import Requirement
from regionc.ir.types import TensorType
from regionc.onnx.analyse import Analysis
from regionc.onnx.export.chains import compose_chains
from regionc.onnx.export.checks import check_subgraph_ranks, check_types
from regionc.onnx.export.draft import Draft, is_standard
from regionc.onnx.export.folding import folded, restore_calls
from regionc.onnx.export.graphs import draft_of, models_of
from regionc.onnx.export.kinds import MOVEMENT
from regionc.onnx.export.models import frame_for, frame_of, model_of
from regionc.onnx.export.ranks import limit_rank, tensors_above
from regionc.onnx.export.tidy import drop_expansions, tidy
from regionc.onnx.export.versions import convert, differs, expand_functions
from regionc.onnx.importer import Source, source_of
from regionc.onnx.legacy import OLDEST_OPSET
from regionc.onnx.model import Model
from regionc.onnx.opsets import imports_of
from regionc.onnx.policy import Policy
from regionc.onnx.protos import subgraphs
from regionc.onnx.requirements import granted, settled
from regionc.regions.extent import always, is_named, knowing

DEFAULT_OPSET = 18


class Census(NamedTuple):
    nodes: int
    movement: int
    rank: int
    """The highest that is known, of a tensor that is no input or output."""

    @staticmethod
    def of(nodes: Sequence[NodeProto], draft: Draft) -> "Census":
        inner = {name for node in nodes for name in (*node.input, *node.output)} - {*draft.inputs, *draft.outputs}
        rank = max((draft.types[name].rank for name in inner if name in draft.types), default=0)
        return Census(len(nodes), sum(is_standard(node, MOVEMENT) for node in nodes), rank)


class Rewritten(NamedTuple):
    model: Model
    is_model: bool
    """Whether the graph was an imported model and no more."""
    float_bytes: int | None
    """Of the narrowest float that the model computes with; None if it only moves floats, or has none."""
    before: Census
    """Of the imported model, or of the graph written op by op."""
    after: Census
    assumed: list[Requirement]
    """Where the original may broadcast a named axis of size 1, and the model does not."""

    @property
    def caveat(self) -> str:
        conditions = {each.condition: each.node for each in reversed(self.assumed)}
        if not conditions:
            return ""
        listed = ", ".join(f"{condition} (node {node!r})" for condition, node in conditions.items())
        return f"to meet max_rank, the model takes for granted that {listed}; neither side is broadcast from 1"


def rewritten(graph: Graph, max_rank: int | None = None, opset: int | None = None) -> Rewritten:
    _check_arguments(graph, max_rank, opset)
    imported = _imported(graph)
    source = imported or _written(graph, opset)
    assumed = _broadcasts(source) if imported else []
    if assumed and _fits(folded(cautious := _taking_nothing_for_granted(source), with_formulas=False), max_rank):
        source, assumed, with_formulas = cautious, [], False
    else:
        with_formulas = True

    draft = folded(source, with_formulas=with_formulas)
    before = Census.of([node.proto for node in source.analysis.nodes], draft)
    frame = frame_of(source.model, source.inputs, draft)
    opset = opset or draft.opset
    hides_ranks = max_rank is not None and any(any(subgraphs(node)) for node in draft.nodes)
    if opset == draft.opset and _fits(draft, max_rank) and not hides_ranks and restore_calls(draft, source.model):
        frame.functions.extend(source.model.original.functions)

    def reread(draft: Draft) -> Draft:
        inputs = {name: draft.types[name] for name in draft.inputs} if with_formulas else source.inputs
        model = model_of(draft, frame)
        with granted(source.known):
            analysis = Analysis(model, inputs, {}, Policy())
        return folded(Source(model, inputs, analysis, source.known), with_formulas=with_formulas)

    draft = _in_opset(draft, opset, reread)
    _simplify(draft)
    if max_rank is not None:
        limit_rank(draft, max_rank, source.analysis.why_numbers)
    model = model_of(draft, frame)
    check_types(draft)
    if max_rank is not None:
        check_subgraph_ranks(model, max_rank)
    return Rewritten(model, bool(imported), _float_bytes(draft), before, Census.of(draft.nodes, draft), assumed)


def _check_arguments(graph: Graph, max_rank: int | None, opset: int | None) -> None:
    if not isinstance(graph, Graph):
        raise RegioncError(f"expected a Graph, got {type(graph).__name__}; rc.from_onnx gives that of a model")
    if not graph._outputs:
        raise RegioncError("the graph has no outputs; name one with g.output(name, tensor)")
    if max_rank is not None and integer(max_rank, "max_rank") < 1:
        raise RegioncError(f"max_rank must be at least 1, got {max_rank}")
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and not OLDEST_OPSET <= integer(opset, "opset") <= newest:
        raise RegioncError(f"opset must be from {OLDEST_OPSET} to {newest}, got {opset}")


def _imported(graph: Graph) -> Source | None:
    """The model, if the graph is just that."""
    if graph._importer is None:
        return None
    model = graph._importer.imported
    if graph._inputs.keys() != model._inputs.keys() or graph._outputs.keys() != model._outputs.keys():
        return None
    source = source_of(graph._importer)
    return source if source.analysis.policy == Policy() else _analysed(source.model, source.inputs)


def _written(graph: Graph, opset: int | None) -> Source:
    models = list(dict.fromkeys(models_of(graph).values()))
    imports = sorted((entry for model in models for entry in imports_of(model.proto).items()), key=lambda e: e[1])
    opsets = {"": DEFAULT_OPSET, **dict(imports)}
    draft = draft_of(graph, {**opsets, "": opset or opsets[""]})
    check_types(draft)
    frame = frame_for(draft, models[0].original if models else None)
    return _analysed(model_of(draft, frame), {name: draft.types[name] for name in draft.inputs})


def _analysed(model: Model, inputs: Mapping[str, TensorType]) -> Source:
    return Source(model, inputs, *settled(lambda types: Analysis(model, types, {}, Policy()), inputs))


def _broadcasts(source: Source) -> list[Requirement]:
    """The equations between axes that the model itself may not need, as it would broadcast one side from 1."""
    found = []
    for each in dict.fromkeys([*source.known, *source.analysis.requirements]):
        left, relation, right = each.condition
        may_broadcast = relation == "==" and each.kind not in MOVEMENT - {"Expand"}
        if may_broadcast and not (_is_one_with(left, right) and _is_one_with(right, left)):
            found.append(each)
    return found


def _is_one_with(extent: int, other: int) -> bool:
    """Whether the other is 1 wherever the extent is, as n is with min(n, 512)."""
    if not is_named(extent):
        return extent != 1
    with knowing([extent - 1, 1 - extent]):
        return always(other - 1) and always(1 - other)


def _taking_nothing_for_granted(source: Source) -> Source:
    """Its numbers hold at every size. Its formulas after such a node do not."""
    return Source(source.model, source.inputs, Analysis(source.model, source.inputs, {}, Policy()), [])


def _in_opset(draft: Draft, opset: int, reread: Callable[[Draft], Draft]) -> Draft:
    """`reread` finds the types of new nodes, and folds their constants."""
    tidy(draft)
    while expand_functions(draft, opset):
        draft = reread(draft)
        tidy(draft)
    changes = any(differs(node, draft.opsets, opset) for node in draft.nodes)
    convert(draft, opset)
    check_types(draft)
    return reread(draft) if changes else draft


def _fits(draft: Draft, max_rank: int | None) -> bool:
    """Whether no node has to change."""
    if max_rank is None:
        return True
    return all(type.rank <= max_rank for type in draft.types.values()) and not any(tensors_above(draft, max_rank))


def _float_bytes(draft: Draft) -> int | None:
    used = (x for node in draft.nodes if not is_standard(node, MOVEMENT) for x in (*node.input, *node.output))
    dtypes = {draft.types[x].dtype for x in used if x in draft.types}
    return min((dtype.itemsize for dtype in dtypes if "float" in dtype.name), default=None)


def _simplify(draft: Draft) -> None:
    tidy(draft)
    drop_expansions(draft)
    compose_chains(draft)
    tidy(draft)
