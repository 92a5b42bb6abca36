"""The minimum cut of a grid, by Boykov and Kolmogorov's two search trees, in floating point.

SciPy's maximum flow takes 32-bit integers only, and is several times slower on an image.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import inline, jit

#: Trees. Sides are left, right, up and down, so the opposite of a side is side ^ 1.
_SOURCE, _FREE, _SINK = 1, 0, -1
#: Parents, beside the four sides.
_TERMINAL, _ORPHAN = 4, 5
_UNROOTED = 2**30


@inline
def _get_arc_index(node: int, other: int, side: int, tree: int) -> int:
    """Between a node and the one at its `side`, in the way that flow goes if that is its child."""
    return 4 * node + side if tree == _SOURCE else 4 * other + (side ^ 1)


@jit
def _compute_depth(
    node: int,
    steps: tuple[int, ...],
    parents: NDArray[np.int8],
    depths: NDArray[np.int32],
    stamps: NDArray[np.int64],
    timestamp: int,
) -> int:
    """Steps to a terminal, remembered along the way for the rest of this round."""
    depth, current = 0, node
    while stamps[current] != timestamp:
        if parents[current] == _ORPHAN:
            return _UNROOTED
        if parents[current] == _TERMINAL:
            stamps[current], depths[current] = timestamp, 1
        else:
            depth, current = depth + 1, current + steps[parents[current]]
    depth += depths[current]
    current, left = node, depth
    while stamps[current] != timestamp:
        stamps[current], depths[current] = timestamp, left
        left, current = left - 1, current + steps[parents[current]]
    return depth


@jit
def find_minimum_cut(
    supply: NDArray[np.float64], capacities: NDArray[np.float64], columns: int
) -> NDArray[np.int8]:
    """Positive at the nodes that a minimum cut leaves with the source. Overwrites its arguments.

    supply[node] is the capacity from the source less that to the sink, and
    capacities[4 * node + side] the capacity to a neighbour. The first and last rows must be empty.
    """
    nodes, steps = len(supply), (-1, 1, -columns, columns)
    trees, parents = np.zeros(nodes, np.int8), np.full(nodes, _TERMINAL, np.int8)
    depths, stamps = np.ones(nodes, np.int32), np.zeros(nodes, np.int64)
    active, waiting = np.empty(nodes, np.int64), np.zeros(nodes, np.bool_)
    orphans = np.empty(nodes, np.int64)
    head = tail = timestamp = 0
    for node in range(nodes):
        if supply[node]:
            trees[node] = _SOURCE if supply[node] > 0 else _SINK
            active[tail], waiting[node], tail = node, True, tail + 1
    while head < tail:
        node = active[head % nodes]
        tree, bridge, across = trees[node], -1, 0
        for side in range(4 if tree else 0):  # grow, until the other tree is met
            other = node + steps[side]
            if capacities[_get_arc_index(node, other, side, tree)] > 0:
                if trees[other] == -tree:
                    bridge, across = _get_arc_index(node, other, side, tree), other
                    break
                if trees[other] == _FREE:
                    trees[other], parents[other] = tree, side ^ 1
                    depths[other], stamps[other] = depths[node] + 1, stamps[node]
                    if not waiting[other]:
                        active[tail % nodes], waiting[other], tail = other, True, tail + 1
                elif stamps[other] <= stamps[node] and depths[other] > depths[node]:
                    parents[other] = side ^ 1
                    depths[other], stamps[other] = depths[node] + 1, stamps[node]
        if bridge < 0:
            head, waiting[node] = head + 1, False
            continue

        flow = capacities[bridge]  # push all that the path can take
        for end in (node, across):
            current, tree = end, trees[end]
            while parents[current] != _TERMINAL:
                parent = current + steps[parents[current]]
                flow, current = (
                    min(
                        flow,
                        capacities[_get_arc_index(parent, current, parents[current] ^ 1, tree)],
                    ),
                    parent,
                )
            flow = min(flow, abs(supply[current]))
        capacities[bridge] -= flow
        capacities[4 * (bridge // 4 + steps[bridge % 4]) + (bridge % 4 ^ 1)] += flow
        first = last = 0
        for end in (node, across):
            current, tree = end, trees[end]
            while parents[current] != _TERMINAL:
                side, parent = parents[current], current + steps[parents[current]]
                capacities[_get_arc_index(current, parent, side, tree)] += flow
                capacities[_get_arc_index(parent, current, side ^ 1, tree)] -= flow
                if capacities[_get_arc_index(parent, current, side ^ 1, tree)] == 0:
                    parents[current], orphans[last], last = _ORPHAN, current, last + 1
                current = parent
            supply[current] -= tree * flow
            if supply[current] == 0:
                parents[current], orphans[last], last = _ORPHAN, current, last + 1

        timestamp += 1  # find new parents for the nodes that were cut off, or set them free
        while first < last:
            current, first = orphans[first % nodes], first + 1
            tree, nearest, chosen = trees[current], _UNROOTED, _ORPHAN
            for side in range(4):
                other = current + steps[side]
                if (
                    trees[other] == tree
                    and capacities[_get_arc_index(other, current, side ^ 1, tree)] > 0
                ):
                    depth = _compute_depth(other, steps, parents, depths, stamps, timestamp)
                    if depth < nearest:
                        nearest, chosen = depth, side
            if chosen != _ORPHAN:
                parents[current], depths[current], stamps[current] = chosen, nearest + 1, timestamp
                continue
            trees[current] = _FREE
            for side in range(4):
                other = current + steps[side]
                if trees[other] == tree:
                    if (
                        capacities[_get_arc_index(other, current, side ^ 1, tree)] > 0
                        and not waiting[other]
                    ):
                        active[tail % nodes], waiting[other], tail = other, True, tail + 1
                    if parents[other] == side ^ 1:
                        parents[other], orphans[last % nodes], last = _ORPHAN, other, last + 1
    return trees
