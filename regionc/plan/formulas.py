"""Named extents as text, within ceilings."""

from regionc.errors import PlanError
from regionc.regions.extent import Extent, extent_of
from regionc.regions.notation import MAX_TEXT, parsed
from regionc.regions.polynomial import MAX_WEIGHT, Polynomial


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
    if polynomial.weight > MAX_WEIGHT:
        raise PlanError(f"a formula has over {MAX_WEIGHT:,} parts once it is multiplied out; give its axes sizes")
