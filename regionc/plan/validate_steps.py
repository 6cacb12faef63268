"""The validator's checks within one step: dtypes, bounds and cover."""

from collections.abc import Sequence
from math import prod

from regionc.errors import PlanError, ShapeError, within
from regionc.externs.algorithm import ALGORITHMS
from regionc.externs.models import check_call
from regionc.ir.ceilings import MAX_SCRATCH_BYTES, MAX_TERMS
from regionc.ir.formula import BOOL, INT64, REDUCTIONS, UFUNCS, Term, is_arithmetic, result_dtype
from regionc.ir.program import Buffer, Program
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, Nest, ScatterStep, Step
from regionc.ir.types import MAX_BYTES, MAX_RANK, DType
from regionc.regions.box import Affine, Box
from regionc.regions.cover import covers_once
from regionc.regions.region import box_of


def check_step(program: Program, step: Step) -> None:
    """The tensors that the step names exist."""
    if isinstance(step, KernelStep | CallStep):
        _check_bindings(program, step)
        if isinstance(step, KernelStep):
            _check_kernel(program, step)
        else:
            check_call(step)
        return
    output = program.tensors[step.output]
    if not output.type.is_static:
        raise PlanError(f"only a call step can write {step.output!r}, whose shape depends on data")
    boxes = [box_of(region) for region in step.regions]
    for number, (region, box) in enumerate(zip(step.regions, boxes, strict=True)):
        with within(f"Region {number}"):
            origin = program.tensors[region.origin]
            if origin.type.dtype != output.type.dtype:
                raise PlanError(f"copies {origin.type.dtype} to {output.type.dtype}; expected one dtype")
            _check_loops(box)
            _check_bounds(box.bounds(1), f"reads {region.origin!r}", origin)
            _check_destination(box, step.output, output)
    if isinstance(step, ComputeStep):
        boxes += _check_compute(program, step)
    elif isinstance(step, ScatterStep):
        _check_scatter(program, step)
    _check_cover(boxes, step.output, output)


def _check_loops(box: Box) -> None:
    if len(box.counts) > MAX_RANK:
        raise PlanError(f"has {len(box.counts)} loops; the limit is {MAX_RANK}")
    if any(count < 1 for count in box.counts) or box.volume > MAX_BYTES:
        raise PlanError(f"expected sizes and counts of at least 1, and at most 2**60 points, got {box.counts}")
    if any(len(form.strides) != len(box.counts) for form in box.affines):
        raise PlanError(f"expected a stride for each of its {len(box.counts)} loops")


def _check_bounds(bounds: tuple[int, int], access: str, buffer: Buffer) -> None:
    low, high = bounds
    if low < 0 or high >= buffer.extent:
        raise PlanError(f"{access} at {low} to {high}, but it has {buffer.extent} elements")


def _check_destination(box: Box, name: str, output: Buffer) -> None:
    _check_bounds(box.bounds(0), f"writes {name!r}", output)
    if not box.is_nested():
        raise PlanError("each destination stride must exceed the reach of the smaller ones")


def _check_cover(boxes: list[Box], name: str, output: Buffer) -> None:
    volume = sum(box.volume for box in boxes)
    if volume != output.extent:
        raise PlanError(f"writes {volume} elements, but {name!r} has {output.extent}")
    if not covers_once(boxes, output.extent):
        raise PlanError(f"Regions overlap, and leave other elements of {name!r} unwritten")


def _check_compute(program: Program, step: ComputeStep) -> list[Box]:
    """Gives the boxes that the nests and the last stage write."""
    if sum(program.tensors[name].type.nbytes for name in step.scratch) > MAX_SCRATCH_BYTES:
        raise PlanError(f"its scratch is above the limit of {MAX_SCRATCH_BYTES} bytes")
    boxes = _check_nests(program, step.nests, step.output, None, set())
    ready: set[str] = set()
    for number, stage in enumerate(step.stages):
        with within(f"stage {number}"):
            written = _check_nests(program, stage.nests, stage.output, step.tiles, ready)
            if number < len(step.stages) - 1:
                ready.add(stage.output)
                _check_cover(written, stage.output, program.tensors[stage.output])
            elif stage.output != step.output or not written:
                raise PlanError(f"the last stage must write {step.output!r}")
            else:
                boxes += written
    return boxes


def _check_nests(program: Program, nests: Sequence[Nest], name: str, tiles: int | None, ready: set[str]) -> list[Box]:
    """`ready` is the scratch that earlier stages have written. For scratch, the result is one tile's boxes."""
    output = program.tensors.get(name)
    if output is None:
        raise PlanError(f"{name!r} is not among the plan's tensors")
    boxes = []
    for number, nest in enumerate(nests):
        with within(f"nest {number}"):
            _check_loops(nest.box)
            counts = nest.box.counts
            if not 0 <= nest.tiled <= len(counts) - nest.reduced or (tiles is None and nest.tiled):
                raise PlanError(f"cannot have {nest.tiled} tiled axes")
            if tiles is not None and prod(counts[: nest.tiled]) != tiles:
                raise PlanError(f"its tiled axes {counts[: nest.tiled]} do not count {tiles} tiles")
            if _check_formula(program, nest, ready) != output.type.dtype:
                raise PlanError(f"its last term is not {output.type.dtype}, as {name!r} is")
            box = nest.written
            if output.scratch:
                _check_untiled(nest, box.affines[0])
                box = Box.from_axes(box.offsets, box.axes[nest.tiled :])
            _check_destination(box, name, output)
            boxes.append(box)
    return boxes


