"""The parts combine in ways that no public model uses, as the architecture page shows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import SequentialLogit
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import Fitted, Request
from binaryseq.sequential.core import SequentialPolicy
from binaryseq.series import Covariates
from tests.data import ROOT, definitions, trials

PAGE = definitions(ROOT / "docs" / "architecture.md")
# Six sequences of unequal lengths; "condition" makes two groups of three.
DATA = trials(6, 12, sigma=1.5).query("trial < 6 + index // 12")


def lagged(decay):
    def history(y):
        return (y - 0.5).ewm(alpha=1 - decay).sum().shift(fill_value=0)

    return DATA.groupby("subject")["y"].transform(history)


def check_derivatives(loglike, score, hessian, params):
    assert_allclose(score(params), approx_fprime(params, loglike, centered=True), atol=1e-5)
    assert_allclose(hessian(params), approx_fprime(params, score, centered=True), atol=1e-4)


def parts_of(formula):
    """Sequences that restart their history, and may share an intercept by condition."""
    return SequentialLogit.from_formula(formula, DATA, groups="subject").parts


def test_sequences_can_share_an_intercept_and_keep_their_own_histories():
    parts, params = parts_of("y ~ (1 | condition)"), np.array([0.2, 0.7, 0.9])
    inward, likelihood = parts.scaling.inward, parts.likelihood

    def marginal(group):
        eta, signs = 0.2 + 0.7 * lagged(0)[group.index], 2 * group["y"] - 1
        density = lambda u: expit(signs * (eta + 0.9 * u)).prod() * stats.norm.pdf(u)  # noqa: E731
        return np.log(integrate.quad(density, -8, 8, epsabs=0)[0])

    expected = [marginal(group) for _, group in DATA.groupby("condition")]
    assert_allclose(likelihood.contributions((inward @ params)[None])[0][0], expected, rtol=1e-6)
    assert parts.clusters(None).codes.tolist() == [0, 1]
    fields = ("value", "score", "hessian")
    functions = (lambda p, name=name: getattr(likelihood.at(p), name)[0] for name in fields)
    check_derivatives(*functions, inward @ params)

    x = likelihood.simulate(inward @ [0, 0, 12], 200, np.random.default_rng(0))
    agreement = np.corrcoef(x[:, parts.data.position[DATA["trial"] == 0]].T)[0]
    assert (agreement > 0.7).tolist() == [True, False] * 3


def test_permutations_share_one_fit_with_shared_intercepts_too():
    parts = parts_of("y ~ (1 | condition)")
    null = Constraint(np.array([[0.0, 0, 1]]), np.ones(1))
    observed = Fitted(parts, null).comparison(parts.default_null())
    reference = SequentialPolicy(parts).reference(observed, Request())
    batch = reference.draw(range(5), np.random.default_rng(0))
    quick, refitted = (part.maximize(observed.null) for part in (batch, batch.like(batch.x)))
    assert np.ptp(quick.score[:, 1]) > 0.1
    for name in ("value", "score", "hessian"):
        assert_allclose(getattr(quick, name), getattr(refitted, name), atol=1e-4)


@pytest.mark.parametrize(
    ("term", "formula", "noun"),
    [
        (Covariates, "y ~ 1", "permutations"),
        (PAGE["Practice"], "y ~ 1", "simulations"),
        (Covariates, "y ~ (1 | trial)", "simulations"),
    ],
)
def test_any_part_can_rule_permutation_out(term, formula, noun):
    parts = parts_of(formula).afresh()
    nothing = term(np.zeros((0, len(DATA))))
    parts.predictor = replace(parts.predictor, terms=(*parts.predictor.terms, nothing))
    observed = Fitted(parts).comparison(parts.default_null())
    assert SequentialPolicy(parts).reference(observed, Request()).noun.startswith(noun)
