"""The content that stages add to the report. All text is plain, and is escaped."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

lazy from matplotlib.figure import Figure


class SummaryItem(NamedTuple):
    """One result, printed after a run and shown at the top of the report.

    Attributes
    ----------
    label, value : str
        The name of the result, and its formatted value.
    passed : bool or None
        The outcome if the item is a check; None otherwise.
    """

    label: str
    value: str
    passed: bool | None = None


# A NamedTuple evaluates its annotations, which would import Matplotlib in every command.
type _Figure = Figure


class Plot(NamedTuple):
    """A figure of the report.

    Attributes
    ----------
    name : str
        The stem of its PNG and PDF files in ``figures/``.
    caption : str
    figure : matplotlib.figure.Figure
    """

    name: str
    caption: str
    figure: _Figure


class Table(NamedTuple):
    """A table of the report.

    Attributes
    ----------
    header : sequence of str
        The column titles.
    rows : sequence of sequence of str
        The formatted cells.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Section(NamedTuple):
    """A section of the report.

    Attributes
    ----------
    title : str
    text : str
        A paragraph below the title.
    plots : sequence of Plot
    tables : sequence of Table
        Shown before the plots.
    """

    title: str
    text: str = ""
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()


def escape_formula(name: object) -> str:
    """Prefix a quote where a spreadsheet would interpret `name` as a formula."""
    return re.sub(r"^(?=[-=+@\t\r])", "'", str(name))


def format_estimate(value: float, error: float) -> str:
    """Format as 2.2691(3). The error has two digits if they are below 20, otherwise one."""
    value, error = float(value), float(error)
    if not math.isfinite(value):
        return "none"
    if not 0 < error < math.inf:
        return f"{value:.6g}"
    last_digit_power = math.floor(math.log10(error / 1.95))
    power = math.floor(math.log10(max(abs(value), error)))
    error_digits = round(error / 10.0**last_digit_power)
    if last_digit_power > 0 or power < -4:
        decimal_count = max(power - last_digit_power, 0)
        return f"{value / 10.0**power:.{decimal_count}f}({error_digits})e{power}"
    return f"{value:.{-last_digit_power}f}({error_digits})"
