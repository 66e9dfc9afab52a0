"""A batch of two-sample data sets, with parameters (psi, p) of the first, then of the second."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Derivatives, Fit, Likelihood, totals
from occupancy.twosample.search import Profiles, polish
from occupancy.twosample.totals import Totals

EQUAL = Constraint(np.array([[1.0, 0.0, -1.0, 0.0]]), np.zeros(1))
UNRESTRICTED = Constraint.none(4)
# From so many data sets on, closed forms solve faster than LAPACK does.
MANY = 100


class Samples:
    """A table of single samples. What depends on one sample alone is worked out once."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles.of(self.totals)

    @cached_property
    def estimates(self) -> tuple[Array, Array]:
        """Each sample's own (psi, p), and whether it converged: the fit of two copies of it."""
        twins = np.arange(len(self.totals))[None].repeat(2, axis=0)
        nobs = self.totals.detected + self.totals.zeros.sum(axis=1)
        params, converged = Pairs(self, twins, np.array([[nobs.max()]])).equal_psi()
        return params[:, :2], converged


@dataclass(frozen=True, eq=False)
class Sites:
    """The sample (0 or 1) of each site, and the position of its number of visits in the totals."""

    sample: Array
    kind: Array


type Detail = tuple[Sites, Array] | None


class Pairs(Likelihood):
    """Data set i is rows ``pairs[:, i]`` of `samples`; `sites` counts sites by sample and visits.

    If the (size, sites) detections at each site are known, they are the units.
    """

    k = 4
    bounds = np.zeros(4), np.ones(4)

    def __init__(self, samples: Samples, pairs: Array, sites: Array, detail: Detail = None) -> None:
        self.samples, self.pairs, self.sites, self.detail = samples, pairs, sites, detail
        self.size, self.nobs = pairs.shape[1], int(sites.sum())
        self.cost = 60 * sites.shape[1] + int(samples.totals.visits[-1])
        self.totals = samples.totals[pairs]

    @classmethod
    def of(cls, first: Totals, second: Totals, sites: Array) -> Pairs:
        """Pair two batches of samples, storing each distinct outcome once."""
        totals = Totals.stacked([first, second])
        rows = np.arange(len(totals))
        if len(rows) > 2 and len(totals.visits) <= 2:
            key = totals.detections
            for part in (totals.misses, totals.detected, *totals.zeros.T):
                key = np.unique(key * (part.max() + 1) + part, return_inverse=True)[1]
            _, kept, rows = np.unique(key, return_index=True, return_inverse=True)
            totals = totals[kept]
        return cls(Samples(totals), rows.reshape(2, -1), sites)

    @classmethod
    def from_sites(cls, where: Sites, counts: Array, visits: Array) -> Pairs:
        """Sum (size, sites) numbers of detections."""
        size, kinds = len(counts), len(visits)
        cell = where.sample * kinds + where.kind
        sites = np.bincount(cell, minlength=2 * kinds).reshape(2, kinds)
        cells = (np.arange(size)[:, None] * 2 * kinds + cell).ravel()
        sums = (np.bincount(cells, v.ravel(), size * 2 * kinds) for v in (counts > 0, counts))
        detected, detections = (part.reshape(2 * size, kinds) for part in sums)
        totals = Totals.of(np.tile(sites, (size, 1)), detected, detections.sum(axis=1), visits)
        return cls(Samples(totals), np.arange(2 * size).reshape(size, 2).T, sites, (where, counts))

    def only(self, rows: Array) -> Pairs:
        detail = self.detail and (self.detail[0], self.detail[1][rows])
        return Pairs(self.samples, self.pairs[:, rows], self.sites, detail)

    @cached_property
    def identified(self) -> Array:
        """(2, size): whether a sample has a detection, and a site with two or more visits."""
        repeated = self.sites @ (self.totals.visits > 1) > 0
        return (self.totals.detected > 0) & repeated[:, None]

    def evaluate(self, params: Array, rows: Array) -> Derivatives:
        return _evaluate(self.samples.totals[self.pairs[:, rows]], params)

    def at(self, params: Array) -> Fit:
        if params.shape != (self.size, 4):
            params = np.broadcast_to(params, (self.size, 4)).copy()
        return Fit(params, *_evaluate(self.totals, params), np.ones(self.size, dtype=bool))

    def contributions(self, params: Array) -> tuple[Array, Array]:
        visits = self.totals.visits
        if self.detail is None:
            sample, totals = np.arange(2), self.samples.totals[self.pairs.T]
        else:
            where, counts = self.detail
            one = np.eye(len(visits))[where.kind]
            sample = where.sample
            totals = Totals.of(one, one * (counts > 0)[..., None], counts, visits)
        psi, p = params[:, 2 * sample], params[:, 2 * sample + 1]
        scores, units = np.zeros((self.size, len(sample), 4)), np.arange(len(sample))
        by_psi, by_p, *_ = totals.derivatives(psi, p)
        scores[:, units, 2 * sample], scores[:, units, 2 * sample + 1] = by_psi, by_p
        return totals.value(psi, p), scores

    @property
    def coefficients(self) -> Array:
        return np.ones(4, dtype=bool)

    def by_cluster(self, point: Array, directions: Array, codes: Array) -> tuple[Array, Array]:
        """Share out the expected information, by which plots of one design all count alike."""
        assert self.detail is not None
        where, visits, (psi, p) = self.detail[0], self.totals.visits, _split(point[None])
        one = Totals.expected(np.eye(len(visits)), psi, p, visits).derivatives(psi, p)[2:]
        cells = np.zeros((2, len(visits), 4, 4))
        for j in (0, 1):
            cells[j] = _blocks(*(part * (np.arange(2) == j)[:, None] for part in one))
        shares = (directions.T @ cells @ directions)[where.sample, where.kind]
        return totals(self.contributions(point[None])[1][0], codes), totals(shares, codes)

    def information(self, fit: Fit) -> Array:
        psi, p = _split(fit.params)
        expected = Totals.expected(self.sites[:, None, :], psi, p, self.totals.visits)
        return _blocks(*expected.derivatives(psi, p)[2:])

    def held(self, params: Array) -> Array:
        """Hold a p on its bounds, and a psi of 1 while the other sample's is kept too low.

        A score that points past 1 would there be evidence for a difference that cannot be.
        """
        held = ((params == 1) | (params == 0)) & np.array([False, True, False, True])
        full = params[:, 0::2] == 1
        if len(rows := np.flatnonzero(full.sum(axis=1) == 1)):
            rising = self.evaluate(params[rows], rows)[1][:, 0::2] > 1e-6 * self.nobs
            held[rows, 0::2] = full[rows] & rising.all(axis=1, keepdims=True)
        return held

    def precision(self, fit: Fit) -> Array:
        """Use the observed information, but the expected for a sample with psi = 1."""
        boundary = fit.params[:, [0, 0, 2, 2]] == 1
        if not boundary.any():
            return -fit.hessian
        return np.where(boundary[:, :, None], self.information(fit), -fit.hessian)

    def solve(self, information: Array, right: Array) -> Array:
        """Invert each sample's block of two by two."""
        flat = information.reshape(-1, 16, 1)
        of_psi, cross, of_p = flat[:, 0::10], flat[:, 1::10], flat[:, 5::10]
        if self.size < MANY or not (determinant := of_psi * of_p - cross * cross).all():
            return super().solve(information, right)
        found, psi, p = np.empty(right.shape), right[:, ::2], right[:, 1::2]
        found[:, ::2] = (of_p * psi - cross * p) / determinant
        found[:, 1::2] = (of_psi * p - cross * psi) / determinant
        return found

    def undetermined(self, params: Array, flat: Array, free: Array) -> Array:
        # Without detections p = 0 is just one end of a ridge, as long as psi is free too.
        own = (slice(2 * j, 2 * j + 2) for j in np.flatnonzero(~self.identified[:, 0]))
        lost = [np.eye(4)[:, j] for j in own if np.allclose((free[j] ** 2).sum(axis=1), 1)]
        return np.hstack([flat, *lost])

    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        if not len(constraint):
            estimates, converged = self.samples.estimates
            params = estimates[self.pairs.T].reshape(-1, 4)
            converged = converged[self.pairs[0]] & converged[self.pairs[1]]
        elif is_equality(constraint):
            params, converged = self.equal_psi()
        else:
            return self.climb(constraint, self._starts())
        fit = self.at(params)
        fit.converged[:] = converged
        return fit

    def equal_psi(self) -> tuple[Array, Array]:
        """Give the global maximum under equal occupancy, and whether it converged."""
        # A sample with no detections is explained by p = 0, and leaves psi to the other.
        empty = self.totals.detected == 0
        pairs = np.where(empty, self.pairs[::-1], self.pairs) if empty.any() else self.pairs
        owner, psi, p = self.samples.profiles.candidates(pairs)
        totals = self.samples.totals[pairs[:, owner]]
        psi, p, converged = polish(totals, psi, p)
        params = np.column_stack([psi, p[0], psi, p[1]])
        if not converged.all():
            hard = np.flatnonzero(~converged)
            unsettled = Pairs(self.samples, pairs[:, owner[hard]], self.sites)
            fit = unsettled.climb(EQUAL, [params[hard]])
            params[hard], converged[hard] = fit.params, fit.converged
            params[hard, 0] = params[hard, 2] = fit.params[:, [0, 2]].max(axis=1)
        if len(owner) > self.size:
            rivals = np.flatnonzero(np.bincount(owner)[owner] > 1)
            values = totals[:, rivals].value(*_split(params[rivals])).sum(axis=0)
            ranked = rivals[np.argsort(values, kind="stable")]  # the last assignment wins
            params[owner[ranked]], converged[owner[ranked]] = params[ranked], converged[ranked]
        params, converged = params[: self.size], converged[: self.size]
        if empty.any():
            params[:, 1::2][empty.T] = 0.0
            params[empty.all(axis=0), ::2] = 0.5
        return params, converged

    def _starts(self) -> list[Array]:
        """Combine, over the two samples, the estimate and both ends of its ridge."""
        totals = self.totals
        d, n = totals.detections + 0.1, self.sites.sum(axis=1)[:, None]
        sparse = (totals.detected + 0.1) / (n + 0.2), d / (d + totals.misses + 0.1)
        dense = np.full(d.shape, 0.97), d / (d + totals.misses + totals.zeros @ totals.visits + 0.1)
        own = np.clip(self.samples.estimates[0][self.pairs], 1e-4, 1 - 1e-4)
        options = own, np.stack(sparse, axis=-1), np.stack(dense, axis=-1)
        return [np.hstack([one[0], two[1]]) for one, two in itertools.product(options, repeat=2)]

    def resample(self, params: Array, size: int, rng: np.random.Generator) -> Pairs:
        # The samples are drawn in an order of their own, so that swapping them changes nothing.
        sites, totals, (psi, p) = self.sites, self.totals, params.reshape(2, 2).T
        keys = [(*sites[j], totals.detected[j, 0], totals.detections[j, 0]) for j in (0, 1)]
        order = sorted((0, 1), key=keys.__getitem__)
        drawn = {j: Totals.drawn(sites[j], psi[j], p[j], totals.visits, size, rng) for j in order}
        batch = Pairs.of(drawn[0], drawn[1], self.sites)
        return batch.only(np.flatnonzero(batch.identified.all(axis=0)))

    def draw_sites(self, params: Array, size: int, rng: np.random.Generator) -> Array:
        """Simulate the (size, sites) numbers of detections."""
        assert self.detail is not None
        where = self.detail[0]
        occupied = rng.random((size, len(where.sample))) < params[2 * where.sample]
        return rng.binomial(occupied * self.totals.visits[where.kind], params[2 * where.sample + 1])

    def by_site(self) -> Pairs:
        """Give a copy whose resamples keep each site, as cluster-robust statistics need."""
        return _BySite(self.samples, self.pairs, self.sites, self.detail)


