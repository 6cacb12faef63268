"""Externs that have a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from regionc.codegen.form.kernel import Kernel
from regionc.ir.target import Target
from regionc.ir.types import TensorType


class Compiled(ABC):
    """An extern that generates its own kernel. Native code and emitted C then run that, and not its NumPy meaning."""

    has_planes: ClassVar[bool] = False
    """Whether the first axis of its one operand only multiplies the units, so that a kernel serves fewer planes too."""

    @abstractmethod
    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        """A kernel whose pointers are the results and then the operands, and its number of units.

        Units are independent parts of the work, which threads share. The kernel loops over them with `Builder.units`;
        one that has a single unit need not. If the extern `sets_flag`, the flag is a last pointer.
        """


class ExternKernel(NamedTuple):
    extern: Compiled
    operands: tuple[TensorType, ...]
