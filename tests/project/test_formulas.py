"""Formulas are read as syntax, and mean the same on new data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from binaryseq import ExtrapolationWarning, SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy
from tests import data as made
from tests.data import survey, trials


@pytest.fixture(scope="module")
def data():
    return survey(100).rename(columns={"elevation": "x"})


def test_a_formula_finds_a_function_that_was_imported_lazily(tmp_path, monkeypatch):
    # A name from a module that is already loaded is bound at once.
    (tmp_path / "unloaded.py").write_text("from numpy import tanh")
    monkeypatch.syspath_prepend(tmp_path)
    rows = trials(1, 100)
    names = {"SequentialLogit": SequentialLogit, "rows": rows}
    exec("lazy from unloaded import tanh", names)
    exec("model = SequentialLogit.from_formula('y ~ tanh(x)', rows)", names)
    assert_allclose(names["model"].exog[:, 1], np.tanh(rows["x"]))


def fit(terms, data, **options):
    return Occupancy(f"y ~ {terms}", data, site="site", eval_env=1, **options).fit()


@pytest.mark.parametrize("terms", ["x + C(x_class)", "x + C(x > 0)", "x + C(Q('x_class'))"])
def test_only_the_argument_of_c_is_a_factor(data, terms):
    data = data.assign(x_class=data["x"] > 0)
    new = {"x": [0.123], "x_class": [True]}
    assert_allclose(fit(terms, data).predict(new), fit("x + x_class", data).predict(new))


def test_a_constant_whose_name_ends_a_function(data):
    p = 2.0  # noqa: F841
    assert fit("np.exp(x / p)", data).llf == pytest.approx(fit("np.exp(x / 2)", data).llf)


@pytest.mark.parametrize("name", ["exp", "scale", "C", "offset", "factor"])
def test_a_column_may_share_a_functions_name(data, name):
    data = data.assign(x=data["x"].round().clip(-1, 1) if name in ("C", "factor") else data["x"])
    renamed = data.rename(columns={"x": name})
    res, expected = fit(f"{name}({name})", renamed), fit(f"{name}(x)", data)
    assert_allclose(res.predict(renamed[:9]), expected.predict(data[:9]))


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I((x - np.mean(x)) / np.std(x))",
        "I(x - x.min() ** 2)",
        "np.log(x - x.min() + 1)",
        "I(x > x.median())",
        "center(x / x.max())",
        "pd.cut(x, [-9, 0, 9])",
    ],
)
def test_a_summary_of_the_data_is_kept(data, term):
    res = fit(term, data)
    for results in (res, pickle.loads(pickle.dumps(res))):
        found = [results.predict(data[row : row + 1]).iloc[0] for row in (0, 4, 8, 12)]
        assert_allclose(found, res.predict()[:4])
    assert any(term in name for name in res.params.index)


@pytest.mark.parametrize(
    "term", ["x.rank()", "pd.qcut(x, 3)", "I(x - x.groupby(year).transform('mean'))", "own(x)"]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_any_other_transform_of_the_whole_column_is_refused_for_new_data(data, term):
    def own(x):
        return x - x.mean()

    res = fit(term, data)
    with pytest.raises(ValueError, match="depends on the other rows"):
        res.predict(data[:8])


def test_a_summary_in_the_response_or_the_samples_is_kept(data):
    series = trials(1, 200)
    res = SequentialLogit.from_formula("I(x > x.median()) ~ 1", series).fit()
    assert_allclose(res.predict(series[:5]), res.predict()[:5])
    samples = TwoSampleOccupancy.from_formula("y ~ I(x > x.median())", data, site="site").fit()
    assert_allclose(samples.predict({"x": [5.0, 6.0]}), [samples.params["psi[True]"]] * 2)
    years = TwoSampleOccupancy.from_formula("y ~ C(year, Treatment('b'))", data, site="site")
    assert years.exog_names[0] == "psi[a]"


@pytest.mark.parametrize("term", ["height", "I(x * height)", "sites.x", "listed"])
def test_outside_values_for_each_site_are_refused(data, term):
    sites = data[::4]
    height = sites["x"].to_numpy()
    listed = height.tolist()  # noqa: F841
    with pytest.raises(ValueError, match="'(height|sites|listed)' is not a column"):
        fit(term, data.assign(site=-data["site"]))


def test_outside_values_for_each_row_are_a_column(data):
    listed = data["x"].tolist()  # noqa: F841
    assert fit("listed", data).llf == pytest.approx(fit("x", data).llf)


@pytest.mark.parametrize(
    ("habit", "python"),
    [
        ("log(x + 9)", "np.log(x + 9)"),
        ("sqrt(abs(x))", "np.abs(x) ** .5"),
        ("factor(year)", "year"),
    ],
)
def test_r_functions_work(data, habit, python):
    expected = fit(f"I({python})" if "x" in python else python, data)
    assert_allclose(fit(habit, data).params, expected.params)


@pytest.mark.parametrize(
    ("habit", "cure"),
    [
        ("I(x^2)", "I(x**2)"),
        ("x^2", "I(x**2)"),
        ("I(x / (10^3))", "I(x**2)"),
        ("(x + year)^2", "(a + b)**2"),
        ("poly(x, 2)", "x + I(x**2)"),
        ("as.factor(year)", "C(x)"),
        ("ifelse(x > 0, 1, 0)", "np.where"),
        ("I(x - mean(x))", "x.mean()"),
        ("`my x`", "Q("),
        ("x.m", "Q('x.m')"),
        ("offset(x):year", "cannot be part of the interaction"),
    ],
)
def test_other_r_habits_get_the_spelling(data, habit, cure):
    with pytest.raises(ValueError, match="formula") as error:
        fit(habit, data.assign(**{"x.m": 1}))
    assert cure in str(error.value)


def test_offsets_take_values(data):
    expected = fit("offset(x)", data).llf
    for values in (data["x"].to_numpy(), data["x"].tolist(), data["x"][::-1]):
        assert fit("1", data, offset=values).llf == pytest.approx(expected)
    assert fit("1", data.assign(offset=data["x"]), offset="offset").llf == pytest.approx(expected)
    both = fit("offset", data.assign(offset=data["year"]), offset=data["x"])
    assert both.llf == pytest.approx(fit("year + offset(x)", data).llf)
    by_visit = fit("1", data, detection_offset=data["wind"].to_numpy())
    assert by_visit.llf == pytest.approx(fit("1", data, detection="~ offset(wind)").llf)
    assert_allclose(fit("1", data, offset=1.5).params, fit("1", data).params - [1.5, 0], atol=1e-7)


def experiment(stimulus):
    rng = np.random.default_rng(0)
    y = rng.logistic(size=len(stimulus)) < stimulus
    correct = np.where(stimulus == 0, rng.random(len(y)) < 0.5, y == (stimulus > 0))
    size = rng.random(len(y))
    return pd.DataFrame({"y": y, "stimulus": stimulus, "correct": correct, "size": size})


STIMULI = {
    "sides": np.resize([-1.0, 1, 1], 120),
    "levels": np.resize([-2, -1, -0.5, 0, 0.5, 1, 2], 400),
    "continuous": np.random.default_rng(1).normal(size=400),
}


@pytest.mark.parametrize("stimulus", STIMULI)
@pytest.mark.parametrize(
    "term", ["correct", "I(y == (stimulus > 0))", "y", "size + C(correct)", "size:correct"]
)
def test_a_modulator_that_gives_the_response_away_is_refused(stimulus, term):
    data = experiment(STIMULI[stimulus])
    with pytest.raises(ValueError, match="gives that response away"):
        SequentialLogit.from_formula("y ~ stimulus + size", data, dependence=f"~ {term}")


@pytest.mark.parametrize("stimulus", STIMULI)
@pytest.mark.parametrize("term", ["before", "stimulus", "size"])
def test_other_modulators_are_taken_at_the_current_trial(stimulus, term):
    data = experiment(STIMULI[stimulus])
    data["before"] = data["correct"].shift(fill_value=True)
    res = SequentialLogit.from_formula("y ~ stimulus", data, dependence=f"~ {term}").fit()
    last = (data["y"] - 0.5).shift(fill_value=0)
    columns = np.column_stack([np.ones(len(data)), data["stimulus"], last, last * data[term]])
    assert_allclose(res.params, sm.Logit(data["y"], columns).fit(disp=0).params, atol=1e-6)
    if (stimulus, term) == ("sides", "before"):
        assert "The dependence varies with before at the current trial." in res.summary().notes


TRIALS = made.experiment(8, 1, 60).assign(f=lambda d: np.array(list("abc"))[d.index % 3])


def mixed(terms, **options):
    return SequentialLogit.from_formula(f"y ~ {terms}", TRIALS, groups="subject", **options)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0 + x + rt + (1 | subject) - rt", "0 + x + (1 | subject)"),
        ("x * rt + (1 | subject) - x:rt", "x + rt + (1 | subject)"),
        ("(1 | subject) - 1 + x", "0 + x + (1 | subject)"),
        ("-1 + (1 | subject) + x", "0 + x + (1 | subject)"),
        ("x + (1 | factor(subject))", "x + (1 | subject)"),
        ("x + (1 | as.factor(subject):C(session))", "x + (1 | subject:session)"),
        ("x + (0 + f || subject)", "x + (0 + f | subject)"),
        ("x + (x + f || subject)", "x + (1 | subject) + (0 + x | subject) + (0 + f | subject)"),
    ],
)
def test_random_terms_as_lme4_reads_them(written, meant):
    assert mixed(written).exog_names == mixed(meant).exog_names


def test_a_random_term_cannot_be_subtracted():
    with pytest.raises(ValueError, match="a random term is added"):
        mixed("x - (1 | subject)")


@pytest.mark.parametrize("options", [{}, {"weights": None}, {"start": "running"}])
def test_a_typical_subject_needs_only_the_covariates(options):
    res = mixed("x + (1 + rt | subject)", order="trial", **options).fit()
    found = res.predict({"x": [-1.0, 2.0]}, which="linear", effects="typical")
    assert_allclose(found, res.params["Intercept"] + res.params["x"] * np.array([-1, 2]))


def test_a_spline_goes_on_past_its_range_with_a_warning():
    spline, cubic = (mixed(t).fit() for t in ("bs(rt, df=3)", "rt + I(rt**2) + I(rt**3)"))
    new = {"rt": [0.1, 1.0, 3.0]}
    with pytest.warns(ExtrapolationWarning, match=r"bs\(rt\) .* 2 values outside"):
        found = pickle.loads(pickle.dumps(spline)).predict(new, effects="typical")
    assert_allclose(found, cubic.predict(new, effects="typical"), atol=1e-6)
