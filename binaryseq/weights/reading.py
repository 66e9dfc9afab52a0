"""Reading the user's ``weights=``, and saving and restoring the schemes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from binaryseq.weights import builtin
from binaryseq.weights.builtin import WeightFunction, WeightMatrix
from binaryseq.weights.scheme import WeightScheme, checked_matrix


def read_weights(weights: Any) -> dict[str, WeightScheme]:
    """Name the schemes: a single one is ``b``, and a dict gives its keys."""
    named = dict(weights) if isinstance(weights, Mapping) else {"b": weights}
    if not named or not all(isinstance(name, str) for name in named):
        raise ValueError("a dict of weights needs at least one scheme, with strings as keys")
    return {name: _as_scheme(scheme) for name, scheme in named.items()}


def _as_scheme(scheme: Any) -> WeightScheme:
    if isinstance(scheme, WeightScheme):
        return scheme.at()
    if isinstance(scheme, type):
        raise TypeError(f"weights must be an instance: write {scheme.__name__}(...)")
    if callable(scheme):
        return WeightFunction(scheme)
    if sparse.issparse(scheme) or np.ndim(scheme) == 2:
        return WeightMatrix(scheme)
    raise TypeError(
        "weights must be a scheme such as LastTrial() or Cumulative(), a function f(i, j), or a "
        f"dict of these; got {type(scheme).__name__}"
    )


def check_size(scheme: WeightScheme, longest: int) -> None:
    """Refuse a given matrix that was made for other data."""
    if isinstance(scheme, WeightMatrix):
        checked_matrix(scheme.weights, longest, "WeightMatrix")


def scheme_state(scheme: WeightScheme, longest: int) -> dict[str, Any]:
    """Save a built-in scheme by name. A function is saved as its matrix, since code is not data."""
    if isinstance(scheme, WeightFunction):
        scheme = WeightMatrix(sparse.csr_array(scheme.matrix(longest)), of=scheme.of)
    if type(scheme).__module__ != builtin.__name__:
        return {"custom": scheme}
    settings = dict(vars(scheme))
    if isinstance(scheme, WeightMatrix) and sparse.issparse(weights := scheme.weights):
        settings["weights"] = (weights.data, weights.indices, weights.indptr)
    return {"name": type(scheme).__name__, "settings": settings}


def restore_scheme(state: dict[str, Any]) -> WeightScheme:
    if "custom" in state:
        return state["custom"]
    settings = dict(state["settings"])
    if isinstance(parts := settings.get("weights"), tuple):
        settings["weights"] = sparse.csr_array(parts, shape=(len(parts[2]) - 1,) * 2)
    return getattr(builtin, state["name"])(**settings)
