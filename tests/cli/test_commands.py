import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from regionc.cli import main
from tests.onnx.models import model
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

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return (stop.value.code, *capsys.readouterr())

    return run


def test_plan_writes_json_to_standard_output_and_a_summary_to_standard_error(regionc):
    status, out, err = regionc("plan graphs.py:build")
    assert (status, len(json.loads(out)["steps"])) == (0, 1)
    rows = {line[:18].strip(): line[18:].split() for line in err.splitlines()}
    assert (rows["movement ops"], rows["passes"]) == (["2", "1"], ["2", "1"])
    assert rows["bytes moved"] == ["1.9", "kB", "1.7", "kB"]


def test_plan_options(regionc):
    assert '"repeat"' in regionc("plan graphs.py:build")[1]
    assert '"repeat"' not in regionc("plan graphs.py:build --flat")[1]
    assert len(json.loads(regionc("plan graphs.py:build --no-fuse")[1])["steps"]) == 2


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">i4")], ids=["plain", "fortran", "big-endian"])
def test_a_saved_plan_runs(regionc, x):
    np.save("x.npy", x)
    assert regionc("plan graphs.py:build -o p.json")[0] == 0
    assert regionc("run p.json --input x=x.npy -o out.npz --threads 2")[0] == 0
    assert np.array_equal(np.load("out.npz")["file"], np.tile(X.T, (2, 2, 2)))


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
        ("plan m.onnx -o out.json", "--shape x=N,3,3"),
        ("plan m.onnx --shape x=1x3", "integers with commas"),
        ("plan absent.onnx", "cannot read absent.onnx"),
        ("plan \x1b[2J.onnx", r"\x1b[2J.onnx"),
        ("plan graphs.py", "file.py:name"),
        ("plan graphs.py:absent", "is not defined"),
        ("plan graphs.py:broken", "graphs.py, line 13: numpy.reshape"),
        ("plan graphs.py:build -o absent/out.json", "cannot write absent/out.json"),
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
