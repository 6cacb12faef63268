"""Each traced NumPy function against NumPy itself."""

import einops
import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from tests.support import check, graph_of, iota

NAMES = {"np": np, "einops": einops, "windows": sliding_window_view}

EXPRESSIONS = """
x.reshape(-1); x.reshape(5, -1); x.reshape((3, 10), order="F"); x.ravel("F"); x.flatten(); x.copy(); x.astype(x.dtype)
x[:1].squeeze(); np.squeeze(x[:, :1], -2); np.expand_dims(x, (0, -1)); np.atleast_3d(x[0]); np.atleast_2d(x[0, 0])
np.atleast_3d(x[0, 0]); np.atleast_1d(x[0, 0, 0]); x.T; x.mT; x.transpose(1, 2, 0); x.transpose([-1, 0, 1])
np.permute_dims(x, (1, 0, 2)); x.swapaxes(0, -1); np.moveaxis(x, (0, 1), (-1, 0)); np.rollaxis(x, 2)
np.rollaxis(x, 0, 3)
np.rollaxis(x, 0, -1); x[1]; x[-1, ..., None, 2]; x[::-1, 1:, ::2]; x[:, 5:0:-2]; x[..., -100:100:3]; x[:, 2:1]; x[()]
x[1, 2, 3]; x[..., ::-7]; x[None, ..., None]; x[np.int8(1)]; x[..., ::2**70]; np.flip(x); np.flip(x, (0, 2))
np.flipud(x); np.fliplr(x); np.rot90(x); np.rot90(x, 2, (1, 2)); np.rot90(x, -1, (2, 0)); np.rot90(x, 4)
x.diagonal(); np.diagonal(x, 2, 1, 2); np.diagonal(x, -1, 2, 0); np.diagonal(x, 9); np.roll(x, 7); np.roll(x, -2, 1)
np.roll(x, (1, 2, 3), (0, 2, 2)); np.roll(x, 4, (1, 2)); np.roll(x, (1, 1), 2); np.roll(x[:0], 1, 0)
np.tile(x, 2); np.tile(x, (2, 1, 3, 2)); np.tile(x, (1, 0, 2)); np.tile(x[0, 0, 0], (2, 2)); np.repeat(x, 2)
x.repeat(3, 1); np.repeat(x, [2, 2, 0, 1, 3], -1); np.repeat(x, 0, 0); np.repeat(x[:0], 2, 0); np.repeat(x[0, 0, 0], 3)
np.broadcast_to(x[:, :1], (4, 2, 7, 5)); np.broadcast_arrays(x[:, :1], x[0]); np.resize(x, (7, 11)); np.resize(x[:0], 3)
np.zeros_like(x); np.concatenate([x, x[:, :1], x[:, :0]], 1); np.concatenate([x, x.T], None); np.concatenate(x)
np.concatenate([np.zeros((1, 3, 5), x.dtype), x]); np.stack([x, x[::-1]], -1); np.stack(list(x), 1); np.hstack([x, x])
np.hstack([x[0, 0], x[1, 1]]); np.vstack([x[0, 0], x[1]]); np.dstack([x[0], x[1]]); np.column_stack([x[0, :, 0], x[1]])
np.append(x, x[0]); np.block([[x[0], x[1]], [x[1, :1], x[0, :1]]]); np.split(x, 3, 1); np.split(x, [1, 4, 2, 9], 2)
np.array_split(x, 3, -1); np.hsplit(x, [1]); np.vsplit(x, 2); np.dsplit(x, 5); np.unstack(x, axis=1)
np.pad(x, 1); np.pad(x, (0, 2)); np.pad(x[:0], 1); np.pad(x, 0, "edge"); np.pad(x[0, 0, 0], 1)
np.pad(x, [(0, 1), (2, 0), (1, 1)], "edge"); np.pad(x, (4, 7), "reflect"); np.pad(x[:1], 3, "reflect")
np.pad(x, (7, 2), "symmetric"); np.pad(x, (3, 11), "wrap"); windows(x, 2, 1); windows(x, (1, 2, 3))
windows(x, (2, 3), (2, 2))
einops.rearrange(x, "a b c -> (c a) b"); einops.rearrange([x, x], "n a b c -> a (b n) c")
einops.repeat(x, "a b c -> (r a) b (c s)", r=2, s=3)
"""


