"""JSON text back to a program. The result has the right form; `validate` decides whether it is safe."""

import base64
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import PlanError, ShapeError
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.formula import REDUCTIONS, UFUNCS, Bound, Digit, Formula, Read, Term
from regionc.ir.program import Buffer, Program
from regionc.ir.steps import Binding, CallStep, ComputeStep, KernelStep, Nest, RasterStep, ScatterStep, Stage, Step
from regionc.ir.types import UNKNOWN, TensorType
from regionc.plan.dtypes import decode_dtype
from regionc.plan.encode import FORMAT, VERSION
from regionc.plan.fields import Fields, T, flag, items, members, text, whole
from regionc.regions.box import Affine, Box
from regionc.regions.region import Region, View

OPS = frozenset({"read", "constant", "index", "cast", "where", *UFUNCS, *REDUCTIONS})


def decode(document: bytes, archive: Callable[[str], bytes]) -> Program:
    """`archive` gives the bytes that are stored beside the plan under a key."""
    try:
        parsed = json.loads(document, object_pairs_hook=_without_repeats)
    except PlanError:
        raise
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers of JSON differ on which of two equal keys counts, so such a plan would mean two things."""
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise PlanError(f"{key!r} occurs twice in one object; keep one")
    return result


class _Reader:
    """Reads the parts of a plan that may refer to its archive, or that count towards its ceiling."""

    def __init__(self, archive: Callable[[str], bytes]) -> None:
        self._archive = archive
        self._regions = 0

    def counted(self, read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
        """A reader of lists of Regions or nests."""

        def read_all(value: Any) -> tuple[T, ...]:
            self._regions += len(value) if isinstance(value, list) else 0
            if self._regions > MAX_REGIONS:
                raise PlanError(f"the plan has more Regions than the limit of {MAX_REGIONS:,}")
            return items(read)(value)

        return read_all

    def blob(self, value: Any) -> bytes:
        entry = Fields(value)
        if "npz" in entry:
            return self._archive(entry.get("npz", text))
        return entry.get("hex", _hex) if "hex" in entry else entry.get("base64", _base64)

    def buffer(self, value: Any) -> Buffer:
        entry = Fields(value)
        try:
            type = TensorType(entry.get("shape", items(_extent)), decode_dtype(entry))
        except ShapeError as error:
            raise PlanError(str(error)) from None
        layout = data = None
        if "strides" in entry:
            layout = Affine(entry.get("offset", whole, 0), entry.get("strides", items(whole)))
        if "data" in entry:
            raw = entry.get("data", self.blob)
            if not type.is_static or len(raw) != type.nbytes:
                raise PlanError(f"{len(raw)} bytes of data do not make {type}")
            data = np.frombuffer(raw, type.dtype).reshape(type.shape)
        arena = entry.get("arena", whole) if "arena" in entry else None
        return Buffer(type, layout, data, arena, entry.get("scratch", flag, False))

    def step(self, value: Any) -> Step:
        entry = Fields(value)
        kind = entry.get("kind", text)
        ops, reason = entry.get("ops", items(text), ()), entry.get("reason", text, "")
        if kind in (KernelStep.kind, CallStep.kind):
            inputs, outputs = (entry.get(side, items(_binding)) for side in ("inputs", "outputs"))
            if kind == CallStep.kind:
                return CallStep(inputs, outputs, ops, entry.get("model", self.blob))
            return KernelStep(inputs, outputs, ops, entry.get("algorithm", text), entry.get("parameters", items(whole)))
        if kind not in (RasterStep.kind, ComputeStep.kind, ScatterStep.kind):
            raise PlanError(f"unknown kind of step {kind!r}; if a later regionc wrote the plan, upgrade")
        output, regions = entry.get("output", text), entry.get("regions", self.counted(_region))
        if kind == ComputeStep.kind:
            nests, stages = entry.get("nests", self.counted(_nest)), entry.get("stages", items(self.stage), ())
            return ComputeStep(output, regions, nests, stages, entry.get("tiles", whole, 1), reason)
        if kind == ScatterStep.kind:
            rows, updates, reduction = (entry.get(key, text) for key in ("rows", "updates", "reduction"))
            return ScatterStep(output, regions, rows, updates, entry.get("width", whole), reduction, ops)
        return RasterStep(output, regions, reason)

    def stage(self, value: Any) -> Stage:
        entry = Fields(value)
        return Stage(entry.get("output", text), entry.get("nests", self.counted(_nest)))


def _form(value: Any) -> Affine:
    entry = Fields(value)
    return Affine(entry.get("offset", whole), entry.get("stride", items(whole)))


def _nest(value: Any) -> Nest:
    entry = Fields(value)
    reduced, dst = entry.get("reduce", items(whole), ()), entry.get("dst", _form)
    forms = [Affine(dst.offset, dst.strides + (0,) * len(reduced))]
    terms = entry.get("terms", items(lambda term: _term(Fields(term), forms)))
    box = Box(entry.get("size", items(whole)) + reduced, tuple(forms))
    return Nest(box, Formula(terms), len(reduced), entry.get("tiled", whole, 0), entry.get("ops", items(text), ()))


def _term(entry: Fields, forms: list[Affine]) -> Term:
    """A read appends its form to `forms`."""
    if (op := entry.get("op", text)) not in OPS:
        raise PlanError(f"unknown op {op!r}; if a later regionc wrote the plan, upgrade")
    dtype = decode_dtype(entry)
    if op == "read":
        forms.append(entry.get("src", _form))
        entries = entry.get("digits", items(Fields), ())
        digits = tuple(Digit(*(digit.get(key, whole) for key in Digit._fields)) for digit in entries)
        read = Read(entry.get("origin", text), len(forms) - 1, digits)
        return Term(op, dtype, tuple(digit.get("index", whole) for digit in entries), read)
    if op == "constant":
        return Term(op, dtype, (), entry.get("hex", _hex))
    bound = (
        Bound(entry.get("extent", whole), entry.get("node", text, ""), entry.get("wraps", flag, True))
        if op == "index"
        else None
    )
    return Term(op, dtype, entry.get("args", items(whole)), bound)


def _hex(value: Any) -> bytes:
    try:
        return bytes.fromhex(text(value))
    except ValueError as error:
        raise PlanError(str(error)) from None


def _base64(value: Any) -> bytes:
    try:
        return base64.b64decode(text(value), validate=True)
    except ValueError as error:
        raise PlanError(str(error)) from None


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
