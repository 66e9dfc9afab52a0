"""The community occupancy model."""

from typing import Any

from binaryseq.series import Gaps, LinkName
from binaryseq.tables import caller_scope
from occupancy.community.inputs import read_community
from occupancy.community.parts import CommunityParts
from occupancy.community.results import CommunityResults
from occupancy.detection import Start
from occupancy.regression import VisitModel
from occupancy.regression.core import RegressionPolicy


class CommunityOccupancy(VisitModel[CommunityParts, CommunityResults]):
    """The occupancy of many species, whose coefficients are drawn from normal distributions.

    ``psi:x`` is the community's mean slope, and ``psi:sd(x | species)`` its spread. The species are
    the independent units, so a test of a mean is about species like these.

    Parameters
    ----------
    formula : str
        The result of each visit on the left, and the covariates of psi on the right. Each
        coefficient varies independently between species, unless the formula has random terms of
        its own. A covariate that is constant for each species is a trait, whose terms do not vary.
    data : DataFrame
        A row for each species at each visit, with 0 where it was not detected.
    detection : str
        The formula for p, of which the same holds.
    site : column or columns
        What identifies a site.
    species : column
        What identifies a species.
    order, weights, dependence, start, gaps : optional
        As for `Occupancy`.
    link, detection_link, offset, detection_offset, eval_env : optional
        As for `Occupancy`.

    See Also
    --------
    from_records : With ``by_species=True``, the table from camera records.

    Examples
    --------
    >>> from occupancy import CommunityOccupancy, datasets
    >>> data = datasets.community().data
    >>> CommunityOccupancy("y ~ 1", data, site="site", species="species").exog_names[2:]
    ['psi:sd(Intercept | species)', 'p:sd(Intercept | species)']
    """

    _parts_class, _policy_class = CommunityParts, RegressionPolicy
    _results_class = CommunityResults

    def __init__(
        self,
        formula: str,
        data: Any,
        detection: str = "~ 1",
        *,
        site: Any,
        species: Any,
        order: Any = None,
        weights: Any = None,
        dependence: str | None = None,
        start: Start = None,
        gaps: Gaps = "ignore",
        link: LinkName = "logit",
        detection_link: LinkName = "logit",
        offset: Any = None,
        detection_offset: Any = None,
        eval_env: Any = None,
    ) -> None:
        given = (formula, detection), data, site, species, caller_scope(eval_env)
        options = {"order": order, "gaps": gaps, "weights": weights, "start": start}
        options |= {"links": (link, detection_link), "offsets": (offset, detection_offset)}
        super().__init__(CommunityParts(*read_community(*given, dependence=dependence, **options)))
        self.parts.check()
