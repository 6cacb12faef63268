"""The commands, on sources with named axes."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import regionc as rc
from tests.cli.test_commands import regionc as regionc
from tests.onnx.models import model
from tests.support import iota

GRAPHS = """
import numpy as np, regionc as rc

def build(function=lambda x, y: np.concatenate([x, y]).T):
    g = rc.Graph()
    g.output("z", function(g.input("x", ("n", 3), "int32"), g.input("y", ("m", 3), "int32")))
    return g

each = build(lambda x, y: np.pad(np.concatenate([x, y]), 1, "reflect"))
"""
MODEL = "g (int32[n, 3] x, int32[m, 3] y) => (int32[3, ?] z) { c = Concat<axis = 0>(x, y)  z = Transpose(c) }"
SOURCES = ["named.py:build", "named.onnx", "named.json"]
X, Y = iota(4, 3), -iota(9, 3)
INPUTS, SHAPES = "--input x=x.npy --input y=y.npy", "--shape x=4,3 --shape y=9,3"


@pytest.fixture(autouse=True)
def files(regionc):
    Path("named.py").write_text(GRAPHS)
    onnx.save(model(MODEL), "named.onnx")
    np.save("x.npy", X)
    np.save("y.npy", Y)
    assert regionc("plan named.py:build -o named.json")[0] == 0


@pytest.mark.parametrize("source", SOURCES)
def test_one_plan_is_saved_and_the_summary_says_its_sizes(regionc, source):
    status, _, summary = regionc(f"plan {source} -o p.json")
    assert status == 0
    assert summary.endswith("One plan serves every size of n and m. These figures are for n = 256, m = 256.\n")
    assert "12.3 kB" in summary
    for each in source, "p.json":
        assert regionc(f"run {each} {INPUTS} -o out.npz")[0] == 0
        assert np.array_equal(np.load("out.npz")["z"], np.concatenate([X, Y]).T)


@pytest.mark.parametrize("source", SOURCES)
def test_explain_takes_sizes_from_the_inputs_that_are_given(regionc, source):
    assert "These figures are for n = 4, m = 9." in regionc(f"explain {source} {INPUTS}")[1]
    assert "These figures are for n = 256, m = 9." in regionc(f"explain {source} --input y=y.npy --measure")[1]


@pytest.mark.parametrize("source", SOURCES[:2])
def test_verify_takes_its_first_size_from_the_inputs(regionc, source):
    status, out, _ = regionc(f"verify {source} --plan named.json {INPUTS} --backend numpy")
    assert (status, "at n = 4, m = 9, numpy executor" in out, "at n = 0, m = 0" in out) == (0, True, True)
    assert "the graph is only for n = 4, m = 9" in regionc(f"verify {source} --plan named.json {SHAPES}")[1]


@pytest.mark.parametrize("source", SOURCES)
def test_with_shapes_a_source_has_numbers_alone(regionc, source):
    assert regionc(f"plan {source} {SHAPES} --flat --max-size 4 -o p.json")[0] == 0
    assert json.loads(Path("p.json").read_text())["tensors"]["z"]["shape"] == [3, 13]
    assert np.array_equal(rc.load_plan("p.json").run({"x": X, "y": Y})["z"], np.concatenate([X, Y]).T)
    assert "plan_run(const int32_t *in_x" in regionc(f"emit-c {source} {SHAPES}")[1]
    assert regionc(f"emit-c {source} --shape x=0,3 --shape y=0,3")[0] == 0


def test_a_models_axes_can_be_fixed_one_at_a_time_or_renamed(regionc):
    tensors = json.loads(regionc("plan named.onnx --shape x=4,3 --shape y=rows,3")[1])["tensors"]
    assert tensors["z"]["shape"] == [3, "rows + 4"]


def test_inputs_bind_a_model_that_gives_one_name_to_axes_that_differ(regionc):
    onnx.save(model(MODEL.replace("[m,", "[n,")), "named.onnx")
    assert regionc(f"run named.onnx {INPUTS} -o out.npz")[0] == regionc(f"verify named.onnx {INPUTS}")[0] == 0


def test_a_graph_that_is_planned_for_each_shape_runs_and_is_saved_with_shapes(regionc):
    assert regionc(f"run named.py:each {INPUTS} -o out.npz")[0] == 0
    assert np.array_equal(np.load("out.npz")["z"], np.pad(np.concatenate([X, Y]), 1, "reflect"))
    assert "planned anew for each size of n and m, as node 'pad_reflect_0'" in regionc("explain named.py:each")[1]
    assert regionc(f"plan named.py:each {SHAPES} -o p.json")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan named.py:each -o out.json", "(pad_reflect) needs its sizes as numbers; add --shape x=n,3 --shape y=m,3"),
        ("plan named.py:each", "no one plan can be stored"),
        *((f"emit-c {each} -o out.c", "emit-c needs a size for n and m; add --shape x=n,3") for each in SOURCES),
        *((f"plan {each} --flat -o out.json", "limits needs a size for n and m; add --shape") for each in SOURCES),
        ("plan named.json --shape x=4,3", "every named axis a size; add --shape y=m,3,"),
        ("plan named.json --shape x=4,2", "input 'x' has the shape (4, 2)"),
        ("plan named.json --shape w=4", "has no input 'w'"),
        ("plan named.json --shape x=k,3", "only the axes of an ONNX model"),
        ("plan named.json --shape x=-1,3 --shape y=1,3", "negative"),
        ("plan graphs.py:other --shape x=3,3,3", "has neither"),
        ("run named.json --input x=x.npy -o out.npz", "input 'y' is missing"),
        (f"run named.json {INPUTS} --shape x=5,3 -o out.npz", "input 'x'"),
        ("explain named.json --input w=x.npy", "there is no input 'w'"),
        ("explain graphs.py:other --input x=x.npy", "add --measure"),
    ],
)
def test_bad_input_gives_one_line_status_2_and_no_file(regionc, line, message):
    status, out, err = regionc(line)
    assert (status, out, list(Path().glob("out.*"))) == (2, "", [])
    assert message in err.splitlines()[-1]
