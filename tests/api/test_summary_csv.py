import xarray as xr

from pipeline.api.reporting import format_summary_csv


def test_text_in_the_table_cannot_start_a_formula_and_numbers_keep_their_sign():
    summary = xr.Dataset(
        {"energy": ("kind", [-1.5, 2]), "label": ("kind", ["@x", "a=b"])}, {"kind": ["=1", "b"]}
    )
    lines = format_summary_csv(summary, ["kind"]).splitlines()
    assert lines == ["kind,energy,label", "'=1,-1.5,'@x", "b,2.0,a=b"]
