"""Vectors of floating-point numbers, for unrolled code.

Every operation here is one that IEEE 754 rounds correctly, so all targets compute the same bits.
"""

from llvmlite import ir

from pipeline.simd.numba_internals import cgutils
from pipeline.simd.vector import Vector

_FLOAT_TYPES = {32: ir.FloatType(), 64: ir.DoubleType()}
#: 2^x on [-½, ½] to a relative 1e-7, highest power first.
_EXP2 = (1.32647272e-3, 9.67151291e-3, 5.55073374e-2, 2.40222421e-1, 6.93146978e-1, 1.0)
#: Adding this to a float32 rounds it to an integer, which is left in the lowest bits.
_ROUNDING_OFFSET = 1.5 * 2**23


class FloatVector:
    """A float vector; memory and calls between unrolled functions carry its `to_bits()`."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, width: int) -> None:
        self.builder, self.value, self.width = builder, value, width

    @classmethod
    def from_bits(cls, bits: Vector) -> FloatVector:
        vector_type = ir.VectorType(_FLOAT_TYPES[bits.bits], len(bits))
        return cls(bits.builder, bits.builder.bitcast(bits.value, vector_type), bits.bits)

    @classmethod
    def from_integers(cls, integers: Vector, signed: bool = True) -> FloatVector:
        """Convert each integer to the nearest float32."""
        convert = integers.builder.sitofp if signed else integers.builder.uitofp
        vector_type = ir.VectorType(_FLOAT_TYPES[32], len(integers))
        return cls(integers.builder, convert(integers.value, vector_type), 32)

    def to_bits(self) -> Vector:
        vector_type = ir.VectorType(ir.IntType(self.width), self.value.type.count)
        return Vector(self.builder, self.builder.bitcast(self.value, vector_type))

    def _wrap_value(self, value: ir.Value) -> FloatVector:
        return FloatVector(self.builder, value, self.width)

    def _coerce_operand(self, other: FloatVector | float) -> ir.Value:
        vector_type = self.value.type
        return (
            other.value
            if isinstance(other, FloatVector)
            else vector_type([other] * vector_type.count)
        )

    def __add__(self, other: FloatVector | float) -> FloatVector:
        return self._wrap_value(self.builder.fadd(self.value, self._coerce_operand(other)))

    def __sub__(self, other: FloatVector | float) -> FloatVector:
        return self._wrap_value(self.builder.fsub(self.value, self._coerce_operand(other)))

    def __mul__(self, other: FloatVector | float) -> FloatVector:
        return self._wrap_value(self.builder.fmul(self.value, self._coerce_operand(other)))

    def __truediv__(self, other: FloatVector | float) -> FloatVector:
        return self._wrap_value(self.builder.fdiv(self.value, self._coerce_operand(other)))

    def __neg__(self) -> FloatVector:
        return self._wrap_value(self.builder.fneg(self.value))

    def compare(self, relation: str, other: FloatVector | float) -> Vector:
        mask = self.builder.fcmp_ordered(relation, self.value, self._coerce_operand(other))
        return Vector(self.builder, mask)

    def where(self, mask: Vector, otherwise: FloatVector | float) -> FloatVector:
        return self._wrap_value(
            self.builder.select(mask.value, self.value, self._coerce_operand(otherwise))
        )

    def maximum(self, lower_bound: FloatVector | float) -> FloatVector:
        return self.where(self.compare(">", lower_bound), lower_bound)

    def minimum(self, upper_bound: FloatVector | float) -> FloatVector:
        return self.where(self.compare("<", upper_bound), upper_bound)

    def fma(self, factor: FloatVector | float, term: FloatVector | float) -> FloatVector:
        """Return self * factor + term, rounded once."""
        vector_type = self.value.type
        name = f"llvm.fma.v{vector_type.count}f{self.width}"
        fused = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(vector_type, [vector_type] * 3), name
        )
        operands = [self.value, self._coerce_operand(factor), self._coerce_operand(term)]
        return self._wrap_value(self.builder.call(fused, operands))

    def exp2(self) -> FloatVector:
        """Return 2^x for float32 x in [-125, 125]; exact at integers."""
        shifted = self + _ROUNDING_OFFSET
        fraction = self - (shifted - _ROUNDING_OFFSET)
        power = fraction.fma(_EXP2[0], _EXP2[1])
        for coefficient in _EXP2[2:]:
            power = power.fma(fraction, coefficient)
        return FloatVector.from_bits(power.to_bits() + (shifted.to_bits() << 23))
