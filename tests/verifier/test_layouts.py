"""Layers whose tensors lie channels last and inside zeros are judged one by one, and a bug is blamed on its layer."""

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.codegen import contractions
from regionc.codegen.products import blocks
from regionc.ir.value import Literal, literal
from regionc.ops import convolution
from regionc.passes import absorb, layout, lowered
from regionc.passes.definition import Definition
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.verifier.layouts import BORDER, arranged, places, restored
from tests.support import graph_of, noise
from tests.verifier.test_faults import blamed

WEIGHTS = [
    np.random.default_rng(seed).standard_normal(shape, "f4") / 4
    for seed, shape in enumerate([(8, 3, 3, 3), (16, 8, 3, 3), (8, 16, 1, 1)])
]


def layers(x):
    x = np.maximum(rc.ops.conv(x, WEIGHTS[0], padding=1), 0)
    x = rc.ops.conv(x, WEIGHTS[1], padding=1)
    return rc.ops.conv(x * np.abs(x) + 1, WEIGHTS[2])


def pooled(x):
    return rc.ops.max_pool(np.abs(rc.ops.conv(x, WEIGHTS[0])), 2, strides=1)


def cropped(x):
    y = np.exp(rc.ops.conv(x, WEIGHTS[0]))
    return y[..., :2, :2] + y[..., 1:3, 1:3]


def network(function=layers):
    return graph_of(function, noise(1, 3, 6, 7))


@pytest.fixture(autouse=True)
def few_mixtures(monkeypatch):
    """A wrong element is tried against every one of them."""
    monkeypatch.setattr("regionc.verifier.spread._MIXTURES", 2)


def with_constant(program, name, data):
    tensors = {**program.tensors, name: attrs.evolve(program.tensors[name], data=data)}
    return rc.Plan(attrs.evolve(program, tensors=tensors))


def written(function):
    program, holds = build(network(function), Options())
    return [holds[name] for step in program.steps for name in step.writes]


@pytest.mark.parametrize("function", [layers, pooled, cropped])
def test_every_step_holds_a_result_and_is_right(function):
    assert any(held.moves for held in written(function))
    report = rc.verify(network(function), backend="numpy")
    assert report.ok, report
    assert "skipped" not in str(report)


def test_a_layout_is_a_transpose_inside_zeros_and_can_be_undone():
    held = written(layers)[1]
    result = noise(1, 8, 6, 7)
    tensor = np.pad(result.transpose(0, 2, 3, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    assert (held.result.label, held.is_whole) == ("maximum_0", True)
    assert np.array_equal(arranged(held, result), tensor.ravel())
    assert np.count_nonzero(places(held) == BORDER) == tensor.size - result.size
    assert np.array_equal(restored(held, tensor, np.zeros_like(result)), result)


def test_a_crop_does_not_stand_for_its_result():
    assert not all(held.is_whole for held in written(cropped))


@pytest.mark.parametrize(("layer", "op"), [(0, "maximum_0"), (1, "add_0"), (2, "conv_2")])
def test_an_error_of_a_thousandth_in_weights_is_blamed_on_their_layer(layer, op):
    graph = network()
    program = rc.compile(graph)._program
    (name,) = (name for name, b in program.tensors.items() if np.array_equal(b.data, WEIGHTS[layer]))
    plan = with_constant(program, name, WEIGHTS[layer] * np.float32(1.001))
    found, cause, text = blamed(graph, plan, backend="numpy")
    assert (found, cause) == (op, "the given plan")
    assert [k for k in range(3) if f"conv_{k}" in text.split("first wrong op")[1].splitlines()[0]] == [layer]


def test_a_border_that_is_not_zero_is_blamed_on_its_convolution(monkeypatch):
    monkeypatch.setattr(convolution, "literal", lambda zero: literal(zero + np.float32(1e-2)))
    assert blamed(network(), backend="numpy")[:2] == ("conv_0", "its own geometry")


def test_a_border_of_a_given_plan_is_compared():
    graph = network()
    program = rc.compile(graph)._program
    name = next(region.source.buffer for region in program.steps[1].regions)
    plan = with_constant(program, name, np.array(1e-2, "f4"))
    op, cause, text = blamed(graph, plan, backend="numpy")
    assert (op, cause) == ("maximum_0", "the given plan")
    assert "[0, 0, 0, 0] should" in text


def test_a_false_claim_of_a_layout_hides_nothing(monkeypatch):
    """The plan has a border of ones, and the compiler says that it is one of zeros."""
    monkeypatch.setattr(convolution, "literal", lambda zero: literal(zero + np.float32(1)))
    monkeypatch.setattr(lowered, "_is_zero", lambda value: list(map(type, value.sources)) == [Literal])
    assert written(layers)[0].moves
    assert blamed(network(), backend="numpy")[:2] == ("conv_0", "its own geometry")


@pytest.mark.parametrize(("side", "step"), [("writer", 0), ("readers", 1)])
def test_a_wrong_permutation_is_blamed_on_fusion(monkeypatch, side, step):
    right = layout.stored_instead

    def bug(view, producer, readers):
        swapped = producer.value.permute([0, 3, 2, 1])
        good, bad = right(view, producer, readers), right(swapped, producer, readers)
        if side == "writer":
            return [Definition(view, bad[0].nests), *good[1:]]
        return [Definition(view, good[0].nests), *(reading(view, swapped, each) for each in bad[1:])]

    monkeypatch.setattr(layout, "stored_instead", bug)
    found, cause, text = blamed(network(pooled), backend="numpy")
    assert (found, cause) == ("max_pool_0", "fusion")
    assert f"step {step} (compute)" in text


def reading(new, old, definition):
    """The same nests, which read `new` in the place of `old`."""

    def changed(read):
        return read._replace(buffer=new) if read.buffer is old else read

    nests = [nest.computing(nest.formula.with_reads(changed), nest.ops) for nest in definition.nests]
    return Definition(definition.value, nests)


def test_a_dropped_term_of_an_epilogue_is_blamed_on_its_op(monkeypatch):
    right = absorb.through

    def without_the_last_term(nest):
        *terms, last = nest.formula.terms
        if last.op != "add":
            return nest
        return nest.computing(attrs.evolve(nest.formula, terms=tuple(terms[: last.args[0] + 1])), nest.ops)

    def bug(reader, producer):
        joined = right(reader, producer)
        return Definition(joined.value, list(map(without_the_last_term, joined.nests)))

    monkeypatch.setattr(absorb, "through", bug)
    assert blamed(network(), backend="numpy")[:2] == ("add_0", "fusion")


def test_a_wrong_offset_in_packing_is_blamed_on_the_executor(monkeypatch):
    right = contractions.packed_panels

    def bug(roles):
        packing = right(roles)
        if packing.size < WEIGHTS[1].size:
            return packing
        first, *rest = packing.regions
        early = first.narrow(len(first.counts) - 1, 1, 1)
        return packing._replace(regions=(first, *rest, early.with_affines((early.dst, early.src.shifted(-1)))))

    monkeypatch.setattr(contractions, "packed_panels", bug)
    assert blamed(network(), backend="native")[:2] == ("conv_1", "the native executor")


def test_a_skipped_last_run_is_blamed_on_the_executor(monkeypatch):
    right = blocks._runs

    def bug(taps, run, deepest):
        runs = right(taps, run, deepest)
        return runs[:-1] if runs[:, -1].sum() == WEIGHTS[1][0].size else runs

    monkeypatch.setattr(blocks, "_runs", bug)
    assert blamed(network(), backend="native")[:2] == ("conv_1", "the native executor")
