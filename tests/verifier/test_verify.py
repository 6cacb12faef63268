import json
import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.cli.verify import verify_command
from regionc.errors import UnavailableError
from regionc.ops.transpose import Transpose
from tests.chains import Mixture
from tests.support import graph_of, iota, noise


def test_a_right_movement_plan_is_proved():
    report = rc.verify(graph_of(lambda x: np.pad(x.T, 1), iota(30, 40, dtype="bool")))
    assert (report.ok, report.proved) == (True, True)
    assert "native executor" in str(report)


def test_a_fault_in_a_geometry_computer_is_found(monkeypatch):
    monkeypatch.setattr(Transpose, "geometry", lambda self, x: x.reshape(x.shape[::-1]))
    report = rc.verify(graph_of(np.transpose, iota(3, 4)))
    assert (report.ok, report.proved) == (False, False)
    assert "10 of 12 elements of 'y0' differ; the first is at [0, 1]" in str(report)


@pytest.mark.parametrize("dtype", ["uint8", "bool"])
@pytest.mark.parametrize("wrong", [lambda x: np.roll(x, 256), lambda x: np.pad(x[1:], (1, 0))])
def test_a_wrong_plan_that_given_inputs_hide_is_still_found(wrong, dtype):
    x = np.zeros(512, dtype)
    report = rc.verify(graph_of(lambda x: x, x), rc.compile(graph_of(wrong, x)), inputs={"x0": x})
    assert not report.ok
    assert "on element addresses" in str(report)


def test_a_plan_of_another_graph_fails():
    report = rc.verify(graph_of(np.transpose, iota(3, 4)), rc.compile(graph_of(np.flip, iota(3, 4))))
    assert not report
    assert "output 'y0' is int32[3, 4] in the plan" in str(report)


def test_a_graph_with_strided_inputs_is_proved():
    assert rc.verify(rc.jit(np.flip).graph(np.broadcast_to(iota(5)[::-2], (4, 3)))).proved


def test_a_large_value_hides_no_error_beside_it():
    def masked(turn):
        return graph_of(
            lambda x: np.concatenate([turn(np.tanh(x)), np.full((9, 4), -1e9, "f4")]), iota(4, 4, dtype="f4")
        )

    assert not rc.verify(masked(np.transpose), rc.compile(masked(np.copy)))


def test_a_plan_for_a_broadcast_input_is_not_proved_for_a_dense_one():
    plan = rc.jit(lambda x0: [x0]).plan(np.broadcast_to(iota(3), (2, 3)))
    assert not rc.verify(graph_of(lambda x: x[::-1], iota(2, 3)), plan)


def mixed(x):
    wave = np.tanh(x)
    return wave, np.pad(wave.T[::-1], 1, constant_values=2), rc.ops.im2col(x[None, None], 2, padding=1)


def loaded(document, folder):
    (folder / "p.json").write_text(json.dumps(document))
    return rc.load_plan(folder / "p.json")


def anonymous(plan):
    """A plan's document with misleading `ops`, and with the names of its inner tensors moved on by one."""
    document = json.loads(plan.to_json())
    inner = [name for name in document["tensors"] if name not in document["inputs"] + document["outputs"]]
    names = dict(zip(inner, inner[1:] + inner[:1], strict=True))

    def hook(entry):
        entry |= {key: names.get(entry[key], entry[key]) for key in ("origin", "output", "tensor") if key in entry}
        return entry | {"ops": ["another"]} if "ops" in entry else entry

    document = json.loads(plan.to_json(), object_hook=hook)
    return document | {"tensors": {names.get(name, name): entry for name, entry in document["tensors"].items()}}


def raster(output, origin, size, stride, offset=0):
    src, dst = {"offset": offset, "stride": [0, *stride]}, {"offset": 0, "stride": [0, size[1], 1]}
    region = {"origin": origin, "size": [1, *size], "src": src, "dst": dst}
    return {"kind": "raster", "output": output, "regions": [region]}


def elementwise(output, op, origin, size):
    read = {"op": "read", "dtype": "float32", "origin": origin, "src": {"offset": 0, "stride": [1]}}
    terms = [read, {"op": op, "dtype": "float32", "args": [0]}]
    nest = {"size": [size], "dst": {"offset": 0, "stride": [1]}, "terms": terms}
    return {"kind": "compute", "output": output, "regions": [], "nests": [nest]}


