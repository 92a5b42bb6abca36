"""Heat-bath sweeps of 0/1 units.

A block is sixteen chains side by side, each clamped in its own way. A unit's weights cover one
stretch of the units, so in a restricted machine a sweep in order is the block update of one layer
and then the other.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import (
    Generator,
    draw_word,
    fill_random,
    load_generator,
    store_generator,
)
from pipeline.simd.jit import inline, jit
from pipeline.simd.vector import Memory, Scalar, Vector, create_zeros, load, unrolled

LANE_COUNT = 16
Float32Array = NDArray[np.float32]
Words = NDArray[np.uint64]

#: For kernels that allocate nothing: counting references would take most of a small one's time.
jit_without_refcount = partial(jit, refcount=False)


class WeightLayout(NamedTuple):
    """Unit i has weights to the units from first_units[i] on, at starts[i] of one flat array."""

    first_units: NDArray[np.int64]
    lengths: NDArray[np.int64]
    starts: NDArray[np.int64]  #: multiples of LANE_COUNT, and the end


class KernelParameters(NamedTuple):
    """A unit is on with the probability σ((Σ w s + bias) / T + base_log_odds)."""

    layout: WeightLayout
    weights: Float32Array
    biases: Float32Array
    base_log_odds: Float32Array


class ChainState(NamedTuple):
    states: Float32Array  #: [block, unit, lane], with LANE_COUNT padding units
    free_masks: NDArray[np.uint16]  #: [block, unit]: a bit for each lane that is not clamped
    probabilities: Float32Array  #: [unit, lane], at each unit's latest visit
    energy_decreases: Float32Array  #: [lane]: the energy decrease over the latest sweep
    random_words: Words  #: room for a random number a unit


def broadcast_scalar(bits: Scalar, shape: Vector) -> FloatVector:
    return FloatVector.from_bits(shape.like(bits))


def broadcast_element(values: Memory, index: Scalar) -> FloatVector:
    return FloatVector.from_bits(values.broadcast(index, LANE_COUNT))


@inline
def get_float_bits(value: float) -> Any:
    return np.float32(value).view(np.int32)


@unrolled
def _add_four_terms(
    sums: tuple[Vector, ...], weights: Memory, slot: Scalar, state: Memory, unit: Scalar
) -> tuple[Vector, ...]:
    terms = [
        (broadcast_element(weights, slot + k), FloatVector.from_bits(state.load(unit + k)))
        for k in range(4)
    ]
    return tuple(
        weight.fma(other, FloatVector.from_bits(total)).to_bits()
        for (weight, other), total in zip(terms, sums, strict=True)
    )


@unrolled
def _update_unit(
    sums: tuple[Vector, ...],
    arrays: tuple[Memory, ...],
    unit: Scalar,
    beta: Scalar,
    generator: Generator,
) -> Generator:
    biases, base_log_odds, state, free, probabilities, energy_decreases = arrays
    a, b, c, d = map(FloatVector.from_bits, sums)
    activation = (a + b) + (c + d) + broadcast_element(biases, unit)
    log_odds = activation.fma(
        broadcast_scalar(beta, sums[0]), broadcast_element(base_log_odds, unit)
    )
    against = (log_odds * -math.log2(math.e)).maximum(-60.0).minimum(60.0).exp2()
    one = FloatVector.from_integers(sums[0].like(1))
    probability = one / (against + 1.0)
    random, generator = draw_word(generator)
    uniform = FloatVector.from_integers(random.view(32) >> 9).fma(2.0**-23, 2.0**-24)
    old = FloatVector.from_bits(state.load(unit))
    new = one.where(uniform.compare("<", probability), 0.0).where(free.load_mask(unit), old)
    state.store(unit, new.to_bits())
    probabilities.store(unit, probability.to_bits())
    energy_decreases.store(
        0, (new - old).fma(activation, FloatVector.from_bits(energy_decreases.load(0))).to_bits()
    )
    return generator


@jit_without_refcount
def run_sweep(
    parameters: KernelParameters,
    chains: ChainState,
    block: int,
    beta: float,
    random_order: bool,
    random: Words,
) -> None:
    """As many visits as there are units, at T = 1 / beta. The lanes share their order."""
    (first_units, lengths, starts), state, free = (
        parameters.layout,
        chains.states[block],
        chains.free_masks[block],
    )
    if random_order:
        fill_random(random, chains.random_words)
    chains.energy_decreases[:] = 0
    arrays = (
        parameters.biases,
        parameters.base_log_odds,
        state,
        free,
        chains.probabilities,
        chains.energy_decreases,
    )
    generator, zero = load_generator(random), create_zeros(load(state, 0))
    for visit in range(len(first_units)):
        unit = (
            scale_to_range(len(first_units), chains.random_words[visit]) if random_order else visit
        )
        if free[unit]:
            sums = (zero, zero, zero, zero)
            for k in range(0, lengths[unit], 4):
                sums = _add_four_terms(
                    sums, parameters.weights, starts[unit] + k, state, first_units[unit] + k
                )
            generator = _update_unit(sums, arrays, unit, get_float_bits(beta), generator)
    store_generator(random, generator)


@inline
def scale_to_range(count: int, word: Any) -> int:
    return int(np.int64(word >> np.uint64(32)) * count >> 32)


@jit_without_refcount
def anneal_chains(
    parameters: KernelParameters,
    chains: ChainState,
    temperatures: NDArray[np.float64],
    random_order: bool,
    random: Words,
) -> None:
    """From random states, a sweep at each temperature."""
    for block in range(len(chains.states)):
        run_sweep(parameters, chains, block, 0.0, False, random)
        for temperature in temperatures:
            run_sweep(parameters, chains, block, 1 / temperature, random_order, random)


@jit_without_refcount
def accumulate_log_weights(
    parameters: KernelParameters,
    chains: ChainState,
    beta: float,
    steps: int,
    random: Words,
    logs: NDArray[np.float64],
) -> None:
    """Neal's annealed importance sampling, from beta 0, with the free units off at first.

    logs[block, 0] gathers the log weights, and logs[block, 1] the energy decrease from the start.
    """
    for block in range(len(chains.states)):
        for step in range(steps):
            run_sweep(parameters, chains, block, beta * step / steps, False, random)
            for lane in range(LANE_COUNT):
                logs[block, 1, lane] += chains.energy_decreases[lane]
                logs[block, 0, lane] += logs[block, 1, lane] * beta / steps
