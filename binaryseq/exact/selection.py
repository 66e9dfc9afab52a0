"""Choosing the paper's test for a term, and running it on all sequences or on each."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from binaryseq.basics import check_option, entropy, listing, progress_bar
from binaryseq.exact.arrangements import Arrangements
from binaryseq.exact.conditional import (
    Conditional,
    rank_sum_statistic,
    runs_statistic,
    score_statistic,
)
from binaryseq.inference.testing import FLOOR, HypothesisTest, Request, rejects, resamples_for
from binaryseq.series import History, Layout, Predictor, SeriesSpec, Trials
from binaryseq.weights import Binder, Cumulative, LastTrial

Adjustment: TypeAlias = Literal["holm", "bh", "fdr_bh", None]


def prepare(data: Predictor, term: History, request: Request) -> Conditional:
    """Choose the paper's test for these weights."""
    layout, options = data.layout, Arrangements.of(data)
    if options is None:
        raise ValueError("a term of this model rules permutation out; use score_test")
    sequences = np.count_nonzero(layout.sums(data.used))
    if len(options.sizes) > sequences and options.sizes.mean() < 2:
        raise ValueError(
            "the exact test permutes trials that have the same covariates, and here nearly all "
            "differ; use score_test, which simulates instead"
        )
    places = np.flatnonzero(data.used)
    broken = (np.diff(places) > 1) & (np.diff(layout.owner[places]) == 0)
    plain = len(options.sizes) == sequences and not broken.any() and not data.x[~data.used].any()
    if plain and term.source is None:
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


def chosen_term(spec: SeriesSpec, data: Trials, key: str | None) -> History:
    """Find the scheme that the user's ``term=`` names."""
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
    return History(Binder(spec.schemes[key]), data.layout, data.sources.get(key))


def _resolved(data: Predictor, term: History, request: Request, least: float) -> HypothesisTest:
    """Test, with more and fresh permutations while too few hide a p-value as small as `least`."""
    needed = resamples_for(least) + 1
    while True:
        test = prepare(data, term, request).outcome(data.x, request)
        count = request.n_resamples + 1
        if test.method != "resample" or count >= needed or test.pvalue * count > 5 * FLOOR:
            return test
        seed = np.random.SeedSequence(entropy(request.rng))
        request = replace(request, n_resamples=min(10 * count, needed) - 1, rng=seed)


def sequence_tests(
    data: Trials, predictor: Predictor, term: History, adjust: Adjustment, request: Request
) -> pd.DataFrame:
    """Run the exact test on each sequence alone."""
    from statsmodels.stats.multitest import multipletests

    check_option("adjust", adjust, Adjustment)
    rows = []
    seeds = np.random.SeedSequence(entropy(request.rng)).spawn(len(data.labels))
    least = request.alpha / (1 if adjust is None else len(seeds))
    with progress_bar("Testing", len(seeds), " sequences") as bar:
        for place, seed in zip(data.places, seeds, strict=True):
            span = slice(data.layout.starts[place], data.layout.starts[place] + data.lengths[place])
            layout = Layout(data.lengths[[place]])
            one = predictor.select(span, layout)
            counts = int(one.used.sum()), int((one.x[one.used] > 0).sum())
            if counts[0]:
                test = _resolved(one, term.select(span, layout), replace(request, rng=seed), least)
                rows.append((*counts, test.name, test.method, test.statistic, test.pvalue))
            else:
                rows.append((*counts, "no trials", "", np.nan, np.nan))
            bar.update()
    table = pd.DataFrame(rows, data.labels, ["n", "ones", "test", "method", "statistic", "pvalue"])
    adjusted = table["pvalue"].to_numpy(copy=True)
    if adjust is not None:
        tested = ~np.isnan(adjusted)
        method = "holm" if adjust == "holm" else "fdr_bh"
        adjusted[tested] = multipletests(adjusted[tested], method=method)[1]
    return table.assign(pvalue_adjusted=adjusted, reject=rejects(adjusted, request.alpha))
