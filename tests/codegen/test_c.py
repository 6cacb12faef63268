"""Emitted C in its plain dialect, compiled with every warning and the sanitizers on, against NumPy."""

import random
import shutil

import numpy as np
import pytest

import regionc as rc
from regionc.cli import main
from regionc.codegen.c.dialects import PLAIN
from regionc.codegen.c.file import emit_c
from regionc.passes import writes
from tests.chains import Chain, Mixture
from tests.emitted import DIALECT_FLAGS, SANITIZED, awkward, run_source, ufuncs_of
from tests.mutations import LargeProgram, Program, memory_of
from tests.support import assert_close, assert_same_bits, graph_of, iota, noise

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
COMMAND = ["cc", *SANITIZED, *DIALECT_FLAGS["plain"]]


@pytest.fixture
def run_c():
    def run(plan, *arrays, source=None, flags=()):
        return run_source(source or emit_c(plan._program, "plan", [PLAIN]), plan._program, arrays, [*COMMAND, *flags])

    return run


@pytest.fixture
def check_c(run_c):
    def check(function, *arrays, same=assert_close, expected=None, flags=(), **options):
        with np.errstate(all="ignore"):
            expected = function(*arrays) if expected is None else expected
        results = run_c(rc.compile(graph_of(function, *arrays), **options), *arrays, flags=flags)
        for result, wanted in zip(results, expected if isinstance(expected, tuple | list) else [expected], strict=True):
            same(result, wanted)

    return check


@pytest.mark.parametrize("options", [{}, {"fuse": False}, {"limits": rc.Limits(repeats=0, size=7)}])
def test_random_chains(check_c, options):
    dtypes = ["u1", "f2", "f4", "c16", "S3", "bool"]
    chains = [Chain(random.Random(seed), side=9, limit=1000, dtype=dtypes[seed % 6]) for seed in range(12)]

    def every(*arrays):
        return [chain(x) for chain, x in zip(chains, arrays, strict=True)]

    check_c(every, *(chain.input for chain in chains), same=assert_same_bits, **options)


def test_random_mixtures(check_c):
    mixtures = [Mixture(random.Random(seed)) for seed in range(16)]
    check_c(lambda *xs: [y for m, x in zip(mixtures, xs, strict=True) for y in m(x)], *(m.input for m in mixtures))


@pytest.mark.parametrize("dtype", ["bool", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_every_ufunc_on_awkward_values(check_c, dtype):
    x, y = np.meshgrid(awkward(dtype), awkward(dtype))
    check_c(lambda x, y: [f(*(x, y)[: f.nin]) for f in ufuncs_of(dtype)], x, y)


def test_a_bound_that_cannot_bind_draws_no_warning(check_c):
    check_c(lambda x, n: (np.maximum(0, x), x.clip(0, 255), np.minimum(n, -128)), iota(5, dtype="u1"), awkward("i1"))


def test_float16_conversions_round_as_numpy_does(check_c):
    halves = np.arange(1 << 16).astype("u2").view("f2")
    finite = np.sort(halves[np.isfinite(halves)].astype("f4"))
    middles = np.r_[(finite[1:] + finite[:-1]) / 2, 65520, 1e30, np.inf].astype("f4")
    floats = np.r_[finite, middles, np.nextafter(middles, np.float32(0)), np.nextafter(middles, np.float32(1e38))]
    check_c(lambda h, f: (h.astype("f4"), f.astype("f2")), halves, floats, same=np.testing.assert_array_equal)


def test_constants_keep_their_bits(check_c):
    table = np.array([0x7FC01234, 0x80000000, 1, 0xFF800000], "u4").view("f4")
    lowest = np.iinfo("i8").min
    check_c(
        lambda x, n: (np.concatenate([x, table]), x * np.float32(-0.1), np.maximum(x, -np.inf), n ^ lowest, 1 << n),
        noise(4),
        np.array([3, 40]),
        same=assert_same_bits,
    )


def test_staged_and_scattered_steps(check_c):
    def function(volume, frame, rows):
        return (
            rc.ops.resize(volume, (9, 40, 33), mode="linear"),
            rc.image.Preprocess("nv12", "rgb", (11, 14), rotate=90, mean=100, scale=0.5)(frame),
            rc.ops.scatter(volume[0, 0, :, 0, :1], rows, volume[0, 1, :4, 0, :1], reduction="sum"),
        )

    arrays = noise(1, 2, 5, 21, 19), noise(36, 32, dtype="uint8"), np.array([[1], [-1], [1], [0]])
    check_c(function, *arrays, expected=rc.jit(function, backend="numpy")(*arrays))


def test_triangles_and_splats(check_c):
    corners = np.c_[noise(30, 3) * 0.7, np.ones(30, "f4")][None]

    def function(corners, positions):
        conics = np.tile(np.float32([0.1, 0.02, 0.2, 0.7]), (9, 1))
        splats = rc.render.setup_splats(positions, np.full(9, 7), abs(noise(9, 4)), conics, (21, 23))
        return *rc.render.rasterize(corners, iota(10, 3), (37, 29)), rc.render.blend_splats(*splats, (21, 23))

    arrays = corners, np.c_[noise(9, 3) * 0.4, np.ones(9, "f4")]
    check_c(function, *arrays, expected=rc.jit(function, backend="numpy")(*arrays), flags=["-O2"])


def test_a_strided_input_is_read_as_it_lies(run_c):
    x = iota(9, 8)[::-2, 1:]
    assert_same_bits(run_c(rc.jit(np.transpose).plan(x), x)[0], x.T)


def test_complex_numbers_and_bits(check_c):
    def recast(z, x):
        turned = z * np.exp(1j * x)
        return turned, turned.sum(0), abs(z[::-1]), x.view("i2"), x.astype("f2").view("u2"), z.astype("c16").view("f8")

    check_c(recast, noise(5, 14).view("c8"), noise(5, 7, seed=1))


def test_products_and_convolutions(check_c):
    def products(x, w, n):
        y = rc.ops.conv(x, w, w[:, 0, 0, 0], padding=1, groups=2)
        return y, rc.ops.conv_transpose(y, w, strides=2), np.maximum(x @ x.mT, 0), n @ n.T

    check_c(products, noise(1, 4, 5, 6), noise(6, 2, 3, 3, seed=1), iota(3, 9) * 12345)


def test_an_index_out_of_range_is_reported_and_reads_nothing_stray(run_c):
    x, indices = iota(5, 3), np.array([4, 2**40])
    with pytest.raises(IndexError):
        run_c(rc.compile(graph_of(lambda x, i: x[i], x, indices)), x, indices)


def test_names_stay_text(run_c):
    graph, x = rc.Graph(), iota(2, 3)
    names = ["*/ #error /*", "??/\n#error", "a\\", "int", 'вход"\u202e', "a b", "a_b"]
    for name in names:
        graph.output(f"{name}'", graph.input(name, x.shape, x.dtype).T)
    graph.input("unused", (1,), "f4")
    plan = rc.compile(graph)
    for result in run_c(plan, *[x] * len(names), noise(1)):
        assert_same_bits(result, x.T)
    assert "вход" in emit_c(plan._program, "plan")


def command(*args):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, args)])
    return stop.value.code


