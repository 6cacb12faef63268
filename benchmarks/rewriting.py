"""Rewrite the models of the zoo, with and without a limit on rank, beside onnxslim and onnxsim.

python benchmarks/rewriting.py [--models DIR] [--rounds N] [NAME ...]
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import engines
import onnx
import zoo
from models import FLOAT_TOLERANCE, QUANTISED_TOLERANCE, largest_error, mean_error, summary, worst
from table import heading, line
from timing import race

import regionc as rc
from regionc.onnx.export.kinds import MOVEMENT

LIMIT = 4
SIMPLIFIERS = {
    "onnxslim": lambda module, model: module.slim(model),
    "onnxsim": lambda module, model: module.simplify(model)[0],
}


class Row(NamedTuple):
    movement: dict[str, int | None]
    """By tool; None where it fails."""
    speeds: dict[str, float]
    """In onnxruntime, over the original's."""


def movement(model):
    return sum(node.op_type in MOVEMENT for node in model.graph.node)


def highest_rank(model):
    """By ONNX's own inference."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    ranks = [len(info.type.tensor_type.shape.dim) for info in (*graph.value_info, *graph.input, *graph.output)]
    return max(*ranks, *(len(tensor.dims) for tensor in graph.initializer))


def simplified_movement(tool, path):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return movement(SIMPLIFIERS[tool](import_module(tool), onnx.load(path)))
    except Exception as error:
        print(f"{tool} fails on {path.name}: {str(error)[:100]}", file=sys.stderr)
        return None


def check_agreement(model, variants, sessions):
    """In each engine, with the original in that engine. Gives the greatest error."""
    error, tolerance = (mean_error, QUANTISED_TOLERANCE) if model.is_quantised else (largest_error, FLOAT_TOLERANCE)
    greatest = 0
    for engine, load in engines.float_peers().items():
        results = {
            name: (sessions[name] if engine == "onnxruntime" else load(each))() for name, each in variants.items()
        }
        for name, outputs in results.items():
            distance = worst(error, outputs, results["original"])
            if not distance <= tolerance:
                sys.exit(f"{model.title}, {name}, disagrees with the original in {engine} by {distance:.2g}")
            greatest = max(greatest, distance)
    return greatest


def measure(model, tools, rounds, folder):
    graph = rc.from_onnx(model.path)
    counts = {"original": movement(onnx.load(model.path))} | {
        tool: simplified_movement(tool, model.path) for tool in tools
    }
    variants, ranks, seconds = {"original": model}, [], []
    for name, limit in {"regionc": None, "limited": LIMIT}.items():
        start = time.perf_counter()
        proto = rc.to_onnx(graph, max_rank=limit)
        seconds.append(time.perf_counter() - start)
        variants[name] = model._replace(path=folder / f"{name}.onnx")
        onnx.save(proto, variants[name].path)
        onnx.checker.check_model(variants[name].path, full_check=True)
        counts[name] = movement(proto)
        ranks.append(highest_rank(proto))
    if ranks[-1] > LIMIT:
        sys.exit(f"{model.title} has a tensor of rank {ranks[-1]}")
    sessions = {name: engines.onnxruntime(each) for name, each in variants.items()}
    error = check_agreement(model, variants, sessions)
    times = race(sessions, rounds)
    speeds = {name: times["original"] / times[name] for name in ("regionc", "limited")}
    cells = ["fails" if count is None else f"{count:,}" for count in counts.values()]
    ratios = map("{:.2f}×".format, speeds.values())
    print(line(model.title, *cells, "{} → {}".format(*ranks), *ratios, f"{error:.0e}", f"{seconds[0]:.1f}"), flush=True)
    return Row(counts, speeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(zoo.RECIPES)}; by default all")
    parser.add_argument("--models", type=Path, default=zoo.FOLDER, metavar="DIR", help="where they are kept")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - zoo.RECIPES.keys():
        parser.error(f"there is no model {min(unknown)!r}")
    tools = [tool for tool in SIMPLIFIERS if find_spec(tool)]
    limited = f"at rank {LIMIT}"
    columns = "model", "as exported", *tools, "regionc", limited, "highest rank", "speed", limited, "error", "seconds"
    heading(f"Movement nodes, and speed in onnxruntime. Checked in {' and '.join(engines.float_peers())}:", *columns)
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for name in arguments.names or zoo.RECIPES:
            model = zoo.fetch(name, arguments.models)
            model = model._replace(title=f"{model.title}, named axes") if name in zoo.NAMED else model
            rows.append(measure(model, tools, arguments.rounds, Path(folder)))
    print()
    for tool in tools:
        # One is added, as a tool may leave none.
        shares = [(r.movement["regionc"] + 1) / (r.movement[tool] + 1) for r in rows if r.movement[tool] is not None]
        if shares:
            mean = statistics.geometric_mean(shares)
            print(f"Movement nodes plus one, over {tool}'s: geometric mean {mean:.2f}×, highest {max(shares):.2f}×.")
    print(f"Speed over the original's: {summary([row.speeds['regionc'] for row in rows])}.")
    print(f"At rank {LIMIT}: {summary([row.speeds['limited'] for row in rows])}.")


if __name__ == "__main__":
    main()
