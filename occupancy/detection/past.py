"""What ``start="running"`` assumes of the visits that nobody made: earlier ones, and missed ones.

The likelihood sums over the results of the last few such visits, which are a site's *state*.
Older ones are filled in from the state. That is exact for a scheme that looks back no further.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from binaryseq.basics import Array, listing
from binaryseq.likelihood.latent import state_responses
from binaryseq.series import History, Trials
from binaryseq.weights import (
    FORGOTTEN,
    REACH,
    SPAN,
    Binder,
    Bound,
    Kernel,
    WeightFunction,
    WeightMatrix,
    WeightScheme,
    at_typical,
    columns_of,
    span_of,
)

type Start = Literal["running", "fresh", None]

# Unseen visits in the state, for a scheme whose memory ends, fades, or is still to be estimated.
DEPTH = {"ends": 4, "fades": 3, "estimated": 2}
# For a fading memory, how fast older visits turn from the state's rate to the survey's.
FADING = 0.85


@dataclass(frozen=True)
class Past:
    """How each scheme's history is continued back from a site's first visit."""

    depth: int  # unseen visits in the state
    spans: list[int | None]  # how far back each looks: 0 if it fades, and None if it starts afresh
    levels: list[float]  # the usual value of the column whose history it takes
    clocks: dict[str, float] = field(default_factory=dict)  # see `Context.clocks`

    @property
    def lead(self) -> int:
        """The earlier visits that are written out before each site's own."""
        return max([self.depth, *(span for span in self.spans if span)])

    @property
    def results(self) -> Array:
        """(states, depth): the centred result that each bit of a state stands for."""
        return state_responses(self.depth)

    def earlier(self, level: float) -> Array:
        """Fill in REACH visits before the first, for a fading memory, oldest first."""
        share = FADING ** np.arange(REACH - self.depth, 0, -1)
        older = level + share * (self.results.mean(axis=1, keepdims=True) - level)
        return np.hstack([older, self.results])


def read_past(
    schemes: dict[str, WeightScheme], visits: Trials, start: Start
) -> tuple[Past | None, dict[str, WeightScheme]]:
    """Give the past of a running process, if there is to be one, and the schemes to use."""
    if start == "fresh" or not schemes:
        return None, schemes
    steady = {key: _as_kernel(scheme, visits.layout.longest) for key, scheme in schemes.items()}
    spans = {key: _span(scheme, visits) for key, scheme in steady.items()}
    own = [key for key in schemes if key not in visits.sources]
    if restless := [schemes[key] for key in own if spans[key] is None]:
        if start is None:
            return None, schemes
        raise ValueError(
            f"start='running' needs weights that forget the distant past and are the same at every "
            f"visit, and {listing(restless)} has no steady state; use start='fresh'"
        )
    made, owner = np.flatnonzero(visits.x), visits.layout.owner[visits.x != 0]
    if own and (made - made[np.searchsorted(owner, owner)]).max() < 2:
        raise ValueError(
            "with two visits a site, clumped detections cannot be told from low occupancy, so "
            "weights= needs three or more; start='fresh' fits them by assuming that the first "
            "visit lies halfway between a hit and a miss"
        )
    depth = max([1, *(_depth(steady[key], spans[key]) for key in own)])
    levels = [_level(visits, key) for key in schemes]
    return Past(depth, list(spans.values()), levels, visits.context.clocks), steady


def _span(scheme: WeightScheme, visits: Trials) -> int | None:
    """A scheme that reads columns is followed for SPAN visits, if the older half counts little."""
    if not columns_of(scheme):
        return span_of(scheme)
    context = visits.context.extended_back(SPAN, visits.context.clocks)
    layout, number = context.layout, context.layout.trial_number
    probe = np.array([number < SPAN, (number >= SPAN // 2) & (number < SPAN)]) / 2
    history = History(Binder(at_typical(scheme)), layout, context=context).lagged(probe)
    whole, recent = history[:, layout.starts + SPAN]
    return SPAN if np.abs(whole - recent).sum() <= FORGOTTEN * np.abs(whole).sum() else None


def _depth(scheme: WeightScheme, span: int | None) -> int:
    if span and not columns_of(scheme):
        return min(span, DEPTH["ends"])
    return DEPTH["estimated" if scheme.estimated else "fades"]


def _level(visits: Trials, key: str) -> float:
    if key in visits.sources:
        return float(visits.sources[key][visits.used].mean())
    # The rate at occupied sites, leaving out the one detection by which each is known to be so.
    made, seen = (visits.layout.sums(visits.used & part) for part in (True, visits.x > 0))
    return float((seen - 1)[seen > 0].sum() / max((made - 1)[seen > 0].sum(), 1) - 0.5)


def _as_kernel(scheme: WeightScheme, n: int) -> WeightScheme:
    """Restate given weights by lag, if that is all they depend on, to reach before visit 1."""
    if not isinstance(scheme, WeightMatrix | WeightFunction) or scheme.same is not None:
        return scheme
    if isinstance(scheme, WeightFunction):
        with suppress(ValueError, LookupError):  # written for the length of these data alone
            scheme.function(REACH - 1, 0)
            n = max(n, REACH)
    history, probe = Bound(scheme, n).history, np.random.default_rng(0).normal(size=(2, n))
    weights = history(np.eye(1, n))[0]
    if not weights.any():
        return scheme
    kernel = Kernel(np.trim_zeros(weights, "b"), of=scheme.of)
    # Weights that are still strong at the last lag, as cumulative ones are, may never end.
    ends = abs(weights[-1]) < np.abs(weights).max() / 2
    return kernel if ends and np.allclose(kernel.history(probe), history(probe)) else scheme
