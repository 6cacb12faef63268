"""`max_rank` and `opset`, on one node at a time."""

import random

import numpy as np
import pytest

import regionc as rc
from regionc.onnx.export.ranks.permutations import steps_of
from tests.onnx.models import model
from tests.onnx.rewritten import op_types, rewrite
from tests.support import iota

X = "float[n, 3, 2, 4, 2, 3] x"
CONSTANTS = """<
    int64[1] one = {1}, int64[1] zero = {0}, int64[2] odd = {1, 3}, int64[3] apart = {1, 3, -1}, int64 axis = {3},
    int64[3] firsts = {1, 0, 1}, int64[3] ends = {9, 3, 9}, int64[3] steps = {1, 2, 1}, int64[1] two = {2},
    int64[12] pads = {0, 1, 0, 2, 0, 1, 0, 2, 1, 0, 0, 1}, int64[6] repeats = {1, 2, 1, 2, 1, 2},
    int64[2, 2] picks = {1, 0, 3, -1}, int64[6] whole = {1, 3, 2, 4, 2, 3},
    int64[1] last = {-1}, int64[2, 5] places = {0, 2, -1, 3, 0, -1, 1, 0, -3, 1},
    float low = {-0.5}, float[3] three = {1, 2, 3}, float[2, 3] six = {1, 2, 3, 4, 5, 6},
    float[4] scales = {1, 1, 2, 3}, float[4] four = {0.1, 0.2, 0.3, 0.4}, int64[4] edges = {0, 1, 2, 0}
>"""


def one_node(inputs, node, rank, opset=18):
    """Its result is read by another node, as outputs may have any rank."""
    shape = f"[{', '.join('?' * rank)}]" if rank else ""
    return model(f"g ({inputs}) => (float{shape} y) {CONSTANTS} {{ [it] {node}  y = Cast<to = 1>(r) }}", opset)


HIGH = [
    (X, "r = Clip(x, low)", 6),
    (X, "r = Mul(low, x)", 6),
    (f"{X}, float[3, 1, 4, 1, 3] b", "r = Sub(x, b)", 6),
    ("float[n, 1, 2, 1, 2, 1] x, float[3, 1, 4, 1, 3] b, bool[2, 4, 1, 1] c", "r = Where(c, x, b)", 6),
    (f"{X}, float[3, 1, 1, 1, 1] b", "r = PRelu(x, b)", 6),
    (X, "r = Softmax<axis = 2>(x)", 6),
    (X, "r = ReduceSum<keepdims = 0>(x, apart)", 3),
    (X, "r = ReduceL2(x, one)", 6),
    (X, "r = ReduceMax<keepdims = 0>(x)", 0),
    (X, "r = ArgMax<axis = 3, keepdims = 0>(x)", 5),
    (X, "r, i = TopK<axis = 3>(x, two)", 6),
    (X, "r = CumSum(x, axis)", 6),
    (X, "s, r = Split<axis = 3>(x, odd)", 6),
    (X, "r = Concat<axis = -2>(x, x)", 6),
    (X, "r = Gather<axis = 3>(x, picks)", 7),
    (f"{X}, int64[n, 3, 5, 4, 2, 3] i", "r = GatherElements<axis = 2>(x, i)", 6),
    (f"{X}, int64[n, 2, 1, 2, 1, 1] i", "r = GatherND<batch_dims = 1>(x, i)", 9),
    ("float[2, 3, 2, 4, 2] x, int64[1, 1, 2] i, float[1, 1, 2, 4, 2] u", "r = ScatterND(x, i, u)", 5),
    ("float[2, 3, 2, 4, 2] x, float[2] u", "r = ScatterND(x, places, u)", 5),
    ("float[n, 3, 2, 4, 2] x", "r = GatherND(x, places)", 1),
    (f"{X}, int64[n, 7, 4] i", "r = GatherND<batch_dims = 1>(x, i)", 3),
    (f"{X}, float[3, 1, 4, 3, 5] b", "r = MatMul(x, b)", 6),
    (X, "r = MatMul(x, three)", 5),
    (f"{X}, float[n, 5, 3, 2] b", 'r = Einsum<equation = "bmchwd,bnmc->bmhwdn">(x, b)', 6),
    (X, 'r = Einsum<equation = "abcdcb->da">(x)', 2),
    (X, "r = LayerNormalization<axis = -2>(x, six, three)", 6),
    (X, "r = InstanceNormalization(x, three, three)", 6),
    (X, "r = BatchNormalization(x, three, three, three, three)", 6),
    ("float[n, 3, 2, 4, 2] x", "r = GlobalAveragePool(x)", 5),
    (X, "r = Trilu(x)", 6),
    (X, "r = QuantizeLinear<axis = 3>(x, four)", 6),
    (X, "r = Transpose<perm = [3, 1, 5, 0, 4, 2]>(x)", 6),
    (X, "r = Slice(x, firsts, ends, apart, steps)", 6),
    (X, "r = Pad(x, pads, low)", 6),
    (X, 'r = Pad<mode = "reflect">(x, pads)', 6),
    (X, "r = Tile(x, repeats)", 6),
    ("float[n, 1, 2, 1, 2, 1] x", "r = Expand(x, whole)", 6),
    ("float[n, 8, 2, 3] x", "r = DepthToSpace<blocksize = 2>(x)", 4),
]


