"""Bounding the rank of every tensor inside a model.

A node above the limit runs at merged axes, between Reshapes from and to the shapes that it had. Neighbouring Reshapes
then become one, and the tensors of high rank between them are gone.
"""

from collections.abc import Iterator

from onnx import NodeProto

from regionc.errors import RegioncError
from regionc.onnx.export.draft import Draft, NotWrittenError, is_standard
from regionc.onnx.export.ranks import merging, splitting  # noqa: F401
from regionc.onnx.export.ranks.narrowing import RULES, Narrowing
from regionc.onnx.export.standard import reshape
from regionc.onnx.export.tidy import is_reshape, tidy
from regionc.onnx.protos import reads_of


def limit_rank(draft: Draft, limit: int, why_unknown: str = "") -> None:
    """`why_unknown` is why some shapes are not known for every size, if that is so."""
    try:
        _limit(draft, limit)
    except RegioncError as error:
        if not why_unknown:
            raise
        raise RegioncError(f"{error}. Give sizes to the named axes: shapes are not known after {why_unknown}") from None


def _limit(draft: Draft, limit: int) -> None:
    nodes, draft.nodes = draft.nodes, []
    writers: dict[str, NodeProto] = {}
    for node in nodes:
        with draft.writing(node.name, node.op_type):
            _narrow(Narrowing(draft, node, limit, writers))
    tidy(draft, limit)
    for node, name in tensors_above(draft, limit):
        with draft.writing(node.name, node.op_type):
            raise NotWrittenError(_excess(draft, name, limit))


def tensors_above(draft: Draft, limit: int) -> Iterator[tuple[NodeProto, str]]:
    """With the nodes that use them. An unknown rank may be above any limit. Inputs and outputs are the user's own."""
    ends = {"", *draft.inputs, *draft.outputs}
    for node in draft.nodes:
        for name in (*reads_of(node), *node.output):
            if name not in ends and (name not in draft.types or draft.types[name].rank > limit):
                yield node, name


def _excess(draft: Draft, name: str, limit: int) -> str:
    if name not in draft.types:
        return f"the rank of {name!r} is not known, so it may be above {limit}"
    return f"{name!r} is {draft.types[name]}, of a rank above {limit}"


def _narrow(site: Narrowing) -> None:
    """Add the node, or others of lower rank."""
    draft, node, limit = site.draft, site.node, site.limit
    tensors = [name for name in (*node.input, *node.output) if name]
    high = [name for name in tensors if name in draft.types and draft.types[name].rank > limit]
    if is_reshape(draft, node) and site.x in high and site.x in draft.constants:
        flat = draft.constant_as(site.x, (draft.types[site.x].size,))
        draft.call(reshape(draft, flat, site.result), node.output[0])
        site.writers[node.output[0]] = draft.nodes[-1]
        return
    if not high or is_reshape(draft, node):
        draft.nodes.append(node)
        site.writers.update(dict.fromkeys(node.output, node))
        return
    try:
        if not is_standard(node, RULES):
            raise NotWrittenError(f"regionc knows no way to merge the axes of a {node.op_type}")
        if unknown := [name for name in tensors if not draft.is_static(name)]:
            raise NotWrittenError(f"the shape of {unknown[0]!r} is not known before the model runs")
        with draft.apart() as nodes:
            results = RULES[node.op_type](site)
            for result, name in zip(results, node.output, strict=True):
                if name:
                    draft.call(reshape(draft, result, draft.shape(name)), name)
    except NotWrittenError as error:
        raise NotWrittenError(f"{_excess(draft, high[0], limit)}, and {error}") from None
    for made in nodes:
        _narrow(site._replace(node=made))
