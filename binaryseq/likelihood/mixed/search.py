"""The search for the global maximum of any model with random effects.

It fits the model without them, climbs from the starts that the model proposes, and then tries to
leave any variance of 0 that hides other parameters.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit
from binaryseq.likelihood.latent import FAR, Batch, Latent
from binaryseq.likelihood.mixed.drift import RHO

# Up to this many trials a second start is cheap; past it the modes are far apart in height.
SECOND_START = 20_000
# The least SD of a start. At 0 it has no slope.
OPEN = 0.3
# The most steps of EM that bring the SDs of a start to their scale.
EM_STEPS = 4
# Scouts that end within this of each other have found the same mode.
SAME_MODE = 0.25


def maximum(
    likelihood: Batch, constraint: Constraint, hint: Array | None, scout: Latent | None
) -> Fit:
    """`scout` is the same latent part with shorter rules, if that is much quicker."""
    parameters, base = likelihood.parameters, likelihood.latent.base
    edge, plain = likelihood.nested_fit(base, constraint, hint, likelihood.enough)
    edge[:, parameters["rho"]] = RHO[0]
    allowed = np.abs(constraint.project(edge) - edge).max(axis=1) < 1e-9
    if constraint.zeroes(parameters.even) and allowed.all():
        return replace(likelihood.at(edge), converged=plain.converged)
    if hint is not None and np.abs(hint).max() < FAR / 2:
        starts = [np.where(parameters.even, np.maximum(hint, OPEN), hint)]
    else:
        starts = _proposed(likelihood, constraint, edge)
    if hint is None and likelihood.size == 1 and scout is not None:
        starts = _modes(likelihood, scout, constraint, starts)
    fit = likelihood.climb(constraint, starts)
    for again in _restarts(likelihood, constraint, fit) if hint is None else ():
        other = likelihood.climb(constraint, [again])
        rows = np.flatnonzero(other.value > fit.value + 1e-6)
        fit = fit.replacing(rows, other[rows])
    # The model without effects can be a mode of its own. It also stands in for a failed climb.
    converged = plain.converged & np.isfinite(fit.value)
    higher = (plain.value >= fit.value - 1e-9) & (fit.params != edge)[:, parameters.even].any(
        axis=1
    )
    if not len(rows := np.flatnonzero(allowed & higher)):
        return fit
    return fit.replacing(
        rows, Fit(edge[rows], *likelihood.evaluate(edge[rows], rows), converged[rows])
    )


def _proposed(likelihood: Batch, constraint: Constraint, edge: Array) -> list[Array]:
    parameters, latent = likelihood.parameters, likelihood.latent
    small, own = likelihood.nobs <= SECOND_START, parameters.marked("sigma", "drift", "rho")
    starts = latent.base.mixed_starts(likelihood, np.where(own, parameters.start, edge), small)
    # EM repays its cost where many sites make each group's effects plain, as in a community.
    large_groups = latent.site_predictors and latent.approximate and not latent.integrator.inner
    if large_groups and likelihood.size == 1 and not constraint.involves(parameters["sigma"]):
        starts[0] = _em_start(likelihood, starts[0])
    other, dependence = starts[0].copy(), parameters["dependence"]
    if latent.drift:  # a slow drift and a fast one can each be a mode
        other[:, parameters["rho"]] = 0.998
        return [*starts, other]
    # Dependence and differing rates can mimic each other, so each gets to explain the data.
    mimics = likelihood.predictor.memory > 3 or (small and latent.one_intercept)
    if mimics and not constraint.zeroes(dependence):
        other[:, dependence], other[:, parameters["sigma"]] = 0.0, 0.7
        return [*starts, other] if small or not latent.one_intercept else [other]
    return starts


def _em_start(likelihood: Batch, start: Array) -> Array:
    """Move the SDs of a start by EM, since Newton's steps widen one by only a third at a time."""
    latent, sigma, start = likelihood.latent, likelihood.parameters["sigma"], start.copy()
    counts = np.array([term.count for term in latent.terms for _ in term.values])
    warm = likelihood.under(latent.warm, 0.0)
    for _ in range(EM_STEPS):
        score = warm.contributions(start)[1][0].sum(axis=0)[sigma]
        factor = np.sqrt(
            np.clip(np.nan_to_num(1 + start[0, sigma] * score / counts, nan=1), 0.1, 16)
        )
        start[0, sigma] = np.clip(start[0, sigma] * factor, OPEN / 2, FAR / 3)
        if factor.max() < 1.2:
            break
    return start


def _modes(
    likelihood: Batch, scout: Latent, constraint: Constraint, starts: list[Array]
) -> list[Array]:
    """Take one data set's starts, with short rules, to the modes that could be its highest."""
    rough = likelihood.under(scout, 1e-3, likelihood.design)
    ends = sorted((rough.climb(constraint, [start]) for start in starts), key=lambda f: -f.value[0])
    kept: list[Fit] = []
    for end in ends:
        if all(np.abs(end.params - other.params).max() > SAME_MODE for other in kept):
            kept.append(end)
    if len(kept) > 1:  # the short rule's error shows how much more a mode may gain
        values = np.array([likelihood.heights(end.params)[0] for end in kept])
        hopes = values + 0.1 + 2 * np.abs(values - [end.value[0] for end in kept])
        kept = [end for end, hope in zip(kept, hopes, strict=True) if not hope < values.max()]
    return [end.params for end in kept]


def _restarts(likelihood: Batch, constraint: Constraint, fit: Fit) -> Iterator[Array]:
    """Leave a variance of 0, where nothing moves the parameters that it hides."""
    parameters, covariance = likelihood.parameters, likelihood.latent.covariance
    drift, sigma, correlation = (parameters[name] for name in ("drift", "sigma", "correlation"))
    if not (fit.params[:, drift].all() or constraint.involves(drift)):
        again, gone = fit.params.copy(), fit.params[:, drift] == 0  # a fast one may be missed
        again[:, drift] += parameters.start[drift] * gone
        again[:, parameters["rho"]][gone] = RHO[0]
        yield again
    (first, second), vanished = covariance.pairs, fit.params[:, sigma] == 0
    if not (both := vanished[:, first] & vanished[:, second]).any():
        return
    # Two SDs that are each best at 0 may gain together. At 0 the Hessian in them is twice their
    # correlation times the slope in their covariance, whose top eigenvector is the way.
    again = fit.params.copy()
    again[:, correlation] = np.where(both, 0.5, again[:, correlation])
    slope = likelihood.at(again).hessian[:, sigma, sigma] * (2 - np.eye(covariance.size))
    gains, axes = np.linalg.eigh(slope * vanished[:, None] * vanished[:, :, None])
    if (gains[:, -1] > 1e-6).any():
        way = axes[..., -1]
        again[:, sigma] += OPEN * np.abs(way)
        signs = np.sign(way[:, first] * way[:, second])
        again[:, correlation] = np.where(both, signs, again[:, correlation])
        yield again
