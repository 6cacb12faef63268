"""Indexed reads: neighbours loaded together, indices that lose their checks, and casts in one instruction."""

import random
import shutil
from functools import partial

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.c.render import statements_in
from regionc.codegen.cpu.compute import computing
from regionc.codegen.cpu.open_kernels import open_kernel
from regionc.codegen.cpu.opening import open_calls
from regionc.codegen.cpu.ranges import range_of
from regionc.codegen.cpu.schedule import schedule_bundle
from regionc.codegen.cpu.taps import with_shared_taps
from regionc.codegen.form.kernel import Gather, Load, Require
from regionc.codegen.routines import Operand, routines_of
from regionc.ir.target import REFERENCE
from regionc.ir.terms import Apply, Read, Scalar
from regionc.runtime.native.executor import NativeExecutor
from tests import emitted
from tests.support import assert_same_bits, between_guard_pages, check, graph_of, noise, phantom, poisoned
from tests.taps import MACHINES, check_taps, random_taps

ON_TWO = "add", "subtract", "multiply", "minimum", "maximum"
MATRIX = np.array([[0.9, 0.2, 3], [-0.2, 0.9, 5]])


def run(function, *arrays, machine, like):
    result = poisoned(like)
    NativeExecutor(rc.compile(graph_of(function, *arrays))._program, machine)([*arrays, result], 1)
    return result


def last_routine(function, *arrays):
    program = rc.compile(graph_of(function, *arrays))._program
    ((routine, _),) = routines_of(program.steps[-1], program.tensors)
    return routine


def statements(kernel, kind):
    return [each for each in statements_in(kernel.body) if isinstance(each, kind)]


def warp_of(format):
    return lambda x, matrix: rc.image.warp(rc.image.convert(x, format, "rgb"), matrix, (47, 97))


@pytest.mark.parametrize("seed", range(24))
def test_taps_equal_numpy_and_touch_nothing_outside_their_source(seed):
    check_taps(seed)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
def test_taps_in_c_equal_numpy():
    frame = np.random.default_rng(0).integers(0, 256, (40, 50, 2), np.uint8)
    calls = [(rc.render.texture, [noise(1, 9, 9, 4), noise(1, 31, 67, 2)]), (warp_of("yuyv"), [frame, MATRIX])]
    calls += [(partial(rc.image.warp, size=(9, 70)), [frame[..., 0].copy(), MATRIX]), *map(random_taps, (1, 2))]
    cases = [emitted.Case(f, arrays, [rc.jit(f, backend="numpy")(*arrays)], assert_same_bits) for f, arrays in calls]
    vectors = [["gcc", *flags] for name, flags in emitted.DIALECT_FLAGS.items() if name != "plain"]
    assert "_mm256_stream_si256((__m256i *)(p0" in emitted.check(cases, vectors, emitted.STREAMING)


