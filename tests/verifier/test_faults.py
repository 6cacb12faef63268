"""Bugs are planted in the compiler and the executors, and `verify` must name each one's op and cause."""

import importlib
import random
import re

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.ir import rejoin
from regionc.ir.formula import Formula
from regionc.ir.value import concatenate
from regionc.ops.elementwise import Cast, Ufunc
from regionc.ops.gather import Gather, Scatter
from regionc.ops.indexing import Slice
from regionc.ops.join import Concatenate, Roll
from regionc.ops.pad import Extend, Pad
from regionc.ops.pool import MaxPool
from regionc.ops.reduce import Reduce
from regionc.ops.repeat import Tile
from regionc.ops.resample import Resize
from regionc.ops.transpose import Transpose
from regionc.passes import definition, fuse, substitute
from regionc.regions.box import Affine
from regionc.runtime.native.executor import NativeExecutor
from tests.chains import Chain
from tests.onnx.models import model
from tests.support import graph_of, iota, noise


def blamed(graph, *arguments, **options):
    """The op and the cause that a failed report names, and its text."""
    report = rc.verify(graph, *arguments, **options)
    assert (report.ok, report.proved) == (False, False)
    text = str(report)
    return re.search(r"first wrong op: (\S+)", text)[1], re.search(r"at fault: ([^,;\n]+)", text)[1], text


def plant(monkeypatch, kind, bug):
    """`bug` takes the op, the right geometry computer and the operands."""
    right = kind.geometry
    monkeypatch.setattr(kind, "geometry", lambda op, *operands: bug(op, right, *operands))


def changed(**attributes):
    return lambda op, right, *operands: right(attrs.evolve(op, **attributes), *operands)


def last_element_repeated(op, right, *operands):
    result = right(op, *operands)
    flat = result.reshape([n := result.type.size])
    return concatenate([flat.along(0, range(n - 1)), flat.along(0, range(n - 2, n - 1))], 0).reshape(result.shape)


MOVEMENT_BUGS = {
    "transpose as reshape": (Transpose, lambda op, right, x: x.reshape(op.shape(x.type).shape), "transpose_0"),
    "one element": (Transpose, last_element_repeated, "transpose_0"),
    "roll backwards": (Roll, lambda op, right, x: right(Roll(tuple(-s for s in op.shifts)), x), "roll_0"),
    "pad sides swapped": (Pad, changed(widths=((0, 0), (2, 1), (0, 0))), "pad_0"),
    "pad with data": (Pad, lambda op, right, x, fill: right(op, x, x.view((), ())), "pad_0"),
    "reflect as symmetric": (Extend, changed(mode="symmetric"), "pad_reflect_0"),
    "parts reversed": (Concatenate, lambda op, right, *parts: right(op, *parts[::-1]), "concatenate_0"),
    "tile on another axis": (Tile, lambda op, right, x: x.tile((2, 1, 1)).reshape(op.shape(x.type).shape), "tile_0"),
    "slice from the start": (Slice, lambda op, right, x: x.select([range(s.length) for s in op.spans]), "slice_0"),
    "slice out of bounds": (Slice, lambda op, right, x: x.view(op.shape(x.type).shape, x.strides, 50), "slice_0"),
}


def moves(x, between=lambda x: x):
    x = between(np.roll(x.reshape(3, 4, 5), 1, 2).transpose(2, 0, 1))
    x = np.pad(np.concatenate([x, x[1:3]]), ((0, 0), (1, 2), (0, 0)), constant_values=7)
    return np.tile(np.pad(between(x), 1, "reflect"), (1, 1, 2)).reshape(9, -1)


