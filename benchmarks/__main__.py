"""Time regionc against its peers, print the tables as Markdown, and draw the chart.

pip install -e '.[bench]' && python benchmarks
"""

import argparse
import importlib

import chart
import cliffs
import models
import movement
import numpy as np
import overheads
import permutations
import programs
import rendering
import sampling
import table
import ufuncs

import regionc as rc

RACES = {"movement": movement.WORKLOADS, "sampling": sampling.WORKLOADS, "rendering": rendering.WORKLOADS}
REPORTS = {
    "cliffs": cliffs.report,
    "programs": programs.report,
    "permutations": permutations.report,
    "overheads": overheads.report,
    "ufuncs": ufuncs.report,
}


def main():
    known = [*RACES, *REPORTS, *(name for workloads in RACES.values() for name in workloads)]
    parser = argparse.ArgumentParser("python benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(known)}, and ONNX files; by default, all the first"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", default="benchmarks.png", help="where the chart goes")
    parser.add_argument("--backend", choices=["native", "cuda"], default="native", help="cuda has movement and camera")
    options = parser.parse_args()
    paths = [name for name in options.names if name.endswith(".onnx")]
    names = set(options.names or known) - set(paths)
    if unknown := names - set(known):
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")

    if options.backend == "cuda":
        importlib.import_module("gpu").report(names, options.rounds)  # which loads torch
        return
    rc.jit(np.transpose)(np.zeros((64, 64)))  # first calls are timed with LLVM loaded
    tables = {}
    for suite, workloads in RACES.items():
        if chosen := {name: case for name, case in workloads.items() if names & {suite, name}}:
            tables[suite.title()] = [table.report(suite.title(), chosen, odd, options.rounds) for odd in (False, True)]
    if tables := {suite: rows for suite, rows in tables.items() if all(rows)}:
        chart.draw(tables, options.chart)
    for name, report in REPORTS.items():
        if name in names:
            report()
    if paths:
        models.report(paths, options.rounds)


main()
