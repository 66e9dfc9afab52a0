"""Which keys are the units, and the variance that a crossed key adds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from binaryseq import SequentialLogit
from occupancy import Occupancy
from tests.occupancy.surveys import survey
from tests.studies import crossed

WHO, PLOT = crossed.WHO, crossed.PLOT


def observers(seed=0, sd_pair=0.8):
    return crossed.observers(np.random.default_rng(seed), 12, 8, 20, 0.3, sd_pair)


def plots(seed=0, sd_year=0.6, years=8):
    return crossed.plots(np.random.default_rng(seed), 60, years, sd_year)


def by(*groups):
    return crossed.clusters(*groups)


@pytest.mark.parametrize("keys", [WHO, WHO[::-1]])
@pytest.mark.parametrize("seed", range(3))
def test_the_variance_of_a_mean_is_that_of_the_quasi_f(keys, seed):
    data = observers(seed)
    options = {"groups": keys, "weights": None, "intercepts": "common"}
    res = SequentialLogit.from_formula("y ~ 1", data, **options).fit()
    cells = data.pivot_table("y", *keys).to_numpy(dtype=float)
    (a, b), mean = cells.shape, cells.mean()
    rows, columns = cells.mean(axis=1, keepdims=True), cells.mean(axis=0)
    first, second = b * rows.var(ddof=1), a * columns.var(ddof=1)
    both = np.square(cells - rows - columns + mean).sum() / ((a - 1) * (b - 1))
    total = first + (1 - 1 / a) * max(second - both, 0)
    df = total**2 / (first**2 / (a - 1) + (second > both) * second**2 / (b - 1))
    error = np.sqrt(total / (a * b)) / (mean * (1 - mean))
    assert_allclose(res.bse, error, rtol=1e-5)
    margin = stats.t.isf(0.025, max(df, min(a, b) - 1)) * error
    assert_allclose(res.conf_int().iloc[0], special.logit(mean) + np.r_[-margin, margin], atol=1e-3)


def test_pairs_that_differ_widen_the_error_whichever_key_is_first():
    models = [
        SequentialLogit.from_formula("y ~ 1", observers(), groups=k) for k in (WHO, WHO[::-1])
    ]
    errors = [model.fit().bse["b"] for model in models]
    assert min(errors) > 1.5 * models[0].fit(**by("who")).bse["b"]
    assert "12 values of who crossed with 8 values of pair" in models[0].fit().score_test().source


@pytest.mark.parametrize("seed", range(3))
def test_a_random_term_that_spans_the_pairs_leaves_their_variance_as_it_was(seed):
    plain, spanning = (
        SequentialLogit.from_formula(formula, observers(seed), groups=WHO).fit()
        for formula in ("y ~ 1", "y ~ (0 + b | who) + (1 | who:pair)")
    )
    assert_allclose(spanning.bse[:2], plain.bse[:2], rtol=0.15)


def test_two_cluster_columns_are_the_crossed_keys():
    model = Occupancy("y ~ year + x", plots(), site=PLOT)
    auto, named = model.fit(), model.fit(**by(*PLOT))
    assert_allclose(named.summary_frame().iloc[:, :5], auto.summary_frame().iloc[:, :5])
    assert named.lr_test("psi:year = 0").pvalue == pytest.approx(
        auto.lr_test("psi:year = 0").pvalue
    )


def test_predictions_and_means_allow_for_the_years():
    model = Occupancy("y ~ year", plots(), site=PLOT)
    res, new = model.fit(), {"year": [0, 7]}
    rows = np.array([[1, 0, 0], [1, 7, 0]])
    assert_allclose(res.get_prediction(new).logit_se, res.t_test(rows).sd)
    tables = [
        pd.concat([fit.get_prediction(new).summary_frame(), fit.mean_occupancy()])
        for fit in (res, model.fit(**by("plot")))
    ]
    both, alone = (table["ci_upper"] - table["ci_lower"] for table in tables)
    assert (both > 1.2 * alone).all()


def test_a_band_has_no_notch_where_its_covariate_is_zero():
    res = Occupancy("y ~ I(year - 4)", plots(), site=PLOT).fit()
    ends = res.get_prediction({"year": [4, 4.001]}).conf_int()
    assert_allclose(ends.iloc[0], ends.iloc[1], atol=1e-4)


def test_a_key_whose_values_do_not_recur_adds_nothing():
    data = observers().eval("pair = 100 * who + pair")
    model = SequentialLogit.from_formula("y ~ 1", data, groups=WHO)
    assert_allclose(model.fit().bse, model.fit(**by("who")).bse)


@pytest.mark.parametrize("keys", [PLOT, PLOT[::-1]])
def test_the_names_and_types_of_the_keys_change_nothing(keys):
    data = plots()
    renamed = data.rename(columns={"year": "jaar", "plot": "season"})
    dated = data.assign(year=pd.to_datetime(365 * data["year"], unit="D"))
    names = [{"year": "jaar", "plot": "season"}[key] for key in keys]
    errors = [
        Occupancy("y ~ x", frame, site=site).fit().bse
        for frame, site in ((data, keys), (renamed, names), (dated, keys))
    ]
    assert_allclose(errors[1:], [errors[0]] * 2)


def test_a_first_key_that_is_a_factor_passes_its_effect_to_the_next():
    data = survey(np.random.default_rng(0), 100, 4, regions=5, persistence=0.95)
    res = Occupancy("y ~ C(region)", data, site=["region", *PLOT]).fit()
    by_plot = Occupancy("y ~ C(region)", data, site=PLOT).fit()
    assert_allclose(res.bse[:5], by_plot.bse[:5], rtol=0.05)
    test = res.score_test(np.eye(6)[1:5])
    assert "100 values of plot" in test.source
    assert "5 values of region cannot measure this" in test.notes[-1]
    assert "about them alone" in " ".join(str(res.summary()).split())


def test_a_few_years_are_named_as_the_limit_of_the_conclusion():
    texts = [
        " ".join(str(Occupancy("y ~ year", plots(years=n), site=PLOT).fit().summary()).split())
        for n in (4, 5)
    ]
    assert "about the 4 values of year alone" in texts[0]
    assert "crossed with 5 values of year" in texts[1]
    assert "too few" not in texts[1]


def test_crossed_keys_are_saved():
    res = Occupancy("y ~ year", plots(), site=PLOT).fit(**by(*PLOT))
    loaded = pickle.loads(pickle.dumps(res))
    assert loaded.score_test("psi:year = 0") == res.score_test("psi:year = 0")
    expected = res.get_prediction({"year": [9]}).summary_frame()
    loaded.remove_data()
    light = pickle.loads(pickle.dumps(loaded))
    assert_allclose(light.get_prediction({"year": [9]}).summary_frame(), expected)
    assert light.methods() == res.methods()


@pytest.mark.slow
def test_planned_years_vary_as_the_pilots_did():
    def power(sd_year):
        res = Occupancy("y ~ year", plots(sd_year=sd_year), site=PLOT).fit()
        return res.power("psi:year = 0", params={"psi:year": 0.12}, sites=200, n_simulations=40)

    steady, unsteady = power(0.0), power(1.0)
    assert steady.power > unsteady.power + 0.3
    assert unsteady.size < 0.2
    assert "vary between the values of year" in " ".join(str(unsteady).split())
