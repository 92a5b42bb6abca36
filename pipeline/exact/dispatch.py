"""Selection of an exact method within a time budget.

Costs in seconds are estimated from sizes and never measured, so the selection is reproducible.
"""

from functools import lru_cache, partial

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.exact.enumeration import (
    MAX_SITES,
    EnergyLevels,
    compute_in_chunks,
    enumerate_levels,
    is_enumerable,
)
from pipeline.exact.kaufman import compute_kaufman_values
from pipeline.exact.onsager import compute_onsager_values
from pipeline.exact.potts import enumerate_potts_levels
from pipeline.exact.ring import compute_ring_values
from pipeline.exact.transfer import TransferMatrix
from pipeline.models.base import IsingModel, Model
from pipeline.models.lattice import Lattice, build_hypercubic
from pipeline.models.potts import Potts

_get_levels = lru_cache(maxsize=16)(enumerate_levels)
_get_transfer_matrix = lru_cache(maxsize=4)(TransferMatrix)
_CHUNK_SIZE = 2**20
_SECONDS_PER_STATE = 6e-9
_MAX_TRANSFER_SITES = 2**14


def compute_exact_values(
    model: Model, temperatures: Floats, field: float, seconds: float = 10.0
) -> dict[str, Floats]:
    """Return the averages per site, by temperature, that take at most about `seconds`."""
    if isinstance(model, Potts):
        return _compute_potts_values(model, temperatures, field, seconds)
    if not isinstance(model, IsingModel):
        return {}
    if levels := get_levels_within_budget(model, seconds):
        return levels.compute_averages(temperatures, field)
    is_symmetric = field == 0 and not np.any(model.fields) and not _count_clamped_sites(model)
    values = {"magnetization": np.zeros(len(temperatures))} if is_symmetric else {}
    if isinstance(model, Lattice):
        if _is_hypercubic(model, 1) and model.periodic:
            ring_values = compute_ring_values(model.site_count, model.coupling, temperatures, field)
            return ring_values | values
        if is_square_torus(model) and field == 0:
            compute = partial(compute_kaufman_values, model.shape, abs(model.coupling))
            chunk_size = _CHUNK_SIZE // max(1024, model.shape[-1])
            return compute_in_chunks(compute, temperatures, chunk_size) | values
    transfer = model.site_count <= _MAX_TRANSFER_SITES and _get_transfer_matrix(model)
    if transfer and transfer.estimate_seconds() * len(temperatures) <= seconds:
        return transfer.compute_averages(temperatures, field) | values
    return values


def _compute_potts_values(
    model: Potts, temperatures: Floats, field: float, seconds: float
) -> dict[str, Floats]:
    """The field's energy is -h N/q, minus h (q - 1)/q times the total magnetization."""
    state_count = model.state_count
    shift = -field / state_count
    if state_count == 2:
        values = compute_exact_values(model.ising_lattice, temperatures, field / 2, seconds)
        shift -= model.ising_lattice.edges()[2].sum() / model.site_count
    elif is_enumerable(model.site_count, state_count):
        levels = enumerate_potts_levels(model)
        values = levels.compute_averages(temperatures, field * (state_count - 1) / state_count)
    else:
        values = {} if field else {"magnetization": np.zeros(len(temperatures))}
    return values | {
        name: values[name] + shift for name in ("energy", "free_energy") if name in values
    }


def get_levels_within_budget(model: Model, seconds: float) -> EnergyLevels | None:
    if not isinstance(model, IsingModel):
        return None
    free_count = model.site_count - _count_clamped_sites(model)
    if free_count > MAX_SITES or 2**free_count * _SECONDS_PER_STATE > seconds:
        return None
    return _get_levels(model)


def compute_infinite_values(model: Model, temperatures: Floats, field: float) -> dict[str, Floats]:
    """Return the thermodynamic limit of the same lattice; {} if it is not known."""
    if isinstance(model, Lattice) and _is_hypercubic(model, 2) and field == 0 and model.coupling:
        return compute_onsager_values(abs(model.coupling), temperatures)
    return {}


def is_square_torus(lattice: Lattice) -> bool:
    """Return whether this is the periodic square ferromagnet, up to reversing one sublattice."""
    if not (_is_hypercubic(lattice, 2) and lattice.periodic and lattice.coupling):
        return False
    return lattice.coupling > 0 or not any(length % 2 for length in lattice.shape)


def _is_hypercubic(lattice: Lattice, dimension_count: int) -> bool:
    return lattice.bonds == build_hypercubic("", dimension_count, 2).bonds


def _count_clamped_sites(model: Model) -> int:
    # A lattice has none, and may be too large to scan at every point.
    return 0 if isinstance(model, Lattice) else int(np.count_nonzero(model.get_clamped_spins()))
