"""Surveys from the world, drawn with plain NumPy, for the tests and studies of the wider models."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit


def survey(rng, plots=60, years=1, visits=4, psi=0.55, p=0.4, **world):
    """Draw plots with a covariate `x`, a `region` and an `area`, and visits with a `wind`.

    The keywords switch on what a simple model lacks:
    `slope`, `wind`: effects of x on psi, and of wind on p. `rising`: that of each further visit.
    `persistence`: the chance that an occupied plot stays so. `trend` scales each year's psi.
    `regions`, with `sd_psi` and `sd_p`: their number, and how they differ. `shared` is the part of
    x's variance that is the region's.
    `cameras`: the SD of logit p between sites, or a pair for the two areas.
    `abundance`: the mean number of animals, each of which is seen with chance p.
    `b`: the dependence on the last visit. `effort` makes p that of a unit of uneven effort.
    """
    get, regions = world.get, world.get("regions", 1)
    region = np.arange(plots) * regions // plots
    area = region % 2 if regions > 1 else np.arange(plots) % 2
    shared = get("shared", 0.0)
    x = np.sqrt(shared) * rng.normal(size=regions)[region]
    x += np.sqrt(1 - shared) * rng.normal(size=plots)
    level = logit(psi) + get("slope", 0) * x + get("sd_psi", 0) * rng.normal(size=regions)[region]
    chance, states = expit(level), [rng.random(plots) < expit(level)]
    for _ in range(years - 1):
        wanted = chance * get("trend", 1.0)
        keep = np.minimum(get("persistence", wanted), wanted / chance)
        keep = np.maximum(keep, 1 - (1 - wanted) / chance)  # or too few plots would be free
        gain = (wanted - chance * keep) / (1 - chance)
        states.append(rng.random(plots) < np.where(states[-1], keep, gain))
        chance = wanted
    number, shape = np.array(states).T[..., None], (plots, years, visits)
    if "abundance" in world:
        number = rng.poisson(get("abundance") * np.exp(get("slope", 0) * x))[:, None, None]
    wind, effort = rng.normal(size=shape), rng.uniform(0.2, 2, shape) if get("effort") else 1.0
    sd = np.broadcast_to(get("cameras", 0.0), 2)[area, None, None]
    eta = logit(p) + get("wind", 0) * wind + sd * rng.normal(size=(plots, years, 1))
    eta += get("sd_p", 0) * rng.normal(size=regions)[region, None, None]
    eta += get("rising", 0) * (np.arange(visits) - (visits - 1) / 2)
    y, last = np.zeros(shape), 0.0
    for j in range(-30 * ("b" in world), visits):  # a process with a memory was under way before
        missed = expit(-eta[..., j % visits] - get("b", 0) * last)
        exposure = number[..., 0] * np.broadcast_to(effort, shape)[..., j % visits]
        y[..., j % visits] = rng.random(shape[:2]) > missed**exposure
        last = y[..., j % visits] - 0.5
    plot, year, visit = np.indices(shape).reshape(3, -1)
    by_plot = {"plot": plot, "region": region[plot], "area": area[plot], "x": x[plot]}
    by_visit = {"wind": wind.ravel(), "effort": np.broadcast_to(effort, shape).ravel()}
    return pd.DataFrame(by_plot | {"year": year, "visit": visit, "y": y.ravel()} | by_visit)


def community(rng, species=12, sites=40, visits=3, psi=0.0, p=0.0, slope=0.0, **spreads):
    """Give the visits, the (species, sites) states, and each species' level and slope of logit psi.

    `psi` and `p` are mean logits. `shared` is the SD of a site's effect on every species.
    """
    sd = {"sd_psi": 1.0, "sd_slope": 0.5, "sd_p": 0.6, "shared": 0.0} | spreads
    x, trait = rng.normal(size=sites), rng.normal(size=species)
    own = rng.normal([psi, slope, p], [sd["sd_psi"], sd["sd_slope"], sd["sd_p"]], (species, 3))
    eta = own[:, :1] + own[:, 1:2] * x + rng.normal(0, sd["shared"], sites)
    z = rng.logistic(size=eta.shape) < eta
    y = z[..., None] & (rng.logistic(size=(*z.shape, visits)) < own[:, 2, None, None])
    kind, site, visit = np.indices(y.shape).reshape(3, -1)
    data = pd.DataFrame({"species": kind, "site": site, "visit": visit + 1, "y": 1.0 * y.ravel()})
    return data.assign(x=x[site], trait=trait[kind]), z, own[:, :2]


def several(rng, species=3, sites=100, visits=3, psi=0.0, p=0.0, slope=0.0, together=0.0):
    """Draw species one after another. The first one's presence adds `together` to the others."""
    x, z = rng.normal(size=sites), []
    for level in psi + rng.normal(0, 0.4, species):
        z.append(rng.logistic(size=sites) < level + slope * x + (together * z[0] if z else 0))
    wind = rng.normal(size=(sites, visits))
    eta = p + rng.normal(0, 0.3, (species, 1, 1)) - 0.4 * wind
    y = np.array(z)[..., None] & (rng.logistic(size=eta.shape) < eta)
    kind, site, visit = np.indices(y.shape).reshape(3, -1)
    data = pd.DataFrame({"species": np.array([*"abcdefg"])[kind], "site": site, "visit": visit + 1})
    return data.assign(y=1.0 * y.ravel(), x=x[site], wind=wind[site, visit], region=site % 5)


def misheard(rng, data, rate, confirmed=0.0):
    """Add a classifier's false calls to a survey, and have a share of the true ones `checked`.

    False calls also fall on occupied sites, where they only add to p. They rise with the wind.
    """
    false = rng.logistic(size=len(data)) < logit(rate) + 0.3 * data["wind"]
    checked = (data["y"] > 0) & (rng.random(len(data)) < confirmed)
    return data.assign(y=1.0 * ((data["y"] > 0) | false), checked=checked)
