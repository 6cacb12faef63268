"""The command line. Exit status: 0 done, 1 verification failed, 2 bad input or usage."""

from regionc.cli.commands import main

__all__ = ["main"]
