import json

import numpy as np
import pytest

import regionc as rc
from tests.support import check, graph_of, iota, phantom


def test_constant_work_is_folded():
    graph = rc.Graph()
    graph.output("y", graph.constant(iota(2, 3)).T[::-1])
    plan = rc.compile(graph, fuse=False)
    assert plan.stats.steps == 1
    assert plan.run({})["y"].tolist() == [[2, 5], [1, 4], [0, 3]]


def test_a_large_tiled_or_broadcast_constant_stays_virtual():
    graph = rc.Graph()
    graph.output("tiled", np.tile(graph.constant(iota(2, 3)), (10**5, 10**5)))
    graph.output("broadcast", graph.constant(phantom(10**6, 10**6)))
    assert len(rc.compile(graph).to_json()) < 2000


def test_a_constant_does_not_follow_later_changes():
    graph, array = rc.Graph(), iota(3)
    graph.output("y", graph.constant(array))
    array[0] = 9
    assert rc.compile(graph).run({})["y"].tolist() == [0, 1, 2]


def test_equal_nodes_are_merged_and_dead_ones_dropped():
    def function(x):
        np.tile(x, 5)
        return np.concatenate([x.T, x.T])

    assert check(function, iota(2, 3), fuse=False).stats.steps == 2


def test_constants_that_only_compare_equal_are_not_merged():
    check(lambda x: (np.pad(x, 1, constant_values=0.0), np.pad(x, 1, constant_values=-0.0)), iota(2, dtype="float32"))


def test_a_reshape_costs_nothing_even_without_fusion():
    plan = check(lambda x: x.reshape(6, 4).T.reshape(2, 12), iota(24), fuse=False)
    assert (plan.stats.steps, plan.stats.arena_bytes, plan.stats.bytes_moved) == (1, 0, 2 * 96)


def test_every_output_gets_its_own_buffer():
    check(lambda x: (x, x.T, x.T, x.T.ravel(), x.ravel(), x[:0], x[:0]), iota(2, 3))


def test_the_arena_reuses_buffers_by_lifetime():
    def function(x):
        for _ in range(10):
            x = x.T[::-1]
        return x

    x = iota(32, 32)
    stats = check(function, x, fuse=False).stats
    assert (stats.steps, stats.arena_bytes) == (20, 2 * x.nbytes)


@pytest.mark.parametrize("order", [1, -1])
def test_the_operand_with_the_higher_peak_is_computed_first(order):
    def function(x):
        return np.concatenate([x[::-1], np.tile(x, 8)[::129]][::order])

    steps = json.loads(check(function, iota(256), fuse=False).to_json())["steps"]
    assert steps[0]["output"] == "tile_0"


def test_compiling_twice_gives_the_same_bytes():
    def text():
        return rc.compile(graph_of(lambda x: np.split(np.pad(x.T, 2), 2), iota(4, 6)), fuse=False).to_json()

    assert text() == text()


def test_limits_that_need_too_many_regions_are_refused_at_once():
    with pytest.raises(rc.RegioncError, match="more than 1000000 Regions"):
        rc.compile(graph_of(np.transpose, phantom(*[40] * 8)), limits=rc.Limits(repeats=0))
