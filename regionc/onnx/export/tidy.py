"""Dropping the nodes of a draft that do nothing, do what another does, or are never read."""

from collections.abc import Hashable, Mapping

from onnx import NodeProto

from regionc.ir.types import INT64, MAX_RANK
from regionc.onnx.export.draft import Draft, is_standard
from regionc.onnx.export.kinds import BROADCASTING, MOVEMENT, RESHAPES
from regionc.onnx.export.standard import reshape
from regionc.onnx.export.synthesis import Cost
from regionc.onnx.protos import reads_of, subgraphs

_SHARED = MOVEMENT | {"Shape"}


def tidy(draft: Draft, max_rank: int = MAX_RANK) -> None:
    """A tensor between two Reshapes goes at any price if it is above `max_rank`."""
    _share(draft)
    _merge_reshapes(draft, max_rank)
    _share(draft)
    prune(draft)
    _name_outputs(draft)


def prune(draft: Draft) -> None:
    needed, live = set(draft.outputs), []
    for node in reversed(draft.nodes):
        if not needed.isdisjoint(node.output):
            live.append(node)
            needed.update(reads_of(node))
    draft.nodes = live[::-1]


def is_reshape(draft: Draft, node: NodeProto) -> bool:
    return is_standard(node, RESHAPES) and draft.is_static(node.input[0]) and draft.is_static(node.output[0])


def _merge_reshapes(draft: Draft, max_rank: int) -> None:
    """Each reads the first tensor that has its elements in their order, unless that takes more nodes."""
    firsts: dict[str, str] = {}
    nodes, draft.nodes = draft.nodes, []
    for node in nodes:
        written = [node]
        if is_reshape(draft, node):
            x, result = node.input[0], node.output[0]
            firsts[result] = firsts.get(x, x)
            if node.op_type != "Identity" and (x in firsts or draft.shape(x) == draft.shape(result)):
                with draft.writing(node.name.removesuffix("/Reshape"), node.op_type), draft.apart() as merged:
                    draft.call(reshape(draft, firsts[result], draft.shape(result)), result)
                if draft.types[x].rank > max_rank or Cost.of(draft, merged) <= Cost.of(draft, written):
                    written = merged
        draft.nodes += written


def _share(draft: Draft) -> None:
    """Equal tensors are read under the first one's name. Where the other name is needed too, an Identity gives it."""
    equal = _equal_extents(draft)
    seen: dict[Hashable, str] = {}
    for node in draft.nodes:
        _rename_inputs(node, equal)
        if is_standard(node, ["Identity"]) or _casts_to_itself(draft, node):
            equal[node.output[0]] = node.input[0]
        elif is_standard(node, _SHARED) and len(node.output) == 1:
            attributes = (attribute.SerializeToString() for attribute in node.attribute)
            first = seen.setdefault((node.op_type, *node.input, *attributes), node.output[0])
            if first != node.output[0]:
                equal[node.output[0]] = first
                node.CopyFrom(NodeProto(op_type="Identity", name=node.name, input=[first], output=node.output))


def _equal_extents(draft: Draft) -> dict[str, str]:
    """Exporters give every node its own shapes and axes."""
    firsts: dict[Hashable, str] = {}
    equal = {}
    for name in dict.fromkeys(name for node in draft.nodes if is_standard(node, MOVEMENT) for name in node.input):
        value = draft.value(name)
        if value is not None and value.size <= MAX_RANK and draft.types[name].dtype == INT64:
            equal[name] = firsts.setdefault((value.shape, *value.ravel().tolist()), name)
    return equal


def _casts_to_itself(draft: Draft, node: NodeProto) -> bool:
    if not is_standard(node, ["Cast"]) or not {node.input[0], node.output[0]} <= draft.types.keys():
        return False
    return draft.types[node.input[0]].dtype == draft.types[node.output[0]].dtype


def _name_outputs(draft: Draft) -> None:
    """An Identity that only gives an output its name passes the name to the node before it."""
    fixed = {*draft.outputs, *(name for node in draft.nodes if any(subgraphs(node)) for name in reads_of(node))}
    free = {name for node in draft.nodes for name in node.output} - fixed
    names: dict[str, str] = {}
    nodes, draft.nodes = draft.nodes, []
    for node in nodes:
        if is_standard(node, ["Identity"]) and node.input[0] in free:
            free.remove(node.input[0])
            names[node.input[0]] = node.output[0]
        else:
            draft.nodes.append(node)
    for node in draft.nodes:
        _rename_inputs(node, names)
        node.output[:] = [names.get(name, name) for name in node.output]


def _rename_inputs(node: NodeProto, names: Mapping[str, str]) -> None:
    if any(name in names for name in node.input):
        node.input[:] = [names.get(name, name) for name in node.input]


def drop_expansions(draft: Draft) -> None:
    """A node that broadcasts needs no Expand before it, if another of its operands has the whole shape."""
    expanded = {node.output[0]: node.input[0] for node in draft.nodes if is_standard(node, ["Expand"])}
    for node in draft.nodes:
        if is_standard(node, BROADCASTING) and draft.is_static(node.output[0]):
            shape = draft.shape(node.output[0])
            if any(x not in expanded and x in draft.types and draft.shape(x) == shape for x in node.input):
                _rename_inputs(node, expanded)
    prune(draft)
