"""An associative memory."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from pipeline.core.errors import InputError
from pipeline.core.estimator import Estimator, validate_settings
from pipeline.core.settings import NonNegativeInt, PositiveInt, Settings
from pipeline.io.patterns import convert_to_spins, read_patterns
from pipeline.models.couplings import Couplings
from pipeline.simd.generator import create_generator_state
from pipeline.studies.hopfield.experiment import MAX_SWEEPS, RecallResult, recall_pattern
from pipeline.studies.hopfield.kernel import Dynamics
from pipeline.studies.hopfield.model import RULES, HopfieldWeights, check_size

LearningRule = Literal["hebb", "pseudo_inverse"]
Scale = Annotated[float, Field(ge=1e-50, le=1e50)]


class UpdateSettings(Settings):
    """How the units respond."""

    temperature: Annotated[float, Field(ge=0, le=1e100)]
    gain: Scale | None
    synchronous: bool
    sweeps: Annotated[PositiveInt, Field(le=MAX_SWEEPS)]

    def build_dynamics(self, order: str) -> Dynamics:
        if self.gain and self.temperature:
            raise InputError("set gain for continuous units or temperature for stochastic ones")
        return Dynamics(self.temperature, self.gain or 0.0, self.synchronous, order == "random")


class _Parameters(UpdateSettings):
    rule: LearningRule
    scale: Scale | None
    order: Literal["fixed", "random"]
    threshold: float | None
    seed: NonNegativeInt


@dataclass(eq=False, kw_only=True)
class Hopfield(Estimator):
    """An associative memory, which recalls binary patterns from corrupt or partial cues.

    Parameters
    ----------
    rule : {"hebb", "pseudo_inverse"}
        Hebb's rule is w_ij = scale · Σ_n x_i x_j. The pseudo-inverse suits correlated patterns.
    scale : float, optional
        The factor on the weights; by default 1/N for "hebb" and 1 for "pseudo_inverse".
    biases : float or array_like
        One bias for all units, or one per unit.
    gain : float, optional
        Makes the units continuous: x = tanh(gain · activation). Requires `temperature=0`.
    temperature : float
        Makes the units stochastic if it is positive.
    synchronous : bool
        Whether all units are updated at once.
    order : {"random", "fixed"}
        The order of asynchronous updates.
    sweeps : int
        The maximum per recall. At temperature 0, a recall also ends when the state repeats.
    threshold : float, optional
        Binarizes the training data: values above it are on.
    seed : int
        The seed of the random numbers.

    Attributes
    ----------
    n_features_in_ : int
        The number of units.
    weights_ : ndarray [unit, unit]
        The dense weight matrix, built on access.
    """

    rule: str = "hebb"
    scale: float | None = None
    biases: ArrayLike = 0.0
    gain: float | None = None
    temperature: float = 0.0
    synchronous: bool = False
    order: str = "random"
    sweeps: int = 100
    threshold: float | None = None
    seed: int = 0

    def fit(self, patterns: Any, y: None = None) -> Self:
        """Store patterns, replacing any stored earlier.

        Parameters
        ----------
        patterns : array_like or path
            The rows of a 0/1 or ±1 table, a stack of images, or a file or directory of them.
        y : None
            Ignored; for compatibility with scikit-learn.

        Returns
        -------
        Hopfield
            This network.
        """
        settings = validate_settings(_Parameters, vars(self))
        settings.build_dynamics(settings.order)
        bits, encoding = read_patterns([patterns], settings.threshold)
        pattern_count, unit_count = bits.shape
        check_size(unit_count, pattern_count, settings.rule, bool(settings.gain))
        biases = np.ravel(self.biases)
        is_finite = biases.dtype.kind in "iuf" and np.isfinite(biases).all()
        if not is_finite or len(biases) not in (1, unit_count):
            raise InputError(f"biases must be one finite number, or {unit_count} of them")
        self._weights: HopfieldWeights = RULES[settings.rule](
            convert_to_spins(bits), settings.scale, biases
        )
        self._encoding, self.n_features_in_ = encoding, unit_count
        return self

    def recall(self, cues: ArrayLike, clamp: bool = False) -> NDArray[Any]:
        """Run the dynamics from each cue. `predict` is an alias.

        Parameters
        ----------
        cues : array_like
            One or more patterns. NaN marks an unknown unit, as does 0 among ±1.
        clamp : bool
            Whether to update only the unknown units.

        Returns
        -------
        ndarray
            The final states, in the shape of `cues` and the encoding of the stored patterns.
        """
        states = np.array([result.state for result in self._run_recalls(cues, clamp)])
        encoded = self._encoding.encode_spins(states if self.gain else states.astype(np.int8))
        return encoded.reshape(np.shape(cues))

    predict = recall

    def trace(self, cue: ArrayLike, clamp: bool = False) -> RecallResult:
        """Run one recall and record its energies.

        Parameters
        ----------
        cue : array_like
            One pattern, as for `recall`.
        clamp : bool
            Whether to update only the unknown units.

        Returns
        -------
        RecallResult
            The final `state`, the `energies` at the cue and after each sweep, and the `period`:
            1 at a fixed point, 2 in a cycle and 0 if neither was reached.
        """
        recalled, *others = self._run_recalls(cue, clamp)
        if others:
            raise InputError("trace takes one cue")
        return recalled._replace(
            state=self._encoding.encode_spins(recalled.state).reshape(np.shape(cue))
        )

    def energy(self, states: ArrayLike) -> NDArray[np.float64]:
        """Compute the Lyapunov function.

        Parameters
        ----------
        states : array_like
            One or more states, in the encoding of the stored patterns.

        Returns
        -------
        ndarray [state]
            The energy, including the entropy term for continuous units.
        """
        return np.array(
            [result.energies[0] for result in self._run_recalls(states, False, sweeps=0)]
        )

    def couplings(self) -> Couplings:
        """Convert the network to an Ising model.

        Returns
        -------
        Couplings
            The dense weight matrix, with the biases as fields.
        """
        self._check_is_fitted()
        return self._weights.to_couplings()

    @property
    def weights_(self) -> NDArray[np.float64]:
        """The dense weight matrix [unit, unit]."""
        return np.asarray(self.couplings().matrix)

    def _run_recalls(
        self, cues: ArrayLike, clamp: bool, sweeps: int | None = None
    ) -> list[RecallResult]:
        self._check_is_fitted()
        settings = validate_settings(_Parameters, vars(self))
        dynamics = settings.build_dynamics(settings.order)
        if settings.gain and self._weights.is_packed:
            check_size(self.n_features_in_, self._weights.factors.rank, continuous=True)
            self._weights = self._weights.unpack_factors()
        generator = create_generator_state(np.random.SeedSequence(settings.seed))
        sweeps = settings.sweeps if sweeps is None else sweeps
        return [
            recall_pattern(self._weights, dynamics, cue, clamp, sweeps, generator)
            for cue in self._encoding.decode_patterns(cues, "the cue", graded=bool(settings.gain))
        ]
