"""A finite Markov chain: its exact properties, and simulated paths."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.estimator import validate_settings
from pipeline.io.options import TableOptions
from pipeline.studies.markov import mixing
from pipeline.studies.markov.builders import build_metropolis_matrix
from pipeline.studies.markov.classes import CommunicatingClasses, States, find_classes
from pipeline.studies.markov.model import Transitions, read_transitions
from pipeline.studies.markov.sampler import PathSampler, create_path_sampler
from pipeline.studies.markov.spectrum import compute_spectral_gap
from pipeline.studies.markov.stationary import (
    MAX_DENSE_STATES,
    NotComputableError,
    compute_absorption,
    compute_stationary,
    solve_detailed_balance,
)

_MAX_CLASS_ENTRIES = 50_000_000


class MarkovChain:
    """A finite Markov chain, given by its transition probabilities.

    Properties are computed on first use. States and classes are indexed from 0.

    Parameters
    ----------
    matrix : path, array_like, sparse matrix or DataFrame
        The square table of transition probabilities or percentages.
    orientation : {"rows", "columns"}, optional
        Whether each row or, as in π ← Kπ, each column sums to 1. By default it is inferred from
        the sums. It is required if both fit and the matrix is not symmetric.
    states : sequence, optional
        A distinct name for each state. By default, the labels of the table.
    header : bool, optional
        Whether the first line of a file holds names. Inferred by default.
    columns : sequence of int or str, optional
        The columns of the table that form the matrix.
    comments : bool, optional
        Whether all lines that start with #, % or // are comments. Inferred by default.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array of shape (state, state)
        The probability of each transition [from, to], whatever the input's orientation.
    state_names : tuple of str or None
        The names of the states, if they have any.
    orientation : str
        The orientation of the input, "rows" or "columns".
    max_sum_error : float
        The largest deviation of a sum from 1 before the matrix was normalised.
    not_computed : dict of str to str
        The reason for each result that is NaN, by the name of the property or method.

    Raises
    ------
    InputError
        If the table is not a stochastic matrix, or its orientation is ambiguous.

    Examples
    --------
    >>> MarkovChain([[0.9, 0.1], [0.3, 0.7]]).stationary
    array([[0.75, 0.25]])
    """

    def __init__(
        self,
        matrix: Any,
        orientation: str | None = None,
        states: Sequence[Any] | None = None,
        *,
        header: bool | None = None,
        columns: Sequence[int | str] | None = None,
        comments: bool | None = None,
    ) -> None:
        transitions = matrix
        if not isinstance(matrix, Transitions):
            options = validate_settings(
                TableOptions, {"header": header, "columns": columns, "comments": comments}
            )
            transitions = read_transitions(matrix, orientation, states, options=options)
        self.matrix, self.state_names, self.orientation, self.max_sum_error = transitions
        self.not_computed: dict[str, str] = {}

    @classmethod
    def metropolis(
        cls,
        energies: ArrayLike,
        proposal: Any = None,
        temperature: float = 1.0,
        orientation: str | None = None,
    ) -> Self:
        """Build the Metropolis-Hastings chain whose stationary distribution is exp(-E/T)/Z.

        Parameters
        ----------
        energies : array_like of shape (state,)
            The energy of each state.
        proposal : path, array_like, sparse matrix or DataFrame, optional
            The proposal probabilities, which need not be symmetric. Uniform by default.
        temperature : float, default 1.0
            T, with k_B = 1.
        orientation : {"rows", "columns"}, optional
            The orientation of `proposal`. Inferred by default.

        Returns
        -------
        MarkovChain
            A chain with detailed balance.
        """
        levels = np.asarray(energies, np.float64)
        if levels.ndim != 1 or not np.isfinite(levels).all() or not temperature > 0:
            raise InputError(
                "energies must be a finite 1-D array and temperature positive, "
                f"got shape {levels.shape} and temperature={temperature}"
            )
        if proposal is None:
            proposal = np.full((len(levels), len(levels)), 1 / len(levels))
        moves = read_transitions(proposal, orientation)
        if moves.matrix.shape[0] != len(levels):
            raise InputError(
                f"proposal must have {len(levels)} states to match energies, "
                f"got {moves.matrix.shape[0]}"
            )
        matrix = build_metropolis_matrix(levels, moves.matrix, temperature)
        return cls(matrix, "rows", moves.names)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def states(self) -> Sequence[Any]:
        """The names of the states, or their indices if they have no names."""
        return self.state_names or range(len(self))

    @cached_property
    def _classes(self) -> CommunicatingClasses:
        return find_classes(self.matrix)

    @property
    def class_indices(self) -> States:
        """The index of each state's communicating class, of shape (state,)."""
        return self._classes.class_indices

    @cached_property
    def communicating_classes(self) -> list[States]:
        """The state indices of each communicating class, ordered by their first states."""
        return self._classes.list_members()

    @property
    def recurrent_classes(self) -> list[States]:
        """The state indices of each communicating class that the chain cannot leave."""
        return [self.communicating_classes[index] for index in self._classes.recurrent]

    @cached_property
    def transient_states(self) -> States:
        """The indices of the states outside the recurrent classes."""
        return np.flatnonzero(~np.isin(self.class_indices, self._classes.recurrent))

    @property
    def periods(self) -> States:
        """The period of each recurrent class."""
        return self._classes.periods

    @property
    def period(self) -> int:
        """The least common multiple of `periods`."""
        return math.lcm(*np.unique(self.periods).tolist())

    @property
    def is_irreducible(self) -> bool:
        """Whether every state is reachable from every other."""
        return not self.class_indices.any()

    @property
    def converges(self) -> bool:
        """Whether every initial state has the same limiting distribution."""
        return len(self.periods) == 1 and self.period == 1

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.is_irreducible and self.converges

    def explain(self) -> str:
        """Describe the convergence of the chain.

        Returns
        -------
        str
            One sentence on whether the chain converges and, if it does not, why.
        """
        reasons = []
        if len(self.periods) > 1:
            reasons.append(
                f"it has {len(self.periods):,} closed classes, "
                "so its limit depends on the initial state"
            )
        if self.period > 1:
            reasons.append(f"it has period {self.period}, so its distribution oscillates")
        if reasons:
            return f"The chain does not converge: {'; and '.join(reasons)}."
        if self.is_irreducible:
            return (
                "The chain is ergodic: it converges to one stationary distribution from any state."
            )
        transient_count = len(self.transient_states)
        return (
            f"The chain converges to one stationary distribution; {transient_count:,} "
            "of its states are transient."
        )

    @cached_property
    def stationary(self) -> Floats:
        """The stationary distribution of each recurrent class, of shape (class, state).

        Every stationary distribution of the chain is a mixture of these.
        """
        check_result_size(self)
        distributions = np.zeros((len(self.periods), len(self)))
        for distribution, members in zip(distributions, self.recurrent_classes, strict=True):
            distribution[members] = (
                compute_stationary(self._extract_submatrix(members)) if len(members) > 1 else 1
            )
        return distributions

    def _extract_submatrix(self, members: States) -> sparse.csr_array:
        """Restrict `matrix` to a recurrent class, whose rows have no entry outside it."""
        if len(members) == len(self):
            return self.matrix
        rows = self.matrix[members]
        for indices in np.array_split(rows.indices, 1 + rows.nnz // 2**20):  # without a copy
            indices[:] = np.searchsorted(members, indices)
        return sparse.csr_array((rows.data, rows.indices, rows.indptr), (len(members),) * 2)

    @cached_property
    def detailed_balance(self) -> bool:
        """Whether π_i P_ij = π_j P_ji for every stationary distribution π."""
        blocks = (
            self._extract_submatrix(members)
            for members in self.recurrent_classes
            if len(members) > 2
        )
        return all(solve_detailed_balance(block) is not None for block in blocks)

    @cached_property
    def _absorption(self) -> tuple[Floats, Floats]:
        check_result_size(self)
        probabilities, times = np.zeros((len(self), len(self.periods))), np.zeros(len(self))
        for index, members in enumerate(self.recurrent_classes):
            probabilities[members, index] = 1
        if len(transient := self.transient_states):
            exits = self.matrix @ probabilities
            probabilities[transient], times[transient] = compute_absorption(
                self.matrix, transient, exits
            )
        if np.isnan(probabilities).any():
            self.not_computed["absorption_probabilities"] = "absorption takes over 1e308 steps"
        return probabilities, times

    @property
    def absorption_probabilities(self) -> Floats:
        """The probability of ending in each recurrent class, of shape (state, class)."""
        return self._absorption[0]

    @property
    def absorption_times(self) -> Floats:
        """The mean number of steps until a recurrent class is reached, of shape (state,)."""
        return self._absorption[1]

    @cached_property
    def spectral_gap(self) -> float:
        """1 - |λ₂|; 0 if the chain does not converge, and NaN where it cannot be computed."""
        if not self.converges:
            return 0.0
        return self._compute_or_nan("spectral_gap", compute_spectral_gap)

    def _compute_or_nan(self, name: str, compute: Callable[..., float], *arguments: Any) -> float:
        self.not_computed.pop(name, None)
        try:
            return compute(self.matrix, *arguments)
        except NotComputableError as error:
            self.not_computed[name] = str(error)
            return math.nan

    def mixing_time(self, distance: float = 0.25) -> float:
        """Compute the number of steps until the chain is near stationarity from every state.

        Parameters
        ----------
        distance : float, default 0.25
            The total variation distance from the stationary distribution to reach.

        Returns
        -------
        float
            The number of steps: inf if the chain does not converge, and NaN if it cannot be
            computed, with the reason in `not_computed`.
        """
        if not self.converges:
            return math.inf
        distribution = self.stationary[0]
        return self._compute_or_nan(
            "mixing_time", mixing.compute_mixing_time, distribution, distance
        )

    def total_variation(self, start: Any = None) -> tuple[Floats, Floats]:
        """Compute the distance from the limiting distribution as a function of time.

        Parameters
        ----------
        start : str, int or array_like of shape (state,), optional
            A state name, a state index or a distribution. By default the result is the maximum
            over all initial states; above 1,500 states, that of the first state.

        Returns
        -------
        steps : ndarray
            Ascending step counts, from 0.
        distances : ndarray
            The total variation distance after each of `steps`.
        """
        if start is None and len(self) <= MAX_DENSE_STATES:
            limits = self.absorption_probabilities @ self.stationary
            return mixing.compute_distance_curve(self.matrix, limits, self.period == 1)
        distribution = self._parse_distribution(0 if start is None else start)
        return mixing.compute_distance_from(
            self.matrix, distribution, self.compute_limiting_distribution(distribution)
        )

    def compute_limiting_distribution(self, start: Any) -> Floats:
        """Compute the long-run fraction of time in each state, which exists for any period.

        Parameters
        ----------
        start : str, int or array_like of shape (state,)
            A state name, a state index or a distribution.

        Returns
        -------
        ndarray of shape (state,)
            The time-averaged limiting distribution.
        """
        if len(self.periods) == 1:
            return np.asarray(self.stationary[0])
        return np.asarray(
            self._parse_distribution(start) @ self.absorption_probabilities @ self.stationary
        )

    def evolve(self, start: Any, steps: int = 1) -> Floats:
        """Compute the distribution after a number of steps.

        Parameters
        ----------
        start : str, int or array_like of shape (state,)
            A state name, a state index or a distribution.
        steps : int, default 1
            The number of transitions.

        Returns
        -------
        ndarray of shape (state,)
            The probability of each state.
        """
        return mixing.evolve_distribution(
            self.matrix, self._parse_distribution(start), _validate_steps(steps)
        )

    def autocorrelation_time(self, values: ArrayLike) -> float:
        """Compute the integrated autocorrelation time of a function of the state.

        Parameters
        ----------
        values : array_like of shape (state,)
            The value of the function in each state.

        Returns
        -------
        float
            τ = ½ + Σρ(t) in the stationary chain, in steps. It is NaN if it is ill-conditioned,
            with the reason in `not_computed`.

        Raises
        ------
        InputError
            If the chain does not converge.
        """
        series = np.asarray(values, np.float64)
        if not self.converges:
            raise InputError(f"τ requires a convergent chain. {self.explain()}")
        if series.shape != (len(self),) or not np.isfinite(series).all():
            raise InputError(f"values must be {len(self):,} finite numbers, one for each state")
        (members,) = self.recurrent_classes
        (time,) = mixing.compute_autocorrelation_times(
            self._extract_submatrix(members), self.stationary[0, members], series[members, None]
        )
        self.not_computed.pop("autocorrelation_time", None)
        if np.isnan(time):
            self.not_computed["autocorrelation_time"] = (
                "τ is ill-conditioned or out of floating-point range: "
                "rounding errors change its first six digits"
            )
        return float(time)

    @cached_property
    def _path_sampler(self) -> PathSampler:
        return create_path_sampler(self.matrix)

    def simulate(self, steps: int, start: Any = 0, seed: Any = None) -> NDArray[np.int32]:
        """Draw one path of the chain.

        Parameters
        ----------
        steps : int
            The number of transitions.
        start : str, int or array_like of shape (state,), default 0
            A state name, a state index, or a distribution from which to draw the initial state.
        seed : int or numpy.random.Generator, optional
            Passed to `numpy.random.default_rng`.

        Returns
        -------
        ndarray of int32 of shape (steps + 1,)
            The indices of the initial state and of the state after each step.
        """
        rng = np.random.default_rng(seed)
        first = (
            rng.choice(len(self), p=self._parse_distribution(start))
            if np.ndim(start)
            else self.get_state_index(start)
        )
        return self._path_sampler.draw_path(int(first), _validate_steps(steps), rng)

    def get_state_index(self, state: Any) -> int:
        """Look up a state.

        Parameters
        ----------
        state : str or int
            A state name or index. A name takes precedence over an index written as a string.

        Returns
        -------
        int
            The index of the state.
        """
        if self.state_names and isinstance(state, str) and state in self.state_names:
            return self.state_names.index(state)
        if not str(state).isdecimal() or int(state) >= len(self):
            raise InputError(f"start: there is no state {state!r}")
        return int(state)

    def _parse_distribution(self, start: Any) -> Floats:
        if not np.ndim(start):
            return np.eye(1, len(self), self.get_state_index(start))[0]
        distribution = np.asarray(start, np.float64)
        if (
            distribution.shape != (len(self),)
            or not (distribution >= 0).all()
            or abs(distribution.sum() - 1) > 1e-6
        ):
            raise InputError(f"start must be a state or {len(self):,} probabilities that sum to 1")
        return np.asarray(distribution / distribution.sum())


def check_result_size(chain: MarkovChain) -> None:
    """Raise `InputError` if arrays of shape (recurrent class, state) would be too large."""
    if len(chain.periods) * len(chain) > _MAX_CLASS_ENTRIES:
        raise InputError(
            f"recurrent classes × states must be at most {_MAX_CLASS_ENTRIES:,}, "
            f"got {len(chain.periods):,} × {len(chain):,}"
        )


def _validate_steps(steps: float) -> int:
    if not 0 <= steps < 2**62 or steps != int(steps):
        raise InputError(f"steps must be a non-negative integer, got {steps}")
    return int(steps)
