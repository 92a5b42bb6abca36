"""Selection of a layout for the multispin kernel. It depends only on the lattice."""

from functools import lru_cache

from pipeline.models.lattice import Lattice
from pipeline.samplers.multispin.block_layout import generate_block_layouts
from pipeline.samplers.multispin.layout import Layout
from pipeline.samplers.multispin.strip_layout import StripLayout

#: Above this many sites, searching block layouts takes longer than it is likely to save.
_MAX_BLOCK_LAYOUT_SITES = 400


def _estimate_cost(layout: Layout) -> float:
    """Estimate the nanoseconds per sweep of one chain."""
    program = layout.programs[0]
    visit_cost = 4 + 2 * layout.lattice.degree
    return (
        visit_cost * len(program.visits) + 5 * len(program.runs) + len(program.ghosts)
    ) / layout.chain_count


@lru_cache(maxsize=16)
def select_layout(lattice: Lattice) -> Layout:
    strips = StripLayout(lattice)
    if lattice.site_count > _MAX_BLOCK_LAYOUT_SITES:
        return strips
    if lattice.site_count >= 0.7 * strips.width * len(strips.programs[0].visits):
        return strips
    return min(strips, *generate_block_layouts(lattice), key=_estimate_cost)
