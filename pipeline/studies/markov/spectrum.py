"""The spectral gap 1 - |λ₂| of a Markov chain, with control of its rounding error.

The eigenvalues of a non-normal matrix can move by far more than its entries do. So the matrix is
first reduced exactly and balanced, and every result is computed again after a perturbation that
exceeds the rounding error. A gap too small for that comes from the inverse of I - P instead.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from pipeline.core.arrays import Floats
from pipeline.studies.markov.classes import find_classes
from pipeline.studies.markov.stationary import (
    MAX_DENSE_STATES,
    FundamentalMatrix,
    NotComputableError,
    compute_stationary,
    order_by_band,
    solve_detailed_balance,
)

Complexes = NDArray[np.complex128]

_MAX_SPARSE_ENTRIES, _MAX_BAND_WORK = 10**6, 2**32
_MAX_MERGED_ROWS = 2**21  # over all rounds
_PERTURBATION = 1e-14
#: Relative errors of a gap: what is accepted, and what is not worth refining.
_TOLERANCE, _NEGLIGIBLE_ERROR = 1e-6, 1e-9
_SMALL_GAP = 1e-4
_MAX_PERIOD = 2**20
_MAX_NEWTON_STEPS = 60
_ILL_CONDITIONED = "λ₂ is ill-conditioned: rounding errors change the gap in its first six digits"


class _Gap(NamedTuple):
    value: float
    error: float

    def is_within(self, tolerance: float) -> bool:
        return self.error < tolerance * self.value


def compute_spectral_gap(matrix: sparse.csr_array) -> float:
    """Return 0 if the chain does not converge. Raises `NotComputableError` with the reason."""
    if matrix.shape[0] > MAX_DENSE_STATES and matrix.nnz > _MAX_SPARSE_ENTRIES:
        raise NotComputableError(
            f"above {MAX_DENSE_STATES:,} states the limit is {_MAX_SPARSE_ENTRIES:,} entries, "
            f"got {matrix.nnz:,}"
        )
    classes = find_classes(matrix)
    if len(classes.recurrent) > 1 or classes.periods[0] > 1:
        return 0.0
    # The matrix is block triangular, so its eigenvalues are those of its classes.
    entries, labels = matrix.tocoo(), classes.class_indices
    leaving = labels[entries.row] != labels[entries.col]
    exits = np.bincount(entries.row, entries.data * leaving)
    is_single = (np.bincount(labels) == 1)[labels] & (exits > 0)
    gaps = [exits[is_single].min(initial=1.0)]
    for members in classes.list_members():
        if len(members) > 1:
            gaps.append(_compute_class_gap(matrix[members][:, members], exits[members]))
    return float(min(gaps))


def _compute_class_gap(block: sparse.csr_array, exits: Floats) -> float:
    """Return the gap of one class; if it has `exits`, 1 minus its spectral radius."""
    is_closed, is_reversible = not exits.any(), solve_detailed_balance(block) is not None
    if is_closed and not is_reversible:
        with suppress(NotComputableError):
            if (reduced_gap := _compute_reduced_gap(block)) is not None:
                return reduced_gap
    first, second = _compute_spectra(block, is_closed, is_reversible)
    radius, other_radius = float(abs(first).max()), float(abs(second).max())
    gap = _Gap(1 - radius, max(abs(other_radius - radius), _PERTURBATION))
    if gap.value < _SMALL_GAP and not gap.is_within(_NEGLIGIBLE_ERROR):
        period = _find_period(first, block.shape[0]) if is_closed else 1
        refined = _compute_small_gap(block, exits, period)
        if refined.error < gap.error and abs(refined.value - gap.value) < 10 * gap.error:
            gap = refined
    if not gap.is_within(_TOLERANCE):
        raise NotComputableError(_ILL_CONDITIONED)
    return gap.value


def _compute_reduced_gap(matrix: sparse.csr_array) -> float | None:
    """Remove structure that gives defective eigenvalues, exactly; None if there is none.

    If every state has the probability v_j of going to j, then P = 1vᵀ + (1 - Σv) R, and the
    eigenvalues other than 1 are those of the chain R times 1 - Σv (Brauer's theorem).
    """
    minima = matrix.min(0).toarray()
    if not minima.any():
        merged = _merge_equal_rows(matrix)
        return None if merged is matrix else compute_spectral_gap(merged)
    remainder = matrix.copy()
    remainder.data -= minima[remainder.indices]
    remainder.data[remainder.data < 2**-50 * matrix.data] = 0  # from normalising the rows
    remainder.eliminate_zeros()
    sums, weight = remainder.sum(1), math.fsum(minima)
    if not sums.all() or weight > 1 - 1e-12:
        return 1.0
    remainder.data /= sums.repeat(np.diff(remainder.indptr))
    return weight + (1 - weight) * compute_spectral_gap(remainder)


def _merge_equal_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Merging two states that have equal rows removes one eigenvalue 0 and keeps the others."""
    merged, work = matrix, 0
    while (work := work + merged.shape[0]) < _MAX_MERGED_ROWS:
        columns, values = (np.split(x, merged.indptr[1:-1]) for x in (merged.indices, merged.data))
        keys = (a.tobytes() + b.tobytes() for a, b in zip(columns, values, strict=True))
        groups: dict[bytes, int] = {}
        labels = [groups.setdefault(key, len(groups)) for key in keys]
        if len(groups) == len(labels):
            return merged
        membership = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
        merged = (merged[np.unique(labels, return_index=True)[1]] @ membership).sorted_indices()
    return matrix


def _compute_spectra(
    block: sparse.csr_array, is_closed: bool, is_reversible: bool
) -> tuple[Complexes, Complexes]:
    """Return two computations of the outermost eigenvalues, without the 1 of a closed class."""
    size = block.shape[0]
    if is_reversible:  # similar to a symmetric matrix, whose eigenvalues are well-conditioned
        symmetric = block.sqrt() * block.T.sqrt()
        order, width = order_by_band(symmetric)
        if size <= MAX_DENSE_STATES:
            values = linalg.eigvalsh(symmetric.toarray())[: size - is_closed]
            return values, values
        if width == 1 or size**2 * width <= _MAX_BAND_WORK:
            ordered = symmetric[order][:, order]
            band = [np.pad(ordered.diagonal(k), (0, k)) for k in range(width + 1)]
            values = np.concatenate(
                [
                    linalg.eigvals_banded(band, True, select="i", select_range=(index, index))
                    for index in (0, size - 1 - is_closed)
                ]
            )
            return values, values
    elif size <= MAX_DENSE_STATES:
        dense = block.toarray()
        first, second = (
            np.delete(values, abs(values - 1).argmin()) if is_closed else values
            for values in _compute_perturbed_eigenvalues(dense, dense)
        )
        return first, second
    left = right = np.zeros(size)
    if is_closed:
        left, right = compute_stationary(block), np.ones(size)
    if is_reversible:
        block, left, right = symmetric, np.sqrt(left), np.sqrt(left)
    return _run_arnoldi(lambda vector: block @ vector - right * (left @ vector), size, 1 - 1e-8)


def _run_arnoldi(
    multiply: Callable[[Floats], Floats], size: int, sufficient_modulus: float
) -> tuple[Complexes, Complexes]:
    """Run from two start vectors, whose results differ if the eigenvalues are ill-conditioned."""
    operator = sparse_linalg.LinearOperator((size, size), multiply, dtype=float)
    options: dict[str, Any] = {"ncv": 30, "maxiter": 30, "tol": 1e-8, "return_eigenvectors": False}
    spectra = []
    for start in np.random.default_rng(0).normal(size=(2, size)):
        try:
            spectra.append(sparse_linalg.eigs(operator, 4, v0=start, **options))
        except sparse_linalg.ArpackNoConvergence as error:
            # No unconverged value can exceed one that has reached the bound on the spectrum.
            if abs(error.eigenvalues).max(initial=0) < sufficient_modulus:
                raise NotComputableError(
                    f"Arnoldi's method did not converge on a class of {size:,} states"
                ) from None
            spectra.append(error.eigenvalues)
    return spectra[0], spectra[1]


def _compute_perturbed_eigenvalues(matrix: Floats, bounds: Floats) -> tuple[Complexes, Complexes]:
    """Solve without and with a perturbation. The entries' errors are proportional to `bounds`."""
    exponents = _compute_balancing(bounds)
    balanced, scale = _scale_matrix(matrix, exponents), _scale_matrix(bounds, exponents).max()
    noise = _PERTURBATION * scale * np.random.default_rng(0).normal(size=matrix.shape)
    return linalg.eigvals(balanced), linalg.eigvals(balanced + noise)


def _scale_matrix(matrix: Floats, exponents: Floats) -> Floats:
    """D⁻¹AD for D = 2^exponents, which may itself be out of floating-point range."""
    integers = np.floor(exponents).astype(np.int32)
    factors = np.exp2(exponents - integers)
    with np.errstate(over="ignore"):
        return np.asarray(
            np.ldexp(matrix * factors / factors[:, None], integers - integers[:, None])
        )


def _compute_balancing(matrix: Floats) -> Floats:
    """The exponents that minimise the off-diagonal sum of D⁻¹AD, by Newton's method.

    This removes a drift. LAPACK's balancing is local, and leaves a uniform drift as it is.
    """
    size = len(matrix)
    exponents, scaled = np.zeros(size), matrix * (1 - np.eye(size))
    negligible = 1e-17 * matrix.max()
    for _ in range(_MAX_NEWTON_STEPS):
        if (total := scaled.sum()) <= negligible:
            break
        gradient = (scaled.sum(0) - scaled.sum(1)) / total
        hessian = csgraph.laplacian((scaled + scaled.T) / total)
        hessian[np.diag_indices(size)] += 1e-12 * hessian.max()
        step = -linalg.cho_solve(linalg.cho_factor(hessian), gradient) / math.log(2)
        if -gradient @ step < 1e-10:
            break
        step *= min(1.0, 2**20 / abs(step).max())
        while (trial := _scale_matrix(scaled, step)).max() > total or trial.sum() > total:
            step /= 2
        exponents, scaled = exponents + step, trial
    return exponents


def _find_period(eigenvalues: Complexes, size: int) -> int:
    """The power of the chain in which all its outermost eigenvalues lie near 1."""
    moduli = abs(eigenvalues)
    outermost = eigenvalues[moduli > moduli.max() - 100 * _PERTURBATION]
    phases = np.angle(outermost) / (2 * np.pi)
    return math.lcm(*(Fraction(phase).limit_denominator(size).denominator for phase in phases))


def _compute_small_gap(block: sparse.csr_array, exits: Floats, period: int) -> _Gap:
    """From the largest eigenvalues 1 / (1 - λ^period) of the inverse of I - P^period.

    Powers and elimination involve no subtraction, so a weak link keeps its relative accuracy.
    """
    size = block.shape[0]
    if period > (_MAX_PERIOD if size <= MAX_DENSE_STATES else 1):
        return _Gap(math.nan, math.inf)
    if period > 1:
        block = sparse.csr_array(np.linalg.matrix_power(block.toarray(), period))
        if find_classes(block).class_indices.any():  # a product of weak links has underflowed
            return _Gap(math.nan, math.inf)
    try:
        distribution = np.zeros(size) if exits.any() else compute_stationary(block)
        inverse = (
            FundamentalMatrix(block, np.arange(size), exits)
            if exits.any()
            else FundamentalMatrix.from_irreducible(block, distribution)
        )
    except NotComputableError:
        return _Gap(math.nan, math.inf)
    scale = inverse.multiply(np.ones((size, 1))).max()
    if not scale < 1e305:
        raise NotComputableError("the gap is below the range of floating-point numbers")
    if size <= MAX_DENSE_STATES:
        visits = inverse.multiply(np.eye(size)) / scale
        spectra = _compute_perturbed_eigenvalues(
            visits - distribution @ visits, visits + distribution @ visits
        )
    else:

        def multiply(vector: Floats) -> Floats:
            product = inverse.multiply(vector[:, None])[:, 0] / scale
            return np.asarray(product - distribution @ product)

        spectra = _run_arnoldi(multiply, size, math.inf)
    gaps = []
    for values in spectra:
        # Re μ ≥ |μ| sin(π / size) for every eigenvalue μ of I - P, so no smaller value matters.
        rates = 1 / values[abs(values) > abs(values).max() / size] / scale
        decay = (2 * rates.real - abs(rates) ** 2).min()  # 1 - |λ^period|²
        gaps.append(-math.expm1(math.log1p(-decay) / (2 * period)) if decay < 1 else math.nan)
    return _Gap(gaps[0], abs(gaps[1] - gaps[0]))
