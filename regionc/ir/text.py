"""A nest as the loops that it stands for."""

from collections.abc import Callable, Iterator

import numpy as np

from regionc.ir.formula import Formula
from regionc.ir.nest import Access, Nest
from regionc.ir.terms import B, CheckedIndex, IndexTerm, Read, Scalar, Term


def nest_lines(nest: Nest[B], output: B, name_of: Callable[[B], str]) -> Iterator[str]:
    """Loops are `t` over tiles, `i` in parallel and `r` reduced. A term that is used later is `v` and its position."""
    counters = [f"t{k}" for k in range(nest.tiled)]
    counters += [f"i{k}" for k in range(len(nest.parallel_axes))]
    counters += [f"r{k}" for k in range(nest.reduced)]

    def element(access: Access[B]) -> str:
        offset, strides = access.address
        parts = [_scaled(counter, stride) for counter, stride in zip(counters, strides, strict=True) if stride]
        parts += [_scaled(_index(index, nest.formula), index.stride) for index in access.indices]
        if offset or not parts:
            parts.insert(0, str(offset))
        return f"{name_of(access.buffer)}[{' + '.join(parts).replace('+ -', '- ')}]"

    def expression(term: Term[B]) -> str:
        match term:
            case Read():
                return element(nest.access(term))
            case Scalar():
                return str(np.frombuffer(term.bits, term.dtype)[0])
            case CheckedIndex():
                return f"index(v{term.arg}, below {term.extent})"
        function = term.dtype if term.op == "cast" else term.op
        return f"{function}({', '.join(f'v{arg}' for arg in term.args)})"

    loops = ", ".join(f"{counter} < {count}" for counter, count in zip(counters, nest.counts, strict=True))
    header = f"for {loops}:" if loops else "once:"
    *earlier, last = map(expression, nest.formula.terms)
    assignment = f"{element(nest.write(output))} {f'{nest.update.combine}=' if nest.update else '='} {last}"
    if not earlier:
        yield f"{header} {assignment}"
        return
    yield header
    yield from (f"  v{position} = {text}" for position, text in enumerate(earlier))
    yield f"  {assignment}"


def _scaled(text: str, factor: int) -> str:
    return {1: text, -1: f"-{text}"}.get(factor, f"{factor}*{text}")


def _index(index: IndexTerm, formula: Formula[B]) -> str:
    if index.divisor == 1 and index.extent >= formula.checked_index(index).extent:
        return f"v{index.source}"
    return f"(v{index.source} // {index.divisor} % {index.extent})"
