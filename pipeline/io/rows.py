"""Lines of a text table as arrays, with errors that name the line."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.core.errors import InputError
from pipeline.io.cells import find_ambiguous_number, parse_number, trim_row
from pipeline.io.separators import split_line


class Rows(NamedTuple):
    """Lines that are neither blank nor comments."""

    source: str
    line_numbers: list[int]
    texts: list[str]
    separator: str | None  #: None is any white space

    def select(self, start: int, stop: int | None = None) -> Rows:
        return self._replace(
            line_numbers=self.line_numbers[start:stop], texts=self.texts[start:stop]
        )

    def locate(self, row: int) -> str:
        return f"{self.source}, line {self.line_numbers[row]}"

    def make_error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.locate(row)}: {problem}")

    def load_numbers(self, width: int, **options: Any) -> NDArray[np.float64] | None:
        """Parse rows of `width` plain finite numbers (the fast path); None for other rows."""
        try:
            values = np.loadtxt(
                self.texts, delimiter=self.separator, comments=None, quotechar='"', ndmin=2,
                **options,
            )  # fmt: skip
        except ValueError:
            return None
        is_valid = values.shape == (len(self.texts), width) and np.isfinite(values).all()
        return values if is_valid else None

    def split_cells(self, width: int, min_width: int | None = None) -> NDArray[np.object_]:
        """Return strings[row, column]. A row may omit empty cells after column `min_width`."""
        cells: list[str] = []
        for row, text in enumerate(self.texts):
            row_cells = split_line(text, self.separator)
            if len(row_cells) != width:
                if len(row_cells) < (min_width or width) or len(trim_row(row_cells)) > width:
                    raise self.make_error(
                        row, f"expected {width} cells, not {len(trim_row(row_cells))}"
                    )
                row_cells = (row_cells + [""] * width)[:width]
            cells += row_cells
        return np.array(cells, object).reshape(-1, width)

    def parse_numbers(
        self, cells: NDArray[np.object_], columns: Sequence[int], blank: float = np.nan
    ) -> NDArray[np.float64]:
        """Parse `cells[:, columns]` as finite numbers; an empty cell is `blank`, if finite."""
        codes, unique = pd.factorize(cells[:, columns].ravel())
        numbers = np.array([parse_number(cell) if cell else blank for cell in unique], np.float64)
        if np.isnan(numbers).any():
            code, problem = int(np.isnan(numbers).argmax()), "is not a finite number"
        elif ambiguous := find_ambiguous_number(unique.tolist(), self.separator):
            code = unique.tolist().index(ambiguous)
            problem = "may be a decimal or thousands; remove the mark, or write four decimals"
        else:
            return numbers[codes].reshape(len(cells), len(columns))
        row, column = divmod(int((codes == code).argmax()), len(columns))
        description = repr(unique[code][:40]) if unique[code] else "an empty cell"
        raise self.make_error(row, f"{description} in column {columns[column] + 1} {problem}")
