"""Which test to run, and the one place where its statistic becomes a p-value and a verdict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from binaryseq.basics import (
    Alternative,
    Array,
    Information,
    Kind,
    Method,
    Rule,
    Seed,
    Task,
    check_count,
    check_fraction,
    check_option,
    run,
)
from binaryseq.inference.testing.reference import (
    chi_square_pvalue,
    expected_upcrossings,
    from_tails,
    rejects,
    tails,
)
from binaryseq.inference.testing.statistics import Comparison, Statistic

# The fewest resamples that must be expected beyond the cut-offs of a test.
FLOOR = 4


def resamples_for(alpha: float) -> int:
    """Give a number of resamples whose smallest p-value lies well below `alpha`."""
    return int(np.ceil(2.5 * FLOOR / alpha)) - 1


@dataclass(frozen=True)
class Request:
    """The options of `Results.score_test`, checked."""

    kind: Kind = "score"
    alternative: Alternative = "two-sided"
    method: Method = "auto"
    alpha: float = 0.05
    n_resamples: int = 9999
    rng: Seed = None
    n_jobs: int | None = None
    information: Information = "expected"
    rule: Rule = "standard"
    least: int | None = None  # with so many resamples or more, a clear verdict ends the run

    def __post_init__(self) -> None:
        check_option("information", self.information, Information)
        check_option("rule", self.rule, Rule)
        check_option("alternative", self.alternative, Alternative)
        check_option("method", self.method, Method)
        check_fraction("alpha", self.alpha)
        check_count("n_resamples", self.n_resamples)
        if self.rule == "modified" and self.information != "observed":
            raise ValueError("rule='modified' needs information='observed'")
        # A small alpha must not lie below every p-value, unless a rough run was asked for.
        if self.n_resamples >= 999 and (self.n_resamples + 1) * self.alpha < FLOOR:
            object.__setattr__(self, "n_resamples", resamples_for(self.alpha))

    @property
    def noun(self) -> str:
        """The kind of test, as a sentence has it."""
        return {"score": "score", "wald": "Wald", "lr": "likelihood-ratio"}[self.kind] + " test"

    @property
    def name(self) -> str:
        if self.kind != "score":
            return self.noun.capitalize()
        rule = ", modified rule" if self.rule == "modified" else ""
        return f"Score test ({self.information} information{rule})"

    @property
    def is_default(self) -> bool:
        return self.kind == "score" and self.information == "expected"

    def heading(self, null: str, df: int = 1, name: str | None = None) -> dict[str, Any]:
        """Give the fields of the `HypothesisTest` that do not depend on the data."""
        sides = {"alpha": self.alpha, "alternative": self.alternative}
        return {"name": name or self.name, "null": null, "df": df, **sides}

    def run[T](self, task: Task[T], cost: int, label: str) -> list[T]:
        """Run a task on chunks of the resamples."""
        return run(task, self.n_resamples, cost, self.rng, self.n_jobs, label)

    def measure(self, comparison: Comparison) -> Array:
        """Rank data sets for a resampled test: columns for the lower and the upper tail."""
        if self.rule == "standard":
            return comparison.extremes(self.kind, self.information)
        # Negative statistics outrank all others, and among them the expected form decides.
        observed, expected = (comparison.supremum("score", i) for i in ("observed", "expected"))
        negative = observed.value < 0
        size = np.log1p(np.abs(np.where(negative, expected.value, observed.value)))
        return (observed.sign * (np.minimum(size, 29) + 30 * negative))[:, None]


@dataclass(frozen=True, eq=False)
class Decision:
    """A test of every data set in a batch. One with no information has no p-value, and stands.

    Without `replicates` it is the chi-square test. They are the `Request.measure` of data sets
    under the null: of all of them if `exact`, and otherwise of a random sample. A `mixture` above
    1 is an equal one of chi-squares with so many degrees of freedom and with one fewer. A
    supremum whose scores turn through an `angle` gets Davies's bound.
    """

    batch: Comparison
    request: Request
    replicates: Array | None = None
    exact: bool = False
    mixture: int = 0
    angle: float = 0.0

    @property
    def statistic(self) -> Statistic:
        return self.batch.supremum(self.request.kind, self.request.information)

    @cached_property
    def measures(self) -> Array:
        return self.request.measure(self.batch)

    @cached_property
    def pvalue(self) -> Array:
        statistic, df = self.statistic, len(self.batch.hypothesis)
        side, modified = self.request.alternative, self.request.rule == "modified"
        if self.replicates is None and self.mixture > 1:
            both = special.chdtrc([[self.mixture - 1], [self.mixture]], statistic.root**2)
            pvalue = both.mean(axis=0)
        elif self.replicates is None:
            pvalue = chi_square_pvalue(statistic.root, df, side)
            if self.angle:
                pvalue = np.minimum(
                    pvalue + expected_upcrossings(statistic.root, np.inf, self.angle, side), 1
                )
        elif df > 1 or (modified and side == "two-sided"):
            pvalue = tails(np.abs(self.measures), np.abs(self.replicates), self.exact)[1]
        else:
            pvalue = from_tails(*tails(self.measures, self.replicates, self.exact), side)
        if not modified:
            pvalue[statistic.value < 0] = 1.0
        elif self.replicates is None:  # a negative statistic rejects, unless on the wrong side
            wrong = statistic.sign == {"two-sided": 0, "greater": -1, "less": 1}[side]
            pvalue = np.where(statistic.value < 0, wrong, pvalue)
        pvalue[statistic.blind] = np.nan
        return pvalue

    @property
    def reject(self) -> Array:
        request, value = self.request, self.statistic.value
        plain = self.replicates is None and not (self.mixture or self.angle)
        if not plain or request.alternative != "two-sided":
            return rejects(self.pvalue, request.alpha)
        # The same verdicts, without the cost of a million p-values.
        beyond = value >= special.chdtri(len(self.batch.hypothesis), request.alpha)
        return beyond | ((value < 0) & (request.rule == "modified"))
