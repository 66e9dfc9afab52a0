"""One data set's log-likelihood given its effects, to the third order in the predictors.

All predictors are laid end to end as *entries*. After them comes an entry for each unit and each
other parameter of the base, so that one array of residuals holds every score. A unit's *channels*
are the elements of u that reach it. Arrays have the nodes of any quadrature first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import Response, ZeroInflated
from binaryseq.likelihood.mixed.sums import RUN, Sums

# The steps of the differences of a state model's residuals: in u, and in posterior SDs of u.
FIRST_STEP, SECOND_STEP = 1e-4, 4e-3
# And of a trial's, in its predictor.
BEND_STEP = 2e-3
# The entries that a state model evaluates at once.
BATCH = 200_000


# What multiplies each axis, at the entries of its span.
type Columns = Sequence[Array] | Array


class Axis(NamedTuple):
    """One axis of a term: the `span` of its entries, and the element of u at each."""

    span: slice
    element: Array


def ranked(owners: Array, index: Array) -> tuple[Array, Array]:
    """Give the rank of each index among those of its owner, and the (rank, owner) table of them.

    An owner with fewer than the most repeats its first.
    """
    size = index.max() + 1
    pairs, inverse = np.unique(owners * size + index, return_inverse=True)
    owner, found = np.divmod(pairs, size)
    rank = np.arange(len(pairs)) - np.searchsorted(owner, owner)
    table = np.tile(found[rank == 0], (rank.max() + 1, 1))
    table[rank, owner] = found
    return rank[inverse], table


class Channels:
    """`owner` is each entry's unit. `index`, (channels, units), is each channel's element of u.

    The first `length` entries are those of predictors. If each is a unit, channels are axes.
    """

    def __init__(self, axes: Sequence[Axis], owner: Array, length: int) -> None:
        self.axes, self.owner, self.length = axes, owner, length
        self.units = int(owner.max()) + 1
        self.single, self.slots, tables = self.units == length, list[Array](), list[Array]()
        for span, index in axes:
            rank, table = (0, index[None]) if self.single else ranked(owner[span], index)
            self.slots.append((rank + sum(map(len, tables))) * self.units + owner[span])
            tables.append(table)
        self.index = np.vstack(tables)
        # Neighbouring units often have the same channels, and are then summed first.
        firsts = np.flatnonzero(
            np.append(True, (self.index[:, 1:] != self.index[:, :-1]).any(axis=0))
        )
        self._firsts = firsts if RUN * len(firsts) < self.units else None
        self._lengths = np.diff(firsts, append=self.units)
        self.of_runs = self.index if self._firsts is None else self.index[:, firsts]

    def gathered(self, values: Array, places: Array) -> Array:
        """Give each unit the values at its run's `places`, which are like `of_runs`."""
        found = values.take(places)
        return found if self._firsts is None else found.repeat(self._lengths, axis=-1)

    def by_run(self, values: Array) -> Array:
        """Sum over the units of each run, unless that is done."""
        done = values.shape[-1] == self.of_runs.shape[-1]
        return values if done else np.add.reduceat(values, self._firsts, axis=-1)

    def scattered(self, by_unit: Array, places: Array, size: int) -> Array:
        """Do the reverse of `gathered`, and add up."""
        return np.bincount(places.ravel(), self.by_run(by_unit).ravel(), size)

    def at_entries(self, values: Array, axis: int) -> Array:
        """Read (..., channels, units) values at the entries of an axis."""
        if self.single:
            return values[..., axis, :]
        return values.reshape(*values.shape[:-2], -1).take(self.slots[axis], axis=-1)

    def spread(self, z: Columns, values: Array) -> Array:
        """Multiply by Z: give the shift of each entry, from values of the channels."""
        if self.single:
            return np.einsum("cn,...cn->...n", np.asarray(z), values)
        shift = np.zeros((*values.shape[:-2], self.length))
        for j, (span, _) in enumerate(self.axes):
            shift[..., span] += z[j] * self.at_entries(values, j)
        return shift

    @cached_property
    def _sums(self) -> Sums:
        return Sums(np.concatenate(self.slots), self.index.size)

    @cached_property
    def pairs(self) -> list[tuple[int, int, Array]]:
        """Two axes of one span, with its entries' places in (channels, channels, units)."""
        return [
            (i, j, self.slots[i] // self.units * self.index.size + self.slots[j])
            for i, j in combinations_with_replacement(range(len(self.axes)), 2)
            if self.axes[i].span == self.axes[j].span
        ]

    @cached_property
    def pair_sums(self) -> Sums:
        """Those of all the `pairs`, end to end, into (channels, channels, runs)."""
        count, runs = self.of_runs.shape
        cell, unit = np.divmod(np.concatenate([own for *_, own in self.pairs]), self.units)
        run = self.gathered(np.arange(runs), np.arange(runs))
        return Sums(cell * runs + run[unit], count * count * runs)

    def collect(self, z: Columns, values: Array) -> Array:
        """Multiply by Z': sum values of the entries into the channels."""
        if self.single:
            return np.asarray(z) * values[..., None, : self.length]
        parts = [column * values[..., span] for column, (span, _) in zip(z, self.axes, strict=True)]
        return self._sums(np.concatenate(parts, axis=-1)).reshape(
            *values.shape[:-1], *self.index.shape
        )


@dataclass(frozen=True, eq=False)
class OfTrials:
    """Independent trials, in closed form. W is diagonal.

    In the determinant it is the `expected` weights, as in lme4, since lapses can make the observed
    ones negative. Cumulants over nodes need the observed. Under the plain logit the two are equal.
    """

    channels: Channels
    z: Columns
    respond: Callable[[Array], Response]
    eta: Array
    expected: bool

    @cached_property
    def response(self) -> Response:
        return self.respond(self.eta)

    @property
    def value(self) -> Array:
        """The log-likelihood of each unit."""
        return self.response.value

    @cached_property
    def residual(self) -> Array:
        """Its slope in each entry."""
        return _residuals(self.response)

    @property
    def observed(self) -> bool:
        """Whether the determinant has the observed curvature."""
        return not self.expected or self.response.curvature is self.response.weight

    def curvature(self, weights: Array, exact: bool) -> Array:
        """Give Z'WZ, (channels, channels, units), summed over the nodes with these `weights`."""
        own, z = (
            self.response.curvature if exact or self.observed else self.response.weight,
            np.asarray(self.z),
        )
        return z[:, None] * (z * (own[0] if len(own) == 1 else np.einsum("qn,qn->n", weights, own)))

    def times(self, values: Array) -> Array:
        """Multiply values of the channels by WZ."""
        shift = self.channels.spread(self.z, values)
        rates = [shift * part for part in self.response.rate_curvatures]
        return _end_to_end(shift * self.response.curvature, rates)

    def determinant(self, covariance: Array) -> tuple[Array, list[Array]]:
        """Give the slope of ``-tr(C Z'WZ) / 2`` in each entry, and WZC at those of each axis."""
        z, response = np.asarray(self.z), self.response
        cross = np.einsum("jcn,cn->jn", covariance, z)
        half = np.einsum("jn,jn->n", cross, z) / -2
        if self.expected or response.curvature is response.weight:
            slopes = _end_to_end(response.weight_slope, response.rate_weights)
        else:
            behind, ahead = (
                _residuals(self.respond(self.eta + h)) for h in (-BEND_STEP, BEND_STEP)
            )
            slopes = (2 * self.residual - behind - ahead) / BEND_STEP**2
        weight = response.curvature if self.observed else response.weight
        return slopes * np.resize(half, slopes.shape[1]), [weight * row for row in cross]


def _residuals(response: Response) -> Array:
    return _end_to_end(response.residual, response.rate_scores)


def _end_to_end(first: Array, others: list[Array]) -> Array:
    return np.hstack([first, *others]) if others else first


class OfZeroInflated:
    """`ZeroInflated` units in closed form. W is a diagonal D, less the doubt times s' s'^T."""

    observed = True

    def __init__(self, channels: Channels, z: Columns, units: ZeroInflated) -> None:
        self.channels, self.z, self._units = channels, z, units
        self.value, self.residual = units.value, units.residual

    def _at_entries(self, by_unit: Array) -> Array:
        return by_unit.take(self.channels.owner, axis=-1)

    @cached_property
    def _occupied(self) -> Array:
        return self._at_entries(self._units.occupied)

    def _bends(self, shift: float) -> tuple[Array, Array]:
        """Give minus s'', and D."""
        own, other = self._units.bends(shift)
        return own, own * self._occupied + other

    @cached_property
    def _here(self) -> tuple[Array, Array]:
        return self._bends(0.0)

    @cached_property
    def _pull(self) -> Array:
        """Z's', as (nodes, channels, units)."""
        return self.channels.collect(self.z, self._units.slope)

    def curvature(self, weights: Array, exact: bool) -> Array:
        """Give Z'WZ for each run of units."""
        channels, pull, z = self.channels, self._pull, self.z
        diagonal = np.einsum("qn,qn->n", self._here[1], self._at_entries(weights))
        columns = [diagonal[span] * own for (span, _), own in zip(channels.axes, z, strict=True)]
        products = [columns[i] * (z[j] if i < j else z[j] / 2) for i, j, _ in channels.pairs]
        half = channels.pair_sums(np.concatenate(products)).reshape(-1, *channels.of_runs.shape)
        doubted = (pull * (weights * self._units.doubt)[:, None]).swapaxes(0, 1)
        doubt = [channels.by_run(np.einsum("qu,qku->ku", row, pull)) for row in doubted]
        return half + half.swapaxes(0, 1) - doubt

    def times(self, values: Array) -> Array:
        along = self._units.doubt * (self._pull * values).sum(axis=-2)
        shift = self.channels.spread(self.z, values)
        return self._here[1] * shift - self._units.slope * self._at_entries(along)

    def determinant(self, covariance: Array) -> tuple[Array, list[Array]]:
        channels, z, (bend, diagonal), units = self.channels, self.z, self._here, self._units
        columns, leverage = [np.zeros(len(column)) for column in z], np.zeros(channels.length)
        for i, j, places in channels.pairs:
            entries = covariance.take(places)
            for one, other in {(i, j), (j, i)}:
                columns[one] += entries * z[other]
        pulled = np.einsum("cku,qku->qcu", covariance, self._pull)
        doubt, cross = self._at_entries(units.doubt), []
        for j, (span, _) in enumerate(channels.axes):
            leverage[span] += z[j] * columns[j]
            gate = doubt[:, span] * units.slope[:, span] * channels.at_entries(pulled, j)
            cross.append(diagonal[:, span] * columns[j] - gate)
        by_unit = (1 - 2 * units.occupied) * (pulled * self._pull).sum(axis=1)
        by_unit -= [np.bincount(channels.owner, row * leverage) for row in bend]
        gate = units.slope * self._at_entries(by_unit) - 2 * bend * channels.spread(z, pulled)
        behind, ahead = (self._bends(shift)[1] for shift in (-FIRST_STEP, FIRST_STEP))
        return (doubt * gate - (ahead - behind) / (2 * FIRST_STEP) * leverage) / 2, cross


class OfStates:
    """The same for any model, by differences of its residuals (Kristensen et al. 2016 use AD).

    `evaluate` gives the units' values and the residuals at (rows, entries) predictors.
    """

    observed = True

    def __init__(
        self,
        channels: Channels,
        z: Columns,
        evaluate: Callable[[Array], tuple[Array, Array]],
        eta: Array,
    ) -> None:
        self.channels, self.z, self._evaluate, self._eta = channels, z, evaluate, eta
        self.value, self.residual = evaluate(eta)

    def _stencils(self, directions: Array) -> list[Array]:
        """Give the residuals behind, at and ahead of eta: each (nodes, directions, entries)."""
        (nodes, length), found = self._eta.shape, []
        shifts = self.channels.spread(self.z, directions)
        for some in np.array_split(shifts, min(len(shifts), 2 * shifts.size * nodes // BATCH + 1)):
            moves = np.vstack([-some, np.zeros(length), some])
            residual = self._evaluate((self._eta[:, None] + moves).reshape(-1, length))[1]
            behind, at, ahead = np.split(
                residual.reshape(nodes, len(moves), -1), [len(some), len(some) + 1], 1
            )
            found.append((behind, np.broadcast_to(at, behind.shape), ahead))
        return [np.concatenate(part, axis=1) for part in zip(*found, strict=True)]

    @cached_property
    def _pulls(self) -> Array:
        """WZ: (nodes, channels, entries)."""
        count, units = self.channels.index.shape
        directions = np.broadcast_to(FIRST_STEP * np.eye(count)[..., None], (count, count, units))
        behind, _, ahead = self._stencils(directions)
        return (behind - ahead) / (2 * FIRST_STEP)

    def curvature(self, weights: Array, exact: bool) -> Array:
        return self.channels.collect(
            self.z, np.einsum("qcn,qn->cn", self._pulls, weights[:, self.channels.owner])
        )

    def times(self, values: Array) -> Array:
        return (self._pulls * values[..., self.channels.owner]).sum(axis=1)

    def determinant(self, covariance: Array) -> tuple[Array, list[Array]]:
        """With C the sum of c c', the third derivatives are second differences along each c."""
        channels, cross = self.channels, []
        for j, (span, _) in enumerate(channels.axes):
            cross.append(
                np.einsum("qcn,cn->qn", self._pulls[..., span], channels.at_entries(covariance, j))
            )
        # Channels that only fill a unit up repeat another, and move nothing.
        real = np.bincount(np.concatenate(channels.slots), minlength=channels.index.size) > 0
        real = real.reshape(channels.index.shape)
        own = np.where(real & real[:, None], covariance, np.eye(len(real))[..., None])
        root = np.linalg.cholesky(own.transpose(2, 0, 1)).transpose(2, 1, 0)
        behind, at, ahead = self._stencils(SECOND_STEP * root)
        return (behind - 2 * at + ahead).sum(axis=1) / (2 * SECOND_STEP**2), cross


type Conditional = OfTrials | OfZeroInflated | OfStates
