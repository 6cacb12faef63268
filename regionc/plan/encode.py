"""A program as JSON text: the same bytes for the same program, with one Region a line."""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any

from regionc.graph.types import UNKNOWN, Shape
from regionc.plan.dtypes import encode_dtype
from regionc.plan.program import Buffer, Program
from regionc.plan.steps import Binding, RasterStep, Step
from regionc.regions.region import Region

FORMAT = "regionc.plan"
VERSION = 1
INLINE_BYTES = 256
"""Constants up to this size are written in hexadecimal."""


def encode(program: Program, archive: dict[str, bytes] | None = None) -> str:
    """Large constants and models go into `archive` under their SHA-256, or without one, inline as base64."""
    head = {"format": FORMAT, "version": VERSION, "inputs": program.inputs, "outputs": program.outputs}
    tensors = (f"{json.dumps(name)}: {json.dumps(_buffer(b, archive))}" for name, b in program.tensors.items())
    steps = (_step(step, archive) for step in program.steps)
    return f'{json.dumps(head)[:-1]},\n "tensors": {{{_lines(tensors, 2)}}},\n "steps": [{_lines(steps, 2)}]}}\n'


def _lines(entries: Iterable[str], indent: int) -> str:
    return ",".join(f"\n{' ' * indent}{entry}" for entry in entries)


def _with_rows(head: dict[str, Any], key: str, rows: Iterable[Any]) -> str:
    """An object whose last member is a list with one item a line."""
    return f'{json.dumps(head)[:-1]}, "{key}": [{_lines(map(json.dumps, rows), 3)}]}}'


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
    if buffer.data is not None:
        entry["data"] = _blob(buffer.data.tobytes(), archive)
    return entry


def _step(step: Step, archive: dict[str, bytes] | None) -> str:
    if isinstance(step, RasterStep):
        head = {"kind": step.kind, "output": step.output, **({"reason": step.reason} if step.reason else {})}
        return _with_rows(head, "regions", map(_region, step.regions))
    return json.dumps(
        {
            "kind": step.kind,
            "inputs": list(map(_binding, step.inputs)),
            "outputs": list(map(_binding, step.outputs)),
            "ops": step.ops,
            "model": _blob(step.model, archive),
        }
    )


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
