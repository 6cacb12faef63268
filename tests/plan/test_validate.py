import json

import numpy as np
import pytest

import regionc as rc
from tests.support import graph_of, iota

# x0 -> transpose_0 -> slice_0 -> y0, the last in two Regions.
GOOD = rc.compile(graph_of(lambda x: np.roll(x.T[::-1], 1, 1), iota(3, 4)), fuse=False).to_json()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("regions[0]['src']['offset'] = -1", r"step 2 \(raster\): Region 0: reads 'slice_0' at -1"),
        ("regions[1]['dst']['offset'] += 1", "Region 1: writes 'y0' at 2 to 12, but it has 12"),
        ("regions[1]['dst']['offset'] -= 1", "Regions overlap"),
        ("regions[1]['dst']['stride'] = [0, 1, 1]", "must exceed the reach"),
        ("regions.pop()", "writes 4 elements, but 'y0' has 12"),
        ("regions[0]['size'][0] = 0", "at least 1"),
        ("regions[0]['size'] = [1, 2]", "'size': expected 3 integers"),
        ("regions[0]['size'][0] = True", "expected an integer, got True"),
        ("regions[0]['src']['stride'][0] = 2**64", "does not fit in 64 bits"),
        ("regions[0]['origin'] = 'y0'", "reads 'y0' before any step writes it"),
        ("regions[0]['origin'] = 'z'", "'z' is not among the plan's tensors"),
        ("del regions[0]['src']", "'src' is missing"),
        ("steps.reverse()", "before any step writes it"),
        ("steps.pop()", "no step writes tensor 'y0'"),
        ("steps[0]['output'] = 'x0'", "writes 'x0', which is an input"),
        ("steps[0]['kind'] = 'magic'", "unknown kind of step 'magic'"),
        ("tensors['slice_0']['arena'] = 0", "overlaps 'transpose_0' in the arena"),
        ("tensors['slice_0']['arena'] = -64", "multiple of 64"),
        ("del tensors['slice_0']['arena']", "expected exactly one of"),
        ("tensors['x0']['dtype'] = 'int8'", "copies int8 to int32"),
        ("tensors['x0'].update(dtype='O', itemsize=8)", "no Python objects"),
        ("tensors['x0'].update(strides=[1, 1])", "reads 'x0' at 0 to 11, but it has 6"),
        ("tensors['x0'].update(strides=[4, 1], offset=100)", "lowest element at address 0"),
        ("tensors['x0']['shape'] = [None, 4]", "unknown extent"),
        ("plan['version'] = 3", "format version 3 is unknown"),
        ("plan['format'] = 'other'", "not a plan"),
    ],
)
def test_a_damaged_plan_is_refused_with_the_place_and_the_cause(damage, message, tmp_path):
    plan = json.loads(GOOD)
    exec(damage, {"plan": plan, **plan, "regions": plan["steps"][-1]["regions"]})
    (tmp_path / "p.json").write_text(json.dumps(plan))
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(tmp_path / "p.json")


@pytest.mark.parametrize("text", ["", GOOD[: len(GOOD) // 2], "[" * 100_000], ids=["empty", "half", "deep"])
def test_a_file_that_is_no_json_is_refused(text, tmp_path):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(rc.RegioncError, match=r"p\.json: not valid JSON"):
        rc.load_plan(tmp_path / "p.json")


def staged(x, indices):
    return rc.ops.scatter(rc.ops.resize(x, (5, 9), mode="linear").sum(0, keepdims=True), indices, np.float32(1), axis=1)


COMPUTING = rc.compile(graph_of(staged, iota(3, 4, dtype="f4"), iota(1, 2))).to_json()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("read['digits'][0]['extent'] += 1", "stage 0, nest 0: term 2 .read.: reads 'x0' at 0 to 15"),
        ("read['digits'][0]['divisor'] = 0", "divisor and an extent of at least 1"),
        ("read['digits'][0]['index'] = 0", "of an index term"),
        ("read['dtype'] = 'int32'", "as int32, but it is float32"),
        ("read['src']['stride'].pop()", "a stride for each"),
        ("read['origin'] = stages[0]['output']", "before a stage writes it"),
        ("terms[-1]['args'][0] = len(terms) - 1", "must be earlier terms"),
        ("terms[-1]['op'] = 'system'", "unknown op 'system'"),
        ("read['op'] = 'reed'", "unknown op 'reed'"),
        ("terms[-1]['op'] = 'left_shift'", "cannot give float32"),
        ("terms[1]['extent'] = 0", "an extent of at least 1"),
        ("terms.clear()", "expected 1 to 4096 terms"),
        ("stages[0]['nests'][0]['size'][0] -= 1", "writes 16 elements"),
        ("stages[-1]['nests'][0]['terms'].pop()", "varies along the reduced axes"),
        ("stages.pop()", "the last stage must write"),
        ("compute['tiles'] = 2", "do not count 2 tiles"),
        ("scatter['width'] = 2", "rows of 2 do not fit"),
        ("scatter['reduction'] = 'xor'", "cannot reduce"),
        ("scatter['rows'] = scatter['updates']", "expected int64 rows"),
    ],
)
def test_a_damaged_compute_or_scatter_step_is_refused(damage, message, tmp_path):
    plan = json.loads(COMPUTING)
    (compute,) = (step for step in plan["steps"] if "stages" in step)
    terms = compute["stages"][0]["nests"][0]["terms"]
    exec(
        damage,
        {
            "compute": compute,
            "stages": compute["stages"],
            "terms": terms,
            "read": terms[2],
            "scatter": plan["steps"][-1],
        },
    )
    (tmp_path / "p.json").write_text(json.dumps(plan))
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(tmp_path / "p.json")
