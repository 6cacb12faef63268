"""The standard ONNX backend: `prepare(model).run(inputs)`. The module itself works as one, too."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.errors import import_extra

import_extra("onnx", "onnx")

import onnx
from onnx import ModelProto, NodeProto, helper
from onnx.backend import base

from regionc.api import Plan, compile
from regionc.errors import RegioncError, SizeError
from regionc.ir.types import Array, TensorType
from regionc.onnx.importer import import_model, shape_inputs
from regionc.onnx.model import Model, bind_inputs, read_model
from regionc.onnx.patterns import Pattern, widened
from regionc.onnx.policy import Policy
from regionc.onnx.types import type_proto
from regionc.runtime.arrays import as_array
from regionc.runtime.cache import Cache
from regionc.runtime.executable import check_backend

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _General(NamedTuple):
    pattern: Pattern
    plan: Plan | None = None
    """For every size of the pattern's names. None if it has no name, or the model cannot be imported so."""


class Prepared(base.BackendRep):
    """A model that is compiled when it first runs. Once an axis has changed its size, one plan serves all its sizes."""

    def __init__(self, model: Model, policy: Policy, backend: str) -> None:
        self._model = model
        self._policy = policy
        self._backend = check_backend(backend)
        self._inputs = [info.name for info in model.inputs]
        self._outputs = [info.name for info in model.proto.graph.output]
        self._results = base.namedtupledict("Outputs", self._outputs, rename=True)
        self._general: _General | None = None
        self._deciding: Cache[list[str]] = Cache(16)
        self._plans: Cache[Plan] = Cache(16)
        self._takes_values = False
        """Whether an input's value has decided a shape. Such a model has a plan for each shape."""

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs are a sequence in the model's order, or a dict. Outputs can be indexed by position or name."""
        results = self._run(self._named(inputs))
        return self._results(*[results[name] for name in self._outputs])

    def _run(self, arrays: dict[str, Array]) -> Mapping[str, Array]:
        if self._general and self._general.plan:
            with suppress(SizeError):  # a plan for these very shapes gives the result, or the model's own error
                return self._general.plan.run(arrays, backend=self._backend)
        signature: Hashable = tuple([(array.shape, array.dtype) for array in arrays.values()])
        if self._deciding.peek(signature) is None and self._generalise(arrays):
            return self._run(arrays)
        shapes = {name: array.shape for name, array in arrays.items()}
        deciding = self._deciding.get(signature, lambda: sorted(shape_inputs(self._afresh(), arrays, self._policy)))
        fixed = {name: arrays.pop(name) for name in deciding}
        self._takes_values |= bool(fixed)
        key = signature, *(array.tobytes() for array in fixed.values())
        plan = self._plans.get(key, lambda: compile(import_model(self._afresh(), shapes, fixed, self._policy)))
        return plan.run(arrays, backend=self._backend)

    def _generalise(self, arrays: dict[str, Array]) -> bool:
        """Name the axes in which the arrays differ from earlier ones. Gives whether there is a new plan for them."""
        shapes = {name: array.shape for name, array in arrays.items()}
        for name, type in bind_inputs(self._model, shapes).items():
            if arrays[name].dtype != type.dtype:
                raise RegioncError(f"input {name!r} is {arrays[name].dtype}; convert it with astype('{type.dtype}')")
        earlier = self._general
        pattern = widened(self._model, earlier.pattern, shapes) if earlier else dict(shapes)
        if self._takes_values or (earlier and pattern == earlier.pattern):
            return False
        plan = None
        if pattern != shapes:
            with suppress(RegioncError):  # the model may be valid at only some sizes
                plan = compile(import_model(self._afresh(), pattern, {}, self._policy))
                self._plans = Cache(16)
        self._general = _General(pattern, plan)
        return plan is not None

    def _afresh(self) -> Model:
        """Plans hold what they need of the folded constants, and share the large ones. Nothing else must keep them."""
        return attrs.evolve(self._model, shared={})

    def _named(self, inputs: Any) -> dict[str, Array]:
        names = self._inputs
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(names):
                raise RegioncError(f"expected {len(names)} inputs, {names}, got {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        if set(inputs) != set(names):
            raise RegioncError(f"expected the inputs {names}, got {list(inputs)}")
        return {name: as_array(inputs[name], f"input {name!r}") for name in names}


class Backend(base.Backend):
    @classmethod
    def prepare(
        cls,
        model: ModelProto,
        device: str = "CPU",
        *,
        delegate: bool = True,
        lower: str = "all",
        backend: str = "native",
        **kwargs: Any,
    ) -> Prepared:
        """`delegate` and `lower` are those of `from_onnx`, and `backend` picks the executor."""
        if not cls.supports_device(device):
            raise RegioncError(f"device must be 'CPU', got {device!r}")
        return Prepared(read_model(model), Policy.of(delegate, lower), backend)

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Run one node, in `opset_version` or else as its op was last defined."""
        names = [name for name in node.input if name]
        arrays = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_value_info(name, type_proto(TensorType.of(np.asarray(a)))) for name, a in arrays.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        latest = onnx.defs.get_schema(node.op_type).since_version if onnx.defs.has(node.op_type) else 17
        opset = helper.make_opsetid("", kwargs.pop("opset_version", max(latest, 11)))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
