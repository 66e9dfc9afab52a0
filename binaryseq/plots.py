"""The history kernel of a fitted sequential model, and its plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from binaryseq.inference.options import Array, listing, show
from binaryseq.inference.plotting import canvas, literal
from binaryseq.schemes import Bound, derivatives

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from binaryseq.results import SequentialResults


def kernel(results: SequentialResults, lags: int, alpha: float) -> pd.DataFrame:
    spec, params = results.model._spec, results._estimate.finite
    n, lags = spec.longest, min(lags, spec.longest - 1)
    impulses = np.zeros((lags, n))
    impulses[np.arange(lags), n - 2 - np.arange(lags)] = 0.5
    factors = [""] if spec.dependence is None else [f": {name}" for name in spec.dependence.names]

    # For each curve: the weights of the coefficients at each lag, and the full gradient.
    curves: dict[str, Array] = {}
    positions, tuning = iter(spec.coefficients), iter(spec.tuning)
    for key, scheme in spec.schemes.items():
        own = {name: next(tuning) for name in scheme.estimated}
        values = {name: float(params[position]) for name, position in own.items()}
        history = Bound(scheme.at(**values), n).history
        weights = 2 * history(impulses)[:, -2]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (20, lags))
        signs[0] = 1.0
        if not np.allclose(2 * history(signs @ impulses)[:, -2], signs @ weights):
            raise ValueError(f"{key}: {scheme!r} is not linear in the history, so it has no kernel")
        for factor in factors:
            name, position = (
                f"{spec.response if scheme.of is None else scheme.of}{factor}",
                next(positions),
            )
            curve = curves.setdefault(name, np.zeros((2, lags, len(params))))
            curve[:, :, position] = weights
            if own:
                slopes = 2 * derivatives(scheme, values, impulses)[0][..., -2]
                curve[1][:, list(own.values())] += params[position] * slopes.T

    rows = [
        (name, lag, *_effect(results, contrast, gradient, alpha))
        for name, curve in curves.items()
        for lag, (contrast, gradient) in enumerate(zip(*curve, strict=True), 1)
    ]
    return pd.DataFrame(rows, columns=["history", "lag", "effect", "lower", "upper"])


def _effect(
    results: SequentialResults, contrast: Array, gradient: Array, alpha: float
) -> tuple[float, ...]:
    if not contrast.any():
        return 0.0, 0.0, 0.0
    value = float(results._estimate.coefficients(contrast[None])[0][0])
    if not np.array_equal(contrast, gradient):
        lower, upper, _ = results._wald_interval(gradient, alpha)
        return value, value - (upper - lower) / 2, value + (upper - lower) / 2
    # Multiples of one contrast share its calibrated interval.
    size = contrast[np.argmax(np.abs(contrast))]
    return value, *sorted(
        size * np.array(results._interval((contrast / size).round(12), alpha)[:2])
    )


def plot_kernel(table: pd.DataFrame, alpha: float, ax: Axes | None) -> Figure:
    figure, ax = canvas(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    curves = list(table.groupby("history", sort=False))
    ends = table[["effect", "lower", "upper"]].to_numpy()
    reach = 1.3 * np.abs(ends[np.isfinite(ends)]).max(initial=0.0) or 1.0
    for number, (name, curve) in enumerate(curves):
        lag = curve["lag"] + 0.12 * (number - (len(curves) - 1) / 2)
        (line,) = ax.plot(lag, curve["effect"], "o-", label=literal(name))
        ax.vlines(
            lag,
            *curve[["lower", "upper"]].clip(-2 * reach, 2 * reach).to_numpy().T,
            color=line.get_color(),
        )
    if np.isinf(ends).any():  # an infinite end runs off the axes
        ax.set_ylim(-reach, reach)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="trials back", ylabel=f"log odds ratio, with {100 * (1 - alpha):g}% interval")
    ax.legend(title="history of")
    return figure


def plot_sequence(results: SequentialResults, sequence: Any, ax: Axes | None) -> Figure:
    data, spec = results.model._data, results.model._spec
    labels = data.labels.tolist()
    if sequence is not None and sequence not in labels:
        raise ValueError(f"there is no sequence {show(sequence)} among {listing(labels)}")
    code = 0 if sequence is None else labels.index(sequence)
    inside = data.sequence[data.layout.owner] == code
    fitted = np.full(len(data.x), np.nan)
    fitted[data.position] = results.predict()
    x, trial = data.x[inside], np.arange(1, inside.sum() + 1)

    figure, ax = canvas(ax)
    ax.plot(trial[x != 0], x[x != 0] + 0.5, "|", color="black", markersize=10, label="response")
    ax.plot(trial, fitted[inside], drawstyle="steps-mid", linewidth=1, label="fitted probability")
    ax.set(
        xlabel="trial", ylabel=literal(f"P({spec.response} = {spec.coding[1]})"), ylim=(-0.06, 1.22)
    )
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    if len(labels) > 1:
        ax.set_title(literal(f"sequence {labels[code]}"))
    ax.legend(loc="upper center", ncols=2, frameon=False)
    return figure
