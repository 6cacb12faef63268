"""What the generated source is made of, as NVIDIA's compiler sees it."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from regionc.codegen.cuda.launches import Source
from regionc.codegen.cuda.memory import Memory
from regionc.ir.operators import UFUNCS, result_dtype
from regionc.runtime.cuda.device import OPTIONS
from tests.support import graph_of, phantom


def source_of(function, *arrays, **options):
    program = rc.compile(graph_of(function, *arrays), **options)._program
    return Source(program, Memory(program), aligned=True)


@pytest.fixture
def compiled(tmp_path):
    """The PTX of each launch, once the assembler has accepted it all for an H100."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")

    def compile(source):
        (tmp_path / "plan.cu").write_text(source.text)
        command = ["nvcc", *OPTIONS, "-arch=sm_90", "--cubin", "--keep", "plan.cu"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return re.split(r"\.entry ", (tmp_path / "plan.ptx").read_text())[1:]

    return compile


def accesses(ptx, kind):
    """The widths in bytes of the loads or stores of tensors."""
    found = re.findall(rf"{kind}\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", ptx)
    return {int(lanes or 1) * int(bits) // 8 for lanes, bits in found}


@pytest.mark.parametrize(
    ("function", "x", "is_staged"),
    [
        (np.transpose, phantom(7168, 7168, dtype="f4"), True),
        (lambda x: x.transpose(0, 3, 1, 2), phantom(32, 1080, 1920, 3), False),
    ],
)
def test_round_shapes_move_in_16_bytes(compiled, function, x, is_staged):
    (ptx,) = compiled(source_of(function, x))
    assert accesses(ptx, "ld") == accesses(ptx, "st") == {16}
    assert ("st.shared" in ptx) == is_staged
    assert ".local" not in ptx


def test_every_kind_of_kernel_compiles(compiled):
    def everything(frame, rows, *arrays):
        ufuncs = [getattr(np, name) for name in sorted(UFUNCS)]
        results = [
            sum(f(*(x, x[::-1])[: f.nin]) for f in ufuncs if result_dtype(f.__name__, [x.dtype] * f.nin) is not None)
            for x in arrays
        ]
        camera = rc.image.Preprocess("nv12", "rgb", (36, 64), rotate=90, mean=1)(frame)
        return *results, camera, frame.sum(), np.pad(rows, 1), rc.ops.scatter(rows, rows, rows, reduction="min")

    arrays = [phantom(3, dtype=dtype) for dtype in ("f2", "f8", "i1", "u8")]
    source = source_of(everything, phantom(162, 192), phantom(9, dtype="i8"), *arrays)
    assert len(compiled(source)) == len(source.actions)


def test_a_step_is_one_launch_however_many_regions_it_has():
    plan = {"limits": rc.Limits(repeats=0, size=7)}
    source = source_of(lambda x: np.pad(x.T, 3, "reflect"), phantom(200, 300), **plan)
    assert len(source.actions) == 1


@pytest.mark.parametrize("function", [np.transpose, lambda x: x.T + 1])
@pytest.mark.parametrize(("side", "is_wide"), [(30_000, False), (50_000, True)])
def test_indices_have_64_bits_only_where_needed(function, side, is_wide):
    assert ("const int64_t v" in source_of(function, phantom(side, side)).text) == is_wide


def test_a_block_number_is_widened_before_it_is_multiplied():
    rows = phantom(2**31 + 9, dtype="i8")
    source = source_of(lambda x, rows: rc.ops.scatter(x, rows, rows), phantom(9, dtype="i8"), rows)
    assert not re.search(r"int64_t v\d+ = block \*", source.text)


def test_a_launch_has_no_more_blocks_than_cuda_allows():
    source = source_of(lambda x: sliding_window_view(x, 512)[::2].max(1), phantom(2**33))
    assert source.actions[0].blocks < 2**31
