"""Random programs as C, in every dialect and with every warning on, against NumPy.

Tiny caches make small shapes take chunks, blocks and streams. `python -m tests.emitted 500` builds that many files,
with GCC and Clang by turns; `python -m tests.emitted 500 120` starts at seed 120.
"""

import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

import regionc as rc
from regionc.codegen.c.dialects import DIALECTS
from regionc.codegen.c.file import emit_c
from regionc.codegen.llvm.machine import host
from regionc.codegen.tasks import is_native
from regionc.ir.operators import UFUNCS, result_dtype
from regionc.ir.target import REFERENCE, Caches
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.runtime.frame import flattened
from tests import products
from tests.chains import Chain, Mixture
from tests.op_samples import SAMPLES
from tests.support import assert_close, assert_equal, assert_same_bits, graph_of, noise

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
DIALECT_FLAGS = {"plain": ["-DREGIONC_VECTOR_BYTES=0"], "narrow": []}
if host().features >= {"avx2", "f16c"}:
    DIALECT_FLAGS["avx2"] = ["-mavx2", "-mf16c"]
TINY, STREAMING = Caches(l1=1 << 10, l2=8 << 10), Caches(l3=1 << 10)
NUMBERS = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "plan.c"
int main(void) {{
    static const size_t sizes[] = {{{sizes}}};
    void *a[{count}];
    int k, status;
    for (k = 0; k < {count}; k++) a[k] = memset(malloc(sizes[k]), 0xA5, sizes[k]);
    for (k = 0; k < {inputs}; k++) if (fread(a[k], 1, sizes[k], stdin) != sizes[k]) return 9;
    status = plan_run({arguments});
    for (k = 0; k < {count}; k++) fwrite(a[k], 1, sizes[k], stdout);
    for (k = 0; k < {count}; k++) free(a[k]);
    return status * 7;
}}
"""


def source_for(program, caches):
    dialects = [dialect._replace(target=attrs.evolve(dialect.target, caches=caches)) for dialect in DIALECTS]
    return emit_c(program, "plan", dialects)


def run_source(source, program, arrays, command):
    """The outputs. Inputs that the program changes are changed in `arrays`, even if it then raises IndexError."""
    outputs = [name for name in program.outputs if name not in program.changes.values()]
    buffers = [program.tensors[name] for name in (*program.inputs, *outputs)]
    sizes = [buffer.extent * buffer.type.dtype.itemsize for buffer in buffers]
    arguments = ", ".join(f"a[{k}]" for k in range(len(sizes)))
    main = MAIN.format(sizes=str(sizes)[1:-1], count=len(sizes), inputs=len(arrays), arguments=arguments)
    given = b"".join(flattened(array, buffer).tobytes() for array, buffer in zip(arrays, buffers, strict=False))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.c").write_text(source, "utf-8")
        Path(folder, "main.c").write_text(main)
        subprocess.run([*command, *STRICT, "main.c", "-lm"], cwd=folder, check=True)
        settings = {"ASAN_OPTIONS": "detect_leaks=0", "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
        done = subprocess.run([Path(folder, "a.out")], input=given, stdout=subprocess.PIPE, env=settings)
    assert done.returncode in (0, 7)
    results, at = [], 0
    for name, array, buffer in zip(program.inputs, arrays, buffers, strict=False):
        if name in program.changes:
            flattened(array, buffer)[:] = np.frombuffer(done.stdout, array.dtype, buffer.extent, at)
        at += buffer.extent_bytes
    if done.returncode:
        raise IndexError
    for type in (buffer.type for buffer in buffers[len(arrays) :]):
        results.append(np.frombuffer(done.stdout, type.dtype, type.size, at).reshape(type.shape))
        at += type.nbytes
    return results


class Case(NamedTuple):
    """A function, and how each of its results is compared."""

    function: Callable
    arrays: list
    expected: list
    same: Callable = assert_close


def in_numpy(function, arrays, same=assert_close):
    with np.errstate(all="ignore"):
        return Case(function, arrays, [np.asarray(result, order="C") for result in function(*arrays)], same)


def awkward(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if np.dtype(dtype).kind == "f":
        return np.array([0, -0.0, 1, -1, 0.5, 2.5, -7.25, 100, 6e-8, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array([0, 1, -1, 2, -7, 31, 64, info.min, info.max // 2, -2], "i8").astype(dtype)


def ufuncs_of(dtype):
    ufuncs = [getattr(np, name) for name in sorted(UFUNCS)]
    return [f for f in ufuncs if result_dtype(f.__name__, [np.dtype(dtype)] * f.nin) is not None]


def chains(rng):
    dtypes = ["u1", "u2", "f4", "f8", "c16", "S3", "bool"]
    made = [Chain(rng, side=40, limit=50_000, dtype=rng.choice(dtypes)) for _ in range(4)]
    return in_numpy(lambda *xs: list(map(Chain.__call__, made, xs)), [each.input for each in made], assert_same_bits)


def close_as_float32(*pair):
    """A float64 may have been computed from rounded float32s."""
    assert_close(*(each.astype("f4") if each.dtype == "f8" else each for each in pair))


def mixtures(rng):
    made = [Mixture(rng, side=20, limit=20_000) for _ in range(3)]
    inputs = [each.input for each in made]
    return in_numpy(lambda *xs: [y for m, x in zip(made, xs, strict=True) for y in m(x)], inputs, close_as_float32)


def contraction(rng):
    made = products.Program(rng.getrandbits(32))
    return in_numpy(lambda *arrays: [made.function(*arrays)], made.arguments, assert_equal)


def ufuncs(rng):
    """Short rows take vectors that are narrower than a register."""
    dtype, length = rng.choice(NUMBERS), rng.choice([2, 3, 5, 9, 17, 144, 144])
    chosen, values = rng.sample(ufuncs_of(dtype), 12), awkward(dtype)
    operands = [np.array(rng.choices(values, k=length), dtype) for _ in range(2)]
    return in_numpy(lambda *operands: [f(*operands[: f.nin]) for f in chosen], operands)


def casts(rng):
    """Of values that every dtype holds, if they are floats. Each also meets a condition of the source's width."""
    source, length = rng.choice(NUMBERS), rng.choice([2, 3, 5, 9, 17, 70])
    x = np.array(rng.choices(awkward(source), k=length), source)
    if x.dtype.kind == "f":
        x = (abs(noise(length)) * 30).astype(source)

    def convert(x):
        chosen = [np.where(x > x[::-1], x.astype(dtype), np.ones((), dtype)) for dtype in NUMBERS]
        return [*(x.astype(dtype) for dtype in NUMBERS), *chosen]

    return in_numpy(convert, [x], assert_same_bits)


