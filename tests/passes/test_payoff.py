"""The work of a plan grows with the program, and not with its square or its exponential."""

import re
from functools import partial

import numpy as np
import pytest

import regionc as rc
from tests.passes.test_compute import within_rounding
from tests.support import assert_close, check, graph_of, noise, phantom


def rolled(x):
    return 0.25 * (np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1))


def valid(x):
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def balanced(x):
    x = x / x.sum(1, keepdims=True)
    return x / x.sum(0, keepdims=True)


def repeated(step, times, x):
    for _ in range(times):
        x = step(x)
    return x


def count(plan, *ops):
    """How often these operators are evaluated in a run."""
    nests = [nest for step in plan._program.steps for nest in step.nests]
    return sum(nest.box.volume for nest in nests for term in nest.formula.terms if term.op in ops)


@pytest.mark.parametrize(("step", "op", "each"), [(rolled, "add", 3), (valid, "add", 4), (balanced, "divide", 2)])
def test_a_loop_repeats_little_of_its_arithmetic(step, op, each):
    x = abs(noise(256, 256)) + 1
    plan = check(partial(repeated, step, 20), x, same=within_rounding)
    assert count(plan, op) <= 3.5 * each * 20 * x.size
    assert plan.stats.regions <= 10 * 20


def test_a_filter_by_slices_stores_its_padding_and_has_no_borders():
    def filtered(x):
        padded = np.pad(x, 4, "reflect")
        return sum((i - j) * padded[i : i + 60, j : j + 70] for i in range(9) for j in range(9))

    plan = check(filtered, noise(60, 70, dtype="i4"))
    assert (plan.stats.steps, count(plan, "add")) == (2, 81 * 60 * 70)
    assert plan.stats.regions <= 6


def test_readers_at_one_address_share_an_evaluation():
    def gated(x):
        y = np.exp(np.sin(x))
        return np.where(y > 1, y * np.tanh(y), y / 2)

    plan = rc.compile(graph_of(gated, x := phantom(2000, 2000, dtype="f4")))
    assert (plan.stats.scratch_bytes, plan.stats.arena_bytes, count(plan, "exp")) == (0, 0, x.size)


def test_readers_at_shifted_addresses_do_not_repeat_costly_arithmetic():
    plan = rc.compile(graph_of(lambda x: valid(np.exp(np.sin(x))), x := phantom(2000, 2000, dtype="f4")))
    assert count(plan, "exp") == x.size
    estimate = r"would be computed 5 times, at about (\d+) ms a run; storing it takes ([\d,]+) µs"
    fused, stored = (int(text.replace(",", "")) for text in re.search(estimate, str(plan.explain())).groups())
    assert 1000 * fused > stored


def test_a_chain_that_keeps_breaking_into_regions_is_cut_ever_sooner():
    plan = check(partial(repeated, lambda x: np.concatenate([x[::2], x[1::2]]), 40), noise(100_000))
    counts = [len(step.nests) for step in plan._program.steps]
    assert sum(counts) <= 25 * 40
    assert counts[-2] < counts[0] / 2


def test_a_scatter_takes_int64_indices_as_they_lie():
    def expected(x, indices, updates):
        np.add.at(result := x.copy(), indices, updates)
        return result

    arrays = noise(50, dtype="i4"), noise(200, dtype="i8") % 100 - 50, noise(200, dtype="i4", seed=1)
    plan = check(partial(rc.ops.scatter, reduction="sum"), *arrays, expected=expected(*arrays))
    assert plan.stats.steps == 1
    with pytest.raises(rc.RegioncError, match="scatter_0: index 50 is out of range; expected -50 to 49"):
        plan.run({"x0": arrays[0], "x1": np.full(200, 50), "x2": arrays[2]})


def test_a_loop_that_reads_a_row_of_each_result_keeps_its_formulas_short():
    def shortest_paths(d):
        for k in range(len(d)):
            d = np.minimum(d, d[:, k, None] + d[k])
        return d

    plan = check(shortest_paths, abs(noise(40, 40)))
    assert max(len(nest.formula.terms) for step in plan._program.steps for nest in step.nests) < 64


def test_a_total_over_a_loop_does_not_keep_every_turn_in_memory():
    def total(x):
        return sum(np.sort(x * turn) for turn in range(40))

    x = noise(1000)
    check(total, x, same=assert_close)
    assert rc.compile(graph_of(total, x))._program.arena_bytes < 12 * x.nbytes


def test_the_rounds_of_a_butterfly_do_not_double_its_nests_without_end():
    def hadamard(x):
        for span in 2 ** np.arange(11):
            pairs = x.reshape(len(x), -1, 2, span)
            x = np.stack([pairs[:, :, 0] + pairs[:, :, 1], pairs[:, :, 0] - pairs[:, :, 1]], 2)
        return x

    program = rc.compile(graph_of(hadamard, phantom(256, 2048, dtype="f4")))._program
    assert sum(len(nest.formula.terms) for step in program.steps for nest in step.nests) < 4000
