"""`regionc explain`."""

import os
from pathlib import Path

import click

from regionc.api import Plan, compile
from regionc.api.named import AnySize
from regionc.cli import options
from regionc.cli.sources import protect, read_inputs, read_shapes, read_source
from regionc.cli.terminal import say, showing_progress
from regionc.errors import RegioncError
from regionc.plan.writing import PAGE, check_suffix
from regionc.runtime.executable import BACKENDS


@click.command("explain")
@options.source
@click.option("--html", type=options.FILE, help="Also write the report as one self-contained page.")
@click.option("--measure", is_flag=True, help="Time each step. Inputs that are not given are made up.")
@options.input
@click.option("--backend", type=click.Choice(BACKENDS), default="native", show_default=True)
@click.option("--threads", type=int, help="By default, one for each processor.")
@options.shape
@options.lower
def explain_command(
    source: str,
    html: Path | None,
    measure: bool,
    input_: tuple[str, ...],
    backend: str,
    threads: int | None,
    shape: tuple[str, ...],
    lower: str | None,
) -> int:
    """Show what each step of SOURCE's plan costs, what became of each node, and where memory peaks.

    Named axes have the sizes of the inputs that are given, or else typical ones.
    """
    if not measure and threads is not None:
        raise click.UsageError("--threads serves only to time the steps; add --measure.")
    protect("--html", html, source, input_)
    if html and os.path.isfile(html) and html.stat().st_size and html.resolve().suffix.lower() not in (".html", ".htm"):
        raise RegioncError(f"--html would overwrite {html}, which is not an .html file; choose another name")
    if html:
        check_suffix(html, PAGE)
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs, lower)
        plan = graph if isinstance(graph, Plan) else compile(graph)
        if inputs and not (measure or isinstance(plan, AnySize)):
            raise click.UsageError("With no named axes, --input serves only to time the steps; add --measure.")
        explanation = plan.explain(measure=measure, inputs=inputs or None, backend=backend, threads=threads)
        if html:
            explanation._save(html, Path(source).name)
    say(str(explanation))
    return 0
