"""A name for each step, which no other has."""

from collections import Counter
from collections.abc import Mapping, Sequence

from regionc.externs.onnx_call import OnnxCall
from regionc.ir.steps import Step
from regionc.report.calls import heaviest_node
from regionc.report.nodes import NodeAccount, Nodes

_PRODUCTS = ("contract", "conv", "conv_transpose")


def titles_of(steps: Sequence[Step], nodes: Nodes, tensor_names: Mapping[str, str]) -> list[str]:
    """The node that does the most work in each: a call's heaviest, a product, or else the last."""
    computed: set[str] = set()
    titles = []
    for step, own in zip(steps, nodes.of_steps, strict=True):
        products = _products(step, own, computed)
        computed.update(products)
        if len(own) > 1 and isinstance(step.settings, OnnxCall):
            titles.append(heaviest_node(step.settings.model))
        elif leading := nodes.owners(products) or [node for node in own if not node.is_free] or own:
            titles.append(leading[-1].name)
        else:
            titles.append(tensor_names[step.writes[0]] if step.writes else step.kind)
    return _told_apart(titles)


def _products(step: Step, nodes: Sequence[NodeAccount], computed: set[str]) -> list[str]:
    """The ops whose sums the step takes. It may also lay out an earlier one's result, or pad a later one's operand."""
    contractions = sum(any(nest.formula.contraction for nest in stage.nests) for stage in step.stages)
    pending = set(step.ops) - computed
    products = [op.name for node in nodes for op, _ in node.parts if op.kind in _PRODUCTS and op.name in pending]
    return products[:contractions]


def _told_apart(titles: Sequence[str]) -> list[str]:
    """A node that leads several steps numbers them."""
    counts, seen = Counter(titles), Counter[str]()
    names = []
    for title in titles:
        seen[title] += 1
        names.append(title if counts[title] == 1 else f"{title} ({seen[title]} of {counts[title]})")
    return names
