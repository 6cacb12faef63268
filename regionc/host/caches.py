"""The sizes of the processor's caches, where the system tells them."""

from contextlib import suppress
from functools import cache
from pathlib import Path

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_BELIEVED = {"l1": (8 << 10, 256 << 10), "l2": (128 << 10, 32 << 20), "l3": (2 << 20, 4 << 30), "line": (32, 256)}
"""The least and the most bytes. A hypervisor may report anything."""
_USED = {"l2": 4 << 20, "l3": 32 << 20}
"""Larger caches are shared with other cores, and so with other processes."""


@cache
def cache_sizes() -> dict[str, int]:
    """The bytes to count on, for those of `l1`, `l2`, `l3` and `line` that are known.

    All but `l3` are rounded down to powers of two, as the blocks that are cut from them must hold whole vectors.
    """
    sizes = {}
    for name, size in _reported().items():
        if name in _BELIEVED and _BELIEVED[name][0] <= size <= _BELIEVED[name][1]:
            used = min(size, _USED.get(name, size))
            sizes[name] = used if name == "l3" else 1 << (used.bit_length() - 1)
    return sizes


def _reported() -> dict[str, int]:
    """Only Linux has the files, and a container may hide any of them."""
    sizes = {}
    for folder in map(_CACHES.joinpath, ("index0", "index1", "index2", "index3")):
        with suppress(OSError, ValueError):
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction":
                sizes[f"l{level}"] = int(size.removesuffix("K")) << 10
                sizes.setdefault("line", int((folder / "coherency_line_size").read_text()))
    return sizes
