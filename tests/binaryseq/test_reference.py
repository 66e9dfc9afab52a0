"""The sequential model on public data, against glm, glmer and integer counting."""

import numpy as np
import pytest

from binaryseq import Cumulative, LastTrial, SequentialLogit, runs_test, wilcoxon_test
from tests.data import public, reference

CASES = ["gvt_cornell", "kobe_2009", "seattle_rain", "urai_motion_rt"]


@pytest.mark.parametrize("name", CASES)
def test_fits(name):
    case, data = reference("sequences")["cases"][name], public(f"sequences/{name}")
    for fit in case["fits"]:
        options = {key: fit[key] for key in ("intercepts", "order", "gaps") if key in fit}
        weights = LastTrial() if fit["weights"] == "last" else Cumulative()
        model = SequentialLogit.from_formula(
            fit["formula"], data, weights=weights, groups=case["groups"] or None, **options
        )
        res, random = model.fit(cov_type="nonrobust"), fit["intercepts"] == "random"
        assert res.params.to_dict() == pytest.approx(fit["params"], abs=1e-5)
        assert res.llf == pytest.approx(fit["llf"], abs=1e-5)
        # Past 10,000 rows glmer skips the Hessian, and its standard errors take sigma as known.
        # With calc.derivs=TRUE it gives 0.01021 in place of 0.00699 for cumulative weights.
        if random and len(data) > 10_000:
            assert fit["weights"] == "last" or res.bse["b"] == pytest.approx(0.01021, abs=1e-5)
            res = res.fit(f"sigma = {res.params['sigma']}")
        assert res.bse["b"] == pytest.approx(
            fit["bse_b"], rel=1e-2 if random and len(data) > 10_000 else 1e-4
        )


@pytest.mark.parametrize("name", CASES)
def test_exact_pvalues(name):
    case, data = reference("sequences")["cases"][name], public(f"sequences/{name}")
    keys = (
        data[case["groups"]].astype(str).agg("/".join, axis=1)
        if case["groups"]
        else np.full(len(data), "all")
    )
    for label, expected in case["sequences"].items():
        y = data.loc[keys == label, case["response"]]
        assert runs_test(y).statistic == expected["runs"]
        assert runs_test(y).pvalue == pytest.approx(expected["p_few_runs"], rel=1e-9, abs=0)
        assert runs_test(y, alternative="less").pvalue == pytest.approx(
            expected["p_many_runs"], rel=1e-9
        )
        assert wilcoxon_test(y).statistic == expected["rank_sum"]
        if expected["p_wilcoxon"] is not None:
            assert wilcoxon_test(y).pvalue == pytest.approx(expected["p_wilcoxon"], rel=1e-9)
    if total := case.get("total_runs"):
        few, many = (runs_test(data[case["response"]], keys, side) for side in ("greater", "less"))
        assert (few.statistic, few.pvalue, many.pvalue) == pytest.approx(
            (total["observed"], total["p_few"], total["p_many"]), rel=1e-9
        )


def test_the_hot_hand_goes_with_random_intercepts():
    data = public("sequences/gvt_cornell")
    pooled, res = (
        SequentialLogit.from_formula("make ~ 1", data, groups="shooter", intercepts=kind).fit()
        for kind in ("common", "random")
    )
    assert round(pooled.score_test(method="asymptotic").pvalue, 3) == 0.012
    assert not pooled.score_test(n_resamples=999).reject
    assert (round(res.params["b"], 3), round(res.exact_test().pvalue, 3)) == (0.089, 0.142)


def urai(formula, **options):
    data = public("sequences/urai_motion_rt")
    keys = {"groups": ["subject", "session"], "order": "trial"}
    return SequentialLogit.from_formula(formula, data, **keys, **options)


@pytest.mark.parametrize("name", ["urai_slopes", "urai_nested"])
def test_random_terms_match_glmer(name):
    case = reference("extensions")[name]
    res = urai(case["formula"]).fit(cov_type="nonrobust")
    assert res.params[:3].tolist() == pytest.approx(list(case["params"].values()), abs=2e-4)
    assert res.bse[:3].tolist() == pytest.approx(list(case["bse"].values()), rel=2e-3)
    assert res.llf == pytest.approx(case["llf"], abs=1e-3)
    for part in case["random"]:
        names = ", ".join(part[v].strip("()") for v in ("var1", "var2") if v in part)
        name = f"{'corr' if 'var2' in part else 'sd'}({names} | {part['grp']})"
        assert res.params[name] == pytest.approx(part["sdcor"], abs=1e-3)


def test_the_default_error_of_b_is_that_of_random_slopes():
    slopes = reference("extensions")["urai_slopes"]["bse"]["b"]
    assert urai("response ~ stimulus").fit().bse["b"] == pytest.approx(slopes, rel=0.05)


def test_lags_keep_every_trial():
    options = {"gaps": "missing", "dependence": "~ lag(np.log(rt))"}
    large = urai("response ~ stimulus + lag(correct)", **options).fit()
    assert large.nobs == 12_773
    assert large.lr_test(urai("response ~ stimulus", gaps="missing").fit()).df == 2
