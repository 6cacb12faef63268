"""`regionc plan`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from regionc.api import Plan, compile
from regionc.api.named import AnySize, PlanForEachShape
from regionc.cli import options
from regionc.cli.sizes import ask_for_sizes, require_numbers
from regionc.cli.sources import protect, read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.errors import RegioncError
from regionc.graph.graph import Graph
from regionc.plan.writing import PLAN, check_suffix
from regionc.printable import printable
from regionc.regions.limits import Limits
from regionc.report.summary import summary


@click.command("plan")
@options.source
@click.option("-o", "--output", type=options.FILE, help="Write the plan here and not to standard output.")
@click.option("--no-fuse", is_flag=True, help="Give each op its own step.")
@click.option("--dump", is_flag=True, help="Print the program after each pass, to standard error.")
@options.shape
@options.lower
@click.option("--flat", is_flag=True, help="Use plain 3D Regions: the same as --max-repeats 0.")
@click.option("--max-repeats", "repeats", type=click.IntRange(0), metavar="N", help="The most loops around a Region.")
@click.option("--unit", type=click.Choice(["elements", "bytes"]), default="elements", help="Of sizes and strides.")
@click.option("--contiguous", is_flag=True, help="Step the innermost loop by one element on both sides.")
@options.limits
def plan_command(
    source: str,
    output: Path | None,
    no_fuse: bool,
    dump: bool,
    shape: tuple[str, ...],
    lower: str | None,
    flat: bool,
    **bounds: Any,
) -> int:
    """Write SOURCE's plan as JSON, and a summary to standard error.

    One plan serves every size of the axes that --shape leaves named.

    The limits split each Region to fit a target, and need every size. SOURCE may already be a plan.
    """
    if flat and bounds["repeats"]:
        raise RegioncError(f"--flat means --max-repeats 0, so it cannot go with --max-repeats {bounds['repeats']}")
    limits = Limits(**{**bounds, "repeats": 0 if flat else bounds["repeats"]})
    if not (output and output.suffix.lower() == Path(source).suffix.lower() == ".json"):  # a plan may replace itself
        protect("-o", output, source)
    if output:
        check_suffix(output, PLAN)
    with showing_progress():
        read = read_source(source, read_shapes(shape), {}, lower)
        if limits != Limits():
            require_numbers(read, "splitting Regions to fit limits")
        if isinstance(read, Plan):
            if no_fuse or dump:
                flag = "--no-fuse" if no_fuse else "--dump"
                raise RegioncError(f"{flag} needs a graph or a model, and {source} is already a plan")
            graph, plan, columns = None, read._within(limits), {"plan": read}
        else:
            graph, plan = read, compile(read, fuse=not no_fuse, limits=limits, dump=sys.stderr if dump else None)
            if isinstance(plan, PlanForEachShape):
                ask_for_sizes(plan._refusal, plan._axes)
            # The summary's first two columns have no limits.
            unfused = plan if no_fuse and limits == Limits() else compile(read, fuse=False)
            fused = plan if not no_fuse and limits == Limits() else compile(read)
            columns = {"before fusion": unfused, "after fusion": fused}
        if limits != Limits():
            columns["within limits"] = plan
        text = _summary(columns, plan, graph)
    if output is None:
        click.echo(plan.to_json(), nl=False)
    else:
        plan.save(output)
    click.echo(text, err=True)
    return 0


def _summary(columns: Mapping[str, Plan], plan: Plan, graph: Graph | None) -> str:
    sizes = plan._axes.sizes_for({}) if isinstance(plan, AnySize) else {}
    sized = {title: each._at(sizes) if isinstance(each, AnySize) else each for title, each in columns.items()}
    table = summary({title: each._program for title, each in sized.items()}, graph)
    return f"{table}\n{printable(plan._note(sizes))}" if isinstance(plan, AnySize) else table
