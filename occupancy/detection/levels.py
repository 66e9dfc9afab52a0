"""The order in which a few groups' random intercepts, and their sites' states, are integrated out.

An intercept of p for each site matters only where the site is occupied, so it comes first. Those of
groups follow, from the inner grouping to the outer. The visits are worked out once for all the
nodes of psi that lie within those of p.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from binaryseq.basics import Array
from binaryseq.latent import Logits, Marginal
from binaryseq.series import Predictor
from occupancy.detection.hidden import as_one
from occupancy.detection.nodes import Integral, Intercepts, Nesting, OverNodes
from occupancy.detection.occupied import Occupied, Sites, repeated

# The blocks of their standard deviations.
OF_PSI, OF_P = "psi_sd", "p_sd"


@dataclass(frozen=True, eq=False)
class Piece:
    """Whole groups that are integrated together, with their `columns` of the design."""

    units: slice
    sequences: Array
    columns: Array
    predictor: Predictor
    occupied: Occupied
    owners: Array  # the site of each column
    by_site: Nesting | None
    by_group: list[Nesting]  # outermost first
    widest: float  # see `OverNodes`

    def integral(self, logits: Logits) -> Integral:
        """Integrate the piece's part of all the sites' `logits`."""
        columns, sites = self.columns, self.occupied.sites
        arrays = logits.design[..., columns], logits.eta[:, columns]
        y = logits.y[:, columns[: self.predictor.layout.total]]
        own = Logits(*arrays, y, logits.own, self.predictor, y - 0.5, logits.tuning)
        state = sites.covariates[None], sites.eta(logits.own["state"])
        return _integral(_Visits(self, own), *state, self.by_group, bool(logits.design.shape[1]))


@dataclass(frozen=True, eq=False)
class _Visits:
    """A piece's visits at some nodes. As an `Integral`, they are those of occupied sites."""

    piece: Piece
    logits: Logits

    def shifted(self, term: Intercepts, u: Array, full: bool) -> _Visits:
        logits, owners = self.logits, self.piece.owners
        design = logits.design if full else logits.design[:, :0]
        arrays = design, logits.eta, logits.own[term.block]
        by_visit = term.kinds.take(owners, axis=1), u.take(term.codes[owners], axis=1)
        design, eta = _shifted(*arrays, *by_visit, full)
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
        return OverNodes(within, nesting, sd, full, len(self.logits.eta), self.piece.widest)

    @cached_property
    def given(self) -> tuple[Integral, Marginal, Array]:
        """The visits with any intercept of each site integrated out, and which sites were seen."""
        nesting, logits, found = self.piece.by_site, self.logits, cast("Integral", replace(self))
        if nesting is not None:
            within, full = partial(self.shifted, nesting.term), bool(logits.design.shape[1])
            found = self.over(within, nesting, len(logits.eta), full)
        return found, found.marginal(), logits.predictor.layout.sums(logits.y) > 0


def _shifted(
    design: Array, eta: Array, sd: Array, kinds: Array, u: Array, full: bool
) -> tuple[Array, Array]:
    """Add ``sd * u`` to a predictor and, if `full`, the columns of `sd` to its design."""
    by_node = u.reshape(len(eta), -1, u.shape[1])
    eta = eta[:, None] + (repeated(sd, len(eta)) @ kinds)[:, None] * by_node
    k, rows = design.shape[1], len(u)
    wider = np.empty((len(design), rows // len(design), (k + len(kinds)) * full, u.shape[1]))
    if full:
        wider[:, :, :k] = design[:, None]
        np.multiply(kinds, u.reshape(len(design), -1, 1, u.shape[1]), out=wider[:, :, k:])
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
            by_site = u.take(term.codes, axis=1)
            moved = visits, *_shifted(x, eta, own[OF_PSI], term.kinds, by_site, full)
        return _integral(*moved, levels[1:], full)

    return visits.over(within, levels[0], len(eta), full)