def by_hand(*steps):
    """A plan from x0 of shape (3, 4) to y0 of shape (4, 3), through tensors of 12 elements."""
    tensors = {s["output"]: {"shape": [3, 4], "dtype": "float32", "arena": 64 * k} for k, s in enumerate(steps)}
    tensors |= {"x0": {"shape": [3, 4], "dtype": "float32"}, "y0": {"shape": [4, 3], "dtype": "float32"}}
    head = {"format": "regionc.plan", "version": 1, "inputs": ["x0"], "outputs": ["y0"]}
    return head | {"tensors": tensors, "steps": steps}


def test_each_raster_step_of_a_mixed_plan_is_proved_but_not_the_plan():
    report = rc.verify(graph_of(mixed, noise(3, 4)))
    assert (report.ok, report.proved) == (True, False)
    assert "2 of 2 raster steps proved" in str(report)


@pytest.mark.parametrize("seed", range(12))
def test_a_right_plan_has_its_raster_steps_proved_whatever_its_names(seed, tmp_path):
    mixture = Mixture(random.Random(seed), length=10)
    graph = graph_of(lambda x: (*mixture(x), -x.T), mixture.input)
    document = anonymous(rc.compile(graph, fuse=False, limits=rc.Limits(repeats=0)))
    count = sum(step["kind"] == "raster" for step in document["steps"])
    report = rc.verify(graph, loaded(document, tmp_path), backend="numpy")
    assert report.ok, report
    assert not count or f"{count} of {count} raster steps proved" in str(report)


def test_a_computing_op_that_is_planned_as_a_copy_verifies():
    graph = graph_of(lambda x: (x.T[None].sum(0)[::-1], x[:, :1].astype("f4") + 1), noise(3, 4))
    assert rc.verify(graph, rc.compile(graph, fuse=False))


def test_an_edited_region_is_named_with_its_sources_though_the_given_inputs_hide_it(tmp_path):
    graph = graph_of(lambda x: np.tanh(np.concatenate([x, np.exp(x).T[::-1]])), noise(4, 4))
    document = anonymous(rc.compile(graph, fuse=False))
    number, step = next((k, s) for k, s in enumerate(document["steps"]) if len(s["regions"]) == 2)
    step["regions"][0]["src"] = {"offset": 15, "stride": [0, 0, -1]}
    report = rc.verify(graph, loaded(document, tmp_path), {"x0": np.zeros((4, 4), "f4")})
    assert str(report).splitlines()[-3:] == [
        "first wrong op: concatenate_0 (concatenate)",
        "at fault: the given plan, as the one that regionc compiles is right",
        f"step {number} (raster), Region 0: {step['output']}[0, 0] should come from x0[0, 0], but comes from x0[3, 3]",
    ]


def test_an_edited_nest_is_named_with_its_sources(tmp_path):
    graph = graph_of(lambda x: np.tanh(x.T), noise(3, 3))
    document = json.loads(rc.compile(graph).to_json())
    document["steps"][0]["nests"][0]["terms"][0]["src"]["stride"] = [3, 1]
    last = str(rc.verify(graph, loaded(document, tmp_path))).splitlines()[-1]
    assert last.startswith("step 0 (compute), nest 0: y0[0, 1] should be ")
    assert last.endswith("it should come from x0[1, 0], but comes from x0[0, 1]")


def test_an_edit_that_shows_on_few_inputs_is_found():
    graph = graph_of(lambda x: x.clip(-30, 30), noise(8))
    assert not rc.verify(graph, rc.compile(graph_of(lambda x: x.clip(-26, 30), noise(8))))


FLIP, TURN = ((3, 4), (-4, 1), 8), ((4, 3), (1, 4))


@pytest.mark.parametrize("dtype", ["int16", "uint64"])
def test_an_edit_that_shows_only_on_large_integers_is_found(dtype):
    right, wrong = (graph_of(lambda x, n=n: x >> n, iota(50, dtype=dtype)) for n in (9, 10))
    assert "first wrong op: right_shift_0" in str(rc.verify(right, rc.compile(wrong)))


def test_an_edit_that_shows_only_on_large_floats_is_found_even_with_no_samples_to_spare(monkeypatch):
    monkeypatch.setattr("regionc.verifier.checks._OTHER_WORK", 0)
    right, wrong = (graph_of(lambda x, n=n: np.minimum(x, n), noise(50)) for n in (1e30, 6e4))
    beyond = graph_of(lambda x: np.minimum(x, 1e30).clip(-1e30), noise(50))
    assert "first wrong op: minimum_0" in str(rc.verify(right, rc.compile(wrong)))
    assert "not as regionc writes it, and only compared: step 0" in str(rc.verify(right, rc.compile(beyond)))


