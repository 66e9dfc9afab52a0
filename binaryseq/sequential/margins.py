"""Average effects on the probability scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_fraction, check_option, show
from binaryseq.inference import delta_interval
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import Coefficients, Request, t_cutoff, t_tail
from binaryseq.likelihood.latent import chance_of
from binaryseq.report import Summary, Table, interval_heads, number, probability
from binaryseq.sequential.changes import unit_changes
from binaryseq.sequential.core import SequentialParts, Source, logits, own_slopes

type At = Literal["overall", "mean"]


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects:
    """What `SequentialResults.get_margeff` returns. The arrays are in the order of `names`.

    Attributes
    ----------
    names : list of str
    margeff, margeff_se : ndarray
        The change in the probability of a 1 for each unit of a covariate, and its standard error.
    pvalues : ndarray
        By the delta method; for a b whose test is resampled, that test's.
    """

    names: list[str]
    margeff: Array
    margeff_se: Array
    pvalues: Array
    _intervals: Callable[[float], Array]
    _title: str

    @property
    def tvalues(self) -> Array:
        """The effects over their standard errors."""
        return self.margeff / self.margeff_se

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Give the intervals, which invert the tests of `pvalues`.

        Parameters
        ----------
        alpha : float
            One less their level.

        Returns
        -------
        ndarray
            A row for each effect.
        """
        check_fraction("alpha", alpha)
        return self._intervals(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the effects, under statsmodels' headings.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        DataFrame
            A row for each effect.
        """
        columns = self.margeff, self.margeff_se, self.tvalues, self.pvalues, self.conf_int(alpha)
        header = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        return pd.DataFrame(np.column_stack(columns), self.names, header)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Lay the effects out.

        Parameters
        ----------
        alpha : float
            One less the level of the intervals.

        Returns
        -------
        Summary
            It has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.
        """
        table = self.summary_frame(alpha).iterrows()
        rows = [
            [str(n), number(v), number(e), probability(p), *map(number, ends)]
            for n, (v, e, _, p, *ends) in table
        ]
        header = ["", "dy/dx", "std err", "p-value", *interval_heads(alpha)]
        return Summary("Marginal effects", [Table(header, rows, "lrrrrr")], [self._title])

    def __repr__(self) -> str:
        return self.summary().as_text()


def marginal_effects(
    parts: SequentialParts, source: Coefficients, fitted: Source, at: At, dummy: bool
) -> MarginalEffects:
    check_option("at", at, At)
    estimate = source.fitted.estimate
    spec, used, params = parts.spec, parts.data.used, estimate.finite
    (eta, _, total), design = logits(spec, parts.data, fitted, "sequence", params)
    # Units vary in their own averages. That is counted apart, so their effects follow the fit.
    units = source.fitted.units if at == "overall" else None
    changes = list(unit_changes(parts, params, design[used]))
    if parts.unseen.any():
        changes = [change.among(parts.plain_trials[used]) for change in changes]
        used = parts.plain_trials
    eta, gradient, design = eta[used], (design if units is None else total)[used], design[used]
    known = fitted(params) if (spec.terms or spec.unit_slopes.keys) and at == "overall" else None
    if at == "mean":
        eta, gradient = eta.mean(keepdims=True), gradient.mean(axis=0, keepdims=True)
        changes = [change.averaged() for change in changes]

    def coefficient(j: int, move: Array) -> Array | float:
        own = own_slopes(parts, known, parts.names[j])
        return params[j] + move[j] + sum((u + du @ move * bool(units))[c[used]] for u, du, c in own)

    def by_trial(move: Array) -> Iterator[Array]:
        moved, rates = eta + gradient @ move, (params + move)[spec.parameters["lapse"]]
        slope = chance_of(parts.predictor.link, moved, rates)[1]
        for change in changes:
            sizes = np.broadcast_arrays(eta, *(coefficient(j, move) for j in change.places))[1:]
            step = (change.step * sizes).sum(axis=0)
            if not dummy or change.start is None:
                yield slope * step
                continue
            start = moved + (change.start * sizes).sum(axis=0)
            yield (
                chance_of(parts.predictor.link, start + step, rates)[0]
                - chance_of(parts.predictor.link, start, rates)[0]
            )

    def effects(move: Array) -> Array:
        return np.array([part.mean() for part in by_trial(move)])

    moves = 1e-06 * np.diag(1 / np.maximum(np.abs(design).max(axis=0), 1.0))
    still = np.zeros(len(params))
    slopes = np.array([(effects(m) - effects(-m)) / (2 * m.sum()) for m in moves]).T
    error, rows = estimate.spread(slopes), np.zeros((len(changes), len(params)))
    for row, change in zip(rows, changes, strict=True):
        row[change.places] = change.step.mean(axis=1)
    if units is not None and changes:
        codes = parts.trial_units(units)[used]
        apart = [np.bincount(codes, part - part.mean()) for part in by_trial(still)]
        added = source.fitted.variance.variance_added(
            slopes @ source.fitted.found.outward, np.transpose(apart) / len(eta)
        )
        error = np.sqrt(error**2 + added)
    measured = np.where(np.isnan(estimate.coefficients(rows)[1]), np.nan, 1.0)
    where = "averaged over the trials" if at == "overall" else "at the columns' means"
    title = f"Changes in P({spec.response} = {show(spec.coding[1])}), {where}."
    values, errors, df = effects(still) * measured, error * measured, estimate.least_df(rows)
    pvalues = np.array(
        [2 * t_tail(*pair) for pair in zip(np.abs(values / errors), df, strict=True)]
    )
    # Where b is far from normal, so is its effect, which takes b's own test and interval to scale.
    short = [j for j, row in enumerate(rows) if source.resamples(Constraint.single(row), Request())]
    pvalues[short] = [source.pvalue(rows[j])[0] for j in short]
    slope = chance_of(parts.predictor.link, eta, params[spec.parameters["lapse"]])[1].mean()

    def intervals(alpha: float) -> Array:
        ends = delta_interval(values, t_cutoff(alpha, df) * errors)
        for j in short:
            ends[j] = np.multiply(source.interval(rows[j], alpha)[:2], slope * measured[j])
        return ends

    names = [change.name for change in changes]
    return MarginalEffects(names, values, errors, pvalues, intervals, title)
