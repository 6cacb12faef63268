"""`regionc verify`."""

from pathlib import Path

import click

from regionc.api import Plan, load_plan
from regionc.cli import options
from regionc.cli.sources import read_inputs, read_shapes, read_source
from regionc.cli.terminal import say, showing_progress
from regionc.errors import RegioncError
from regionc.runtime.executable import BACKENDS
from regionc.verifier import verify


@click.command("verify")
@options.source
@click.option("--plan", "plan_path", type=options.FILE, help="Check this plan, and not a fresh one.")
@click.option("--backend", type=click.Choice(BACKENDS), help="Check this executor, and not both CPU executors.")
@options.input
@options.shape
@options.lower
def verify_command(
    source: str,
    plan_path: Path | None,
    backend: str | None,
    input_: tuple[str, ...],
    shape: tuple[str, ...],
    lower: str | None,
) -> int:
    """Check SOURCE's plan against what its ops mean. Inputs that are not given are random.

    Named axes are tried at the sizes of the inputs, at 0 and 1, and at several others.
    """
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs, lower)
        if isinstance(graph, Plan):
            raise RegioncError(f"a plan is verified against its graph: regionc verify MODEL --plan {source}")
        report = verify(graph, load_plan(plan_path) if plan_path else None, inputs, backend=backend)
    say(str(report))
    return 0 if report.ok else 1
