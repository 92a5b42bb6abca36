"""The stored progress of an equilibrium experiment, and readers of its records."""

from collections.abc import Iterable
from typing import Annotated

from pipeline.core.records import OMIT_IF_FALSE, STATE_PREFIX, ProgressSchema, Record, store_as
from pipeline.statistics.basins import NO_BASINS, Basins
from pipeline.studies.equilibrium.sampling.burn_in import BurnIn
from pipeline.studies.equilibrium.sampling.fallback import Method

BASINS_KEY = f"{STATE_PREFIX}basins"


class BurnInProgress(ProgressSchema):
    state: BurnIn
    sweep_count: Annotated[int, store_as("done")]  #: within the current window


class EquilibriumProgress(ProgressSchema):
    sweep_count: Annotated[int, store_as("sweeps")] = 0  #: measured
    burn_in_sweeps: Annotated[int, store_as("burn_in")] = 0  #: in completed windows
    is_equilibrated: Annotated[bool, store_as("settled")] = True  #: by the sampler's criterion
    outcome: Annotated[str, store_as("met")] = ""  #: of the `StoppingCriterion`
    reversal_interval: int = 0
    active_burn_in: Annotated[BurnInProgress | None, store_as("burning")] = None
    fallback: Method | None = None
    earlier_seconds: float | None = None  #: estimated time spent before the fallback
    tau: float | None = None  #: for time estimates only
    expected_sweeps: int | None = None
    is_fallback_due: Annotated[bool, OMIT_IF_FALSE] = False  #: but the settings allowed none
    has_unvisited_basin: Annotated[bool, OMIT_IF_FALSE] = False
    has_no_fallback: Annotated[bool, OMIT_IF_FALSE] = False  #: the model is too large for one

    def count_burn_in_sweeps(self) -> int:
        return self.burn_in_sweeps + (self.active_burn_in.sweep_count if self.active_burn_in else 0)

    def measure_length(self) -> tuple[int, ...]:
        # A change of method restarts the counters.
        return self.fallback is not None, self.count_burn_in_sweeps() + self.sweep_count


def select_measured(records: Iterable[Record]) -> list[tuple[EquilibriumProgress, Record]]:
    """Return the records that are past their burn-in, each with its decoded progress."""
    decoded = ((EquilibriumProgress.decode(record.progress), record) for record in records)
    return [(progress, record) for progress, record in decoded if progress.sweep_count]


def read_basins(record: Record) -> Basins:
    return Basins(*record.arrays[BASINS_KEY]) if BASINS_KEY in record.arrays else NO_BASINS
