"""`regionc explain`."""

import sys

import click

from regionc.api.plan import BACKENDS, Plan, compile
from regionc.cli import options
from regionc.cli.sources import read_inputs, read_shapes, read_source
from regionc.cli.terminal import showing_progress


@click.command("explain")
@options.source
@click.option("--measure", is_flag=True, help="Time each step. Inputs that are not given are made up.")
@options.input
@click.option("--backend", type=click.Choice(BACKENDS), default="native", show_default=True)
@click.option("--threads", type=int, help="By default, one for each processor.")
@options.shape
def explain_command(
    source: str,
    measure: bool,
    input_: tuple[str, ...],
    backend: str,
    threads: int | None,
    shape: tuple[str, ...],
) -> int:
    """Show what each step of SOURCE's plan costs, and which ops it came from."""
    if not measure and (input_ or threads is not None):
        raise click.UsageError("--input and --threads serve only to time the steps; add --measure.")
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs)
        plan = graph if isinstance(graph, Plan) else compile(graph)
        explanation = plan.explain(measure=measure, inputs=inputs or None, backend=backend, threads=threads)
    encoding = sys.stdout.encoding or "utf-8"  # names may be in a script that it lacks
    click.echo(str(explanation).encode(encoding, "backslashreplace").decode(encoding))
    return 0
