"""A program as JSON text: the same bytes for the same program, with one Region a line."""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from regionc.ir.formula import Term
from regionc.ir.program import Buffer, Program
from regionc.ir.steps import Binding, CallStep, ComputeStep, KernelStep, Nest, ScatterStep, Step
from regionc.ir.types import UNKNOWN, Shape
from regionc.plan.dtypes import encode_dtype
from regionc.regions.box import Box
from regionc.regions.region import Region

FORMAT = "regionc.plan"
VERSION = 1
INLINE_BYTES = 256
"""Constants up to this size are written in hexadecimal."""


def encode(program: Program, archive: dict[str, bytes] | None = None) -> str:
    """Large constants and models go into `archive` under their SHA-256, or without one, inline as base64."""
    head = {"format": FORMAT, "version": VERSION, "inputs": program.inputs, "outputs": program.outputs}
    tensors = (f"{json.dumps(name)}: {json.dumps(_buffer(program.tensors[name], archive))}" for name in _order(program))
    steps = (_step(step, archive) for step in program.steps)
    return f'{json.dumps(head)[:-1]},\n "tensors": {{{_lines(tensors, 2)}}},\n "steps": [{_lines(steps, 2)}]}}\n'


def _order(program: Program) -> Iterable[str]:
    """The tensors by first use, so that the order of the keys in a loaded file leaves no trace."""
    used = (name for step in program.steps for name in (*step.reads, *step.writes))
    return dict.fromkeys([*program.inputs, *program.outputs, *used, *sorted(program.tensors)])


def _lines(entries: Iterable[str], indent: int) -> str:
    return ",".join(f"\n{' ' * indent}{entry}" for entry in entries)


def _object(head: dict[str, Any], lists: dict[str, Iterable[str]], indent: int = 3) -> str:
    """An object whose last members are lists with one item a line."""
    members = (f', "{key}": [{_lines(rows, indent)}]' for key, rows in lists.items())
    return f"{json.dumps(head)[:-1]}{''.join(members)}}}"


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
    if buffer.scratch:
        entry["scratch"] = True
    if buffer.data is not None:
        entry["data"] = _blob(buffer.data.tobytes(), archive)
    return entry


def _step(step: Step, archive: dict[str, bytes] | None) -> str:
    head: dict[str, Any] = {"kind": step.kind}
    if isinstance(step, KernelStep):
        head.update(algorithm=step.algorithm, parameters=step.parameters)
    if isinstance(step, KernelStep | CallStep):
        head.update(inputs=list(map(_binding, step.inputs)), outputs=list(map(_binding, step.outputs)))
        model = {"model": _blob(step.model, archive)} if isinstance(step, CallStep) else {}
        return json.dumps({**head, "ops": step.ops, **model})
    head["output"] = step.output
    lists: dict[str, Iterable[str]] = {"regions": (json.dumps(_region(region)) for region in step.regions)}
    if isinstance(step, ScatterStep):
        head.update(rows=step.rows, updates=step.updates, width=step.width, reduction=step.reduction, ops=step.ops)
    elif step.reason:
        head["reason"] = step.reason
    if isinstance(step, ComputeStep):
        lists["nests"] = (_nest(nest, 4) for nest in step.nests)
        if step.stages:
            head["tiles"] = step.tiles
            lists["stages"] = (
                _object({"output": stage.output}, {"nests": (_nest(nest, 5) for nest in stage.nests)}, 4)
                for stage in step.stages
            )
    return _object(head, lists)


def _nest(nest: Nest, indent: int) -> str:
    counts, (offset, strides) = nest.written.counts, nest.written.affines[0]
    head: dict[str, Any] = {"size": counts}
    if nest.reduced:
        head["reduce"] = nest.box.counts[len(counts) :]
    if nest.tiled:
        head["tiled"] = nest.tiled
    head.update(dst={"offset": offset, "stride": strides}, ops=nest.ops)
    return _object(head, {"terms": (json.dumps(_term(term, nest.box)) for term in nest.formula.terms)}, indent)


def _term(term: Term, box: Box) -> dict[str, Any]:
    entry: dict[str, Any] = {"op": term.op}
    if term.op == "read":
        offset, strides = box.affines[term.attr.form]
        entry.update(origin=term.attr.origin, src={"offset": offset, "stride": strides})
        if term.args:
            entry["digits"] = [
                {"index": arg, **d._asdict()} for arg, d in zip(term.args, term.attr.digits, strict=True)
            ]
    elif term.op == "constant":
        entry.update(hex=term.attr.hex(), shown=str(np.frombuffer(term.attr, term.dtype)[0]))
    else:
        entry["args"] = term.args
    if term.op == "index":
        entry.update(extent=term.attr.extent, node=term.attr.op, **({} if term.attr.wraps else {"wraps": False}))
    return {**entry, **encode_dtype(term.dtype)}


def _binding(binding: Binding) -> dict[str, Any]:
    return {"name": binding.name, "tensor": binding.tensor, "shape": _shape(binding.shape)}


def _region(region: Region[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {"origin": region.origin, "size": region.size}
    entry["src"] = {"offset": region.src.offset, "stride": region.src.stride}
    entry["dst"] = {"offset": region.dst.offset, "stride": region.dst.stride}
    if region.repeat:
        entry["repeat"] = [{"count": count, "src": src, "dst": dst} for count, src, dst in region.repeat]
    entry["ops"] = region.ops
    return entry
