"""The memory of one running sampler. `python -m benchmarks memory` checks the coefficients."""

from pipeline.core.study import MemoryFootprint
from pipeline.models.base import Model
from pipeline.samplers.settings import SamplerSettings

#: A state is in the sampler, in its record, in the packed batch, and in transit.
_STATE_COPIES = 6
_BIT_PACKED_KERNELS = "bit_parallel", "bit_couplings"


def estimate_sampler_footprint(
    model: Model, settings: SamplerSettings, ladder: tuple[float, ...] | None = None
) -> MemoryFootprint:
    """Estimate the memory of one replica group; `ladder` holds the temperatures of tempering."""
    plan = settings.plan_sampler(model, ladder or 1.0)
    spin_count = model.site_count * plan.chain_count * (len(ladder) if ladder else 1)
    state_bytes = spin_count / 8 if plan.kernel in _BIT_PACKED_KERNELS else spin_count
    # Only the kernel for plain lattices needs no neighbour table.
    table_bytes = model.site_count if plan.kernel == "bit_parallel" else 30 * model.neighbour_count
    return MemoryFootprint(_STATE_COPIES * state_bytes + table_bytes, state_bytes)
