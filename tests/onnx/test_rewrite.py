"""`to_onnx` of imported models and of movement. onnxruntime on the original, or NumPy, is the oracle."""

from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

import regionc as rc
from regionc.onnx.export import chains, synthesis
from tests.onnx.models import model
from tests.onnx.rewritten import check_chain, checked, op_types, rewrite, run, with_weights
from tests.support import iota


@pytest.mark.parametrize("seed", range(20))
def test_a_random_chain_survives(seed):
    check_chain(seed, ranks=[3 + seed % 3])


@pytest.mark.parametrize("seed", range(20, 30))
def test_a_random_chain_survives_as_a_gather(seed, monkeypatch):
    monkeypatch.setattr(synthesis, "MIN_ROW_BYTES", 1)
    monkeypatch.setattr(chains, "synthesis", synthesis.synthesis.__wrapped__)
    check_chain(seed, ranks=[4])


def exported(function, x, named=(), **options):
    graph = rc.Graph()
    shape = [f"n{axis}" if axis in named else n for axis, n in enumerate(x.shape)]
    graph.output("y", function(graph.input("x", shape, x.dtype)))
    return checked(graph, **options)


def patches(x):
    return np.concatenate([x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)], -1)


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (lambda x: x.T.T.reshape(-1).reshape(2, 3), (2, 3), "Identity"),
        (lambda x: np.roll(np.roll(x, 2, 1), -2, 1), (2, 5), "Identity"),
        (lambda x: x.transpose(1, 0, 2).transpose(0, 2, 1), (2, 3, 5), "Transpose"),
        (lambda x: x.transpose(1, 0, 2), (1, 3, 5), "Reshape"),
        (lambda x: x[1:][:, ::2][::-1], (5, 7), "Slice"),
        (lambda x: x.T[1:3].T, (5, 7), "Slice"),
        (lambda x: x.reshape(2, 15).reshape(2, 3, 5).transpose(1, 0, 2)[None], (6, 5), "Reshape Transpose"),
        (lambda x: np.broadcast_to(x.T[None], (2, 1, 3)).transpose(0, 2, 1), (3, 1), "Expand"),
        (patches, (2, 4, 6, 3), "Reshape Transpose Reshape"),
        (lambda x: rc.ops.depth_to_space(x, 2, mode="CRD"), (2, 12, 3, 5), "DepthToSpace"),
        (lambda x: rc.ops.space_to_depth(x, 2), (2, 3, 4, 6), "SpaceToDepth"),
        (lambda x: np.roll(x, (1, 2), (1, 2)).reshape(2, 15, 16), (2, 3, 5, 16), "Reshape Gather"),
        (lambda x: np.roll(x, 2, 1), (2, 5, 15), "Slice Slice Concat"),
    ],
)
def test_a_chain_becomes_the_fewest_nodes(function, shape, expected):
    x = iota(*shape, dtype="float32")
    written = exported(function, x)
    assert op_types(written) == expected
    np.testing.assert_array_equal(run(written, x=x)[0], function(x), strict=True)


def assigned(key):
    def function(x):
        y = x.copy()
        y[key] = np.flip(x[key])
        return y

    return function


def rastered(x):
    region = rc.Region(x, (1, 2, 3), rc.View(1, (0, 7, 2)), rc.View(2, (0, 1, 3)))
    return rc.ops.raster([region, rc.Region(x, (1, 1, 2), rc.View(0, (0, 0, 1)), rc.View(1, (0, 0, 1)))], (3, 4), 9)


MOVES = {
    "diagonal": lambda x: np.diagonal(x, -1, 1, 2),
    "uneven repeat": lambda x: np.repeat(x, [2, 0, 1, 3, 1], 3),
    "box": assigned(np.s_[:, 1:, 2:4]),
    "lattice": assigned(np.s_[:, ::2, :, ::-2]),
    "raster": rastered,
    "im2col": lambda x: rc.ops.im2col(x, (2, 3), strides=(1, 2), padding="same"),
    "nothing": lambda x: x[:, 3:].T,
    "constant": lambda x: np.zeros_like(x),
}


