"""The benchmarks. Each function makes its data, and returns the work to be timed."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import statsmodels.formula.api as smf
from scipy import signal, stats
from scipy.special import expit

import binaryseq
import occupancy
from binaryseq import Cumulative, Exponential, Lag, Lags, LastTrial, SequentialLogit, Streak, Window
from occupancy import (
    CommunityOccupancy,
    CoOccupancy,
    DynamicOccupancy,
    Occupancy,
    RoyleNichols,
    TwoSampleOccupancy,
)
from tests.data import public
from tests.occupancy.surveys import community, misheard, several, survey

WEIGHTS = {
    "last": LastTrial(),
    "lag": Lag(2),
    "window": Window(5),
    "streak": Streak(3),
    "lags": Lags(3),
    "cumulative": Cumulative(),
    "exponential": Exponential(0.9),
    "estimated": Exponential(),
}


def sequences(count, n, sigma=0.5):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(count, n)), np.zeros((count, n), dtype=int)
    level = sigma * rng.normal(size=count)
    for i in range(n):
        y[:, i] = rng.random(count) < expit(
            level + 0.5 * x[:, i] + 0.3 * (y[:, i - 1] - 0.5) * (i > 0)
        )
    return pd.DataFrame({"subject": np.arange(count).repeat(n), "x": x.ravel(), "y": y.ravel()})


def visits(sites):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(3, sites)), rng.normal(size=(3, 5 * sites))
    occupied = rng.random(sites) < expit(0.3 + np.array([0.8, -0.5, 0.2]) @ x)
    y = occupied.repeat(5) & (rng.random(5 * sites) < expit(-0.3 + np.array([0.6, -0.4, 0.2]) @ z))
    columns = {
        "site": np.arange(sites).repeat(5),
        "visit": np.tile(np.arange(1, 6), sites),
        "y": y * 1,
    }
    return pd.DataFrame(
        columns
        | {f"x{j + 1}": x[j].repeat(5) for j in range(3)}
        | {f"z{j + 1}": z[j] for j in range(3)}
    )


def two_samples():
    rng = np.random.default_rng(0)
    y = (rng.random((100, 1)) < np.repeat([0.8, 0.6], 50)[:, None]) * (rng.random((100, 3)) < 0.5)
    return occupancy.to_long(y).assign(sample=np.repeat([1, 2], 150))


def coins(n):
    return np.random.default_rng(0).integers(2, size=n)


def summary(n, weights, formula="y ~ 1"):
    data = sequences(1, n, sigma=0)
    return lambda: (
        SequentialLogit.from_formula(formula, data, weights=WEIGHTS[weights]).fit().summary()
    )


def fitted(results):
    results.bse  # noqa: B018
    return results.llf


def sequential(count, intercepts):
    data = sequences(count, 100)
    return lambda: fitted(
        SequentialLogit.from_formula("y ~ x", data, groups="subject", intercepts=intercepts).fit()
    )


def shift_and_logit(count):
    data = sequences(count, 100)

    def work():
        last = (data["y"] - 0.5).groupby(data["subject"]).shift(fill_value=0)
        return fitted(smf.logit("y ~ x + last", data.assign(last=last)).fit(disp=0))

    return work


def urai():
    return public("sequences/urai_motion_rt")


def urai_fit(terms):
    data, keys = urai(), {"groups": ["subject", "session"], "order": "trial"}
    return lambda: fitted(
        SequentialLogit.from_formula(f"response ~ stimulus + {terms}", data, **keys).fit()
    )


def verbal():
    data = public("sequences/verbal_aggression").sort_values(["id", "trial"])
    return data.assign(last=(data["y"] - 0.5).groupby(data["id"]).shift(fill_value=0))


def verbal_fit(nodes):
    data, formula = verbal(), "y ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    return lambda: fitted(SequentialLogit.from_formula(formula, data, groups="id").fit(nodes=nodes))


def gpboost_fit():
    import gpboost

    data = verbal()
    x = patsy.dmatrix("Anger + Gender + btype + situ + last", data, return_type="dataframe")

    def work():
        model = gpboost.GPModel(
            group_data=data[["id", "item"]],
            likelihood="bernoulli_logit",
            matrix_inversion_method="cholesky",
        )
        model.fit(data["y"], x)
        return -float(model.get_current_neg_log_likelihood())

    return work


def crossed(subjects, items):
    rng, n = np.random.default_rng(0), 200 * subjects
    data = pd.DataFrame({"subject": np.arange(n) // 200, "item": rng.integers(items, size=n)})
    data["x"] = rng.normal(size=n)
    level = rng.normal(size=subjects)[data["subject"]] + rng.normal(0, 0.5, items)[data["item"]]
    data["y"] = 1 * (rng.random(n) < expit(level + 0.5 * data["x"]))
    formula = "y ~ x + (1 | subject) + (1 | item)"
    return lambda: fitted(SequentialLogit.from_formula(formula, data, groups="subject").fit())


def slopes(count):
    data = sequences(count, 100)
    return lambda: fitted(SequentialLogit.from_formula("y ~ x + (1 + b | subject)", data).fit())


def lapses(count):
    data, keys = sequences(count, 100), {"groups": "subject", "lapse": True}
    return lambda: fitted(SequentialLogit.from_formula("y ~ x", data, **keys).fit())


def drift(n):
    rng = np.random.default_rng(0)
    y = rng.logistic(size=n) < signal.lfilter([0.1], [1, -0.99], rng.normal(size=n))
    return lambda: fitted(SequentialLogit.from_formula("y ~ 1", {"y": y}, drift=True).fit())


def _learner(n):
    """Draw a rat's choices, with a bias and two weights of stimuli that take random walks."""
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(n, 3)) * [2**-6, 2**-7, 2**-6]
    weights = np.array([0, 0.5, -0.5]) + steps.cumsum(axis=0)
    x = np.c_[np.ones(n), rng.normal(size=(n, 2))]
    return pd.DataFrame(
        {"y": rng.logistic(size=n) < np.vecdot(weights, x), "s1": x[:, 1], "s2": x[:, 2]}
    )


