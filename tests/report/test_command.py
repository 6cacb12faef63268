import io
import sys
from pathlib import Path

import numpy as np
import pytest

from regionc.cli import main
from tests.report.plans import SHOWN, named, of_kind
from tests.support import iota

WINDOWS = Path(__file__).parents[2] / "examples" / "windows.py"


@pytest.fixture
def regionc(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    of_kind("raster").save("plan.json")
    np.save("x.npy", iota(5, 7))

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(["explain", *args])
        return (stop.value.code, *capsys.readouterr())

    return run


def test_it_prints_the_text_and_writes_the_page(regionc):
    Path("report.html").write_text("an older report")
    status, out, _ = regionc(f"{WINDOWS}:build", "--html", "report.html")
    assert status == 0
    assert "transpose_0, pad_0, roll_0, reshape_0 (free), transpose_1" in out
    assert '"title":"windows.py:build"' in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("many_processors")
def test_it_measures_a_saved_plan_on_given_inputs(regionc):
    status, out, _ = regionc("plan.json", "--measure", "--input", "x0=x.npy", "--backend", "numpy", "--threads", "3")
    assert status == 0
    assert "numpy back end with 3 threads" in out
    assert "not given" not in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--html plan.json", "which the command reads"),
        ("--html link.html", "which the command reads"),
        ("--measure --input x0=x.npy --html x.npy", "which the command reads"),
        ("--html x.npy", "is not an .html file"),
        ("--html nowhere/report.html", "cannot write"),
        ("--measure --input z=x.npy --html report.html", "there is no input 'z'"),
        ("--input x0=x.npy", "add --measure"),
        ("--backend tpu", "'tpu' is not one of"),
    ],
)
def test_a_refusal_changes_no_file(regionc, line, message):
    Path("link.html").hardlink_to("plan.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = regionc("plan.json", *line.split())
    assert (status, out) == (2, "")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_stay_text_in_any_encoding(regionc, monkeypatch):
    named().save("plan.json")
    out = regionc("plan.json")[1]
    assert all(f"{name} op" in out for name in SHOWN)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "cp1252"))
    assert regionc("plan.json")[0] == 0
    assert rb"\u5f20\u91cf" in raw.getvalue()
