"""A program as JSON text: the same bytes for the same program, with one Region a line."""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from regionc.externs.algorithm import Algorithm
from regionc.externs.numpy_call import NumpyCall
from regionc.externs.onnx_call import OnnxCall
from regionc.ir.axes import Requirement
from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.scatter import RowUpdate
from regionc.ir.steps import Binding, ExternStep, LoopStep, Stage, Step
from regionc.ir.terms import CheckedIndex, IndexTerm, Read, Reduction, Scalar, Term
from regionc.ir.types import UNKNOWN, Shape
from regionc.plan.dtypes import encode_dtype
from regionc.plan.formulas import formula_text
from regionc.plan.versions import version_of
from regionc.regions.box import Affine, Box
from regionc.regions.region import padded

FORMAT = "regionc.plan"
INLINE_BYTES = 256
"""Constants up to this size are written in hexadecimal."""

_json = json.JSONEncoder(default=formula_text).encode
"""A named extent is written as its formula."""


def encode(program: Program, archive: dict[str, bytes] | None = None) -> str:
    """Large constants and models go into `archive` under their SHA-256, or without one, inline as base64."""
    head: dict[str, Any] = {
        "format": FORMAT,
        "version": version_of(program),
        "inputs": program.inputs,
        "outputs": program.outputs,
    }
    if program.requirements:
        head["conditions"] = list(map(_requirement, program.requirements))
    tensors = (f"{_json(name)}: {_json(_buffer(program.tensors[name], archive))}" for name in _order(program))
    steps = (_step(step, archive) for step in program.steps)
    return f'{_json(head)[:-1]},\n "tensors": {{{_lines(tensors, 2)}}},\n "steps": [{_lines(steps, 2)}]}}\n'


def _requirement(requirement: Requirement) -> dict[str, Any]:
    return {**requirement.condition._asdict(), "node": requirement.node, "op": requirement.kind}


def _order(program: Program) -> Iterable[str]:
    """The tensors by first use, so that the order of the keys in a loaded file leaves no trace."""
    used = (name for step in program.steps for name in (*step.reads, *step.writes))
    return dict.fromkeys([*program.inputs, *program.outputs, *used, *sorted(program.tensors)])


def _lines(entries: Iterable[str], indent: int) -> str:
    return ",".join(f"\n{' ' * indent}{entry}" for entry in entries)


def _object(head: dict[str, Any], lists: dict[str, Iterable[str]], indent: int = 3) -> str:
    """An object whose last members are lists with one item a line."""
    members = (f', "{key}": [{_lines(rows, indent)}]' for key, rows in lists.items())
    return f"{_json(head)[:-1]}{''.join(members)}}}"


def _blob(data: bytes, archive: dict[str, bytes] | None) -> dict[str, str]:
    if len(data) <= INLINE_BYTES:
        return {"hex": data.hex()}
    if archive is None:
        return {"base64": base64.b64encode(data).decode("ascii")}
    digest = hashlib.sha256(data).hexdigest()
    archive[digest] = data
    return {"npz": digest}


def _shape(shape: Shape) -> list[int | None]:
    return [None if n == UNKNOWN else n for n in shape]


def _buffer(buffer: Buffer, archive: dict[str, bytes] | None) -> dict[str, Any]:
    entry = {"shape": _shape(buffer.type.shape), **encode_dtype(buffer.type.dtype)}
    if buffer.layout is not None:
        entry.update(strides=buffer.layout.strides, offset=buffer.layout.offset)
    if buffer.arena is not None:
        entry["arena"] = buffer.arena
    if buffer.reuses is not None:
        entry["reuses"] = buffer.reuses
    if buffer.ramp is not None:
        entry["ramp"] = buffer.ramp
    if buffer.scratch:
        entry["scratch"] = True
    if buffer.data is not None:
        entry["data"] = _blob(buffer.data.tobytes(), archive)
    return entry


