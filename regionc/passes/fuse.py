"""Compose each virtual tensor with those that it reads, so that only stored tensors remain as origins."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from regionc.ir.formula import Formula
from regionc.ir.rejoin import Piece, rejoin
from regionc.ir.value import Returned, Source, Value, Virtual, formula_of, origins_of
from regionc.passes import payoff
from regionc.passes.lower import Lowered, sources_of
from regionc.passes.substitute import CutAxisError, Definition, substitute, widened
from regionc.progress import track
from regionc.regions.cut import OverBudgetError

_MAX_RETREAT = 16


class Declined(NamedTuple):
    """A fusion that was not made."""

    reason: str


def fuse(lowered: Lowered, *, across_ops: bool) -> dict[Value, Definition]:
    """Define every virtual value. One that another's pieces still name as an origin has to be stored.

    The stages within one op are fused even when `across_ops` is off.
    """
    fusion = _Fusion(lowered, across_ops)
    for value in track(lowered.values, "fusing"):
        if isinstance(value, Virtual):
            fusion.define(value)
    return fusion.definitions


class _Fusion:
    def __init__(self, lowered: Lowered, across_ops: bool) -> None:
        self.definitions: dict[Value, Definition] = {}
        self._lowered = lowered
        self._across_ops = across_ops
        self._stored = set(lowered.outputs.values())
        self._demand: Counter[Value] = Counter()
        self._chains: dict[Value, payoff.Chain] = {}
        self._depths: Counter[Value] = Counter()
        for value in lowered.values:
            if isinstance(value, Returned):
                self._stored.update(sources_of(value))
            for piece in value.pieces if isinstance(value, Virtual) else ():
                for read in formula_of(piece.origin).reads:
                    self._demand[read.origin] += piece.box.volume

    def define(self, value: Virtual) -> None:
        pieces = self._resolve(self._own_pieces(value), value, _MAX_RETREAT)
        self.definitions[value] = Definition(value, pieces)
        sources = sources_of(value)
        self._depths[value] = 1 + max((self._depths[source] for source in sources), default=0)
        fused = (self._chains[s] for s in sources if s in self._chains and s not in self._stored)
        self._chains[value] = max(fused, default=payoff.Chain()).then(pieces)

    def _own_pieces(self, value: Virtual) -> list[Piece[Source]]:
        """The pieces that the geometry computer gave, marked with their node."""
        number = self._lowered.maker[value]
        name = self._lowered.nodes[number].name

        def named(source: Source) -> Source:
            if not isinstance(source, Formula):
                return source
            return source.rewritten(lambda t: t._replace(attr=t.attr._replace(op=name)) if t.op == "index" else t)

        return [Piece(box, named(source), 1 << number) for box, source, _ in value.pieces]

    def _resolve(self, pieces: Sequence[Piece[Source]], consumer: Value, retreat: int) -> list[Piece[Source]]:
        groups = defaultdict(list)
        for piece in pieces:
            groups[piece.origin].append(piece)
        resolved: list[Piece[Source]] = []
        for source, group in groups.items():
            for origin in origins_of(source):
                readers = [piece for piece in group if origin in origins_of(piece.origin)]
                if readers and isinstance(origin, Virtual):
                    others = [piece for piece in group if origin not in origins_of(piece.origin)]
                    group = others + self._read(readers, origin, consumer, retreat)
            resolved += group
        return rejoin(resolved) if len(groups) > 1 else resolved

    def _read(
        self, readers: list[Piece[Source]], origin: Virtual, consumer: Value, retreat: int
    ) -> list[Piece[Source]]:
        producer = self.definitions[origin]
        if not (self._across_ops or producer.alias or origin not in self._lowered.results):
            return readers
        is_stored = origin in self._stored
        if is_stored and any(isinstance(piece.origin, Formula) for piece in producer.pieces):
            return readers
        fused = self._compose(readers, producer)
        if not isinstance(fused, Declined):
            # A tensor that is stored anyway is read as it lies, unless reading through it is as simple.
            return readers if is_stored and len(fused) > len(readers) else fused

        if self._across_ops and not is_stored and (past := self._past_views(readers, origin)):
            return past

        # Windows and broadcasts are larger than what they read. Fuse that one step, and store what lies before.
        sources = {source for piece in producer.pieces for source in origins_of(piece.origin)}
        if retreat and not is_stored and origin.type.size > 2 * sum(source.type.size for source in sources):
            step = self._compose(readers, Definition(origin, self._own_pieces(origin)))
            if not isinstance(step, Declined) and self._shrinks(origin, retreat):
                return self._resolve(step, consumer, retreat - 1)
        producer.reason = f"not fused into {self._lowered.nodes[self._lowered.maker[consumer]].name}: {fused.reason}"
        self._stored.add(origin)
        return readers

    def _past_views(self, readers: list[Piece[Source]], value: Virtual) -> list[Piece[Source]] | None:
        """Indexed reads of a crop, composed with what lies before it as reads of whole axes."""
        if not any(read.digits for piece in readers for read in formula_of(piece.origin).reads):
            return None
        for _ in range(_MAX_RETREAT):
            before = value.pieces[0].origin
            if len(value.pieces) > 1 or not isinstance(before, Virtual) or before in self._stored:
                return None
            step = self._compose(readers, Definition(value, self._own_pieces(value)))
            if isinstance(step, Declined):
                return None
            readers, value = step, before
            fused = self._compose([widened(piece, value) for piece in readers], self.definitions[value])
            if not isinstance(fused, Declined):
                return fused
        return None

    def _shrinks(self, value: Value, depth: int) -> bool:
        """Whether a much smaller tensor lies a few steps before this one."""
        seen = {value}
        for _ in range(depth):
            seen = {source for each in seen if isinstance(each, Virtual) for source in sources_of(each)}
            if not seen:
                return False
            if 2 * max(source.type.size for source in seen) <= value.type.size:
                return True
        return False

    def _compose(self, readers: list[Piece[Source]], producer: Definition) -> list[Piece[Source]] | Declined:
        value = producer.value
        if self._chains[value].is_exhausted(self._depths[value]) and not producer.alias:
            return Declined("the chain before it has used up its work budget")
        if reason := payoff.recomputation(readers, value, producer.pieces, self._demand[value]):
            return Declined(reason)
        budget = payoff.budget_for(len(readers), len(producer.pieces))
        try:
            fused = rejoin(part for piece in readers for part in substitute(piece, producer, budget))
        except OverBudgetError:
            return Declined("composing the two exceeds the work budget")
        except CutAxisError:
            return Declined("its Regions change along an axis that is reduced over or indexed")
        reason = "" if producer.alias else payoff.objection(readers, value, producer.pieces, fused)
        return Declined(reason) if reason else fused
