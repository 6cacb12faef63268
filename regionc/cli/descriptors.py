"""`regionc descriptors`."""

from pathlib import Path
from typing import Any

import click

from regionc.api import Plan, compile
from regionc.cli import options
from regionc.cli.sizes import require_numbers
from regionc.cli.sources import protect, read_shapes, read_source
from regionc.cli.terminal import showing_progress
from regionc.descriptors.header import as_header
from regionc.descriptors.spreadsheet import as_csv, labels_of
from regionc.descriptors.table import Table, table_of
from regionc.plan.files import write_npz
from regionc.plan.writing import ARRAYS, HEADER_SUFFIXES, TABLE, File, check_suffix, write_whole
from regionc.regions.limits import Limits


@click.command("descriptors")
@options.source
@click.option("-o", "--output", type=options.FILE, help="Write table.csv or table.h, and not CSV to standard output.")
@click.option("--constants", type=options.FILE, help="Write the constants that the table reads to this .npz file.")
@click.option("--name", default="plan", show_default=True, help="What the identifiers of a header start with.")
@options.shape
@options.limits
def descriptors_command(
    source: str, output: Path | None, constants: Path | None, name: str, shape: tuple[str, ...], **bounds: Any
) -> int:
    """Write SOURCE's copies as a table for a DMA engine: each row is two loops around a run of bytes.

    Runs and strides are limited in bytes. Named axes need --shape. A step that computes is refused.
    """
    for flag, path, format in ("-o", output, TABLE), ("--constants", constants, ARRAYS):
        protect(flag, path, source)
        if path:
            check_suffix(path, format)
    is_header = output is not None and output.suffix.lower() in HEADER_SUFFIXES
    with showing_progress():
        read = read_source(source, read_shapes(shape), {}, None)
        require_numbers(read, "a table of descriptors")
        table = table_of((read if isinstance(read, Plan) else compile(read))._program, Limits(unit="bytes", **bounds))
        text = (as_header(table, name) if is_header else as_csv(table)).encode()

    files = [File(output, lambda file: file.write(text))] if output else []
    if constants:
        labels = labels_of(table)
        arrays = {labels[tensor]: data for tensor, data in table.constants.items()}
        files.append(File(constants, lambda file: write_npz(file, arrays)))
    write_whole(*files)
    if output is None:
        click.echo(text, nl=False)
    click.echo(_summary(table, has_constants=is_header or constants is not None), err=True)
    return 0


def _summary(table: Table, *, has_constants: bool) -> str:
    runs = sum(row.count_0 * row.count_1 for row in table.rows)
    copied = sum(row.count_0 * row.count_1 * row.bytes for row in table.rows)
    summary = f"descriptors: {len(table.rows):,}; runs: {runs:,}; bytes copied: {copied:,}"
    if table.constants and not has_constants:
        return f"{summary}\nThe table reads constants, which CSV cannot hold; --constants FILE.npz writes them."
    return summary
