"""Greedy colouring and the frustration test, for graphs in CSR form."""

import numpy as np
from numpy.typing import NDArray

from pipeline.simd.jit import jit


@jit
def colour_graph(starts: NDArray[np.int64], neighbours: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give each node the lowest colour that no earlier neighbour has."""
    node_count = len(starts) - 1
    colours = np.empty(node_count, np.int64)
    last_blocked_node = np.full(node_count + 1, -1)
    for node in range(node_count):
        for edge in range(starts[node], starts[node + 1]):
            if neighbours[edge] < node:
                last_blocked_node[colours[neighbours[edge]]] = node
        colour = 0
        while last_blocked_node[colour] == node:
            colour += 1
        colours[node] = colour
    return colours


@jit
def find_satisfying_state(
    starts: NDArray[np.int64], neighbours: NDArray[np.int64], couplings: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return a state that satisfies every bond, as ±(1 + component index); empty if none exists."""
    node_count = len(starts) - 1
    labels, stack, component_count = (
        np.zeros(node_count, np.int64),
        np.empty(node_count, np.int64),
        0,
    )
    for root in range(node_count):
        if labels[root]:
            continue
        component_count += 1
        labels[root], stack[0], stack_size = component_count, root, 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            for edge in range(starts[node], starts[node + 1]):
                neighbour = neighbours[edge]
                expected = labels[node] if couplings[edge] > 0 else -labels[node]
                if not labels[neighbour]:
                    labels[neighbour], stack[stack_size] = expected, neighbour
                    stack_size += 1
                elif labels[neighbour] != expected:
                    return labels[:0]
    return labels
