"""Which version of the format a program needs. A plan is written in the lowest that holds it."""

from regionc.errors import PlanError
from regionc.ir.operators import RECASTS
from regionc.ir.program import Program
from regionc.ir.steps import ExternStep

VERSIONS = range(1, 3)
"""Those that this regionc reads."""


def version_of(program: Program) -> int:
    strided = [name for name, buffer in program.tensors.items() if buffer.layout is not None]
    if program.is_named and strided:
        raise PlanError(f"tensor {strided[0]!r}: a stored plan with named axes has no strides; make it contiguous")
    if program.is_named or any(buffer.reuses is not None for buffer in program.tensors.values()):
        return 2
    if any(term.op in RECASTS for step in program.steps for nest in step.nests for term in nest.formula.terms):
        return 2
    return max((step.extern.version for step in program.steps if isinstance(step, ExternStep)), default=1)
