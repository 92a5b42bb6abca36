"""Labelling an image from user-defined costs, without a study directory."""

from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.exact.enumeration import MAX_STATES, is_enumerable
from pipeline.studies.labelling import exact
from pipeline.studies.labelling.experiment import (
    MAX_SWEEPS,
    LabellingExperiment,
    compute_default_sweeps,
)
from pipeline.studies.labelling.marginals import Marginals, estimate_marginals
from pipeline.studies.labelling.model import Labels, PairCost, build_label_model
from pipeline.studies.labelling.sampler import UpdateRule, get_chain_count

_COOLING_SWEEPS = 2000


class Solution(NamedTuple):
    labels: Labels  #: [row, column]
    energy: float


class Labelling:
    """An image labelling problem: E = Σ_p costs[p, x_p] + smoothness Σ_pq w_pq V(x_p, x_q).

    Parameters
    ----------
    costs : array_like [row, column, label]
        The cost of each of 2 to 256 labels at each pixel.
    smoothness : float
        The factor on the pair costs, which join each pixel to its four nearest neighbours.
    pair_cost : {"potts", "linear", "quadratic"}
        V is [x ≠ x'], min(|x - x'|, truncation) or min((x - x')², truncation), respectively.
    truncation : float, optional
        The upper bound of a linear or quadratic pair cost.
    weights : pair of array_like, optional
        The horizontal w [rows, columns - 1] and the vertical w [rows - 1, columns]; by default 1.
    sampler : {"heat_bath", "metropolis"}
        The update rule.
    order : {"fixed", "random"}
        The order in which pixels are updated.

    Attributes
    ----------
    model : LabelModel
        The validated costs and weights.
    """

    def __init__(
        self,
        costs: ArrayLike,
        smoothness: float = 1.0,
        pair_cost: PairCost = "potts",
        truncation: float | None = None,
        weights: tuple[ArrayLike, ArrayLike] | None = None,
        sampler: Literal["heat_bath", "metropolis"] = "heat_bath",
        order: Literal["fixed", "random"] = "fixed",
    ) -> None:
        self._update_rule = UpdateRule.from_name(sampler, order)
        self.model = build_label_model(np.array(costs), smoothness, pair_cost, truncation, weights)

    def energy(self, labels: ArrayLike) -> float:
        """Compute the energy of a labelling.

        Parameters
        ----------
        labels : array_like [row, column]
            The label index of each pixel.

        Returns
        -------
        float
            E, summed over the image.
        """
        labels, model = np.asarray(labels), self.model
        if labels.shape != model.shape or not np.isin(labels, range(model.label_count)).all():
            raise InputError(
                f"labels must have the shape {model.shape} and lie in 0..{model.label_count - 1}"
            )
        return float(model.compute_energy(labels))

    def anneal(self, sweeps: int = _COOLING_SWEEPS, seed: int = 0) -> Solution:
        """Minimize the energy by annealing, from large blocks down to single pixels.

        Parameters
        ----------
        sweeps : int
            The number of sweeps at each block size.
        seed : int
            The seed of the random numbers.

        Returns
        -------
        Solution
            The `labels` [row, column] and their `energy`.
        """
        (record,) = self._run_groups(_validate_count("sweeps", sweeps), 0.0, 0, 0, 1, seed)
        return self._build_solution(record.arrays["best"])

    def search(self, temperature: float, sweeps: int = 100, seed: int = 0) -> Solution:
        """Find the lowest energy visited at one temperature, from each pixel's cheapest label.

        Parameters
        ----------
        temperature : float
            0 gives hill climbing; a value far above the costs gives random search.
        sweeps : int
            The number of sweeps.
        seed : int
            The seed of the random numbers.

        Returns
        -------
        Solution
            The `labels` [row, column] and their `energy`.
        """
        (record,) = self._run_groups(0, temperature, _validate_count("sweeps", sweeps), 0, 1, seed)
        return self._build_solution(record.arrays["best"])

    def marginals(
        self,
        temperature: float = 1.0,
        sweeps: int | None = None,
        burn_in: int | None = None,
        chains: int = 2,
        seed: int = 0,
    ) -> Marginals:
        """Estimate each pixel's label probabilities under exp(-E/T), after annealing.

        Parameters
        ----------
        temperature : float
            T, in the units of the costs.
        sweeps, burn_in : int, optional
            The measured and the discarded sweeps per chain; the defaults depend on the image size.
        chains : int
            The minimum number of independent chains.
        seed : int
            The seed of the random numbers.

        Returns
        -------
        Marginals
            The `probabilities` and `errors` [row, column, label], the `likeliest` labels and
            their `uncertainty`, the mean `energy` per pixel, and convergence diagnostics.
        """
        default_sweeps = compute_default_sweeps(self.model.pixel_count)
        sweeps = _validate_count("sweeps", default_sweeps if sweeps is None else sweeps)
        burn_in = _validate_count("burn_in", default_sweeps // 2 if burn_in is None else burn_in, 0)
        group_count = -(
            -_validate_count("chains", chains) // get_chain_count(self.model.pixel_count)
        )
        return estimate_marginals(
            self._run_groups(_COOLING_SWEEPS, temperature, burn_in, sweeps, group_count, seed),
            burn_in,
        )

    def minimum(self) -> Solution:
        """Find the exact optimum: by a minimum cut for two labels, otherwise by enumeration.

        Returns
        -------
        Solution
            The `labels` [row, column] and their `energy`.
        """
        if (labels := exact.find_minimum(self.model)) is None:
            raise InputError(
                f"an exact optimum needs two labels or {self._ENUMERATION_LIMIT}; try expansion()"
            )
        return self._build_solution(labels)

    def expansion(self, cycles: int | None = None) -> Solution:
        """Minimize the energy by α-expansion.

        Parameters
        ----------
        cycles : int, optional
            The maximum number of passes over the labels; by default until convergence.

        Returns
        -------
        Solution
            The `labels` [row, column] and their `energy`.
        """
        cycles = None if cycles is None else _validate_count("cycles", cycles)
        return self._build_solution(exact.run_alpha_expansion(self.model, cycles))

    def exact_marginals(self, temperature: float = 1.0) -> NDArray[np.float64]:
        """Compute the label probabilities by enumerating at most 2²⁰ labellings.

        Parameters
        ----------
        temperature : float
            T, in the units of the costs.

        Returns
        -------
        ndarray [row, column, label]
            The probabilities under exp(-E/T).
        """
        if not is_enumerable(self.model.pixel_count, self.model.label_count):
            raise InputError(f"exact marginals need {self._ENUMERATION_LIMIT}")
        return exact.compute_exact_marginals(self.model, _validate_temperature(temperature))[0]

    _ENUMERATION_LIMIT = f"at most {MAX_STATES:,} labellings"

    def _build_solution(self, labels: Labels) -> Solution:
        return Solution(labels, float(self.model.compute_energy(labels)))

    def _run_groups(
        self,
        cooling: int,
        temperature: float,
        burn_in: int,
        sweeps: int,
        group_count: int,
        seed: int,
    ) -> list[Record]:
        model, lengths = self.model, (cooling, _validate_temperature(temperature), burn_in, sweeps)
        experiment = LabellingExperiment(
            lambda: model, model.shape, model.label_count, self._update_rule, *lengths
        )
        seeds = np.random.SeedSequence(seed).spawn(group_count)
        return [experiment.run(group_seed, None, lambda: False) for group_seed in seeds]


def _validate_count(name: str, value: float, minimum: int = 1) -> int:
    if not (isinstance(value, Real) and minimum <= value <= MAX_SWEEPS and value == int(value)):
        raise InputError(f"{name}={value}: should be an integer, {minimum} to {MAX_SWEEPS:,}")
    return int(value)


def _validate_temperature(value: float) -> float:
    if not (isinstance(value, Real) and value >= 0):
        raise InputError(f"temperature={value}: should be a number, 0 or above")
    return float(value)
