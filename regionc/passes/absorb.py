"""Make the only reader of a stored contraction its epilogue.

Fusion stops where a contraction has two readers, as in `x * sigmoid(x)`. Afterwards they may have become one.
"""

import attrs

from regionc.ir.value import Value
from regionc.passes.contractions import broken_tiles, contracting
from regionc.passes.definition import Definition
from regionc.passes.lowered import Lowered
from regionc.passes.options import Options
from regionc.passes.payoff import MAX_TERMS, never_repeated
from regionc.passes.substitute import CutAxisError, through
from regionc.regions.cut import OverBudgetError


def absorb(lowered: Lowered, options: Options) -> Lowered:
    definitions = dict(lowered.definitions)
    if not (options.across_ops and any(contracting(each.nests) for each in definitions.values())):
        return lowered
    pinned = lowered.pinned
    for value, readers in reversed(lowered.readers().items()):
        if value in pinned or len(readers) > 1 or not definitions.keys() >= {value, *readers}:
            continue
        (reader,) = readers
        if contracting(definitions[value].nests) and (joined := _joined(definitions[value], definitions[reader])):
            definitions[reader] = joined
    return attrs.evolve(lowered, definitions=definitions)


def _joined(producer: Definition, reader: Definition) -> Definition | None:
    value: Value = producer.value
    consumers = [nest for nest in reader.nests if value in nest.formula.buffers]
    if not consumers or never_repeated(consumers, producer, sum(nest.box.volume for nest in consumers)):
        return None
    try:
        joined = through(reader, producer)
    except (OverBudgetError, CutAxisError):
        return None
    is_long = any(len(nest.formula.terms) > MAX_TERMS for nest in joined.nests)
    return None if is_long or broken_tiles([*producer.nests, *reader.nests], joined.nests) else joined