@pytest.mark.parametrize("name", MOVES)
def test_each_movement_op_is_written(name):
    x = iota(2, 3, 4, 5)
    np.testing.assert_array_equal(run(exported(MOVES[name], x, max_rank=4), x=x)[0], MOVES[name](x), strict=True)


NAMED_MOVES = {
    "blocks": lambda x: x.reshape(-1, 2, 3, x.shape[1], 1).transpose(3, 1, 0, 4, 2).reshape(x.shape[1], -1),
    "backwards": lambda x: x[-3::-1, ::-2].T,
    "stack": lambda x: np.stack([x, np.flip(x, 1)], 1).transpose(1, 0, 3, 2)[1],
    "inner": lambda x: x[1:-1, :2],
    "repeat": lambda x: np.tile(np.repeat(x, 2, 0), (2, 1, 1)),
    "windows": lambda x: sliding_window_view(np.pad(x, 1), 2, 1),
    "roll": lambda x: np.roll(x, 2, 1),
    "diagonal": lambda x: np.diagonal(x, 1),
    **{mode: lambda x, mode=mode: np.pad(x, (3, 1), mode) for mode in ("edge", "reflect", "symmetric", "wrap")},
}


@pytest.mark.parametrize("name", NAMED_MOVES)
def test_movement_on_named_axes_is_right_at_every_size(name):
    written = exported(NAMED_MOVES[name], iota(1, 1, 6, dtype="int16"), named=(0, 1), max_rank=4)
    for shape in (1, 1, 6), (2, 5, 6), (7, 2, 6):
        x = iota(*shape, dtype="int16")
        np.testing.assert_array_equal(run(written, x=x)[0], NAMED_MOVES[name](x), strict=True)


HEADS = """
    g (float[batch, tokens, 6] x) => (float[batch, 2, tokens, 3] y) {
        shape = Shape(x)
        zero = Constant<value_ints = [0]>()
        two = Constant<value_ints = [2]>()
        front = Slice(shape, zero, two)
        heads = Constant<value_ints = [2, 3]>()
        target = Concat<axis = 0>(front, heads)
        [activate] a = LeakyRelu<alpha = 0.25>(x)
        split = Reshape(a, target)
        [swap] y = Transpose<perm = [0, 2, 1, 3]>(split)
    }"""


def test_shape_arithmetic_folds_and_the_rest_survives():
    original = model(HEADS)
    original.doc_string, original.graph.input[0].doc_string, original.model_version = "heads", "tokens", 7
    helper.set_model_props(original, {"labels": "a, b"})
    written = rewrite(original, [{"batch": 2, "tokens": 5}, {"batch": 1, "tokens": 1}])
    assert op_types(written) == "LeakyRelu Reshape Transpose"
    assert written.graph.node[0] == original.graph.node[6]
    assert written.graph.node[2].name == "swap"
    for graph in original.graph, written.graph:
        graph.ClearField("node")
        graph.ClearField("initializer")
    assert written == original


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Unsqueeze(x, one)  y = Unsqueeze(a, one)", "Unsqueeze"),
        ("a = Flatten<axis = 2>(x)  y = Reshape(a, rows)", "Reshape"),
        ("a = Unsqueeze(x, one)  y = Reshape(a, keep)", "Unsqueeze Reshape"),
    ],
)
def test_reshapes_of_named_axes_gain_no_shape_arithmetic(nodes, expected):
    constants = "<int64[1] one = {1}, int64[2] rows = {-1, 3}, int64[3] keep = {0, 0, -1}>"
    original = model(f"g (float[n, m, 6] x) => (y) {constants} {{ {nodes} }}")
    assert op_types(rewrite(original, [{"n": 2, "m": 5}])) == expected


