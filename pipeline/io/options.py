"""The settings that resolve the layout of an ambiguous table."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from pipeline.core.errors import InputError
from pipeline.core.settings import ParameterScope, Settings


class AmbiguityError(InputError):
    """The input has two plausible interpretations; the message names the deciding setting."""


def _wrap_scalar(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Columns = Annotated[tuple[int | str, ...], Field(min_length=1), BeforeValidator(_wrap_scalar)]


class TableOptions(Settings):
    """These settings act through the input's digest, and so are not in a point's identity."""

    #: The prefix of these settings' config keys, for messages.
    key_prefix: ClassVar[str] = ""

    header: Annotated[bool | None, ParameterScope.RUNTIME] = None
    columns: Annotated[Columns | None, ParameterScope.RUNTIME] = None
    comments: Annotated[bool | None, ParameterScope.RUNTIME] = None

    def format_setting(self, name: str, value: object) -> str:
        return f"{self.key_prefix}{name}={str(value).lower().replace(' ', '')}"

    def make_header_error(self, location: str, cells: Sequence[str], other: str) -> AmbiguityError:
        """`other` describes the row if it is not a header."""
        return AmbiguityError(
            f"{location}: `{' '.join(cells)[:60]}` may be a header or {other}; set "
            f"{self.format_setting('header', True)} or {self.format_setting('header', False)}"
        )

    def has_column_names(self) -> bool:
        """Whether `columns` refers to a header."""
        return any(
            isinstance(column, str) and not _parse_range(column) for column in self.columns or ()
        )

    def resolve_columns(self, source: str, names: Sequence[str], width: int) -> list[int]:
        """Convert `columns` (names, 1-based numbers, ranges such as 2..9) to 0-based indices."""
        prefix = f"{self.key_prefix}columns: {source}"
        numbers: list[int] = []
        for column in self.columns or ():
            if isinstance(column, int):
                numbers.append(column)
            elif span := _parse_range(column):
                numbers.extend(span[: width + 1])
            elif (index := find_name(names, column)) is not None:
                numbers.append(index + 1)
            else:
                header_text = (
                    f"its header is {', '.join(names)[:200]}" if names else "it has no header"
                )
                raise InputError(f"{prefix} has no column {column!r}; {header_text}")
        if not 1 <= min(numbers) <= max(numbers) <= width or len(set(numbers)) < len(numbers):
            raise InputError(f"{prefix} has the columns 1 to {width}; give each at most once")
        return [number - 1 for number in numbers]


def _parse_range(text: str) -> range | None:
    match = re.fullmatch(r"(\d+)\.\.(\d+)", text)
    return range(int(match[1]), int(match[2]) + 1) if match else None


def find_name(names: Sequence[str], name: str) -> int | None:
    """Prefer an exact match, since the columns `j` and `J` differ."""
    if name in names:
        return names.index(name)
    folded = [candidate.casefold() for candidate in names]
    return folded.index(name.casefold()) if name.casefold() in folded else None
