"""Hysteresis loops, and how their width depends on the conditions."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from pipeline.core.samples import Samples
from pipeline.core.stage import Stage
from pipeline.reporting.content import Plot, Section, SummaryItem, format_estimate
lazy from pipeline.figures.curves import plot_loops, plot_variables


class LoopStage(Stage):
    def list_summary_items(self, summary: xr.Dataset) -> Iterator[SummaryItem]:
        values, errors = summary.coercive_field, summary.coercive_field_error
        if unreversed_count := int((values.isnull() & summary.remanence.notnull()).sum()):
            where = f"{unreversed_count:,} of {values.size:,} points; raise amplitude or dwell"
            yield SummaryItem("Not reversed", where, False)
        known = sorted(zip(*(x.values[values.notnull()] for x in (values, errors)), strict=True))
        if known:
            ends = dict.fromkeys(format_estimate(*known[end]) for end in (0, -1))
            yield SummaryItem("Coercive field", " to ".join(ends))

    def build_sections(self, summary: xr.Dataset, samples: Samples[Any]) -> Iterator[Section]:
        caption = "The magnetization over a cycle, averaged over chains and cycles."
        figure, location = plot_variables(summary, ["coercive_field", "remanence", "loop_area"])
        plots = [
            Plot("loops", caption, plot_loops(summary)),
            Plot("coercive_field", location, figure),
        ]
        text = "A loop is out of equilibrium: it depends on the ramp's speed and on the sampler."
        yield Section("Hysteresis", text, plots)
