"""A running start: the opening that is given, what the intercept takes from it, and missed trials.

A sequence's random intercept is (Wooldridge 2005; Rabe-Hesketh and Skrondal 2013)

    first * y[0] + initial(x) * x[0] + mean(x) * mean(x[1:]) + u,    u ~ N(0, sigma**2).

In a longer opening, y[0] and x[0] are its means.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Scaling
from binaryseq.likelihood.latent import TRIALS, Batch, Missed, count_within
from binaryseq.likelihood.mixed import RandomEffects, working_cells
from binaryseq.series import Layout, Trials
from binaryseq.tables import constant_within
from binaryseq.weights import WeightScheme, span_of

# The most missed responses that are summed over at once, and the same for a memory that fades.
DEPTH, FADING_DEPTH = 4, 3
# The reach of a memory without an end.
ENDLESS = 2**40
# The sweeps that fit the effects of sequences and of waves to a covariate.
SWEEPS = 20
# The least sequences for each column that only their intercepts inform.
SEQUENCES_PER_COLUMN = 2


class MissedRule(NamedTuple):
    """How missed responses are treated. By default they are neutral in the history."""

    run: int = 0  # the opening goes on until so many responses in a row are seen
    reach: int = 0  # how far the response's own history looks back
    depth: int = 0  # the most missed responses in a history that are summed over
    # Whether a sequence ends when it has more. Otherwise the older ones repeat the latest.
    ends: bool = False

    @classmethod
    def of(cls, schemes: Iterable[WeightScheme], drift: bool) -> MissedRule:
        if not (spans := [span_of(scheme) for scheme in schemes if scheme.of is None]):
            return cls()
        run = max(span if span and span <= DEPTH else 1 for span in spans)
        if drift or None in spans:
            return cls(run, ENDLESS, 0 if drift else DEPTH, ends=True)
        reach = max(span or ENDLESS for span in spans)
        return cls(run, reach, FADING_DEPTH if reach == ENDLESS else DEPTH)

    def later(self, trials: Trials, lead: int) -> Array:
        """Mark the trials after each sequence's opening, which has at least `lead` responses."""
        ready, seen = trials.seen() >= lead, trials.x != 0
        if not self.run or seen.all():
            return ready
        ready &= count_within(seen, trials.layout, self.run) == self.run
        return ready | (count_within(ready, trials.layout, ENDLESS) > 0)

    def modelled(self, trials: Trials, lead: int) -> Array:
        """Mark those of them that come before any early end."""
        later = self.later(trials, lead)
        if not self.ends:
            return later
        return later & (count_within(later & (trials.x == 0), trials.layout, ENDLESS) <= self.depth)

    def opening(self, trials: Trials, lead: int) -> Array:
        """Mark the last `lead` responses of each opening."""
        given = (trials.x != 0) & ~self.later(trials, lead)
        return given & (trials.seen() >= trials.layout.sums(given)[trials.layout.owner] - lead)

    def unseen(self, trials: Trials, lead: int, wanted: Array) -> Array:
        """Mark the missed trials between each sequence's opening and its last `wanted` trial."""
        if not self.depth or trials.x.all():
            return np.zeros(len(trials.x), dtype=bool)
        layout, place = trials.layout, np.arange(len(trials.x))
        last = np.maximum.reduceat(place * wanted, layout.starts)[layout.owner]
        return (trials.x == 0) & (place < last) & self.later(trials, lead)


def imputed(values: Array, layout: Layout, known: Array, wanted: Array) -> Array:
    """Set (rows, trials) values at the `wanted` trials to a sequence's effect plus a wave's.

    These are fitted to the `known` trials, so a trend or a constant is filled in as it was.
    """
    if not wanted.any():
        return values
    waves = layout.trial_number
    sizes = [(codes, np.maximum(np.bincount(codes, known), 1)) for codes in (layout.owner, waves)]
    fitted = np.zeros(values.shape)
    for row, fit in zip(values, fitted, strict=True):
        for codes, size in sizes * SWEEPS if np.any(row) else ():
            fit += (np.bincount(codes, (row - fit) * known) / size)[codes]
    return np.where(wanted, fitted, values)


class StartTerm(NamedTuple):
    """A summary of one covariate's `column` in each sequence, less its mean in the fit."""

    kind: Literal["initial", "mean"]
    column: int
    centre: float = 0.0


def start_columns(trials: Trials, opening: Array, lead: int, terms: Sequence[StartTerm]) -> Array:
    """Give ``first`` and these terms, as (1 + terms, sequences). Without an opening they are 0.

    A mean is over the trials in the likelihood, so that rows added for a forecast do not move it.
    """
    layout = trials.layout
    later = np.where(layout.sums(trials.used)[layout.owner] > 0, trials.used, trials.known)
    columns, opened = [layout.sums(trials.x * opening) / lead], layout.sums(opening) > 0
    for kind, column, centre in terms:
        rows = opening if kind == "initial" else later
        mean = layout.sums(trials.covariates[column] * rows) / np.maximum(layout.sums(rows), 1)
        columns.append((mean - centre) * opened)
    return np.array(columns)


def start_terms(
    trials: Trials, opening: Array, lead: int, columns: Iterable[int], waves: Array
) -> list[StartTerm]:
    """Choose the terms of those `columns` that vary both within sequences and within `waves`.

    Terms that repeat the covariates, or each other, are left out.
    """
    owner, used, rows = trials.layout.owner, trials.used, trials.used | opening

    def varies(values: Array, codes: Array, rows: Array) -> bool:
        return bool(len(constant_within(values[rows], codes[rows])[1]))

    varying = [
        j
        for j in columns
        if varies(trials.covariates[j], owner, rows) and varies(trials.covariates[j], waves, used)
    ]
    terms = [term for j in varying for term in (StartTerm("initial", j), StartTerm("mean", j))]
    if not terms:
        return []
    values = start_columns(trials, opening, lead, terms)
    design = np.vstack([np.ones(len(used)), trials.covariates, values[:, owner]])[:, used]
    repeats = Scaling.of(design.T, 0).collinear[-len(terms) :]
    centres = values[1:, trials.layout.sums(used) > 0].mean(axis=1).tolist()
    found = zip(terms, centres, repeats, strict=True)
    return [term._replace(centre=centre) for term, centre, repeat in found if not repeat]


def estimable(terms: Sequence[StartTerm], sequences: int) -> bool:
    """Whether there are sequences enough for these terms, beside the intercept and ``first``."""
    return sequences >= SEQUENCES_PER_COLUMN * (len(terms) + 2)


@dataclass(frozen=True, eq=False)
class PanelEffects(RandomEffects):
    """Random effects over a base with missed responses."""

    def by_cell(
        self, likelihood: Batch, point: Array, directions: Array, cells: Array, values: Array
    ) -> tuple[Array, Array]:
        """The working model has each trial's forecast, linearised at the conditional modes."""
        assert isinstance(self.base, Missed)
        logits = next(likelihood.logits(point[None]))
        shift = self.by_laplace.posterior(logits).shifts()[TRIALS]
        eta, slopes = self.base.forecasts(logits.shifted({TRIALS: shift}))
        eta = np.where(self.base.used, eta - shift[: eta.shape[1]], logits.predictor.offset)
        working = logits._replace(design=slopes[:, : logits.design.shape[1]], eta=eta)
        posterior = replace(self, base=self.base.base, nodes=1).posterior(working)
        return working_cells(posterior, directions, cells, values)
