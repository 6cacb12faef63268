"""How many threads can run at once: the processors that this process may use, within its container's quota."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_LOOKS_A_SECOND = 10
"""A process may be pinned at any time, but asking the system on every call would show in small ones."""


def processors() -> int:
    return _processors(int(time.monotonic() * _LOOKS_A_SECOND))


@lru_cache(maxsize=1)
def _processors(moment: int) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min((allowed, *_quotas(os.getpid())))


@lru_cache(maxsize=1)
def _quotas(process: int) -> tuple[int, ...]:
    """In processors, rounded up, for each control group that bounds this process."""
    quotas = []
    for folder, names in _control_groups():
        with suppress(OSError, ValueError):  # a group need not have the files, and "max" stands for no quota
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0:
                quotas.append(-(-quota // period))
    return tuple(quotas)


def _control_groups() -> Iterator[tuple[Path, tuple[str, ...]]]:
    """The folders of the process's groups and of those above them, each with the files of its quota and period.

    A container may see its own group at the root, whatever that group's path is.
    """
    try:
        memberships = os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines()
    except OSError:  # only Linux has them
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in group, *group.parents:
            if not controllers:  # version 2
                yield _CGROUPS / level, ("cpu.max",)
            elif "cpu" in controllers.split(","):
                yield _CGROUPS / "cpu" / level, ("cpu.cfs_quota_us", "cpu.cfs_period_us")
