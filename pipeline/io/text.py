"""A text file as rows of cells. It is read in blocks, so that memory does not grow with it."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import multimode

from pipeline.core.errors import InputError
from pipeline.io.cells import SPREADSHEET_ERROR, count_numbers, is_number, is_word, trim_row
from pipeline.io.options import AmbiguityError, TableOptions
from pipeline.io.rows import Rows
from pipeline.io.separators import detect_separator, split_line

_BLOCK_SIZE = 2**21
_MIN_BLOCK_LINES, _MAX_HEAD_ROWS, _SAMPLE_ROWS = 24, 200, 9
_BLANK = ' \t\n,;|"\N{NO-BREAK SPACE}'
_MARKER = re.compile(rf"\s*(%|//|(?!{SPREADSHEET_ERROR.pattern})#)")
#: A marker that does not run into a word, so that it is unlikely to start a label.
_DETACHED_MARKER = re.compile(r"\s*(#|%|//)[#%/!]*(\s|$)")
_TRAILING_COMMENT = re.compile(r"(?<=\S)[ \t]+#(\s.*)?$", re.DOTALL)


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        try:  # a pipe can be read only once
            self._content = None if path.is_file() else path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        self.first_lines = next(self.read_blocks(), (1, []))[1]

    def read_blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each block's first line number and its lines, with their line ends."""
        try:
            binary = self.path.open("rb") if self._content is None else io.BytesIO(self._content)
            with io.TextIOWrapper(binary, encoding="utf-8-sig") as file:
                number = 1
                while lines := [
                    *itertools.islice(file, _MIN_BLOCK_LINES),
                    *file.readlines(_BLOCK_SIZE),
                ]:
                    if "\0" in "".join(lines):
                        raise UnicodeError
                    yield number, lines
                    number += len(lines)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None
        except UnicodeError:
            raise InputError(f"{self.path} is not text in UTF-8") from None


