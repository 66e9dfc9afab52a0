"""The first layer of `Results`: estimates, covariance, intervals and information criteria."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults

from binaryseq.basics import Array, IntervalMethod, unavailable
from binaryseq.inference.model import Model
from binaryseq.inference.testing import Coefficients, Fitted


def criteria(llf: float, k: int, n: int, scale: float = 1.0) -> dict[str, float]:
    """Give the information criteria, or with a `scale` their quasi-likelihood forms."""
    k, llf = k + (scale != 1), llf / scale
    aic = 2 * (k - llf)
    aicc = aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf
    return {"k": k, "aic": aic, "aicc": aicc, "bic": float(k * np.log(n) - 2 * llf)}


class Estimates[ModelT: Model[Any, Any]](GenericLikelihoodModelResults):
    """What a fit says of its parameters."""

    def __init__(
        self, model: ModelT, fitted: Fitted, notes: list[str], known: dict[tuple[Any, ...], Any]
    ) -> None:
        self.model, self.notes = model, notes
        self._fitted, self._estimate = fitted, fitted.estimate
        self._coefficients = Coefficients(model.policy, fitted, known)
        self.nobs, self.k_constant = model.nobs, model.k_constant
        self.df_model = self.df_modelwc - self.k_constant
        self.df_resid = self.nobs - self.df_modelwc
        self.cov_type = "cluster" if fitted.clusters else "auto" if fitted.units else "nonrobust"
        self.converged, self.scale = self._estimate.converged, fitted.scale
        self.mle_retvals = {"converged": self.converged}

    def _series(self, values: Any) -> pd.Series:
        return pd.Series(values, index=self.model.parts.names, dtype=float)

    def _square(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.model.parts.names, columns=self.model.parts.names)

    @property
    def _rows(self) -> Array:
        return np.eye(self.model.nparams)

    @property
    def params(self) -> pd.Series:
        """Estimates: infinite where they diverge, NaN where the data do not determine them."""
        return self._series(self._estimate.coefficients(self._rows)[0])

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._series(self._estimate.coefficients(self._rows)[1])

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors. `pvalues` need not come from these."""
        return self.params / self.bse.mask(self._fitted.fixed(self._rows))

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates; its supremum if they diverge."""
        return self._estimate.llf

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return len(self._estimate.point) - len(self._fitted.restriction)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["aic"]

    @property
    def aicc(self) -> float:
        """AIC with the small-sample correction; infinite if there are too few observations."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["aicc"]

    @property
    def qaicc(self) -> float:
        """AICc with the log-likelihood divided by `scale`, which counts as a parameter."""
        return criteria(self.llf, self.df_modelwc, self.nobs, self.scale)["aicc"]

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return criteria(self.llf, self.df_modelwc, self.nobs)["bic"]

    @property
    def use_t(self) -> bool:
        """Always False; ``cov_type="auto"`` uses t where it applies."""
        return False

    @use_t.setter
    def use_t(self, value: bool) -> None:
        if value:
            raise NotImplementedError("use_t cannot be set: cov_type chooses the distribution")

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The same as ``cov_params()``."""
        missing = self.bse.isna().to_numpy()
        covariance = self._estimate.covariance()
        return self._square(np.where(missing | missing[:, None], np.nan, covariance))

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Give the covariance of the estimates.

        Parameters
        ----------
        r_matrix : array_like, optional
            Gives that of ``r_matrix @ params``.
        column : label, position or list, optional
            Gives that of these parameters.
        scale : float, optional
            Multiplies it.
        cov_p : array_like, optional
            Stands in for the fit's own.
        other : array_like, optional
            Gives that of ``r_matrix @ params`` with ``other @ params``.

        Returns
        -------
        DataFrame or ndarray
            NaN wherever a parameter with no standard error enters.
        """
        full = self.normalized_cov_params if cov_p is None else self._square(np.asarray(cov_p))
        full = full * (1.0 if scale is None else scale)
        if column is not None:
            names = np.asarray(column).dtype.kind in "UO"
            return (full.loc if names else full.iloc)[column, column]
        if r_matrix is None:
            return full
        # A parameter with no variance spoils only the contrasts that use it.
        left = np.asarray(r_matrix, dtype=float)
        right = left if other is None else np.asarray(other, dtype=float)
        spoiled = (left != 0) @ full.isna().to_numpy() @ (right != 0).T
        return np.where(spoiled, np.nan, left @ full.fillna(0.0).to_numpy() @ right.T)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each parameter being 0, as in the summary."""
        return self._series([self._coefficients.pvalue(row)[0] for row in self._rows])

    def conf_int(
        self,
        alpha: float = 0.05,
        *,
        method: IntervalMethod = "auto",
        n_resamples: int | None = None,
    ) -> pd.DataFrame:
        """Give confidence intervals.

        Parameters
        ----------
        alpha : float
            One less their level.
        method : {"auto", "profile", "wald"}
            "auto" gives the summary's intervals, which invert its tests. "profile" is the model's
            own profile likelihood, which takes no account of independent units.
        n_resamples : int, optional
            The most resamples for each end that needs any. Fewer are quicker, and rougher.

        Returns
        -------
        DataFrame
            A row for each parameter, with the ends in columns 0 and 1.
        """
        source = self._coefficients.rougher(n_resamples)
        ends = [source.interval(row, alpha, method)[:2] for row in self._rows]
        return pd.DataFrame(ends, index=self.model.parts.names)

    @property
    def score_obsv(self) -> Array:
        """The score of each unit at the estimates."""
        return self.model.score_obs(self._estimate.finite)

    @property
    def hessv(self) -> Array:
        """The Hessian at the estimates."""
        return self.model.hessian(self._estimate.finite)

    def _outer_product(self) -> Array:
        scores = self.score_obsv
        if self._fitted.restriction or self.bse.isna().any() or len(scores) <= self.model.nparams:
            raise NotImplementedError(
                "this covariance needs an unrestricted fit inside the parameter space, and more "
                "units than parameters; use cov_params()"
            )
        return scores.T @ scores

    @property
    def covjac(self) -> Array:
        """The covariance from the outer product of the units' scores."""
        return np.linalg.inv(self._outer_product())

    @property
    def covjhj(self) -> Array:
        """The sandwich covariance over units, with no small-sample factor."""
        meat = self._outer_product()
        bread = np.linalg.inv(self.hessv)
        return bread @ meat @ bread

    initialize = unavailable("results cannot be given other parameters; use fit(constraints)")
    get_nlfun = unavailable("apply the function to conf_int() or to bootstrap draws")
