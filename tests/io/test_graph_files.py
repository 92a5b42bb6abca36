"""One graph reads alike in every format, and a bad file gets a message with its line."""

import dimod
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from pipeline.core.errors import InputError
from pipeline.exact.enumeration import enumerate_states
from pipeline.io.graphs import GraphOptions, read_terms
from pipeline.io.tables import read_table
from pipeline.models.problems import Problem

#: With the fields on the diagonal.
MATRIX = np.array([[0, 1.5, -2, 0], [1.5, 0, 0, 0.25], [-2, 0, 0.5, 1], [0, 0.25, 1, 0]])
EDGES = "1 2 1.5\n1 3 -2\n2 4 0.25\n3 3 0.5\n3 4 1\n"
FROM_ZERO = "0 1 1.5\n0 2 -2\n1 3 0.25\n2 2 0.5\n2 3 1\n"
ROWS = "0,1.5,-2,0\n1.5,0,0,0.25\n-2,0,0.5,1\n0,0.25,1,0\n"
MARKET = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def save_file(tmp_path):
    def save(text, name="graph.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def read_matrix(source, **options):
    model = Problem.from_terms(
        read_terms(source, None, GraphOptions(**options)), None
    ).to_couplings()
    return model.matrix.toarray() + np.diag(model.fields)


def use_letter_labels(text):
    lines = (line.split() for line in text.splitlines())
    return "".join(f"{'abcd'[int(i)]},{'abcd'[int(j)]},{value}\n" for i, j, value in lines)


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        FROM_ZERO,
        "4 5\n" + EDGES,
        "4 4\n" + EDGES,
        "4\n" + FROM_ZERO,
        "\ufeffMy graph 7\r\n\r\n# a remark\r\n4 5\r\n" + EDGES.replace("\n", " # more\r\n"),
        "i;j;J\n" + EDGES.replace(" ", ";").replace(".", ",") + ";;\n",
        "4,5,\n" + EDGES.replace(" ", ","),
        EDGES.replace(" ", "\t").replace("0.25", "1/4").replace("-", "\N{MINUS SIGN}"),
        EDGES + "2 1 1.5\n3 1 -2\n1 2 1.5\n",
        "c remark\np edge 4 5\n" + "".join(f"e {line}\n" for line in EDGES.splitlines()),
        "Weight,Source,Kind,Target\n1.5,1,x,2\n-2,1,x,3\n.25,2,x,4\n.5,3,x,3\n1,3,x,4\n",
        use_letter_labels(FROM_ZERO),
        EDGES.replace("4 ", "4000000000 "),
        ROWS,
        "0,1,2,3\n" + ROWS,
        "Couplings 2\nw,x,y,z\n" + ROWS,
        pd.DataFrame(MATRIX).to_csv(),
        pd.DataFrame(MATRIX, list("abcd"), list("abcd")).to_csv(sep=";", decimal=","),
        MARKET + "4 4 5\n" + EDGES,
        MARKET.replace("general", "symmetric") + "% remark\n4 4 5\n" + EDGES,
    ],
)
def test_every_text_layout_gives_the_same_graph(save_file, text):
    assert np.array_equal(read_matrix(save_file(text)), MATRIX)


