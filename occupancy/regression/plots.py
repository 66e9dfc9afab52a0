"""Effect curves of the occupancy regression."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
from binaryseq.frames import from_numbers
from binaryseq.inference import Prediction
from binaryseq.report import Axes, Figure, canvas, literal
from occupancy.detection import OF_P, OF_PSI
from occupancy.regression.core import Spec

QUANTITIES = {
    "psi": "occupancy",
    "p": "detection probability",
    "lambda": "abundance",
    "r": "detection probability of one animal",
    "col": "colonisation",
    "ext": "extinction",
}


def plot_effect(
    spec: Spec,
    predict: Callable[..., Prediction],
    variable: str,
    which: str | None,
    at: Mapping[str, Any],
    alpha: float,
    ax: Axes | None,
) -> Figure:
    designs = spec.designs
    which = which or next(
        (s for s, d in designs.items() if variable in d.variables), spec.symbols[1]
    )
    if which not in (options := list(dict.fromkeys(["psi", *designs]))):
        raise ValueError(f"which must be one of {listing(options)}; got {which!r}")
    variables = designs.get(which, spec.occupancy).variables
    if term := spec.terms.get(OF_PSI if which == "psi" else OF_P):
        variables = term.design.variables | variables
    if which == "p" and spec.detection.dependence:
        variables = spec.detection.dependence.variables | variables
    for name in (variable, *at):
        if name not in variables:
            raise ValueError(
                f"{show(name)} is not in the formula for {which}, which has [{listing(variables)}]"
            )
    about = variables[variable]
    grid = about.get("choices") or np.linspace(about["range"][0], about["range"][1], 100)
    typical = {name: other["typical"] for name, other in variables.items()}
    table = pd.DataFrame(typical | dict(at) | {variable: grid})
    for name, other in variables.items():
        if name not in at or name == variable:
            table[name] = from_numbers(table[name], other)
    frame = predict(table, which=which).summary_frame(alpha)

    figure, ax = canvas(ax)
    if "choices" in about:
        ax.plot(frame["predicted"], "o")
        ax.vlines(frame.index, frame["ci_lower"], frame["ci_upper"])
        ax.set_xticks(frame.index, list(map(literal, grid)))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    else:
        places = grid if about["kind"] == "duration" else table[variable]
        (line,) = ax.plot(places, frame["predicted"])
        band = frame["ci_lower"], frame["ci_upper"]
        ax.fill_between(places, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    if about["kind"] == "date":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(literal(variable) + " (days)" * (about["kind"] == "duration"))
    ax.set_ylabel(f"{QUANTITIES[which]}, with {100 * (1 - alpha):g}% interval")
    ax.set_ylim(0, None if which == "lambda" else 1.02)
    return figure
