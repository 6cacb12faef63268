"""What became of each tensor of a model, and the names under which the plan's own tensors are shown."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from regionc.graph.source import SourceTensor
from regionc.ir.program import Program
from regionc.ir.types import TensorType
from regionc.report.nodes import DEAD, NodeAccount, Nodes
from regionc.report.outline import OpResult, Outline
from regionc.report.status import FOLDED, Status


class TensorAccount(NamedTuple):
    """A model's tensor that the plan has under no name of its own."""

    name: str
    type: TensorType | None
    status: Status
    buffer: str | None = None
    """The plan's tensor that holds its elements."""


class Tensors:
    def __init__(self, program: Program, outline: Outline, nodes: Nodes) -> None:
        self._program, self._outline, self._nodes = program, outline, nodes
        self._of_model = outline.source.tensors if outline.source else {}
        self._ops = {op.name: op for op in outline.ops}
        self._roots: dict[OpResult, OpResult] = {}
        for op in outline.ops:
            twin = None if op.twin is None else outline.ops[op.twin].name
            for position in range(len(op.types)):
                if same := (twin, position) if twin else op.reshaped:
                    self._roots[op.name, position] = self._root(same)
        self.names = self._shown_names()
        """For each of the plan's tensors: the name of the model's that it holds, or else its own."""
        self.others = list(self._others())

    def type_in_model(self, name: str) -> TensorType | None:
        """Of one of the plan's tensors, which may be cropped, padded, reshaped or laid out otherwise."""
        return self._of_model.get(self.names[name], SourceTensor()).type

    def _root(self, result: OpResult) -> OpResult:
        """The first result that has the same elements in the same order."""
        return self._roots.get(result, result)

    def _shown_names(self) -> dict[str, str]:
        program = self._program
        names = {name: name for name in program.tensors}
        if not self._of_model:
            return names
        alike: dict[OpResult, list[str]] = defaultdict(list)
        for name, tensor in self._of_model.items():
            if tensor.result and name not in program.slots:
                alike[self._root(tensor.result)].append(name)

        taken = Counter(program.slots.keys())
        for name, buffer in program.tensors.items():
            if name in program.slots:
                continue
            held = self._outline.holds.get(name)
            if candidates := held and alike.get(self._root(held)):
                exact = (each for each in candidates if self._of_model[each].type == buffer.type)
                shown = next(exact, candidates[0])
            else:
                shown = self._part_name(name)
            taken[shown] += 1
            names[name] = shown if taken[shown] == 1 else f"{shown} ({taken[shown]})"
        return names

    def _part_name(self, name: str) -> str:
        """Of what a node computes on the way to its result. The plan names it after an op, perhaps with a number."""
        op = self._ops.get(name) or self._ops.get(name.rpartition("_")[0])
        if not (op and (owners := self._nodes.owners([op.name]))):
            return name
        maker, _ = self._root((op.name, 0))
        kind = "constant" if self._program.tensors[name].is_constant else self._ops[maker].kind
        return f"{owners[0].name} ({kind})"

    def _others(self) -> Iterator[TensorAccount]:
        program, shown = self._program, set(self.names.values())
        results = {name: (name, 0) for name in program.inputs} | dict(self._outline.holds)
        buffers: dict[OpResult, str] = {}
        for name, result in results.items():
            if name in program.tensors and not program.tensors[name].scratch:
                buffers.setdefault(self._root(result), name)
        writers = {name: node for node in self._nodes.listed for name in node.writes}
        readers: dict[str, list[NodeAccount]] = defaultdict(list)
        for node in self._nodes.listed:
            for name in node.reads:
                readers[name].append(node)

        for name, tensor in self._of_model.items():
            if name not in shown:
                buffer = tensor.result and buffers.get(self._root(tensor.result))
                status = _status(tensor, bool(buffer), writers.get(name), readers[name])
                yield TensorAccount(name, tensor.type, status, buffer)


def _status(tensor: SourceTensor, is_held: bool, writer: NodeAccount | None, readers: list[NodeAccount]) -> Status:
    steps = writer.status.steps if writer else ()
    verdict = writer.status.verdict if writer else "constant"
    if verdict == "dead" or (verdict == "constant" and all(node.status.verdict == "dead" for node in readers)):
        return Status("dead", DEAD)
    if is_held:
        return Status("shared", "its elements lie in another tensor", steps)
    if tensor.is_constant or verdict == "folded":
        used = tuple(sorted({number for node in readers for number in node.status.steps}))
        return Status("constant", "", used) if verdict == "constant" else Status("folded", FOLDED, used)
    if verdict == "call":
        return Status("call", "it stays inside a call of onnxruntime", steps)
    if not readers:
        return Status("dead", DEAD)
    return Status("fused", "it is never stored: its readers take its elements from where they come", steps)
