"""The order and spacing of seasons, and what is checked or compared season by season."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from occupancy import (
    BoundaryWarning,
    ConvergenceWarning,
    DynamicOccupancy,
    Occupancy,
    RoyleNichols,
    to_long,
)
from tests.data import public, reference
from tests.occupancy.surveys import survey

DATA = survey(np.random.default_rng(0), 80, 6, 3, persistence=0.7, trend=0.9, regions=4)
SURVEYED = DATA[DATA["year"].isin([0, 1, 4, 5])]
YEARS = 2016, 2017, 2020, 2021


def fit(data, formula="y ~ 1", **options):
    return DynamicOccupancy(formula, data, site="plot", season="year").fit(**options)


def labelled(labels):
    codes = pd.factorize(SURVEYED["year"], sort=True)[0]
    return SURVEYED.assign(year=pd.Series(labels)[codes].array)


@pytest.mark.parametrize(
    "labels",
    [
        [str(year) for year in YEARS],
        [f"{year}/{year - 1999}" for year in YEARS],
        ["S08", "S09", "S12", "S13"],
        [16, 17, 20, 21],
        pd.PeriodIndex(map(str, YEARS), freq="Y"),
        pd.PeriodIndex([f"{year}-05" for year in YEARS], freq="M"),
        pd.to_datetime(["2016-05-01", "2017-04-20", "2020-06-03", "2021-05-09"]),
        [f"{year}-05-01" for year in YEARS],
        [datetime.date(year, 5, 1) for year in YEARS],
        pd.Categorical(map(str, YEARS)),
    ],
)
def test_unsurveyed_years_count_however_they_are_written(labels):
    res = fit(labelled(labels))
    assert_allclose(res.params, fit(SURVEYED).params, atol=1e-7)
    assert res.mean_occupancy().index[[0, 1, 4, 5]].tolist() == list(labels)


@pytest.mark.parametrize(
    "labels",
    [
        [20191, 20192, 20201, 20202],
        [191, 192, 201, 202],
        [11, 12, 21, 22],
        [98, 99, 0, 1],
        [2019.1, 2019.2, 2020.1, 2020.2],
        ["W98", "W99", "W00", "W01"],
        ["FA11", "SP12", "FA13", "SP14"],
        ["2019-1", "2019-2", "2021-1", "2021-2"],
        ["W", "S", "U", "F"],
        pd.to_datetime(["2019-04-01", "2019-08-01", "2020-04-01", "2021-04-01"]),
    ],
)
def test_an_order_or_spacing_that_is_a_guess_is_asked_for(labels):
    with pytest.raises(ValueError, match="column 'year' has .* Number the seasons"):
        fit(labelled(labels))


def test_two_seasons_need_only_an_order():
    data = labelled(["y2013_14", "y2015", "y2016", "y2017"])
    res = fit(data[data["year"] < "y2016"])
    assert res.mean_occupancy().index.tolist() == ["y2013_14", "y2015"]


@pytest.mark.parametrize(
    "labels",
    [
        ["2019-1", "2019-2", "2020-1", "2020-2"],
        [2019, 2019.5, 2020, 2020.5],
        pd.to_datetime(["2019-04-01", "2019-08-01", "2020-04-05", "2020-07-28"]),
    ],
)
def test_several_seasons_in_a_year(labels):
    assert_allclose(fit(labelled(labels)).params, fit(labelled(range(4))).params, atol=1e-7)


def test_to_long_takes_several_seasons_across_a_century():
    names = [f"det{year}{visit}" for year in ("99", "00") for visit in (1, 2)]
    wide = pd.DataFrame([[1, 0, 0, 0]], columns=names).assign(rain99=5, rain00=7)
    table = to_long(wide, "det", seasons=[1999, 2000], visit_covariates={"rain": "rain"})
    assert table.to_dict("list") == {
        "site": [1] * 4,
        "season": [1999, 1999, 2000, 2000],
        "visit": [1, 2, 1, 2],
        "y": [1, 0, 0, 0],
        "rain": [5, 5, 7, 7],
    }
    assert to_long(wide, "det", seasons={"a": 1, "b": 3})["visit"].tolist() == [1, 1, 2, 3]
    with pytest.raises(ValueError, match="order in time of 'det001'.* pass a list"):
        to_long(wide[sorted(names)], "det")
    with pytest.raises(ValueError, match="4 visits do not divide"):
        to_long(wide, "det", seasons=3)


def test_goodness_of_fit_sums_each_seasons_own_table():
    res = fit(DATA)
    psi, p = res.mean_occupancy()["predicted"], res.predict(which="p").iloc[0]
    histories = DATA.groupby(["year", "plot"])["y"].agg(tuple).groupby("year").value_counts()
    hits = np.array([sum(history) for _, history in histories.index])
    own = psi[histories.index.get_level_values("year")].to_numpy()
    expected = 80 * (own * p**hits * (1 - p) ** (3 - hits) + (1 - own) * (hits == 0))
    check = res.goodness_of_fit(n_resamples=19)
    assert check.statistic == pytest.approx((histories**2 / expected).sum() - 6 * 80)
    assert check.table.loc["5: 000", "observed"] == histories[5, (0, 0, 0)]
    table = res.goodness_of_fit("frequencies", n_resamples=19).table
    assert_allclose(table.filter(like=": 0 det", axis=0)["expected"], expected[hits == 0])
    assert_allclose(table.filter(like=": 0 det", axis=0)["observed"], histories[hits == 0])


@pytest.mark.slow
def test_the_crossbills_global_model_has_the_books_likelihood_and_c_hat():
    """Kery and Royle (2021), section 4.9. It has 73 parameters."""
    land = "(elev + I(elev**2)) * (forest + I(forest**2))"
    years = f"~ C(year) - 1 + {land}"
    dates = "date + I(date**2) + (date + I(date**2)):(elev + I(elev**2))"
    data, known = public("occupancy/crossbill_2001_2012"), reference("crossed")["crossbill_global"]
    formulas = years, years, f"{years} + {dates}"
    with pytest.warns(BoundaryWarning, match="fitted as 0"):
        res = DynamicOccupancy(f"y ~ {land}", data, *formulas, site="plot", season="year").fit()
    assert res.converged
    assert res.llf == pytest.approx(known["llf"], abs=0.01)
    assert res.goodness_of_fit(n_resamples=39).c_hat == pytest.approx(known["c_hat"], rel=0.15)


def test_a_fit_that_did_not_converge_has_no_goodness_of_fit():
    with pytest.warns(ConvergenceWarning):
        res = fit(DATA, maxiter=1)
    with pytest.raises(ValueError, match="did not converge"):
        res.goodness_of_fit()


FIRST = DATA[DATA["year"] == 0].assign(high=lambda d: d["x"] > 0)
SITES = FIRST.groupby("plot").first()


@pytest.mark.parametrize(
    ("model", "formula", "exog"),
    [
        (Occupancy, "y ~ 1", None),
        (Occupancy, "y ~ x", None),
        (Occupancy, "y ~ x", SITES),
        (Occupancy, "y ~ 1 + (1 | region)", None),
        (RoyleNichols, "y ~ x", None),
    ],
)
def test_samples_that_no_term_separates_are_not_compared(model, formula, exog):
    res, two = model(formula, FIRST, site="plot").fit(), {"levels": (0, 1)}
    for call, options in (
        (res.difference, two),
        (res.ratio, two),
        (res.pairwise, {}),
        (res.equivalence_test, two | {"margin": 0.1}),
    ):
        with pytest.raises(ValueError, match=r"separates 0 from 1.* add C\(region\)"):
            call("region", exog, **options)


def test_samples_that_a_term_separates_are_compared():
    res = Occupancy("y ~ x", FIRST, site="plot").fit()
    means = res.mean_occupancy(by="high")["predicted"]
    assert res.difference("high")["estimate"] == pytest.approx(means[False] - means[True])
    scenarios = pd.concat([SITES.assign(plan=0), SITES.assign(plan=1, x=SITES["x"] + 0.2)])
    assert np.sign(res.difference("plan", scenarios)["estimate"]) == -np.sign(res.params["psi:x"])
    with pytest.raises(ValueError, match=r"add C\(plan\)"):
        res.difference("plan", pd.concat([SITES.assign(plan=0), SITES.assign(plan=1)]))
    assert len(fit(DATA, "y ~ x").pairwise()) == 15
    assert fit(DATA, "y ~ C(area)").difference("area")["se"] > 0
    with pytest.raises(ValueError, match=r"add C\(area\)"):
        fit(DATA, "y ~ x").difference("area")