def test_arrays_and_their_files_give_the_same_graph(tmp_path):
    edges = np.loadtxt(EDGES.splitlines())
    np.save(tmp_path / "a.npy", MATRIX)
    sparse.save_npz(tmp_path / "b.npz", sparse.csr_array(MATRIX))
    io.mmwrite(tmp_path / "c.mtx", MATRIX)
    io.mmwrite(tmp_path / "d.mtx", np.triu(MATRIX))
    frame = pd.DataFrame(edges[:, ::-1], columns=["weight", "target", "source"])
    objects = MATRIX.tolist(), np.tril(MATRIX), sparse.coo_matrix(MATRIX), edges, frame
    for source in (*objects, *tmp_path.iterdir()):
        assert np.array_equal(read_matrix(source), MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES.replace("-2", "nan"), "line 2: 'nan' in column 3 is not a finite number"),
        (EDGES.replace("1 2 1.5", "1 2 x"), "line 1: 'x' in column 3"),
        (EDGES.replace("1 2 1.5", "x 2 1.5"), "line 1: 'x' in column 1"),
        (EDGES.replace("2 4 0.25", "2 4"), "line 3: expected 3 cells, not 2"),
        (EDGES.replace("2 4", "2 4.5"), "line 3: 4.5 is not an integer >= 0"),
        (EDGES.replace("2 4", "2 -4"), "line 3: -4 is not an integer >= 0"),
        (EDGES + "2 1 3\n", "line 6: the pair 1 2 has another value on line 1"),
        ("4 9\n" + EDGES, "line 1: the header declares 9 entries, found 5"),
        ("4 9\n1 2\n2 3\n3 4\n", "line 1: the header declares 9 entries, found 3"),
        ("3 5\n" + EDGES, "line 4: there is no variable 4: line 1 declares 3"),
        ("99999999999 5\n" + EDGES, "line 1: there must be 1 to"),
        ("p qubo 0 4 1 9\n" + FROM_ZERO, "line 1: the header declares 10 entries"),
        ("p qubo 0 2 0 2\n0 1 1\n1 0 1\n", "line 3: this pair is also listed the other way"),
        (
            use_letter_labels(FROM_ZERO).replace("1.5", "oops"),
            "line 1: `a b oops` may be a header or an edge",
        ),
        (ROWS.replace("1.5,0,0", "2.5,0,0"), "line 2: the matrix is not symmetric"),
        ("0 1 2\n3 0 4\n5 6 0\n", "line 2: the matrix is not symmetric"),
        (ROWS + "1,2,3,4\n", "line 1: a matrix of couplings must be square"),
        ("Network of 2024\na b 1\nb c 2\n", "line 1: `Network of 2024` may be a header"),
        ("id,from,to\n0,1,2\n1,2,3\nTotal,3,5\n", "line 4: this is a row of totals"),
        (ROWS[1:], "line 1: an empty cell in column 1"),
        ("#DIV/0!" + ROWS[1:], "line 1: '#DIV/0!' in column 1"),
        (MARKET + "4 4 6\n" + EDGES, "line 2: the header declares 6 entries"),
        (MARKET + "2 2 2\n1 2 1\n2 1 3\n", "row 2: the matrix is not symmetric"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_line(save_file, text, message):
    with pytest.raises(InputError, match=f"graph.txt, {message}"):
        read_matrix(save_file(text))


@pytest.mark.parametrize("source", [[[0, np.nan], [1, 0]], [1, 2], [[1j]], [[1], [1, 2]], {}])
def test_a_bad_array_is_refused(source):
    with pytest.raises(InputError, match="input"):
        read_terms(source)


def test_three_lines_of_three_numbers_are_disambiguated_or_refused(save_file):
    triangle = 1 - np.eye(3)
    assert np.array_equal(read_matrix(save_file("0 1 1\n1 0 1\n1 1 0\n")), triangle)
    assert np.array_equal(read_matrix(save_file("0 1 1\n1 2 1\n0 2 1\n")), triangle)
    either = save_file("1 2 1\n2 3 3\n1 3 5\n")
    with pytest.raises(InputError, match=r"model\.format"):
        read_matrix(either)
    assert read_matrix(either, format="edges")[0].tolist() == [0, 1, 5]
    assert read_matrix(either, format="matrix")[0].tolist() == [1, 2, 1]


def test_a_table_keeps_its_names_and_lines(save_file):
    table = read_table(save_file("Weather 2024\n\nfrom,dry,wet\ndry,1/3,2/3\n\nwet,40%,0.6\n"))
    assert table.values.tolist() == [[1 / 3, 2 / 3], [0.4, 0.6]]
    assert table.row_names == table.column_names == ("dry", "wet")
    assert table.locate(1).endswith("graph.txt, line 6")


@given(st.integers(0, 999), st.sampled_from(["ising", "maxcut", "qubo"]), st.sampled_from([1, -1]))
def test_the_spins_have_the_energy_of_the_problem(seed, problem_type, sign):
    upper = np.triu(np.random.default_rng(seed).normal(size=(5, 5)))
    matrix, spins = upper + np.triu(upper, 1).T, enumerate_states(5)
    pairs = np.einsum("si,ij,sj->s", spins, np.triu(upper, 1), spins)
    expected = {
        "ising": -pairs - spins @ upper.diagonal(),
        "maxcut": pairs,
        "qubo": np.einsum("si,ij,sj->s", spins > 0, matrix, spins > 0),
    }[problem_type]
    problem = Problem.from_terms(read_terms(matrix), problem_type)
    assert sign * problem.to_couplings(sign).compute_energy(spins) == pytest.approx(expected)
    assert [problem.compute_energy(state) for state in spins] == pytest.approx(expected)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("labels", [("z", "b", "m"), (7, 2, 40), ((0, 1), "b", 3)])
def test_a_dimod_model_keeps_its_energy_and_labels(vartype, labels):
    a, b, c = labels
    model = dimod.BQM({a: 1.0, b: -0.5, c: 0.25}, {(a, b): 2.0, (c, a): -3.0}, 1.5, vartype)
    problem = Problem.from_terms(read_terms(model), None)
    variables = [next(x for x in labels if str(x) == str(label)) for label in problem.labels]
    for spins in enumerate_states(3):
        expected = model.energy(dict(zip(variables, problem.decode_spins(spins), strict=True)))
        assert (
            problem.compute_energy(spins)
            == problem.to_couplings().compute_energy(spins)
            == expected
        )