@pytest.mark.parametrize("options", [{}, {"max_rank": 4, "opset": 13}])
def test_a_whole_shape_is_still_read_by_one_node(options):
    original = model("""
        g (float[n, 4, h, w] x) => (float[n, 4, ?, ?] y, int64[4] size)
            <int64[3] groups = {0, 2, -1}, float[2] two = {1, 2}>
        {
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  a = Reshape(p, groups)
            b = InstanceNormalization(a, two, two)  s = Shape<start = 0>(p)  y = Reshape(b, s)  size = Shape(x)
        }""")
    written = rewrite(original, [{"n": 2, "h": 4, "w": 7}, {"n": 1, "h": 2, "w": 2}], **options)
    assert op_types(written) == "MaxPool Reshape InstanceNormalization Shape Reshape Shape"


def test_axes_that_are_bound_or_renamed_show_at_both_ends():
    written = checked(rc.from_onnx(model(HEADS), {"x": (4, "n", 6)}))
    ends = *written.graph.input, *written.graph.output
    shapes = [[d.dim_param or d.dim_value for d in info.type.tensor_type.shape.dim] for info in ends]
    assert shapes == [[4, "n", 6], [4, 2, "n", 3]]


BROADCAST = """
    g (float[n, 6] a, float[m, 6] b) => (float[?, 2, 3] y, int64[2] size) <int64[2] rest = {2, 3}, int64[1] zero = {0}>
    {
        [add] sum = Add(a, b)
        size = Shape(sum)
        rows = Gather(size, zero)
        target = Concat<axis = 0>(rows, rest)
        y = Reshape(sum, target)
    }"""


def test_a_named_axis_is_still_broadcast_from_1():
    rewrite(model(BROADCAST), [{"n": 1, "m": 4}, {"n": 4, "m": 1}, {"n": 3, "m": 3}], max_rank=4)


def test_merging_axes_that_could_be_broadcast_warns():
    text = "g (float[n, 2, 3, 2, 3] a, float[m, 2, 3, 2, 3] b) => (float[n, 2, 3, 2, 3] y) { s = Add(a, b) y = Neg(s) }"
    with pytest.warns(UserWarning, match=r"takes for granted that [nm] == [nm] \(node 'Add_0'\)"):
        rewrite(model(text), [{"n": 2, "m": 2}], max_rank=4)


def test_a_table_of_positions_does_not_keep_shape_arithmetic():
    text = """
        g (float[n] x) => (float[n] y) <float[4] table = {1, 2, 3, 4}, int64[1] zero = {0}> {
            n = Shape(x)
            used = Slice(table, zero, n)
            sum = Add(x, used)
            again = Shape(sum)
            y = Reshape(sum, again)
        }"""
    assert "Reshape" not in op_types(rewrite(model(text), [{"n": 1}, {"n": 4}]))


def test_constants_fold_unless_they_grow():
    text = """
        g (float[256] x) => (float[256] y) <int64[2] square = {256, 256}> {
            turned = Transpose(own)
            tied = Transpose(shared)
            wide = Cast<to = 1>(halves)
            full = Expand(row, square)
            same = Identity(shared)
            a = MatMul(x, turned)  b = MatMul(a, tied)  c = MatMul(b, wide)  d = MatMul(c, full)  y = MatMul(d, same)
        }"""
    square = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    original = with_weights(model(text), own=square, shared=-square, halves=square.astype("f2"), row=square[0])
    written = rewrite(original)
    assert Counter(op_types(written).split()) == {"MatMul": 5, "Transpose": 1, "Cast": 1, "Expand": 1}
    assert {"shared", "halves", "row"} < {tensor.name for tensor in written.graph.initializer}
    assert written.ByteSize() < 1.01 * original.ByteSize()


QUANTISED = """
    g (uint8[2, 3, 2, 3, 2] q) => (uint8[2, 3, 2, 3, 2] y) <float s = {0.5}, uint8 z = {3}, uint8[2] w = {7, 9}> {
        [dq] x = DequantizeLinear(q, s, z)
        [weights] v = DequantizeLinear(w, s, z)
        [add] sum = Add(x, v)
        [q] y = QuantizeLinear(sum, s, z)
    }"""


