"""`regionc plan`."""

import sys
from pathlib import Path
from typing import Any

import click

from regionc.api import Plan, compile
from regionc.cli import options
from regionc.cli.sources import protect, read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.errors import RegioncError
from regionc.plan.writing import PLAN, check_suffix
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
@click.option("--max-size", "size", type=click.IntRange(1), metavar="N", help="The largest count of a loop.")
@click.option("--max-stride", "stride", type=click.IntRange(1), metavar="N", help="The largest stride, in elements.")
@click.option("--no-negative-strides", "negative_strides", flag_value=False, default=True, help="Never step backwards.")
@click.option("--no-zero-strides", "zero_strides", flag_value=False, default=True, help="Never step by 0.")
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

    The limits split each Region to fit a target. They also apply to a SOURCE that is already a plan.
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
        if isinstance(read, Plan):
            if no_fuse or dump:
                flag = "--no-fuse" if no_fuse else "--dump"
                raise RegioncError(f"{flag} needs a graph or a model, and {source} is already a plan")
            graph, plan, columns = None, read._within(limits), {"plan": read._program}
        else:
            graph, plan = read, compile(read, fuse=not no_fuse, limits=limits, dump=sys.stderr if dump else None)
            # The summary's first two columns have no limits.
            unfused = plan if no_fuse and limits == Limits() else compile(read, fuse=False)
            fused = plan if not no_fuse and limits == Limits() else compile(read)
            columns = {"before fusion": unfused._program, "after fusion": fused._program}
        if limits != Limits():
            columns["within limits"] = plan._program
    if output is None:
        click.echo(plan.to_json(), nl=False)
    else:
        plan.save(output)
    click.echo(summary(columns, graph), err=True)
    return 0