class _BySite(Pairs):
    def resample(self, params: Array, size: int, rng: np.random.Generator) -> Pairs:
        assert self.detail is not None
        counts = self.draw_sites(params, size, rng)
        batch = Pairs.from_sites(self.detail[0], counts, self.totals.visits)
        return batch.only(np.flatnonzero(batch.identified.all(axis=0)))


def is_equality(constraint: Constraint) -> bool:
    """Whether the constraint says just that the two psi are equal."""
    row = constraint.matrix[0].tolist()
    others = row[1] or row[3] or constraint.values[0]
    return len(constraint) == 1 and row[0] == -row[2] and not others


def _split(params: Array) -> tuple[Array, Array]:
    return np.ascontiguousarray(params.T[::2]), np.ascontiguousarray(params.T[1::2])


def _blocks(j_psi: Array, j_cross: Array, j_p: Array) -> Array:
    matrix = np.zeros((16, j_psi.shape[1]))
    matrix[0::10], matrix[1::10], matrix[4::10], matrix[5::10] = j_psi, j_cross, j_cross, j_p
    return matrix.T.reshape(-1, 4, 4)


def _evaluate(totals: Totals, params: Array) -> Derivatives:
    psi, p = _split(params)
    s_psi, s_p, *information = totals.derivatives(psi, p)
    score = np.empty(params.shape)
    score[:, ::2], score[:, 1::2] = s_psi.T, s_p.T
    return totals.value(psi, p).sum(axis=0), score, -_blocks(*information)
