"""The validator's checks within one step: its bindings, and that its nests cover what they write."""

from collections import defaultdict
from math import prod

from regionc.errors import PlanError, within
from regionc.ir.buffer import Buffer
from regionc.ir.steps import Binding, Step, Tensors, nest_titles
from regionc.ir.types import MAX_RANK
from regionc.plan.validate_nests import check_nest_form, check_nest_numbers, checked_filling
from regionc.regions.box import Box
from regionc.regions.cover import covers_once


def check_form(step: Step, tensors: Tensors) -> None:
    """What holds at any sizes. The tensors that the step reads and writes exist."""
    filled = set()
    for stage, titles in zip(step.stages, nest_titles(step), strict=True):
        if not tensors[stage.output].type.is_static:
            raise PlanError(f"only a call step can write {stage.output!r}, whose shape depends on data")
        for nest, title in zip(stage.nests, titles, strict=True):
            with within(title):
                check_nest_form(nest, stage, tensors)
                for name in nest.formula.buffers:
                    if tensors[name].scratch and name not in filled:
                        raise PlanError(f"reads {name!r} before a stage writes it")
        filled.add(stage.output)


def check_numbers(step: Step, tensors: Tensors) -> None:
    """The rest, for a step of the right form that has no named extent."""
    for binding in step.bindings:
        _check_binding(binding, tensors[binding.tensor])
    step.check(tensors)
    filled: dict[str, list[Box]] = defaultdict(list)
    for number, stage in enumerate(step.stages):
        boxes = filled[stage.output]
        for position, nest in enumerate(stage.nests):
            try:
                check_nest_numbers(nest, stage, tensors)
                if not nest.update:
                    boxes.append(checked_filling(nest, tensors[stage.output]))
            except PlanError:
                with within(list(nest_titles(step))[number][position]):
                    raise
    for name, boxes in filled.items():
        _check_cover(boxes, name, tensors[name])


def _check_binding(binding: Binding, buffer: Buffer) -> None:
    name, tensor, shape = binding
    if buffer.layout is not None:
        raise PlanError(f"binds {name!r} to {tensor!r}, which is not contiguous")
    is_static = buffer.type.is_static and min(shape, default=0) >= 0
    is_reshape = is_static and len(shape) <= MAX_RANK and prod(shape) == buffer.extent
    if shape != buffer.type.shape and not is_reshape:
        raise PlanError(f"binds {name!r} of shape {shape} to {tensor!r}, which is {buffer.type}")


def _check_cover(boxes: list[Box], name: str, output: Buffer) -> None:
    volume = sum(box.volume for box in boxes)
    if volume != output.type.size:
        raise PlanError(f"writes {volume} elements, but {name!r} has {output.type.size}")
    if len(boxes) == 1 and output.layout is None:  # it is in bounds, and has no address twice
        return
    if not covers_once(boxes, Box(output.type.shape, (output.layout,)) if output.layout and volume else volume):
        raise PlanError(f"Regions overlap, and leave other elements of {name!r} unwritten")
