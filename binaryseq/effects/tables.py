"""Tables of each group's random effects, and their plot."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_fraction, listing, show
from binaryseq.effects.fitted import FittedEffects
from binaryseq.effects.names import Varying
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import t_cutoff
from binaryseq.likelihood.mixed import Normal
from binaryseq.report import Axes, Figure, canvas, literal

# The most groups whose labels a plot shows.
NAMED = 50


def uncertainty(estimate: Estimate, slope: Array, variance: Array) -> tuple[Array, Array]:
    """Add to a variance at given parameters that which they cause: errors, and their df."""
    share = estimate.linear(slope)[1] ** 2
    error, df = np.sqrt(share + variance), estimate.least_df(slope)
    return error, df * np.divide(error**2, share, out=np.ones(len(df)), where=share > 1e-100) ** 2


def with_interval(
    estimate: Estimate, found: Normal, alpha: float, most: float = np.inf
) -> dict[str, Array]:
    """`most` caps the degrees of freedom at those of the variance behind the shrinkage."""
    check_fraction("alpha", alpha)
    error, df = uncertainty(estimate, found.slope, found.covariance)
    margin = t_cutoff(alpha, np.minimum(df, most)) * error
    ends = {"ci_lower": found.mean - margin, "ci_upper": found.mean + margin}
    return {"estimate": found.mean, "se": error, **ends}


def about(spec: Varying, name: str, estimate: Estimate, found: Normal) -> Normal:
    """Add to departures the coefficient from which they depart, if there is one.

    Where slopes were centred, an intercept is that at their origins.
    """
    names = np.array(spec.parameters.names)
    fixed = 1.0 * np.isin(names, [name, f"{name}:Intercept"])
    for slope, origin in spec.origins.items():
        effect = next(e for e in spec.effects if e.prefix + e.name == slope)
        fixed += (
            origin * (names == slope) * (name == effect.prefix + (effect.scheme or "Intercept"))
        )
    return Normal(found.mean + estimate.finite @ fixed, found.covariance, found.slope + fixed)


def covariance_table(spec: Varying, params: Array) -> pd.DataFrame:
    names = [
        f"{e.prefix}{e.name} | {e.grouping}" if e.term or e.prefix else e.name for e in spec.effects
    ]
    own = spec.parameters.split(params[None], ["sigma", "correlation"])
    return pd.DataFrame(spec.covariance.matrix(own)[0], names, names)


def effects_by_group(spec: Varying, fitted: FittedEffects) -> dict[Any, pd.Series]:
    """Give each outermost group its effects, and then those of the groups that it holds.

    If groupings are crossed, a key is the grouping with the label.
    """
    groupings = {effect.term: effect.grouping for effect in spec.effects}
    crossed = len({groupings[root] for root in fitted.roots}) > 1
    found = defaultdict[Any, dict[str, float]](dict)
    for j, effect in enumerate(spec.effects):
        term, root = effect.term, fitted.roots[effect.term]
        inner, name = (
            len(fitted.labels[term]) > len(fitted.labels[root]),
            effect.prefix + effect.departs,
        )
        tops = fitted.labels[root][fitted.outermost[term]]
        values = fitted.paths[term].mean[:, fitted.own(term, j)]
        for label, top, value in zip(fitted.labels[term], tops, values.tolist(), strict=True):
            own = found[(groupings[root], top) if crossed else top]
            key = f"{name} | {effect.grouping}[{show(label)}]" if inner else name
            own[key] = own.get(key, 0.0) + value
    return {key: pd.Series(values) for key, values in found.items()}


def group_estimates(
    spec: Varying, fitted: FittedEffects, estimate: Estimate, alpha: float
) -> pd.DataFrame:
    """Effects of which each group has just one are a single intercept."""
    tables = {}
    for effect in spec.effects:
        (mean, covariance, slope), name = fitted.paths[effect.term], effect.prefix + effect.departs
        others = [spec.effects[j] for j in fitted.members[effect.term]]
        # A session's own value includes its subject's.
        same = np.array([1.0 * (other.departs == effect.departs) for other in others])
        own = same * [other.term == effect.term for other in others]
        total = about(
            spec, name, estimate, Normal(mean @ same, covariance @ same @ same, same @ slope)
        )
        labels = fitted.labels[effect.term].to_flat_index()
        keys = {
            "grouping": effect.grouping,
            "group": labels,
            "effect": name,
            "departure": mean @ own,
        }
        tables[name, effect.term] = pd.DataFrame(
            keys | with_interval(estimate, total, alpha, len(labels) - 1)
        )
    return pd.concat(tables.values(), ignore_index=True)


def plot_random_effects(
    spec: Varying,
    table: pd.DataFrame,
    name: str | None,
    grouping: str | None,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    """Draw the `group_estimates` of one effect, in order of size."""
    known = {(e.prefix + e.departs, e.grouping): e.scheme for e in spec.effects}
    if not (
        found := [key for key in known if name in (None, key[0]) and grouping in (None, key[1])]
    ):
        raise ValueError(
            f"there is no random effect {name or '...'} | {grouping or '...'} among "
            f"{listing(map(' | '.join, known))}"
        )
    name, grouping = next(filter(known.get, found), found[0])
    table = table[(table["effect"] == name) & (table["grouping"] == grouping)].sort_values(
        "estimate"
    )
    (figure, ax), rank = canvas(ax), np.arange(len(table))
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.hlines(rank, table["ci_lower"], table["ci_upper"], linewidth=min(1.5, 60 / len(table)))
    ax.plot(table["estimate"], rank, "o", markersize=min(5, max(200 / len(table), 1)))
    named = table["group"] if len(table) <= NAMED else []
    ax.set_yticks(rank[: len(named)], [*map(literal, named)], fontsize=min(10, 220 / len(table)))
    ax.set(
        xlabel=literal(f"{name}, with {100 * (1 - alpha):g}% interval"), ylabel=literal(grouping)
    )
    return figure
