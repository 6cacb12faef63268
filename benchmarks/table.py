"""Running a set of workloads, and printing the results as Markdown."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from contestants import THREADS
from timing import plain_copy, race

import regionc as rc


@dataclass(frozen=True)
class Case:
    """One workload on one input."""

    ours: Callable
    """A jitted function, or anything else that has `plan`."""
    arguments: tuple
    peers: dict[str, Callable]
    """For each peer, a function that prepares it and gives the function to time. The first is the oracle."""
    agree: Callable = np.array_equal


def entrants(name, case, result):
    """The peers that are installed and give the same answer."""
    for number, (peer, prepare) in enumerate(case.peers.items()):
        try:
            run = prepare()
            agrees = case.agree(np.asarray(run()), result)
        except Exception as error:
            if number == 0:
                raise
            print(f"{name}: {peer} is left out: {error}", file=sys.stderr)
            continue
        if agrees:
            yield peer, run
        elif number == 0:
            sys.exit(f"{name}: regionc disagrees with {peer}")
        else:
            print(f"{name}: {peer} is left out, as it gives another answer", file=sys.stderr)


def measure(name, case, rounds):
    def ours():
        return case.ours(*case.arguments)

    start = time.perf_counter()
    result = ours()
    first = 1000 * (time.perf_counter() - start)
    result = result[0] if isinstance(result, tuple) else result
    times = race({"regionc": ours, "copy": plain_copy(result.nbytes), **dict(entrants(name, case, result))}, rounds)
    own, copy, stats = times.pop("regionc"), times.pop("copy"), case.ours.plan(*case.arguments).stats
    best = min(times, key=times.get)
    cells = [name, f"{own:.2f}", f"{times[best]:.2f} {best}", f"{times[best] / own:.2f}×", f"{copy:.2f}"]
    print("|", " | ".join(map(str, [*cells, f"{first:.0f}", stats.steps, stats.arena_bytes])), "|", flush=True)
    return times[best] / own


def main(description, workloads):
    """`workloads` has, by name, a function that gives a Case for round shapes or, given True, for odd ones."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(workloads)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(workloads):
        parser.error(f"unknown workloads: {', '.join(unknown)}")

    rc.jit(np.transpose)(np.zeros((64, 64)))  # first calls are timed with LLVM loaded
    for title, odd in ("Round shapes", False), ("Odd shapes", True):
        print(f"\n{title}, ms on {THREADS} threads:\n")
        print("| workload | regionc | fastest peer | ratio | copy | first call | steps | arena bytes |")
        print("| --- " * 8 + "|")
        ratios = [measure(name, workloads[name](odd), options.rounds) for name in options.workloads or workloads]
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×.")
