"""A generative model of binary patterns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pipeline.core import registry
from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.estimator import Estimator, validate_settings
from pipeline.core.paths import expand_home
from pipeline.core.settings import NonNegativeInt, PositiveInt, Settings
from pipeline.io.patterns import MAX_VALUES, convert_to_spins, read_patterns
from pipeline.models.couplings import Couplings
from pipeline.studies.boltzmann.experiment import SAMPLE_SWEEPS, TrainingExperiment
from pipeline.studies.boltzmann.learning_rules import LearningSettings
from pipeline.studies.boltzmann.likelihood import (
    EmpiricalDistribution,
    Estimate,
    ImportanceSettings,
    Likelihood,
)
from pipeline.studies.boltzmann.model import BoltzmannParameters, Connectivity
from pipeline.studies.boltzmann.sampler import draw_states
lazy from pipeline.studies.boltzmann.serialization import FittedMachine, load_machine, save_machine

_TRANSFORM_DRAWS, _TRANSFORM_SWEEPS = 64, 100


class _Parameters(Settings):
    hidden: NonNegativeInt
    order: Literal["fixed", "random"] | None
    threshold: float | None
    track: bool
    importance: ImportanceSettings | None
    seed: NonNegativeInt


class _SamplingOptions(Settings):
    count: PositiveInt = 1
    sweeps: Annotated[PositiveInt, Field(le=10**7)]
    seed: NonNegativeInt


@dataclass(eq=False, kw_only=True)
class BoltzmannMachine(Estimator):
    """A generative model of binary patterns, with visible and hidden 0/1 units.

    Parameters
    ----------
    hidden : int
        The number of hidden units.
    connections : {"restricted", "full"} or array_like
        The topology, or a symmetric 0/1 mask over the visible and then the hidden units.
    learning : {"persistent", "anneal", "exact", "explore", "paper"}
        The learning rule, which supplies the defaults of the next three parameters.
    learning_rate : float, optional
        The step size at the first cycle.
    cycles : int, optional
        The number of weight updates.
    options : Mapping, optional
        Other settings of the learning rule, such as `decay`.
    order : {"fixed", "random"}, optional
        The update order of the units; by default that of the learning rule.
    threshold : float, optional
        Binarizes the training data: values above it are on.
    track : bool
        Whether `fit` records `history_`.
    importance : Mapping, optional
        The `chains` and `steps` of annealed importance sampling.
    seed : int
        The seed of the random numbers.

    Attributes
    ----------
    n_features_in_ : int
        The number of visible units.
    weights_ : ndarray [unit, unit]
        The symmetric weight matrix, with the visible units first.
    components_ : ndarray [hidden unit, visible unit]
        The weights between the two layers.
    biases_ : ndarray [unit]
        The biases, with the visible units first.
    history_ : dict of str to ndarray
        The `cycles`, `divergence` and `error` at each measurement; only with `track`.
    """

    hidden: int = 16
    connections: ArrayLike = "restricted"
    learning: str = "persistent"
    learning_rate: float | None = None
    cycles: int | None = None
    options: Mapping[str, Any] | None = None
    order: str | None = None
    threshold: float | None = None
    track: bool = False
    importance: Mapping[str, int] | None = None
    seed: int = 0

    def fit(self, patterns: Any, y: None = None) -> Self:
        """Learn the distribution of the patterns, from new initial weights.

        Parameters
        ----------
        patterns : array_like or path
            The rows of a 0/1 or ±1 table, a stack of images, or a file or directory of them.
        y : None
            Ignored; for compatibility with scikit-learn.

        Returns
        -------
        BoltzmannMachine
            This machine.
        """
        settings, learning = validate_settings(_Parameters, vars(self)), self._build_learning_rule()
        bits, self._encoding = read_patterns([patterns], settings.threshold)
        connectivity, distribution = (
            Connectivity.from_connections(bits.shape[1], settings.hidden, self.connections),
            EmpiricalDistribution.from_data(bits),
        )
        importance = settings.importance or ImportanceSettings()
        training = TrainingExperiment(
            connectivity,
            distribution,
            learning,
            learning.is_random_order(settings.order),
            importance,
            2 * settings.track,
        )
        record = training.run(np.random.SeedSequence(settings.seed), None, lambda: False)
        if settings.track:
            cycles, values, errors = training.read_curve(record).T[:3]
            self.history_ = {
                "cycles": cycles,
                "divergence": -values - distribution.entropy,
                "error": errors,
            }
        return self._set_fitted_state(training.read_machine(record), distribution.log_odds)

    def _set_fitted_state(self, machine: BoltzmannParameters, log_odds: Floats) -> Self:
        self._parameters, self._log_odds = machine, log_odds
        self.n_features_in_, self.biases_ = machine.connectivity.visible_count, machine.biases
        return self

    def _build_learning_rule(self) -> LearningSettings:
        values = registry.strip_metadata(registry.get_option("learning", self.learning))
        explicit = {key: getattr(self, key) for key in ("learning_rate", "cycles")}
        overrides = {**(self.options or {}), **{k: v for k, v in explicit.items() if v is not None}}
        if unknown := set(overrides) - set(values):
            raise InputError(f"learning={self.learning} has no option {min(unknown)}")
        learning: LearningSettings = validate_settings(
            registry.resolve_target("learning", self.learning), values | overrides
        )
        return learning

    @property
    def weights_(self) -> Floats:
        """[unit, unit], the visible first."""
        return np.asarray(self._get_fitted().matrix.toarray())

    @property
    def components_(self) -> Floats:
        """The weights [hidden unit, visible unit]."""
        matrix = self._get_fitted().matrix
        return np.asarray(matrix[self.n_features_in_ :, : self.n_features_in_].toarray())

    def couplings(self) -> Couplings:
        """Convert the machine to an Ising model.

        Returns
        -------
        Couplings
            The model of the spins 2s - 1 that has the same energy.
        """
        return self._get_fitted().to_couplings()

    def sample(
        self, count: int = 1, sweeps: int = SAMPLE_SWEEPS, seed: int | None = None
    ) -> NDArray[np.int8]:
        """Draw independent patterns, one per chain.

        Parameters
        ----------
        count : int
            The number of patterns.
        sweeps : int
            The length of each chain; the first half anneals it.
        seed : int, optional
            Overrides the machine's `seed`.

        Returns
        -------
        ndarray [count, ...]
            The patterns, in the shape and encoding of the training data.
        """
        sampling = self._validate_sampling(count=count, sweeps=sweeps, seed=seed)
        states = self._sample_states(np.zeros((sampling.count, 0), np.int8), sampling)
        visible = convert_to_spins(states[:, : self.n_features_in_])
        return self._encoding.encode_spins(visible).reshape(-1, *self._encoding.shape)

    def complete(
        self,
        patterns: ArrayLike,
        sweeps: int = SAMPLE_SWEEPS,
        quench: bool = True,
        seed: int | None = None,
    ) -> NDArray[np.int8]:
        """Sample the unknown units of each pattern, with the others clamped.

        Parameters
        ----------
        patterns : array_like
            NaN marks an unknown unit, as does 0 among ±1.
        sweeps : int
            The length of each chain; the first half anneals it.
        quench : bool
            Whether to cool each draw to a local mode of the conditional distribution.
        seed : int, optional
            Overrides the machine's `seed`.

        Returns
        -------
        ndarray
            The completed patterns, in the shape of `patterns`.
        """
        sampling = self._validate_sampling(sweeps=sweeps, seed=seed)
        clamps = self._encoding.decode_patterns(patterns, "the pattern").astype(np.int8)
        visible = self._sample_states(clamps, sampling, quench)[:, : self.n_features_in_]
        return self._encoding.encode_spins(convert_to_spins(visible)).reshape(np.shape(patterns))

    def transform(self, patterns: ArrayLike) -> Floats:
        """Compute the probability that each hidden unit is on.

        Parameters
        ----------
        patterns : array_like
            One or more patterns, in the encoding of the training data.

        Returns
        -------
        ndarray [pattern, hidden unit]
            Exact, unless hidden units are connected to each other: then it is sampled.
        """
        machine, bits, visible = self._get_fitted(), self._read_bits(patterns), self.n_features_in_
        if machine.connectivity.has_independent_hidden:
            activations = bits @ machine.matrix[:visible, visible:] + machine.biases[visible:]
            return np.asarray((1 + np.tanh(activations / (2 * machine.temperature))) / 2)
        sampling = self._validate_sampling(sweeps=_TRANSFORM_SWEEPS, seed=None)
        states = self._sample_states(convert_to_spins(bits).repeat(_TRANSFORM_DRAWS, 0), sampling)
        return np.asarray(states[:, visible:].reshape(len(bits), _TRANSFORM_DRAWS, -1).mean(1))

    def score_samples(self, patterns: ArrayLike) -> Floats:
        """Compute the log-likelihood of each pattern.

        Parameters
        ----------
        patterns : array_like
            One or more patterns, in the encoding of the training data.

        Returns
        -------
        ndarray [pattern]
            ln P, by importance sampling if the machine is too large to enumerate.
        """
        distribution = EmpiricalDistribution.from_data(self._read_bits(patterns))
        return self._build_likelihood().score_patterns(distribution)[0][
            distribution.pattern_indices
        ]

    def score(self, patterns: ArrayLike, y: None = None) -> float:
        """Compute the mean log-likelihood.

        Parameters
        ----------
        patterns : array_like
            One or more patterns, in the encoding of the training data.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of ln P, in nats.
        """
        return (
            self._build_likelihood()
            .estimate_mean(EmpiricalDistribution.from_data(self._read_bits(patterns)))
            .value
        )

    def divergence(self, patterns: ArrayLike) -> Estimate:
        """Compute G = Σ p ln(p / P) in nats, where p is the empirical distribution.

        Parameters
        ----------
        patterns : array_like
            One or more patterns, in the encoding of the training data.

        Returns
        -------
        Estimate
            The `value` and its standard `error`, which is 0 for an enumerated result.
        """
        distribution = EmpiricalDistribution.from_data(self._read_bits(patterns))
        value, error = self._build_likelihood().estimate_mean(distribution)
        return Estimate(-value - distribution.entropy, error)

    def log_partition(self) -> Estimate:
        """Compute ln Z.

        Returns
        -------
        Estimate
            The `value` and its standard `error`, which is 0 for an enumerated result.
        """
        return self._build_likelihood().log_partition

    def save(self, path: str | Path) -> None:
        """Write the fitted machine as a Zarr group.

        Parameters
        ----------
        path : str or Path
            A directory, or a file ending in .zip. Only a saved machine is overwritten.
        """
        parameters = {k: v for k, v in self.get_params().items() if k != "connections"}
        fitted = FittedMachine(self._get_fitted(), self._log_odds, self._encoding, parameters)
        save_machine(fitted, expand_home(path))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a fitted machine.

        Parameters
        ----------
        path : str or Path
            The output of `save`, or the machine.zarr.zip of a study.

        Returns
        -------
        BoltzmannMachine
            The fitted machine.
        """
        machine, log_odds, encoding, parameters = load_machine(expand_home(path))
        loaded = cls(connections=machine.connectivity.connections).set_params(**parameters)
        loaded._encoding = encoding
        return loaded._set_fitted_state(machine, log_odds)

    def _get_fitted(self) -> BoltzmannParameters:
        self._check_is_fitted()
        return self._parameters

    def _read_bits(self, patterns: ArrayLike) -> NDArray[np.bool_]:
        self._check_is_fitted()
        spins = self._encoding.decode_patterns(patterns, "the pattern")
        if not spins.all():
            row, column = np.argwhere(spins == 0)[0] + 1
            raise InputError(f"the pattern, row {row}, column {column}: unknown; see complete")
        return spins > 0

    def _build_likelihood(self) -> Likelihood:
        settings, machine = validate_settings(_Parameters, vars(self)), self._get_fitted()
        importance = settings.importance or ImportanceSettings()
        return Likelihood(
            machine, self._log_odds, importance, np.random.SeedSequence(settings.seed)
        )

    def _validate_sampling(self, seed: int | None, **values: Any) -> _SamplingOptions:
        units = self._get_fitted().connectivity.unit_count
        sampling = validate_settings(
            _SamplingOptions, values | {"seed": self.seed if seed is None else seed}
        )
        if sampling.count * units > MAX_VALUES:
            raise InputError(f"count={sampling.count}: at most {MAX_VALUES // units:,} at a time")
        return sampling

    def _sample_states(
        self, clamps: NDArray[np.int8], sampling: _SamplingOptions, quench: bool = False
    ) -> Any:
        random_order = self._build_learning_rule().is_random_order(
            validate_settings(_Parameters, vars(self)).order
        )
        seed = np.random.SeedSequence(sampling.seed)
        return draw_states(self._parameters, clamps, sampling.sweeps, seed, random_order, quench)
