"""Matrix products and einsum against NumPy. Whole numbers make every order of summation give the same bits."""

import random

import numpy as np
import pytest

import regionc as rc
from regionc.graph.evaluate import evaluate
from tests.support import (
    BACKENDS,
    assert_close,
    assert_equal,
    check,
    contractions,
    graph_of,
    noise,
    phantom,
    whole_numbers,
)


def operands(*shapes, dtype="f4"):
    return [whole_numbers(*shape, dtype=dtype, seed=k) for k, shape in enumerate(shapes)]


def kinds(graph):
    return [node.op.kind for node in graph._dag if node.operands]


def agrees(function, *arrays):
    """The meanings and the numpy executor give NumPy's answer, or the call is refused as NumPy refuses it."""
    try:
        expected = np.asarray(function(*arrays))
    except (ValueError, IndexError):
        with pytest.raises(rc.RegioncError):
            graph_of(function, *arrays)
        return
    graph, inputs = graph_of(function, *arrays), {f"x{k}": array for k, array in enumerate(arrays)}
    assert_equal(evaluate(graph, inputs)["y0"], expected)
    assert_equal(rc.compile(graph).run(inputs, backend="numpy")["y0"], expected)


@pytest.mark.parametrize(
    "shapes",
    [
        [(13, 7), (7, 19)],
        [(2, 1, 5, 7), (3, 7, 11)],
        [(7,), (2, 7, 5)],
        [(2, 5, 7), (7,)],
        [(37,), (37,)],
        [(5, 0), (0, 3)],
        [(0, 5), (5, 3)],
        [(3, 2500), (2500, 5)],
    ],
    ids=str,
)
def test_matmul(shapes):
    check(np.matmul, *operands(*shapes), same=assert_equal)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("matmul", "dot", "vdot", "inner", "outer", "vecdot", "tensordot")},
    **{name: getattr(np, name) for name in ("matvec", "vecmat") if hasattr(np, name)},
    **{f"linalg.{name}": getattr(np.linalg, name) for name in ("matmul", "outer", "vecdot", "tensordot")},
    "method": lambda a, b: a.dot(b),
    "tensordot of none": lambda a, b: np.tensordot(a, b, 0),
    "tensordot of pairs": lambda a, b: np.tensordot(a, b, ([0, -1], [1, 0])),
    "vecdot along 0": lambda a, b: np.vecdot(a, b, axis=0, keepdims=True),
    "multi_dot": lambda a, b: np.linalg.multi_dot([a, b, b.T, a.T]),
    "numbers": lambda a, b: np.dot(a, 2) + np.inner(0.5, a),
    "trace": lambda a, b: np.trace(a, 1) + np.linalg.trace(b).sum(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_ranks_and_extents_give_numpy_s_answer_or_its_refusal(name):
    rng = random.Random(name)
    for _ in range(25):
        n = rng.choice([0, 1, 2, 5, 5, 6])
        shapes = ([rng.choice([n, n, n, n, 1, 3]) for _ in range(rng.choice([0, 1, 2, 2, 3]))] for _ in "ab")
        agrees(FUNCTIONS[name], *operands(*shapes))


def random_einsum(rng):
    extents = {letter: rng.choice([0, 1, 2, 2, 3, 3, 5, 5]) for letter in "abcDE"}
    hidden, terms, shapes = [rng.randint(1, 3) for _ in range(2)], [], []
    for _ in range(rng.choice([1, 2, 2, 3, 4])):
        letters = rng.choices("abcDE", k=rng.randrange(4))
        shape = [extents[letter] if rng.random() < 0.9 else 1 for letter in letters]
        if rng.random() < 0.3:
            place = rng.randint(0, len(letters))
            letters.insert(place, "...")
            shape[place:place] = [rng.choice([1, n]) for n in hidden[rng.randrange(3) :]]
        terms.append("".join(letters))
        shapes.append(shape)
    used = sorted(set("".join(terms)) - {"."})
    result = rng.sample(used, rng.randint(0, len(used)))
    result.insert(rng.randint(0, len(result)), rng.choice(["...", "...", " "]))
    return ",".join(terms) + rng.choice(["", "->" + "".join(result)]), shapes


@pytest.mark.parametrize("dtype", ["f4", "i1", "bool"])
def test_random_einsums(dtype):
    rng = random.Random(dtype)
    for _ in range(80):
        subscripts, shapes = random_einsum(rng)
        agrees(lambda *xs, subscripts=subscripts: np.einsum(subscripts, *xs), *operands(*shapes, dtype=dtype))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.einsum(a, [..., 30, 2], b, [2, 7]),
        lambda a, b: np.einsum(a, [0, 1, 2], b, [2, 3], [3, 0]),
        lambda a, b: np.einsum("bij,jk,lk", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]),
        lambda a, b: np.einsum("bij,jk,lk", a, b, b, optimize=["einsum_path", (0, 1, 2)]),
        lambda a, b: np.einsum("bij,jk", a, b, optimize=("greedy", 100)),
        lambda a, b: np.einsum("bij,jk", a, b, dtype="i2", casting="unsafe"),
        lambda a, b: np.einsum("jk,,k", b, 2, [1, 2, 3]),
        lambda a, b: np.matmul(a, b, dtype="f8"),
        lambda a, b: whole_numbers(4, 5) @ a @ whole_numbers(7, dtype="i1"),
    ],
)
def test_other_spellings(function):
    agrees(function, *operands((2, 5, 7), (7, 3)))


