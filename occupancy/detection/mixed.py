"""Occupancy with a normal random intercept in psi, in p or in both.

An intercept of p for each site matters only where the site is occupied, so it is integrated out
first. Those of groups follow, from the inner grouping to the outer.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit, null_space
from binaryseq.latent import SIGMA_LIMIT, Batch, Logits, Marginal, Own
from binaryseq.series import BLOCK, Predictor, Process
from occupancy.detection import starts
from occupancy.detection.hidden import Detections, Hidden, as_one, emptied
from occupancy.detection.nodes import Integral, Intercepts, Nesting, OverNodes
from occupancy.detection.occupied import Occupied, Sites, repeated

# The blocks of their standard deviations.
OF_PSI, OF_P = "psi_sd", "p_sd"
# A standard deviation that a climb leaves below this is 0.
VANISHED = 1e-4


@dataclass(frozen=True, eq=False)
class _Piece:
    """Whole groups that are integrated together, with their `columns` of the design."""

    units: slice
    sequences: Array
    columns: Array
    predictor: Predictor
    occupied: Occupied
    owners: Array  # the site of each column
    by_site: Nesting | None
    by_group: list[Nesting]  # outermost first


@dataclass(frozen=True, eq=False)
class _Visits:
    """A piece's visits at some nodes. As an `Integral`, they are those of occupied sites."""

    piece: _Piece
    logits: Logits

    def shifted(self, term: Intercepts, u: Array, full: bool) -> _Visits:
        logits, owners = self.logits, self.piece.owners
        design = logits.design if full else logits.design[:, :0]
        arrays = design, logits.eta, logits.own[term.block]
        design, eta = _shifted(*arrays, term.kinds[:, owners], u[:, term.codes[owners]], full)
        moved = logits._replace(design=design, eta=eta, y=repeated(logits.y, len(u)))
        return _Visits(self.piece, moved)

    @cached_property
    def _marginal(self) -> Marginal:
        return as_one(self.piece.occupied.within.integrate(self.logits))

    @property
    def value(self) -> Array:
        return self._marginal.value

    def marginal(self) -> Marginal:
        return self._marginal

    def means(self) -> dict[str, Array]:
        return {}

    def over(
        self, within: Callable[[Array, bool], Integral], nesting: Nesting, rows: int, full: bool
    ) -> OverNodes:
        sd = repeated(self.logits.own[nesting.term.block], rows) @ nesting.term.by_group
        return OverNodes(within, nesting, sd, full, len(self.logits.eta))

    @cached_property
    def given(self) -> tuple[Integral, Marginal, Array]:
        """The visits with any intercept of each site integrated out, and which sites were seen."""
        nesting, logits, found = self.piece.by_site, self.logits, cast("Integral", self)
        if nesting is not None:
            within, full = partial(self.shifted, nesting.term), bool(logits.design.shape[1])
            found = self.over(within, nesting, len(logits.eta), full)
        return found, found.marginal(), logits.predictor.layout.sums(logits.y) > 0


