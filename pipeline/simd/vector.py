"""LLVM vectors for Numba kernels.

A function marked `@unrolled` is ordinary Python that runs once, while its caller is compiled.
Its arguments are `Vector` and `Memory` proxies whose operators emit instructions, so its loops
and lists vanish and straight-line code remains. LLVM splits a vector into whatever registers the
target has, which is why every target computes the same bits.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from pipeline.simd.numba_internals import cgutils, cpu_target

WORD_BITS = 512
WORD_BYTES = WORD_BITS // 8

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    """The Numba type of `count` integers of `bits` bits each."""

    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        super().__init__(f"Vector{count}x{bits}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: VectorType) -> None:
        super().__init__(
            manager, value_type, ir.VectorType(ir.IntType(value_type.bits), value_type.count)
        )


def _create_operator(instruction: str) -> Callable[[Any, Any], Any]:
    def apply(self: Any, other: Any) -> Any:
        emit = getattr(self.builder, instruction)
        return type(self)(self.builder, emit(self.value, self.like(other).value))

    return apply


class _Value:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    __and__, __or__, __xor__ = map(_create_operator, ("and_", "or_", "xor"))
    __add__, __sub__, __mul__ = map(_create_operator, ("add", "sub", "mul"))
    __lshift__, __rshift__ = map(_create_operator, ("shl", "lshr"))


class Scalar(_Value):
    """An integer that is known only at run time."""

    def like(self, other: Scalar | int) -> Scalar:
        return other if isinstance(other, Scalar) else Scalar(self.builder, _I64(other))


class Vector(_Value):
    """A vector of integers. Operators act elementwise, and broadcast a scalar operand."""

    @property
    def bits(self) -> int:
        return int(self.value.type.element.width)

    def __len__(self) -> int:
        return int(self.value.type.count)

    def _wrap_value(self, value: ir.Value) -> Vector:
        return Vector(self.builder, value)

    def _call_intrinsic(self, name: str, *operands: Vector) -> Vector:
        value_type = self.value.type
        signature = ir.FunctionType(value_type, [value_type] * len(operands))
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{len(self)}i{self.bits}"
        )
        return self._wrap_value(
            self.builder.call(function, [operand.value for operand in operands])
        )

    def like(self, other: Vector | Scalar | int) -> Vector:
        """Broadcast `other` to this vector's type."""
        value_type = self.value.type
        if isinstance(other, Vector):
            return other
        if isinstance(other, Scalar):
            element = self.builder.trunc(other.value, value_type.element)
            first = self.builder.insert_element(ir.Constant(value_type, None), element, _I32(0))
            return self._wrap_value(first).shuffle([0] * len(self))
        return self._wrap_value(ir.Constant(value_type, [other] * len(self)))

    def __invert__(self) -> Vector:
        return self ^ -1

    def __neg__(self) -> Vector:
        return self.like(0) - self

    def rotate(self, bit_count: Scalar | int) -> Vector:
        """Rotate each element left by `bit_count`."""
        return self._call_intrinsic("fshl", self, self, self.like(bit_count))

    def popcount(self) -> Vector:
        return self._call_intrinsic("ctpop", self)

    def view(self, bits: int) -> Vector:
        """Reinterpret the same bits as elements of width `bits`."""
        value_type = ir.VectorType(ir.IntType(bits), len(self) * self.bits // bits)
        return self._wrap_value(self.builder.bitcast(self.value, value_type))

    def widen(self, bits: int, signed: bool = False) -> Vector:
        extend = self.builder.sext if signed else self.builder.zext
        return self._wrap_value(extend(self.value, ir.VectorType(ir.IntType(bits), len(self))))

    def shuffle(self, indices: Sequence[int]) -> Vector:
        order = ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))
        return self._wrap_value(self.builder.shuffle_vector(self.value, self.value, order))

    def compare(self, relation: str, other: Vector | int) -> Vector:
        """Compare elementwise, unsigned, and return a mask of 1-bit elements."""
        return self._wrap_value(
            self.builder.icmp_unsigned(relation, self.value, self.like(other).value)
        )

    def select(self, if_set: Vector, if_clear: Vector) -> Vector:
        """Select elementwise if this is a mask of 1-bit elements, and bitwise otherwise."""
        if self.bits == 1:
            return self._wrap_value(self.builder.select(self.value, if_set.value, if_clear.value))
        return if_clear ^ (self & (if_set ^ if_clear))

    def to_scalar(self) -> Scalar:
        """Reinterpret a vector of 64 bits in total as one integer."""
        return Scalar(self.builder, self.builder.bitcast(self.value, _I64))

    def any(self) -> Scalar:
        flags = self.builder.bitcast(self.compare("!=", 0).value, ir.IntType(len(self)))
        is_nonzero = self.builder.icmp_unsigned("!=", flags, flags.type(0))
        return Scalar(self.builder, self.builder.zext(is_nonzero, _I64))