@pytest.mark.parametrize("dtypes", ["i1 i1", "u1 i1", "i4 i4", "i8 i8", "u8 u8", "bool bool", "bool u2"])
def test_integers_are_exact_and_wrap(dtypes):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-(2**63), 2**63, (9, 9)) * (rng.random((9, 9)) < 0.4) for _ in "ab")
    arrays = [x.astype(dtype) for x, dtype in zip((a, b), dtypes.split(), strict=True)]
    check(np.matmul, *arrays)
    agrees(np.matmul, *arrays)


def test_float16_is_summed_in_float32_and_rounded_once():
    a, b = np.ones((2, 3001), "f2"), np.ones((3001, 2), "f2")
    check(np.matmul, a, b, expected=np.full((2, 2), 3001, "f2"))
    big, small = np.full((2, 2), 300, "f2"), np.full((2, 2), 1 / 256, "f2")
    expected = np.full((2, 2), 4 * 300 * 300 / 256, "f2")
    path = ["einsum_path", (0, 1), (0, 1)]
    check(lambda x, y: np.einsum("ij,jk,kl", x, x, y, optimize=path), big, small, expected=expected)


def test_nans_and_infinities_reach_their_rows_and_columns():
    a, b = operands((5, 7), (7, 6))
    a[1, 2], b[3, 4], a[4, 3] = np.nan, np.inf, 0
    with np.errstate(invalid="ignore"):
        check(np.matmul, a, b, same=assert_equal)


@pytest.mark.parametrize(
    "function",
    [np.matmul, np.dot, np.inner, np.tensordot, lambda a, b: np.einsum("iij,kji->k", a, b)],
    ids=range(5),
)
def test_a_product_is_one_contraction_with_no_movement_around_it(function):
    graph = graph_of(function, phantom(5, 5, 5, dtype="f4"), phantom(5, 5, 5, dtype="f4"))
    assert kinds(graph) == ["contract"]
    assert len(contractions(rc.compile(graph))) == 1


@pytest.mark.parametrize(("subscripts", "lanes"), [("ij,jk->ik", "x1"), ("ij,jk->ki", "x0")])
def test_the_operand_with_the_innermost_free_axis_comes_second(subscripts, lanes):
    (nest,) = contractions(rc.compile(graph_of(lambda *xs: np.einsum(subscripts, *xs), *operands((5, 6), (6, 7)))))
    assert nest.formula.contraction.right.buffer == lanes


def test_a_colour_matrix_is_arithmetic_that_fuses():
    matrix = noise(3, 3)
    plan = check(lambda x: np.maximum((x[::-1] / 255) @ matrix.T, 0), noise(6, 5, 3, dtype="u1"), same=assert_close)
    ((stage,),) = (step.stages for step in plan._program.steps)
    assert not any(nest.reduced for nest in stage.nests)


def test_a_product_that_reuses_nothing_is_a_plain_sum():
    assert not contractions(check(np.vecdot, *operands((4, 50), (4, 50)), same=assert_equal))


@pytest.mark.parametrize("subscripts", ["ijk->kji", "iij->ji", "iii->i", "...ii->...i", "kji", "ijk"])
def test_an_einsum_that_sums_nothing_only_moves(subscripts):
    x = noise(4, 4, 4).astype("c8")
    assert rc.verify(graph_of(lambda x: np.einsum(subscripts, x), x), backend="numpy").proved


