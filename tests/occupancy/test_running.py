"""Detections that were under way before the survey, and during missed visits."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import Cumulative, Exponential, Lag, LastTrial, Streak, WeightMatrix, Window
from occupancy import Occupancy, to_long
from tests.data import public, survey
from tests.studies import starts


def build(data, weights, detection="~ 1", **options):
    return Occupancy(
        "y ~ 1", data, detection, site="site", order="visit", weights=weights, **options
    )


def steady_chain(weights, depth, a, b):
    """Give the chance of a hit after each run of `depth` results, and the runs' steady chances."""
    runs = list(itertools.product([0, 1], repeat=depth))
    hit = {run: expit(a + b * weights.history(np.array(run) - 0.5)[-1]) for run in runs}
    moves = [
        [(new[:-1] == old[1:]) * (hit[old] if new[-1] else 1 - hit[old]) for new in runs]
        for old in runs
    ]
    return hit, dict(zip(runs, np.linalg.matrix_power(np.array(moves), 500)[0], strict=True))


def chance(history, hit, steady):
    """Sum over every past, and every result of the missed visits."""
    total, options = 0.0, ([0, 1] if mark == "-" else [int(mark)] for mark in history)
    for past, results in itertools.product(steady, itertools.product(*options)):
        whole = past + results
        steps = [hit[whole[i : i + len(past)]] for i in range(len(results))]
        total += steady[past] * np.where(results, steps, 1 - np.array(steps)).prod()
    return total


HISTORIES = ["1101000", "0-10-11", "--001-0", "0000000", "00-0-0-", "1-----1", "0110"]
SHORT = [(LastTrial(), 1), (Lag(2), 2), (Streak(2), 2), (Window(3), 3), (Streak(4), 4)]


@pytest.mark.parametrize(("weights", "depth"), SHORT, ids=repr)
def test_a_short_memory_is_exact(weights, depth):
    model, params = build(to_long({"h": HISTORIES}, history="h"), weights), [0.4, -0.6, 1.3]
    hit, steady = steady_chain(weights, depth, *params[1:])
    occupied = expit(0.4) * np.array([chance(history, hit, steady) for history in HISTORIES])
    whole = occupied + expit(-0.4) * np.array(["1" not in history for history in HISTORIES])
    assert_allclose(model.loglikeobs(params), np.log(whole))
    assert_allclose(model.predict(params, which="conditional"), occupied / whole)
    assert_allclose(model.predict(params, which="p"), chance("1", hit, steady))


@pytest.mark.parametrize(("weights", "depth"), SHORT[::3], ids=repr)
def test_simulations_follow_the_same_chain(weights, depth):
    data = to_long({"h": ["1-01", "0-00", "1-11", "0-10", "0-11", "1-10", "0-00"]}, history="h")
    res = build(data, weights).fit(constraints="psi:Intercept = 2, p:Intercept = -1, p:b = 2")
    draws = res.simulate(4000, rng=0).to_numpy().T.reshape(-1, 4)[:, [0, 2, 3]]
    hit, steady = steady_chain(weights, depth, -1, 2)
    for first, third, fourth in list(itertools.product([0, 1], repeat=3))[1:]:
        expected = expit(2) * chance(f"{first}-{third}{fourth}", hit, steady)
        found = (draws == (first, third, fourth)).all(axis=1).mean()
        assert found == pytest.approx(expected, abs=4 * np.sqrt(expected / len(draws)))


@pytest.fixture(scope="module")
def patchy():
    data = survey(40, 7, b=1).assign(cue=lambda d: d.index % 3 == 0)
    data.loc[np.random.default_rng(0).random(280) < 0.2, ["y", "wind"]] = np.nan
    return data.drop([3, 4, 20])


MIXED = {"a": Lag(2), "e": Exponential(), "c": Exponential(of="cue"), "k": Cumulative(of="cue")}


@pytest.mark.parametrize("weights", [Lag(6), Exponential(0.6), Exponential(), MIXED], ids=repr)
def test_derivatives(patchy, weights):
    model = build(patchy, weights, "~ wind", gaps="missing")
    point = 0.3 + 0.2 * np.cos(np.arange(model.nparams))
    assert_allclose(
        model.score(point), approx_fprime(point, model.loglike, centered=True), atol=1e-6
    )
    assert_allclose(
        model.hessian(point), approx_fprime(point, model.score, centered=True), atol=1e-6
    )


