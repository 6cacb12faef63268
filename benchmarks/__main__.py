"""Time regionc against its peers, print the tables as Markdown, and draw the chart.

pip install -e '.[bench]' && python benchmarks
"""

import argparse
import importlib
import sys
from pathlib import Path

import chart
import chunked
import cliffs
import contractions
import environment
import everyday
import frames
import lengths
import loops
import models
import movement
import numpy as np
import overheads
import permutations
import programs
import rendering
import sampling
import startup
import table
import ufuncs
import varying
import warps
import zoo

import regionc as rc

RACES = {
    "movement": movement.WORKLOADS,
    "sampling": sampling.WORKLOADS,
    "conversions": frames.CONVERSIONS,
    "shrinks": frames.SHRINKS,
    "warps": warps.WORKLOADS,
    "rendering": rendering.WORKLOADS,
    "textures": rendering.TEXTURES,
    "contractions": contractions.WORKLOADS,
}
REPORTS = {
    "cliffs": cliffs.report,
    "programs": programs.report,
    "permutations": permutations.report,
    "overheads": overheads.report,
    "ufuncs": ufuncs.report,
    "varying": varying.report,
}
MODEL_TABLES = {
    "float": ("Float models", zoo.FLOAT, models.report_float),
    "quantised": ("Quantised models", zoo.QUANTISED, models.report_quantised),
    "held_out": ("Held-out models", zoo.HELD_OUT, models.report_float),
}
DEFAULT = [*RACES, *REPORTS]
KNOWN = [
    *DEFAULT,
    "everyday",
    "loops",
    "chunked",
    "models",
    *MODEL_TABLES,
    "startup",
    "lengths",
    *(name for workloads in RACES.values() for name in workloads),
    *(name for _, recipes, _ in MODEL_TABLES.values() for name in recipes),
]
NAMES_HELP = f"""any of {", ".join(KNOWN)}, and ONNX files. By default, {DEFAULT[0]} to {DEFAULT[-1]}.
`models` is float, quantised and startup. `startup` takes the models that are named, or else float and quantised"""


def parse_options():
    parser = argparse.ArgumentParser("python benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=DEFAULT, help=NAMES_HELP)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", default="benchmarks.png", help="where the chart goes")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native", help="cuda has movement and camera")
    parser.add_argument("--avx2", action="store_true", help="keep every contestant of the contractions to AVX2")
    parser.add_argument("--no-peers", action="store_true", help="leave jax.jit and Numba out of everyday")
    parser.add_argument("--models", type=Path, default=zoo.FOLDER, help="where models are kept (%(default)s)")
    parser.add_argument("--baseline", type=Path, help="another checkout of regionc, to time in the startup table")
    options = parser.parse_args()
    options.paths = [name for name in options.names if name.endswith(".onnx")]
    if unknown := set(options.names) - {*KNOWN, *options.paths}:
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    if options.avx2 and set(options.names) - {"contractions", *contractions.WORKLOADS}:
        parser.error("--avx2 is only for contractions, as the other suites have peers that it cannot limit")
    if options.baseline and not (options.baseline / "regionc" / "__init__.py").exists():
        parser.error(f"{options.baseline} is not a checkout of regionc")
    return options


def report_races(names, options):
    tables = {}
    for suite, workloads in RACES.items():
        if chosen := {name: case for name, case in workloads.items() if names & {suite, name}}:
            title = f"{suite.title()} in AVX2" if options.avx2 else suite.title()
            tables[title] = [table.report(title, chosen, odd, options.rounds) for odd in (False, True)]
    if tables := {title: rows for title, rows in tables.items() if all(rows)}:
        chart.draw(tables, options.chart)


def report_models(names, options):
    if "models" in names:
        names = names | {"float", "quantised", "startup"}
    timed = []
    for group, (title, recipes, report) in MODEL_TABLES.items():
        if chosen := [zoo.fetch(name, options.models) for name in recipes if names & {group, name}]:
            report(title, chosen, options.rounds)
            timed += chosen
    if given := [zoo.from_file(path) for path in options.paths]:
        models.report_float("Whole models", given, options.rounds)
        timed += given
    if "startup" in names:
        chosen = timed or [zoo.fetch(name, options.models) for name in zoo.FLOAT | zoo.QUANTISED]
        startup.report(chosen, options.baseline)


def main():
    options = parse_options()
    names = set(options.names)
    if options.backend == "cuda":
        importlib.import_module("gpu").report(names, options.rounds)  # which loads torch
        return
    environment.limit_peers(options.avx2)
    if options.avx2:
        environment.limit_regionc_to_avx2()
    sys.stdout.reconfigure(line_buffering=True)  # a row takes seconds, and should show at once even in a pipe
    environment.start_cold()
    rc.jit(np.transpose)(np.zeros((64, 64)))  # first calls are timed with LLVM loaded
    report_races(names, options)
    for name, report in REPORTS.items():
        if name in names:
            report()
    if "everyday" in names:
        everyday.report({} if options.no_peers else everyday.PEERS)
    if "loops" in names:
        loops.report()
    if "chunked" in names:
        chunked.report(options.rounds)
    report_models(names, options)
    if "lengths" in names:
        lengths.report(options.models, options.rounds)


main()
