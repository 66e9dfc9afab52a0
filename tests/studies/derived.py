"""The intervals of richness, of a species' own slope and of turnover, over random designs."""

from scipy.special import expit

from occupancy import CommunityOccupancy, DynamicOccupancy
from tests.occupancy.surveys import survey
from tests.studies.common import COSTLY, SLOW, Case, misses
from tests.studies.random_designs import Settings, drawn_community

ENDS = ["ci_lower", "ci_upper"]


def richness(rng):
    data, states, own = drawn_community(Settings(rng), rng, (50, 100), shared=False)
    res = CommunityOccupancy("y ~ x", data, site="site", species="species").fit()
    mean = expit(own.sum(axis=1)).sum()
    return {
        "miss: a site's richness": lambda: misses(res.richness()[ENDS].iloc[0], states[:, 0].sum()),
        "miss: mean richness": lambda: misses(res.richness({"x": [1]})[ENDS].iloc[0], mean),
        "miss: a species' slope": lambda: misses(
            res.species_estimates().loc[("psi:x", 0), ENDS], own[0, 1]
        ),
    }


def turnover(rng):
    """Occupancy is steady, so turnover is the chance of extinction."""
    draw = Settings(rng)
    sizes = draw.size("sites", 40, 200), draw.size("years", 2, 6), draw.size("visits", 2, 6)
    psi, kept = draw.between("psi", 0.25, 0.6), draw.between("persistence", 0.55, 0.95)
    data = draw.incomplete(survey(rng, *sizes, psi, draw.between("p", 0.3, 0.7), persistence=kept))
    res = DynamicOccupancy("y ~ 1", data, site="plot", season="year").fit()
    return {
        "miss: turnover": lambda: misses(res.turnover()[ENDS].iloc[-1], 1 - kept),
        "miss: equilibrium": lambda: misses(res.equilibrium_occupancy()[ENDS].iloc[0], psi),
    }


CASES = [
    Case("Communities", "richness, at random", richness, SLOW),
    Case("Turnover", "turnover, at random", turnover, COSTLY),
]
