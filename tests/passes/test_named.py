"""What the passes make of named axes, and what a plan becomes at each size."""

import numpy as np
import pytest

import regionc as rc
from regionc.plan.validate import validate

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
