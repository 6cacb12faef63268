"""What the passes make of named axes, and what a plan becomes at each size."""

from copy import copy

import numpy as np
import pytest

import regionc as rc
from regionc.ir.sizing import Sizer
from regionc.plan.validate import validate
from tests.named_graphs import TINY_CACHES
from tests.support import assert_equal, whole_numbers

WEIGHTS = np.arange(48, dtype=np.float32).reshape(12, 4) / 48


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def attention(x):
    heads = x.reshape(x.shape[0], 3, 4).transpose(1, 0, 2)
    mixed = softmax(heads @ heads.transpose(0, 2, 1)) @ heads
    return mixed.transpose(1, 0, 2).reshape(x.shape) @ WEIGHTS


def compiled(function, *shapes):
    g = rc.Graph()
    g.output("y", function(*(g.input(f"x{k}", shape) for k, shape in enumerate(shapes))))
    return rc.compile(g)


def check(plan, function, *shapes):
    arrays = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]
    for backend in ("numpy", "native"):
        result = plan.run({f"x{k}": x for k, x in enumerate(arrays)}, backend=backend)["y"]
        np.testing.assert_allclose(result, function(*arrays), atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("function", "steps", "nests"),
    [
        (lambda x: x[::-1, ::-1].T[1:, :5], 1, 1),
        (lambda x: x[1:] - x[:-1], 1, 1),
        (lambda x: x[::2, 1::3].T[::-1], 1, 1),
        (lambda x: np.concatenate([x, x[:, :2]], 1).T + 1, 1, 2),
        (lambda x: np.pad(x, ((1, 2), (3, 1))).T, 1, 5),
        (lambda x: (x * 2).T.sum(0) + 1, 1, 1),
        (lambda x: x - x.sum(1, keepdims=True), 1, 2),
        (lambda x: x.T.reshape(x.shape).T * 2, 2, 2),
    ],
)
def test_chains_fuse_where_that_is_right_at_every_size(function, steps, nests):
    plan = compiled(function, ("n", "m"))
    assert (len(plan._program.steps), plan._program.regions) == (steps, nests)
    for n, m in [(0, 0), (0, 3), (3, 0), (1, 1), (2, 1), (7, 19)]:
        validate(plan._at({"n": n, "m": m})._program)
        check(plan, function, (n, m))


def test_a_fusion_that_is_declined_says_why():
    plan = compiled(lambda x: x.T.reshape(x.shape).T * 2, ("n", "m"))
    assert "do not compose in one way at every size" in str(plan.explain())


def tiles_of(plan):
    return [stage.tiles for step in plan._program.steps for stage in step.stages[-1:]]


@pytest.mark.parametrize("rows", [1, 7, 96, 4096, 4099])
def test_tiles_are_those_of_a_plan_for_that_size(rows):
    sized = compiled(softmax, ("n", 500))._at({"n": rows})
    validate(sized._program)
    assert tiles_of(sized) == tiles_of(compiled(softmax, (rows, 500)))


def test_stages_become_steps_where_no_tiles_suit():
    plan = compiled(attention, ("n", 12))
    assert [len(step.stages) for step in plan._program.steps] == [5, 1]
    for n, steps in [(1, 5), (400, 2), (401, 5), (400, 2)]:
        sized = plan._at({"n": n})._program
        validate(sized)
        assert len(sized.steps) == steps
        check(plan, attention, (n, 12))


def test_what_a_size_does_not_touch_stays_the_same_object():
    plan = compiled(lambda x, y: np.concatenate([softmax(x) @ WEIGHTS, y]), ("n", 12), ("m", 4))
    before, after = (plan._at({"n": 3, "m": m})._program for m in (100, 101))
    assert [a is b for a, b in zip(before.steps, after.steps, strict=True)] == [True, False]


def centred(x):
    return x - x.sum(-1, keepdims=True)


def at_rows(x):
    return np.abs(x[..., 0]).astype("int64") % 2


CHAINS = {
    "tiles of two axes": lambda x, y: centred(x).transpose(1, 0, 2)[:, ::-1],
    "a border beside tiles": lambda x, y: np.pad(centred(x), 1),
    "unlike tiled steps": lambda x, y: np.concatenate([centred(centred(x).sum(1).T).T, centred(y)]),
    "stages that become steps": lambda x, y: np.pad(centred(x @ x.transpose(0, 2, 1)) @ x, 1) + np.sort(y).sum(),
    "a gather": lambda x, y: y[at_rows(x) - 1],
    "a scatter": lambda x, y: rc.ops.scatter(y, at_rows(x)[:, :1], x[:, 0], reduction="sum"),
    "a scatter of one column": lambda x, y: rc.ops.scatter(y[:, 0], at_rows(x)[:, 0], x[:, 0, 1], reduction="sum"),
    "an extern's parameter": lambda x, y: np.bincount(at_rows(y), minlength=x.shape[1] + 2),
    "a size as data": lambda x, y: x[:, :1].sum(0) + y.shape[0] + np.prod(y[2:] > 0, 0, "float32"),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_size_is_right_whichever_came_before(name, monkeypatch):
    monkeypatch.setattr("regionc.passes.regroup.REFERENCE", TINY_CACHES)
    plan = compiled(CHAINS[name], ("n", "m", 4), ("k", 4))
    for n, m, k in (6, 10, 67), (6, 10, 2), (6, 40, 67), (60, 40, 67), (9, 14, 64), (5, 21, 3), (0, 3, 3), (1, 1, 2):
        sized, first = (each._at({"n": n, "m": m, "k": k}) for each in (plan, copy(plan)))
        validate(sized._program)
        assert sized.to_json() == first.to_json()
        x, y = whole_numbers(n, m, 4), whole_numbers(k, 4, seed=1)
        assert_equal(plan.run({"x0": x, "x1": y}, backend="numpy")["y"], CHAINS[name](x, y))


def test_a_stage_that_only_copies_becomes_a_region(monkeypatch):
    def copied(x):
        return np.flip(np.tile(x @ WEIGHTS[:8, :3], (3, 1, 3))).max()

    monkeypatch.setattr("regionc.passes.regroup.REFERENCE", TINY_CACHES)
    check(compiled(copied, ("m", "n", 8)), copied, (4, 1, 8))


def test_an_index_is_checked_against_the_size_of_this_run():
    plan = compiled(lambda x, at: x[at.astype("int64")], ("n",), (1,))
    assert plan.run({"x0": np.arange(4, dtype="f4"), "x1": np.float32([3])})["y"] == 3
    with pytest.raises(IndexError, match="3"):
        plan.run({"x0": np.arange(3, dtype="f4"), "x1": np.float32([3])})


def test_a_tensor_that_shrinks_as_its_axis_grows_has_room():
    def shrinking(x):
        rest = np.sort(np.broadcast_to(x.sum(), (20, 40))[x.shape[0] :] + np.arange(40, dtype="f4"))
        return np.sort(np.sort(-rest) * 2) + rest

    plan = compiled(shrinking, ("n",))
    validate(plan._at({"n": 17})._program)


def test_a_number_past_64_bits_is_refused():
    plan = compiled(np.negative, ("n",))
    with pytest.raises(rc.RegioncError, match="64 bits"):
        Sizer(plan._program).at({"n": 2**63})
