import gc
import json
import pickle
import re
import weakref

import numpy as np
import pytest

import regionc as rc
from regionc.report import measure
from regionc.report.summary import format_bytes
from tests.report.plans import SHOWN, named, of_kind, reloaded
from tests.support import BACKENDS, graph_of, iota, noise, phantom

KINDS = ("raster", "compute", "scatter", "kernel", "call")


def explained(function, *arrays, **options):
    return str(rc.compile(graph_of(function, *arrays), **options).explain())


def steps_of(explanation):
    return [block for block in str(explanation).split("\n\n") if block.startswith("step ")]


def test_a_copy_names_its_ops_and_each_region_those_that_are_its_own():
    text = explained(lambda a, b: np.concatenate([a.T, b]).reshape(2, 21), iota(7, 4), iota(2, 7))
    assert text == (
        "step 0  copy  336 B  100.0%  concatenate_0\n"
        "  ops       transpose_0, concatenate_0, reshape_0 (free)\n"
        "  reads     x0 int32[7, 4], x1 int32[2, 7]\n"
        "  writes    y0 int32[2, 21]\n"
        "  Region    112 B  transposing, reads 16 B apart  size 4×7  src x0 0 + [1, 4]  dst 0 + [7, 1]"
        "  via transpose_0\n"
        "  Region    56 B  contiguous  size 14  src x1 0 + [1]  dst 28 + [1]\n"
        "\n"
        "free: a reshape moves nothing (1 op)\n"
        "  ops       reshape_0\n"
        "\n"
        "ops 3, free 1, fused 2, steps 1, Regions 2, moved 336 B, arena 0 B"
    )


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (lambda x: x[:, :5], "runs of 20 B"),
        (lambda x: x[:, ::-1], "reversed runs of 32 B"),
        (lambda x: x[:, ::2], "strided, reads 8 B apart"),
        (lambda x: x.T, "transposing, reads 32 B apart"),
        (lambda x: np.repeat(x, 3, 1), "broadcast runs of 12 B"),
        (lambda x: np.pad(x, [(0, 1), (0, 0)]), "fill"),
        (lambda x: x.T + 1, "add; transposing, reads 32 B apart"),
        (lambda x: x.sum(0, dtype="int32"), "sum"),
    ],
)
def test_a_region_says_how_it_walks_memory(function, pattern):
    assert f" B  {pattern}  size " in explained(function, iota(6, 8))


def test_each_way_to_be_free_is_told_apart():
    graph = rc.Graph()
    x = graph.input("x", (4, 4), "int32")
    graph.output("a", x.T + np.flip(graph.constant(iota(4))))
    graph.output("b", np.concatenate([x.T.reshape(16), np.roll(x, 1, 0).reshape(16)])[:16])
    free = dict(re.findall(r"free: (\w+).*\n  ops +(.*)", str(rc.compile(graph).explain())))
    assert free == {"folded": "slice_0", "repeats": "transpose_1", "a": "reshape_0, reshape_1", "changes": "roll_0"}


def test_a_reshape_that_must_be_copied_is_not_called_free():
    text = explained(np.ravel, iota(3, 4))
    assert "(free)" not in text
    assert "  ops       reshape_0\n" in text
    assert "a plain copy, because an output owns its memory" in text


def test_a_step_says_why_it_is_stored():
    plan = rc.compile(graph_of(lambda x: x.T.reshape(900, 901).T.reshape(900, 901).T, phantom(900, 901)))
    (reason,) = [step["reason"] for step in json.loads(plan.to_json())["steps"] if "reason" in step]
    assert f"  stored    {reason}\n" in steps_of(plan.explain())[0]
    assert "stored because step 1 (call) needs it in memory" in steps_of(of_kind("call").explain())[0]


