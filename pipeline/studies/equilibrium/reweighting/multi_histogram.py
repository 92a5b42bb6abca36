"""Multi-histogram reweighting (Ferrenberg and Swendsen), with a linearized jackknife.

Runs r at inverse temperatures β_r give n_r measurements, c(E) of them in all at energy E. Then
g(E) = c(E) / Σ_r n_r exp(f_r - β_r E), where exp(-f_r) = Σ_E g(E) exp(-β_r E).
A measurement counts as 1/(2τ). A bin stands as two energies that have its first three moments.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfit

from pipeline.core.arrays import Floats
from pipeline.statistics.jackknife import compute_replicate_error
from pipeline.studies.equilibrium.reweighting.histogram import COUNT, D2, D3, D, Histogram, M

#: The fraction of probability, and the independent samples, that neighbours must have in common.
MIN_OVERLAP, MIN_SHARED_SAMPLES = 0.05, 30
#: A run speaks for infinite temperature if β σ(E) is below this.
_MAX_BETA_SIGMA = 1.2
_MAX_NEWTON_STEPS = 100
#: A bin's variance, in squared widths, below which rounding decides.
_MIN_BIN_VARIANCE = 1e-8
#: Δβ times the spread of energies within a bin, up to which two energies can stand for it.
_MAX_BIN_SPREAD = 1.0


class HistogramRun(NamedTuple):
    temperature: float
    tau: float
    histograms: Sequence[Histogram]  #: one for each group

    @property
    def effective_sample_size(self) -> float:
        """Independent ones."""
        return (
            sum(float(histogram.sums[..., COUNT].sum()) for histogram in self.histograms)
            / self.inefficiency
        )

    @property
    def inefficiency(self) -> float:
        """Measurements to an independent sample."""
        return max(2 * self.tau, 1.0)

    def compute_bin_moments(self) -> tuple[Floats, Floats, Floats]:
        """Return each bin's fraction, and the mean and deviation of its energies per site."""
        results = []
        for histogram in self.histograms:
            sums = histogram.sums[..., : D2 + 1].sum(1)
            count, total, squares = sums[sums[:, COUNT] > 0].T
            variance = np.maximum(
                squares / count - (total / count) ** 2, _MIN_BIN_VARIANCE * histogram.width**2
            )
            results.append([count, histogram.reference + total / count, np.sqrt(variance)])
        counts, means, deviations = np.hstack(results)
        return counts / counts.sum(), means, deviations


def compute_overlap(one: HistogramRun, other: HistogramRun) -> float:
    """Σ min(p, q) over the energy distributions, in the widest bins that either has."""
    width = max(histogram.width for run in (one, other) for histogram in run.histograms)

    def fractions(run: HistogramRun) -> tuple[Floats, Floats]:
        bins = np.concatenate(
            [np.floor(histogram.edges[:-1] / width) for histogram in run.histograms]
        )
        counts = np.concatenate([histogram.sums[..., COUNT].sum(1) for histogram in run.histograms])
        return bins, counts / counts.sum()

    (bins, p), (others, q) = fractions(one), fractions(other)
    indices = np.unique(np.append(bins, others), return_inverse=True)[1]
    return 1 - float(abs(np.bincount(indices, np.append(p, -q))).sum()) / 2


def split_by_overlap(runs: Sequence[HistogramRun], sites: int) -> Iterator[Sequence[HistogramRun]]:
    """Cut runs, which ascend in temperature, wherever neighbours share too little to tell."""
    start = 0
    for stop, (colder, hotter) in enumerate(pairwise(runs), 1):
        min_overlap = max(
            MIN_OVERLAP,
            MIN_SHARED_SAMPLES / min(colder.effective_sample_size, hotter.effective_sample_size),
        )
        blur = (
            (1 / colder.temperature - 1 / hotter.temperature)
            * sites
            * hotter.compute_bin_moments()[2].max()
        )
        if blur > _MAX_BIN_SPREAD or compute_overlap(colder, hotter) < min_overlap:
            yield runs[start:stop]
            start = stop
    if runs:
        yield runs[start:]


