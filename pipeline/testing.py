"""Conformance checks for samplers, against exact enumeration of small Ising models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from pipeline.core.arrays import Floats
from pipeline.exact.enumeration import compute_state_probabilities, enumerate_model_states
from pipeline.models.base import IsingModel
from pipeline.models.couplings import Couplings
from pipeline.models.lattice import build_hypercubic
from pipeline.samplers.base import Measurements, Sampler
from pipeline.samplers.settings import SamplerSettings
from pipeline.statistics.observables import ENERGY, OBSERVABLES

__all__ = ["check_sampler"]

#: Over the few hundred cases of the built-in samplers, about one seed in 1,000 fails by chance.
_SIGNIFICANCE_LEVEL = 1e-6
_DRAW_COUNT, _THINNING, _BLOCK_COUNT = 20_000, 16, 16
_MAX_SITES = 20


def check_sampler(
    sampler: SamplerSettings | type[SamplerSettings],
    model: IsingModel | None = None,
    temperature: float = 3.0,
    field: float = 0.0,
    *,
    draw_count: int = _DRAW_COUNT,
    thinning: int = _THINNING,
) -> None:
    """Check that a sampler is exact, measures its spins correctly and resumes reproducibly.

    State frequencies and the mean energy must agree with exact enumeration. As a control, they
    must also disagree with the exact values at lower temperatures. Seeds are fixed.

    Parameters
    ----------
    sampler : SimpleSampler or subclass of SimpleSampler
        The sampler. A class is instantiated with its default settings.
    model : Couplings, optional
        An Ising model of at most 20 sites. By default three models are checked, at their own
        temperatures and fields: a ferromagnet, the same in a field, and a spin glass with
        per-site fields and a clamped site.
    temperature, field : float
        The conditions at which `model` is sampled.
    draw_count : int
        The number of states to draw, over all chains. More draws detect a smaller bias.
    thinning : int
        The number of sweeps between draws, which are treated as independent. Increase it for a
        sampler that mixes slowly.

    Raises
    ------
    AssertionError
        If a check fails. The message names the check and the model.
    ValueError
        If `model` has more than 20 sites.

    Examples
    --------
    >>> check_sampler(MyMetropolis)  # doctest: +SKIP
    """
    if model is not None and model.site_count > _MAX_SITES:
        raise ValueError(f"model must have at most {_MAX_SITES} sites, got {model.site_count}")
    settings = sampler.model_validate({}) if isinstance(sampler, type) else sampler
    problems = (
        _build_default_problems() if model is None else [("model", model, temperature, field)]
    )
    for label, model, temperature, field in problems:
        ladder = (temperature, 1.3 * temperature, 2 * temperature)
        temperatures = ladder if settings.has_ladder else temperature
        plan = settings.plan_sampler(model, temperatures)
        case = SamplerCase(label, model, temperatures, field, plan.create_sampler)
        case.check_measurements()
        case.check_resumption()
        case.check_distribution(draw_count, thinning)


def _build_default_problems() -> list[tuple[str, IsingModel, float, float]]:
    square, generator = build_hypercubic("square", 2, 3), np.random.default_rng(1)
    upper = np.triu(generator.normal(size=(9, 9)), 1)
    clamped = np.array([0, 0, 0, -1, 0, 0, 0, 0, 0], np.int8)
    glass = Couplings(upper + upper.T, generator.normal(size=9) / 2, clamped=clamped)
    return [
        ("3 × 3 ferromagnet", square, 3.0, 0.0),
        ("3 × 3 ferromagnet in a field", square, 3.5, 0.4),
        ("9-site spin glass", glass, 2.5, -0.3),
    ]


class SamplerCase(NamedTuple):
    """One sampler on one model, with the individual checks of `check_sampler`."""

    label: str
    model: IsingModel
    temperature: float | tuple[float, ...]  #: a tuple for a tempering ladder
    field: float
    create_sampler: Callable[[float, np.random.SeedSequence], Sampler]

    def check_distribution(self, draw_count: int = _DRAW_COUNT, thinning: int = _THINNING) -> None:
        """Compare states and energies with the Boltzmann distribution at every temperature."""
        sampler, model, temperatures = self._start(), self.model, np.atleast_1d(self.temperature)
        self._advance(sampler, max(100, 6 * thinning))
        sampler.end_burn_in()
        is_free = model.get_clamped_spins() == 0
        mean_energies, state_indices = [], []
        for _ in range(max(_BLOCK_COUNT, draw_count * len(temperatures) // sampler.chain_count)):
            mean_energies.append(self._advance(sampler, thinning)[:, ENERGY].mean(0))
            is_up = sampler.get_spins()[:, is_free] > 0
            state_indices.append(is_up @ 2 ** np.arange(is_free.sum()))
        energies = (
            model.compute_energy(enumerate_model_states(model), self.field) / model.site_count
        )
        draws = (
            np.hsplit(np.array(rows), len(temperatures)) for rows in (state_indices, mean_energies)
        )
        for temperature, states, means in zip(temperatures, *draws, strict=True):
            counts = np.bincount(states.ravel(), minlength=len(energies))
            means = means[: len(means) // _BLOCK_COUNT * _BLOCK_COUNT]
            blocks = means.reshape(_BLOCK_COUNT, -1, means.shape[1]).mean(1).ravel()
            exact = compute_state_probabilities(model, temperature, self.field)
            p_value = _compute_pearson_p_value(counts, exact)
            self._require(
                p_value > _SIGNIFICANCE_LEVEL,
                f"states do not follow the Boltzmann distribution at temperature={temperature:g} "
                f"(p = {p_value:.1g}); if the sampler only mixes slowly, increase thinning",
            )
            self._require(
                stats.ttest_1samp(blocks, exact @ energies).pvalue > _SIGNIFICANCE_LEVEL,
                f"mean energy per site at temperature={temperature:g} is {blocks.mean():.5f}, "
                f"expected {exact @ energies:.5f}",
            )
            if temperature == temperatures[0]:
                far, near = (
                    compute_state_probabilities(model, factor * temperature, self.field)
                    for factor in (0.7, 0.96)
                )
                self._require(
                    _compute_pearson_p_value(counts, far) < _SIGNIFICANCE_LEVEL
                    and stats.ttest_1samp(blocks, near @ energies).pvalue < _SIGNIFICANCE_LEVEL,
                    "the control failed: the draws also fit a temperature below "
                    f"{temperature:g}; increase draw_count={draw_count}",
                )

    def check_measurements(self) -> None:
        """Recompute the observables from the spins, also after the spins or the field are set."""
        sampler = self._start()
        for sweep_count in (1, 7, 8, 33):
            self._compare_measurements(sampler, sweep_count)
            sampler.randomize_chains(slice(sampler.chain_count // 2, None))
            states = sampler.get_spins()[-3:]
            sampler.set_spins(states, slice(1, 9, 2))
            actual = sampler.get_spins()[1:9:2]
            self._require(
                np.array_equal(actual, np.resize(states, actual.shape)),
                "get_spins does not return the states passed to set_spins",
            )
        sampler.field = self.field + 0.25 if self.field else 0.0
        self._compare_measurements(sampler, 1)
        clamped = self.model.get_clamped_spins()
        self._require(
            (sampler.get_spins() == clamped)[:, clamped != 0].all(), "a clamped spin has changed"
        )

    def check_resumption(self) -> None:
        """Compare an uninterrupted run with one that is split, saved and restored."""
        uninterrupted = self._start()
        expected = [self._advance(uninterrupted, 40)]
        uninterrupted.end_burn_in()
        expected.append(self._advance(uninterrupted, 60))

        sampler, chunks = self._start(), []
        for sweep_count in (1, 6, 33, None, 17, 3, 40):
            if sweep_count is None:
                sampler.end_burn_in()
                continue
            chunks.append(self._advance(sampler, sweep_count))
            state, sampler = sampler.save(), self._start(seed=sweep_count)
            sampler.restore(state)
        self._require(
            np.array_equal(np.concatenate(chunks), np.concatenate(expected))
            and np.array_equal(sampler.get_spins(), uninterrupted.get_spins()),
            "a saved and restored run differs from an uninterrupted one; "
            "use only the given generator, and keep no other state",
        )
        self._require(
            not np.array_equal(self._advance(self._start(seed=1), 40), expected[0]),
            "different seeds give the same chains",
        )

    def _start(self, seed: int = 0) -> Sampler:
        return self.create_sampler(self.field, np.random.SeedSequence(seed))

    def _advance(self, sampler: Sampler, sweep_count: int) -> Measurements:
        out = np.empty((sweep_count, len(OBSERVABLES), sampler.chain_count))
        temperature = self.temperature
        sampler.advance(
            np.array(temperature) if isinstance(temperature, tuple) else temperature, out
        )
        return out

    def _compare_measurements(self, sampler: Sampler, sweep_count: int) -> None:
        reported, spins = self._advance(sampler, sweep_count)[-1], sampler.get_spins()
        order = np.linalg.norm(spins @ self.model.order_patterns().astype(float).T, axis=1)
        totals = self.model.compute_energy(spins, sampler.field), spins.sum(1), order
        for name, values, total in zip(OBSERVABLES, reported, totals, strict=True):
            error = abs(values - total / self.model.site_count).max()
            self._require(error <= 1e-6, f"reported {name} differs from the spins' by {error:.3g}")

    def _require(self, condition: bool | np.bool_, message: str) -> None:
        if not condition:  # not an assert statement, which python -O removes
            raise AssertionError(f"{self.label}: {message}")


def _compute_pearson_p_value(counts: np.ndarray, probabilities: Floats) -> float:
    """Rare states are pooled into bins that expect about 20 draws."""
    order = np.argsort(probabilities, kind="stable")
    expected = counts.sum() * probabilities[order]
    bins = np.unique(np.maximum(expected.cumsum() // 20, 1), return_inverse=True)[1]
    return float(
        stats.chisquare(np.bincount(bins, counts[order]), np.bincount(bins, expected)).pvalue
    )
