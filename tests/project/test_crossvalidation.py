"""Cross-validation, against refits of the rows that a user would select."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from binaryseq import (
    Exponential,
    IdentificationWarning,
    LastTrial,
    SequentialLogit,
    compare,
    datasets,
)
from occupancy import DynamicOccupancy, Occupancy, RoyleNichols, TwoSampleOccupancy
from tests.data import experiment
from tests.occupancy.surveys import survey

TRIALS, KEYS = experiment(7, 2, 40), {"groups": ["subject", "session"], "order": "trial"}
VISITS = survey(np.random.default_rng(0), 90, 1, 6, p=0.4, regions=9, sd_psi=1.0)
YEARS = survey(np.random.default_rng(0), 60, 3, 4, persistence=0.7)
MODELS = {
    "intercepts": (SequentialLogit, "y ~ x", TRIALS, KEYS),
    "decay": (
        SequentialLogit,
        "y ~ x",
        TRIALS,
        {**KEYS, "weights": Exponential(), "intercepts": "common"},
    ),
    "nested": (SequentialLogit, "y ~ x + (1 | subject/session)", TRIALS, KEYS),
    "lapses": (SequentialLogit, "y ~ x", TRIALS, {**KEYS, "lapse": True}),
    "occupancy": (Occupancy, "y ~ x", VISITS, {"site": "plot", "detection": "~ wind"}),
    "regions": (Occupancy, "y ~ (1 | region)", VISITS, {"site": "plot"}),
    "clumps": (
        Occupancy,
        "y ~ 1",
        VISITS,
        {"site": "plot", "order": "visit", "weights": LastTrial()},
    ),
    "abundance": (RoyleNichols, "y ~ 1", VISITS, {"site": "plot"}),
    "seasons": (DynamicOccupancy, "y ~ 1", YEARS, {"site": "plot", "season": "year"}),
    "two samples": (TwoSampleOccupancy, "y ~ area", VISITS, {"site": "plot"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fold_is_scored_at_the_fit_to_the_others(name):
    kind, formula, data, options = MODELS[name]
    res = kind.from_formula(formula, data, **options).fit()
    found = res.cross_validate(3)
    rest, fold = (
        kind.from_formula(formula, data[(found.folds == 1) == own], **options)
        for own in (False, True)
    )
    assert found.by_fold[1] == pytest.approx(fold.loglike(rest.fit().params), abs=2e-3)
    assert float(found) == found.by_fold.sum()
    unit = "subject" if kind is SequentialLogit else "region" if name == "regions" else "plot"
    assert (found.folds.groupby(data[unit]).nunique() == 1).all()
    assert pickle.loads(pickle.dumps(found)).left_out == found.left_out


def test_one_sequence_is_cut_into_blocks():
    data = experiment(1, 1, 200)
    model = SequentialLogit.from_formula("y ~ x", data)
    found, block = model.fit().cross_validate(4), np.arange(200) // 50
    for fold in range(4):
        params = sm.Logit(model.endog[block != fold], model.exog[block != fold]).fit(disp=0).params
        expected = sm.Logit(model.endog, model.exog).loglikeobs(params)[block == fold].sum()
        assert found.by_fold[fold] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + (1 | subject) + (1 | trial)", KEYS), ("y ~ x", {"drift": True})],
)
def test_a_fold_is_predicted_from_what_it_shares_with_the_rest(formula, options):
    whole = SequentialLogit.from_formula(formula, TRIALS, **options)
    found = whole.fit().cross_validate(3)
    hidden = TRIALS.assign(x=TRIALS["x"].mask(found.folds == 0))
    hidden = hidden.dropna() if "groups" in options else hidden
    with pytest.warns() if "drift" in options else np.errstate():
        rest = SequentialLogit.from_formula(formula, hidden, **options).fit()
    assert found.by_fold[0] == pytest.approx(whole.loglike(rest.params) - rest.llf, abs=0.01)


def test_compare_ranks_on_the_same_folds_in_any_order_of_rows():
    wide = Occupancy("y ~ (1 | region)", VISITS, site="plot").fit()
    plain = Occupancy("y ~ 1", VISITS[::-1], site="plot").fit()
    table = compare({"wide": wide, "plain": plain}, criterion="cv", folds=9)
    assert table.loc["wide", "cv"] == -2 * wide.cross_validate(9)
    assert table.loc["plain", "cv"] == pytest.approx(-2 * plain.cross_validate(9, groups="region"))
    assert table["cv"].is_monotonic_increasing


def test_what_cannot_be_left_out_is_named():
    res = SequentialLogit.from_formula("y ~ C(subject)", TRIALS, intercepts="common", **KEYS).fit()
    with pytest.warns(IdentificationWarning, match=r"C\(subject\)"):
        res.cross_validate()
    with pytest.raises(ValueError, match="2 or more"):
        res.cross_validate(1)
    with pytest.raises(ValueError, match="visit varies within the site"):
        Occupancy("y ~ 1", VISITS, site="plot").fit().cross_validate(groups="visit")
    with pytest.raises(ValueError, match="only totals"):
        TwoSampleOccupancy.from_totals(50, 3, [35, 28], [60, 47]).fit().cross_validate()


def test_the_shares_of_the_deviance_are_those_of_four_separate_fits():
    data, keys = datasets.two_conditions().data, {"groups": "observer", "order": "trial"}

    def fit(terms, weights):
        return SequentialLogit.from_formula(
            f"response ~ {terms}", data, weights=weights, **keys
        ).fit()

    neither, stimulus = fit("(1 | observer)", None), fit("stimulus + (1 | observer)", None)
    history = fit("lag(stimulus) + (1 + b || observer)", LastTrial())
    both = fit("stimulus + lag(stimulus) + (1 + b || observer)", LastTrial())
    for folds, llf in ((None, lambda res: res.llf), (4, lambda res: res.cross_validate(4))):
        table, (a, s, h, b) = (
            both.explained_deviance(folds),
            map(llf, (neither, stimulus, history, both)),
        )
        assert_allclose(table[["alone", "last"]] / 2, [[s - a, b - h], [h - a, b - s]], atol=1e-3)
        assert table["share"].sum() == pytest.approx(1)
