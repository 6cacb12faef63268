"""Time regionc against its peers on the movement workloads, and print Markdown tables.

pip install -e '.[bench]' && python benchmarks/movement.py
"""

import argparse
import statistics
import sys
import time

import contestants
import numpy as np
from timing import plain_copy, race
from workloads import MOVEMENT


def entrants(workload, x, expected, peers):
    """The peers that are installed and give the right answer."""
    for name in peers:
        try:
            run = contestants.PEERS[name](workload.chain, x)
            if not np.array_equal(np.asarray(run()), expected):
                raise ValueError("wrong answer")
        except Exception as error:
            print(f"{workload.name}: {name} is left out: {error}", file=sys.stderr)
        else:
            yield name, run


def measure(workload, shape, peers, rounds):
    x = (np.random.default_rng(0).random(shape) * 255).astype(workload.dtype)
    expected = contestants.numpy(workload.chain, x)()
    ours = contestants.regionc(workload.chain, x)
    start = time.perf_counter()
    result = ours()
    first = 1000 * (time.perf_counter() - start)
    if not np.array_equal(result, expected):
        sys.exit(f"{workload.name}: regionc gives the wrong answer")
    stats = contestants.jitted(workload.chain).plan(x).stats

    times = race(
        {"regionc": ours, "copy": plain_copy(result.nbytes), **dict(entrants(workload, x, expected, peers))},
        rounds,
    )
    own, copy = times.pop("regionc"), times.pop("copy")
    best = min(times, key=times.get)
    cells = [
        workload.name,
        f"{own:.2f}",
        f"{times[best]:.2f} {best}",
        f"{times[best] / own:.2f}×",
        f"{copy:.2f}",
    ]
    cells += [f"{first:.0f}", stats.steps, stats.regions, stats.arena_bytes]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return times[best] / own


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help="names; all by default")
    parser.add_argument("--peers", nargs="+", choices=contestants.PEERS, default=list(contestants.PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    chosen = [workload for workload in MOVEMENT if workload.name in options.workloads or not options.workloads]
    if len(chosen) < len(options.workloads):
        parser.error(f"the workloads are {', '.join(workload.name for workload in MOVEMENT)}")

    contestants.regionc(MOVEMENT[2].chain, np.zeros((64, 64)))()  # first calls are timed with LLVM loaded
    for title, field in ("Round shapes", "shape"), ("Odd shapes", "odd_shape"):
        print(f"\n{title}, ms on {contestants.THREADS} threads\n")
        print("| workload | regionc | fastest peer | ratio | copy | first call | steps | Regions | arena |")
        print("| --- " * 9 + "|")
        ratios = [measure(workload, getattr(workload, field), options.peers, options.rounds) for workload in chosen]
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×.")


if __name__ == "__main__":
    main()