@pytest.mark.parametrize("machine", MACHINES[:3], ids=lambda machine: machine.cpu)
@pytest.mark.parametrize(("format", "shape"), [("yuyv", (200, 300, 2)), ("nv12", (300, 300))])
def test_taps_that_are_converted_where_they_are_read(machine, format, shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    matrix = np.array([[0.3, 0.02, 1], [-0.02, 0.2, 6]])  # every edge of the frame shows
    expected = rc.jit(warp_of(format), backend="numpy")(frame, matrix)
    for at_end in False, True:
        guarded = between_guard_pages(frame, at_end)
        assert_same_bits(run(warp_of(format), guarded, matrix, machine=machine, like=expected), expected)


@pytest.mark.parametrize(
    ("function", "arrays", "loads"),
    [
        (rc.render.texture, [noise(1, 9, 9, 1), noise(1, 20, 70, 2)], 2),
        (lambda *args: rc.render.texture(*args, boundary="mirror"), [noise(1, 9, 9, 2), noise(1, 20, 70, 2)], 2),
        (lambda *args: rc.render.texture(*args, boundary="wrap"), [noise(1, 9, 9, 4), noise(1, 20, 70, 2)], 4),
        (warp_of("rgb"), [phantom(1080, 1920, 3), MATRIX], 2),
        (warp_of("yuyv"), [phantom(1080, 1920, 2), MATRIX], 6),
    ],
)
def test_a_cell_takes_few_loads_for_each_lane_and_no_check(function, arrays, loads):
    routine = last_routine(function, *arrays)
    (pointer,) = {read.buffer.pointer for read in routine.bundles[-1].nests[0].formula.reads if read.indices}
    kernel, _ = computing(routine, REFERENCE)
    assert sum(load.pointer == pointer for load in statements(kernel, Load)) == 16 * loads
    assert not statements(kernel, Gather | Require)


def test_the_channels_of_a_pixel_share_their_loads_at_every_size():
    routine = last_routine(warp_of("yuyv"), phantom(1080, 1920, 2), MATRIX)
    (pointer,) = {read.buffer.pointer for read in routine.bundles[-1].nests[0].formula.reads if read.indices}
    (call,) = open_calls(routine, 0, REFERENCE)
    kernel = open_kernel(call.recipe, REFERENCE)
    assert sum(load.pointer == pointer for load in statements(kernel, Load)) == 16 * 12
    assert not statements(kernel, Gather | Require)


def test_a_warp_has_lanes_along_its_rows_and_blocks_of_several():
    routine = last_routine(warp_of("yuyv"), phantom(1080, 1920, 2), MATRIX)
    schedule = schedule_bundle(with_shared_taps(routine.bundles[-1]), REFERENCE, streamed=False)
    assert schedule.early_terms
    assert schedule.traversal.tiling.tile[:2] == [1, 16]
    assert schedule.traversal.tiling.extents[0] > 1


def clamped(x, high):
    x = np.where(x > 0, x, 0)
    return np.where(x < high, x, high).astype("i4")


@pytest.mark.parametrize(
    "index", [lambda x: np.clip(x, 0, 7).astype("i4"), lambda x: clamped(x, 8), lambda x: clamped(x, 7) + 1]
)
def test_an_index_that_may_be_out_of_range_is_still_checked(index):
    x = np.resize(np.float32([0, 3.5, 100, np.nan]), 700)
    with pytest.raises(IndexError):
        rc.jit(lambda table, x: table[index(x)])(noise(8), x)


@pytest.mark.parametrize("dtype", ["c8", "c16", "S3", "S12", "M8[s]", "f2"])
def test_taps_of_elements_that_are_only_moved(dtype):
    def function(table, x):
        index = np.where(x > 0, np.floor(x * 9), 0)
        index = np.where(index < 30, index, 30).astype("i4")
        return np.where((x > 1)[:, None], table[:-1][index], np.where((x > -1)[:, None], table[1:][index], table[0, 0]))

    check(function, (np.arange(64) * 1001).reshape(32, 2).astype(dtype), noise(700))


def random_terms(rng, count):
    """Each with its values, at all pairs of some awkward numbers."""
    terms, values = [], []

    def add(term, value):
        terms.append(term)
        values.append(np.broadcast_to(value, 144))
        return len(terms) - 1

    def pick(dtype):
        if rng.random() < 0.4:
            number = np.array(rng.choice([0, 1, -1, 5, 100, 127, -128])).astype(dtype)
            return add(Scalar(dtype, number.tobytes()), number)
        return rng.choice([k for k, term in enumerate(terms) if term.dtype == dtype][-3:])

    dtypes = list(map(np.dtype, ["i1", "u1", "i4", "f4"]))
    for dtype in dtypes:
        for numbers in np.meshgrid(*[np.resize(emitted.awkward(dtype), 12)] * 2):
            add(Read(dtype, Operand(1, 0), 1), numbers.ravel())
    for _ in range(count):
        dtype, op = rng.choice(dtypes), rng.choice([*["where"] * 3, "cast", *ON_TWO])
        x, y, z = pick(dtype), pick(dtype), pick(dtype)
        if op == "where":
            name, sides = rng.choice(["less", "less_equal", "greater", "greater_equal"]), rng.sample([x, y], 2)
            holds = add(Apply(np.dtype(bool), name, tuple(sides)), getattr(np, name)(*(values[k] for k in sides)))
            add(Apply(dtype, op, (holds, x, z)), np.where(values[holds], values[x], values[z]))
        elif op == "cast":
            other = rng.choice(dtypes)
            add(Apply(other, op, (x,)), values[x].astype(other))
        else:
            add(Apply(dtype, op, (x, y)), getattr(np, op)(values[x], values[y]))
    return terms, values


@pytest.mark.parametrize("seed", range(2))
def test_every_value_of_a_term_lies_in_its_range(seed):
    with np.errstate(all="ignore"):
        terms, values = random_terms(random.Random(seed), 1500)
    ranges = []
    for term, numbers in zip(terms, values, strict=True):
        ranges.append(range_of(term, terms, ranges))
        (low, high), wide = ranges[-1], numbers.astype(np.float64)
        assert (low, high) == (-np.inf, np.inf) or ((low <= wide) & (wide <= high)).all()


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.cpu)
def test_floats_become_the_same_integers_in_a_vector_as_alone(machine):
    def function(x):
        return np.stack([x.astype("i4"), np.rint(x).astype("i4")])

    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.7, 1.7, 2**31 - 128, -(2**31), 2**31, -3e9, np.inf, np.nan])
    lowest = [-(2**31)] * 5
    expected = np.int32([[0, 1, 2, 0, -1, 1, 2**31 - 128, *lowest], [0, 2, 2, 0, -2, 2, 2**31 - 128, *lowest]])
    expected = np.tile(expected, 400)
    assert_same_bits(run(function, np.tile(x, 400), machine=machine, like=expected), expected)


@pytest.mark.parametrize("text", ["x[y].sum(0)", "x[y].max(0) + x[y[0] // 2]", "np.stack([x[y].mean(0), x[y[0]]], -1)"])
@pytest.mark.parametrize("row", [(), (4,)])
def test_a_gather_that_is_reduced_over_one_element(text, row):
    check(eval(f"lambda x, y: {text}"), noise(20, *row), np.arange(3000)[None] % 20)