def _step(step: Step, archive: dict[str, bytes] | None) -> str:
    if isinstance(step, ExternStep):
        return _json(_extern_step(step, archive))
    assert isinstance(step, LoopStep)
    head: dict[str, Any] = {"kind": step.kind, "output": step.output}
    lists: dict[str, Iterable[str]] = {"regions": (_json(_region(nest)) for nest in step.regions)}
    if step.reason:
        head["reason"] = step.reason
    if step.updates:
        (update,) = step.updates
        head |= _scatter(update)
    elif not step.only_copies:
        lists["nests"] = (_nest(nest, 4) for nest in step.fill if not nest.is_region)
    if step.tiled:
        head["tiles"] = step.tiled[0].tiles
        lists["stages"] = map(_stage, step.tiled)
    return _object(head, lists)


def _extern_step(step: ExternStep, archive: dict[str, bytes] | None) -> dict[str, Any]:
    extern = step.extern
    bound = {"inputs": list(map(_binding, step.inputs)), "outputs": list(map(_binding, step.outputs)), "ops": step.ops}
    if isinstance(extern, OnnxCall):
        return {"kind": step.kind, **bound, "model": _blob(extern.model, archive)}
    if isinstance(extern, NumpyCall):
        call = {"function": extern.function, "arguments": json.loads(extern.arguments), "results": extern.results}
        return {"kind": step.kind, **call, **bound}
    assert isinstance(extern, Algorithm)
    return {"kind": step.kind, "algorithm": extern.name, "parameters": extern.parameters, **bound}


def _scatter(nest: Nest[str]) -> dict[str, Any]:
    update = RowUpdate.of(nest)
    return {
        "rows": update.rows,
        "updates": update.updates,
        "width": update.width,
        "reduction": "none" if update.combine == "set" else update.combine,
        "ops": nest.ops.names,
    }


def _stage(stage: Stage) -> str:
    return _object({"output": stage.output}, {"nests": (_nest(nest, 5) for nest in stage.nests)}, 4)


def _nest(nest: Nest[str], indent: int) -> str:
    written = nest.written
    head: dict[str, Any] = {"size": written.counts}
    if nest.reduced:
        head["reduce"] = nest.reduced_counts
    if nest.tiled:
        head["tiled"] = nest.tiled
    head.update(dst=_affine(written.dst), ops=nest.ops.names)
    return _object(head, {"terms": (_json(_term(term, nest)) for term in nest.formula.terms)}, indent)


def _affine(address: Affine) -> dict[str, Any]:
    return {"offset": address.offset, "stride": address.strides}


def _term(term: Term[str], nest: Nest[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {"op": term.op}
    match term:
        case Read():
            entry.update(origin=term.buffer, src=_affine(nest.address(term)))
            if term.indices:
                entry["digits"] = list(map(_index_term, term.indices))
        case Scalar():
            entry.update(hex=term.bits.hex(), shown=str(np.frombuffer(term.bits, term.dtype)[0]))
        case CheckedIndex():
            entry.update(args=term.args, extent=term.extent, node=term.node)
            if not term.wraps:
                entry["wraps"] = False
        case Reduction(contracts=True):
            entry.update(args=term.args, contracts=True)
        case _:
            entry["args"] = term.args
    return entry | encode_dtype(term.dtype)


def _index_term(index: IndexTerm) -> dict[str, Any]:
    return {"index": index.source, "divisor": index.divisor, "extent": index.extent, "stride": index.stride}


def _binding(binding: Binding) -> dict[str, Any]:
    return {"name": binding.name, "tensor": binding.tensor, "shape": _shape(binding.shape)}


def _region(nest: Nest[str]) -> dict[str, Any]:
    """Its last three axes, and the others as repeats."""
    axes = padded(nest.box).axes
    inner = Box.from_axes(nest.box.offsets, axes[-3:])
    entry = {"origin": nest.source.buffer, "size": inner.counts, "src": _affine(inner.src), "dst": _affine(inner.dst)}
    if repeats := [{"count": count, "src": src, "dst": dst} for count, (dst, src) in axes[:-3]]:
        return entry | {"repeat": repeats, "ops": nest.ops.names}
    return entry | {"ops": nest.ops.names}