def test_the_command_writes_a_saved_plan(run_c, tmp_path):
    x = iota(4, 6)
    plan = rc.compile(graph_of(lambda x: np.pad(x.T, 1), x))
    plan.save(tmp_path / "saved.json")
    assert command("emit-c", tmp_path / "saved.json", "-o", tmp_path / "out.c") == 0
    assert_same_bits(run_c(plan, x, source=(tmp_path / "out.c").read_text())[0], np.pad(x.T, 1))
    assert command("emit-c", tmp_path / "saved.json", "--name", "a b") == 2


def test_a_call_step_is_refused_by_name(tmp_path, capsys):
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[2,2] x) => (float[2,2] y) { [square] y = MatMul(x, x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert command("emit-c", tmp_path / "m.onnx", "--lower", "movement", "-o", tmp_path / "m.c") == 2
    assert "call step, which needs onnxruntime: node 'square'" in capsys.readouterr().err
    assert not (tmp_path / "m.c").exists()


@pytest.mark.parametrize("seed", range(1, 9))
def test_random_writes_change_the_arguments_in_place(run_c, monkeypatch, seed):
    monkeypatch.setattr(writes, "MAX_FUSED_WRITES", seed % 2 * writes.MAX_FUSED_WRITES)
    written = (Program if seed % 4 else LargeProgram)(seed)
    ours, theirs = written.arguments(), written.arguments()

    def function(*arguments):
        return [result + 0 for result in written.function(*arguments) if result.size]

    results = run_c(rc.jit(function).plan(*ours), *ours)
    for pair in zip([*results, *map(memory_of, ours)], [*function(*theirs), *map(memory_of, theirs)], strict=True):
        assert_same_bits(*pair)


def test_a_sum_is_added_once_to_each_element(run_c):
    def add_sums(x, y):
        x += y.sum(0)

    x, y = iota(7), iota(9, 7)
    run_c(rc.jit(add_sums).plan(x, y), x, y)
    assert_same_bits(x, iota(7) + y.sum(0, "int32"))


def test_a_bad_index_leaves_an_argument_unchanged(run_c):
    def add_rows(x, y, rows):
        x += np.cumsum(y[rows], 0, x.dtype)

    x = iota(2, 3)
    arrays = x, iota(5, 3), np.array([1, 5])
    with pytest.raises(IndexError):
        run_c(rc.jit(add_rows).plan(*arrays), *arrays)
    assert_same_bits(x, iota(2, 3))


def test_many_small_regions_are_rows_of_a_table_and_share_a_kernel(run_c):
    def ragged(x):
        return np.concatenate([x[k, : k + 1] for k in range(len(x))])

    x = iota(60, 60)
    plan = rc.jit(ragged).plan(x)
    source = emit_c(plan._program, "plan")
    assert source.count("{kernel0, ") > 50
    assert "kernel3" not in source
    assert_same_bits(run_c(plan, x, source=source)[0], ragged(x))


def test_plans_with_nothing_to_do(check_c):
    empty = np.zeros((0, 3), "f4")
    check_c(lambda x: x.T * 2, empty)
    check_c(lambda x, y: (x.sum(0) + y, np.cumsum(x * 2, 0).sum(0), x.T @ x), empty, noise(3))
