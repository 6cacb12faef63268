"""The validator's checks of a plan with named axes at each new size, before anything runs at it."""

from collections.abc import Hashable

from regionc.errors import OutOfMemoryError, PlanError, ShapeError
from regionc.ir.program import Program
from regionc.ir.sizing import Sizer
from regionc.ir.steps import Step, Tensors
from regionc.ir.terms import CheckedIndex
from regionc.plan.validate_steps import check_numbers
from regionc.regions.extent import Sizes, named


class CheckedSizer:
    """For a valid program. Of steps that have the same numbers at every size, as a model's layers do, it checks one."""

    def __init__(self, program: Program) -> None:
        self._sizer = Sizer(program)
        first = {_numbers(step, program.tensors): number for number, step in reversed(list(enumerate(program.steps)))}
        self._distinct = sorted(first.values())

    def at(self, sizes: Sizes) -> Program:
        """A valid program with no named extent."""
        place = ""
        try:
            program = self._sizer.at(sizes)
            for number in self._distinct:
                place = f", step {number}"
                check_numbers(program.steps[number], program.tensors)
        except (PlanError, ShapeError) as error:
            raise PlanError(f"at {sizes_text(sizes)}{place}: {error}") from None
        except MemoryError as error:  # for a ramp
            raise OutOfMemoryError(f"not enough memory for the plan at {sizes_text(sizes)}: {error}") from None
        return program


def sizes_text(sizes: Sizes) -> str:
    return ", ".join(f"{named(name)} = {size}" for name, size in sizes.items())


def _numbers(step: Step, tensors: Tensors) -> Hashable:
    """All that `check_numbers` looks at."""
    bound = tuple((binding.name, binding.shape, tensors[binding.tensor].type) for binding in step.bindings)
    loops: list[Hashable] = []
    for stage in step.stages:
        loops.append((stage.tiles, step.scratch.index(stage.output) if stage.output in step.scratch else None))
        for nest in stage.nests:
            accesses = ((tensors[name].type, *rest) for name, *rest in (nest.write(stage.output), *nest.reads))
            extents = (term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex))
            loops.append((nest.counts, nest.tiled, nest.reduced, nest.update, *accesses, *extents))
    return step.settings, bound, tuple(tensors[name].type for name in step.writes), tuple(loops)