def learning(n):
    data, options = _learner(n), {"weights": None, "drift": ["Intercept", "s1", "s2"]}
    return lambda: fitted(SequentialLogit.from_formula("y ~ s1 + s2", data, **options).fit())


def psytrack(n):
    from psytrack import hyperOpt

    data = _learner(n)
    inputs = {name: data[[name]].to_numpy() for name in ("s1", "s2")}
    given = {"y": data["y"].to_numpy() + 1, "inputs": inputs}
    hyper = {"sigInit": 2**4, "sigma": [2**-4] * 3, "sigDay": None}
    return lambda: hyperOpt(given, dict(hyper), {"bias": 1, "s1": 1, "s2": 1}, ["sigma"])[1]


def wilcoxon(n):
    y = coins(n)
    return lambda: binaryseq.wilcoxon_test(y, method="exact").pvalue


def mannwhitneyu(n):
    y = coins(n)
    return lambda: (
        stats.mannwhitneyu(np.flatnonzero(y), np.flatnonzero(1 - y), method="exact").pvalue
    )


def runs(n):
    y = coins(n)
    return lambda: binaryseq.runs_test(y, method="exact").pvalue


def permutations(count):
    model = SequentialLogit(coins(1000), weights=Exponential(0.9))
    return lambda: model.exact_test(n_resamples=count).pvalue


def permutation_test(count):
    y, weights = coins(1000), Exponential(0.9)

    def statistic(x, axis):
        return ((x - y.mean())[..., 1:] * weights.history(x - 0.5)[..., :-1]).sum(axis=axis)

    options = {"permutation_type": "pairings", "n_resamples": count, "alternative": "greater"}
    return lambda: stats.permutation_test((y,), statistic, vectorized=True, **options).pvalue


def regression(sites):
    data = visits(sites)
    return lambda: fitted(
        Occupancy.from_formula("y ~ x1 + x2 + x3", data, "~ z1 + z2 + z3", site="site").fit()
    )


def pair():
    first, second = two_samples()["y"].to_numpy().reshape(2, 50, 3)

    def work():
        res = TwoSampleOccupancy.from_histories(first, second).fit()
        for test in (res.wald_test, res.lr_test, res.score_test):
            test(method="asymptotic")
        res.score_test(information="observed", method="asymptotic")
        return res.llf

    return work


def power_curve():
    return lambda: occupancy.power_curve(0.8, np.arange(37) * 0.025, 0.5, 50, 3)


def simulated_power(count):
    return lambda: occupancy.power((0.8, 0.7), 0.3, 500, 10, n_simulations=count)


