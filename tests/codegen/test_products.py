"""Contractions in register tiles."""

import gc
import re

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.contractions import Contractions
from regionc.codegen.llvm.machine import Machine, assembly, host
from regionc.codegen.llvm.render import render
from regionc.codegen.products import blocks, weights
from regionc.codegen.products.kernel import multiplying
from regionc.codegen.products.microkernel import Multiplication
from regionc.ir.target import REFERENCE, Target
from tests.products import check_program
from tests.seeds import seeds
from tests.support import assert_equal, assert_same_bits, check, graph_of, noise, whole_numbers

MACHINES = {
    "avx512": Machine("x86_64-unknown-linux-gnu", "skylake-avx512", frozenset({"avx2", "fma", "avx512f", "avx512bw"})),
    "avx2": Machine("x86_64-unknown-linux-gnu", "haswell", frozenset({"avx2", "fma"})),
    "neon": Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})),
}


def phases(function, *arrays, target=REFERENCE):
    program = rc.compile(graph_of(function, *arrays))._program
    contractions = Contractions(program, target)
    return [[task.recipe for task in phase] for step in program.steps for phase in contractions.phases_of(step)]


def multiplications(function, *arrays, **options):
    return [
        each for phase in phases(function, *arrays, **options) for each in phase if isinstance(each, Multiplication)
    ]


@pytest.mark.parametrize("seed", seeds(32, of=64))
def test_random_programs_equal_numpy(seed):
    check_program(seed)


@pytest.mark.parametrize("name", MACHINES)
def test_the_inner_loop_keeps_its_sums_in_registers(name):
    machine, weight = MACHINES[name], noise(200, 256)
    target = Target(machine.vectors)
    (product,) = multiplications(lambda x: np.maximum(x @ weight, 0), noise(240, 200), target=target)
    listing = assembly(render([multiplying(product.microkernel, target)], machine), machine)
    (loop,) = (block for block in re.split(r"\.LBB\w+:", listing) if re.search("vfmadd|fmla", block))
    loop = re.split(r"\t(?:j\w+|b\.\w+)\t", loop)[0]
    tile = product.microkernel.tile
    assert len(re.findall("vfmadd|fmla", loop)) == tile.rows * tile.vectors >= 0.7 * machine.vectors.registers
    assert not re.search(r"%rsp|\[sp", loop)


def test_layers_of_different_shapes_share_a_kernel():
    first, second = noise(70, 128), noise(128, 192)
    products = multiplications(lambda x: np.maximum(np.maximum(x @ first, 0) @ second, 0), noise(60, 70))
    assert len(products) == 2
    assert products[0].microkernel == products[1].microkernel


def test_an_operand_is_packed_only_where_that_pays():
    def kinds(a, b):
        return [type(phase[0]).__name__ for phase in phases(np.matmul, a, b)]

    assert kinds(noise(512, 512), noise(512, 512)) == ["Pattern", "Multiplication"]
    assert kinds(noise(1, 512), noise(512, 512)) == ["Multiplication"]
    assert kinds(noise(100, 16, 16), noise(100, 16, 16)) == ["Multiplication"]


def test_plans_of_one_graph_share_their_packed_weights():
    weight, x = noise(300, 200), noise(50, 300)
    graph = graph_of(lambda x: x @ weight, x)
    gc.collect()
    before = len(weights._alive)
    plans = [rc.compile(graph), rc.compile(graph)]
    assert_same_bits(*(plan.run({"x0": x})["y0"] for plan in plans))
    assert len(weights._alive) == before + 1
    del plans
    gc.collect()
    assert len(weights._alive) == before


def test_more_rows_than_a_table_holds(monkeypatch):
    monkeypatch.setattr(blocks, "_MAX_TABLE_ROWS", 40)
    weight = whole_numbers(9, 20)
    for shape in (1001, 9), (7, 13, 9), (3, 5, 47, 9):
        check(lambda x: x[..., 1:, :] @ weight, whole_numbers(*shape), same=assert_equal)


def test_the_result_does_not_depend_on_the_threads():
    a, b = noise(301, 1500), noise(1500, 203, seed=1)
    plan = rc.compile(graph_of(np.matmul, a, b))
    assert_same_bits(*(plan.run({"x0": a, "x1": b}, threads=threads)["y0"] for threads in (1, 2)))


def test_a_long_sum_is_taken_in_blocks():
    """One after another, these float32 products would be off by a thousandth."""
    a = np.full((8, 300_000), 0.1, np.float32)
    result = rc.jit(np.matmul)(a, np.ones((300_000, 16), np.float32))
    np.testing.assert_allclose(result, a[0].sum(dtype=np.float64), rtol=3e-5)


