"""How the calling thread's arithmetic rounds, found by trying it."""

import sys

_SMALLEST_NORMAL = sys.float_info.min
_NEGLIGIBLE = 2.0**-80


def flushes_subnormals() -> bool:
    """As after `torch.set_flush_denormal(True)`."""
    return _SMALLEST_NORMAL / 2 == 0


def float_mode() -> int:
    """A number that tells the modes apart, and is 0 for the default one."""
    rounds_positives_down = 1.0 - _NEGLIGIBLE < 1.0
    rounds_negatives_up = _NEGLIGIBLE - 1.0 > -1.0
    return flushes_subnormals() + 2 * rounds_positives_down + 4 * rounds_negatives_up
