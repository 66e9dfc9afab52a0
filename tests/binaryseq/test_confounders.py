"""The checks for what mimics dependence, and the model that they recommend."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, special, stats

from binaryseq import Lags, LastTrial, SequentialLogit, Window
from binaryseq.inference.diagnosis import RESULT
from tests.studies import crossed
from tests.studies.subjects import repeating

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")


def study(subjects=8, n=250, last=0.0, spread=0.0, lags=0.0, learning=0.0, seed=0):
    """Draw responses that do not depend on the one before."""
    rng = np.random.default_rng(seed)
    x, past = repeating((subjects, n), rng), np.zeros((subjects, n + 7))
    slope = np.exp(rng.normal(0, spread, (subjects, 1))) * (1 + learning * np.linspace(-1, 1, n))
    eta = rng.normal(0, 0.3, (subjects, 1)) + 1.5 * slope * x + last * np.roll(x, 1, axis=1)
    for t in range(n):
        shift = lags * past[:, t : t + 6].sum(axis=1)
        past[:, t + 7] = (rng.logistic(size=subjects) < eta[:, t] + shift) - 0.5
    who, side = np.arange(subjects).repeat(n), np.where(x.ravel() > 0, "right", "left")
    return pd.DataFrame({"who": who, "x": x.ravel(), "side": side, "y": past[:, 7:].ravel() > 0})


@pytest.mark.parametrize(
    ("world", "formula", "options", "name"),
    [
        ({"last": -0.4}, "y ~ x", {}, "stimulus history"),
        ({"last": -0.6, "subjects": 1, "n": 1000}, "y ~ side", {}, "stimulus history"),
        ({"spread": 0.6}, "y ~ x", {}, "sensitivity"),
        ({"spread": 0.6}, "y ~ side + (1 | who)", {}, "sensitivity"),
        ({"spread": 0.8, "subjects": 3}, "y ~ x", {"intercepts": "common"}, "sensitivity"),
        ({"lags": 0.5}, "y ~ x", {}, "longer lags"),
        ({"lags": 0.6, "subjects": 1, "n": 1200}, "y ~ x", {"weights": Lags(2)}, "longer lags"),
        ({"learning": 1, "subjects": 1, "n": 1500}, "y ~ x", {}, "drift"),
    ],
)
def test_the_named_arguments_fit_the_model_that_was_reported(world, formula, options, name):
    given = {"formula": formula, "data": study(**world), "groups": "who"} | options
    res = SequentialLogit.from_formula(**given).fit()
    row, b = res.diagnose().loc[name], res.model.exog_names[2]
    test = SequentialLogit.from_formula(**given | row["refit"]).fit().t_test(f"{b} = 0")
    expected = [*test.effect, *test.conf_int()[0], test.pvalue]
    assert_allclose(row[RESULT].tolist(), expected, atol=2e-3)
    assert pickle.loads(pickle.dumps(res)).diagnose().loc[name, "note"] == row["note"]


def test_the_checks_of_omitted_columns_are_raos_tests():
    data = study(1, 800, last=-0.2, lags=0.1)
    res = SequentialLogit.from_formula("y ~ x", data).fit()
    table, y = res.diagnose(), 1.0 * data["y"]
    last = data["x"].shift()
    lags = signal.lfilter([0, 0, *0.85 ** np.arange(2, 8)], 1, y - 0.5)
    plain = sm.Logit(y, res.model.exog).fit(disp=0)
    for name, column in (("stimulus history", last.fillna(last.mean())), ("longer lags", lags)):
        statistic = plain.score_test(np.asarray(column)[:, None], observed=True)[0].item()
        wider = sm.Logit(y, np.c_[res.model.exog, column]).fit(disp=0)
        weakens = (wider.params.iloc[2] - plain.params.iloc[2]) * plain.params.iloc[2] < 0
        tail = stats.chi2.sf(statistic, 1) / 2
        assert table.loc[name, "pvalue"] == pytest.approx(min(tail / (0.9 if weakens else 0.1), 1))


@pytest.mark.parametrize(
    ("formula", "weights", "absent"),
    [
        ("y ~ x + lag(x)", LastTrial(), {"stimulus history"}),
        ("y ~ x", {"b": Window(8), "seen": LastTrial(of="x")}, {"stimulus history", "longer lags"}),
        ("y ~ x + (1 + x + b | who)", LastTrial(), {"sensitivity", "variation"}),
        ("y ~ trial", LastTrial(), {"stimulus history", "sensitivity"}),
    ],
)
def test_what_the_model_has_is_not_checked(formula, weights, absent):
    data = study(5, 100).assign(trial=np.arange(500) % 100)
    res = SequentialLogit.from_formula(formula, data, weights=weights, groups="who").fit()
    names = {check.name for check in res._departures.checks()} | {"variation"} - absent
    assert (
        names
        == {"variation", "sensitivity", "stimulus history", "longer lags", "drift", "lapse"}
        - absent
    )


def test_a_rat_that_learns_is_not_said_to_lapse():
    rng = np.random.default_rng(0)
    x = rng.choice([-2, -1, -0.5, 0.5, 1, 2], 3000)
    y = rng.logistic(size=3000) < 4 * special.expit(np.linspace(-8, 6, 3000)) * x
    table = SequentialLogit.from_formula("y ~ x", {"x": x, "y": y}).fit().diagnose()
    assert table.loc[["drift", "lapse"], "failed"].all()
    wider = SequentialLogit.from_formula("y ~ x", {"x": x, "y": y}, **table["refit"].iloc[-1]).fit()
    assert wider.params.get("lapse", 0) < 0.02
    path = wider.drift_path(coefficient="x")
    truth = 4 * special.expit(np.linspace(-8, 6, 3000))
    assert ((path["ci_lower"] < truth) & (truth < path["ci_upper"])).mean() > 0.9
    assert [line.get_label() for line in wider.plot_drift().axes[0].lines[:1]] == ["x"]


@pytest.mark.slow
def test_rivals_that_the_data_cannot_tell_apart_both_get_their_result():
    notes = []
    for seed in range(6):
        table = SequentialLogit(study(1, 400, lags=0.5, seed=seed)["y"]).fit().diagnose()
        notes += [(row.note, row.refit) for row in table.query("failed")[-1:].itertuples()]
    note, refit = next(pair for pair in notes if "cannot choose" in pair[0])
    assert "with a drifting rate, and" in note
    assert list(refit) == ["weights", "drift"]


@pytest.mark.slow
def test_variation_is_checked_over_the_items_too():
    data = crossed.observers(np.random.default_rng(0), 8, 6, 20, 0.0, 1.5)
    res = SequentialLogit.from_formula("y ~ 1", data, groups=["who", "pair"]).fit()
    assert any(note.endswith("between the values of 'pair'.") for note in res.summary().notes)
    assert "Its test allows for the variation over pair" in res.summary().lead[0]
    long = SequentialLogit.from_formula("y ~ 1", data, groups=["who", "pair"], start="running")
    assert "(0 + b | pair)" in long.fit().diagnose().loc["variation", "refit"]["formula"]
