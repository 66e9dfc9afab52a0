"""Plots draw the numbers that the results report."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import binaryseq
from binaryseq import Lag, SequentialLogit, Streak, runs_test, wilcoxon_test
from occupancy import Occupancy, datasets
from tests.project.models import build, frame

pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture
def ax():
    figure, axes = pyplot.subplots()
    yield axes
    figure.canvas.draw()
    pyplot.close("all")


def bars(collection):
    return np.array(collection.get_segments())[:, :, 1]


def test_the_sequence(ax):
    data = frame("sequential")
    res, rows = build("sequential", data).fit(), data["site"] == "s02"
    assert res.plot_sequence("s02", ax=ax) is ax.figure
    assert_allclose([line.get_ydata() for line in ax.lines], [data["y"][rows], res.predict()[rows]])
    with pytest.raises(ValueError, match="no sequence 'x'"):
        res.plot_sequence("x")


def test_the_kernel(ax):
    res = build("sequential", frame("sequential")).fit()
    assert res.plot_kernel(3, ax=ax) is ax.figure
    assert_allclose(bars(ax.collections[0]), np.outer([1, 0.5, 0.25], res.conf_int().loc["b"]))
    with pytest.raises(ValueError, match="not linear"):
        SequentialLogit(frame("sequential")["y"], weights=Streak(2)).fit().plot_kernel()


def test_null_distributions(ax):
    assert runs_test("0001111000").plot(ax) is ax.figure
    assert bars(ax.collections[0])[:2, 1].sum() == pytest.approx(10 / 210)
    assert ax.lines[0].get_xdata()[0] == 3
    model = SequentialLogit(frame("sequential")["y"])
    for test in (
        model.score_test(),
        model.score_test(method="asymptotic"),
        wilcoxon_test(frame("sequential")["y"]),
    ):
        assert f"{test.pvalue:.4f}" in test.plot().axes[0].get_title()


def test_two_samples(ax):
    data = frame("two_sample")
    res = build("two_sample", data.assign(year=data["year"] + r"$\bad$")).fit()
    assert res.plot(ax=ax) is ax.figure
    assert_allclose(bars(ax.collections[0]), res.conf_int()[::2])


def test_effect_curves(ax):
    res = build("regression", frame("regression")).fit()
    assert res.plot_effect("x", at={"year": "b"}, ax=ax) is ax.figure
    x, y = ax.lines[0].get_data()
    assert_allclose(y, res.predict({"x": x, "year": "b"}))
    assert "detection" in res.plot_effect("wind").axes[0].get_ylabel()
    assert [tick.get_text() for tick in res.plot_effect("year").axes[0].get_xticklabels()] == [
        "a",
        "b",
    ]


def test_several_settings_a_rug_and_what_is_held(ax):
    data = datasets.two_years(40).data
    res = Occupancy("y ~ year + elevation", data, "~ wind", site=["plot", "year"]).fit()
    res.plot_effect("elevation", at={"year": [2023, 2024]}, ax=ax)
    for line, year in zip(ax.lines, (2023, 2024), strict=True):
        assert line.get_label() == f"year = {year}"
        assert_allclose(
            line.get_ydata(), res.predict({"elevation": line.get_xdata(), "year": year})
        )
    assert_allclose(
        np.array(ax.collections[-1].get_segments())[:, 0, 0], np.unique(data["elevation"])
    )
    for model in (res, pickle.loads(pickle.dumps(res))):
        years = model.plot_effect("year").axes[0]
        years.figure.canvas.draw()
        assert {"2023", "2024"} <= {tick.get_text() for tick in years.get_xticklabels()}
        assert (years.get_xticks() % 1 == 0).all()
        assert years.get_title() == f"at elevation = {data['elevation'].mean():.0f}"
    for values in ([], range(11)):
        with pytest.raises(ValueError, match="from 1 to 10 curves"):
            res.plot_effect("elevation", at={"year": values})


def test_psychometric_curves_at_several_settings(ax):
    res = build("sequential", frame("sequential")).fit()
    res.plot_effect("x", at={"year": ["a", "b"]}, ax=ax)
    assert ax.lines[3].get_label() == "year = b, after 1"
    alone = res.plot_effect("x", at={"year": "b"}).axes[0]
    assert_allclose(ax.lines[3].get_data(), alone.lines[1].get_data())
    assert alone.get_title() == "at year = b"
    assert res.plot_effect("x").axes[0].get_title() == "averaged over year"


@pytest.mark.parametrize("dates", ["column", "text", "index", "values"])
def test_a_long_sequence_has_dates_and_running_means(dates, ax):
    data = binaryseq.datasets.wet_days().data
    if dates == "index":
        model = SequentialLogit(data.set_index("date")["wet"])
    elif dates == "values":
        model = SequentialLogit(data["wet"].to_numpy()[::-1], order=data["date"].to_numpy()[::-1])
    else:
        given = data.astype({"date": str} if dates == "text" else {})[::-1]
        model = SequentialLogit.from_formula("wet ~ 1", given, order="date")
    model.fit().plot_sequence(ax=ax)
    assert (ax.lines[1].get_xdata() == data["date"].to_numpy()).all()
    assert ax.lines[1].get_ydata()[100] == pytest.approx(data["wet"][75:125].mean())
    assert ax.get_xlabel() == "date"


def test_the_kernel_leaves_out_lags_without_a_weight(ax):
    y = frame("sequential")["y"]
    SequentialLogit(y, weights={"one": Lag(1), "three": Lag(3)}).fit().plot_kernel(ax=ax)
    lags, effects = ax.lines[1].get_data()
    assert (lags.tolist(), np.isnan(effects).tolist()) == ([1, 2, 3], [False, True, False])
    with pytest.raises(ValueError, match="no history"):
        SequentialLogit(y, weights=None).fit().plot_kernel()
