"""The model of co-occurrence."""

from typing import Any

from binaryseq.series import Gaps, LinkName
from binaryseq.tables import caller_scope
from occupancy.cooccurrence import inputs
from occupancy.cooccurrence.parts import CoParts
from occupancy.cooccurrence.results import CoOccupancyResults
from occupancy.detection import Start
from occupancy.regression import VisitModel
from occupancy.regression.core import RegressionPolicy


class CoOccupancy(VisitModel[CoParts, CoOccupancyResults]):
    """The occupancy of two to six species, each of whose presence can change the others' odds.

    ``psi[fox]:<term>`` is for the fox's logit where the others are absent, and
    ``psi[coyote:fox]:<term>`` for the log odds ratio of the two, given the rest. Then come
    ``p[fox]:<term>`` and so on. The default null is that the species are independent.

    Parameters
    ----------
    formula : str or dict
        The result of each visit on the left, and the site covariates of each species on the right.
        A dict has a formula for each species.
    data : DataFrame
        A row for each species at each visit, with 0 where it was not detected.
    interaction : str, dict or None
        The formula for every pair. A dict has one for each pair that interacts, under a key such as
        ``("coyote", "fox")`` or ``"coyote:fox"``. With None, no pair does.
    detection : str or dict
        The formula for each species' p. Random terms in it are shared by the species, while in the
        other formulas each species or pair has effects of its own.
    site : column or columns
        What identifies a site.
    species : column
        What identifies a species.
    order, weights, dependence, start, gaps : optional
        As for `Occupancy`.
    detection_link, detection_offset, eval_env : optional
        As for `Occupancy`.

    See Also
    --------
    CommunityOccupancy : Many species, which are taken as independent.

    Examples
    --------
    >>> from occupancy import CoOccupancy, datasets
    >>> data = datasets.carnivores().data
    >>> CoOccupancy("y ~ 1", data, site="site", species="species").exog_names[:3]
    ['psi[coyote]:Intercept', 'psi[fox]:Intercept', 'psi[coyote:fox]:Intercept']
    """

    _parts_class, _policy_class = CoParts, RegressionPolicy
    _results_class = CoOccupancyResults

    def __init__(
        self,
        formula: inputs.Formulas,
        data: Any,
        interaction: inputs.Formulas | None = "~ 1",
        detection: inputs.Formulas = "~ 1",
        *,
        site: Any,
        species: Any,
        order: Any = None,
        weights: Any = None,
        dependence: str | None = None,
        start: Start = None,
        gaps: Gaps = "ignore",
        detection_link: LinkName = "logit",
        detection_offset: Any = None,
        eval_env: Any = None,
    ) -> None:
        given = (formula, interaction, detection), data, site, species, caller_scope(eval_env)
        options = {"order": order, "gaps": gaps, "weights": weights, "start": start}
        options |= {"links": ("logit", detection_link), "offsets": (None, detection_offset)}
        super().__init__(CoParts(*inputs.read(*given, dependence=dependence, **options)))
        self.parts.check()
