"""The program after a pass, as text for people. Its form may change in any release."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TextIO, TypeAlias

from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.names import Names
from regionc.ir.program import Program
from regionc.ir.text import nest_lines
from regionc.ir.value import Updated, Value
from regionc.passes.assemble import Built
from regionc.passes.lowered import Lowered
from regionc.passes.simplify import Listing
from regionc.printable import printable

Printable: TypeAlias = Graph | Listing | Lowered | Built | Program


class Dump:
    """Prints to a file, if there is one."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file
        self._last = ""

    def show(self, title: str, program: Printable) -> None:
        if self._file is None:
            return
        text = _text_of(program)
        self._file.write(f"{title}: no change\n\n" if text == self._last else f"{title}\n{text}\n")
        self._last = text


def _text_of(program: Printable) -> str:
    match program:
        case Graph():
            lines = _nodes(program._dag, {name: tensor._result for name, tensor in program.outputs.items()})
        case Listing():
            lines = _nodes(program.nodes, program.outputs)
        case Lowered():
            lines = _values(program)
        case Built():
            lines = _steps(program.program)
        case Program():
            lines = _steps(program)
    return "".join(f"  {printable(line)}\n" for line in lines)


def _nodes(nodes: Iterable[Node], outputs: Mapping[str, Result]) -> Iterator[str]:
    for node in nodes:
        operands = ", ".join(result.label for result in node.operands)
        yield f"{node.name}: {', '.join(map(str, node.types))} = {node.op.kind}({operands})"
    for name, result in outputs.items():
        yield f"output {name} = {result.label}"


def _values(lowered: Lowered) -> Iterator[str]:
    """Those that would be stored if no later pass changed them."""
    names = Names()
    stored = list(reversed(lowered.readers()))
    labels = {value: names.fresh(lowered.node_of(value).name) for value in stored}

    def label(value: Value) -> str:
        return labels[lowered.root(value)]

    tiled = {value: nests for each in lowered.pipelines.values() for value, nests in each.inner.items()}
    for value in stored:
        title = f"{label(value)}: {value.type}"
        if value in tiled:
            yield f"{title} in scratch"
            nests = tiled[value]
        elif value in lowered.definitions:
            definition = lowered.definitions[value]
            yield f"{title}, {definition.reason}" if definition.reason else title
            nests = list(definition.nests)
            if pipeline := lowered.pipelines.get(value):
                nests = [nest for nest in nests if pipeline.inner.keys().isdisjoint(nest.formula.buffers)]
                nests += pipeline.last
        else:
            operands = ", ".join(map(label, lowered.operands(value)))
            yield f"{title} = {type(value).__name__.lower()}({operands})"
            nests = [value.update] if isinstance(value, Updated) else []
        for nest in nests:
            yield from (f"  {line}" for line in nest_lines(nest, value, label))
    for name, value in lowered.outputs.items():
        yield f"output {name} = {label(value)}"


def _steps(program: Program) -> Iterator[str]:
    for name, buffer in program.tensors.items():
        if buffer.arena is not None:
            yield f"{name}: {buffer.type} at byte {buffer.arena} of the arena"
    for number, step in enumerate(program.steps):
        yield f"step {number}, {step.kind}: {', '.join(step.writes)} from {', '.join(step.reads) or 'nothing'}"
        for stage in step.stages:
            for nest in stage.nests:
                yield from (f"  {line}" for line in nest_lines(nest, stage.output, str))
