"""The two-sample model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime

import occupancy
from occupancy import (
    IdentificationWarning,
    NegativeStatisticWarning,
    Occupancy,
    TwoSampleOccupancy,
    UnreliableTestWarning,
)
from tests.data import public, reference, survey
from tests.studies import optimum

quiet = pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")


def fit(first, second):
    detected, detections, sites, visits = zip(first, second, strict=True)
    return TwoSampleOccupancy.from_totals(sites, visits, detected, detections).fit()


def four_tests(res, **options):
    return (
        res.wald_test(**options),
        res.lr_test(**options),
        res.score_test(**options),
        res.score_test(information="observed", **options),
    )


def text(res):
    return " ".join(str(res.summary()).split())


@quiet
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((35, 60, 50, 3), (28, 47, 50, 3), (0.736126, 1.430761, 1.381329, 1.367460, 1.482697)),
        ((35, 60, 50, 3), (14, 22, 50, 3), (0.727310, 13.563075, 7.694794, 7.519420, -10.788498)),
        ((30, 70, 60, 4), (12, 20, 35, 3), (0.488627, 0.934030, 0.843983, 0.816010, 0.989510)),
        ((45, 62, 50, 3), (44, 60, 50, 3), (1, 0, 0, 0.000134, 0.016363)),
        ((23, 42, 27, 3), (10, 18, 14, 3), (0.896022, 0.718662, 0.707186, 0.712694, 0.781262)),
    ],
)
def test_the_worked_table(first, second, expected):
    res = fit(first, second)
    found = [
        res.fit("psi[1] = psi[2]").params.iloc[0],
        *(test.statistic for test in four_tests(res, method="asymptotic")),
    ]
    assert found == pytest.approx(expected, abs=1e-6)


@quiet
@pytest.mark.parametrize(
    "name", ["weta", "grosbeak", "black_bear", "marsh_rabbit", "chicago_opossum", "coyote"]
)
def test_reference_values(name):
    case = reference("occupancy")["cases"][f"{name}_two_sample"]
    expected = case["two_sample"]
    res = TwoSampleOccupancy.from_formula(
        expected["formula"], public(f"occupancy/{name}"), site="site"
    ).fit()
    names = [f"psi[{level}]" for level in expected["levels"]]
    assert_allclose(res.params[names], expected["psi"], atol=1e-5)
    assert_allclose(res.params.iloc[1::2], expected["p"], atol=1e-5)
    assert_allclose(res.bse[names], expected["psi_se"], rtol=1e-4)
    assert_allclose(
        res.fit(" = ".join(names)).params.iloc[[0, 1, 3]],
        [expected["psi_null"], *expected["p_null"]],
        atol=1e-5,
    )
    keys = "wald_observed_information", "lr", "score_expected", "score_observed"
    assert_allclose(
        [t.statistic for t in four_tests(res, method="asymptotic")],
        [expected[key] for key in keys],
        rtol=1e-4,
    )
    assert (res.llf, res.nobs) == pytest.approx(
        (case["regression"]["llf"], case["regression"]["nobs"])
    )


def test_the_opossums_statistic_is_negative():
    res = TwoSampleOccupancy.from_formula(
        "y ~ season", public("occupancy/chicago_opossum"), site="site"
    ).fit()
    with pytest.warns(NegativeStatisticWarning, match="not positive definite"):
        standard = res.score_test(information="observed")
    modified = res.score_test(information="observed", rule="modified")
    assert round(standard.statistic, 4) == round(modified.statistic, 4) == -4.3818
    assert (standard.pvalue, standard.reject, modified.pvalue, modified.reject) == (
        1,
        False,
        0,
        True,
    )
    assert standard.eigenvalues[0] < 0 < standard.eigenvalues[1]


@pytest.fixture
def data():
    frame = survey(60)
    return frame.assign(y=frame["y"].mask(frame.index % 11 == 0))


def test_derivatives(data):
    model, params = (
        TwoSampleOccupancy.from_formula("y ~ year", data, site="site"),
        np.array([0.7, 0.4, 0.5, 0.2]),
    )
    assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, centered=True), rtol=1e-6
    )
    assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, centered=True), rtol=1e-6
    )
    assert_allclose(
        model.score_obs(params), approx_fprime(params, model.loglikeobs, centered=True), rtol=1e-6
    )
    assert model.loglikeobs(params).sum() == pytest.approx(model.loglike(params))


def test_expected_information_by_enumeration():
    params, expected = [0.7, 0.4, 0.5, 0.2], 0
    for y in itertools.product([0, 1], repeat=7):
        model = TwoSampleOccupancy.from_histories([y[:3], y[3:5]], [y[5:]])
        expected += np.exp(model.loglike(params)) * np.outer(
            model.score(params), model.score(params)
        )
    assert_allclose(model.information(params), expected, atol=1e-10)


@quiet
def test_input_form_and_order_change_nothing():
    data = survey(40)
    sites = data.groupby(["year", "plot"])["y"].agg(["sum", "size"]).reset_index()
    tables = [part["y"].to_numpy().reshape(-1, 4) for _, part in data.groupby("year")]
    counts = [table.sum(axis=1) for table in tables]
    models = [
        TwoSampleOccupancy.from_formula("y ~ year", data, site="plot"),
        TwoSampleOccupancy.from_formula(
            "y ~ C(year)", data.sample(frac=1, random_state=0), site="site", order="visit"
        ),
        TwoSampleOccupancy.from_formula(
            "y ~ year", data.assign(y=data["y"] * 3), site=["plot", "year"]
        ),
        TwoSampleOccupancy.from_formula("sum ~ year", sites, visits="size"),
        TwoSampleOccupancy.from_formula("sum ~ year", sites[::-1], visits=4, site="plot"),
        TwoSampleOccupancy.from_histories(*tables),
        TwoSampleOccupancy.from_histories(
            *(["".join(f"{v:.0f}" for v in row) + "-" for row in table] for table in tables)
        ),
        TwoSampleOccupancy.from_totals(
            20, 4, [np.count_nonzero(c) for c in counts], [c.sum() for c in counts]
        ),
    ]

    def numbers(res, order=slice(None)):
        tests = four_tests(res, method="resample", n_resamples=199)
        return [
            *res.params.iloc[order],
            *res.bse.iloc[order],
            res.llf,
            res.nobs,
            *(t.statistic for t in tests),
            *(t.pvalue for t in tests),
        ]

    expected = numbers(models[0].fit(cov_type="nonrobust"))
    for model in models[1:]:
        assert_allclose(numbers(model.fit(cov_type="nonrobust")), expected)
    swapped = TwoSampleOccupancy.from_histories(*tables[::-1]).fit()
    assert_allclose(numbers(swapped, [2, 3, 0, 1]), expected, rtol=1e-7)
    assert_allclose(
        -swapped.difference().iloc[[0, 3, 2]],
        models[0].fit(cov_type="nonrobust").difference().iloc[[0, 2, 3]],
        atol=1e-6,
    )


def test_boundary_estimates():
    res = fit((45, 62, 50, 3), (10, 30, 40, 3))
    assert res.params.tolist() == pytest.approx([1, 62 / 150, 0.25, 1])
    expected = np.linalg.inv(res.model.information(res.params)[:2, :2])
    assert_allclose(res.bse, [*np.sqrt(np.diag(expected)), np.sqrt(0.25 * 0.75 / 40), np.nan])
    assert res.conf_int().loc["psi[1]", 1] == res.conf_int().loc["p[2]", 1] == 1
    assert all(test.reject for test in four_tests(res, method="asymptotic")[:3])
    assert "psi[1] = 1 is on the boundary" in text(res)


@pytest.mark.parametrize("saturated", [(12, 840, 12, 70), (12, 500, 12, 70)])
def test_a_saturated_sample_leaves_the_other_alone(saturated):
    res, alone = fit(saturated, (10, 18, 14, 3)), fit((23, 42, 27, 3), (10, 18, 14, 3))
    assert_allclose(res.bse[2:], alone.bse[2:], rtol=1e-6)
    assert res.bse.iloc[0] == pytest.approx(0, abs=1e-10)


def test_perfect_detection_is_two_proportions():
    res = fit((30, 90, 50, 3), (18, 54, 45, 3))
    table = [[30, 20], [18, 27]]
    assert res.score_test().pvalue == pytest.approx(
        stats.chi2_contingency(table, correction=False).pvalue
    )
    assert res.lr_test().statistic == pytest.approx(
        stats.chi2_contingency(table, False, "log-likelihood").statistic
    )


def test_sparse_fits_reach_the_global_maximum():
    assert optimum.two_sample_shortfalls(120).max() < 1e-6


def test_two_modes_that_nearly_touch():
    res = fit((1, 2, 36, 2), (7, 13, 44, 5)).fit("psi[1] = psi[2]")
    assert res.llf == pytest.approx(-48.640165, abs=1e-6)  # by EM; the other mode has -48.684


def test_profile_intervals_against_a_separate_optimiser():
    res = fit((23, 42, 27, 3), (10, 18, 14, 3))

    def profile(complete, bounds):
        starts = itertools.product(*[np.linspace(*pair, 4)[1:3] for pair in bounds])
        return -min(
            optimize.minimize(lambda x: -res.model.loglike(complete(*x)), start, bounds=bounds).fun
            for start in starts
        )

    inside, drop = (0.01, 0.99), stats.chi2.isf(0.05, 1) / 2
    lower = res.conf_int().loc["psi[2]", 0]
    assert res.llf - profile(lambda a, b, c: [a, b, lower, c], [inside] * 3) == pytest.approx(
        drop, abs=1e-4
    )
    for end in res.difference(method="profile")[["ci_lower", "ci_upper"]]:
        bounds = [(max(0.01, -end + 0.01), min(1, 1 - end)), inside, inside]
        assert res.llf - profile(
            lambda a, b, c, end=end: [min(a + end, 1), b, a, c], bounds
        ) == pytest.approx(drop, abs=1e-4)


@pytest.mark.parametrize(
    ("first", "cause"), [((0, 0, 20, 3), "no detections"), ((6, 6, 20, 1), "a single visit")]
)
def test_an_unidentified_sample(first, cause):
    with pytest.warns(IdentificationWarning, match=f"Sample 1 has {cause}"):
        res = fit(first, (10, 18, 14, 3))
    assert_allclose(res.params, [np.nan, np.nan, 0.789887, 0.542573], atol=1e-6)
    for test in four_tests(res):
        assert (np.isnan(test.pvalue), test.reject, cause in test.reason) == (True, False, True)
    assert res.difference().isna().all()
    assert cause in text(res)


def test_saturation_is_warned_of_and_calibrated():
    res = fit((20, 84, 20, 6), (19, 80, 20, 6))
    with pytest.warns(UnreliableTestWarning, match="nearly every site"):
        textbook, default = (
            res.score_test(information="observed", method=m) for m in ("asymptotic", "auto")
        )
    assert (round(textbook.statistic, 1), round(res.score_test().statistic, 2)) == (20.3, 1.03)
    assert (textbook.reject, default.reject, default.method) == (True, False, "resample")


def test_the_modified_rule_shows_its_price():
    res = fit((9, 11, 30, 3), (4, 5, 30, 3))
    test = res.score_test(information="observed", rule="modified")
    psi, p1, _, p2 = res.fit("psi[1] = psi[2]").params
    assert test.size == pytest.approx(occupancy.power(psi, (p1, p2), 30, 3)["score_modified"])
    assert (test.reject, res.score_test().reject, res.score_test().size) == (True, False, None)
    assert f"true size at the fitted null is {test.size:.1%}" in text(res)
    assert "true size" not in text(fit((35, 60, 50, 3), (14, 22, 50, 3)))


def test_the_resampled_modified_rule():
    res = fit((9, 11, 30, 3), (4, 5, 30, 3))
    psi, p1, _, p2 = res.fit("psi[1] = psi[2]").params
    null = occupancy.simulate_statistics(psi, (p1, p2), 30, 3, 20_000, rng=1).dropna()
    test = res.score_test(information="observed", rule="modified", method="resample")
    assert test.statistic < 0
    expected = (
        (null["score_observed"] < 0) & (null["score_expected"] >= res.score_test().statistic - 1e-6)
    ).mean()
    assert test.pvalue == pytest.approx(expected, abs=0.012)


def test_greater_means_a_higher_first_psi():
    res = fit((35, 80, 50, 3), (14, 30, 50, 3))
    assert res.lr_test(alternative="greater").reject
    assert not res.lr_test(alternative="less").reject


def test_clusters_allow_for_paired_plots():
    first = survey(80)
    data = pd.concat(
        [first.assign(year="a"), first.assign(year="b", y=first["y"] * (first["site"] > 9))],
        ignore_index=True,
    )
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
    model = TwoSampleOccupancy.from_formula("y ~ year", data, site="site")
    plain, robust = model.fit(cov_type="nonrobust"), model.fit(**options)
    scores = model.score_obs(robust.params).reshape(2, 80, 4).sum(axis=0)
    sandwich = plain.cov_params().to_numpy() @ scores.T @ scores @ plain.cov_params().to_numpy()
    raw = model.fit(cov_type="cluster", cov_kwds={"groups": "site", "use_correction": False})
    assert_allclose(raw.cov_params(), sandwich, rtol=1e-6)
    assert_allclose(robust.cov_params(), model.fit().cov_params())
    assert robust.difference()["se"] < plain.difference()["se"] / 2
    assert "assumes independence" in robust.lr_test(method="asymptotic").reason
    regression = Occupancy("y ~ year", data, "~ year", site=["site", "year"]).fit(**options)
    assert robust.score_test(method="asymptotic").statistic == pytest.approx(
        regression.score_test(method="asymptotic").statistic, rel=1e-6
    )
    assert robust.score_test().statistic > 3 * plain.score_test().statistic
    assert robust.wald_test(method="resample", n_resamples=99).method == "resample"
    assert robust.bootstrap(400).eval("`psi[a]` - `psi[b]`").std() == pytest.approx(
        robust.difference()["se"], rel=0.2
    )


def test_simulate_and_bootstrap(data):
    res = TwoSampleOccupancy.from_formula("y ~ year", data, site="site").fit()
    draws = res.simulate(2000, rng=0)
    assert draws[0].isna().equals(data["y"].isna().rename(0))
    assert_allclose(
        draws.mean(axis=1).groupby(data["year"]).mean(),
        res.predict() * res.predict(which="p"),
        atol=0.006,
    )
    totals = fit((35, 80, 50, 3), (14, 30, 50, 3)).simulate(4000, rng=0).mean(axis=1)
    assert_allclose(totals, [35, 14, 80, 30], rtol=0.02)
    large = TwoSampleOccupancy.from_formula("y ~ year", survey(400), site="site").fit()
    assert_allclose(large.bootstrap().std(), large.bse, rtol=0.2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda d: TwoSampleOccupancy.from_totals(20, 3, (5, 5), (16, 5)),
            "sample 1: 16 detections are impossible",
        ),
        (
            lambda d: TwoSampleOccupancy.from_totals(20, 3, (5, 21), (5, 25)),
            "sample 2: detected is 21",
        ),
        (lambda d: TwoSampleOccupancy.from_totals(9, 10**9, 5, 5), "limited to"),
        (lambda d: TwoSampleOccupancy.from_totals((9, 9, 9), 3, 5, 5), "two samples"),
        (
            lambda d: TwoSampleOccupancy.from_formula(
                "n ~ year", {"n": [1, 4], "year": [1, 2]}, visits=3
            ),
            "4 detections in row 1, more than its 3",
        ),
        (
            lambda d: TwoSampleOccupancy.from_formula("y ~ year", d[d["year"] == "a"], site="site"),
            "two samples, but has 1",
        ),
        (
            lambda d: TwoSampleOccupancy.from_formula("y ~ visit", d, site="site"),
            "two samples, but has 4",
        ),
        (
            lambda d: TwoSampleOccupancy.from_formula("y ~ year + wind", d, site="site"),
            "use Occupancy",
        ),
        (lambda d: TwoSampleOccupancy.from_formula("y ~ year", d), "give site="),
        (
            lambda d: TwoSampleOccupancy.from_formula(
                "y ~ year", d.assign(visit=1), site="site", order="visit"
            ),
            "duplicates",
        ),
        (
            lambda d: TwoSampleOccupancy.from_formula(
                "y ~ year", d.assign(y=d["y"] - 1), site="site"
            ),
            "'y' has -1.0 in row",
        ),
        (
            lambda d: TwoSampleOccupancy.from_histories(np.array([[0, 0.5]]), [[1, 0]]),
            "0.5 in row 0, column 1",
        ),
        (lambda d: TwoSampleOccupancy.from_histories([0, 1], [[1, 0]]), "a row for each site"),
        (
            lambda d: fit((5, 8, 9, 3), (5, 8, 9, 3)).wald_test("psi[3] = 0.5"),
            r"'psi\[1\]', 'p\[1\]'",
        ),
        (lambda d: fit((5, 8, 9, 3), (5, 8, 9, 3)).wald_test("psi[1] = 2"), "outside"),
        (lambda d: fit((5, 8, 9, 3), (5, 8, 9, 3)).independence_test(), "each visit"),
    ],
)
def test_bad_input(data, action, message):
    with pytest.raises(ValueError, match=message):
        action(data)
