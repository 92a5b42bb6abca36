import numpy as np
import pytest
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.models.couplings import Couplings
from pipeline.models.custom import CustomModel

PAIR = [[0, 2], [2, 0]]


def build_model(couplings):
    class Constant(CustomModel):
        def build_couplings(self, seed):
            return couplings

    return Constant(name="constant").build_model(None, 0)


@pytest.mark.parametrize(
    "couplings", [PAIR, sparse.coo_array(np.array(PAIR)), Couplings.from_edges(2, [0], [1], [2])]
)
def test_dense_and_sparse_matrices_give_the_same_model(couplings):
    spins = np.array([[1, 1], [1, -1]], np.int8)
    assert build_model(couplings).compute_energy(spins).tolist() == [-2, 2]


@pytest.mark.parametrize(
    ("couplings", "message"),
    [
        (None, "square matrix"),
        ([[0, 1], [0, 0]], "symmetric"),
        (np.eye(2), "zero diagonal"),
        ([[0, np.nan], [np.nan, 0]], "finite"),
        (Couplings(np.array(PAIR), np.zeros(3)), "2 fields"),
    ],
)
def test_invalid_couplings_are_rejected(couplings, message):
    with pytest.raises(InputError, match=message):
        build_model(couplings)
