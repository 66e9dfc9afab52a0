"""Each sequence, or each subject's sequences, fitted and tested alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from statsmodels.stats.multitest import multipletests

from binaryseq.basics import CHUNK, Array, check_option, entropy, listing, run
from binaryseq.exact import chosen_key, exchanges
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    FLOOR,
    Coefficients,
    Fitted,
    HypothesisTest,
    Procedure,
    Request,
    Tested,
    rejects,
    resamples_for,
)
from binaryseq.sequential.core import (
    RoughPolicy,
    SequentialParts,
    SequentialPolicy,
    UnitSlopes,
    estimable,
)
from binaryseq.tables import constant_within, group_codes, key_columns, members_of

type Adjustment = Literal["holm", "bh", "fdr_bh", None]

_TESTS = ["test", "method", "statistic", "pvalue"]
_ESTIMATES = ["estimate", "ci_lower", "ci_upper"]


def _pools(parts: SequentialParts, by: Any) -> tuple[Array, pd.Index]:
    """Give each sequence of the layout its pool, and the pools' labels."""
    data = parts.data
    if by is None:
        return data.sequence, data.labels
    keys = data.labels.to_frame(index=False).iloc[data.row_codes].set_axis(data.index)
    frame = parts.table(data.index)
    frame = pd.concat([frame, keys.drop(columns=frame.columns, errors="ignore")], axis=1)
    codes, labels = group_codes(key_columns(frame, by, "by"), "by")
    pools, split = constant_within(codes, data.row_codes)
    if len(split):
        raise ValueError(
            f"by= must pool whole sequences, but {listing(labels.names)} varies within "
            f"{listing(data.labels[split])}; add it to groups=, or use dependence="
        )
    return pools[data.sequence], labels


def _alone(parts: SequentialParts, sequences: Array) -> SequentialParts:
    """Give the model of some sequences, with one b for each scheme and no random terms."""
    data = parts.data.only(sequences)
    random = data.sequences > 1 and bool(parts.spec.effects)
    varying = parts.spec.blocks["dependence"].names if parts.spec.dependence else ()
    drift = tuple(name for name in parts.spec.drift if name not in varying)
    spec = parts.spec.fitting(
        data, dependence=None, terms=(), unit_slopes=UnitSlopes(), random=random, drift=drift
    )
    if not estimable(spec.start_terms, data.sequences):
        spec = replace(spec, start_terms=())
    alone = SequentialParts(spec, data)
    alone.adaptive = parts.adaptive  # one short staircase may not show it
    return alone


def _resolved(
    test: Callable[[Request], HypothesisTest], request: Request, least: float
) -> HypothesisTest:
    """Test, with more and fresh resamples while too few hide a p-value as small as `least`."""
    needed = resamples_for(least) + 1
    while True:
        found, count = test(request), request.n_resamples + 1
        if found.method != "resample" or count >= needed or found.pvalue * count > 5 * FLOOR:
            return found
        seed = np.random.SeedSequence(entropy(request.rng))
        request = replace(request, n_resamples=min(10 * count, needed) - 1, rng=seed)


def _row(
    parts: SequentialParts, key: str, request: Request, least: float, estimates: bool
) -> list[Any]:
    data, spec = parts.data, parts.spec
    counts = [spec.nobs, int((data.x[data.used] > 0).sum())]
    if not spec.nobs:
        return [*counts, "no trials", ""]
    contrast = 1.0 * (np.array(parts.names) == key)
    procedure = Procedure(SequentialPolicy(parts), Fitted(parts))
    test: Callable[[Request], HypothesisTest] = partial(parts.exact_test, key)
    if spec.drift or parts.adaptive or isinstance(exchanges(parts.predictor), str):
        test = partial(procedure.test, Constraint.single(contrast))
        request = (
            replace(request, n_resamples=min(request.n_resamples, 199)) if spec.wide else request
        )
    found = _resolved(test, request, least)
    row = [*counts, found.name, found.method, found.statistic, found.pvalue]
    if not estimates or parts.undefined(parts.default_null()) or parts.scaling.collinear @ contrast:
        return row
    fitted, alpha = procedure.fitted, request.alpha
    tested = Tested(0.0, found.pvalue) if request.alternative == "two-sided" else None
    source = Coefficients(RoughPolicy(parts), fitted)
    *ends, _ = source.inverted(contrast, alpha, Request(alpha=alpha), tested)
    return [*row, fitted.coefficient(contrast)[0], *ends]


def by_sequence(
    parts: SequentialParts,
    term: str | None,
    by: Any,
    adjust: Adjustment,
    estimates: bool,
    request: Request,
) -> pd.DataFrame:
    check_option("adjust", adjust, Adjustment)
    key, (pools, labels) = chosen_key(parts.spec, term), _pools(parts, by)
    members = members_of(pools)
    least = request.alpha / (1 if adjust is None else len(labels))

    def task(items: range, rng: np.random.Generator) -> list[Any]:
        own = replace(request, rng=rng, n_jobs=None)
        return _row(_alone(parts, members[items[0]]), key, own, least, estimates)

    names = ["n", "ones", *_TESTS, *_ESTIMATES * estimates]
    rows = run(task, len(labels), CHUNK, request.rng, request.n_jobs, "Testing")
    table = pd.DataFrame([row + [np.nan] * (len(names) - len(row)) for row in rows], labels, names)
    adjusted = table["pvalue"].to_numpy(copy=True)
    if adjust is not None and (tested := ~np.isnan(adjusted)).any():
        method = "holm" if adjust == "holm" else "fdr_bh"
        adjusted[tested] = multipletests(adjusted[tested], method=method)[1]
    table.insert(2 + len(_TESTS), "pvalue_adjusted", adjusted)
    table.insert(3 + len(_TESTS), "reject", rejects(adjusted, request.alpha))
    return table
