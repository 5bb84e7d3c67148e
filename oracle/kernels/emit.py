"""Writing LLVM IR with Python's operators: values, pointers, variables and loops.

Nothing here runs a computation. `a + b` appends an addition to the function being written, a
Python number takes the type of the other operand, and a scalar is broadcast to a vector.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64, POINTER, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()

_FIELD_TYPES: dict[Any, ir.Type] = {
    ctypes.c_int64: I64,
    ctypes.c_int32: I32,
    ctypes.c_float: F32,
    ctypes.c_double: F64,
    ctypes.c_void_p: POINTER,
}


def vector_type(element: ir.Type, lanes: int) -> ir.Type:
    """A vector of `lanes` elements; 0 lanes stands for a scalar."""
    return ir.VectorType(element, lanes) if lanes else element


def _operator(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Any:
    def apply(self: Value, other: Operand) -> Value:
        a, b = self.code.unify(other, self) if reflected else self.code.unify(self, other)
        return self.code.op(on_floats if a.is_float else on_integers, a, b)

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: Value, other: Operand) -> Value:
        a, b = self.code.unify(self, other)
        return self.code.op("fcmp_ordered" if a.is_float else "icmp_signed", symbol, a, b)

    return apply


class Value:
    """A scalar or a vector. Integers are signed, but for `//`, `%` and `>>`, and `above`."""

    def __init__(self, code: Code, raw: ir.Value) -> None:
        self.code, self.raw = code, raw
        self.lanes: int = raw.type.count if isinstance(raw.type, ir.VectorType) else 0
        self.element: ir.Type = raw.type.element if self.lanes else raw.type
        self.is_float = self.element in (F32, F64)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        return self.code.op("fneg" if self.is_float else "neg", self)

    def __bool__(self) -> bool:
        raise TypeError("a value is only known when the kernel runs: branch with Code.when")

    def above(self, other: Operand) -> Value:
        """Unsigned `>`."""
        return self.code.op("icmp_unsigned", ">", *self.code.unify(self, other))

    def convert(self, instruction: str, element: ir.Type) -> Value:
        """A cast of every lane, such as "fpext" or "bitcast"."""
        if element == self.element:
            return self
        return self.code.op(instruction, self, vector_type(element, self.lanes))


Operand = Value | int | float


class Pointer:
    """An address of `element`s. `p + n` steps over n of them."""

    def __init__(self, address: Value, element: ir.Type) -> None:
        self.code, self.address, self.element = address.code, address, element

    def __add__(self, count: Value | int) -> Pointer:
        index = self.code.value(count).raw
        stepped = self.code.builder.gep(self.address.raw, [index], source_etype=self.element)
        return Pointer(Value(self.code, stepped), self.element)

    def cast(self, element: ir.Type) -> Pointer:
        return Pointer(self.address, element)

    def load(self, lanes: int = 0) -> Value:
        return self.code.op("load", self.address, align=4, typ=vector_type(self.element, lanes))

    def store(self, value: Operand) -> None:
        self.code.op("store", self.code.value(value, self.element), self.address, align=4)


class Variable:
    """A local that loops and branches may assign. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._code, self._type = initial.code, initial.raw.type
        self._slot = self._code.prologue.alloca(self._type)
        self.set(initial)

    def get(self) -> Value:
        return self._code.op("load", self._slot, typ=self._type)

    def set(self, value: Value) -> None:
        self._code.op("store", value, self._slot)


class Code:
    """A function under construction, which returns nothing."""

    def __init__(self, module: ir.Module, name: str, parameters: Sequence[ir.Type]) -> None:
        self.module = module
        function = ir.Function(module, ir.FunctionType(VOID, parameters), name)
        function.attributes.add("nounwind")
        self.prologue = ir.IRBuilder(function.append_basic_block())
        body = function.append_basic_block()
        self.prologue.position_before(self.prologue.branch(body))
        self.builder = ir.IRBuilder(body)
        self.arguments = [Value(self, argument) for argument in function.args]

    def op(self, instruction: str, *operands: Any, **options: Any) -> Value:
        """Appends any instruction that `ir.IRBuilder` has."""
        raw = [operand.raw if isinstance(operand, Value) else operand for operand in operands]
        return Value(self, getattr(self.builder, instruction)(*raw, **options))

    def value(self, operand: Operand, element: ir.Type = I64, lanes: int = 0) -> Value:
        """A number as a constant of type `element`, and any scalar broadcast to `lanes`."""
        if not isinstance(operand, Value):
            number = float(operand) if element in (F32, F64) else operand
            return self.constants([number] * lanes, element) if lanes else Value(self, element(number))
        if operand.lanes or not lanes:
            return operand
        single = self.op("insert_element", ir.VectorType(operand.element, 1)(None), operand, I32(0))
        return self.op("shuffle_vector", single, single, ir.VectorType(I32, lanes)(None))

    def constants(self, numbers: Sequence[float], element: ir.Type = I32) -> Value:
        return Value(self, ir.VectorType(element, len(numbers))([element(number) for number in numbers]))

    def unify(self, *operands: Operand) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        element = values[0].element if values else I64
        lanes = max((value.lanes for value in values), default=0)
        return [self.value(operand, element, lanes) for operand in operands]

    def call(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        """Calls an intrinsic, or a function of the C library."""
        signature = ir.FunctionType(result, [argument.raw.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.op("call", function, [argument.raw for argument in arguments])

    def math(self, name: str, *operands: Operand) -> Value:
        """A lane-by-lane intrinsic, such as "sqrt" or "umax"."""
        values = self.unify(*operands)
        return self.call(f"llvm.{name}.{mangled(values[0].raw.type)}", values[0].raw.type, *values)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        """a * b + c, rounded once where the CPU can."""
        return self.math("fmuladd", a, b, c)

    def min(self, a: Operand, b: Operand) -> Value:
        return self.math("smin", a, b)

    def max(self, a: Operand, b: Operand) -> Value:
        return self.math("smax", a, b)

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        return self.op("select", condition, *self.unify(chosen, otherwise))

    def select_pointer(self, condition: Value, chosen: Pointer, otherwise: Pointer) -> Pointer:
        return Pointer(self.select(condition, chosen.address, otherwise.address), chosen.element)

    def field(self, address: Value, layout: type[ctypes.Structure], name: str) -> Pointer:
        kind = {field[0]: field[1] for field in layout._fields_}[name]
        return (Pointer(address, I8) + getattr(layout, name).offset).cast(_FIELD_TYPES[kind])

    def read_struct(self, address: Value, layout: type[ctypes.Structure]) -> SimpleNamespace:
        names = [field[0] for field in layout._fields_]
        return SimpleNamespace(**{name: self.field(address, layout, name).load() for name in names})

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw, likely)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """`for i in range(start, stop, step)`, with a positive step."""
        counter = Variable(self.value(start))
        with self.loop_on(counter, stop) as index:
            yield index
            counter.set(index + step)

    @contextmanager
    def loop_on(self, counter: Variable, stop: Value | int) -> Iterator[Value]:
        """`while counter < stop`; the body advances the counter."""
        test, body, done = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        index = counter.get()
        self.builder.cbranch((index < stop).raw, body, done)
        self.builder.position_at_end(body)
        yield index
        self.builder.branch(test)
        self.builder.position_at_end(done)

    def finish(self) -> None:
        self.builder.ret_void()


def mangled(kind: ir.Type) -> str:
    """A type as it is spelt in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)