def test_the_costliest_step_comes_first():
    text = explained(lambda x: np.tile(x.T, 3)[:, :5], iota(4, 6), fuse=False)
    assert re.findall(r"  step (\d) +copy +(\d+) B +\S+ +(\w+)", text) == [
        ("1", "576", "tile_0"),
        ("2", "240", "slice_0"),
        ("0", "192", "transpose_0"),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_step_is_explained_with_or_without_its_graph(kind, tmp_path):
    plan = of_kind(kind)
    document = json.loads(plan.to_json())["steps"]
    assert kind in [step["kind"] for step in document]
    for each in (plan, reloaded(plan, tmp_path)):
        explanation = each.explain()
        assert repr(explanation) == str(explanation)
        assert ("without its graph" in str(explanation)) == (each is not plan)
        assert sum(entry.nbytes for entry in explanation._account.entries) == plan.stats.bytes_moved
        assert f"moved {format_bytes(plan.stats.bytes_moved)}" in str(explanation)
        for step, block in zip(document, steps_of(explanation), strict=True):
            assert block.split()[2] == step["kind"].replace("raster", "copy")
            named_ops = {op for ops in re.findall(r'"ops": (\[.*?\])', json.dumps(step)) for op in json.loads(ops)}
            assert named_ops == set(re.findall(r"\w+", block.split("  ops ")[1].split("  reads")[0])) - {"free"}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_step_is_measured(kind, backend):
    explanation = of_kind(kind).explain(measure=True, backend=backend, threads=1)
    for block in steps_of(explanation):
        head = block.split("\n")[0]
        assert re.search(r"  [\d.]+ [µm]?s  ", head)
        assert ("B/s" in head) == ("call" not in head)
    assert f"on the {backend} back end with 1 thread:" in str(explanation)


def test_bandwidth_is_bytes_over_time_and_time_decides_the_order(monkeypatch):
    times = iter([4e-3, 1e-6])
    monkeypatch.setattr(measure, "_seconds", lambda *_: next(times))
    plan = rc.compile(graph_of(lambda x: np.tile(x.T, 2), iota(50, 10)), fuse=False)
    text = str(plan.explain(measure=True, inputs={"x0": iota(50, 10)}, backend="numpy"))
    assert "step 0  copy  4.0 kB  4.00 ms  1.0 MB/s  100.0%  transpose_0\n" in text
    assert "step 1  copy  8.0 kB  1.0 µs  8.0 GB/s  0.0%  tile_0\n" in text
    assert "by time\n  step 0 " in text
    assert "not given" not in text


def test_calls_do_not_crowd_out_copies():
    text = str(of_kind("call").explain(measure=True, backend="numpy"))
    assert re.search(r"costliest calls, by time\n  step 1 .*\ncostliest steps, by time\n  step 0 .* turn\n", text)


def test_steps_are_measured_on_what_earlier_steps_wrote():
    plan = rc.compile(graph_of(lambda x, i: x[i + 5], noise(5), iota(3)), fuse=False)
    assert "were not given" in str(plan.explain(measure=True, inputs={"x1": -1 - iota(3)}, backend="numpy"))
    with pytest.raises(rc.RegioncError, match=r"timing step 1 on made-up inputs: .*5"):
        plan.explain(measure=True, backend="numpy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "tpu"}, "unknown backend 'tpu'"),
        ({"threads": 2}, "add measure=True"),
        ({"inputs": {}}, "add measure=True"),
        ({"measure": True, "threads": 0}, "threads must be"),
        ({"measure": True, "inputs": [1]}, "inputs must be a dict"),
        ({"measure": True, "inputs": {"z": 1}}, "there is no input 'z'"),
        ({"measure": True, "inputs": {"x0": iota(2)}}, r"expects int32\[5, 7\]"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rc.RegioncError, match=message):
        of_kind("raster").explain(**options)


@pytest.mark.parametrize("kind", ["kernel", "call"])
def test_steps_that_stay_on_the_host_say_so_for_cuda(kind):
    plan = of_kind(kind)
    on_host = ["runs on the host" in block for block in steps_of(plan.explain(backend="cuda"))]
    assert on_host == [step.kind == kind for step in plan._program.steps]
    assert "on the host" not in str(plan.explain())


def test_a_huge_tensor_is_explained_and_is_too_large_to_measure():
    plan = rc.compile(graph_of(np.transpose, phantom(2**29, 2**29 + 1)))
    assert f"size {2**29 + 1}×{2**29}  src 0 + [1, {2**29 + 1}]" in str(plan.explain())
    with pytest.raises(rc.RegioncError, match="not enough memory"):
        plan.explain(measure=True)


def test_only_the_largest_regions_are_listed():
    text = explained(lambda x: np.concatenate([x[k, : k + 1] for k in range(10)]), iota(10, 10))
    assert re.findall(r"Region +(\d+) B", text) == ["40", "36", "32", "28", "24", "20"]
    assert "and 4 more, which write 40 B" in text


def test_names_stay_text():
    text = str(named().explain())
    assert all(line.isprintable() for line in text.split("\n"))
    for name in SHOWN:
        assert f"  ops       {name} op" in text
        assert f"  writes    {name} out float32[5, 6]" in text


def test_a_plan_remembers_its_ops_through_pickling_and_keeps_no_constant_alive():
    graph = rc.Graph()
    table = graph.constant(noise(1000))
    graph.output("y", graph.input("x", 3) + table.sum())
    data, plan = weakref.ref(table._result.node.op.data), rc.compile(graph)
    del graph, table
    gc.collect()
    assert data() is None
    assert "folded into a constant" in str(plan.explain())
    assert str(pickle.loads(pickle.dumps(plan)).explain()) == str(plan.explain())


def test_no_arithmetic_of_a_real_model_is_called_free(exported_models):
    account = rc.compile(rc.from_onnx(exported_models / "swin.onnx")).explain()._account
    kinds = {node.kind for node in account.nodes.listed if node.status.verdict == "free"}
    assert "Reshape" in kinds
    assert kinds <= {"Reshape", "Flatten", "Identity", "Cast", "Pad", "Slice"}


def two_layers():
    first, second = noise(16, 4, 3, 3), noise(8, 16, 3, 3)
    return graph_of(lambda x: rc.ops.conv(np.maximum(rc.ops.conv(x, first), 0), second, padding=1), noise(1, 4, 9, 9))


def test_a_contraction_has_its_multiply_adds_and_a_changed_layout_is_told(tmp_path):
    plan = rc.compile(two_layers())
    for each in plan, reloaded(plan, tmp_path):
        *_, first, last = steps_of(each.explain())
        assert f"a contraction of {7 * 7 * 16 * 4 * 9:,} multiply-adds\n" in first
        assert "layout changed: axis 1 of maximum_0 float32[1, 16, 7, 7] lies innermost" in first
        assert f"a contraction of {7 * 7 * 8 * 16 * 9:,} multiply-adds\n" in last
        assert "layout" not in last
    assert [block.split("\n")[0].split()[-1] for block in steps_of(plan.explain())] == ["conv_0", "conv_1"]


def test_a_sum_is_no_contraction_and_a_crop_no_change_of_layout():
    text = explained(lambda x: np.exp(x).sum(0)[::2, ::2] * x[:, ::2, ::2], noise(5, 8, 8))
    assert "contraction" not in text
    assert "layout" not in text


def test_a_measured_contraction_has_its_gflops(monkeypatch):
    monkeypatch.setattr(measure, "_seconds", lambda *_: 1e-6)
    plan = rc.compile(graph_of(np.matmul, noise(10, 20), noise(20, 30)))
    assert "a contraction of 6,000 multiply-adds, at 12.0 GFLOPS" in str(plan.explain(measure=True, backend="numpy"))
