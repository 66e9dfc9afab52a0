"""One-step-ahead probabilities of the sequential model."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from binaryseq.basics import Array, check_option, show
from binaryseq.effects import FittedEffects, uncertainty
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.latent import TRIALS, Missed, observed_logits, series_likelihood
from binaryseq.likelihood.mixed import Normal
from binaryseq.sequential.core.effects import shifts
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import Trials

type Effects = Literal["sequence", "typical"]
type Scale = Literal["mean", "linear"]
# From parameters to the effects of the model's own groups, if they are known.
type Source = Callable[[Array], FittedEffects | None]


def logits(
    spec: Spec,
    data: Trials,
    fitted: Source,
    effects: Effects,
    params: Array,
    missed: Missed | None = None,
) -> tuple[Normal, Array]:
    """Give each trial's logit before any lapses; also its slopes were there no random effects.

    Missed responses are neutral in the history, unless it is to average over them as `missed` does.
    """
    check_option("effects", effects, Effects)
    eta, design = spec.logits(data, spec.parameters, params)
    if missed:
        eta, _, design = _averaged(spec, data, missed, params, Normal.zero(*design.shape))
    if effects == "typical" or not params[spec.parameters.positions("sigma", "drift")].any():
        return Normal(eta, np.zeros(len(eta)), design), design
    # The effects are uncertain themselves, and move when the parameters do.
    found = shifts(spec, data, params, eta, design, fitted(params) if spec.effects else None)
    if missed:
        return _averaged(spec, data, missed, params, found), design
    return Normal(eta + found.mean, found.covariance, design + found.slope), design


def _averaged(spec: Spec, data: Trials, missed: Missed, params: Array, shift: Normal) -> Normal:
    """Give `Missed.forecasts`, with the random effects' `shift` of each trial."""
    own, lapse = spec.parameters.positions(*spec.blocks), spec.parameters["lapse"]
    likelihood = series_likelihood(spec.predictor(data), missed, data.x[None], data.position)
    given = next(likelihood.logits(np.r_[params[own], params[lapse]][None]))
    design = shift.slope[missed.columns].T
    design[own] += given.design[0]
    given = given._replace(design=design[None]).shifted({TRIALS: shift.mean[missed.columns]})
    (eta,), (slopes,) = missed.forecasts(given)
    slopes, in_rates = np.split(slopes, [len(params)])
    slopes[lapse] += in_rates
    return Normal(eta, shift.covariance, slopes.T)


def predictions(
    spec: Spec, data: Trials, fitted: Source, effects: Effects, which: Scale, estimate: Estimate
) -> Prediction:
    """Predict each trial of `data`. For the "linear" predictor, that is before any lapses."""
    check_option("which", which, Scale)
    params, lapse = estimate.finite, spec.parameters["lapse"]
    base = spec.base(data, data.known)
    missed = base if isinstance(base, Missed) else None
    (eta, variance, design), plain = logits(spec, data, fitted, effects, params, missed)
    linear = plain.copy()
    linear[:, spec.parameters["tuning"]] = 0.0
    link = spec.inverse_link
    limit = estimate.linear(linear, link.reach)[0]
    limit[np.isnan(limit) & ~estimate.loose(plain)] = 0.0  # the tuning parameters make up for it
    eta = np.where(data.known, np.where(np.isfinite(limit), eta, limit), np.nan)
    if spec.bounded and which == "mean":
        eta, slope, in_rates = observed_logits(link, eta, params[lapse])
        design, variance = np.nan_to_num(design * slope[:, None]), variance * slope**2
        design[:, lapse] += np.nan_to_num(in_rates)
    error, df = uncertainty(estimate, design, variance)
    rows, name = data.position, f"P({spec.response} = {show(spec.coding[1])})"
    loose = (estimate.loose(design) | estimate.loose(linear)) & data.known
    gradient = design[rows] if loose.any() else None
    about = data.index, name, gradient, loose[rows]
    return Prediction(
        eta[rows], error[rows], *about, df=df[rows], link="logit" if spec.bounded else spec.link
    )
