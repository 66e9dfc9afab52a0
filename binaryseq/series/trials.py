"""Binary series with their covariates, validated once into flat arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.series.context import Context
from binaryseq.series.layout import Gaps, Layout, arrange, scatter
from binaryseq.series.predictor import Predictor
from binaryseq.series.terms import Covariates, History
from binaryseq.tables import column, group_codes, index_state, key_columns, rebuilt, restore_index
from binaryseq.weights import Binder, WeightScheme, reads_context


class Level(NamedTuple):
    """The groups that share some random effects, and each trial's position among them."""

    labels: pd.Index
    codes: Array


@dataclass(frozen=True, eq=False)
class Trials:
    """Sequences laid end to end. Apart from `index` and `position`, arrays are in that order."""

    index: pd.Index  # the label of each input row
    position: Array  # its place here
    lengths: Array
    labels: pd.Index  # the sequences, sorted
    sequence: Array  # for each sequence of the layout, its position in `labels`
    x: Array  # responses as +1/2 and -1/2, and 0 where missing
    known: Array  # where all covariates are present
    covariates: Array  # (k, trials), and 0 where not known
    offset: Array
    factors: Array | None = None  # likewise; they multiply the history
    # The column of each scheme with ``of=``.
    sources: dict[str, Array] = field(default_factory=dict)
    # The groupings of any random terms, outermost first, and their effects' (D, trials) factors.
    levels: tuple[Level, ...] = ()
    slopes: Array | None = None
    # Those that the schemes read, by name.
    columns: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        x: Array,
        groups: Any = None,
        order: Any = None,
        gaps: Gaps = "ignore",
        unit: str = "sequence",
    ) -> Trials:
        """Arrange centred responses, one for each row of `frame`, with no covariates yet."""
        codes, labels = np.zeros(len(frame), dtype=np.int64), pd.Index(["all"], name="sequence")
        if groups is not None:
            role = "groups" if unit == "sequence" else unit
            codes, labels = group_codes(key_columns(frame, groups, role), role)
        times = None if order is None else column(frame, order, "order")
        layout, position, sequence = arrange(codes, labels, times, gaps, unit)
        n = layout.total
        arrays = scatter(x, position, n), np.ones(n, dtype=bool), np.empty((0, n)), np.zeros(n)
        return cls(frame.index, position, layout.lengths, labels, sequence, *arrays)

    def including(
        self, covariates: Array, offset: Array, factors: Array | None, sources: dict[str, Array]
    ) -> Trials:
        """Add values given for each row, with NaN where they are missing."""
        complete = ~np.isnan(covariates).any(axis=1) & ~np.isnan(offset)
        if factors is not None:
            complete &= ~np.isnan(factors).any(axis=1)
        places: Array | slice = self.position[complete]
        if np.array_equal(self.position[complete], np.arange(len(self.x))):
            places = slice(None)  # rows that are already in order are copied much faster

        def flat(values: Array) -> Array:
            result = np.zeros((*values.shape[1:], len(self.x)), dtype=values.dtype)
            result[..., places] = (values if complete.all() else values[complete]).T
            return result

        given = {"known": complete, "covariates": covariates, "offset": offset, "factors": factors}
        arrays: dict[str, Any] = {name: flat(v) for name, v in given.items() if v is not None}
        sources = {key: scatter(v, self.position, len(self.x)) for key, v in sources.items()}
        return replace(self, sources=sources, **arrays)

    def earlier(self, k: int) -> Array:
        """Give the row that lies `k` trials before each row in its sequence, or -1."""
        rows = scatter(np.arange(len(self.position)), self.position, len(self.x), -1)
        before, first = self.position - k, self.layout.starts[self.layout.owner[self.position]]
        return np.where(before >= first, rows[np.maximum(before, 0)], -1)

    def level(self, codes: Array, labels: pd.Index) -> Level:
        """Place a code for each row. A trial that has no row is in the group of the one before."""
        flat = scatter(codes, self.position, len(self.x), -1)
        return Level(labels, flat[np.maximum.accumulate(np.arange(len(flat)) * (flat >= 0))])

    @cached_property
    def own_level(self) -> Level:
        """The sequences themselves."""
        return Level(self.labels, self.sequence[self.layout.owner])

    def given(self) -> Array:
        """Stack the covariates, offset and ``of=`` columns of the trials in the likelihood."""
        return np.vstack([self.covariates, self.offset, *self.sources.values()])[:, self.used]

    def seen(self) -> Array:
        """Count the responses before each trial in its sequence."""
        count = np.cumsum(self.x != 0) - (self.x != 0)
        return count - count[self.layout.starts][self.layout.owner]

    def only(self, sequences: Array) -> Trials:
        """Keep the sequences at these ascending places of the layout, without factors or levels."""
        layout, kept = self.layout.take(sequences)
        rows = {"index": pd.RangeIndex(layout.total), "position": np.arange(layout.total)}
        labels = {
            "labels": self.labels[self.sequence[sequences]],
            "sequence": np.arange(len(sequences)),
        }
        arrays = {n: getattr(self, n)[..., kept] for n in ("x", "known", "covariates", "offset")}
        sources = {key: values[kept] for key, values in self.sources.items()}
        arrays["columns"] = {name: values[kept] for name, values in self.columns.items()}
        return Trials(lengths=layout.lengths, sources=sources, **rows, **labels, **arrays)

    def require_neighbours(self, gaps: Gaps) -> None:
        """Refuse an order, such as weekly dates, by which every trial follows a missed one."""
        if gaps != "missing":
            return
        places = np.sort(self.position)
        steps = np.diff(places)[np.diff(self.layout.owner[places]) == 0]
        if len(steps) and steps.min() > 1:
            raise ValueError(
                "gaps='missing' counts in steps of 1, or of one day, but no two rows are closer "
                f"than {steps.min():,}, so each would follow a missed one. Give order= the number "
                "of the trial or week, or use gaps='ignore'"
            )

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.lengths)

    @cached_property
    def used(self) -> Array:
        """Which trials are in the likelihood."""
        return self.known & (self.x != 0)

    @cached_property
    def sequences(self) -> int:
        """How many have a trial in the likelihood."""
        return int(np.count_nonzero(self.layout.sums(self.used)))

    @cached_property
    def row_codes(self) -> Array:
        """The sequence of each input row, as a position in `labels`."""
        return self.sequence[self.layout.owner[self.position]]

    @cached_property
    def places(self) -> Array:
        """The place in the layout of each of `labels`: the inverse of `sequence`."""
        return np.argsort(self.sequence)

    def by_row(self, x: Array) -> Array:
        """Turn centred responses into 0, 1 and NaN, in the order of the input rows."""
        return np.where(x == 0, np.nan, x + 0.5)[..., self.position]

    def fingerprint(self) -> list[Array]:
        """Identify the rows in the likelihood by label and response, in whatever order."""
        used = self.used[self.position]
        labels = pd.util.hash_pandas_object(self.index[used], index=False).to_numpy()
        return [np.sort(labels + (self.x[self.position][used] > 0))]

    @property
    def constant(self) -> bool:
        values = self.x[self.used]
        return bool(values.min() == values.max())

    @cached_property
    def context(self) -> Context:
        return Context(self.layout, self.columns)

    def history(self, key: str, scheme: WeightScheme) -> History:
        """Give the term of one scheme, before any `factors`."""
        context = self.context if reads_context(scheme) else None
        return History(Binder(scheme), self.layout, self.sources.get(key), context=context)

    def predictor(self, schemes: Mapping[str, WeightScheme]) -> Predictor:
        factors = np.ones((1, 1)) if self.factors is None else self.factors
        histories = (replace(self.history(*pair), factors=factors) for pair in schemes.items())
        terms = Covariates(self.covariates, self.offset), *histories
        return Predictor(self.layout, terms, self.x, self.used)

    def exog(self, predictor: Predictor) -> Array:
        """Give the regressors in the order of the input rows."""
        if predictor.estimated:
            raise ValueError("the history columns depend on parameters that are to be estimated")
        return np.where(self.known, predictor.regressors(), np.nan).T[self.position]

    def state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__}
        plain["levels"] = [(index_state(labels), codes) for labels, codes in self.levels]
        return plain | {"index": index_state(self.index), "labels": index_state(self.labels)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Trials:
        indexes = {name: restore_index(state[name]) for name in ("index", "labels")}
        levels = tuple(Level(restore_index(i), codes) for i, codes in state.get("levels", ()))
        return rebuilt(cls, state, levels=levels, **indexes)
