"""Recognising a call with many arrays, without building its key."""

from collections.abc import Sequence
from typing import Any

from regionc.host.float_mode import float_mode
from regionc.host.forks import fork_deferred
from regionc.ir.types import Array
from regionc.trace.fixed import fingerprint
from regionc.trace.trees import Tree

MANY_ARRAYS = 32
"""The key of fewer takes only microseconds."""


class Signature:
    """That of a call on plain arrays. A call that matches has the same key, but not every such call matches."""

    def __init__(self, tree: Tree, arrays: list[Array], numbers: Sequence[Any]) -> None:
        with fork_deferred():  # importing it loads LLVM
            from regionc.runtime.native.headers import Headers

            self._headers = Headers(arrays)
        self._rest = _rest(tree, numbers)

    def matches(self, tree: Tree, leaves: list[Any], numbers: Sequence[Any]) -> bool:
        return self._headers.match(leaves) and _rest(tree, numbers) == self._rest


def _rest(tree: Tree, numbers: Sequence[Any]) -> tuple[Any, ...]:
    """A fixed value that has changed in place still equals itself, and may show the change only in its hash."""
    return float_mode(), hash(tree), tree, *map(fingerprint, numbers)
