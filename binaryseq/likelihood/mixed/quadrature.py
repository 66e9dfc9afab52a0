"""Integrating the effects of one grouping out of any model, by adaptive quadrature.

The score and Hessian are those of Louis's identity, with the loadings as further coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.likelihood.latent import (
    TRIALS,
    EachSequence,
    EachTrial,
    Lapses,
    Logits,
    Marginal,
    Moments,
    SiteLogits,
    joined,
    over_nodes,
)
from binaryseq.likelihood.mixed.integrands import (
    AtNodes,
    StateGroups,
    StateNodes,
    TrialGroups,
    TrialNodes,
)
from binaryseq.likelihood.mixed.layer import Layer
from binaryseq.likelihood.mixed.rules import Accuracy, Nodes, Peak
from binaryseq.likelihood.mixed.sums import Sums
from binaryseq.likelihood.mixed.terms import Effects, group_of_units, on_columns, selected
from binaryseq.series import BLOCK, Layout, Predictor
from binaryseq.tables import constant_within, members_of

# The trials that are integrated at once over one axis, and the nodes that a state's axis may have.
PIECE, STATE_NODES = 16_000, 16
# Trials that cost as much as a piece of their own.
PADDING = 1500


class Piece(NamedTuple):
    """Some `groups` that are integrated together, with their `columns` of the design."""

    groups: Array
    columns: Array | slice
    integrand: TrialGroups | StateGroups
    real: Array | slice = slice(None)  # the columns that do not just fill a rectangle

    def peak(self) -> Peak:
        own = self.integrand
        return Peak.of(own.slopes, own.loadings, len(self.groups), own.tolerance)


class _States(NamedTuple):
    """The part of a state model that makes a piece."""

    groups: Array
    columns: Array
    sequences: Array
    predictor: Predictor
    quadrature: Quadrature


@dataclass(frozen=True, eq=False)
class Quadrature(Layer):
    """The `terms` have one grouping, whose groups hold whole units of the base and are its units.

    `predictor` is that of the trials.
    """

    predictor: Predictor
    terms: tuple[Effects, ...]
    accuracy: Accuracy

    @property
    def blocks(self) -> dict[str, Block]:
        return self.base.blocks | {term.name: Block(0) for term in self.ordered}

    @cached_property
    def ordered(self) -> list[Effects]:
        """The terms on the design's columns, in the order of the axes."""
        terms = sorted(self.terms, key=lambda term: term.predictor != TRIALS)
        return on_columns(terms, self.base, self.predictor.layout)

    @cached_property
    def members(self) -> Sums:
        """The sums of the base's units by group."""
        groups = group_of_units(self.terms[0], self.base, self.predictor.layout)
        assert groups is not None
        return Sums(groups)

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        return {n: self.members.codes[v] for n, v in self.base.unit_of_entries(layout).items()}

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Quadrature:
        base = self.base.select(predictor, sequences, trials)
        terms = selected(self.terms, self.base, base, predictor.layout, (sequences, trials))
        return replace(self, base=base, predictor=predictor, terms=terms)

    @cached_property
    def _runs(self) -> tuple[Array, Array, Layout]:
        """The groups, shortest first, and their trials laid end to end."""
        codes = self.terms[0].codes
        lengths = np.bincount(codes)
        groups = np.argsort(lengths, kind="stable")
        return groups, np.argsort(np.argsort(groups)[codes], kind="stable"), Layout(lengths[groups])

    def _trial_pieces(self, logits: Logits) -> Iterator[Piece]:
        """Take groups of nearly one length together.

        The shorter ones open with repeats of their first trial, which are masked out.
        """
        (groups, order, layout), term, first = self._runs, self.terms[0].loaded(logits), 0
        size, most = len(logits.eta), PIECE // 3 ** (self.terms[0].axes - 1)
        while first < len(groups):
            lengths = layout.lengths[first : first + max(1, most // (size * layout.lengths[first]))]
            waste = np.arange(1, len(lengths) + 1) * lengths - np.cumsum(lengths)
            count = int(np.searchsorted(waste, PADDING / size, "right"))
            own, n, real = slice(first, first + count), lengths[count - 1], None
            trials: Array | slice = order[layout.starts[first] :][: count * n]
            if waste[count - 1]:
                place = np.arange(n) - (n - lengths[:count, None])
                trials = order[(layout.starts[own, None] + np.maximum(place, 0)).ravel()]
                real = place.ravel() >= 0
            elif (np.diff(np.asarray(trials)) == 1).all():
                trials = slice(order[layout.starts[first]], order[layout.starts[first]] + count * n)
            integrand = TrialGroups.of(logits, term, trials, real, count)
            yield Piece(groups[own], trials, integrand, slice(None) if real is None else real)
            first += count

    @cached_property
    def _states(self) -> list[_States]:
        layout, found = self.predictor.layout, []
        by_column = self.unit_of_entries(layout)[TRIALS]
        breadth = self.base.breadth * STATE_NODES ** sum(term.axes for term in self.terms)
        shared = self.base.shares_trials and self.ordered[0].predictor != TRIALS
        piece = np.cumsum(np.bincount(by_column)) * (breadth // 5 if shared else breadth)
        piece = np.unique(piece // (2 * BLOCK), return_inverse=True)[1]
        parts = map(members_of, (piece, piece[by_column], piece[by_column[layout.starts]]))
        for groups, columns, sequences in zip(*parts, strict=True):
            predictor = self.predictor.select(*layout.take(sequences)[::-1])
            own = self.select(predictor, sequences, columns[: predictor.layout.total])
            found.append(_States(groups, columns, sequences, predictor, own))
        return found

    def _state_pieces(self, logits: Logits) -> Iterator[Piece]:
        for groups, columns, sequences, predictor, own in self._states:
            trials, entries = columns[: predictor.layout.total], self.base.site_entries(sequences)
            sites = {
                name: SiteLogits(*(values[..., entries[name]] for values in part))
                for name, part in logits.sites.items()
                if name in entries
            }
            arrays = logits.design[..., columns], logits.eta[:, columns], logits.y[:, trials]
            part = Logits(*arrays, logits.own, predictor, logits.x[:, trials], logits.tuning, sites)
            yield Piece(groups, columns, StateGroups(own.base, part, own.ordered, own.members))

    def pieces(self, logits: Logits) -> Iterator[Piece]:
        independent = isinstance(self.base, EachTrial | EachSequence | Lapses)
        return self._trial_pieces(logits) if independent else self._state_pieces(logits)

    def peak(self, logits: Logits) -> tuple[Peak, Array]:
        """Give that of all the groups, with the loadings of the axes."""
        pieces = list(self.pieces(logits))
        order = np.argsort(np.concatenate([piece.groups for piece in pieces]))
        mode, root = joined((piece.peak() for piece in pieces), axis=1)
        return Peak(mode[:, order], root[:, order]), pieces[0].integrand.loadings

    @property
    def log_concave(self) -> bool:
        """Whether the base is, so that no posterior has a long tail."""
        return isinstance(self.base, EachTrial | EachSequence)

    def _integral(self, piece: Piece) -> tuple[Nodes, AtNodes, Array, Array]:
        own = piece.integrand
        return piece.peak().integral(own.heights, own.loadings, self.accuracy, self.log_concave)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        for piece in self.pieces(logits):
            _, found, value, weights = self._integral(piece)
            derivatives = over_nodes(
                partial(_complete, found, weights, piece.real), found.scores, weights
            )
            trials = (
                piece.columns if isinstance(piece.columns, slice) else piece.columns[piece.real]
            )
            yield Marginal(piece.groups, trials, value, *derivatives)

    def means(self, logits: Logits) -> dict[str, Array]:
        """Add to the base's the mean of u, and of its outer product less I, for each sequence."""
        layout, level, found = logits.predictor.layout, self.terms[0].level, dict[str, Array]()
        group = constant_within(self.unit_of_entries(layout)[TRIALS][: layout.total], layout.owner)[
            0
        ]
        for piece in self.pieces(logits):
            nodes, inner, _, weights = self._integral(piece)
            sequences = np.flatnonzero(np.isin(group, piece.groups))
            sorter = np.argsort(piece.groups)
            local = sorter[np.searchsorted(piece.groups, group[sequences], sorter=sorter)]
            square = (nodes.u * weights[..., None]).mT @ nodes.u - np.eye(len(nodes.counts))
            moments = {f"mean {level}": np.vecmat(weights, nodes.u), f"excess {level}": square}
            own = {name: np.moveaxis(v[:, local], 1, -1) for name, v in moments.items()}
            if isinstance(inner, StateNodes):
                for name, v in inner.groups.base.means(inner.logits).items():
                    by_node = v.reshape(len(weights), -1, *v.shape[1:])
                    own[name] = np.einsum("rq...s,rsq->r...s", by_node, weights[:, local])
            for name, v in own.items():
                found.setdefault(name, np.zeros((*v.shape[:-1], len(group))))[..., sequences] = v
        return found

    def moments(self, logits: Logits) -> Moments:
        (design,), n = logits.design, logits.y.shape[1]
        found = Moments(np.empty(n), np.empty(n), np.empty((n, len(design) + 1)), [])
        for piece in self.pieces(logits):
            nodes, inner, _, (weights,) = self._integral(piece)
            assert isinstance(inner, TrialNodes)
            (misses,), (variances,), roots = (
                inner.response.q,
                inner.response.weight,
                np.sqrt(weights),
            )
            miss, trials = np.vecmat(weights, misses), piece.columns
            found.spread.append((trials, spread := (misses - miss[:, None]) * roots[..., None]))
            variance, by_u = (
                np.vecmat(weights * v, variances).ravel() for v in (1, nodes.u[0, ..., 0])
            )
            found.mean[trials], found.variance[trials] = 1 - miss.ravel(), variance
            between = spread.mT @ (inner.scores[0] * roots).transpose(1, 2, 0)
            within = np.vstack([design[:, trials] * variance, by_u]).T
            found.cross[trials] = between.reshape(miss.size, -1) - within
        return found


def _complete(
    found: AtNodes, weights: Array, real: Array | slice, by_group: Array
) -> tuple[Array, Array]:
    total, residuals = found.information(weights * by_group[..., None])
    return total, residuals[:, real]
