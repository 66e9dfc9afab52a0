"""Agreement with lme4 and unmarked on made-up data; tests/reference/make.R gave their values."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from binaryseq import Cumulative, LastTrial, SequentialLogit
from occupancy import Occupancy
from tests.data import ROOT

FOLDER = ROOT / "tests" / "reference"


@pytest.fixture(scope="module", params=["stored", pytest.param("live", marks=pytest.mark.r)])
def values(request):
    if request.param == "stored":
        return json.loads((FOLDER / "values.json").read_text())
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    return json.loads(subprocess.check_output(["Rscript", FOLDER / "make.R", FOLDER]))


@pytest.mark.parametrize(("name", "weights"), [("last", LastTrial()), ("cumulative", Cumulative())])
def test_random_intercepts_match_glmer(values, name, weights):
    data = pd.read_csv(FOLDER / "trials.csv")
    options = {"weights": weights, "groups": "subject", "intercepts": "random"}
    res = SequentialLogit.from_formula("y ~ x", data, **options).fit(cov_type="nonrobust")
    assert_allclose(res.params, values[name]["params"], atol=1e-3)
    assert_allclose(res.bse[:3], values[name]["bse"], rtol=1e-3)
    assert res.llf == pytest.approx(values[name]["llf"], abs=1e-5)


@pytest.mark.parametrize("name", ["slopes", "apart", "nested"])
def test_random_terms_match_glmer(values, name):
    data, expected = pd.read_csv(FOLDER / "experiment.csv"), values[name]
    model = SequentialLogit.from_formula(expected["formula"], data, groups=["subject", "session"])
    res = model.fit(cov_type="nonrobust", nodes=1)
    assert_allclose(res.params[:3], expected["params"], atol=1e-3)
    if name != "slopes":  # that fit is singular, so its correlations count as known
        assert_allclose(res.bse[:3], expected["bse"], rtol=5e-3)
    assert ("singular" in " ".join(res.notes)) == (name == "slopes")
    assert res.llf == pytest.approx(expected["llf"], abs=1e-3)
    modes = [effects["b"] for effects in res.random_effects.values()]
    assert_allclose(modes, expected["modes"], atol=2e-3)


@pytest.mark.parametrize(("name", "weights"), [("occupancy", None), ("markov", LastTrial())])
def test_occupancy_matches_occu(values, name, weights):
    data, expected = pd.read_csv(FOLDER / "survey.csv"), values[name]
    res = Occupancy(
        "y ~ year + elevation",
        data,
        "~ wind",
        site="site",
        order="visit",
        weights=weights,
        start="fresh",
    ).fit(cov_type="nonrobust" if weights else "auto")  # with weights, psi's intervals are wider
    assert_allclose(res.params, expected["params"], atol=1e-5)
    assert_allclose(res.bse, expected["bse"], rtol=1e-4)
    assert res.llf == pytest.approx(expected["llf"], abs=1e-7)
    assert_allclose(
        res.get_prediction().summary_frame()[:3], pd.DataFrame(expected["psi"]), atol=1e-4
    )
    assert_allclose(res.predict(which="conditional")[:10], expected["conditional"], atol=1e-5)
