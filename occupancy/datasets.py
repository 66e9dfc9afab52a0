"""Simulated surveys whose true values are known, to learn and to test with."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from binaryseq.basics import Array, Dataset, Seed, check_count, generator


class CameraDataset(NamedTuple):
    """A simulated camera survey, which unpacks as ``records, deployments, truth``.

    Attributes
    ----------
    records, deployments : DataFrame
        As `from_records` takes them.
    truth : dict
        As in `binaryseq.Dataset`.
    """

    records: pd.DataFrame
    deployments: pd.DataFrame
    truth: dict[str, float]


def _visits(
    occupied: Array, logits: Array, years: range, rng: np.random.Generator, **covariates: Array
) -> pd.DataFrame:
    """Visit (plots, years) states, with (plots, years, visits) logits of detection."""
    y = occupied[..., None] & (rng.logistic(size=logits.shape) < logits)
    plot, year, visit = np.indices(y.shape)
    columns: dict[str, Any] = {"plot": plot + 1, "year": year + years.start, "visit": visit + 1}
    columns |= covariates | {"y": y.astype(int)}
    return pd.DataFrame({n: np.broadcast_to(v, y.shape).ravel() for n, v in columns.items()})


def two_years(plots: int = 80, *, rng: Seed = None) -> Dataset:
    """Simulate plots that are visited five times in each of two years, and become emptier.

    The model is ``y ~ C(year) + elevation`` with ``detection="~ wind"`` and ``site=["plot",
    "year"]``. The logit of psi is 4.6 - 0.004 elevation in 2023, and 1 lower in 2024. That of p is
    1 - 0.6 wind. Four plots in five keep their luck from one year to the next.

    Parameters
    ----------
    plots : int
        Their number.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``plot``, ``year``, ``visit``, ``elevation``, ``wind`` and ``y``.
    """
    check_count("plots", plots)
    source = generator(rng)
    elevation, luck = source.normal(900, 200, (plots, 1)).round(), source.logistic(size=(plots, 2))
    luck = np.where(source.random((plots, 1)) < 0.8, luck[:, :1], luck)
    wind = source.uniform(0, 4, (plots, 2, 5)).round(1)
    occupied = luck < 4.6 - 0.004 * elevation - np.arange(2)
    given = {"elevation": elevation[..., None], "wind": wind}
    truth = {"psi:Intercept": 4.6, "psi:C(year)[T.2024]": -1.0, "psi:elevation": -0.004}
    data = _visits(occupied, 1 - 0.6 * wind, range(2023, 2025), source, **given)
    return Dataset(data, truth | {"p:Intercept": 1.0, "p:wind": -0.6})


def unequal_cameras(sites: int = 500, *, rng: Seed = None) -> Dataset:
    """Simulate ten visits to sites of which 60% are occupied, and whose p differs.

    The model is ``y ~ 1`` with ``detection="~ (1 | site)"``. The logit of p is -1, and its SD
    between sites is 1.2.

    Parameters
    ----------
    sites : int
        Their number.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``site``, ``visit`` and ``y``.
    """
    check_count("sites", sites)
    source = generator(rng)
    occupied, camera = source.random((sites, 1)) < 0.6, source.normal(-1, 1.2, (sites, 1, 1))
    data = _visits(occupied, camera.repeat(10, axis=2), range(1), source)
    truth = {"psi:Intercept": math.log(1.5), "p:Intercept": -1.0, "p:sd(Intercept | site)": 1.2}
    return Dataset(data.drop(columns="year").rename(columns={"plot": "site"}), truth)


def monitoring(plots: int = 120, *, rng: Seed = None) -> Dataset:
    """Simulate three visits a year from 2015 to 2024, to plots that are lost sooner in the open.

    The model is a `DynamicOccupancy` with ``extinction="~ forest"`` and ``detection="~ wind"``. The
    logits are 0.8 for the first year's psi, -2.2 for colonisation, -0.9 - 1.3 forest for extinction
    and 0.8 - 0.4 wind for p. One plot in ten is missed in each year, and then has no rows.

    Parameters
    ----------
    plots : int
        Every other one is in forest.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``plot``, ``year``, ``visit``, ``forest``, ``wind`` and ``y``.
    """
    check_count("plots", plots, 2)
    source, forest, occupied = generator(rng), np.arange(plots) % 2, np.empty((plots, 10), bool)
    chance = np.full(plots, expit(0.8))
    for year in range(10):
        occupied[:, year] = source.random(plots) < chance
        chance = np.where(occupied[:, year], 1 - expit(-0.9 - 1.3 * forest), expit(-2.2))
    wind = source.uniform(0, 4, (plots, 10, 3)).round(1)
    given = {"forest": forest[:, None, None], "wind": wind}
    data = _visits(occupied, 0.8 - 0.4 * wind, range(2015, 2025), source, **given)
    data = data[(source.random(occupied.size) > 0.1).repeat(3)].reset_index(drop=True)
    truth = {"psi:Intercept": 0.8, "col:Intercept": -2.2, "ext:Intercept": -0.9, "ext:forest": -1.3}
    return Dataset(data, truth | {"p:Intercept": 0.8, "p:wind": -0.4})


def community(species: int = 15, sites: int = 60, *, rng: Seed = None) -> Dataset:
    """Simulate four visits to each site, for species of which most prefer forest.

    The model is a `CommunityOccupancy` with ``y ~ forest``. The logit of psi has a mean of -0.5 +
    0.8 forest, with SDs of 1.2 and 0.7 between species. That of p is -0.5, with an SD of 0.8.

    Parameters
    ----------
    species, sites : int
        Their numbers.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``species``, ``site``, ``visit``, ``forest`` in SDs from its mean, and ``y``.
    """
    check_count("species", species, 2)
    check_count("sites", sites, 2)
    source, means, spreads = generator(rng), [-0.5, 0.8, -0.5], [1.2, 0.7, 0.8]
    forest = source.normal(size=sites).round(2)
    level, slope, p = source.normal(means, spreads, (species, 1, 3)).transpose(2, 0, 1)
    occupied = source.logistic(size=(species, sites)) < level + slope * forest
    y = occupied[..., None] & (source.logistic(size=(species, sites, 4)) < p[..., None])
    kind, site, visit = np.indices(y.shape).reshape(3, -1)
    names = np.array([f"S{number + 1:02}" for number in range(species)])
    data = pd.DataFrame({"species": names[kind], "site": site + 1, "visit": visit + 1})
    effects = [("psi", "Intercept"), ("psi", "forest"), ("p", "Intercept")]
    keys = [f"{s}:{e}" for s, e in effects] + [f"{s}:sd({e} | species)" for s, e in effects]
    truth = dict(zip(keys, means + spreads, strict=True))
    return Dataset(data.assign(forest=forest[site], y=y.ravel().astype(int)), truth)


def carnivores(sites: int = 300, *, rng: Seed = None) -> Dataset:
    """Simulate five visits to each site, for foxes that avoid coyotes.

    The model is a `CoOccupancy` with ``y ~ housing``. Where the other is absent, the logit of psi
    is 0.5 - 0.6 housing for the coyote and 0.5 + 0.6 housing for the fox. The presence of either
    takes 1.5 from the other's. The logit of p is 0 for the coyote and -0.5 for the fox.

    Parameters
    ----------
    sites : int
        Their number.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    Dataset
        With ``species``, ``site``, ``visit``, ``housing`` in SDs from its mean, and ``y``.
    """
    check_count("sites", sites, 2)
    source = generator(rng)
    housing = source.normal(size=sites).round(2)
    coyote, fox = 0.5 - 0.6 * housing, 0.5 + 0.6 * housing
    logits = np.array([0 * fox, coyote, fox, coyote + fox - 1.5])
    state = (logits + source.gumbel(size=logits.shape)).argmax(axis=0)
    detected = source.logistic(size=(2, sites, 5)) < np.array([0, -0.5])[:, None, None]
    y = np.array([state % 2, state // 2])[..., None] * detected
    kind, site, visit = np.indices(y.shape).reshape(3, -1)
    names = np.array(["coyote", "fox"])
    data = pd.DataFrame({"species": names[kind], "site": site + 1, "visit": visit + 1})
    truth = {"psi[coyote]:Intercept": 0.5, "psi[coyote]:housing": -0.6}
    truth |= {"psi[fox]:Intercept": 0.5, "psi[fox]:housing": 0.6, "psi[coyote:fox]:Intercept": -1.5}
    truth |= {"p[coyote]:Intercept": 0.0, "p[fox]:Intercept": -0.5}
    return Dataset(data.assign(housing=housing[site], y=y.ravel()), truth)


def camera_survey(sites: int = 150, *, rng: Seed = None) -> CameraDataset:
    """Simulate timestamped records of foxes and badgers, from cameras that ran for 5 to 10 weeks.

    For the fox, the model is ``y ~ canopy`` with ``detection="~ trail + offset(np.log(effort)) +
    (1 | site)"`` and the cloglog link of detection. The logit of psi is -1 + 0.03 canopy. The log
    of the records a day is -3 + 0.7 trail, with an SD of 0.9 between cameras. Badgers pass every
    camera once in 50 days.

    Parameters
    ----------
    sites : int
        Each has one deployment, which starts in the first fortnight of May 2024.
    rng : int or Generator, optional
        By default a fixed seed, which gives the manual's numbers.

    Returns
    -------
    CameraDataset
        Records have ``site``, ``time`` and ``species``. Deployments have ``site``, ``start``,
        ``end``, ``canopy`` in percent and ``trail``.
    """
    check_count("sites", sites)
    source, names = generator(rng), np.array([f"C{number + 1:03}" for number in range(sites)])
    canopy, trail = source.integers(0, 101, sites), source.integers(2, size=sites)
    days = source.integers(35, 71, sites)
    start = pd.Timestamp("2024-05-01 12:00") + pd.to_timedelta(source.integers(14, size=sites), "D")
    deployments = pd.DataFrame({"site": names, "start": start})
    deployments = deployments.assign(
        end=start + pd.to_timedelta(days, "D"), canopy=canopy, trail=trail
    )
    occupied = source.logistic(size=sites) < -1 + 0.03 * canopy
    foxes, found = occupied * np.exp(source.normal(-3 + 0.7 * trail, 0.9)), []
    for species, rate in (("fox", foxes), ("badger", np.full(sites, 0.02))):
        site = np.arange(sites).repeat(source.poisson(rate * days))
        time = start[site] + pd.to_timedelta(source.integers(1440 * days[site]), "min")
        found.append(pd.DataFrame({"site": names[site], "time": time, "species": species}))
    records = pd.concat(found).sort_values(["site", "time"], ignore_index=True)
    truth = {"psi:Intercept": -1.0, "psi:canopy": 0.03, "p:Intercept": -3.0, "p:trail": 0.7}
    return CameraDataset(records, deployments, truth | {"p:sd(Intercept | site)": 0.9})


def camera_community(species: int = 20, sites: int = 80, *, rng: Seed = None) -> CameraDataset:
    """Simulate four weeks of timestamped records of the species of `community`.

    Each weekly detection there is a record at a random time in that week.

    Parameters
    ----------
    species, sites, rng : optional
        As for `community`.

    Returns
    -------
    CameraDataset
        Records have ``site``, ``time`` and ``species``. Deployments have ``site``, ``start``,
        ``end`` and ``forest``.
    """
    (data, truth), start = (
        community(species, sites, rng=(source := generator(rng))),
        pd.Timestamp("2024-05-01"),
    )
    deployments = data.groupby("site", as_index=False)["forest"].first()
    deployments = deployments.assign(start=start, end=start + pd.Timedelta(weeks=4))
    seen, week = data[data["y"] == 1], 7 * 1440
    minutes = week * (seen["visit"] - 1) + source.integers(week, size=len(seen))
    records = seen.assign(time=start + pd.to_timedelta(minutes, "min"))[["site", "time", "species"]]
    return CameraDataset(
        records.sort_values(["site", "time"], ignore_index=True), deployments, truth
    )
