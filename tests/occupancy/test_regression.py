"""Fitting and testing the occupancy regression, and the faults that it must not have."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import Cumulative, Exponential, LastTrial
from occupancy import (
    BoundaryWarning,
    CollinearityWarning,
    IdentificationWarning,
    MissingDataWarning,
    Occupancy,
    SeparationWarning,
    TwoSampleOccupancy,
    to_long,
)
from occupancy.detection import starts
from tests.data import public, reference, survey
from tests.studies import optimum


@pytest.fixture
def data():
    return survey()


def build(data, formula="y ~ year + elevation", detection="~ wind", **options):
    return Occupancy.from_formula(formula, data, detection=detection, **{"site": "site"} | options)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
def test_reference_values():
    for case in reference("occupancy")["cases"].values():
        data, fits = public(f"occupancy/{case['file'][:-4]}"), []
        for expected in (
            case[key] for key in ("regression", "restricted_regression") if key in case
        ):
            fits.append(res := build(data, expected["formula"], expected["detection"]).fit())
            assert res.params[list(expected["params"])].to_dict() == pytest.approx(
                expected["params"], abs=1e-5
            )
            assert res.bse[list(expected["bse"])].to_dict() == pytest.approx(
                expected["bse"], rel=1e-4
            )
            # The reference lists neither the AIC nor the infinite intercept of a boundary fit.
            k = len({"psi:Intercept", *expected["params"]})
            aic = expected.get("aic", 2 * k - 2 * expected["llf"])
            assert (res.llf, res.nobs, res.aic) == pytest.approx(
                (expected["llf"], expected["nobs"], aic)
            )
        if "two_sample" in case:
            tests = (
                fits[0].lr_test(fits[1], method="asymptotic"),
                fits[0].score_test(),
                fits[0].score_test(information="observed", method="asymptotic"),
            )
            expected = (
                case["two_sample"]["lr"],
                case["two_sample"]["score_expected"],
                case["score_observed_logit_scale"],
            )
            assert_allclose([test.statistic for test in tests], expected, rtol=1e-4)


@pytest.mark.parametrize("weights", [None, Cumulative(), Exponential()], ids=repr)
def test_derivatives(data, weights):
    data = data.assign(y=data["y"].mask(data.index % 7 == 0)).iloc[:-2]
    model = build(
        data, order="visit", weights=weights, offset="elevation", detection_offset=data["visit"] / 9
    )
    params = np.random.default_rng(0).uniform(0.1, 0.6, model.nparams)
    assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, centered=True), atol=1e-6
    )
    assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, centered=True), atol=1e-6
    )
    assert_allclose(
        model.score_obs(params), approx_fprime(params, model.loglikeobs, centered=True), atol=1e-7
    )
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


@pytest.mark.parametrize(
    ("weights", "tolerance"), [(None, 1e-10), (LastTrial(), 0.02), (Exponential(), 0.02)], ids=repr
)
def test_expected_information_by_enumeration(weights, tolerance):
    data, expected = survey(2, 3), 0
    first = build(data, "y ~ elevation", order="visit", weights=weights)
    for y in itertools.product([0, 1], repeat=6):
        model = build(data.assign(y=y), "y ~ elevation", order="visit", weights=weights)
        model = model.from_parts(
            type(model.parts)(first.parts.spec, model.parts.data)
        )  # with one past for all outcomes
        params = [0.3, -0.5, 0.2, 0.4, 0.9, 0.5][: model.nparams]
        expected += np.exp(model.loglike(params)) * np.outer(
            model.score(params), model.score(params)
        )
    assert_allclose(model.information(params), expected, atol=tolerance)


def test_it_contains_the_two_sample_model(data):
    res, pair = (
        build(data, "y ~ 0 + year", "~ year").fit(),
        TwoSampleOccupancy.from_formula("y ~ year", data, site="site").fit(),
    )
    assert res.score_test().null == "psi:year[a] = psi:year[b]"
    assert_allclose([res.llf, res.score_test().statistic], [pair.llf, pair.score_test().statistic])
    assert_allclose(res.difference("year"), pair.difference(method="wald"), atol=1e-7)


def test_offsets_fix_a_coefficient(data):
    expected = build(data).fit(constraints="psi:elevation = 1, p:wind = 1").params.iloc[[0, 1, 3]]
    for model in (
        build(data, "y ~ year", "~ 1", offset="elevation", detection_offset="wind"),
        build(data, "y ~ year + offset(elevation)", "~ offset(wind)"),
    ):
        assert_allclose(model.fit().params, expected, atol=1e-7)
        assert model.fit().predict({"year": ["a"], "elevation": [-expected.iloc[0]]})[
            0
        ] == pytest.approx(0.5)


def test_detections_that_depend_on_the_last():
    res = build(
        survey(300, 6, b=1.5).sample(frac=1, random_state=0), order="visit", weights=LastTrial()
    ).fit()
    lower, upper = res.conf_int().loc["p:b"]
    assert 1 < lower < 1.5 < upper
    assert res.pvalues["p:b"] < 1e-6
    assert "simulated" in str(res.score_test("p:b = 0"))


def test_small_samples_are_resampled():
    res = build(survey(30, 3, seed=1), "y ~ elevation", "~ 1").fit()
    assert (res.lr_test(n_resamples=99).method, res.score_test().method) == (
        "resample",
        "asymptotic",
    )
    # On the same simulations, the modified rule rejects the large and the negative statistics.
    options = {"information": "observed", "rule": "modified", "n_resamples": 199}
    ranks = np.abs(res.score_test(method="resample", **options).distribution.values)
    negative, large = ranks >= 30, (ranks < 30) & (np.expm1(ranks) >= stats.chi2.isf(0.05, 1))
    assert negative.any()
    assert res.score_test(**options).size == pytest.approx((negative | large).sum() / 199)


def test_a_poor_start_does_not_stop_at_full_occupancy():
    model = build(public("occupancy/synthetic_long_histories"), "y ~ 1", "~ 1")
    for start in (None, [0, 0], [30, -4]):
        res = model.fit(start)
        assert (round(res.predict().iloc[0], 3), round(res.llf, 2)) == (0.635, -155.77)


def test_a_group_with_no_detections(data):
    extra = data[:40].assign(site=data["site"] + 500, year="c", y=0.0)
    both, expected = (
        pd.concat([data, extra], ignore_index=True),
        build(data, detection="~ year").fit(),
    )
    with pytest.warns(
        IdentificationWarning,
        match=r"'psi:year\[T.c\]', 'p:year\[T.c\]' .* 10 sites .* no detections",
    ):
        res = build(both, detection="~ year").fit()
    assert_allclose(res.params.dropna(), expected.params, atol=1e-6)
    assert_allclose(res.bse.dropna(), expected.bse, rtol=1e-5)
    assert res.predict().isna().sum() == 10
    with pytest.warns(
        BoundaryWarning, match=r"psi is fitted as 0 at 10 sites, so 'psi:year\[T.c\]' is infinite"
    ):
        res = build(both).fit()
    assert res.params["psi:year[T.c]"] == -np.inf
    assert np.isfinite(res.conf_int().loc["psi:year[T.c]", 1])


def test_crown_land():
    with pytest.warns(IdentificationWarning, match="Mine"):
        res = build(public("occupancy/black_bear_all"), "y ~ land_type", "~ land_type").fit()
    assert round(res.predict({"land_type": ["Crown"]})[0], 3) == 0.652


def test_a_boundary_estimate_is_named():
    with pytest.warns(
        BoundaryWarning, match="psi is fitted as 1 at 130 sites, so 'psi:Intercept' is infinite"
    ):
        res = build(public("occupancy/frogs_pfer"), "y ~ 1", "~ temperature").fit()
    assert res.params["psi:Intercept"] == np.inf
    assert (res.predict() == 1).all()


def test_separation_is_named(data):
    data["y"] = (data["elevation"] > 0) * ((data["wind"] < 0.3) ^ (data["visit"] == 1)).astype(
        int
    ).where(data["visit"] != 2, 1)
    with pytest.warns(
        SeparationWarning, match="psi is fitted as 0 at .* and 1 at .*'psi:elevation'"
    ):
        res = build(data, "y ~ elevation").fit()
    assert res.params["psi:elevation"] == np.inf
    assert np.isfinite(res.bse["p:wind"])


def test_single_visits_are_not_identified(data):
    with pytest.warns(IdentificationWarning, match="single visit"):
        res = build(data[data["visit"] == 1], "y ~ year", "~ 1").fit()
    assert res.params.isna().all()


def test_collinear_columns_and_unused_levels(data):
    expected = build(data).fit()
    with pytest.warns(CollinearityWarning, match="psi:feet"):
        res = build(
            data.assign(feet=3.28 * data["elevation"] + 1), "y ~ year + elevation + feet"
        ).fit()
    assert_allclose(res.params.dropna(), expected.params, atol=1e-7)
    assert res.score_test().df == 2
    unused = build(data.assign(year=pd.Categorical(data["year"], ["never", "a", "b"]))).fit()
    pd.testing.assert_series_equal(unused.params, expected.params)


def test_units_do_not_matter(data):
    formula = "y ~ elevation + I(elevation**2)"
    expected = build(data, formula).fit()
    for changed in (
        {"elevation": 300 * data["elevation"] + 2000},
        {"elevation": 1e5 * data["elevation"], "wind": 1e-6 * data["wind"]},
    ):
        res = build(data.assign(**changed), formula).fit()
        assert_allclose(
            *(
                [r.llf, r.score_test().statistic, r.wald_test(method="asymptotic").statistic]
                for r in (res, expected)
            ),
            rtol=1e-7,
        )
        assert_allclose(
            res.get_prediction().summary_frame(),
            expected.get_prediction().summary_frame(),
            atol=1e-7,
        )


def test_missing_covariates_are_reported(data):
    detection = data.index[(data["y"] == 1) & (data["site"] > 5)][0]
    data.loc[detection, "wind"], data.loc[data["site"] == 2, ["elevation", "y"]] = (
        np.nan,
        (np.nan, 0),
    )
    report = (
        rf"leave out 5 visits \(row 8, 9, 10, 11, {detection} .* 1 detection \(row {detection} "
        rf"at site {detection // 4}\), and 1 whole site \(2\)"
    )
    with pytest.warns(MissingDataWarning, match=report):
        res = build(data).fit()
    assert res.llf == pytest.approx(build(data.dropna()).fit().llf)
    assert "1 whole site (2)" in " ".join(str(res.summary()).split())
    assert build(data, "y ~ year", "~ 1").fit().nobs == 120


def test_markers_counts_and_blank_lines(data):
    expected = build(data.assign(y=data["y"].mask(data.index % 9 == 0))).fit()
    marks = np.resize(["", "NA", "-", ".", " na "], len(data))
    typed = data.assign(
        y=np.where(data.index % 9 == 0, marks, (data["y"] * data["visit"]).astype(int).astype(str))
    )
    typed["elevation"] = typed["elevation"].where(typed["visit"] == 1)  # written once for each site
    assert_allclose(
        build(typed.reindex([-1, *data.index, -2])).fit().params, expected.params, atol=1e-9
    )


def test_1100_occasions_do_not_underflow():
    y = (np.random.default_rng(0).random((12, 1100)) < 0.6) * (np.arange(12) < 9)[:, None]
    res, pair = (
        build(to_long(y), "y ~ 1", "~ 1").fit(),
        TwoSampleOccupancy.from_histories(y, y).fit(),
    )
    assert_allclose([res.predict().iloc[0], res.predict(which="p").iloc[0]], [0.75, y[:9].mean()])
    assert pair.llf == pytest.approx(2 * res.llf)
    assert res.score_test("psi:Intercept = 0").statistic == pytest.approx(3)


def test_sparse_fits_reach_the_global_maximum():
    assert optimum.regression_shortfalls(15, starts=10).max() < 1e-6


def test_screening_on_a_sample_of_sites_finds_the_same_fit(monkeypatch):
    model = build(survey(500))
    expected = model.fit().params
    monkeypatch.setattr(starts, "SCREEN", 100)
    assert_allclose(model.fit().params, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda d: build(d, site="plot"),
            r"'year' varies within site 0 .* site=\['plot', 'year'\]",
        ),
        (
            lambda d: build(pd.concat([d, d[5:6]]), order="visit"),
            "duplicates, a tie at visit = 2 in site 1",
        ),
        (lambda d: build(d, weights=LastTrial()), "needs order="),
        (lambda d: build(d.assign(y=d["y"] / 2)), "'y' has 0.5 in row"),
        (lambda d: build(d.assign(y="yes")), "'y' has 'yes' in row 0"),
        (lambda d: build(d, site="station"), "no column 'station'"),
        (lambda d: build(d, detection="y ~ wind"), "nothing to the left"),
        (lambda d: build(d, "y ~ np.log(elevation)"), r"'np.log\(elevation\)' is nan in row"),
        (
            lambda d: build(d.assign(wind=d["wind"].astype(str).str.replace(".", ","))),
            "'wind' looks numeric",
        ),
        (lambda d: build(d, "y ~ 1").score_test(), "no default null"),
        (lambda d: build(d).fit(penalty="firth"), "SequentialLogit only"),
    ],
)
def test_bad_input(data, action, message):
    with pytest.raises(ValueError, match=message):
        action(data)
