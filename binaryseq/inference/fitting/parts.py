"""What a model is made of, as fitting, testing and saving see it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from binaryseq.basics import Alternative, Array, DataRemovedError, InfeasibleError, listing
from binaryseq.inference.fitting.constraints import Constraint, null_space, parse
from binaryseq.inference.fitting.estimate import Estimate, Setting
from binaryseq.inference.fitting.likelihood import Likelihood
from binaryseq.inference.fitting.parameters import Parameters
from binaryseq.inference.fitting.scaling import Scaling
from binaryseq.inference.fitting.units import Independent, Key, Observations
from binaryseq.tables import constant_of

Finding = tuple[type[Warning] | None, str]


class Saved(Protocol):
    """What can be written as plain data, and read back."""

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Any: ...


class Description(Saved, Protocol):
    """A model apart from its data. It is small, and is all that prediction needs."""

    @property
    def parameters(self) -> Parameters: ...

    @property
    def response(self) -> str: ...

    @property
    def formula(self) -> str | None: ...

    @property
    def nobs(self) -> int: ...

    @property
    def constant(self) -> bool: ...  # whether there is an intercept, or columns that add up to one


@dataclass(frozen=True, eq=False)
class Linear:
    """One linear predictor of a model: ``design @ params[positions] + offset``."""

    positions: Array
    design: Array
    offset: Array | float = 0.0

    @classmethod
    def free(cls, positions: Array) -> Linear:
        """Describe parameters that each stand for themselves."""
        return cls(positions, np.eye(len(positions)))


class Parts[SpecT: Description, DataT: Saved](ABC):
    """A model's validated input, and the parameters, likelihood and units that are built from it.

    `stored` is None once the data are removed. `frame` is the user's table, which is never saved.
    """

    spec_class: type[SpecT]
    data_class: type[DataT]

    def __init__(self, spec: SpecT, data: DataT | None, frame: pd.DataFrame | None = None) -> None:
        self.spec, self.stored, self.frame = spec, data, frame
        self.parameters = spec.parameters
        self.names = names = self.parameters.names
        if len(set(names)) < len(names):
            twice = sorted({name for name in names if names.count(name) > 1})
            raise ValueError(
                f"two parameters would be named {listing(twice)}; rename the column, or name the "
                "dependence parameter with weights={'name': scheme}"
            )

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        data = state["data"] and cls.data_class.restore(state["data"])
        return cls(cls.spec_class.restore(state["spec"]), data)

    def state(self) -> dict[str, Any]:
        return {"spec": self.spec.state(), "data": self.stored and self.stored.state()}

    def afresh(self) -> Self:
        """Give the same parts with nothing worked out yet."""
        return type(self)(self.spec, self.stored, self.frame)

    @property
    def data(self) -> DataT:
        if self.stored is None:
            raise DataRemovedError("this needs the data, which remove_data() discarded; fit again")
        return self.stored

    def table(self, index: pd.Index) -> pd.DataFrame:
        """Give the user's frame. A loaded model has only its `index`."""
        return pd.DataFrame(index=index) if self.frame is None else self.frame

    @abstractmethod
    def scale(self, trim: bool) -> Scaling:
        """Choose working coordinates; see `Scaling.of`."""

    @abstractmethod
    def build(self, scaling: Scaling) -> Likelihood:
        """Make the likelihood of the observed data in such coordinates."""

    @cached_property
    def scaling(self) -> Scaling:
        # A far outlier that is fitted perfectly says nothing of its coefficient, and on the scale
        # that it sets the other rows seem to say nothing either. Then they must set the scale.
        if (plain := self.scale(False)).outliers and (first := self._pilot(plain)).flat.size:
            trimmed = self.scale(True)
            second = self._pilot(trimmed) if (trimmed.collinear == plain.collinear).all() else first
            if second.flat.size < first.flat.size and second.llf > first.llf - 1e-6:
                return trimmed
        return plain

    def _pilot(self, scaling: Scaling) -> Estimate:
        likelihood, free = self.build(scaling), Constraint.none(len(scaling.inward))
        return Estimate.of(likelihood, likelihood.maximize(free), scaling, Setting(free))

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.build(self.scaling)

    @abstractmethod
    def observe(self) -> Observations:
        """Describe the trials or sites, and the keys that group them."""

    @cached_property
    def observations(self) -> Observations:
        return self.observe()

    @property
    def units(self) -> Independent | None:
        """The study's independent units, as ``cov_type="auto"`` takes them."""
        return self.observations.units

    @property
    def crossed_df(self) -> Array | None:
        """With crossed random terms, the degrees of freedom that they leave each parameter."""
        return None

    @property
    def integration(self) -> str:
        """How any random effects are integrated out, in words."""
        return ""

    def with_nodes(self, nodes: int) -> Self:
        """Give the same model with at least so many nodes in a quadrature; 1 for Laplace's."""
        return self

    @property
    @abstractmethod
    def index(self) -> pd.Index:
        """The label of each input row."""

    def clusters(self, groups: Any) -> Independent:
        """Give the units of ``cov_type="cluster"``; see `Observations.clusters`."""
        return self.observations.clusters(self.table(self.index), groups)

    def separable(self, folds: int) -> Key:
        """Give the groups that cross-validation leaves out whole."""
        sites = Key("sites", np.arange(len(self.observations.term)))
        return next(self.observations.groupings(), sites)

    @abstractmethod
    def keeping(self, observations: Array) -> Likelihood:
        """Give the likelihood of these alone, in the same coordinates."""

    @abstractmethod
    def default_null(self) -> Constraint:
        """Give the hypothesis that a test takes if it is given none."""

    @abstractmethod
    def undefined(self, hypothesis: Constraint) -> str | None:
        """Say why these data cannot test a hypothesis at all, if that is so."""

    @abstractmethod
    def findings(self, estimate: Estimate) -> list[Finding]:
        """List what the user must know about a fit; those with a category are warnings too."""

    @abstractmethod
    def linear(self, other: Self) -> list[Linear]:
        """Give the linear predictors, to decide whether one of the two models nests the other."""

    @abstractmethod
    def fingerprint(self) -> list[Array]:
        """Give arrays that are equal for models of the same responses."""

    @cached_property
    def slopes(self) -> Array:
        """Mark the coefficients whose columns are not indicators, as those of a factor are."""
        slopes = np.zeros(len(self.names), dtype=bool)
        for linear in self.linear(self):
            slopes[linear.positions] = ~np.isin(linear.design, (0, 1)).all(axis=0)
        return slopes

    @property
    def mode(self) -> Array | None:
        """Working parameters near the highest mode, if a search has found it. Fits keep to it."""
        return None

    @property
    def adaptive(self) -> str:
        """Any covariate that follows from the earlier responses, as in a staircase."""
        return ""

    def require_fixed_covariates(self) -> None:
        """Refuse to resample where that would hold an adaptive covariate fixed."""
        if self.adaptive:
            raise ValueError(
                f"{self.adaptive} follows from the earlier responses, as the stimulus of an "
                "adaptive staircase does, so permutations and simulations cannot hold it fixed. "
                "The summary and score_test() do without them"
            )

    @property
    def site_proportions(self) -> Array:
        """Mark the parameters that are themselves a share of the sites."""
        return np.zeros(len(self.names), dtype=bool)

    def baseline(self) -> Array:
        """Give the rows, of the user's parameters, that are 0 if each regression is constant."""
        free = ~self.parameters.bounded & ~self.scaling.collinear
        rows = [np.empty((0, len(self.names)))]
        for linear in self.linear(self):
            if (kept := free[linear.positions]).any():
                level = constant_of(linear.design[:, kept])
                level = np.zeros(kept.sum()) if level is None else level
                own = np.eye(len(self.names))[linear.positions[kept]]
                rows += [own[level == 0], null_space(level[None, level != 0]).T @ own[level != 0]]
        return np.vstack(rows)

    def check_fittable(self) -> None:
        """Refuse data for which no estimate exists."""
        if self.scaling.collinear.all():
            raise ValueError(f"cannot fit: the column for {listing(self.names)} is 0 in every row")

    def vector(self, params: Any) -> Array:
        """Read the user's parameters, by name if they have names."""
        if isinstance(params, pd.Series | Mapping) and isinstance(next(iter(params.keys())), str):
            if set(params.keys()) != set(self.names):
                raise ValueError(
                    f"params are named {listing(params.keys(), 40)}, but this model's parameters "
                    f"are {listing(self.names, 40)}"
                )
            params = [params[name] for name in self.names]
        vector = np.asarray(params, dtype=float)
        if vector.shape != (len(self.names),):
            raise ValueError(f"params must have one value for each of {listing(self.names, 40)}")
        if not np.isfinite(vector).all():
            raise ValueError(
                "params must be finite; where an estimate is not, use the results' own llf, "
                "predict and simulate, which take the limit"
            )
        return vector

    def hypothesis(self, hypothesis: Any) -> Constraint:
        """Read the user's restrictions. None is the default null."""
        if isinstance(hypothesis, Constraint):
            return hypothesis
        if hypothesis is None:
            null = self.default_null()
            estimable = ~null.matrix[:, self.scaling.collinear].any(axis=1)
            return null[estimable] if estimable.any() else null
        constraint = parse(hypothesis, self.names)
        for row, value in zip(constraint.matrix, constraint.values, strict=True):
            lower, upper = self.parameters.range_of(row)
            if not lower <= value <= upper:
                raise InfeasibleError(
                    f"{constraint.describe(self.names)!r} is outside the possible range, "
                    f"{lower:g} to {upper:g}"
                )
        return constraint

    def ruled_out(self, hypothesis: Constraint) -> str | None:
        """Say why the data are impossible under a hypothesis, if they are."""
        return None

    def unbounded(self, contrast: Array) -> bool:
        """Whether a contrast is of SDs, whose upper limit is only that of the computation."""
        return False

    def open_side(self, hypothesis: Constraint) -> Alternative | None:
        """Give the only possible alternative to a null that lies on a boundary."""
        if len(hypothesis) > 1:
            return None
        lower, upper = self.parameters.range_of(hypothesis.matrix[0])
        value = hypothesis.values[0]
        return "greater" if value == lower else "less" if value == upper else None