def on_numpy_executor(function, *arrays):
    plan = rc.compile(graph_of(function, *arrays))
    results = plan.run({f"x{k}": array for k, array in enumerate(arrays)}, backend="numpy")
    return Case(function, arrays, list(results.values()))


def op_sample(rng):
    sample = SAMPLES[rng.choice(sorted(SAMPLES))]
    has_kernels = all(map(is_native, rc.compile(graph_of(*sample))._program.steps))
    return on_numpy_executor(*sample) if has_kernels else op_sample(rng)


def pictures(rng):
    """Gathers of bytes and of floats, and stages."""
    size, (height, width) = rng.choices(range(5, 60), k=2), rng.choices(range(4, 60, 2), k=2)
    preprocess = rc.image.Preprocess("nv12", "rgb", size, rotate=rng.choice([0, 90]), mean=100, scale=0.5)

    def sample(frame, volume):
        return preprocess(frame), rc.ops.resize(volume, (7, *size), mode="linear")

    return on_numpy_executor(sample, noise(height * 3 // 2, width, dtype="uint8"), noise(1, 4, 5, height, width))


KINDS = chains, mixtures, contraction, ufuncs, casts, op_sample, pictures


def check(cases, commands, caches=REFERENCE.caches):
    """They become one file, which is built with each command and then given back."""

    def every(*arrays):
        given, results = iter(arrays), []
        for case in cases:
            result = case.function(*islice(given, len(case.arrays)))
            results += result if isinstance(result, tuple | list) else [result]
        return results

    arrays = [array for case in cases for array in case.arrays]
    wanted = [(case.same, expected) for case in cases for expected in case.expected]
    program = build(graph_of(every, *arrays), Options(target=attrs.evolve(REFERENCE, caches=caches))).program
    source = source_for(program, caches)
    for command in commands:
        for result, (same, expected) in zip(run_source(source, program, arrays, command), wanted, strict=True):
            same(result, expected)
    return source


def check_seed(seed):
    rng = random.Random(seed)
    compiler = rng.choice([name for name in ("gcc", "clang") if shutil.which(name)])
    ways = [["-O3"], ["-O2"], ["-Os"], SANITIZED, *([["-O1", "-fopenmp"]] if compiler == "gcc" else [])]
    command = [compiler, *rng.choice(ways), *rng.choice(list(DIALECT_FLAGS.values()))]
    kind, caches = KINDS[seed % len(KINDS)], rng.choice([TINY, STREAMING, REFERENCE.caches])
    try:
        check([kind(rng)], [command], caches)
    except Exception as error:
        print(f"seed {seed} failed: {kind.__name__} with {' '.join(command)}: {error!r:.600}", flush=True)
        return False
    return True


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    passed = sum(map(check_seed, range(first, first + count)))
    print(f"{passed} of {count} files gave NumPy's values")
    sys.exit(passed < count)
