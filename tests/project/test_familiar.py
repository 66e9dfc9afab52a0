"""What a statsmodels user reaches for: the null model, residuals, logits and tables."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from binaryseq import SequentialLogit, SizeLimitError
from occupancy import (
    DynamicOccupancy,
    Occupancy,
    RoyleNichols,
    TwoSampleOccupancy,
    average_predictions,
    datasets,
)
from tests.data import experiment, survey, trials
from tests.project.models import KINDS, build, frame

TRIALS = trials(1, 2500, b=0.1, sigma=0)
TRIALS["last"] = (TRIALS["y"] - 0.5).shift(fill_value=0)
VISITS = survey(90)


@pytest.mark.parametrize("terms", ["stimulus", "0 + C(stimulus)", "I(1e6 + 1e3 * stimulus)"])
def test_a_common_intercept_agrees_with_logit(terms):
    ours = SequentialLogit.from_formula(f"y ~ {terms}", TRIALS).fit()
    theirs = smf.logit("y ~ stimulus + last", TRIALS).fit(disp=0)
    for name in ("llnull", "llr", "llr_pvalue", "prsquared", "resid_pearson"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5, err_msg=name)
    assert_allclose(ours.predict(which="linear"), theirs.fittedvalues, atol=1e-7)
    assert_allclose(ours.model.predict(ours.params, which="linear"), theirs.fittedvalues, atol=1e-7)
    ends = ours.get_prediction(which="linear").conf_int()
    assert_allclose(expit(ends), ours.get_prediction().conf_int())


def test_the_null_keeps_variances_offsets_and_constraints():
    data, keys = trials(), {"groups": "subject"}
    res = SequentialLogit.from_formula("y ~ x + offset(0.2 * stimulus)", data, **keys).fit()
    null = SequentialLogit.from_formula("y ~ offset(0.2 * stimulus)", data, weights=None, **keys)
    assert res.llnull == pytest.approx(null.fit().llf)
    assert res.llr_pvalue == res.lr_test("x = 0, b = 0", n_resamples=999).pvalue
    assert res.fit("b = 0.5").llnull == pytest.approx(res.fit("b = 0.5, x = 0").llf)
    assert (null.fit().llr, np.isnan(null.fit().llr_pvalue)) == (0, True)


def test_occupancys_null_has_constant_rates():
    null = Occupancy("y ~ 1", VISITS, site="site").fit().llf
    res = Occupancy("y ~ 0 + year + elevation", VISITS, "~ wind", site="site").fit()
    assert res.llnull == pytest.approx(null)
    assert res.llr_pvalue == pytest.approx(stats.chi2.sf(res.llr, 3), abs=1.1e-3)
    two = TwoSampleOccupancy.from_formula("y ~ year", VISITS, site="site").fit()
    assert two.llnull == pytest.approx(null)


def test_the_linear_predictor_comes_before_lapses_and_random_terms():
    data = experiment(2, 1, 400, lapse=0.05)
    res = SequentialLogit.from_formula("y ~ x", data, lapse=True).fit()
    rate = res.params["lapse"]
    assert rate > 0
    assert_allclose(rate + (1 - 2 * rate) * expit(res.predict(which="linear")), res.predict())
    with pytest.raises(ValueError, match="which must be"):
        res.predict(which="logit")

    visits = datasets.two_years(30).data
    res = Occupancy("y ~ elevation + (1 | plot)", visits, site=["plot", "year"]).fit()
    expected = res.params.iloc[:2] @ [1, 700]
    assert res.predict({"elevation": [700]}, which="linear")[0] == pytest.approx(expected)
    assert res.model.formula == "y ~ elevation + (1 | plot)"


def test_each_occupancy_model_has_its_linear_predictor():
    animals = RoyleNichols(
        "y ~ elevation", datasets.two_years(40).data, site=["plot", "year"]
    ).fit()
    assert_allclose(np.exp(animals.predict(which="linear")), animals.predict(which="lambda"))
    with pytest.raises(ValueError, match="averaged as probabilities"):
        average_predictions([animals], which="linear")
    for res in (
        TwoSampleOccupancy.from_formula("y ~ year", VISITS, site="plot").fit(),
        DynamicOccupancy("y ~ 1", datasets.monitoring(30).data, site="plot", season="year").fit(),
    ):
        linear, plain = (res.get_prediction(which=which) for which in ("linear", "psi"))
        assert_allclose(linear.predicted, logit(plain.predicted))
        assert_allclose(expit(linear.conf_int()), plain.conf_int())
        assert_allclose(res.model.predict(res.params, which="linear"), linear.predicted)


def test_formulas():
    formulas = [build(kind, frame(kind)).formula for kind in KINDS]
    assert formulas == ["y ~ year + x", "y ~ year", "y ~ year + x"]
    assert pickle.loads(pickle.dumps(build(KINDS[1], frame(KINDS[1])))).formula == "y ~ year"
    assert SequentialLogit("0011").formula is None
    assert TwoSampleOccupancy.from_totals(50, 3, (35, 14), (60, 22)).formula is None


@pytest.mark.parametrize("kind", KINDS[1:])
def test_tables_as_frames(kind):
    res = build(kind, frame(kind)).fit()
    table = res.summary_frame(0.1)
    assert_allclose(table.iloc[:, :5], np.c_[res.params, res.bse, res.pvalues, res.conf_int(0.1)])
    names = [f"<b>{j}_$" for j in range(len(table))]
    second = res.summary2(xname=names, alpha=0.1, float_format="%.2f")
    assert list(second.tables[1]) == ["Coef.", "Std.Err.", "z", "P>|z|", "[0.05", "0.95]"]
    assert_allclose(second.tables[1].drop(columns="z"), table.iloc[:, :5])
    assert f" {res.params.iloc[0]:.2f} " in second.as_text()
    assert "<b>" not in second.as_html()
    assert r"0\_\$" in second.as_latex()


def shuffled(data):
    return data.assign(y=data["y"].mask(data.index % 11 == 0)).sample(frac=1, random_state=0)


COUNTS = VISITS.groupby(["site", "year"], as_index=False)["y"].sum()
MODELS = {
    "regression": lambda: Occupancy("y ~ elevation", shuffled(VISITS), "~ wind", site="site"),
    "random p": lambda: Occupancy(
        "y ~ 1", shuffled(datasets.unequal_cameras(60).data), "~ (1 | site)", site="site"
    ),
    "abundance": lambda: RoyleNichols(
        "y ~ 1", shuffled(datasets.unequal_cameras(60).data), site="site"
    ),
    "dynamic": lambda: DynamicOccupancy(
        "y ~ 1",
        shuffled(datasets.monitoring(30).data),
        "~ 1",
        "~ forest",
        site="plot",
        season="year",
    ),
    "two samples": lambda: TwoSampleOccupancy.from_formula(
        "y ~ year", shuffled(VISITS), site="site"
    ),
    "counts": lambda: TwoSampleOccupancy.from_formula("y ~ year", COUNTS, visits=4),
    "histories": lambda: TwoSampleOccupancy(["110", "00", "0.1", "000"], ["011", "000", "010"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_occupancys_fitted_values_are_the_means_of_simulations(name):
    res = MODELS[name]().fit()
    drawn = res.simulate(4000, rng=0)
    made = drawn[0].notna()
    assert res.fittedvalues.index.equals(drawn.index)
    errors = (drawn.mean(axis=1) - res.fittedvalues) / drawn.sem(axis=1)
    assert errors[made].abs().max(skipna=False) < 4.5
    assert res.resid.notna().equals(made.rename("resid"))
    assert ((res.resid + res.fittedvalues).round(9).dropna() % 1 == 0).all()


def test_quantile_residuals_are_normal_and_show_a_covariate_that_was_left_out():
    data, keys = datasets.two_years(500).data, {"site": ["plot", "year"]}
    heights = data.groupby(keys["site"])["elevation"].first()
    right, wrong = (
        Occupancy(f"y ~ C(year){more}", data, "~ wind", **keys).fit().quantile_residuals()
        for more in (" + elevation", "")
    )
    assert right["detection"].notna().equals(data.groupby(keys["site"])["y"].max() == 1)
    for kind in right:
        assert stats.kstest(right[kind].dropna(), "norm").pvalue > 0.001
    assert abs(right["occupancy"].corr(heights)) < 0.1 < -wrong["occupancy"].corr(heights)

    unequal = Occupancy("y ~ 1", datasets.unequal_cameras().data, site="site").fit()
    assert unequal.quantile_residuals()["detection"].std() > 1.15


def test_quantile_residuals_lie_within_the_binomials_steps():
    res = MODELS["counts"]().fit()
    found = res.quantile_residuals(n_simulations=20_000).apply(stats.norm.cdf)
    order = COUNTS.loc[res.model.parts.data.row_site.argsort()]
    psi, p = (res.predict(order, which=which).to_numpy() for which in ("psi", "p"))
    none, y = 1 - psi + psi * (1 - p) ** 4, order["y"].to_numpy()
    assert ((found["occupancy"] - none) * np.where(y, 1, -1) > -0.02).all()
    low, high = ((stats.binom.cdf(k, 4, p) - (1 - p) ** 4) / (1 - (1 - p) ** 4) for k in (y - 1, y))
    assert found["detection"].between(low - 0.02, high + 0.02)[y > 0].all()
    pd.testing.assert_frame_equal(res.quantile_residuals(), res.quantile_residuals())
    with pytest.raises(ValueError, match="only totals"):
        TwoSampleOccupancy.from_totals(50, 3, (35, 14), (60, 22)).fit().quantile_residuals()


@pytest.mark.parametrize("method", ["bfgs", "nm"])
def test_fit_takes_statsmodels_optimisers(method):
    model = build("regression", frame("regression"))
    assert model.fit(None, method).llf == model.fit(method=method).llf == model.fit().llf


@pytest.mark.parametrize("name", ["loglike", "nloglikeobs", "score", "hessian"])
def test_a_subclass_with_its_own_likelihood_is_refused(name):
    kind = type("Own", (SequentialLogit,), {name: lambda self, params: 0.0})
    with pytest.raises(TypeError, match=f"Own defines its own {name}"):
        kind("0001111000")
    assert type("Named", (SequentialLogit,), {})("0001111000").fit().converged


@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_use_f_gives_the_f_statistic(cov_type):
    res, matrix = (
        build("regression", frame("regression", 220)).fit(cov_type=cov_type),
        np.eye(5)[1:3],
    )
    distance = matrix @ res.params
    expected = distance @ np.linalg.solve(res.cov_params(matrix), distance) / 2
    test = res.wald_test(matrix, use_f=True)
    assert (test.statistic, res.f_test(matrix).fvalue) == pytest.approx((expected, expected))
    assert test.source.startswith("F")


@pytest.mark.parametrize("own", [False, True])
def test_names_in_a_table_of_contrasts_stay_text(own):
    res = SequentialLogit("0001111000").fit()
    contrasts = res.t_test(np.eye(2), cov_p=np.eye(2) if own else None)
    table = contrasts.summary(["<b>", "=1_a"], title="<i>")
    assert not {"<b>", "<i>"} & set(re.findall("<.>", table.as_html()))
    assert "'=1_a" in table.as_csv()
    assert r"1\_a" in table.as_latex()
    assert f"{contrasts.pvalue[1]:.4f}" in str(contrasts)


@pytest.mark.parametrize("kind", KINDS)
def test_simulate_has_a_size_limit(kind):
    with pytest.raises(SizeLimitError, match="simulate is limited to"):
        build(kind, frame(kind)).fit().simulate(5_000_000)