@pytest.mark.parametrize("delegate", [True, False])
def test_quantised_pairs_stay_beside_their_node(delegate):
    original = model(QUANTISED)
    written = checked(rc.from_onnx(original, delegate=delegate), max_rank=4)
    writers = {node.output[0]: node for node in written.graph.node}
    named = {node.name: node for node in written.graph.node}
    assert [writers[x].name for x in named["add"].input] == ["dq", "weights"]
    assert writers[named["q"].input[0]].name == "add"
    q = iota(2, 3, 2, 3, 2, dtype="uint8")
    np.testing.assert_array_equal(run(written, q=q), run(original, q=q))


def test_an_initializer_keeps_its_notes():
    original = with_weights(model("g (float[2] x) => (float[2] y) { y = Add(x, bias) }"), bias=np.ones(2, np.float32))
    original.graph.initializer[0].doc_string = "learnt"
    original.graph.initializer[0].metadata_props.add(key="layer", value="head")
    assert rewrite(original).graph.initializer == original.graph.initializer


def test_a_subgraph_keeps_what_it_reads():
    text = """
        g (float[2, 3] x, bool c) => (float[3, 2] y) {
            a = Transpose(x)  b = Transpose(a)  inner = Identity(a)
            y = If(c) <then_branch = t () => (float[3, 2] p) { p = Neg(inner) },
                       else_branch = e () => (float[3, 2] q) { q = Transpose(b) }>
        }"""
    rewrite(model(text), [{}] * 4, max_rank=2)
    rewrite(model(text), [{}] * 4, opset=12)


FUNCTION = """
    g (float[2, 6] x) => (float[2, 6] y) { a = Transpose(x)  b = Transpose(a)  [mine] y = local.Mix(b) }
    <domain: "local", opset_import: ["" : 17]>
    Mix (x) => (y) {
        high = Constant<value_ints = [1, 2, 1, 3, 2]>()  low = Constant<value_ints = [2, 6]>()
        a = Reshape(x, high)  b = Softmax(a)  y = Reshape(b, low)
    }"""


def test_a_function_stays_unless_its_body_must_change():
    original = model(FUNCTION, extra=', "local" : 1')
    written = rewrite(original)
    assert (op_types(written), written.functions) == ("Mix", original.functions)
    assert op_types(rewrite(original, max_rank=4)) == "Reshape Softmax Reshape"


def test_ops_that_are_built_on_a_model_follow_its_nodes():
    graph = rc.from_onnx(model(HEADS))
    graph.output("z", graph.outputs["y"].transpose(0, 2, 1, 3)[..., ::-1])
    written, x = checked(graph, opset=13), iota(2, 5, 6, dtype="float32")
    assert written.graph.node[0].name == "activate"
    np.testing.assert_array_equal(run(written, x=x)[1], x.reshape(2, 5, 2, 3)[..., ::-1])


def test_outputs_that_are_inputs_constants_or_each_other_survive():
    text = """
        g (float[2] x) => (float[2] x, float[2] a, float[2] b, float[2] c, int64[1] n, float[2] w) <float[2] w = {1, 2}>
        { a = Sub(x, w)  b = Identity(a)  c = Identity(x)  n = Shape(x) }"""
    rewrite(model(text))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rank": 0}, "at least 1"),
        ({"max_rank": 2.5}, "max_rank"),
        ({"opset": 6}, "from 7"),
        ({"opset": 999}, "999"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.to_onnx(rc.from_onnx(model(HEADS)), **options)


def test_a_dtype_that_onnx_lacks_is_refused():
    with pytest.raises(rc.RegioncError, match=r"'x' \(input\): ONNX has no type datetime64"):
        exported(np.flip, np.zeros(3, "M8[s]"))
