"""Plumbing for plots. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from binaryseq.basics import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:
    Axes = Figure = Any


def canvas(ax: Axes | None) -> tuple[Figure, Axes]:
    """Return the user's axes with their figure, or new ones."""
    if ax is not None:
        return cast("Figure", ax.figure), ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plots need matplotlib, which the extra 'plot' installs") from None
    return pyplot.subplots(layout="constrained")


def literal(label: Any) -> str:
    """Keep a user's label from being read as mathematics."""
    return str(label).replace("$", r"\$")


def null_plot(values: Array, probabilities: Array | None, observed: float, ax: Axes) -> None:
    """Draw a distribution, as spikes if it has few values, and mark the observed one."""
    weights = np.full(len(values), 1 / len(values)) if probabilities is None else probabilities
    visible = np.isfinite(values) & (weights > 1e-6 * weights.max())
    values, weights = values[visible], weights[visible]
    support, position = np.unique(values.round(6), return_inverse=True)
    if len(support) <= 60:
        ax.vlines(support, 0, np.bincount(position, weights), linewidth=3, label="null")
    elif probabilities is None:
        ax.hist(values, bins=50, weights=weights, label="null")
    else:
        ax.fill_between(values, weights, step="mid", label="null")
    ax.axvline(observed, color="C3", linestyle="--", label="observed")
    ax.set(ylabel="probability", ylim=(0, None))
    ax.legend()
