"""Single flips on any couplings, for 64 chains at once: a site is a word, and a chain is a bit.

Couplings are integers in a common unit, so a site's local field Σ J s + h and the running energy
are exact. A visit computes the local field in each lane, draws the acceptance mask and flips.

On a dense graph where few visits flip, it is cheaper to cache every local field and update the
cache after each flip. Both modes give the same integers, so the kernel switches between them.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import Generator, draw_into, draw_word, load_generator, store_generator
from pipeline.simd.jit import Kernel, inline, jit
from pipeline.simd.numba_internals import trailing_zeros
from pipeline.simd.vector import (
    WORD_BITS,
    Memory,
    Scalar,
    Vector,
    broadcast_element,
    concatenate_vectors,
    load_lanes,
    store,
    unrolled,
)

LANE_COUNT = 64
#: Visits that a byte can count the flips of; their sites take an integer number of random words.
MAX_RUN_LENGTH = 112
#: Rows of `totals`: the energy without the uniform field, Σs, flips, and two temporary sums.
ENERGY, SPIN_SUM, FLIPS, _BIAS_SUM, _FREE_SUM = range(5)
#: `cache_status`: whether only the spins, also the totals, or also the local fields are valid.
SPINS_ONLY, TOTALS_VALID, FIELDS_CACHED = range(3)
#: Rows of `factors`, float32.
_UNIT, _FIELD, _BETA, _DENOMINATOR_OFFSET, _MAX_PROBABILITY, _FIRST_MAX_PROBABILITY = range(6)
_FLOATS_PER_WORD = WORD_BITS // 32


class Network(NamedTuple):
    """Free sites come first, in the order of their visits. Sums in the lanes' type may wrap."""

    starts: NDArray[np.int64]  #: of each free site's edges
    neighbours: NDArray[np.uint32]
    field_increments: NDArray[Any]  #: 2J of each edge, in the lanes' type
    base_fields: NDArray[Any]  #: the local field when all free neighbours are down
    biases: NDArray[np.int64]  #: a site's field plus that of its clamped neighbours
    dense_increments: NDArray[Any]  #: 2J as a padded matrix; empty unless caching can be faster
    patterns: NDArray[np.float64]  #: [order component, site]; empty if the order is |m|
    unit: float
    offset: float


class AcceptanceRule(NamedTuple):
    """A flip has probability max_probability / max(1, denominator_offset + exp(ΔE/T))."""

    denominator_offset: float
    max_probability: float
    first_max_probability: float  #: at the first visit of a sweep
    random_order: bool
    reversal_interval: int


class ChainState(NamedTuple):
    spins: NDArray[np.uint64]
    generator: NDArray[np.uint64]
    cache_status: NDArray[np.int64]  #: the current status, and that required by the next sweep
    totals: NDArray[np.int64]
    local_fields: NDArray[Any]  #: [chain, site], if cached
    # Scratch
    column: NDArray[Any]
    factors: NDArray[np.float32]
    site_draws: NDArray[np.uint32]
    sums: NDArray[np.float64]
    random_words: NDArray[np.int64]


@unrolled
def _add_edge(
    local_field: Vector, spins: Memory, other: Scalar, increments: Memory, edge: Scalar
) -> Vector:
    incremented = local_field + increments.broadcast(edge, LANE_COUNT)
    return spins.load_mask(other).select(incremented, local_field)


@inline
def _compute_local_field(network: Network, spins: NDArray[np.uint64], site: int) -> Any:
    local_field = broadcast_element(network.base_fields, site, LANE_COUNT)
    for edge in range(network.starts[np.uintp(site)], network.starts[np.uintp(site + 1)]):
        local_field = _add_edge(
            local_field, spins, network.neighbours[np.uintp(edge)], network.field_increments, edge
        )
    return local_field


@unrolled
def _create_change_counters(column: Memory, site_draws: Memory) -> tuple[Vector, ...]:
    """Half the changes of energy and Σs in a run of visits, and its flips."""
    zero, zero_bytes = column.load(0, LANE_COUNT).like(0), site_draws.load(0).like(0).view(8)
    return zero.widen(min(64, 2 * zero.bits)), zero_bytes, zero_bytes


