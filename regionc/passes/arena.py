"""Place the intermediates in one block of memory, reusing it by lifetime."""

import attrs

from regionc.ir.arena import offsets_in_arena
from regionc.ir.program import Program
from regionc.passes.options import Options


def place(program: Program, options: Options) -> Program:
    """Tensors are listed by first use, and those that no step uses are dropped.

    With named axes they are only marked, and are placed once the sizes are known.
    """
    interface = dict.fromkeys((*program.inputs, *program.outputs))
    used = interface | dict.fromkeys(name for step in program.steps for name in (*step.reads, *step.writes))
    owners = (name for name in used if name not in interface and name not in program.homes)
    sizes = {name: program.tensors[name].type.nbytes for name in owners if not program.tensors[name].is_constant}
    offsets = dict.fromkeys(sizes, 0) if program.is_named else offsets_in_arena(program, sizes)
    tensors = {name: attrs.evolve(program.tensors[name], arena=offsets.get(name)) for name in used}
    scratch = {name: buffer for name, buffer in program.tensors.items() if buffer.scratch}
    return attrs.evolve(program, tensors=tensors | scratch)
