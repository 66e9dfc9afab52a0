"""Plots of a fitted sequential model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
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
from binaryseq.sequential.core import GIVEN_DATES, SequentialParts, Spec
from binaryseq.sequential.curves import NEAR, Curves
from binaryseq.tables import as_times, from_numbers, is_number, time_kind

# A longer sequence is drawn as running means, over such a share of its trials.
STEPS, SMOOTHING = 200, 1 / 30


def plot_kernel(table: pd.DataFrame, alpha: float, ax: Axes | None) -> Figure:
    figure, ax = canvas(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    # A lag without a weight has no estimate. It is left out, and breaks the line.
    modelled = table[["effect", "lower", "upper"]].ne(0).any(axis=1)
    table = table.assign(effect=table["effect"].where(modelled))
    last = max(table["lag"][modelled], default=1)
    curves = list(table[table["lag"] <= last].groupby("history", sort=False))
    ends = table[["effect", "lower", "upper"]].to_numpy()
    reach = 1.3 * np.abs(ends[np.isfinite(ends)]).max(initial=0.0) or 1.0
    for number, (name, curve) in enumerate(curves):
        lag = curve["lag"] + dodged(number, len(curves))
        (line,) = ax.plot(lag, curve["effect"], "o-", label=literal(name))
        bars = curve[["lower", "upper"]].clip(-2 * reach, 2 * reach).to_numpy().T
        ax.vlines(lag, *bars, color=line.get_color())
    if np.isinf(ends).any():  # an infinite end runs off the axes
        ax.set_ylim(-reach, reach)
    scale_ticks(ax, table["lag"])
    ax.set_xlim(0.5, last + 0.5)
    ax.set(xlabel="trials back", ylabel=f"log odds ratio, with {100 * (1 - alpha):g}% interval")
    ax.legend(title="history of")
    return figure


def _clock(parts: SequentialParts) -> pd.Series | None:
    """Give each row's date or number: from the column that orders the trials, or the index."""
    table, name = parts.table(parts.data.index), parts.spec.keys["order"]
    if GIVEN_DATES in table:
        table, name = table[GIVEN_DATES].to_frame("date"), "date"
    named = isinstance(name, str) and name in table
    times = table[name] if named else table.index.to_series(name=table.index.name or "date")
    if time_kind(times) == "date":
        return pd.Series(as_times(times).tz_localize(None), name=times.name)
    return times.astype(float) if named and is_number(times) else None


def _sequence(
    parts: SequentialParts, sequence: Any, ax: Axes | None, **columns: Any
) -> tuple[Figure, Axes, pd.DataFrame]:
    """Open a plot of one sequence, and give its rows of some `columns`, in order and by time."""
    data, labels = parts.data, parts.data.labels.tolist()
    if sequence is not None and sequence not in labels:
        raise ValueError(f"there is no sequence {show(sequence)} among {listing(labels)}")
    code = 0 if sequence is None else labels.index(sequence)
    rows = np.flatnonzero(data.row_codes == code)
    rows = rows[np.argsort(data.position[rows])]
    trial = pd.Series(data.position - data.position[rows[0]] + 1, name="trial")
    times = (trial if (clock := _clock(parts)) is None else clock).iloc[rows]
    figure, ax = canvas(ax)
    ax.set_xlabel(literal(times.name))
    if len(labels) > 1:
        ax.set_title(literal(f"sequence {labels[code]}"))
    values = {name: np.asarray(column)[rows] for name, column in columns.items()}
    return figure, ax, pd.DataFrame(values, pd.Index(times))


