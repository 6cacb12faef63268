"""The extern that runs ONNX nodes in onnxruntime. It is a `call` step."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar
from weakref import WeakValueDictionary

import attrs

from regionc.errors import PlanError, import_extra
from regionc.externs.onnx_checks import check_model
from regionc.externs.session import Session
from regionc.host.float_mode import float_mode
from regionc.host.processors import processors
from regionc.ir.extern import Extern, ExternArguments, ExternRun
from regionc.ir.steps import describe_nodes
from regionc.ir.types import Array, TensorType

_sessions: WeakValueDictionary[Hashable, Session] = WeakValueDictionary()
"""Those that some plan holds. A plan with named axes prepares its calls again for each size."""


@attrs.frozen
class OnnxCall(Extern):
    kind: ClassVar[str] = "call"
    is_delegated: ClassVar[bool] = True

    model: bytes = attrs.field(repr=False)

    @property
    def summary(self) -> str:
        return "runs in onnxruntime, whose bytes are not counted"

    def check(self, operands: Mapping[str, TensorType], results: Mapping[str, TensorType]) -> None:
        """The model is whole, and takes and gives these names. onnxruntime checks their types when it runs."""
        onnx = import_extra("onnx", "onnx")
        try:
            model = onnx.ModelProto.FromString(self.model)
        except import_extra("google.protobuf.message", "onnx").DecodeError:
            raise PlanError("its model is cut short or no ONNX model; write the plan again") from None
        check_model(model)
        graph = model.graph
        for side, infos, bound in (("input", graph.input, operands), ("output", graph.output, results)):
            names = {info.name for info in infos}
            for name in bound:
                if name not in names:
                    raise PlanError(f"its model has no {side} {name!r}")
        fed = {*operands, *(tensor.name for tensor in graph.initializer)}
        for info in graph.input:
            if info.name not in fed:
                raise PlanError(f"binds no tensor to its model's input {info.name!r}")

    def prepare(self, ops: Sequence[str]) -> ExternRun:
        # A session's threads do not survive a fork, and keep the floating-point mode that they started with.
        @lru_cache(2)
        def session(threads: int, process: int, mode: int) -> Session:
            key = self.model, tuple(ops), threads, process, mode
            return _sessions.get(key) or _sessions.setdefault(key, Session(self.model, describe_nodes(ops), threads))

        def run(arguments: ExternArguments) -> Sequence[Array]:
            operands, results, dynamic, threads = arguments
            return session(min(threads, processors()), os.getpid(), float_mode()).run(operands, results, dynamic)

        return run
