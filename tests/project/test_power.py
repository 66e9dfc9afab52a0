"""Power from a fitted pilot study, against exact values and studies drawn from the world."""

import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import binaryseq
import occupancy
from binaryseq import Lags, LastTrial, Parameter, SequentialLogit, SizeLimitError, WeightScheme
from binaryseq.inference.testing import Fitted
from binaryseq.sequential.core import planned_study
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from occupancy.common import Persistence
from occupancy.regression.core import at_size
from tests.data import experiment
from tests.occupancy.surveys import survey
from tests.studies import subjects

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
KEYS = {"groups": ["subject", "session"], "order": "trial"}
PILOT = SequentialLogit("0001111000011100000111110001").fit()


class PowerLaw(WeightScheme):
    parameters: ClassVar = {"exponent": Parameter(0, 3, [0.5, 2])}

    def matrix(self, n):
        back = np.subtract.outer(np.arange(n), np.arange(n))
        return np.tril((1.0 + np.abs(back)) ** -self.exponent)


def draw(seed=0, **world):
    return survey(np.random.default_rng(seed), **world)


def agree(found, count, expected, error=0.0):
    """Whether a share of `count` is within 3.5 standard errors of a value with its own `error`."""
    return abs(found - expected) < 3.5 * np.hypot(np.sqrt(expected * (1 - expected) / count), error)


def test_one_sequence_against_the_exact_power():
    found = PILOT.power(
        params={"Intercept": 0, "b": 2.5}, trials=10, n_simulations=250, n_resamples=999
    )
    assert agree(found, 250, binaryseq.power(10, 0, 2.5))
    assert agree(found.size, 250, binaryseq.power(10, 0, 0))
    assert found.std_error == pytest.approx(np.sqrt(found * (1 - found) / 250))
    assert f"Power {found.power:.3f} (standard error {found.std_error:.3f}); size" in repr(found)
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


@pytest.mark.slow
def test_two_samples_against_the_exact_power():
    res = TwoSampleOccupancy.from_totals((27, 14), 3, (23, 10), (42, 18)).fit()
    truth = {"psi[1]": 0.8, "p[1]": 0.5, "psi[2]": 0.4, "p[2]": 0.5}
    found = res.power(params=truth, sites=30, visits=4, n_simulations=500)
    for value, psi in ((found, (0.8, 0.4)), (found.size, 0.6)):
        assert agree(value, 500, occupancy.power(psi, 0.5, 30, 4)["score_expected"])


@pytest.mark.slow
def test_paired_plots_keep_the_pilots_persistence():
    data = draw(plots=3000, years=2, psi=0.6, p=0.5, persistence=0.78, trend=0.78, visits=5)
    res = TwoSampleOccupancy.from_formula("y ~ year", data, site="plot").fit()
    truth = {"psi[0]": 0.6, "p[0]": 0.5, "psi[1]": 0.468, "p[1]": 0.5}
    found = res.power(params=truth, sites=70, n_simulations=200)
    design = (0.6, 0.468), 0.5, 70, 5
    expected = occupancy.power(*design, persistence=0.78, n_simulations=2000)["score_expected"]
    assert agree(found, 200, expected, 0.02)


@pytest.mark.parametrize(
    "world", [{"persistence": 0.9, "years": 6}, {"regions": 300, "sd_psi": 1.5}]
)
def test_persistence_reproduces_the_worlds_correlations(world):
    data = draw(plots=3000, visits=1, p=1 - 1e-9, psi=0.5, **world)
    units, psi = (
        data["region" if "regions" in world else "plot"].to_numpy(),
        np.full(len(data), 0.5),
    )
    found = Persistence.of(units, data["y"].to_numpy(), psi, np.ones(len(data)))
    drawn = found.states(units, psi, 1, np.random.default_rng(0))[0]
    real, ours = (np.corrcoef(np.reshape(y, (units.max() + 1, -1)).T) for y in (data["y"], drawn))
    for apart in (1, 4):
        assert ours.diagonal(apart).mean() == pytest.approx(real.diagonal(apart).mean(), abs=0.06)
    assert drawn.mean() == pytest.approx(0.5, abs=0.04)


def test_a_trend_over_calendar_years_turns_about_the_first():
    data = draw(plots=40, years=4, persistence=0.9)
    found = [
        Occupancy("y ~ year", data.assign(year=data["year"] + first), site=["plot", "year"])
        .fit()
        .power(params={"psi:year": -0.3}, sites=60, n_simulations=20)
        for first in (0, 2015)
    ]
    assert (found[0], found[0].size) == (found[1], found[1].size)
    assert found[0] > 0.4 > found[0].size
    assert "Within the values of plot, states hang together" in found[0].notes[1]


@pytest.mark.slow
def test_random_slopes_against_the_t_test_of_the_subjects_own():
    res = SequentialLogit.from_formula(
        "y ~ x + (1 + x | subject)", experiment(), weights=None, **KEYS
    )
    truth = {"x": 0.5, "sd(x | subject)": 0.8, "corr(Intercept, x | subject)": 0}
    found = res.fit().power("x = 0", params=truth, subjects=12, trials=60, n_simulations=40)
    expected = stats.nct.sf(stats.t.isf(0.025, 11), 11, 0.5 / np.hypot(0.8, 0.15) * np.sqrt(12))
    assert agree(found, 40, expected)


@pytest.mark.slow
def test_a_custom_scheme_with_its_own_parameter():
    res = SequentialLogit(PILOT.model.endog, weights=PowerLaw()).fit()
    options = {"trials": 80, "n_simulations": 30, "n_resamples": 39}
    found = res.power(params={"Intercept": 0, "b": 1.5, "exponent": 2}, **options)
    expected = binaryseq.power(80, 0, 1.5, PowerLaw(exponent=2), n_simulations=500)
    assert agree(found, 30, expected, 0.05)
    assert binaryseq.required_trials(0, 3, PowerLaw(exponent=2), n_simulations=100) < 80


