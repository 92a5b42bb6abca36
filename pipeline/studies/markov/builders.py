"""Transition matrices whose stationary distribution is a Boltzmann distribution."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from pipeline.core.arrays import Floats

MAX_SWEEP_SITES = 10


def build_metropolis_matrix(
    energies: Floats, proposal: sparse.csr_array, temperature: float
) -> sparse.csr_array:
    """Accept i → j with probability min(1, exp(-ΔE/T) q(j → i)/q(i → j))."""
    entries = sparse.triu(proposal, 1, "coo") + sparse.tril(proposal, -1, "coo")
    source, target = (entries := entries.tocoo()).coords
    with np.errstate(divide="ignore"):
        log_reverse = np.log(proposal[target, source]) if entries.nnz else entries.data
    log_ratio = (
        log_reverse - np.log(entries.data) - (energies[target] - energies[source]) / temperature
    )
    accepted = entries.data * np.exp(np.minimum(log_ratio, 0))
    rejected = np.bincount(source, entries.data - accepted, len(energies))
    moves = sparse.coo_array((accepted, (source, target)), proposal.shape)
    return sparse.csr_array(moves + sparse.diags_array(proposal.diagonal() + rejected))


def build_sweep_matrix(
    energies: Floats,
    temperature: float,
    sites: Iterable[int] | None,
    flip_probability: Callable[[Floats], Floats],
) -> Floats:
    """Return the matrix of one visit to each of `sites`; if None, of N visits to random sites.

    Site i is up where bit i of the state index is set. `flip_probability` takes ΔE/T.
    """
    states, site_count = np.arange(len(energies)), len(energies).bit_length() - 1

    def apply_visit(matrix: Floats, site: int) -> Floats:
        flipped = states ^ 1 << site
        leaving = matrix * flip_probability((energies[flipped] - energies) / temperature)
        return np.asarray(matrix - leaving + leaving[:, flipped])

    matrix = np.eye(len(states))
    if sites is None:
        return np.linalg.matrix_power(
            sum(apply_visit(matrix, i) for i in range(site_count)) / site_count, site_count
        )
    for site in sites:
        matrix = apply_visit(matrix, site)
    return matrix
