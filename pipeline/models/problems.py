"""Optimization problems, and their conversion to spin couplings with the same energy.

ising    E = -Σ_{i<j} J_ij s_i s_j - Σ h_i s_i
maxcut   E = Σ_{i<j} w_ij s_i s_j, which is Σw minus twice the cut
qubo     E = Σ_{i≤j} Q_ij x_i x_j, with x = (1 + s)/2
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.core.arrays import Floats
from pipeline.core.errors import InputError
from pipeline.core.records import Arrays
from pipeline.io.terms import Terms
from pipeline.models.base import Spins
from pipeline.models.couplings import Couplings
from pipeline.models.term_sums import sum_terms

ProblemType = Literal["ising", "maxcut", "qubo"]
_MAX_MAGNITUDE, _MIN_MAGNITUDE = 1e100, 1e-100


class SignConvention(NamedTuple):
    """The signs of Σ_{i<j} value x_i x_j and Σ value x_i in E, where x is `low_value` or 1."""

    quadratic_sign: int
    linear_sign: int
    low_value: int


SIGN_CONVENTIONS = {
    "ising": SignConvention(-1, -1, -1),
    "maxcut": SignConvention(1, 0, -1),
    "qubo": SignConvention(1, 1, 0),
}


def _encode_json(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem as canonical numeric arrays, independent of the input's format and order."""

    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def from_terms(cls, terms: Terms, requested_type: ProblemType | None) -> Self:
        problem_type = requested_type or terms.problem or "ising"
        if terms.problem not in (None, problem_type):
            raise InputError(
                f"problem={requested_type}: {terms.source} holds a problem={terms.problem}"
            )
        if problem_type == "qubo" and terms.mirrored:
            raise InputError(
                f"{terms.mirrored}: this pair is also listed the other way round, which in a QUBO"
                " may or may not be meant to add up; list it once"
            )
        order = np.argsort(terms.labels)
        ranks = np.argsort(order)
        ends = np.sort([ranks[terms.upper.row], ranks[terms.upper.col]], axis=0)
        is_pair, values = ends[0] != ends[1], terms.upper.data
        if problem_type == "qubo" and terms.symmetric:  # x'Qx
            values = values * (1 + is_pair)
        indices = np.flatnonzero(
            (values != 0) & (is_pair | bool(SIGN_CONVENTIONS[problem_type].linear_sign))
        )
        indices = indices[np.argsort(ends[0, indices] * len(order) + ends[1, indices])]
        if len(indices) and not _MIN_MAGNITUDE <= abs(values[indices]).max() <= _MAX_MAGNITUDE:
            raise InputError(f"{terms.source}: the largest value must be between 1e-100 and 1e100")
        labels = terms.labels[order]
        label_arrays = (
            {"names": _encode_json(labels.tolist())}
            if labels.dtype == object
            else {"numbers": labels}
        )
        arrays: Arrays = {
            "kind": _encode_json(problem_type),
            "ends": ends[:, indices].astype(np.int32),
            "values": values[indices],
            "offset": np.array(terms.offset + 0.0),
        }
        return cls(arrays | label_arrays)

    @cached_property
    def problem_type(self) -> str:
        return str(json.loads(self.arrays["kind"].tobytes()))

    @cached_property
    def labels(self) -> NDArray[Any]:
        if "numbers" in self.arrays:
            return self.arrays["numbers"]
        return np.array(json.loads(self.arrays["names"].tobytes()), object)

    def _compute_weights(self) -> Floats:
        (first, second), convention = self.arrays["ends"], SIGN_CONVENTIONS[self.problem_type]
        return self.arrays["values"] * np.where(
            first == second, convention.linear_sign, convention.quadratic_sign
        )

    def to_couplings(self, sign: int = 1) -> Couplings:
        """Return the Ising model whose energy is `sign` times the problem's."""
        (first, second), variable_count = self.arrays["ends"], len(self.labels)
        weights = sign * self._compute_weights()
        low_value = SIGN_CONVENTIONS[self.problem_type].low_value
        # x = midpoint + half_range × s
        midpoint, half_range = (1 + low_value) / 2, (1 - low_value) / 2
        is_pair = first != second
        linear_weights = np.bincount(first[~is_pair], weights[~is_pair], variable_count)
        upper = sparse.coo_array(
            (weights[is_pair], (first[is_pair], second[is_pair])), (variable_count, variable_count)
        )
        symmetric = sparse.csr_array(upper + upper.T)
        offset = sign * self.arrays["offset"] + midpoint * (
            linear_weights.sum() + midpoint * upper.sum()
        )
        return Couplings(
            symmetric * -(half_range**2),
            -half_range * (linear_weights + midpoint * symmetric.sum(1)),
            float(offset),
        )

    def decode_spins(self, spins: Spins) -> NDArray[np.int8]:
        low_value = SIGN_CONVENTIONS[self.problem_type].low_value
        return np.maximum(spins, low_value).astype(np.int8, copy=False)

    @cached_property
    def weight_limbs(self) -> Floats:
        """[limb, term], summing to the weights. Any signed sum within one limb is exact."""
        remainder, limbs = self._compute_weights(), list[Floats]()
        bit_count = 50 - len(remainder).bit_length()
        while not limbs or remainder.any():
            exponent = math.frexp(abs(remainder).max(initial=0))[1] - bit_count
            limbs.append(np.ldexp(np.trunc(np.ldexp(remainder, -exponent)), exponent))
            remainder = remainder - limbs[-1]
        return np.array(limbs)

    def compute_energies(self, spins: Spins) -> Floats:
        """Return the energies of spins[state, variable], summed exactly and rounded once."""
        states = np.ascontiguousarray(self.decode_spins(spins).T)
        ends = np.array(self.arrays["ends"], order="C")
        totals = np.zeros((len(self.weight_limbs), len(spins)))
        for weights, total in zip(self.weight_limbs, totals, strict=True):
            sum_terms(ends, weights, states, total)
        offset = self.arrays["offset"].item()
        return np.array([math.fsum([*sums, offset]) for sums in totals.T.tolist()])

    def compute_energy(self, spins: Spins) -> float:
        return float(self.compute_energies(spins[None])[0])

    def compute_cut(self, spins: Spins) -> float:
        first, second = self.arrays["ends"]
        return math.fsum(self.arrays["values"][spins[first] != spins[second]])
