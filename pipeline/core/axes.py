"""The values of a grid axis: a number, `a..b/count`, or a list of these."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from pipeline.core.errors import InputError

MAX_POINTS = 2_000_000


def round_coordinate(value: Any) -> Any:
    """Round a float to 12 digits, so that 0.1 + 0.2 and 0.3 identify the same point."""
    return float(f"{value:.12g}") + 0.0 if isinstance(value, float) else value


def expand_axis(key: str, specification: Any) -> list[Any]:
    """Expand ranges, keeping the order. The values are not validated against their setting."""
    items = specification if isinstance(specification, list | tuple) else [specification]
    values: list[Any] = []
    for item in items:
        if isinstance(item, str) and ".." in item:
            values += _expand_range(key, item, MAX_POINTS - len(values))
        elif isinstance(item, str) and re.search(r"\d[,:;]\s*[-\d]|^range\(", item):
            raise InputError(f"{key}: write a list as [8,16] and a range as 1..3/5, not {item}")
        else:
            values.append(item)
    if not values:
        raise InputError(f"{key} is empty: an axis needs at least one value")
    return values


def _expand_range(key: str, text: str, max_count: int) -> list[float]:
    try:
        bounds, _, count_text = text.partition("/")
        tokens = *bounds.split(".."), count_text
        first, last, count = (Fraction(repr(float(token))) for token in tokens)
    except ValueError:
        first = last = count = Fraction(0)
    if count.denominator != 1 or count < (1 if first == last else 2):
        raise InputError(f"{key}: {text} is not a range such as 1.5..3.5/41 (first..last/count)")
    if count > max_count:
        raise InputError(f"{key}: {text} is too long; a grid may have {MAX_POINTS:,} points")
    step = (last - first) / max(int(count) - 1, 1)
    scale = math.lcm(first.denominator, step.denominator)
    start, stride = int(first * scale), int(step * scale)
    return [(start + stride * i) / scale for i in range(int(count))]


def normalize_coordinates(values: Iterable[Any]) -> tuple[Any, ...]:
    """Sort, deduplicate, and remove the rounding errors of `arange` and `linspace`."""
    values = list(values)
    max_magnitude = max((abs(value) for value in values if isinstance(value, float)), default=0.0)
    tolerance = 1e-14 * min(max_magnitude, 100.0)

    def remove_rounding_error(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        if abs(value) <= tolerance and math.frexp(value)[0] * 64 % 1 == 0:  # as in 0.3 - 3 × 0.1
            return 0.0
        rounded = float(f"{value:.10g}")
        return rounded if abs(rounded - value) <= 1e-13 * abs(value) else value

    unique = {round_coordinate(value): value for value in map(remove_rounding_error, values)}
    return tuple(sorted(unique.values()))
