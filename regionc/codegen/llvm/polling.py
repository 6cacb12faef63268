"""Which of a kernel's loops are long enough to ask now and then whether the run has been interrupted."""

from regionc.codegen.form.kernel import Constant, Loop, Statement, When

POLL_EVERY = 1 << 22
"""In statements: a millisecond of vector arithmetic, or a tenth of a second of calls to the C library."""
_GUESSED_TURNS = 16
"""For a loop whose bounds are computed. It runs over the tiles of a block, or the pixels of a primitive."""


def turns_between_polls(loop: Loop) -> int | None:
    """None for a loop that ends soon enough."""
    turns = max(1, POLL_EVERY // _statements_run(loop.body))
    return turns if turns < _turns(loop) else None


def _statements_run(body: list[Statement]) -> int:
    count = 1
    for statement in body:
        if isinstance(statement, Loop):
            count += _turns(statement) * _statements_run(statement.body)
        elif isinstance(statement, When):
            count += _statements_run(statement.body)
        else:
            count += 1
    return count


def _turns(loop: Loop) -> int:
    if isinstance(loop.start, Constant) and isinstance(loop.stop, Constant):
        return int(loop.stop.values[0]) - int(loop.start.values[0])
    return _GUESSED_TURNS
