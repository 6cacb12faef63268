"""What verification found, as text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from regionc.printable import printable

_MAX_LISTED = 8
"""How many steps or nodes are named, so that they fit on a line."""


class Check(NamedTuple):
    """One comparison. `ok` is None if it could not be made."""

    ok: bool | None
    title: str
    detail: str
    diagnosis: Iterable[str] = ()
    """The cause, in lines that are only worked out if this is the first check that fails."""


def listed(items: Sequence[int | str]) -> str:
    shown = ", ".join(map(str, items[:_MAX_LISTED]))
    return f"{shown}, …" if len(items) > _MAX_LISTED else shown


@attrs.frozen
class Report:
    """What `verify` found. It is true when `ok`, and `str()` lists the comparisons and the cause of a failure."""

    ok: bool
    proved: bool
    """Whether the plan is right for every input, and not only for those that were tried."""
    _checks: tuple[Check, ...] = attrs.field(repr=False)
    _diagnosis: tuple[str, ...] = attrs.field(default=(), repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        marks = {True: "ok", False: "FAILED", None: "skipped"}
        success = "proved for every input" if self.proved else "verified"
        verdict = success if self.ok else "verification FAILED"
        checks = (f"  {marks[check.ok]:8}{check.title}: {check.detail}" for check in self._checks)
        return "\n".join(map(printable, [verdict, *checks, *self._diagnosis]))
