"""The forms in which statsmodels' results give the covariance of the estimates."""

from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array


def selected_covariance(full: pd.DataFrame, r_matrix: Any, column: Any, other: Any) -> Any:
    """Give the part of `full` that the arguments of `Results.cov_params` ask for."""
    if column is not None:
        names = np.asarray(column).dtype.kind in "UO"
        return (full.loc if names else full.iloc)[column, column]
    if r_matrix is None:
        return full
    # A parameter with no variance spoils only the contrasts that use it.
    left = np.asarray(r_matrix, dtype=float)
    right = left if other is None else np.asarray(other, dtype=float)
    spoiled = (left != 0) @ full.isna().to_numpy() @ (right != 0).T
    return np.where(spoiled, np.nan, left @ full.fillna(0.0).to_numpy() @ right.T)


def outer_product(scores: Array, regular: bool) -> Array:
    """Sum that of the units' scores. A `regular` fit has no constraints, and is on no boundary."""
    n_units, n_params = scores.shape
    if not regular or n_units <= n_params:
        raise NotImplementedError(
            "this covariance needs an unrestricted fit inside the parameter space, and more "
            "units than parameters; use cov_params()"
        )
    return scores.T @ scores
