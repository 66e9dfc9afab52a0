"""Coefficients averaged over models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from occupancy import AmbiguousDataWarning, Occupancy, RoyleNichols, average_coefficients, datasets

DATA = datasets.two_years(60).data.query("year == year.min()")


def fit(formula, detection="~ 1", model=Occupancy, **options):
    return model(formula, DATA, detection, site="plot", **options).fit()


def test_the_average_is_burnham_and_andersons():
    fits = [fit("y ~ 1", "~ wind"), fit("y ~ elevation", "~ wind"), fit("y ~ elevation")]
    support = np.exp([-res.aic / 2 for res in fits])
    values, errors = np.transpose(
        [(res.params.get("psi:elevation", 0), res.bse.get("psi:elevation", 0)) for res in fits]
    )
    for conditional, weight in ((False, support), (True, support * [0, 1, 1])):
        table = average_coefficients(fits, criterion="aic", conditional=conditional)
        mean = np.average(values, weights=weight)
        error = np.average(errors**2 + (values - mean) ** 2, weights=weight) ** 0.5
        expected = (
            mean,
            error,
            mean - stats.norm.isf(0.025) * error,
            mean + stats.norm.isf(0.025) * error,
        )
        assert_allclose(
            table.loc["psi:elevation"], [*expected, support[1:].sum() / support.sum()], 1e-6
        )
    assert table.index.tolist() == ["psi:Intercept", "p:Intercept", "p:wind", "psi:elevation"]


def test_one_model_keeps_its_own_coefficients_and_wald_intervals():
    data = datasets.two_years(30).data
    res = Occupancy("y ~ elevation", data, site=["plot", "year"]).fit()
    table = average_coefficients([res], alpha=0.1)
    assert_allclose(table[["estimate", "se"]].T, [res.params, res.bse])
    assert_allclose(table[["ci_lower", "ci_upper"]], res.conf_int(0.1, method="wald"))


@pytest.mark.parametrize("other", [{"link": "probit"}, {"model": RoyleNichols}])
def test_different_scales_are_refused(other):
    with pytest.raises(ValueError, match="different scales"):
        average_coefficients([fit("y ~ 1"), fit("y ~ 1", **other)])


def test_a_slope_that_is_in_an_interaction_in_some_models_is_named():
    with pytest.warns(AmbiguousDataWarning, match="'p:wind', 'p:elevation' in an interaction"):
        average_coefficients([fit("y ~ 1", f"~ wind {sign} elevation") for sign in "+*"])
