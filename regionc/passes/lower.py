"""Run the geometry computers, which turns the graph of ops into a graph of values."""

import attrs

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.graph.node import Result
from regionc.graph.op import each
from regionc.ir.types import dense_layout
from regionc.ir.value import Value, Virtual, virtual
from regionc.passes.definition import Definition
from regionc.passes.lowered import Lowered
from regionc.passes.options import Options
from regionc.passes.simplify import Listing
from regionc.passes.writes import stored_writes
from regionc.regions.box import Affine, Box


def lower(listing: Listing, options: Options) -> Lowered:
    """Each virtual value is defined exactly as its geometry computer gave it."""
    maker: dict[Value, int] = {}
    value_of: dict[Result, Value] = {}

    def record(value: Value, number: int) -> None:
        if value not in maker:
            for source in value.sources:
                record(source, number)
            maker[value] = number

    for number, node in enumerate(listing.nodes):
        try:
            made = each(node.op.geometry(*(value_of[operand] for operand in node.operands)))
        except NeedsNumbersError:
            raise NeedsNumbersError(f"node {node.name!r} ({node.op.kind}) needs its sizes as numbers") from None
        for position, (value, type) in enumerate(zip(made, node.types, strict=True)):
            assert value.type == type, f"{node.name}: the geometry gives {value.type}, the shape computer {type}"
            record(value, number)
            value_of[Result(node, position)] = value

    outputs = {name: value_of[result] for name, result in listing.outputs.items()}
    changes = listing.changes or {}
    changed = {changes[op.name]: op for op in listing.inputs if op.name in changes}
    for name, op in changed.items():
        if op.layout is not None:
            dense, outputs[name] = outputs[name], _laid_out(outputs[name], op.layout, op.name)
            record(outputs[name], maker[dense])
    live = set(outputs.values())
    for value in reversed(maker):
        if value in live:
            live.update(value.sources)
    values = [value for value in maker if value in live]

    results: dict[Value, Result] = {}
    for result, value in value_of.items():
        results.setdefault(value, result)
    definitions: dict[Value, Definition] = {v: Definition(v, v.nests) for v in values if isinstance(v, Virtual)}
    lowered = Lowered(listing.inputs, listing.nodes, values, maker, results, outputs, definitions)
    if listing.changes is None:
        return lowered
    return attrs.evolve(lowered, has_writes=True, changed=changed, stored_writes=stored_writes(values))


def _laid_out(value: Value, layout: Affine, name: str) -> Value:
    """A changed input's value at the addresses of that input. Nothing reads it."""
    box = Box(value.shape, (layout, dense_layout(value.shape)))
    if not box.is_nested():
        raise RegioncError(f"{name!r} cannot be changed, as its elements overlap or interleave; pass a copy")
    return virtual(value.type, [(box, value)])
