"""Lines of C, with their blocks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import gcd
from textwrap import wrap

import numpy as np

from regionc.errors import RegioncError
from regionc.ir.types import Array


class Code:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 0

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def line(self, text: str = "") -> None:
        self._lines.append("    " * self._depth + text if text else "")

    @contextmanager
    def block(self, head: str, end: str = "}") -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line(end)

    def table(self, declaration: str, values: Iterable[object]) -> None:
        with self.block(f"{declaration} =", "};"):
            text = ""
            for value in map(str, values):
                if text and len(text) + len(value) > 110:
                    self.line(text.rstrip())
                    text = ""
                text += f"{value}, "
            self.line(text.rstrip())

    def constant(self, name: str, data: Array, attributes: str = "") -> None:
        """A word for each number, or part of one, which keeps the bits of floats and is right in either byte order.

        There may be millions, so they are spelled a line at a time.
        """
        size = gcd(data.dtype.alignment, 8)
        words = np.frombuffer(data.tobytes() or bytes(size), f"u{size}")  # C has no empty arrays
        digits = words.astype(f">u{size}").tobytes()
        row = 112 // (2 * size + len("0x, ")) * size
        declaration = filter(None, ("static const", attributes, f"uint{8 * size}_t {name}[] ="))
        with self.block(" ".join(declaration), "};"):
            for start in range(0, len(digits), row):
                self.line(f"0x{digits[start : start + row].hex(' ', size).replace(' ', ', 0x')},")

    def comment(self, *paragraphs: str) -> None:
        """Any text stays a comment: nothing in it can end one, join lines, spell a trigraph or turn the line round."""
        lines = []
        for paragraph in paragraphs:
            safe = "".join(map(_harmless, paragraph))
            indent = "    " if safe.startswith(" ") else ""
            lines += wrap(safe, 110, subsequent_indent=indent, break_on_hyphens=False) or [""]
        if len(lines) == 1:
            self.line(f"/* {lines[0]} */")
            return
        for line in ("/*", *(f" * {line}".rstrip() for line in lines), " */"):
            self.line(line)


def _harmless(char: str) -> str:
    return char if char.isprintable() and char not in "*?\\" else f"<U+{ord(char):04X}>"


def check_prefix(prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise RegioncError(f"a C name is a letter followed by letters, digits and underscores, got {prefix!r}")
