"""A bug in each kind of op, in the tables and helpers behind them, and in generated code. `verify` names the op."""

import random
from fractions import Fraction

import numpy as np
import pytest

import regionc as rc
from regionc.codegen import patterns as copies
from regionc.codegen.form import arithmetic, maths
from regionc.codegen.llvm import operations
from regionc.externs import squares
from regionc.externs.triangles import Triangles
from regionc.graph import dispatch
from regionc.graph.op import each
from regionc.ir.loops import Loops
from regionc.ir.value import concatenate
from regionc.ops import blocks, pool, sliding, special, taps
from regionc.ops.image import colour, geometry
from regionc.ops.render import addressing, rasterize, splats, texture
from regionc.ops.transpose import Transpose
from regionc.passes import simplify
from regionc.runtime.native.store import forget_kernels
from tests.op_samples import POINTS, SAMPLES, sample
from tests.support import graph_of, iota, noise
from tests.verifier.test_faults import blamed, plant


def results(graph, inputs, backend="numpy"):
    return list(rc.compile(graph).run(inputs, backend=backend).values())


def differ(first, second):
    return not all(map(np.array_equal, first, second))


def last_op(graph):
    """The node that gives the largest output, and which of its results that is."""
    return max(graph.outputs.values(), key=lambda tensor: tensor.size)._result


def plant_in_result(monkeypatch, node, position, spoil):
    def bug(op, right, *operands):
        values = list(each(right(op, *operands)))
        if op == node.op and values[position].type == node.types[position]:
            values[position] = spoil(values[position])
        return tuple(values)

    plant(monkeypatch, type(node.op), bug)


@pytest.mark.parametrize("name", SAMPLES)
def test_one_misplaced_element_is_found_in_any_op(monkeypatch, name):
    graph, inputs = sample(name)
    right, (node, position) = results(graph, inputs), last_op(graph)
    flat, rng = max(right, key=np.size).ravel(), random.Random(name)
    place = rng.randrange(flat.size)
    source = rng.choice(np.flatnonzero(flat != flat[place]).tolist())

    def misplace(value):
        line = value.reshape([flat.size])
        runs = range(place), range(source, source + 1), range(place + 1, flat.size)
        return concatenate([line.along(0, run) for run in runs if run], 0).reshape(value.shape)

    plant_in_result(monkeypatch, node, position, misplace)
    assert differ(results(graph, inputs), right)
    assert blamed(graph, inputs=inputs, backend="numpy")[:2] == (node.name, "its own geometry")


APPROXIMATE = [
    name for name in SAMPLES if (r := last_op(sample(name)[0])).node.op.is_approximate and r.type.dtype == "f4"
]


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_error_of_a_thousandth_is_found_in_any_op_that_rounds(monkeypatch, name):
    graph, inputs = sample(name)
    node, position = last_op(graph)

    def scaled(value):
        loops = Loops(value.shape)
        return loops.result(loops.operand(value) * 1.001)

    plant_in_result(monkeypatch, node, position, scaled)
    assert blamed(graph, inputs=inputs, backend="numpy")[:2] == (node.name, "its own geometry")


def wrapped(owner, name, bug):
    """`bug` takes the right function and its arguments."""
    right = getattr(owner, name)
    return lambda monkeypatch: monkeypatch.setattr(owner, name, lambda *args, **kwargs: bug(right, *args, **kwargs))


def entry(table, key, value):
    return lambda monkeypatch: monkeypatch.setitem(table, key, value)


def constant(owner, name, value):
    return lambda monkeypatch: monkeypatch.setattr(owner, name, value)


def traced_as(function, other):
    return entry(dispatch._TABLE, function, dispatch._TABLE[other])


def weights_mirrored(right, *args):
    indices, weights = right(*args)
    return indices, weights[::-1]


def depths_negated(right, algorithm, corners, *rest):
    return right(algorithm, corners * np.array([1, 1, -1, 1], "f4"), *rest)


