"""Goodness of fit for both occupancy models, by parametric bootstrap."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, check_option
from binaryseq.inference.testing import (
    GoodnessOfFit,
    NullDistribution,
    Request,
    first_among,
    simulated_rows,
)
from occupancy.checks.discrepancies import Frequencies, Histories, compact, dispersion
from occupancy.detection import Detections

type Discrepancy = Literal[
    "auto", "mackenzie-bailey", "heterogeneity", "clumping", "frequencies", "combined"
]
type Fits = tuple[Detections, Array]

# MacKenzie and Bailey's statistic is the default up to this many visits a site. Past that, the
# rarest history decides it, and its c-hat means little.
LONGEST = 12
# Its work in one resample is distinct histories times visits. Past the first limit the default
# does without it, unless sites have at most SHORT visits; past the second it is refused.
SHORT, WORK, WORK_LIMIT = 8, 2_000_000, 2_000_000_000

_MEANINGS = {
    "heterogeneity": "the squared z-score of the variation in p between sites, which clumping can "
    "raise too",
    "clumping": "the squared z-score of the detections that the next visit repeats, given each "
    "site's total",
    "frequencies": "Pearson's statistic for the sites' numbers of detections",
    "combined": "the sum of these",
}


@dataclass(frozen=True, eq=False)
class Subject:
    """What is checked."""

    fitted: Fits  # the visits, and the estimates as a batch of one
    # From those visits, some resamples and a generator to such pairs, for simulated surveys.
    refitted: Callable[[Detections, range, np.random.Generator], Iterable[Fits]]
    times: Array | None  # the time of each visit, in the likelihood's order
    ordered: bool = True  # False if only each site's number of detections is known
    compact: bool = True  # whether `refitted` can simulate the visits without the missed ones
    varies: bool = False  # whether the model lets p differ between sites at random
    seasons: pd.Categorical | None = None  # that of each sequence; statistics are summed over them


def _choose(subject: Subject, wanted: Discrepancy, longest: int, work: int) -> str:
    check_option("statistic", wanted, Discrepancy)
    if not subject.ordered and wanted in ("mackenzie-bailey", "clumping"):
        raise ValueError(f"{wanted!r} needs the result of each visit, and there are only counts")
    if subject.varies and wanted == "heterogeneity":
        raise ValueError("this model fits the heterogeneity, so that statistic cannot check it")
    if wanted == "auto":
        usable = longest <= SHORT or (longest <= LONGEST and work <= WORK)
        return (
            "mackenzie-bailey" if usable and subject.ordered and work <= WORK_LIMIT else "combined"
        )
    if wanted == "mackenzie-bailey" and work > WORK_LIMIT:
        raise SizeLimitError(
            f"MacKenzie and Bailey's statistic is limited to {WORK_LIMIT:,} distinct histories "
            f"times visits, and there are {work:,}; use statistic='combined'"
        )
    return wanted


def goodness_of_fit(subject: Subject, wanted: Discrepancy, request: Request) -> GoodnessOfFit:
    (likelihood, params), times, seasons = subject.fitted, subject.times, subject.seasons
    if not likelihood.y.any():
        raise ValueError("there are no detections, and so no fit to check")
    by_row = times is None and np.ptp(likelihood.predictor.layout.lengths) > 0
    if subject.compact:
        likelihood, times, sequences = compact(likelihood, times)
        seasons = None if seasons is None else seasons[sequences]
    histories = Histories(likelihood.predictor, times, seasons)
    most = np.bincount(histories.cohort[histories.distinct(likelihood.x[0])[0]]).max()
    name = _choose(subject, wanted, histories.longest, int(most) * len(histories.visits))
    whole = name == "mackenzie-bailey"
    cells = histories if whole else Frequencies(likelihood, params, seasons)

    def measure(batch: Detections, fits: Array) -> Array:
        excess = np.subtract(*histories.repeats(batch.y))
        return np.column_stack(
            [dispersion(batch, fits).sum(axis=1), excess, cells.pearson(batch, fits)]
        )

    def task(items: range, rng: np.random.Generator) -> Array:
        refits = subject.refitted(likelihood, items, rng)
        return np.vstack([seen[:0], *(measure(*fits) for fits in refits)])

    def tail(rows: Array) -> float:
        return first_among(scored(rows)[name])

    def scored(simulated: Array) -> dict[str, Array]:
        # The observed data come first. They help to set the scale, and so rank like any other.
        values = np.vstack([seen, simulated])
        centred = values[:, :2] - values[:, :2].mean(axis=0)
        squares = (centred**2 / np.maximum((centred**2).mean(axis=0), 1e-6)).T
        found = {} if subject.varies else {"heterogeneity": squares[0]}
        found |= {"clumping": squares[1]} if subject.ordered else {}
        found[name if whole else "frequencies"] = values[:, 2]
        return found if whole else found | {"combined": np.sum(list(found.values()), axis=0)}

    seen = measure(likelihood, params)
    simulated = simulated_rows(task, likelihood.cost, tail, request)
    found = scored(simulated)
    columns = ["statistic", "pvalue", "c_hat"]
    statistics = pd.DataFrame(map(_verdict, found.values()), list(found), columns)

    notes = [f"{kind.capitalize()}: {_MEANINGS[kind]}." for kind in found if kind in _MEANINGS]
    if wanted == "auto" and subject.ordered and not whole:
        notes.append(
            f"Sites have up to {histories.longest} visits, too many here for MacKenzie and "
            "Bailey's statistic; statistic='mackenzie-bailey' gives it anyway."
        )
    if seasons is not None:
        notes.append("Each season or species has its own table, and the statistic is their sum.")
    if whole and by_row:
        notes.append("Occasions are each site's rows in turn; if some are absent, give order=.")
    table, (value, pvalue, c_hat) = cells.table(likelihood, params), statistics.loc[name].tolist()
    return GoodnessOfFit(
        name="MacKenzie-Bailey goodness of fit" if whole else f"Goodness of fit ({name} statistic)",
        null="the fitted model explains the detection histories",
        statistic=value,
        pvalue=pvalue,
        df=len(table),
        alpha=request.alpha,
        method="resample",
        source=f"{len(simulated):,} simulations, each refitted",
        notes=tuple(notes),
        table=table,
        c_hat=c_hat,
        statistics=statistics,
        _distribution=lambda: NullDistribution(f"{name} statistic", value, found[name][1:]),
    )


def _verdict(values: Array) -> list[float]:
    """Give the first value, its p-value among the others, and its ratio to their mean."""
    mean = values[1:].mean() if len(values) > 1 else 0.0
    return [values[0], first_among(values), values[0] / mean if mean > 1e-6 else np.nan]
