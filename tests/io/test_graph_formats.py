"""Graphs as other programs save them. Optima are found by enumeration."""

import itertools
import math
from pathlib import Path

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dimod.serialization import coo

from pipeline import InputError
from pipeline.models.couplings import Couplings
from pipeline.models.graph_settings import GraphSettings
from pipeline.models.problems import Problem

DATA = Path(__file__).parent / "data" / "graphs"
WEIGHTS = {("ash", "birch"): 1.5, ("birch", "cedar"): -2.0, ("ash", "elm"): 3.0}


def read_input(source, problem=None, **options):
    return GraphSettings(name="graph", **options).read_input([source], problem)


def list_spins(problem):
    return np.array(list(itertools.product([-1, 1], repeat=len(problem.labels))), np.int8)


def find_optimum(source, problem=None, **options):
    problem = Problem(read_input(source, problem, **options).arrays)
    if problem.problem_type == "maxcut":
        return max(map(problem.compute_cut, list_spins(problem)))
    return min(map(problem.compute_energy, list_spins(problem)))


def read_weights(source, problem=None, **options):
    problem = Problem(read_input(source, problem, **options).arrays)
    pairs = map(tuple, problem.labels[problem.arrays["ends"]].T.tolist())
    return dict(zip(pairs, problem.arrays["values"].tolist(), strict=True))


