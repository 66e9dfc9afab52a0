"""Effect curves of the occupancy regression."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import check_option, listing, show
from binaryseq.frames import from_numbers
from binaryseq.inference import Prediction
from binaryseq.report import Axes, Figure, canvas, literal
from occupancy.regression.inputs import Spec


def plot_effect(
    spec: Spec,
    predict: Callable[..., Prediction],
    variable: str,
    which: Literal["psi", "p", None],
    at: Mapping[str, Any],
    alpha: float,
    ax: Axes | None,
) -> Figure:
    check_option("which", which, Literal["psi", "p", None])
    which = which or ("psi" if variable in spec.occupancy.variables else "p")
    variables = (spec.occupancy if which == "psi" else spec.detection_design).variables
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
    quantity = "occupancy" if which == "psi" else "detection probability"
    ax.set_xlabel(literal(variable) + " (days)" * (about["kind"] == "duration"))
    ax.set(ylabel=f"{quantity}, with {100 * (1 - alpha):g}% interval", ylim=(0, 1.02))
    return figure
