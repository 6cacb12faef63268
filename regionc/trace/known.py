"""Arrays that depend on no input. They are ndarrays, but a Tensor can index them or be written into them.

Such a write *promotes* the memory: from then on, every array over it stands for a view of one Tensor.
"""

import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import TraceError
from regionc.graph.arguments import instances_in, mapped
from regionc.graph.calls import StandIn, split_out
from regionc.graph.cell import Cell, Link, Memory
from regionc.graph.dispatch import changes_first_argument
from regionc.graph.graph import Graph
from regionc.graph.methods import ArrayMethods
from regionc.graph.node import Result
from regionc.graph.places import View
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, TensorType, dense_layout
from regionc.regions.box import Affine


class _Scope(NamedTuple):
    graph: Graph
    stores: "weakref.WeakValueDictionary[int, _Store]"
    """By the address of the object that owns the memory."""


_scope: ContextVar[_Scope | None] = ContextVar("known_arrays", default=None)


@contextmanager
def known_arrays(graph: Graph) -> Iterator[None]:
    token = _scope.set(_Scope(graph, weakref.WeakValueDictionary()))
    try:
        yield
    finally:
        _scope.reset(token)


def has_known_arrays() -> bool:
    """Otherwise a Known is left over from a trace that has ended."""
    return _scope.get() is not None


class _Store:
    """One block of memory, and the arrays over it."""

    def __init__(self, owner: Any, graph: Graph, *, is_new: bool) -> None:
        self.owner, self.graph = owner, graph
        self.is_new = is_new and isinstance(owner, np.ndarray)
        """Whether the traced function made it. Nobody else can see a write to it then."""
        self.arrays: list[weakref.ref[Known]] = []
        self.tables: weakref.WeakSet[_Table] = weakref.WeakSet()
        """The bases of the Tensors that are views of it. They see only the writes that are traced."""

    def promote(self) -> None:
        order = np.argsort([-stride for stride in self.owner.strides], kind="stable")
        base = Tensor(self.graph, self.graph.constant(_compact(self.owner.transpose(order)))._result)
        for reference in self.arrays:
            if (array := reference()) is not None:
                Promoted.replace(array, base, self.owner.ctypes.data)


def _compact(array: Array) -> Array:
    """One value, broadcast, if that is all it holds."""
    flat = array.reshape(-1)
    if flat.dtype.hasobject or not flat.size:
        return array
    bits = flat.view(np.uint8).reshape(flat.size, -1)
    is_uniform = not bits.any() or np.array_equal(bits[1:].reshape(-1), bits[:-1].reshape(-1))
    return np.broadcast_to(flat[:1].reshape(()), array.shape) if is_uniform else array


def _owner_of(array: Any) -> Any:
    base = np.ndarray.__getattribute__(array, "base") if isinstance(array, Known) else getattr(array, "base", None)
    return array if base is None else _owner_of(base)


def _store_of(array: Array, scope: _Scope, *, is_new: bool) -> _Store:
    owner = _owner_of(array)
    return scope.stores.setdefault(id(owner), _Store(owner, scope.graph, is_new=is_new))


