"""The effect of a response at each lag, summed over the schemes of a fitted model."""

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.testing import Coefficients, wald_interval
from binaryseq.sequential.core.spec import Spec
from binaryseq.weights import Bound, expansion


def lag_effects(spec: Spec, source: Coefficients, lags: int, alpha: float) -> pd.DataFrame:
    if not spec.schemes:
        raise ValueError("with weights=None there is no history, and so no kernel")
    params = source.fitted.estimate.finite
    n, lags = spec.longest, min(lags, spec.longest - 1)
    impulses = np.zeros((lags, n))
    impulses[np.arange(lags), n - 2 - np.arange(lags)] = 0.5
    factors = [""] if spec.dependence is None else [f": {name}" for name in spec.dependence.names]

    # For each curve: the weights of the coefficients at each lag, and the full gradient.
    curves: dict[str, Array] = {}
    positions, tuning = (iter(spec.parameters.positions(name)) for name in ("dependence", "tuning"))
    for key, scheme in spec.schemes.items():
        own = {name: next(tuning) for name in scheme.estimated}
        values = {name: float(params[position]) for name, position in own.items()}
        history = Bound(scheme.at(**values), n).history
        weights = 2 * history(impulses)[:, -2]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (20, lags))
        signs[0] = 1.0
        if not np.allclose(2 * history(signs @ impulses)[:, -2], signs @ weights):
            raise ValueError(f"{key}: {scheme!r} is not linear in the history, so it has no kernel")
        column = spec.response if scheme.of is None else scheme.of
        for factor in factors:
            name, position = f"{column}{factor}", next(positions)
            curve = curves.setdefault(name, np.zeros((2, lags, len(params))))
            curve[:, :, position] = weights
            if own:
                where = list(own.values())
                found = expansion(scheme, params[None, where], impulses[None])
                curve[1][:, where] += 2 * params[position] * found[1 : 1 + len(own), 0, :, -2].T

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
