"""A random model in a random layout reads back as the same model, or is refused."""

import itertools
import random
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

from pipeline.core.errors import InputError
from pipeline.io.graphs import read_terms
from pipeline.io.patterns import read_patterns

CASE_COUNT = 400
NAMES = [
    *("ash", "birch", "cedar", "elm", "fir", "oak", "u", "v", "i", "j", "w", "c", "p", "e1"),
    *("NA", "null", "None", "TRUE", "#red", "#1", "C#", "a#b", "%x", "Zürich", "São Paulo", "東京"),
    *("Smith, J", "a;b", "x|y", "O'Neil", '5" disk', "Room 5", "No # 7", "007", "1e", "source"),
]
EDGE_HEADERS = [
    ("source", "target", "weight"),
    ("Source", "Target", "Weight"),
    ("from", "to", "value"),
    ("i", "j", "J"),
    ("u", "v", "w"),
    ("V1", "V2", "V3"),
    ("user1", "user2", "score"),
    ("gene_a", "gene_b", "weight"),
]
TITLES = ["Survey", "Network of 2024", "Results, final; really", "# made by hand", "% run 3"]


def choose_labels(rng, count):
    style = rng.choice(["from 0", "from 1", "scattered", "names", "names", "prefixed"])
    if style == "names":
        return rng.sample(NAMES, count)
    if style == "scattered":
        return rng.sample(range(1, 10**6), count)
    prefix = rng.choice(["#", "s", "state "])
    first = style != "from 0"
    return [f"{prefix}{n}" if style == "prefixed" else n for n in range(first, first + count)]


def write_frame(rng, frame, header, index):
    """As pandas does, or as R's write.csv, write.csv2 or write.table, or as a spreadsheet."""
    separator = rng.choice([",", ",", ";", "\t", "|", " "])
    text = frame.to_csv(
        sep=separator,
        decimal="," if separator in ";\t" and rng.random() < 0.5 else ".",
        header=header,
        index=index,
        index_label=False if header and index and rng.random() < 0.25 else None,
        quoting=rng.choice([0, 0, 2]),
        lineterminator="\n",
    )
    lines = text.splitlines()
    if separator != " " and rng.random() < 0.15:
        lines = [line + separator * 2 for line in lines] + [separator * 4]
    if rng.random() < 0.3:
        lines = [rng.choice(TITLES), *[""] * rng.randrange(2), *lines]
    return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines) + "\n"


def make_edge_list(rng):
    labels = choose_labels(rng, rng.randint(3, 9))
    pairs = list(itertools.combinations(labels, 2))
    pairs = [rng.sample(pair, 2) for pair in rng.sample(pairs, rng.randint(2, min(12, len(pairs))))]
    choices = rng.choice([None, [1], [-1, 1], [1, 2, 3, 7], [-2.5, 0.125, 1.0, 3e-7]])
    weights = [rng.choice(choices or [1]) for _ in pairs]
    names = rng.choice(EDGE_HEADERS)
    frame = pd.DataFrame(pairs, columns=names[:2])
    if choices:
        frame[names[2]] = weights
    header = rng.random() < 0.75
    if header and names[0] != "V1" and rng.random() < 0.3:
        frame = frame[rng.sample(list(frame.columns), frame.shape[1])]
    index = header and rng.random() < 0.4
    frame.index += rng.randrange(2)
    frame.index.name = rng.choice([None, None, "id"])
    expected = {frozenset(map(str, pair)): w for pair, w in zip(pairs, weights, strict=True)}
    return write_frame(rng, frame, header, index), expected


def write_matrix(rng, matrix):
    labels = choose_labels(rng, len(matrix))
    frame = pd.DataFrame(matrix, labels, labels)
    header, index = rng.choice([(True, True), (True, True), (True, False), (False, False)])
    if not index and isinstance(labels[0], int) and labels[0] > 1:
        header = False  # arbitrary numbers above unlabelled rows are a row like any other
    if header and index and rng.random() < 0.3:
        frame = frame[rng.sample(labels, len(labels))]
    frame.index.name = rng.choice([None, None, "state"])
    return write_frame(rng, frame, header, index), list(map(str, labels)) if index else None


def make_coupling_matrix(rng):
    size, choices = rng.randint(2, 7), rng.choice([[0, 1], [0, -1, 1, 2], [0, 0.5, -1.25]])
    upper = np.triu([[rng.choice(choices) for _ in range(size)] for _ in range(size)])
    text, labels = write_matrix(rng, upper + np.triu(upper, 1).T)
    return text, (upper.tolist(), labels or ANY)


def make_patterns(rng):
    shape = rng.randint(2, 8), rng.randint(3, 8)
    bits = np.reshape([rng.random() < 0.5 for _ in range(shape[0] * shape[1])], shape)
    frame = pd.DataFrame(rng.choice([bits, bits * 1, bits * 1.0, bits * 2 - 1]))
    if rng.random() < 0.5:
        frame.columns = [f"x{column}" for column in frame.columns]
    if rng.random() < 0.3:
        frame.index = rng.sample(NAMES[:14], len(frame))
    header = rng.random() < 0.7
    return write_frame(rng, frame, header, header and rng.random() < 0.5), bits.tolist()


def read_pairs(path):
    terms = read_terms(path)
    labels, upper = list(map(str, terms.labels)), terms.upper
    entries = zip(upper.row, upper.col, upper.data, strict=True)
    return {frozenset((labels[i], labels[j])): value for i, j, value in entries if value}


def read_couplings(path):
    terms = read_terms(path)
    return terms.upper.toarray().tolist(), list(map(str, terms.labels))


def read_bits(path):
    return read_patterns([path]).bits.tolist()


CASE_TYPES = [
    (make_edge_list, read_pairs),
    (make_coupling_matrix, read_couplings),
    (make_patterns, read_bits),
]


@pytest.mark.parametrize(("make_case", "read_model"), CASE_TYPES)
def test_a_random_layout_gives_the_same_model_or_a_refusal(tmp_path, make_case, read_model):
    check_random_layouts(tmp_path, make_case, read_model)


def check_random_layouts(directory, make_case, read_model):
    path, refusal_count = directory / "table.csv", 0
    for seed in range(CASE_COUNT):
        text, expected = make_case(random.Random(seed))
        path.write_bytes(text.encode())
        try:
            assert read_model(path) == expected, text
        except InputError:
            refusal_count += 1
    assert refusal_count < 0.15 * CASE_COUNT  # a reader that refuses everything must not pass
