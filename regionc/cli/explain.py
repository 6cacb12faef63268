"""`regionc explain`."""

import os
import sys
from pathlib import Path

import click

from regionc.api.plan import BACKENDS, Plan, compile
from regionc.cli import options
from regionc.cli.sources import read_inputs, read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.errors import RegioncError


@click.command("explain")
@options.source
@click.option("--html", type=options.FILE, help="Also write the report as one self-contained page.")
@click.option("--measure", is_flag=True, help="Time each step. Inputs that are not given are made up.")
@options.input
@click.option("--backend", type=click.Choice(BACKENDS), default="native", show_default=True)
@click.option("--threads", type=int, help="By default, one for each processor.")
@options.shape
def explain_command(
    source: str,
    html: Path | None,
    measure: bool,
    input_: tuple[str, ...],
    backend: str,
    threads: int | None,
    shape: tuple[str, ...],
) -> int:
    """Show what each step of SOURCE's plan costs, and which ops it came from."""
    if not measure and (input_ or threads is not None):
        raise click.UsageError("--input and --threads serve only to time the steps; add --measure.")
    if html:
        _protect(html, [source, source.rpartition(":")[0], *(option.partition("=")[2] for option in input_)])
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs)
        plan = graph if isinstance(graph, Plan) else compile(graph)
        explanation = plan.explain(measure=measure, inputs=inputs or None, backend=backend, threads=threads)
        if html:
            explanation._save(html, Path(source).name)
    encoding = sys.stdout.encoding or "utf-8"  # names may be in a script that it lacks
    click.echo(str(explanation).encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _protect(page: Path, sources: list[str]) -> None:
    """A source reads files that are not named here, such as a model's weights, so only a page may be replaced."""
    if os.path.isfile(page) and page.stat().st_size:
        is_read = any(os.path.isfile(source) and page.samefile(source) for source in sources)
        if is_read or page.resolve().suffix.lower() not in (".html", ".htm"):
            what = "the command reads" if is_read else "is not an .html file"
            raise RegioncError(f"--html would overwrite {page}, which {what}; choose another name")