class TextTable:
    """A table whose separator and width are inferred from a sample of rows below any title.

    `rewrite` turns the lines of a special format into those of a plain table.
    """

    def __init__(
        self, file: TextFile, options: TableOptions, rewrite: Callable[[str], str] | None = None
    ) -> None:
        self.file, self.options, self._rewrite = file, options, rewrite
        lines = self._rewrite_lines(file.first_lines[: 50 * _MAX_HEAD_ROWS])
        texts = self._choose_sample(lines)
        self.separator = detect_separator(texts)
        self.sample = [split_line(text, self.separator) for text in texts]
        self.padded_width = max(multimode(map(len, self.sample)))
        self.width = max(multimode(len(trim_row(row)) for row in self.sample))
        self.numeric_columns = [
            index
            for index, column in enumerate(itertools.zip_longest(*self.sample, fillvalue=""))
            if 2 * count_numbers(column) > len(column)
        ]
        self._marked_labels = self._find_marked_labels(lines)
        self._margin = self._find_margin(lines)
        if self._margin:
            size = len(self._margin)
            self.sample = [row[size:] for row in self.sample]
            self.numeric_columns = [index - size for index in self.numeric_columns]
            self.width, self.padded_width = self.width - size, self.padded_width - size
        rows = self._filter_lines(1, lines)
        #: The first rows, and their cells.
        self.head = rows.select(0, _MAX_HEAD_ROWS)
        self.head_cells = [split_line(text, self.separator) for text in self.head.texts]
        if not self.head_cells:
            raise InputError(f"{file.name} holds no numbers")

    def read_blocks(self, start: int) -> Iterator[Rows]:
        """Yield all rows from the row `start` of `head` on."""
        for number, lines in self.file.read_blocks():
            rows = self._filter_lines(number, self._rewrite_lines(lines))
            rows, start = rows.select(start), max(start - len(rows.texts), 0)
            if rows.texts:
                yield rows

    def read_rows(self, start: int) -> Rows:
        rows = Rows(self.file.name, [], [], self.separator)
        for block in self.read_blocks(start):
            rows.line_numbers.extend(block.line_numbers)
            rows.texts.extend(block.texts)
        return rows

    def get_comment_cells(self, row: int) -> list[str]:
        """Split the comment just above `row` of `head`, where `np.savetxt` puts a header."""
        number = self.head.line_numbers[row]
        line = self.file.first_lines[number - 2] if number > 1 else ""
        marker = _MARKER.match(line)
        return trim_row(split_line(line[marker.end() :], self.separator)) if marker else []

    def _rewrite_lines(self, lines: list[str]) -> list[str]:
        return list(map(self._rewrite, lines)) if self._rewrite else lines

    def _choose_sample(self, lines: list[str]) -> list[str]:
        texts = [line for line in lines if line.strip(_BLANK)]
        if self.options.comments is not False:
            is_comment = (_MARKER if self.options.comments else _DETACHED_MARKER).match
            texts = [text for text in texts if not is_comment(text)]
            texts = list(itertools.dropwhile(_MARKER.match, texts)) or texts
        if not texts:
            raise InputError(f"{self.file.name} holds no numbers")
        texts = texts[:_MAX_HEAD_ROWS]
        second_half = texts[len(texts) // 2 :]
        return [
            _strip_numeric_row(text)
            for text in second_half[:: len(second_half) // _SAMPLE_ROWS + 1]
        ]

    def _find_margin(self, lines: list[str]) -> str:
        """Return the separators of a spreadsheet's empty columns to the left of the table."""
        if not self.separator or any(row[0] for row in self.sample):
            return ""
        rows = (split_line(line, self.separator) for line in lines[:_MAX_HEAD_ROWS])
        nonempty_indices = ([index for index, cell in enumerate(row) if cell] for row in rows)
        return self.separator * min(
            (indices[0] for indices in nonempty_indices if len(indices) > 1), default=0
        )

    def _find_marked_labels(self, lines: list[str]) -> set[str]:
        """Find cells such as `#red` that must be labels, as no comment can start there."""
        marked = [line for line in lines if _has_marker(line) and not _DETACHED_MARKER.match(line)]
        rows = [split_line(_strip_numeric_row(line), self.separator) for line in marked]
        cells = {cell for row in rows if len(row) >= self.width - 1 for cell in row[1:]}
        cells.update(row[0] for row in rows if len(row) > 1 and all(map(_MARKER.match, row)))
        if all(_MARKER.match(row[0]) for row in self.sample):
            cells.update(row[0] for row in self.sample if len(row) > 1)
        return {cell for cell in cells if _MARKER.match(cell) and len(cell) > 1}

    def _has_width(self, cells: list[str]) -> bool:
        return len(cells) == self.padded_width or len(trim_row(cells)) == self.width

    def _filter_lines(self, first_number: int, lines: list[str]) -> Rows:
        if self.options.comments is not False and _has_marker("".join(lines)):
            lines = [
                self._strip_comment(number, line) if _has_marker(line) else line
                for number, line in enumerate(lines, first_number)
            ]
        numbers = list(range(first_number, first_number + len(lines)))
        if not all(map(str.strip, lines, itertools.repeat(_BLANK))):
            numbers = [number for number in numbers if lines[number - first_number].strip(_BLANK)]
            lines = [lines[number - first_number] for number in numbers]
        if self._margin:
            lines = [line.removeprefix(self._margin) for line in lines]
        return Rows(self.file.name, numbers, lines, self.separator)

    def _strip_comment(self, number: int, line: str) -> str:
        line = _strip_numeric_row(line)
        if (marker := _MARKER.match(line)) and self._is_comment(number, line, marker[1]):
            return ""
        trailing = _TRAILING_COMMENT.search(line)
        if not trailing or line[: trailing.start()].count('"') % 2:
            return line
        if self.options.comments or self.separator is None:
            return line[: trailing.start()]
        if len(split_line(line[: trailing.start()], self.separator)) < self.width:
            return line
        raise self._make_comment_error(number, trailing[0])

    def _is_comment(self, number: int, line: str, marker: str) -> bool:
        cells = split_line(line, self.separator)
        if self.options.comments or not self._has_width(cells):
            return self.options.comments or cells[0] not in self._marked_labels
        if cells[0] in self._marked_labels or (self.separator and cells[0] == marker and cells[-1]):
            return False
        if _DETACHED_MARKER.match(line):
            return True
        if any(label.startswith(marker) for label in self._marked_labels):
            return False
        numbers = [cells[index] for index in self.numeric_columns if 0 < index < len(cells)]
        if numbers and all(map(is_word, numbers)):
            return True
        if len(trim_row(cells)) < 2 or (
            0 in self.numeric_columns
            and (self.separator is None or is_number(cells[0].lstrip("#%/")))
        ):
            return True
        raise self._make_comment_error(number, line)

    def _make_comment_error(self, number: int, text: str) -> AmbiguityError:
        return AmbiguityError(
            f"{self.file.name}, line {number}: `{text.strip()[:60]}` may be a comment or data; set "
            f"{self.options.format_setting('comments', True)} or "
            f"{self.options.format_setting('comments', False)}"
        )


def _has_marker(text: str) -> bool:
    return "#" in text or "%" in text or "//" in text


def _strip_numeric_row(line: str) -> str:
    """Strip a trailing comment that follows a number, and so cannot be part of a label."""
    trailing = _TRAILING_COMMENT.search(line) if "#" in line else None
    row = line[: trailing.start()] if trailing else line
    return row if trailing and is_number(re.split(r"[\s,;|]", row)[-1]) else line
