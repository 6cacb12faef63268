"""Saving is all or nothing."""

import errno
import os

import numpy as np
import pytest

import regionc as rc
from tests.plan.disk import files_limited_to
from tests.support import graph_of, iota


def appending(value, length=100, outputs=1):
    """A plan whose data file grows with `length`, and whose JSON grows with `outputs`."""
    constant = np.full(length, value, np.int32)
    return rc.compile(graph_of(lambda x: [np.append(np.tile(x, k + 1), constant) for k in range(outputs)], iota(1)))


def value_in(path):
    return rc.load_plan(path).run({"x0": iota(1)}, backend="numpy")["y0"][-1]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def path(tmp_path):
    appending(1).save(tmp_path / "p.json")
    return tmp_path / "p.json"


@pytest.mark.parametrize("large", [{"outputs": 4}, {"length": 5000}], ids=["document", "data"])
@pytest.mark.parametrize("name", ["p.json", "fresh.json"])
def test_a_save_that_runs_out_of_disk_changes_nothing(path, large, name):
    plan, before = appending(2, **large), contents(path.parent)
    with pytest.raises(rc.RegioncError, match=r"cannot write .*File too large"), files_limited_to(2000):
        plan.save(path.with_name(name))
    assert contents(path.parent) == before
    assert value_in(path) == 1


def test_a_plan_loads_at_every_moment_of_a_save(path, monkeypatch):
    seen, replace = [], os.replace

    def watched(*paths):
        replace(*paths)
        seen.append(value_in(path))

    monkeypatch.setattr(os, "replace", watched)
    appending(2).save(path)
    assert seen == [1, 2, 2]
    with np.load(path.with_suffix(".data.npz")) as data:
        assert len(data) == 1


@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "in use"), KeyboardInterrupt()], ids=type)
@pytest.mark.parametrize("function", ["fsync", "replace"])
@pytest.mark.parametrize("successes", [0, 1])
def test_a_save_that_is_stopped_leaves_the_old_plan(path, monkeypatch, error, function, successes):
    calls, real = [], getattr(os, function)

    def failing(*args):
        if len(calls) == successes:
            raise error
        calls.append(real(*args))

    monkeypatch.setattr(os, function, failing)
    with pytest.raises((rc.RegioncError, KeyboardInterrupt)):
        appending(2).save(path)
    assert value_in(path) == 1
    assert set(contents(path.parent)) == {"p.json", "p.data.npz"}


def test_a_damaged_data_file_is_saved_over(path):
    path.with_suffix(".data.npz").write_text("damaged")
    appending(2).save(path)
    assert value_in(path) == 2


@pytest.mark.parametrize("suffix", [".onnx", ".pkl", ".npz"])
def test_a_plan_under_another_formats_suffix_warns_and_loads(tmp_path, suffix):
    with pytest.warns(UserWarning, match=rf"never as \{suffix}; name it .*m\.json") as warned:
        appending(1).save(tmp_path / f"m{suffix}")
    assert [warning.filename for warning in warned] == [__file__]
    assert value_in(tmp_path / f"m{suffix}") == 1


def test_a_page_under_another_formats_suffix_warns(tmp_path):
    with pytest.warns(UserWarning, match=r"never as \.xml; name it .*p\.html") as warned:
        appending(1).explain().save(tmp_path / "p.xml")
    assert [warning.filename for warning in warned] == [__file__]
    assert "<html" in (tmp_path / "p.xml").read_text(encoding="utf-8")
