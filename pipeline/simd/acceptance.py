"""Drawing a label in each lane, by the Metropolis rule or from the energies of all labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.bernoulli import PROPOSAL_PROBABILITY
from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import Generator, draw_word
from pipeline.simd.jit import inline
from pipeline.simd.vector import Memory, Scalar, Vector, create_zeros, unrolled

#: The minimum energy so far in each lane, and its label.
RunningMinimum = tuple[Vector, Vector]

_MAX_BETA = 2.0**120
_MIN_EXPONENT = -60.0  # 2^-60 is below every uniform variate, and is not subnormal (slow)


def compute_scaled_betas(temperatures: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return 1/(T ln 2), kept finite so that a zero energy difference stays zero at T = 0."""
    return np.asarray(1 / np.maximum(temperatures * np.log(2), 1 / _MAX_BETA), np.float32)


def draw_uniform(generator: Generator, width: int) -> tuple[FloatVector, Generator]:
    """Draw from (0, 1] in up to 16 lanes; the resolution is finest near 0, for rare moves."""
    random, generator = draw_word(generator)
    odd_integers = random.view(32).shuffle(range(width)) | 1
    return FloatVector.from_integers(odd_integers, signed=False) * 2.0**-32, generator


def _compute_boltzmann_factor(energy_decrease: FloatVector, scaled_betas: Vector) -> FloatVector:
    exponent = energy_decrease * FloatVector.from_bits(scaled_betas)
    return exponent.maximum(_MIN_EXPONENT).minimum(0.0).exp2()


def draw_acceptance(
    energy_decrease: FloatVector, scaled_betas: Vector, generator: Generator
) -> tuple[Vector, Generator]:
    """Apply the Metropolis rule, rejecting 1 proposal in 16 so that ties cannot cycle."""
    uniform, generator = draw_uniform(generator, len(scaled_betas))
    scaled = uniform * (1 / PROPOSAL_PROBABILITY)
    return scaled.compare("<", _compute_boltzmann_factor(energy_decrease, scaled_betas)), generator


@unrolled
def create_minimum(template: Vector) -> RunningMinimum:
    return template.like(0x7F800000), template.like(0)  # infinity


def record_energy(
    energies: Memory, label: Scalar, energy: FloatVector, minimum: RunningMinimum
) -> RunningMinimum:
    """Store one label's energies for `draw_heat_bath`."""
    energies.store(label, energy.to_bits())
    is_lower = energy.compare("<", FloatVector.from_bits(minimum[0]))
    min_energy = energy.minimum(FloatVector.from_bits(minimum[0])).to_bits()
    return min_energy, is_lower.select(minimum[1].like(label), minimum[1])


@unrolled
def _accumulate_weight(
    table: Memory, label: Scalar, total: Vector, minimum: RunningMinimum, scaled_betas: Vector
) -> Any:
    energy = FloatVector.from_bits(table.load(label, len(total)))
    weight = _compute_boltzmann_factor(FloatVector.from_bits(minimum[0]) - energy, scaled_betas)
    new_total = FloatVector.from_bits(total) + weight
    total = minimum[1].compare("==", total.like(label)).select(total, new_total.to_bits())
    table.store(label, total)
    return total


@unrolled
def _draw_threshold(total: Vector, generator: Generator) -> tuple[Vector, Generator]:
    uniform, generator = draw_uniform(generator, len(total))
    return (uniform * (FloatVector.from_bits(total) + 1.0)).to_bits(), generator


@unrolled
def _select_if_reached(chosen: Vector, table: Memory, label: Scalar, threshold: Vector) -> Vector:
    cumulative = FloatVector.from_bits(table.load(label, len(threshold)))
    reached = cumulative.compare(">=", FloatVector.from_bits(threshold))
    return reached.select(chosen.like(label), chosen)


@inline
def draw_heat_bath(
    energies: NDArray[np.float32], minimum: Any, scaled_betas: Any, generator: Generator
) -> tuple[Any, Generator]:
    """Draw integer labels from energies[label, lane], which is overwritten.

    The label of minimum energy is left out of the cumulative sum and takes the remainder, so that
    small probabilities are not lost in rounding.
    """
    total, chosen = create_zeros(scaled_betas), minimum[1]
    for label in range(len(energies)):
        total = _accumulate_weight(energies, label, total, minimum, scaled_betas)
    threshold, generator = _draw_threshold(total, generator)
    for label in range(len(energies) - 1, -1, -1):
        chosen = _select_if_reached(chosen, energies, label, threshold)
    return chosen, generator
