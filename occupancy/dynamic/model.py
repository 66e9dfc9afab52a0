"""The dynamic occupancy model."""

from typing import Any

from binaryseq.series import Gaps, LinkName
from binaryseq.tables import caller_scope
from occupancy.detection import Start
from occupancy.dynamic import inputs
from occupancy.dynamic.parts import DynamicParts
from occupancy.dynamic.results import DynamicResults
from occupancy.regression import VisitModel
from occupancy.regression.core import RegressionPolicy, with_false_positives


class DynamicOccupancy(VisitModel[DynamicParts, DynamicResults]):
    """Occupancy over seasons, between which empty sites are colonised and occupied ones lost.

    The parameters are ``psi:<term>`` for the first season, then ``col:``, ``ext:`` and ``p:``. The
    default null is that no covariate of the first three matters.

    Parameters
    ----------
    formula : str
        The result of each visit on the left, and the covariates of the first season's psi.
    data : DataFrame
        A row for each visit. Missed visits and missed seasons need no rows.
    colonization, extinction : str
        Their formulas. A season's covariates govern the change from it to the next. One that is
        the same in all of a site's seasons, or at all of a season's sites, also holds where a row
        is missing.
    detection : str
        The formula for p. Any of the four may have random terms, as in `Occupancy`. Those of
        ``(1 | year)`` make good and bad years.
    site : column or columns
        What identifies a place, in every season.
    season : column
        Numbers, periods, dates, an ordered Categorical, or text that its number or the visits'
        dates put in order. Skipped years, and unused categories, are seasons that nobody surveyed.
        Labels that leave the order or the spacing open are refused.
    order, weights, dependence, start, gaps : optional
        As for `Occupancy`. The history of detections restarts in each season.
    link, detection_link, offset, detection_offset : optional
        As for `Occupancy`. `link` and `offset` are those of the first season.
    false_positive, certain, eval_env : optional
        As for `Occupancy`.

    See Also
    --------
    Occupancy : With ``site=["plot", "year"]``, a trend without a model of how sites change.

    Examples
    --------
    >>> from occupancy import DynamicOccupancy, to_long
    >>> seen = ["110010", "011000", "000000", "101110", "000010", "010000", "000000", "111011"] * 5
    >>> visits = to_long({"y": seen}, history="y").eval("year = 2023 + (visit > 3)")
    >>> DynamicOccupancy.from_formula("y ~ 1", visits, site="site", season="year").exog_names
    ['psi:Intercept', 'col:Intercept', 'ext:Intercept', 'p:Intercept']
    """

    _parts_class, _policy_class = DynamicParts, RegressionPolicy
    _results_class = DynamicResults

    def __init__(
        self,
        formula: str,
        data: Any,
        colonization: str = "~ 1",
        extinction: str = "~ 1",
        detection: str = "~ 1",
        *,
        site: Any,
        season: Any,
        order: Any = None,
        weights: Any = None,
        dependence: str | None = None,
        start: Start = None,
        gaps: Gaps = "ignore",
        link: LinkName = "logit",
        detection_link: LinkName = "logit",
        offset: Any = None,
        detection_offset: Any = None,
        false_positive: str | None = None,
        certain: str | None = None,
        eval_env: Any = None,
    ) -> None:
        formulas = formula, colonization, extinction, detection
        found = inputs.read(
            formulas,
            data,
            site,
            season,
            scope := caller_scope(eval_env),
            order=order,
            weights=weights,
            dependence=dependence,
            start=start,
            gaps=gaps,
            links=(link, detection_link),
            offsets=(offset, detection_offset),
        )
        super().__init__(DynamicParts(*with_false_positives(found, false_positive, certain, scope)))
        self.parts.check()
