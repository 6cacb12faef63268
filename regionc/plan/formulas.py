"""Named extents as text, within ceilings. Each level of nesting can double the work of evaluating or printing one."""

from functools import cache

from regionc.errors import PlanError
from regionc.regions.extent import Extent, extent_of
from regionc.regions.notation import MAX_TEXT, parsed
from regionc.regions.polynomial import Polynomial

MAX_WEIGHT = 1 << 14
"""Terms and factors once multiplied out. Those within a min or a max count twice, as it is printed in two ways."""


def read_formula(text: str) -> int:
    try:
        polynomial = parsed(text)
    except ValueError as error:
        raise PlanError(str(error)) from None
    _check_weight(polynomial)
    return extent_of(polynomial)


def formula_text(extent: Extent) -> str:
    """Only what can be read again."""
    _check_weight(extent.polynomial)
    if len(text := str(extent)) > MAX_TEXT:
        raise PlanError(f"a formula of {extent.names} has over {MAX_TEXT:,} characters; give that a size")
    return text


def _check_weight(polynomial: Polynomial) -> None:
    @cache
    def weight(part: Polynomial) -> int:
        atoms = (atom for monomial, _ in part.terms for atom in monomial)
        return len(part.terms) + sum(
            1 + weight(atom.argument) * (2 if atom.kind == "positive" else 1) for atom in atoms
        )

    if weight(polynomial) > MAX_WEIGHT:
        raise PlanError(f"a formula has over {MAX_WEIGHT:,} parts once it is multiplied out; give its axes sizes")
