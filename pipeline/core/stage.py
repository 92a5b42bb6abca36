"""Analysis stages. They read only stored samples, so `spinsweep report` can repeat them."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import xarray as xr

from pipeline.core.samples import Samples
from pipeline.core.settings import Settings
from pipeline.core.variables import Variable
from pipeline.reporting.content import Section, SummaryItem


class Check(NamedTuple):
    """The outcome of a comparison with an exact result.

    Attributes
    ----------
    name : str
        What was compared.
    passed : bool
        Whether the results agree.
    detail : str
        The deviation, in one line.
    """

    name: str
    passed: bool
    detail: str


class Stage(Settings):
    """One step of the analysis. Its fields are the settings under `stages.NAME`.

    Override any of the methods. They receive `summary`, the dataset over the grid, in which a
    point that has not run is NaN, and `samples`, the stored records. Stages run in the order of
    `_rank_` in conf/stage.

    Attributes
    ----------
    variables : Mapping of str to Variable
        The variables that `extend_summary` adds. A user's observable cannot have their names.
    file_patterns : tuple of str
        Glob patterns that cover every name that `build_files` returns. A new study refuses an
        output directory that contains a match, so that a user's file is never overwritten.
    """

    variables: ClassVar[Mapping[str, Variable]] = {}
    file_patterns: ClassVar[tuple[str, ...]] = ()

    def extend_summary(self, summary: xr.Dataset, samples: Samples[Any]) -> xr.Dataset:
        """Return `summary` with this stage's variables added. `samples` holds the records."""
        return summary

    def list_summary_items(self, summary: xr.Dataset) -> Iterable[SummaryItem]:
        """Return what the terminal and the top of the report show of `summary`."""
        return ()

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterable[Section]:
        """Return report sections, from `summary` and the stored `samples`.

        Import matplotlib lazily: `report=false` must not load it.
        """
        return ()

    def run_checks(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterable[Check]:
        """Return the comparisons of `summary` and `samples` that `spinsweep check` reports."""
        return ()

    def build_files(self, summary: xr.Dataset, samples: Samples[Any]) -> Mapping[str, bytes]:
        """Return files by name, from `summary` and `samples`. They need no report."""
        return {}
