"""What is fused into a contraction, how its result is laid out, and when it is a stage."""

import numpy as np

import regionc as rc
from tests.products import conv
from tests.support import assert_close, assert_equal, check, contractions, graph_of, noise, whole_numbers

WEIGHT, BIAS = whole_numbers(48, 96, seed=1), whole_numbers(96, seed=2)


def test_bias_activation_residual_and_movement_are_the_epilogue():
    def layer(x, residual):
        return np.pad(np.maximum(x @ WEIGHT + BIAS, 0) + residual, 1)

    plan = check(layer, whole_numbers(70, 48), whole_numbers(70, 96), same=assert_equal)
    assert (plan.stats.steps, plan.stats.arena_bytes) == (1, 0)


def test_an_activation_that_reads_the_product_twice_is_the_epilogue():
    def swish(x):
        y = x @ WEIGHT + BIAS
        return y / (1 + np.exp(-y / 8))

    plan = check(swish, whole_numbers(70, 48), same=assert_close)
    assert [len(step.stages) for step in plan._program.steps] == [1]


def test_a_product_with_two_readers_is_computed_once():
    def twice(x):
        y = x @ WEIGHT
        return y + 1, y * 2

    assert len(contractions(check(twice, whole_numbers(70, 48), same=assert_equal))) == 1


def test_head_splits_are_strides():
    def scores(q, k):
        return q.reshape(70, 3, 16).transpose(1, 0, 2) @ k.reshape(70, 3, 16).transpose(1, 2, 0)

    plan = check(scores, whole_numbers(70, 48), whole_numbers(70, 48, seed=1), same=assert_equal)
    assert (plan.stats.steps, plan.stats.arena_bytes) == (1, 0)


def test_an_operand_that_is_computed_is_stored_and_explained():
    plan = check(lambda x: np.maximum(x, 0) @ WEIGHT, whole_numbers(70, 48), same=assert_equal)
    assert "a contraction reads each of its elements many times" in plan._program.steps[0].reason


def test_movement_that_would_break_the_tiles_is_left_to_a_copy():
    x = whole_numbers(70, 48)
    for move in lambda y: y.reshape(70, 32, 3).transpose(1, 0, 2), lambda y: np.roll(y, (1, 5), (0, 1)):
        (nest,) = contractions(check(lambda x, move=move: move(x @ WEIGHT), x, same=assert_equal))
        assert nest.counts == (70, 96, 48)


def test_rows_that_are_read_one_by_one_do_not_each_read_the_weights():
    def running_sum(x):
        y = x @ WEIGHT
        return sum(y[k] * k for k in range(8))

    assert len(contractions(check(running_sum, whole_numbers(8, 48), same=assert_equal))) == 1


def test_convolutions_meet_with_their_channels_innermost():
    first, second = whole_numbers(32, 16, 1, 1), whole_numbers(32, 32, 1, 1, seed=1)

    def block(x):
        y = np.maximum(conv(x, first, 1, 1), 0)
        z = conv(y, second, 1, 1) + y
        return z.max((2, 3)), z.min((2, 3))

    plan = check(block, whole_numbers(1, 16, 9, 11), same=assert_equal)
    assert [nest.written.axes[-1].length for nest in contractions(plan)] == [32, 32]
    assert not any(step.only_copies for step in plan._program.steps)


def test_attention_scores_never_leave_scratch():
    def attention(q, k, v):
        scores = q @ k.transpose(0, 2, 1)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v

    q, k, v = (noise(8, 192, 16, seed=seed) / 2 for seed in range(3))
    plan = check(attention, q, k, v, same=assert_close)
    assert (plan.stats.steps, plan.stats.arena_bytes) == (1, 0)
    assert plan.stats.scratch_bytes <= 512 << 10


def test_stages_are_declined_where_each_tile_would_read_large_weights_for_few_rows():
    def steps(rows, width):
        first, second = np.ones((width, 4 * width), np.float32), np.ones((4 * width, width), np.float32)
        return rc.compile(graph_of(lambda x: np.maximum(x @ first, 0) @ second, noise(rows, width))).stats.steps

    assert (steps(4096, 64), steps(192, 384)) == (1, 2)


def test_a_contraction_is_not_cut_to_fit_its_reader():
    x, residual = whole_numbers(300, 48), whole_numbers(300, 96)
    plan = check(lambda x, residual: x @ WEIGHT + np.roll(residual, 100, 0), x, residual, same=assert_equal)
    assert len(contractions(plan)) == 1
