"""How a plan names dtypes."""

import contextlib
import importlib
from typing import Any

import numpy as np

from regionc.errors import PlanError, ShapeError
from regionc.ir.ceilings import MAX_NESTING
from regionc.ir.types import DType, movable_dtype
from regionc.plan.fields import Fields, items, text, whole

_PORTABLE = {"bool", "float16", "float32", "float64", "complex64", "complex128"}
_PORTABLE |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def dtype_name(dtype: DType) -> str:
    if dtype.metadata and "opaque" in dtype.metadata:
        return str(dtype.metadata["opaque"])
    # NumPy cannot parse its own names for these ("str96").
    return dtype.str[1:] if dtype.type in (np.str_, np.bytes_, np.void) else dtype.name


def encode_dtype(dtype: DType) -> dict[str, Any]:
    entry: dict[str, Any] = {"dtype": dtype_name(dtype)}
    if entry["dtype"] not in _PORTABLE:
        entry["itemsize"] = dtype.itemsize
    if dtype.fields is not None:
        entry["fields"] = [
            {"name": name, "offset": offset, "shape": field.shape, **encode_dtype(field.base)}
            for name in dtype.names or ()
            for field, offset, *_ in [dtype.fields[name]]
        ]
    return entry


def decode_dtype(entry: Fields, depth: int = 0) -> DType:
    """`depth` is the number of records around it."""
    if depth > MAX_NESTING:
        raise PlanError(f"records nest more than {MAX_NESTING} deep")
    name = entry.get("dtype", text)
    if name in _PORTABLE:
        return np.dtype(name)
    if "itemsize" not in entry:
        raise PlanError(f"dtype {name!r} needs an 'itemsize', as it is none of {', '.join(sorted(_PORTABLE))}")
    itemsize = entry.get("itemsize", whole)
    try:
        dtype = movable_dtype(_record(entry, itemsize, depth) if "fields" in entry else _named(name, itemsize))
    except PlanError:
        raise
    except (ShapeError, ValueError, TypeError, OverflowError) as error:
        raise PlanError(f"dtype {name!r}: {error}") from None
    if dtype.itemsize != itemsize:
        raise PlanError(f"dtype {name!r} takes {dtype.itemsize} bytes here, but the plan says {itemsize}")
    return dtype


def _record(entry: Fields, itemsize: int, depth: int) -> DType:
    fields = entry.get("fields", items(Fields))
    description: Any = {
        "names": [field.get("name", text) for field in fields],
        "offsets": [field.get("offset", whole) for field in fields],
        "formats": [(decode_dtype(field, depth + 1), field.get("shape", items(whole))) for field in fields],
        "itemsize": itemsize,
    }
    record: DType = np.dtype(description)
    return record


def _named(name: str, itemsize: int) -> DType:
    """The dtype of that name. One that nothing installed defines is still moved, as opaque bytes."""
    with contextlib.suppress(ImportError):
        importlib.import_module("ml_dtypes")  # teaches NumPy bfloat16 and the 8-bit floats
    try:
        return np.dtype(name)
    except (TypeError, SyntaxError):
        return np.dtype(f"V{itemsize}", metadata={"opaque": name})
