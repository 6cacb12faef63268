"""Named extents, against Python's integers at many sizes."""

import operator
import pickle
import random
from itertools import product

import pytest

from regionc.errors import NeedsNumbersError
from regionc.regions.conditions import Assumptions, Condition, assume_at_most, assume_equal
from regionc.regions.extent import (
    always,
    estimating,
    evaluated,
    extent_of,
    knowing,
    maximum,
    minimum,
    named,
    polynomial_of,
)
from regionc.regions.notation import parsed

n, m = named("n"), named("m")
GRID = [{"n": a, "m": b} for a, b in product([*range(14), 37, 1001], repeat=2)]


def random_extent(rng, depth):
    """An extent, and the same arithmetic on Python's integers."""
    if depth == 0:
        leaf = rng.choice(["n", "m", "n", rng.randint(-3, 6)])
        return (named(leaf), operator.itemgetter(leaf)) if isinstance(leaf, str) else (leaf, lambda sizes: leaf)
    a, plain_a = random_extent(rng, depth - 1)
    if rng.random() < 0.25:
        divisor, function = rng.choice([2, 3, 4, -2]), rng.choice([operator.floordiv, operator.mod])
        return function(a, divisor), lambda sizes: function(plain_a(sizes), divisor)
    b, plain_b = random_extent(rng, rng.randrange(depth))
    same = [(each, each) for each in (operator.add, operator.sub, operator.mul)]
    ours, pythons = rng.choice([*same, (maximum, max), (minimum, min)])
    return ours(a, b), lambda sizes: pythons(plain_a(sizes), plain_b(sizes))


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_and_its_text_are_pythons(seed):
    rng = random.Random(seed)
    for _ in range(60):
        extent, plain = random_extent(rng, 3)
        reread = extent_of(parsed(str(extent)))
        for sizes in rng.sample(GRID, 12):
            assert evaluated(extent, sizes) == plain(sizes) == eval(str(extent), dict(sizes)), (extent, sizes)
            assert evaluated(reread, sizes) == plain(sizes)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_proved_is_true(seed):
    rng, proved = random.Random(seed), 0
    for _ in range(60):
        (claim, plain_claim), (fact, plain_fact) = random_extent(rng, 2), random_extent(rng, 2)
        with knowing([fact]):
            if always(claim):
                proved += 1
                assert all(plain_claim(sizes) >= 0 for sizes in GRID if plain_fact(sizes) >= 0), (claim, fact)
    assert proved > 15


