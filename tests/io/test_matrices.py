"""Matrices, patterns and images as other programs save them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pipeline import InputError
from pipeline.io.images import read_image
from pipeline.io.options import TableOptions
from pipeline.io.patterns import read_described_patterns, read_patterns
from pipeline.io.tables import read_table

DATA = Path(__file__).parent / "data"
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def save(tmp_path):
    def save_text(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save_text


@pytest.mark.parametrize("text", ["1.234;0,5\n0,25;2\n", '"1,234",0.5\n0.25,2\n'])
def test_a_mark_that_may_group_thousands_is_refused(save, text):
    with pytest.raises(InputError, match=r"line 1: '1.234' in column 1 may be a decimal or thous"):
        read_table(save(text))


@pytest.mark.parametrize(
    "body", ["1 2 1.5\n2 1 3 ", "1 2 1,5\n% remark\n\n2\t1\t+3\n", " 1.0 2 15e-1\r\n2 1 3\r\n"]
)
def test_matrix_market_entries_that_scipy_would_misread_are_read(save, body):
    assert read_table(save(f"\n{BANNER}2 2 2\n{body}")).to_dense().tolist() == [[0, 1.5], [3, 0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 2 1\n1 2 1\n", "the entry 1 2 is listed more than once"),
        ("1 2 1\n2 1.5 1\n", "line 4: '1.5' in column 2 is not an integer"),
        ("1 2 1 7\n2 1 1\n", "line 3: expected 3 cells, not 4"),
        ("1 2 1\n% remark\n3 1 1\n", "line 5: Row index out of bounds"),
        ("1 2 1\n2 1 1\n2 2 1\n", "line 2: the header declares 2 entries, found 3"),
        ("1 2 nan\n2 1 1\n", "line 3: 'nan' in column 3 is not a finite number"),
    ],
)
def test_a_bad_matrix_market_file_is_refused(save, body, message):
    with pytest.raises(InputError, match=message):
        read_table(save(f"{BANNER}2 2 2\n{body}"))


def test_booleans_are_patterns():
    assert read_patterns([DATA / "patterns" / "booleans.csv"]).bits.tolist() == [
        [True, False, True],
        [False, True, True],
    ]


@pytest.mark.parametrize(
    ("text", "setting", "value", "shape"),
    [
        ("0,1,2\n3,4,5\n6,7,8\n9,1,1\n", "header", False, (4, 3)),
        ("0,1,2\n3,4,5\n6,7,8\n9,1,1\n", "header", True, (3, 3)),
        ("0,9,3\n1,4,5\n2,7,8\n", "columns", "2..3", (3, 2)),
        ("a,b,target\n9,3,2\n4,5,7\n", "columns", ("a", "b"), (2, 2)),
    ],
)
def test_no_row_or_column_of_patterns_is_dropped_on_a_guess(save, text, setting, value, shape):
    with pytest.raises(InputError, match=f"{setting}="):
        read_patterns([save(text)], threshold=4)
    options = TableOptions(**{setting: value})
    (bits, _), description = read_described_patterns([save(text)], 4, options)
    assert bits.shape == shape
    assert f"{shape[0]} patterns of {shape[1]} units; on is above 4" in description


def test_a_32_bit_tiff_keeps_the_order_and_ratios_of_its_values(tmp_path):
    values = np.array([[0, 65_535, 65_536], [70_000, 500_000, 1_000_000]], np.int32)
    Image.fromarray(values).save(tmp_path / "a.tif")
    np.testing.assert_allclose(read_image(tmp_path / "a.tif")[..., 0], values / (2**20 - 1), 1e-6)
    Image.fromarray(-values).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="below 0"):
        read_image(tmp_path / "a.tif")


def test_every_page_of_a_tiff_is_a_pattern_and_none_is_taken_as_the_image(tmp_path):
    bits = np.eye(6, dtype=bool)[:3]
    first, *others = (Image.fromarray(np.uint8(page) * 255) for page in bits.reshape(3, 2, 3))
    first.save(tmp_path / "a.tiff", save_all=True, append_images=others)
    assert np.array_equal(read_patterns([tmp_path / "a.tiff"]).bits, bits)
    with pytest.raises(InputError, match="several pages"):
        read_image(tmp_path / "a.tiff")