@pytest.fixture
def save(tmp_path):
    def save_text(text, name="graph.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save_text


@pytest.mark.parametrize(
    ("name", "problem", "optimum"),
    [
        ("id_column.csv", "maxcut", 4),
        ("pandas_index.csv", "maxcut", 4),
        ("pandas_index_weighted.csv", "maxcut", 4),
        ("weight_first.csv", "maxcut", 10),
        ("hash_names.csv", "maxcut", 6),
        ("unicode_forms.csv", "maxcut", 3),
        ("country_codes.csv", "maxcut", 4),
        ("networkx_default.txt", "maxcut", 4),
        ("binary.coo", None, -5),
        ("spin.coo", None, -12),
        ("offset.qs", "qubo", 6),
        ("offset.qs", None, 6),
        ("triangle.sparse", "qubo", -5),
        ("triangle.sparse", None, -5),
    ],
)
def test_a_file_gives_its_known_optimum(name, problem, optimum):
    assert find_optimum(DATA / name, problem) == optimum


def test_two_unicode_forms_of_a_name_are_one_variable():
    assert len(Problem(read_input(DATA / "unicode_forms.csv").arrays).labels) == 4


def test_a_header_of_unknown_names_above_names_needs_the_header_setting():
    with pytest.raises(InputError, match=r"user1 user2.*model\.header=true or model\.header=false"):
        read_input(DATA / "named_heading.csv")
    assert find_optimum(DATA / "named_heading.csv", "maxcut", header=True) == 3
    assert find_optimum(DATA / "named_heading.csv", "maxcut", header=False) == 4


@pytest.mark.parametrize(
    ("text", "setting", "readings"),
    [
        (
            "l 2\n2 3\n3 4\n4 1\n",
            "header",
            {True: {(2, 3): 1, (3, 4): 1, (1, 4): 1}},
        ),
        ("l 2\n2 3\n3 4\n", "columns", {(1, 2): {("2", "l"): 1, ("2", "3"): 1, ("3", "4"): 1}}),
        (
            "0,1,2\n3,4,5\n6,7,8\n9,1,1\n",
            "header",
            {False: {(0, 1): 2, (1, 9): 1, (3, 4): 5, (6, 7): 8}},
        ),
        (
            "0,5,6\n1,6,7\n2,7,5\n3,7,8\n",
            "columns",
            {
                (2, 3): {(5, 6): 1, (5, 7): 1, (6, 7): 1, (7, 8): 1},
                (1, 2, 3): {(0, 5): 6, (1, 6): 7, (2, 7): 5, (3, 7): 8},
            },
        ),
        (
            "source,target,year,cost\na,b,1999,3\nb,c,2001,4\n",
            "columns",
            {
                ("source", "target", "cost"): {("a", "b"): 3, ("b", "c"): 4},
                ("source", "target"): {("a", "b"): 1, ("b", "c"): 1},
            },
        ),
        (
            "a,b,1\n#c,b,2\nb,d,3\na,d,4\n",
            "comments",
            {
                True: {("a", "b"): 1, ("b", "d"): 3, ("a", "d"): 4},
                False: {("a", "b"): 1, ("#c", "b"): 2, ("b", "d"): 3, ("a", "d"): 4},
            },
        ),
    ],
)
def test_an_ambiguous_table_names_the_setting_that_decides_it(save, text, setting, readings):
    with pytest.raises(InputError, match=rf"model\.{setting}"):
        read_input(save(text))
    for value, expected in readings.items():
        assert read_weights(save(text), **{setting: value}) == expected


@pytest.mark.parametrize("columns", [(0, 1), (1, 9), (1, 1), ("source", "sink"), (1,)])
def test_columns_that_the_table_lacks_are_refused(columns):
    with pytest.raises(InputError, match=r"model\.columns"):
        read_input(DATA / "id_column.csv", columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        '"","a","b","c"\n"1","ash","birch",1.5\n"2","birch","cedar",-2\n"3","ash","elm",3\n',
        '"";"a";"b";"c"\n"1";"ash";"birch";1,5\n"2";"birch";"cedar";-2\n"3";"ash";"elm";3\n',
        '"V1" "V2" "V3"\n"4" "ash" "birch" 1.5\n"7" "birch" "cedar" -2\n"9" "ash" "elm" 3\n',
        "from to weight\n1 ash birch 1.5\n2 birch cedar -2\n3 ash elm 3\n",
        "sep=;\n;;;\n;From;To;Value\n;ash;birch;1,5\n;birch;cedar;-2\n;ash;elm;3\n;;;\n",
        "Source,Target,Type,Id,Label,timeset,Weight\nash,birch,Undirected,0,,,1.5\n"
        "birch,cedar,Undirected,1,,,-2.0\nash,elm,Undirected,2,,,3.0\n",
        ";ash;birch;cedar;elm\nash;0;1.5;0;3\nbirch;1.5;0;-2;0\ncedar;0;-2;0;0\nelm;3;0;0;0\n",
        "# weight source target\n1.5 ash birch\n-2 birch cedar\n3 ash elm\n",
        "Trees\n\nash\t\tbirch\t1.5\nbirch\tcedar\t-2\nash\t\telm\t\t3\nelm\tash\t3\n",
    ],
    ids=[
        *("R write.csv", "R write.csv2", "R write.table", "R unquoted", "Excel with a margin"),
        *("Gephi edge table", "Gephi matrix", "savetxt", "aligned with tabs"),
    ],
)
def test_exports_of_other_programs_give_the_same_graph(save, text):
    assert read_weights(save(text)) == WEIGHTS


def test_identifiers_keep_their_digits(save):
    assert read_weights(save("01234,02139,1\n02139,1234,2\n")) == {
        ("01234", "02139"): 1,
        ("02139", "1234"): 2,
    }
    first, second = "1234567890123456789", "1234567890123456788"
    assert read_weights(save(f"source,target\n{first},{second}\n")) == {(second, first): 1}


def make_graph():
    graph = nx.Graph()
    graph.add_weighted_edges_from((*pair, np.float64(value)) for pair, value in WEIGHTS.items())
    nx.set_edge_attributes(graph, "dark red", "colour")
    return graph


@pytest.mark.parametrize(
    "write",
    [
        nx.write_edgelist,
        nx.write_weighted_edgelist,
        lambda graph, path: nx.write_edgelist(graph, path, delimiter=","),
        lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path),
        lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
    ],
)
def test_files_of_networkx_give_its_graph(tmp_path, write):
    write(make_graph(), tmp_path / "graph.txt")
    assert read_weights(tmp_path / "graph.txt") == WEIGHTS


