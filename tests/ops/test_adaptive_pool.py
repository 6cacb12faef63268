from functools import partial
from math import ceil

import numpy as np
import pytest

import regionc as rc
from regionc.ops import adaptive_average_pool
from tests.support import assert_close, assert_equal, check, graph_of, named_graph, noise


def by_definition(x, size):
    """Each bin of the last axes, as torch's documentation and AdaptivePooling.h give them."""
    extents = x.shape[-len(size) :]
    size = [n if o is None else o for n, o in zip(extents, size, strict=True)]
    result = np.empty((*x.shape[: -len(size)], *size))
    for at in np.ndindex(*size):
        box = [slice(i * n // o, ceil((i + 1) * n / o)) for i, n, o in zip(at, extents, size, strict=True)]
        result[..., *at] = x[..., *box].mean(tuple(range(-len(size), 0)), dtype="f8")
    return result.astype(x.dtype) if x.dtype.kind == "f" else result


CASES = [
    ((2, 3, 17), (5,)),
    ((3, 4), (11,)),
    ((2, 3, 13, 19), (6, 7)),
    ((2, 3, 12, 20), (4, 5)),
    ((2, 3, 9, 15), (6, 6)),
    ((1, 2, 7, 9), (1, 1)),
    ((1, 2, 5, 37), (None, 3)),
    ((1, 2, 3, 29), (8, 4)),
    ((2, 41, 67), (2, 3)),
    ((1, 2, 1, 1), (3, 2)),
    ((1, 2, 4, 5), (4, None)),
    ((1, 2, 5, 7, 11), (3, 9, 4)),
]


@pytest.mark.parametrize(("shape", "size"), CASES)
def test_bins(shape, size):
    x, pool = noise(*shape), partial(adaptive_average_pool, size=size)
    check(pool, x, expected=by_definition(x, size), same=assert_close)
    assert rc.verify(graph_of(pool, x))


def test_the_definition_is_torchs():
    torch = pytest.importorskip("torch")
    for shape, size in CASES:
        x, pool = noise(*shape), getattr(torch.nn.functional, f"adaptive_avg_pool{len(size)}d")
        assert_close(by_definition(x, size), pool(torch.from_numpy(x), size).numpy())


@pytest.mark.parametrize(("dtype", "size"), [("f2", (4, 3)), ("f8", (4, 3)), ("u1", (4, 3)), ("i4", (1, 1))])
def test_dtypes(dtype, size):
    x = noise(1, 2, 9, 31, dtype=dtype)
    result, exact = adaptive_average_pool(x, size), by_definition(x, size)
    assert result.dtype == dtype
    if result.dtype.kind == "f":
        assert_close(result, exact)
    else:
        assert np.abs(result - exact).max() <= 0.5


def test_one_number_is_for_every_spatial_axis_in_either_layout():
    x = noise(2, 3, 7, 8)
    assert_close(adaptive_average_pool(x, 3), by_definition(x, (3, 3)))
    assert_close(adaptive_average_pool(x[0, 0], 3), by_definition(x[0, 0], (3,)))
    last = partial(adaptive_average_pool, size=3, layout="NHWC")
    assert_close(last(x.transpose(0, 2, 3, 1)), by_definition(x, (3, 3)).transpose(0, 2, 3, 1))
    assert rc.verify(graph_of(last, x))


@pytest.mark.parametrize("extent", [7, 37])
def test_what_is_not_finite_stays_in_its_bins(extent):
    x = np.where(np.eye(extent), np.where(np.arange(extent) % 2, np.inf, np.nan), 1).astype("f4")
    check(partial(adaptive_average_pool, size=(5,)), x, expected=by_definition(x, (5,)), same=assert_equal)


def test_nothing_to_pool():
    assert adaptive_average_pool(noise(0, 3, 7), 2).shape == (0, 3, 2)
    assert adaptive_average_pool(noise(2, 3, 7, 5), (0, 2)).shape == (2, 3, 0, 2)


@pytest.mark.parametrize("size", [(1, 1), (3, 2)])
def test_named_axes(size):
    plan = rc.compile(named_graph(partial(adaptive_average_pool, size=size), ("n", 2, "h", "w")))
    for x in noise(1, 2, 7, 5), noise(3, 2, 6, 4), noise(2, 2, *size):
        assert_close(plan.run({"x0": x})["y0"], by_definition(x, size))


@pytest.mark.parametrize(
    ("x", "size", "message"),
    [
        (noise(1, 2, 0, 4), 2, "at least one element along each pooled axis"),
        (noise(2, 4), (1, 1, 1), "at least one size and at most 2"),
        (noise(1, 2, 4), (), "at least one size and at most 3"),
        (noise(1, 2, 4), -1, "size must not be negative"),
        (noise(1, 2, 4), 2**40, "bins; the limit is"),
        (noise(1, 2, 4), 1.5, "size must be an integer"),
        (noise(1, 2, 4, dtype="bool"), 3, "got bool"),
    ],
)
def test_refusals(x, size, message):
    with pytest.raises(rc.RegioncError, match=message):
        adaptive_average_pool(x, size)