@pytest.mark.parametrize(
    "function", [lambda *xs: np.einsum("ij,jk,kl,l", *xs), lambda *xs: np.linalg.multi_dot(xs)], ids=range(2)
)
def test_several_operands_are_multiplied_in_a_cheap_order(function):
    graph = graph_of(function, *[phantom(99, 99, dtype="f4")] * 3, phantom(99, dtype="f4"))
    assert [node.types[0].shape for node in graph._dag if node.operands] == [(99,)] * 3


def test_a_saved_plan_keeps_its_contractions(tmp_path):
    (x, w), path = operands((5, 9), (9, 7)), tmp_path / "plan.json"
    rc.compile(graph_of(lambda x: x @ w + 1, x)).save(path)
    plan = rc.load_plan(path)
    assert len(contractions(plan)) == 1
    assert "contract_0" in str(plan.explain())
    for backend in BACKENDS:
        assert_equal(plan.run({"x0": x}, backend=backend)["y0"], x @ w + 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x @ x, r"numpy.matmul: axis 1 of shape \(2, 3\) is summed with axis 0 .* extents are 3 and 2"),
        (lambda x: x @ x[:1], "extents are 3 and 1"),
        (lambda x: x @ 2, "second operand to have rank 1 or more"),
        (lambda x: x[:, None] @ np.ones((3, 3, 1)), r"\(2,\) and \(3,\) do not broadcast"),
        (lambda x: np.matmul(x, x.T, dtype="i4"), "cannot cast float32 to int32"),
        (lambda x: np.tensordot(x, x, ([0, 1], [0])), "as many axes of each operand"),
        (lambda x: np.linalg.multi_dot([x, x, x]), "as many columns as the next has rows"),
        (lambda x: np.einsum("ij,jk", x, x), "subscript 'j' has extent 3 in one operand and 2 in another"),
        (lambda x: np.einsum("ii", x), "takes a diagonal .* across extents 2 and 3"),
        (lambda x: np.einsum("ijk", x), r"'ijk' do not fit shape \(2, 3\)"),
        (lambda x: np.einsum("ij,jk", x), "for 2 operands, got 1"),
        (lambda x: np.einsum("ij->k", x), "'k', which no operand has"),
        (lambda x: np.einsum("ij->ii", x), "'i' more than once"),
        (lambda x: np.einsum("i.", x), "letters and '...', got '.'"),
        (lambda x: np.einsum("...i->i", x), "needs one"),
        (lambda x: np.einsum("...i...", x), "at most one ellipsis"),
        (lambda x: np.einsum(x, [0, 52]), "from 0 to 51"),
        (lambda x: np.einsum("ij", x, order="Z"), "order must be one of"),
        (lambda x: np.einsum("ij,ij", x, x, optimize="fast"), "optimize must be one of"),
        (lambda x: np.einsum("ij,ij", x, x, optimize=["einsum_path", (0, 2)]), "does not choose among 2"),
        (lambda x: np.einsum("ij,ij", x, x, optimize=["einsum_path", (0,)]), "leaves 2 operands"),
    ],
)
def test_what_does_not_fit_is_refused(function, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(function, noise(2, 3))


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("depth", [1, 2, 4, 5])
def test_a_sum_of_negative_zeros_is_positive(backend, depth):
    origin, turn = np.zeros((3, depth), "f4"), np.full((depth, 2), -0.5, "f4")
    angles = rc.jit(lambda a, b: np.arctan2(0, a @ b), backend=backend)(origin, turn)
    assert angles.tolist() == [[0, 0]] * 3


GRAM_MATRICES = {
    "of columns": (lambda x: x.T @ x, (1700, 101), 3),
    "of rows": (lambda x: np.inner(x, x), (401, 131), 6),
    "of operands that are made alike": (lambda x: np.dot((x - 1).T, x - 1), (1700, 101), 3),
    "of other operands": (lambda x: (x - 1).T @ (x - 2), (1700, 101), 1),
    "of a square, which is not symmetric": (lambda x: x.T @ x.T, (260, 260), 1),
    "that is small": (lambda x: x.T @ x, (200, 101), 1),
}


@pytest.mark.parametrize("name", GRAM_MATRICES)
def test_a_large_symmetric_product_is_computed_in_strips(name):
    function, shape, strips = GRAM_MATRICES[name]
    (x,) = operands(shape)
    assert kinds(graph_of(function, x)).count("contract") == strips
    check(function, x)
