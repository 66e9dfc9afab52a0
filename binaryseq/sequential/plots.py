"""Plots of a fitted sequential model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
from binaryseq.report import Axes, Figure, canvas, literal
from binaryseq.sequential.inputs import Spec
from binaryseq.series import Trials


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


def plot_sequence(
    spec: Spec, data: Trials, predicted: pd.Series, sequence: Any, ax: Axes | None
) -> Figure:
    labels = data.labels.tolist()
    if sequence is not None and sequence not in labels:
        raise ValueError(f"there is no sequence {show(sequence)} among {listing(labels)}")
    code = 0 if sequence is None else labels.index(sequence)
    inside = data.sequence[data.layout.owner] == code
    fitted = np.full(len(data.x), np.nan)
    fitted[data.position] = predicted
    x, trial = data.x[inside], np.arange(1, inside.sum() + 1)

    figure, ax = canvas(ax)
    ax.plot(trial[x != 0], x[x != 0] + 0.5, "|", color="black", markersize=10, label="response")
    ax.plot(trial, fitted[inside], drawstyle="steps-mid", linewidth=1, label="fitted probability")
    label = literal(f"P({spec.response} = {spec.coding[1]})")
    ax.set(xlabel="trial", ylabel=label, ylim=(-0.06, 1.22))
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    if len(labels) > 1:
        ax.set_title(literal(f"sequence {labels[code]}"))
    ax.legend(loc="upper center", ncols=2, frameon=False)
    return figure
