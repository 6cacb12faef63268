"""Trying again, ever more seldom, what costs a few traces and may be of no use."""


class Patience:
    def __init__(self) -> None:
        self._misses, self._limit = 0, 1

    def runs_out(self) -> bool:
        """Count a miss, and tell whether it is time to try."""
        self._misses = (self._misses + 1) % self._limit
        return not self._misses

    def multiply(self, factor: int) -> None:
        self._limit *= factor