def _shifted(
    design: Array, eta: Array, sd: Array, kinds: Array, u: Array, full: bool
) -> tuple[Array, Array]:
    """Add ``sd * u`` to a predictor and, if `full`, the columns of `sd` to its design."""
    eta = eta[:, None] + (repeated(sd, len(eta)) @ kinds)[:, None] * u.reshape(
        len(eta), -1, u.shape[1]
    )
    k, rows = design.shape[1], len(u)
    wider = np.empty((len(design), rows // len(design), (k + len(kinds)) * full, u.shape[1]))
    if full:
        wider[:, :, :k] = design[:, None]
        wider[:, :, k:] = kinds * u.reshape(len(design), -1, 1, u.shape[1])
    return wider.reshape(rows, *wider.shape[2:]), eta.reshape(u.shape)


class _Occupancy(NamedTuple):
    """The `Integral` of sites, once their groups' intercepts are given."""

    visits: Integral
    sites: Sites

    @property
    def value(self) -> Array:
        return self.sites.step.value

    def marginal(self) -> Marginal:
        return self.sites.marginal()

    def means(self) -> dict[str, Array]:
        occupied = self.sites.step.occupied
        own = {
            name: occupied * repeated(v, len(occupied)) for name, v in self.visits.means().items()
        }
        return own | {"occupied": occupied}


def _integral(visits: _Visits, x: Array, eta: Array, levels: list[Nesting], full: bool) -> Integral:
    """Integrate the `levels` out, for sites whose predictor of psi is `eta`, with columns `x`."""
    if not levels:
        inner, given, seen = visits.given
        logits = visits.piece.occupied.sites.link.logits(eta)
        return _Occupancy(inner, Sites.of(given, seen, repeated(x, len(eta)), logits))
    term, own = levels[0].term, visits.logits.own

    def within(u: Array, full: bool) -> Integral:
        if term.block == OF_P:
            moved = visits.shifted(term, u, full), x[:, : x.shape[1] * full], repeated(eta, len(u))
        else:
            moved = visits, *_shifted(x, eta, own[OF_PSI], term.kinds, u[:, term.codes], full)
        return _integral(*moved, levels[1:], full)

    return visits.over(within, levels[0], len(eta), full)


@dataclass(frozen=True, eq=False)
class Mixed(Hidden):
    """`occupied` is the model without the `terms`, which come outermost first.

    The first term's groups are the units. `predictor` is that of p.
    """

    occupied: Occupied
    predictor: Predictor
    terms: tuple[Intercepts, ...]

    effort = 2000

    @classmethod
    def of(cls, occupied: Occupied, predictor: Predictor, terms: Iterable[Intercepts]) -> Mixed:
        return cls(occupied.sites, occupied, predictor, tuple(terms))

    @cached_property
    def breadth(self) -> int:  # type: ignore[override]
        return 16 * len(self.terms) if OF_P in self.blocks else 3

    @cached_property
    def blocks(self) -> dict[str, Block]:
        sd = partial(Block, lower=-SIGMA_LIMIT, upper=SIGMA_LIMIT, start=0.7, even=True)
        found = {term.block: sd(len(term.kinds)) for term in self.terms} | self.occupied.blocks
        return {name: found[name] for name in (OF_P, "state", OF_PSI) if name in found}

    @property
    def unit_of(self) -> Array:
        return self.terms[0].codes

    def expand(self, predictor: Predictor) -> Predictor:
        return self.occupied.expand(predictor)

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Mixed:
        terms = (term.select(sequences) for term in self.terms)
        return self.of(self.occupied.select(predictor, sequences, trials), predictor, terms)

    @cached_property
    def _pieces(self) -> list[_Piece]:
        layout, unit = self.predictor.layout, self.unit_of
        owners = self.occupied.within.owners(layout)
        piece = np.cumsum(np.bincount(unit[owners])) * self.breadth // (2 * BLOCK)
        piece = np.unique(piece, return_inverse=True)[1][unit]
        sites, columns = (
            np.split(np.argsort(part, kind="stable"), np.cumsum(np.bincount(part))[:-1])
            for part in (piece, piece[owners])
        )
        return list(map(self._piece, sites, columns))

    def _piece(self, sequences: Array, columns: Array) -> _Piece:
        layout, trials = self.predictor.layout.take(sequences)
        predictor, units = self.predictor.select(trials, layout), self.unit_of[sequences]
        part = self.select(predictor, sequences, trials)
        terms, last = list(part.terms), self.terms[-1]
        own = last.block == OF_P and np.array_equal(last.codes, np.arange(len(last.codes)))
        by_site = Nesting.of(terms.pop(), None) if own else None
        levels = [Nesting.of(*pair) for pair in itertools.zip_longest(terms, terms[1:])]
        where = slice(units.min(), units.max() + 1), sequences, columns
        owners = part.occupied.within.owners(layout)
        return _Piece(*where, predictor, part.occupied, owners, by_site, levels)

    def _integrals(self, logits: Logits) -> Iterator[tuple[_Piece, Integral]]:
        for piece in self._pieces:
            columns, sites = piece.columns, piece.occupied.sites
            arrays = logits.design[..., columns], logits.eta[:, columns]
            y = logits.y[:, columns[: piece.predictor.layout.total]]
            own = Logits(*arrays, y, logits.own, piece.predictor, y - 0.5, logits.tuning)
            state = sites.covariates[None], sites.eta(logits.own["state"])
            full = bool(logits.design.shape[1])
            yield piece, _integral(_Visits(piece, own), *state, piece.by_group, full)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        for piece, integral in self._integrals(logits):
            yield integral.marginal()._replace(units=piece.units, trials=piece.columns)

    def means(self, logits: Logits) -> dict[str, Array]:
        """Give `Integral.means` for all the sites."""
        found = defaultdict[str, Array](lambda: np.empty((len(logits.eta), len(self.unit_of))))
        for piece, integral in self._integrals(logits._replace(design=logits.design[:, :0])):
            for name, values in integral.means().items():
                found[name][:, piece.sequences] = values
        return found

    @cached_property
    def _alone(self) -> Mixed:
        """The same with each site in groups of its own, which keeps its marginal distribution."""
        terms = sorted(self.terms, key=lambda term: term.block == OF_P)
        own = np.arange(len(self.unit_of))
        return replace(self, terms=tuple(replace(term, codes=own) for term in terms))

    def by_site(self, likelihood: Batch, params: Array) -> Iterable[tuple[Detections, Array]]:
        parts = likelihood.predictor, self._alone, likelihood.x, np.flatnonzero(self.sites.used)
        return type(likelihood)(*parts).fixed(params)

    def _rest(self, likelihood: Batch) -> Array:
        return np.flatnonzero(~likelihood.parameters.even)

    def climb(self, likelihood: Batch, constraint: Constraint, starts: list[Array]) -> Fit:
        even = likelihood.parameters.even
        starts = [np.where(even, np.maximum(np.abs(start), 0.2), start) for start in starts]
        fit = likelihood.canonical(super().climb(likelihood, constraint, starts))
        vanished = even & (fit.params < VANISHED)
        if not len(rows := np.flatnonzero(vanished.any(axis=1))):
            return fit
        return _moved(likelihood, fit, rows, np.where(vanished, 0.0, fit.params), fit.converged)

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        rest, even = self._rest(likelihood), likelihood.parameters.even
        binding = constraint.matrix[:, even].any(axis=1)
        plain = likelihood.under(self.occupied, likelihood.enough, likelihood.design)
        hint = None if start is None else start[..., rest]
        flat = plain.maximize(constraint[~binding].over(rest), hint)
        edge = np.zeros((likelihood.size, likelihood.k))
        edge[:, rest] = flat.params
        allowed = np.abs(constraint.project(edge) - edge).max(axis=1) < 1e-9
        if constraint.zeroes(even) and allowed.all():
            return replace(likelihood.at(edge), converged=flat.converged)
        middle, _, common = starts.levels_of(likelihood)
        near = np.abs(edge).max(axis=1, keepdims=True) < 6
        tries = [np.where(near, edge, middle) + likelihood.parameters.start]
        if start is not None and np.abs(start).max() < 6:
            tries = [start]
        elif OF_P in self.blocks and likelihood.nobs <= SECOND_START:
            # Sites where the species is hard to see can pass for empty ones, and the reverse.
            tries.append(common + 2 * likelihood.parameters.start)
        fit = likelihood.climb(constraint, tries)
        rows = np.flatnonzero(allowed & (flat.value >= fit.value - 1e-9))
        return _moved(likelihood, fit, rows, edge, flat.converged) if len(rows) else fit

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        even, rest = likelihood.parameters.even, self._rest(likelihood)
        flat, free = ((part @ null_space(part[even], 1e-6))[rest] for part in (flat, free))
        plain = likelihood.under(self.occupied, 0.0, likelihood.design)
        return np.eye(likelihood.k)[:, rest] @ plain.undetermined(params[rest], flat, free)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        drawn = {term.block: term.drawn(own, size, rng) for term in self.terms}
        eta, layout = (
            self.sites.eta(own["state"]) + drawn.get(OF_PSI, 0.0),
            process.predictor.layout,
        )
        empty = rng.logistic(size=(size, len(self.unit_of))) >= self.sites.link.logits(eta).logit
        if OF_P in drawn:
            process = replace(process, shift=drawn[OF_P][:, layout.owner])
        x = self.occupied.within.simulate(process, own, size, rng)
        return emptied(x, empty, process.predictor)


# Up to this many visits a second start is cheap; past it the modes are far apart in height.
SECOND_START = 20_000


def _moved(likelihood: Batch, fit: Fit, rows: Array, params: Array, converged: Array) -> Fit:
    """Put some rows of a fit at other parameters."""
    found = likelihood.evaluate(params[rows], rows)
    return fit.replacing(rows, Fit(params[rows], *found, converged[rows]))
