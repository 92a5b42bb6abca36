"""The number of states at each energy of the periodic square lattice (Beale 1996).

With x = exp(-2J/T), Kaufman's partition function is a polynomial in x² whose coefficients are
those numbers. They have up to N bits, and cancel heavily in floating point. So the polynomial is
evaluated modulo several primes, in which the cosines and a Fourier transform are exact, and the
Chinese remainder theorem joins the results.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Residues = NDArray[np.int64]
MAX_SITES = 1024


@lru_cache(maxsize=8)
def compute_density_of_states(row_count: int, column_count: int) -> tuple[int, ...]:
    """Return the number of states with 2k broken bonds, at E = J(-2N + 4k), for k = 0 to N."""
    term_count = row_count * column_count + 1
    counts, modulus = np.zeros(term_count, object), 1
    primes = _generate_primes(math.lcm(2 * term_count, 2 * column_count))
    while modulus >> term_count == 0:
        prime = next(primes)
        residues = _compute_coefficients(row_count, column_count, prime).astype(object)
        counts += modulus * ((residues - counts) * pow(modulus, -1, prime) % prime)
        modulus *= prime
    return tuple(counts)


def _generate_primes(step: int) -> Iterator[int]:
    """Yield primes k × step + 1, small enough for a sum of products to fit in 63 bits."""
    divisors = np.arange(2, 2**15 + 1)
    return (n for n in range((2**30 - 2) // step * step + 1, 2**15, -step) if (n % divisors).all())


def _compute_roots_of_unity(order: int, prime: int) -> Residues:
    """Return the powers of a primitive root of unity of this `order`, modulo `prime`."""
    divisors = [order // factor for factor in range(2, order + 1) if order % factor == 0]
    candidates = (pow(base, (prime - 1) // order, prime) for base in range(2, prime))
    root = next(c for c in candidates if all(pow(c, exponent, prime) != 1 for exponent in divisors))
    return np.array([pow(root, exponent, prime) for exponent in range(order)])


def _compute_modular_power(base: Residues, exponent: int, prime: int) -> Residues:
    result = np.ones_like(base)
    for bit in f"{exponent:b}":
        result = result * result % prime
        if bit == "1":
            result = result * base % prime
    return result


def _compute_coefficients(row_count: int, column_count: int, prime: int) -> Residues:
    term_count, half = row_count * column_count + 1, (prime + 1) // 2
    x = _compute_roots_of_unity(2 * term_count, prime)[:term_count]
    square, roots = x * x % prime, _compute_roots_of_unity(2 * column_count, prime)
    cosines = (
        (roots[1:column_count] + roots[:column_count:-1]) * half % prime
    )  # of πl/n, for 0 < l < n

    # With b = x(1 - x²), b^m × 2 cosh(m γ_l) follows from b × 2 cosh γ_l by recurrence in m.
    b = x * (1 - square) % prime
    first = ((1 + square) ** 2 - 2 * b * cosines[:, None]) % prime
    previous, hyperbolic, b_squared = np.full_like(first, 2), first, b * b % prime
    for _ in range(row_count - 1):
        previous, hyperbolic = hyperbolic, (first * hyperbolic - b_squared * previous) % prime

    def raise_to_row_count(base: Residues) -> Residues:
        return _compute_modular_power(base % prime, row_count, prime)

    total = np.zeros(term_count, np.int64)
    for sign in (1, -1):  # the factors l and 2n - l are paired; 0 and n are unpaired
        factors = [
            raise_to_row_count(1 - x) + sign * raise_to_row_count(x + square),
            *(hyperbolic + 2 * sign * raise_to_row_count(b)),
            raise_to_row_count(1 + x) + sign * raise_to_row_count(x - square),
        ]
        for parity in (0, 1):
            product = np.ones(term_count, np.int64)
            for factor in factors[parity::2]:
                product = product * factor % prime
            total += product
    values, powers = total % prime * half % prime, np.arange(term_count)
    transform = square[-np.outer(powers, powers) % term_count]
    high, low = (transform @ digits % prime for digits in np.divmod(values, 2**15))
    return np.asarray((high * 2**15 + low) % prime * pow(term_count, -1, prime) % prime)
