"""How an op of the graph becomes standard nodes: the table of writers."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from regionc.graph.op import Op, each
from regionc.onnx.export.draft import Draft, NotWrittenError
from regionc.regions.conditions import Assumptions

Writer: TypeAlias = Callable[..., str | Sequence[str]]
WRITERS: dict[type[Op], Writer] = {}


def writes(*classes: type[Op]) -> Callable[[Writer], Writer]:
    """Register `writer(draft, op, *operands)`, for these ops and their subclasses. It gives each result's tensor.

    The draft has the type of every operand. The nodes may have any rank, and need not be few.
    """

    def register(writer: Writer) -> Writer:
        WRITERS.update(dict.fromkeys(classes, writer))
        return writer

    return register


def write(draft: Draft, op: Op, *operands: str) -> list[str]:
    """Write an op, whose operands have types. So have its results then."""
    writer = next((WRITERS[base] for base in type(op).__mro__ if base in WRITERS), None)
    if writer is None:
        raise NotWrittenError("ONNX has no nodes that do the same")
    with Assumptions():  # they are the graph's conditions already
        types = each(op.shape(*(draft.types[x] for x in operands)))
        if op.moves_only and all(0 in type.shape and not type.is_named for type in types):
            return [draft.constant(np.zeros(type.shape, type.dtype)) for type in types]
        written = writer(draft, op, *operands)
    results = [written] if isinstance(written, str) else list(written)
    draft.types.update(zip(results, types, strict=True))
    return results
