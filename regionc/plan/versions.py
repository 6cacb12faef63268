"""Which version of the format a program needs. A plan is written in the lowest that holds it."""

from regionc.ir.program import Program

VERSIONS = range(1, 3)
"""Those that this regionc reads."""
_FIRST_KINDS = frozenset({"raster", "compute", "scatter", "kernel", "call"})


def version_of(program: Program) -> int:
    if any(buffer.reuses is not None for buffer in program.tensors.values()):
        return 2
    return 1 if all(step.kind in _FIRST_KINDS for step in program.steps) else 2