def _check_untiled(nest: Nest, form: Affine) -> None:
    if any(form.strides[: nest.tiled]):
        raise PlanError("an address in scratch must be the same in every tile")


def _check_formula(program: Program, nest: Nest, ready: set[str]) -> DType:
    terms = nest.formula.terms
    if not 0 < len(terms) <= MAX_TERMS:
        raise PlanError(f"expected 1 to {MAX_TERMS} terms, got {len(terms)}")
    first_reduced = len(nest.box.counts) - nest.reduced
    varies: list[bool] = []  # along the reduced axes
    reduced: list[bool] = []
    for number, term in enumerate(terms):
        with within(f"term {number} ({term.op})"):
            if not all(0 <= arg < number for arg in term.args):
                raise PlanError(f"its arguments {list(term.args)} must be earlier terms")
            operands = [terms[arg] for arg in term.args]
            if term.op == "read":
                _check_read(program, nest, term, operands, ready)
            elif not _is_well_typed(term, [operand.dtype for operand in operands]):
                raise PlanError(f"cannot give {term.dtype} from ({', '.join(str(o.dtype) for o in operands)})")
            if term.op in REDUCTIONS and reduced[term.args[0]]:
                raise PlanError("reduces the result of another reduction")
            moves = term.op == "read" and any(nest.box.affines[term.attr.form].strides[first_reduced:])
            varies.append(term.op not in REDUCTIONS and (moves or any(varies[arg] for arg in term.args)))
            reduced.append(term.op in REDUCTIONS or any(reduced[arg] for arg in term.args))
    if varies[-1]:
        raise PlanError("its last term varies along the reduced axes")
    return terms[-1].dtype


def _check_read(program: Program, nest: Nest, term: Term, indices: list[Term], ready: set[str]) -> None:
    name, form, digits = term.attr
    origin = program.tensors[name]
    if origin.type.dtype != term.dtype:
        raise PlanError(f"reads {name!r} as {term.dtype}, but it is {origin.type.dtype}")
    if origin.scratch:
        if name not in ready:
            raise PlanError(f"reads {name!r} before a stage writes it")
        _check_untiled(nest, nest.box.affines[form])
    if any(index.op != "index" for index in indices) or any(min(d.divisor, d.extent) < 1 for d in digits):
        raise PlanError("expected each digit to be of an index term, with a divisor and an extent of at least 1")
    low, high = nest.box.bounds(form)
    below, above = Affine(0, tuple(digit.stride for digit in digits)).bounds([digit.extent for digit in digits])
    _check_bounds((low + below, high + above), f"reads {name!r}", origin)


def _is_well_typed(term: Term, operands: list[DType]) -> bool:
    if term.op == "where":
        return operands == [BOOL, term.dtype, term.dtype]
    if not all(map(is_arithmetic, [term.dtype, *operands])):
        return False
    if term.op == "constant":
        return not operands and len(term.attr) == term.dtype.itemsize
    if term.op in UFUNCS:
        return bool(operands) and (dtype := result_dtype(term.op, operands)) is not None and dtype == term.dtype
    if len(operands) != 1:
        return False
    if term.op == "index":
        return operands[0].kind in "iu" and term.dtype == INT64 and term.attr.extent >= 1
    return term.op == "cast" or (term.op in REDUCTIONS and operands[0] == term.dtype)


def _check_scatter(program: Program, step: ScatterStep) -> None:
    output, rows, updates = (program.tensors[name] for name in (step.output, step.rows, step.updates))
    if rows.layout is not None or updates.layout is not None:
        raise PlanError("its rows and updates must be contiguous")
    if rows.type.dtype != INT64 or updates.type.dtype != output.type.dtype:
        raise PlanError(f"expected int64 rows and {output.type.dtype} updates, got {rows.type} and {updates.type}")
    if not 0 < step.width <= output.extent or output.extent % step.width or rows.extent * step.width != updates.extent:
        raise PlanError(f"rows of {step.width} do not fit {output.type}, {rows.type} and {updates.type}")
    if step.reduction != "none" and not (step.reduction in REDUCTIONS and is_arithmetic(output.type.dtype)):
        raise PlanError(f"cannot reduce {output.type.dtype} by {step.reduction!r}")


def _check_kernel(program: Program, step: KernelStep) -> None:
    if step.algorithm not in ALGORITHMS:
        raise PlanError(f"unknown algorithm {step.algorithm!r}; if a later regionc wrote the plan, upgrade")
    try:
        operands, results = (
            [program.tensors[t].type.with_shape(shape) for _, t, shape in side] for side in (step.inputs, step.outputs)
        )
        expected = list(ALGORITHMS[step.algorithm].types(operands, step.parameters))
    except ShapeError as error:
        raise PlanError(f"{step.algorithm}: {error}") from None
    if results != expected:
        raise PlanError(f"{step.algorithm} gives {', '.join(map(str, expected))}, got {', '.join(map(str, results))}")


def _check_bindings(program: Program, step: KernelStep | CallStep) -> None:
    for side in (step.inputs, step.outputs):
        if len({binding.name for binding in side}) < len(side):
            raise PlanError("binds a name of the model twice")
        for name, tensor, shape in side:
            buffer = program.tensors[tensor]
            if buffer.layout is not None:
                raise PlanError(f"binds {name!r} to {tensor!r}, which is not contiguous")
            reshaped = buffer.type.is_static and min(shape, default=0) >= 0 and len(shape) <= MAX_RANK
            if shape != buffer.type.shape and not (reshaped and Box(shape, ()).volume == buffer.extent):
                raise PlanError(f"binds {name!r} of shape {shape} to {tensor!r}, which is {buffer.type}")
