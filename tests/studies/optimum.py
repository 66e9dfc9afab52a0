"""Do the fits find the global maximum of sparse data? A many-start optimiser checks.

The likelihoods here are written apart from the library's.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, special

from occupancy import InferenceWarning, Occupancy, TwoSampleOccupancy
from tests.studies.common import SLOW, USUAL, Case


def _loglike(psi, p, n, k, s, d):
    none = special.xlogy(n - s, 1 - psi + psi * (1 - p) ** k)
    return (
        special.xlogy(s, psi) + special.xlogy(d, p) + special.xlogy(k * s - d, 1 - p) + none
    ).sum(axis=-1)


def _two_sample_maximum(totals, equal, rng):
    """Run EM from 60 starts, and finish the best with L-BFGS-B."""
    n, k, s, d = totals
    psi, p = (
        rng.uniform(0.01, 0.999, (60, 1 if equal else 2)),
        rng.uniform(0.1, 0.999, (60, 2)) ** 2,
    )
    for _ in range(60):
        missed = psi * (1 - p) ** k
        occupied = s + (n - s) * missed / (1 - psi + missed + 1e-300)
        psi = occupied.sum(axis=1, keepdims=True) / n.sum() if equal else occupied / n
        p = np.minimum(d / (k * occupied), 1.0)
    best = np.argmax(_loglike(psi, p, *totals))
    start = np.clip(np.r_[psi[best], p[best]], 1e-9, 1 - 1e-12)
    found = optimize.minimize(
        lambda x: -_loglike(x[:-2], x[-2:], *totals),
        start,
        method="L-BFGS-B",
        bounds=[(1e-9, 1 - 1e-12)] * len(start),
        options={"ftol": 1e-13},
    )
    return -found.fun


def two_sample_shortfalls(count, seed=0):
    """Give, for each data set, how far the unrestricted and restricted fits fall short."""
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        n, k = rng.integers(3, 80, 2), rng.integers(2, 9, 2)
        psi, p = rng.uniform(0.15, 1, 2) ** 2, rng.uniform(0.15, 0.95, 2) ** 2
        counts = [rng.binomial(k[j] * (rng.random(n[j]) < psi[j]), p[j]) for j in (0, 1)]
        s, d = np.array([np.count_nonzero(c) for c in counts]), np.array([c.sum() for c in counts])
        if s.all():
            results = TwoSampleOccupancy.from_totals(n, k, s, d).fit()
            ours = results.llf, results.llf - results.lr_test(method="asymptotic").statistic / 2
            found.append(
                [_two_sample_maximum((n, k, s, d), equal, rng) - ours[equal] for equal in (0, 1)]
            )
    return np.array(found)


def _regression_maximum(y, x, z, rng, starts):
    seen = y.any(axis=1)

    def objective(params):
        by_site, by_visit = x @ params[: x.shape[1]], z @ params[x.shape[1] :]
        present = special.log_expit(by_site) + special.log_expit((2 * y - 1) * by_visit).sum(axis=1)
        value = np.where(seen, present, np.logaddexp(present, special.log_expit(-by_site)))
        w = np.exp(present - value)
        by_p = np.einsum("ij,ijk->k", w[:, None] * (y - special.expit(by_visit)), z)
        return -value.sum(), -np.r_[(w - special.expit(by_site)) @ x, by_p]

    points = rng.normal(size=(starts, x.shape[1] + z.shape[2])) * rng.choice(
        [1.0, 3.0], (starts, 1)
    )
    options = {"ftol": 1e-13, "gtol": 1e-8, "maxiter": 300}
    return -min(
        optimize.minimize(objective, point, jac=True, method="L-BFGS-B", options=options).fun
        for point in points
    )


def regression_shortfalls(count, seed=0, starts=25):
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        n, k = int(rng.integers(15, 70)), int(rng.integers(2, 6))
        sites = {"a": rng.normal(size=n), "g": rng.integers(2, size=n), "c": rng.normal(size=n)}
        psi_terms = [["a"], ["g"], ["a", "g"], ["a", "c"]][rng.integers(4)]
        p_terms = [[], ["v"], ["g"], ["a", "v"]][rng.integers(4)]
        frame = pd.DataFrame({name: values.repeat(k) for name, values in sites.items()})
        frame["site"], frame["v"] = np.arange(n).repeat(k), rng.normal(size=n * k)
        x = np.column_stack([np.ones(n), *(sites[name] for name in psi_terms)])
        z = np.column_stack([np.ones(n * k), frame[p_terms]]).reshape(n, k, -1)
        occupied = rng.random(n) < special.expit(x @ rng.normal(size=x.shape[1]))
        y = occupied[:, None] * (
            rng.random((n, k)) < special.expit(z @ rng.normal(0, 0.7, z.shape[2]) - 1)
        )
        if y.any():
            formulas = (f"~ {' + '.join(['1', *terms])}" for terms in (psi_terms, p_terms))
            model = Occupancy(
                f"y {next(formulas)}", frame.assign(y=y.ravel()), next(formulas), site="site"
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", InferenceWarning)
                llf = model.fit().llf
            found.append(_regression_maximum(y * 1.0, x, z, rng, starts) - llf)
    return np.array(found)


def case(name, study, datasets):
    def examine(rng):
        return {"shortfall": lambda: study(1, rng).max() > 1e-6}

    return Case("Search", name, examine, datasets)


CASES = [
    case("Regressions", partial(regression_shortfalls, starts=12), SLOW),
    case("Two samples, with and without the restriction", two_sample_shortfalls, USUAL),
]
