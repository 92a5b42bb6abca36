"""Every layout of the bit-parallel kernel, on lattices too large to enumerate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from pipeline.samplers.multispin import lattice as lattice_sampler
from pipeline.samplers.multispin.block_layout import generate_block_layouts
from pipeline.samplers.multispin.layout_selection import select_layout
from pipeline.samplers.multispin.strip_layout import StripLayout

LATTICES = [
    ("square", {}),
    ("square", {"coupling_y": -1}),
    ("chain", {"next_coupling": -1}),
    ("cubic", {"coupling": -1, "Lz": 3}),
    ("triangular", {"coupling": -1}),
    ("honeycomb", {"coupling": -1}),
    ("kagome", {}),
    ("square", {"offsets": [[2, 1], [1, -2]]}),
]


@settings(max_examples=60)
@given(
    case=st.sampled_from(LATTICES),
    length=st.integers(3, 70),
    width=st.integers(3, 20),
    boundary=st.sampled_from(["periodic", "open"]),
    layout_index=st.integers(0, 21),
)
def test_running_totals_equal_the_energy_of_the_spins(
    build_lattice, case, length, width, boundary, layout_index
):
    """They drift with a stale ghost cell, a wrong neighbour or two neighbours flipped at once."""
    name, values = case
    lengths = {} if name == "chain" else {"Ly": width}
    model = build_lattice(name, length, boundary=boundary, **values, **lengths)
    layouts = [
        StripLayout(model),
        *(generate_block_layouts(model) if model.site_count < 200 else ()),
    ]
    layout, field = (
        layouts[layout_index % len(layouts)],
        0.3 * (layout_index % 2) * (model.degree == 4),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lattice_sampler, "select_layout", lambda _: layout)
        sampler = lattice_sampler.MultispinLatticeSampler(model, field, np.random.SeedSequence(0))
    out, flipped = np.empty((3, 3, sampler.chain_count)), np.zeros(model.site_count, bool)
    for _ in range(3):
        before = sampler.get_spins()
        sampler.advance(5.0, out)
        flipped |= (sampler.get_spins() != before).any(0)
    spins = sampler.get_spins()
    order = np.linalg.norm(spins @ model.order_patterns().T.astype(float), axis=1)
    assert out[-1] * model.site_count == pytest.approx(
        np.array([model.compute_energy(spins, field), spins.sum(1), order]), abs=1e-9
    )
    assert flipped.mean() > 0.99
    assert sorted(layout.compute_site_order()) == list(range(model.site_count))


@pytest.mark.parametrize("field", [0.0, 0.4])
@pytest.mark.parametrize(
    ("name", "values"), [("triangular", {}), ("square", {"next_coupling": -1})]
)
def test_every_block_layout_of_an_open_lattice_has_the_exact_energy(
    build_lattice, monkeypatch, name, values, field
):
    """Half of them give edge sites bonds to clamped spins, which must cancel."""
    model, temperature = build_lattice(name, 4, boundary="open", **values), 2.5
    states = 1 - 2 * (np.arange(2**16)[:, None] >> np.arange(16) & 1)
    first, second, couplings = model.edges()
    energies = -(states[:, first] * states[:, second]) @ couplings - field * states.sum(1)

    def compute_exact_energy(temperature):
        return special.softmax(-energies / temperature) @ energies / 16

    layouts = list(generate_block_layouts(model))
    assert len(layouts) == 10
    for seed, layout in enumerate(layouts):
        monkeypatch.setattr(lattice_sampler, "select_layout", lambda _, layout=layout: layout)
        sampler = lattice_sampler.MultispinLatticeSampler(
            model, field, np.random.SeedSequence(seed)
        )
        out = np.empty((10_000, 3, sampler.chain_count))
        sampler.advance(temperature, out)
        means = out[500:, 0].mean(0)
        tolerance = 4.5 * stats.sem(means)
        assert abs(means.mean() - compute_exact_energy(temperature)) < tolerance
        assert abs(means.mean() - compute_exact_energy(1.02 * temperature)) > tolerance


@pytest.mark.parametrize("boundary", ["periodic", "open"])
@pytest.mark.parametrize(
    ("name", "length", "values"),
    [("square", 8, {}), ("square", 9, {}), ("cubic", 4, {}), ("square", 2, {"Ly": 999})],
)
def test_small_and_narrow_lattices_fill_half_of_the_lanes(
    build_lattice, name, length, values, boundary
):
    layout = select_layout(build_lattice(name, length, boundary=boundary, **values))
    assert layout.lattice.site_count >= len(layout.programs[0].visits) * layout.width / 2
