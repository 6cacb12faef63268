import json
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.cli import main
from tests.support import BACKENDS, iota

# x becomes assign_0 and then x_changed. From that comes assign_2, which lies in y and becomes y.
STORED = Path(__file__).parent / "version_2_in_place.json"
CHANGED = [[0, 1, 2, 3], [4, 6, 8, 10], [0, 1, 2, 3]]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_that_works_in_place_still_opens(backend):
    x = iota(3, 4)
    results = rc.load_plan(STORED).run({"x": x}, backend=backend)
    assert results["x_changed"] is x
    assert x.tolist() == CHANGED
    assert results["y"].tolist() == [[7, 7, 7, 7], [-4, -6, -8, -10], [5, -1, -2, -3]]


def test_the_command_writes_the_changed_value_and_not_the_input_s_file(tmp_path):
    np.save(tmp_path / "x.npy", iota(3, 4))
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(STORED), "--input", f"x={tmp_path / 'x.npy'}", "-o", str(tmp_path / "out.npz")])
    with np.load(tmp_path / "out.npz") as results:
        assert results["x_changed"].tolist() == CHANGED
    assert np.load(tmp_path / "x.npy").tolist() == iota(3, 4).tolist()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("plan['version'] = 1", "uses what came with version 2"),
        ("tensors['assign_0']['reuses'] = 'z'", "expected an input or an earlier step's intermediate"),
        ("tensors['assign_0']['reuses'] = 'assign_0'", "expected an input or an earlier step's intermediate"),
        ("tensors['x_changed']['reuses'] = 'x'", "which nothing else reuses"),
        ("tensors['x_changed']['reuses'] = 'y'", "expected an input or an earlier step's intermediate"),
        ("tensors['x']['reuses'] = 'y'", "only the result of a step"),
        ("plan['outputs'].append('x')", "expected an input or an earlier step's intermediate"),
        ("steps[-1]['regions'][-1]['origin'] = 'x'", "still reads that"),
        ("steps[0]['regions'][0]['src']['stride'][1] = 4", "may read an element that it has overwritten"),
        ("steps[0]['nests'][0]['terms'][0]['src']['offset'] = 5", "may read an element that it has overwritten"),
        ("tensors['assign_0']['arena'] = 0", "has no place of its own"),
        ("del tensors['x_changed']['reuses']", "must be an output of its shape"),
        ("tensors['x_changed']['shape'] = [4, 3]", "must be an output of its shape"),
        ("tensors['x']['shape'] = [4, 4]", "expected one dtype, size and layout"),
        ("tensors['x_changed']['strides'] = [1, 3]", "expected one dtype, size and layout"),
        ("tensors['x_changed']['strides'] = [1, 1]", "must exceed the reach"),
        ("tensors['x_changed']['strides'] = [5, 1]", "leave other elements"),
        ("del tensors['y']['reuses']", "expected exactly one of"),
        ("del tensors['y']['reuses']; tensors['y']['strides'] = [1, 3]", "only an input has strides"),
        ("del tensors['assign_0']['reuses']; del tensors['x_changed']['reuses']", "expected exactly one of"),
    ],
)
def test_a_wrong_reuse_is_refused(damage, message, tmp_path):
    plan = json.loads(STORED.read_text())
    exec(damage, {"plan": plan, "tensors": plan["tensors"], "steps": plan["steps"]})
    (tmp_path / "p.json").write_text(json.dumps(plan))
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(tmp_path / "p.json")
