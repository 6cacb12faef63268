"""Derive the constants of the maths functions, and check the stored ones or write them.

python tools/fit_maths.py [--write]
"""

import argparse
import sys
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
from numpy.polynomial.polynomial import polyval

STORED = Path(__file__).parents[1] / "regionc" / "codegen" / "form" / "maths" / "coefficients.py"
SIGNIFICANT_BITS = {4: 24, 8: 53}
GRID = 400
HEADER = '''"""Written by tools/fit_maths.py. Keys are a float's bytes. Constant terms come first."""'''


class Fit(NamedTuple):
    """The polynomial P on `interval` for which `fixed + factor · P` has the least greatest relative error."""

    law: str
    interval: tuple[float, float]
    terms: dict[int, int]
    exact: Callable
    fixed: Callable = lambda x: 0
    factor: Callable = lambda x: 1


def odd(law, function, reach, terms, slope=1):
    """An odd function, by a polynomial in the square of its argument."""
    return Fit(law, (0, reach**2), terms, lambda z: function(mp.sqrt(z)) / mp.sqrt(z), lambda z: slope, lambda z: z)


FITS = {
    "EXP": Fit("exp(r) − 1 = r + r² P(r)", (-0.347, 0.347), {4: 5, 8: 11}, mp.expm1, lambda r: r, lambda r: r * r),
    "EXP2": Fit("2**r = 1 + r P(r)", (-0.5, 0.5), {4: 6, 8: 11}, lambda r: 2**r, lambda r: 1, lambda r: r),
    "LOG": odd("log((1 + s) / (1 − s)) = 2s + s³ P(s²)", lambda s: 2 * mp.atanh(s), 0.1716, {4: 3, 8: 7}, slope=2),
    "FINE_LOG": odd("as LOG, for powers", lambda s: 2 * mp.atanh(s), 0.1716, {4: 4, 8: 8}, slope=2),
    "SIN": odd("sin(r) = r + r³ P(r²)", mp.sin, 0.7854, {4: 3, 8: 6}),
    "COS": Fit(
        "cos(r) = 1 + r² P(r²)", (0, 0.617), {4: 4, 8: 7}, lambda z: mp.cos(mp.sqrt(z)), lambda z: 1, lambda z: z
    ),
    "ARCSIN": odd("arcsin(s) = s + s³ P(s²)", mp.asin, 0.5, {4: 5, 8: 12}),
    "ARCTAN": odd("arctan(t) = t + t³ P(t²)", mp.atan, 1, {4: 9, 8: 20}),
    "INVERSE_CBRT": Fit("1 / cbrt(m) = P(m)", (0.707, 1.415), {4: 5, 8: 6}, lambda m: 1 / mp.cbrt(m)),
}


def remez(fit, terms):
    """The coefficients, and the greatest relative error. Remez's exchange, on a grid that is denser at the ends."""
    low, high = map(mp.mpf, fit.interval)
    grid = [low + (high - low) * (1 - mp.cospi(mp.mpf(2 * k + 1) / (2 * GRID))) / 2 for k in range(GRID)]
    wanted = [(fit.exact(x) - fit.fixed(x)) / fit.factor(x) for x in grid]
    weights = [abs(fit.factor(x) / fit.exact(x)) for x in grid]
    nodes = [(3 * k + 1) * GRID // (3 * terms + 3) for k in range(terms + 1)]
    while True:
        rows = [[*(grid[at] ** n for n in range(terms)), (-1) ** k / weights[at]] for k, at in enumerate(nodes)]
        *coefficients, level = mp.lu_solve(rows, [wanted[at] for at in nodes])
        errors = (polyval(grid, coefficients) - wanted) * weights
        if (worst := max(map(abs, errors))) < abs(level) * 1.0001:
            return coefficients, worst
        nodes = peaks(errors, terms + 1)


def peaks(errors, count):
    """The places of so many extremes of alternating sign, the greatest among them."""
    runs = groupby(range(len(errors)), lambda at: errors[at] > 0)
    places = [max(run, key=lambda at: abs(errors[at])) for _, run in runs]
    while len(places) > count:
        places.pop(0 if abs(errors[places[0]]) < abs(errors[places[-1]]) else -1)
    return places


def rounded(value, bits):
    with mp.workprec(bits):
        return float(+value)


def pieces(value, *widths):
    """Floats of so many significant bits, whose sum is nearest to a value."""
    parts = []
    for bits in widths:
        parts.append(rounded(value - mp.fsum(parts), bits))
    return parts


def table(name, rows, remark):
    lines = [f"{name}: dict[int, tuple[float, ...]] = {{"]
    for size, values in rows.items():
        lines += [f"    {size}: (", *(f"        {value!r}," for value in values), "    ),"]
    return "\n".join([*lines, "}", f'"""{remark}"""'])


@mp.workprec(200)
def source():
    sums = {
        "LN2": ("ln 2, as a head whose product with any exponent is exact, and the rest.", mp.ln2, (15, 24), (41, 53)),
        "LOG10_2": ("log10(2), in the same way.", mp.log10(2), (15, 24), (41, 53)),
        "HALF_PI": ("π/2, rounded, and the rest.", mp.pi / 2, (24, 24), (53, 53)),
        "QUADRANT": ("π/2 in float64. All pieces but the last have 29 bits.", mp.pi / 2, (29, 53), (29, 29, 53)),
    }
    tables = [
        table(name, {4: pieces(value, *single), 8: pieces(value, *double)}, remark)
        for name, (remark, value, single, double) in sums.items()
    ]
    for name, fit in FITS.items():
        solved = {size: remez(fit, terms) for size, terms in fit.terms.items()}
        rows = {size: [rounded(c, SIGNIFICANT_BITS[size]) for c in found] for size, (found, _) in solved.items()}
        errors = " and ".join(f"{float(error):.1e}" for _, error in solved.values())
        low, high = fit.interval
        tables.append(table(name, rows, f"{fit.law}, with P on [{low:.3g}, {high:.3g}]. Relative errors: {errors}."))
    return "\n\n".join([HEADER, *tables]) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help=f"replace {STORED.name}")
    if parser.parse_args().write:
        STORED.write_text(source(), "utf-8")
    elif STORED.read_text("utf-8") != source():
        sys.exit(f"{STORED} is not what this script derives; run it with --write")
