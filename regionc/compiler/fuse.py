"""Compose each virtual tensor with those that it reads, so that only stored tensors remain as origins."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from regionc.compiler.lower import Lowered
from regionc.compiler.payoff import budget_for, objection
from regionc.graph.value import Argument, Returned, Value, Virtual
from regionc.progress import track
from regionc.regions.box import Box, Form
from regionc.regions.compose import WriterIndex, read_through
from regionc.regions.cut import OverBudgetError
from regionc.regions.piece import Piece, rejoin


class Declined(NamedTuple):
    """A fusion that was not made. Its producer is stored."""

    reason: str


class Definition:
    """A virtual tensor's pieces over stored tensors."""

    def __init__(self, value: Value, pieces: Sequence[Piece[Value]]) -> None:
        self.pieces = pieces
        self.alias = _reshaped_origin(value, pieces)
        self.reason = ""

    @cached_property
    def index(self) -> WriterIndex:
        return WriterIndex([piece.box for piece in self.pieces])


def fuse(lowered: Lowered, *, across_ops: bool) -> dict[Value, Definition]:
    """Define every virtual value. One that another's pieces still name as an origin has to be stored.

    The stages within one op are fused even when `across_ops` is off.
    """
    calls = (value.call for value in lowered.values if isinstance(value, Returned))
    stored = {*lowered.outputs.values(), *(value for call in calls for value in call.inputs.values())}
    definitions: dict[Value, Definition] = {}
    for value in track(lowered.values, "fusing"):
        if not isinstance(value, Virtual):
            continue
        by_origin = defaultdict(list)
        for piece in value.pieces:
            by_origin[piece.origin].append(piece._replace(ops=1 << lowered.maker[value]))
        pieces: list[Piece[Value]] = []
        for origin, readers in by_origin.items():
            producer = definitions.get(origin)
            if producer is None or not (across_ops or producer.alias or origin not in lowered.results):
                pieces += readers
                continue
            fused = _compose(readers, producer)
            if isinstance(fused, Declined):
                producer.reason = f"not fused into {lowered.nodes[lowered.maker[value]].name}: {fused.reason}"
                stored.add(origin)
                pieces += readers
            else:
                # A tensor that is stored anyway is read as it lies, unless reading through it is as simple.
                pieces += readers if origin in stored and len(fused) > len(readers) else fused
        definitions[value] = Definition(value, rejoin(pieces) if len(by_origin) > 1 else pieces)
    return definitions


def _compose(consumers: list[Piece[Value]], producer: Definition) -> list[Piece[Value]] | Declined:
    if producer.alias:
        return rejoin(Piece(box, producer.alias, ops | producer.pieces[0].ops) for box, _, ops in consumers)
    budget = budget_for(len(consumers), len(producer.pieces))
    fused: list[Piece[Value]] = []
    try:
        for box, _, ops in consumers:
            if _is_identity(box) and box.volume == sum(piece.box.volume for piece in producer.pieces):
                fused += (piece._replace(ops=piece.ops | ops) for piece in producer.pieces)
                continue
            found = 0
            for position in producer.index.candidates(box, 1):
                writer = producer.pieces[position]
                for part in read_through(box, 1, writer.box, budget):
                    dst, _, src = part.forms
                    fused.append(Piece(part.with_forms((dst, src)), writer.origin, ops | writer.ops))
                    found += part.volume
                if found == box.volume:
                    break
            assert found == box.volume, "a producer's pieces cover it exactly once"
    except OverBudgetError:
        return Declined("composing the two exceeds the work budget")
    fused = rejoin(fused)
    reason = objection(consumers, producer.pieces, fused)
    return Declined(reason) if reason else fused


def _is_identity(box: Box) -> bool:
    return box.forms in ((Form(0, (1,)),) * 2, (Form(0, ()),) * 2)


def _reshaped_origin(value: Value, pieces: Sequence[Piece[Value]]) -> Value | None:
    """The stored tensor that holds the same elements in the same order, if there is one."""
    if len(pieces) != 1 or not _is_identity(pieces[0].box):
        return None
    origin = pieces[0].origin
    strided = isinstance(origin, Argument) and origin.layout is not None
    return origin if origin.type.size == value.type.size and not strided else None
