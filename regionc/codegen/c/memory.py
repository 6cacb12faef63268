"""Where a file's tensors lie: in its arguments, its arena, its constants, or a thread's scratch."""

from collections.abc import Sequence

from regionc.codegen.c.code import Code
from regionc.codegen.routines import Pointer
from regionc.codegen.workspace import Workspace

_ALIGNED_FROM = 1024
"""The bytes of a constant that is worth a cache line's padding."""


def own_scratch(offset: int) -> str:
    return f"{{0, OWN_SCRATCH, {offset}}}"


class Memory:
    """Spells places, and collects the static memory that they name."""

    def __init__(self, workspace: Workspace, arguments: Sequence[str]) -> None:
        self._workspace = workspace
        self._arguments = {name: number for number, name in enumerate(arguments)}
        self._constants: dict[str, str] = {}
        self.arena_bytes = 0
        self.private_bytes = workspace.private_bytes
        """Each thread's scratch starts with these. A kernel's own follows."""

    def place(self, pointer: Pointer) -> str:
        """As a `struct place`."""
        name, offset = pointer
        if name is None:
            return "{0, OWN_FLAG, 0}"
        if name in self._workspace.private:
            return own_scratch(self._workspace.private[name] + offset)
        buffer = self._workspace.tensors[name]
        if buffer.arena is not None:
            self.arena_bytes = max(1, self._workspace.arena_bytes)  # C has no empty arrays
            return f"{{arena, 0, {buffer.arena + offset}}}"
        if buffer.data is not None:
            return f"{{{self._constants.setdefault(name, f'constant{len(self._constants)}')}, 0, {offset}}}"
        return f"{{0, {self._arguments[name]}, {offset}}}"

    def definitions(self, origins: dict[str, str]) -> Code:
        code = Code()
        if self.arena_bytes:
            code.line(f"static REGIONC_ALIGNED uint64_t arena[{-(-self.arena_bytes // 8)}];")
        for name, array in self._constants.items():
            buffer = self._workspace.tensors[name]
            assert buffer.data is not None
            code.comment(f"{origins.get(name, name)}: {buffer.type}")
            code.constant(array, buffer.data, "REGIONC_ALIGNED" if buffer.data.nbytes >= _ALIGNED_FROM else "")
        return code
