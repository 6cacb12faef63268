"""The tensors of a model that depend only on the sizes of named axes, and would be constants for numbers."""

from collections import ChainMap
from collections.abc import Sequence
from math import prod

from onnx import NodeProto, TypeProto

from regionc.errors import NeedsNumbersError
from regionc.ir.types import INT64, Array, DType, TensorType
from regionc.onnx.formulas import MAX_ELEMENTS, computed, is_constant
from regionc.onnx.node import OnnxNode
from regionc.onnx.trials import Trial
from regionc.onnx.types import static_type, type_proto
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import always

_KEEP_THE_LAST = "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Cast"


class FromSizes:
    """Each is a formula, or else is computed as data in every run."""

    def __init__(self, types: dict[str, TypeProto], constants: dict[str, Array]) -> None:
        """A formula that is left with no name is added to `constants`."""
        self._types, self._constants = types, constants
        self.names: set[str] = set()
        self.formulas: dict[str, Array] = {}
        """Of integers and booleans. Their nodes are folded."""
        self.ratios: dict[str, Array] = {}
        """Formulas of floats. They serve to find integers again, and as data are computed by their nodes."""
        self._lasts: dict[str, int] = {}
        """The last element of each tensor of data in which that is the greatest, and none is negative."""
        self._values = ChainMap(self.ratios, self.formulas, constants)

    def define(self, name: str, array: Array, dtype: DType) -> None:
        self._types[name] = type_proto(TensorType(array.shape, dtype))
        if is_constant(array):
            self._constants[name] = array.astype(dtype)
        else:
            (self.ratios if dtype.kind == "f" else self.formulas)[name] = array
            self.names.add(name)

    def add(self, node: OnnxNode, trial: Trial) -> None:
        """A node that can be lowered, and reads only these tensors and constants."""
        operands = {name: self._values.get(name) for name in trial.reads(node.proto)}
        types = [self._type(name) for name in node.writes]
        results = computed(node.proto, trial, operands, types)
        if results is None:
            self.names.update(node.writes)
            if types[0].dtype == INT64 and (last := self._last_of(node)) is not None:
                self._lasts[node.writes[0]] = last
        else:
            for name, array, type in zip(node.writes, results, types, strict=True):
                self.define(name, array, type.dtype)

    def bound_indices(self, gather: NodeProto) -> None:
        """An index that comes from sizes is in range by a condition, as it is no fault of the data if it is not."""
        if (last := self._lasts.get(gather.input[1])) is not None:
            axis = next((attribute.i for attribute in gather.attribute if attribute.name == "axis"), 0)
            extent = self._type(gather.input[0]).shape[axis]
            if not assume_at_most(last + 1, extent):
                raise NeedsNumbersError(f"index {last} is out of range for extent {extent}, if there is any index")

    def _type(self, name: str) -> TensorType:
        type = static_type(self._types[name])
        assert type is not None  # a lowering has read or written it
        return type

    def _last_of(self, node: OnnxNode) -> int | None:
        operands = [self._lasts.get(name, self._last_in_formula(name)) for name in node.proto.input]
        if node.kind in _KEEP_THE_LAST:
            return operands[0]
        known = [last for last in operands if last is not None]
        if len(known) < len(operands):
            return None
        if node.kind == "Range" and known[2] == 1:
            return known[1] - 1
        return sum(known) if node.kind == "Add" else prod(known) if node.kind == "Mul" else None

    def _last_in_formula(self, name: str) -> int | None:
        value = self._values.get(name)
        if value is None or self._type(name).dtype.kind != "i" or not 0 < value.size <= MAX_ELEMENTS:
            return None
        elements: Sequence[int] = value.ravel().tolist()
        return elements[-1] if all(always(n) and always(elements[-1] - n) for n in elements) else None
