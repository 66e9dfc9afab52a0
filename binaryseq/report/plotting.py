"""Plumbing for plots. Matplotlib is imported only when one is drawn."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
lazy from matplotlib import dates, ticker

from binaryseq.basics import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:
    Axes = Figure = Any


# The most curves in a plot, which is the number of colours, and the most marks in a rug.
CURVES, RUG = 10, 500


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


def tick(value: Any) -> str:
    """Write a covariate's value: a whole number without decimals, and a date without a time."""
    if isinstance(value, float):
        return f"{value:.0f}" if value % 1 == 0 or 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
    if isinstance(value, pd.Timedelta):
        return f"{tick(value.total_seconds() / 86_400)} days"
    return literal(value.date() if isinstance(value, pd.Timestamp) else value)


def stated_values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{literal(name)} = {tick(value)}" for name, value in values.items())


def settings(at: Mapping[str, Any] | None) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Split ``at=`` into the single values, and each combination of those that are lists."""
    lists = {name: list(v) for name, v in (at or {}).items() if pd.api.types.is_list_like(v)}
    if not 0 < (count := math.prod(map(len, lists.values()))) <= CURVES:
        raise ValueError(f"at= must give from 1 to {CURVES} curves; it gives {count:,}")
    single = {name: value for name, value in (at or {}).items() if name not in lists}
    return single, [
        dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())
    ]


def caption(ax: Axes, text: str) -> None:
    """Say above a plot what it holds fixed."""
    ax.set_title(textwrap.fill(text, 75), fontsize="medium")


def band(ax: Axes, x: Any, lower: Any, upper: Any, color: Any) -> None:
    ax.fill_between(x, lower, upper, color=color, alpha=0.2, linewidth=0)


def rug(ax: Axes, values: Any) -> None:
    """Mark along the bottom where the data lie, with at most `RUG` of their distinct values."""
    marks = np.unique(pd.Series(values).dropna())
    marks = marks[np.linspace(0, len(marks) - 1, min(len(marks), RUG)).astype(int)]
    style: dict[str, Any] = {"color": "black", "linewidth": 0.6, "alpha": 0.5}
    ax.vlines(marks, 0, 0.025, transform=ax.get_xaxis_transform(), label="_rug", **style)


def scale_ticks(ax: Axes, values: Any) -> None:
    """Label the horizontal axis concisely if these are dates, and as whole numbers if they are."""
    values = pd.Series(values).dropna()
    if values.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif (values % 1 == 0).all():
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        ax.xaxis.set_major_formatter("{x:.0f}")


def level_ticks(ax: Axes, levels: Sequence[Any]) -> None:
    ax.set_xticks(range(len(levels)), [*map(tick, levels)])
    ax.set_xlim(-0.5, len(levels) - 0.5)


def dodged(number: int, count: int) -> float:
    """Give the shift that sets one of several series of points beside the others."""
    return min(0.16, 0.7 / count) * (number - (count - 1) / 2)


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