@unrolled
def _update_site(
    spins: Memory,
    site: Scalar,
    local_field: Vector,
    factors: Memory,
    probability_row: Scalar,
    changes: tuple[Vector, ...],
    generator: Generator,
) -> tuple[Generator, tuple[Vector, ...], Scalar]:
    """Flip the accepted lanes; return the generator, the changes and the mask of flips."""

    def load_factor(row: Scalar | int, chunk: int = 0) -> FloatVector:
        first = row * (LANE_COUNT // _FLOATS_PER_WORD)
        return FloatVector.from_bits(factors.load(first + chunk))

    up, accepted = spins.load_mask(site), []
    for chunk in range(LANE_COUNT // _FLOATS_PER_WORD):
        lanes = range(chunk * _FLOATS_PER_WORD, (chunk + 1) * _FLOATS_PER_WORD)
        random, generator = draw_word(generator)
        uniform = FloatVector.from_integers(random.view(32) | 1, signed=False)
        total_field = FloatVector.from_integers(local_field.shuffle(lanes)).fma(
            load_factor(_UNIT), load_factor(_FIELD)
        )
        exponent = total_field * load_factor(_BETA, chunk)
        log_odds = exponent.where(up.shuffle(lanes), -exponent).minimum(64.0).maximum(-64.0)
        denominator = (log_odds.exp2() + load_factor(_DENOMINATOR_OFFSET)).maximum(1.0)
        accepted.append((uniform * denominator).compare("<", load_factor(probability_row)))
    flips = concatenate_vectors(accepted)
    spins.store(site, (up ^ flips).view(64))
    energy, spin_sum, count = changes
    half_delta_energy = up.select(local_field, -local_field).widen(energy.bits, signed=True)
    energy = flips.select(energy + half_delta_energy, energy)
    spin_sum = flips.select(spin_sum + up.select(spin_sum.like(-1), spin_sum.like(1)), spin_sum)
    return generator, (energy, spin_sum, flips.select(count + 1, count)), flips.to_scalar()


@unrolled
def _add_changes(totals: Memory, changes: tuple[Vector, ...]) -> None:
    energy, spin_sum, flips = (change.widen(64, signed=True) for change in changes)
    for row, change in ((ENERGY, energy << 1), (SPIN_SUM, spin_sum << 1), (FLIPS, flips)):
        totals.store(row, totals.load(row, LANE_COUNT) + change)


@unrolled
def _add_times_spin(totals: Memory, row: int, spins: Memory, site: Scalar, term: Any) -> None:
    total = totals.load(row, LANE_COUNT)
    term = term.widen(64, signed=True) if isinstance(term, Vector) else total.like(term)
    totals.store(row, total + spins.load_mask(site).select(term, -term))


@unrolled
def _add_to_pattern(total: Vector, spins: Memory, site: Scalar, pattern: Memory) -> Vector:
    previous = FloatVector.from_bits(total)
    incremented = previous + FloatVector.from_bits(pattern.broadcast(site, LANE_COUNT))
    return incremented.where(spins.load_mask(site), previous).to_bits()


@unrolled
def _add_row(local_fields: Memory, row: Memory, word: Scalar, sign: int) -> None:
    local_field, increment = local_fields.load(word), row.load(word)
    local_fields.store(word, local_field + increment if sign > 0 else local_field - increment)


@inline
def _recompute_totals(network: Network, chains: ChainState, status: int) -> None:
    """Recompute from the spins everything that is valid at `status`."""
    spins, totals = chains.spins, chains.totals
    totals[:FLIPS] = 0
    for site in range(len(network.biases)):
        local_field = _compute_local_field(network, spins, site)
        _add_times_spin(totals, ENERGY, spins, site, local_field)
        _add_times_spin(totals, ENERGY, spins, site, network.biases[site])
        if status == FIELDS_CACHED:
            store(chains.column, 0, local_field)
            for lane in range(LANE_COUNT):
                chains.local_fields[lane, site] = chains.column[lane]
    for site in range(len(spins)):
        _add_times_spin(totals, SPIN_SUM, spins, site, 1)
    for lane in range(LANE_COUNT):
        totals[ENERGY, lane] = -totals[ENERGY, lane] >> 1
    chains.cache_status[0] = status


@inline
def _update_local_fields(
    network: Network, chains: ChainState, site: int, flipped: int, word_count: int
) -> None:
    row, up = network.dense_increments[site], np.int64(chains.spins[site])
    while flipped:
        lane = trailing_zeros(flipped)
        flipped &= flipped - 1
        local_fields = chains.local_fields[lane]
        if up >> lane & 1:
            for word in range(word_count):
                _add_row(local_fields, row, word, 1)
        else:
            for word in range(word_count):
                _add_row(local_fields, row, word, -1)


@inline
def _reverse_chains(network: Network, chains: ChainState, field: float, temperatures: Any) -> None:
    """Reverse all free spins of a chain by the heat-bath rule."""
    spins, totals, free_count = chains.spins, chains.totals, len(network.biases)
    totals[_BIAS_SUM:] = 0
    for site in range(free_count):
        _add_times_spin(totals, _BIAS_SUM, spins, site, network.biases[site])
        _add_times_spin(totals, _FREE_SUM, spins, site, 1)
    reversal_mask = np.uint64(0)
    for lane in range(LANE_COUNT):
        delta_energy = 2 * (
            totals[_BIAS_SUM, lane] * network.unit + totals[_FREE_SUM, lane] * field
        )
        temperature = temperatures[lane if len(temperatures) > 1 else 0]
        denominator = np.exp(delta_energy / temperature) if delta_energy else 1.0
        if ((chains.random_words[lane] & 2**53 - 1) + 0.5) * (1 + denominator) < 2.0**53:
            reversal_mask |= np.uint64(1) << np.uint64(lane)
            totals[ENERGY, lane] += 2 * totals[_BIAS_SUM, lane]
            totals[SPIN_SUM, lane] -= 2 * totals[_FREE_SUM, lane]
            for site in range(free_count if chains.cache_status[0] == FIELDS_CACHED else 0):
                chains.local_fields[lane, site] = (
                    2 * network.biases[site] - chains.local_fields[lane, site]
                )
    for site in range(free_count):
        spins[site] ^= reversal_mask


@inline
def _measure_observables(
    network: Network, chains: ChainState, field: float, out: NDArray[np.float64]
) -> None:
    totals, sums, per_site = chains.totals, chains.sums, 1 / len(chains.spins)
    for lane in range(LANE_COUNT):
        energy = totals[ENERGY, lane] * network.unit - field * totals[SPIN_SUM, lane]
        out[0, lane] = (network.offset + energy) * per_site
        out[1, lane] = totals[SPIN_SUM, lane] * per_site
        out[2, lane] = abs(totals[SPIN_SUM, lane]) * per_site
    for component in range(len(network.patterns)):
        pattern, pattern_sum = network.patterns[component], 0.0
        sums[:] = 0.0
        up_sums = load_lanes(sums, 0, LANE_COUNT)
        for site in range(len(pattern)):
            up_sums = _add_to_pattern(up_sums, chains.spins, site, pattern)
            pattern_sum += pattern[site]
        store(sums, 0, up_sums)
        for lane in range(LANE_COUNT):
            previous_norm = out[2, lane] if component else 0.0
            out[2, lane] = np.sqrt(
                previous_norm**2 + ((2 * sums[lane] - pattern_sum) * per_site) ** 2
            )


@inline
def _write_factors(
    factors: NDArray[np.float32], rule: AcceptanceRule, unit: float, field: float, temperatures: Any
) -> None:
    scale = max(unit, abs(field) * 2.0**-60)  # keeps any energy within the range of a float32
    factors[_UNIT, :_FLOATS_PER_WORD] = unit / scale
    factors[_FIELD, :_FLOATS_PER_WORD] = field / scale
    factors[_DENOMINATOR_OFFSET, :_FLOATS_PER_WORD] = rule.denominator_offset
    factors[_MAX_PROBABILITY, :_FLOATS_PER_WORD] = rule.max_probability * 2.0**32
    factors[_FIRST_MAX_PROBABILITY, :_FLOATS_PER_WORD] = rule.first_max_probability * 2.0**32
    for lane in range(LANE_COUNT):
        temperature = temperatures[lane if len(temperatures) > 1 else 0]
        factors[_BETA, lane] = min(2 / np.log(2.0) * scale / temperature, 2.0**120)


@cache
def build_lane_kernel(bits: int) -> Kernel:
    """Build the kernel for local fields that fit in integers of this width."""

    def run_sweeps(
        network: Network,
        chains: ChainState,
        rule: AcceptanceRule,
        field: float,
        temperatures: NDArray[np.float64],
        first_sweep: int,
        out: NDArray[np.float64],
    ) -> None:
        """Run one sweep per row of out[sweep, observable, chain]."""
        spins, site_draws = chains.spins, chains.site_draws
        column, factors = chains.column, chains.factors
        free_count, word_count = (
            len(network.biases),
            network.dense_increments.shape[1] * bits // WORD_BITS,
        )
        generator, flips = load_generator(chains.generator), 0
        chains.totals[FLIPS] = 0
        _write_factors(factors, rule, network.unit, field, temperatures)
        cache_mode = max(chains.cache_status[1], TOTALS_VALID)
        for sweep in range(len(out)):
            if chains.cache_status[0] < cache_mode:
                _recompute_totals(network, chains, cache_mode)
            chains.cache_status[0] = cache_mode
            for first in range(0, free_count, MAX_RUN_LENGTH):
                visit_count = min(MAX_RUN_LENGTH, free_count - first)
                for word in range(-(-visit_count // _FLOATS_PER_WORD) if rule.random_order else 0):
                    generator = draw_into(site_draws.view(np.uint64), word, generator)
                changes = _create_change_counters(column, site_draws)
                for visit in range(visit_count):
                    site = first + visit
                    probability_row = _MAX_PROBABILITY if site else _FIRST_MAX_PROBABILITY
                    if rule.random_order:
                        site = int(np.int64(site_draws[np.uintp(visit)])) * free_count >> 32
                    if cache_mode == FIELDS_CACHED:
                        for lane in range(LANE_COUNT):
                            column[lane] = chains.local_fields[lane, np.uintp(site)]
                        local_field = load_lanes(column, 0, LANE_COUNT)
                    else:
                        local_field = _compute_local_field(network, spins, site)
                    generator, changes, flipped = _update_site(
                        spins, site, local_field, factors, probability_row, changes, generator
                    )
                    if cache_mode == FIELDS_CACHED:
                        _update_local_fields(network, chains, site, flipped, word_count)
                _add_changes(chains.totals, changes)
            if rule.reversal_interval and (first_sweep + sweep) % rule.reversal_interval == 0:
                for word in range(LANE_COUNT // 8):
                    generator = draw_into(chains.random_words, word, generator)
                _reverse_chains(network, chains, field, temperatures)
            _measure_observables(network, chains, field, out[sweep])
            if word_count:  # estimated costs in cycles, with hysteresis
                previous_flips, flips = flips, chains.totals[FLIPS].sum()
                recompute_cost = len(network.field_increments) * max(1.2, bits / 14)
                cached_cost = 150 * free_count + (flips - previous_flips) * (1.5 * word_count + 20)
                margin = 1.0 if cache_mode == FIELDS_CACHED else 1.15
                cache_mode = (
                    FIELDS_CACHED if cached_cost * margin < recompute_cost else TOTALS_VALID
                )
        chains.cache_status[1] = cache_mode
        store_generator(chains.generator, generator)

    # Nothing is allocated, and counting references to the row views would cost more than a visit.
    return jit(run_sweeps, variant=str(bits), refcount=False)