def concatenate_vectors(vectors: Sequence[Vector]) -> Vector:
    """Concatenate `vectors`: a power of two of them, all of one type."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = concatenate_vectors(vectors[:half]), concatenate_vectors(vectors[half:])
    order = ir.Constant(ir.VectorType(_I32, 2 * len(low)), list(range(2 * len(low))))
    return Vector(low.builder, low.builder.shuffle_vector(low.value, high.value, order))


class Memory:
    """A contiguous integer array, read flat: by element, or by vector with `load` and `store`."""

    def __init__(self, builder: ir.IRBuilder, data: ir.Value, bits: int) -> None:
        self.builder, self.data, self.element = builder, data, ir.IntType(bits)

    def _compute_address(self, index: Scalar | int, value_type: ir.Type) -> ir.Value:
        offset = index.value if isinstance(index, Scalar) else _I64(index)
        return self.builder.gep(self.builder.bitcast(self.data, value_type.as_pointer()), [offset])

    def __getitem__(self, index: Scalar | int) -> Scalar:
        value = self.builder.load(self._compute_address(index, self.element))
        return Scalar(self.builder, self.builder.sext(value, _I64))

    def load(self, index: Scalar | int, count: int | None = None) -> Vector:
        """Load vector number `index` of `count` elements; the default `count` fills a word."""
        value_type = ir.VectorType(self.element, count or WORD_BITS // self.element.width)
        return Vector(
            self.builder, self.builder.load(self._compute_address(index, value_type), align=1)
        )

    def broadcast(self, index: Scalar | int, count: int) -> Vector:
        """Load element `index` into each of `count` lanes."""
        return self.load(index, 1).shuffle([0] * count)

    def load_mask(self, index: Scalar | int) -> Vector:
        """Load element `index` as a lane mask, with one bit per lane."""
        return self.load(index, 1).view(1)

    def store(self, index: Scalar | int, vector: Vector) -> None:
        self.builder.store(vector.value, self._compute_address(index, vector.value.type), align=1)


def unrolled(function: Callable[..., Any]) -> Any:
    """Make `function` callable from kernels. Other unrolled code calls `function.traced`."""

    def trace(context: Any, builder: ir.IRBuilder, value_types: Any, values: Any) -> Any:
        pairs = zip(value_types, values, strict=True)
        return function(
            *(_create_proxy(context, builder, value_type, value) for value_type, value in pairs)
        )

    def typer(_: Any, *value_types: Any) -> Any:
        # The result's type comes from a dry run whose instructions are discarded.
        context = cpu_target.target_context
        parameters = ir.FunctionType(
            ir.VoidType(), [context.get_value_type(value_type) for value_type in value_types]
        )
        scratch = ir.Function(ir.Module(), parameters, "dry_run")
        dry_run_result = trace(
            context, ir.IRBuilder(scratch.append_basic_block()), value_types, scratch.args
        )

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            return _lower_result(context, builder, trace(context, builder, signature.args, values))

        return _infer_type(dry_run_result)(*value_types), emit

    names = ["typing_context", *inspect.signature(function).parameters]
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    typer.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, positional) for name in names]
    )
    typer.__name__ = function.__name__
    compiled = intrinsic(prefer_literal=True)(typer)
    compiled.traced = function
    return compiled


def _create_proxy(context: Any, builder: ir.IRBuilder, value_type: Any, value: ir.Value) -> Any:
    if isinstance(value_type, types.Literal):
        return value_type.literal_value
    if isinstance(value_type, VectorType):
        return Vector(builder, value)
    if isinstance(value_type, types.Array):
        data = context.make_array(value_type)(context, builder, value).data
        return Memory(builder, data, value_type.dtype.bitwidth)
    if isinstance(value_type, types.BaseTuple):
        items = zip(value_type, cgutils.unpack_tuple(builder, value), strict=True)
        return tuple(_create_proxy(context, builder, *item) for item in items)
    return Scalar(builder, context.cast(builder, value, value_type, types.int64))


def _infer_type(result: Any) -> Any:
    if isinstance(result, Vector):
        return VectorType(result.bits, len(result))
    if isinstance(result, tuple | list):
        return types.Tuple([_infer_type(item) for item in result])
    return types.none if result is None else types.int64


def _lower_result(context: Any, builder: ir.IRBuilder, result: Any) -> ir.Value:
    if isinstance(result, tuple | list):
        items = [_lower_result(context, builder, item) for item in result]
        return context.make_tuple(builder, _infer_type(result), items)
    return context.get_dummy_value() if result is None else result.value


@unrolled
def load(array: Memory, index: Scalar) -> Vector:
    return array.load(index)


@unrolled
def load_lanes(array: Memory, index: Scalar, count: int) -> Vector:
    return array.load(index, count)


@unrolled
def broadcast_element(array: Memory, index: Scalar, count: int) -> Vector:
    return array.broadcast(index, count)


@unrolled
def store(array: Memory, index: Scalar, vector: Vector) -> None:
    array.store(index, vector)


@unrolled
def create_zeros(template: Vector) -> Vector:
    return template.like(0)


@unrolled
def has_set_bits(vector: Vector) -> Scalar:
    return vector.any()
