"""Restate a smaller fitted model as a linear hypothesis on a larger one."""

from typing import Any

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Parts, null_space
from binaryseq.inference.testing import Fitted


def require_same_data(first: Parts[Any, Any], second: Parts[Any, Any], purpose: str) -> None:
    """Refuse two results whose likelihoods cannot be compared."""
    one, two = first.fingerprint(), second.fingerprint()
    if len(one) != len(two) or not all(map(np.array_equal, one, two, strict=True)):
        raise ValueError(
            f"{purpose} needs fits to the same rows and responses, and these differ (nobs "
            f"{first.spec.nobs} and {second.spec.nobs}); a missing covariate may have left rows "
            "out of one"
        )


def as_hypothesis(large: Fitted, small: Fitted) -> Constraint:
    """Find the restrictions under which `large` is the model that `small` fitted."""
    if type(large.parts) is not type(small.parts):
        raise ValueError("the results are not nested: they come from different kinds of model")
    require_same_data(large.parts, small.parts, "lr_test")
    refusal = ValueError(
        "the results are not nested: the argument must be a special case of the model whose "
        "lr_test is called; compare() ranks models that are not nested"
    )
    estimable = ~large.parts.scaling.collinear
    embedding = np.zeros((len(large.parts.names), len(small.parts.names) + 1))
    blocks = large.parts.linear(small.parts), small.parts.linear(large.parts)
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
        where = np.ix_(big.positions[kept], np.r_[little.positions, -1])
        embedding[where] = weights / length[:, None]

    # The smaller model is the affine set `origin + span @ anything`, in working coordinates.
    inner, outer = small.parts.scaling, large.parts.scaling
    own, maintained = small.setting.maintained, large.setting.maintained
    mapping = outer.inward @ embedding[:, :-1] @ inner.outward
    origin = outer.inward @ embedding[:, -1] + mapping @ own.project(np.zeros(mapping.shape[1]))
    span = mapping @ own.basis
    inside = np.allclose(maintained.project(origin), origin)
    inside &= np.allclose(maintained.matrix @ span, 0, atol=1e-7)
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
