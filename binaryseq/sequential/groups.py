"""Tables of what was integrated out: each group's random effects, and the path of a drift."""

from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_fraction, listing, show
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import t_cutoff
from binaryseq.mixed import Normal, drift_path
from binaryseq.sequential.core import Effect, SequentialParts, Shifts, Spec, uncertainty


def _with_interval(
    estimate: Estimate, found: Normal, alpha: float, most: float = np.inf
) -> dict[str, Array]:
    """`most` caps the degrees of freedom at those of the variance behind the shrinkage."""
    check_fraction("alpha", alpha)
    error, df = uncertainty(estimate, found.slope, found.covariance)
    margin = t_cutoff(alpha, np.minimum(df, most)) * error
    ends = {"ci_lower": found.mean - margin, "ci_upper": found.mean + margin}
    return {"estimate": found.mean, "se": error, **ends}


def _about(spec: Spec, name: str, estimate: Estimate, found: Normal) -> Normal:
    """Add to departures the coefficient from which they depart, if there is one.

    Where slopes were centred, an intercept is that at their origins.
    """
    names = np.array(spec.parameters.names)
    fixed = 1.0 * np.isin(names, [name, f"{name}:Intercept"])
    for slope, origin in spec.origins.items():
        scheme = next(effect.scheme for effect in spec.effects if effect.name == slope)
        fixed += origin * (names == slope) * (name == (scheme or "Intercept"))
    return Normal(found.mean + estimate.finite @ fixed, found.covariance, found.slope + fixed)


def covariance_table(spec: Spec, params: Array) -> pd.DataFrame:
    names = [f"{e.name} | {e.grouping}" if e.level else e.name for e in spec.effects]
    own = spec.parameters.split(params[None], ["sigma", "correlation"])
    return pd.DataFrame(spec.covariance.matrix(own)[0], names, names)


def effects_by_group(spec: Spec, fitted: Shifts) -> dict[Any, pd.Series]:
    """Give each outermost group its effects, and then those of the groups that it holds."""
    found: list[dict[str, float]] = [{} for _ in fitted.labels[0]]
    for j, effect in enumerate(spec.effects):
        level = effect.level
        for label, top, value in zip(
            fitted.labels[level],
            fitted.outermost[level],
            fitted.paths[level].mean[:, j],
            strict=True,
        ):
            found[top][
                f"{effect.name} | {effect.grouping}[{show(label)}]" if level else effect.name
            ] = value
    return dict(zip(fitted.labels[0], map(pd.Series, found), strict=True))


def group_estimates(spec: Spec, fitted: Shifts, estimate: Estimate, alpha: float) -> pd.DataFrame:
    tables = []
    for j, effect in enumerate(spec.effects):
        mean, covariance, slope = fitted.paths[effect.level]
        # A session's own value includes its subject's.
        same = np.array(
            [1.0 * (other.name == effect.name) for other in spec.effects[: mean.shape[1]]]
        )
        total = _about(
            spec, effect.name, estimate, Normal(mean @ same, covariance @ same @ same, same @ slope)
        )
        labels = fitted.labels[effect.level].to_flat_index()
        keys = {"grouping": effect.grouping, "group": labels, "effect": effect.name}
        tables.append(
            pd.DataFrame(
                keys
                | {"departure": mean[:, j]}
                | _with_interval(estimate, total, alpha, len(labels) - 1)
            )
        )
    return pd.concat(tables, ignore_index=True)


def drift_table(parts: SequentialParts, estimate: Estimate, alpha: float) -> pd.DataFrame:
    spec, data = parts.spec, parts.data
    if not spec.drift:
        raise ValueError("this model has no drift; build it with drift=True")
    intercepts = np.array([effect.name == "Intercept" for effect in spec.effects]) / parts.sizes
    mean, variance, slope = drift_path(parts.laplace, parts.logits(estimate.finite), intercepts)
    path = _about(spec, "Intercept", estimate, Normal(mean, variance, slope @ parts.scaling.inward))
    columns = _with_interval(estimate, path, alpha)
    return pd.DataFrame(
        {name: values[data.position] for name, values in columns.items()}, data.index
    )


def chosen_effect(spec: Spec, name: str | None, grouping: str | None) -> Effect:
    found = [e for e in spec.effects if name in (None, e.name) and grouping in (None, e.grouping)]
    if not found:
        known = listing(f"{effect.name} | {effect.grouping}" for effect in spec.effects)
        raise ValueError(
            f"there is no random effect {name or '...'} | {grouping or '...'} among {known}"
        )
    return next((effect for effect in found if effect.scheme), found[0])
