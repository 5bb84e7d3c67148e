"""Vector operations: shuffles, masked and streaming memory access, and each instruction set's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir

from .emit import I1, I32, VOID, Code, Pointer, Value, mangled
from .isa import LANES


def shuffle(a: Value, b: Value, indices: Sequence[int]) -> Value:
    """Picks lanes from `a` followed by `b`."""
    return a.code.op("shuffle_vector", a, b, a.code.constants(indices))


def lane_numbers(code: Code, lanes: int, period: int = 0) -> Value:
    return code.constants([lane % (period or lanes) for lane in range(lanes)])


def any_lane(mask: Value) -> Value:
    return mask.code.call(f"llvm.vector.reduce.or.{mangled(mask.raw.type)}", I1, mask)


def pairwise_sum(terms: Sequence[Value]) -> Value:
    """Adds as a tree, in which a term meets the fewest roundings."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return pairwise_sum(terms[:half]) + pairwise_sum(terms[half:])


def sum_of_squares(terms: Sequence[Value]) -> Value:
    """As `pairwise_sum`, fusing a square into its addition where it can."""
    if len(terms) == 1:
        return terms[0] * terms[0]
    if len(terms) % 2 or len(terms) == 2:
        return terms[0].code.fma(terms[0], terms[0], sum_of_squares(terms[1:]))
    half = (len(terms) + 2) // 4 * 2
    return sum_of_squares(terms[:half]) + sum_of_squares(terms[half:])


def estimate_inverse_fourth_root(t: Value, isa: str) -> Value:
    """t ** -0.25 to 10 bits or more, for positive, normal t."""
    code = t.code
    if isa == "portable":
        return 1 / code.math("sqrt", code.math("sqrt", t))
    root = _estimate_inverse_root(t, isa)
    return root * _estimate_inverse_root(root, isa)


def _estimate_inverse_root(t: Value, isa: str) -> Value:
    code, half = t.code, t.lanes // 2
    if t.lanes > LANES[isa]:
        low, high = (_estimate_inverse_root(shuffle(t, t, range(at, at + half)), isa) for at in (0, half))
        return shuffle(low, high, range(t.lanes))
    if isa == "avx2":
        return code.call("llvm.x86.avx.rsqrt.ps.256", t.raw.type, t)
    return code.call("llvm.x86.avx512.rsqrt14.ps.512", t.raw.type, t, t, code.value(-1, ir.IntType(16)))


def prefetch(pointer: Pointer) -> None:
    """Asks for a line in the L2 cache. It is only a hint: any address will do, and none is accessed."""
    code = pointer.code
    code.call("llvm.prefetch.p0", VOID, pointer.address, *(code.value(n, I32) for n in (0, 2, 1)))


def store_streaming(pointer: Pointer, value: Value) -> None:
    """Stores an integer or an aligned vector past the caches, which saves reading the line first."""
    code = pointer.code
    store = code.builder.store(value.raw, pointer.address.raw, align=min(64, 4 * value.lanes or 4))
    store.set_metadata("nontemporal", code.module.add_metadata([I32(1)]))


def finish_streaming(code: Code, isa: str) -> None:
    """Makes streaming stores visible to other threads."""
    if isa == "portable":
        code.builder.fence("seq_cst")
    else:
        code.call("llvm.x86.sse.sfence", VOID)


def misalignment(pointer: Pointer, alignment: int) -> Value:
    """How many floats lie between `pointer` and the next multiple of `alignment` bytes."""
    return -pointer.code.op("ptrtoint", pointer.address, ir.IntType(64)) % alignment // 4


@dataclass(frozen=True)
class Step:
    """One vector's place in a sweep. Lanes outside `mask` are not accessed, and load as zero."""

    index: Value
    lanes: int
    mask: Value | None = None

    def load(self, array: Pointer) -> Value:
        code, at = array.code, array + self.index
        if self.mask is None:
            return at.load(self.lanes)
        zeros = code.value(0, array.element, self.lanes)
        name = f"llvm.masked.load.{mangled(zeros.raw.type)}.p0"
        return code.call(name, zeros.raw.type, at.address, code.value(4, I32), self.mask, zeros)

    def store(self, array: Pointer, value: Value) -> None:
        code, at = array.code, array + self.index
        if self.mask is None:
            at.store(value)
        else:
            name = f"llvm.masked.store.{mangled(value.raw.type)}.p0"
            code.call(name, VOID, value, at.address, code.value(4, I32), self.mask)


def sweep(start: Value | int, stop: Value, lanes: int, body: Callable[[Step], None]) -> None:
    """Emits `body` over the elements start..stop: for whole vectors, then for a masked remainder."""
    code = stop.code
    left_over = (stop - start) % lanes
    with code.loop(start, stop - left_over, lanes) as index:
        body(Step(index, lanes))
    with code.when(left_over > 0):
        body(Step(stop - left_over, lanes, lane_numbers(code, lanes) < left_over.convert("trunc", I32)))
