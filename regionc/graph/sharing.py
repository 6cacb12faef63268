"""For each NumPy function: whether its result is a view, and otherwise in what order its axes lie in memory.

Later reshapes depend on the order. For a function that is not listed it counts as unknown, which is always safe.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regionc.regions.extent import Extent


class Sharing(Enum):
    VIEW = auto()
    """Unless it takes a reshape that the strides do not allow."""
    READ_ONLY_VIEW = auto()
    FLAT_VIEW = auto()
    """A view if that is contiguous."""
    RECAST = auto()
    """A view with another dtype."""
    ITSELF = auto()
    """The operand, if its dtype stays. Otherwise a copy in its order."""
    SAME_ORDER = auto()
    """That of the first operand."""
    ITERATION_ORDER = auto()
    """That in which NumPy walks all the operands together."""
    C_ORDER = auto()
    F_ORDER = auto()
    C_ORDER_FROM_C = auto()
    """C order if every operand has it, and otherwise unknown."""
    UNKNOWN = auto()


def _of_indexing(a: Any, key: Any) -> Sharing:
    items = key if isinstance(key, tuple) else (key,)
    integers = [isinstance(item, int | np.integer | Extent) and not isinstance(item, bool) for item in items]
    ranges = [item is None or item is Ellipsis or isinstance(item, slice) for item in items]
    if all(integers) and len(items) == a.ndim:
        return Sharing.C_ORDER_FROM_C  # a scalar
    if sum(integers) + sum(ranges) == len(items):
        return Sharing.VIEW
    are_arrays_first = ranges == sorted(ranges)
    return Sharing.C_ORDER_FROM_C if are_arrays_first else Sharing.UNKNOWN


def _of_order(order: Any) -> Sharing:
    named = {"K": Sharing.SAME_ORDER, "C": Sharing.C_ORDER, "F": Sharing.F_ORDER}
    return named.get(str(order or "K").upper(), Sharing.C_ORDER_FROM_C)


def _of_reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Sharing:
    return Sharing.UNKNOWN if copy else Sharing.VIEW


def _of_astype(x: Any, dtype: Any, *, copy: bool = True) -> Sharing:
    return Sharing.SAME_ORDER if copy else Sharing.ITSELF


def _of_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Sharing:
    return Sharing.C_ORDER_FROM_C if shape is not None and order == "K" else _of_order(order)


def _of_einsum(*operands: Any, **options: Any) -> Sharing:
    """One operand, of which no axis is summed, gives a view."""
    if len(operands) != 2 or not isinstance(operands[0], str):
        return Sharing.UNKNOWN
    given, arrow, kept = operands[0].replace("...", "").replace(" ", "").partition("->")
    sums = set(given) != set(kept) if arrow else len(set(given)) < len(given)
    return Sharing.UNKNOWN if sums else Sharing.VIEW


def _listed(rule: Sharing, names: str) -> dict[Callable[..., Any], Sharing]:
    return {operator.attrgetter(name)(np): rule for name in names.split()}


_RULES: dict[Callable[..., Any], Sharing | Callable[..., Sharing]] = {
    **_listed(Sharing.VIEW, "transpose swapaxes moveaxis rollaxis matrix_transpose linalg.matrix_transpose"),
    **_listed(Sharing.VIEW, "flipud fliplr rot90 squeeze expand_dims atleast_1d atleast_2d atleast_3d"),
    **_listed(Sharing.VIEW, "ix_ split array_split hsplit vsplit dsplit unstack broadcast_arrays"),
    **_listed(Sharing.READ_ONLY_VIEW, "diagonal linalg.diagonal broadcast_to"),
    **_listed(Sharing.ITERATION_ORDER, "where clip angle"),
    **_listed(Sharing.C_ORDER, "take repeat resize outer"),
    **_listed(Sharing.C_ORDER_FROM_C, "concatenate stack hstack vstack append pad roll round around triu tril"),
    **_listed(Sharing.C_ORDER_FROM_C, "sum prod mean min max amin amax any all var std matmul dot"),
    **_listed(Sharing.C_ORDER, "meshgrid diagflat vander choose"),
    **_listed(Sharing.C_ORDER_FROM_C, "nansum nanprod nanmean nanmin nanmax nanvar nanstd ptp count_nonzero average"),
    **_listed(Sharing.C_ORDER_FROM_C, "gradient linalg.norm insert select isclose isin sinc polyval fft.fftshift"),
    **dict.fromkeys([np.zeros_like, np.ones_like, np.empty_like], _of_like),
    np.full_like: lambda a, fill_value, *args, **options: _of_like(a, *args, **options),
    sliding_window_view: Sharing.READ_ONLY_VIEW,
    np.diag: lambda v, k=0: Sharing.READ_ONLY_VIEW if v.ndim == 2 else Sharing.C_ORDER,
    np.diff: lambda a, n=1, *args, **options: Sharing.C_ORDER_FROM_C if n else Sharing.ITSELF,
    np.linalg.matrix_power: lambda a, n: Sharing.ITSELF if n == 1 else Sharing.C_ORDER_FROM_C,
    np.real: lambda val: Sharing.RECAST if val.dtype.kind == "c" else Sharing.ITSELF,
    np.imag: lambda val: Sharing.RECAST if val.dtype.kind == "c" else Sharing.SAME_ORDER,
    np.ndarray.view: lambda x, dtype=None: Sharing.VIEW if dtype is None else Sharing.RECAST,
    np.ndarray.byteswap: lambda x, inplace=False: Sharing.ITSELF if inplace else Sharing.C_ORDER_FROM_C,
    np.flip: lambda m, axis=None: Sharing.VIEW if m.ndim else Sharing.C_ORDER_FROM_C,
    np.ravel: Sharing.FLAT_VIEW,
    operator.getitem: _of_indexing,
    np.reshape: _of_reshape,
    np.astype: _of_astype,
    np.einsum: _of_einsum,
    np.copy: lambda a, order="K", subok=False: _of_order(order),
    np.nan_to_num: lambda x, copy=True, *args, **options: Sharing.SAME_ORDER if copy else Sharing.ITSELF,
}


NEVER_SCALARS = frozenset({np.copy, np.where, np.zeros_like, np.ones_like, np.empty_like, np.full_like})
"""Their results of rank 0 are arrays, which can be changed in place."""


def sharing_of(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sharing:
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    rule = _RULES.get(function, Sharing.ITERATION_ORDER if is_elementwise else Sharing.UNKNOWN)
    return rule if isinstance(rule, Sharing) else rule(*args, **kwargs)