def test_a_curve_and_its_plot():
    curve = PILOT.power(params={"b": 1}, trials=[20, 600], n_simulations=20)
    assert list(curve) == ["trials", "power", "std_error", "size", "size_std_error"]
    assert curve["power"].tolist() == [PILOT.power(params={"b": 1}, trials=20, n_simulations=20), 1]
    pyplot = pytest.importorskip("matplotlib.pyplot")
    (ax,) = curve.plot().axes
    assert ax.get_xlabel() == "trials"
    assert_allclose(np.array(ax.lines[0].get_xydata(), float), curve[["trials", "power"]])
    pyplot.close("all")


def test_the_workers_do_not_change_the_result():
    one, two = (PILOT.power(n_simulations=20, rng=1, n_jobs=jobs) for jobs in (1, 2))
    assert repr(one) == repr(two)


def test_a_planned_study_copies_the_design_in_its_proportions():
    data = experiment(8, 2, 10).eval("condition = subject % 2")
    formula = "y ~ x + condition + (1 | subject/session)"
    pilot = SequentialLogit.from_formula(
        formula, data, weights=Lags(2), start="running", **KEYS
    ).parts
    for count, length in ((4, 6), (20, 25)):
        new = planned_study(Fitted(pilot), count, length).parts
        assert (new.spec.sequences, new.spec.nobs) == (2 * count, 2 * count * (length - 2))
        assert [len(level.labels) for level in new.data.levels] == [count, 2 * count]
        assert new.data.covariates[2, new.data.used].mean() == 0.5
        assert set(new.data.covariates[1, new.data.used]) <= set(data["x"])


@pytest.mark.parametrize(
    "build",
    [
        lambda d: Occupancy("y ~ x + (1 | region)", d, "~ wind", site=["region", "plot", "year"]),
        lambda d: Occupancy("y ~ x", d, site=["plot", "year"], order="visit", weights=LastTrial()),
        lambda d: RoyleNichols("y ~ x", d, "~ wind", site=["area", "plot", "year"]),
        lambda d: DynamicOccupancy("y ~ x", d, "~ x", "~ year", site="plot", season="year"),
    ],
)
def test_twice_the_sites_have_twice_the_likelihood(build):
    model = build(draw(plots=30, years=3, regions=6).sample(frac=0.9, random_state=0))
    params, double = (
        np.linspace(0.1, 0.5, model.nparams),
        model.from_parts(at_size(model.parts, 60, None)),
    )
    assert double.loglike(params) == pytest.approx(2 * model.loglike(params), rel=1e-6)
    assert double.nobs == 2 * model.nobs
    units = [m.parts.units and m.parts.units.count for m in (model, double)]
    assert units[1] == (units[0] and 2 * units[0])
    truth = dict(zip(model.exog_names, params, strict=True))
    found = model.fit().power(
        params=truth | {model.exog_names[1]: 3.0}, sites=90, visits=6, n_simulations=2
    )
    assert found == 1


@pytest.mark.slow
def test_an_sd_of_b_leaves_the_power_that_the_world_has():
    cell, rng = subjects.Cell("equal", 12, 60, 0.5, 0.6), np.random.default_rng(0)
    real = np.mean([subjects.fits(cell, 0.5, rng)[0].score_test().reject for _ in range(120)])
    found = binaryseq.power(60, 0, 0.5, sequences=12, sigma=0.5, sigma_b=0.6, n_simulations=120)
    assert agree(found, 120, real, 0.045)
    assert binaryseq.power(60, 0, 0.5, sequences=12, sigma=0.5, n_simulations=120) > found + 0.15


def test_no_number_of_trials_makes_up_for_too_few_subjects():
    with pytest.raises(ValueError, match="above 0.37; a power of 0.8 needs at least 73 sequences"):
        binaryseq.required_trials(0, 0.2, sequences=26, sigma_b=0.6)


def test_a_pilot_that_fails_a_check_says_so():
    res = SequentialLogit.from_formula("y ~ x", experiment(12, 2, 120), **KEYS).fit()
    assert "failed its check for variation" in res.power(trials=30, n_simulations=1).notes[-1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: PILOT.power(params={"c": 1}), "params names 'c'; the parameters are"),
        (lambda: PILOT.power(params=[0, 1]), "params must be a dict"),
        (lambda: PILOT.power(params={"b": np.nan}), "b must be a finite number"),
        (lambda: PILOT.power(params={"sigma": -1}, subjects=5), "from 0 to 12"),
        (lambda: PILOT.power(trials=[10, 2.5]), "trials must be a whole number"),
        (lambda: PILOT.power(subjects=[]), "subjects must be a whole number"),
        (lambda: SequentialLogit("01010101").fit().power(), "no finite estimate of .*'b'"),
        (lambda: TwoSampleOccupancy.from_totals(9, 3, 5, 9).fit(scale=2).power(), "scale="),
        (lambda: binaryseq.power(20, 0, 1, PowerLaw()), r"PowerLaw\(\).at\(exponent=2\)"),
        (lambda: binaryseq.power(20, 0, 1, sigma_b=-1), "cannot be negative"),
        (lambda: PowerLaw(exponent=4), "exponent must be from 0 to 3"),
    ],
)
def test_bad_arguments(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_the_size_limits():
    samples = TwoSampleOccupancy.from_totals(9, 3, 5, 9).fit()
    for action in (lambda: PILOT.power(subjects=10**9), lambda: samples.power(sites=10**9)):
        with pytest.raises(SizeLimitError, match="1,000,000 rows"):
            action()
