"""JSON text back to a program. The result has the right form; `validate` decides whether it is safe."""

import base64
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from regionc.errors import PlanError, ShapeError
from regionc.externs.algorithm import ALGORITHMS, Algorithm
from regionc.externs.numpy_call import NumpyCall
from regionc.externs.onnx_call import OnnxCall
from regionc.ir.axes import Requirement
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.extern import Extern
from regionc.ir.nest import Nest
from regionc.ir.operators import REDUCTIONS
from regionc.ir.program import Program
from regionc.ir.provenance import Provenance
from regionc.ir.scatter import RowUpdate
from regionc.ir.sizing import numbers_in
from regionc.ir.steps import Binding, ExternStep, LoopStep, Stage, Step, Tensors
from regionc.ir.types import INT64, UNKNOWN, TensorType
from regionc.plan.decode_nests import decode_nest, region_box
from regionc.plan.dtypes import decode_dtype
from regionc.plan.encode import FORMAT
from regionc.plan.fields import Fields, flag, hexadecimal, items, members, number, text, whole
from regionc.plan.validate import buffer_named
from regionc.plan.versions import VERSIONS, version_of
from regionc.regions.box import Affine
from regionc.regions.conditions import Condition
from regionc.regions.extent import any_named, is_named, long_division

Archive: TypeAlias = Callable[[str], bytes]
"""Gives the bytes that are stored beside the plan under a key."""


def decode(document: bytes, archive: Archive) -> Program:
    try:
        parsed = json.loads(document, object_pairs_hook=_without_repeats)
    except PlanError:
        raise
    except (ValueError, RecursionError) as error:
        raise PlanError(f"not valid JSON ({error}); if the file is cut short, write the plan again") from None
    if not isinstance(parsed, dict) or parsed.get("format") != FORMAT:
        raise PlanError(f'not a plan: expected a JSON object with "format": "{FORMAT}"')
    top = Fields(parsed)
    if (version := top.get("version", whole)) not in VERSIONS:
        raise PlanError(f"format version {version} is unknown; this regionc reads up to {VERSIONS[-1]}, so upgrade it")
    inputs, outputs = top.get("inputs", items(text)), top.get("outputs", items(text))
    tensors = top.get("tensors", members(partial(_buffer, archive)))
    for name in outputs:
        if name in tensors and tensors[name].layout and name not in inputs and tensors[name].reuses is None:
            raise PlanError(f"tensor {name!r}: only an input has strides, and an output that reuses it")
    steps = top.get("steps", items(_StepReader(tensors, archive).step))
    program = Program(inputs, outputs, tensors, steps, top.get("conditions", items(_requirement), ()))
    if not program.is_named and (program.requirements or any_named(numbers_in(program))):
        raise PlanError("it has formulas or conditions, but no input has a named axis")
    if version < version_of(program):
        raise PlanError(f"it says version {version}, but uses what came with version {version_of(program)}")
    return program


