"""The rule of inference: which test a design gets, and the paragraph that says so."""

import re

import numpy as np
import pytest
from scipy import special

from binaryseq import Cumulative, Exponential, Lags, SequentialLogit, UnreliableTestWarning, Window
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.inference.methods import REFERENCES
from binaryseq.inference.testing import LONG_DATA, LONG_WIDE_DATA
from binaryseq.sequential.core.policy import POOLED_TRIALS, STRATUM
from binaryseq.sequential.core.varying import LONG_MEMORY, UNIT_TRIALS
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from occupancy.common import LARGE_SURVEY
from tests.data import ROOT, public, trials
from tests.occupancy.surveys import survey

VISITS = {"site": "plot", "order": "visit"}


def plots(*sizes, **world):
    return survey(np.random.default_rng(0), *sizes, **world)


def coins(n, rate=0.5):
    return np.random.default_rng(0).random(n) < rate


def test_the_manual_lists_the_thresholds():
    page = (ROOT / "docs" / "which-test.md").read_text("utf-8")
    table = page.partition("## The thresholds")[2].partition("\n## ")[0]
    listed = [float(n.replace(",", "")) for n in re.findall(r"\| ([\d,.]+) \|", table)]
    sizes = [MIN_UNITS, LONG_DATA, LONG_WIDE_DATA, LARGE_SURVEY, STRATUM, POOLED_TRIALS]
    assert listed == [*sizes, LONG_MEMORY, UNIT_TRIALS]


@pytest.mark.parametrize("rate", [0.5, 0.05])
def test_the_length_decides_whether_dependence_is_resampled_and_the_rate_does_not(rate):
    short, long = (SequentialLogit(coins(n, rate)).fit() for n in (999, 1000))
    assert short.score_test(n_resamples=19).source == "19 permutations"
    assert long.score_test().source == "chi-square"


@pytest.mark.parametrize("p", [0.15, 0.7])
def test_the_sites_decide_whether_other_tests_are_resampled_and_detection_does_not(p):
    small, large = (Occupancy("y ~ x", plots(n, p=p), site="plot").fit() for n in (199, 200))
    assert small.score_test("psi:x = 0").source == large.lr_test("psi:x = 0").source == "chi-square"
    assert "simulations" in small.lr_test("psi:x = 0", n_resamples=19).source


def test_a_short_panel_is_tested_in_the_model_that_it_shows():
    rng = np.random.default_rng(0)
    y = rng.random((300, 6)) < special.expit(rng.normal(0, 2.5, (300, 1)))
    res = SequentialLogit(y.ravel(), groups=np.arange(300).repeat(6), weights=Window(2)).fit()
    assert res.params.index.tolist() == ["Intercept", "b", "sigma"]
    ends, margin = res.conf_int().loc["b"], 1.97 * res.bse["b"]
    assert ends.tolist() == pytest.approx(res.params["b"] + np.r_[-margin, margin], abs=margin / 10)


def test_walds_test_of_a_long_memory_warns_where_it_is_not_resampled():
    model = SequentialLogit.from_formula(
        "y ~ x", trials(8, 20), groups="subject", weights=Window(5)
    )
    with pytest.warns(UnreliableTestWarning, match="prefer the score test"):
        model.fit().wald_test()
    assert not model.fit(cov_type="nonrobust").wald_test(n_resamples=19).notes


def test_davies_bound_is_just_above_the_bootstrap_in_a_long_survey():
    res = Occupancy("y ~ 1", plots(130, 1, 8, b=0.5), weights=Exponential(), **VISITS).fit()
    test, drawn = res.score_test(), res.score_test(method="resample", n_resamples=399)
    assert test.source == "chi-square, with Davies's bound"
    assert res.score_test(method="asymptotic").pvalue < test.pvalue / 1.5
    error = np.sqrt(2 * drawn.pvalue / 399)
    assert test.pvalue == pytest.approx(drawn.pvalue, abs=3 * error)


@pytest.mark.slow
def test_a_simulated_interval_is_not_inflated_where_psi_nears_one():
    data = public("occupancy/weta")
    res = Occupancy("y ~ browsed", data, site="site", order="visit", weights=Lags(3)).fit()
    assert res.score_test("p:b[1] = 4", n_resamples=199).reject
    assert res.t_test("p:b[1] = 0").conf_int()[0, 1] < 4


MODELS = {
    "one sequence": (
        lambda: SequentialLogit(coins(60)),
        ["60 trials in 1 sequence", "the model's own", "permutations", "Fidler"],
    ),
    "subjects": (
        lambda: SequentialLogit.from_formula(
            "y ~ x", trials(6, 40), groups="subject", weights=Cumulative()
        ),
        ["a random b for each subject", "CR2", "t over 6 values of subject", "Self and Liang"],
    ),
    "two samples": (
        lambda: TwoSampleOccupancy.from_formula("y ~ year", plots(40, 2), site="plot"),
        ["40 values of plot", "the score test", "Karavarsamis"],
    ),
    "crossed": (
        lambda: Occupancy("y ~ x", plots(30, 6), site=["plot", "year"]),
        ["The 6 values of year were crossed", "Clark 1973", "likelihood-ratio test"],
    ),
    "abundance": (
        lambda: RoyleNichols("y ~ 1", plots(60, abundance=1.0), site="plot"),
        ["Royle and Nichols 2003", "chi-square"],
    ),
    "seasons": (
        lambda: DynamicOccupancy(
            "y ~ 1", plots(60, 3, persistence=0.7), site="plot", season="year"
        ),
        ["MacKenzie et al. 2003", "chi-square"],
    ),
}


@pytest.mark.parametrize(("build", "phrases"), MODELS.values(), ids=MODELS)
def test_the_paragraph_names_each_row_and_lists_just_what_it_cites(build, phrases):
    res = build().fit()
    paragraph, _, *references = res.methods().splitlines()
    assert [text for text in (*phrases, *res.params.index) if text not in paragraph] == []
    cited = set(re.findall(r"\(([A-Z][^()]+ \d{4})\)", paragraph))
    assert sorted(references) == sorted(REFERENCES[name] for name in cited)
