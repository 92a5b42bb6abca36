import re

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from pipeline.figures.curves import curves
from pipeline.reporting.content import Plot, Section, SummaryItem, Table, format_estimate
from pipeline.reporting.page import render_report
from pipeline.studies.equilibrium.overview.maps import plot_phase_map


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (2.26912, 3e-4, "2.2691(3)"),
        (2.26912, 1.2e-4, "2.26912(12)"),
        (-1234.5, 56, "-1.23(6)e3"),
        (1e-7, 3e-9, "1.00(3)e-7"),
        (0.5, 0.0, "0.5"),
        (np.nan, 1.0, "none"),
    ],
)
def test_a_value_is_written_to_the_digits_of_its_error(value, error, text):
    assert format_estimate(value, error) == text


@given(st.floats(-1e6, 1e6), st.floats(1e-7, 1e6))
def test_a_written_value_reads_back_within_its_error(value, error):
    mantissa, decimals, digits, power = re.fullmatch(
        r"(-?\d+\.?(\d*))\((\d+)\)(?:e(-?\d+))?", format_estimate(value, error)
    ).groups()
    scale = 10.0 ** int(power or 0)
    assert abs(float(mantissa) * scale - value) <= 0.3 * error
    assert int(digits) * scale / 10 ** len(decimals) == pytest.approx(error, rel=0.3)


def build_summary(**axes):
    shape, dims = tuple(map(len, axes.values())), tuple(axes)
    values = np.random.default_rng(0).random(shape)
    arrays = {"order": values, "order_error": values / 10}
    arrays |= {"converged": values > -1, "finished": values > -1}
    return xr.Dataset({name: (dims, np.asarray(array)) for name, array in arrays.items()}, axes)


def get_legend_labels(figure):
    return [text.get_text() for legend in figure.legends for text in legend.texts]


def test_unconverged_and_missing_points_are_marked():
    summary = build_summary(field=[0, 1], temperature=[1.0, 2.0, 3.0])
    assert get_legend_labels(curves(summary, "order")) == ["field = 0", "field = 1"]
    summary.converged[0, :2] = summary.finished[0, 0] = False
    summary.order[0, 0] = np.nan
    for figure in curves(summary, "order"), plot_phase_map(summary, ["order"], "field"):
        assert get_legend_labels(figure)[-2:] == ["not converged", "missing"]
        crosses = [line for line in figure.axes[0].lines if line.get_marker() == "x"]
        coordinates = np.vstack([line.get_xydata() for line in crosses])
        assert coordinates[np.isfinite(coordinates[:, 1]), 0].tolist() == [2.0]


def test_fifty_values_on_every_axis_are_subsampled_and_a_scalar_is_drawn():
    figure = curves(build_summary(L=range(50), field=range(50), temperature=range(50)), "order")
    assert (len(figure.axes), len(get_legend_labels(figure))) == (6, 8)
    assert len(curves(build_summary(), "order").axes) == 1


def test_users_text_stays_text_on_the_page_and_in_figures():
    text = r"<script>$\nope{$</script>"
    figure = curves(build_summary(name=[text, "b", "c"], other=[text, "d"]), "order")
    section = Section(text, text, [Plot("order", text, figure)], [Table([text], [[text]])])
    items = [SummaryItem(text, text), SummaryItem(text, text, False)]
    page, files = render_report(text, text, items, [section], text, text)
    assert "<script>" not in page
    assert "Some results need care" in page
    assert files["order.pdf"].startswith(b"%PDF")


def test_the_page_opens_with_the_checks_and_needs_no_other_file(study, tmp_path):
    grid = {"grid.L": [12, 24], "grid.field": [0, 0.1], "grid.temperature": "2..2.6/7"}
    study(grid | {"report": True, "tallies.correlation.interval": 64}, output=tmp_path / "study")
    page = (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    markers = ["28 of 28 points", "Tc at field = 0", ">Phase map</h2>", "<pre>spinsweep run"]
    assert sorted(markers, key=page.index) == markers
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    file_names = {path.name for path in (tmp_path / "study" / "figures").iterdir()}
    for name in ("phase_map", "binder", "collapse", "spin_correlation", "snapshots"):
        assert {f"{name}.png", f"{name}.pdf"} <= file_names


@pytest.mark.parametrize(
    ("shape", "along"), [((6, 1, 4), "temperature"), ((6, 1, 1), "L"), ((2, 50, 3), "field")]
)
def test_curves_run_along_temperature_unless_it_has_too_few_values(shape, along):
    axes = dict(zip(("L", "field", "temperature"), (np.arange(n) + 1 for n in shape), strict=True))
    values = xr.DataArray(np.ones(shape), axes)
    figure = curves(xr.Dataset({"energy": values, "energy_error": values / 10}), "energy")
    assert (figure.get_supxlabel() or figure.axes[0].get_xlabel()) == along
