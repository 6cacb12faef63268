"""`regionc descriptors`, as a user of its files sees it."""

import csv
import ctypes
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.cli import main
from tests.descriptors import REPLAY, assert_obeys, check_tables, library_of, pointers, replayed, rows_of
from tests.support import assert_same_bits, graph_of, iota, noise, poisoned

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
HEADER = "src,dst,src_offset,dst_offset,bytes,count_0,src_stride_0,dst_stride_0,count_1,src_stride_1,dst_stride_1,ops"
X = iota(4, 6, 8, dtype="int16")


@pytest.fixture(scope="module")
def replayer(tmp_path_factory):
    return library_of(REPLAY, tmp_path_factory.mktemp("replayer"), "replay")


@pytest.fixture
def descriptors(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(plan, flags=""):
        (rc.compile(plan) if isinstance(plan, rc.Graph) else plan).save("plan.json")
        with pytest.raises(SystemExit) as stop:
            main(["descriptors", "plan.json", *flags.split()])
        return (stop.value.code, *capsys.readouterr())

    return run


def run_header(name, arguments):
    source = f'#include "table.h"\n#include "table.h"\nvoid run(void **a, void *arena) {{ {name}_run(a, arena); }}\n'
    arena = np.empty(1 << 16, np.uint8)
    library_of(source, Path.cwd(), "user").run(pointers(arguments), ctypes.c_void_p(arena.ctypes.data))


def test_random_chains_obey_their_limits_and_replay_as_numpy(tmp_path):
    assert check_tables(30, tmp_path)["rows"] > 30


def test_a_row_is_in_bytes(descriptors):
    status, out, _ = descriptors(graph_of(lambda x: x[1:, ::-1, 2:7], X))
    assert (status, out) == (0, f"{HEADER}\nx0,y0,180,0,10,3,96,60,6,-16,10,slice_0\n")


@pytest.mark.parametrize("size", [2, 6, 255])
def test_a_flat_contiguous_plan_gives_a_row_for_each_region(descriptors, size):
    limits = rc.Limits(0, size, zero_strides=False, unit="bytes", contiguous=True)
    plan = rc.compile(graph_of(lambda x: np.pad(np.roll(x, 1, 1), 1), X), fuse=False, limits=limits)
    regions = [region for step in json.loads(plan.to_json())["steps"] for region in step["regions"]]
    rows = rows_of(descriptors(plan)[1])
    assert [[row["count_0"], row["count_1"], row["bytes"] // 2] for row in rows] == [r["size"] for r in regions]
    assert_obeys(rows, limits, 2)


def test_fills_read_constants_and_steps_meet_in_the_arena(descriptors, replayer):
    def function(x):
        return np.pad(x.transpose(1, 0, 2), [(1, 1), (0, 0), (8, 0)], constant_values=-3)[::-1]

    plan, flags = rc.compile(graph_of(function, X), fuse=False), "--max-size 16 --align 16"
    assert "--constants" in descriptors(plan, flags)[2]
    assert descriptors(plan, f"{flags} -o table.csv --constants constants.npz")[0] == 0
    rows = rows_of(Path("table.csv").read_text())
    assert_obeys(rows, rc.Limits(size=16, unit="bytes", align=16), 2)
    assert replayed(replayer, rows, {"x0": X, **np.load("constants.npz")})["y0"].tobytes() == function(X).tobytes()

    descriptors(plan, f"{flags} -o table.h --name dma")
    run_header("dma", [X, result := poisoned(function(X))])
    assert_same_bits(result, function(X))


def test_a_plan_that_works_in_place_gets_tensors_that_do_not_overlap(descriptors):
    def shift(x):
        x[1:] = x[:-1].copy()
        x[:, 0] = 7

    assert descriptors(rc.jit(shift).plan(X), "-o table.h")[0] == 0
    run_header("plan", [X, result := poisoned(X)])
    shift(expected := X.copy())
    assert_same_bits(result, expected)


@pytest.mark.parametrize("suffix", [".h", ".hpp"])
def test_the_constants_of_a_header_are_aligned_as_its_runs_are(descriptors, suffix):
    def function(x):
        return [np.pad(x, (0, 3), constant_values=value) for value in (1, 2, 3)]

    assert descriptors(graph_of(function, iota(256, dtype="uint8")), f"--align 256 -o table{suffix}")[0] == 0
    source = f"""#include "table{suffix}"
    int stray(int k) {{ return (int)((size_t)plan_tensors[PLAN_ARGUMENTS + k].data % 256); }}
    """
    assert list(map(library_of(source, Path.cwd(), "user").stray, range(3))) == [0, 0, 0]


def test_a_constant_has_a_word_for_each_part_so_that_byte_order_does_not_matter(descriptors):
    graph = rc.Graph()
    graph.output("number", np.array([1 + 2j], "complex64"))
    graph.output("text", np.array([b"ab"]))
    descriptors(graph, "-o table.h")
    assert "0x3f800000, 0x40000000," in Path("table.h").read_text()
    assert "0x61, 0x62," in Path("table.h").read_text()


def test_no_formula_follows_a_semicolon(descriptors):
    graph = rc.Graph()
    graph.output("Relu;Add", graph.input("x;=1+1", (1,), "uint8"))
    assert descriptors(graph)[1].splitlines()[1].startswith("x;'=1+1,Relu;Add,")


def test_a_table_with_no_rows_is_still_c(descriptors):
    assert descriptors(graph_of(np.transpose, iota(0, 3)))[1] == f"{HEADER}\n"
    descriptors(graph_of(np.transpose, iota(0, 3)), "-o table.h")
    run_header("plan", [X, X])


def test_names_stay_text(descriptors, replayer):
    names = ["=1+1", "'=1+1", "+x", "-x", "@x", " =x", "\t=x", "007", "1e5", 'a,"b"', "a\nb", "a\\nb", "\x1b[2J"]
    names += ["*/ int x; /*", "x??/", "x\\", "größe", "\ud800", "a b", "a_b", "123", "/conv/out"]
    graph = rc.Graph()
    graph.output("y", np.concatenate([graph.input(name, (1,), "uint8") for name in names]))
    out = descriptors(graph)[1]
    cells = [row[0] for row in sorted(list(csv.reader(io.StringIO(out)))[1:], key=lambda row: int(row[3]))]
    assert cells[:10] == ["'=1+1", "''=1+1", "'+x", "'-x", "'@x", "' =x", "'\\t=x", "'007", "'1e5", 'a,"b"']
    assert cells[-4:] == names[-4:]
    assert len(set(cells)) == len(names) == out.count("\n") - 1
    assert out.replace("\n", "").isprintable()

    descriptors(graph, "-o table.h")
    inputs = iota(len(names), 1, dtype="uint8")
    run_header("plan", [*inputs, result := poisoned(inputs)])
    assert_same_bits(result, inputs)


@pytest.mark.parametrize(
    ("function", "flags", "message"),
    [
        (lambda x: np.tanh(x.T), "", "'y0' takes a compute step, which comes from nodes 'transpose_0' to 'tanh_0'"),
        (np.sort, "", "takes a numpy step, which comes from node 'sort_0'"),
        (lambda x: x[:, 1:], "--align 8", "node 'slice_0', in the copy from 'x0' to 'y0', cannot obey"),
        (np.transpose, "--max-size 3", "one element has 4 bytes, and the largest size is 3"),
        (np.transpose, "--name 1x", "a C name is a letter"),
        (np.transpose, "-o table.xlsx", "name it table.csv"),
        (np.transpose, "--constants c.npy", "name it c.npz"),
    ],
)
def test_what_cannot_be_a_table_is_refused_and_no_file_is_written(descriptors, function, flags, message):
    status, out, err = descriptors(graph_of(function, noise(4, 6)), f"-o table.h {flags}")
    assert (status, out, [path.name for path in Path().iterdir()]) == (2, "", ["plan.json"])
    assert message in err
