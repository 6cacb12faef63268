"""Record what the compiler makes of a corpus, to show that a change keeps its behaviour.

    python -m tests.corpus before [model.onnx …]
    (make the change)
    python -m tests.corpus after [model.onnx …]
    diff -r before after

The corpus is the examples, the benchmark workloads, a sample of each op, 500 seeded random graphs and the given models.
"""

import contextlib
import hashlib
import io
import os
import random
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import onnx

import regionc as rc
from regionc.codegen.c.file import emit_c
from regionc.codegen.cuda.launches import Source
from regionc.codegen.cuda.memory import Memory
from regionc.codegen.llvm import compiled
from regionc.codegen.llvm.machine import Machine, host
from regionc.ir.target import Target
from regionc.runtime.native import executor
from regionc.runtime.native.store import forget_kernels
from tests.chains import Chain, Mixture
from tests.onnx.test_verify_models import free_shapes
from tests.op_samples import SAMPLES, sample
from tests.support import graph_of

ROOT = Path(__file__).parents[1]
RANDOM_GRAPHS = 500
TIGHT = rc.Limits(repeats=1, size=64, negative_strides=False, zero_strides=False)
MACHINES = {
    "host": host(),
    "avx2": Machine("x86_64-unknown-linux-gnu", "haswell", frozenset({"avx2", "fma", "f16c"})),
    "neon": Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})),
}


def random_graph(seed):
    rng = random.Random(seed)
    sizes = {"side": 40, "limit": 2_000_000} if seed % 5 == 0 else {}
    function = Mixture(rng, **sizes) if seed % 2 else Chain(rng, **sizes)
    return graph_of(function, function.input)


def graphs(models):
    for name in SAMPLES:
        yield f"op-{name}", sample(name)[0]
    for seed in range(RANDOM_GRAPHS):
        yield f"random-{seed}", random_graph(seed)
    for path in models:
        yield f"model-{Path(path).stem}", rc.from_onnx(path, free_shapes(onnx.load(path)))


def example_plans():
    for path in sorted(ROOT.glob("examples/*.py")):
        with (
            mock.patch.object(rc.Plan, "__init__", autospec=True, side_effect=rc.Plan.__init__) as made,
            mock.patch.object(sys, "argv", [str(path)]),
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            runpy.run_path(str(path), run_name="__main__")
        plans = (call.args[0] for call in made.call_args_list)
        yield from ((f"example-{path.stem}-{digest(plan.to_json())[:8]}", plan) for plan in plans if plan._outline)


def workload_plans():
    sys.path.insert(0, str(ROOT / "benchmarks"))
    for suite in map(__import__, ("movement", "sampling", "rendering")):
        for name, workload in suite.WORKLOADS.items():
            for odd in False, True:
                case = workload(odd)
                yield f"workload-{name}{'-odd' if odd else ''}", case.ours.plan(*case.arguments)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def llvm_of(program, machine):
    """The modules that the native executor would compile, with the reference caches."""
    forget_kernels()
    with mock.patch.object(compiled, "Code") as code, mock.patch.dict(os.environ, REGIONC_CACHE_DIR=""):
        code.return_value.address.return_value = 0
        executor.NativeExecutor(program, machine, Target(machine.vectors))
    forget_kernels()
    return "".join(str(call.args[0]) for call in code.call_args_list)


def texts_of(plan, *, with_code):
    """By suffix, a function that gives each text."""
    texts = {"json": plan.to_json, "txt": lambda: str(plan.explain()), "html": lambda: plan.explain()._repr_html_()}
    if with_code:
        program = plan._program
        texts["c"] = partial(emit_c, program, "plan")
        texts["cu"] = lambda: Source(program, Memory(program), aligned=True).text
        texts |= {f"{name}.ll": partial(llvm_of, program, machine) for name, machine in MACHINES.items()}
    return texts


def record(folder, name, plan, *, with_code=True):
    for suffix, text_of in texts_of(plan, with_code=with_code).items():
        try:
            text = text_of()
        except rc.RegioncError as error:
            text = str(error)
        (folder / f"{name}.{suffix}").write_text(digest(text) if len(text) > 1 << 23 else text, "utf-8")


def main(folder, *models):
    folder = Path(folder)
    folder.mkdir(parents=True)
    for name, plan in (*workload_plans(), *example_plans()):
        record(folder, name, plan)
    for name, graph in graphs(models):
        record(folder, name, rc.compile(graph))
        record(folder, f"{name}-unfused", rc.compile(graph, fuse=False), with_code=False)
        if name.startswith("op"):
            record(folder, f"{name}-limited", rc.compile(graph, limits=TIGHT), with_code=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
