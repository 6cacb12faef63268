"""Descriptor tables of random chains, under random limits, replayed in C against NumPy.

python -m tests.descriptors 2000
"""

import csv
import ctypes
import io
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import attrs
import numpy as np

import regionc as rc
from regionc.descriptors.header import as_header
from regionc.descriptors.spreadsheet import as_csv
from regionc.descriptors.table import table_of
from tests.chains import Chain
from tests.support import assert_same_bits, graph_of, poisoned

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
REPLAY = """
#include <stdint.h>
#include <string.h>
struct row { int64_t src, dst, src_offset, dst_offset, bytes, count_0, src_0, dst_0, count_1, src_1, dst_1; };
void replay(const struct row *r, int64_t rows, char **tensors) {
    for (; rows--; r++)
        for (int64_t i = 0; i < r->count_0; i++)
            for (int64_t j = 0; j < r->count_1; j++)
                memcpy(tensors[r->dst] + r->dst_offset + i * r->dst_0 + j * r->dst_1,
                       tensors[r->src] + r->src_offset + i * r->src_0 + j * r->src_1, r->bytes);
}
"""
HEADERS_AT_ONCE = 100


def library_of(source, folder, name):
    (folder / f"{name}.c").write_text(source, encoding="utf-8")
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / f"{name}.so"))


def pointers(arrays):
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def rows_of(text):
    rows = csv.DictReader(io.StringIO(text))
    return [{key: cell if key in ("src", "dst", "ops") else int(cell) for key, cell in row.items()} for row in rows]


def starts(row, side):
    """Of each of a row's runs."""
    outer, inner = (np.arange(row[f"count_{k}"]) * row[f"{side}_stride_{k}"] for k in (0, 1))
    return row[f"{side}_offset"] + outer[:, None] + inner


def replayed(replayer, rows, given):
    """With nothing but the rows and the `given` arrays. A tensor that is written is as large as its rows make it."""
    sizes = Counter()
    for row in rows:
        sizes[row["dst"]] += row["count_0"] * row["count_1"] * row["bytes"]
    tensors = {name: np.frombuffer(array.tobytes(), np.uint8) for name, array in given.items()}
    tensors |= {name: np.full(size, 0xA5, np.uint8) for name, size in sizes.items()}
    for row in rows:
        for side in "src", "dst":
            assert 0 <= starts(row, side).min() <= starts(row, side).max() <= tensors[row[side]].size - row["bytes"]
    number = {name: k for k, name in enumerate(tensors)}
    cells = np.array([[number[row["src"]], number[row["dst"]], *list(row.values())[2:-1]] for row in rows], np.int64)
    replayer.replay(ctypes.c_void_p(cells.ctypes.data), ctypes.c_int64(len(rows)), pointers(list(tensors.values())))
    return tensors


def assert_obeys(rows, limits, itemsize):
    unit = 1 if limits.unit == "bytes" else itemsize
    for row in rows:
        strides = [value for key, value in row.items() if "stride" in key]
        assert limits.size is None or max(row["bytes"] // unit, row["count_0"], row["count_1"]) <= limits.size
        assert limits.stride is None or max(map(abs, strides)) <= limits.stride * unit
        assert limits.negative_strides or min(strides) >= 0
        assert limits.zero_strides or all(strides)
        assert not any((starts(row, side) % (limits.align or 1)).any() for side in ("src", "dst"))


class Case:
    """A chain on pixels of several elements, which it moves together, so that runs are long and often aligned."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.chain = Chain(rng, length=rng.randint(1, 5), limit=1000)
        self.channels = rng.choice([1, 1, 1, 2, 4])
        self.dtype = np.dtype(rng.choice(["u1", "i2", "f4", "f8"]))
        pixel = self.channels * self.dtype.itemsize
        unit = rng.choice(["bytes", "bytes", "elements"])
        scale = self.dtype.itemsize if unit == "bytes" else 1
        size, stride = (rng.choice([None, None, 1, 3, 7, 16, 255]) for _ in range(2))
        align = rng.choice([None, None, None, self.dtype.itemsize, pixel, pixel, 2 * pixel])
        signs = rng.random() < 0.7, rng.random() < 0.7
        self.limits = rc.Limits(0, size and size * scale + scale // 2, stride and stride * 8 * scale, *signs, unit)
        self.limits = attrs.evolve(self.limits, align=align)

        self.input = np.random.default_rng(seed).integers(0, 256, (*self.chain.input.shape, pixel), np.uint8)
        self.input = self.input.view(self.dtype)
        self.expected = self.function(self.input)
        self.plan = rc.compile(graph_of(self.function, self.input), fuse=rng.random() < 0.7)

    def function(self, x):
        return np.stack([self.chain(x[..., k]) for k in range(self.channels)], -1)

    def table(self, limits):
        return table_of(self.plan._program, limits)

    def cannot_be_aligned(self):
        """Judged from the longest runs that there are: one starts astray, or is too long and cannot be cut."""
        limits, itemsize = self.limits, self.dtype.itemsize
        longest = limits.size and limits.size * (1 if limits.unit == "bytes" else itemsize)
        for row in rows_of(as_csv(self.table(rc.Limits()))):
            if any((starts(row, side) % limits.align).any() for side in ("src", "dst")):
                return True
            if longest and row["bytes"] > longest < np.lcm(limits.align, itemsize):
                return True
        return False


def check_table(seed, replayer, tally):
    """Gives the case and its table. Where the alignment is rightly refused, the table has the other limits."""
    case = Case(seed)
    try:
        table = case.table(case.limits)
        tally["aligned to more than an element"] += (case.limits.align or 0) > case.dtype.itemsize
    except rc.RegioncError as error:
        assert "aligned" in str(error) and case.cannot_be_aligned(), error  # noqa: PT017, PT018
        tally["rightly refused their first alignment"] += 1
        case.limits = attrs.evolve(case.limits, align=None)
        table = case.table(case.limits)
    rows = rows_of(as_csv(table))
    tally["rows"] += len(rows)
    assert_obeys(rows, case.limits, case.dtype.itemsize)
    assert replayed(replayer, rows, {"x0": case.input, **table.constants})["y0"].tobytes() == case.expected.tobytes()
    return case, table


def check_headers(checked, folder):
    """All in one run of the compiler, each with its own prefix."""
    source = ""
    for seed, (_, table) in checked.items():
        source += as_header(table, f"t{seed}")
        source += f"void run{seed}(void **arguments, void *arena) {{ t{seed}_run(arguments, arena); }}\n"
    library = library_of(source, folder, f"tables{min(checked)}")
    for seed, (case, table) in checked.items():
        result, arena = poisoned(case.expected), np.empty(table.program.arena_bytes, np.uint8)
        getattr(library, f"run{seed}")(pointers([case.input, result]), ctypes.c_void_p(arena.ctypes.data))
        assert_same_bits(result, case.expected)


def check_tables(count, folder):
    replayer, tally = library_of(REPLAY, folder, "replay"), Counter()
    for first in range(0, count, HEADERS_AT_ONCE):
        checked = {}
        for seed in range(first, min(first + HEADERS_AT_ONCE, count)):
            try:
                checked[seed] = check_table(seed, replayer, tally)
            except Exception:
                print(f"seed {seed} failed")
                raise
        check_headers(checked, folder)
    return tally


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        tally = check_tables(int(sys.argv[1]), Path(temporary))
    print(f"{sys.argv[1]} tables obeyed their limits and gave NumPy's bytes, as CSV and as headers: {dict(tally)}")
