"""Complex numbers as pairs of floats. No kernel knows a complex dtype."""

from collections.abc import Sequence

from regionc.ir.formula import FormulaBuilder
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.operators import PARTS, part_dtype
from regionc.ir.rejoin import rejoin
from regionc.ir.terms import Apply, Read
from regionc.regions.box import Affine


def in_parts(nests: Sequence[Nest[str]]) -> list[Nest[str]]:
    """The same work with no complex term. Parts that are treated alike, as in a sum, are read as one run of floats."""
    parted = [part for nest in nests if nest.formula.takes_parts for part in _in_floats(nest)]
    if parted and not any(nest.tiled for nest in parted):
        parted = rejoin([canonical_nest(nest.box, nest.formula) for nest in parted])
    return [*(nest for nest in nests if not nest.formula.takes_parts), *parted]


def _in_floats(nest: Nest[str]) -> list[Nest[str]]:
    """A complex result has a nest for each part."""
    terms: FormulaBuilder[str] = FormulaBuilder()
    addresses = list(nest.box.affines)
    # For each term, the position of each part. What is not complex is both.
    positions: tuple[list[int], list[int]] = [], []
    for term in nest.formula.terms:
        floats = part_dtype(term.dtype)
        for part, own in enumerate(positions):
            if term.op == "complex":
                own.append(own[term.args[part]])
            elif term.op in PARTS:
                own.append(positions[PARTS.index(term.op)][term.args[0]])
            elif floats is None:
                own.append(positions[0][-1] if part else terms.add(term.moved(own)))
            elif isinstance(term, Read):
                addresses.append(_of_part(nest.address(term), part))
                indices = tuple(index._replace(stride=2 * index.stride) for index in term.moved(own).indices)
                own.append(terms.add(Read(floats, term.buffer, len(addresses) - 1, indices)))
            else:
                own.append(terms.add(Apply(floats, term.op, term.moved(own).args)))

    def writing(dst: Affine, result: int) -> Nest[str]:
        return nest._replace(box=nest.box.with_affines([dst, *addresses[1:]]), formula=terms.finish(result))

    if part_dtype(nest.formula.dtype) is None:
        return [writing(nest.dst, positions[0][-1])]
    return [writing(_of_part(nest.dst, part), own[-1]) for part, own in enumerate(positions)]


def _of_part(address: Affine, part: int) -> Affine:
    return Affine(2 * address.offset + part, tuple(2 * stride for stride in address.strides))
