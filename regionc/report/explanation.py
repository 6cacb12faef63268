"""What `Plan.explain` returns."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from regionc.errors import RegioncError
from regionc.ir.program import Program
from regionc.plan.writing import PAGE, checked_path, warn_of_suffix, write_text
from regionc.report.account import Account, account_of
from regionc.report.measure import measure_steps
from regionc.report.outline import Outline
from regionc.report.page import framed, page_of
from regionc.report.text import text_of
from regionc.runtime.executable import check_backend, thread_count


class Explanation:
    """A plan's steps and their costs: text when printed, and a page in a notebook."""

    def __init__(self, account: Account) -> None:
        self._account = account

    def __repr__(self) -> str:
        return text_of(self._account)

    def _repr_html_(self) -> str:
        return framed(page_of(self._account))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, as one HTML file that needs no other."""
        warn_of_suffix(checked_path(path), PAGE)
        self._save(checked_path(path), "")

    def _noting(self, sizes: str) -> "Explanation":
        return Explanation(attrs.evolve(self._account, sizes=sizes))

    def _save(self, path: Path, title: str) -> None:
        write_text(path, page_of(self._account, title))


def explain(
    program: Program,
    outline: Outline | None,
    measure: bool,
    inputs: Mapping[str, Any] | None,
    backend: str,
    threads: int | None,
) -> Explanation:
    check_backend(backend)
    if not measure and (inputs is not None or threads is not None):
        raise RegioncError("inputs and threads serve only to time the steps; add measure=True, or leave them out")
    timing = None
    if measure:
        timing = measure_steps(program, {} if inputs is None else inputs, backend, thread_count(threads))
    return Explanation(account_of(program, outline, backend, timing))