GEOMETRY, CALL = "its own geometry", "how regionc turns this call into ops"
HELPER_BUGS = {
    "nearest reversed": ("resize_nearest", wrapped(taps, "nearest", lambda f, *a: f(*a)[::-1]), GEOMETRY),
    "weights mirrored": ("resize", wrapped(taps, "taps", weights_mirrored), GEOMETRY),
    "grid shifted": ("resize", wrapped(taps, "grid", lambda f, *a: f(*a)._replace(start=Fraction(0))), CALL),
    "DCR as CRD": ("depth_to_space", wrapped(blocks, "_deep_and_wide", lambda f, _, layout: f("CRD", layout)), CALL),
    "CRD as DCR": ("space_to_depth", wrapped(blocks, "_deep_and_wide", lambda f, _, layout: f("DCR", layout)), CALL),
    "pads swapped": ("max_pool", wrapped(pool, "slides", lambda f, *a: f(*a[:4], (1, 0, 2, 0), *a[5:])), CALL),
    "padding counted": ("average_pool", wrapped(sliding.Slide, "taps_within", lambda f, s, *_: f(s, -9, 99)), GEOMETRY),
    "red for blue": ("convert", entry(colour.MATRICES, "bt601", (0.114, 0.299)), CALL),
    "anticlockwise": ("rotate", wrapped(geometry, "turns_of", lambda f, degrees: f(-degrees)), CALL),
    "other direction": ("flip", entry(geometry.DIRECTIONS, "horizontal", (-3,)), CALL),
    "corners aligned": ("letterbox", entry(geometry.MODES["linear"].keywords, "coordinates", "align_corners"), CALL),
    "mirror as wrap": ("texture", entry(addressing.PERIODS, "mirror", 1), GEOMETRY),
    "two faces swapped": ("cube", wrapped(addressing.Face, "_signed", lambda f, face, value: value), GEOMETRY),
    "a level too few": ("mipmaps", wrapped(texture, "_level_shapes", lambda f, shape: f(shape)[:-1]), CALL),
    "boxes too small": ("rasterize", constant(rasterize, "_SLACK", -1), CALL),
    "far before near": ("rasterize", wrapped(Triangles, "shade", depths_negated), CALL),
    "sorted backwards": ("blend_splats", wrapped(splats, "_sorted", lambda f, k, keys, *t: f(k, -keys, *t)), CALL),
    "one coefficient": ("erf", constant(special, "_P", (special._P[0], 0.1936, *special._P[2:])), GEOMETRY),
}


@pytest.mark.parametrize("bug", HELPER_BUGS)
def test_a_bug_in_a_table_or_a_helper_is_found(monkeypatch, bug):
    name, apply, cause = HELPER_BUGS[bug]
    right = results(*sample(name))
    apply(monkeypatch)
    graph, inputs = sample(name)
    assert differ(wrong := results(graph, inputs), right) or len(wrong) != len(right)
    op, found, _ = blamed(graph, inputs=inputs, backend="numpy")
    assert (op, found) == (graph.outputs["y0"]._result.node.name, cause)


@pytest.mark.parametrize(
    ("function", "other", "op"),
    [(np.fliplr, np.flipud, "numpy.fliplr"), (np.hstack, np.vstack, "numpy.hstack"), (np.std, np.var, "numpy.std")],
)
def test_a_numpy_function_that_is_traced_as_another_is_found(monkeypatch, function, other, op):
    traced_as(function, other)(monkeypatch)
    _, cause, text = blamed(graph_of(lambda x: function(x.T) + 1, noise(3, 4, 5)), backend="numpy")
    assert cause == CALL
    assert f"({op})" in text


def test_ops_that_are_merged_though_they_differ_are_found(monkeypatch):
    graph = graph_of(lambda x: x.transpose(1, 0, 2) - x.transpose(2, 1, 0), noise(3, 3, 3))
    monkeypatch.setattr(Transpose, "__eq__", lambda op, other: isinstance(other, Transpose))
    monkeypatch.setattr(Transpose, "__hash__", lambda op: 0)
    assert blamed(graph)[:2] == ("transpose_1", "the merging of equal ops or the folding of constants")


