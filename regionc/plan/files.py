"""Plans on disk: `name.json`, and `name.data.npz` beside it for large constants and models."""

import hashlib
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from regionc.errors import PlanError, RegioncError
from regionc.graph.types import Array
from regionc.plan.decode import decode
from regionc.plan.encode import encode
from regionc.plan.program import Program

NUMPY_FILE_ERRORS = (OSError, ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)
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
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _archive_path(path: Path) -> Path:
    real = path.resolve() if path.is_symlink() else path
    return real.parent / f"{real.stem}.data.npz"


def save(program: Program, path: Path) -> None:
    blobs: dict[str, bytes] = {}
    document = encode(program, blobs if path.is_file() or not path.exists() else None)
    with replacing(path) as file:
        file.write(document.encode("ascii"))
        if blobs:
            with replacing(_archive_path(path)) as archive:
                write_npz(archive, {key: np.frombuffer(data, np.uint8) for key, data in blobs.items()})


def load(path: Path) -> Program:
    try:
        document = path.read_bytes()
    except OSError as error:
        raise PlanError(f"cannot read the plan: {error.strerror}") from None
    beside = _archive_path(path)
    remedy = "keep the two files together, under matching names, or save the plan again"

    with ExitStack() as stack:
        archive = cache(lambda: stack.enter_context(zipfile.ZipFile(beside)))

        def blob(key: str) -> bytes:
            try:
                with archive().open(f"{key}.npy") as member:
                    data: bytes = np.lib.format.read_array(member, allow_pickle=False).tobytes()
            except NUMPY_FILE_ERRORS as error:
                raise PlanError(f"cannot read its data from {beside} ({error}); {remedy}") from None
            if hashlib.sha256(data).hexdigest() != key:
                raise PlanError(f"the data in {beside} is not this plan's; {remedy}")
            return data

        return decode(document, blob)