@pytest.mark.parametrize(("inputs", "node", "rank"), HIGH, ids=[node for _, node, _ in HIGH])
def test_a_node_runs_at_merged_axes(inputs, node, rank):
    for limit in 3, 4:
        written = rewrite(one_node(inputs, node, rank), [{"n": 1}, {"n": 2}], max_rank=limit)
    if not any(kind in node for kind in ("Transpose", "Slice", "Tile", "Expand", "Einsum")):
        assert "it" in [each.name for each in written.graph.node]


@pytest.mark.parametrize("node", ["r = Softmax<axis = 2>(x)", "r = ReduceMean<axes = [1, 2]>(x)"])
def test_a_node_of_an_old_opset_runs_at_merged_axes(node):
    rewrite(one_node(X, node, 6, opset=11), [{"n": 2}], max_rank=3)


def test_a_mask_is_added_at_the_rank_of_the_scores():
    text = """
        g (float[4, 3, 5, 5] x, float[1, 4, 1, 5, 5] mask) => (float[4, 3, 5, 5] y)
            <int64[5] high = {1, 4, 3, 5, 5}, int64[4] low = {4, 3, 5, 5}>
        { a = Reshape(x, high)  b = Add(a, mask)  c = Reshape(b, low)  y = Softmax(c) }"""
    assert op_types(rewrite(model(text), max_rank=4)) == "Reshape Add Softmax"


@pytest.mark.parametrize("limit", [3, 4, 5])
def test_steps_make_their_permutation(limit):
    rng = random.Random(limit)
    for _ in range(40):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(2, 9))]
        axes, x = rng.sample(range(len(shape)), len(shape)), iota(*shape)
        y = x
        for step in steps_of(shape, axes, limit):
            assert len(step.shape) <= limit
            y = y.reshape(step.shape).transpose(step.axes)
        np.testing.assert_array_equal(y.ravel(), x.transpose(axes).ravel())


@pytest.mark.parametrize(
    ("inputs", "node", "limit", "reason"),
    [
        ("float[1, 1, 2, 2, 2] x", "r = Conv(x, x)", 4, r"float32\[1, 1, 2, 2, 2\], of a rank above 4, .* a Conv"),
        ("float[2, 3, 4, 5, 6] x", "r = Transpose(x)", 2, "takes a rank of at least 3"),
        ("float[2, 3, 4, 5, 6] x", "r = Softmax<axis = 2>(x)", 2, "still has rank 3"),
        ("float[2, 3, 4, 5, 6] x, int64[5] s", "r = Reshape(x, s)", 4, "rank"),
        ("float[2, 3] x, int64[k] s", "r = Reshape(x, s)", 4, "is not known"),
        (
            "float[1, 1, 1, 1, 1] x, bool c",
            "r = If(c) <then_branch = t () => (float[1, 1] p) { a = Neg(x) p = Flatten(a) },"
            " else_branch = e () => (float[1, 1] q) { q = Flatten(x) }>",
            4,
            "'a' in its subgraph has rank 5",
        ),
        (
            "bool c",
            "r = If(c) <then_branch = t () => (float[1, 1] p) { p = Flatten(k) },"
            " else_branch = e () => (float[1, 1] q) { q = Flatten(k) }>",
            4,
            r"'k' is float32\[1, 1, 1, 1, 1\]",
        ),
    ],
)
def test_a_node_that_cannot_meet_the_rank_is_named(inputs, node, limit, reason):
    text = (
        f"g ({inputs}) => (float y) <float[1, 1, 1, 1, 1] k = {{2}}> {{ [it] {node}  y = ReduceSum<keepdims = 0>(r) }}"
    )
    with pytest.raises(rc.RegioncError, match=rf"node 'it' \(\w+\): .*{reason}"):
        rc.to_onnx(rc.from_onnx(model(text)), max_rank=limit)


