"""The figure of an annealing search."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.core.arrays import Floats
from pipeline.reporting.style import COLOURS, create_panels

_MAX_BARS = 30


class SearchHistory(NamedTuple):
    quantity: str
    best: float
    temperatures: Floats
    means: Floats
    scores_by_length: Mapping[int, Floats]  #: one score per anneal, by increasing length


def plot_search(search: SearchHistory) -> Figure:
    figure, (cooling_axes, length_axes, histogram_axes) = create_panels(3)
    best_style = {"color": COLOURS[1], "linestyle": "--", "linewidth": 1}

    cooling_axes.plot(search.temperatures, search.means, color=COLOURS[0])
    cooling_axes.set(xscale="log", xlabel="Temperature", ylabel=search.quantity)
    cooling_axes.invert_xaxis()
    cooling_axes.axhline(search.best, **best_style)

    low, median, high = np.transpose(
        [np.quantile(x, (0, 0.5, 1)) for x in search.scores_by_length.values()]
    )
    spans = median - low, high - median
    length_axes.errorbar(
        list(search.scores_by_length), median, spans, fmt="o", markersize=4, color=COLOURS[0]
    )
    length_axes.set(xscale="log", xlabel="Sweeps of an anneal", ylabel=search.quantity)
    length_axes.axhline(search.best, **best_style)

    final_scores = search.scores_by_length[max(search.scores_by_length)]
    values, counts = np.unique(
        [float(f"{value:.11g}") for value in final_scores], return_counts=True
    )
    if len(values) > _MAX_BARS:
        histogram_axes.hist(final_scores, _MAX_BARS, color=COLOURS[0])
    else:
        histogram_axes.vlines(values, 0, counts, color=COLOURS[0], linewidth=5)
    histogram_axes.set(xlabel=search.quantity, ylabel="Anneals", ylim=(0, None))
    histogram_axes.xaxis.set_major_locator(MaxNLocator(4))
    histogram_axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    histogram_axes.axvline(search.best, **best_style)
    for axes in (cooling_axes, length_axes):
        axes.ticklabel_format(axis="y", useOffset=False)
    histogram_axes.ticklabel_format(useOffset=False)
    return figure