def test_a_widened_sum_keeps_the_tolerance_of_its_own_dtype():
    graph = graph_of(lambda x: (x.sum(0).astype("f8"), x.astype("f8") * 3), noise(500, 40))
    assert rc.verify(graph)
    wrong = graph_of(lambda x: (x.sum(0).astype("f8"), x.astype("f8") * 3.000001), noise(500, 40))
    assert "elements of 'y1' differ" in str(rc.verify(graph, rc.compile(wrong)))


def test_the_report_lists_the_updates_among_an_edited_scatter_s_sources():
    arrays = noise(5, 3), iota(4, 3), noise(4, 3)
    right, wrong = (graph_of(partial(rc.ops.scatter, reduction=name), *arrays) for name in ("sum", "max"))
    assert re.search(r"it comes from x0\[\d, \d\] and x2\[…\]$", str(rc.verify(right, rc.compile(wrong))))


def test_a_handwritten_plan_with_other_steps_and_the_same_outputs_verifies(tmp_path):
    plan = loaded(by_hand(raster("a", "x0", *FLIP), raster("y0", "a", *TURN)), tmp_path)
    assert rc.verify(graph_of(lambda x: x.T[:, ::-1], noise(3, 4)), plan).proved
    report = rc.verify(graph_of(lambda x: x.T[::-1], noise(3, 4)), plan)
    assert "step 1 (raster), Region 0: y0[0, 0] should come from x0[0, 3], but comes from x0[2, 0]" in str(report)


def test_the_tensors_of_a_handwritten_plan_are_recognised_by_their_values(tmp_path):
    steps = elementwise("transpose_0", "tanh", "x0", 12), raster("b", "transpose_0", *FLIP), raster("y0", "b", *TURN)
    plan = loaded(by_hand(*steps), tmp_path)
    assert "2 of 2 raster steps proved" in str(rc.verify(graph_of(lambda x: np.tanh(x).T[:, ::-1], noise(3, 4)), plan))
    # Here the graph never has tanh(x) as it lies, so there is nothing to prove the steps against.
    report = rc.verify(graph_of(lambda x: np.tanh(x.T[:, ::-1]), noise(3, 4)), plan)
    assert report.ok
    assert "0 of 2 raster steps proved; only compared: step 1, 2" in str(report)


def test_two_edits_that_undo_each_other_are_accepted(tmp_path):
    graph = graph_of(lambda x: np.tanh(x[::-1]).T, noise(3, 4))
    steps = raster("a", "x0", (3, 4), (4, 1)), elementwise("b", "tanh", "a", 12), raster("y0", "b", (4, 3), (1, -4), 8)
    assert rc.verify(graph, loaded(by_hand(*steps), tmp_path))


def test_the_report_names_an_earlier_step_whose_tensor_matches_no_result(tmp_path):
    steps = raster("a", "x0", *FLIP), elementwise("b", "sin", "a", 12), elementwise("y0", "tanh", "b", 12)
    plan = loaded(by_hand(*steps, raster("unused", "x0", *FLIP)), tmp_path)
    report = rc.verify(graph_of(lambda x: np.tanh(np.cos(x[::-1])).reshape(4, 3), noise(3, 4)), plan)
    assert str(report).endswith("the fault may lie as early as step 1, whose 'b' matches no result in the graph")


def test_only_the_given_backend_is_run_and_an_unknown_one_is_refused():
    graph = graph_of(np.transpose, iota(3, 4))
    report = rc.verify(graph, backend="numpy")
    assert report.proved
    assert "native" not in str(report)
    with pytest.raises(rc.RegioncError, match="unknown backend 'gpu'"):
        rc.verify(graph, backend="gpu")


def test_an_unavailable_backend_raises_and_does_not_fail_the_plan(monkeypatch):
    def missing(plan, backend):
        raise UnavailableError("there is no device")

    monkeypatch.setattr(rc.Plan, "_executor", missing)
    with pytest.raises(UnavailableError, match="no device"):
        rc.verify(graph_of(np.transpose, iota(3, 4)), backend="native")


def test_the_command_checks_the_backend_that_it_is_given(capsys):
    source = f"{Path(__file__).parents[2] / 'examples' / 'windows.py'}:build"
    assert verify_command.main([source, "--backend", "native"], standalone_mode=False) == 0
    assert re.findall(r"(\w+) executor", capsys.readouterr().out) == ["native", "native"]
