"""A graph's labels and description reach the summary and the command's output."""

from pathlib import Path

import networkx as nx

DATA = Path(__file__).parents[2] / "io" / "data" / "graphs"


def test_the_summary_has_the_original_labels(study):
    graph = nx.grid_2d_graph(2, 2)
    summary = study({"problem": "maxcut", "sweeps": 16}, "anneal", input=graph)
    sides = dict(zip(summary["variable"].values, summary.best_state.values, strict=True))
    assert all(sides[source] != sides[target] for source, target in graph.edges)


def test_the_command_prints_what_it_read_and_the_settings_keep_the_identity(command):
    argv = "run", "anneal", "--input", DATA / "id_column.csv", "problem=maxcut", "sweeps=16"
    code, out, _ = command(*argv, "report=false")
    line = next(line for line in out.splitlines() if line.startswith("Read "))
    assert code == 0
    for part in ("4 variables, 5 pairs", "source 'source'", "ignoring 'id'", "maxcut: cut = "):
        assert part in line
    out = command(*argv, "model.header=true", "model.columns=[source,target]", "--dry-run")[1]
    assert "all stored" in out
