"""Plans with named axes: their files, and what a run does with the sizes that it is given."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from tests.plan.test_damage_named import subjects
from tests.plan.test_schema import CHECKER
from tests.support import BACKENDS, assert_close, assert_same_bits, iota, named_graph, noise, poisoned

STORED = Path(__file__).parent / "version_2_named.json"


def stored_inputs(n, m):
    return {"x": iota(n, 2, dtype="int64"), "y": iota(m, dtype="int64")}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_with_named_axes_still_opens(backend):
    plan = rc.load_plan(STORED)
    for n, m in (0, 0), (1, 2), (3, 0), (8, 6):
        x, y = (inputs := stored_inputs(n, m)).values()
        results = plan.run(inputs, backend=backend)
        assert_same_bits(results["head"], x[:3].T)
        assert_same_bits(results["pairs"], y.reshape(m // 2, 2) + n)
        assert_same_bits(results["places"], np.arange(n)[::2] * 2)
    with pytest.raises(rc.RegioncError, match=r"\(reshape\) needs .*, but m is 3 \(axis 0 of input 'y'\)"):
        plan.run(stored_inputs(2, 3), backend=backend)


def test_they_satisfy_the_schema_and_are_read_back_as_they_were(tmp_path):
    for _, text, _ in subjects():
        CHECKER.validate(json.loads(text))
        (tmp_path / "p.json").write_text(text)
        assert rc.load_plan(tmp_path / "p.json").to_json() == text


def nested(form, depth):
    formula = "n"
    for level in range(depth):
        formula = form.format(formula, level + 2)
    return formula


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("condition['right'] = nested('max({1}*n - 50, {0})', 40)", "parts once it is multiplied out"),
        ("condition['right'] = nested('(3*({0}) + n) // 2', 40)", "parts once it is multiplied out"),
        ("condition['right'] = nested('max({0} - {1}*m, 0)', 40)", "parts once it is multiplied out"),
        ("condition['right'] = '__import__(n)'", "is no formula of named axes"),
        ("condition['right'] = 'k'", "no input has an axis that is just 'k'"),
        ("condition.update(left=1, right=0)", "expected a named axis in the condition"),
        ("ramp['ramp'] = 2**63 - 1", "does not fit in 64 bits"),
        ("ramp['shape'] = ['n*100000000000000']", "not enough memory"),
        ("ramp['shape'] = ['n - 2']", r"at n = 4, m = 2, step .* reads"),
        ("ramp['shape'] = ['n - 5']", "has a negative extent"),
        ("ramp['dtype'] = 'int32'", "expected a ramp to be int64"),
        ("plan['inputs'] += many; tensors.update(many)", "named axes; the limit is 512"),
        ("plan['steps'][0]['regions'][0]['size'][0] = 'm'", "each destination stride must exceed"),
        ("plan['version'] = 1", "came with version 2"),
    ],
)
def test_a_bad_formula_is_refused_at_once(damage, message, tmp_path):
    plan = json.loads(STORED.read_text())
    ramp = next(tensor for tensor in plan["tensors"].values() if "ramp" in tensor and tensor["shape"])
    many = {f"i{k}": {"shape": [f"a{k}"], "dtype": "int8"} for k in range(600)}
    exec(damage, {"plan": plan, **plan, "condition": plan["conditions"][0], "ramp": ramp, "many": many, **globals()})
    (tmp_path / "p.json").write_text(json.dumps(plan))
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(tmp_path / "p.json").run(stored_inputs(4, 2))


def test_a_formula_that_could_not_be_read_again_is_not_written(tmp_path):
    plan = rc.compile(named_graph(np.negative, ("n" * 5000,)))
    with pytest.raises(rc.RegioncError, match="has over 4,096 characters"):
        plan.save(tmp_path / "p.json")
    assert not list(tmp_path.iterdir())


def test_strides_beside_named_axes_run_but_are_not_written_as_version_2():
    x, y = iota(3, 5)[:, :4], iota(2, 4)
    g = rc.jit(lambda x: -x).graph(x)
    g.output("z", g.inputs["x"][0] + g.input("w", ("n", 4), y.dtype))
    plan = rc.compile(g)
    assert_same_bits(plan.run({"x": x, "w": y})["z"], x[0] + y)
    with pytest.raises(rc.RegioncError, match="'x': a stored plan with named axes has no strides"):
        plan.to_json()


def weighted(x, y):
    return np.exp(x.reshape(-1, 2, 4)).sum(1).T * y.max()


def reflected(x, y):
    return np.pad(weighted(x, y), 1, "reflect")


@pytest.fixture(scope="module", params=[weighted, reflected])
def subject(request):
    """One plan for every size, and one for each."""
    plan = rc.compile(named_graph(request.param, ("n", 4), ("n",)))
    assert ("for each size" in repr(plan)) == (request.param is reflected)
    return request.param, plan


def check_run(function, plan, n, **options):
    x, y = noise(n, 4), noise(n)
    expected = function(x, y)
    out = {"y0": poisoned(expected)}
    assert plan.run({"x0": x, "x1": y}, out=out, **options)["y0"] is out["y0"]
    assert_close(out["y0"], expected)


def test_copies_and_pickles_serve_every_size(subject):
    function, plan = subject
    check_run(function, plan, 4)
    for other in copy.copy(plan), copy.deepcopy(plan), pickle.loads(pickle.dumps(plan)):
        assert repr(other) == repr(plan)
        check_run(function, other, 6)


def test_threads_run_one_plan_at_different_sizes(subject):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: check_run(*subject, n), [4, 6, 10, 8, 20, 12] * 4))


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_executor_serves_every_size(subject, backend):
    for n in 4, 10, 4:
        check_run(*subject, n, backend=backend)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((4, 4), (6,), r"axis 0 of input 'x1' is n, and has the size 6; but n is 4 \(axis 0 of input 'x0'\)"),
        ((5, 4), (5,), r"node 'reshape_0' \(reshape\) needs .*, but n is 5 \(axis 0 of input 'x0'\)"),
        ((0, 4), (0,), r"\(max\) needs 1 <= n, but n is 0"),
        ((4, 3), (4,), r"input 'x0' has the shape \(4, 3\), but the plan expects float32\[n, 4\]"),
        ((8, 4), (8,), "out for 'y0'"),
    ],
)
def test_wrong_sizes_are_named_before_anything_is_written(subject, x, y, message):
    function, plan = subject
    out = poisoned(function(noise(4, 4), noise(4)))
    with pytest.raises(rc.RegioncError, match=message):
        plan.run({"x0": noise(*x), "x1": noise(*y)}, out={"y0": out})
    assert_same_bits(out, poisoned(out))


def test_limits_are_refused_until_the_axes_have_sizes(subject):
    with pytest.raises(rc.RegioncError, match="needs a size for n"):
        subject[1]._within(rc.Limits(repeats=0))
