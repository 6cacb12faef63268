"""Loading a model's file and its external data."""

import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto

from regionc.errors import PlanError, RegioncError
from regionc.externs.onnx_checks import external_tensors
from regionc.ir.ceilings import check_growth
from regionc.ir.types import Array
from regionc.onnx.protos import one_line
from regionc.onnx.weights import LARGE_BYTES, RawData, hold_weights
from regionc.onnx.wire import Extent, parse_hollow
from regionc.plan.files import file_within

_CHUNK_BYTES = 64 << 10
"""Linux maps a file in the pieces in which it was written. One row of an embedding should not bring in many more."""


def load(path: "str | os.PathLike[str]") -> tuple[ModelProto, dict[str, Array]]:
    """The model, and the large initializers whose data it lacks. Neither depends on the files afterwards."""
    if not isinstance(path, str | os.PathLike):
        raise RegioncError(f"expected the path of an ONNX model or a ModelProto, got {type(path).__name__}")
    path = os.fspath(path)
    try:
        with open(path, "rb") as file:
            return _load(file if file.seekable() else io.BytesIO(file.read()), path)
    except (RegioncError, MemoryError):
        raise
    except OSError as error:
        raise RegioncError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:
        raise RegioncError(
            f"{path} is cut short or no ONNX model ({one_line(error)}); export or fetch it again"
        ) from None


def _load(file: BinaryIO, path: str) -> tuple[ModelProto, dict[str, Array]]:
    model, extents = parse_hollow(file, LARGE_BYTES)
    lacking = {k: RawData(extent.length, partial(_chunks, file, extent)) for k, extent in extents.items()}
    try:
        lacking |= _load_external_data(model, Path(os.path.abspath(path)).parent)
    except PlanError as error:
        raise RegioncError(f"{path}: {error}") from None
    except Exception as error:
        raise RegioncError(
            f"cannot read the external data of {path} ({one_line(error)}); keep the whole data file beside the model"
        ) from None
    return model, hold_weights(model.graph, lacking)


def _load_external_data(model: ModelProto, folder: Path) -> dict[int, RawData]:
    """As ONNX's own loader, which skips some tensors and refuses links that stay inside the folder.

    The data of the graph's initializers is not read but returned, by their positions.
    """
    initializers = list(model.graph.initializer)
    positions = {id(tensor): position for position, tensor in enumerate(initializers)}
    places = [(tensor, *_place_of(tensor, folder)) for tensor in external_tensors(model)]
    stored = sum(file.stat().st_size for file in {file for _, file, _ in places})
    check_growth("its external data", stored, sum(extent.length for _, _, extent in places))
    lacking = {}
    for tensor, file, extent in places:
        if id(tensor) in positions:
            lacking[positions[id(tensor)]] = RawData(extent.length, partial(_chunks_at, file, extent))
        else:
            tensor.raw_data = b"".join(_chunks_at(file, extent))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return lacking


def _place_of(tensor: TensorProto, folder: Path) -> tuple[Path, Extent]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    file = file_within(folder, entries.get("location", ""))
    with file.open("rb") as data:  # so that one which cannot be read is reported as external data
        size = data.seek(0, io.SEEK_END)
    offset = int(entries.get("offset", 0))
    extent = Extent(offset, int(entries.get("length", size - offset)))
    if not 0 <= offset <= extent.end <= size:
        raise ValueError(f"{tensor.name!r} needs bytes {offset} to {extent.end} of {file}, which has {size}")
    return file, extent


def _chunks_at(path: Path, extent: Extent) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _chunks(file, extent)


def _chunks(file: BinaryIO, extent: Extent) -> Iterator[bytes]:
    file.seek(extent.offset)
    for start in range(extent.offset, extent.end, _CHUNK_BYTES):
        wanted = min(_CHUNK_BYTES, extent.end - start)
        chunk = file.read(wanted)
        if len(chunk) < wanted:
            raise EOFError("its data shrank while it was read")
        yield chunk
