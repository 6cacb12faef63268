"""The arguments that commands share."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)

source = click.argument("source")
shape = click.option("--shape", multiple=True, metavar="NAME=1,3,224,224", help="Bind an ONNX input's dynamic axes.")
input = click.option("--input", "input_", multiple=True, metavar="NAME=FILE.npy", help="An input array.")
