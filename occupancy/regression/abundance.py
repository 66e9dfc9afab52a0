"""Royle and Nichols's model, in which p differs between sites because abundance does."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from binaryseq.basics import check_option
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.latent import TRIALS, EachSequence, Latent
from binaryseq.series import LINKS, LOGIT, LinkName, Predictor
from binaryseq.tables import as_frame, caller_scope
from occupancy.detection import Abundance, Hidden
from occupancy.regression.core import (
    UNKNOWN,
    Data,
    Known,
    RegressionParts,
    RegressionPolicy,
    Rows,
    Spec,
    Values,
    as_plain,
    detection_chances,
    detection_values,
    given_groups,
    given_history,
    new_histories,
    new_visits,
    posterior_values,
    read_regression,
    state_values,
    with_effects,
)
from occupancy.regression.model import VisitModel
from occupancy.regression.results import OccupancyResults

type Quantity = Literal[
    "psi", "lambda", "abundance", "r", "p", "conditional", "conditional_abundance", "linear"
]


class AbundanceSpec(Spec):
    """Its "link" is the cloglog, which log(lambda) is of psi."""

    symbols, summed = ("lambda", "r"), True


class AbundanceParts(RegressionParts):
    spec_class = AbundanceSpec

    def hidden(self, states: dict[str, Predictor], predictor: Predictor, within: Latent) -> Hidden:
        return Abundance(states["state"], EachSequence(predictor.layout))

    def predictions(
        self, exog: Any, which: Any, estimate: Estimate, known: Known = UNKNOWN
    ) -> Prediction:
        check_option("which", which, Quantity)
        spec, source = self.spec, self.data if exog is None else as_frame(exog)
        if which in ("psi", "lambda", "abundance", "linear"):
            values = replace(state_values(spec, source, estimate), link="log")
            if which == "psi" and "state" in spec.terms.by_block:
                values = replace(values, link="cloglog")
            values = with_effects(spec, "state", source, values, known, estimate, which != "linear")
            found = values.prediction(estimate)
            return (
                replace(found, link="cloglog") if which == "psi" and found.link == "log" else found
            )
        if which == "r":
            return detection_chances(spec, source, estimate, known)
        if which == "p":
            return _any_animal(spec, source, estimate, known).prediction(estimate)
        data = source if isinstance(source, Data) else new_histories(spec, source)
        if which == "conditional" and spec.terms:
            prior = state_values(spec, data, estimate)
            return given_groups(prior, data, *type(self)(spec, data).natural(), estimate)
        if which == "conditional":  # the animals that every visit missed are Poisson too
            prior = replace(state_values(spec, data, estimate), link="log")
            return replace(given_history(spec, data, estimate, prior), link="cloglog")
        given = data, *type(self)(spec, data).natural()
        values = posterior_values(*given, lambda means: np.log(means["number"] + 1e-300), estimate)
        return replace(values, link="log", direct=True).prediction(estimate)


def _any_animal(spec: Spec, source: Rows, estimate: Estimate, known: Known) -> Values:
    """Give the logit of a detection at an occupied site.

    The animals that a visit detects, and those that it misses, are independent Poisson counts.
    Random effects that are not known are taken as 0.
    """
    own = isinstance(source, Data)
    visits = source.visits if own else new_visits(spec, source, False)
    state, one = state_values(spec, source, estimate), detection_values(spec, visits, estimate)
    state = with_effects(spec, "state", source, state, known, estimate, average=False)
    one = with_effects(spec, TRIALS, source, one, known, estimate, average=False).as_logits()
    rows, cloglog = visits.row_codes if own else slice(None), LINKS["cloglog"]
    (seen, by_seen, _), (missed, by_missed, _) = (
        LOGIT.trials(one.value, np.full(1, y)) for y in (1.0, 0.0)
    )
    hit = cloglog.logits(state.value[rows] + seen)
    rest, slope, _ = cloglog.trials(state.value[rows] + missed, np.ones(1))
    of_seen, of_missed = (state.gradient[rows].T + one.gradient.T * v for v in (by_seen, by_missed))
    gradient = (hit.columns(of_seen) - slope * of_missed).T
    return Values(hit.logit - rest, gradient, one.index)


class RoyleNicholsResults(OccupancyResults):
    """What `RoyleNichols.fit` returns.

    In `predict`, ``which`` may be "psi", the chance of at least one animal; "lambda" or
    "abundance", their mean number; "r", the chance of detecting one of them; "p", that of detecting
    any at an occupied site; and, given a site's history, "conditional" for its occupancy and
    "conditional_abundance" for its mean number. "linear" is log(lambda). The means and comparisons
    are those of psi.

    Examples
    --------
    >>> from occupancy import RoyleNichols, to_long
    >>> visits = to_long({"y": ["1111", "0100", "0000", "0111", "0000", "0010"] * 5}, history="y")
    >>> res = RoyleNichols.from_formula("y ~ 1", visits, site="site").fit()
    >>> [round(float(res.predict(which=w).iloc[0]), 2) for w in ("psi", "lambda", "r")]
    [0.76, 1.41, 0.35]
    """

    _title = "Royle-Nichols abundance and occupancy"
    _cited = "a model in which abundance governs detection (Royle and Nichols 2003)"

    def _as_regression(self) -> tuple[RegressionParts, dict[str, Any]]:
        parts = self.model.parts
        given = RegressionParts(as_plain(parts.spec), parts.data)
        return given, {"same": {"link": "cloglog"}, "own": ("heterogeneity",)}

    @property
    def _links(self) -> tuple[str, ...]:
        return "log", self.model.parts.spec.links[1]


class RoyleNichols(VisitModel[AbundanceParts, RoyleNicholsResults]):
    """Occupancy where a site with more animals is easier to find occupied.

    A site holds a Poisson number of animals with mean lambda, and each visit detects each of them
    with probability r. The parameters are ``lambda:<term>`` on the log scale, then ``r:<term>``.
    The sum over that number has no upper limit to choose. The default null is equal abundance.

    Parameters
    ----------
    formula : str
        The result of each visit on the left, and the site covariates of lambda on the right.
    data : DataFrame
        A row for each visit.
    detection : str
        The formula for r. Either formula may have random terms, as in `Occupancy`.
    site, order, detection_link, offset, detection_offset, eval_env : any
        As for `Occupancy`.

    See Also
    --------
    Occupancy : With ``detection="~ (1 | site)"``, differences in p that have any cause.

    Examples
    --------
    >>> from occupancy import RoyleNichols, to_long
    >>> visits = to_long({"y": ["1111", "0100", "0000", "0111", "0000", "0010"] * 5}, history="y")
    >>> RoyleNichols.from_formula("y ~ 1", visits, site="site").fit().params.round(2).to_dict()
    {'lambda:Intercept': 0.34, 'r:Intercept': -0.61}
    """

    _parts_class, _policy_class = AbundanceParts, RegressionPolicy
    _results_class = RoyleNicholsResults

    def __init__(
        self,
        formula: str,
        data: Any,
        detection: str = "~ 1",
        *,
        site: Any,
        order: Any = None,
        detection_link: LinkName = "logit",
        offset: Any = None,
        detection_offset: Any = None,
        eval_env: Any = None,
    ) -> None:
        given = AbundanceSpec, (formula, detection), data, caller_scope(eval_env)
        options = {"site": site, "order": order, "offsets": (offset, detection_offset)}
        super().__init__(
            AbundanceParts(*read_regression(*given, ("cloglog", detection_link), **options))
        )
        self.parts.check()
