import io
import json
import sys
from pathlib import Path

import attrs
import numpy as np
import onnx
import pytest
from onnx import helper

import regionc as rc
from regionc.cli import main
from regionc.cli.plan import plan_command
from tests.onnx.models import model
from tests.plan.disk import files_limited_to
from tests.support import iota

GRAPHS = """
import numpy as np, regionc as rc

def build(turn=np.transpose):
    print("building")
    g = rc.Graph()
    g.output("file", np.tile(turn(g.input("x", (3, 3, 3), "int32")), (2, 2, 2)))
    return g

other = build(np.flip)

def broken():
    return build(lambda x: x.reshape(5))
"""
X = iota(3, 3, 3)


@pytest.fixture
def regionc(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("graphs.py").write_text(GRAPHS)
    np.save("x.npy", X)
    onnx.save(model("g (int32[N, 3, 3] x) => (int32[?, ?, ?] y) { t = Transpose(x)  y = Abs(t) }"), "m.onnx")

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        return (stop.value.code, *capsys.readouterr())

    return run


def test_plan_writes_json_to_standard_output_and_a_summary_to_standard_error(regionc):
    status, out, err = regionc("plan graphs.py:build")
    assert (status, len(json.loads(out)["steps"])) == (0, 1)
    rows = {line[:18].strip(): line[18:].split() for line in err.splitlines()}
    assert (rows["movement ops"], rows["passes"]) == (["2", "1"], ["2", "1"])
    assert rows["bytes moved"] == ["1.9", "kB", "1.7", "kB"]


@pytest.mark.skipif(sys.platform == "win32", reason="writes to /dev/null")
@pytest.mark.parametrize("line", ["run m.onnx --input x=x.npy", "plan graphs.py:build", "emit-c graphs.py:build"])
def test_a_command_writes_to_the_null_device(regionc, line):
    assert regionc(f"{line} -o /dev/null")[0] == 0


def test_plan_options(regionc):
    assert '"repeat"' in regionc("plan graphs.py:build")[1]
    assert '"repeat"' not in regionc("plan graphs.py:build --flat")[1]
    assert len(json.loads(regionc("plan graphs.py:build --no-fuse")[1])["steps"]) == 2


@pytest.mark.parametrize(
    ("flags", "limits"),
    [
        ("--flat --max-repeats 0", rc.Limits(repeats=0)),
        ("--max-repeats 1", rc.Limits(repeats=1)),
        ("--flat --max-size 2", rc.Limits(repeats=0, size=2)),
        ("--max-stride 20", rc.Limits(stride=20)),
        ("--no-negative-strides", rc.Limits(negative_strides=False)),
        ("--no-zero-strides", rc.Limits(zero_strides=False)),
        ("--unit bytes --max-size 8", rc.Limits(size=8, unit="bytes")),
        ("--contiguous --align 4", rc.Limits(contiguous=True, align=4)),
    ],
)
def test_a_limit_flag_means_the_same_for_a_graph_a_plan_and_python(regionc, flags, limits):
    exec(GRAPHS, graphs := {})
    expected = rc.compile(graphs["other"], limits=limits).to_json()
    regionc("plan graphs.py:other -o free.json")
    assert expected != Path("free.json").read_text()
    for source in "graphs.py:other", "free.json":
        status, out, err = regionc(f"plan {source} {flags}")
        assert (status, out) == (0, expected)
        assert "within limits" in err


PADDED = """
import numpy as np, regionc as rc

g = rc.Graph()
g.output("y", np.pad(g.input("x", (1, 16, 80, 80), "int8"), [(0, 0), (0, 0), (1, 1), (1, 1)], {}))
"""


@pytest.mark.parametrize("padding", ["'constant'", "constant_values=7", "'edge'", "'reflect'"])
@pytest.mark.parametrize("fuse", [True, False])
def test_padding_without_zero_strides_is_split_alike_by_python_and_the_command(regionc, padding, fuse):
    Path("padded.py").write_text(source := PADDED.format(padding))
    exec(source, padded := {})
    plan = rc.compile(padded["g"], fuse=fuse, limits=rc.Limits(zero_strides=False))
    flags = [] if fuse else ["--no-fuse"]
    assert regionc("plan padded.py:g --no-zero-strides", *flags)[1] == plan.to_json()
    if "constant" in padding:
        assert plan.stats.regions == 3


def test_every_limit_has_a_flag():
    assert set(attrs.fields_dict(rc.Limits)) <= {option.name for option in plan_command.params}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_an_input_may_have_either_order_of_axes_and_of_bytes(regionc, order, dtype):
    np.save("x.npy", X.astype(dtype, order))
    assert regionc("plan graphs.py:build -o p.json")[0] == 0
    tiled = np.tile(X.T, (2, 2, 2))
    for source, name, expected in ("p.json", "file", tiled), ("graphs.py:build", "file", tiled), ("m.onnx", "y", X.T):
        assert regionc(f"run {source} --input x=x.npy -o out.npz --threads 2")[0] == 0
        assert np.array_equal(np.load("out.npz")[name], expected)


@pytest.mark.parametrize(("flag", "kinds"), [("", ["compute"]), ("--lower movement", ["raster", "call"])])
def test_lower_chooses_which_nodes_are_compiled(regionc, flag, kinds):
    status, out, _ = regionc(f"plan m.onnx --shape x=2,3,3 {flag}")
    assert (status, [step["kind"] for step in json.loads(out)["steps"]]) == (0, kinds)


def save_model(name, *outputs):
    """The input, the nodes and the tensor between them are named after `name`."""
    nodes = [helper.make_node("Softmax", [name], [f"{name}'"], name=name)]
    nodes += [helper.make_node("Transpose", [f"{name}'"], [output], name=name) for output in outputs]
    given = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", 2])
    graph = helper.make_graph(nodes, "g", [given], list(map(helper.make_empty_tensor_value_info, outputs)))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx")
    np.save("x.npy", np.zeros((1, 2), "float32"))


@pytest.mark.parametrize(
    "name",
    ["\"'\\", "</script>*/", "[red]a[/red]", "\x1b[2J\a\r\n\u202e", "入力 вход مدخل", "a=b", "../{0}%s"],
    ids=ascii,
)
def test_names_stay_text(regionc, name):
    save_model(name, output := f"{name}!")
    status, out, summary = regionc("plan m.onnx --shape", f"{name}=1,2")
    assert (status, json.loads(out)["inputs"], json.loads(out)["outputs"]) == (0, [name], [output])
    Path("p.json").write_text(out)
    status, _, written = regionc("run p.json -o out.npz --input", f"{name}=x.npy")
    assert (status, np.load("out.npz")[output].tolist()) == (0, [[0.5], [0.5]])
    status, _, complaint = regionc("emit-c m.onnx")
    assert (status, complaint.count("\n"), written.count("\n")) == (2, 1, 1)
    assert name.strip("\"'\\") in complaint or not name.isprintable()
    assert output in written or not name.isprintable()
    assert (out + summary + written + complaint).replace("\n", "").isprintable()


@pytest.mark.parametrize("outputs", [["a\0b"], ["a" * 70_000], ["a", "a.npy"]], ids=["nul", "long", "suffix"])
def test_names_that_npz_would_change_are_refused(regionc, outputs):
    save_model("x", *outputs)
    status, _, err = regionc("run m.onnx --input x=x.npy -o out.npz")
    assert (status, "an .npz file cannot" in err, Path("out.npz").exists()) == (2, True, False)


def test_a_suffix_may_be_in_capitals(regionc):
    Path("GRAPHS.PY").write_text(GRAPHS)
    assert regionc("plan GRAPHS.PY:build -o P.JSON")[0] == regionc("plan P.JSON")[0] == 0


@pytest.mark.parametrize("line", ["plan -o p", "plan -o p.v2", "emit-c -o p.h", "explain --html p.htm"])
def test_a_suffix_that_says_no_other_format_is_free(regionc, line):
    assert regionc(line, "graphs.py:build")[0] == 0


@pytest.mark.parametrize(
    "line", ["plan -o old.json", "run --input x=x.npy -o old.npz", "emit-c -o old.c", "explain --html old.html"]
)
def test_a_command_that_runs_out_of_disk_leaves_the_old_file(regionc, line):
    old = Path(line.split()[-1])
    old.write_text("old")
    before = set(Path().iterdir())
    with files_limited_to(100):
        status, _, err = regionc(line, "graphs.py:build")
    assert (status, old.read_text(), set(Path().iterdir())) == (2, "old", before)
    assert f"cannot write {old}: File too large" in err


def test_inputs_bind_a_models_axes(regionc):
    assert regionc("run m.onnx --input x=x.npy -o out.npz --backend numpy")[0] == 0
    assert np.array_equal(np.load("out.npz")["y"], X.T)


def test_verify_exits_with_1_for_a_wrong_plan(regionc):
    regionc("plan graphs.py:build -o p.json")
    assert regionc("verify graphs.py:build --plan p.json")[0] == 0
    assert regionc("verify m.onnx --shape x=2,3,3")[0] == 0
    status, out, _ = regionc("verify graphs.py:other --plan p.json")
    assert (status, out.splitlines()[0]) == (1, "verification FAILED")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan m.onnx --shape x=1,3,4 -o out.json", "the model takes"),
        ("plan m.onnx --shape x=1x3", "integers with commas"),
        ("plan graphs.py:build --lower movement", "--lower chooses among the nodes of an ONNX model"),
        ("plan absent.onnx", "cannot read absent.onnx"),
        ("plan \x1b[2J.onnx", r"\x1b[2J.onnx"),
        ("plan graphs.py", "file.py:name"),
        ("plan graphs.py:absent", "is not defined"),
        ("plan graphs.py:broken", "graphs.py, line 13: numpy.reshape"),
        ("plan graphs.py:build -o absent/out.json", "cannot write absent/out.json"),
        ("plan graphs.py:build --flat --max-repeats 2", "--flat means --max-repeats 0"),
        ("plan graphs.py:build --max-size 0", "'--max-size': 0 is not in the range"),
        ("plan m.onnx --shape x=1,3,3 -o out.onnx", "a plan is written as JSON, never as .onnx; name it out.json"),
        ("plan graphs.py:build -o out.C", "never as .c; name it out.json"),
        ("run graphs.py:build --input x=x.npy -o out.npy", "never as .npy; name it out.npz"),
        ("run graphs.py:broken -o out.json", "never as .json; name it out.npz"),
        ("emit-c graphs.py:build -o out.so", "never as .so; name it out.c"),
        ("explain graphs.py:build --html out.pdf", "never as .pdf; name it out.html"),
        ("plan", "Missing argument"),
        ("plan m.onnx --shape x=1,3,3 -o m.onnx", "would overwrite m.onnx"),
        ("run graphs.py:build -o out.npz", "input 'x' is missing"),
        ("run graphs.py:build --input x=m.onnx -o out.npz", "write it with numpy.save"),
        ("run graphs.py:build --input x.npy -o out.npz", "takes the form x=x.npy"),
        ("verify graphs.py:build --plan graphs.py", "not valid JSON"),
    ],
)
def test_bad_input_gives_one_line_status_2_and_no_file(regionc, line, message):
    status, out, err = regionc(line)
    (complaint,) = [text for text in err.splitlines() if text != "building"]
    assert (status, out) == (2, "")
    assert message in complaint
    assert not [*Path().glob("out.*"), *Path().glob(".*")]


