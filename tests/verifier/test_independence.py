"""What an op means shares nothing with how it is lowered, and nothing is proved on an op's word alone."""

import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.graph.evaluate import evaluate_each
from regionc.graph.graph import apply
from regionc.graph.op import Movement, Op
from regionc.ir.loops import Loops
from regionc.ir.value import Argument
from regionc.ops.composite import Composite
from regionc.verifier.oracles import consult, live_claims
from tests.op_samples import SAMPLES, sample
from tests.support import graph_of, iota, noise

OPS = Path(rc.ops.__file__).parent


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_every_op_and_every_public_function_has_a_sample():
    graphs = [sample(name)[0] for name in SAMPLES]
    graphs += [node.op.body for graph in graphs for node in graph._dag if isinstance(node.op, Composite)]
    ops = {kind for kind in subclasses(Op) if kind.__module__.startswith("regionc.ops") and kind.__name__[0] != "_"}
    assert {kind.__name__ for kind in ops} <= {type(node.op).__name__ for graph in graphs for node in graph._dag}
    public = {*rc.ops.__all__, *rc.image.__all__, *rc.render.__all__} - {"Preprocess", "letterbox_matrix", "raster"}
    assert public <= {claim.name for graph in graphs for claim in graph._claims}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_right_op_verifies_with_nothing_skipped(name):
    graph, inputs = sample(name)
    report = rc.verify(graph, inputs=inputs)
    assert report.ok, report
    assert "skipped" not in str(report)


def functions_run_by(function, *arguments):
    """Those of the ops."""
    found = set()
    sys.setprofile(lambda frame, event, _: event == "call" and found.add(frame.f_code))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return {(code.co_filename, code.co_qualname) for code in found if OPS in Path(code.co_filename).parents}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_meaning_runs_no_function_that_the_geometry_runs(name):
    graph, inputs = sample(name)
    for node, operands, _ in evaluate_each(graph, inputs):
        if node.operands and not isinstance(
            node.op, Composite
        ):  # its meaning is its parts', and each call of it has one of its own
            values = [Argument(operand.type, "x", None) for operand in node.operands]
            assert not functions_run_by(node.op.geometry, *values) & functions_run_by(node.op.reference, *operands)


@attrs.frozen
class Square(Op):
    def shape(self, x):
        return x

    def geometry(self, x):
        loops = Loops(x.shape)
        return loops.result(loops.operand(x) * loops.operand(x))

    def reference(self, x):
        return x * x


class BoastfulSquare(Square, Movement):
    pass


class Lookalike(Movement):
    """It is a copy unless an element is 1e30, which neither a sample nor an address is."""

    def shape(self, x):
        return x

    def geometry(self, x):
        return x.along(0, range(x.shape[0])[::-1])

    def reference(self, x):
        return x if (x == 1e30).any() else x[::-1]


@pytest.mark.parametrize("op", [Square(), BoastfulSquare(), Lookalike()], ids=lambda op: op.kind)
def test_an_op_that_looks_at_its_elements_is_not_proved(op):
    report = rc.verify(graph_of(lambda x: apply(op, x), noise(6)))
    assert (report.ok, report.proved) == (True, False)
    assert "no element is misplaced" not in str(report)


def test_a_call_is_judged_by_its_arguments_as_they_were():
    graph, table, weights = rc.Graph(), iota(3), noise(2000, 3)
    widths = [[1, 2], [0, 0]]
    graph.output("y", np.pad(graph.input("x", (2000, 3))[:, table] * weights, widths))
    table[:], weights[:], widths[0][0] = 0, 0, 5
    assert "3 of 3 agree" in str(rc.verify(graph, backend="numpy"))


def test_the_record_of_a_call_keeps_no_second_copy_of_a_constant():
    graph = graph_of(lambda x: x * noise(9000, 3), noise(9000, 3))
    (constant,) = (node.op.data for node in graph._dag if node.op.kind == "constant")
    assert np.shares_memory(graph._claims[0].args[1], constant)


def test_a_call_that_numpy_refuses_is_listed_as_not_judged():
    graph = graph_of(lambda x: x.T, iota(2, 3))
    graph._claims[0] = graph._claims[0]._replace(args=(*graph._claims[0].args, (0, 0)))
    assert consult(graph, {"x0": iota(2, 3)}, live_claims(graph)).unanswered == ["transpose_0"]
    assert "skipped the graph against the calls that built it: no answer for 1: transpose_0" in str(rc.verify(graph))
