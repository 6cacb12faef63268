"""The native code that runs jobs: the caller's entry point, and the loop of a pool thread.

Both work without the GIL. Threads sleep on the interpreter's portable locks, whose functions do not need it. Only the
main thread takes it, now and then in a long run, so that Python can handle signals.

    pool:  whether a caller holds it, the current run or 0, threads inside the run, the process and its main thread,
           then one lock a thread
    run:   job, address of the tensors' bases, seats left for helpers, number of shares, pool, the caller's
           floating-point mode, whether it has been stopped, next ticket, chunks finished, the caller's Python state,
           when it next handles signals, then for each share its next chunk
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from regionc.codegen.llvm.function import VOID, Function
from regionc.codegen.llvm.machine import Machine
from regionc.codegen.llvm.operations import I1, I32, I64
from regionc.codegen.llvm.operations import call as call_intrinsic
from regionc.codegen.llvm.render import KERNEL, POINTER, POLL, POLL_SLOT, RUN_SLOT, word_at
from regionc.runtime.native import system
from regionc.runtime.native.job import CHUNK_WORDS, TASK_WORDS

HELD, CURRENT, INSIDE, PROCESS, THREADS = 0, 8, 16, 24, 32  # a cache line apart
MAIN_THREAD = PROCESS + 1
THREAD_WORDS = 8  # its pool, its lock and its state, on a cache line of their own
LOCK, STATE = 1, 2
CALLED, ASLEEP, WATCHING = 0, 1, 3
SIGNALS_EVERY_MS = 200
"""Taking the GIL from a busy thread may cost 5 ms."""
_SPINS = 3000
"""How long a thread spins for the next job or for another thread: about 0.1 ms, which bridges back-to-back calls."""
_JOB, _BASES, _SEATS, _SHARES, _POOL, _FLOAT_MODE, _STOPPED = range(7)
_NEXT, _FINISHED, _PYTHON_STATE, _SIGNALS_DUE, _CURSORS = 8, 16, 24, 25, 32
_MAX_SHARES, _LINE_WORDS = 32, 8
_UNPOLLED_CHUNKS = 16
"""A job of no more than these is short, or else its kernels poll."""
_ARRAY_DATA = object.__basicsize__
"""In NumPy's stable ABI, an array's data pointer follows the object header."""


def add_runtime(module: ir.Module, machine: Machine) -> None:
    """Define `run` and `serve` in a module."""
    poll = _poll(module, machine, _clock(module, machine))
    drain = _drain(module, machine, poll)
    _run(module, machine, drain, poll)
    _serve(module, machine, drain)


def _clock(module: ir.Module, machine: Machine) -> ir.Function:
    f = Function(module, "milliseconds", ir.FunctionType(I64, []), machine)
    f.b.ret(system.milliseconds(f))
    return f.function


def _poll(module: ir.Module, machine: Machine, clock: ir.Function) -> ir.Function:
    """poll(run): whether the run has been stopped. The main thread first handles signals, if it is time to."""
    f = Function(module, "poll_run", POLL, machine)
    b, (run,) = f.b, f.function.args
    main_thread = f.get(f.follow(run, _POOL), MAIN_THREAD)
    with f.when(system.thread_identity(f), "==", main_thread), f.when(f.observe(run, _STOPPED), "==", 0):
        now, due = b.call(clock, []), f.get(run, _SIGNALS_DUE)
        with f.when(now, ">=", due):
            with f.when(due, "!=", 0):  # the first poll only starts the clock
                _handle_signals(f, run)
            f.put(run, _SIGNALS_DUE, b.add(b.call(clock, []), I64(SIGNALS_EVERY_MS)))
    b.ret(f.holds(f.observe(run, _STOPPED), "!=", 0))
    return f.function


def _handle_signals(f: Function, run: Any) -> None:
    """Stop the run if a handler raises, or if it forks and this is the child, which lacks the other threads."""
    pool = f.follow(run, _POOL)
    process = f.observe(pool, PROCESS)
    f.call_c("PyEval_RestoreThread", VOID, f.get(run, _PYTHON_STATE))
    raised = f.holds(f.call_c("PyErr_CheckSignals", I32), "!=", 0)
    f.call_c("PyEval_SaveThread", I64)
    forked = f.holds(f.observe(pool, PROCESS), "!=", process)
    with f.b.if_then(f.b.or_(raised, f.b.and_(forked, f.holds(f.get(run, _SHARES), ">", 1)))):
        f.atomic("xchg", run, _STOPPED, I64(1))


def _wait_while(f: Function, condition: Callable[[], Any], poll: ir.Function, run: Any) -> None:
    """Wait for other threads. They may need this processor, or the quota that spinning would use up."""
    with f.repeat_while(lambda _: condition()) as turns:
        system.pause(f)
        with f.when(turns, ">", _SPINS):
            f.b.call(poll, [run])
            system.step_aside(f)
        with f.when(turns, ">", 2 * _SPINS):
            system.nap(f)


def _drain(module: ir.Module, machine: Machine, poll: ir.Function) -> ir.Function:
    """drain(run, seat): claim and do chunks until none is left. Each seat has its own scratch in the arena."""
    f = Function(module, "drain", ir.FunctionType(VOID, [POINTER, I64]), machine)
    b, (run, seat) = f.b, f.function.args
    job, bases = f.follow(run, _JOB), f.follow(run, _BASES)
    scratch = b.inttoptr(b.add(b.add(f.get(bases, 1), f.get(job, 2)), b.mul(seat, f.get(job, 3))), POINTER)

    def ticket(_: Any = None) -> Any:
        return f.atomic("add", run, _NEXT, I64(1))

    def is_early() -> Any:
        is_running = f.holds(f.observe(run, _STOPPED), "==", 0)
        return b.and_(is_running, f.holds(f.observe(run, _FINISHED), "<", f.get(phase, 0)))

    with f.loop(ticket(), lambda number: f.holds(number, "<", f.get(job, 0)), ticket) as number:
        phase = word_at(b, f.follow(job, 1), b.mul(number, I64(CHUNK_WORDS)))
        with f.when(seat, "==", 0), f.when(number, ">=", _UNPOLLED_CHUNKS):
            b.call(poll, [run])
        # Tickets are taken in order, so the chunks that this one waits for are all in the hands of running threads.
        _wait_while(f, is_early, poll, run)
        with f.when(f.observe(run, _STOPPED), "!=", 0):
            b.ret_void()
        claimed = _claim(f, run, seat, f.get(phase, 0), f.get(phase, 1))
        chunk = word_at(b, f.follow(job, 1), b.mul(claimed, I64(CHUNK_WORDS)))
        with f.count(f.get(chunk, 2), f.get(chunk, 3), 8 * TASK_WORDS) as address:
            task = b.inttoptr(address, POINTER)
            f.call_address(f.get(task, 0), KERNEL, bases, f.follow(task, 1), f.get(task, 2), f.get(task, 3), scratch)
        f.atomic("add", run, _FINISHED, I64(1))
    b.ret_void()
    return f.function


def _claim(f: Function, run: Any, seat: Any, first: Any, count: Any) -> Any:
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


def _run(module: ir.Module, machine: Machine, drain: ir.Function, poll: ir.Function) -> None:
    """run(call): do a job, and give whether it was stopped. It is called with the GIL.

    `call` is the pool, the job, the helpers to wake, a count, and that many ndarrays.
    """
    f = Function(module, "run", ir.FunctionType(I32, [POINTER]), machine)
    b, (call,) = f.b, f.function.args
    pool, helpers = f.follow(call, 0), f.get(call, 2)
    run = _start(f, call, poll)

    def finish() -> None:
        f.call_c("PyEval_RestoreThread", VOID, f.get(run, _PYTHON_STATE))
        b.ret(b.trunc(f.get(run, _STOPPED), I32))

    # A caller that finds the pool taken works alone.
    with f.when(helpers, ">", 0), f.when(f.atomic("xchg", pool, HELD, I64(1)), "==", 0):
        system.save_float_mode(f, word_at(b, run, _FLOAT_MODE))
        f.atomic("xchg", pool, CURRENT, b.ptrtoint(run, I64))
        with f.count(I64(0), helpers) as k:
            thread = word_at(b, pool, b.add(b.mul(k, I64(THREAD_WORDS)), I64(THREADS)))
            with f.when(f.atomic("xchg", thread, STATE, I64(CALLED)), "==", ASLEEP):
                f.call_c("PyThread_release_lock", VOID, f.get(thread, LOCK))
        b.call(drain, [run, I64(0)])
        f.atomic("xchg", pool, CURRENT, I64(0))
        # The run lives on this stack, so every thread that saw it must have left.
        _wait_while(f, lambda: f.holds(f.observe(pool, INSIDE), "!=", 0), poll, run)
        f.atomic("xchg", pool, HELD, I64(0))
        finish()
    b.call(drain, [run, I64(0)])
    finish()


def _start(f: Function, call: Any, poll: ir.Function) -> Any:
    """Make a run on the stack, and release the GIL."""
    b, helpers, arrays = f.b, f.get(call, 2), f.get(call, 3)
    run = f.words(_CURSORS + _MAX_SHARES * _LINE_WORDS)
    shares = call_intrinsic(b, "llvm.smin.i64", I64, b.add(helpers, I64(1)), I64(_MAX_SHARES))
    with f.count(I64(0), shares) as k:
        f.put(run, b.add(b.mul(k, I64(_LINE_WORDS)), I64(_CURSORS)), I64(0))

    bases = word_at(b, f.words(b.add(arrays, I64(1 - RUN_SLOT))), -RUN_SLOT)
    f.put(bases, RUN_SLOT, b.ptrtoint(run, I64))
    f.put(bases, POLL_SLOT, b.ptrtoint(poll, I64))
    f.put(bases, 0, I64(0))  # slot 0 is for absolute addresses
    with f.count(I64(0), arrays) as k:
        data = b.inttoptr(b.add(f.get(call, b.add(k, I64(4))), I64(_ARRAY_DATA)), POINTER)
        f.put(bases, b.add(k, I64(1)), f.get(data, 0))

    f.put(run, _POOL, f.get(call, 0))
    f.put(run, _JOB, f.get(call, 1))
    f.put(run, _BASES, b.ptrtoint(bases, I64))
    f.put(run, _SEATS, helpers)
    f.put(run, _SHARES, shares)
    for position in _STOPPED, _NEXT, _FINISHED, _SIGNALS_DUE:
        f.put(run, position, I64(0))
    f.put(run, _PYTHON_STATE, f.call_c("PyEval_SaveThread", I64))
    return run


def _serve(module: ir.Module, machine: Machine, drain: ir.Function) -> None:
    """serve(thread): wait to be called, help with the current run if there still is one, and so on for ever."""
    f = Function(module, "serve", ir.FunctionType(VOID, [POINTER]), machine)
    b, (thread,) = f.b, f.function.args
    pool = f.follow(thread, 0)

    def is_watching(turns: Any) -> Any:
        return b.and_(f.holds(turns, "<", _SPINS), f.holds(f.observe(thread, STATE), "==", WATCHING))

    with f.repeat_while(lambda _: I1(1)):
        with f.repeat_while(is_watching):
            system.pause(f)
        # WATCHING & ASLEEP is ASLEEP, and CALLED & ASLEEP is CALLED, so a call at this moment is not lost.
        with f.when(f.atomic("and", thread, STATE, I64(ASLEEP)), "==", WATCHING):
            f.call_c("PyThread_acquire_lock", I32, f.get(thread, LOCK), I32(1))
        f.atomic("xchg", thread, STATE, I64(WATCHING))
        f.atomic("add", pool, INSIDE, I64(1))
        current = f.observe(pool, CURRENT)
        with f.when(current, "!=", 0):
            run = b.inttoptr(current, POINTER)
            # A thread that was called for an earlier run may arrive now, and find no seat.
            seat = f.atomic("sub", run, _SEATS, I64(1))
            with f.when(seat, ">", 0):
                system.adopt_float_mode(f, word_at(b, run, _FLOAT_MODE))
                b.call(drain, [run, seat])
        f.atomic("sub", pool, INSIDE, I64(1))
    b.ret_void()
