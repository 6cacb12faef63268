"""The cache folder: bytes by key, bounded, private to its user, and shared by that user's processes without locks.

An entry is one file: a checksum of its key and its data, and then the data. The key's first byte names the subfolder.
Each of those is bounded by itself, so a write lists a small part of the cache.
"""

import hashlib
import os
import secrets
import stat
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

SUBFOLDER_BYTES = 1 << 20
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 32
_SUFFIX = ".regionc"
"""No file without it is ever deleted."""


class CacheFolder:
    """Keys are digests in hexadecimal. What cannot be read is missing, and what cannot be written is not kept."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, key: str) -> bytes | None:
        path = self._entry(key)
        try:
            _require_private(self._path, path.parent)
            with open(path, "rb", opener=_open_at_once) as file:
                status = os.fstat(file.fileno())
                if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                    return None
                checksum, data = file.read(_CHECKSUM_BYTES), file.read(min(status.st_size, SUBFOLDER_BYTES))
        except OSError:
            return None
        if checksum != _checksum(key, data):
            return None
        with suppress(OSError):
            os.utime(path)
        return data

    def write(self, key: str, data: bytes) -> None:
        """A reader sees the whole entry or none. The checksum finds one that a power cut has left unfinished."""
        if _CHECKSUM_BYTES + len(data) > SUBFOLDER_BYTES:
            return
        path = self._entry(key)
        with suppress(OSError):
            for folder in self._path, path.parent:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                _require_private(folder)
            _replace(path, _checksum(key, data) + data)
            _evict(path.parent)

    def _entry(self, key: str) -> Path:
        return self._path.joinpath(key[:2], key + _SUFFIX)


def cache_folder() -> CacheFolder | None:
    path = os.environ.get("REGIONC_CACHE_DIR")
    if path is None:
        path = platformdirs.user_cache_dir("regionc", appauthor=False)
        if not os.path.isabs(path):  # the user has no home
            return None
    return CacheFolder(Path(os.path.expanduser(path))) if path else None


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can write it. Windows has no such bits: there, the folder's access list decides."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _require_private(*folders: Path) -> None:
    if not all(_is_private(folder.stat()) for folder in folders):
        raise PermissionError


def _open_at_once(path: str, flags: int) -> int:
    """Opening a pipe would wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0), 0o600)


def _replace(path: Path, contents: bytes) -> None:
    partial = path.with_name(secrets.token_hex(8) + _SUFFIX)
    try:
        with open(partial, "xb", opener=_open_at_once) as file:
            file.write(contents)
        if path.is_dir():
            path.rmdir()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _evict(subfolder: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit. Other processes may be doing the same."""
    entries = []
    for entry in list(os.scandir(subfolder)):
        if entry.name.endswith(_SUFFIX):
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        if kept > SUBFOLDER_BYTES:
            with suppress(OSError):
                os.unlink(path)
