"""Lines of C, with their blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from textwrap import wrap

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

    def words(self, declaration: str, words: Array) -> None:
        """A table of unsigned integers. There may be millions, so they are spelled a line at a time."""
        digits, size = words.astype(words.dtype.newbyteorder(">")).tobytes(), words.itemsize
        row = 112 // (2 * size + len("0x, ")) * size
        with self.block(f"{declaration} =", "};"):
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