def known(value: Any, *, is_new: bool = False) -> Any:
    """With each plain array as a Known. `is_new` says that those over memory not seen yet were just made."""

    def wrapped(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or (scope := _scope.get()) is None:
            return leaf
        _alive = _store_of(leaf, scope, is_new=is_new)
        return leaf.view(Known)

    return mapped(wrapped, value)


def resolved(value: Any) -> Any:
    """With a plain array for each Known, and the Tensor for each that has been promoted."""
    return mapped(lambda leaf: leaf._resolved() if isinstance(leaf, Known) else leaf, value)


def is_traced(value: Any) -> bool:
    return next(instances_in([value], ArrayMethods | Promoted), None) is not None


def call_with_known(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call it on plain arrays and Tensors, and make the arrays that it returns Known."""
    operands = [args, *kwargs.values()]
    if is_traced(operands) or any(map(_has_traced_views, instances_in(operands, Known))):
        _before_writes(_written_by(function, args, kwargs), operands)
    given = known([args, *kwargs.values()])  # memory that an argument brings in is not new
    originals: dict[int, Any] = {}

    def resolve(leaf: Any) -> Any:
        originals[id(plain := resolved(leaf))] = leaf
        return plain

    args, *values = mapped(resolve, given)
    if function is operator.getitem and isinstance(args[0], np.ndarray) and is_traced(args[1]):
        args = _table(args[0], originals.get(id(args[0]))), args[1]
    returned = function(*args, **dict(zip(kwargs, values, strict=True)))
    return mapped(lambda leaf: originals[id(leaf)] if id(leaf) in originals else known(leaf, is_new=True), returned)


def _has_traced_views(array: "Known") -> bool:
    return bool(array._store and array._store.tables)


def _before_writes(targets: Sequence[Any], operands: Sequence[Any]) -> None:
    """Promote the targets, if what is written is traced or a Tensor has to see it."""
    for target in targets:
        if isinstance(target, Known) and (_has_traced_views(target) or is_traced(operands)):
            target._promote()


class _Table(Cell):
    """The base of the row of a Known at an index that is data. A write to that row promotes the Known."""

    __slots__ = ("__weakref__", "_array")

    def __init__(self, constant: Tensor, array: "Known") -> None:
        super().__init__(constant._graph, constant._result)
        self._array = array
        if array._store:
            array._store.tables.add(self)

    @property
    def _result(self) -> Result:
        return self._array._tensor._result if isinstance(self._array, Promoted) else self._value

    def _holds(self, value: Result) -> bool:
        return self._array._tensor._holds(value) if isinstance(self._array, Promoted) else self._value == value

    def _write(self, value: Result) -> None:
        self._array._promote()
        self._array._resolved()._write(value)


def _table(plain: Array, array: Any) -> Tensor:
    constant = _graph().constant(plain)
    if not isinstance(array, Known):
        return constant
    link = Link(_Table(constant, array), dense_layout(constant.shape), constant._result)
    return Tensor(constant._graph, constant._result, link=link)


def _written_by(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    _, out = split_out(function, args, dict(kwargs))
    targets = list(out) if isinstance(out, tuple) else [out]
    return [*targets, *args[:1]] if changes_first_argument(function) else targets


def _graph() -> Graph:
    if (scope := _scope.get()) is None:
        raise TraceError("this array was made in a trace that has ended; make it anew in each call")
    return scope.graph


class Known(np.ndarray[Any, Any], StandIn):
    """Whatever is done with it is done with a plain array over the same memory."""

    _precedence = 1
    _store: _Store | None

    def __array_finalize__(self, original: Any) -> None:
        scope, is_view = _scope.get(), np.ndarray.__getattribute__(self, "base") is not None
        self._store = _store_of(self._resolved(), scope, is_new=False) if scope and is_view else None
        if self._store:
            self._store.arrays.append(weakref.ref(self))

    def _resolved(self) -> Any:
        return np.ndarray.view(self, np.ndarray)

    def _promote(self) -> None:
        if not (self._store and self._store.is_new and self._store.graph is _graph()):
            raise TraceError(
                "a traced value is written into an array from outside the function, which later calls would not "
                "change; pass that array in as an argument, or write to a copy of it"
            )
        self._store.promote()

    def _takes_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call_with_known(function, *args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            return super().__getattribute__(name)
        if name == "flat" and not isinstance(self, Promoted):
            return _Flat(self)
        if name == "base" and not isinstance(self, Promoted):
            owner = _owner_of(self)
            is_whole = getattr(owner, "__array_interface__", None) == self.__array_interface__
            return None if is_whole else known(owner)
        if callable(getattr(np.ndarray, name)):
            return partial(_call_method, name, self)
        return known(getattr(self._resolved(), name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("real", "imag", "flat") and not (name == "shape" and isinstance(self, Promoted)):
            super().__setattr__(name, value)
            return
        _before_writes([self], [value])
        setattr(self._resolved(), name, resolved(value))

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return call_with_known(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call_with_known(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return call_with_known(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call_with_known(operator.setitem, self, key, value)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return known(deepcopy(self._resolved(), memo), is_new=True)

    def __repr__(self) -> str:
        return repr(self._resolved())

    def __str__(self) -> str:
        return str(self._resolved())


class _Flat:
    """NumPy's own iterator would go on reading the memory that promotion gives up."""

    def __init__(self, array: Known) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key] if is_traced(key) else known(self._present()[resolved(key)], is_new=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        _before_writes([self._array], [key, value])
        self._present()[resolved(key)] = resolved(value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._array._resolved().ravel(), dtype)

    def __eq__(self, other: object) -> Any:
        return self._array.ravel() == other

    __hash__ = object.__hash__

    def copy(self) -> Any:
        return self._array.flatten()

    def _present(self) -> Any:
        return self._array._resolved().flat


def _call_method(name: str, array: Known, /, *args: Any, **kwargs: Any) -> Any:
    def method(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(receiver, np.ndarray) and is_traced([args, *kwargs.values()]):
            receiver = _graph().constant(receiver)
        return getattr(receiver, name)(*args, **kwargs)

    if name in ("fill", "put", "sort", "partition"):
        _before_writes([array], [args, *kwargs.values()])
    return call_with_known(method, array, *args, **kwargs)


def _refuse(*args: Any) -> Any:
    raise TraceError("an array that holds traced values was given to a function that cannot be traced")


def guarded(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled code may trust what Python has checked of a shape, which a promoted array's own memory does not have."""

    @wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        if list(instances_in([args, *kwargs.values()], Promoted)):
            _refuse()
        return compiled(*args, **kwargs)

    return call


class _Stale:
    """What code finds that reads a promoted array's own memory."""

    __float__ = __int__ = __complex__ = __bool__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


def _forwarded(operation: Callable[[Any], Any]) -> Any:
    return lambda array: operation(array._resolved())


class Promoted(Known):
    """Whatever is done with it is done with a Tensor."""

    _base: Tensor
    _view_type: TensorType
    _place: Affine | None
    _is_writeable: bool

    @staticmethod
    def replace(array: Any, base: Tensor, address: int) -> None:
        """`base` has the elements that lie from `address` on."""
        plain = array._resolved()
        offset, *strides = (step / plain.itemsize for step in (plain.ctypes.data - address, *plain.strides))
        is_whole = all(step.is_integer() for step in (offset, *strides))
        array._place = Affine(int(offset), tuple(map(int, strides))) if is_whole else None
        array._base, array._view_type, array._is_writeable = base, TensorType.of(plain), plain.flags.writeable
        array.__class__ = Promoted
        # Compiled code reads an ndarray without asking. It must fail, and not get the values from before.
        array.__setstate__((1, (), np.dtype(object), False, [_Stale()]))

    @cached_property
    def _tensor(self) -> Tensor:
        base, place, shape = self._base, self._place, self._view_type.shape
        if place is None:
            raise TraceError("a traced value was written under this view of another dtype; take the view afterwards")
        if self._view_type.dtype != base.dtype:
            base = base.reshape(-1).view(self._view_type.dtype)
        if (shape, place) == (base.shape, dense_layout(shape)) and self._is_writeable:
            return base
        value = base._graph._derive(View(shape, place), base._result)
        memory = Memory(place.strides, is_writeable=self._is_writeable)
        return Tensor(base._graph, value, memory, Link(base, place, base._result))

    def _resolved(self) -> Tensor:
        return self._tensor

    def _promote(self) -> None:
        pass

    def __array_finalize__(self, original: Any) -> None:
        _refuse()  # only NumPy's own code makes a view of it, and that is one of the stale memory

    __reduce_ex__ = __reduce__ = __bytes__ = _refuse
    __len__, __bool__, __index__ = _forwarded(len), _forwarded(bool), _forwarded(operator.index)
    __int__, __float__, __complex__ = _forwarded(int), _forwarded(float), _forwarded(complex)
