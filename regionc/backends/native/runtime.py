"""The native code that runs jobs: the caller's entry point, and the loop of a pool thread.

Neither touches the interpreter, so the GIL is released throughout. Threads sleep on the interpreter's portable
locks, whose functions need no GIL.

    pool:  whether a caller holds it, the current run or 0, threads inside the run, then one lock a thread
    run:   job, address of the tensors' bases, seats left for helpers, number of shares, next ticket, chunks
           finished, then for each share its next chunk
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from regionc.backends.native.job import CHUNK_WORDS, TASK_WORDS
from regionc.backends.native.machine import Machine
from regionc.backends.native.operations import I32, I64
from regionc.backends.native.operations import call as call_intrinsic
from regionc.backends.native.render import KERNEL, POINTER, word_at

HELD, CURRENT, INSIDE, THREADS = 0, 8, 16, 24  # a cache line apart
THREAD_WORDS = 8  # its pool, its lock and its state, on a cache line of their own
LOCK, STATE = 1, 2
CALLED, ASLEEP, WATCHING = 0, 1, 3
_SPINS = 3000
"""How long a thread watches for the next job before it sleeps: about 0.1 ms, which bridges back-to-back calls."""
_JOB, _BASES, _SEATS, _SHARES, _NEXT, _FINISHED, _CURSORS = 0, 1, 2, 3, 8, 16, 24
_MAX_SHARES, _LINE_WORDS = 32, 8
_ARRAY_DATA = object.__basicsize__
"""In NumPy's stable ABI, an array's data pointer follows the object header."""


class _Function:
    """An IR builder with structured loops and tables of 64-bit words."""

    def __init__(self, module: ir.Module, name: str, arguments: list[ir.Type], machine: Machine) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), name)
        self.b = ir.IRBuilder(self.function.append_basic_block())
        self._machine = machine

    def get(self, table: Any, position: Any) -> Any:
        return self.b.load(word_at(self.b, table, position), typ=I64)

    def follow(self, table: Any, position: Any) -> Any:
        return self.b.inttoptr(self.get(table, position), POINTER)

    def put(self, table: Any, position: Any, value: Any) -> None:
        self.b.store(value, word_at(self.b, table, position))

    def observe(self, table: Any, position: int) -> Any:
        return self.b.load_atomic(word_at(self.b, table, position), "seq_cst", 8, typ=I64)

    def atomic(self, op: str, table: Any, position: Any, value: Any) -> Any:
        """Update a word, and give what it was."""
        return self.b.atomic_rmw(op, word_at(self.b, table, position), value, "seq_cst")

    def words(self, count: Any) -> Any:
        block = self.b.alloca(I64, count)
        block.align = 64
        return self.b.bitcast(block, POINTER)

    def call_address(self, address: Any, type: ir.FunctionType, *args: Any) -> Any:
        return self.b.call(self.b.inttoptr(address, ir.PointerType(type)), args)

    def call_python(self, name: str, *args: Any) -> None:
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        self.call_address(I64(address), ir.FunctionType(ir.VoidType(), [arg.type for arg in args]), *args)

    def when(self, left: Any, op: str, right: int) -> Any:
        return self.b.if_then(self.b.icmp_signed(op, left, I64(right)))

    @contextmanager
    def loop(self, start: Any, keep_going: Callable[[Any], Any], advance: Callable[[Any], Any]) -> Iterator[Any]:
        b = self.b
        before = b.block
        head, body, after = (b.append_basic_block() for _ in range(3))
        b.branch(head)
        b.position_at_end(head)
        counter = b.phi(I64)
        counter.add_incoming(start, before)
        b.cbranch(keep_going(counter), body, after)
        b.position_at_end(body)
        yield counter
        counter.add_incoming(advance(counter), b.block)
        b.branch(head)
        b.position_at_end(after)

    def count(self, start: Any, stop: Any, step: int = 1) -> Any:
        return self.loop(start, lambda i: self.b.icmp_signed("<", i, stop), lambda i: self.b.add(i, I64(step)))

    def spin_while(self, condition: Callable[[Any], Any]) -> None:
        with self.loop(I64(0), condition, lambda turns: self.b.add(turns, I64(1))):
            if self._machine.is_x86:
                pause = ir.FunctionType(ir.VoidType(), [])
                self.b.call(self.b.module.declare_intrinsic("llvm.x86.sse2.pause", fnty=pause), [])


def add_runtime(module: ir.Module, machine: Machine) -> None:
    """Define `run` and `serve` in a module."""
    drain = _drain(module, machine)
    _run(module, machine, drain)
    _serve(module, machine, drain)


def _drain(module: ir.Module, machine: Machine) -> ir.Function:
    """drain(run, seat): claim and do chunks until none is left. Each seat has its own scratch in the arena."""
    f = _Function(module, "drain", [POINTER, I64], machine)
    b, (run, seat) = f.b, f.function.args
    job, bases = f.follow(run, _JOB), f.follow(run, _BASES)
    scratch = b.inttoptr(b.add(b.add(f.get(bases, 1), f.get(job, 2)), b.mul(seat, f.get(job, 3))), POINTER)

    def ticket(_: Any = None) -> Any:
        return f.atomic("add", run, _NEXT, I64(1))

    with f.loop(ticket(), lambda number: b.icmp_signed("<", number, f.get(job, 0)), ticket) as number:
        phase = word_at(b, f.follow(job, 1), b.mul(number, I64(CHUNK_WORDS)))
        # Tickets are taken in order, so the chunks that this one waits for are all in the hands of running threads.
        f.spin_while(lambda _: b.icmp_signed("<", f.observe(run, _FINISHED), f.get(phase, 0)))
        claimed = _claim(f, run, seat, f.get(phase, 0), f.get(phase, 1))
        chunk = word_at(b, f.follow(job, 1), b.mul(claimed, I64(CHUNK_WORDS)))
        with f.count(f.get(chunk, 2), f.get(chunk, 3), 8 * TASK_WORDS) as address:
            task = b.inttoptr(address, POINTER)
            f.call_address(f.get(task, 0), KERNEL, bases, f.follow(task, 1), f.get(task, 2), f.get(task, 3), scratch)
        f.atomic("add", run, _FINISHED, I64(1))
    b.ret_void()
    return f.function


def _claim(f: _Function, run: Any, seat: Any, first: Any, count: Any) -> Any:
    """The next chunk of the seat's own share of a phase, or else of another's. A ticket means that there is one."""
    b, shares = f.b, f.get(run, _SHARES)
    # A cursor counts on from its phase's own start, which is above whatever earlier phases left in it.
    start = b.shl(first, I64(24))
    claimed = []

    def is_used_up(turn: Any) -> Any:
        share = b.urem(turn, shares)
        cursor = b.add(b.mul(share, I64(_LINE_WORDS)), I64(_CURSORS))
        f.atomic("max", run, cursor, start)
        low, high = (b.udiv(b.mul(count, b.add(share, I64(k))), shares) for k in (0, 1))
        claimed.append(b.add(low, b.sub(f.atomic("add", run, cursor, I64(1)), start)))
        return b.icmp_signed(">=", claimed[0], high)

    with f.loop(seat, is_used_up, lambda turn: b.add(turn, I64(1))):
        pass
    return b.add(first, claimed[0])


def _run(module: ir.Module, machine: Machine, drain: ir.Function) -> None:
    """run(call): do a job. `call` is the pool, the job, the helpers to wake, a count, and that many ndarrays."""
    f = _Function(module, "run", [POINTER], machine)
    b, (call,) = f.b, f.function.args
    pool, helpers, arrays = f.follow(call, 0), f.get(call, 2), f.get(call, 3)
    run, bases = f.words(_CURSORS + _MAX_SHARES * _LINE_WORDS), f.words(b.add(arrays, I64(1)))
    shares = call_intrinsic(b, "llvm.smin.i64", I64, b.add(helpers, I64(1)), I64(_MAX_SHARES))
    with f.count(I64(0), shares) as k:
        f.put(run, b.add(b.mul(k, I64(_LINE_WORDS)), I64(_CURSORS)), I64(0))
    f.put(bases, 0, I64(0))  # slot 0 is for absolute addresses
    with f.count(I64(0), arrays) as k:
        data = b.inttoptr(b.add(f.get(call, b.add(k, I64(4))), I64(_ARRAY_DATA)), POINTER)
        f.put(bases, b.add(k, I64(1)), f.get(data, 0))
    for position, value in (
        (_JOB, f.get(call, 1)),
        (_BASES, b.ptrtoint(bases, I64)),
        (_SEATS, helpers),
        (_SHARES, shares),
        (_NEXT, I64(0)),
        (_FINISHED, I64(0)),
    ):
        f.put(run, position, value)

    # A caller that finds the pool taken works alone.
    with f.when(helpers, ">", 0), f.when(f.atomic("xchg", pool, HELD, I64(1)), "==", 0):
        f.atomic("xchg", pool, CURRENT, b.ptrtoint(run, I64))
        with f.count(I64(0), helpers) as k:
            thread = word_at(b, pool, b.add(b.mul(k, I64(THREAD_WORDS)), I64(THREADS)))
            with f.when(f.atomic("xchg", thread, STATE, I64(CALLED)), "==", ASLEEP):
                f.call_python("PyThread_release_lock", f.get(thread, LOCK))
        b.call(drain, [run, I64(0)])
        f.atomic("xchg", pool, CURRENT, I64(0))
        # The run lives on this stack, so every thread that saw it must have left.
        f.spin_while(lambda _: b.icmp_signed("!=", f.observe(pool, INSIDE), I64(0)))
        f.atomic("xchg", pool, HELD, I64(0))
        b.ret_void()
    b.call(drain, [run, I64(0)])
    b.ret_void()


def _serve(module: ir.Module, machine: Machine, drain: ir.Function) -> None:
    """serve(thread): wait to be called, help with the current run if there still is one, and so on for ever."""
    f = _Function(module, "serve", [POINTER], machine)
    b, (thread,) = f.b, f.function.args
    pool = f.follow(thread, 0)

    def is_watching() -> Any:
        return b.icmp_signed("==", f.observe(thread, STATE), I64(WATCHING))

    with f.loop(I64(0), lambda _: ir.IntType(1)(1), lambda same: same):
        f.spin_while(lambda turns: b.and_(b.icmp_signed("<", turns, I64(_SPINS)), is_watching()))
        # WATCHING & ASLEEP is ASLEEP, and CALLED & ASLEEP is CALLED, so a call at this moment is not lost.
        with f.when(f.atomic("and", thread, STATE, I64(ASLEEP)), "==", WATCHING):
            f.call_python("PyThread_acquire_lock", f.get(thread, LOCK), I32(1))
        f.atomic("xchg", thread, STATE, I64(WATCHING))
        f.atomic("add", pool, INSIDE, I64(1))
        run = f.observe(pool, CURRENT)
        with f.when(run, "!=", 0):
            # A thread that was called for an earlier run may arrive now, and find no seat.
            seat = f.atomic("sub", b.inttoptr(run, POINTER), _SEATS, I64(1))
            with f.when(seat, ">", 0):
                b.call(drain, [b.inttoptr(run, POINTER), seat])
        f.atomic("sub", pool, INSIDE, I64(1))
    b.ret_void()
