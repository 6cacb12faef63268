"""JSON text back to a program. The result has the right form; `validate` decides whether it is safe."""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import PlanError, ShapeError
from regionc.graph.types import UNKNOWN, TensorType
from regionc.plan.dtypes import decode_dtype
from regionc.plan.encode import FORMAT, VERSION
from regionc.plan.fields import Fields, items, members, text, whole
from regionc.plan.program import Buffer, Program
from regionc.plan.steps import Binding, CallStep, RasterStep, Step
from regionc.regions.box import Form
from regionc.regions.region import Region, View


def decode(document: bytes, archive: Callable[[str], bytes]) -> Program:
    """`archive` gives the bytes that are stored beside the plan under a key."""
    try:
        parsed = json.loads(document)
    except (ValueError, RecursionError) as error:
        raise PlanError(f"not valid JSON ({error}); if the file is cut short, write the plan again") from None
    if not isinstance(parsed, dict) or parsed.get("format") != FORMAT:
        raise PlanError(f'not a plan: expected a JSON object with "format": "{FORMAT}"')
    top = Fields(parsed)
    if (version := top.get("version", whole)) != VERSION:
        raise PlanError(f"format version {version} is unknown; this regionc reads {VERSION}, so upgrade it")
    reader = _Reader(archive)
    return Program(
        top.get("inputs", items(text)),
        top.get("outputs", items(text)),
        top.get("tensors", members(reader.buffer)),
        top.get("steps", items(reader.step)),
    )


class _Reader:
    """Reads the parts of a plan that may refer to its archive."""

    def __init__(self, archive: Callable[[str], bytes]) -> None:
        self._archive = archive

    def blob(self, value: Any) -> bytes:
        entry = Fields(value)
        if "npz" in entry:
            return self._archive(entry.get("npz", text))
        key = "hex" if "hex" in entry else "base64"
        encoded = entry.get(key, text)
        try:
            return bytes.fromhex(encoded) if key == "hex" else base64.b64decode(encoded, validate=True)
        except ValueError as error:
            raise PlanError(f"not valid {key}: {error}") from None

    def buffer(self, value: Any) -> Buffer:
        entry = Fields(value)
        try:
            type = TensorType(entry.get("shape", items(_extent)), decode_dtype(entry))
        except ShapeError as error:
            raise PlanError(str(error)) from None
        layout = data = None
        if "strides" in entry:
            layout = Form(entry.get("offset", whole, 0), entry.get("strides", items(whole)))
        if "data" in entry:
            raw = entry.get("data", self.blob)
            if not type.is_static or len(raw) != type.nbytes:
                raise PlanError(f"{len(raw)} bytes of data do not make {type}")
            data = np.frombuffer(raw, type.dtype).reshape(type.shape)
        return Buffer(type, layout, data, entry.get("arena", whole) if "arena" in entry else None)

    def step(self, value: Any) -> Step:
        entry = Fields(value)
        kind = entry.get("kind", text)
        if kind == RasterStep.kind:
            regions = entry.get("regions", items(_region))
            return RasterStep(entry.get("output", text), regions, entry.get("reason", text, ""))
        if kind == CallStep.kind:
            inputs, outputs = (entry.get(side, items(_binding)) for side in ("inputs", "outputs"))
            return CallStep(entry.get("model", self.blob), inputs, outputs, entry.get("ops", items(text), ()))
        raise PlanError(f"unknown kind of step {kind!r}; if a later regionc wrote the plan, upgrade")


def _extent(value: Any) -> int:
    if value is not None and whole(value) < 0:
        raise PlanError(f"expected an extent that is not negative, got {value}")
    return UNKNOWN if value is None else int(value)


def _triple(value: Any) -> tuple[int, ...]:
    numbers = items(whole)(value)
    if len(numbers) != 3:
        raise PlanError(f"expected 3 integers, got {len(numbers)}")
    return numbers


def _view(value: Any) -> View:
    entry = Fields(value)
    return View(entry.get("offset", whole), entry.get("stride", _triple))


def _repeat(value: Any) -> tuple[int, int, int]:
    entry = Fields(value)
    return entry.get("count", whole), entry.get("src", whole), entry.get("dst", whole)


def _region(value: Any) -> Region[str]:
    entry = Fields(value)
    return Region(
        entry.get("origin", text),
        entry.get("size", _triple),
        entry.get("src", _view),
        entry.get("dst", _view),
        entry.get("repeat", items(_repeat), ()),
        entry.get("ops", items(text), ()),
    )


def _binding(value: Any) -> Binding:
    entry = Fields(value)
    return Binding(entry.get("name", text), entry.get("tensor", text), entry.get("shape", items(_extent)))
