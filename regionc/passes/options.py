"""What every pass is told."""

from typing import TextIO

import attrs

from regionc.ir.target import REFERENCE, Target
from regionc.regions.extent import Sizes
from regionc.regions.limits import Limits


@attrs.frozen
class Options:
    across_ops: bool = True
    """Whether to fuse one op with another. The values inside one op are fused anyway."""
    limits: Limits = attrs.field(factory=Limits)
    target: Target = REFERENCE
    likely_sizes: Sizes = attrs.field(factory=dict, eq=False)
    """Of the named axes for which the caller has seen some."""
    dump: TextIO | None = None
    """Where to print the program after each pass."""
