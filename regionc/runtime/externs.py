"""Running an extern step from Python, on a run's memory."""

from collections.abc import Iterable

from regionc.errors import RegioncError
from regionc.ir.extern import ExternArguments
from regionc.ir.steps import Binding, ExternStep, describe_nodes
from regionc.ir.types import UNKNOWN
from regionc.runtime.frame import Frame


class ExternRunner:
    def __init__(self, step: ExternStep) -> None:
        self._step = step
        self._run = step.extern.prepare(step.ops)
        self._dynamic = {name: tensor for name, tensor, shape in step.outputs if UNKNOWN in shape}
        self._inputs, self._outputs = _static(step.inputs), _static(step.outputs)

    def __call__(self, frame: Frame, threads: int) -> None:
        operands = {name: frame.shaped(tensor, shape) for name, tensor, shape in self._inputs}
        results = {name: frame.shaped(tensor, shape) for name, tensor, shape in self._outputs}
        returned = self._run(ExternArguments(operands, results, [*self._dynamic], threads))
        if not self._dynamic:
            return
        for tensor, result in zip(self._dynamic.values(), returned, strict=True):
            if result.dtype != (dtype := frame.flat(tensor).dtype):
                raise RegioncError(f"{describe_nodes(self._step.ops)} gave {result.dtype} for {tensor!r}, not {dtype}")
            frame.replace(tensor, result)


def _static(bindings: Iterable[Binding]) -> list[Binding]:
    return [binding for binding in bindings if UNKNOWN not in binding.shape]