@pytest.mark.parametrize("text", [part for line in EXPRESSIONS.strip().splitlines() for part in line.split("; ")])
def test_an_expression_means_what_numpy_says(text):
    function = eval(f"lambda x: {text}", NAMES)
    x = iota(2, 3, 5) + 1
    check(function, x)
    assert rc.verify(graph_of(function, x)).proved


@pytest.mark.parametrize("fills", [7, (1, 2), [(1, 2), (3, 4)], -0.0, np.nan, 2.5])
def test_pad_takes_numpys_forms_of_fill(fills):
    check(lambda x: np.pad(x, [(1, 2), (2, 1)], constant_values=fills), iota(2, 3, dtype="float32"))


RECORD = np.dtype([("id", "u2"), ("position", "f4", (3,))])
DTYPES = ["?", "i1", "u2", "f2", "f8", "c16", "S3", "U5", "M8[ns]", "V7", RECORD, ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(np.dtype(dtype)))
@pytest.mark.parametrize("side", [5, 67])
def test_movement_keeps_the_bits_of_any_dtype(dtype, side):
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(0, 2 if dtype == np.bool_ else 256, side * 70 * dtype.itemsize, np.uint8)
    check(lambda x: np.pad(np.tile(x.T[::-1], (1, 2)), 2, "wrap"), raw.view(dtype).reshape(side, 70))


@pytest.mark.parametrize(
    ("function", "x", "values"),
    [
        (lambda x: x.T.reshape(2, 3).T, iota(2, 3), [0, 4, 3, 2, 1, 5]),
        (lambda x: x.transpose(1, 0, 2).transpose(2, 1, 0)[0], iota(2, 3, 4), [0, 4, 8, 12, 16, 20]),
        (lambda x: np.pad(np.pad(x, 1, constant_values=7), 1, constant_values=9), iota(2) + 1, [9, 7, 1, 2, 7, 9]),
        (lambda x: np.pad(x, (5, 4), "reflect"), iota(3) + 1, [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]),
    ],
)
def test_chains_that_other_engines_fused_wrongly(function, x, values):
    assert check(lambda x: function(x).ravel(), x, expected=np.array(values, "int32")).stats.steps == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "x.reshape(7, -1)",
            r"numpy.reshape: cannot reshape 30 elements.*node 'reshape_0', reshape of int32\[2, 3, 5\]",
        ),
        ("x.reshape(-1, -1)", "at most one -1"),
        ("x.reshape(2.0, 15)", "must be an integer, got 2.0"),
        ("x.transpose(0, 1)", "permutation of 3 axes"),
        ("x.transpose(0, 1, 1)", "twice"),
        ("np.flip(x, 3)", "axis 3 is out of range for rank 3"),
        ("x[2]", "index 2 is out of range"),
        ("x[0, 0, 0, 0]", "at most 3 indices"),
        ("x[::0]", "step must not be 0"),
        ("np.tile(x, -1)", "must not be negative"),
        ("np.tile(x, 2**62)", "above the limit"),
        ("np.repeat(x, [1, 2], 1)", "expected 1 or 3 repeats"),
        ("np.broadcast_to(x, (3, 5))", "cannot broadcast"),
        ("np.concatenate([x, x.T])", "operand 1 is"),
        ("np.split(x, 2, 1)", "does not split into 2 equal parts"),
        ("np.pad(x, -1)", "must not be negative"),
        ("np.pad(x, 1, 'mirror')", "mode must be one of"),
        ("np.pad(x[:0], 1, 'edge')", "empty axis 0"),
        ("windows(x, 4, 1)", "a window of 4 does not fit"),
        ("np.array2string(x)", "numpy.array2string cannot be traced"),
        ("np.asarray(x)", "has no data"),
        ("x.tolist()", "ndarray.tolist cannot be traced"),
        ("bool(x)", "has no data"),
        ("np.concatenate([x, x], out=x)", r"out has shape \(2, 3, 5\)"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(text, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(eval(f"lambda x: {text}", NAMES), iota(2, 3, 5))
