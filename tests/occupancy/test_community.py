"""The community model."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from occupancy import CommunityOccupancy, MissingDataWarning, Occupancy, compare
from tests.data import public, reference
from tests.occupancy.surveys import community

DATA, STATES, _ = community(np.random.default_rng(0), 12, 50, slope=0.6, sd_slope=0.8)
DATA["soil"] = np.array(["clay", "peat", "sand"])[DATA["site"] % 3]
KEYS = {"site": "site", "species": "species"}


@pytest.fixture(scope="module")
def res():
    return CommunityOccupancy("y ~ x", DATA, **KEYS).fit()


def test_hubbard_brook_has_the_reference_values():
    data, known = public("occupancy/hubbard_brook_2015"), reference("crossed")["hubbard_community"]
    model = CommunityOccupancy(f"y {known['psi']}", data, known["p"], **KEYS)
    found = model.fit(nodes=1, cov_type="nonrobust")
    assert found.llf == pytest.approx(known["llf"], abs=1e-3)
    assert_allclose(found.params, known["params"] + known["sd"], atol=5e-4)
    assert_allclose(found.bse[:6], known["bse"], rtol=0.01)


@pytest.mark.parametrize(
    ("formula", "varying"),
    [
        ("y ~ x * trait", ["Intercept", "x"]),
        ("y ~ 0 + x + offset(0.1 * x)", ["x"]),
        ("y ~ soil", ["Intercept", "soil[T.peat]", "soil[T.sand]"]),
        ("y ~ x + (1 | species)", ["Intercept"]),
    ],
)
def test_each_coefficient_varies_independently_unless_it_is_a_traits(formula, varying):
    names = CommunityOccupancy(formula, DATA, **KEYS).exog_names
    expected = [*(f"psi:sd({name} | species)" for name in varying), "p:sd(Intercept | species)"]
    assert [name for name in names if "|" in name] == expected


def test_it_is_the_regression_with_those_terms(res):
    formulas = "y ~ x + (1 + x || species)", "~ (1 | species)"
    shuffled = DATA.sample(frac=1, random_state=0)
    plain = Occupancy(formulas[0], shuffled, formulas[1], site=["species", "site"]).fit()
    assert_allclose(res.params, plain.params, atol=1e-4)
    assert_allclose(compare([res, plain])["weight"], 0.5, atol=1e-4)


def test_richness_along_a_covariate_sums_the_species_own_curves():
    found = CommunityOccupancy("y ~ x + trait", DATA, **KEYS).fit()
    own, grid = found.species_estimates()["estimate"], pd.DataFrame({"x": [-1.0, 2.0]}, [7, 3])
    level = (
        own["psi:Intercept"] + found.params["psi:trait"] * DATA.groupby("species")["trait"].first()
    )
    table = found.richness(grid)
    assert_allclose(table["predicted"], [expit(level + own["psi:x"] * x).sum() for x in grid["x"]])
    assert table.index.tolist() == [7, 3]
    found.remove_data()
    assert_allclose(pickle.loads(pickle.dumps(found)).richness(grid), table)


def test_each_sites_richness_lies_between_what_was_seen_and_all_species(res):
    table, seen = res.richness(), DATA.groupby(["site", "species"])["y"].max().unstack()
    assert table["observed"].tolist() == seen.sum(axis=1).tolist()
    assert_allclose(table["predicted"], res.predict(which="conditional").groupby("site").sum())
    assert (np.diff(table[["observed", "ci_lower", "ci_upper"]].assign(all=12)) >= 0).all()
    truth = STATES.sum(axis=0)
    assert ((table["ci_lower"] <= truth) & (truth <= table["ci_upper"])).mean() > 0.85
    assert np.square(table["predicted"] - truth).sum() < np.square(table["observed"] - truth).sum()


def test_a_curve_can_be_that_of_one_species(res):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    x, y = res.plot_effect("x", at={"species": [3, 4]}).axes[0].lines[1].get_data()
    assert_allclose(y, res.predict({"x": x, "species": [4] * len(x)}))
    x, y = res.plot_richness("x").axes[0].lines[0].get_data()
    assert_allclose(y, res.richness({"x": x})["predicted"])
    pyplot.close("all")


def test_species_with_one_detection_or_none_are_ordinary():
    data = DATA.assign(y=DATA["y"] * (DATA["species"] > 1))
    data.loc[0, "y"] = 1.0
    own = CommunityOccupancy("y ~ x", data, **KEYS).fit().species_estimates()
    assert np.isfinite(own).all(axis=None)
    sums = own.loc["psi:Intercept", "estimate"] + own.loc["p:Intercept", "estimate"]
    assert sums.nsmallest(2).index.tolist() == [1, 0]


def test_a_table_that_lacks_a_species_zeros_is_named():
    found = DATA[(DATA["species"] != 3) | (DATA["y"] > 0)]
    with pytest.warns(MissingDataWarning, match=r"1 species \(3\) lack rows"):
        CommunityOccupancy("y ~ 1", found, **KEYS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"site": "species"}, "both name 'species'"),
        ({"species": "taxon"}, "taxon"),
        ({"species": ["species"]}, "species= must be the name of a column"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        CommunityOccupancy("y ~ 1", DATA, **KEYS | keys)


def test_a_planned_survey_has_more_sites_and_the_same_species(res):
    planned = res._study(75, 2).parts
    assert planned.data.visits.labels.levshape == (12, 75)
    assert planned.spec.detection.nobs == 12 * 75 * 2


@pytest.mark.slow
def test_its_summary_and_methods_count_species_and_sites(res):
    assert "12 species at 50 sites" in res.methods()
    assert re.search(r"Species: +12 .*\nSites: +50 ", str(res.summary()))
    assert res.goodness_of_fit(n_resamples=3).table["observed"].sum() == 12 * 50


def test_it_can_be_saved(res):
    assert_allclose(pickle.loads(pickle.dumps(res)).richness(), res.richness())
