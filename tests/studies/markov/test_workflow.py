import numpy as np
import pytest
import xarray as xr

import pipeline
from pipeline.exact.enumeration import enumerate_states
from pipeline.models.lattice import build_hypercubic
from pipeline.studies.markov.builders import build_sweep_matrix


@pytest.mark.parametrize(
    "text",
    [
        "1/3,2/5\n2/3,3/5\n",
        "Weather\n\n;sun;rain\nsun;0,3333;0,6667\nrain;0,4;0,6\n",
        "from\train\tsun\nsun\t2/3\t1/3\nrain\t3/5\t2/5\n",
        "%%MatrixMarket matrix array real general\n2 2\n0.3333\n0.6666\n0.4\n0.6\n",
    ],
)
def test_one_chain_saved_in_many_ways_gives_one_law(study, tmp_path, text):
    (tmp_path / "chain.txt").write_text(text)
    summary = study({"steps": 10_000}, "markov_chain", input=tmp_path / "chain.txt")
    assert summary.stationary.dims == ("recurrent_class", "state")
    assert summary.stationary.values[0] == pytest.approx([3 / 8, 5 / 8], abs=1e-4)
    assert (abs(summary.occupancy - summary.stationary) < 4.5 * summary.occupancy_error).all()
    assert (summary.period, summary.mixing_time) == (1, 1)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("0.5,0.5\n1.2,-0.2\n", "line 2, column 2: the probability -0.2 is negative"),
        ("0.5,0.5,0\n0.3,0.3,0.3\n0,0.1,0.9\n", "line 2: the probabilities sum to 0.9"),
        ("0.5,0.5,0\n0.1,0.2,0.7\n", "not square"),
        ("0,1,0\n0,0,1\n1,0,0\n", "orientation"),
        (",a,b\nb,1,0\nc,0.5,0.5\n", "'c'"),
        ("", "chain.csv"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(command, tmp_path, text, named):
    (tmp_path / "chain.csv").write_text(text)
    code, _, message = command("run", "markov_chain", "--input", "chain.csv")
    assert (code, named in message) == (2, True), message
    assert not (tmp_path / "outputs").exists()


def test_names_stay_text_and_the_report_needs_no_input_file(command, tmp_path):
    names = ["<script>x</script>", "=1+$a^$"]
    (tmp_path / "chain.csv").write_text(",{0},{1}\n{0},0,1\n{1},1,0\n".format(*names))
    assert (
        command("run", "markov_chain", "--input=chain.csv", "--output=study", "report=false")[0]
        == 0
    )
    (tmp_path / "chain.csv").unlink()
    code, out, _ = command("report", "study")
    page = (tmp_path / "study" / "report.html").read_text()
    assert (code, "does not converge: it has period 2" in out) == (0, True)
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page
    assert "\n'=1+" in (tmp_path / "study" / "states.csv").read_text()
    assert xr.open_zarr(tmp_path / "study" / "summary.zarr").state.values.tolist() == names


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sampler.reversal": False, "grid.field": 0.3, "model.coupling": -1},
        {"sampler": "heat_bath"},
        {"sampler.order": "random"},
    ],
    ids=str,
)
def test_the_measured_tau_is_that_of_the_exact_matrix(study, settings):
    grid = {"grid.L": 3, "grid.field": 0, "grid.temperature": [2.5, 3], "sweeps": 1e5}
    summary = study(grid | settings | {"stages.sweep_matrix": {}}).squeeze()
    assert (summary.sweep_residual < 1e-14).all()
    for name in ("tau_energy", "tau_order"):
        error = summary[f"{name}_error"]
        assert (abs(summary[name] - summary[f"{name}_exact"]) < 4 * error).all()
        assert (error < 0.01 * summary[name]).all()


def test_a_sweep_is_ergodic_only_because_ties_may_stay():
    square = build_hypercubic("square", 2, 3)
    energies = square.compute_energy(enumerate_states(9))
    ours = pipeline.sweep_chain({"model.L": 3, "temperature": 2.5})
    assert ours.is_ergodic
    assert ours.stationary[0] @ energies / 9 == pytest.approx(-1.46212, abs=5e-6)
    plain = build_sweep_matrix(energies, 2.5, range(9), lambda cost: np.exp(-np.maximum(cost, 0)))
    assert not pipeline.MarkovChain(plain, "rows").is_irreducible
