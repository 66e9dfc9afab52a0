"""Missed responses within sequences whose openings are given.

If they are missing at random (Rubin 1976), the likelihood is

    L = sum over the missed y of prod_t P(y[t] | y[t - 1], y[t - 2], ...).

It falls into independent units: each trial whose history was seen, and each *chain* of missed
trials with those whose history they reach. The design has a column for each trial, and then one for
each state at each of the chains' `Cells`. A trial counts in one place or the other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array, SizeLimitError
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.likelihood.latent.chain import (
    CERTAIN,
    STATE_LIMIT,
    Cells,
    Chain,
    state_fillings,
    state_responses,
)
from binaryseq.likelihood.latent.lapses import Lapses, lapse_rates
from binaryseq.likelihood.latent.likelihood import TRIALS, Batch, Latent, Logits, Own
from binaryseq.likelihood.latent.marginal import Marginal, Weigher, as_one
from binaryseq.likelihood.latent.observed import EachTrial
from binaryseq.likelihood.latent.response import response_at
from binaryseq.series import History, Layout, Predictor, Process, Term


def count_within(marks: Array, layout: Layout, reach: int) -> Array:
    """Count the marks among the `reach` trials before each one in its sequence."""
    count = np.cumsum(marks) - marks
    return count - count[np.maximum(np.arange(len(marks)) - reach, layout.starts[layout.owner])]


@dataclass(frozen=True, eq=False)
class Missed(Latent):
    """The `base`, with the `unseen` responses summed out. There is at least one.

    That is exact if no history, which looks `reach` trials back, holds more than `depth` of them.
    The predictor must have its columns at the unseen trials too, although they are not `used`.
    """

    base: EachTrial | Lapses
    layout: Layout
    used: Array
    unseen: Array
    reach: int
    depth: int

    def check(self) -> None:
        """Refuse a design that is past the size limit."""
        if self.layout.total > (most := STATE_LIMIT // 2**self.depth):
            raise SizeLimitError(
                f"start='running' with these weights and missed responses is limited to {most:,} "
                f"trials; got {self.layout.total:,}"
            )

    @cached_property
    def _in_doubt(self) -> Array:
        return count_within(self.unseen, self.layout, self.reach) > 0

    @cached_property
    def cells(self) -> Cells:
        trials = np.flatnonzero(self.unseen | (self.used & self._in_doubt))
        chains = np.cumsum(~self._in_doubt[trials]) - 1
        return Cells(chains, trials, self.used[trials], steady=False)

    @cached_property
    def fillings(self) -> Array:
        """(states, cells): see `state_fillings`."""
        count = np.cumsum(self.unseen) - self.unseen
        return state_fillings(self.depth, count[self.cells.trial])

    @cached_property
    def _units(self) -> tuple[Array, Array, Array]:
        """The first trial of each unit, the unit of each trial, and that of each chain."""
        cells, first = self.cells, np.arange(self.layout.total)
        openings = cells.trial[cells.heads[cells.firsts]]
        first[cells.trial] = openings[cells.chain]
        firsts, units = np.unique(first, return_inverse=True)
        return firsts, units, units[openings]

    @cached_property
    def columns(self) -> Array:
        """The trial of each column."""
        return np.r_[np.arange(self.layout.total), np.tile(self.cells.trial, 2**self.depth)]

    @property
    def blocks(self) -> dict[str, Block]:
        return self.base.blocks

    def trial_of_columns(self, layout: Layout) -> Array:
        return self.columns

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        return {TRIALS: self._units[1][self.columns]}

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Latent:
        if not (unseen := self.unseen[trials]).any():
            return self.base
        return replace(self, layout=predictor.layout, used=predictor.used, unseen=unseen)

    def expand(self, predictor: Predictor) -> Predictor:
        def widened(term: Term) -> Term:
            taken = term.select(self.columns, self.layout)
            if not (isinstance(term, History) and isinstance(taken, History)):
                return taken
            given = term.weights, term.layout, term.source, taken.factors, taken.used
            return _HistoryByState(*given, term.context, missed=self)

        used = np.r_[self.used & ~self._in_doubt, np.ones(self.fillings.size, dtype=bool)]
        return replace(predictor, terms=tuple(map(widened, predictor.terms)), used=used)

    def _given_history(self, logits: Logits, columns: slice, y: Array, used: Array) -> Marginal:
        """Give the base's likelihood at some columns."""
        design, eta = logits.design[..., columns], logits.eta[:, columns]
        predictor = replace(logits.predictor, used=used)
        some = logits._replace(design=design, eta=eta, y=y, predictor=predictor)
        return as_one(self.base.integrate(some))

    def _by_state(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], *self.fillings.shape)

    def _chain(self, logits: Logits) -> tuple[Chain, Weigher]:
        """Run the recursion on the logits of P(1). The `Weigher` takes residuals back to eta."""
        columns, every = slice(self.layout.total, None), np.ones(self.fillings.size, dtype=bool)
        y = logits.y[:, None, self.cells.trial]
        if logits.predictor.link.name == "logit" and not self.blocks:
            design, eta = map(self._by_state, (logits.design[..., columns], logits.eta[:, columns]))
            return Chain(self.cells, design, eta, y), lambda residuals: (np.zeros(()), residuals)

        # A logit is the log-likelihood of a 1 less that of a 0, and so are its derivatives.
        one, zero = (self._given_history(logits, columns, v * every, every) for v in (1.0, 0.0))

        def restated(residuals: Array) -> tuple[Array, Array]:
            (a, slope_a), (b, slope_b) = one.information(residuals), zero.information(residuals)
            return a - b, slope_a - slope_b

        design, eta = map(self._by_state, (one.score - zero.score, one.value - zero.value))
        return Chain(self.cells, design, eta, y), restated

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        certain, (firsts, units, chains) = self.used & ~self._in_doubt, self._units
        trials = self._given_history(logits, slice(len(units)), logits.y * certain, certain)
        chain, restated = self._chain(logits)
        value, score = trials.value.take(firsts, axis=-1), trials.score.take(firsts, axis=-1)
        value[:, chains], score[..., chains] = chain.value, chain.slopes

        def information(weights: Array) -> tuple[Array, Array]:
            total, residuals = trials.information(weights.take(units, axis=-1))
            of_chains, by_state = chain.weighed(weights[:, chains])
            bend, by_column = restated(by_state.reshape(len(by_state), -1))
            return total + of_chains + bend, np.hstack([residuals, by_column])

        yield Marginal(slice(None), slice(None), value, score, information)

    def forecasts(self, logits: Logits) -> tuple[Array, Array]:
        """Give each trial's predictor from the earlier responses that were seen, and its slopes.

        With F the inverse link, F(predictor) is the mean of F(eta) over the filtered states. The
        slopes are in the design's columns, and then in any lapse rates.
        """
        link, n, cells = logits.predictor.link, self.layout.total, self.cells
        chances, chance_slopes = self._chain(logits)[0].filtered()
        rates = chance_slopes.shape[1] - logits.design.shape[1]
        design = np.pad(logits.design, ((0, 0), (0, rates), (0, 0)))
        restated = link.logits(logits.eta[:, n:])
        logit = self._by_state(np.clip(restated.logit, -CERTAIN, CERTAIN))
        p, q = special.expit(logit), special.expit(-logit)
        one, zero = (chances * p).sum(axis=1), (chances * q).sum(axis=1)
        moved = self._by_state(restated.columns(design[..., n:])) * (chances * p * q)[:, None]
        rarer = np.where((one < zero)[:, None], p, -q)  # the chances' slopes sum to 0
        in_logit = (moved + chance_slopes * rarer[:, None]).sum(axis=2) / (one * zero)[:, None]
        eta, slopes = logits.eta[:, :n].copy(), design[..., :n]
        eta[:, cells.trial] = mean = link.predictor(np.log(one / zero))
        slopes[..., cells.trial] = in_logit / link.logits(mean).columns(np.ones((1, 1, 1)))
        return eta, slopes

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return likelihood.definite_information(fit)

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        return ["With missed responses both information options use minus the Hessian."]

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        if not self.blocks or start is not None:
            return super().search(likelihood, constraint, start)
        plain = likelihood.nested_fit(replace(self, base=EachTrial()), constraint, None, 1e-3)[0]
        return likelihood.climb(constraint, self.mixed_starts(likelihood, plain, thorough=True))

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        return self.base.mixed_starts(likelihood, plain, thorough)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        """Draw the missed responses with the others, and then hide them."""
        x = np.where(self.unseen, process.orientation / 2, process.predictor.x)
        whole = replace(process.predictor, x=x, used=self.used | self.unseen)
        drawn = self.base.simulate(replace(process, predictor=whole), own, size, rng)
        return np.where(self.unseen, 0.0, drawn)


