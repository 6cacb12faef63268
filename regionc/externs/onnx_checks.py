"""What an ONNX model must satisfy before onnxruntime may see it, whether it is imported or lies in a `call` step."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import networkx as nx

from regionc.errors import PlanError
from regionc.ir.ceilings import MAX_NESTING, MAX_NODES


def _find(message: Any, wanted: str) -> Iterator[tuple[Any, int]]:
    """Every message of the `wanted` type within a message, and the number of graphs around it.

    The walk follows protobuf's own description of the fields, so it misses no place where ONNX keeps a tensor.
    It refuses a name that is not text.
    """
    stack = [(message, 0)]
    while stack:
        message, depth = stack.pop()
        kind = message.DESCRIPTOR.name
        if kind == wanted:
            yield message, depth
        if kind == "TensorProto":  # it holds no other, and listing its fields would copy its data
            _check_names([message.name])
            continue
        for field, value in message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                children = [value] if hasattr(value, "DESCRIPTOR") else value
                stack += ((child, depth + (kind == "GraphProto")) for child in children)
            elif field.type == field.TYPE_STRING and field.name not in ("doc_string", "key", "value"):
                _check_names([value] if isinstance(value, str | bytes) else value)


def _check_names(names: Iterable[str | bytes]) -> None:
    for name in names:
        if isinstance(name, bytes):  # as protobuf gives a string that it cannot decode
            raise PlanError(f"the model's name {name!r} is not UTF-8, so the model is damaged; export it again")


def external_tensors(model: Any) -> list[Any]:
    """The tensors whose data is in another file."""
    return [tensor for tensor, _ in _find(model, "TensorProto") if tensor.data_location == tensor.EXTERNAL]


def check_model(model: Any) -> None:
    """Raise PlanError unless the model names no file, and stays within the ceilings once its functions are inlined."""
    if external := external_tensors(model):
        raise PlanError(f"the data of {external[0].name!r} is external and not loaded; import the model by its path")
    bodies = {(function.domain, function.name, function.overload): function for function in model.functions}
    if len(bodies) < len(model.functions):
        raise PlanError("the model defines a function twice")
    calls: nx.DiGraph[Any] = nx.DiGraph()
    used: dict[Any, Counter[Any]] = {}
    for key, body in {(): model.graph, **bodies}.items():
        used[key] = Counter(((n.domain, n.op_type, n.overload), depth) for n, depth in _find(body, "NodeProto"))
        calls.add_node(key)
        calls.add_edges_from((op, key) for op, _ in used[key] if op in bodies)
    if not nx.is_directed_acyclic_graph(calls):
        raise PlanError(f"function {nx.find_cycle(calls)[0][0][1]!r} calls itself")
    nodes: dict[Any, int] = {}
    levels: dict[Any, int] = {}
    for key in nx.topological_sort(calls):
        nodes[key] = sum(count * max(1, nodes.get(op, 1)) for (op, _), count in used[key].items())
        levels[key] = max((depth + levels.get(op, 0) for op, depth in used[key]), default=0) + (key in bodies)
        if nodes[key] > MAX_NODES:
            raise PlanError(f"the model has more than {MAX_NODES:,} nodes once its functions are inlined")
        if levels[key] > MAX_NESTING:
            raise PlanError(f"the model's graphs and functions nest more than {MAX_NESTING} deep")
