"""MacKenzie and Bailey's goodness of fit, by parametric bootstrap."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.inference.constraints import Constraint
from binaryseq.inference.options import Array, Seed
from binaryseq.inference.outcome import GoodnessOfFit, NullDistribution
from binaryseq.inference.reference import bootstrap, replicate, tails
from binaryseq.inference.statistics import Comparison
from binaryseq.inference.tester import Tester
from occupancy.regression.likelihood import Detections, SiteStructure, fixed_weights

# With more occasions nearly every history is unique, and they are pooled by their detections.
LONGEST = 8
LEAST_EXPECTED = 5


class _Histories:
    """Every history, coded in binary, within cohorts of sites that have the same visits."""

    def __init__(self, structure: SiteStructure) -> None:
        layout = structure.layout
        self.bits = 2 ** (np.arange(layout.total) - layout.starts[layout.owner]) * structure.used
        self.masks, self.cohort = np.unique(layout.sums(self.bits).astype(int), return_inverse=True)
        self.codes, self.length = np.arange(2**layout.longest), layout.longest
        self.possible = (self.codes & ~self.masks[:, None] == 0) & (self.masks[:, None] > 0)

    def labels(self) -> list[str]:
        return [
            "".join(str(code >> j & 1) if mask >> j & 1 else "-" for j in range(self.length))
            for mask, row in zip(self.masks, self.possible, strict=True)
            for code in self.codes[row]
        ]

    def counts(self, likelihood: Detections, params: Array) -> tuple[Array, Array]:
        structure, layout = likelihood.structure, likelihood.structure.layout
        x = np.where(structure.used, (self.codes[:, None] & self.bits > 0) - 0.5, structure.x)
        design = Detections(structure, x).design[: None if structure.history.terms else 1]
        y, member = (x > 0) & structure.used, np.eye(len(self.masks))[self.cohort]
        cells = self.cohort * len(self.codes) + layout.sums(likelihood.y * self.bits).astype(int)
        observed, expected = [], []
        for point, psi, cell in zip(
            params, special.expit(likelihood.site_logits(params)), cells, strict=True
        ):
            eta = point[: design.shape[1]] @ design + structure.offset
            chances = psi * np.exp(layout.sums(y * eta - np.logaddexp(0.0, eta)))
            chances[0] += 1 - psi
            expected.append((chances @ member).T[self.possible])
            observed.append(np.bincount(cell, minlength=self.possible.size)[self.possible.ravel()])
        return np.array(observed), np.array(expected)


class _Totals:
    """Classes of the number of detections at a site, merged until each expects enough sites."""

    def __init__(self, likelihood: Detections, params: Array) -> None:
        self.most = likelihood.structure.layout.longest
        self.edges = np.arange(self.most + 1)
        expected, edges, held = self.counts(likelihood, params)[1][0], [0, 1], 0.0
        for count in range(1, self.most):
            held += expected[count]
            if held >= LEAST_EXPECTED and expected[count + 1 :].sum() >= LEAST_EXPECTED:
                edges, held = [*edges, count + 1], 0.0
        self.edges = np.array(edges)

    def labels(self) -> list[str]:
        ends = zip(self.edges, [*self.edges[1:] - 1, self.most], strict=True)
        return [
            f"{low} detections" if low == high else f"{low}-{high} detections" for low, high in ends
        ]

    def _tally(self, likelihood: Detections, x: Array) -> Array:
        structure = likelihood.structure
        totals = structure.layout.sums((x > 0) & structure.used)[:, structure.units]
        kind = (
            np.searchsorted(self.edges, totals, side="right")
            - 1
            + len(self.edges) * np.arange(len(x))[:, None]
        )
        return np.bincount(kind.ravel(), minlength=len(x) * len(self.edges)).reshape(len(x), -1)

    def counts(self, likelihood: Detections, params: Array) -> tuple[Array, Array]:
        structure, observed = likelihood.structure, self._tally(likelihood, likelihood.x)
        if structure.history.terms:  # no recursion serves every scheme
            count = int(np.clip(100_000 // likelihood.cost, 20, 200))
            draws = (
                likelihood.simulate(point, count, np.random.default_rng(0)) for point in params
            )
            return observed, np.array([self._tally(likelihood, x).mean(axis=0) for x in draws])
        p = special.expit(
            params[:, : len(structure.covariates)] @ structure.covariates + structure.offset
        )
        layout, top = structure.layout, int(self.edges[-1])
        chances = np.zeros((top, len(layout.lengths), len(params)))
        chances[0], p = 1.0, np.ascontiguousarray(p.T)
        for j in range(layout.longest):  # add a visit at the sites that have one
            first = np.searchsorted(layout.lengths, j, side="right")
            live = chances[: j + 2, first:]
            moved = live * p[layout.starts[first:] + j]
            live -= moved
            live[1:] += moved[:-1]
        psi = special.expit(likelihood.site_logits(params)).T[structure.units]
        expected = (chances[:, structure.units] * psi).sum(axis=1)
        expected[0] += (1 - psi).sum(axis=0)
        below = np.add.reduceat(expected, self.edges[:-1]).T
        return observed, np.column_stack([below, len(psi) - below.sum(axis=1)])


def _pearson(cells: _Histories | _Totals, batch: Comparison) -> Array:
    parts = (cells.counts(*fit) for fit in fixed_weights(batch))
    return np.concatenate([((o - e) ** 2 / np.maximum(e, 1e-9)).sum(axis=1) for o, e in parts])[
        :, None
    ]


def check(
    tester: Tester, alpha: float, n_resamples: int, rng: Seed, n_jobs: int | None
) -> GoodnessOfFit:
    observed = tester.comparison(Constraint.none(tester.model.nparams))
    likelihood, params = next(fixed_weights(observed))
    short = likelihood.structure.layout.longest <= LONGEST
    cells = _Histories(likelihood.structure) if short else _Totals(likelihood, params)
    reference = bootstrap(observed.likelihood, observed.restricted.params[0], n_resamples)
    seen, null = (
        _pearson(cells, observed),
        replicate(observed, reference, partial(_pearson, cells), rng=rng, n_jobs=n_jobs),
    )
    value, (counts, expected) = float(seen[0, 0]), cells.counts(likelihood, params)
    pooled = (
        f"With more than {LONGEST} occasions, histories are pooled by their number of detections."
    )
    return GoodnessOfFit(
        name="MacKenzie-Bailey goodness of fit",
        null="the fitted model explains the detection histories",
        statistic=value,
        pvalue=float(tails(seen, null, False)[1][0]),
        df=counts.shape[1],
        alpha=alpha,
        method="resample",
        source=f"{len(null):,} simulations, each refitted",
        notes=() if short else (pooled,),
        table=pd.DataFrame({"observed": counts[0], "expected": expected[0]}, cells.labels()),
        c_hat=value / max(float(null.mean()), 1e-9) if len(null) else np.nan,
        _distribution=lambda: NullDistribution("Pearson's statistic", value, null[:, 0]),
    )
