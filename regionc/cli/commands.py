"""The group of commands, and how errors end them."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from regionc.cli.descriptors import descriptors_command
from regionc.cli.emit_c import emit_c_command
from regionc.cli.explain import explain_command
from regionc.cli.plan import plan_command
from regionc.cli.rewrite import rewrite_command
from regionc.cli.run import run_command
from regionc.cli.verify import verify_command
from regionc.errors import RegioncError
from regionc.printable import printable


@click.group(
    commands=[
        plan_command,
        run_command,
        verify_command,
        explain_command,
        emit_c_command,
        descriptors_command,
        rewrite_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="regionc")
def regionc() -> None:
    """Compile tensor graphs into fused, strided copies.

    SOURCE is model.onnx, file.py:name (a Graph, or a function that returns one) or plan.json.
    """


def main(args: Sequence[str] | None = None) -> NoReturn:
    try:
        sys.exit(regionc.main(args, "regionc", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        _complain(f"{error.format_message()} See '{error.ctx.command_path if error.ctx else 'regionc'} --help'.")
    except RegioncError as error:
        _complain(str(error))
    except OSError as error:
        _complain(f"cannot write the result: {error.strerror}")
    except click.Abort:
        sys.exit(130)
    sys.exit(2)


def _complain(message: str) -> None:
    click.echo(f"regionc: error: {printable(message)}", err=True)
