"""Chains of labellings of one image. A small image gets many, so that the lanes are filled."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pipeline.core.errors import InputError
from pipeline.core.records import Arrays
from pipeline.simd.acceptance import compute_scaled_betas
from pipeline.simd.aligned_arrays import allocate_aligned
from pipeline.simd.generator import create_generator_state
from pipeline.studies.labelling.kernel import (
    LANE_COUNT,
    LabelStatistics,
    PixelLayout,
    build_label_kernel,
)
from pipeline.studies.labelling.model import LabelModel, Labels

_RULES = ("metropolis", "heat_bath")
_MAX_CHAINS, _PIXELS_PER_BATCH = 32, 1024


class UpdateRule(NamedTuple):
    """How a sweep is made."""

    metropolis: bool
    random_order: bool

    @classmethod
    def from_name(cls, sampler: str, order: str | None) -> UpdateRule:
        if sampler not in _RULES:
            raise InputError(f"sampler={sampler} cannot label images; choose {' or '.join(_RULES)}")
        if order not in (None, "fixed", "random"):
            raise InputError(f"order={order}: choose fixed or random")
        return cls(sampler == "metropolis", order == "random")

    def estimate_sweep_seconds(self, pixels: int, labels: int) -> float:
        """Rough, for all the chains of a batch."""
        visit = (2 if self.metropolis else 0.5 + labels / 5) * (20 if self.random_order else 1)
        return get_chain_count(pixels) * pixels * visit * 3e-9


def get_chain_count(pixels: int) -> int:
    return min(_MAX_CHAINS, max(1, _PIXELS_PER_BATCH // pixels))


class _Layout:
    """Where the kernel keeps each pixel of each chain."""

    def __init__(self, model: LabelModel, width: int) -> None:
        rows, columns = model.shape
        self.chain_count, stride = get_chain_count(model.pixel_count), columns | 1
        chain_stride = -(-rows * stride // 2)
        half = -(-self.chain_count * chain_stride // width) * width
        flat = np.arange(rows)[:, None] * stride + np.arange(columns)
        first = flat % 2 * half + flat // 2
        self.indices = first + np.arange(self.chain_count)[:, None, None] * chain_stride
        self.slot_count = 2 * half
        run, lane = np.divmod(self.indices, width)

        # Only differences between a pixel's costs matter, and these keep the most digits.
        min_costs = model.costs.min(-1, keepdims=True)
        self.energy_offset = float(min_costs.sum(dtype=np.float64))
        costs = allocate_aligned((self.slot_count // width, model.label_count, width), np.float32)
        for row in range(rows):
            costs[run[:, row], :, lane[:, row]] = model.costs[row] - min_costs[row]
        weights = allocate_aligned((len(costs), 4, width), np.float32)
        sides = [np.s_[:, :, 1:], np.s_[:, :, :-1], np.s_[:, 1:], np.s_[:, :-1]]
        for side, has_one in enumerate(sides):
            weights[run[has_one], side, lane[has_one]] = (
                model.horizontal_weights if side < 2 else model.vertical_weights
            )
        steps = np.array([-1, 1, -stride, stride])
        self.pixel_layout = PixelLayout(
            costs,
            weights,
            np.array([steps // 2 + half, (steps + 1) // 2 - half]),
            -(-stride // LANE_COUNT) * LANE_COUNT,
            chain_stride,
            first.ravel().astype(np.uint32) if width == 1 else np.empty(0, np.uint32),
            np.array([model.truncation], np.float32),
        )


_LAYOUTS: WeakKeyDictionary[LabelModel, dict[int, _Layout]] = WeakKeyDictionary()


class LabelChains:
    """They all begin at `start`, and do not depend on how sweeps are split."""

    def __init__(
        self, model: LabelModel, update: UpdateRule, seed: np.random.SeedSequence, start: Labels
    ) -> None:
        width = 1 if update.random_order else LANE_COUNT
        cached = _LAYOUTS.setdefault(model, {})
        self._layout = layout = cached[width] = cached.get(width) or _Layout(model, width)
        self._kernel = build_label_kernel(update.metropolis, model.power, width)
        self.chain_count, self._generator = layout.chain_count, create_generator_state(seed)
        self._indices = layout.indices + layout.pixel_layout.margin
        self._state = allocate_aligned(
            (layout.slot_count + 2 * layout.pixel_layout.margin,), np.float32
        )
        self._energies = allocate_aligned((model.label_count, width), np.float32)
        self._counts = np.zeros((model.label_count, layout.slot_count), np.uint32)
        self._state[self._indices] = start
        self._best_states, self._best_energies = (
            self._state.copy(),
            np.full(self.chain_count, np.inf),
        )

    def advance(self, temperatures: NDArray[np.float64]) -> None:
        """Sweep once at each temperature."""
        self._run_sweeps(temperatures, self._counts[:0], np.empty((0, 3, self.chain_count)))

    def measure_energies(
        self, temperature: float, sweeps: int, counted: bool
    ) -> NDArray[np.float64]:
        """Sweep, and give [sweep, (energy, its pixels' part, its pairs' part), chain]."""
        out = np.empty((sweeps, 3, self.chain_count))
        self._run_sweeps(np.full(sweeps, temperature), self._counts[: None if counted else 0], out)
        out[:, :2] += self._layout.energy_offset
        return out

    def _run_sweeps(
        self, temperatures: NDArray[Any], counts: NDArray[Any], out: NDArray[Any]
    ) -> None:
        statistics = LabelStatistics(counts, self._best_states, self._best_energies)
        chains = self._state, self._generator, self._energies, statistics
        self._kernel(self._layout.pixel_layout, *chains, compute_scaled_betas(temperatures), out)

    def get_labels(self) -> Labels:
        """[chain, row, column]"""
        return self._state[self._indices].astype(np.uint8)

    def get_best_labels(self) -> Labels:
        """[row, column]: the lowest state that any chain was measured in."""
        return self._best_states[self._indices[self._best_energies.argmin()]].astype(np.uint8)

    def get_counts(self) -> NDArray[np.uint32]:
        """[label, chain, row, column]"""
        return self._counts.take(self._layout.indices, 1)

    def save(self) -> Arrays:
        """All but the counts."""
        return {
            "labels": self._state.astype(np.uint8),
            "best": self._best_states.astype(np.uint8),
            "lowest": self._best_energies.copy(),
            "generator": self._generator.copy(),
        }

    def restore(self, state: Mapping[str, NDArray[Any]], counts: NDArray[Any] | None) -> None:
        self._state[:], self._best_states[:] = state["labels"], state["best"]
        self._best_energies[:], self._generator[:] = state["lowest"], state["generator"]
        if counts is not None:
            self._counts[:, self._layout.indices] = counts
