"""Random programs of views, copies and writes. Each is Python text that runs on NumPy's arrays and under jit alike.

`python -m tests.mutations 20000` runs that many, and compares every result and every argument.
"""

import random
import sys
from collections import Counter
from math import prod
from unittest import mock

import numpy as np

import regionc as rc
from regionc.passes import writes
from regionc.plan.decode import decode
from tests.support import assert_same_bits, whole_numbers

DTYPES = "int32", "int32", "int64", "float32", "float64", "uint8", "int16"
SIDES = 1, 2, 3, 4, 4, 5, 6, 6, 8, 19, 40
MOST_ELEMENTS = 4000
UNSURE = "only NumPy's choice of a memory order"
LAYOUTS = [
    *[lambda new, shape: new(shape)] * 3,
    lambda new, shape: new(shape[::-1]).T,
    lambda new, shape: new(shape)[::-1],
    lambda new, shape: new((*shape[:-1], 2 * shape[-1]))[..., ::2],
    lambda new, shape: new([n + 2 for n in shape])[(slice(1, -1),) * len(shape)],
]


class Program:
    """Lines are tried on real arrays as they are written, so that only those that NumPy takes are kept."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.dtype = rng.choice(DTYPES)
        self.inputs = [(self.shape(), rng.choice(LAYOUTS), rng.getrandbits(32)) for _ in range(rng.randint(1, 3))]
        self.parameters = [f"x{k}" for k in range(len(self.inputs))]
        self.arrays = dict(zip(self.parameters, self.arguments(), strict=True))
        self.lines = []
        for _ in range(rng.randint(3, 14)):
            self.attempt(rng.choice([self.view] * 3 + [self.copy] * 2 + [self.write] * 4))
        results = rng.sample(sorted(self.arrays), min(len(self.arrays), rng.randint(1, 4)))
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {', '.join(results)},"])
        self.text = f"def program({', '.join(self.parameters)}):\n{body}"
        exec(self.text, names := {"np": np, "__name__": "program"})
        self.function = names["program"]

    def arguments(self):
        return [
            layout(lambda shape, seed=seed: whole_numbers(*shape, dtype=self.dtype, seed=seed), shape)
            for shape, layout, seed in self.inputs
        ]

    def shape(self):
        while prod(shape := self.rng.choices(SIDES, k=self.rng.randint(1, 3))) > MOST_ELEMENTS:
            pass
        return tuple(shape)

    def attempt(self, kind):
        name = self.rng.choice(sorted(self.arrays))
        line, names = kind(name, self.arrays[name]), {"np": np, **self.arrays}
        line = line if kind == self.write else f"t{len(self.lines)} = {line}"
        try:
            with np.errstate(all="ignore"):
                exec(line, names)
        except (ValueError, IndexError, TypeError):
            return
        self.lines.append(line)
        self.arrays = {name: value for name, value in names.items() if isinstance(value, np.ndarray | np.generic)}

    def range(self, extent, length=None):
        rng = self.rng
        length = rng.randint(0 if rng.random() < 0.03 else min(1, extent), extent) if length is None else length
        step = rng.choice([step for step in (1, 1, 1, 2, 3) if (length - 1) * step < extent] or [1])
        start = rng.randint(0, max(0, extent - 1 - (length - 1) * step))
        last = start + (length - 1) * step
        if length and rng.random() < 0.2:
            return f"{last}:{start - 1 if start else ''}:-{step}"
        return f"{start}:{last + 1 if length else start}:{step}"

    def items(self, shape):
        rng = self.rng
        return [rng.choice([":", self.range(n), self.range(n), str(rng.randint(-n, max(0, n - 1)))]) for n in shape]

    def key(self, shape):
        items = self.items(shape[: self.rng.randint(0, len(shape))])
        if self.rng.random() < 0.15:
            items.insert(self.rng.randint(0, len(items)), "None")
        return ", ".join(items) or "..."

    def indices(self, name, extent, length):
        """Distinct, as NumPy does not promise which of two writes to one element wins."""
        chosen = self.rng.sample(range(extent), min(length, extent))
        return self.rng.choice([str(chosen), f"(np.array({chosen}, int) + ({name}.sum() != 0.5)) % {max(extent, 1)}"])

    def factors(self, size):
        factor = self.rng.choice([n for n in range(1, min(size, 40) + 1) if size % n == 0] or [1])
        return self.rng.choice([(-1,), (factor, -1), (-1, factor), (factor, 1, -1)])

    def view(self, name, x):
        rng, axes = self.rng, tuple(self.rng.sample(range(x.ndim), x.ndim))
        return rng.choice(
            [
                *[f"{name}[{self.key(x.shape)}]"] * 4,
                *[f"{name}.reshape({self.factors(x.size)})"] * 2,
                f"{name}.reshape({self.factors(x.size)}, order='F')",
                *(f"{name}.T", f"{name}.transpose({axes})", f"{name}.ravel()", f"np.flip({name})", f"{name}.squeeze()"),
                *(f"np.asarray({name})", f"np.ascontiguousarray({name})", f"{name}.astype({name}.dtype, copy=False)"),
                *(f"np.array_split({name}, 2)[1]", f"np.atleast_2d({name})", f"{name}.diagonal()", f"np.rot90({name})"),
                f"np.einsum('ii->i', {name}[:2, :2])",
            ]
        )

    def copy(self, name, x):
        return self.rng.choice(
            [
                *(f"{name}.copy()", f"np.copy({name})", f"{name}.flatten()", f"np.array({name})", f"{name} + 1"),
                *(f"{name}.astype({name}.dtype)", f"np.zeros_like({name})", f"{name}.copy('F')", f"{name} + 0"),
                *[f"np.maximum({name}, {self.value(x.shape)})"] * 2,
                *[f"np.zeros({self.shape()}, '{self.dtype}')"] * 2,
                f"np.arange(24, dtype='{self.dtype}').reshape(4, 6)",
                *(f"np.roll({name}, 1)", f"np.concatenate([{name}, {name}])", f"{name}.max(0)", f"{name}[[0, -1]]"),
                f"{name}[..., [0, -1]]",
            ]
        )

    def value(self, shape):
        """Text for a value that broadcasts to the shape. It often overlaps what it is written to."""
        rng = self.rng
        shape = shape[rng.choice([0, 0, 0, 1]) :]
        for name in rng.sample(sorted(self.arrays), len(self.arrays)):
            x = self.arrays[name]
            name, extents = rng.choice([(name, x.shape), (f"{name}.T", x.shape[::-1])])
            extra = len(extents) - len(shape)
            if x.size and extra >= 0 and all(n >= wanted for n, wanted in zip(extents[extra:], shape, strict=True)):
                items = [str(rng.randrange(n)) for n in extents[:extra]]
                items += [self.range(n, wanted) for n, wanted in zip(extents[extra:], shape, strict=True)]
                return f"{name}[{', '.join(items) or '...'}]" + rng.choice(["", "", " + 1"])
        return str(rng.randint(0, 9))

    def write(self, name, x):
        rng = self.rng
        if not (x.ndim and x.size and x.flags.writeable):
            return f"{name} += 1"
        key, axis = self.key(x.shape), rng.randrange(x.ndim)
        part = eval(f"x[{key}]")
        items = self.items(x.shape)
        items[axis] = self.indices(name, x.shape[axis], rng.randint(1, 4))
        picks = ", ".join(items)
        picked = eval(f"{name}[{picks}]", {"np": np, name: x})
        # Along one axis, NumPy may overwrite an element before it reads it, if the two steps differ.
        assigned = self.value(part.shape) + (" + 0" if part.ndim == 1 else "")
        whole, mask = self.value(x.shape), f"{name} > {rng.randint(0, 3)}"
        return rng.choice(
            [
                *[f"{name}[{key}] = {assigned}"] * 5,
                *[f"{name}[{key}] {rng.choice('+-')}= {self.value(part.shape)}"] * 3,
                *[f"{name} {rng.choice('+-')}= {whole}"] * 2,
                *(f"{name}[{picks}] = {self.value(picked.shape)}", f"{name}[{picks}] += {self.value(picked.shape)}"),
                *(f"{name}[{mask}] = 7", f"{name}[{mask}] -= 1", f"{name}[{mask}] = {name}[::-1][{mask}] + 2"),
                f"{name}[({mask}).reshape(len({name}), -1).any(1)] = {self.value(x.shape[1:])}",
                *(f"np.minimum({whole}, 2, out={name})", f"np.add({name}, {whole}, out={name}, where={mask})"),
                *(f"{name}.fill(3)", f"np.copyto({name}, {whole} + 0, where={mask})"),
                f"np.clip({name}, 1, 2, {name})",
                *(f"np.add.at({name}, [0, -1, 0], 1)", f"np.fill_diagonal({name}, 5)"),
                f"np.putmask({name}, {mask}, 4)",
                f"np.put_along_axis({name}, ({name}[:1] > 1).astype(int) - 1, 6, 0)",
                f"np.put({name}, [-1, 0], [1, 2])",
            ]
        )


class LargeProgram(Program):
    """Its rows have several vectors and a tail, and its tensors several blocks."""

    def shape(self):
        return self.rng.choice([(20_011,), (3, 9001), (131, 67), (67, 131), (131, 67), (9, 37, 41)])


def outcome(seed, **options):
    """One program in five is large, and one in three stores each write, as a long loop does."""
    program = (LargeProgram if seed % 5 == 4 else Program)(seed)
    with mock.patch.object(writes, "MAX_FUSED_WRITES", 0 if seed % 3 == 2 else writes.MAX_FUSED_WRITES):
        return _outcome(program, seed, options)


def _outcome(program, seed, options):
    theirs, ours = program.arguments(), program.arguments()
    with np.errstate(all="ignore"):
        expected = program.function(*theirs)
    try:
        try:
            actual = rc.jit(program.function, **options)(*ours)
        except rc.RegioncError as error:
            if UNSURE not in str(error):
                raise
            return "refused, as only NumPy knows the memory order"
        for mine, numpys in zip([*actual, *map(memory_of, ours)], [*expected, *map(memory_of, theirs)], strict=True):
            assert_same_bits(mine, np.asarray(numpys))
        if seed % 7 == 0:
            check_plan(program, options.get("backend", "native"))
    except Exception as error:
        error.add_note(f"seed {seed}, on {[(x.shape, x.strides) for x in ours]} of {program.dtype}:\n{program.text}")
        raise
    return "equal"


def check_plan(program, backend):
    """A plan that went through its text changes its inputs as the function does, and verifies."""
    function, theirs, ours = rc.jit(program.function), program.arguments(), program.arguments()
    plan = function.plan(*ours)
    loaded = rc.Plan(decode(plan.to_json().encode(), {}.get))
    assert loaded.to_json() == plan.to_json()
    report = rc.verify(function.graph(*ours), loaded, dict(zip(program.parameters, ours, strict=True)), backend=backend)
    assert report, str(report)
    loaded.run(dict(zip(program.parameters, ours, strict=True)), backend=backend)
    with np.errstate(all="ignore"):
        program.function(*theirs)
    for mine, numpys in zip(ours, theirs, strict=True):
        assert_same_bits(memory_of(mine), memory_of(numpys))


def memory_of(argument):
    """All of it, so that a write between a strided argument's elements shows."""
    return argument if argument.base is None else argument.base


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:]))
    print(Counter((backend, outcome(seed, backend=backend)) for seed in seeds for backend in ("numpy", "native")))
