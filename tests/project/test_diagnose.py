"""The summary's checks, and the wider models that it fits where one fails."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from binaryseq import Cumulative, Exponential, Lags, LastTrial, SequentialLogit
from binaryseq.inference import DataRemovedError
from binaryseq.inference.diagnosis import RESULT, skewed_tail
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from occupancy.regression import diagnosis as limits
from tests.data import experiment, public
from tests.marks import slow
from tests.occupancy.surveys import survey
from tests.studies import diagnosis
from tests.studies.common import rates

pytestmark = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
KEYS = {"groups": ["subject", "session"], "order": "trial"}
WAVE = np.random.default_rng(0).logistic(size=1500) < np.sin(np.arange(1500) / 60)


def text(res):
    return " ".join(str(res.summary()).split())


def draw(seed=0, **world):
    return survey(np.random.default_rng(seed), **{"plots": 200, "visits": 8, "p": 0.35} | world)


def test_the_tail_is_chi_squares_for_its_cumulants():
    for df, value in ((1, 3.0), (7, 20.0)):
        assert skewed_tail(value - df, 2 * df, 8 * df) == pytest.approx(stats.chi2.sf(value, df))


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("y ~ x", KEYS, "variation"),
        ("y ~ x", {"groups": "subject"}, "variation"),
        ("y ~ x", KEYS | {"intercepts": "common"}, "variation"),
        ("y ~ x + (1 + x | subject)", KEYS, "variation"),
        ("y ~ x", KEYS | {"weights": Lags(2), "intercepts": "random"}, "variation"),
        ("y ~ x", KEYS, "lapse"),
    ],
)
def test_the_named_arguments_fit_the_sequential_model_that_was_reported(formula, options, name):
    data = experiment(12, 2, 120, lapse=0.06 * (name == "lapse"))
    res = SequentialLogit.from_formula(formula, data, **options).fit()
    row, b = res.diagnose().loc[name], res.model.exog_names[2]
    wider = SequentialLogit.from_formula(
        **{"formula": formula, "data": data} | options | row["refit"]
    )
    test = wider.fit().t_test(f"{b} = 0")
    assert_allclose(
        row[RESULT].tolist(), [*test.effect, *test.conf_int()[0], test.pvalue], atol=2e-3
    )


def test_the_summary_opens_with_the_result_under_drift():
    summary = (res := SequentialLogit(WAVE).fit()).summary()
    check, (words,) = summary.notes[-1], summary.lead
    for written in (summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_csv()):
        assert written.index("This fit FAILED") < written.index("Intercept")
    assert "The likelihood prefers a drifting rate to longer lags" in words
    assert check.startswith("Check for drift: FAILED, p = ")
    assert f"b is {SequentialLogit(WAVE, drift=True).fit().params['b']:.3g} (95% interval" in words
    assert words.endswith("To fit it, pass drift=True.")
    assert res.pvalues["b"] < 0.001 < 0.05 < res.diagnose().loc["drift", "effect_pvalue"]
    assert SequentialLogit(WAVE, drift=True).fit().diagnose()["failed"].to_dict() == {
        "longer lags": False
    }


def test_the_variation_check_agrees_with_the_likelihood_ratio_of_separate_fits():
    data = experiment(8, 1, 600, seed=3).assign(
        y=lambda d: np.random.default_rng(0).permutation(d.y)
    )
    options = {"groups": "subject", "intercepts": "common"}
    one, each = (
        SequentialLogit.from_formula("y ~ C(subject)", data, dependence=d, **options).fit()
        for d in (None, "~ C(subject)")
    )
    found = one.diagnose().loc["variation", "pvalue"]
    assert found == pytest.approx(stats.chi2.sf(2 * (each.llf - one.llf), 7), abs=0.01)


@pytest.mark.parametrize(
    ("model", "world", "formula", "options"),
    [
        (Occupancy, {"cameras": 1.5}, "y ~ x", {"detection": "~ wind", "site": "plot"}),
        (Occupancy, {"cameras": 1.5}, "y ~ 1", {"detection_offset": "effort", "site": "plot"}),
        (Occupancy, {"b": 2}, "y ~ area", {"site": "plot"}),
        (RoyleNichols, {"b": 1.5, "abundance": 1, "plots": 80}, "y ~ 1", {"site": "plot"}),
        (TwoSampleOccupancy, {"cameras": (1.5, 0)}, "y ~ area", {"site": "plot"}),
        (TwoSampleOccupancy, {"b": 2, "years": 2, "plots": 80}, "y ~ year", {"site": "plot"}),
        (
            DynamicOccupancy,
            {"b": 2, "years": 3, "plots": 50},
            "y ~ 1",
            {"site": "plot", "season": "year"},
        ),
    ],
)
def test_the_named_arguments_fit_the_occupancy_model_that_was_reported(
    model, world, formula, options
):
    data = draw(**world).sample(frac=0.9, random_state=0)
    table = model.from_formula(formula, data, **options).fit().diagnose()
    row = table.loc["clumping" if "b" in world else "heterogeneity"]
    assert table["failed"].sum() == 1
    given = {"formula": formula, "data": data} | options | row["refit"]
    given.pop("season", None)
    wider = Occupancy.from_formula(**given).fit()
    main = wider.difference() if model is TwoSampleOccupancy else wider.mean_occupancy().iloc[0]
    assert_allclose(row[RESULT[:3]].tolist(), main.iloc[[0, 2, 3]], atol=5e-3)
    if "~ 1" not in given["formula"]:  # the information is simulated, in another order of sites
        roots = stats.norm.isf(np.array([row["effect_pvalue"], wider.score_test().pvalue]) / 2)
        assert roots[0] == pytest.approx(roots[1], rel=0.05)


def test_the_check_for_clumping_against_enumeration():
    data = draw(plots=60, visits=5, b=0.8, psi=0.8)
    total, seen = np.ones(1), 0
    for y in data["y"].to_numpy(int).reshape(-1, 5):
        every = np.array(sorted(set(itertools.permutations(y))))
        counts = np.bincount((every[:, 1:] * every[:, :-1]).sum(axis=1))
        total, seen = np.convolve(total, counts / counts.sum()), seen + y[1:] @ y[:-1]
    found = Occupancy("y ~ 1", data, site="plot").fit().diagnose().loc["clumping", "pvalue"]
    assert found == pytest.approx(total[seen:].sum(), rel=0.03)


def test_absent_rows_empty_rows_and_their_order_give_the_same_checks():
    data = draw(plots=80)
    missed = (np.random.default_rng(1).random(len(data)) < 0.2) & data["visit"].between(1, 6)
    forms = data.assign(y=data["y"].mask(missed)), data[~missed].sample(frac=1, random_state=0)
    one, other = (Occupancy("y ~ 1", d, site="plot").fit().diagnose()["pvalue"] for d in forms)
    assert_allclose(one, other, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "datasets"),
    [("observers, b 2", 60), ("observers, subjects 12, n 200, slope 2, sd_slope 0.6", 40)],
)
@pytest.mark.slow
def test_a_check_is_not_set_off_by_what_it_does_not_test(name, datasets):
    found = rates(next(case for case in diagnosis.CASES if case.name == name), datasets)
    limit = stats.binom.isf(0.001, datasets, 0.05) / datasets
    assert max(share for figure, share in found.items() if "alarm" in figure) <= limit


def test_with_few_visits_the_sum_of_the_two_departures_shows_first():
    rng = np.random.default_rng(0)
    fits = (diagnosis.two_areas(rng, visits=4, cameras=1.3) for _ in range(30))
    table = next(t for t in (res.diagnose() for res in fits) if "overdispersion" in t.index)
    assert table["failed"].tolist() == [False, False, True]
    assert "| plot:area)" in table["refit"].iloc[-1]["detection"]


@pytest.mark.parametrize(
    ("model", "reasons"),
    [
        (SequentialLogit("0001111000"), {"longer lags": "20 trials", "drift": "30 trials"}),
        (SequentialLogit("0000011111", weights=None), {}),
        (SequentialLogit(WAVE[:100], weights=Cumulative()), {"drift": "long memory"}),
        (SequentialLogit(WAVE[:100], weights=Exponential()), {"drift": "long memory"}),
        (
            SequentialLogit(WAVE[:20], np.arange(20) % 2),
            {"stimulus history": "nothing to show", "drift": "30", "lapse": "two values"},
        ),
        (
            SequentialLogit(WAVE[:30], groups=np.arange(30) % 3),
            {"variation": "fewer than 5", "longer lags": "20", "drift": "30"},
        ),
        (
            SequentialLogit(WAVE[:60], groups=np.arange(60) % 10),
            {"variation": "too few", "longer lags": "20", "drift": "30"},
        ),
        (SequentialLogit(np.arange(60) % 2), {"drift": "more of each"}),
        (
            TwoSampleOccupancy.from_totals(30, 3, 9, 14),
            dict.fromkeys(diagnosis.SURVEY[:2], "each site"),
        ),
        (
            TwoSampleOccupancy(["10", "11"] * 9, ["01", "00"] * 9),
            dict.fromkeys(diagnosis.SURVEY[:2], "three"),
        ),
        (
            TwoSampleOccupancy(["000"] * 9, ["000"] * 9),
            dict.fromkeys(diagnosis.SURVEY[:2], "detections"),
        ),
        (
            TwoSampleOccupancy(["111"] * 9, ["100"] * 9),
            dict.fromkeys(diagnosis.SURVEY[:2], "too few"),
        ),
    ],
)
def test_a_check_that_the_data_cannot_support_says_so(model, reasons):
    table = model.fit().diagnose().query("pvalue.isna()")
    assert table.index.tolist() == list(reasons)
    assert table[RESULT].isna().all(axis=None)
    assert all(reason in table.loc[name, "note"] for name, reason in reasons.items())


def test_counts_can_show_heterogeneity_but_not_clumping():
    counts = draw(cameras=1.5).groupby(["plot", "area"], as_index=False)["y"].sum()
    table = TwoSampleOccupancy.from_formula("y ~ area", counts, visits=8).fit().diagnose()
    assert table["failed"].to_dict() == {"heterogeneity": True, "clumping": False}
    assert table["estimate"].notna().tolist() == table["pvalue"].notna().tolist() == [True, False]


def test_past_its_size_the_refit_is_named_and_not_run(monkeypatch):
    row = SequentialLogit(np.tile(WAVE, 50)).fit().diagnose().loc["drift"]
    assert (row["failed"], list(row["refit"])) == (True, ["weights", "drift"])
    assert row[RESULT].isna().all()
    assert "750,000 trials times parameters, and the summary's limit is 600,000" in row["note"]
    monkeypatch.setattr(limits, "CHECK_LIMIT", 10_000)
    res = Occupancy("y ~ 1", draw(plots=3000, cameras=1.0), site="plot").fit()
    assert "made on 625 of the sites" in text(res)
    assert "was not fitted: it has 72,000 visits times parameters" in text(res)


def test_the_refit_keeps_the_clusters_and_the_constraints():
    data, options = draw(cameras=1.5, regions=10), {"site": "plot"}
    how = {"cov_type": "cluster", "cov_kwds": {"groups": "region"}, "constraints": "p:wind = 0.1"}
    row = Occupancy("y ~ 1", data, "~ wind", **options).fit(**how).diagnose().loc["heterogeneity"]
    wider = Occupancy("y ~ 1", data, **row["refit"], **options).fit(**how)
    assert_allclose(row[RESULT[:3]].tolist(), wider.mean_occupancy().iloc[0, [0, 2, 3]], atol=1e-4)


def test_the_users_names_do_not_reach_our_own_formulas():
    C = sample = None  # noqa: F841
    res = TwoSampleOccupancy(*np.split(draw(b=2)["y"].to_numpy().reshape(-1, 8), 2)).fit()
    assert res.diagnose().loc["clumping", RESULT].notna().all()


def test_saved_results_keep_their_checks():
    res = SequentialLogit(WAVE).fit()
    loaded = pickle.loads(pickle.dumps(res))
    pd.testing.assert_frame_equal(loaded.diagnose(), res.diagnose())
    loaded.remove_data()
    bare = pickle.loads(pickle.dumps(loaded))
    assert text(bare) == text(res)
    with pytest.raises(DataRemovedError):
        bare.diagnose()


@pytest.mark.parametrize("start", ["running", "fresh"])
@pytest.mark.parametrize("weights", [LastTrial(), *slow(Exponential(0.5))], ids=repr)
def test_a_dependence_for_each_sample_is_their_separate_fits(weights, start):
    data = draw(b=np.resize([2.0, 0.0], (200, 1)))
    data = data.assign(y=data["y"].mask(np.random.default_rng(0).random(len(data)) < 0.1))
    options = {"site": "plot", "order": "visit", "weights": weights, "start": start}
    both = Occupancy("y ~ C(area)", data, "~ C(area)", dependence="~ 0 + C(area)", **options).fit()
    apart = [Occupancy("y ~ 1", part, **options).fit() for _, part in data.groupby("area")]
    rough = (
        0.03 if isinstance(weights, Exponential) else 1e-5
    )  # its older past is the survey's mean
    assert_allclose(both.params.iloc[-2:], [res.params["p:b"] for res in apart], atol=rough)
    expected = [res.predict(pd.DataFrame(index=[0]), which="p").iloc[0] for res in apart]
    assert_allclose(both.predict({"area": [0, 1]}, which="p"), expected, atol=rough)
    drawn = data.assign(y=both.simulate(rng=0)[0])
    again = Occupancy(
        "y ~ C(area)", drawn, "~ C(area)", dependence="~ 0 + C(area)", **options
    ).fit()
    assert (np.abs(again.params - both.params) < 4 * both.bse).all()
    assert_allclose(pickle.loads(pickle.dumps(both)).fit().params, both.params, atol=1e-6)


def test_dependence_is_of_whole_sites_and_needs_weights():
    data, options = draw(plots=20), {"site": "plot", "order": "visit"}
    with pytest.raises(ValueError, match="without weights="):
        Occupancy("y ~ 1", data, dependence="~ area", **options)
    with pytest.raises(ValueError, match="'wind' varies within site 0"):
        Occupancy("y ~ 1", data, dependence="~ wind", weights=LastTrial(), **options)
    data["area"] = data["area"].mask(data["plot"] == 3)
    with pytest.raises(ValueError, match="'area' is missing at site 3"):
        Occupancy("y ~ 1", data, dependence="~ area", weights=LastTrial(), **options)


def test_subjects_are_not_said_to_differ_if_the_wider_model_finds_no_sd():
    options = {"groups": "shooter", "weights": Exponential(0.9), "intercepts": "random"}
    res = SequentialLogit.from_formula("make ~ 1", public("sequences/gvt_cornell"), **options).fit()
    check = res.diagnose(n_resamples=39).loc["variation"]
    assert check["failed"]
    assert "The subjects may not differ after all" in check["note"]
    assert "an SD of 0." in check["note"]


@pytest.mark.slow
def test_the_urai_data_are_not_said_to_alternate():
    data = public("sequences/urai_motion_rt")
    urai = SequentialLogit.from_formula("response ~ stimulus", data, **KEYS).fit()
    assert "The mean b is near 0, but subjects differ strongly" in text(urai)
    verdict = urai.diagnose().query("failed").iloc[-1]
    assert verdict["ci_lower"] > -0.39
    assert verdict["effect_pvalue"] > 0.05


def test_the_public_data():
    seattle = SequentialLogit.from_formula("wet ~ 1", public("sequences/seattle_rain")).fit()
    assert "Part of the apparent dependence is slow drift, as with seasons" in text(seattle)
    bears = Occupancy("y ~ 1", public("occupancy/black_bear"), site="site").fit()
    assert "Heterogeneity is at work, and clumping does not show" in text(bears)
