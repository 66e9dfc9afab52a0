"""The effect of a response at each lag, summed over the schemes of a fitted model."""

from functools import partial

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.testing import Coefficients, wald_interval
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.weights import Bound, WeightScheme, differenced, is_pairwise, pair_weights


def weights_by_lag(parts: SequentialParts, lags: int, scheme: WeightScheme) -> Array:
    """Give those at the end of the longest sequence, or their means if they come from pairs."""
    if is_pairwise(scheme):
        context = parts.data.context
        context = context if scheme.same is None else context.subsequences(scheme.same)[0]
        now, then, _ = context.pairs(min(lags, scheme.reach or lags))
        lag, weights = now.trial_indexes - then.trial_indexes - 1, pair_weights(scheme, now, then)
        return np.bincount(lag, weights, lags) / np.maximum(np.bincount(lag, minlength=lags), 1)
    n = parts.spec.longest
    impulses, history = np.zeros((lags, n)), Bound(scheme, n).history
    impulses[np.arange(lags), n - 2 - np.arange(lags)] = 0.5
    weights = 2 * history(impulses)[:, -2]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (20, lags))
    signs[0] = 1.0
    if not np.allclose(2 * history(signs @ impulses)[:, -2], signs @ weights):
        raise ValueError(f"{scheme!r} is not linear in the history, so it has no kernel")
    return weights


def lag_effects(
    parts: SequentialParts, source: Coefficients, lags: int, alpha: float
) -> pd.DataFrame:
    if not (spec := parts.spec).schemes:
        raise ValueError("with weights=None there is no history, and so no kernel")
    params, lags = source.fitted.estimate.finite, min(lags, spec.longest - 1)
    factors = [""] if spec.dependence is None else [f": {name}" for name in spec.dependence.names]

    # For each curve: the weights of the coefficients at each lag, and the full gradient.
    curves: dict[str, Array] = {}
    positions, tuning = (iter(spec.parameters.positions(name)) for name in ("dependence", "tuning"))
    for scheme in spec.schemes.values():
        own, by_lag = (
            [next(tuning) for _ in scheme.estimated],
            partial(weights_by_lag, parts, lags),
        )
        weights, *slopes = differenced(scheme, params[own], by_lag) if own else [by_lag(scheme)]
        column = spec.response if scheme.of is None else scheme.of
        column = f"{column}, same {' and '.join(scheme.same)}" if scheme.same else column
        for factor in factors:
            name, position = f"{column}{factor}", next(positions)
            curve = curves.setdefault(name, np.zeros((2, lags, len(params))))
            curve[:, :, position] = weights
            for j, slope in zip(own, slopes, strict=False):
                curve[1, :, j] += params[position] * slope

    rows = [
        (name, lag, *_effect(source, contrast, gradient, alpha))
        for name, curve in curves.items()
        for lag, (contrast, gradient) in enumerate(zip(*curve, strict=True), 1)
    ]
    return pd.DataFrame(rows, columns=["history", "lag", "effect", "lower", "upper"])


def _effect(
    source: Coefficients, contrast: Array, gradient: Array, alpha: float
) -> tuple[float, ...]:
    if not contrast.any():
        return 0.0, 0.0, 0.0
    value = source.fitted.coefficient(contrast)[0]
    if not np.array_equal(contrast, gradient):
        lower, upper = wald_interval(source.fitted, gradient, alpha)
        if np.isfinite([value, lower, upper]).all():
            return value, value - (upper - lower) / 2, value + (upper - lower) / 2
    # Multiples of one contrast share its calibrated interval.
    size = contrast[np.argmax(np.abs(contrast))]
    ends = source.interval((contrast / size).round(12), alpha)[:2]
    return value, *sorted(size * np.array(ends))
