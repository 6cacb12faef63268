"""What the command line shows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from regionc import progress
from regionc.printable import printable

__all__ = ["printable", "say", "showing_progress"]


def say(text: str) -> None:
    """On standard output, whose encoding may lack the script of a name."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


@contextmanager
def showing_progress() -> Iterator[None]:
    """A progress bar that goes away when the work is done, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("reading", total=None)
        token = progress.listener.set(
            lambda label, done, total: bar.update(task, description=label, completed=done, total=total)
        )
        try:
            yield
        finally:
            progress.listener.reset(token)
