"""The validator's checks of a plan with named axes at each new size, before anything runs at it."""

from collections.abc import Hashable, Sequence

from regionc.errors import OutOfMemoryError, PlanError, ShapeError
from regionc.ir.program import Program
from regionc.ir.sizing import Sizer
from regionc.ir.steps import Step, Tensors
from regionc.ir.terms import CheckedIndex
from regionc.ir.types import Shape
from regionc.plan.validate_steps import check_numbers
from regionc.regions.extent import Sizes, named


class CheckedSizer:
    """A `Sizer` of a valid program.

    Of steps that have the same numbers at every size it checks one, and only if those have changed since it last did.
    """

    def __init__(self, program: Program, firsts: Sequence[int]) -> None:
        self._sizer = Sizer(program, firsts)
        steps, tensors = program.steps, program.tensors
        distinct = {_numbers(steps[number], tensors): number for number in sorted(set(firsts), reverse=True)}
        self._names = {k: (*steps[k].reads, *steps[k].writes, *steps[k].scratch) for k in sorted(distinct.values())}
        self._checked: dict[int, tuple[Step, list[Shape]]] = {}

    def at(self, sizes: Sizes) -> Program:
        """A program with no named extent, whose steps are valid."""
        place = ""
        try:
            program = self._sizer.at(sizes)
            for number, names in self._names.items():
                step, shapes = program.steps[number], [program.tensors[name].type.shape for name in names]
                last_step, last_shapes = self._checked.get(number, (None, None))
                if step is not last_step or shapes != last_shapes:
                    place = f", step {number}"
                    check_numbers(step, program.tensors)
                    self._checked[number] = step, shapes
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
            touched = nest.write(stage.output), *nest.reads
            accesses = ((tensors[name].type, tensors[name].layout, *rest) for name, *rest in touched)
            extents = (term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex))
            loops.append((nest.counts, nest.tiled, nest.reduced, nest.update, *accesses, *extents))
    return step.settings, bound, tuple(tensors[name].type for name in step.writes), tuple(loops)
