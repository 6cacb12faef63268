"""The maths functions of float32 and float64, as arithmetic on whole vectors.

Each reduces its argument to a short interval, and evaluates a polynomial there. `multiply_add` may round once or
twice, so a product that must be exact has factors that are short enough. docs/ops.md gives each function's accuracy.
"""

from collections.abc import Callable

from regionc.codegen.form.maths import circular, exponential, hyperbolic, inverse_circular, logarithm, powers
from regionc.codegen.form.numbers import Number

FUNCTIONS: dict[str, Callable[..., Number]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "cbrt": powers.cbrt,
    "power": powers.power,
    "hypot": powers.hypot,
    "sin": circular.sin,
    "cos": circular.cos,
    "tan": circular.tan,
    "arcsin": inverse_circular.arcsin,
    "arccos": inverse_circular.arccos,
    "arctan": inverse_circular.arctan,
    "arctan2": inverse_circular.arctan2,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "arcsinh": hyperbolic.arcsinh,
    "arccosh": hyperbolic.arccosh,
    "arctanh": hyperbolic.arctanh,
}