def monitored(kind, plots):
    """Make the survey for a wider occupancy model."""
    world = {
        "colext": {"years": 10, "visits": 3, "persistence": 0.8, "trend": 0.97},
        "occuRN": {"visits": 10, "abundance": 1.5, "p": 0.2},
        "cameras": {"visits": 10, "cameras": 1.0},
        "running": {"visits": 10, "b": 1.0},
        "groups": {"visits": 5, "regions": plots // 10, "sd_psi": 1.0},
    }[kind]
    return survey(np.random.default_rng(0), plots, slope=0.5, wind=-0.4, **world).eval(
        "visit = visit + 1"
    )


def camera_files(folder):
    """Write a million records, alone and as a Camtrap DP package."""
    rng, n = np.random.default_rng(0), 1_000_000
    sites, ids = np.char.add("S", np.arange(500).astype(str)), np.arange(n).astype(str)
    times = np.datetime64("2024-01-01") + rng.integers(0, 180 * 86_400, n).astype("m8[s]")
    times, where = np.char.add(np.datetime_as_string(times), "+01:00"), rng.choice(sites, n)
    ends = {
        "deploymentStart": "2024-01-01T00:00:00+01:00",
        "deploymentEnd": "2024-07-01T00:00:00+01:00",
    }
    events = {
        "observationID": np.char.add("o", ids),
        "deploymentID": where,
        "eventID": np.char.add("e", ids),
    }
    events |= {"eventStart": times, "eventEnd": times, "observationLevel": "event"}
    tables = {
        "records": {"site": where, "time": times, "species": rng.choice(["fox", "badger"], n)},
        "deployments": {"deploymentID": sites, **ends},
        "observations": events | {"observationType": "animal", "scientificName": "Vulpes vulpes"},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources}))


def cameras(table, ours=True):
    kept = tempfile.TemporaryDirectory()  # it lasts as long as the work that names it
    camera_files(folder := Path(kept.name))
    if not ours:
        return lambda: pd.read_csv(Path(kept.name, f"{table}.csv"))
    if table == "observations":
        return lambda: occupancy.read_camtrap_dp(kept.name, "Vulpes vulpes")
    records, placed = (pd.read_csv(folder / f"{name}.csv") for name in (table, "deployments"))
    placed = placed.set_axis(["site", "start", "end"], axis=1)
    return lambda: occupancy.from_records(records, placed, species="fox")


def wider(kind, plots):
    data, keys = monitored(kind, plots), {"detection": "~ wind", "site": "plot"}
    build = {
        "colext": lambda: DynamicOccupancy("y ~ x", data, "~ x", "~ x", season="year", **keys),
        "occuRN": lambda: RoyleNichols("y ~ x", data, **keys),
        "cameras": lambda: Occupancy("y ~ x", data, "~ wind + (1 | site)", site="plot"),
        "running": lambda: Occupancy("y ~ x", data, order="visit", weights=LastTrial(), **keys),
        "groups": lambda: Occupancy("y ~ x + (1 | region)", data, **keys),
    }[kind]

    def work():
        llf = fitted(res := build().fit())
        return float(res.params["p:wind"]) if kind == "groups" else llf

    return work


def assemblage(species, sites):
    """Most of the species are rare."""
    return community(np.random.default_rng(0), species, sites, 3, -2.0, -0.7, sd_psi=1.5)[0]


def communal(species, sites):
    data = assemblage(species, sites)
    return lambda: fitted(CommunityOccupancy("y ~ x", data, site="site", species="species").fit())


def three_species(sites):
    return several(np.random.default_rng(0), 3, sites, 4, slope=0.5, together=0.8)


def cooccurring(sites):
    data, keys = three_species(sites), {"site": "site", "species": "species"}
    return lambda: fitted(CoOccupancy("y ~ x", data, "~ 1", "~ wind", **keys).fit())


def recordings(sites, confirmed):
    rng = np.random.default_rng(0)
    data = survey(rng, sites, 1, 6, 0.3, 0.5, slope=0.5).eval("visit = visit + 1")
    return misheard(rng, data, 0.05, confirmed)


def false_positives(sites, confirmed):
    data, certain = recordings(sites, confirmed), "checked" if confirmed else None
    options = {"site": "plot", "false_positive": "~ wind", "certain": certain}
    return lambda: fitted(Occupancy("y ~ x", data, **options).fit())
