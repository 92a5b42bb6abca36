"""Transition matrices as other programs save them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from pipeline import InputError, MarkovChain
from pipeline.io import text as text_module
from pipeline.io.options import TableOptions
from pipeline.studies.markov import model as transitions
from pipeline.studies.markov.model import read_described_transitions, read_transitions
from tests.io.test_random_layouts import check_random_layouts, write_matrix

DATA = Path(__file__).parent / "data"
CHAIN = [[0.9, 0.1], [0.3, 0.7]]


@pytest.fixture
def save(tmp_path):
    def save_text(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save_text


@pytest.mark.parametrize(
    ("name", "stationary"),
    [
        ("float_heading.csv", [2 / 7, 4 / 7, 1 / 7]),
        ("float_rows.csv", [2 / 7, 4 / 7, 1 / 7]),
        ("two_state_pandas.csv", [0.75, 0.25]),
    ],
)
def test_numeric_labels_are_distinguished_from_probabilities(name, stationary):
    assert MarkovChain(DATA / name).stationary[0] == pytest.approx(stationary)


@pytest.mark.parametrize(
    ("name", "names", "first_row"),
    [
        ("roundoff.csv", None, [0, 0.9, 0.1]),
        ("blank_zeros.csv", ("A", "B", "C"), [0.9, 0.1, 0]),
        ("hash_states.csv", ("#1", "#2", "#3"), [0.5, 0.25, 0.25]),
        ("percentages.csv", ("A", "B", "C"), np.array([90, 8.34, 1.67]) / 100.01),
    ],
)
def test_blanks_roundoff_percentages_and_markers_are_read(name, names, first_row):
    result = read_transitions(DATA / name)
    assert result.names == names
    assert result.matrix.toarray()[0] == pytest.approx(first_row)
    assert result.matrix.data.min() > 0


def test_a_column_that_no_row_is_named_after_is_refused_by_name():
    with pytest.raises(InputError, match="line 2: no column has this row's name, 'door'"):
        read_transitions(DATA / "other_names.csv")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"","V1","V2"\n"1",0.9,0.1\n"2",0.3,0.7\n', ("1", "2")),
        ('"";"wet.day";"dry.day"\n"dry day";0,1;0,9\n"wet day";0,7;0,3\n', ("dry day", "wet day")),
        ('"dry" "wet"\n"dry" 0.9 0.1\n"wet" 0.3 0.7\n', ("dry", "wet")),
        ("Weather,,,\n,,,\n,,NA,EU\n,NA,90%,10%\n,EU,30%,70%\n", ("NA", "EU")),
        (",1,0\n0,0.1,0.9\n1,0.7,0.3\n", None),
    ],
    ids=["R write.csv", "R write.csv2", "R write.table", "Excel", "pandas"],
)
def test_exports_of_other_programs_give_the_same_chain(save, text, names):
    result = read_transitions(save(text))
    assert result.names == names
    np.testing.assert_allclose(result.matrix.toarray(), CHAIN)


def test_header_and_columns_select_a_matrix(save):
    path = save("state,10,20,total\n10,0.9,0.1,1\n20,0.3,0.7,1\n")
    with pytest.raises(InputError):
        read_transitions(path)
    options = TableOptions(header=True, columns="2..3")
    result, description = read_described_transitions(path, options=options)
    assert (result.matrix.toarray().tolist(), result.names) == (CHAIN, ("10", "20"))
    assert "2 of 4 columns): 2 states, 4 transitions; each row" in description


@pytest.mark.parametrize("name", ["rows.csv", "columns.csv", "a.npy", "array.mtx", "sparse.mtx"])
def test_a_dense_chain_is_read_in_blocks_with_bounded_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text_module, "_BLOCK_SIZE", 2**12)
    monkeypatch.setattr(text_module, "_MIN_BLOCK_LINES", 3)
    monkeypatch.setattr(transitions, "_BLOCK_SIZE", 2**12)
    matrix, path = np.random.default_rng(0).dirichlet(np.ones(300), 300), tmp_path / name
    if name.endswith(".csv"):
        pd.DataFrame(matrix if name == "rows.csv" else matrix.T).iloc[:, ::-1].to_csv(path)
    elif name.endswith(".npy"):
        np.save(path, matrix)
    else:
        io.mmwrite(path, matrix if name == "array.mtx" else sparse.coo_array(matrix))
    tracemalloc.start()
    try:
        result = read_transitions(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(result.matrix.toarray(), matrix, rtol=1e-14)
    assert peak < 4 * matrix.nbytes


def make_chain(rng):
    size = rng.randint(2, 7)
    counts = np.array([[rng.choice([0, 0, 1, 3, 8]) for _ in range(size)] for _ in range(size)])
    counts[:, rng.randrange(size)] += 1
    matrix = counts / counts.sum(1, keepdims=True)
    return write_matrix(rng, matrix)[0], matrix.round(12).tolist()


def read_chain(path):
    return read_transitions(path, "rows").matrix.toarray().round(12).tolist()


def test_a_random_layout_gives_the_same_chain_or_a_refusal(tmp_path):
    check_random_layouts(tmp_path, make_chain, read_chain)
