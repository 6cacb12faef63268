"""Keys for the cache on disk. Equal keys mean the same machine code, in whichever process they were made."""

import hashlib
import sys
from functools import cache

import attrs
import llvmlite
import llvmlite.binding as llvm
import numpy as np

from regionc.host.sources import source_digest

GENERATING_PACKAGES = "codegen", "externs", "ir", "regions", "runtime/native"
"""All the source that decides what machine code is made of a recipe."""

_KNOWN_MODULES = tuple(f"regionc.{package.replace('/', '.')}." for package in GENERATING_PACKAGES)
_LITERALS = frozenset({bool, float, str, bytes, type(None)})


class _UnknownClassError(Exception):
    """The digest of the source does not cover what it does."""


def key_of(*parts: object) -> str | None:
    """There is none for what holds an object of another package, such as a user's own algorithm."""
    try:
        versions = _versions()
        return versions and hashlib.sha256((versions + _spelled(parts)).encode()).hexdigest()
    except _UnknownClassError:
        return None


@cache
def _versions() -> str | None:
    try:
        source = source_digest(GENERATING_PACKAGES)
    except OSError:
        return None
    python = sys.version, object.__basicsize__
    return source and repr((source, python, np.__version__, llvmlite.__version__, llvm.llvm_version_info))


def _spelled(value: object) -> str:
    """Text that tells values apart by their classes too, and depends on no address or hash."""
    kind = type(value)
    if kind is int:  # an open number may be too long for `repr`
        return f"{value:#x}"
    if kind in _LITERALS:
        return repr(value)
    if isinstance(value, tuple):
        return f"{_name(kind)}({','.join(map(_spelled, value))})"
    if isinstance(value, frozenset):
        return f"{_name(kind)}({','.join(sorted(map(_spelled, value)))})"
    if isinstance(value, np.dtype):
        return f"dtype({value.str if value.kind in 'biufc' else repr(value)})"
    if isinstance(value, np.generic):
        return f"{_spelled(value.dtype)}({value.tobytes()!r})"
    if attrs.has(kind):
        return f"{_name(kind)}({','.join(_spelled(getattr(value, field.name)) for field in attrs.fields(kind))})"
    raise _UnknownClassError


def _name(kind: type) -> str:
    if kind.__module__ != "builtins" and not f"{kind.__module__}.".startswith(_KNOWN_MODULES):
        raise _UnknownClassError
    return f"{kind.__module__}.{kind.__qualname__}"
