"""The tensors that code generation adds to a program's, and where they lie."""

from regionc.ir.buffer import Buffer
from regionc.ir.names import Names
from regionc.ir.program import Program, aligned
from regionc.ir.types import Array, TensorType


class Workspace:
    """A step's shared tensors follow the program's arena. Its private ones are in each thread's scratch."""

    def __init__(self, program: Program) -> None:
        self.tensors = dict(program.tensors)
        self.private: dict[str, int] = {}
        """The offset of each private tensor, in bytes."""
        self.arena_bytes = self.start = self._shared_end = aligned(program.arena_bytes)
        self.private_bytes = self._private_end = 0
        self._names = Names(self.tensors)

    def next_step(self) -> None:
        """What earlier steps were given is free again."""
        self._shared_end, self._private_end = self.start, 0

    def constant(self, data: Array) -> str:
        return self._declare(Buffer(TensorType.of(data), data=data))

    def temporary(self, type: TensorType, *, is_private: bool) -> str:
        if is_private:
            name = self._declare(Buffer(type))
            self.make_private(name)
            return name
        start = aligned(self._shared_end)
        self._shared_end = start + type.nbytes
        self.arena_bytes = max(self.arena_bytes, self._shared_end)
        return self._declare(Buffer(type, arena=start))

    def make_private(self, name: str) -> None:
        """Scratch that several kernels use is no kernel's own."""
        type = self.tensors[name].type
        self.tensors[name] = Buffer(type)
        self.private[name] = self._private_end
        self._private_end += aligned(type.nbytes)
        self.private_bytes = max(self.private_bytes, self._private_end)

    def _declare(self, buffer: Buffer) -> str:
        name = self._names.numbered("workspace")
        self.tensors[name] = buffer
        return name
