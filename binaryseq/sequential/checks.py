"""Score tests, at the fit in hand, for a b that varies, a drifting rate and lapses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
lazy from scipy.fft import dct

from binaryseq.basics import Array
from binaryseq.inference import Check, skewed_tail
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.likelihood.latent import observed_logits, response_at
from binaryseq.sequential.core import SequentialParts
from binaryseq.series import History, Predictor
from binaryseq.tables import members_of

# The drift that is looked for is a fast one, which biases b the most for the evidence it leaves.
DRIFT_RHO = 0.9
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

    def variation(self) -> Check:
        """Set each unit's efficient score for the first scheme against the others' (Cochran)."""
        data, (residual, weight) = self.parts.data, self._at(self.eta)
        term = next(term for term in self._fixed.terms if isinstance(term, History))
        history = term.lagged(data.x[None])[0]
        typical = 2 * np.sqrt(np.square(history[data.used]).mean()) + 1e-300
        column = self._own(history / typical, weight, self._fixed.covariates)
        score, information = (
            np.bincount(self.units, column * v) for v in (residual, column * weight)
        )
        if (kept := information >= UNIT_INFORMATION).sum() < MIN_UNITS:
            return Check("variation", note="too few subjects show much of their own b")
        score, information = score[kept], information[kept]
        spread = (score**2 / information).sum() - score.sum() ** 2 / information.sum()
        return Check("variation", float(special.chdtrc(len(score) - 1, max(spread, 0.0))))

    def _spectra(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield, for each length, the angles and the cosine spectra of residuals and variances."""
        data = self.parts.data
        lengths = data.layout.sums(data.used).astype(int)
        first, both = np.cumsum(lengths) - lengths, np.array(self._at(self.eta))[:, data.used]
        for n in np.unique(lengths[lengths >= DRIFT_TRIALS]):
            power, uneven = (
                dct(both[:, first[lengths == n, None] + np.arange(n)], norm="ortho") ** 2
            )
            yield np.pi * np.arange(n) / n, power, uneven

    def drift(self) -> Check:
        """Weigh the spectrum of each sequence's residuals by a drift's, less that of short lags."""
        spectra, sums = list(self._spectra()), np.zeros(5)
        if sum(np.sqrt(len(a) * uneven[:, 0]).sum() for a, _, uneven in spectra) < DRIFT_VARIANCE:
            why = f"it needs sequences of {DRIFT_TRIALS} trials, and more of each response"
            return Check("drift", note=why)
        for angle, power, uneven in spectra:
            swings, shapes = power[:, 1:], [angle**0, np.cos(angle), _spectrum(SHORT_RHO, angle)]
            short, whole = np.linalg.qr(np.array(shapes).T[1:])[0], _spectrum(DRIFT_RHO, angle[1:])
            kernel, plain = (whole - basis @ (whole @ basis) for basis in (short, short[:, :2]))
            # The mean product of the variances of nearby trials.
            square = uneven @ _spectrum(DRIFT_RHO**2, angle) / len(angle)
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
        (residual, weight), restated = self._at(eta), link.logits(eta)
        change = link.predictor(observed_logits(link, eta, np.array([LAPSE_RATE]))[0]) - eta
        column = self._own(change, weight, self._fixed.regressors())
        if (variance := column**2 @ weight) < LAPSE_INFORMATION:
            return Check("lapse", note="too few trials are easy, or they are all equally so")
        third = column**3 @ restated.chain(weight * -np.tanh(restated.logit / 2), 0.0)[0]
        return Check("lapse", skewed_tail(float(column @ residual), variance, third))


def _spectrum(rho: float, angle: Array) -> Array:
    """Give that of an AR(1), as 1 at an angle of 0."""
    return (1 - rho) ** 2 / (1 + rho**2 - 2 * rho * np.cos(angle))
