"""Whatever is done to a plan with named axes, it is refused or it runs within its buffers, at every size.

`python -m tests.plan.test_damage_named COUNT` damages that many files, and prints what became of them.
"""

import json
import random
import re
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import regionc as rc
from regionc.plan.validate import validate
from tests.onnx.models import model
from tests.plan.test_damage import damaged, outcome, places, same
from tests.support import named_graph

SIZES = [(0, 0), (1, 1), (0, 3), (2, 0), (2, 5), (7, 4), (12, 3), (33, 9)]
MODEL = """g (float[n, 4] x0, float[m, 4] x1) => (float[?, ?] y0) {
    a = Concat<axis = 0>(x0, x1)  b = Softmax(a)  y0 = Transpose(b)
}"""
LARGEST = 1 << 24
"""In bytes. A valid plan may ask for any memory and time, and one that asks for more than this is not run."""
NUMBERS = {"shape", "size", "reduce", "offset", "stride", "count", "src", "dst", "tiles", "extent", "divisor"}
NUMBERS |= {"width", "ramp", "arena", "parameters", "left", "right"}
FORMULAS = [
    *("{} + 1", "{} - 1", "-{}", "2*{}", "{} // 2", "{}*n", "{} + m", "{} - m", "{} + n - 7", "{}*(n - 1)"),
    *("min({}, 6)", "max({}, 1)", "{} + max(n - 8, 0)", "{} + 1 - min(n, 1)", "{} + n - 2*(n // 2)"),
    *("n", "m", "k", "{}*4611686018427387904", "{}*1099511627776", "*".join("n" * 40), "n // 0", "n**m", "1 - 1"),
]


def moved(x, y):
    return np.pad(np.concatenate([x, y])[::2].T[::-1], 1, constant_values=3), np.tile(
        x[:10].reshape(-1, 2, 2), (2, 3, 2)
    )


def attending(x, y):
    scores = np.exp(x @ y.T)
    return (scores / (1 + scores.sum(1, keepdims=True))) @ y, np.tril(x).max(0)


def indexed(x, y):
    rows = (y[:, :2] > 0).astype("int64")
    return x[rows].sum(1), rc.ops.scatter(y, rows, y[:, 2:], axis=1, reduction="max"), x.reshape(-1, 2, 4) + 1


def scanned(x, y):
    return np.concatenate([x, y]).T + 1


def layered(x, y):
    """Its first and its third step are twins."""
    z = np.sort(x - x.sum(1, keepdims=True))
    return z - z.sum(1, keepdims=True), y + 1


@cache
def subjects():
    graphs = [named_graph(function, ("n", 4), ("m", 4)) for function in (moved, attending, indexed, scanned)]
    graphs.append(rc.from_onnx(model(MODEL), lower="movement"))
    graphs.append(named_graph(layered, ("n", 4), ("m", 4)))
    plans = [(graph, rc.compile(graph)) for graph in graphs] + [(graphs[1], rc.compile(graphs[1], fuse=False))]
    return [(graph, plan.to_json(), [outcome(plan, inputs, "numpy") for inputs in cases()]) for graph, plan in plans]


@cache
def cases():
    rng = np.random.default_rng(1234)
    return [{f"x{k}": rng.uniform(-2, 2, (n, 4)).astype("f4") for k, n in enumerate(sizes)} for sizes in SIZES]


def number_places(plan):
    """By the member that they are in, so that a rare one is chosen as often as a stride."""
    found = {}
    for parent, key in places(plan):
        if key in NUMBERS and not isinstance(value := parent[key], dict):
            spots = [(value, k) for k in range(len(value))] if isinstance(value, list) else [(parent, key)]
            found.setdefault(key, []).extend(spots)
    return {key: spots for key, spots in found.items() if spots}


def edit_formulas(plan, rng):
    groups, kind = number_places(plan), rng.random()
    parent, key = rng.choice(rng.choice(list(groups.values())))
    old = parent[key]
    if kind < 0.08 and plan.get("conditions"):
        del plan["conditions"][rng.randrange(len(plan["conditions"]))]
    elif kind < 0.12:
        condition = {"left": rng.choice(["n", 3, "m"]), "relation": rng.choice(["==", "<="]), "right": old}
        plan.setdefault("conditions", []).append(condition)
    elif kind < 0.2 and isinstance(old, str):
        parent[key] = re.sub(r"\b[nm]\b", lambda _: rng.choice("nm"), old)
    else:
        new = rng.choice(FORMULAS).format(f"({old})")
        # The same change wherever a formula occurs keeps more plans valid.
        everywhere = [(p, k) for spots in groups.values() for p, k in spots if p[k] == old]
        for each, at in everywhere if kind < 0.45 and isinstance(old, str) else [(parent, key)]:
            each[at] = new


def damaged_named(text, rng):
    if rng.random() < 0.3:
        return damaged(text, rng)
    plan = json.loads(text)
    for _ in range(rng.choice([1, 1, 1, 2])):
        edit_formulas(plan, rng)
    return json.dumps(plan).encode()


def results_at(plan, inputs, seed):
    """None if it is too large to run."""
    try:
        program = plan._at(plan._axes.sizes_of({name: x.shape for name, x in inputs.items()}))._program
    except (rc.RegioncError, KeyError):
        return outcome(plan, inputs, "native")
    points = [nest.box.volume for step in program.steps for nest in step.nests]
    if max([*points, *(buffer.type.nbytes for buffer in program.tensors.values())]) > LARGEST:
        return None
    validate(program)  # all of it, where a run checks only what the sizes change
    reference = outcome(plan, inputs, "numpy")
    static = {name: array for name, array in reference.items() if program.tensors[name].type.is_static}
    assert same(reference, outcome(plan, inputs, "native", static), 1e-4), f"the executors disagree on {seed}"
    return reference


def fate(seed, folder):
    graph, text, expected = subjects()[seed % len(subjects())]
    (folder / "p.json").write_bytes(damaged_named(text, random.Random(seed)))
    try:
        plan = rc.load_plan(folder / "p.json")
    except rc.RegioncError:
        return "refused when loaded"
    results = [results_at(plan, inputs, seed) for inputs in cases()]
    if None in results:
        return "too large to run"
    changed = [result for result, wanted in zip(results, expected, strict=True) if not same(result, wanted, 1e-3)]
    if rc.verify(graph, plan, backend="numpy"):
        return "missed" if changed else "same result"
    if not changed:
        return "same result at these sizes, but rejected"
    return "differs and rejected" if any(changed) else "refused at some size, and rejected"


def test_the_plans_have_every_kind_of_formula():
    plans = [json.loads(text) for _, text, _ in subjects()]
    assert {key for plan in plans for key in number_places(plan)} == NUMBERS - {"parameters"}


def test_random_damage(tmp_path):
    fates = {seed: fate(seed, tmp_path) for seed in range(36)}
    assert [seed for seed in fates if fates[seed] == "missed"] == []
    assert {"refused when loaded", "refused at some size, and rejected", "differs and rejected"} <= set(fates.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        counts = Counter(fate(seed, Path(name)) for seed in range(int(sys.argv[1])))
    print(*(f"{count:6}  {title}" for title, count in counts.most_common()), sep="\n")
    sys.exit(counts["missed"] > 0)
