"""Running an extern step from Python, on a run's memory."""

from collections.abc import Iterable

from regionc.errors import RegioncError
from regionc.ir.extern import ExternArguments
from regionc.ir.steps import Binding, ExternStep, describe_nodes
from regionc.ir.types import UNKNOWN, Array
from regionc.runtime.frame import Frame


class ExternRunner:
    def __init__(self, step: ExternStep) -> None:
        self._step = step
        self._run = step.extern.prepare(step.ops)
        self._dynamic = {name: tensor for name, tensor, shape in step.outputs if UNKNOWN in shape}

    def __call__(self, frame: Frame, threads: int) -> None:
        step = self._step
        arguments = ExternArguments(_bound(step.inputs, frame), _bound(step.outputs, frame), [*self._dynamic], threads)
        for tensor, result in zip(self._dynamic.values(), self._run(arguments), strict=True):
            if result.dtype != (dtype := frame.flat(tensor).dtype):
                raise RegioncError(f"{describe_nodes(step.ops)} gave {result.dtype} for {tensor!r}, not {dtype}")
            frame.replace(tensor, result)


def _bound(bindings: Iterable[Binding], frame: Frame) -> dict[str, Array]:
    return {name: frame.flat(tensor).reshape(shape) for name, tensor, shape in bindings if UNKNOWN not in shape}
