"""Score tests, at the fit in hand, for slopes that vary or drift, omitted columns and lapses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import special
lazy from scipy.fft import dct

from binaryseq.basics import Array
from binaryseq.inference import Check, skewed_tail
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.inference.testing import Fitted
from binaryseq.likelihood.latent import (
    Batch,
    chance_of,
    observed_logits,
    response_at,
    series_likelihood,
)
from binaryseq.sequential.core import SequentialParts
from binaryseq.series import Covariates, History, Predictor
from binaryseq.tables import members_of

# The drift that is looked for is a fast one, which biases b the most for the evidence it leaves.
DRIFT_RHO = 0.9
# That in a stimulus's slope is slow, as learning is.
LEARNING_RHO = 0.99
# Dependence that the weights leave out is not taken for it, if it fades as fast as this.
SHORT_RHO = 0.6
# The least trials of a sequence, and the least summed variance of the responses, that can show it.
DRIFT_TRIALS, DRIFT_VARIANCE = 30, 6.0
# The rate of lapses that is looked for, and the least information on it.
LAPSE_RATE, LAPSE_INFORMATION = 0.02, 0.02
# The prior SD of the factor by which a unit's logits differ from the fitted ones.
GAIN_SD = 0.5
# A unit's least information on its b, in logits after a typical history: 16 fair trials.
UNIT_INFORMATION = 1.0
# The least share of an added column's information that the model's own do not have.
LEAST_NEW = 0.01
# The share of its level that a test of such a column spends on the side that weakens b.
WEAKENING = 0.9


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each trial at the fit, with its group's effects. `units` are the subjects' codes."""

    parts: SequentialParts
    params: Array
    eta: Array
    units: Array

    def _at(self, eta: Array) -> tuple[Array, Array]:
        """Give the residuals, and their variances."""
        data, rates = self.parts.data, self.params[self.parts.parameters["lapse"]]
        response = response_at(self.parts.predictor.link, eta, 1.0 * (data.x > 0), data.used, rates)
        return (
            response.residual * self.parts.plain_trials,
            response.weight * self.parts.plain_trials,
        )

    @cached_property
    def _fixed(self) -> Predictor:
        """The predictor in working coordinates, with its weights as estimated."""
        likelihood, point = self.parts.likelihood, self.parts.scaling.inward @ self.params
        return likelihood.predictor.at(point[likelihood.parameters["tuning"]])

    def _own(self, column: Array, weight: Array, others: Array) -> Array:
        """Take out what a sequence's intercept, and a unit's slopes on `others`, explain."""
        layout, columns = self.parts.data.layout, np.vstack([others, column])
        columns -= (layout.sums(columns * weight) / (layout.sums(weight) + 1e-300))[:, layout.owner]
        slopes, column = columns[:-1][np.abs(columns[:-1]).max(axis=1) > 1e-8], columns[-1]
        for rows in members_of(self.units) if len(slopes) else ():
            own = slopes[:, rows]
            weighted, ridge = own * weight[rows], 1e-8 * np.eye(len(own))
            column[rows] -= np.linalg.solve(weighted @ own.T + ridge, weighted @ column[rows]) @ own
        return column

    def _spread(self, column: Array, codes: Array, others: Array) -> Array:
        """Give the terms of Cochran's Q for the slopes of a column in some groups.

        The column is scaled like the history of a last trial. Groups that show little are left out.
        """
        residual, weight = self._at(self.eta)
        typical = 2 * np.sqrt(np.square(column[self.parts.data.used]).mean()) + 1e-300
        column = self._own(column / typical, weight, others)
        score, information = (np.bincount(codes, column * v) for v in (residual, column * weight))
        score, information = (
            part[information >= UNIT_INFORMATION] for part in (score, information)
        )
        return np.square(score - information * score.sum() / information.sum()) / information

    def variation(self, codes: Array) -> Check:
        """Set each group's efficient score for the first scheme against the others'."""
        term = next(term for term in self._fixed.terms if isinstance(term, History))
        history = term.lagged(self.parts.data.x[None])[0]
        if len(terms := self._spread(history, codes, self._fixed.covariates)) < MIN_UNITS:
            return Check("variation", note="too few subjects show much of their own b")
        return Check("variation", float(special.chdtrc(len(terms) - 1, terms.sum())))

    def sensitivity(self, evidence: Array) -> Check:
        """Do the same for each subject's slope on the stimulus's part in the logit."""
        histories = self._fixed.design(self.parts.data.x[None], "dependence")[0]
        centred = evidence - evidence[self.parts.data.used].mean()
        if len(terms := self._spread(centred, self.units, histories)) < 2:
            return Check("sensitivity", note="too few subjects show much of their own")
        return Check("sensitivity", float(special.chdtrc(len(terms) - 1, terms.sum())))

    def _spectra(self, column: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each length's angles, and the cosine spectra of a column's scores and weights."""
        data = self.parts.data
        lengths = data.layout.sums(data.used).astype(int)
        first = np.cumsum(lengths) - lengths
        both = (np.array(self._at(self.eta)) * [column, column**2])[:, data.used]
        for n in np.unique(lengths[lengths >= DRIFT_TRIALS]):
            power, uneven = (
                dct(both[:, first[lengths == n, None] + np.arange(n)], norm="ortho") ** 2
            )
            yield np.pi * np.arange(n) / n, power, uneven

    def drift(self) -> Check:
        return self._slow_swings(np.ones(len(self.eta)), DRIFT_RHO)

    def learning(self, evidence: Array) -> Check:
        """Look for a drift in the slope on the stimulus's part in the logit."""
        own = evidence[self.parts.data.used]
        return self._slow_swings((evidence - own.mean()) / own.std(), LEARNING_RHO)

    def _slow_swings(self, column: Array, rho: float) -> Check:
        """Weigh the spectrum of each sequence's scores by a drift's, less that of short lags."""
        spectra, sums = list(self._spectra(column)), np.zeros(5)
        if sum(np.sqrt(len(a) * uneven[:, 0]).sum() for a, _, uneven in spectra) < DRIFT_VARIANCE:
            why = f"it needs sequences of {DRIFT_TRIALS} trials, and more of each response"
            return Check("drift", note=why)
        for angle, power, uneven in spectra:
            swings, shapes = power[:, 1:], [angle**0, np.cos(angle), _spectrum(SHORT_RHO, angle)]
            short, whole = np.linalg.qr(np.array(shapes).T[1:])[0], _spectrum(rho, angle[1:])
            kernel, plain = (whole - basis @ (whole @ basis) for basis in (short, short[:, :2]))
            # The mean product of the variances of nearby trials.
            square = uneven @ _spectrum(rho**2, angle) / len(angle)
            cumulants = 2 * square * (kernel @ kernel), 8 * square**1.5 * (kernel**3).sum()
            smooth = 2 * np.square(swings @ short @ short.T) @ kernel**2
            sums += [*map(np.sum, (swings @ kernel, swings @ plain, *cumulants, smooth))]
        # Alternation is no evidence of drift, so allowing for short lags can only lower the score.
        value, (variance, third, own) = sums[:2].min(), sums[2:]
        # Dependence at short lags makes the slow swings larger by chance.
        return Check("drift", skewed_tail(value / np.sqrt(max(own / variance, 1)), variance, third))

    def _steepened(self) -> Array:
        """Give each unit's logits a gain of its own, since a mix of slopes looks like lapses."""
        eta, gain = np.clip(self.eta, -30, 30), np.ones(self.units.max() + 1)
        for _ in range(4):
            residual, weight = self._at(eta * gain[self.units])
            slope, bend = (np.bincount(self.units, eta * v) for v in (residual, eta * weight))
            gain += np.clip((slope + (1 - gain) / GAIN_SD**2) / (bend + GAIN_SD**-2), -0.3, 0.3)
        return np.clip(eta * gain[self.units], -30, 30)

    def lapse(self) -> Check:
        """Take the score along the change that a usual rate of lapses makes to each logit."""
        eta, link = self._steepened(), self.parts.predictor.link
        (residual, weight), floor = self._at(eta), link.guess or 0.0
        chance = chance_of(link, eta, np.array([LAPSE_RATE]))[0]
        change = (
            link.predictor(special.logit(np.maximum((chance - floor) / (1 - floor), 1e-15))) - eta
        )
        column = self._own(change, weight, self._fixed.regressors())
        if (variance := column**2 @ weight) < LAPSE_INFORMATION:
            return Check("lapse", note="too few trials are easy, or they are all equally so")
        logit, slope, _ = observed_logits(link, eta, np.zeros(0))
        third = column**3 @ (weight * -np.tanh(logit / 2) * slope)
        return Check("lapse", skewed_tail(float(column @ residual), variance, third))


class _Added(Covariates):
    block = "added"


def added_columns(fitted: Fitted, columns: Mapping[str, Array]) -> Iterator[Check]:
    """Give Rao's test of each column that the model leaves out, with its own variance.

    Most of the level goes to the side on which the column would weaken the estimate of b.
    """
    if not columns:
        return
    own, estimate = cast("Batch", fitted.parts.likelihood), fitted.maximum
    values = np.array([column / np.abs(column).max(initial=1e-300) for column in columns.values()])
    predictor = replace(own.predictor, terms=(*own.predictor.terms, _Added(values)))
    wider = series_likelihood(predictor, own.latent, own.x, own.units)
    added, point = wider.parameters.marked("added"), np.zeros((1, wider.k))
    point[0, ~added] = estimate.point
    fit = wider.at(point)
    (score,), (hessian,) = fit.score, fit.hessian
    b = estimate.outward[fitted.parts.parameters["dependence"].start]
    for name, j in zip(columns, np.flatnonzero(added), strict=True):
        cross = hessian[j, ~added] @ estimate.root
        if (variance := -hessian[j, j] - cross @ cross) <= LEAST_NEW * abs(hessian[j, j]):
            yield Check(name, note="the model's own terms leave it nothing to show")
            continue
        weakens = (b @ estimate.root @ cross) * score[j] * (b @ estimate.point) < 0
        tail = special.ndtr(-abs(score[j]) / np.sqrt(variance))
        yield Check(name, min(float(tail) / (WEAKENING if weakens else 1 - WEAKENING), 1.0))


def _spectrum(rho: float, angle: Array) -> Array:
    """Give that of an AR(1), as 1 at an angle of 0."""
    return (1 - rho) ** 2 / (1 + rho**2 - 2 * rho * np.cos(angle))
