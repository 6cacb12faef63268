"""Plans on disk: `name.json`, and `name.data.npz` beside it for large constants and models."""

import hashlib
import os
import reprlib
import zipfile
import zlib
from collections.abc import Container, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from regionc.errors import PlanError, RegioncError
from regionc.ir.ceilings import MAX_JSON_BYTES, check_growth
from regionc.ir.program import Program
from regionc.ir.types import Array
from regionc.plan.decode import decode
from regionc.plan.encode import encode
from regionc.plan.writing import File, is_stream, write_whole

NUMPY_FILE_ERRORS = (
    *(OSError, ValueError, TypeError, KeyError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, TokenError),  # from an array's header
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)
"""What reading a missing or damaged .npy or .npz file raises."""


def write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, which cannot store arrays named "file" or "allow_pickle"."""
    for name in arrays:
        _check_key(name, arrays)
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _check_key(name: str, names: Container[str]) -> None:
    """Refuse a name under which `np.load` would not find the array."""
    member = f"{name}.npy"
    encoded = member.encode(errors="replace")
    if zipfile.ZipInfo(member).filename != member or encoded.decode() != member or len(encoded) > 0xFFFF:
        raise RegioncError(f"an .npz file cannot hold the name {reprlib.repr(name)}; rename that output")
    if member in names:
        raise RegioncError(f"an .npz file cannot tell {name!r} from {member!r}; rename one of these outputs")


def file_within(folder: Path, name: str) -> Path:
    """The real path of a data file, which neither its name nor a link may lead out of the folder."""
    real = Path(os.path.realpath(folder / name))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise PlanError(f"data file {name!r} leads out of {folder}; put the file itself in that folder")
    if real.exists() and not real.is_file():
        raise PlanError(f"data file {name!r} in {folder} is not a regular file")
    return real


def archive_path(path: Path) -> Path:
    real = path.resolve() if path.is_symlink() else path
    return file_within(real.parent, f"{real.stem}.data.npz")


def _open_archive(path: Path, stack: ExitStack) -> zipfile.ZipFile:
    archive = stack.enter_context(zipfile.ZipFile(path))
    # For these two methods, zipfile unpacks no more than the size that a member declares.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in archive.infolist()):
        raise PlanError(f"{path} is compressed in a way that NumPy does not write; save the plan again")
    check_growth(str(path), path.stat().st_size, sum(member.file_size for member in archive.infolist()))
    return archive


def save(program: Program, path: Path) -> None:
    """At every moment, the files at that path are the old plan or the new one.

    Two files cannot be replaced at once. But keys are hashes, so one data file can serve both plans while the JSON
    changes.
    """
    blobs: dict[str, bytes] = {}
    text = encode(program, None if is_stream(path) else blobs)
    document = File(path, lambda file: file.write(text.encode("ascii")))
    if not blobs:
        write_whole(document)
        return
    beside = archive_path(path)
    arrays = {key: np.frombuffer(data, np.uint8) for key, data in blobs.items()}
    data = File(beside, lambda file: write_npz(file, arrays))
    if outgoing := _other_arrays(beside, arrays):
        write_whole(File(beside, lambda file: write_npz(file, outgoing | arrays)), document, data)
    else:
        write_whole(data, document)


def _other_arrays(path: Path, keys: Container[str]) -> dict[str, Array]:
    """What a data file holds under other keys. One that is missing or damaged serves no plan, and gives nothing."""
    try:
        with ExitStack() as stack:
            archive = _open_archive(path, stack)
            stored = (name.removesuffix(".npy") for name in archive.namelist())
            return {key: _read_array(archive, key) for key in stored if key not in keys}
    except NUMPY_FILE_ERRORS:
        return {}


def _read_array(archive: zipfile.ZipFile, key: str) -> Array:
    with archive.open(f"{key}.npy") as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
    return array


def load(path: Path) -> Program:
    try:
        if path.is_char_device() or path.stat().st_size > MAX_JSON_BYTES:
            raise PlanError(f"expected a file of at most {MAX_JSON_BYTES:,} bytes; save() keeps large data out of it")
        document = path.read_bytes()
    except OSError as error:
        raise PlanError(f"cannot read the plan: {error.strerror}") from None
    remedy = "keep the two files together, under matching names, or save the plan again"

    with ExitStack() as stack:
        archive = cache(lambda beside: _open_archive(beside, stack))

        @cache  # tensors that name one key share its bytes
        def blob(key: str) -> bytes:
            beside = archive_path(path)
            try:
                data = _read_array(archive(beside), key).tobytes()
            except PlanError:
                raise
            except NUMPY_FILE_ERRORS as error:
                raise PlanError(f"cannot read its data from {beside} ({error}); {remedy}") from None
            if hashlib.sha256(data).hexdigest() != key:
                raise PlanError(f"the data in {beside} is not this plan's; {remedy}")
            return data

        return decode(document, blob)
