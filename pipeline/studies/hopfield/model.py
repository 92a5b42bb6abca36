"""The weights of a Hopfield network, kept as factors: w_ij = ρ Σ_k f_ik f_jk for i ≠ j."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.core.errors import InputError
from pipeline.models.base import Spins
from pipeline.models.couplings import Couplings
from pipeline.studies.hopfield.kernel import Factors, orthonormalize_patterns

MAX_UNITS = 2**24
#: Units × patterns. Bits are limited by their 32-bit sums, and floats by memory.
MAX_BITS, MAX_FLOATS = 2**31 - 1, 2**27
MAX_PROJECTED_PATTERNS, MAX_DENSE_UNITS = 4096, 20_000


def check_size(units: int, patterns: int, rule: str = "hebb", continuous: bool = False) -> None:
    if units > MAX_UNITS:
        raise InputError(f"{units:,} neurons are too many; a network may have {MAX_UNITS:,}")
    if rule != "hebb" and patterns > MAX_PROJECTED_PATTERNS:
        raise InputError(
            f"the pseudo-inverse rule stores at most {MAX_PROJECTED_PATTERNS:,} patterns"
        )
    max_entries = MAX_BITS if rule == "hebb" and not continuous else MAX_FLOATS
    if units * (patterns + 64) > max_entries:
        raise InputError(
            f"{patterns:,} patterns of {units:,} neurons are too many; with this rule and these "
            f"units, neurons × (patterns + 64) may be {max_entries:,}"
        )


@dataclass(frozen=True, eq=False)
class HopfieldWeights:
    factors: Factors

    @classmethod
    def from_hebb_rule(
        cls, patterns: Spins, scale: float | None = None, biases: ArrayLike = 0.0
    ) -> Self:
        """w_ij = ρ Σ_n x_i x_j from patterns[n, unit], with ρ = 1/N unless `scale` gives it."""
        count, units = patterns.shape
        octets = np.zeros((8 * (count // 64 + 1), units), np.uint8)
        for bit in range(8):
            plane = (patterns[bit::8] > 0).view(np.uint8)
            octets[: len(plane)] |= plane * np.uint8(1 << bit)
        return cls._from_bits(np.ascontiguousarray(octets.T).view(np.uint64), count, scale, biases)

    @classmethod
    def from_random_patterns(cls, units: int, count: int, generator: np.random.Generator) -> Self:
        """Hebb's weights for random patterns."""
        rows = generator.bit_generator.random_raw((units, count // 64 + 1))
        rows[:, -1] &= np.uint64(2 ** (count % 64) - 1)
        return cls._from_bits(rows, count, None, 0.0)

    @classmethod
    def _from_bits(
        cls, rows: NDArray[np.uint64], count: int, scale: float | None, biases: ArrayLike
    ) -> Self:
        units = len(rows)
        scale = 1 / units if scale is None else float(scale)
        diagonal = np.full(units, float(count))
        return cls(
            Factors(rows, count, diagonal, scale, np.full(units, biases, float), 1e-9 * scale)
        )

    @classmethod
    def from_pseudo_inverse(
        cls, patterns: Spins, scale: float | None = None, biases: ArrayLike = 0.0
    ) -> Self:
        """The projector onto the span of the patterns, times `scale` if that is given."""
        floats = patterns.astype(np.float32)
        gram = (floats @ floats.T).astype(np.float64)  # whole numbers, so exact in any order
        basis = np.empty((min(patterns.shape), patterns.shape[1]))
        rank = orthonormalize_patterns(np.array(patterns, np.int8, order="C"), gram, basis)
        return cls._from_floats(basis[:rank].T, 1.0 if scale is None else float(scale), biases)

    @classmethod
    def _from_floats(cls, factors: NDArray[Any], scale: float, biases: ArrayLike) -> Self:
        units, rank = factors.shape
        rows = np.zeros((units, -(-rank // 4) * 4))
        rows[:, :rank] = factors
        diagonal = (rows**2).sum(1)
        return cls(
            Factors(rows, rank, diagonal, scale, np.full(units, biases, float), 1e-9 * scale)
        )

    @property
    def unit_count(self) -> int:
        return len(self.factors.rows)

    @property
    def is_packed(self) -> bool:
        return bool(self.factors.rows.dtype == np.uint64)

    def get_pattern(self, index: int) -> Spins:
        """Of packed weights."""
        octets = self.factors.rows.view(np.uint8)[:, index // 8]
        return np.asarray(2 * (octets >> index % 8 & 1).astype(np.int8) - 1)

    def unpack_factors(self) -> Self:
        """The same weights as floats, which continuous units need."""
        rows, rank, _, scale, biases, _ = self.factors
        if not self.is_packed:
            return self
        bits = np.unpackbits(rows.view(np.uint8), 1, rank, "little")
        return self._from_floats(2 * bits.view(np.int8) - 1, scale, biases)

    def to_couplings(self) -> Couplings:
        """With the dense matrix."""
        if self.unit_count > MAX_DENSE_UNITS:
            raise InputError(
                f"the dense weight matrix is built for at most {MAX_DENSE_UNITS:,} neurons"
            )
        rows = self.unpack_factors().factors.rows
        matrix = self.factors.scale * (rows @ rows.T)
        np.fill_diagonal(matrix, 0)
        return Couplings(matrix, self.factors.biases)


RULES = {
    "hebb": HopfieldWeights.from_hebb_rule,
    "pseudo_inverse": HopfieldWeights.from_pseudo_inverse,
}
