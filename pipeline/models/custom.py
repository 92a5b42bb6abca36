"""The base class of user-defined Ising models."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pipeline.core.errors import InputError
from pipeline.core.study import Input
from pipeline.models.couplings import Couplings
from pipeline.models.settings import ModelSettings


class CustomModel(ModelSettings):
    """An Ising model defined by one class.

    Each annotated attribute of a subclass is a setting under `model`, and can be a grid axis.
    """

    @abstractmethod
    def build_couplings(self, seed: int) -> Couplings | sparse.sparray | ArrayLike:
        """Build the model. The result must depend on the settings and `seed` alone.

        Parameters
        ----------
        seed : int
            The study's seed, for random couplings.

        Returns
        -------
        Couplings, sparse array or array_like
            A `Couplings`, or just its symmetric matrix J with a zero diagonal, for
            E = -Σ_{i<j} J_ij s_i s_j.
        """

    def build_model(self, data: Input | None, seed: int) -> Couplings:
        result, source = self.build_couplings(seed), f"model={self.name}: build_couplings"
        values = result.matrix if isinstance(result, Couplings) else result
        shape = np.shape(values)
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise InputError(f"{source} must return a square matrix, got shape {shape}")
        matrix = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values))
        matrix = matrix.astype(np.float64)
        model = result if isinstance(result, Couplings) else Couplings(matrix, np.zeros(shape[0]))
        fields = np.array(model.fields, np.float64)
        if fields.shape != shape[:1]:
            raise InputError(f"{source} must return {shape[0]} fields, got shape {fields.shape}")
        if not (np.isfinite(matrix.data).all() and np.isfinite(fields).all()):
            raise InputError(f"{source} must return finite couplings and fields")
        if (matrix != matrix.T).nnz or matrix.diagonal().any():
            raise InputError(f"{source} must return a symmetric matrix with a zero diagonal")
        matrix.eliminate_zeros()
        return replace(model, matrix=matrix, fields=fields)
