"""The arguments that commands share."""

from pathlib import Path

import click

from regionc.onnx.policy import LOWER_CHOICES

FILE = click.Path(dir_okay=False, path_type=Path)

source = click.argument("source")
shape = click.option(
    "--shape", multiple=True, metavar="NAME=1,3,224,224", help="Fix the sizes of an input's named or dynamic axes."
)
lower = click.option(
    "--lower", type=click.Choice(LOWER_CHOICES), help="Which of an ONNX model's nodes to compile.  [default: all]"
)
input = click.option(
    "--input", "input_", multiple=True, metavar="NAME=FILE.npy", help="An input array, with its sizes."
)
