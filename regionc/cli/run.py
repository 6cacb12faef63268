"""`regionc run`."""

from pathlib import Path

import click

from regionc.api import Plan, compile
from regionc.cli import options
from regionc.cli.sources import is_model, protect, read_inputs, read_shapes, read_source, shapes_in
from regionc.cli.terminal import showing_progress
from regionc.plan.files import write_npz
from regionc.plan.writing import ARRAYS, File, check_suffix, write_whole
from regionc.printable import printable
from regionc.runtime.executable import BACKENDS


@click.command("run")
@options.source
@options.input
@click.option("-o", "--output", type=options.FILE, required=True, help="The .npz file for the outputs.")
@click.option("--backend", type=click.Choice(BACKENDS), default="native", show_default=True)
@click.option("--threads", type=int, help="By default, one for each processor.")
@options.shape
@options.lower
def run_command(
    source: str,
    input_: tuple[str, ...],
    output: Path,
    backend: str,
    threads: int | None,
    shape: tuple[str, ...],
    lower: str | None,
) -> int:
    """Run SOURCE on .npy inputs."""
    protect("-o", output, source, input_)
    check_suffix(output, ARRAYS)
    with showing_progress():
        inputs = read_inputs(input_)
        # A model that runs once is planned sooner for its inputs alone.
        shapes = (shapes_in(inputs) if is_model(source) else {}) | read_shapes(shape)
        graph = read_source(source, shapes, inputs, lower)
        plan = graph if isinstance(graph, Plan) else compile(graph)
        results = plan.run(inputs, backend=backend, threads=threads)
    write_whole(File(output, lambda file: write_npz(file, results)))
    for name, array in results.items():
        click.echo(printable(f"{name}: {array.dtype}{list(array.shape)} in {output}"), err=True)
    return 0
