"""What lets a Tensor change, although no node does: it stands for the latest of a series of values.

A Tensor owns its elements, or is a view of another. Writing through a view gives its base a new value, which is the
old one with a part assigned. Every other view is taken anew from that when it is next read.
"""

from typing import NamedTuple

from regionc.errors import TraceError
from regionc.graph.claims import Claim, Operand
from regionc.graph.dag import Dag
from regionc.graph.node import Result
from regionc.graph.places import Assign, View
from regionc.ir.types import TensorType
from regionc.regions.box import Affine

MAX_NODES = 50_000
"""A graph this large takes no further write. Tracing it takes seconds, and planning it a minute."""
_UNSURE = (
    "this array and a reshape of it are both used after a write to one of them, and only NumPy's choice of a memory "
    "order decides whether the other sees it; call .copy() before the reshape, or np.ascontiguousarray where it is made"
)


class Link(NamedTuple):
    """Ties a view to its base."""

    base: "Cell"
    place: Affine
    """In the flat order of the base's value."""
    seen: Result
    """The value of the base that the view's own was taken from."""
    is_sure: bool = True
    """Otherwise NumPy may have made a copy."""


class Memory(NamedTuple):
    """What NumPy would have made in place of a Tensor, which decides what later calls give views of."""

    strides: tuple[int, ...] | None = None
    """In elements. None is C order."""
    is_sure: bool = True
    """Otherwise the axes may lie in any order."""
    is_writeable: bool = True
    is_scalar: bool = False


FRESH = Memory()


class Cell:
    __slots__ = ("_graph", "_is_spoilt", "_link", "_memory", "_value")

    def __init__(self, graph: Dag, value: Result, memory: Memory = FRESH, link: Link | None = None) -> None:
        self._graph = graph
        self._value = value
        self._memory = memory
        self._link = link
        self._is_spoilt = False
        """Whether a write may or may not have reached it."""

    @property
    def _type(self) -> TensorType:
        return self._value.type

    @property
    def _result(self) -> Result:
        """Its present value."""
        if self._is_spoilt:
            raise self._unsure()
        if (link := self._link) and (base := link.base._result) != link.seen:
            if not link.is_sure:
                raise self._unsure()
            self._claim_place(link)
            self._value = self._graph._derive(View(self._type.shape, link.place), base)
            self._link = link._replace(seen=base)
        return self._value

    def _unsure(self) -> TraceError:
        return TraceError(f"{self._type}: {_UNSURE}" if self._type.is_named else _UNSURE)

    def _holds(self, value: Result) -> bool:
        """Whether that is still its value. Asking adds no node."""
        link = self._link
        return self._value == value and not self._is_spoilt and (not link or link.base._holds(link.seen))

    def _write(self, value: Result) -> None:
        """Give it a new value of the same type."""
        if not self._memory.is_writeable:
            raise TraceError("the array is a read-only view, as in NumPy; write to a copy of it")
        if value == self._result:
            return
        if len(self._graph._dag) > MAX_NODES:
            raise TraceError(
                f"loops are unrolled, and this one has passed the budget of {MAX_NODES:,} ops; "
                "work on whole rows and not on single elements, or keep the outer loop outside the jitted function"
            )
        self._graph._has_writes = True
        if link := self._link:
            self._link = self._written_through(link, value)
        self._value = value

    def _written_through(self, link: Link, value: Result) -> Link | None:
        if link.is_sure:
            self._claim_place(link)
            link.base._write(self._graph._derive(Assign(link.place), link.base._result, value))
            return link._replace(seen=link.base._result)
        link.base._spoil()
        return None

    def _spoil(self) -> None:
        if self._link:
            self._link.base._spoil()
        else:
            self._is_spoilt = True

    def _claim_place(self, link: Link) -> None:
        """So that verification compares the place with the ops that made the view."""
        if self._value.node.op.is_view:
            meaning = View(self._type.shape, link.place).reference
            claim = Claim("a view", meaning, [Operand(link.seen)], {}, (link.seen,), (self._value,), is_of_a_write=True)
            self._graph._claims.append(claim)
