"""Plots of a fitted sequential model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.frames import from_numbers
from binaryseq.report import Axes, Figure, canvas, literal
from binaryseq.sequential.core import Spec
from binaryseq.sequential.curves import Curves
from binaryseq.series import Trials, scatter

# A caterpillar plot names its groups if there are no more than this.
NAMED = 50


def plot_kernel(table: pd.DataFrame, alpha: float, ax: Axes | None) -> Figure:
    figure, ax = canvas(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    curves = list(table.groupby("history", sort=False))
    ends = table[["effect", "lower", "upper"]].to_numpy()
    reach = 1.3 * np.abs(ends[np.isfinite(ends)]).max(initial=0.0) or 1.0
    for number, (name, curve) in enumerate(curves):
        lag = curve["lag"] + 0.12 * (number - (len(curves) - 1) / 2)
        (line,) = ax.plot(lag, curve["effect"], "o-", label=literal(name))
        bars = curve[["lower", "upper"]].clip(-2 * reach, 2 * reach).to_numpy().T
        ax.vlines(lag, *bars, color=line.get_color())
    if np.isinf(ends).any():  # an infinite end runs off the axes
        ax.set_ylim(-reach, reach)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="trials back", ylabel=f"log odds ratio, with {100 * (1 - alpha):g}% interval")
    ax.legend(title="history of")
    return figure


def _sequence(
    data: Trials, sequence: Any, ax: Axes | None
) -> tuple[Figure, Axes, Callable[[Any], Array]]:
    """Open a plot of one sequence. The function picks its trials from values for each row."""
    labels = data.labels.tolist()
    if sequence is not None and sequence not in labels:
        raise ValueError(f"there is no sequence {show(sequence)} among {listing(labels)}")
    code = 0 if sequence is None else labels.index(sequence)
    inside = data.own_level.codes == code
    figure, ax = canvas(ax)
    if len(labels) > 1:
        ax.set_title(literal(f"sequence {labels[code]}"))
    return (
        figure,
        ax,
        lambda rows: scatter(np.asarray(rows), data.position, len(data.x), np.nan)[inside],
    )


def plot_sequence(
    spec: Spec, data: Trials, predicted: pd.Series, sequence: Any, ax: Axes | None
) -> Figure:
    figure, ax, picked = _sequence(data, sequence, ax)
    y = picked(data.by_row(data.x))
    trial, seen = np.arange(1, len(y) + 1), ~np.isnan(y)
    ax.plot(trial[seen], y[seen], "|", color="black", markersize=10, label="response")
    ax.plot(
        trial, picked(predicted), drawstyle="steps-mid", linewidth=1, label="fitted probability"
    )
    label = literal(f"P({spec.response} = {spec.coding[1]})")
    ax.set(xlabel="trial", ylabel=label, ylim=(-0.06, 1.22))
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    ax.legend(loc="upper center", ncols=2, frameon=False)
    return figure


def plot_drift(
    data: Trials, path: pd.DataFrame, sequence: Any, alpha: float, ax: Axes | None
) -> Figure:
    figure, ax, picked = _sequence(data, sequence, ax)
    estimate, lower, upper = (picked(path[name]) for name in ("estimate", "ci_lower", "ci_upper"))
    trial, known = np.arange(1, len(estimate) + 1), ~np.isnan(estimate)
    (line,) = ax.plot(trial[known], estimate[known])
    ax.fill_between(
        trial[known], lower[known], upper[known], color=line.get_color(), alpha=0.2, linewidth=0
    )
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="trial", ylabel=f"intercept, with {100 * (1 - alpha):g}% band")
    return figure


def plot_random_effects(table: pd.DataFrame, alpha: float, ax: Axes | None) -> Figure:
    """Draw the rows of one effect, in order of size."""
    table = table.sort_values("estimate")
    figure, ax = canvas(ax)
    rank = np.arange(len(table))
    ((grouping, effect),) = table[["grouping", "effect"]].drop_duplicates().to_numpy()
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.hlines(rank, table["ci_lower"], table["ci_upper"], linewidth=min(1.5, 60 / len(table)))
    ax.plot(table["estimate"], rank, "o", markersize=min(5, max(200 / len(table), 1)))
    named = table["group"] if len(table) <= NAMED else []
    ax.set_yticks(rank[: len(named)], [*map(literal, named)], fontsize=min(10, 220 / len(table)))
    ax.set(
        xlabel=literal(f"{effect}, with {100 * (1 - alpha):g}% interval"), ylabel=literal(grouping)
    )
    return figure


def plot_effect(spec: Spec, curves: Curves, variable: str, alpha: float, ax: Axes | None) -> Figure:
    figure, ax = canvas(ax)
    choices = curves.about.get("choices")
    largest = max(table["n"].max() for table in curves.observed.values())
    place = (
        partial(from_numbers, about=curves.about) if curves.about["kind"] == "date" else np.asarray
    )
    for number, (label, curve) in enumerate(curves.fitted.items()):
        observed, apart = curves.observed[label], (0.16 * number - 0.08) * bool(choices)
        x, band = place(curve.index + apart), (curve["ci_lower"], curve["ci_upper"])
        (line,) = ax.plot(
            x,
            curve["predicted"],
            "_" if choices else "-",
            markersize=14,
            label=literal(f"after {label}"),
        )
        if choices:
            ax.vlines(x, *band, color=line.get_color())
        else:
            ax.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        sizes = 8 + 40 * observed["n"] / largest
        ax.scatter(
            place(observed["value"] + apart),
            observed["share"],
            sizes,
            color=line.get_color(),
            zorder=3,
        )
    if choices:
        ax.set_xticks(range(len(choices)), [*map(literal, choices)])
        ax.set_xlim(-0.5, len(choices) - 0.5)
    label = f"P({spec.response} = {spec.coding[1]}), with {100 * (1 - alpha):g}% interval"
    ax.set(xlabel=literal(variable), ylabel=literal(label), ylim=(-0.02, 1.02))
    ax.legend()
    return figure
