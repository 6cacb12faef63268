"""Separating nested arguments and results into their arrays and a hashable rest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import RegioncError, TraceError
from regionc.graph.tensor import Tensor


class Tree(NamedTuple):
    """A container's type and children, with a dict's keys in `fixed`; or a plain value in `fixed`."""

    kind: type | None
    children: tuple["Tree", ...] = ()
    fixed: Any = None


LEAF = Tree(None)


def flatten(value: Any, leaves: list[Any]) -> Tree:
    """Append the arrays and Tensors in `value` to `leaves`."""
    kind = type(value)
    if isinstance(value, np.ndarray | Tensor) or hasattr(kind, "__dlpack__"):
        leaves.append(value)
        return LEAF
    if isinstance(value, tuple | list):
        return Tree(kind, tuple([flatten(item, leaves) for item in value]))
    if isinstance(value, dict):
        return Tree(dict, tuple([flatten(item, leaves) for item in value.values()]), tuple(value))
    if kind is slice:  # hashable only from Python 3.12
        return Tree(slice, tuple([flatten(part, leaves) for part in (value.start, value.stop, value.step)]))
    if isinstance(value, float | complex | np.inexact):  # by their bits, as 0.0 == -0.0 and NaN != NaN
        return Tree(kind, fixed=np.asarray(value).tobytes())
    if kind.__hash__ is None:
        raise TraceError(f"a value that is no array is fixed in the trace and must be hashable, got a {kind.__name__}")
    return Tree(kind, fixed=value)


def rebuild(tree: Tree, leaves: Iterator[Any]) -> Any:
    """The inverse of `flatten`, with other leaves."""
    kind: Any = tree.kind
    if kind is None:
        return next(leaves)
    children = [rebuild(child, leaves) for child in tree.children]
    if kind is dict:
        return dict(zip(tree.fixed, children, strict=True))
    if kind is slice or hasattr(kind, "_fields"):
        return kind(*children)
    if issubclass(kind, float | complex | np.inexact):
        return kind(np.frombuffer(tree.fixed, kind)[0])
    return kind(children) if issubclass(kind, tuple | list) else tree.fixed


def matching(tree: Tree, out: Any) -> list[Any]:
    """The parts of `out` that stand where the tree has leaves. A dict is matched by its keys."""
    if tree.kind is None:
        return [out]
    if not any(leaf_names(tree, "y")):
        return []
    keys = tree.fixed if tree.kind is dict else range(len(tree.children))
    fits = isinstance(out, dict) and set(out) == set(keys) if tree.kind is dict else isinstance(out, tuple | list)
    if not fits or len(out) != len(keys):
        expected = f"a dict with the keys {list(keys)}" if tree.kind is dict else f"a tuple of {len(keys)}"
        raise RegioncError(f"out must be nested as the results are: expected {expected}")
    return [leaf for key, child in zip(keys, tree.children, strict=True) for leaf in matching(child, out[key])]


def leaf_names(tree: Tree, stem: str) -> Iterator[str]:
    if tree.kind is None:
        yield stem
    for k, child in enumerate(tree.children):
        yield from leaf_names(child, f"{stem}_{tree.fixed[k]}" if tree.kind is dict else f"{stem}{k}")
