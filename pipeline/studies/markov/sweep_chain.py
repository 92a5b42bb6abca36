"""One sweep of a sampler as a `MarkovChain`."""

from pipeline.core.errors import InputError
from pipeline.core.study import Study
from pipeline.studies.equilibrium.study import EquilibriumStudy
from pipeline.studies.markov.estimator import MarkovChain
from pipeline.studies.markov.sweep_matrix import build_point_matrix


def build_sweep_chain(study: Study) -> MarkovChain:
    """Return the chain of one sweep at the single point of an equilibrium study."""
    if not isinstance(study, EquilibriumStudy) or study.axes:
        raise InputError("sweep_chain requires an equilibrium study without grid.* settings")
    return MarkovChain(build_point_matrix(study), "rows")
