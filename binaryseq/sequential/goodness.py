"""A simulation check of a sequential model: run lengths and residual autocorrelation."""

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.fitting import totals
from binaryseq.inference.testing import (
    Fitted,
    GoodnessOfFit,
    NullDistribution,
    Request,
    first_among,
    from_tails,
    simulated_rows,
    tails,
)
from binaryseq.likelihood.latent import Batch
from binaryseq.series import Layout

RUN_CLASSES = {"1": 1, "2": 2, "3": 3, "4-5": 4, "6-9": 6, "10+": 10}


def run_counts(x: Array, layout: Layout) -> Array:
    """Count the runs of each length class. A missing response ends a run."""
    opens = np.ones(x.shape, dtype=bool)
    opens[:, 1:] = x[:, 1:] != x[:, :-1]
    opens[:, layout.starts] = True
    first = np.flatnonzero(opens)
    lengths, real = np.diff(first, append=x.size), x.ravel()[first] != 0
    kind = np.searchsorted(list(RUN_CLASSES.values()), lengths[real], side="right") - 1
    cells = first[real] // x.shape[1] * len(RUN_CLASSES) + kind
    return np.bincount(cells, minlength=len(x) * len(RUN_CLASSES)).reshape(len(x), -1)


def autocorrelations(residuals: Array, layout: Layout, lags: int) -> Array:
    """Correlate residuals within sequences at lags 1 to `lags`."""
    pairs = [(slice(lag, None), slice(-lag)) for lag in range(1, lags + 1)]
    owner = layout.owner
    sums = [(residuals[:, a] * residuals[:, b]) @ (owner[a] == owner[b]) for a, b in pairs]
    return np.column_stack(sums) / np.maximum((residuals**2).sum(axis=1, keepdims=True), 1e-6)


def _distances(seen: Array, simulated: Array) -> tuple[Array, int]:
    """Give Mahalanobis's distance of each row from their mean, and its degrees of freedom."""
    # The observed data help to set the scale, so that they are ranked like any simulation.
    everything = np.vstack([seen, simulated])
    axes, sizes, _ = np.linalg.svd(everything - everything.mean(axis=0), full_matrices=False)
    return (axes[:, sizes > 1e-8] ** 2).sum(axis=1) * len(everything), int((sizes > 1e-8).sum())


def check(likelihood: Batch, fitted: Fitted, lags: int, request: Request) -> GoodnessOfFit:
    layout, alpha, start = likelihood.predictor.layout, request.alpha, fitted.fit.params
    if layout.longest < 2:
        raise ValueError("goodness of fit needs a sequence of two or more trials")
    lags, truth, null = min(lags, layout.longest - 1), fitted.point, fitted.setting.maintained

    def features(batch: Batch, params: Array) -> Array:
        residuals = batch.residuals(params)
        if residuals.shape[1] > layout.total:  # a trial after a missed one has one for each state
            trials = batch.latent.trial_of_columns(layout)
            residuals = totals(residuals.T, trials).T * batch.predictor.used
        return np.hstack([run_counts(batch.x, layout), autocorrelations(residuals, layout, lags)])

    def task(items: range, rng: np.random.Generator) -> Array:
        batch = likelihood.resample(truth, len(items), rng)
        return features(batch, batch.maximize(null, start[0]).params) if batch.size else seen[:0]

    def tail(rows: Array) -> float:
        return first_among(_distances(seen, rows)[0])

    seen = features(likelihood, start)
    simulated = simulated_rows(task, likelihood.cost, tail, request)
    everything, (distances, df) = np.vstack([seen, simulated]), _distances(seen, simulated)

    # A value outside these two order statistics is one whose p-value rejects.
    ranked = np.sort(np.vstack([simulated, np.full((2, seen.shape[1]), [[-np.inf], [np.inf]])]), 0)
    beyond = int(alpha / 2 * len(everything) + 1e-9)
    sides = (tails(seen[:, [j]], simulated[:, [j]], False) for j in range(seen.shape[1]))
    names = [f"runs of {name}" for name in RUN_CLASSES]
    names += [f"autocorrelation {lag}" for lag in range(1, lags + 1)]
    table = pd.DataFrame({"observed": seen[0], "expected": everything.mean(axis=0)}, names)
    table["lower"], table["upper"] = ranked[beyond], ranked[-1 - beyond]
    table["pvalue"] = [from_tails(*pair, "two-sided")[0] for pair in sides]
    value = float(distances[0])
    return GoodnessOfFit(
        name="Goodness of fit",
        null="the fitted model explains the run lengths and leaves no autocorrelation",
        statistic=value,
        pvalue=first_among(distances),
        df=df,
        alpha=alpha,
        method="resample",
        source=f"{len(simulated):,} simulations, each refitted",
        notes=("The statistic is the Mahalanobis distance of the table from its simulated mean.",),
        table=table,
        c_hat=value / max(float(distances.mean()), 1e-12),
        _distribution=lambda: NullDistribution("distance", value, distances[1:]),
    )
