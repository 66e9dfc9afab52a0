"""The base of every model."""

from abc import ABC
from collections.abc import Iterator, Mapping
from numbers import Real
from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults

from binaryseq.basics import (
    Alternative,
    Array,
    CollinearityWarning,
    ConvergenceWarning,
    CovType,
    InfeasibleError,
    Information,
    Method,
    Penalty,
    Rule,
    Seed,
    SizeLimitError,
    check_count,
    check_option,
    listing,
    unavailable,
    warn,
)
from binaryseq.inference import storage
from binaryseq.inference.fitting import Clusters, Fit, Independent, Parts
from binaryseq.inference.testing import Fitted, HypothesisTest, Policy, Procedure, Request

type Optimiser = Literal[
    "newton", "bfgs", "lbfgs", "nm", "powell", "cg", "ncg", "basinhopping", "minimize"
]
# The most that a user may ask a quadrature to take for each effect.
NODE_LIMIT = 100
# These report the likelihood of the `Parts`. Fits and tests do not call them.
_LIKELIHOOD = (
    "loglike",
    "loglikeobs",
    "nloglike",
    "nloglikeobs",
    "score",
    "score_obs",
    "hessian",
    "information",
)


class Model[PartsT: Parts[Any, Any], ResultsT: GenericLikelihoodModelResults](
    GenericLikelihoodModel, ABC
):
    """A likelihood with named parameters, a fit and a score test.

    Parameters
    ----------
    parts : Parts
        What a subclass has made of the user's input.

    Attributes
    ----------
    parts : Parts
        The input, parameters and likelihood. Like `policy`, it is for those who extend the library.
    policy : Policy
        It chooses the null distribution of each test.
    """

    _parts_class: type[PartsT]
    _policy_class: type[Policy[Any]]
    _results_class: type[ResultsT]

    def __init__(self, parts: PartsT) -> None:
        # statsmodels' constructor is not called: it would copy the data and count rows as units.
        self._refuse_own_likelihood()
        self.parts, self.policy = parts, self._policy_class(parts)
        names, spec = list(parts.names), parts.spec
        self.nobs: int = spec.nobs
        self.nparams, self.k_constant = len(names), int(spec.constant)
        self.df_model, self.df_resid = self.nparams - self.k_constant, self.nobs - self.nparams
        self.data = SimpleNamespace(ynames=spec.response)
        vars(self.data).update(xnames=names, param_names=names, cov_names=names)

    def _refuse_own_likelihood(self) -> None:
        for name in _LIKELIHOOD:
            if getattr(type(self), name, None) is not getattr(Model, name, None):
                raise TypeError(
                    f"{type(self).__name__} defines its own {name}, which fits and tests would not "
                    "use. To change the likelihood, write a weight scheme, or a state model as the "
                    "manual's page on the architecture shows"
                )

    @classmethod
    def from_parts(cls, parts: Parts[Any, Any]) -> Self:
        """Build the model from input that is already validated.

        Parameters
        ----------
        parts : Parts
            Those of another model of this class, or made from them.

        Returns
        -------
        Model
            The model, not yet fitted.
        """
        model: Any = cls.__new__(cls)
        Model.__init__(model, parts)
        return model

    @property
    def formula(self) -> str | None:
        """That of the response, or for occupancy of the sites' state; None without one."""
        return self.parts.spec.formula

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.load_model, (storage.saved(type(self), self.parts),)

    def __copy__(self) -> Self:
        return self.from_parts(self.parts)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.from_parts(self.parts)  # a model never changes

    def _working(self, params: Any) -> Array:
        return (self.parts.scaling.inward @ self.parts.vector(params))[None]

    def _at(self, params: Any) -> Fit:
        return self.parts.likelihood.at(self._working(params))

    def loglike(self, params: Any) -> float:
        """Give the log-likelihood.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        float
            The sum of `loglikeobs`.
        """
        return float(self.loglikeobs(params).sum())

    def score(self, params: Any) -> Array:
        """Give the gradient of the log-likelihood.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        ndarray
            A value for each parameter.
        """
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Any) -> Array:
        """Give the second derivatives of the log-likelihood.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        ndarray
            A row and a column for each parameter.
        """
        return self.parts.scaling.inward.T @ self._at(params).hessian[0] @ self.parts.scaling.inward

    def information(self, params: Any) -> Array:
        """Give the expected information.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        ndarray
            A row and a column for each parameter.
        """
        inward = self.parts.scaling.inward
        return inward.T @ self.parts.likelihood.information(self._at(params))[0] @ inward

    def loglikeobs(self, params: Any) -> Array:
        """Give the log-likelihood of each unit.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        ndarray
            A value for each site, trial or, with random intercepts, sequence.
        """
        return self.parts.likelihood.contributions(self._working(params))[0][0]

    def score_obs(self, params: Any) -> Array:
        """Give the score of each unit.

        Parameters
        ----------
        params : array_like or dict
            In the order of ``exog_names``, or by name.

        Returns
        -------
        ndarray
            A row for each unit, in the order of `loglikeobs`.
        """
        scores = self.parts.likelihood.contributions(self._working(params))[1][0]
        return scores @ self.parts.scaling.inward

    hessian_factor = unavailable("the Hessian has no factor for each row; use hessian(params)")
    expandparams = reduceparams = unavailable("fix parameters with fit(constraints=...)")

    def initialize(self) -> None:
        """Do nothing: a model is complete once it is built."""

    def fit(
        self,
        start_params: Any = None,
        method: Optimiser = "newton",
        *,
        constraints: Any = None,
        cov_type: CovType = "auto",
        cov_kwds: Mapping[str, Any] | None = None,
        penalty: Penalty = None,
        scale: float = 1.0,
        nodes: int | None = None,
        maxiter: int | None = None,
        disp: bool | int = False,
    ) -> ResultsT:
        """Fit by maximum likelihood. The model is not changed.

        Parameters
        ----------
        start_params : array_like, optional
            One more starting point. The model's own are always tried too.
        method : str
            Any of statsmodels' optimisers, such as "bfgs". They name ways to the same maximum,
            which is always found here by Newton's method from several starts.
        constraints : str, array_like or (R, q), optional
            Linear restrictions, such as ``"b = 0.5"``.
        cov_type : {"auto", "nonrobust", "cluster"}
            "auto" takes standard errors, default tests and intervals from the variation between
            the study's independent units, such as subjects, if it has five or more, and between
            the values of any key that is crossed with them. "cluster" does the same for units that
            you name. "nonrobust" takes them from the model.
        cov_kwds : dict, optional
            For "cluster": ``groups`` is one column or two crossed ones, as names or arrays (by
            default the sequences or sites), and ``use_correction=False`` leaves out the
            small-sample corrections.
        penalty : {None, "firth"}
            Firth's penalty keeps a common-intercept `SequentialLogit` finite under separation.
        scale : float
            For occupancy: an overdispersion, such as the ``c_hat`` of ``goodness_of_fit``. It
            multiplies the model's variances and divides its statistics, and `compare` then ranks
            by QAICc. A value below 1 counts as 1.
        nodes : int, optional
            With random effects, 1 asks for Laplace's approximation throughout, as in lme4, glmmTMB
            and unmarked. A larger number is the least that a quadrature takes for each effect; by
            default it takes as many as it needs.
        maxiter : int, optional
            The most Newton steps from each start; by default 150.
        disp : bool
            Print whether the fit converged, and its log-likelihood.

        Returns
        -------
        Results
            The model's own kind, such as `SequentialResults`.

        See Also
        --------
        score_test : The score test, straight from the model.

        References
        ----------
        Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.

        Examples
        --------
        >>> from binaryseq import SequentialLogit
        >>> SequentialLogit("0001111000").fit(constraints="Intercept = 0").df_modelwc
        1
        """
        check_option("method", method, Optimiser)
        check_option("penalty", penalty, Penalty)
        if nodes is not None:
            check_count("nodes", nodes)
            if nodes > NODE_LIMIT:
                raise SizeLimitError(f"nodes is limited to {NODE_LIMIT}; got {nodes:,}")
            return self.from_parts(self.parts.with_nodes(int(nodes))).fit(
                start_params,
                constraints=constraints,
                cov_type=cov_type,
                cov_kwds=cov_kwds,
                penalty=penalty,
                scale=scale,
                maxiter=maxiter,
                disp=disp,
            )
        self.parts.check_fittable()
        units, clusters = self._units(cov_type, dict(cov_kwds or {}))
        start = None if start_params is None else self._working(start_params)
        options = {"clusters": clusters, "units": units, "firth": penalty == "firth"}
        more = {"scale": self._scale(scale), "textbook": cov_type == "nonrobust"}
        return self._fit(constraints, options | more, start, maxiter, disp)

    def _scale(self, scale: float) -> float:
        if isinstance(scale, bool) or not (isinstance(scale, Real) and 0 < scale < np.inf):
            raise ValueError(f"scale must be a positive number, such as a c-hat; got {scale!r}")
        if scale != 1 and not self.policy.scales:
            raise ValueError(
                "scale= is for occupancy models; single yes/no trials cannot be overdispersed, so "
                "model what they share with groups=, random terms or drift=True"
            )
        return max(float(scale), 1.0)

    def _fit(
        self,
        constraints: Any,
        options: dict[str, Any],
        start: Array | None,
        maxiter: int | None,
        disp: bool | int,
    ) -> ResultsT:
        if maxiter is not None:
            check_count("maxiter", maxiter)
        restriction = None if constraints is None else self.parts.hypothesis(constraints)
        fitted = Fitted(self.parts, restriction, start=start, maxiter=maxiter, **options)
        if restriction and not fitted.setting.maintained.independent:
            raise ValueError(
                "the constraints repeat or contradict each other, or fix a collinear column"
            )
        if not np.isfinite(fitted.estimate.llf):
            raise InfeasibleError("the data are impossible under these constraints")
        if disp:
            outcome = "converged" if fitted.estimate.converged else "did not converge"
            print(f"The fit {outcome}; the log-likelihood is {fitted.estimate.llf:.6f}.")
        return self._results_class(self, fitted, _announce(fitted), {})

    def _units(
        self, cov_type: CovType, options: dict[str, Any]
    ) -> tuple[Independent | None, Clusters | None]:
        check_option("cov_type", cov_type, CovType)
        known = {"groups", "use_correction"} if cov_type == "cluster" else set()
        if unknown := set(options) - known:
            raise ValueError(f"cov_type={cov_type!r} takes no cov_kwds {listing(sorted(unknown))}")
        parts = self.parts
        if cov_type != "cluster":
            return parts.units if cov_type == "auto" else None, None
        units = parts.clusters(options.get("groups"))
        count, k = units.count, parts.likelihood.k
        factor = count / (count - 1) * (self.nobs - 1) / max(self.nobs - k, 1)
        return units, Clusters(units.codes, factor if options.get("use_correction", True) else 1.0)

    def score_test(
        self,
        hypothesis: Any = None,
        *,
        information: Information = "expected",
        rule: Rule = "standard",
        alternative: Alternative = "two-sided",
        method: Method = "auto",
        alpha: float = 0.05,
        n_resamples: int = 9999,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> HypothesisTest:
        """Run `Results.score_test` with the default covariance, and no call to `fit`.

        Parameters
        ----------
        hypothesis, information, rule, alternative, method, alpha, n_resamples, rng, n_jobs : any
            As there.

        Returns
        -------
        HypothesisTest
            The same test.
        """
        request = Request(
            "score", alternative, method, alpha, n_resamples, rng, n_jobs, information, rule
        )
        procedure = Procedure(self.policy, Fitted(self.parts, units=self.parts.units))
        return procedure.test(self.parts.hypothesis(hypothesis), request)


def _announce(fitted: Fitted) -> list[str]:
    """Give the notes on a fit, and warn of those that need it."""
    parts, estimate = fitted.parts, fitted.estimate
    findings, names = parts.findings(estimate), np.array(parts.names)
    if parts.scaling.collinear.any():
        message = (
            f"Collinear: the column for {listing(names[parts.scaling.collinear])} is zero or a "
            "combination of earlier ones. It has no estimate, and the other estimates are those of "
            "the model without it."
        )
        findings.append((CollinearityWarning, message))
    if not estimate.converged:
        message = "The fit stopped short of a maximum, so do not rely on the estimates."
        findings.append((ConvergenceWarning, message))
    for category, message in findings:
        if category is not None:
            warn(message, category)
    return [*(message for _, message in findings), *_scope(fitted)]


def _scope(fitted: Fitted) -> Iterator[str]:
    """Say where a conclusion is about the values of a key alone, and not about others like them."""
    parts = fitted.parts
    if not (fitted.textbook or fitted.clusters) and (few := parts.observations.few_valued()):
        yield f"Conclusions are about {' and '.join(few)} alone: that is too few to generalise."
    unmeasured = fitted.variance.unmeasured(fitted.estimate.outward) if fitted.units else ()
    for key, rows in unmeasured:
        if rows.any():
            yield (
                f"The {key} cannot measure the error of {listing(np.array(parts.names)[rows], 4)}, "
                "so that conclusion is about them alone."
            )
