"""The stored copy of the input, and the files that a stage writes."""

import os

import numpy as np
import pytest
from execution.support import flip_a_bit, to_bytes, truncate

import pipeline


@pytest.mark.parametrize("corrupt", [truncate, flip_a_bit, os.unlink])
def test_a_corrupt_copy_of_the_input_is_never_used_and_a_run_restores_it(study, tmp_path, corrupt):
    matrix = np.random.default_rng(0).dirichlet(np.ones(30), 30)
    expected = study(workflow="markov_chain", input=matrix, output=tmp_path)
    corrupt(tmp_path / "samples" / "input.zarr.zip")
    with pytest.raises(pipeline.InputError, match=r"input\.zarr\.zip is damaged"):
        pipeline.status(tmp_path)
    assert to_bytes(study(workflow="markov_chain", input=matrix, output=tmp_path)) == to_bytes(
        expected
    )
    assert not pipeline.status(tmp_path).left


def test_a_users_file_with_the_name_of_a_stages_result_is_not_overwritten(study, tmp_path):
    (tmp_path / "states.csv").write_text("mine")
    with pytest.raises(pipeline.InputError, match=r"has its own states\.csv"):
        study(workflow="markov_chain", input=np.full((2, 2), 0.5), output=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
