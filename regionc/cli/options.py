"""The arguments that commands share."""

from pathlib import Path

import click

from regionc.errors import RegioncError

FILE = click.Path(dir_okay=False, path_type=Path)

source = click.argument("source")
shape = click.option("--shape", multiple=True, metavar="NAME=1,3,224,224", help="Bind an ONNX input's dynamic axes.")
input = click.option("--input", "input_", multiple=True, metavar="NAME=FILE.npy", help="An input array.")


def protect(output: Path | None, sources: list[str]) -> None:
    """Refuse to write over a file that the command reads."""
    for source in sources:
        if output and output.is_file() and Path(source).is_file() and output.samefile(source):
            raise RegioncError(f"-o would overwrite {source}, which the command reads; choose another name")
