"""Whatever is done to a plan's file, it is refused or it runs within bounds, and `verify` notices a wrong result.

`python -m tests.plan.test_damage COUNT` damages that many files, and prints what became of them.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import regionc as rc
from tests.onnx.models import model
from tests.support import graph_of, noise

X, INDICES = noise(6, 9, 4), np.zeros((2, 3), "int64")
MODEL = """g (float[6, 9, 4] x0) => (float[?, ?, ?] y0) {
    a = Transpose<perm = [2, 0, 1]>(x0)  b = Softmax(a)  c = Concat<axis = 1>(b, a)  y0 = LogSoftmax(c)
}"""
GUARD = 256


def moved(x, _):
    return np.pad(np.roll(x, 2, 1).T[::-1], 1, constant_values=3), np.tile(x[:2, ::2], (1, 2, 1))


def computed(x, indices):
    mask = x > 0.5
    return rc.ops.max_pool(x, 3, padding=1)[indices].sum(0), mask, np.concatenate([mask.T, mask.T[:1]])


def resized(x, _):
    return rc.ops.resize(np.pad(x, 1).T, (7, 20), mode="linear")


def scattered(x, indices):
    return rc.ops.scatter(x[0, ::-1], indices, x[1, :2, :3], reduction="max")


def drawn(x, indices):
    return rc.render.rasterize(x[:1], indices, (5, 9))[0]


@cache
def subjects():
    """Graphs, each with its plan's text and that plan's results on inputs that `verify` never sees."""
    graphs = [graph_of(function, X, INDICES) for function in (moved, computed, resized, scattered, drawn)]
    graphs.append(rc.from_onnx(model(MODEL), lower="movement"))
    plans = [(graph, rc.compile(graph)) for graph in graphs] + [(graphs[0], rc.compile(graphs[0], fuse=False))]
    result = []
    for graph, plan in plans:
        rng, cases = np.random.default_rng(1234), []
        while len(cases) < 12:
            arrays = rng.uniform(-2, 2, X.shape).astype("f4"), rng.integers(rng.choice([-4, 0]), 6, INDICES.shape)
            inputs = dict(zip(graph.inputs, arrays, strict=False))
            if expected := outcome(plan, inputs, "numpy"):
                cases.append((inputs, expected))
        result.append((graph, plan.to_json(), cases))
    return result


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key not in ("ops", "shown", "node", "reason"):
            yield value, key
            if isinstance(child, dict | list):
                yield from places(child)


def edit(plan, rng):
    spots = list(places(plan))
    parent, key = rng.choice(spots)
    old, (other, other_key) = parent[key], rng.choice(spots)
    if rng.random() < 0.08:
        del parent[key]
    elif key in ("hex", "base64") and isinstance(old, str) and old:
        at = rng.randrange(len(old))
        parent[key] = old[:at] + rng.choice("0123456789abcdef") + old[at + 1 :]
    elif isinstance(old, int) and rng.random() < 0.9:
        parent[key] = rng.choice([old + 1, old - 1] * 2 + [-old, 2 * old, old // 2, 0, 1, 2**31, 2**62, -(2**62)])
    elif isinstance(old, str) and rng.random() < 0.9:
        texts = [container[k] for container, k in spots if isinstance(container[k], str)]
        alike = [container[k] for container, k in spots if k == key and isinstance(container[k], str)]
        parent[key] = rng.choice(rng.choice([texts, alike, alike]))
    elif isinstance(old, list) and old and rng.random() < 0.7:
        old.insert(rng.randrange(len(old)), old.pop() if rng.random() < 0.8 else old[-1])
    else:
        parent[key] = json.loads(json.dumps(rng.choice([None, 1.5, [], {}, other[other_key]])))


def damaged(text, rng):
    if rng.random() < 0.05:
        at = rng.randrange(len(text))
        return text[:at].encode() + rng.choice([b"", rng.randbytes(1) + text[at + 1 :].encode()])
    plan = json.loads(text)
    for _ in range(rng.choice([1, 1, 1, 1, 2])):
        edit(plan, rng)
    return json.dumps(plan).encode()


def guarded(like, byte):
    """An array amid bytes that a run must neither read nor write, and those bytes."""
    block = np.full(like.nbytes + 2 * GUARD, byte, np.uint8)
    array = block[GUARD:-GUARD].view(like.dtype).reshape(like.shape)
    return array, (block[:GUARD], block[-GUARD:])


def outcome(plan, inputs, backend, like=None):
    """The results, or none if the run is refused. The executors get different bytes around their arrays."""
    byte = 0x55 if backend == "numpy" else 0x66
    given = {name: guarded(array, byte) for name, array in inputs.items()}
    for name, (array, _) in given.items():
        array[...] = inputs[name]
    out = {name: guarded(array, byte) for name, array in (like or {}).items()}
    arrays = [{name: array for name, (array, _) in side.items()} for side in (given, out)]
    try:
        results = plan.run(arrays[0], backend=backend, out=arrays[1])
    except rc.RegioncError:
        results = {}
    assert all((guard == byte).all() for _, guards in (*given.values(), *out.values()) for guard in guards)
    return results


def same(first, second, tolerance):
    return first.keys() == second.keys() and all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(a, b, tolerance, tolerance, equal_nan=True)
        for a, b in ((first[name], second[name]) for name in first)
    )


def fate(seed, folder):
    graph, text, cases = subjects()[seed % len(subjects())]
    (folder / "p.json").write_bytes(damaged(text, random.Random(seed)))
    try:
        plan = rc.load_plan(folder / "p.json")
    except rc.RegioncError:
        return "refused"
    reference = outcome(plan, cases[0][0], "numpy")
    static = {name: array for name, array in reference.items() if plan._program.tensors[name].type.is_static}
    assert same(reference, outcome(plan, cases[0][0], "native", static), 1e-4), f"the executors disagree on {seed}"
    # This is ten times what `verify` allows, so that a difference at the very edge of its tolerance is no miss.
    differs = not all(same(expected, outcome(plan, inputs, "numpy"), 1e-3) for inputs, expected in cases)
    if rc.verify(graph, plan):
        return "missed" if differs else "same result"
    return "differs and rejected" if differs else "same result on these inputs, but rejected"


def test_the_plans_have_every_kind_of_step():
    steps = [step for _, text, _ in subjects() for step in json.loads(text)["steps"]]
    assert {step["kind"] for step in steps} == {"raster", "compute", "scatter", "kernel", "call"}
    assert any(step.get("stages") for step in steps)


def test_random_damage(tmp_path):
    fates = {seed: fate(seed, tmp_path) for seed in range(140)}
    assert [seed for seed in fates if fates[seed] == "missed"] == []
    assert {"refused", "differs and rejected"} <= set(fates.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        counts = Counter(fate(seed, Path(name)) for seed in range(int(sys.argv[1])))
    print(*(f"{count:6}  {title}" for title, count in counts.most_common()), sep="\n")
    sys.exit(counts["missed"] > 0)
