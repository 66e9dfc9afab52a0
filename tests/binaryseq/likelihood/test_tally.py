"""Batches that work out each distinct history once, or many decays at once, give the same sums."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose

from binaryseq import Exponential, Lags, LastTrial, Parameter, SequentialLogit, WeightScheme
from binaryseq.likelihood.latent import SeriesLikelihood
from binaryseq.weights import expansion
from occupancy import Occupancy, RoyleNichols
from tests.data import trials
from tests.occupancy.surveys import survey


class Hyperbolic(WeightScheme):
    parameters: ClassVar = {"power": Parameter(2, 4, [2, 3]), "shift": Parameter(1, 2, [1, 2])}

    def matrix(self, n):
        back = np.subtract.outer(np.arange(n), np.arange(n))
        return np.tri(n) * (self.shift / (np.abs(back) + self.shift)) ** self.power


def visits():
    """Each column is the same at most sites, and differs at a few in its own way."""
    data = survey(np.random.default_rng(0), 300, visits=4, p=0.3)
    plot, visit = data["plot"], data["visit"]
    data["rain"] = np.where(visit == plot % 2, 1.0, 0.0)
    data["bait"] = np.where((plot % 7 == 0) & (visit == 1), 1.0, 0.0)
    data["hours"] = np.where(plot % 11 == 0, 0.5, 0.0)
    data.loc[(plot % 13 == 0) & (visit == 2), "y"] = np.nan
    data.loc[(plot % 26 == 0) & (visit == 2), "rain"] = 1.0  # only at a missed visit
    data.loc[(plot % 17 == 0) & (visit == 1), "rain"] = np.nan  # its result still has an effect
    return data[(plot % 5 > 0) | (visit < 3)]


def regression(formula="y ~ 1", detection="~ 1", **options):
    return Occupancy(formula, visits(), detection, site="plot", order="visit", **options)


MODELS = {
    "plain": lambda: regression("y ~ area", "~ rain + offset(hours)"),
    "offset of psi": lambda: regression("y ~ offset(hours)"),
    "running": lambda: regression(detection="~ rain", weights=Lags(2)),
    "fresh": lambda: regression(weights=LastTrial(), start="fresh", dependence="~ area"),
    "source": lambda: regression(weights={"b": LastTrial(), "c": Exponential(0.5, of="bait")}),
    "decay": lambda: regression("y ~ area", weights=Exponential()),
    "two decays": lambda: regression(weights={"b": Exponential(), "c": Exponential(of="bait")}),
    "custom": lambda: regression(weights=Hyperbolic(), dependence="~ area"),
    "cameras": lambda: regression(detection="~ (0 + C(area) | plot)", weights=LastTrial()),
    "abundance": lambda: RoyleNichols("y ~ area", visits(), "~ rain", site="plot"),
    "panel": lambda: SequentialLogit.from_formula(
        "y ~ condition", trials(200, 4), groups="subject"
    ),
}


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_tally_has_the_sums_of_its_data_sets_taken_one_by_one(name, monkeypatch):
    rng, likelihood = np.random.default_rng(0), MODELS[name]().parts.likelihood
    lower, upper = likelihood.parameters.bounds
    points = rng.uniform(
        np.maximum(lower, 0.2), np.clip(upper, 0, lower.clip(0) + 0.8), (9, len(lower))
    )
    batch, rows = likelihood.like(likelihood.simulate(points[0], 6, rng)), rng.integers(6, size=9)
    assert batch._tally.cost < batch.cost
    found, heights, pooled = batch.evaluate(points, rows), batch.heights(points[:6]), batch.pooled()
    assert pooled.size == 1
    total = pooled.evaluate(points[:1], np.zeros(1, dtype=int))

    monkeypatch.setattr(SeriesLikelihood, "_tallied", lambda self, rows: None)

    def one_by_one(params, rows):
        each = (batch.evaluate(p[None], r[None]) for p, r in zip(params, rows, strict=True))
        return [np.concatenate(part) for part in zip(*each, strict=True)]

    # The length of a quadrature rule is chosen for all that is integrated at once.
    tolerance = 1e-4 if name in ("cameras", "panel", "abundance") else 1e-9
    close = {"rtol": tolerance / 100, "atol": tolerance}
    for ours, theirs in zip(found, one_by_one(points, rows), strict=True):
        assert_allclose(ours, theirs, **close)
    assert_allclose(heights, one_by_one(points[:6], np.arange(6))[0], **close)
    for ours, theirs in zip(total, one_by_one(points[[0] * 6], np.arange(6)), strict=True):
        assert_allclose(ours[0], theirs.sum(axis=0), **close)


@pytest.mark.parametrize(
    ("formula", "detection"), [("y ~ x", "~ 1"), ("y ~ 1", "~ wind"), ("y ~ (1 | pair)", "~ 1")]
)
def test_sites_that_all_differ_or_share_a_group_are_not_tallied(formula, detection):
    data = visits().eval("pair = plot // 2")
    assert Occupancy(formula, data, detection, site="plot").parts.likelihood._tally is None


def test_many_decays_at_once_give_their_polynomials():
    x, decays = np.random.default_rng(0).normal(size=(4, 2, 37)), np.array([0.0, 0.3, 0.99, 1.0])
    found = expansion(Exponential(), decays[:, None], x)
    for row, series, trial in np.ndindex(x.shape):
        history = np.polynomial.Polynomial(x[row, series, trial::-1])
        wanted = [history.deriv(order)(decays[row]) for order in range(3)]
        assert_allclose(found[:, row, series, trial], wanted, atol=1e-9)
