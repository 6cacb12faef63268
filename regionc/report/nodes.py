"""The nodes as their author knows them: a model's own, each with the ops that it became, or else a graph's ops."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from typing import NamedTuple

import attrs

from regionc.graph.source import Fate, SourceNode
from regionc.ir.steps import Step
from regionc.report.outline import Outline, Sketch
from regionc.report.status import FOLDED, FREE, FUSED, UNNEEDED, Status, action_of, statuses_of

UNCHANGED = "changes nothing, so its readers take its operand"
DEAD = "no output depends on it"
DELEGATED = "runs in onnxruntime"


class Part(NamedTuple):
    """One of the ops that a node became."""

    op: Sketch
    status: Status


@attrs.define(eq=False)
class NodeAccount:
    name: str
    kind: str
    status: Status
    parts: Sequence[Part] = ()
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    """Both name a model's tensors. An op of a graph has none."""
    sources: Sequence["NodeAccount"] = ()
    """The nodes whose results it reads."""
    hosts: Sequence["NodeAccount"] = ()
    """The nodes that it is nested in, or that were inlined for it."""

    @property
    def is_free(self) -> bool:
        return self.status.verdict in FREE


class Nodes:
    """`listed` has inputs first, and then a model's nodes among the ops that belong to none of those."""

    def __init__(self, outline: Outline, steps: Sequence[Step]) -> None:
        parts = list(map(Part, outline.ops, statuses_of(outline.ops, steps)))
        self._parts = {part.op.name: part for part in parts if part.op.kind not in ("constant", "call")}
        self._calls = {name: number for number, step in enumerate(steps) if step.is_delegated for name in step.ops}
        originals = outline.source.nodes if outline.source else ()
        model = [self._of_model(node) for node in originals]
        self._owners = {part.op.name: node for node in model for part in node.parts}
        self._called = {node.name: node for node in model if node.status.verdict == "call"}
        others = list(self._of_graph(parts))
        inputs = [node for node in others if node.status.verdict == "input"]
        self.listed = inputs + _interleaved(model, [node for node in others if node.status.verdict != "input"], outline)

        self._order = {node: number for number, node in enumerate(self.listed)}
        self.of_steps = list(map(self._of_step, steps))
        """For each step, the nodes that have a share in it."""
        self._settle_shares(steps)
        self._link(outline, inputs, model, others)
        self._settle_guests(originals, model)

    def owners(self, ops: Iterable[str]) -> list[NodeAccount]:
        """The nodes that these ops are parts of, each once and in order."""
        return sorted({self._owners[name] for name in ops if name in self._owners}, key=self._order.__getitem__)

    def _of_step(self, step: Step) -> list[NodeAccount]:
        if step.is_delegated:
            return [self._called[name] for name in step.ops if name in self._called]
        return self.owners(step.ops)

    def _of_model(self, node: SourceNode) -> NodeAccount:
        parts = [self._parts[name] for name in node.ops if name in self._parts]
        if node.fate is Fate.DELEGATED:
            status = self._delegated(node.name, node.why_not_lowered)
        elif node.fate is Fate.FOLDED:
            status = Status("constant") if node.kind == "Constant" else Status("folded", FOLDED)
        elif node.fate is Fate.DEAD:
            status = Status("dead", DEAD)
        elif parts:
            status = _together([part.status for part in parts])
        else:
            status = Status("free", UNNEEDED if node.ops else UNCHANGED)
        return NodeAccount(node.name, node.kind, status, parts, node.reads, node.writes)

    def _delegated(self, name: str, why_not_lowered: str = "") -> Status:
        if name not in self._calls:  # its call had constant operands, or nothing reads it
            return Status("free", UNNEEDED)
        return Status("call", ", as ".join(filter(None, (DELEGATED, why_not_lowered))), (self._calls[name],))

    def _of_graph(self, parts: Sequence[Part]) -> Iterator[NodeAccount]:
        for part in parts:
            op = part.op
            for name in op.delegated:
                if name not in self._called:
                    self._called[name] = NodeAccount(name, "", self._delegated(name))
                    yield self._called[name]
            if op.name in self._parts and op.name not in self._owners:
                self._owners[op.name] = NodeAccount(op.name, op.kind, part.status, [part])
                yield self._owners[op.name]

    def _settle_shares(self, steps: Sequence[Step]) -> None:
        """A node whose ops are fused only with each other has that step to itself.

        One that computes is not judged by the copies that pad its operand or lay out its result.
        """
        alone: dict[NodeAccount, list[Step]] = defaultdict(list)
        for step, nodes in zip(steps, self.of_steps, strict=True):
            working = [node for node in nodes if not node.is_free]
            if len(working) == 1 and working[0].status.verdict in ("fused", "copy"):
                alone[working[0]].append(step)
        for node, own in alone.items():
            places = node.status.steps
            if any(part.op.computes for part in node.parts) and not all(steps[k].only_copies for k in places):
                own = [step for step in own if not step.only_copies]
            node.status = Status(action_of(own[0]), "", places) if own else Status("fused", FUSED, places)

    def _link(
        self, outline: Outline, inputs: list[NodeAccount], model: list[NodeAccount], others: list[NodeAccount]
    ) -> None:
        ops, tensors = outline.ops, outline.source.tensors if outline.source else {}
        # An inlined model's input is the result of an op.
        givers = {name: tensor.result[0] for name, tensor in tensors.items() if tensor.result}
        writers = {name: self._owners[op] for name, op in givers.items() if op in self._owners}
        writers |= {node.name: node for node in inputs} | {name: node for node in model for name in node.writes}
        for node in model:
            node.sources = list(dict.fromkeys(writers[name] for name in node.reads if name in writers))
        for node in others:
            node.sources = self.owners(ops[operand].name for part in node.parts for operand in part.op.operands)

    def _settle_guests(self, originals: Sequence[SourceNode], model: list[NodeAccount]) -> None:
        named = defaultdict(list)
        for node in model:
            named[node.name].append(node)
        for original, node in zip(originals, model, strict=True):
            if original.hosts:
                node.hosts = [named[name][0] for name in original.hosts]
                status = _together([host.status for host in node.hosts])
                is_nested = original.fate is Fate.NESTED
                why = "lies in a subgraph of another node" if is_nested else "calls a function, which was inlined"
                node.status = status._replace(why=why)


def _interleaved(model: list[NodeAccount], others: list[NodeAccount], outline: Outline) -> list[NodeAccount]:
    """Both keep their order, and an op that prepares an inlined model's input comes before that model."""
    positions = {op.name: number for number, op in enumerate(outline.ops)}
    calls = {name: number for number, op in enumerate(outline.ops) for name in op.delegated}

    def position(node: NodeAccount) -> int:
        return positions[node.parts[0].op.name] if node.parts else calls.get(node.name, -1)

    return list(merge(model, others, key=position))


def _together(statuses: Sequence[Status]) -> Status:
    """The status of a whole, from those of its parts."""
    steps = tuple(sorted({number for status in statuses for number in status.steps}))
    working = [status for status in statuses if status.verdict not in (*FREE, "constant")]
    if not working:
        return statuses[-1]._replace(steps=steps)
    if any(status.verdict == "fused" for status in working):
        return Status("fused", FUSED, steps)
    return Status(working[-1].verdict, "", steps)
