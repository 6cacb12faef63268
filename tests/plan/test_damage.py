"""Whatever is done to a plan's file, it is refused or it runs within bounds, and alike on both executors."""

import json
import random

import numpy as np
import pytest

import regionc as rc
from tests.support import graph_of, noise

X, INDICES = noise(6, 9, 4), np.array([[0, 1, 2], [2, 3, 1]])


def every_kind(x, indices):
    resized = rc.ops.resize(np.pad(x, 1).T, (7, 20), mode="linear")
    gathered = rc.ops.max_pool(x, 3, padding=1)[indices].sum(0)
    scattered = rc.ops.scatter(x[0, ::-1], indices, x[1, :2, :3], reduction="max")
    return resized, gathered, scattered, np.roll(x, 2, 1), rc.render.rasterize(x[:1], indices, (5, 9))[0]


TEXT = rc.compile(graph_of(every_kind, X, INDICES)).to_json()


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in ("ops", "shown", "node", "reason"):
            yield value, key
            if isinstance(child, dict | list):
                yield from places(child)


def damaged(rng):
    plan = json.loads(TEXT)
    spots = list(places(plan))
    parent, key = rng.choice(spots)
    old, (other, other_key) = parent[key], rng.choice(spots)
    if rng.random() < 0.1:
        del parent[key]
    elif isinstance(old, int) and rng.random() < 0.8:
        parent[key] = rng.choice([old + 1, old - 1, -old, 2 * old, 0, 1, 2**31, 2**62, -(2**62)])
    elif isinstance(old, str) and rng.random() < 0.8:
        parent[key] = rng.choice([container[k] for container, k in spots if isinstance(container[k], str)])
    else:
        parent[key] = json.loads(json.dumps(rng.choice([None, 1.5, [], {}, other[other_key]])))
    return plan


def outcome(plan, backend):
    try:
        return plan.run({"x0": X, "x1": INDICES}, backend=backend)
    except rc.RegioncError:
        return {}


@pytest.mark.parametrize("seed", range(3))
def test_random_damage(seed, tmp_path):
    rng, refused = random.Random(seed), 0
    for _ in range(40):
        (tmp_path / "p.json").write_text(json.dumps(damaged(rng)))
        try:
            plan = rc.load_plan(tmp_path / "p.json")
        except rc.RegioncError:
            refused += 1
            continue
        reference, native = outcome(plan, "numpy"), outcome(plan, "native")
        assert reference.keys() == native.keys()
        for name in reference:
            np.testing.assert_allclose(native[name], reference[name], rtol=1e-5, atol=1e-5)
    assert 0 < refused < 40
