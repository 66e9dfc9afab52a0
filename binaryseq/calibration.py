"""Which null distribution holds the level of a sequential test. The manual has the evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from binaryseq.arrangements import Arrangements
from binaryseq.inference.likelihood import Likelihood
from binaryseq.inference.options import Array
from binaryseq.inference.reference import Reference
from binaryseq.inference.statistics import Comparison
from binaryseq.inference.tester import Request
from binaryseq.likelihood import Logit
from binaryseq.permuted import NullFit, rearranged

if TYPE_CHECKING:
    from binaryseq.model import SequentialLogit

# The signed root is off-centre by about 1 / sqrt(effective trials).
EFFECTIVE_TRIALS = 500
# Smaller strata leave too little to permute, and simulation has more power.
STRATUM = 5
# Pooled sequences are permuted up to this many trials.
POOLED_LIMIT = 200_000


def regular(model: SequentialLogit, observed: Comparison) -> bool:
    """Whether chi-square holds: many more informative trials than the history's memory."""
    if observed.sections or observed.setting.few_clusters:
        return False
    spec, likelihood, fit = model._spec, model._likelihood, observed.restricted
    variance = (likelihood.residuals(fit.params) ** 2).sum() / spec.nobs
    memory = model._predictor.memory
    if spec.nobs * (4 * variance) ** 2 < EFFECTIVE_TRIALS * memory * np.sqrt(
        len(observed.hypothesis)
    ):
        return False
    if not spec.random or spec.nobs >= 20 * memory * spec.sequences:
        return True
    return _clearance(observed) > 8


def _clearance(observed: Comparison) -> float:
    """Give sigma in standard errors. Near 0, its competition with b distorts the tests."""
    fit = observed.restricted
    return float(fit.params[0, -1] * np.sqrt(max(-fit.hessian[0, -1, -1], 0.0)))


def profile_holds(model: SequentialLogit, observed: Comparison) -> bool:
    """Whether the normal cut-off holds at this end of a random-intercept profile interval."""
    clear = _clearance(observed) > 5 and not observed.setting.few_clusters
    return clear or regular(model, observed)


def arrangements(model: SequentialLogit) -> Arrangements:
    data = model._data
    return Arrangements.within(
        data.x, data.used, data.layout.owner, [*data.covariates, data.offset]
    )


def exchangeable(model: SequentialLogit, observed: Comparison) -> bool:
    """Whether the null removes all dependence, and says nothing else."""
    b = model._likelihood.structure.coefficients
    others = np.delete(np.arange(observed.likelihood.k), b)
    maintained = observed.setting.maintained
    mixed = maintained.matrix[:, b].any(axis=1) & maintained.matrix[:, others].any(axis=1)
    return observed.null.zeroes(b) and not observed.hypothesis.involves(others) and not mixed.any()


def permutable(model: SequentialLogit, observed: Comparison) -> bool:
    """Whether permutation applies, with strata large enough to give it power."""
    if not exchangeable(model, observed):
        return False
    spec, strata = model._spec, len(arrangements(model).sizes)
    return strata == spec.sequences or spec.nobs >= STRATUM * strata


def _pooled(model: SequentialLogit) -> bool:
    return model._spec.sequences > 1 and not model._spec.random


def permutation(model: SequentialLogit, observed: Comparison, request: Request) -> Reference | None:
    """Give the arrangements within sequences, where they apply and are wanted."""
    method = request.method
    if method == "asymptotic" or not exchangeable(model, observed):
        return None
    if method == "auto":
        # Differing rates ruin a pooled chi-square test at any size; permutation is immune.
        exposed = _pooled(model) and model.nobs <= POOLED_LIMIT
        if request.rule == "modified" or (not exposed and regular(model, observed)):
            return None
    options = arrangements(model)
    if not permutable(model, observed) and (method != "exact" or options.count == 1):
        return None

    likelihood, plain = model._likelihood, (observed.sections or [observed])[0]
    if not isinstance(plain.likelihood, Logit):
        return None
    null = NullFit.of(plain.likelihood, plain.restricted)
    listed = options.enumerable(method, request.n_resamples)
    make = options.listed if listed else options.sampled

    def draw(items: range, rng: np.random.Generator) -> Likelihood:
        x: Array = make(items, rng)
        return rearranged(likelihood, null, x)

    if listed:
        return Reference("exact", "arrangements", int(options.count), draw)
    where = " within sequences" if model._spec.sequences > 1 else ""
    return Reference("resample", f"permutations{where}", request.n_resamples, draw)


def notes(model: SequentialLogit, observed: Comparison, request: Request) -> list[str]:
    found = []
    if model._spec.random and request.kind == "score":
        found.append("With random intercepts both information options use minus the Hessian.")
        if request.information == "expected" and not observed.sections:
            fit = observed.restricted
            if fit.params[0, -1] and np.linalg.eigvalsh(fit.hessian[0])[-1] > 1e-9:
                found.append("Here it is not positive definite, so sigma is treated as known.")
    if observed.sections:
        found.append(
            "The weights' own parameters are not identified under the null, so the statistic is "
            "a supremum over them."
        )
    return found


def chi_square_notes(model: SequentialLogit, observed: Comparison, request: Request) -> list[str]:
    if request.method == "asymptotic" and not regular(model, observed):
        return ["Chi-square may not hold its level for these data; method='auto' does."]
    if _pooled(model) and observed.hypothesis.involves(model._likelihood.structure.coefficients):
        return ["This p-value assumes that all sequences have the same rate."]
    return []
