"""The settings under `model` for couplings read from the input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.core.errors import InputError
from pipeline.core.study import Input
from pipeline.io.graph_objects import convert_couplings
from pipeline.io.graphs import GraphOptions, read_terms
from pipeline.io.terms import Terms
from pipeline.models.couplings import Couplings
from pipeline.models.problems import Problem, ProblemType
from pipeline.models.settings import ModelSettings

_OBJECTIVES = {
    "ising": "E = −Σ J s s′ − Σ h s, each pair once",
    "maxcut": "cut = Σ w over the edges between the sides",
    "qubo": "E = Σ Q x x′ with x = 0 or 1, each pair once",
}


class GraphSettings(GraphOptions, ModelSettings):
    def read_input(self, sources: Sequence[Any], problem_type: ProblemType | None = None) -> Input:
        if len(sources) != 1:
            raise InputError(
                f"input: expected one graph, not {len(sources)}; give --input FILE with lines"
                " `i j value`, a matrix, or a .qubo file"
            )
        if isinstance(source := sources[0], Couplings):
            terms = convert_couplings(source)
        else:
            terms = read_terms(source, problem_type, self)
        problem = Problem.from_terms(terms, problem_type)
        coordinates = {}
        if terms.objects is not None:
            objects = terms.objects[np.argsort(terms.labels)]
            if objects.tolist() != problem.labels.tolist():
                coordinates["variable"] = objects
        return Input(problem.arrays, _describe_problem(terms, problem), coordinates)

    def build_model(self, data: Input | None, seed: int) -> Couplings:
        assert data is not None
        return Problem(data.arrays).to_couplings()


def _describe_problem(terms: Terms, problem: Problem) -> str:
    pair_count = int(np.not_equal(*problem.arrays["ends"]).sum())
    counts = f"{len(terms.labels):,} variables, {pair_count:,} pairs"
    if linear_count := len(problem.arrays["values"]) - pair_count:
        counts += f", {linear_count:,} linear terms"
    objective = _OBJECTIVES[problem.problem_type]
    if terms.objective:
        objective = terms.objective
    elif problem.problem_type == "qubo" and terms.symmetric:
        objective = "E = xᵀQx with x = 0 or 1, each pair twice"
    if terms.offset:
        objective += f", offset {terms.offset:.15g}"
    return f"Read {terms.source} ({terms.layout}): {counts}; {problem.problem_type}: {objective}"
