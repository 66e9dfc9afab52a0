"""The regression again, with a p for each site, clumped detections or false positives."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.likelihood.latent import TRIALS
from binaryseq.series import Gaps, RandomTerm, Trials, scatter
from binaryseq.tables import Bar, Design, Formula
from binaryseq.weights import LastTrial
from occupancy.detection import read_past
from occupancy.regression.core.inputs import Data, as_plain
from occupancy.regression.core.parts import RegressionParts
from occupancy.regression.core.random import Groups, Terms


def of_sites(text: str, values: dict[str, Any], sites: int) -> Formula:
    """Read a formula of our own, of columns with a value for each site."""
    return Formula(text, pd.DataFrame(values, range(sites)), {}, response=False)


def stacked(parts: RegressionParts, layers: Array) -> RegressionParts:
    """Take each sequence as a site, with a psi for its season or species.

    That takes up any random terms of the sites.
    """
    spec, data = parts.spec, parts.data
    formula = of_sites("C(season)", {"season": layers}, len(layers))
    design, matrix, offset = Design.learn(formula, data.used)
    terms = Terms({TRIALS: spec.terms.by_block.get(TRIALS, ())})
    groups = [own for own in data.groups if own.block == TRIALS]
    links, nobs = ("logit", spec.links[1]), int(data.used.sum())
    plain = as_plain(spec, occupancy=design, nobs=nobs, links=links, terms=terms)
    return RegressionParts(plain, Data(data.visits, matrix, offset, data.times, groups))


def in_time_order(parts: RegressionParts) -> RegressionParts:
    """Lay the visits out by their times, with any that a regular survey skipped as missed."""
    data, series, old = parts.data, parts.spec.detection, parts.data.visits
    if series.schemes or data.times is None or series.gaps == "missing":
        return parts
    times, site, rows = data.times[old.position], old.row_codes, old.position
    order = np.lexsort((times, site))
    steps = np.diff(times[order])[np.diff(site[order]) == 0]
    if not (len(steps) and (steps > 0).all()):
        return RegressionParts(parts.spec, replace(data, times=None))
    regular = (steps % 1 == 0).all() and np.median(steps) == 1 and 1 < steps.mean() <= 3
    gaps: Gaps = "missing" if regular else "ignore"
    visits = Trials.of(pd.DataFrame(index=range(len(rows))), old.x[rows], site, times, gaps)
    offset = np.where(old.known, old.offset, np.nan)[rows]
    visits = visits.including(old.covariates.T[rows], offset, None, {})
    visits = replace(visits, index=old.index, labels=old.labels)
    spec = replace(parts.spec, detection=series.fitting(visits, gaps=gaps))
    return RegressionParts(
        spec, replace(data, visits=visits, times=scatter(times, visits.position, len(visits.x)))
    )


def two_samples(parts: RegressionParts) -> tuple[str | None, Array]:
    """Give psi's only term as a factor, and each site's level, if it has two; else None and 0."""
    design, used = parts.data.design, parts.data.used
    terms = set(parts.spec.occupancy.term_names) - {"Intercept"}
    other = (design != design[used][0]).any(axis=1) & used
    if (
        len(terms) != 1
        or not other.any()
        or np.ptp(design[other], axis=0).any()
        or ":" in min(terms)
    ):
        return None, np.zeros(len(used), dtype=int)
    return min(terms) if min(terms).startswith("C(") else f"C({min(terms)})", other.astype(int)


def widened(parts: RegressionParts, allowing: Collection[str]) -> RegressionParts:
    """Allow for "heterogeneity" or "clumping", or for "false positives". Two samples differ."""
    spec, data, (factor, sample) = parts.spec, parts.data, two_samples(parts)
    if "clumping" in allowing:
        visits, dependence = data.visits, None
        if factor:
            formula = of_sites("C(sample)", {"sample": sample}, len(sample))
            dependence, factors, _ = Design.learn(formula, data.used)
            visits = replace(visits, factors=factors.T[:, visits.own_level.codes])
        past, schemes = read_past({"b": LastTrial()}, visits, None)
        series = replace(spec.detection, schemes=schemes, dependence=dependence)
        spec, data = replace(spec, detection=series, past=past), replace(data, visits=visits)
    if "heterogeneity" in allowing:
        bar = Bar("0 + C(sample)" if factor else "1", ["site"], True)
        formula = of_sites(bar.effects, {"sample": sample}, len(sample))
        kinds, visits = np.eye(sample.max() + 1)[sample], data.visits
        term = RandomTerm.learn(bar, formula, data.used, {}).told_apart(
            kinds, np.arange(len(sample))
        )
        spec = replace(spec, terms=Terms({**spec.terms.by_block, TRIALS: [term]}))
        own = Groups(TRIALS, visits.labels, visits.row_codes, kinds[visits.row_codes])
        data = replace(data, groups=[*data.groups, own])
    if "false positives" in allowing:
        formula = of_sites("0 + C(sample)" if factor else "1", {"sample": sample}, len(sample))
        design, *rows = Design.learn(formula, data.used)
        calls = {"fp": np.column_stack(rows).T[:, data.visits.own_level.codes]}
        spec, data = replace(spec, calls={"fp": design}), replace(data, calls=calls)
    return RegressionParts(spec, data)