def _pool_histograms(runs: Sequence[HistogramRun]) -> tuple[Floats, Floats, Floats]:
    """Width and lower edge of each bin, and sums[bin, row, column] with d from that edge.

    Row 0 has the totals. The others have the change in those, were one cell of every group left
    out and the rest scaled up. The cells go together, as a tempering ladder correlates them.
    """
    keys, pieces = [], []
    for run in runs:
        for histogram in run.histograms:
            totals = histogram.sums.sum(1, keepdims=True)
            used = np.flatnonzero(totals[:, 0, COUNT])
            totals, counts = totals[used], histogram.sums[..., COUNT].sum(0)[:, None]
            fraction = counts / counts.sum()
            changes = (fraction * totals - histogram.sums[used]) / np.sqrt(1 - fraction)
            edges = histogram.edges[used]
            keys.append(
                np.column_stack(np.broadcast_arrays(histogram.width, edges, histogram.reference))
            )
            pieces.append(np.concatenate([totals, changes], axis=1) / run.inefficiency)
    key, sums = np.concatenate(keys), np.concatenate(pieces)
    shift = (key[:, 2] - key[:, 1])[:, None]
    count, d, d2 = sums[..., COUNT], sums[..., D], sums[..., D2]
    sums[..., D3] += shift * (3 * d2 + shift * (3 * d + shift * count))
    d2 += shift * (2 * d + shift * count)
    d += shift * count
    order = np.lexsort((key[:, 1], key[:, 0]))
    key = key[order, :2]
    starts = np.flatnonzero(np.append(True, (key[1:] != key[:-1]).any(1)))
    return key[starts, 0], key[starts, 1], np.add.reduceat(sums[order], starts)


def _build_energy_levels(runs: Sequence[HistogramRun]) -> tuple[Floats, Floats]:
    """Energies per site, and at each the sums [level, row, (1, m, m², m⁴, signed)]."""
    width, edge, sums = _pool_histograms(runs)
    means = sums[:, 0] / sums[:, 0, :1]
    mean = means[:, D]
    variance = np.maximum(means[:, D2] - mean**2, np.maximum(_MIN_BIN_VARIANCE * width**2, 1e-200))
    skew = np.clip((means[:, D3] - mean * (3 * variance + mean**2)) / variance, -width, width)
    offsets = skew / 2 + np.array([[-1], [1]]) * np.sqrt(skew**2 / 4 + variance)
    count, excess = sums[..., COUNT], sums[..., D] - mean[:, None] * sums[..., COUNT]
    upper = (excess - offsets[0, :, None] * count) / (offsets[1] - offsets[0])[:, None]
    counts = np.stack([count - upper, upper])[..., None]

    # Within a bin the order follows the energy as it does from one bin to the next.
    has_equal_width, index = width[1:] == width[:-1], np.arange(len(width))
    below, above = index - np.append(0, has_equal_width), index + np.append(has_equal_width, 0)
    step = np.maximum((edge + mean)[above] - (edge + mean)[below], width)
    slopes = (means[above, M:] - means[below, M:]) / step[:, None]
    observed = counts * (means[:, M:] + slopes * offsets[..., None])[:, :, None]
    observed += (sums[..., M:] - observed.sum(0)) * counts[:, :, :1] / sums[:, :1, :1]
    at_levels = np.concatenate([counts, observed], axis=-1)
    at_levels[:, :, 1:] += at_levels[:, :, :1]
    return (edge + mean + offsets).ravel(), at_levels.reshape(-1, *at_levels.shape[2:])


