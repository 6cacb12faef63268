import numpy as np
import pytest

import regionc as rc
from regionc.errors import SizeError
from regionc.graph.evaluate import evaluate
from regionc.graph.sized import at_sizes
from regionc.ir.spans import span_of
from regionc.regions.extent import evaluated, named
from tests.support import noise


def test_a_graph_at_sizes_keeps_its_names_arrays_and_claims():
    g, weights = rc.Graph(), noise(8, 3)
    x = g.input("x", ("n", 8))
    g.output("y", (x[1:] @ weights).reshape(-1) / x.shape[0])
    sized, data = at_sizes(g, {"n": 5}), noise(5, 8)
    assert [node.name for node in sized._dag] == [node.name for node in g._dag]
    assert all(a.op.data is b.op.data for a, b in zip(g._dag, sized._dag, strict=True) if a.op.kind == "constant")
    assert sized.outputs["y"].shape == (12,)
    np.testing.assert_allclose(evaluate(sized, {"x": data})["y"], (data[1:] @ weights).ravel() / 5, atol=1e-5)
    assert sized._claims[-1].args[1] == 5
    rc.verify(sized)


def test_sizes_that_break_a_condition_name_the_op_and_the_axes():
    g = rc.Graph()
    g.output("z", g.input("x", "n") + g.input("y", "m"))
    with pytest.raises(SizeError, match=r"add .* but 'm' is 1 and 'n' is 3"):
        at_sizes(g, {"n": 3, "m": 1})


def test_a_span_is_the_slice_of_a_range_at_every_size():
    n, m = named("n"), named("m")
    bounds = [None, 0, 2, -1, -3, m, -m, m - 2, n - 1, n // 2, 2**63 - 1, -(2**63)]
    for start, stop, step in ((a, b, c) for a in bounds for b in bounds for c in (1, -2)):
        span = span_of(n, start, stop, step)
        for sizes in ({"n": a, "m": b} for a in (0, 1, 2, 5) for b in (0, 1, 7)):
            first, length = evaluated(span.start, sizes), evaluated(span.length, sizes)
            expected = range(sizes["n"])[evaluated(start, sizes) : evaluated(stop, sizes) : step]
            assert (length, range(first, first + length * step, step)) == (len(expected), expected)
