"""Nodes that compute named extents from the shapes of a model's inputs."""

from collections.abc import Iterable
from functools import reduce

from regionc.ir.types import INT64, Array, DType
from regionc.onnx.export.draft import Draft, NotWrittenError
from regionc.onnx.protos import reads_of
from regionc.regions.extent import polynomial_of
from regionc.regions.polynomial import Atom, Monomial, Polynomial


def write_formulas(draft: Draft) -> None:
    """Give nodes to the formulas that are read. New ones come before all others."""
    _restore_shapes(draft)
    read = dict.fromkeys([*(name for node in draft.nodes for name in reads_of(node)), *draft.outputs])
    sizes = _Sizes(draft)
    with draft.apart() as nodes:
        for name in filter(draft.formulas.__contains__, read):
            with draft.writing(name, "a size"):
                sizes.write(draft.formulas.pop(name), draft.types[name].dtype)
                nodes[-1].output[0] = name
    draft.nodes = nodes + draft.nodes


def _restore_shapes(draft: Draft) -> None:
    """The model's own Shape is one node, where a formula takes several. It serves if its tensor is still there."""
    written, unread = set(draft.inputs), dict(draft.shape_nodes)

    def restore(names: Iterable[str]) -> None:
        for name in names:
            node = unread.pop(name, None)
            if node and name in draft.formulas and node.input[0] in written:
                del draft.formulas[name]
                draft.nodes.append(node)

    nodes, draft.nodes = draft.nodes, []
    for node in nodes:
        restore(reads_of(node))
        draft.nodes.append(node)
        written.update(node.output)
    restore(draft.outputs)


class _Sizes:
    """Each extent is computed once, as a vector of one element."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._tensors: dict[Polynomial | str, str] = {}
        self._places = {
            polynomial_of(extent): (name, axis)
            for name in reversed(draft.inputs)
            for axis, extent in enumerate(draft.shape(name))
        }

    def write(self, array: Array, dtype: DType) -> None:
        """The last node gives the array."""
        draft = self._draft
        parts = [self._extent(polynomial_of(extent)) for extent in array.flat]
        result = draft.node("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
        if array.ndim != 1:
            result = draft.node("Reshape", result, shape=array.shape)
        if dtype != INT64:
            draft.cast(result, dtype)
        elif array.shape == (1,):
            draft.node("Identity", result)

    def _extent(self, polynomial: Polynomial) -> str:
        if polynomial not in self._tensors:
            self._tensors[polynomial] = self._computed(polynomial)
        return self._tensors[polynomial]

    def _computed(self, polynomial: Polynomial) -> str:
        draft = self._draft
        if polynomial.is_number:
            return draft.extents([polynomial.constant])
        if polynomial in self._places:
            name, axis = self._places[polynomial]
            if name not in self._tensors:
                self._tensors[name] = draft.node("Shape", name)
            return draft.node("Gather", self._tensors[name], indices=[axis])
        if len(polynomial.terms) > 1:
            return self._folded("Add", [Polynomial((term,)) for term in polynomial.terms])
        return self._term(*polynomial.terms[0])

    def _term(self, monomial: Monomial, coefficient: int) -> str:
        factors = list(map(Polynomial.product, monomial))
        if coefficient != 1:
            factors.append(Polynomial.number(coefficient))
        return self._folded("Mul", factors) if len(factors) > 1 else self._atom(monomial[0])

    def _folded(self, op_type: str, operands: list[Polynomial]) -> str:
        return reduce(lambda a, b: self._draft.node(op_type, a, b), map(self._extent, operands))

    def _atom(self, atom: Atom) -> str:
        draft = self._draft
        if atom.kind == "axis":
            raise NotWrittenError(f"no input has the axis {atom.name!r}")
        argument = self._extent(atom.argument)
        if atom.kind == "floor":  # its argument is never negative
            return draft.node("Div", argument, draft.extents([atom.divisor]))
        doubled = draft.node("Add", argument, draft.node("Abs", argument))  # Max takes integers only from opset 12
        return draft.node("Div", doubled, draft.extents([2]))