FACTS = [n - 1, n - 3, 2 * n - 3, n * m - 4, n * m, n // 2 - 1, n // 3 * m - 1, m - n, 4 - n, minimum(n, m) - 2]


@pytest.mark.parametrize("seed", range(4))
def test_no_bound_is_proved_that_is_one_too_high(seed):
    rng, grid, tight = random.Random(seed), [{"n": a, "m": b} for a, b in product(range(7), repeat=2)], 0
    for _ in range(80):
        (extent, plain), fact = random_extent(rng, rng.randint(0, 2)), rng.choice(FACTS)
        least = min(plain(sizes) for sizes in grid if evaluated(fact, sizes) >= 0)
        with knowing([fact]):
            assert not always(extent - least - 1), (extent, fact)
            tight += always(extent - least)
    assert tight > 40


@pytest.mark.parametrize(
    ("claim", "facts"),
    [
        (maximum(n - 3, 0) + maximum(4 - n, 0) * 2 - 2, [n - 3, 4 - n]),
        (maximum(n - 3, 0) - 1, [n - 3]),
        (n - 3, [maximum(n - 3, 0) + n - 2]),
        (n - 2, [n * m - 4]),
        (n // 2 * 2 - n, [n // 2 - 1]),
        (n - 1, [n * m - m]),
    ],
    ids=str,
)
def test_what_fails_at_one_size_is_not_proved(claim, facts):
    assert any(evaluated(claim, at) < 0 <= min(evaluated(fact, at) for fact in facts) for at in GRID)
    with knowing(facts):
        assert not always(claim)


def test_a_proof_that_grows_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr("regionc.regions.proof._MAX_FACTS", 1)
    assert not always(named("given up") - named("another"))


@pytest.mark.parametrize(
    ("claim", "facts"),
    [
        (n - maximum(n - 1, 0), []),
        (n * m - m - maximum(n - 1, 0) * m, [maximum(n - 1, 0) * m - 1]),
        ((n + 1) * m - (n + 1) // 2 * 2 * m, []),
        (n - 1 - ((n + 1) // 2 - 1) * 2, []),
        (n * m - m, [n * m - 1]),
        (minimum(n, 512) - n, [512 - n]),
        (m - 3, [m - n, n - 3]),
    ],
    ids=str,
)
def test_what_slices_need_is_proved(claim, facts):
    with knowing(facts):
        assert always(claim)


def test_slices_of_one_length_have_one_extent():
    assert n - minimum(n, 1) == maximum(n - 1, 0)
    assert maximum(maximum(n - 1, 0) - 1, 0) == maximum(n - 2, 0)
    assert (384 * n * (m + 1)) // (12 * m + 12) == 32 * n
    assert maximum(6 * maximum(n - 1, 0) - 6, 0) == 6 * maximum(n - 2, 0)
    assert n * m // (2 * n) == m // 2
    assert type(n + 1 - n) is int


def test_both_ways_to_round_up_give_one_extent():
    assert -(-n // 3) == (n + 2) // 3
    assert str(-(-n // 3)) == "(n + 2) // 3"


def test_the_text_is_short():
    shown = [minimum(n, 5), maximum(n - 1, 0), (n + 1) // 2, 384 * n * m - 1, named("batch size") * 2]
    assert list(map(str, shown)) == ["min(n, 5)", "max(n - 1, 0)", "(n + 1) // 2", "384*m*n - 1", "2*'batch size'"]
    assert pickle.loads(pickle.dumps(shown)) == shown


@pytest.mark.parametrize("use", [range, float, lambda n: n > 1, lambda n: n / 2, lambda n: n // m, lambda n: n**0.5])
def test_a_use_that_needs_the_number_is_refused(use):
    with pytest.raises(NeedsNumbersError, match="n"):
        use(n)


def test_an_ordering_is_proved_or_estimated():
    assert n + 1 > 0
    assert not n < 0
    with estimating():
        assert n > 1
        assert not always(n - 1)


def test_only_what_may_fail_is_assumed():
    with Assumptions() as assumed:
        assert assume_equal(n, m)
        assert assume_at_most(3, n)
        assert assume_at_most(0, n)
        assert not assume_equal(n + 1, n)
        assert not assume_at_most(n + 1, 0)
    assert list(map(str, assumed)) == ["n == m", "3 <= n"]
    with pytest.raises(NeedsNumbersError):
        assume_equal(n, m)


@pytest.mark.parametrize(
    ("left", "right", "text"),
    [
        (4 * n // 3 * 3, 4 * n, "n % 3 == 0"),
        (4 * n, n // 2 * 8, "n % 2 == 0"),
        ((n * m + 1) % 4, 0, "(m*n + 1) % 4 == 0"),
        (n // 2 * 2, m, "2*(n // 2) == m"),
        (n // 2 * 4, n, "4*(n // 2) == n"),
    ],
)
def test_a_condition_says_what_must_be_a_multiple(left, right, text):
    condition = Condition(left, "==", right)
    assert str(condition) == text
    assert all(condition.holds(sizes) == eval(text, dict(sizes)) for sizes in GRID)


@pytest.mark.parametrize(
    "text",
    ["", "n +", "n / 2", "n // m", "n // 0", "1.5", "True", "''", "f(n)", "n.a", "(" * 2000, "(a+b+c+d)*" * 40 + "1"],
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="no formula"):
        parsed(text)


def test_any_name_survives_its_text():
    for name in ["for", "a b", "é", "min", "'\n\"", "3"]:
        assert parsed(str(named(name) + 1)) == polynomial_of(named(name) + 1)
