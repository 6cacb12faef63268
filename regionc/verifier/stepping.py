"""Running a plan one step at a time, which shows its intermediates."""

from collections.abc import Iterator, Mapping

from regionc.ir.program import Program, isolated, last_uses
from regionc.ir.types import Array
from regionc.runtime.executable import Executable


class Stepper:
    def __init__(self, program: Program, whole: Executable | None = None) -> None:
        """`whole` saves compiling a program of one step twice."""
        self._last = last_uses(program.steps)
        varies = whole is not None and whole._varies
        self.executables = [Executable(isolated(step, program), varies=varies) for step in program.steps]
        if (
            whole
            and not program.changes
            and len(program.steps) == 1
            and set(program.steps[0].writes) == set(program.outputs)
        ):
            self.executables = [whole]

    def run(self, inputs: Mapping[str, Array], backend: str) -> Iterator[dict[str, Array]]:
        """The results of each step, which runs as a plan of its own."""
        values = dict(inputs)
        for number, alone in enumerate(self.executables):
            operands = {name: values[name] for name in alone._program.inputs}
            results = alone.run(operands, backend=backend)
            yield results
            values |= results
            for name in (*operands, *results):
                if self._last.get(name) == number:
                    del values[name]
