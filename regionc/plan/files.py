"""Plans on disk: `name.json`, and `name.data.npz` beside it for large constants and models."""

import hashlib
import os
import reprlib
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from regionc.errors import PlanError, RegioncError
from regionc.graph.types import Array
from regionc.plan.ceilings import MAX_JSON_BYTES, check_growth
from regionc.plan.decode import decode
from regionc.plan.encode import encode
from regionc.plan.program import Program

NUMPY_FILE_ERRORS = (
    *(OSError, ValueError, TypeError, KeyError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, TokenError),  # from an array's header
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)
"""What reading a missing or damaged .npy or .npz file raises."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.resolve().parent / f".{secrets.token_hex(8)}.partial"
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as file:
                yield file
            return
        try:
            with partial.open("xb") as file:
                yield file
            if path.exists():
                shutil.copymode(path, partial)
            os.replace(partial, path.resolve())
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RegioncError(f"cannot write {path}: {error.strerror}") from None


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
    blobs: dict[str, bytes] = {}
    document = encode(program, blobs if path.is_file() or not path.exists() else None)
    with replacing(path) as file:
        file.write(document.encode("ascii"))
        if blobs:
            with replacing(archive_path(path)) as archive:
                write_npz(archive, {key: np.frombuffer(data, np.uint8) for key, data in blobs.items()})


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
                with archive(beside).open(f"{key}.npy") as member:
                    data: bytes = np.lib.format.read_array(member, allow_pickle=False).tobytes()
            except PlanError:
                raise
            except NUMPY_FILE_ERRORS as error:
                raise PlanError(f"cannot read its data from {beside} ({error}); {remedy}") from None
            if hashlib.sha256(data).hexdigest() != key:
                raise PlanError(f"the data in {beside} is not this plan's; {remedy}")
            return data

        return decode(document, blob)
