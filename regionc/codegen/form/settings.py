"""Open numbers: integers that stand for a kernel's settings, whose values it is told only when it runs.

Each setting is a power of two, far above any real size and far from the others. So sums and multiples of open numbers
are plain integer arithmetic, and can be taken apart again. Code that works out a tile's addresses needs no second
form: to it, an open stride is one so long that nothing which it separates is adjacent.
"""

from collections.abc import Iterator

_DIGIT_BITS = 80
_HALF = 1 << _DIGIT_BITS - 1


def open_number(position: int) -> int:
    """The setting at that position. Only odd digits are used, so a product of two is found out."""
    return 1 << _DIGIT_BITS * (2 * position + 1)


def is_open(number: int) -> bool:
    return abs(number) >= _HALF


def fixed_part(number: int) -> int:
    """Its value if every setting is 0."""
    return ((number + _HALF) & (2 * _HALF - 1)) - _HALF


def open_parts(number: int) -> Iterator[tuple[int, int]]:
    """The position of each setting in it, with its factor."""
    number -= fixed_part(number)
    while number:
        digit = ((number & -number).bit_length() - 1) // _DIGIT_BITS
        assert digit % 2, "open numbers were multiplied"
        factor = fixed_part(number >> digit * _DIGIT_BITS)
        yield digit // 2, factor
        number -= factor << digit * _DIGIT_BITS
