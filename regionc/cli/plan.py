"""`regionc plan`."""

from pathlib import Path

import click

from regionc.api.plan import Plan, compile
from regionc.cli import options
from regionc.cli.sources import read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.errors import RegioncError
from regionc.regions.limits import Limits
from regionc.report.summary import summary


@click.command("plan")
@options.source
@click.option("-o", "--output", type=options.FILE, help="Write the plan here and not to standard output.")
@click.option("--flat", is_flag=True, help="Use plain 3D Regions, with no repeats.")
@click.option("--no-fuse", is_flag=True, help="Give each op its own step.")
@options.shape
def plan_command(source: str, output: Path | None, flat: bool, no_fuse: bool, shape: tuple[str, ...]) -> int:
    """Write SOURCE's plan as JSON, and a summary to standard error."""
    options.protect(output, [] if source.lower().endswith(".json") else [source, source.rpartition(":")[0]])
    with showing_progress():
        graph = read_source(source, read_shapes(shape), {})
        if isinstance(graph, Plan):
            if flat or no_fuse:
                raise RegioncError(f"--flat and --no-fuse need a graph or a model, and {source} is already a plan")
            plan, table = graph, summary({"plan": graph._program}, None)
        else:
            plan = compile(graph, fuse=not no_fuse, limits=Limits(repeats=0 if flat else None))
            unfused, fused = (plan if fuse != no_fuse else compile(graph, fuse=fuse) for fuse in (False, True))
            table = summary({"before fusion": unfused._program, "after fusion": fused._program}, graph)
    if output is None:
        click.echo(plan.to_json(), nl=False)
    else:
        plan.save(output)
    click.echo(table, err=True)
    return 0
