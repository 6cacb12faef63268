"""List the NumPy functions that can be traced, and check the table in docs/ops.md or write it.

python tools/list_functions.py [--write]
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from inspect import isfunction
from pathlib import Path
from typing import Any

import numpy as np

import regionc as rc
from regionc.externs.numpy_functions import FUNCTIONS
from regionc.graph.dispatch import _FOR_COMPLEX, _OPERATORS, _TABLE, name_of
from regionc.graph.rewrites import REWRITES
from regionc.ops.in_numpy import in_numpy

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
TABLE = re.compile(r"(?<=<!-- Written by tools/list_functions.py -->\n).*?\n(?=\n)", re.DOTALL)
FAMILIES = {
    "shapes and axes": "reshape transpose indexing windows",
    "copies, joins and pads": "repeat join pad insert",
    "gathering and choosing": "gather choices flat_indices",
    "[writes](numpy.md#writes)": "assign",
    "elementwise": "elementwise formulas",
    "tests": "predicates",
    "[complex numbers](#complex-numbers) and [bits](#bits)": "complex_numbers bits",
    "reductions": "reductions nan_reductions statistics norms median",
    "methods of ufuncs": "ufunc_methods",
    "[products](#products)": "matmul einsum",
    "grids and matrices": "matrices",
    "differences and signals": "differences signals",
    "[scans, searches and counts](numpy.md#scans-searches-and-counts)": "scans tables histograms",
}
"""The modules of `regionc.ops` in each row. Any other module has a row of its own."""
IN_NUMPY = "[run in NumPy](numpy.md#what-runs-in-numpy)"


def short_name(function: Callable[..., Any]) -> str:
    name = name_of(function).removeprefix("numpy.").removeprefix("lib.stride_tricks.")
    return "ufunc.outer" if isinstance(getattr(function, "__self__", None), np.ufunc) and ".outer" in name else name


def unwrapped(implementation: Callable[..., Any]) -> Callable[..., Any]:
    return implementation.func if isinstance(implementation, partial) else implementation


def runs_in_numpy(implementation: Callable[..., Any]) -> bool:
    return isinstance(implementation, partial) and implementation.func.__module__ == in_numpy.__module__


def may_run_in_numpy(implementation: Callable[..., Any]) -> bool:
    """Whether it names `in_numpy`, or a function of its own module that does."""
    own = unwrapped(implementation)
    named = (own.__globals__.get(name) for name in own.__code__.co_names)
    helpers = [each for each in named if isfunction(each) and each.__module__ == own.__module__]
    return any("in_numpy" in each.__code__.co_names for each in (own, *helpers))


def entry(function: Callable[..., Any], implementation: Callable[..., Any]) -> tuple[str, str]:
    """Its row, and its name there."""
    name, module = short_name(function), unwrapped(implementation).__module__
    if runs_in_numpy(implementation):
        return IN_NUMPY, f"`{name}`"
    own = "reshape" if module == in_numpy.__module__ else module.rpartition(".")[2]
    family = next((title for title, modules in FAMILIES.items() if own in modules.split()), own)
    return family, f"`{name}`†" if name in FUNCTIONS and may_run_in_numpy(implementation) else f"`{name}`"


def quoted(names: Iterable[str]) -> set[str]:
    return {f"`{name}`" for name in names}


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names, key=lambda name: name.strip("`†").lower()))


def table() -> str:
    rows: dict[str, set[str]] = defaultdict(set, {title: set() for title in FAMILIES})
    for function, traced in _TABLE.items():
        if function not in _OPERATORS:
            family, name = entry(function, traced.implementation)
            rows[family].add(name)
    rows["methods and attributes"] = quoted(name for name in dir(rc.Tensor) if not name.startswith("_"))
    rows[IN_NUMPY] = rows.pop(IN_NUMPY)
    rows["run in NumPy if complex"] = quoted(short_name(f) for f, each in _FOR_COMPLEX.items() if runs_in_numpy(each))
    rows["refused, as the shape depends on data"] = quoted(short_name(f) for f in REWRITES if f not in _TABLE)
    lines = (f"| {family} | {listed(names)} |\n" for family, names in rows.items() if names)
    return "| family | functions |\n| --- | --- |\n" + "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the table")
    stored = PAGE.read_text(encoding="utf-8")
    current, found = TABLE.subn(lambda _: table(), stored)
    if not found:
        sys.exit(f"{PAGE} has no place for the table")
    if parser.parse_args().write:
        PAGE.write_text(current, encoding="utf-8")
    elif current != stored:
        sys.exit(f"the table in {PAGE} is out of date; run python tools/list_functions.py --write")


if __name__ == "__main__":
    main()
