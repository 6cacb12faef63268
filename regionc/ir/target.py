"""What the loop form needs to know about a machine."""

import attrs


@attrs.frozen
class Vectors:
    """A machine's vector registers."""

    move_bytes: int
    """The widest load or store."""
    permute_bytes: tuple[int, int, int, int]
    """The widest vector that can be shuffled freely and cheaply, for elements of 1, 2, 4 and 8 bytes."""
    streams: bool = False
    """Whether it has stores that pass the cache by, and gains from them."""

    def move_lanes(self, itemsize: int) -> int:
        return max(1, self.move_bytes // itemsize)

    def permute_lanes(self, itemsize: int) -> int:
        return max(1, self.permute_bytes[itemsize.bit_length() - 1] // itemsize)


SCALAR = Vectors(1, (1, 1, 1, 1))
"""Kernels for this target have no vectors."""
