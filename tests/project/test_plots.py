"""Plots draw the numbers that the results report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from binaryseq import SequentialLogit, Streak, runs_test, wilcoxon_test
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