class MultiHistogram:
    """What runs that overlap say about the temperatures from their lowest to their highest."""

    def __init__(self, runs: Sequence[HistogramRun], sites: int) -> None:
        self.site_count, self.min_temperature, self.max_temperature = (
            sites,
            runs[0].temperature,
            runs[-1].temperature,
        )
        fractions, means, _ = runs[-1].compute_bin_moments()
        self._energy_origin = sites * float(fractions @ means)
        self._max_temperature_std = (
            float(fractions @ (sites * means - self._energy_origin) ** 2) ** 0.5
        )
        energies, sums = _build_energy_levels(runs)
        self._energies = sites * energies - self._energy_origin
        betas = np.array([1 / run.temperature for run in runs])
        steps = [0.0]  # a first guess at f: each run predicts its colder neighbour
        for run, gap in zip(runs[1:], np.diff(betas), strict=True):
            fractions, means, _ = run.compute_bin_moments()
            exponents = np.log(fractions) + gap * (sites * means - self._energy_origin)
            steps.append(_normalize_log_weights(exponents[None])[1].item())
        sample_sizes = np.array([run.effective_sample_size for run in runs])
        self._solve_free_energies(
            betas, sample_sizes, np.log(sample_sizes) + np.cumsum(steps), sums
        )

    def has_infinite_limit(self, local_field_scale: float) -> bool:
        """`pull` is the strongest field on one spin. A frozen run, too, has a small β σ(E)."""
        return self.max_temperature >= max(
            local_field_scale, self._max_temperature_std / _MAX_BETA_SIGMA
        )

    def _solve_free_energies(
        self, betas: Floats, sample_sizes: Floats, logs: Floats, sums: Floats
    ) -> None:
        """Newton's method for logs = ln n_r + f_r, and then their response to each row."""
        counts = sums[:, 0, 0]
        for _ in range(_MAX_NEWTON_STEPS):
            fractions, self._log_norm = _normalize_log_weights(
                logs - self._energies[:, None] * betas
            )
            predicted = counts @ fractions
            hessian = (np.diag(predicted) - (fractions.T * counts) @ fractions)[1:, 1:]
            step = np.append(0, np.linalg.solve(hessian, (sample_sizes - predicted)[1:]))
            if abs(step).max() < 1e-9:
                break
            logs = logs + step / max(1, abs(np.diff(step)).max())
        response = np.linalg.solve(hessian, fractions.T[1:] @ (sums[..., 0] - counts[:, None]))
        self._sums = sums * np.exp(fractions[:, 1:] @ response)[..., None]

    def compute_estimates(self, temperatures: Floats) -> dict[str, Floats]:
        """Rows of each estimate. `log_z` is ln Z per site, and `entropy` shares its constant."""
        betas, sites = 1 / temperatures[:, None], self.site_count
        weights, log_scale = _normalize_log_weights(-betas * self._energies - self._log_norm)
        sums = np.tensordot(weights, self._sums, 1)
        z = sums[..., 0]
        order, m2, m4, signed = np.moveaxis(sums[..., 1:], -1, 0) / z
        centre = (weights @ (self._energies * self._sums[:, 0, 0]) / z[:, 0])[:, None]
        deviations = self._energies - centre
        shift, square = ((weights * deviations**k) @ self._sums[..., 0] / z for k in (1, 2))
        energy = (self._energy_origin + centre + shift) / sites
        log_z = (np.log(z) + log_scale[:, None] - betas * self._energy_origin) / sites
        with np.errstate(divide="ignore", invalid="ignore"):  # no order at all
            binder = 1 - m4 / (3 * m2**2)
        results = {
            "energy": energy,
            "magnetization": signed,
            "order": order,
            "heat_capacity": (square - shift**2) * betas**2 / sites,
            "susceptibility": (m2 - order**2) * betas * sites,
            "binder": binder,
            "log_z": log_z,
            "entropy": log_z + betas * energy,
        }
        return {name: values.T for name, values in results.items()}


def _normalize_log_weights(exponents: Floats) -> tuple[Floats, Floats]:
    """exp(exponents), summing to 1 along the last axis, and the logarithm of the sum before."""
    top = exponents.max(-1, keepdims=True)
    weights = np.exp(np.maximum(exponents - top, -300))
    total = weights.sum(-1, keepdims=True)
    return weights / total, (top + np.log(total))[:, 0]


def find_peak(temperatures: Floats, rows: Floats) -> tuple[Floats, Floats] | None:
    """Return replicates of the peak's location and height; None unless both sides fall clearly."""
    known = np.isfinite(rows[0])
    top = int(np.where(known, rows[0], -np.inf).argmax())
    gaps = np.append(np.flatnonzero(~known), [-1, len(known)])
    if not known[top]:
        return None
    ends = [gaps[gaps < top].max() + 1, gaps[gaps > top].min() - 1]
    falls = rows[:, [top]] - rows[:, ends]
    if (falls[0] <= 3 * compute_replicate_error(falls)).any():
        return None
    near = slice(top - 1, top + 2)
    c, b, a = polyfit(temperatures[near] - temperatures[top], rows[:, near].T, 2)
    shift = -(b + (a[0] - a) * b[0] / a[0]) / (2 * a[0])  # linear, in case a row is nearly flat
    return temperatures[top] + shift, c + shift[0] * (b + a * shift[0])
