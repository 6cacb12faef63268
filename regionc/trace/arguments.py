"""The arguments of one call, taken apart, and the keys by which its trace is found."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from regionc.errors import TraceError
from regionc.host.float_mode import float_mode
from regionc.ir.types import DType, Shape
from regionc.trace.fixed import fingerprint
from regionc.trace.known import is_traced
from regionc.trace.trees import LEAF, Tree, flatten, leaf_names, rebuild

_header = attrgetter("shape", "dtype", "strides")


class Arguments(NamedTuple):
    tree: Tree
    arrays: list[Any]
    """For tracing alone, a `TensorType` may stand for one."""
    numbers: Sequence[Any]
    torch_positions: tuple[int, ...] = ()
    """Those have their own trace, as it may warn."""
    swapped: tuple[tuple[int, DType], ...] = ()
    """The positions of the arrays that are only the bits of another byte order, each with that dtype."""

    @property
    def site(self) -> Hashable:
        """Equal for calls that differ only in their numbers and elements. For plain arrays alone, their headers."""
        key: Hashable = tuple(map(_header, self.arrays))
        positional, keywords = self.tree.children
        if keywords.children or positional.children.count(LEAF) < len(positional.children):
            key = self.tree, key
        if self.torch_positions or self.swapped:
            key = self.torch_positions, self.swapped, key
        if mode := float_mode():  # constants are rounded in the mode of the trace
            key = mode, key
        return key

    @property
    def key(self) -> Hashable:
        """Equal for calls that differ only in their elements."""
        return (self.site, *map(fingerprint, self.numbers)) if self.numbers else self.site

    @property
    def shapes(self) -> list[Shape]:
        return [array.shape for array in self.arrays]

    def rebuilt(self, leaves: Iterable[Any]) -> Any:
        """The positional arguments and the keywords, with these in place of the arrays."""
        return rebuild(self.tree, iter(leaves), iter(self.numbers))

    def names(self, positional_names: Sequence[str]) -> Iterator[str]:
        """One for each array."""
        positional, keywords = self.tree.children
        for k, child in enumerate(positional.children):
            yield from leaf_names(child, positional_names[k] if k < len(positional_names) else f"x{k}")
        for name, child in zip(keywords.keys or (), keywords.children, strict=True):
            yield from leaf_names(child, name)


def flattened(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """Its arrays are still as the caller gave them."""
    leaves: list[Any] = []
    numbers: list[Any] = []
    try:
        tree = flatten((args, kwargs), leaves, numbers)
    except RecursionError:
        raise TraceError("an argument contains itself, or is nested too deeply to be searched for arrays") from None
    return Arguments(tree, leaves, numbers)


class Containers:
    """The lists and dicts among some arguments, as they are now. They are copies, so the caller sees no store."""

    def __init__(self, arguments: Iterable[Any]) -> None:
        self._before = [(container, _items(container)) for container in _containers(arguments)]

    def refuse_stores(self) -> None:
        for container, before in self._before:
            if _has_stores(container, before):
                raise TraceError(
                    f"the function stores into an argument that is a {type(container).__name__}, which the caller "
                    "would not see; return a new one, or write into its arrays, as in params[k][...] = new"
                )


def _containers(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _containers(tuple.__iter__(value))
        elif isinstance(value, list | dict):
            yield value
            yield from _containers(_items(value).values())


def _items(container: Any) -> dict[Any, Any]:
    """As they are stored, whatever a subclass makes of them."""
    return dict(dict.items(container) if isinstance(container, dict) else enumerate(list.__iter__(container)))


def _has_stores(container: Any, before: dict[Any, Any]) -> bool:
    """Taking items out is none, and neither is a default that a lookup leaves behind."""
    now = _items(container)
    if isinstance(container, list):
        remaining = map(id, before.values())
        return not all(id(item) in remaining for item in now.values())
    stored = [key for key, item in now.items() if key not in before or before[key] is not item]
    return any(key in before or is_traced(now[key]) or not isinstance(container, defaultdict) for key in stored)
