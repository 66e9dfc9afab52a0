"""The occupancy likelihood when detections were under way before the first visit.

The design has a column for each visit, as for a fresh start, and then one for each state at each
of the `Cells`, where the history is in doubt. A visit counts in one place or the other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from binaryseq.basics import Array, SizeLimitError
from binaryseq.likelihood.latent import (
    STATE_LIMIT,
    Cells,
    Chain,
    EachSequence,
    Latent,
    Logits,
    Marginal,
    Own,
    sequence_sums,
    signatures,
    state_fillings,
    steady_state,
)
from binaryseq.series import (
    ABSENT,
    Covariates,
    History,
    Layout,
    Predictor,
    Process,
    Trials,
    curvature,
)
from binaryseq.weights import REACH
from occupancy.detection.past import Past


@dataclass(frozen=True, eq=False)
class Unseen(Latent):
    """Sums over the visits before the first, and missed ones. No parameter moves where they lie."""

    past: Past
    layout: Layout  # the sites, each with `Past.lead` earlier visits
    place: Array  # where the real visits lie in it
    # For each place, the bit of a filling that gives its result, or -1. Bits take turns, so the
    # latest unseen visits always have one each, and older ones repeat them.
    bit: Array
    cells: Cells
    # (states, cells): that in which the latest unseen visits have a state's results.
    fillings: Array
    rows: Array  # (c + 1, visits): the covariates and offset, with the site's means where unknown
    fixed: Covariates  # those of the whole design

    @classmethod
    def of(cls, predictor: Predictor, past: Past, known: Array) -> Unseen:
        """`known` is like `rows`, with NaN where they are unknown."""
        layout, used, depth = predictor.layout, predictor.used, past.depth
        owner, n, states = layout.owner, layout.total, np.arange(2**past.depth)
        if n * len(states) > STATE_LIMIT:
            raise SizeLimitError(
                f"start='running' with these weights is limited to {STATE_LIMIT // len(states):,} "
                f"visits, missed ones included; got {n:,}"
            )
        visit, first = np.arange(n), layout.starts[owner]
        last = np.maximum.reduceat(visit * used, layout.starts)
        missed = (predictor.x == 0) & (visit < last[owner])
        count = np.cumsum(missed) - missed
        count -= count[first]
        longer, place = Layout(layout.lengths + past.lead), visit + past.lead * (owner + 1)
        bit = (longer.trial_number - past.lead) % depth
        bit[place] = np.where(missed, count % depth, -1)

        terms = zip(past.spans, _histories(predictor), strict=True)
        reach = max([0, *(span or n for span, term in terms if term.source is None)])
        latest = np.maximum.accumulate(np.r_[-1, np.where(missed, visit, -1)[:-1]])
        latest = np.maximum(latest, first - 1)
        doubtful = used & (visit - latest <= reach)
        members = np.r_[layout.starts, np.flatnonzero(missed | doubtful)]
        ranking = np.argsort(members, kind="stable")
        members, opens = members[ranking], ranking < len(layout.starts)
        cells = Cells(owner[members], members, doubtful[members] & ~opens)

        means = layout.sums(np.where(used, known, 0.0)) / np.maximum(layout.sums(used), 1)
        rows = np.where(np.isnan(known), means[:, owner], known)
        tiled = np.tile(np.where(opens, means[:, cells.chain], rows[:, members]), len(states))
        covariates = np.hstack([predictor.covariates, tiled[:-1]])
        offset = np.r_[np.where(doubtful, ABSENT, predictor.offset), tiled[-1]]
        fillings = state_fillings(depth, count[members])
        return cls(past, longer, place, bit, cells, fillings, rows, Covariates(covariates, offset))

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Unseen:
        return self.of(predictor, self.past, self.rows[:, trials])

    def kinds(self, layout: Layout) -> Array:
        return signatures(layout, self.rows)

    def _widened(self, predictor: Predictor) -> list[_Widened]:
        pasts = zip(_histories(predictor), self.past.spans, self.past.levels, strict=True)
        owners = predictor.layout.owner[self.trial_of_columns(predictor.layout)]
        return [
            _Widened(
                t.weights,
                t.layout,
                t.source,
                _factors(t, predictor, owners),
                context=t.context,
                unseen=self,
                span=span,
                level=level,
            )
            for t, span, level in pasts
        ]

    def longer(self, term: History) -> History:
        """Give a term's history over the sites with their earlier visits."""
        context = term.context and term.context.extended_back(self.past.lead, self.past.clocks)
        return History(term.weights, self.layout, context=context)

    def expand(self, predictor: Predictor) -> Predictor:
        every = np.ones(self.fixed.values.shape[1], dtype=bool)
        return replace(predictor, terms=(self.fixed, *self._widened(predictor)), used=every)

    def trial_of_columns(self, layout: Layout) -> Array:
        return np.r_[np.arange(layout.total), np.tile(self.cells.trial, len(self.fillings))]

    def _by_state(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], *self.fillings.shape)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        (design, eta, y, *_), predictor = logits, logits.predictor
        n, cells = len(self.place), self.cells
        arrays = design[..., :n], eta[:, :n], y * (np.asarray(self.fixed.offset)[:n] > ABSENT)
        value, score, sure = sequence_sums(predictor.layout, predictor.link, *arrays)
        by_cell = y[:, None, cells.trial] * cells.seen
        restated, columns = predictor.link.logits(eta[:, n:]), design[..., n:]
        by_state = self._by_state(restated.columns(columns)), self._by_state(restated.logit)
        chain = Chain(cells, *by_state, by_cell)

        def information(weights: Array) -> tuple[Array, Array]:
            (one, residuals), (other, rest) = sure(weights), chain.weighed(weights)
            rest, bent = restated.chain(rest.reshape(len(rest), -1), 0.0)
            other = other + curvature(columns, bent) if np.ndim(bent) else other
            return one + other, np.hstack([residuals, rest])

        score += chain.slopes
        yield Marginal(slice(None), slice(None), value + chain.value, score, information)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        predictor, coefs, layout = process.predictor, process.coefs, process.predictor.layout
        whole, opening = self.expand(predictor), self.cells.heads[self.cells.firsts]
        eta = self._by_state(whole.eta(coefs)[layout.total :])[None, :, opening]
        eta = eta + (np.zeros((1, layout.total)) + process.shift)[:, None, layout.starts]
        chances = np.cumsum(steady_state(predictor.link.logits(eta).logit)[0], axis=1)
        state = (rng.random((size, 1, len(opening))) > chances[:, :-1]).sum(axis=1)
        filling, visits = self.fillings[:, 0][state], np.arange(layout.total)

        cut = predictor.link.predictor(rng.logistic(size=(size, layout.total))) - process.shift
        cut -= np.r_[coefs[predictor.parameters["covariates"]], 1.0] @ self.rows
        for term, where, _ in whole.places:
            if isinstance(term, _Widened) and term.source is not None:
                cut -= coefs[where] @ term.columns(predictor.x[None])[0, :, : layout.total]
            elif isinstance(term, _Widened) and not term.span:
                distant = term.distant(History.lagged)[0, filling[:, layout.owner], visits]
                cut -= coefs[where] @ term.factors[:, : layout.total] * distant
        given = (predictor.x != 0) & ~predictor.used
        cut[:, given] = -np.inf * predictor.x[given]
        cuts = -np.inf * self.past.results[filling[:, self.layout.owner], self.bit]
        cuts[:, self.place] = cut
        owners = self.layout.owner
        longer = (
            replace(self.longer(t), source=t.source, factors=_factors(t, predictor, owners))
            for t in _histories(predictor)
        )
        process = replace(process, predictor=replace(predictor, terms=(self.fixed, *longer)))
        return process.respond(cuts, self.layout)[:, self.place] * (predictor.x != 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Widened(History):
    """A history at every column of the design. `span` and `level` are its own from `Past`."""

    unseen: Unseen
    span: int | None
    level: float

    def _on(self, layout: Layout) -> History:
        return History(self.weights, layout)

    @cached_property
    def _longer(self) -> History:
        return self.unseen.longer(self)

    def _filled(self, x: Array) -> Array:
        """Write the column out with its unseen values, (size, fillings, places)."""
        unseen, source = self.unseen, self.source
        if source is None:
            values = np.tile(unseen.past.results[:, unseen.bit], (len(x), 1, 1))
            real = unseen.bit[unseen.place] < 0
            values[..., unseen.place[real]] = x[:, None, real]
            return values
        values = np.full((1, 1, unseen.layout.total), self.level)
        two_valued = np.isin(source, (-0.5, 0, 0.5)).all()  # then 0 is a missing value
        values[..., unseen.place] = np.where(two_valued & (source == 0), self.level, source)
        return values

    @cached_property
    def _openings(self) -> list[tuple[History, Array]]:
        """All the earlier visits, and then the filled ones alone, each followed by silence."""
        past, n, level = self.unseen.past, self.layout.longest, self.level
        start = self._filled(np.zeros((1, self.layout.total)))[0, :, : past.lead]
        earlier = past.earlier(level) if self.source is None else np.full((1, REACH), level)
        parts = (np.hstack([part, np.zeros((len(part), n))]) for part in (earlier, start))
        return [(self._on(Layout(np.array(part.shape[1:]))), part[None]) for part in parts]

    def distant(self, lagged: Callable[[History, Array], Array]) -> Array:
        """Give what a fading memory holds beyond the filled places, (..., fillings, visits)."""
        layout = self.layout
        whole, near = (lagged(*opening)[..., -layout.longest :] for opening in self._openings)
        return (whole - near).take(layout.trial_number, axis=-1)

    def _widen(self, lagged: Callable[[History, Array], Array], x: Array) -> Array:
        unseen, source = self.unseen, self.source
        if self.span is None and source is not None:
            values = lagged(
                History(self.weights, self.layout, context=self.context), source[None, None]
            )
        else:
            values = lagged(self._longer, self._filled(x)).take(unseen.place, axis=-1)
            if not self.span:
                values += self.distant(lagged)
        cells = unseen.fillings * (source is None) * self.layout.total + unseen.cells.trial
        columns = np.concatenate([np.arange(self.layout.total), cells.ravel()])
        return values.reshape(*values.shape[:-2], -1).take(columns, axis=-1)

    def lagged(self, x: Array) -> Array:
        return self._widen(History.lagged, x)

    def lagged_expansion(self, x: Array, values: Array) -> Array:
        return self._widen(lambda term, column: term.lagged_expansion(column, values), x)


def _factors(term: History, predictor: Predictor, owners: Array) -> Array:
    """Give a history's factors, which are the same throughout a site, at places of these sites."""
    if term.factors.shape[1] == 1:
        return term.factors
    sums, used = predictor.layout.sums, predictor.used
    return (sums(term.factors * used) / np.maximum(sums(used), 1))[:, owners]


def _histories(predictor: Predictor) -> list[History]:
    return [term for term in predictor.terms if isinstance(term, History)]


def at_occupied_sites(
    visits: Trials, predictor: Predictor, past: Past | None, outward: Array | None = None
) -> tuple[Predictor, Latent]:
    """Give the predictor in working coordinates, and the latent part for how the sites start."""
    working = predictor.scaled(outward)
    if past is None:
        return working, EachSequence(visits.layout)
    known = replace(predictor, used=visits.known).scaled(outward)
    rows = np.where(visits.known, np.vstack([known.covariates, known.offset]), np.nan)
    return working, Unseen.of(working, past, rows)
