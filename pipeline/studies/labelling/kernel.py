"""Metropolis and heat bath on an image, sixteen pixels at a time.

Rows are padded to an odd length, so the even indices form one colour of a checkerboard and the odd
indices the other. With each colour stored on its own, the four neighbours of a run of pixels are
four runs of the other colour. Padding has no costs and no weights, and so has no effect. The state
holds its labels as float32.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from pipeline.simd.acceptance import (
    RunningMinimum,
    create_minimum,
    draw_acceptance,
    draw_heat_bath,
    draw_uniform,
    record_energy,
)
from pipeline.simd.floats import FloatVector
from pipeline.simd.generator import Generator, draw_word, load_generator, store_generator
from pipeline.simd.jit import Kernel, inline, jit
from pipeline.simd.vector import Memory, Scalar, Vector, broadcast_element, unrolled

LANE_COUNT = 16


class PixelLayout(NamedTuple):
    """The chains lie end to end in each colour. A run is `width` pixels of one colour."""

    costs: NDArray[np.float32]  #: [run, label, lane], the first colour's runs first
    weights: NDArray[np.float32]  #: [run, neighbour, lane]
    neighbour_offsets: NDArray[np.int64]  #: [colour, neighbour]: index offset in the state
    margin: int  #: padding at each end of the state
    chain_stride: int  #: of one chain in one colour
    pixel_indices: NDArray[
        np.uint32
    ]  #: where those of the first chain are; only for a random order
    truncation: NDArray[np.float32]  #: one number


class LabelStatistics(NamedTuple):
    counts: NDArray[np.uint32]  #: [label, index]; empty if they are not requested
    best_states: NDArray[np.float32]  #: the lowest state that each chain has been measured in
    best_energies: NDArray[np.float64]  #: its energy


def _offset_memory(array: Memory, start: Scalar) -> Memory:
    return Memory(array.builder, array.builder.gep(array.data, [start.value]), 32)


@unrolled
def _load_neighbours(
    state: Memory, index: Scalar, shifts: Memory, weights: Memory, run: Scalar, width: int
) -> list[tuple[Vector, Vector]]:
    return [
        (
            _offset_memory(state, index + shifts[side]).load(0, width),
            weights.load(run * 4 + side, width),
        )
        for side in range(4)
    ]


def _add_pair_costs(
    cost: Vector, label: Vector, neighbours: Any, cap: Vector, power: int
) -> FloatVector:
    energy = FloatVector.from_bits(cost)
    for other, weight in neighbours:
        gap = FloatVector.from_bits(label) - FloatVector.from_bits(other)
        pair = gap * gap if power == 2 else FloatVector.from_bits(gap.to_bits() & 2**31 - 1)
        energy = pair.minimum(FloatVector.from_bits(cap)).fma(FloatVector.from_bits(weight), energy)
    return energy


@unrolled
def _record_label_energy(
    out: Memory,
    costs: Memory,
    first: Scalar,
    label: Scalar,
    neighbours: Any,
    cap: Vector,
    power: int,
    lowest: RunningMinimum,
) -> RunningMinimum:
    cost = costs.load(first + label, len(cap))
    return record_energy(
        out,
        label,
        _add_pair_costs(
            cost, FloatVector.from_integers(cap.like(label)).to_bits(), neighbours, cap, power
        ),
        lowest,
    )


@unrolled
def _store_labels(state: Memory, index: Scalar, labels: Vector) -> None:
    _offset_memory(state, index).store(0, FloatVector.from_integers(labels).to_bits())


def _truncate_to_integers(values: FloatVector) -> Vector:
    return Vector(values.builder, values.builder.fptosi(values.value, values.to_bits().value.type))


def _gather_costs(costs: Memory, first: Scalar, labels: Vector) -> Vector:
    builder, width, gathered = labels.builder, len(labels), labels.value
    wide = labels.widen(64)
    for lane in range(width):
        position = ir.IntType(32)(lane)
        label = Scalar(builder, builder.extract_element(wide.value, position))
        cost = builder.load(_offset_memory(costs, (first + label) * width + lane).data)
        gathered = builder.insert_element(gathered, builder.bitcast(cost, position.type), position)
    return Vector(builder, gathered)


@unrolled
def _step_metropolis(
    state: Memory,
    index: Scalar,
    costs: Memory,
    first: Scalar,
    labels: Scalar,
    neighbours: Any,
    cap: Vector,
    power: int,
    betas: Vector,
    generator: Generator,
) -> tuple[Vector, Generator]:
    """Propose any other label."""
    old = _truncate_to_integers(
        FloatVector.from_bits(_offset_memory(state, index).load(0, len(cap)))
    )
    uniform, generator = draw_uniform(generator, len(cap))
    other = _truncate_to_integers(
        uniform.minimum(1 - 2.0**-24) * FloatVector.from_integers(old.like(labels - 1))
    )
    new = other.compare("<", old).select(other, other + 1)
    before, after = (
        _add_pair_costs(
            _gather_costs(costs, first, each),
            FloatVector.from_integers(each).to_bits(),
            neighbours,
            cap,
            power,
        )
        for each in (old, new)
    )
    moves, generator = draw_acceptance(before - after, betas, generator)
    return moves.select(new, old), generator


@unrolled
def _draw_index(count: Scalar, generator: Generator) -> tuple[Scalar, Generator]:
    random, generator = draw_word(generator)
    first = random.builder.extract_element(random.value, ir.IntType(32)(0))
    return (Scalar(random.builder, first) >> 32) * count >> 32, generator


@inline
def _measure_energies(
    layout: PixelLayout,
    state: Any,
    statistics: LabelStatistics,
    width: int,
    power: int,
    out: NDArray[np.float64],
) -> None:
    """out[(energy, its part from the pixels, its part from the pairs), chain]"""
    half, cap, margin = len(layout.costs) // 2 * width, layout.truncation[0], layout.margin
    for chain in range(out.shape[1]):
        first, pixel_cost, pairs = chain * layout.chain_stride, 0.0, 0.0
        for start in (first, first + half):
            for signed in range(start, start + layout.chain_stride):
                index = np.uintp(signed)
                label = np.uintp(np.int32(state[np.uintp(signed + margin)]))
                pixel_cost += layout.costs[index // np.uintp(width), label, index % np.uintp(width)]
                if len(statistics.counts):
                    statistics.counts[label, index] += 1
        for signed in range(
            first, first + layout.chain_stride
        ):  # every pair has one end of each colour
            index, here, neighbours = np.uintp(signed), signed + margin, 0.0
            for side in range(4):
                gap = abs(
                    state[np.uintp(here)]
                    - state[np.uintp(here + layout.neighbour_offsets[0, side])]
                )
                weight = layout.weights[index // np.uintp(width), side, index % np.uintp(width)]
                neighbours += weight * min(gap * gap if power == 2 else gap, cap)
            pairs += neighbours
        out[0, chain], out[1, chain], out[2, chain] = pixel_cost + pairs, pixel_cost, pairs
        if pixel_cost + pairs < statistics.best_energies[chain]:
            statistics.best_energies[chain] = pixel_cost + pairs
            for start in (first + margin, first + half + margin):
                for signed in range(start, start + layout.chain_stride):
                    statistics.best_states[np.uintp(signed)] = state[np.uintp(signed)]


@cache
def build_label_kernel(metropolis: bool, power: int, width: int) -> Kernel:
    """A width of 1 visits the pixels in a random order."""

    def run_sweeps(
        layout: PixelLayout,
        state: NDArray[np.float32],
        random: NDArray[np.uint64],
        energies: NDArray[np.float32],
        statistics: LabelStatistics,
        betas: NDArray[np.float32],
        out: NDArray[np.float64],
    ) -> None:
        """Sweep once at each beta, and measure into out[sweep] unless that is empty."""
        costs, labels, runs = layout.costs, len(energies), len(layout.costs)
        generator, cap = load_generator(random), broadcast_element(layout.truncation, 0, width)
        visits = len(layout.pixel_indices) * len(statistics.best_energies) if width == 1 else runs
        for sweep in range(len(betas)):
            beta, start, left = (
                broadcast_element(betas, sweep, width),
                0,
                len(layout.pixel_indices),
            )
            for visit in range(visits):
                run = visit
                if width == 1:
                    if not left:
                        start, left = start + layout.chain_stride, len(layout.pixel_indices)
                    pixel, generator = _draw_index(len(layout.pixel_indices), generator)
                    run, left = start + layout.pixel_indices[np.uintp(pixel)], left - 1
                index, first = layout.margin + run * width, run * labels
                shifts = layout.neighbour_offsets[np.uintp(2 * run >= runs)]
                neighbours = _load_neighbours(state, index, shifts, layout.weights, run, width)
                if metropolis:
                    new, generator = _step_metropolis(
                        state, index, costs, first, labels, neighbours, cap, power, beta, generator
                    )
                else:
                    lowest = create_minimum(cap)
                    for label in range(labels):
                        lowest = _record_label_energy(
                            energies, costs, first, label, neighbours, cap, power, lowest
                        )
                    new, generator = draw_heat_bath(energies, lowest, beta, generator)
                _store_labels(state, index, new)
            if len(out):
                _measure_energies(layout, state, statistics, width, power, out[sweep])
        store_generator(random, generator)

    return jit(run_sweeps, variant=f"{metropolis}_{power}_{width}", refcount=False)
