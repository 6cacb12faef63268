"""A call of a jitted function with Dask or Zarr arrays. It is traced at their full size, and runs nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from regionc.errors import TraceError, import_extra
from regionc.graph.foreign import is_lazy, lazy_limit
from regionc.graph.snapshots import snapshot
from regionc.ir.types import TensorType
from regionc.trace.arguments import Arguments
from regionc.trace.tracing import Tracer
from regionc.trace.trees import rebuild
from regionc.trace.varying import present

if TYPE_CHECKING:
    from regionc.lazy.plan import LazyPlan

_QUICK_TRIAL_BYTES = 1 << 30


class LazyCall(NamedTuple):
    plan: "LazyPlan"
    returned: Any
    """What the function returns, with a Dask array for each array."""


@contextmanager
def tracing_lazily() -> Iterator[None]:
    import_extra("dask.array", "dask")
    from regionc.lazy.division import SIZES_A_TASK
    from regionc.lazy.plan import configured_size

    token = lazy_limit.set(max(_QUICK_TRIAL_BYTES, SIZES_A_TASK * configured_size()))
    try:
        yield
    finally:
        lazy_limit.reset(token)


def lazy_call(
    tracer: Tracer, leaves: Sequence[Any], arguments: Arguments, backend: str, threads: int | None, chunks: Any
) -> LazyCall:
    """`leaves` are the arrays as they were given."""
    types = [TensorType(x.shape, x.dtype) for x in arguments.arrays]
    with tracing_lazily():
        graph, ends, numbers = tracer(arguments._replace(arrays=types))
    from regionc.lazy.plan import LazyPlan

    ends.byte_orders.check_arguments(leaves)
    for name in ends.changes:
        raise TraceError(
            f"the function changes its argument {name!r}, but a call with lazy arrays runs nothing and changes "
            f"nothing; change a copy, as in {name} = {name}.copy(), and return it"
        )
    given = list(zip(ends.inputs, leaves, arguments.arrays, strict=True))
    lazy = {name: leaf for name, leaf, _ in given if is_lazy(leaf)}
    in_memory = {name: snapshot(array, array.dtype) for name, _, array in given if name not in lazy}
    plan = LazyPlan(graph, lazy, in_memory, chunks, backend, threads or 1)
    results = (plan._arrays[name] for name in ends.outputs)
    return LazyCall(plan, rebuild(ends.result, results, map(present, numbers)))
