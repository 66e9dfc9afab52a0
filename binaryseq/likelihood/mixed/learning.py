"""Learning effects trial by trial, so that each prediction rests on earlier trials only."""

from itertools import pairwise

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.likelihood.latent import response_at
from binaryseq.likelihood.mixed.posterior import Normal
from binaryseq.series import ABSENT, Logit, Trials


def learnt(
    trials: Trials,
    link: Logit,
    rates: Array,
    eta: Array,
    design: Array,
    z: Array,
    kept: Array,
    prior: Array,
) -> Normal:
    """Give each trial's shift from the earlier ones of its sequence, by a Kalman filter.

    `z` and `kept` are (trials, D): the columns, and the share of each effect that carries over
    from the trial before. `design` has the slopes of `eta` in the parameters.
    """
    layout, (n, size), used = trials.layout, z.shape, trials.used
    found = Normal(np.zeros(n), np.zeros(n), np.zeros(design.shape))
    count, y, scored = len(layout.lengths), 1.0 * (trials.x > 0), np.where(used, eta, ABSENT)
    # The mean of the effects goes with its slopes, as their first column.
    mean, covariance = np.zeros((count, size, 1 + design.shape[1])), np.zeros((count, size, size))
    for trial, first in enumerate(
        np.searchsorted(layout.lengths, np.arange(layout.longest), "right")
    ):
        at = layout.starts[first:] + trial
        share, column = kept[at, :, None], z[at, None]
        mean, both = mean[-len(at) :] * share, share * share.swapaxes(1, 2)
        covariance = prior + (covariance[-len(at) :] - prior) * both
        shift, cross = (column @ mean)[:, 0], column @ covariance
        variance = (cross * column).sum(axis=(1, 2))
        found.mean[at], found.covariance[at], found.slope[at] = shift[:, 0], variance, shift[:, 1:]

        response = response_at(link, scored[at] + shift[:, 0], y[at] * used[at], used[at], rates)
        weight, residual = response.weight[:, None], response.residual[:, None]
        gain = cross.swapaxes(1, 2) / (1 + weight * variance[:, None])[..., None]
        mean += gain * np.hstack([residual, -weight * (design[at] + shift[:, 1:])])[:, None]
        covariance -= weight[..., None] * gain * cross
    return found


def learnt_intercept(trials: Trials, eta: Array, design: Array, sigma: float) -> Normal:
    """Give the same for one intercept a sequence, as the exact posterior mode."""
    first = trials.layout.starts[trials.layout.owner]

    def earlier(values: Array) -> Array:
        sums = np.cumsum(values * trials.used, axis=-1) - values * trials.used
        return sums - sums[..., first]

    # The posterior's slope falls with the intercept; its zero lies between two of these.
    nodes = np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(40))
    ones, shift = earlier(1.0 * (trials.x > 0)), np.full(len(eta), nodes[0])
    before = ones - earlier(special.expit(eta + nodes[0])) - nodes[0] / sigma**2
    for low, high in pairwise(nodes):
        slope = ones - earlier(special.expit(eta + high)) - high / sigma**2
        shift += (high - low) * np.clip(before / (before - slope), 0, 1)
        before = slope
    weight = special.expit(eta + shift) * special.expit(-eta - shift)
    variance = 1 / (sigma**-2 + earlier(weight))
    return Normal(shift, variance, -variance[:, None] * earlier(design.T * weight).T)
