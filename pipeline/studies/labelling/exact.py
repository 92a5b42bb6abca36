"""Reference solutions: the minimum cut, α-expansion and enumeration."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.exact.enumeration import (
    compute_boltzmann_weights,
    enumerate_labellings,
    is_enumerable,
)
from pipeline.studies.labelling.min_cut import find_minimum_cut
from pipeline.studies.labelling.model import LabelModel, Labels

_CHUNK_STATES = 2**15


def _enumerate_energies(model: LabelModel) -> tuple[Labels, Floats]:
    states = enumerate_labellings(model.pixel_count, model.label_count).reshape(-1, *model.shape)
    starts = range(0, len(states), _CHUNK_STATES)
    return states, np.concatenate(
        [model.compute_energy(states[i : i + _CHUNK_STATES]) for i in starts]
    )


def compute_exact_marginals(model: LabelModel, temperature: float) -> tuple[Floats, float]:
    """[row, column, label] and the mean energy, of a model that is enumerable."""
    states, energies = _enumerate_energies(model)
    probabilities = compute_boltzmann_weights(energies, max(temperature, 1e-200))
    pixels = states.reshape(len(states), -1).T
    marginals = [np.bincount(pixel, probabilities, model.label_count) for pixel in pixels]
    return np.reshape(marginals, model.costs.shape), float((probabilities * energies).sum())


def find_minimum(model: LabelModel) -> Labels | None:
    """A labelling of the lowest energy, if there are two labels or few pixels."""
    if model.label_count == 2:
        return _find_expansion_move(model, np.zeros(model.shape, np.uint8), 1)
    if is_enumerable(model.pixel_count, model.label_count):
        states, energies = _enumerate_energies(model)
        return states[energies.argmin()].copy()
    return None


def run_alpha_expansion(model: LabelModel, cycles: int | None = None) -> Labels:
    """Expand each label in turn, until none lowers the energy or after `cycles` passes."""
    labels = np.zeros(model.shape, np.uint8)
    energy, idle = model.compute_energy(labels), 0
    for move in itertools.count():
        if idle == model.label_count or move // model.label_count == cycles:
            break
        moved = _find_expansion_move(model, labels, move % model.label_count)
        idle += 1
        if (moved != labels).any() and (lowered := model.compute_energy(moved)) < energy:
            labels, energy, idle = moved, lowered, 1
    return labels


def _find_expansion_move(model: LabelModel, labels: Labels, label: int) -> Labels:
    """The lowest labelling in which every pixel keeps its label or takes this one.

    With y = 1 for a pixel that takes it, a pair costs A + (C - A) y + (0 - C) y' + (B + C - A)
    (1 - y) y'; half of the last term is reversed, which reduces the required flow. A cut
    needs B + C ≥ A. Where a quadratic cost breaks that, B and C are raised, which can miss an
    improvement but never raises the energy.
    """
    pairs, current = model.compute_pair_costs(), labels.astype(np.intp)
    pair_costs = pairs[abs(np.arange(model.label_count) - label)][current]
    supply = np.zeros((model.shape[0] + 2, model.shape[1]))
    capacities = np.zeros((*supply.shape, 4))
    gain, sides = supply[1:-1], capacities[1:-1]
    gain += np.take_along_axis(model.costs, current[..., None], -1)[..., 0]
    gain -= model.costs[..., label]
    ends: Any = (
        (model.horizontal_weights, np.s_[:, :-1], np.s_[:, 1:]),
        (model.vertical_weights, np.s_[:-1], np.s_[1:]),
    )
    for axis, (weights, one, other) in enumerate(ends):
        current_costs, difference = (
            pairs[abs(current[one] - current[other])],
            pair_costs[one] - pair_costs[other],
        )
        gain[one] += weights * (current_costs + difference) / 2
        gain[other] += weights * (current_costs - difference) / 2
        link = weights * np.maximum(pair_costs[one] + pair_costs[other] - current_costs, 0) / 2
        sides[one][..., 2 * axis + 1] = sides[other][..., 2 * axis] = link
    trees: NDArray[np.int8] = find_minimum_cut(supply.ravel(), capacities.ravel(), model.shape[1])
    return np.where(trees.reshape(supply.shape)[1:-1] > 0, np.uint8(label), labels)
