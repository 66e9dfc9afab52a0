"""Dates and durations, as the order of trials and as covariates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from binaryseq import LastTrial, SequentialLogit, runs_test
from occupancy import Occupancy, TwoSampleOccupancy
from tests.data import in_dateutil_zone, survey

Y = [0] * 6 + [1] * 6
# The clocks go back in the middle of these.
INSTANTS = pd.date_range("2024-10-27 00:05", periods=12, freq="9min", tz="UTC")
LOCAL = INSTANTS.tz_convert("Europe/London")
ZONES = ["Asia/Tokyo", "America/Lima", "UTC"] * 4
ORDERS = {
    "zone": LOCAL,
    "dateutil": None,
    "text with offsets": [t.isoformat() for t in LOCAL],
    "objects in several zones": [t.tz_convert(z) for t, z in zip(LOCAL, ZONES, strict=True)],
    "arrow": pd.Series(LOCAL).convert_dtypes(dtype_backend="pyarrow"),
    "categorical text": pd.Categorical([t.isoformat() for t in LOCAL]),
    "durations": (INSTANTS - INSTANTS[0]).to_pytimedelta(),
    "times of day": INSTANTS.time,
    "compact dates as numbers": [*range(20111226, 20111232), *range(20120101, 20120107)],
    "periods": pd.period_range("2023-07", periods=12, freq="M"),
    "counting text": [str(n) for n in range(1, 13)],
    "padded text": [f"{n:03}" for n in range(1, 13)],
    "years as text": [str(n) for n in range(1995, 2007)],
    "compact dates": list(pd.date_range("2023-12-25", periods=12).strftime("%Y%m%d")),
}


@pytest.mark.parametrize("form", ORDERS)
def test_order_is_by_the_instant(form):
    times = in_dateutil_zone(INSTANTS) if form == "dateutil" else ORDERS[form]
    rows = pd.DataFrame({"y": Y, "t": times}).sample(frac=1, random_state=0)
    assert runs_test(rows["y"], order=rows["t"]).statistic == 2
    # With the trials numbered from 1, each one's history is the number of the one before.
    numbers = rows.index.to_numpy() + 1
    model = SequentialLogit(rows["y"], weights=LastTrial(of=numbers), order=rows["t"])
    assert_allclose(model.exog[:, 1], numbers - 1)


@pytest.mark.parametrize("form", ["%d.%m", "%d%m", "%d%m%Y", "%d%m%y", "%d/%m/%Y", "%m.%Y"])
def test_text_that_only_looks_like_a_number_is_no_order(form):
    days = pd.date_range("2023-11-28", periods=4, freq="31D" if "%d" not in form else "D")
    with pytest.raises(ValueError, match="order: column 'order'"):
        SequentialLogit([0, 0, 1, 1], order=list(days.strftime(form)))


def test_day_first_dates_that_were_read_as_numbers_are_no_order():
    with pytest.raises(ValueError, match="numbers or dates"):
        SequentialLogit([0, 0, 1, 1], order=[30012024, 31012024, 1022024, 2022024])


def test_dates_with_and_without_a_zone_are_refused():
    with pytest.raises(ValueError, match="row 1, which has no time zone"):
        SequentialLogit([0, 1], order=["2024-01-01T10:00+01:00", "2024-01-01T09:30"])


def test_gaps_count_days_across_a_change_of_clocks():
    days = pd.date_range("2024-10-22 08:00", periods=13, tz="Europe/London").delete(7)
    expected = SequentialLogit([*Y[:7], None, *Y[7:]]).fit(penalty="firth").llf
    naive = days.tz_localize(None)
    for order in (days, [t.isoformat() for t in days], naive - naive[0]):
        model = SequentialLogit(Y, order=order, gaps="missing")
        assert model.fit(penalty="firth").llf == pytest.approx(expected)


@pytest.mark.parametrize(
    "order",
    [np.arange(12) * 5, *(pd.date_range("2021-03-01", periods=12, freq=f) for f in ("7D", "MS"))],
)
def test_gaps_that_separate_every_trial_are_refused(order):
    with pytest.raises(ValueError, match="gaps='missing' counts in steps"):
        SequentialLogit(Y, order=order, gaps="missing")
    data = {"y": Y, "t": order, "site": 1}
    with pytest.raises(ValueError, match="gaps='missing' counts in steps"):
        Occupancy("y ~ 1", data, site="site", order="t", gaps="missing", weights=LastTrial())


@pytest.fixture(scope="module")
def dated():
    data = survey(80)
    data["day"] = data["visit"] * 9 + data["site"] % 30
    return data.assign(date=pd.Timestamp("2021-03-25") + pd.to_timedelta(data["day"], unit="D"))


def fit(data, detection):
    return Occupancy("y ~ 1", data, detection, site="site").fit()


COLUMNS = {
    "objects": lambda t: t.dt.date,
    "seconds": lambda t: t.astype("datetime64[s]"),
    "zone": lambda t: t.dt.tz_localize("Europe/Paris"),
    "text": lambda t: t.dt.strftime("%Y-%m-%d"),
    "slashes": lambda t: t.dt.strftime("%Y/%m/%d"),
    "periods": lambda t: t.dt.to_period("D"),
    "arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dates": lambda t: t.dt.date.astype("date32[pyarrow]"),
    "durations": lambda t: t - pd.Timestamp("2021-03-25"),
    "duration objects": lambda t: (t - pd.Timestamp("2021-03-25")).astype(object),
}


@pytest.mark.parametrize("form", COLUMNS)
def test_dates_and_durations_are_days(dated, form):
    data, expected = dated.assign(date=COLUMNS[form](dated["date"])), fit(dated, "~ day")
    res = pickle.loads(pickle.dumps(fit(data, "~ date")))
    assert_allclose(res.params["p:date"], expected.params["p:day"], atol=1e-8)
    assert_allclose(res.predict(data[:5], which="p"), expected.predict(which="p")[:5], atol=1e-7)
    slope = SequentialLogit(data["y"], data[["date"]]).fit().params["date"]
    assert_allclose(slope, SequentialLogit(data["y"], data[["day"]]).fit().params["day"], atol=1e-8)


@pytest.mark.parametrize("form", ["objects", "zone", "text", "arrow"])
@pytest.mark.parametrize(
    ("terms", "plain"),
    [
        ("C(date.dt.month)", "C(month)"),
        ("scale(date) + I(date.dt.day_of_year ** 2)", "day + I(day ** 2)"),
        ("I((date - date.min()).dt.days)", "day"),
        ("I(date >= '2021-05-01')", "I(month >= 5)"),
    ],
)
def test_formulas_see_dates(dated, form, terms, plain):
    data = dated.assign(date=COLUMNS[form](dated["date"]), month=dated["date"].dt.month)
    res, expected = fit(data, f"~ {terms}"), fit(data, f"~ {plain}")
    assert res.llf == pytest.approx(expected.llf)
    assert_allclose(res.predict(data[-2:], which="p"), expected.predict(which="p")[-2:], atol=1e-6)


def test_new_dates_are_read_in_the_zone_of_the_fit(dated):
    data = dated.assign(date=(dated["date"] + dated["visit"] * pd.Timedelta(hours=3)))
    data["date"] = data["date"].dt.tz_localize("Australia/Perth")
    res, new = fit(data, "~ date.dt.hour"), data[:4]
    elsewhere = new.assign(date=new["date"].dt.tz_convert("America/Lima"))
    assert_allclose(res.predict(elsewhere, which="p"), res.predict(which="p")[:4])
    with pytest.raises(ValueError, match="'date' had dates in the fit"):
        res.predict({"date": [18_700]}, which="p")


def test_a_month_seen_only_at_missed_visits(dated):
    data = dated.assign(y=dated["y"].mask(dated["date"].dt.month == 5))
    assert fit(data, "~ C(date.dt.day > 15) + C(date.dt.month)").llf == pytest.approx(
        fit(data.dropna(), "~ C(date.dt.day > 15)").llf
    )


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d-%b-%y", "%H:%M"])
def test_other_text_dates_are_not_a_factor(dated, form):
    with pytest.raises(ValueError, match="'date' looks like dates"):
        fit(dated.assign(date=dated["date"].dt.strftime(form)), "~ date")


def test_two_samples_by_the_year_of_a_date(dated):
    data = dated.assign(date=dated["year"].map({"a": "2020-05-01", "b": "2021-05-01"}))
    model = TwoSampleOccupancy.from_formula("y ~ date.dt.year", data, site="site")
    assert model.exog_names[::2] == ["psi[2020]", "psi[2021]"]
