"""Choosing the paper's test for a term."""

import numpy as np

from binaryseq.basics import listing
from binaryseq.exact.arrangements import Arrangements
from binaryseq.exact.conditional import (
    Conditional,
    rank_sum_statistic,
    runs_statistic,
    score_statistic,
)
from binaryseq.inference.testing import Request
from binaryseq.series import History, Predictor, SeriesSpec, Trials
from binaryseq.weights import Cumulative, LastTrial


def exchanges(data: Predictor) -> Arrangements | str:
    """Give the arrangements that the paper's test would use, or the reason why there are none."""
    if (options := Arrangements.of(data)) is None:
        return "a term of this model rules permutation out; use score_test"
    if (
        len(options.sizes) > np.count_nonzero(data.layout.sums(data.used))
        and options.sizes.mean() < 2
    ):
        return (
            "the exact test permutes trials that have the same covariates, and here nearly all "
            "differ; use score_test, which simulates instead"
        )
    return options


def prepare(data: Predictor, term: History, request: Request) -> Conditional:
    """Choose the paper's test for these weights."""
    layout, options = data.layout, exchanges(data)
    if isinstance(options, str):
        raise ValueError(options)
    sequences = np.count_nonzero(layout.sums(data.used))
    places = np.flatnonzero(data.used)
    broken = (np.diff(places) > 1) & (np.diff(layout.owner[places]) == 0)
    plain = len(options.sizes) == sequences and not broken.any() and not data.x[~data.used].any()
    if plain and term.source is None and term.context is None:
        if _acts_like(term, LastTrial()):
            return runs_statistic(options, request)
        if sequences == 1 and request.alternative == "greater" and _acts_like(term, Cumulative()):
            return rank_sum_statistic(options, request)
    return score_statistic(options, term, request)


def _acts_like(term: History, known: LastTrial | Cumulative) -> bool:
    """Whether the history is a positive multiple of a known one, whatever the scheme's class."""
    n = term.layout.longest
    probe = np.random.default_rng(0).integers(2, size=(int(np.clip(2000 // n, 2, 40)), n)) - 0.5
    found, wanted = term.weights(n).history(probe)[:, :-1], known.history(probe)[:, :-1]
    ratio = found[0, 0] / wanted[0, 0] if n > 1 else 1.0
    return bool(ratio > 0 and np.allclose(found / ratio, wanted, rtol=1e-10, atol=1e-10))


def chosen_key(spec: SeriesSpec, key: str | None) -> str:
    """Find the scheme that the user's ``term=`` names."""
    if not spec.schemes:
        raise ValueError("with weights=None there is no dependence to test")
    if key is None and len(spec.schemes) == 1:
        (key,) = spec.schemes
    if key not in spec.schemes:
        raise ValueError(
            f"term= must name one of the schemes, {listing(spec.schemes)}; score_test tests them "
            "jointly"
        )
    if spec.schemes[key].estimated:
        raise ValueError(
            f"the exact test needs fixed weights, but {listing(spec.schemes[key].estimated)} is "
            "estimated; use score_test, which permutes the supremum over it"
        )
    return key


def chosen_term(spec: SeriesSpec, data: Trials, key: str | None) -> History:
    key = chosen_key(spec, key)
    return data.history(key, spec.schemes[key])
