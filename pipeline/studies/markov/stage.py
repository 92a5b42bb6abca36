"""The exact properties of a finite Markov chain, and their report."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pipeline.core.errors import InputError
from pipeline.core.samples import Samples
from pipeline.core.stage import Check, Stage
from pipeline.core.variables import Variable, assign_attributes
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, escape_formula
from pipeline.studies.markov.stationary import MAX_DENSE_STATES
from pipeline.studies.markov.study import MarkovStudy
lazy from pipeline.studies.markov import plots

_CLASS_DIMS = ("recurrent_class", "state")
_VARIABLES = {
    "stationary": Variable("Stationary distribution", "One for each recurrent class", _CLASS_DIMS),
    "absorption_probability": Variable(
        "Absorption probability", "Into each recurrent class", _CLASS_DIMS
    ),
    "absorption_time": Variable(
        "Steps to absorption", "Mean, into any recurrent class", ("state",)
    ),
    "communicating_class": Variable("Class", "Shared by states that reach each other", ("state",)),
    "class_period": Variable("Period", "Of each recurrent class", ("recurrent_class",)),
    "period": Variable("Period", "Least common multiple over the recurrent classes"),
    "converges": Variable("Converges", "Every start has the same limiting distribution"),
    "ergodic": Variable("Ergodic", "Irreducible and aperiodic"),
    "detailed_balance": Variable("Detailed balance", "π_i P_ij = π_j P_ji"),
    "spectral_gap": Variable("Spectral gap", "1 - |λ₂|"),
    "mixing_time": Variable("Mixing time", "Steps to total variation ¼ from the worst start"),
    "total_variation": Variable("Total variation", "From the limiting distribution", ("step",)),
}
_MAX_ROWS = 30


class MarkovStage(Stage):
    file_patterns = ("states.csv",)

    def extend_summary(self, summary: xr.Dataset, samples: Samples[MarkovStudy]) -> xr.Dataset:
        chain, failures = samples.study.get_chain(), []

        def compute_or_nan(compute: Callable[[], Any], *shape: int) -> Any:
            try:
                return compute()
            except InputError as error:
                failures.append(str(error))
                return np.full(shape, np.nan)

        class_shape = len(chain.periods), len(chain)
        stationary = compute_or_nan(lambda: chain.stationary, *class_shape)
        gap, mixing = (math.nan,) * 2 if failures else (chain.spectral_gap, chain.mixing_time())
        steps, distances = (
            ([0.0], [math.nan]) if failures else compute_or_nan(chain.total_variation, 2, 0)
        )
        times = compute_or_nan(lambda: chain.absorption_times, len(chain))
        is_solved = not np.isnan(times).any()
        variables = {
            "stationary": stationary,
            "absorption_probability": chain.absorption_probabilities.T
            if is_solved
            else stationary * np.nan,
            "absorption_time": times,
            "communicating_class": chain.class_indices,
            "class_period": chain.periods,
            "period": float(chain.period) if chain.period > 2**62 else chain.period,
            "converges": chain.converges,
            "ergodic": chain.is_ergodic,
            "detailed_balance": chain.detailed_balance,
            "spectral_gap": gap,
            "mixing_time": mixing,
            "total_variation": distances,
        }
        summary = summary.assign(
            {name: (_VARIABLES[name].dims, variables[name]) for name in variables}
        )
        states = np.array(chain.state_names, object) if chain.state_names else np.arange(len(chain))
        summary = summary.assign_coords(
            state=states, recurrent_class=range(len(stationary)), step=steps
        )
        return assign_attributes(summary, _VARIABLES).assign_attrs(
            orientation=chain.orientation,
            rescaled=chain.max_sum_error,
            verdict=chain.explain(),
            not_computed=failures[0] if failures else "",
            **{f"{name}_not_computed": reason for name, reason in chain.not_computed.items()},
        )

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        yield SummaryItem("Verdict", summary.verdict, bool(summary.converges))
        rescaled = f", rescaled by up to {summary.rescaled:.2g}" if summary.rescaled > 1e-9 else ""
        yield SummaryItem(
            "Read", f"{summary.sizes['state']:,} states, by {summary.orientation}{rescaled}"
        )
        if summary.not_computed:
            yield SummaryItem("Not computed", summary.not_computed, False)
        elif summary.sizes["recurrent_class"] == 1 and summary.sizes["state"] <= 6:
            distribution = zip(
                summary.state.values.tolist(), summary.stationary.values[0], strict=True
            )
            yield SummaryItem(
                "Stationary distribution",
                ", ".join(f"{state!r}: {p:.6g}" for state, p in distribution),
            )
        yield SummaryItem("Period", str(summary.period.item()))
        yield SummaryItem("Detailed balance", "yes" if summary.detailed_balance else "no")
        for name in ("spectral_gap", "mixing_time"):
            if summary.converges and np.isfinite(summary[name]):
                yield SummaryItem(summary[name].long_name, f"{summary[name].item():.6g}")
        for name, reason in summary.attrs.items():
            if name.endswith("_not_computed"):
                label = name.removesuffix("_not_computed").replace("_", " ").capitalize()
                yield SummaryItem(label, f"not computed: {reason}")

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[MarkovStudy]
    ) -> Iterator[Section]:
        point, chain = next(samples.iterate_points()), samples.study.get_chain()
        figure = plots.plot_chain(chain.matrix, summary)
        caption = "Colour: stationary probability within a recurrent class; white: transient."
        if len(chain) > plots.MAX_DIAGRAM_STATES:
            caption = "The transition probabilities."
        table = _build_state_table(summary)
        top_states = table.loc[table.stationary.nlargest(_MAX_ROWS).index.sort_values()]
        rows = [
            [f"{x:.6g}" if isinstance(x, float) else str(x) for x in row]
            for row in top_states.values
        ]
        text = f"The {len(top_states)} likeliest states; states.csv has all." * (
            len(top_states) < len(table)
        )
        header = [str(name).replace("_", " ") for name in table]
        yield Section("The chain", text, [Plot("chain", caption, figure)], [Table(header, rows)])

        study, convergence_plots = samples.study.select_point(point), []
        if not summary.not_computed:
            worst = "the worst start" if len(chain) <= MAX_DENSE_STATES else "the first state"
            caption = f"From {worst} to its time-averaged limiting distribution."
            convergence_plots.append(Plot("convergence", caption, plots.plot_convergence(summary)))
            if (records := samples.read_records(point)) and "occupancy" in summary:
                limit, path = (
                    chain.compute_limiting_distribution(study.get_start_state()),
                    records[0].arrays["first_steps"],
                )
                caption = f"Paths of {study.steps:,} steps from state {chain.states[path[0]]}."
                convergence_plots.append(
                    Plot("paths", caption, plots.plot_paths(summary.sel(point), limit, path))
                )
        yield Section("Convergence", summary.verdict, convergence_plots)

    def run_checks(self, summary: xr.Dataset, samples: Samples[MarkovStudy]) -> Iterator[Check]:
        stationary = summary.stationary.values
        residual = float(
            abs(stationary @ samples.study.get_chain().matrix - stationary).sum(1).max()
        )
        yield Check(
            "stationary distributions", residual < 1e-9, f"one step moves them by {residual:.1g}"
        )

    def build_files(self, summary: xr.Dataset, samples: Samples[MarkovStudy]) -> dict[str, bytes]:
        table = _build_state_table(summary)
        if samples.study.get_chain().state_names:
            table["state"] = table.state.map(escape_formula)
        return {"states.csv": table.to_csv(index=False).encode()}


def _build_state_table(summary: xr.Dataset) -> pd.DataFrame:
    columns = {
        "state": summary.state.values,
        "class": summary.communicating_class.values,
        "stationary": summary.stationary.values.sum(0),
    }
    if summary.absorption_time.any():
        columns["steps_to_absorption"] = summary.absorption_time.values
        if 1 < summary.sizes["recurrent_class"] <= 8:
            for distribution, probabilities in zip(
                summary.stationary.values, summary.absorption_probability.values, strict=True
            ):
                columns[f"ends_in_class_{columns['class'][distribution.argmax()]}"] = probabilities
    return pd.DataFrame(columns)
