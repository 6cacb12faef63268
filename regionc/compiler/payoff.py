"""When fusion pays, and how much work it may take. docs/concepts.md gives the measurements behind these."""

from collections.abc import Sequence
from math import isqrt

from regionc.graph.value import Value
from regionc.regions.box import Box
from regionc.regions.cut import Budget
from regionc.regions.piece import Piece

MAX_PIECES = 512
CACHE_BYTES = 1 << 20
LINE_BYTES = 64


def budget_for(consumers: int, producers: int) -> Budget:
    """Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_PIECES + 64 * (consumers + producers))


def objection(
    consumer: Sequence[Piece[Value]], producer: Sequence[Piece[Value]], fused: Sequence[Piece[Value]]
) -> str:
    """Why `fused` is worse than storing the producer, or "" if it is not."""
    if len(fused) <= len(consumer) + len(producer):
        return ""
    volume = sum(piece.box.volume for piece in fused)
    # More pieces than a square tensor has rows is a staircase: its count would follow the tensor's size.
    allowed = max(isqrt(volume), 24 * min(len(consumer), len(producer)), 2 * len(consumer) * len(producer))
    if len(fused) > min(allowed, max(MAX_PIECES, 2 * (len(consumer) + len(producer)))):
        return f"fusing would make {len(fused)} Regions from {len(consumer)} and {len(producer)}"
    return ""
