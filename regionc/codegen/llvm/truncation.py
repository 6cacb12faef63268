"""Casts of float32 to integers on x86, whose own instruction gives the answer that `arithmetic.cast` spells out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from llvmlite import ir

from regionc.codegen.form.arithmetic import truncated_operand
from regionc.codegen.form.kernel import Var
from regionc.codegen.llvm.machine import Machine
from regionc.codegen.llvm.operations import I32, call, type_of

_INTRINSICS = {4: "sse2.cvt{}ps2dq", 8: "avx.cvt{}.ps2dq.256", 16: "avx512.mask.cvt{}ps2dq.512"}
"""By lanes. With a `t` they truncate, and without one they round as `rint` does."""
_CURRENT_ROUNDING = I32(4)


def truncation(b: ir.IRBuilder, var: Var, values: Mapping[Var, Any], machine: Machine) -> Any:
    """The value of `var` in one instruction, or None if it is no such cast."""
    fits = machine.is_x86 and var.lanes in _INTRINSICS and 4 * var.lanes <= machine.vectors.move_bytes
    operand = truncated_operand(var) if fits else None
    if operand is None or operand.dtype != np.float32 or var.dtype != np.int32:
        return None
    rounds, type = operand.op == "rint", type_of(var.dtype, var.lanes)
    args = [values[operand.args[0] if rounds else operand]]
    if var.lanes == 16:
        args += [type(ir.Undefined), ir.IntType(16)(-1), _CURRENT_ROUNDING]
    return call(b, "llvm.x86." + _INTRINSICS[var.lanes].format("" if rounds else "t"), type, *args)