@dataclass(frozen=True, eq=False)
class MissedByTrial(Missed):
    """The same with every trial as a unit, whose term is ``log P(y[t] | the y seen before)``.

    That suits a model in which trials share nothing else, so that clusters may be any sets of them.
    """

    @cached_property
    def _by_chain(self) -> Missed:
        return Missed(self.base, self.layout, self.used, self.unseen, self.reach, self.depth)

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        return {TRIALS: self.columns}

    def derivatives(self, logits: Logits) -> tuple[Array, ...]:
        return self._by_chain.derivatives(logits)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        (eta, slopes), link = self.forecasts(logits), logits.predictor.link
        response = response_at(link, eta, logits.y, self.used, lapse_rates(logits.own))
        score = slopes * response.residual[:, None]
        for row, in_rate in enumerate(response.rate_scores, logits.design.shape[1]):
            score[:, row] += in_rate

        def information(weights: Array) -> tuple[Array, Array]:
            raise NotImplementedError("the trials of a chain have no Hessians of their own")

        value = response.value * self.used
        yield Marginal(slice(None), slice(None), value, score * self.used, information)


@dataclass(frozen=True, eq=False, kw_only=True)
class _HistoryByState(History):
    """A history at every column of the design."""

    missed: Missed

    def _widened(self, lagged: Callable[[Array], Array], x: Array) -> Array:
        missed, n = self.missed, self.layout.total
        if self.source is not None:
            return lagged(x).take(missed.columns, axis=-1)
        filled, bits = np.repeat(x[:, None], 2**missed.depth, 1), np.arange(missed.unseen.sum())
        filled[..., missed.unseen] = state_responses(missed.depth)[:, bits % missed.depth]
        values = lagged(filled)
        places = np.r_[np.arange(n), (missed.fillings * n + missed.cells.trial).ravel()]
        return values.reshape(*values.shape[:-2], -1).take(places, axis=-1)

    def lagged(self, x: Array) -> Array:
        return self._widened(super().lagged, x)

    def lagged_expansion(self, x: Array, values: Array) -> Array:
        return self._widened(lambda filled: History.lagged_expansion(self, filled, values), x)
