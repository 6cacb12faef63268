"""Kernels of scalars as C functions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from regionc.codegen.c.code import Code
from regionc.codegen.c.expressions import Expressions, type_name
from regionc.codegen.form.kernel import (
    INDEX,
    Address,
    Assign,
    Constant,
    Gather,
    Kernel,
    Load,
    Loop,
    Parameter,
    Prefetch,
    Require,
    Statement,
    Store,
    Stream,
    Var,
    When,
)
from regionc.ir.types import DType


def statements_in(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Loop | When):
            yield from statements_in(statement.body)


def _live(body: list[Statement], prefetches: bool) -> set[Var]:
    """What stores, checks and any prefetches depend on. Compilers warn of the rest."""
    pending: list[Var] = []
    assigned = defaultdict(list)
    for statement in statements_in(body):
        match statement:
            case Store(address, value):
                pending += [address.base, value]
            case Stream(target, source, length):
                pending += [target.base, source.base, length]
            case Prefetch(address) if prefetches:
                pending.append(address.base)
            case Loop(_, start, stop):
                pending += [start, stop]
            case When(condition):
                pending.append(condition)
            case Assign(variable, value):
                assigned[variable].append(value)
            case Require():
                pending.append(statement)
    live = set()
    while pending:
        if (var := pending.pop()) not in live:
            live.add(var)
            pending += [*var.args, *assigned.get(var, ())]
    return live


class Renderer:
    """Writes a kernel's statements. Its pointers are `p0`, `p1` and so on, to bytes."""

    prefetches = False
    """Plain C has no word for one."""

    def __init__(self, code: Code, expressions: Expressions, kernel: Kernel) -> None:
        self.code = code
        self.expressions = expressions
        self.kernel = kernel
        self.values: dict[Var, str] = {}
        self._live = _live(kernel.body, self.prefetches)
        self._counting: set[Var] = set()
        """Values that come from loop counters alone. They are addresses or bounds, and cannot overflow."""
        self._declared = 0

    @cached_property
    def written(self) -> set[int]:
        """The numbers of the pointers that the body stores behind."""
        statements = list(statements_in(self.kernel.body))
        stored = {statement.address.pointer for statement in statements if isinstance(statement, Store)}
        streamed = {statement.target.pointer for statement in statements if isinstance(statement, Stream)}
        return stored | streamed | {var.flag for var in self._live if isinstance(var, Require)}

    @property
    def used(self) -> set[int]:
        """The numbers of the pointers that the body names."""
        used = self.written | {var.pointer for var in self._live if isinstance(var, Load | Gather)}
        if self.prefetches:
            used |= {each.address.pointer for each in statements_in(self.kernel.body) if isinstance(each, Prefetch)}
        return used

    @property
    def parameters(self) -> set[str]:
        """The names of those that the body reads."""
        names = {var.name for var in self._live if isinstance(var, Parameter)}
        return names | {"settings" for var in self._live if var.op == "setting"}

    def pointer_type(self, pointer: int) -> str:
        return "uint8_t *" if pointer in self.written else "const uint8_t *"

    def body(self) -> None:
        self.statements(self.kernel.body)

    def statements(self, body: list[Statement]) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        code, values = self.code, self.values
        match statement:
            case Var() if statement in self._live:
                self.define(statement)
            case Assign(variable, value) if variable in self._live:
                self.assign(variable, value)
            case Store(address, value):
                self.store(address, value)
            case When(condition, body):
                with code.block(f"if ({values[condition]})"):
                    self.statements(body)
            case Loop(counter, start, stop, body):
                i = values[counter] = self.fresh("i")
                self._counting.add(counter)
                with code.block(f"for ({type_name(counter.dtype)} {i} = {values[start]}; {i} < {values[stop]}; {i}++)"):
                    self.statements(body)

    def define(self, var: Var) -> None:
        values = self.values
        match var:
            case Var(op="fence"):  # statements are written in their order
                pass
            case Parameter():
                values[var] = var.name
                self._counting.add(var)
            case Constant():
                values[var] = self.expressions.literal(var.values[0])
            case Var(op="variable"):
                values[var] = self.fresh("v")
                self.code.line(f"{type_name(var.dtype)} {values[var]};")
            case Var(op="setting"):
                values[var] = self.named(var.dtype, f"settings[{values[var.args[0]]}]")
            case Var(op="any"):
                values[var] = values[var.args[0]]
            case Var(op="current"):
                values[var] = self.named(var.dtype, values[var.args[0]])
            case Load():
                values[var] = self.named(var.dtype, self.load(var.address, var.dtype))
            case Require():
                self.raise_flag(var.flag, f"!{values[var.args[0]]}")
            case _:
                varying = [arg for arg in var.args if arg.op != "constant"]
                if varying and self._counting.issuperset(varying):
                    self._counting.add(var)
                args = [values[arg] for arg in var.args]
                values[var] = self.named(var.dtype, self.expressions.operation(var, args, var not in self._counting))

    def assign(self, variable: Var, value: Var) -> None:
        self.code.line(f"{self.values[variable]} = {self.values[value]};")

    def raise_flag(self, flag: int, condition: str) -> None:
        self.code.line(f"if ({condition}) {self.expressions.storer(INDEX)}(p{flag}, 0, 1);")

    def load(self, address: Address, dtype: DType) -> str:
        return f"{self.expressions.loader(dtype)}(p{address.pointer}, {self.position(address)})"

    def store(self, address: Address, value: Var) -> None:
        place = f"p{address.pointer}, {self.position(address)}"
        self.code.line(f"{self.expressions.storer(value.dtype)}({place}, {self.values[value]});")

    def position(self, address: Address) -> str:
        base, offset = self.values[address.base], address.offset
        if offset < 0:
            return f"{base} - {-offset}"
        return f"{base} + {offset}" if offset else base

    def fresh(self, stem: str) -> str:
        self._declared += 1
        return f"{stem}{self._declared}"

    def named(self, dtype: DType, expression: str) -> str:
        name = self.fresh("v")
        self.code.line(f"const {type_name(dtype)} {name} = {expression};")
        return name