@pytest.mark.parametrize(
    ("world", "missed"), [("LastTrial()", 0), ("LastTrial()", 0.2), ("Exponential(0.5)", 0.2)]
)
@pytest.mark.slow
def test_a_steady_process_gives_the_true_occupancy_and_rate(world, missed):
    data, rate = starts.survey(world, 14, missed, 6000, np.random.default_rng(0))
    running, fresh = (build(data, starts.WORLDS[world][0], start=s).fit() for s in (None, "fresh"))
    for which, truth in (("psi", starts.PSI), ("p", rate)):
        found = running.get_prediction(which=which).summary_frame().iloc[0]
        assert found["predicted"] == pytest.approx(truth, abs=3 * found["se"])
    assert fresh.predict().iloc[0] < starts.PSI - 0.08


def test_a_rare_cue_does_not_start_halfway():
    rng = np.random.default_rng(0)
    cue = rng.random((6000, 8)) < 0.05
    y = (rng.random((6000, 7)) < expit(-2.5 + 4 * cue[:, :-1])) & (rng.random((6000, 1)) < 0.6)
    data = to_long(1 * y).assign(cue=cue[:, 1:].ravel())
    found = build(data, LastTrial(of="cue")).fit().get_prediction().summary_frame().iloc[0]
    assert found["predicted"] == pytest.approx(0.6, abs=3 * found["se"])


def test_every_way_of_writing_a_scheme_starts_alike(patchy):
    expected = build(patchy, Window(2)).fit()
    for weights in (lambda i, j: i - j < 2, WeightMatrix(np.tri(7) - np.tri(7, k=-2))):
        res = pickle.loads(pickle.dumps(build(patchy, weights).fit()))
        assert_allclose(res.fit().params, expected.params, atol=1e-7)
        assert_allclose(res.predict(patchy, which="p"), expected.predict(which="p"), atol=1e-7)


def test_without_dependence_the_start_makes_no_difference(patchy):
    plain, res = build(patchy, None, "~ wind").fit(), build(patchy, Window(2), "~ wind").fit()
    assert res.fit("p:b = 0").llf == pytest.approx(plain.llf)
    assert res.lr_test(plain, method="asymptotic").statistic == pytest.approx(
        2 * (res.llf - plain.llf)
    )
    assert res.bootstrap(5).notna().all(axis=None)
    with pytest.raises(ValueError, match="one starts fresh"):
        res.lr_test(build(patchy, Window(2), start="fresh").fit())


@pytest.mark.parametrize("weights", [Cumulative(), lambda i, j: 1 / (i + 1)], ids=["sum", "mean"])
def test_weights_with_no_steady_state_start_fresh(patchy, weights):
    res = build(patchy, weights).fit()
    assert res.llf == build(patchy, weights, start="fresh").fit().llf
    with pytest.raises(ValueError, match="no steady state"):
        build(patchy, weights, start="running")


def test_the_summary_names_the_start():
    data = survey(400, 8, b=1)
    for start, name in ((None, "running"), ("fresh", "fresh")):
        assert f"Start: {name}." in str(build(data, LastTrial(), start=start).fit().summary())


def test_two_visits_cannot_show_clumping():
    with pytest.raises(ValueError, match="three or more"):
        build(survey(40, 2), LastTrial())


def test_predictions_of_p_ignore_the_responses(patchy):
    res = build(patchy, LastTrial(), "~ wind").fit()
    pd.testing.assert_series_equal(
        res.predict(patchy[["wind"]], which="p"), res.predict(which="p"), atol=1e-12
    )


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize("null", ["p:b = 0.25", "p:Intercept = 14"])
def test_a_hypothesis_is_fitted_where_the_history_outweighs_the_intercept(null):
    # The second file adds two kinds of land without bears, which leave every ratio as it is.
    def ratio(name):
        keys = {"site": "site", "order": "visit", "weights": Exponential()}
        model = Occupancy("y ~ land_type", public(f"occupancy/{name}"), **keys)
        return model.fit().lr_test(null, method="asymptotic").statistic

    assert ratio("black_bear_all") == pytest.approx(ratio("black_bear"), abs=1e-4)