@pytest.mark.parametrize(
    "line",
    [
        "plan heavy.onnx -o weights.bin",
        "emit-c heavy.onnx -o weights.bin",
        "plan plan.json -o plan.data.npz",
        "emit-c plan.json -o plan.data.npz",
        "run plan.json --input x=x.npy -o plan.data.npz",
        "run plan.json --input a=b=x.npy -o x.npy",
    ],
)
def test_no_command_overwrites_data_that_it_reads(regionc, line):
    heavy = model("g (int32[3, 3, 3] x) => (int32[?, 3, 3] y) { y = Concat<axis = 0>(x, w) }")
    heavy.graph.initializer.append(onnx.numpy_helper.from_array(iota(40, 3, 3), "w"))
    onnx.save(heavy, "heavy.onnx", save_as_external_data=True, location="weights.bin")
    assert regionc("plan heavy.onnx -o plan.json")[0] == regionc("plan plan.json --flat -o plan.json")[0] == 0
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, _, err = regionc(line)
    assert status == 2
    assert "which the command reads" in err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_a_failed_verification_shows_names_as_text_in_any_encoding(regionc, monkeypatch):
    Path("named.py").write_text(GRAPHS.replace('"file"', ascii("张\nverified")))
    assert regionc("plan named.py:other -o plan.json")[0] == 0
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252"))
    assert regionc("verify named.py:build --plan plan.json --backend numpy")[0] == 1
    assert rb": \u5f20\nverified[0, 0, 0] should come from" in raw.getvalue()


def test_dump_goes_to_standard_error_and_leaves_the_plan_as_it_is(regionc):
    status, out, err = regionc("plan graphs.py:build --dump")
    assert (status, out) == (0, regionc("plan graphs.py:build")[1])
    assert err.count("after fuse\n") == 1
