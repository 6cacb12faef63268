"""A name for each step, which no other has."""

from collections import Counter
from collections.abc import Sequence

from regionc.externs.onnx_call import OnnxCall
from regionc.ir.steps import Step
from regionc.report.calls import heaviest_node
from regionc.report.nodes import NodeAccount

_PRODUCTS = ("contract", "conv", "conv_transpose")


def title_of(step: Step, nodes: Sequence[NodeAccount]) -> str:
    """The node that does the most work in it: a call's heaviest, a product, or else the last. It may have none."""
    if isinstance(step.settings, OnnxCall) and len(nodes) > 1:
        heaviest = heaviest_node(step.settings.model)
        nodes = [node for node in nodes if node.name == heaviest] or nodes
    ops = set(step.ops)
    products = [node for node in nodes if any(op.kind in _PRODUCTS and op.name in ops for op, _ in node.parts)]
    candidates = products or [node for node in nodes if not node.is_free] or nodes
    return candidates[-1].name if candidates else ""


def told_apart(titles: Sequence[str]) -> list[str]:
    """A node that leads several steps numbers them."""
    counts, seen = Counter(titles), Counter[str]()
    names = []
    for title in titles:
        seen[title] += 1
        names.append(title if counts[title] == 1 else f"{title} ({seen[title]} of {counts[title]})")
    return names
