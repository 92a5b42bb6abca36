"""Running the checks of a study, and the significance level of the statistical ones."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from pipeline.core.points import format_points
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.reporting.content import SummaryItem

#: The maximum probability that a correct study fails. It is divided among four families of tests:
#: the means of single points, the pooled means, distributions, and critical points.
FALSE_POSITIVE_RATE = 1e-3
_TEST_FAMILY_COUNT = 4


class CheckResults(tuple[Check, ...]):
    """A tuple of `Check`, each with `name`, `passed` and `detail`. It is true if all passed.

    Attributes
    ----------
    passed : bool
        Whether every check passed.
    """

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self)

    def __bool__(self) -> bool:
        return self.passed


def run_all_checks(summary: xr.Dataset, samples: Samples[Any]) -> CheckResults:
    checks = [check_all_points("finished", summary.finished)]
    if len(summary.data_vars) > 1:  # more than `finished`
        for stage in samples.study.stages.values():
            checks += stage.run_checks(summary, samples) if isinstance(stage, Stage) else []
    return CheckResults(checks)


def check_all_points(name: str, condition: xr.DataArray) -> Check:
    detail = f"{int(condition.sum()):,} of {condition.size:,} points"
    passed = bool(condition.all())
    return Check(
        name, passed, detail if passed else f"{detail}; not at {format_points(~condition)}"
    )


def check_p_value(name: str, p_value: float, detail: str) -> Check:
    """`p_value` must already be corrected for the number of tests in its family."""
    passed = p_value >= FALSE_POSITIVE_RATE / _TEST_FAMILY_COUNT
    return Check(name, passed, f"{detail}; p = {min(p_value, 1):.2g}")


def summarize_checks(label: str, checks: Sequence[Check], success_text: str) -> SummaryItem:
    failed = ", ".join(check.name for check in checks if not check.passed)
    return SummaryItem(label, f"DISAGREE: {failed}" if failed else success_text, not failed)
