"""a[mask], where the mask is data."""

import numpy as np
import pytest

import regionc as rc
from tests.support import assert_close, check_in_place, noise, program

X, Y = noise(6, 8), noise(6, 8, seed=1)


@pytest.mark.parametrize(
    "text",
    [
        "x[x > 0] = 0",
        "x[x > 0] = np.sqrt(x[x > 0]) + y[x > 0]",
        "m = y > 0; x[~m] /= 3; x[m] = np.where(x[m] > 1, 1, x[m].clip(0))",
        "m = y > 0; s = x[m]; x += 1; y[...] = 0; y[m] = s",
        "m = x > 0; s = x[m]; m[0] = False; return s.sum()",
        "x[y[:, 0] > 0] = y[0]",
        "m = y[:, 0] > 0; x[m] = x[m] / x[m].max(1, keepdims=True)",
        "m = y[:, 0] > 0; x[m, 2] = x[m, 3] - x[m][:, 4]",
        "m = y[0] > 0; x[:, m] -= x[:, m].mean(0)",
        "m = y[0] > 0; x[1:, m] = y[1:, :1]",
        "z = x.reshape(2, 3, 8); m = y[0] > 0; z[1, :, m] = z[0, :, m] + np.arange(3)",
        "m = y[:, 0] > 0; x[m] = x[m] @ y.T[:, [0, 1, 2, 3, 4, 5, 0, 1]]",
        "i = (y * 2).astype(int) + 1000 * (x > 0); m = x <= 0; x[m] = y[0][i[m]]",
        "s = x[y > 0]; return s.sum(), s.prod(), s.mean(), s.std(ddof=1), s.var(), s.min(), s.max(), s.size",
        "s = x[y > 0] > 1; return s.any(), s.all(), s.sum(), s.mean()",
        "s = x[y[:, 0] > 0]; return s.sum(0), s.mean(), s.max(0, keepdims=True), s.std(axis=0)",
        "s = x[y > 0]; return s[s > 0].sum()",
        "return x[y > 99].sum()",
        "return x[y > 0].sum() / x[y > 0].size",
        "return len(x[y > 0]) * x, len(x[:, y[0] > 0]) * x",
        "i = np.where(y > 0); x[i] = y[i] * 2; x[i] += 1",
        "rows, columns = np.nonzero(y > 0); x[rows, columns] = y[0][columns]; return rows.mean(), columns.max()",
        "rows, columns = (y[:, :6] > 0).nonzero(); x[columns, rows] = y[rows, columns]",
        "i = np.flatnonzero(y[1:, 0] > 0); i += 1; x[i] = y[i]; x[i - 7, 0] = 3",
        "i = (y * 2).astype(int) + 1000 * (x > 0); m = x <= 0; np.add.at(x[0], i[m], y[m])",
        "i = abs(y * 2).astype(int) - 1000 * (x > 0); m = x <= 0; return np.bincount(i[m], minlength=9)",
        "m = x > 0; return np.bincount((y[m] > 0) * 1, x[m], 3)",
        "return (x * 50).astype('i1')[y > 0].mean()",
    ],
)
def test_it_needs_no_shape(text):
    check_in_place(program(text), X, Y, same=assert_close)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("return x[x > 0]", "returning it needs the length"),
        ("return x[x > 0][0]", "this index needs the length"),
        (
            "return np.tile(x[x > 0], 2)",
            "numpy.tile needs the length .* np.where\\(mask, a, 0\\).*\nat <string>, line 2",
        ),
        ("return np.nonzero(x)", "returning it needs the length"),
        ("x[np.flatnonzero(y[0] < 9)[:]] = 0", "out of range"),
        ("x[x > 0] = x[y > 0]", "two different masks"),
        ("m = x > 0; s = x[m]; m[0] = False; x[m] = s", "two different masks"),
        ("x[x > 0] = y[0]", r"write a\[mask\] = b\[mask\]"),
        ("return (x[x > 0] + y.ravel()).sum()", "a length of its own"),
        ("x[y[0] > 0] = 0", r"a mask of shape \(8,\) does not fit"),
        ("return x[x > 99].max()", "max_of_a_selection_that_may_be_empty"),
    ],
)
def test_what_needs_its_length_is_refused(text, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.jit(program(text))(X.copy(), Y)


def test_a_masked_update_is_one_pass():
    def linear(rgb):
        result, is_bright = rgb.copy(), rgb > 0.04
        result[is_bright] = np.square(result[is_bright])
        result[~is_bright] /= 12.92
        return result

    stats = rc.jit(linear).plan(X).stats
    assert (stats.steps, stats.arena_bytes) == (1, 0)