def plot_sequence(
    parts: SequentialParts, predicted: pd.Series, sequence: Any, ax: Axes | None
) -> Figure:
    y = parts.data.by_row(parts.data.x)
    figure, ax, rows = _sequence(parts, sequence, ax, y=y, fitted=predicted)
    seen, width = rows["y"].dropna(), min(1.0, STEPS / len(rows))
    marks: dict[str, Any] = {
        "color": "black",
        "markersize": 10,
        "markeredgewidth": max(width, 0.15),
    }
    ax.plot(seen.index, seen, "|", label="response", **marks)
    if len(rows) <= STEPS:
        ax.plot(rows["fitted"], drawstyle="steps-mid", linewidth=1, label="fitted probability")
    else:
        window = round(SMOOTHING * len(rows))
        means = rows.rolling(window, min_periods=window // 3, center=True).mean()
        ax.plot(means["y"], color="grey", linewidth=1, label=f"mean of {window:,} responses")
        ax.plot(means["fitted"], color="C0", label="mean fitted probability")
    scale_ticks(ax, rows.index)
    ax.set(ylabel=literal(f"P({parts.spec.response} = {parts.spec.coding[1]})"), ylim=(-0.06, 1.22))
    ax.set_yticks([0, 0.25, 0.5, 0.75, 1])
    legend = ax.legend(loc="upper center", ncols=3, frameon=False, fontsize="small")
    legend.get_lines()[0].set_markeredgewidth(1)
    return figure


def plot_drift(
    parts: SequentialParts,
    paths: Mapping[str, pd.DataFrame],
    sequence: Any,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    for name, path in paths.items():
        columns = path[["estimate", "ci_lower", "ci_upper"]]
        figure, ax, rows = _sequence(parts, sequence, ax, **columns)
        rows = rows.dropna(subset="estimate")
        (line,) = ax.plot(rows["estimate"], label=literal(name))
        band(ax, rows.index, rows["ci_lower"], rows["ci_upper"], line.get_color())
    assert ax is not None
    ax.axhline(0, color="grey", linewidth=0.8)
    scale_ticks(ax, rows.index)
    what = "intercept" if list(paths) == ["Intercept"] else "coefficient"
    ax.set_ylabel(f"{what}, with {100 * (1 - alpha):g}% band")
    if what == "coefficient":
        ax.legend()
    return figure


def _mark(ax: Axes, threshold: pd.Series, span: pd.Index, color: str) -> None:
    """Drop a line from a threshold to the axis, and draw its interval across the top of that."""
    if span[0] <= threshold["estimate"] <= span[1]:
        lower, upper = np.clip(threshold[["ci_lower", "ci_upper"]], *span)
        ax.vlines(threshold["estimate"], 0, threshold["p"], color, "dotted", label="_threshold")
        ax.hlines(threshold["p"], lower, upper, color, linewidth=2.5, label="_threshold")


def plot_effect(
    spec: Spec,
    find: Callable[[Mapping[str, Any]], Curves],
    marks: Callable[[Mapping[str, Any]], pd.DataFrame],
    variable: str,
    at: Mapping[str, Any] | None,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    """Draw what `find` gives at each setting. Of several, each has a colour and two lines."""
    single, varied = settings(at)
    found = [find(single | setting) for setting in varied]
    thresholds = [
        marks(own.held | single | setting) for own, setting in zip(found, varied, strict=True)
    ]
    (figure, ax), about = canvas(ax), found[0].about
    choices, several = about.get("choices"), len(found) > 1
    series = [(j, k, last) for j, part in enumerate(found) for k, last in enumerate(part.fitted)]
    largest = max([1, *(n for j, _, last in series for n in found[j].observed[last]["n"])])
    place = partial(from_numbers, about=about) if about["kind"] == "date" else np.asarray
    for number, (j, k, last) in enumerate(series):
        curve, observed = found[j].fitted[last], found[j].observed[last]
        apart, color = dodged(number, len(series)) * bool(choices), f"C{j if several else k}"
        x, ends = place(curve.index + apart), (curve["ci_lower"], curve["ci_upper"])
        hollow = several and last == spec.coding[0]
        label = ", ".join(filter(None, [stated_values(varied[j]), literal(f"after {last}")]))
        style = "_" if choices else "--" if hollow else "-"
        ax.plot(x, curve["predicted"], style, color=color, markersize=14, label=label)
        if choices:
            ax.vlines(x, *ends, color=color, linestyle="--" if hollow else "-")
        else:
            band(ax, x, *ends, color)
        points = (
            place(observed["value"] + apart),
            observed["share"],
            8 + 40 * observed["n"] / largest,
        )
        ax.scatter(*points, facecolor="white" if hollow else color, edgecolor=color, zorder=3)
        if len(thresholds[j]):
            _mark(ax, thresholds[j].iloc[k], curve.index[[0, -1]], color)
    if choices:
        level_ticks(ax, choices)
    else:
        rug(ax, values := place(np.concatenate([part.values for part in found])))
        scale_ticks(ax, values)
    held = {
        name: value for name, value in (found[0].held | single).items() if name not in varied[0]
    }
    words = [f"at {stated_values(held)}"] * bool(held)
    words += [f"averaged over {literal(', '.join(found[0].averaged))}"] * bool(found[0].averaged)
    near = list(dict.fromkeys(name for part in found for name in part.near))
    words += [f"points within {NEAR:g} SD of that {literal(', '.join(near))}"] if near else []
    caption(ax, "; ".join(words))
    label = f"P({spec.response} = {spec.coding[1]}), with {100 * (1 - alpha):g}% interval"
    ax.set(xlabel=literal(variable), ylabel=literal(label), ylim=(-0.02, 1.02))
    ax.legend()
    return figure
