"""What random effects and drift add to the logits of any trials."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from binaryseq.basics import Array, listing, show
from binaryseq.effects import FittedEffects, about, with_interval
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.mixed import Normal, Posterior, learnt, learnt_intercept, with_slopes
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import Trials


def shifts(
    spec: Spec, data: Trials, params: Array, eta: Array, design: Array, fitted: FittedEffects | None
) -> Normal:
    """Take known groups' effects from the fit. Learn the others, and any drift, trial by trial."""
    own, levels = spec.parameters.split(params, spec.parameters.blocks), spec.levels(data)
    z, wandering = np.split(spec.random_design(data, own["tuning"]), [len(spec.effects)])
    known, new = Normal.zero(*design.shape), np.ones(z.shape, bool)
    if fitted:
        known, found_effects = fitted.known(dict(enumerate(levels)), z, len(params))
        new = ~found_effects
    if not (spec.drift or new.any()):
        return known
    if spec.random and not spec.wide and spec.link == "logit":
        (sigma,), found = own["sigma"], learnt_intercept(data, eta, design, own["sigma"][0])
        found.slope[:, spec.parameters["sigma"]] = (2 * found.mean * found.covariance / sigma**3)[
            :, None
        ]
        for part in found:
            part[~new[0]] = 0.0
    else:
        goes_on = np.r_[False, np.diff(data.layout.owner) == 0]
        kept = [goes_on & (np.diff(levels[e.term].codes, prepend=-1) == 0) for e in spec.effects]
        shares = np.vstack([*kept, own["rho"][:, None] * goes_on])
        z = np.vstack([z * new, wandering])
        prior = block_diag(
            spec.covariance.matrix({n: v[None] for n, v in own.items()})[0],
            np.diag(own["drift"] ** 2),
        )
        given = eta + known.mean, design + known.slope
        found = learnt(data, spec.inverse_link, own["lapse"], *given, z.T, shares.T, prior)
    return Normal(*(one + other for one, other in zip(known, found, strict=True)))


def own_slopes(
    parts: SequentialParts, fitted: FittedEffects | None, name: str
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each level's departures from a coefficient, their slopes, and each trial's group."""
    for j, effect in enumerate(parts.spec.effects):
        if fitted and name in (effect.name, f"{effect.name}:Intercept"):
            path, own = fitted.paths[effect.term], fitted.own(effect.term, j)
            yield (
                path.mean[:, own],
                path.slope[:, own],
                parts.spec.levels(parts.data)[effect.term].codes,
            )


def drifting(spec: Spec, name: str | None) -> str:
    """Find the coefficient that the user means: by default, the first that drifts."""
    if not spec.drift:
        raise ValueError("this model has no drift; build it with drift=True")
    if name is not None and name not in spec.drift:
        raise ValueError(f"{show(name)} does not drift in this model; {listing(spec.drift)} does")
    return name or spec.drift[0]


def drift_table(
    parts: SequentialParts, estimate: Estimate, name: str, alpha: float
) -> pd.DataFrame:
    """Give a coefficient at each trial: its mean, its drift and any random effects on it."""
    spec, data, inward = parts.spec, parts.data, parts.scaling.inward
    random = [name in (effect.name, f"{effect.name}:Intercept") for effect in spec.effects]
    weights = np.array([*random, *(name == other for other in spec.drift)]) / parts.sizes
    groups = dict(enumerate(term.codes for term in parts.at_modes.latent.all_terms))

    def path(posterior: Posterior) -> list[Array]:
        return [np.hstack([posterior.effects[j][codes] for j, codes in groups.items()]) @ weights]

    posterior, (slope,) = with_slopes(parts.at_modes, inward @ estimate.finite, path)
    found = Normal(
        path(posterior)[0], posterior.covariance(groups) @ weights @ weights, slope @ inward
    )
    columns = with_interval(estimate, about(spec, name, estimate, found), alpha)
    return pd.DataFrame(
        {head: values[data.position] for head, values in columns.items()}, data.index
    )
