"""Covariates that are not independent of the earlier responses.

Resampling holds the covariates fixed, which is wrong for one that follows from the responses, as
a staircase's stimulus does. A covariate that is the history itself leaves nothing for b.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from binaryseq.basics import Array, listing
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.series.spec import SeriesSpec
from binaryseq.series.terms import History
from binaryseq.series.trials import Trials
from binaryseq.weights import span_of

# A covariate is adaptive if its next LEADS values explain this share of the responses' residual
# variance, with a p-value below this, on the evidence of at least so many trials. Several leads
# find staircases that are interleaved.
LEADS, LEAST_SHARE, LARGEST_PVALUE, LEAST_TRIALS = 4, 0.02, 1e-4, 8
# The most trials that either check looks at, evenly spaced.
SAMPLE = 5000


def adaptive_covariate(spec: SeriesSpec, trials: Trials) -> str:
    """Name a covariate that follows from the earlier responses, or give "" if there is none.

    The test is Sims's (1972): given the present covariates, future ones should not predict a
    response. Each sequence is centred, and so is each position if many sequences share it.
    """
    for design in filter(None, (spec.design, spec.dependence)):
        for name, (source, _) in design.lagged.items():
            if source == spec.response:
                return name
    layout, used = trials.layout, trials.used
    count, position = layout.sums(used), layout.trial_number
    varies = np.abs(layout.sums(trials.x * used)) < count / 2
    rows = _sample(used & varies[layout.owner])
    sharing = np.bincount(position, used)

    def centred(values: Array) -> Array:
        values = (values - (layout.sums(values * used) / np.maximum(count, 1))[layout.owner]) * used
        means = np.bincount(position, values) / np.maximum(sharing, 1) * (sharing >= MIN_UNITS)
        return (values - means[position]) * used

    columns = ((name, centred(v), np.abs(v).max()) for name, v in _candidates(spec, trials))
    moving = [(name, values) for name, values, size in columns if np.ptp(values) > 1e-9 * size]
    if not moving or len(rows) <= LEADS:
        return ""
    # Powers of the linear fit allow for the bend of the psychometric curve.
    y, given = centred(trials.x)[rows], [*map(centred, trials.covariates)]
    fit = np.linalg.lstsq(np.transpose(given)[rows], y, rcond=None)[0] @ trials.covariates
    given += [centred((fit - fit[used].mean()) ** power) for power in (2, 3, 4)]
    present = _basis(np.column_stack([v[rows] for v in (*given, *(v for _, v in moving))]))
    y -= present @ (y @ present)
    df = len(rows) * (1 - varies.sum() / count[varies].sum()) - present.shape[1] - LEADS
    later = np.minimum(rows[:, None] + np.arange(1, LEADS + 1), layout.total - 1)
    within = (layout.owner[later] == layout.owner[rows, None]) & (later > rows[:, None])
    for name, values in moving:
        leads = _basis(values[later] * within, present)
        products = y * (leads @ (y @ leads))
        share = products.sum() / max(y @ y, 1e-9)
        pvalue = special.betainc(df / 2, LEADS / 2, max(1 - share, 0.0))  # that of the F test
        # A few coincidences between rare values can fit exactly too.
        spread_out = products.sum() ** 2 > LEAST_TRIALS * (products @ products)
        if share >= LEAST_SHARE and pvalue < LARGEST_PVALUE and spread_out:
            return name
    return ""


def _candidates(spec: SeriesSpec, trials: Trials) -> Iterator[tuple[str, Array]]:
    """Give the columns to check. The next value of a ``lag()`` is a present one, so it is not."""
    for design, names, matrix in (
        (spec.design, spec.covariates, trials.covariates),
        (spec.dependence, spec.dependence.names if spec.dependence else [], trials.factors),
    ):
        lagged = [design.uses(name) for name in design.lagged] if design else []
        for j, name in enumerate(names):
            if matrix is not None and not any(columns[j] for columns in lagged):
                yield name, matrix[j]
    yield "the offset", trials.offset
    for key, values in trials.sources.items():
        yield str(spec.schemes[key].of), values


def refuse_repeated_history(spec: SeriesSpec, trials: Trials) -> None:
    """Refuse covariates that equal a history wherever it is complete, as ``lag(y)`` does."""
    if len(spec.covariates) <= spec.constant:
        return
    predictor, missed = spec.predictor(trials), np.cumsum(np.r_[0, trials.x == 0])
    trial = np.arange(len(trials.x))
    histories = (term for term in predictor.terms if isinstance(term, History))
    for (key, scheme), term in zip(spec.schemes.items(), histories, strict=True):
        if not (span := span_of(scheme)):
            continue
        complete = trial - span >= trials.layout.starts[trials.layout.owner]
        rows = _sample(
            trials.used & complete & (missed[:-1] == missed[np.maximum(trial - span, 0)])
        )
        columns, covariates = (
            term.columns(trials.x[None])[0][:, rows].T,
            trials.covariates[:, rows].T,
        )
        if len(rows) < 2 * covariates.shape[1] + 20:  # so few may agree by chance
            continue
        if lost := _spanned(columns, covariates):
            fewer = (np.delete(covariates, j, axis=1) for j in range(len(spec.covariates)))
            names = np.array(spec.covariates)[[_spanned(columns, part) < lost for part in fewer]]
            varied = f" times terms of {spec.dependence.formula!r}" if spec.dependence else ""
            raise ValueError(
                f"{listing(names) or 'a covariate'} repeats the history of {key}, {scheme!r}"
                f"{varied}, on every trial that has one, so the two cannot both be estimated. "
                "Leave one out: the covariate, or the history with weights=None"
            )


def _spanned(columns: Array, covariates: Array) -> int:
    """Count the directions in which some columns vary, and which the covariates hold too."""
    constant = np.ones((len(columns), 1))
    own = _basis(columns, _basis(constant))
    return int(own.shape[1] - _basis(own, _basis(np.c_[constant, covariates])).shape[1])


def _sample(wanted: Array) -> Array:
    rows = np.flatnonzero(wanted)
    return rows[:: len(rows) // SAMPLE + 1]


def _basis(columns: Array, beside: Array | None = None) -> Array:
    """Give an orthonormal basis of what some columns add to an orthonormal one."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    if beside is not None:
        columns = columns - beside @ (beside.T @ columns)
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > 1e-7]
