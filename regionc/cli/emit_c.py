"""`regionc emit-c`."""

from pathlib import Path

import click

from regionc.api import Plan, compile
from regionc.cli import options
from regionc.cli.sizes import require_numbers
from regionc.cli.sources import protect, read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.codegen.c.file import emit_c
from regionc.plan.writing import C_SOURCE, check_suffix, write_text


@click.command("emit-c")
@options.source
@click.option("-o", "--output", type=options.FILE, help="Write the C here and not to standard output.")
@click.option("--name", default="plan", show_default=True, help="The function is called NAME_run.")
@options.shape
@options.lower
def emit_c_command(source: str, output: Path | None, name: str, shape: tuple[str, ...], lower: str | None) -> int:
    """Write SOURCE's plan as one C99 file. Named axes need --shape."""
    protect("-o", output, source)
    if output:
        check_suffix(output, C_SOURCE)
    with showing_progress():
        graph = read_source(source, read_shapes(shape), {}, lower)
        require_numbers(graph, "emit-c")
        text = emit_c((graph if isinstance(graph, Plan) else compile(graph))._program, name)
    if output is None:
        click.echo(text.encode(), nl=False)
    else:
        write_text(output, text)
    return 0
