"""Chains of a Boltzmann machine, each with clamps of its own."""

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import create_generator_state
from pipeline.studies.boltzmann.model import BoltzmannParameters
from pipeline.studies.boltzmann.sampling_kernel import (
    LANE_COUNT,
    ChainState,
    KernelParameters,
    accumulate_log_weights,
    anneal_chains,
)

Spins = NDArray[np.int8]
#: Chains × units that are held at once.
_MAX_CHUNK_STATES = 2**22


def build_kernel_parameters(
    machine: BoltzmannParameters, base_log_odds: Floats | float = 0.0
) -> KernelParameters:
    """In single precision. `base_log_odds` are split from the biases and not divided by T."""
    weights = allocate_aligned(machine.weights.shape, np.float32)
    weights[:] = machine.weights
    biases = machine.biases - machine.temperature * base_log_odds
    offsets = np.broadcast_to(base_log_odds, biases.shape).astype(np.float32)
    return KernelParameters(
        machine.connectivity.layout, weights, biases.astype(np.float32), offsets
    )


def create_chains(units: int, clamps: Spins) -> ChainState:
    """A chain for each row of clamps[chain, first units]: +1 is on, -1 off and 0 free."""
    blocks = -(-len(clamps) // LANE_COUNT)
    padded = np.zeros((blocks * LANE_COUNT, units), np.int8)
    padded[:, : clamps.shape[1]] = -1
    padded[: len(clamps), : clamps.shape[1]] = clamps
    lanes = np.ascontiguousarray(padded.reshape(blocks, LANE_COUNT, units).swapaxes(1, 2))
    states = allocate_aligned((blocks, units + LANE_COUNT, LANE_COUNT), np.float32)
    states[:, :units] = lanes > 0
    free = np.packbits(lanes == 0, -1, "little").view(np.uint16).reshape(blocks, units)
    probabilities, energy_decreases = (
        allocate_aligned((units, LANE_COUNT), np.float32),
        allocate_aligned((LANE_COUNT,), np.float32),
    )
    return ChainState(
        states, free, probabilities, energy_decreases, np.zeros(8 * (units // 8 + 1), np.uint64)
    )


def _split_clamps(units: int, clamps: Spins) -> list[Spins]:
    size = LANE_COUNT * max(1, _MAX_CHUNK_STATES // (LANE_COUNT * units))
    return [clamps[first : first + size] for first in range(0, len(clamps), size)]


def draw_states(
    machine: BoltzmannParameters,
    clamps: Spins,
    sweeps: int,
    seed: np.random.SeedSequence,
    random_order: bool = False,
    quench: bool = False,
) -> NDArray[np.bool_]:
    """[chain, unit] after cooling to T for half the sweeps and staying there for the rest.

    `quench` then cools on, into the nearest state that no single unit would leave.
    """
    beta = np.minimum(2 * np.arange(1, sweeps + 1) / sweeps, 1)
    if quench:
        beta = np.append(beta, np.geomspace(1, 1e4, sweeps // 2 + 8))
    parameters, units, random, results = (
        build_kernel_parameters(machine),
        machine.connectivity.unit_count,
        create_generator_state(seed),
        [],
    )
    for chunk in _split_clamps(units, clamps):
        chains = create_chains(units, chunk)
        anneal_chains(parameters, chains, machine.temperature / beta, random_order, random)
        results.append(chains.states[:, :units].swapaxes(1, 2).reshape(-1, units)[: len(chunk)] > 0)
    return np.concatenate(results)


def sample_log_weights(
    machine: BoltzmannParameters,
    clamps: Spins,
    base_log_odds: Floats,
    steps: int,
    seed: np.random.SeedSequence,
) -> Floats:
    """For each chain, on a path from independent units whose log odds are the `base_log_odds`."""
    parameters, random, results = (
        build_kernel_parameters(machine, base_log_odds),
        create_generator_state(seed),
        [],
    )
    for chunk in _split_clamps(machine.connectivity.unit_count, clamps):
        chains = create_chains(machine.connectivity.unit_count, chunk)
        logs = np.zeros((len(chains.states), 2, LANE_COUNT))
        accumulate_log_weights(parameters, chains, 1 / machine.temperature, steps, random, logs)
        results.append(logs[:, 0].ravel()[: len(chunk)])
    return np.concatenate(results)
