"""How every file is written: whole or not at all, and never silently under a suffix that says another format."""

import io
import os
import secrets
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from regionc.errors import RegioncError


class Format(NamedTuple):
    """The first suffix is the usual one."""

    name: str
    suffixes: tuple[str, ...]


PLAN = Format("a plan is written as JSON", (".json",))
ARRAYS = Format("outputs are written as one NumPy archive", (".npz", ".zip"))
PAGE = Format("a report is written as HTML", (".html", ".htm"))
MODEL = Format("a model is written as ONNX", (".onnx", ".pb"))
HEADER_SUFFIXES = ".h", ".hh", ".hpp"
C_SOURCE = Format("the code is written as C", (".c", ".cc", ".cpp", *HEADER_SUFFIXES))
TABLE = Format("descriptors are written as CSV or as a C header", (".csv", *HEADER_SUFFIXES))

_MODELS = ".onnx", ".ort", ".mnn", ".pb", ".pt", ".pth", ".safetensors", ".tflite"
_DATA = ".npy", ".csv", ".h5", ".mat", ".pkl", ".gz", ".tar", ".toml", ".xml", ".xls", ".xlsx", ".ods", ".tsv"
_PICTURES = ".png", ".jpg", ".jpeg", ".svg", ".pdf"
_CODE = ".py", ".cu", ".o", ".so", ".dll", ".dylib", ".exe"
_WRITTEN = *PLAN.suffixes, *ARRAYS.suffixes, *PAGE.suffixes, *C_SOURCE.suffixes
_KNOWN_SUFFIXES = frozenset({*_WRITTEN, *_MODELS, *_DATA, *_PICTURES, *_CODE})


def check_suffix(path: Path, format: Format) -> None:
    """For the commands, where `-o` with another format's suffix is a request for that format."""
    if mismatch := _mismatch(path, format):
        raise RegioncError(f"cannot write {path}: {mismatch}")


def warn_of_suffix(path: Path, format: Format) -> None:
    """For the `save` methods, whose files a program may well read back under any name."""
    if mismatch := _mismatch(path, format):
        warnings.warn(f"{path} has a misleading name: {mismatch}", stacklevel=3)


def _mismatch(path: Path, format: Format) -> str | None:
    """A suffix that stands for no format, or none at all, is the user's own business."""
    suffix = path.suffix.lower()
    if suffix not in _KNOWN_SUFFIXES or suffix in format.suffixes:
        return None
    return f"{format.name}, never as {suffix}; name it {path.with_suffix(format.suffixes[0])}"


class File(NamedTuple):
    """A path, and a function that writes what it is to hold."""

    path: Path
    write: Callable[[BinaryIO], object]


class _Stream(io.BufferedWriter):
    """It has no position. The null device claims one that stays at 0, from which `zipfile` gets negative offsets."""

    def tell(self) -> int:
        raise io.UnsupportedOperation("a stream has no position")


def write_whole(*files: File) -> None:
    """Write all the files aside. Only when the last is on the disk do they take their places, in their order."""
    with ExitStack() as cleanup:
        moves = []
        for path, write in files:
            with _reported(path):
                if is_stream(path):
                    with _Stream(io.FileIO(path, "w")) as stream:
                        write(stream)
                    continue
                target = Path(os.path.realpath(path))
                partial = target.with_name(f".{secrets.token_hex(8)}.partial")
                cleanup.callback(_discard, partial)
                _write_aside(partial, write, target)
                moves.append((path, partial, target))
        for path, partial, target in moves:
            with _reported(path):
                os.replace(partial, target)


def write_text(path: Path, text: str) -> None:
    write_whole(File(path, lambda file: file.write(text.encode())))


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, which must not be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _write_aside(partial: Path, write: Callable[[BinaryIO], object], target: Path) -> None:
    with partial.open("xb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())  # a network or a quota may refuse the bytes only now
    if target.exists():
        shutil.copymode(target, partial)


def _discard(partial: Path) -> None:
    if os.path.exists(partial):
        partial.chmod(0o600)  # Windows deletes no read-only file
        partial.unlink()


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RegioncError(f"cannot write {path}: {error.strerror or error}") from None


def checked_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RegioncError(f"expected a path, got {type(path).__name__}")
    return Path(path)
