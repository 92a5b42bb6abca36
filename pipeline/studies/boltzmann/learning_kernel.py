"""A Boltzmann machine learns from co-occurrences with its visible units clamped, and free."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import fill_random
from pipeline.simd.jit import jit
from pipeline.simd.vector import Memory, Scalar, Vector, create_zeros, load, unrolled
from pipeline.studies.boltzmann.sampling_kernel import (
    LANE_COUNT,
    ChainState,
    Float32Array,
    KernelParameters,
    Words,
    broadcast_element,
    broadcast_scalar,
    get_float_bits,
    jit_without_refcount,
    run_sweep,
    scale_to_range,
)

#: A product of centred units varies far less than one unit does, so weights take longer steps.
_CENTRED_GAIN = 16.0
_AVERAGING_ORDER = 6


class Phase(NamedTuple):
    temperatures: NDArray[np.float64]  #: one for each sweep
    measured_sweeps: int  #: the last sweeps, which count towards the co-occurrences
    restarts: bool
    random_order: bool
    uses_probabilities: (
        bool  #: count a hidden unit's probability, which is less noisy than its state
    )


class UpdateRule(NamedTuple):
    batch_size: int
    learning_rate: float
    halving_cycles: float  #: the rate is divided by 1 + cycle / halving
    decay: float
    uses_signs: bool
    off_probability: float  #: the probability that a clamped 1 becomes 0
    on_probability: float
    #: If not empty, each unit's mean in the data, about which the co-occurrences are taken.
    centres: Float32Array


@unrolled
def _add_sample(
    total: Vector, samples: Memory, element: Scalar, coefficients: Memory, index: Scalar
) -> Vector:
    data = samples.builder.bitcast(samples.data, samples.element.as_pointer())
    from_element = Memory(samples.builder, samples.builder.gep(data, [element.value]), 32)
    term = FloatVector.from_bits(from_element.load(0))
    return term.fma(broadcast_element(coefficients, index), FloatVector.from_bits(total)).to_bits()


@unrolled
def _update_weight_vector(
    weights: Memory, present: Memory, index: Scalar, total: Vector, change: tuple[Scalar, ...]
) -> None:
    rate, limit, decay_factor = (broadcast_scalar(each, total) for each in change)
    step = FloatVector.from_bits(total).minimum(limit).maximum(-limit) * rate
    new = FloatVector.from_bits(weights.load(index)).fma(decay_factor, step)
    weights.store(index, new.where(present.load_mask(index), 0.0).to_bits())


@jit_without_refcount
def _collect_samples(
    parameters: KernelParameters,
    chains: ChainState,
    phase: Phase,
    visible: int,
    batch: int,
    random: Words,
    samples: Float32Array,
) -> None:
    """Run a phase, and copy each measured state to a row of `samples`."""
    row = 0
    for block in range(len(chains.states)):
        if phase.restarts:
            run_sweep(parameters, chains, block, 0.0, False, random)
        for number, temperature in enumerate(phase.temperatures):
            run_sweep(parameters, chains, block, 1 / temperature, phase.random_order, random)
            if number >= len(phase.temperatures) - phase.measured_sweeps:
                hidden = chains.probabilities if phase.uses_probabilities else chains.states[block]
                for lane in range(min(LANE_COUNT, batch - block * LANE_COUNT)):
                    for unit in range(visible):
                        samples[row, unit] = chains.states[block, unit, lane]
                    for unit in range(visible, len(parameters.biases)):
                        samples[row, unit] = hidden[unit, lane]
                    row += 1


@jit_without_refcount
def _clamp_patterns(
    chains: ChainState,
    data: NDArray[np.bool_],
    queue: NDArray[np.int64],
    step: UpdateRule,
    cycle: int,
    random: Words,
) -> None:
    """The next patterns of the queue, which is shuffled as it goes round."""
    for chain in range(step.batch_size):
        block, lane, position = (
            chain // LANE_COUNT,
            chain % LANE_COUNT,
            (cycle * step.batch_size + chain) % len(queue),
        )
        fill_random(random, chains.random_words[:8])
        other = position + scale_to_range(len(queue) - position, chains.random_words[0])
        queue[position], queue[other] = queue[other], queue[position]
        pattern = data[queue[position]]
        for unit in range(len(pattern)):
            chains.states[block, unit, lane] = pattern[unit]
        if step.off_probability or step.on_probability:
            fill_random(random, chains.random_words)
            for unit, on in enumerate(pattern):
                is_flipped = (
                    chains.random_words[unit]
                    < (step.off_probability if on else step.on_probability) * 2.0**64
                )
                chains.states[block, unit, lane] = on != is_flipped


@jit_without_refcount
def _update_parameters(
    parameters: KernelParameters,
    present: NDArray[np.uint16],
    samples: Float32Array,
    counts: Float32Array,
    change: tuple[float, float, float],
    weight_gain: float,
    coefficients: Float32Array,
    rows: NDArray[np.int64],
) -> None:
    """w_ij ← decay_factor · w_ij + weight_gain · rate · Σ count · s_i s_j, clipped.

    The sum is clipped to ±limit. Both ends of a connection add the same terms in the same order,
    so the matrix stays symmetric.
    """
    (first_units, _, starts), (rate, limit, decay_factor) = parameters.layout, change
    change_bits = (
        get_float_bits(weight_gain * rate),
        get_float_bits(limit),
        get_float_bits(decay_factor),
    )
    for unit in range(len(first_units)):
        active, total = 0, 0.0
        for row in range(len(samples)):
            coefficients[active], rows[active] = (
                counts[row] * samples[row, unit],
                row * samples.shape[1],
            )
            total += coefficients[active]
            active += samples[row, unit] != 0
        parameters.biases[unit] += rate * max(-limit, min(total, limit))
        for index in range(starts[unit] // LANE_COUNT, starts[unit + 1] // LANE_COUNT):
            column, sums = (
                first_units[unit] + index * LANE_COUNT - starts[unit],
                create_zeros(load(samples, 0)),
            )
            for k in range(active):
                sums = _add_sample(sums, samples, rows[k] + column, coefficients, k)
            _update_weight_vector(parameters.weights, present, index, sums, change_bits)


@jit_without_refcount
def _shift_biases(parameters: KernelParameters, centres: Float32Array, sign: float) -> None:
    """Convert between the biases of the units s and those of s - centres, at equal energy."""
    first_units, lengths, starts = parameters.layout
    for unit in range(len(centres)):
        weights, biases = parameters.weights[starts[unit] :], parameters.biases[first_units[unit] :]
        factor = np.float32(sign) * centres[unit]
        for k in range(lengths[unit]):
            biases[k] += factor * weights[k]


@jit_without_refcount
def _update_average(average: Float32Array, values: Float32Array, cycle: int) -> None:
    """Weighted towards the latest cycles, whatever the length of the run."""
    fraction = np.float32(_AVERAGING_ORDER / (cycle + _AVERAGING_ORDER))
    for index in range(len(average)):
        average[index] += fraction * (values[index] - average[index])


@jit
def run_learning_cycles(
    parameters: KernelParameters,
    averages: tuple[Float32Array, Float32Array],
    present: NDArray[np.uint16],
    chains: tuple[ChainState, ChainState],
    phases: tuple[Phase, Phase],
    step: UpdateRule,
    data: NDArray[np.bool_],
    queue: NDArray[np.int64],
    samples: Float32Array,
    random: Words,
    first: int,
    last: int,
) -> None:
    """Cycles of Δw = ε(p⁺ − p⁻): the clamped phase, the free phase, and the change of weights.

    `averages` follow the weights and the biases, unless they are empty.
    """
    clamped, visible = step.batch_size * phases[0].measured_sweeps, data.shape[1]
    counts, coefficients = np.ones(len(samples), np.float32), np.empty(len(samples), np.float32)
    rows = np.empty(len(samples), np.int64)
    # Whole counts make p⁺ − p⁻ exactly 0 where it should be, which matters for its sign.
    counts[:clamped], counts[clamped:] = phases[1].measured_sweeps, -phases[0].measured_sweeps
    weight_gain = _CENTRED_GAIN if len(step.centres) else 1.0
    for cycle in range(first, last):
        _clamp_patterns(chains[0], data, queue, step, cycle, random)
        _collect_samples(
            parameters, chains[0], phases[0], visible, step.batch_size, random, samples[:clamped]
        )
        _collect_samples(
            parameters, chains[1], phases[1], visible, step.batch_size, random, samples[clamped:]
        )
        rate = step.learning_rate / (1 + cycle / step.halving_cycles)
        decay_factor = 1 / (1 + weight_gain * rate * step.decay)
        plain = (rate / (clamped * phases[1].measured_sweeps), np.inf, decay_factor)
        change = (rate, 1.0, decay_factor) if step.uses_signs else plain
        for row in range(len(samples)):
            for unit in range(len(step.centres)):
                samples[row, unit] -= step.centres[unit]
        _shift_biases(parameters, step.centres, 1.0)
        _update_parameters(
            parameters, present, samples, counts, change, weight_gain, coefficients, rows
        )
        _shift_biases(parameters, step.centres, -1.0)
        _update_average(averages[0], parameters.weights, cycle)
        _update_average(averages[1], parameters.biases, cycle)
