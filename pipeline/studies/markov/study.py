"""A user's transition matrix: paths on the workers, exact results in a stage."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.core.records import Record
from pipeline.core.settings import ParameterScope, PositiveInt
from pipeline.core.study import Input, Study
from pipeline.core.variables import Variable
from pipeline.io.options import TableOptions
from pipeline.studies.markov.estimator import MarkovChain, check_result_size
from pipeline.studies.markov.experiment import PATHS_PER_GROUP, PathExperiment, PathProgress
from pipeline.studies.markov.model import Orientation, Transitions, read_described_transitions
from pipeline.studies.markov.sampler import estimate_step_seconds

#: The index type is part of the point key. Large chains use int32, which saves a copy.
_MAX_WIDE_INDEX_ENTRIES = 2**22


@lru_cache(maxsize=2)
def _build_chain(data: Input) -> MarkovChain:
    names, orientation, max_sum_error = json.loads(data.arrays["about"].tobytes())
    csr_arrays = [data.arrays[name] for name in ("data", "indices", "indptr")]
    matrix = sparse.csr_array(tuple(csr_arrays), (len(csr_arrays[2]) - 1,) * 2)
    return MarkovChain(Transitions(matrix, names and tuple(names), orientation, max_sum_error))


class MarkovStudy(TableOptions, Study):
    variables: ClassVar[Mapping[str, Variable]] = {
        "occupancy": Variable("Occupancy", "Fraction of a simulated path's steps", ("state",)),
        "paths": Variable("Paths", "Independent paths simulated"),
    }
    progress_schema = PathProgress

    orientation: Orientation | None
    start: Annotated[str | None, Field(coerce_numbers_to_str=True)]
    steps: Annotated[PositiveInt, Field(le=10**9)]
    chains: Annotated[PositiveInt, ParameterScope.RUNTIME]

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input:
        super().read_input([], mask)
        if len(sources) != 1:
            raise InputError(f"{self.workflow} needs one transition matrix: give --input FILE")
        transitions, description = read_described_transitions(
            sources[0], self.orientation, options=self
        )
        check_result_size(MarkovChain(transitions))
        index_type = np.int64 if transitions.matrix.nnz <= _MAX_WIDE_INDEX_ENTRIES else np.int32
        arrays = {
            "data": transitions.matrix.data,
            "indices": transitions.matrix.indices.astype(index_type, copy=False),
            "indptr": transitions.matrix.indptr.astype(index_type, copy=False),
            "about": np.frombuffer(json.dumps(transitions[1:]).encode(), np.uint8),
        }
        return Input(arrays, description)

    def get_chain(self) -> MarkovChain:
        assert self.data is not None
        return _build_chain(self.data)

    def get_start_state(self) -> int:
        """Return the index of `start`; by default, of the first state that is not absorbing."""
        if self.start is None:
            return int((self.get_chain().matrix.diagonal() < 1).argmax())
        return self.get_chain().get_state_index(self.start)

    def build_experiment(self) -> PathExperiment:
        chain, group_count = self.get_chain(), -(-self.chains // PATHS_PER_GROUP)
        start, step_seconds = self.get_start_state(), estimate_step_seconds(chain.matrix)
        return PathExperiment(chain, start, self.steps, group_count, step_seconds)

    def reduce_records(self, records: Sequence[Record]) -> dict[str, Any]:
        path_count = sum(PathProgress.decode(record.progress).path_count for record in records)
        if path_count < 2:
            return {}
        mean, square = np.sum([record.arrays["shares"] for record in records], axis=0) / path_count
        variance = np.maximum(square - mean**2, 0) / (path_count - 1)
        error = np.sqrt(variance + (2 / (path_count * self.steps)) ** 2)  # a state may go unvisited
        return {"occupancy": mean, "occupancy_error": error, "paths": path_count}
