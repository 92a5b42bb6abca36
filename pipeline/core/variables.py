"""The metadata of summary variables."""

from collections.abc import Mapping
from typing import NamedTuple

import xarray as xr


class Variable(NamedTuple):
    """The definition of a summary variable.

    Attributes
    ----------
    long_name : str
        The label in figures and tables.
    definition : str
        The meaning or formula, in one line.
    dims : tuple of str
        The dimensions that follow those of the grid.
    """

    long_name: str
    definition: str
    dims: tuple[str, ...] = ()


def assign_attributes(summary: xr.Dataset, variables: Mapping[str, Variable]) -> xr.Dataset:
    """Return a shallow copy with attributes on every NAME, NAME_error and NAME_exact present."""
    summary = summary.copy()
    for name, (long_name, definition, _) in variables.items():
        definitions = {
            name: (long_name, definition),
            f"{name}_error": (f"{long_name}, error", f"One standard error of {name}"),
            f"{name}_exact": (f"{long_name}, exact", f"Exact {name}; NaN where none is known"),
        }
        for variable, (label, text) in definitions.items():
            if variable in summary.variables:
                summary[variable].attrs.update(long_name=label, definition=text)
    return summary
