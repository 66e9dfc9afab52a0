"""Drawing responses from a predictor, in time order, since each may feed the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.series.layout import Layout, Rectangle
from binaryseq.series.predictor import Predictor
from binaryseq.series.terms import Feedback, History


@dataclass(frozen=True, eq=False)
class Process:
    """A predictor with fixed weights, its coefficients, and what random effects add to it."""

    predictor: Predictor
    coefs: Array
    shift: Array | float = 0.0  # (size, trials), like the `slopes` of the terms at these places
    slopes: Mapping[int, Array] = field(default_factory=dict)
    site_shifts: Mapping[str, Array | float] = field(default_factory=dict)  # by block

    @cached_property
    def orientation(self) -> float:
        """The sign given to all noise, so that swapping 0 and 1 mirrors every resample."""
        return float(np.sign(self.predictor.x[np.argmax(self.predictor.used)]))

    @cached_property
    def feedback(self) -> list[Feedback | None]:
        """That of each term."""
        return [term.feedback(self.coefs[where]) for term, where, _ in self.predictor.places]

    def departing(self, departures: Array) -> Process:
        """Add (width, trials) departures to the coefficients."""
        terms, coefs, shift = [], self.coefs.copy(), self.shift
        for term, where, _ in self.predictor.places:
            if isinstance(term, History) and term.source is None and term.width:
                # The first column takes each trial's whole slope.
                factors = np.zeros_like(departures[where])
                factors[0] = ((coefs[where, None] + departures[where]) * term.factors).sum(axis=0)
                term, coefs[where] = replace(term, factors=factors), 1.0
            else:
                shift = shift + (departures[where] * term.columns(self.predictor.x[None])[0]).sum(0)
            terms.append(term)
        return Process(replace(self.predictor, terms=tuple(terms)), coefs, shift)

    def cuts(self, size: int, rng: np.random.Generator) -> Array:
        """Draw what the feedback must exceed for a 1. An infinite value forces the response."""
        x, used = self.predictor.x, self.predictor.used
        noise = self.predictor.link.noise((size, len(x)), rng)
        noise *= self.orientation
        rest = self.predictor.offset + self.shift
        for (term, where, _), follows in zip(self.predictor.places, self.feedback, strict=True):
            rest = rest if follows else rest + self.coefs[where] @ term.columns(x[None])[0]
        cut = self.predictor.link.predictor(noise) - rest
        cut[:, ~used] = np.where(x[~used] > 0, -np.inf, np.inf)
        return cut

    def respond(self, cut: Array, layout: Layout | None = None) -> Array:
        """Make centred responses. Those of a longer `layout` are all present."""
        present = self.predictor.x != 0 if layout is None else np.ones(layout.total, dtype=bool)
        own = ((j, part) for j, part in enumerate(self.feedback) if part)
        feedback = [Feedback(part.history, part.slope + self.slopes.get(j, 0.0)) for j, part in own]
        feedback = [part for part in feedback if part.slope.any()]
        if not feedback:
            return ((cut < 0) - 0.5) * present
        if any(part.history.context for part in feedback):
            return _iterated(feedback, cut, present)
        x = np.empty(cut.shape)
        for part in (layout or self.predictor.layout).rectangles:
            part.of(x)[:] = _generate(part, feedback, cut, present)
        return x

    def varied(self, size: int, rng: np.random.Generator) -> Array:
        """Draw responses given that they are not constant.

        That equals discarding constant draws, but works where nearly all are. First comes the
        trial that breaks the opening run, then the rest as usual.
        """
        predictor, sides = self.predictor, self.orientation * np.array([1.0, -1.0])
        runs = predictor.design(np.where(predictor.used, sides[:, None] / 2, predictor.x))
        places = np.flatnonzero(predictor.used)
        eta, y = (self.coefs @ runs + predictor.offset)[:, places], (sides[:, None] + 1) / 2
        keep, leave = (predictor.link.trials(eta, response)[0] for response in (y, 1 - y))
        chances = np.cumsum(keep, axis=1)[:, :-1] + leave[:, 1:]
        drawn = rng.choice(chances.size, size, p=special.softmax(chances.ravel()))
        side, last = np.divmod(drawn, chances.shape[1])
        beyond = np.arange(len(places)) - last[:, None]
        forced = np.where(beyond == 1, np.inf, -np.inf) * sides[side, None]
        cut = self.cuts(size, rng)
        cut[:, places] = np.where(beyond <= 1, forced, cut[:, places])
        return self.respond(cut)


def _iterated(own: list[Feedback], cut: Array, present: Array) -> Array:
    """Answer all trials at once from the last pass's histories, until no response changes.

    Histories look only back, so each pass settles at least one more trial of every sequence, and
    the end is what trial-by-trial simulation gives. A change soon dies out, so few passes are made.
    """
    x, live = ((cut < 0) - 0.5) * present, np.arange(len(cut))
    while len(live):
        last = x[live]
        slopes = (slope[live] if slope.ndim == 2 else slope for _, slope in own)
        effect = sum(b * part.history.lagged(last) for b, part in zip(slopes, own, strict=True))
        x[live] = new = ((effect > cut[live]) - 0.5) * present
        live = live[(new != last).any(axis=1)]
    return x


def _generate(part: Rectangle, own: list[Feedback], cut: Array, present: Array) -> Array:
    size, n = len(cut), part.length

    def by_time(values: Array) -> Array:
        """Arrange (trials,) values as (time, 1) if all sequences agree, else as the responses."""
        if values.ndim == 2:  # each data set has its own
            return part.of(values).reshape(-1, n).T
        table = part.of(values).T
        return table[:, :1] if (table == table[:, :1]).all() else np.tile(table, size)

    cuts = np.ascontiguousarray(part.of(cut).reshape(-1, n).T)
    mask = None if part.of(present).all() else by_time(present)
    slopes = [
        by_time(np.broadcast_to(slope, (*slope.shape[:-1], len(present)))) for _, slope in own
    ]
    steps = [history.weights(n).step for history, _ in own]
    x = np.zeros(cuts.shape)
    sums = [np.zeros(cuts.shape[1]) for _ in own]
    for i in range(n):
        effect = slopes[0][i] * sums[0]
        for j in range(1, len(own)):
            effect += slopes[j][i] * sums[j]
        np.subtract(effect > cuts[i], 0.5, out=x[i])
        if mask is not None:
            x[i] *= mask[i]
        sums = [step(x, i, previous) for step, previous in zip(steps, sums, strict=True)]
    return x.T.reshape(size, -1, n)