def test_a_constant_that_is_folded_wrongly_is_found(monkeypatch):
    graph = graph_of(lambda x: x * np.sqrt(x._graph.constant(iota(3, dtype="f4"))), noise(3))
    wrapped(simplify, "evaluate_node", lambda f, node, xs: f(node, [x[::-1] for x in xs]))(monkeypatch)
    assert blamed(graph)[:2] == ("sqrt_0", "the merging of equal ops or the folding of constants")


def all_from_one_pointer(right, *args):
    copy = right(*args)
    nests = tuple(nest._replace(formula=copy.pattern.nests[0].formula) for nest in copy.pattern.nests)
    return copy._replace(pattern=copies.Pattern(nests))


def paint_over(pixels, covered, *values):
    pixels.store([new.where(covered, old) for new, old in zip(values, pixels.load(), strict=True)])


def arithmetic_chain(x, i):
    return (np.floor(np.tanh(x.T) * 900).astype("i4") // (i.T % 7 + 1) + (-i.T >> 2))[::-1]


CHAIN = arithmetic_chain, np.rint(noise(40, 33) * 4) / 4, noise(40, 33, dtype="int32")
SMOOTH = lambda x: np.log(np.exp(x.T) + 2) * np.tanh(x.T), noise(40, 33)
CODE_BUGS = {
    "ln 2 cut short": (SMOOTH, entry(maths.coefficients.LN2, 4, (355 / 512, 0.0)), "exp_0"),
    "log of a thousandth more": (
        SMOOTH,
        entry(maths.FUNCTIONS, "log", lambda x: maths.logarithm.log(x * 1.001)),
        "log_0",
    ),
    "tanh without its sign": (
        SMOOTH,
        entry(maths.FUNCTIONS, "tanh", lambda x: maths.hyperbolic.tanh(x.op("absolute"))),
        "tanh_0",
    ),
    "floor as trunc": (CHAIN, entry(operations._INTRINSICS, "floor", ("trunc",)), "floor_0"),
    "logical shift": (CHAIN, entry(operations._INSTRUCTIONS, "right_shift", ("", "lshr", "lshr")), "right_shift_0"),
    "less or equal": ((lambda x: (x.T < 1) * x.T, CHAIN[1]), entry(operations._PREDICATES, "less", "<="), "less_0"),
    "unsigned division": (CHAIN, entry(operations._INSTRUCTIONS, "divide", ("fdiv", "udiv", "udiv")), "floor_divide_0"),
    "float16 rounded twice": (
        (lambda x: -x.astype("f2"), 1 + 2.0**-11 + np.arange(1, 9) * 2.0**-40),
        constant(arithmetic, "_rounded_to_odd", lambda x: x.to(np.float32)),
        "cast_0",
    ),
    "a plane from its neighbour": (
        (lambda x, y: np.stack([x, y], -1), noise(500), noise(500, seed=1)),
        wrapped(copies, "_copy", all_from_one_pointer),
        "concatenate_0",
    ),
    "no depth test": (
        (lambda x: rc.render.rasterize_points(x, 4.0, (9, 11)), POINTS[None]),
        constant(squares, "paint_if_nearer", paint_over),
        "rasterize_points_0",
    ),
}


@pytest.mark.parametrize("bug", CODE_BUGS)
def test_a_bug_in_generated_code_is_found(monkeypatch, always_specialise, bug):
    (function, *arrays), apply, op = CODE_BUGS[bug]
    graph, inputs = graph_of(function, *arrays), {f"x{k}": array for k, array in enumerate(arrays)}
    right = results(graph, inputs, "native")
    apply(monkeypatch)
    forget_kernels()
    assert differ(results(graph, inputs, "native"), right)
    assert blamed(graph, inputs=inputs, backend="native")[:2] == (op, "the native executor")


def test_steps_that_spoil_each_other_in_the_arena_are_found(monkeypatch):
    graph = graph_of(lambda x: x.sum(0)[:, None] * x.max(1), noise(30, 30))
    plan = rc.compile(graph, fuse=False)
    right = rc.Plan.run

    def run(self, *args, **kwargs):
        outputs = right(self, *args, **kwargs)
        return {name: array[::-1] for name, array in outputs.items()} if self is plan else outputs

    monkeypatch.setattr(rc.Plan, "run", run)
    assert "right one by one, but not together" in str(rc.verify(graph, plan))
