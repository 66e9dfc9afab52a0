"""The score, Wald and likelihood-ratio statistics, for a batch of data sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array, Information, Kind
from binaryseq.inference.fitting import PRECISION, Constraint, Fit, Likelihood, Setting, solve


class Statistic(NamedTuple):
    """Chi-square forms, the side on which each falls, and where there was no information."""

    value: Array
    sign: Array
    blind: Array

    @property
    def root(self) -> Array:
        """The signed square root. A negative statistic is no evidence, so its root is 0."""
        return self.sign * np.sqrt(np.maximum(self.value, 0.0))


class Comparison:
    """A batch of data sets and a hypothesis, with each fit made once and only when needed.

    `start` is a hint for both fits. `shared` is a restricted fit that is known already, and
    `expected` the expected information of each section, or of the whole if there are none.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        hypothesis: Constraint,
        setting: Setting,
        start: Array | None = None,
        shared: Fit | None = None,
        expected: Sequence[Array] = (),
    ) -> None:
        self.likelihood, self.hypothesis, self.setting = likelihood, hypothesis, setting
        self.start, self.null, self._shared = start, setting.maintained + hypothesis, shared
        self._given_information = expected
        self._statistics: dict[tuple[Kind, Information], Statistic] = {}

    @cached_property
    def restricted(self) -> Fit:
        return self._shared or self.likelihood.maximize(self.null, self.start)

    @cached_property
    def unrestricted(self) -> Fit:
        return self.likelihood.maximize(self.setting.maintained, self.start)

    @cached_property
    def sections(self) -> list[Comparison]:
        """The same comparison at each grid point of the parameters that the null hides."""
        sections = enumerate(self.likelihood.sections(self.null))
        return [self._section(place, *section) for place, section in sections]

    def _section(
        self, place: int, likelihood: Likelihood, kept: Array, shared: Fit | None = None
    ) -> Comparison:
        setting = replace(self.setting, maintained=self.setting.maintained.over(kept))
        start = None if self.start is None else self.start[..., kept]
        expected = self._given_information[place : place + 1]
        return Comparison(likelihood, self.hypothesis.over(kept), setting, start, shared, expected)

    def at(self, restricted: Fit) -> Comparison:
        """Give the same with this restricted fit."""
        given = self.likelihood, self.hypothesis, self.setting, self.start
        return Comparison(*given, restricted, self._given_information)

    def shared_information(self) -> list[Array]:
        """Give the expected information for all resamples to use, if it has to be simulated."""
        parts = self.sections or [self] if self.likelihood.simulates_information else []
        return [part.null_information("expected") for part in parts]

    def statistic(self, kind: Kind, information: Information = "expected") -> Statistic:
        if (key := (kind, information)) not in self._statistics:
            find = self._wald if kind == "wald" else self._lr
            found = self._score(information) if kind == "score" else find()
            self._statistics[key] = found._replace(value=found.value / self.setting.scale)
        return self._statistics[key]

    def supremum(self, kind: Kind, information: Information) -> Statistic:
        """Give the largest statistic over any sections. The likelihood ratio is that already."""
        if kind == "lr" or not self.sections:
            return self.statistic(kind, information)
        parts = [part.statistic(kind, information) for part in self.sections]
        best = np.argmax([part.value for part in parts], axis=0)
        chosen = best, np.arange(len(best))
        return Statistic(*(np.array(values)[chosen] for values in zip(*parts, strict=True)))

    def extremes(self, kind: Kind, information: Information = "expected") -> Array:
        """Give the smallest and largest signed root over the sections, (size, 2)."""
        roots = []
        last: Fit | None = None
        for place, (likelihood, kept) in enumerate(self.likelihood.sections(self.null)):
            # All sections share the null. Its fit is the same, and its derivatives are not.
            shared = last and (likelihood.again(last) if kind == "score" else last)
            part = self._section(place, likelihood, kept, shared)
            roots.append(part.rank(kind, information))
            last = None if kind == "wald" else part.restricted
        roots = roots or [self.rank(kind, information)]
        return np.column_stack([np.min(roots, axis=0), np.max(roots, axis=0)])

    def rank(self, kind: Kind, information: Information) -> Array:
        # A negative statistic has passed through infinity. Ranked as 0 it would thin the tails of
        # the null distribution, so the expected form stands in for it.
        statistic = self.statistic(kind, information)
        negative = statistic.value < 0
        if information == "expected" or not negative.any():
            return statistic.root
        return np.where(negative, self.statistic(kind).root, statistic.root)

    def efficient_scores(self) -> Array:
        """Give each term's share of the first data set's score for the hypothesis, (terms, q)."""
        solved = self._variance(self._expected, self.restricted, 1.0)[0]
        return (self.likelihood.contributions(self.restricted.params)[1] @ solved)[0]

    def null_information(self, information: Information) -> Array:
        return -self.restricted.hessian if information == "observed" else self._expected

    @cached_property
    def _expected(self) -> Array:
        if self._given_information:
            return self._given_information[0].repeat(self.likelihood.size, axis=0)
        return self.likelihood.information(self.restricted)

    def _score(self, information: Information) -> Statistic:
        # (R J^-1 S)' (R J^-1 R')^-1 (R J^-1 S) equals S' J^-1 S at an interior fit, and stays
        # right on a boundary, where the score along the null is not zero.
        matrix, fit = self.null_information(information), self.restricted
        solved, variance, blind = self._variance(matrix, fit, 1.0)
        score = fit.score
        if self._given_information and information == "expected":
            # Another data set's information may magnify what a rough fit has left of its score.
            score = score - score @ self.null.basis @ self.null.basis.T
        return _quadratic((score[:, None, :] @ solved)[:, 0], variance, blind)

    def _wald(self) -> Statistic:
        setting = self.setting
        fit = self.likelihood.penalized(setting.maintained) if setting.firth else self.unrestricted
        correction = setting.clusters.correction if setting.clusters else 1.0
        _, variance, blind = self._variance(self.likelihood.precision(fit), fit, correction)
        return _quadratic(self._distance(fit), variance, blind)

    def _lr(self) -> Statistic:
        fit, null = self.unrestricted, self.restricted
        if np.any(fit.value < null.value - 1e-7):
            # The restricted maximum is a valid start, so the unrestricted one is never lower.
            fit = self.likelihood.climb(self.setting.maintained, [fit.params, null.params])
        with np.errstate(invalid="ignore"):  # both are -inf if the data contradict the constraints
            value = 2 * (fit.value - null.value)
        value[~(value > 10 * PRECISION * self.likelihood.nobs)] = 0.0
        sign = np.sign(self._distance(fit)[:, 0]) if len(self.hypothesis) == 1 else 1.0
        return Statistic(value, sign * np.ones(len(value)), np.zeros(len(value), dtype=bool))

    def _distance(self, fit: Fit) -> Array:
        return fit.params @ self.hypothesis.matrix.T - self.hypothesis.values

    def _variance(
        self, information: Array, fit: Fit, correction: float
    ) -> tuple[Array, Array, Array]:
        """Return J^-1 R', the variance of R @ params, and where R meets a flat direction."""
        matrix = self.hypothesis.matrix
        ridge = PRECISION * max(self.likelihood.nobs, 10)
        held = self.likelihood.held(fit.params)
        solved = self._solved(information, held, ridge)
        blind = np.abs(solved).max(axis=(1, 2)) * ridge > 1e-4
        if self.setting.clusters is None:
            return solved, matrix @ solved, blind
        sums = self.setting.clusters.total(self.likelihood.contributions(fit.params)[1] @ solved)
        return solved, correction * sums.transpose(0, 2, 1) @ sums, blind

    def _solved(self, information: Array, held: Array, ridge: float) -> Array:
        """Solve ``information @ x = R'`` among the directions that are free to move.

        The ridge makes a flat direction harmless unless the hypothesis points along it.
        """
        (size, k), free, maintained = held.shape, ~held, self.setting.maintained
        system = information + ridge * np.eye(k)
        if held.any():
            system = np.where(free[:, :, None] & free[:, None, :], system, np.eye(k))
        target = self.hypothesis.matrix.T * free[:, :, None]
        if not len(maintained):
            return self.likelihood.solve(system, target)
        border = maintained.matrix * free[:, None, :]
        corner = np.eye(len(maintained)) * np.all(border == 0, axis=2, keepdims=True)
        system = np.block([[system, border.transpose(0, 2, 1)], [border, corner]])
        target = np.concatenate([target, np.zeros((size, len(maintained), target.shape[2]))], 1)
        return solve(system, target)[:, :k]


def _quadratic(distance: Array, variance: Array, blind: Array) -> Statistic:
    if distance.shape[1] == 1:
        blind = blind | (np.abs(variance[:, 0, 0]) < 1e-30)
        slope = np.where(blind, 0.0, distance[:, 0]) / np.where(blind, 1.0, variance[:, 0, 0])
        # Rounding error must not pass for a negative statistic, which the modified rule rejects.
        value = slope * distance[:, 0]
        return Statistic(np.where(value > -1e-12, np.abs(value), value), np.sign(slope), blind)
    values, axes = np.linalg.eigh(variance)
    blind = blind | (np.abs(values).min(axis=1) <= 1e-13 * np.abs(values).max(axis=1))
    parts = (distance[:, None, :] @ axes)[:, 0] ** 2 / np.where(blind[:, None], np.inf, values)
    return Statistic(parts.sum(axis=1), np.ones(len(blind)), blind)
