"""Time checkouts of regionc against each other in one run. Each has a process of its own, and they take turns.

python benchmarks/checkouts.py OLD NEW… [--models model.onnx…]
"""

import argparse
import importlib
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from environment import start_cold

SUITES = "movement", "sampling", "rendering"
_prepared = {}


def start(checkout):
    sys.path.insert(0, checkout)
    import numpy as np

    import regionc as rc

    assert rc.__file__.startswith(checkout), rc.__file__
    start_cold()
    rc.jit(np.transpose)(np.zeros((64, 64)))  # first calls are timed with LLVM loaded


def workloads():
    return [(suite, name) for suite in SUITES for name in importlib.import_module(suite).WORKLOADS]


def seconds(function):
    begin = time.perf_counter()
    function()
    return time.perf_counter() - begin


def first_call(suite, name, odd):
    case = importlib.import_module(suite).WORKLOADS[name](odd)
    _prepared["run"] = partial(case.ours, *case.arguments)
    start_cold()
    return seconds(_prepared["run"])


def first_result(path):
    import numpy as np

    import regionc as rc

    def load_and_run():
        graph = rc.from_onnx(path)
        inputs = {name: np.ones(x.shape, x.dtype) for name, x in graph.inputs.items()}
        _prepared["run"] = partial(rc.compile(graph).run, inputs, threads=2)
        _prepared["run"]()

    start_cold()
    return seconds(load_and_run)


def later_call():
    from timing import race

    return race(_prepared, 1, pause=0.01, seconds=0.04)["run"] / 1000


def planning(kind, length):
    import overheads

    choices = overheads.MOVES + (overheads.SUMS if kind == "mixed" else [])
    return overheads.seconds_to_plan(partial(overheads.chain, choices, length), (64, 48))


def small_call():
    import overheads

    return list(overheads.small_call())[1] / 1e6


def in_turns(workers, rounds, function, *arguments):
    """Each checkout's median."""
    times = [[worker.submit(function, *arguments).result() for worker in workers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def show(title, rows):
    """The first checkout's time, and each other's over it: the geometric mean of the rows, and the greatest."""
    first, *others = zip(*rows.values(), strict=True)
    cells = [f"{1000 * statistics.geometric_mean(first):.3g} ms"]
    for column in others:
        ratios = {name: new / old for name, old, new in zip(rows, first, column, strict=True)}
        worst = max(ratios, key=ratios.get)
        mean = f"{statistics.geometric_mean(ratios.values()):.2f}×"
        cells.append(f"{mean}, at most {ratios[worst]:.2f}× ({worst})" if len(rows) > 1 else mean)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="+", help="absolute paths")
    parser.add_argument("--models", nargs="*", default=[])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    workers = [ProcessPoolExecutor(1, context, start, [checkout]) for checkout in options.checkouts]
    print(f"| | {' | '.join(options.checkouts)} |\n{'| --- ' * (1 + len(workers))}|")

    known = workers[0].submit(workloads).result()
    for suite in SUITES:
        firsts, laters = {}, {}
        for name, odd in ((name, odd) for own, name in known if own == suite for odd in (False, True)):
            label = f"{name}, odd" if odd else name
            firsts[label] = in_turns(workers, 1, first_call, suite, name, odd)
            laters[label] = in_turns(workers, options.rounds, later_call)
        show(suite, laters)
        show(f"{suite}, first call", firsts)
    for path in options.models:
        show(f"{path}, to the first result", {path: in_turns(workers, 3, first_result, path)})
        show(path, {path: in_turns(workers, options.rounds, later_call)})
    show("a small call", {"": in_turns(workers, 1, small_call)})
    for kind in "movement", "mixed":
        show(f"planning 1,000 {kind} ops", {"": in_turns(workers, 3, planning, kind, 1000)})
        show(f"planning 10,000 {kind} ops", {"": in_turns(workers, 1, planning, kind, 10_000)})


if __name__ == "__main__":
    main()