def _requirement(value: Any) -> Requirement:
    entry = Fields(value)
    if (relation := entry.get("relation", text)) not in ("==", "<="):
        raise PlanError(f"expected the relation '==' or '<=', got {relation!r}")
    condition = Condition(entry.get("left", number), "==" if relation == "==" else "<=", entry.get("right", number))
    if not any_named([condition.left, condition.right]):
        raise PlanError(f"expected a named axis in the condition {condition}")
    return Requirement(condition, entry.get("node", text, ""), entry.get("op", text, ""))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers of JSON differ on which of two equal keys counts, so such a plan would mean two things."""
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise PlanError(f"{key!r} occurs twice in one object; keep one")
    return result


def _blob(archive: Archive, value: Any) -> bytes:
    entry = Fields(value)
    if "npz" in entry:
        return archive(entry.get("npz", text))
    return entry.get("hex", hexadecimal) if "hex" in entry else entry.get("base64", _base64)


def _buffer(archive: Archive, value: Any) -> Buffer:
    entry = Fields(value)
    try:
        type = TensorType(entry.get("shape", items(_extent)), decode_dtype(entry))
    except ShapeError as error:
        raise PlanError(str(error)) from None
    layout = data = None
    if "strides" in entry:
        layout = Affine(entry.get("offset", whole, 0), entry.get("strides", items(whole)))
    if "data" in entry:
        raw = entry.get("data", partial(_blob, archive))
        if not type.is_static or len(raw) != type.nbytes:
            raise PlanError(f"{len(raw)} bytes of data do not make {type}")
        data = np.frombuffer(raw, type.dtype).reshape(type.shape)
    arena = entry.get("arena", whole) if "arena" in entry else None
    reuses = entry.get("reuses", text) if "reuses" in entry else None
    ramp = entry.get("ramp", number) if "ramp" in entry else None
    return Buffer(type, layout, data, arena, entry.get("scratch", flag, False), reuses, ramp)


class _StepReader:
    def __init__(self, tensors: Tensors, archive: Archive) -> None:
        self._tensors = tensors
        self._archive = archive
        self._nests = 0

    def step(self, value: Any) -> Step:
        entry = Fields(value)
        kind = entry.get("kind", text)
        ops, reason = entry.get("ops", items(text), ()), entry.get("reason", text, "")
        if kind in (Algorithm.kind, NumpyCall.kind, OnnxCall.kind):
            inputs, outputs = (entry.get(side, items(_binding)) for side in ("inputs", "outputs"))
            return ExternStep(self._extern(kind, entry), inputs, outputs, ops)
        if kind not in ("raster", "compute", "scatter"):
            raise PlanError(f"unknown kind of step {kind!r}; if a later regionc wrote the plan, upgrade")
        output, regions = entry.get("output", text), entry.get("regions", self._counted(self._region))
        if kind == "raster":
            return LoopStep(output, regions, declined=reason)
        if kind == "scatter":
            return LoopStep(output, regions, updates=(self._scatter(entry, output, ops),))
        nests = entry.get("nests", self._counted(decode_nest))
        stages = entry.get("stages", items(partial(self._stage, entry.get("tiles", number, 1))), ())
        if stages and (stages[-1].output != output or not stages[-1].nests):
            raise PlanError(f"the last stage must write {output!r}")
        return LoopStep(output, regions + nests, stages, declined=reason)

    def _extern(self, kind: str, entry: Fields) -> Extern:
        if kind == OnnxCall.kind:
            return OnnxCall(entry.get("model", partial(_blob, self._archive)))
        if kind == NumpyCall.kind:
            arguments = entry.get("arguments", members(lambda value: value))
            return NumpyCall.of(entry.get("function", text), arguments, entry.get("results", items(whole)))
        if (name := entry.get("algorithm", text)) not in ALGORITHMS:
            raise PlanError(f"unknown algorithm {name!r}; import its module, or if a later regionc wrote it, upgrade")
        return ALGORITHMS[name](entry.get("parameters", items(number)))

    def _counted(self, read: Callable[[Any], Nest[str]]) -> Callable[[Any], tuple[Nest[str], ...]]:
        """A reader of lists of Regions or nests, which count towards the plan's ceiling."""

        def read_all(value: Any) -> tuple[Nest[str], ...]:
            self._nests += len(value) if isinstance(value, list) else 0
            if self._nests > MAX_REGIONS:
                raise PlanError(f"the plan has more Regions than the limit of {MAX_REGIONS:,}")
            return items(read)(value)

        return read_all

    def _region(self, value: Any) -> Nest[str]:
        entry = Fields(value)
        origin, box, ops = entry.get("origin", text), region_box(entry), entry.get("ops", items(text), ())
        return Nest.copying(box, origin, buffer_named(origin, self._tensors).type.dtype, Provenance.of(ops))

    def _stage(self, tiles: int, value: Any) -> Stage:
        entry = Fields(value)
        return Stage(entry.get("output", text), entry.get("nests", self._counted(decode_nest)), tiles)

    def _scatter(self, entry: Fields, name: str, ops: tuple[str, ...]) -> Nest[str]:
        rows_name, updates_name, reduction = (entry.get(key, text) for key in ("rows", "updates", "reduction"))
        width = entry.get("width", number)
        buffers = [buffer_named(each, self._tensors) for each in (name, rows_name, updates_name)]
        output, rows, updates = (buffer.type for buffer in buffers)
        if any(buffer.layout is not None for buffer in buffers):
            raise PlanError("its rows and updates must be contiguous")
        if rows.dtype != INT64 or updates.dtype != output.dtype:
            raise PlanError(f"expected int64 rows and {output.dtype} updates, got {rows} and {updates}")
        if not _is_multiple(output.size, width) or rows.size * width != updates.size:
            raise PlanError(f"rows of {width} do not fit {output}, {rows} and {updates}")
        if reduction != "none" and reduction not in REDUCTIONS:
            raise PlanError(f"cannot reduce {output.dtype} by {reduction!r}")
        combine = "set" if reduction == "none" else reduction
        nest = RowUpdate(rows_name, updates_name, rows.size, width, output.size // width, output.dtype, combine).nest()
        return nest.computing(nest.formula.blaming(", ".join(ops)), Provenance.of(ops))


def _is_multiple(size: int, width: int) -> bool:
    if not any_named([size, width]):
        return 0 < width <= size and size % width == 0
    return width != 0 and not long_division(size, width)[1]


def _base64(value: Any) -> bytes:
    try:
        return base64.b64decode(text(value), validate=True)
    except ValueError as error:
        raise PlanError(str(error)) from None


def _extent(value: Any) -> int:
    if value is None:
        return UNKNOWN
    if not is_named(extent := number(value)) and extent < 0:
        raise PlanError(f"expected an extent that is not negative, got {value}")
    return extent


def _binding(value: Any) -> Binding:
    entry = Fields(value)
    return Binding(entry.get("name", text), entry.get("tensor", text), entry.get("shape", items(_extent)))