IMAGE = "float[n, 3, 4, 3] x"
CONVERTED = [
    (17, 11, "r = Softmax<axis = 1>(x)", 4),
    (11, 17, "r = Softmax(x)", 4),
    (17, 9, "r = LogSoftmax(x)", 4),
    (18, 9, "r = ReduceMean(x, odd)", 4),
    (11, 18, "r = ReduceSum<axes = [1], keepdims = 0>(x)", 3),
    (18, 11, "s, r = Split<axis = 1, num_outputs = 2>(x)", 4),
    (11, 18, "s, r = Split<axis = 2>(x)", 4),
    (9, 21, "r = Clip<min = -0.25>(x)", 4),
    (13, 9, "r = Clip(x, low)", 4),
    (9, 13, "r = Pad<pads = [0, 1, 0, 0, 0, 0, 2, 0], value = 3.0>(x)", 4),
    (13, 9, "r = Slice(x, one, two, one, one)", 4),
    (9, 13, "r, i = TopK<k = 2>(x)", 4),
    (9, 13, "r = Upsample(x, scales)", 4),
    (10, 19, 'r = Resize<mode = "linear">(x, scales)', 4),
    (18, 11, "r = Resize(x, , scales)", 4),
    (17, 13, "r = LayerNormalization(x, three, three)", 4),
    (18, 13, "r = Reshape<allowzero = 1>(x, apart)", 3),
    (20, 11, "r = Gelu(x)", 4),
    (14, 11, "r = HardSwish(x)", 4),
    (21, 18, "r = GroupNormalization<num_groups = 3>(x, three, three)", 4),
    (15, 13, "s = NonZero(x)  r = Shape<start = -1>(s)", 1),
    (16, 20, 'g = Slice(x, zero, two, last)  r = GridSample<mode = "bilinear">(x, g)', 4),
    (20, 17, 'g = Slice(x, zero, two, last)  r = GridSample<mode = "cubic">(x, g)', 4),
]


@pytest.mark.parametrize(("own", "opset", "node", "rank"), CONVERTED)
def test_a_node_keeps_its_meaning_in_another_opset(own, opset, node, rank):
    written = rewrite(one_node(IMAGE, node, rank, own), [{"n": 2}], opset=opset)
    assert [(entry.domain, entry.version) for entry in written.opset_import] == [("", opset)]
    assert not any(each.metadata_props for each in written.graph.node)


@pytest.mark.parametrize(
    ("inputs", "node", "own", "opset", "reason"),
    [
        (IMAGE, "r = Trilu(x)", 14, 13, "opset 13 has no such op"),
        (IMAGE, "r = Resize(x, , scales)", 13, 10, "another meaning in opset 10"),
        (IMAGE, "r = ArgMax<select_last_index = 1>(x)", 13, 11, "no 'select_last_index' in opset 11"),
        ("float[3, 3] x", 'r = Pad<mode = "wrap">(x, edges)', 19, 18, "mode cannot be 'wrap' in opset 18"),
        (f"{IMAGE}, float least", "r = Clip(x, least)", 13, 9, "'least' is not constant"),
        (IMAGE, "r = Cast<to = 16>(x)", 13, 12, "in opset 12, Cast does not give bfloat16"),
        (IMAGE, "r = QuantizeLinear(x, three)", 13, 12, "only one scale"),
        ("float[1, 3, 3, 3, 3] x", "r = GridSample(x, x)", 20, 19, "only two axes"),
        (
            "float[3, 3] x, bool c",
            "r = If(c) <then_branch = t () => (float[3, 3] p) { p = Trilu(x) },"
            " else_branch = e () => (float[3, 3] q) { q = Neg(x) }>",
            14,
            13,
            "no such op",
        ),
        ("int8[3] x", "r = Add(x, x)", 14, 13, "in opset 13, Add does not take int8"),
    ],
)
def test_a_node_that_cannot_meet_the_opset_is_named(inputs, node, own, opset, reason):
    with pytest.raises(rc.RegioncError, match=rf"node 'it' \(\w+\): .*{reason}"):
        rc.to_onnx(rc.from_onnx(one_node(inputs, node, 1, own)), opset=opset)
