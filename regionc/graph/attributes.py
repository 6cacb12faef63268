"""What a Tensor gives for `flat`, `flags` and `strides`."""

from collections.abc import Iterator
from typing import Any, NoReturn

import attrs

from regionc.errors import TraceError
from regionc.graph.cell import Cell
from regionc.graph.orders import is_contiguous, strides_of


@attrs.frozen(eq=False)
class Flat:
    """The elements in C order, as `ndarray.flat` has them."""

    base: Any

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.base.flatten()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        elements = self.base.flatten()
        elements[key] = value
        self.base[...] = elements.reshape(self.base.shape)

    def copy(self) -> Any:
        return self.base.flatten()


class Flags:
    """Those that NumPy's array would have. They cannot be set."""

    _cell: Cell

    def __init__(self, cell: Cell) -> None:
        object.__setattr__(self, "_cell", cell)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise TraceError(f"the flag {name} of a traced array cannot be set; set it on the result, outside the function")

    __setitem__ = __setattr__

    @property
    def c_contiguous(self) -> bool:
        return is_contiguous(_with_known_layout(self._cell), "C")

    @property
    def f_contiguous(self) -> bool:
        return is_contiguous(_with_known_layout(self._cell), "F")

    @property
    def writeable(self) -> bool:
        return self._cell._memory.is_writeable

    contiguous = c_contiguous

    def __getitem__(self, name: str) -> bool:
        return bool(getattr(self, {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(name, name.lower())))


def byte_strides(cell: Cell) -> tuple[int, ...]:
    return tuple(stride * cell._type.dtype.itemsize for stride in strides_of(_with_known_layout(cell)))


def _with_known_layout(cell: Cell) -> Cell:
    if not cell._memory.is_sure:
        raise TraceError("only NumPy knows how it would lay this array out; call .copy() on it first")
    return cell