FUNCTIONS = {
    "movement": moves,
    "fused into arithmetic": lambda x: moves(x, np.tanh) * 2,
    "between reductions": lambda x: moves(x, lambda x: x - x.max())[::-1],
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("bug", MOVEMENT_BUGS)
def test_a_bug_in_a_movement_op_is_reported_at_that_op(monkeypatch, bug, function):
    kind, geometry, op = MOVEMENT_BUGS[bug]
    plant(monkeypatch, kind, geometry)
    found, cause, text = blamed(graph_of(FUNCTIONS[function], noise(60)), backend="numpy")
    assert (found, cause) == (op, "its own geometry")
    assert "no valid plan" in text if "bounds" in bug else "should come from" in text


def test_the_report_gives_the_step_the_region_the_element_and_both_sources(monkeypatch):
    plant(monkeypatch, Transpose, changed(axes=(0, 2, 1)))
    *_, text = blamed(graph_of(lambda x: np.concatenate([x[:1], x.transpose(1, 2, 0)[1:]]), iota(3, 3, 3)))
    assert "transpose_0[0, 0, 1] should come from x0[1, 0, 0], but comes from x0[0, 1, 0]" in text
    assert text.endswith(
        "step 0 (raster), Region 1: y0[1, 0, 0] should come from x0[0, 1, 0], but comes from x0[1, 0, 0]"
    )


def renamed(old, new):
    return lambda op, right, *operands: right(attrs.evolve(op, name=new) if op.name == old else op, *operands)


ARITHMETIC_BUGS = {
    "another ufunc": (Ufunc, renamed("tanh", "arctan"), "tanh_0"),
    "operands swapped": (Ufunc, lambda op, right, *xs: right(op, *xs[::-1]), "subtract_0"),
    "only for negative integers": (Ufunc, renamed("remainder", "fmod"), "remainder_0"),
    "mean undivided": (Reduce, renamed("mean", "sum"), "mean_0"),
    "another axis": (Reduce, changed(axes=(0,)), "mean_0"),
    "pool mirrored": (MaxPool, lambda op, right, x: right(op, x.along(2, range(6)[::-1])), "max_pool_0"),
    "one resized element": (Resize, last_element_repeated, "resize_0"),
    "gather mirrored": (Gather, lambda op, right, x, i: right(op, x.along(0, range(4)[::-1]), i), "gather_0"),
    "scatter without reduction": (Scatter, changed(reduction="none"), "scatter_0"),
    "cast through float16": (
        Cast,
        lambda op, right, x: right(op, right(Cast(np.dtype("f2")), x) if x.type.dtype == "f4" else x),
        "cast_0",
    ),
}


def computes(x, indices, counts):
    x = rc.ops.max_pool(np.tanh(x.T)[None, None] - x, 2, strides=1)
    x = rc.ops.resize(x, (4, 4), mode="linear")[0, 0]
    x = rc.ops.scatter(x[indices], counts[:2, :2] & 1, x[:2, :2], reduction="sum")
    return (x.astype("f8") * (counts % 3).astype("f8")).mean(1)[::-1]


@pytest.mark.parametrize("bug", ARITHMETIC_BUGS)
def test_a_bug_in_an_op_that_computes_is_reported_at_that_op(monkeypatch, bug):
    kind, geometry, op = ARITHMETIC_BUGS[bug]
    graph = graph_of(computes, noise(6, 6), iota(4), iota(4, 4))
    assert rc.verify(graph, backend="numpy")
    plant(monkeypatch, kind, geometry)
    assert blamed(graph, backend="numpy")[:2] == (op, "its own geometry")


def mirrored(box):
    """The same box with the innermost axis of each source read backwards."""
    if not box.counts:
        return box
    last = box.counts[-1] - 1
    sources = (Affine(offset + last * s[-1], (*s[:-1], -s[-1])) for offset, s in box.affines[1:])
    return box.with_affines((box.affines[0], *sources))


def misfuse(monkeypatch, consumer):
    """Whatever is fused into the op of that name comes out mirrored."""
    right = fuse._Fusion._read

    def read(fusion, readers, origin, value, retreat):
        nests = right(fusion, readers, origin, value, retreat)
        lowered = fusion._lowered
        across = lowered.maker[origin] != lowered.maker[value] and nests is not readers
        is_hit = across and lowered.nodes[lowered.maker[value]].name == consumer
        return [p._replace(box=mirrored(p.box)) for p in nests] if is_hit else nests

    monkeypatch.setattr(fuse._Fusion, "_read", read)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("op", ["transpose_0", "pad_0", "tile_0"])
def test_a_bug_in_fusion_is_reported_at_the_op_that_is_fused_wrongly(monkeypatch, op, function):
    misfuse(monkeypatch, op)
    found, cause, text = blamed(graph_of(FUNCTIONS[function], noise(60)), backend="numpy")
    assert (found, cause) == (op, "fusion")
    assert re.search(r"step \d+ \(\w+\), .*(Region|nest) \d+: ", text)
    assert "should come from" in text


def negative_strides_mirrored(monkeypatch):
    right = definition.read_through

    def read_through(consumer, read, producer, budget):
        parts = right(consumer, read, producer, budget)
        return list(map(mirrored, parts)) if min(producer.affines[1].strides, default=0) < 0 else parts

    monkeypatch.setattr(definition, "read_through", read_through)


def stacked_in_reverse(monkeypatch):
    right = rejoin._stack

    def stack(nests):
        return [p if p in nests else p._replace(box=mirrored(p.box)) for p in right(nests)]

    monkeypatch.setattr(rejoin, "_stack", stack)


@pytest.mark.parametrize("bug", [negative_strides_mirrored, stacked_in_reverse])
def test_a_bug_in_the_algebra_is_reported_where_a_random_chain_first_leaves_numpy(monkeypatch, bug):
    bug(monkeypatch)
    tried = 0
    for seed in range(40):
        chain = Chain(random.Random(seed), length=6, limit=400)
        graph, names, is_right = rc.Graph(), [], []
        x, expected = graph.input("x", chain.input.shape, "int32"), chain.input
        for op in chain.ops:
            known = {node.name for node in graph._dag}
            x, expected = chain._apply(op, x), chain._apply(op, expected)
            names.append({node.name for node in graph._dag} - known)
            graph._outputs = {"y": x}
            is_right.append(np.array_equal(rc.compile(graph).run({"x": chain.input}, backend="numpy")["y"], expected))
        if not is_right[-1] and is_right == sorted(is_right, reverse=True):
            op, cause, text = blamed(graph, backend="numpy")
            assert (op in names[is_right.index(False)], cause) == (True, "fusion"), (
                f"{chain}\n{names}\n{is_right}\n{text}"
            )
            tried += 1
    assert tried >= 3


def test_a_bug_in_fusing_formulas_is_reported_at_the_reader(monkeypatch):
    right = substitute._spliced

    def splice(outer, read, inner, *rest):
        swapped = (term._replace(args=term.args[::-1]) if term.op == "subtract" else term for term in inner.terms)
        return right(outer, read, Formula(tuple(swapped)), *rest)

    monkeypatch.setattr(substitute, "_spliced", splice)
    graph = graph_of(lambda x: np.exp((np.tanh(x.T) - x) * x)[::-1], noise(4, 4))
    assert blamed(graph, backend="numpy")[:2] == ("multiply_0", "fusion")


def test_a_fusion_bug_is_found_in_a_long_chain_with_few_compilations(monkeypatch):
    def long(x):
        for _ in range(250):
            x = x.T[::-1]
        return x

    misfuse(monkeypatch, "transpose_171")
    sizes, right = [], fuse._Fusion.__init__
    monkeypatch.setattr(fuse._Fusion, "__init__", lambda *arguments: sizes.append(1) or right(*arguments))
    assert blamed(graph_of(long, iota(3, 4)), backend="numpy")[:2] == ("transpose_171", "fusion")
    assert len(sizes) < 60


MODEL = """g (float[2, 4, 4] x) => (float[?, ?] y) <int64[2] shape = {4, 8}> {
    a = Softmax(x)  b = Transpose<perm = [0, 2, 1]>(a)  c = MatMul(b, x)  d = Transpose<perm = [1, 0, 2]>(c)
    e = Concat<axis = 1>(d, d)  f = Transpose<perm = [2, 1, 0]>(e)  h = Softmax(f)  y = Flatten(h)
}"""


def test_a_geometry_bug_in_a_model_is_reported_at_its_node(monkeypatch):
    graph = rc.from_onnx(model(MODEL), lower="movement")
    assert "2 of 2 raster steps proved" in str(rc.verify(graph))
    plant(monkeypatch, Transpose, lambda op, right, x: right(op, x) if op.axes[0] != 1 else x.reshape((4, 2, 4)))
    op, cause, text = blamed(graph)
    assert (op, cause) == ("Transpose_1", "its own geometry")
    assert re.search(
        r"step 3 \(raster\), Region 0: \S+\[0, 0, 1\] should come from c\[0, 1, 0\], but comes from c\[", text
    )


def test_a_fusion_bug_in_a_model_is_reported_at_its_node(monkeypatch):
    graph = rc.from_onnx(model(MODEL), lower="movement")
    misfuse(monkeypatch, "Concat_0")
    assert blamed(graph)[:2] == ("Concat_0", "fusion")


def test_a_wrong_raster_step_is_found_though_no_sample_shows_it(monkeypatch):
    graph = graph_of(lambda x: ((mask := x > 1000), mask.T), noise(4, 4))
    plant(monkeypatch, Transpose, lambda op, right, x: x.along(0, range(4)[::-1]))
    op, cause, text = blamed(graph)
    assert (op, cause) == ("transpose_0", "its own geometry")
    assert "y1[0, 0] should come from y0[0, 0], but comes from y0[3, 0]" in text


def test_a_bug_in_the_native_executor_is_not_blamed_on_the_plan(monkeypatch):
    right = NativeExecutor.__call__

    def run(executor, arrays, threads):
        right(executor, arrays, threads)
        if arrays[-1].shape == (4, 3):
            arrays[-1][2, 1] = arrays[-1][0, 2]

    monkeypatch.setattr(NativeExecutor, "__call__", run)
    graph = graph_of(lambda x: (x + 1, x.T), noise(3, 4))
    op, cause, text = blamed(graph)
    assert (op, cause) == ("transpose_0", "the native executor")
    assert text.endswith("step 1 (raster), Region 0: y1[2, 1] should come from x0[1, 2], but comes from x0[2, 0]")
    assert rc.verify(graph, backend="numpy")


def test_a_bug_in_the_numpy_executor_is_not_blamed_on_the_plan(monkeypatch):
    compute = importlib.import_module("regionc.runtime.numpy.evaluate")
    right = compute._apply
    monkeypatch.setattr(compute, "_apply", lambda t, *rest: right(t._replace(op="cos") if t.op == "sin" else t, *rest))
    assert blamed(graph_of(lambda x: (x.T, np.sin(x)), noise(3, 4)))[:2] == ("sin_0", "the numpy executor")


def test_a_given_plan_that_a_faulty_compiler_wrote_is_not_blamed(monkeypatch):
    graph = graph_of(lambda x: (x, (mask := x > 1000), np.concatenate([mask.T, mask])), noise(4, 4))
    plant(monkeypatch, Transpose, last_element_repeated)
    plan = rc.compile(graph, limits=rc.Limits(size=2))
    assert blamed(graph, plan, backend="numpy")[:2] == ("transpose_0", "its own geometry")
