"""Random graphs with named axes. Each is Python text that runs on NumPy's arrays and on Tensors alike.

Each must keep one plan, which gives NumPy's values at five sizes, on both executors, before and after saving. At the
sizes that NumPy refuses, it must say which axis is wrong. `python -m tests.named_graphs 0 2000` runs those seeds.
"""

import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from math import prod
from pathlib import Path
from unittest import mock

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.api.named import NamedPlan
from regionc.errors import SizeError
from regionc.ir.target import REFERENCE, Caches
from regionc.plan.validate import validate
from tests.support import BACKENDS, assert_equal, between_guard_pages, poisoned, whole_numbers

DTYPES = "float32", "float32", "float32", "float64", "int32", "int64", "int16", "uint8"
BOUNDS = "", "", "", "", 0, 1, 1, 2, 3, 7, -1, -1, -2, -5
STEPS = "", "", "", "", "", 2, 3, -1, -1, -2
COMPARED_SIZES = 5
MOST_ELEMENTS, MOST_AXES = 150_000, 4
LARGEST_FLOAT = 4096
"""Floats are whole numbers up to this, so that every order of summation gives the same sum."""
TINY_CACHES = attrs.evolve(REFERENCE, caches=Caches(l1=64, l2=1 << 10))
"""With these, small sizes have several tiles."""


class NotOnePlanError(AssertionError):
    pass


class Trial:
    """NumPy's run of the lines so far, at one size of each axis."""

    def __init__(self, sizes):
        self.sizes, self.arrays, self.error = sizes, {}, None

    def result_of(self, expression):
        """An array, or NumPy's error."""
        try:
            with warnings.catch_warnings(action="ignore"):
                warnings.simplefilter("error", DeprecationWarning)  # as for a bad index that picks nothing
                return np.asarray(eval(expression, {"np": np}, self.arrays))
        except (ValueError, IndexError, TypeError, DeprecationWarning) as error:
            return error


