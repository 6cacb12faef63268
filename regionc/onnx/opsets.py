"""Which opset a node is read in, and which nodes can share one.

A node is in the model's opset, unless it came from a local function of another. It then carries that in its metadata.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import onnx
from onnx import FunctionProto, ModelProto, NodeProto

from regionc.errors import RegioncError
from regionc.onnx.protos import nodes_within, one_line, subgraphs

IR_VERSION = 10
"""Old enough for every supported onnxruntime, which refuses a newer number whatever the model holds."""
_OWN_OPSET = "regionc.opset"
_LATEST = 2**31 - 1


def domain_of(name: str) -> str:
    """The standard domain has two names."""
    return "" if name == "ai.onnx" else name


def imports_of(proto: ModelProto | FunctionProto) -> dict[str, int]:
    """The version of each domain."""
    entries = sorted(proto.opset_import, key=lambda entry: entry.version)
    return {domain_of(entry.domain): entry.version for entry in entries}


def set_version(node: NodeProto, version: int) -> None:
    node.metadata_props.add(key=_OWN_OPSET, value=str(version))


def unset_version(node: NodeProto) -> None:
    for entry in [entry for entry in node.metadata_props if entry.key == _OWN_OPSET]:
        node.metadata_props.remove(entry)


def version_of(node: NodeProto, imports: Mapping[str, int]) -> int:
    """The version of the node's domain, or 0 if that is not imported."""
    for entry in reversed(node.metadata_props):
        if entry.key == _OWN_OPSET and str(entry.value).isdecimal():
            return min(int(entry.value), _LATEST)
    return imports.get(domain_of(node.domain), 0)


def checked_schema(node: NodeProto, version: int) -> onnx.defs.OpSchema | None:
    """The op's definition, if ONNX has one. The node is checked against it."""
    domain = domain_of(node.domain)
    if not onnx.defs.has(node.op_type, version, domain):
        return None
    if not any(True for _ in subgraphs(node)):
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = IR_VERSION, {node.domain: version}
        try:
            onnx.checker.check_node(node, context)
        except onnx.checker.ValidationError as error:
            raise RegioncError(f"not valid ONNX: {one_line(error)}") from None
    return onnx.defs.get_schema(node.op_type, version, domain)


class Span(NamedTuple):
    """The opsets from `first` to `last`, both included."""

    first: int
    last: int


@cache
def _same_meaning(op_type: str, domain: str, version: int) -> Span:
    """The opsets that define an op as `version` does. Nothing is assumed of those that ONNX does not know."""
    newest = onnx.defs.C.schema_version_map().get(domain, (0, 0))[1]
    if version > newest or not onnx.defs.has(op_type, version, domain):
        return Span(version, version)
    first = onnx.defs.get_schema(op_type, version, domain).since_version
    while version < newest and onnx.defs.get_schema(op_type, version + 1, domain).since_version == first:
        version += 1
    return Span(first, version)


def spans(nodes: Iterable[NodeProto], imports: Mapping[str, int], within: Mapping[str, Span]) -> dict[str, Span] | None:
    """For each domain, the opsets `within` in which all the nodes keep their meaning; None if there is none."""
    found = dict(within)
    for node in nodes_within(nodes):
        domain = domain_of(node.domain)
        own = _same_meaning(node.op_type, domain, version_of(node, imports))
        others = found.get(domain, own)
        found[domain] = Span(max(own.first, others.first), min(own.last, others.last))
        if found[domain].first > found[domain].last:
            return None
    return found