def test_a_bad_index_in_an_epilogue_is_reported():
    weight, table = whole_numbers(20, 32), whole_numbers(5, 32)
    function = rc.jit(lambda x, rows, table: x @ weight + table[rows])
    x, rows = whole_numbers(40, 20), np.arange(40) % 5
    assert_equal(function(x, rows, table), x @ weight + table[rows])
    with pytest.raises(IndexError, match="index 5 is out of range"):
        function(x, rows + 1, table)


def test_infinities_and_nans_stay_in_their_rows_and_columns():
    a, b = whole_numbers(13, 21) + 4, whole_numbers(21, 10) + 4
    a[12, 3], a[2, 20], b[5, 9] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        check(np.matmul, a, b, expected=(a[:, :, None] * b).sum(1), same=assert_equal)


def test_the_host_has_a_kernel_for_every_integer_width():
    for dtype in "int8", "uint16", "int32", "uint64":
        a, b = (np.random.default_rng(0).integers(0, 2**63, (37, 37)).astype(dtype) for _ in range(2))
        assert multiplications(np.matmul, a, b, target=Target(host().vectors))
        check(np.matmul, a, b.T.copy())


@pytest.mark.parametrize("rows", [250, 255, 256, 257])
def test_the_largest_block_of_rows_has_room_for_its_sums(rows):
    check(np.matmul, whole_numbers(rows, 1100), whole_numbers(1100, 1024, seed=1), same=assert_equal)


def test_rows_that_lie_across_the_depth_are_packed():
    def product(a, b):
        return a[1:, 3:].T @ b[:, 1:]

    a, b = whole_numbers(151, 203), whole_numbers(150, 301, seed=1)
    packing, _ = phases(product, a, b)
    assert [pattern.nbytes for pattern in packing] == [a[1:, 3:].nbytes]
    check(product, a, b, same=assert_equal)


def test_short_columns_are_joined_only_where_the_result_has_them_side_by_side():
    a, b = whole_numbers(150, 11), whole_numbers(9, 12, 11, seed=1)
    for result, phase_count in ("acd", 2), ("cad", 1):

        def product(a, b, result=result):
            return np.einsum(f"ak,ckd->{result}", a, b[1:, 1:])

        assert len(phases(product, a, b)) == phase_count
        check(product, a, b, same=assert_equal)


@pytest.mark.parametrize("rows", [1, 3, 11])
def test_a_large_matrix_that_meets_few_rows_is_read_in_the_order_of_memory(rows):
    def layer(a, b, bias):
        return np.maximum(a @ b + bias, 0)

    operands = whole_numbers(rows, 603), whole_numbers(603, 1501, seed=1), whole_numbers(1501, seed=2)
    (product,) = multiplications(layer, *operands)
    assert product.microkernel.along_rows[-1]
    assert product.settings.runs == 76
    check(layer, *operands, same=assert_equal)


@pytest.mark.parametrize("shape", [(16, 64), (37, 131), (50, 1100), (17, 40000)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_rows_that_share_a_vector_have_the_bits_of_each_alone(shape, dtype):
    matrix, vector = noise(*shape, dtype=dtype), noise(shape[1], dtype=dtype)
    fast = rc.jit(lambda a, v: a @ v + 1)
    alone = [fast(matrix[k : k + 2], vector)[0] for k in range(len(matrix) - 1)]
    assert_same_bits(fast(matrix, vector)[:-1], np.array(alone))
    check(lambda a, v: a @ v + 1, whole_numbers(*shape, dtype=dtype), whole_numbers(shape[1], dtype=dtype))


def test_a_strided_vector_is_copied_and_the_matrix_is_not():
    def product(a, q):
        return a @ q[::-1, 3] - q[:, 1]

    a, q = whole_numbers(70, 70), whole_numbers(70, 9)
    (copy,), (dots,) = phases(product, a, q)
    assert (copy.counts, type(dots).__name__) == ((70,), "Routine")
    check(product, a, q)


def test_rows_that_share_a_vector_have_the_same_bits_with_named_axes():
    graph = rc.Graph()
    graph.output("y", graph.input("a", ("n", "m")) @ graph.input("q", ("m", 3))[:, 1])
    plan, fixed = rc.compile(graph), rc.jit(lambda a, q: a @ q[:, 1])
    for n, m in (16, 64), (37, 131), (50, 1100), (17, 40000):
        a, q = noise(n, m), noise(m, 3)
        assert_same_bits(plan.run({"a": a, "q": q})["y"], fixed(a, q))
