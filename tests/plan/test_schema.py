import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import ml_dtypes
import numpy as np
import pytest

import regionc as rc
from regionc.externs.algorithm import ALGORITHMS
from regionc.ir import ceilings
from regionc.plan.decode_nests import OPS
from tests.onnx.models import model
from tests.support import graph_of, iota, noise

SCHEMA = json.loads(files("regionc.plan").joinpath("schema.json").read_text())
CHECKER = jsonschema.Draft202012Validator(SCHEMA)
HERE = Path(__file__).parent


def computing(x, indices):
    resized = rc.ops.resize(x, (7, 20), mode="linear").sum(0)
    scattered = rc.ops.scatter(x[0, ::-1], indices, x[1, :2, :3], reduction="max")
    return resized, scattered, rc.render.rasterize(x[:1], indices, (5, 9))[0], np.tile(x, (2, 2, 2))


def fresh_plans():
    yield rc.compile(graph_of(computing, noise(6, 9, 4), np.array([[0, 1, 2], [2, 3, 1]])))
    yield rc.compile(rc.from_onnx(model("g (float[3] x) => (int64[?, ?] y) { y = NonZero(x) }")))
    yield rc.jit(lambda x: np.nextafter(np.fft.irfft(x), np.inf)).plan(noise(4, 6))
    yield rc.jit(np.transpose).plan(iota(4, 6)[::-2, 1::2])
    for dtype in ml_dtypes.bfloat16, [("a", "u1"), ("b", "f8", (2,))]:
        yield rc.compile(graph_of(lambda x: np.append(x, np.zeros(200, x.dtype)), np.zeros(1, dtype)))


def test_the_schema_is_valid_and_names_what_the_code_does():
    CHECKER.check_schema(SCHEMA)
    parts = SCHEMA["$defs"]
    assert set(parts["term"]["properties"]["op"]["enum"]) == OPS
    assert set(parts["kernel"]["properties"]["algorithm"]["enum"]) <= set(ALGORITHMS)
    assert parts["nest"]["properties"]["terms"]["maxItems"] == ceilings.MAX_TERMS
    assert parts["shape"]["maxItems"] == ceilings.MAX_RANK


@pytest.mark.parametrize("path", sorted(HERE.glob("version_*.json")), ids=lambda path: path.name)
def test_stored_plans_satisfy_it(path):
    CHECKER.validate(json.loads(path.read_text()))


def test_fresh_plans_of_every_kind_of_step_satisfy_it(tmp_path):
    kinds = set()
    for plan in fresh_plans():
        plan.save(tmp_path / "p.json")
        for text in {plan.to_json(), (tmp_path / "p.json").read_text()}:
            CHECKER.validate(document := json.loads(text))
        kinds |= {step["kind"] for step in document["steps"]}
    assert kinds == set(SCHEMA["$defs"]["step"]["properties"]["kind"]["enum"])


@pytest.mark.parametrize(
    "damage",
    [
        "plan['version'] = 3",
        "del plan['tensors']",
        "plan['inputs'] *= 2",
        "tensors['x']['shape'] = [-1, 2]",
        "tensors['x']['dtype'] = 'bfloat16'",
        "tensors['u']['data'] = {}",
        "tensors['u']['data']['hex'] += 'f'",
        "tensors['u']['data'] = {'npz': '../other'}",
        "tensors['ReduceSum_0_0']['arena'] = 8",
        "call['kind'] = 'magic'",
        "del call['model']",
        "del call['inputs'][0]['tensor']",
        "call.update(kind='kernel', algorithm='magic', parameters=[])",
        "scatter['reduction'] = 'xor'",
        "del scatter['rows']",
        "region['size'] = [1, 4]",
        "region['size'][0] = 0",
        "region['src']['stride'][0] = 2**63",
        "region['dst']['offset'] = '0'",
        "region['repeat'] = [{'count': 2}]",
        "del steps[1]['nests']",
        "terms.clear()",
        "terms[-1]['op'] = 'system'",
        "del terms[-1]['args']",
        "del terms[1]['extent']",
        "del terms[2]['origin']",
        "terms[2]['digits'][0]['divisor'] = 0",
    ],
)
def test_the_schema_and_the_loader_both_refuse_a_malformed_plan(damage, tmp_path):
    plan = json.loads((HERE / "version_1_steps.json").read_text())
    compute, _, scatter, call = plan["steps"]
    names = {"region": scatter["regions"][0], "terms": compute["stages"][0]["nests"][0]["terms"]}
    exec(damage, {"plan": plan, **plan, "scatter": scatter, "call": call, **names})
    assert not CHECKER.is_valid(plan)
    (tmp_path / "p.json").write_text(json.dumps(plan))
    with pytest.raises(rc.RegioncError):
        rc.load_plan(tmp_path / "p.json")
