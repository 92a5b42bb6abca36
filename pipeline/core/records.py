"""The contract between the runner and a simulation: experiments and their records."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Arrays = dict[str, NDArray[Any]]
#: An encoded `ProgressSchema`: JSON values, which the runner reads without loading the arrays.
Progress = Mapping[str, Any]
#: Marks the arrays that are needed only for resuming. In a study with joint axes, all other arrays
#: have those axes first, and a reader receives the slice for one point.
STATE_PREFIX = "state."
#: Annotates a field of a `ProgressSchema` that is stored only when it is true or nonzero.
OMIT_IF_FALSE = Field(exclude_if=operator.not_)


def store_as(key: str) -> Any:
    """Annotate a field of a `ProgressSchema` with its stored key, if that differs from its name."""
    return Field(validation_alias=key, serialization_alias=key)


class ProgressSchema(BaseModel):
    """The typed progress of one experiment's records, shared by their writer and their readers.

    Stored keys are part of the storage format: to rename a field, keep its key with `store_as`.
    The defaults describe a group that has not started. Fields that are None are not stored.

    Examples
    --------
    >>> class WalkProgress(ProgressSchema):
    ...     step_count: Annotated[int, store_as("steps")] = 0
    >>> WalkProgress(step_count=3).encode()
    {'steps': 3}
    """

    model_config = ConfigDict(extra="forbid", validate_by_name=True, defer_build=True)

    @classmethod
    def decode(cls, progress: Progress | None) -> Self:
        """Parse stored progress, ignoring unknown keys. None gives the defaults."""
        return cls.model_validate(progress or {}, extra="ignore")

    def encode(self) -> Progress:
        """Return the progress as it is stored."""
        return self.model_dump(by_alias=True, exclude_none=True)

    def measure_length(self) -> tuple[int, ...]:
        """Return a sort key that increases whenever sampling is added to the record.

        A merge uses it to select among records of one group, whose revisions are not comparable.
        """
        return ()


class Record(NamedTuple):
    """The stored result of one replica group. Its size is independent of the run length.

    Attributes
    ----------
    progress : Mapping
        The result of `ProgressSchema.encode`.
    arrays : Mapping of str to ndarray
        The measurements, and under `STATE_PREFIX` the state for resuming.
    """

    progress: Progress
    arrays: Mapping[str, NDArray[Any]]


class Experiment(ABC):
    """The work at one grid point, in independent replica groups that may run on different workers.

    Attributes
    ----------
    group_count : int
        The number of replica groups.
    """

    group_count: int

    @abstractmethod
    def run(
        self, seed: np.random.SeedSequence, saved: Record | None, interrupted: Callable[[], bool]
    ) -> Record:
        """Advance one group by at least one step, until it finishes or `interrupted()` is true.

        Parameters
        ----------
        seed : numpy.random.SeedSequence
            The seed of the group.
        saved : Record or None
            The checkpoint to resume from; None for a new group.
        interrupted : callable
            Returns whether a checkpoint is due.

        Returns
        -------
        Record
            A checkpoint, or the final record, which must not depend on any interruption.
        """

    @abstractmethod
    def estimate_remaining_seconds(self, progress: Progress | None) -> float:
        """Estimate the time that one group needs to finish; exactly 0 once it has finished."""

    @property
    def max_seconds(self) -> float:
        """An upper bound for one group if the run length is adaptive; 0 if the length is fixed."""
        return 0.0

    def estimate_spent_seconds(self, progress: Progress | None) -> float:
        """Estimate the time that one group took to reach `progress`; 0 if it is unknown."""
        if self.max_seconds:  # the remaining time is revised, so its decrease is not the work done
            return 0.0
        return self.estimate_remaining_seconds(None) - self.estimate_remaining_seconds(progress)


class Run(Protocol):
    """The mutable state of one replica group while it runs."""

    def is_finished(self) -> bool: ...

    def step(self) -> None:
        """Advance by about 0.1 s or less: a checkpoint is possible only between steps."""

    def save(self) -> Record: ...


class ResumableExperiment(Experiment):
    """An experiment that advances in steps, and can be checkpointed after any of them."""

    @abstractmethod
    def start_run(self, seed: np.random.SeedSequence, saved: Record | None) -> Run:
        """Restore a group from `saved`, or initialize it from `seed` if `saved` is None."""

    def run(
        self, seed: np.random.SeedSequence, saved: Record | None, interrupted: Callable[[], bool]
    ) -> Record:
        run = self.start_run(seed, saved)
        while not run.is_finished():
            run.step()
            if interrupted():
                break
        return run.save()


def add_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def select_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The inverse of `add_prefix`; arrays without `prefix` are dropped."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