def test_a_networkx_file_may_have_tuples_as_nodes(tmp_path):
    nx.write_edgelist(nx.grid_2d_graph(2, 3), tmp_path / "grid.txt")
    assert find_optimum(tmp_path / "grid.txt", "maxcut") == 7


def test_python_objects_give_the_same_graph():
    graph, triples = make_graph(), [(*pair, value) for pair, value in WEIGHTS.items()]
    frames = nx.to_pandas_edgelist(graph), nx.to_pandas_adjacency(graph)
    for source in (graph, nx.MultiGraph(graph), graph.to_directed(), *frames, WEIGHTS, triples):
        assert read_weights(source) == WEIGHTS


def test_a_networkx_graph_keeps_isolated_nodes_and_asks_about_other_attributes():
    graph = nx.Graph([(5, 9, {"capacity": 2})])
    graph.add_node(7)
    with pytest.raises(InputError, match=r"model\.columns=\[source,target,capacity\]"):
        read_input(graph)
    problem = Problem(read_input(graph, columns=("source", "target", "capacity")).arrays)
    assert (problem.labels.tolist(), problem.arrays["values"].tolist()) == ([5, 7, 9], [2])
    with pytest.raises(InputError, match="parallel edges"):
        read_input(nx.MultiGraph([(1, 2), (1, 2)]))


def assert_same_energies(data, compute_energy):
    problem = Problem(data.arrays)
    labels = data.coordinates.get("variable", problem.labels).tolist()
    for spins in list_spins(problem):
        expected = compute_energy(
            dict(zip(labels, problem.decode_spins(spins).tolist(), strict=True))
        )
        assert problem.compute_energy(spins) == pytest.approx(expected)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_a_coo_file_has_the_energies_that_dimod_reads_from_it(save, vartype):
    model = dimod.generators.gnp_random_bqm([0, 2, 3, 7, 11], 0.8, vartype, random_state=1)
    text = coo.dumps(model, vartype_header=True) + "\n3 0 0.5\n0 3 0.25\n"
    assert_same_energies(read_input(save(text)), coo.loads(text).energy)


def test_a_coo_file_without_a_vartype_has_no_default_sign(save):
    path = save("0 1 -4\n1 2 3\n", "model.coo")
    with pytest.raises(InputError, match="vartype=SPIN"):
        read_input(path)
    assert find_optimum(path, "qubo") == -4


def test_an_asymmetric_q_counts_both_halves(save):
    q = np.random.default_rng(0).normal(size=(5, 5))
    entries = dict(np.ndenumerate(q))

    def compute_energy(x):
        return math.fsum(value * x[i] * x[j] for (i, j), value in entries.items())

    path = save(pd.DataFrame(q).to_csv(header=False, index=False))
    for source in (q, entries, pd.DataFrame(q), path):
        assert_same_energies(read_input(source, "qubo"), compute_energy)
    assert_same_energies(read_input(entries), compute_energy)
    with pytest.raises(InputError, match="not symmetric"):
        read_input(q, "ising")


def test_couplings_keep_their_fields_and_offset():
    matrix = np.array([[0, 1.5, -2], [1.5, 0, 0], [-2, 0, 0]])
    model = Couplings(matrix, np.array([0.5, 0, -1]), 7.0)
    assert_same_energies(read_input(model), lambda s: model.compute_energy(np.int8([*s.values()])))


@pytest.mark.parametrize("labels", [((0, 1), (0, 0), (1, 0)), (1, "1", -2.5), ("2", "10", "1")])
def test_python_labels_survive_a_round_trip(labels):
    a, b, c = labels
    model = dimod.BQM({a: 1.0, b: -0.5, c: 0.25}, {(a, b): 2.0, (c, a): -3.0}, 1.5, "SPIN")
    assert_same_energies(read_input(model), model.energy)
