"""Effect curves of the occupancy regression."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
from binaryseq.inference import Prediction
from binaryseq.report import (
    Axes,
    Figure,
    band,
    canvas,
    caption,
    dodged,
    level_ticks,
    literal,
    rug,
    scale_ticks,
    settings,
    stated_values,
)
from binaryseq.tables import as_days, as_numbers, from_numbers
from occupancy.regression.core import RegressionParts

QUANTITIES = {
    "psi": "occupancy",
    "p": "detection probability",
    "lambda": "abundance",
    "r": "detection probability of one animal",
    "fp": "chance of a false positive",
    "certain": "share of certain detections",
    "col": "colonisation",
    "ext": "extinction",
    "richness": "number of species",
}


def plot_effect(
    parts: RegressionParts,
    predict: Callable[..., Prediction],
    variable: str,
    which: str | None,
    at: Mapping[str, Any] | None,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    spec, designs = parts.spec, parts.spec.designs
    which = which or next(
        (s for s, d in designs.items() if variable in d.variables), spec.symbols[1]
    )
    if which not in (options := list(dict.fromkeys(["psi", *designs]))):
        raise ValueError(f"which must be one of {listing(options)}; got {which!r}")
    variables = designs.get(which, spec.occupancy).variables
    block = next((name for name, symbol in spec.block_symbols.items() if symbol == which), "state")
    for term in spec.terms.by_block.get(block, ()):
        variables = term.design.variables | variables
    if which == "p" and spec.detection.dependence:
        variables = spec.detection.dependence.variables | variables
    groupings = [name for term in spec.terms.by_block.get(block, ()) for name in term.grouping]
    return draw_effect(parts.frame, variables, predict, variable, which, at, alpha, ax, groupings)


def draw_effect(
    frame: pd.DataFrame | None,
    variables: Mapping[str, Any],
    predict: Callable[..., Prediction],
    variable: str,
    which: str,
    at: Mapping[str, Any] | None,
    alpha: float,
    ax: Axes | None,
    groupings: Collection[str] = (),
) -> Figure:
    """Beside the `variables`, `at` may choose among the values of some `groupings`."""
    for name in (variable, *(own for own in at or () if own not in groupings)):
        if name not in variables:
            raise ValueError(
                f"{show(name)} is not in the formula for {which}, which has [{listing(variables)}]"
            )
    about, (single, varied) = variables[variable], settings(at)
    choices = about.get("choices")
    grid = choices or from_numbers(np.linspace(about["range"][0], about["range"][1], 100), about)
    places = as_days(grid) if about["kind"] == "duration" else grid
    typical = {name: from_numbers(other["typical"], other) for name, other in variables.items()}
    held = {n: v for n, v in (typical | single).items() if n != variable and n not in varied[0]}
    tables = (pd.DataFrame(held | setting | {variable: grid}) for setting in varied)
    curves = [predict(table, which=which).summary_frame(alpha) for table in tables]
    figure, ax = canvas(ax)
    for number, (setting, curve) in enumerate(zip(varied, curves, strict=True)):
        x = curve.index + dodged(number, len(varied)) if choices else places
        style, ends = "o" if choices else "-", (curve["ci_lower"], curve["ci_upper"])
        (line,) = ax.plot(x, curve["predicted"], style, label=stated_values(setting))
        if choices:
            ax.vlines(x, *ends, color=line.get_color())
        else:
            band(ax, x, *ends, line.get_color())
    if choices:
        level_ticks(ax, choices)
    elif frame is not None and variable in frame:
        values = as_numbers(frame[variable], "plot_effect")
        values = values[(values >= about["range"][0]) & (values <= about["range"][1])]
        rug(ax, values := from_numbers(values, about) if about["kind"] == "date" else values)
        scale_ticks(ax, values)
    elif about["kind"] in ("date", "integer"):  # a loaded model has no data for a rug
        scale_ticks(ax, from_numbers(about["range"], about))
    if varied[0]:
        ax.legend()
    caption(ax, f"at {stated_values(held)}" * bool(held))
    ax.set_xlabel(literal(variable) + " (days)" * (about["kind"] == "duration"))
    ax.set_ylabel(f"{QUANTITIES[which]}, with {100 * (1 - alpha):g}% interval")
    ax.set_ylim(0, None if which in ("lambda", "richness") else 1.02)
    return figure
