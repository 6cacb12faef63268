"""Running a set of workloads, and printing the results as Markdown."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from environment import start_cold
from timing import plain_copy, race


@dataclass(frozen=True)
class Case:
    """One workload on one input."""

    ours: Callable
    """A jitted function, or anything else that has `plan`."""
    arguments: tuple
    peers: dict[str, Callable]
    """For each peer, a function that prepares it and gives the function to time. The first that runs is the oracle."""
    agree: Callable = np.array_equal


def entrants(case, result):
    """The functions to time, and why each other peer is left out."""
    runs, absent = {}, {}
    for peer, prepare in case.peers.items():
        try:
            run = prepare()
            agrees = case.agree(np.asarray(run()), result)
        except Exception as error:
            absent[peer] = f"{type(error).__name__}: {error}".splitlines()[0][:100]
            continue
        if agrees:
            runs[peer] = run
        elif runs:
            absent[peer] = "it gives another answer"
        else:
            sys.exit(f"regionc disagrees with {peer}")
    return runs, absent


class Row(NamedTuple):
    """Times are in ms."""

    name: str
    own: float
    peers: dict[str, float]
    copy: float
    first_call: float
    stats: object
    absent: dict[str, str]

    @property
    def ratio(self):
        return min(self.peers.values()) / self.own

    def __str__(self):
        peers = [f"{self.peers[peer]:.2f} {peer}" for peer in sorted(self.peers, key=self.peers.get)]
        cells = self.name, f"{self.own:.2f}", peers[0], f"{self.ratio:.2f}×", "".join(peers[1:2]), f"{self.copy:.2f}"
        return line(*cells, f"{self.first_call:.0f}", self.stats.steps, self.stats.arena_bytes)


def line(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def heading(title, *columns):
    print(f"\n{title}\n\n{line(*columns)}\n{line(*['---'] * len(columns))}", flush=True)


def measure(name, case, rounds):
    def ours():
        return case.ours(*case.arguments)

    start_cold()
    start = time.perf_counter()
    result = ours()
    first = 1000 * (time.perf_counter() - start)
    result = result[0] if isinstance(result, tuple) else result
    peers, absent = entrants(case, result)
    if not peers:
        print(f"{name} is left out, as no peer runs: {absent}", file=sys.stderr)
        return None
    times = race({"regionc": ours, "copy": plain_copy(result.nbytes), **peers}, rounds)
    own, copy = times.pop("regionc"), times.pop("copy")
    return Row(name, own, times, copy, first, case.ours.plan(*case.arguments).stats, absent)


def report(title, workloads, odd, rounds):
    """`workloads` has, by name, a function that gives a Case for round shapes or, given True, for odd ones."""
    columns = "workload", "regionc", "fastest peer", "ratio", "next peer", "copy", "first call", "steps", "arena"
    heading(f"{title}, {'odd' if odd else 'round'} shapes, in ms:", *columns)
    rows = []
    for name, case in workloads.items():
        if row := measure(name, case(odd), rounds):
            rows.append(row)
            print(row, flush=True)
    if not rows:
        return rows
    ratios, first = [row.ratio for row in rows], statistics.median(row.first_call for row in rows)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}×, lowest {min(ratios):.2f}×. Median first call {first:.0f} ms.")
    for row in rows:
        for peer, reason in row.absent.items():
            print(f"{peer} is left out of {row.name}: {reason}.")
    return rows
