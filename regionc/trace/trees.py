"""Separating nested arguments and results into their arrays and a hashable rest."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import RegioncError, TraceError
from regionc.graph.calls import NumberStandIn, StandIn
from regionc.graph.foreign import is_lazy
from regionc.graph.tensor import Tensor
from regionc.trace.fixed import ATOMS, NUMBER_TYPES, Fixed, is_hashable


class Tree(NamedTuple):
    """A container's type and children, or a plain value. Equal trees stand for interchangeable values."""

    kind: type | None
    children: tuple["Tree", ...] = ()
    keys: tuple[Any, ...] | None = None
    """A dict's."""
    fixed: Any = None
    """A plain value, or what a container has beside its children."""


LEAF = Tree(None)
_NUMBERS = {kind: Tree(kind) for kind in NUMBER_TYPES}
"""Each stands for any number of its type."""
_MANY = 4


class _Attributes(NamedTuple):
    """Those of a container whose type is a subclass."""

    values: dict[str, Any]
    aliases: dict[str, int]
    """Attributes that are also items, with their positions."""
    are_items: bool
    """Whether it is a dict that serves as its own `__dict__`."""


def are_plain_arrays(values: Iterable[Any]) -> bool:
    """Found with no call for each."""
    return set(map(type, values)) == {np.ndarray}


def flatten(value: Any, leaves: list[Any], numbers: list[Any]) -> Tree:
    """Append the arrays and Tensors in `value` to `leaves`, and its numbers to `numbers`."""
    kind = type(value)
    if kind is np.ndarray:
        leaves.append(value)
        return LEAF
    if kind in _NUMBERS:
        numbers.append(value)
        return _NUMBERS[kind]
    if kind in ATOMS:
        return Tree(kind, fixed=value)
    if kind is tuple or kind is list:
        if len(value) > _MANY and are_plain_arrays(value):
            leaves += value
            return Tree(kind, (LEAF,) * len(value))
        return Tree(kind, tuple([flatten(item, leaves, numbers) for item in value]))
    if kind is dict:
        return _flatten_dict(value, leaves, numbers)
    if issubclass(kind, NumberStandIn):
        numbers.append(value)
        return _NUMBERS[value.__class__]
    if kind is Tensor or hasattr(kind, "__dlpack__") or issubclass(kind, StandIn):
        leaves.append(value)
        return LEAF
    if kind is slice:  # hashable only from Python 3.12
        return Tree(slice, tuple([flatten(part, leaves, numbers) for part in (value.start, value.stop, value.step)]))
    if isinstance(value, (tuple, list, dict)) and not isinstance(value, Enum):
        return _flatten_subclass(value, leaves, numbers)
    if is_lazy(value):
        leaves.append(value)
        return LEAF
    if not is_hashable(value):
        raise TraceError(
            f"a value that is no array is fixed in the trace and must be hashable, got a {kind.__name__}; "
            "arrays are found only in tuples, lists and dicts"
        )
    return Tree(kind, fixed=Fixed(value))


def _flatten_dict(value: dict[Any, Any], leaves: list[Any], numbers: list[Any]) -> Tree:
    keys, children = tuple(value), tuple([flatten(item, leaves, numbers) for item in value.values()])
    for key in keys:
        if type(key) is not str:
            return Tree(dict, children, keys, Fixed(keys))
    return Tree(dict, children, keys)


def _flatten_subclass(value: Any, leaves: list[Any], numbers: list[Any]) -> Tree:
    kind, base = type(value), _base_of(type(value))
    # The items are taken as they are stored, since the subclass will present them in its own way again.
    keys = tuple(base.keys(value)) if isinstance(value, dict) else None
    items = list(base.values(value) if isinstance(value, dict) else base.__iter__(value))
    children = tuple([flatten(item, leaves, numbers) for item in items])
    attributes = _attributes_of(value, items)
    if keys is None and attributes is None:
        return Tree(kind, children)
    return Tree(kind, children, keys, Fixed((keys, attributes and tuple(attributes))))


def _base_of(kind: type) -> Any:
    return next(base for base in (tuple, list, OrderedDict, dict) if issubclass(kind, base))


def _attributes_of(value: Any, items: list[Any]) -> _Attributes | None:
    if getattr(value, "__dict__", None) is value:
        return _Attributes({}, {}, are_items=True)
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
    named = {**(in_dict or {}), **in_slots}
    if isinstance(value, defaultdict):
        named["default_factory"] = value.default_factory
    if not named:
        return None
    positions = {id(item): k for k, item in enumerate(items)}
    aliases = {name: positions[id(item)] for name, item in named.items() if id(item) in positions}
    return _Attributes({name: item for name, item in named.items() if name not in aliases}, aliases, are_items=False)


def rebuild(tree: Tree, leaves: Iterator[Any], numbers: Iterator[Any]) -> Any:
    """The inverse of `flatten`, with other leaves and numbers."""
    kind: Any = tree.kind
    if kind is None:
        return next(leaves)
    if kind in _NUMBERS:
        return next(numbers)
    if kind in ATOMS:
        return tree.fixed
    children = [rebuild(child, leaves, numbers) for child in tree.children]
    if kind is tuple or kind is list:
        return kind(children)
    if kind is dict:
        return dict(zip(tree.keys or (), children, strict=True))
    if kind is slice:
        return slice(*children)
    if issubclass(kind, tuple | list | dict) and not issubclass(kind, Enum):
        return _rebuild_subclass(kind, tree, children)
    return tree.fixed.value


def _rebuild_subclass(kind: Any, tree: Tree, children: list[Any]) -> Any:
    """Without its constructor, whose parameters are unknown."""
    base = _base_of(kind)
    items = children if tree.keys is None else dict(zip(tree.keys, children, strict=True))
    try:
        value = base.__new__(kind, items)
    except TypeError:  # a type written in C allows no other constructor than its own
        return kind(items)
    if isinstance(items, dict):
        for key, item in items.items():
            base.__setitem__(value, key, item)
    elif base is list:
        list.extend(value, items)
    _, attributes = tree.fixed.value if tree.fixed else (None, None)
    if attributes:
        values, aliases, are_items = attributes
        for name, item in {**values, **{name: children[k] for name, k in aliases.items()}}.items():
            object.__setattr__(value, name, item)
        if are_items:
            object.__setattr__(value, "__dict__", value)
    return value


def matching(tree: Tree, out: Any) -> list[Any]:
    """The parts of `out` that stand where the tree has leaves. A dict is matched by its keys."""
    if tree.kind is None:
        return [out]
    if not any(leaf_names(tree, "y")):
        return []
    keys = tree.keys or range(len(tree.children))
    fits = isinstance(out, dict) and set(out) == set(keys) if tree.keys else isinstance(out, tuple | list)
    if not fits or len(out) != len(keys):
        expected = f"a dict with the keys {list(keys)}" if tree.keys else f"a tuple of {len(keys)}"
        raise RegioncError(f"out must be nested as the results are: expected {expected}")
    return [leaf for key, child in zip(keys, tree.children, strict=True) for leaf in matching(child, out[key])]


def leaf_names(tree: Tree, stem: str) -> Iterator[str]:
    if tree.kind is None:
        yield stem
    for k, child in enumerate(tree.children):
        yield from leaf_names(child, f"{stem}_{tree.keys[k]}" if tree.keys else f"{stem}{k}")
