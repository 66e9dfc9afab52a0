"""Occupancy with a normal random intercept in psi, in p or in both."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from binaryseq.basics import Array
from binaryseq.frames import members_of
from binaryseq.inference.fitting import Block, Constraint, Fit, feasible, newton, null_space
from binaryseq.latent import SECOND_START, SIGMA_LIMIT, Batch, Logits, Marginal, Own, signatures
from binaryseq.mixed import VANISHING
from binaryseq.series import BLOCK, Layout, Predictor, Process
from occupancy.detection import starts
from occupancy.detection.hidden import Detections, Hidden, emptied
from occupancy.detection.levels import OF_P, OF_PSI, Piece
from occupancy.detection.nodes import Intercepts, Nesting
from occupancy.detection.occupied import NEAR, Occupied

# The posterior SDs whose quadrature rules are long enough to find a mode, and to simulate the
# information. Longer ones are needed only for the last digits.
SCOUTING, SIMULATING = 0.45, 1.1
# Scouts that end within this of each other have found the same mode.
SAME_MODE = 0.25


@dataclass(frozen=True, eq=False)
class Mixed(Hidden):
    """`occupied` is the model without the `terms`, which come outermost first.

    The first term's groups are the units. `predictor` is that of p.
    """

    occupied: Occupied
    predictor: Predictor
    terms: tuple[Intercepts, ...]
    widest: float = np.inf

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
        occupied = self.occupied.select(predictor, sequences, trials)
        return Mixed(occupied.sites, occupied, predictor, tuple(terms), self.widest)

    def kinds(self, layout: Layout) -> Array | None:
        if not all(term.by_site for term in self.terms):
            return None
        rows = np.vstack([term.kinds for term in self.terms])
        return self.occupied.kinds(layout) + signatures(self.sites.layout, rows)

    @cached_property
    def _pieces(self) -> list[Piece]:
        layout, unit = self.predictor.layout, self.unit_of
        owners = self.occupied.within.owners(layout)
        piece = np.cumsum(np.bincount(unit[owners])) * self.breadth // (2 * BLOCK)
        piece = np.unique(piece, return_inverse=True)[1][unit]
        return list(map(self._piece, members_of(piece), members_of(piece[owners]), strict=True))

    def _piece(self, sequences: Array, columns: Array) -> Piece:
        layout, trials = self.predictor.layout.take(sequences)
        predictor, units = self.predictor.select(trials, layout), self.unit_of[sequences]
        part = self.select(predictor, sequences, trials)
        terms, last = list(part.terms), self.terms[-1]
        own = last.block == OF_P and last.by_site
        by_site = Nesting.of(terms.pop(), None) if own else None
        levels = [Nesting.of(*pair) for pair in itertools.zip_longest(terms, terms[1:])]
        where = slice(units.min(), units.max() + 1), sequences, columns
        owners = part.occupied.within.owners(layout)
        return Piece(*where, predictor, part.occupied, owners, by_site, levels, self.widest)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        for piece in self._pieces:
            yield (
                piece.integral(logits).marginal()._replace(units=piece.units, trials=piece.columns)
            )

    def means(self, logits: Logits) -> dict[str, Array]:
        """Give `Integral.means` for all the sites."""
        found = defaultdict[str, Array](lambda: np.zeros((len(logits.eta), len(self.unit_of))))
        bare = logits._replace(design=logits.design[:, :0])
        for piece in self._pieces:
            for name, values in piece.integral(bare).means().items():
                found[name][:, piece.sequences] = values
        return found

    def by_cell(
        self, likelihood: Batch, point: Array, directions: Array, cells: Array, values: Array
    ) -> tuple[Array, Array]:
        """Cells hold whole sites, whose intercepts are taken at their posterior means."""
        means, rest = self.means(next(likelihood.logits(point[None]))), self._rest(likelihood)
        sites = self.sites.shifted(means[OF_PSI][0])
        visits = likelihood.predictor.shifted(means[OF_P][0][likelihood.predictor.layout.owner])
        used = np.flatnonzero(self.sites.used)
        given = type(likelihood)(visits, replace(self.occupied, sites=sites), likelihood.x, used)
        return given.by_cell(point[rest], directions[rest], cells[used], values, False)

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

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return super().information(likelihood.under(self._simulator, 0.0), fit)

    @cached_property
    def _simulator(self) -> Mixed:
        return replace(self, widest=SIMULATING)

    @cached_property
    def _scout(self) -> Mixed:
        return replace(self, widest=SCOUTING)

    def _modes(self, likelihood: Batch, constraint: Constraint, starts: list[Array]) -> list[Array]:
        """Take one data set's starts, with short rules, to the modes that could be its highest."""
        scout = likelihood.under(self._scout, 0.0, likelihood.design)
        points = feasible(_opened(likelihood, np.vstack(starts)), constraint, likelihood.bounds)
        how = np.zeros(len(points), dtype=int), constraint, likelihood.bounds, likelihood.nobs
        ends = likelihood.canonical(newton(scout.evaluate, points, *how, enough=1e-3))
        kept: list[int] = []
        for j in np.argsort(-ends.value):
            if all(np.abs(ends.params[j] - ends.params[i]).max() > SAME_MODE for i in kept):
                kept.append(j)
        if len(kept) > 1:  # the short rule's error shows how much more a mode may gain
            values = np.array([likelihood.heights(ends.params[j])[0] for j in kept])
            hopes = values + 0.1 + 2 * np.abs(values - ends.value[kept])
            kept = [j for j, hope in zip(kept, hopes, strict=True) if not hope < values.max()]
        return list(ends.params[kept])

    def climb(self, likelihood: Batch, constraint: Constraint, starts: list[Array]) -> Fit:
        even, starts = likelihood.parameters.even, [_opened(likelihood, s) for s in starts]
        fit = likelihood.canonical(super().climb(likelihood, constraint, starts))
        vanished = even & (fit.params < VANISHING)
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
        near = np.abs(edge).max(axis=1, keepdims=True) < NEAR
        tries = [np.where(near, edge, middle) + likelihood.parameters.start]
        if start is not None and np.abs(start).max() < NEAR:
            tries = [start]
        elif OF_P in self.blocks and likelihood.nobs <= SECOND_START:
            # Sites where the species is hard to see can pass for empty ones, and the reverse.
            tries.append(common + 2 * likelihood.parameters.start)
        if start is None and likelihood.size == 1:
            tries += starts.sparse_steps(likelihood, tries[-1])
            tries = self._modes(likelihood, constraint, tries)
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


def _opened(likelihood: Batch, start: Array) -> Array:
    """Move the standard deviations off 0, where they have no slope."""
    return np.where(likelihood.parameters.even, np.maximum(np.abs(start), 0.2), start)


def _moved(likelihood: Batch, fit: Fit, rows: Array, params: Array, converged: Array) -> Fit:
    """Put some rows of a fit at other parameters."""
    found = likelihood.evaluate(params[rows], rows)
    return fit.replacing(rows, Fit(params[rows], *found, converged[rows]))
