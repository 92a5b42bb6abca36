"""The best state that annealing found, in the input's variables, and whether it is confirmed."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from pipeline.core.arrays import Floats
from pipeline.core.samples import Samples
from pipeline.core.stage import Stage
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, escape_formula
from pipeline.samplers.annealing import AnnealProgress
from pipeline.studies.annealing.study import AnnealStudy
lazy from pipeline.studies.annealing.plots import SearchHistory, plot_search


def _get_score_name(summary: xr.Dataset) -> str:
    return "best_cut" if "best_cut" in summary else "best_energy"


def _convert_to_objective(study: AnnealStudy, per_site: Floats) -> Floats:
    problem = study.get_problem()
    energy = study.get_sign() * per_site * len(problem.labels)
    return (
        (problem.arrays["values"].sum() - energy) / 2
        if problem.problem_type == "maxcut"
        else energy
    )


class BestStateStage(Stage):
    file_patterns: ClassVar[tuple[str, ...]] = ("best_state.csv",)

    def extend_summary(self, summary: xr.Dataset, samples: Samples[AnnealStudy]) -> xr.Dataset:
        """The attribute `best_point` holds the coordinates of the best grid point."""
        study, points = samples.study, list(samples.iterate_points())
        signs = np.array([study.select_point(point).get_sign() for point in points])
        best = points[int(np.nanargmin(signs * summary.best_energy.values.ravel()))]
        problem = study.get_problem()
        labels = ("variable", problem.labels, {"long_name": "The input's own numbers or names"})
        pair_count = int(np.not_equal(*problem.arrays["ends"]).sum())
        return summary.assign_coords(variable=labels).assign_attrs(
            problem=problem.problem_type, pairs=pair_count, best_point=dict(best)
        )

    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        best = summary.sel(summary.best_point)
        size = f"{summary.sizes['variable']:,} variables, {summary.pairs:,} coupled pairs"
        yield SummaryItem("Problem", f"{summary.problem}, {size}")
        for name in ("best_cut", "best_energy"):
            if name in best:
                yield SummaryItem(best[name].long_name, f"{float(best[name]):.12g}")
        hits = f"{int(best.hits):,} of {int(best.anneals):,} anneals"
        fallback = "enumeration alone" if best.proven else "recombining several anneals"
        yield SummaryItem("Reached by", hits if best.hits else fallback)
        evidence = "enumeration of all states" if best.proven else "independent searches"
        confirmation = f"yes, by {evidence}" if best.confirmed else "no; more sweeps may do better"
        yield SummaryItem("Confirmed", confirmation, True if best.confirmed else None)

    def build_files(self, summary: xr.Dataset, samples: Samples[Any]) -> Mapping[str, bytes]:
        state = summary.best_state.sel(summary.best_point, drop=True).astype(int).to_series()
        if state.index.dtype.kind != "i":
            state.index = state.index.map(escape_formula)
        return {"best_state.csv": state.rename("value").to_csv().encode()}

    def build_sections(
        self, summary: xr.Dataset, samples: Samples[AnnealStudy]
    ) -> Iterator[Section]:
        study = samples.study.select_point(summary.best_point)
        records = [
            (lengths, arrays)
            for progress, arrays in samples.read_records(summary.best_point)
            if (lengths := AnnealProgress.decode(progress).completed_lengths)
        ]
        if not records:
            return
        runs: dict[int, list[Floats]] = {}
        for lengths, arrays in records:
            for length, energies in zip(lengths, arrays["energies"], strict=True):
                runs.setdefault(length, []).append(energies)
        scores_by_length = {
            n: _convert_to_objective(study, np.concatenate(runs[n])) for n in sorted(runs)
        }
        _, longest = max(records, key=lambda record: record[0][-1])
        temperatures, means = longest["curve"]
        score = summary[_get_score_name(summary)].sel(summary.best_point)
        name = _get_score_name(summary).removeprefix("best_").capitalize()
        search = SearchHistory(
            name, float(score), temperatures, _convert_to_objective(study, means), scores_by_length
        )
        rows = [
            (
                f"{length:,}",
                f"{len(scores):,}",
                f"{scores[abs(scores - search.best).argmin()]:.12g}",
                f"{np.median(scores):.12g}",
            )
            for length, scores in scores_by_length.items()
        ]
        text = (
            "Annealing proves nothing, but a best value that many independent anneals reach, and "
            "that longer ones do not improve, is likely to be the optimum. The state itself is in "
            "best_state.csv."
        )
        if summary.proven.sel(summary.best_point):
            text = "Enumeration proves that the state in best_state.csv is optimal."
        caption = (
            "Left: the mean over chains as the longest anneal cools. Middle: the median and range "
            "of anneals of each length. Right: where the longest ended. Dashed: the best found."
        )
        plot = Plot("annealing", caption, plot_search(search))
        yield Section(
            "Annealing", text, [plot], [Table(("Sweeps", "Anneals", "Best", "Median"), rows)]
        )
