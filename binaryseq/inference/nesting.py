"""Restate a smaller fitted model as a linear hypothesis on a larger one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from binaryseq.inference.constraints import Constraint, null_space
from binaryseq.inference.options import Array

if TYPE_CHECKING:
    from binaryseq.inference.results import Results


@dataclass(frozen=True, eq=False)
class Block:
    """One linear predictor of a model: ``design @ params[positions] + offset``."""

    positions: Array
    design: Array
    offset: Array | float = 0.0


def require_same_data(first: Results, second: Results, purpose: str) -> None:
    """Refuse two results whose likelihoods cannot be compared."""
    one, two = first.model._fingerprint(), second.model._fingerprint()
    if len(one) != len(two) or not all(map(np.array_equal, one, two)):
        raise ValueError(
            f"{purpose} needs fits to the same rows and responses, and these differ (nobs "
            f"{first.nobs} and {second.nobs}); a missing covariate may have left rows out of one"
        )


def as_hypothesis(large: Results, small: Results) -> Constraint:
    """Find the restrictions under which `large` is the model that `small` fitted."""
    if type(large.model) is not type(small.model):
        raise ValueError("the results are not nested: they come from different kinds of model")
    require_same_data(large, small, "lr_test")
    refusal = ValueError(
        "the results are not nested: the argument must be a special case of the model whose "
        "lr_test is called; compare() ranks models that are not nested"
    )
    estimable = ~large.model._scaling.collinear
    embedding = np.zeros((large.model.nparams, small.model.nparams + 1))
    blocks = large.model._blocks(small.model), small.model._blocks(large.model)
    for big, little in zip(*blocks, strict=True):
        kept = estimable[big.positions]
        design = big.design[:, kept]
        shift = np.broadcast_to(little.offset - big.offset, len(design))
        target = np.column_stack([little.design, shift])
        length = np.linalg.norm(design, axis=0)
        weights = np.linalg.lstsq(design / length, target, rcond=None)[0]
        size = np.linalg.norm(target, axis=0)
        if np.any(np.linalg.norm(design / length @ weights - target, axis=0) > 1e-7 * size):
            raise refusal
        weights[np.abs(weights) < 1e-9 * size] = 0.0
        embedding[np.ix_(big.positions[kept], [*little.positions, -1])] = weights / length[:, None]

    # The smaller model is the affine set `origin + span @ anything`, in working coordinates.
    inner, outer = small.model._scaling, large.model._scaling
    own, maintained = small._tester.setting.maintained, large._tester.setting.maintained
    mapping = outer.inward @ embedding[:, :-1] @ inner.outward
    origin = outer.inward @ embedding[:, -1] + mapping @ own.project(np.zeros(mapping.shape[1]))
    span = mapping @ own.basis
    inside = np.allclose(maintained.project(origin), origin) and np.allclose(
        maintained.matrix @ span, 0, atol=1e-7
    )
    rows = null_space(np.vstack([span.T, maintained.matrix]), 1e-7).T
    if not (inside and len(rows)):
        raise refusal
    return _tidy(rows @ outer.inward * estimable, rows @ origin, outer.reach)


def _tidy(matrix: Array, values: Array, reach: Array) -> Constraint:
    """Reduce to echelon form, so that the null reads as a user would write it."""
    reach = np.where(reach > 0, reach, 1.0)
    table = np.column_stack([matrix / reach, values])
    done = 0
    for j in range(matrix.shape[1]):
        pivot = done + int(np.argmax(np.abs(table[done:, j])))
        if abs(table[pivot, j]) > 1e-8:
            table[[done, pivot]] = table[[pivot, done]]
            row = table[done] / table[done, j]
            table -= np.outer(table[:, j], row)
            table[done] = row
            done += 1
            if done == len(table):
                break
    table[np.abs(table) < 1e-8] = 0.0
    table[:, :-1] *= reach
    table /= table[np.arange(len(table)), np.argmax(table != 0, axis=1)][:, None]
    table = np.where(np.isclose(table, table.round(9), 1e-11, 0), table.round(9), table)
    return Constraint(table[:, :-1], table[:, -1])
