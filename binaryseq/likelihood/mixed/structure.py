"""Where each random effect lies in u, and which of them meet in the likelihood."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from binaryseq.basics import Array, SizeLimitError
from binaryseq.likelihood.latent import Latent
from binaryseq.likelihood.mixed.conditional import Axis, Channels, ranked
from binaryseq.likelihood.mixed.precision import Sparsity
from binaryseq.likelihood.mixed.sums import Sums
from binaryseq.likelihood.mixed.terms import Effects, on_columns
from binaryseq.series import Layout
from binaryseq.tables import constant_within

# The most entries of the dense parts of the precision, and of all the units' own curvatures.
DENSE_LIMIT, CURVATURE_LIMIT = 30_000_000, 250_000_000
# And of the curvatures of a quadrature's groups.
GROUP_LIMIT = 30_000_000


def connected(owners: Sequence[Array], codes: Sequence[Array], levels: Sequence[int]) -> Array:
    """Number the components of some units, which are joined by the groups that they share.

    Each term has the unit and the group of each of its entries, and the level of its grouping.
    """
    units, counts = max(part.max() for part in owners) + 1, dict[int, int]()
    for level, own in zip(levels, codes, strict=True):
        counts[level] = max(counts.get(level, 0), own.max() + 1)
    *firsts, size = accumulate(counts.values(), initial=units)
    first = dict(zip(counts, firsts, strict=True))
    groups = np.concatenate([own + first[level] for level, own in zip(levels, codes, strict=True)])
    edges = np.ones(len(groups), dtype=bool), (np.concatenate(owners), groups)
    return connected_components(sparse.coo_array(edges, (size, size)), directed=False)[1][:units]


class Structure:
    """The layout of Laplace's approximation for some `terms`, which depends on the design alone.

    `unit_component` numbers the base's units. `groups` are theirs in an inner quadrature, if any.
    """

    def __init__(
        self,
        base: Latent,
        layout: Layout,
        terms: Sequence[Effects],
        unit_component: Array,
        groups: Array | None,
        drift: bool,
    ) -> None:
        self.terms, self.layout, self.drift = on_columns(terms, base, layout), layout, drift
        self.unit_component, self.groups = unit_component, groups
        self.owners = owners = base.unit_of_entries(layout)
        ends = list(accumulate(map(len, owners.values())))
        self.spans = {
            n: slice(end - len(owners[n]), end) for n, end in zip(owners, ends, strict=True)
        }
        self.component = unit_component[np.concatenate(list(owners.values()))]
        self.length, self._channels = ends[-1], dict[int, Channels]()
        self._place()

    def _group_components(self, level: int) -> Array:
        """Give the component of each group of a level."""
        own = [term for term in self.terms if term.level == level]
        found = np.zeros(max(term.count for term in own), dtype=np.int64)
        for term in own:
            found[term.codes] = self.component[self.spans[term.predictor]]
        return found

    def _separate(self, level: int) -> bool:
        """Whether no two groups of a level meet in one unit, or in one group of the quadrature."""
        for term in (term for term in self.terms if term.level == level):
            units = self.owners[term.predictor]
            if len(
                constant_within(term.codes, units if self.groups is None else self.groups[units])[1]
            ):
                return False
        return True

    def _place(self) -> None:
        """Put the largest level that can be eliminated first, and the others by component."""
        axes = {t.level: sum(o.axes for o in self.terms if o.level == t.level) for t in self.terms}
        components = {level: self._group_components(level) for level in axes}
        sizes = {
            level: len(components[level]) * axes[level] for level in axes if self._separate(level)
        }
        leading = (
            self.terms[-1].level if self.drift else max(sizes, key=sizes.__getitem__, default=None)
        )
        count, block = int(self.unit_component.max()) + 1, 1 if leading is None else axes[leading]
        own = np.zeros(0, dtype=np.int64) if leading is None else components[leading].repeat(block)
        filled, firsts = np.zeros(count, dtype=np.int64), {}
        for level in (level for level in axes if level != leading):
            rank = ranked(components[level], np.arange(len(components[level])))[0]
            firsts[level] = filled[components[level]] + rank * axes[level]
            filled += np.bincount(components[level], minlength=count) * axes[level]
        width = int(filled.max())
        if width * (len(own) + count * width) > DENSE_LIMIT:
            raise SizeLimitError(
                f"beside the {len(own):,} effects of the largest grouping, up to {width:,} others "
                f"are linked by the data; the limit is {DENSE_LIMIT:,} for that number times all "
                "the effects"
            )
        self.sparsity = Sparsity(own, block, count, width)
        firsts = {level: len(own) + components[level] * width + v for level, v in firsts.items()}
        firsts |= {} if leading is None else {leading: np.arange(0, len(own), block)}
        # For each term, the (groups, axes) elements of u.
        self.places, taken = list[Array](), dict.fromkeys(axes, 0)
        for term in self.terms:
            self.places.append(
                firsts[term.level][:, None] + taken[term.level] + np.arange(term.axes)
            )
            taken[term.level] += term.axes

    def channels(self, others: int) -> Channels:
        """Give those of a base that has so many parameters outside its predictors."""
        if others not in self._channels:
            pairs = zip(self.terms, self.places, strict=True)
            axes = [
                Axis(self.spans[t.predictor], i) for t, own in pairs for i in own[t.codes].T.copy()
            ]
            each = np.tile(np.arange(len(self.unit_component)), others)
            found = Channels(axes, np.concatenate([*self.owners.values(), each]), self.length)
            if found.index.size * len(found.index) > CURVATURE_LIMIT:
                raise SizeLimitError(
                    f"up to {len(found.index):,} random effects meet in each of {found.units:,} "
                    f"trials or sites; the limit is {CURVATURE_LIMIT:,} for the second number "
                    "times the square of the first"
                )
            self._channels[others] = found
        return self._channels[others]

    @cached_property
    def index(self) -> Array:
        """`Channels.index`."""
        return self.channels(0).index

    @cached_property
    def positions(self) -> Array:
        """Where each pair of channels lies in the precision, for `Channels.of_runs`."""
        return self._positions(self.channels(0).of_runs)

    def _positions(self, index: Array) -> Array:
        return np.array(
            [self.sparsity.position(*np.broadcast_arrays(row, index)) for row in index], order="C"
        )

    @cached_property
    def _group_channels(self) -> tuple[Array, Array, Array]:
        """The group of each channel of each unit, and those `ranked` within the groups."""
        assert self.groups is not None
        groups = np.broadcast_to(self.groups, self.index.shape).ravel()
        return groups, *ranked(groups, self.index.ravel())

    @property
    def affordable(self) -> bool:
        """Whether few enough effects meet in the groups of the quadrature."""
        table = self._group_channels[2]
        return table.size * len(table) <= GROUP_LIMIT

    @cached_property
    def in_groups(self) -> tuple[Array, Sums, Array]:
        """The channels of the quadrature's groups, as (groups, channels).

        These are each unit's channels' place among them, the sums by that, and where
        each pair lies in the precision.
        """
        groups, rank, table = self._group_channels
        slots = groups * len(table) + rank
        positions = self._positions(table).transpose(2, 0, 1).copy()
        return slots.reshape(self.index.shape), Sums(slots, table.size), positions

    @cached_property
    def by_group_component(self) -> Sums:
        """The sums by component of the quadrature's groups, or without one of the units."""
        own = self.unit_component
        return Sums(own if self.groups is None else constant_within(own, self.groups)[0])

    @cached_property
    def by_group(self) -> list[Sums]:
        """For each axis, the sums of its entries by group of the quadrature."""
        assert self.groups is not None
        sums = {name: Sums(self.groups[units]) for name, units in self.owners.items()}
        return [sums[term.predictor] for term in self.terms for _ in range(term.axes)]

    @cached_property
    def by_component(self) -> dict[str, Sums]:
        """For each predictor, the sums of its entries by component."""
        return {name: Sums(self.component[span]) for name, span in self.spans.items()}
