"""The accumulator of outcome counts, for the tests of whole distributions."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.core.records import Arrays
from pipeline.models.base import IsingModel
from pipeline.samplers.accumulators import Accumulator, SpinGetter
from pipeline.samplers.base import Measurements
from pipeline.statistics.observables import ENERGY, MAGNETIZATION

_OCTAVE_COUNT = 48
_MAX_STEPS = 4096
#: With unequal couplings, enumeration keeps energies apart up to this many steps.
_MAX_UNEQUAL_STEPS = 256
#: States are counted after every sweep up to twice this many, then this many times per doubling.
_OBSERVATIONS_PER_OCTAVE = 2**11


class Scale(NamedTuple):
    """Evenly spaced values."""

    minimum: float
    step: float
    size: int

    def find_indices(self, values: Floats) -> NDArray[np.intp]:
        return np.rint((values - self.minimum) / self.step).astype(np.intp).clip(0, self.size - 1)


@lru_cache(maxsize=16)
def build_scales(model: IsingModel) -> dict[str, Scale]:
    """Return the scales of Σs and, if evenly spaced, of the energy without the uniform field."""
    scales = {"magnetization": Scale(-model.site_count, 2, model.site_count + 1)}
    terms = abs(np.append(model.edges()[2], model.fields))
    if len(terms := terms[terms > 0]):
        steps = terms / terms.min()
        max_steps = _MAX_STEPS if steps.max() == 1 else _MAX_UNEQUAL_STEPS
        if steps.sum() <= max_steps and abs(steps - steps.round()).max() < 1e-9:
            min_energy = model.offset - terms.sum()
            scales["energy"] = Scale(min_energy, 2 * terms.min(), round(steps.sum()) + 1)
    return scales


class CountAccumulator(Accumulator):
    """Saves NAME.chains[chain, outcome], and NAME.octaves[k, outcome] for sweeps 2^(k-1) to 2^k.

    `free_sites` lists the sites whose state is counted, numbered as in `exact.enumeration`.
    """

    def __init__(
        self, model: IsingModel, field: float, chain_count: int, free_sites: NDArray[np.intp] | None
    ) -> None:
        self._site_count, self._field, self._free_sites = model.site_count, field, free_sites
        self._scales = build_scales(model)
        sizes = {name: scale.size for name, scale in self._scales.items()}
        if free_sites is not None:
            sizes["states"] = 2 ** len(free_sites)
        self._counts = {
            f"{name}.{suffix}": np.zeros((rows, size), np.int64)
            for name, size in sizes.items()
            for suffix, rows in (("chains", chain_count), ("octaves", _OCTAVE_COUNT))
        }

    def _count_outcomes(self, name: str, outcomes: NDArray[np.intp], sweep_count: int) -> None:
        """Add outcomes[sweep, chain], which follow `sweep_count` earlier sweeps."""
        octaves = np.frexp(np.arange(sweep_count, sweep_count + len(outcomes)))[1][:, None]
        for suffix, rows in (("chains", np.arange(outcomes.shape[1])), ("octaves", octaves)):
            counts = self._counts[f"{name}.{suffix}"]
            np.add.at(counts.ravel(), (rows * counts.shape[1] + outcomes).ravel(), 1)

    def add_measurements(self, values: Measurements, sweep_count: int) -> None:
        magnetization = values[:, MAGNETIZATION] * self._site_count
        energy = values[:, ENERGY] * self._site_count + self._field * magnetization
        for name, scale in self._scales.items():
            outcomes = scale.find_indices(energy if name == "energy" else magnetization)
            self._count_outcomes(name, outcomes, sweep_count)

    def get_next_observation_sweep(self, sweep_count: int) -> int | None:
        stride = 1 << max((sweep_count // _OBSERVATIONS_PER_OCTAVE).bit_length() - 1, 0)
        return None if self._free_sites is None else (sweep_count // stride + 1) * stride

    def observe_state(self, get_spins: SpinGetter, sweep_count: int) -> None:
        is_up = get_spins(None)[:, self._free_sites] > 0
        self._count_outcomes(
            "states", (is_up @ 2 ** np.arange(is_up.shape[1]))[None], sweep_count - 1
        )

    def _get_used_counts(self, sweep_count: int) -> Arrays:
        octave_count = sweep_count.bit_length() + 1
        return {
            name: counts[:octave_count] if name.endswith("octaves") else counts
            for name, counts in self._counts.items()
        }

    def save(self, sweep_count: int) -> Arrays:
        return {name: counts.copy() for name, counts in self._get_used_counts(sweep_count).items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], sweep_count: int) -> None:
        for name, counts in self._get_used_counts(sweep_count).items():
            counts[:] = arrays[name]
