"""Quenched disorder: one realisation of random bonds, vacancies and fields, as `Couplings`.

Each component has a separate random stream, fixed by the seed, the realisation and the size.
So adding fields does not change the bonds, and more dilution removes the same bonds and more.

A stored study rebuilds its realisations from its config, so they must never change. NumPy
guarantees the streams of `SeedSequence`, `PCG64` and `RandomState`, but not those of `Generator`.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.models.base import Spins
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import Lattice

DistributionName = Literal["bimodal", "gaussian"]
_BONDS, _DILUTION, _VACANCIES, _FIELDS = range(4)
#: A lower mean of the bonds leaves no ordered phase in two or three dimensions.
_ORDERING_MEAN = 0.5
#: 2⁶⁴ over the golden ratio. Its multiples modulo 2⁶⁴ are a low-discrepancy sequence.
_WEYL_INCREMENT = 0x9E3779B97F4A7C15
#: The sum of the first 2¹⁶ values of `default_rng(0).standard_normal` when stream 1 was current.
_STREAM_1_CHECKSUM = 159.7373124429


class Disorder(NamedTuple):
    seed: int
    realization: int
    bonds: DistributionName | None = None  #: of a factor on each coupling: ±1, or of unit variance
    mean: float = 0.0  #: of that factor
    dilution: float = 0.0  #: probability that a bond is missing
    vacancies: float = 0.0  #: mean fraction of the sites that are missing
    fields: DistributionName = "gaussian"
    field_strength: float = 0.0
    stream_1: bool = False  #: reproduce the realisations of a study stored with stream 1

    def _create_bit_generator(self, component: int, site_count: int) -> np.random.PCG64:
        key = self.realization, site_count, component
        return np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key))

    def draw_uniform(self, component: int, site_count: int, count: int) -> NDArray[np.float64]:
        bits = self._create_bit_generator(component, site_count).random_raw(count)
        return np.asarray((bits >> np.uint64(11)) * 2.0**-53)

    def draw_factors(
        self,
        component: int,
        site_count: int,
        count: int,
        distribution: DistributionName,
        mean: float = 0.0,
    ) -> NDArray[np.float64]:
        if distribution == "bimodal":
            return np.where(
                self.draw_uniform(component, site_count, count) < (1 - mean) / 2, -1.0, 1.0
            )
        bit_generator = self._create_bit_generator(component, site_count)
        if self.stream_1:
            _verify_stream_1()
            return np.random.Generator(bit_generator).standard_normal(count) + mean
        return np.random.RandomState(bit_generator).standard_normal(count) + mean

    def count_vacancies(self, site_count: int) -> int:
        """`vacancies` × `sites`, rounded up or down at random so that its mean is exact.

        The rounding is stratified over realisations, so the mean of a few is already close.
        """
        expected_count = self.vacancies * site_count
        if self.stream_1:
            return min(round(expected_count), site_count - 1)
        seeds = np.random.SeedSequence(self.seed, spawn_key=(site_count, _VACANCIES))
        state = int(seeds.generate_state(1, np.uint64)[0]) + self.realization * _WEYL_INCREMENT
        round_up = state % 2**64 / 2**64 < expected_count % 1
        return min(math.floor(expected_count) + round_up, site_count - 1)

    def draw_site_fields(self, site_count: int) -> NDArray[np.float64]:
        if not self.field_strength:
            return np.zeros(site_count)
        return self.field_strength * self.draw_factors(_FIELDS, site_count, site_count, self.fields)


@cache
def _verify_stream_1() -> None:
    checksum = np.random.default_rng(0).standard_normal(2**16).sum()
    if not math.isclose(checksum, _STREAM_1_CHECKSUM, rel_tol=1e-9):
        raise InputError(
            f"NumPy {np.__version__} cannot reproduce the Gaussian disorder of a study stored "
            "with stream 1; open it with NumPy 2.5"
        )


@dataclass(frozen=True, eq=False)
class Realization(Couplings):
    """Couplings that were drawn at random, one of many to average over."""

    is_realization: ClassVar[bool] = True


@dataclass(frozen=True, eq=False, kw_only=True)
class DisorderedLattice(Realization):
    """Keeps the order parameter of the pure lattice. Vacancies are not counted as sites."""

    lattice: Lattice
    occupied: NDArray[np.intp] | slice  #: indices of the lattice sites that are not vacant
    is_glassy: bool

    @cached_property
    def graph(self) -> sparse.csr_array:
        return self.matrix

    def get_lattice(self) -> Lattice:
        return self.lattice

    def order_patterns(self) -> Spins:
        return np.ascontiguousarray(self.lattice.order_patterns()[:, self.occupied])

    def build_ordered_states(self, max_count: int) -> Spins:
        if self.is_glassy:
            return np.empty((0, self.site_count), np.int8)
        return np.ascontiguousarray(self.lattice.build_ordered_states(max_count)[:, self.occupied])

    def embed_spins(self, spins: Spins) -> Spins:
        embedded = np.zeros((*spins.shape[:-1], self.lattice.site_count), np.int8)
        embedded[..., self.occupied] = spins
        return embedded

    def get_snapshot(self, spins: Spins) -> NDArray[np.int8]:
        return self.lattice.get_snapshot(self.embed_spins(spins))


@lru_cache(maxsize=8)
def _build_sparsity_pattern(
    lattice: Lattice,
) -> tuple[sparse.csr_array, NDArray[np.intp], NDArray[np.float64]]:
    """Return the sparsity pattern, each bond's indices into it, and the pure couplings.

    A study builds thousands of realisations, and this is the slow part that they share.
    """
    first, second, couplings = lattice.edges()
    site_count = lattice.site_count
    flat = np.concatenate([first * site_count + second, second * site_count + first])
    flat_indices, entries = np.unique(flat, return_inverse=True)
    pattern = sparse.csr_array(
        (np.ones(len(flat_indices)), np.divmod(flat_indices, site_count)), (site_count, site_count)
    )
    return pattern, entries, couplings


def build_disordered_lattice(lattice: Lattice, disorder: Disorder) -> DisorderedLattice:
    """The two halves of a double bond are drawn separately, and add up."""
    pattern, entries, couplings = _build_sparsity_pattern(lattice)
    site_count, bond_count = lattice.site_count, len(couplings)
    if disorder.bonds:
        factors = disorder.draw_factors(
            _BONDS, site_count, bond_count, disorder.bonds, disorder.mean
        )
        couplings = couplings * factors
    if disorder.dilution:
        is_present = disorder.draw_uniform(_DILUTION, site_count, bond_count) >= disorder.dilution
        couplings = couplings * is_present
    values = np.bincount(entries, np.concatenate([couplings, couplings]), pattern.nnz)
    matrix = sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape, copy=True)
    matrix.eliminate_zeros()
    occupied: NDArray[np.intp] | slice = slice(None)
    if disorder.vacancies and (vacancy_count := disorder.count_vacancies(site_count)):
        removal_order = disorder.draw_uniform(_VACANCIES, site_count, site_count).argsort()
        occupied = np.sort(removal_order[vacancy_count:])
        matrix = matrix[occupied][:, occupied]
    return DisorderedLattice(
        matrix,
        disorder.draw_site_fields(site_count)[occupied],
        lattice=lattice,
        occupied=occupied,
        is_glassy=disorder.bonds is not None and disorder.mean < _ORDERING_MEAN,
    )


def build_sherrington_kirkpatrick(
    site_count: int, coupling: float, disorder: Disorder
) -> Realization:
    """Every pair is joined by `coupling` × (a number of unit variance / √N + mean / N)."""
    pair_count, distribution = site_count * (site_count - 1) // 2, disorder.bonds or "gaussian"
    factors = disorder.draw_factors(_BONDS, site_count, pair_count, distribution) / math.sqrt(
        site_count
    )
    lower = np.zeros((site_count, site_count))
    lower[np.tri(site_count, k=-1, dtype=bool)] = coupling * (factors + disorder.mean / site_count)
    return Realization(lower + lower.T, disorder.draw_site_fields(site_count))
