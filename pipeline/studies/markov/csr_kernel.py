"""Kernels over a CSR transition matrix that allocate no array of the matrix's size."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats
from pipeline.simd.jit import inline, jit

Indices = NDArray[np.signedinteger[Any]]


@inline
def find_last_at_most(values: NDArray[Any], start: int, stop: int, limit: float) -> int:
    """Bisect the sorted values[start:stop]; start - 1 if all exceed `limit`."""
    low, high = np.int64(start), np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] <= limit else (low, middle)
    return int(low - 1)


@jit
def _get_entry(starts: Indices, targets: Indices, values: Floats, row: int, column: int) -> float:
    """Return matrix[row, column]. The column indices of each row must be sorted."""
    entry = find_last_at_most(targets, starts[row], starts[row + 1], column)
    return float(values[entry]) if entry >= starts[row] and targets[entry] == column else 0.0


@jit
def has_detailed_balance(
    starts: Indices,
    targets: Indices,
    values: Floats,
    order: Indices,
    parents: Indices,
    logs: Floats,
) -> bool:
    """Set `logs` to ln π from the ratios along a spanning tree, and test every entry against it."""
    for state in order[1:]:
        parent = parents[state]
        forward = _get_entry(starts, targets, values, parent, state)
        backward = _get_entry(starts, targets, values, state, parent)
        if backward == 0:
            return False
        logs[state] = logs[parent] + (np.log(forward) - np.log(backward))
    for state in range(len(logs)):
        for entry in range(starts[state], starts[state + 1]):
            target = targets[entry]
            log_ratio = np.log(values[entry]) - np.log(
                _get_entry(starts, targets, values, target, state)
            )
            if abs(logs[target] - logs[state] - log_ratio) > 1e-10 + 1e-14 * abs(logs[state]):
                return False
    return True


@jit
def fill_band(
    starts: Indices, targets: Indices, values: Floats, index: Indices, band: Floats
) -> None:
    """Copy state i to row index[i] of a zeroed `band`, in the layout of `elimination_kernel`.

    States whose index is negative are omitted.
    """
    width = band.shape[1] // 2
    for state, row in enumerate(index):
        for entry in range(starts[state], starts[state + 1]):
            column = index[targets[entry]]
            if row >= 0 and column >= 0:
                band[row, width + column - row] = values[entry]


@jit
def describe_classes(
    starts: Indices,
    targets: Indices,
    classes: Indices,
    is_closed: NDArray[np.bool_],
    periods: Indices,
) -> None:
    """Clear `is_closed` for each class that can be left, and set the zeroed `periods`.

    The period is the gcd of level(source) + 1 - level(target) over the edges of a class, where
    the levels are those of a breadth-first search.
    """
    levels, queue = np.full(len(classes), -1), np.empty(len(classes), np.int64)
    for root, label in enumerate(classes):
        if levels[root] >= 0:
            continue
        levels[root], queue[0], head, tail = 0, root, 0, 1
        while head < tail:
            state, head = queue[head], head + 1
            for target in targets[starts[state] : starts[state + 1]]:
                if classes[target] != label:
                    is_closed[label] = False
                elif levels[target] < 0:
                    levels[target], queue[tail], tail = levels[state] + 1, target, tail + 1
                elif periods[label] != 1:
                    periods[label] = math.gcd(periods[label], levels[state] + 1 - levels[target])


@inline
def find_root(roots: NDArray[Any], state: Any) -> Any:
    """Return the root of `state` in a union-find forest, with path halving."""
    while roots[state] != state:
        roots[state] = roots[roots[state]]
        state = roots[state]
    return state


@jit
def merge_strong_components(
    starts: Indices,
    targets: Indices,
    values: Floats,
    threshold: float,
    exit_rates: Floats,
    roots: Indices,
) -> None:
    """Union-find over the entries above `threshold` times the mean off-diagonal entry of their row.

    `roots` starts as the identity. `exit_rates` receives each state's off-diagonal row sum.
    """
    for state in range(len(roots)):
        entries, total = range(starts[state], starts[state + 1]), 0.0
        for entry in entries:
            total += values[entry] * (targets[entry] != state)
        exit_rates[state] = total
        for entry in entries:
            if values[entry] * len(entries) > threshold * total:
                first, second = find_root(roots, state), find_root(roots, targets[entry])
                roots[max(first, second)] = min(first, second)
    for state in range(len(roots)):
        roots[state] = find_root(roots, state)


@jit
def add_flows(
    starts: Indices, targets: Indices, values: Floats, weights: Floats, flows: Floats
) -> None:
    """Add to flows[state, 2] the flow of weights[state, 2] along the off-diagonal entries."""
    for state in range(len(weights)):
        first, second = weights[state, 0], weights[state, 1]
        for entry in range(np.uintp(starts[state]), np.uintp(starts[state + 1])):
            target = np.uintp(targets[entry])
            if target != state:
                flows[target, 0] += first * values[entry]
                flows[target, 1] += second * values[entry]


@jit
def add_block_flows(
    starts: Indices,
    targets: Indices,
    values: Floats,
    weights: Floats,
    blocks: Indices,
    flows: Floats,
) -> None:
    """Add to flows[from, to] the flow of weights[state] between the `blocks` of the states."""
    for state, block in enumerate(blocks):
        for entry in range(starts[state], starts[state + 1]):
            flows[block, blocks[targets[entry]]] += weights[state] * values[entry]
