"""The builder that the runtime is written with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from regionc.codegen.llvm.machine import Machine
from regionc.codegen.llvm.operations import I64, call
from regionc.codegen.llvm.render import POINTER, word_at

VOID = ir.VoidType()


class Function:
    """An IR builder with structured loops and tables of 64-bit words."""

    def __init__(self, module: ir.Module, name: str, type: ir.FunctionType, machine: Machine) -> None:
        self.function = ir.Function(module, type, name)
        self.b = ir.IRBuilder(self.function.append_basic_block())
        self.machine = machine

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

    def call_c(self, name: str, result: ir.Type, *args: Any) -> Any:
        """Call a function of the C library or of Python. It is found by name when the code is loaded."""
        return call(self.b, name, result, *args)

    def holds(self, left: Any, op: str, right: Any) -> Any:
        return self.b.icmp_signed(op, left, left.type(right) if isinstance(right, int) else right)

    def when(self, left: Any, op: str, right: Any) -> Any:
        return self.b.if_then(self.holds(left, op, right))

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

    def repeat_while(self, condition: Callable[[Any], Any]) -> Any:
        """A loop that counts its turns."""
        return self.loop(I64(0), condition, lambda turns: self.b.add(turns, I64(1)))