class Program:
    """Lines are tried at several sizes as they are written, and kept if NumPy takes them at five."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.inputs = self.declarations("nmk"[: rng.randint(1, 3)])
        self.trials = [Trial(sizes) for sizes in self.sizes()]
        for name, (shape, dtype) in self.inputs.items():
            for trial in self.trials:
                extents = [trial.sizes.get(extent, extent) for extent in shape]
                trial.arrays[name] = whole_numbers(*extents, dtype=dtype, seed=rng.getrandbits(32))
        self.names, self.lines = list(self.inputs), []
        moves = [self.transpose, self.slice, self.flip, self.join, self.reshape, self.pad, self.repeat, self.pick]
        computations = [self.arithmetic, self.unary, self.reduce, self.scan, self.product]
        wanted = rng.randint(2, 9)
        while len(self.lines) < wanted:
            self.attempt(rng.choice([*moves, *computations, self.slice, self.arithmetic]))
        *earlier, last = self.names[len(self.inputs) :]
        self.results = [last, *rng.sample(earlier, rng.choice([0, 0, 1]))]
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {', '.join(self.results)},"])
        self.text = f"def program({', '.join(self.inputs)}):\n{body}"
        exec(self.text, names := {"np": np})
        self.function = names["program"]

    def declarations(self, axes):
        rng, dtype = self.rng, self.rng.choice(DTYPES)
        shapes = [rng.choices([*axes * 3, 1, 2, 3, 4, 8], k=rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
        shapes[0][rng.randrange(len(shapes[0]))] = axes[0]
        return {f"x{k}": (tuple(shape), rng.choice([dtype] * 30 + list(DTYPES))) for k, shape in enumerate(shapes)}

    def sizes(self):
        """Those with 0 and 1 come first, so that they are compared wherever NumPy takes them."""
        rng, shapes = self.rng, [shape for shape, _ in self.inputs.values()]
        axes = [axis for axis in "nmk" if any(axis in shape for shape in shapes)]

        def drawn(first, others):
            sizes = [rng.choice(first), *rng.sample(others, len(axes) - 1)]
            return dict(zip(rng.sample(axes, len(axes)), sizes, strict=True))

        small, usual = range(6), range(6, 24)
        found = [drawn([0], small), drawn([1], small), drawn([2, 3, 4], small), drawn([37, 64, 300, 1536], usual)]
        found += [drawn(usual, usual) for _ in range(4)]
        return [each for each in found if all(prod(each.get(n, n) for n in shape) <= MOST_ELEMENTS for shape in shapes)]

    @property
    def accepted(self):
        return [trial for trial in self.trials if trial.error is None]

    def attempt(self, write):
        name = self.names[-1] if self.rng.random() < 0.7 else self.rng.choice(self.names)
        expression = write(name) if self.rank(name) else f"{name}[None]"
        results = {trial: trial.result_of(expression) for trial in self.accepted}
        arrays = [result for result in results.values() if isinstance(result, np.ndarray)]
        if sum(map(_is_manageable, arrays)) < COMPARED_SIZES or not any(array.size for array in arrays):
            return
        self.names.append(new := f"v{len(self.lines)}")
        self.lines.append(f"{new} = {expression}")
        for trial, result in results.items():
            if isinstance(result, Exception):
                trial.error = result
            elif _is_manageable(result):
                trial.arrays[new] = result
            else:
                self.trials.remove(trial)

    def extents(self, x):
        """For each axis, its extent at every size."""
        return list(zip(*(trial.arrays[x].shape for trial in self.accepted), strict=True))

    def rank(self, x):
        return len(self.extents(x))

    def axis(self, x):
        return self.rng.randrange(-self.rank(x), self.rank(x))

    def order(self, x):
        return self.rng.sample(range(self.rank(x)), self.rank(x))

    def along(self, x, axis, item):
        return f"{x}[{':, ' * (axis % self.rank(x))}{item}]"

    def bounds(self):
        return f"{self.rng.choice(BOUNDS)}:{self.rng.choice(BOUNDS)}:{self.rng.choice(STEPS)}"

    def partner(self, x):
        """Another value, arranged to broadcast to the shape of x at every size."""
        y = self.rng.choice(self.names)
        spare, kept, key = dict(enumerate(self.extents(y))), [], []
        for extent in self.extents(x):
            same = [axis for axis in spare if spare[axis] == extent]
            # NumPy would broadcast x from 1 to an empty slice, which a named axis never is.
            others = [axis for axis in spare if (1, 0) not in zip(extent, spare[axis], strict=True)]
            if same or (others and self.rng.random() < 0.2):
                kept.append(self.rng.choice(same or others))
                key.append(":" if same else self.rng.choice([":1", "-1:"]))
                del spare[kept[-1]]
            else:
                key.append("None")
        summed = f"{y}.sum({tuple(spare)})" if spare else y
        order = [sorted(kept).index(axis) for axis in kept]
        turned = summed if order == sorted(order) else f"{summed}.transpose({order})"
        return f"{turned}[{', '.join(key)}]"

    def transpose(self, x):
        swapped = f"np.swapaxes({x}, {self.axis(x)}, {self.axis(x)})"
        return self.rng.choice([f"{x}.T", f"{x}.transpose({self.order(x)})", swapped])

    def slice(self, x):
        items = [":", ":", "None", self.rng.randint(-2, 2), *(self.bounds() for _ in range(6))]
        return f"{x}[{', '.join(map(str, self.rng.choices(items, k=self.rank(x))))}]"

    def flip(self, x):
        return self.rng.choice([f"np.flip({x})", f"np.flip({x}, {self.axis(x)})", f"np.rot90({x})"])

    def join(self, x):
        axis, other = self.axis(x), self.rng.choice(self.names)
        part, alike = self.along(x, axis, self.bounds()), f"np.broadcast_to({self.partner(x)}, {x}.shape)"
        parts = ", ".join(self.rng.choices([x, other, part, part, alike], k=self.rng.randint(2, 3)))
        joins = [f"np.concatenate([{parts}], {axis})"] * 3
        return self.rng.choice([*joins, f"np.stack([{x}, {other}], {axis})", f"np.stack([{alike}, {x}], {axis})"])

    def reshape(self, x):
        rng, axes = self.rng, self.order(x) if self.rng.random() < 0.3 else range(self.rank(x))
        extents, at = [f"{x}.shape[{axis}]" for axis in axes], rng.randrange(self.rank(x))
        merged, factor = " * ".join(extents[at : at + 2]), rng.choice([2, 3])
        if rng.random() < 0.6:
            extents[at : at + 2] = rng.choice([[merged], [merged, "1"], ["-1"]])
        else:
            extents[at : at + 1] = rng.sample([str(factor), rng.choice(["-1", f"{extents[at]} // {factor}"])], 2)
        return f"{x}.reshape({', '.join(extents)})"

    def pad(self, x):
        widths = [tuple(self.rng.choices([0, 0, 1, 2], k=2)) for _ in range(self.rank(x))]
        return f"np.pad({x}, {widths}{self.rng.choice(['', ', constant_values=2', ', mode=' + repr('edge')])})"

    def repeat(self, x):
        rng, other = self.rng, self.rng.choice(list(self.inputs))
        return rng.choice(
            [
                f"np.tile({x}, {rng.choices([1, 1, 2, 3], k=self.rank(x))})",
                f"np.repeat({x}, {rng.randint(2, 3)}, {self.axis(x)})",
                f"np.broadcast_to({x}, ({other}.shape[0], *{x}.shape))",
                f"np.broadcast_to({self.along(x, self.axis(x), ':1')}, {x}.shape)",
            ]
        )

    def pick(self, x):
        axis, offset = self.axis(x), self.rng.randint(-2, 2)
        return self.rng.choice(
            [
                f"np.lib.stride_tricks.sliding_window_view({x}, {self.rng.randint(1, 3)}, {axis})",
                f"np.diagonal({x}, {offset})",
                f"np.triu({x}, {offset})",
                self.along(x, axis, [offset, 0]),
                f"np.take_along_axis({x}, np.argsort({x}, {axis}, kind='stable'), {axis})",
                f"np.split({x}, 2, {axis})[1]",
            ]
        )

    def arithmetic(self, x):
        y, z, axis = self.partner(x), self.partner(x), self.axis(x)
        return self.rng.choice(
            [
                *(f"{x} {operator} {y}" for operator in "+-*<"),
                f"np.maximum({y}, {x})",
                f"np.where({y} > 0, {x}, {z})",
                f"{self.along(x, axis, '1:')} - {self.along(x, axis, ':-1')}",
                f"{x} - {x}.sum({axis}, keepdims=True)",
                f"{x} > {x}.mean({axis}, keepdims=True)",
            ]
        )

    def unary(self, x):
        cast = f"{x}.astype('int64').astype('{self.rng.choice(DTYPES)}')"
        sized = f"{x}.astype('int32') + {x}.shape[{self.axis(x)}]"
        return self.rng.choice([f"{x} * 2 + 1", f"abs({x})", f"{x}.clip(0, 2)", f"{x} % 3", cast, sized])

    def reduce(self, x):
        rng = self.rng
        axes = rng.choice([self.axis(x), self.axis(x), tuple(self.order(x)[:2]), None])
        return f"{x}.{rng.choice(['sum', 'sum', 'max', 'min', 'any', 'argmax'])}({axes}, keepdims={rng.random() < 0.5})"

    def scan(self, x):
        return f"{self.rng.choice(['np.cumsum', 'np.maximum.accumulate', 'np.sort'])}({x}, {self.axis(x)})"

    def product(self, x):
        """Labels are shared only by axes that are alike at every size."""
        rng, y = self.rng, self.rng.choice(self.names)
        left, spare, right = "abcd"[: self.rank(x)], dict(zip("abcd", self.extents(x), strict=False)), ""
        for label, extent in zip("wxyz", self.extents(y), strict=False):
            same = [each for each in spare if spare[each] == extent]
            right += rng.choice(same) if same and rng.random() < 0.8 else label
            spare.pop(right[-1], None)
        kept = [
            label
            for label in sorted({*left, *right})
            if rng.random() < (0.3 if label in left and label in right else 0.9)
        ]
        points = [trial.arrays[x].size * trial.arrays[y].size for trial in self.accepted]
        if max(points) > 100 * MOST_ELEMENTS or rng.random() < 0.2:
            return f"{x} @ np.arange({3 * self.extents(x)[-1][0]}, dtype={x}.dtype).reshape(-1, 3).clip(0, 2)"
        return rng.choice(
            [
                *[f"np.einsum('{left},{right}->{''.join(rng.sample(kept, len(kept)))}', {x}, {y})"] * 2,
                f"{x} @ np.swapaxes({x}, -1, -2)",
                f"{x} @ {y}" if self.rank(y) <= 2 else f"np.swapaxes({x}, -1, -2) @ {x}",
            ]
        )

    def graph(self):
        graph = rc.Graph()
        results = self.function(*(graph.input(name, *type) for name, type in self.inputs.items()))
        for name, result in zip(self.results, results, strict=True):
            graph.output(f"{name}_out", result)
        return graph


def _is_manageable(array):
    is_exact = array.dtype.kind != "f" or np.abs(array).max(initial=0) <= LARGEST_FLOAT
    return array.size <= MOST_ELEMENTS and array.ndim <= MOST_AXES and is_exact


def check_values(case, trial, plan, at_end):
    inputs = {name: between_guard_pages(trial.arrays[name], at_end) for name in case.inputs}
    expected = {f"{name}_out": trial.arrays[name] for name in case.results}
    for backend in BACKENDS:
        out = {name: between_guard_pages(poisoned(wanted), at_end) for name, wanted in expected.items()}
        for name, actual in plan.run(inputs, backend=backend, out=out).items():
            assert_equal(actual, expected[name])


def check_refusal(case, trial, plan):
    with pytest.raises(SizeError, match=r"^node '\w+' \(\w+\) needs .*, but [nmk] is \d+ \(axis \d of input 'x\d'\)"):
        plan.run({name: trial.arrays[name] for name in case.inputs})


def check_graph(seed, folder):
    """Counts what was checked."""
    case, trial = Program(seed), None
    compared, refused = case.accepted[:COMPARED_SIZES], [trial for trial in case.trials if trial.error]
    try:
        plan = rc.compile(case.graph())
        if not isinstance(plan, NamedPlan):
            raise NotOnePlanError(plan.explain())
        plan.save(folder / "plan.json")
        loaded = rc.load_plan(folder / "plan.json")
        assert loaded.to_json() == plan.to_json()
        for trial in compared:
            with mock.patch("regionc.passes.regroup.REFERENCE", TINY_CACHES if seed % 2 else REFERENCE):
                validate(plan._at(trial.sizes)._program)
                check_values(case, trial, plan, at_end=True)
                check_values(case, trial, loaded, at_end=False)
        for trial in refused:
            check_refusal(case, trial, plan)
            check_refusal(case, trial, loaded)
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(f"seed {seed}, on {case.inputs} at {trial and trial.sizes}:\n{case.text}")
        raise
    with_size = {f"with a size of {n}": sum(n in trial.sizes.values() for trial in compared) for n in (0, 1)}
    return Counter({"graphs": 1, "sizes equal": len(compared), **with_size, "sizes refused by both": len(refused)})


if __name__ == "__main__":
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(*map(int, sys.argv[1:])):
            try:
                counts += check_graph(seed, Path(folder))
            except (Exception, pytest.fail.Exception) as error:
                traceback.print_exception(error, limit=-3)
                counts["not one plan" if isinstance(error, NotOnePlanError) else "FAILED"] += 1
    print(dict(counts))
    sys.exit("FAILED" in counts or "not one plan" in counts)
