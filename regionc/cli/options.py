"""The arguments that commands share."""

from collections.abc import Callable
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

_COUNT = click.IntRange(1)
_LIMITS = [
    click.option("--max-size", "size", type=_COUNT, metavar="N", help="The largest count of a loop, and longest run."),
    click.option("--max-stride", "stride", type=_COUNT, metavar="N", help="The largest stride."),
    click.option("--align", type=_COUNT, metavar="N", help="Start every run at a multiple of N bytes."),
    click.option("--no-negative-strides", "negative_strides", flag_value=False, default=True, help="Never step back."),
    click.option("--no-zero-strides", "zero_strides", flag_value=False, default=True, help="Never step by 0."),
]


def limits(command: Callable[..., int]) -> Callable[..., int]:
    """Each reaches the command under the name of its field of `Limits`."""
    for option in reversed(_LIMITS):
        command = option(command)
    return command
