"""What the user allows to become of a model's nodes."""

from typing import NamedTuple

from regionc.graph.arguments import one_of

LOWER_CHOICES = ("all", "movement")


class Policy(NamedTuple):
    delegates: bool = True
    """Whether nodes may run in onnxruntime."""
    only_copies: bool = False
    """Whether a node that computes anything is left to onnxruntime."""

    @classmethod
    def of(cls, delegate: bool, lower: str) -> "Policy":
        return cls(bool(delegate), one_of(lower, "lower", LOWER_CHOICES) == "movement")
