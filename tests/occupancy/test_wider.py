"""Random intercepts, abundance, seasons and the cloglog link, against sums written out in full."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

from binaryseq import Exponential, LastTrial
from occupancy import (
    BoundaryWarning,
    DynamicOccupancy,
    IdentificationWarning,
    MissingDataWarning,
    Occupancy,
    RoyleNichols,
    compare,
    read_presence,
    to_long,
)
from tests.data import public, reference
from tests.occupancy.surveys import survey

GRID = np.linspace(-7.5, 7.5, 151)
WEIGHTS = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()
STACKED = {"site": ["plot", "year"], "order": "visit"}
CLOGLOG = {"link": "cloglog", "detection_link": "cloglog"}


def cloglog(eta):
    return -np.expm1(-np.exp(eta))


def draw(seed=0, missing=0.1, **world):
    rng = np.random.default_rng(seed)
    data = survey(rng, **{"plots": 24, "years": 2, "regions": 6, "slope": 0.5} | world)
    return data.assign(y=data["y"].mask(rng.random(len(data)) < missing))


def mixed(psi="", p="", **options):
    return lambda data: Occupancy(f"y ~ x {psi}", data, f"~ wind {p}", **STACKED, **options)


def abundance(**options):
    return lambda data: RoyleNichols("y ~ x", data, "~ wind", **STACKED, **options)


def dynamic(**options):
    keys = {"site": "plot", "season": "year", "order": "visit"}
    return lambda data: DynamicOccupancy("y ~ x", data, "~ 1", "~ x", "~ wind", **keys, **options)


MODELS = {
    "cloglog": mixed(**CLOGLOG),
    "cloglog, running": mixed(weights=LastTrial(), **CLOGLOG),
    "psi": mixed("+ (1 | region)"),
    "cameras": mixed(p="+ (1 | site)"),
    "cameras by area": mixed(p="+ (0 + C(area) | site)", **CLOGLOG),
    "cameras, running": mixed(p="+ (1 | site)", weights=LastTrial()),
    "cameras, decay": mixed(p="+ (1 | site)", weights=Exponential(), start="fresh"),
    "p": mixed(p="+ (1 | region)"),
    "psi and cameras": mixed("+ (1 | region)", "+ (1 | site)"),
    "same groups": mixed("+ (1 | region)", "+ (1 | region)"),
    "p within psi": mixed("+ (1 | region)", "+ (1 | plot)"),
    "psi within p": mixed("+ (1 | plot)", "+ (1 | region)"),
    "abundance": abundance(),
    "abundance, cloglog": abundance(detection_link="cloglog"),
    "dynamic": dynamic(),
    "dynamic, cloglog": dynamic(**CLOGLOG),
}
RICH = {"sd_psi": 1.0, "cameras": 1.0, "sd_p": 0.6, "persistence": 0.8, "visits": 5, "plots": 48}


def point(model, seed=1):
    params = np.random.default_rng(seed).normal(0, 0.4, model.nparams)
    bounded = [("sd(" in name or "decay" in name) for name in model.exog_names]
    return pd.Series(np.where(bounded, 0.5 + np.abs(params) / 2, params), model.exog_names)


@pytest.mark.parametrize("name", MODELS)
def test_the_score_and_hessian_are_the_numerical_ones(name):
    model = MODELS[name](draw(years=3, plots=12))
    params = point(model).to_numpy()
    assert_allclose(
        model.score(params), approx_fprime(params, model.loglike, 1e-5, centered=True), atol=2e-4
    )
    assert_allclose(
        model.hessian(params), approx_fprime(params, model.score, 1e-5, centered=True), atol=1e-3
    )
    assert_allclose(model.score_obs(params).sum(axis=0), model.score(params), atol=1e-9)


def if_occupied(site, p):
    """Give the chance of a site's visits, for chances `p` on a last axis."""
    y = site["y"].to_numpy()
    return np.where(np.isnan(y), 1, np.where(y == 1, p, 1 - p)).prod(axis=-1)


def on_grid(site, params, inverse=expit):
    """Give a site's likelihood at each intercept of psi and of p, and the part that is occupied."""
    sd = [[v for n, v in params.items() if n.startswith(f"{s}:sd")] or [0] for s in ("psi", "p")]
    eta = params["p:Intercept"] + params["p:wind"] * site["wind"].to_numpy()
    p = inverse(eta + sd[1][site["area"].iloc[0] % len(sd[1])] * GRID[:, None])
    psi = inverse(params["psi:Intercept"] + params["psi:x"] * site["x"].iloc[0] + sd[0][0] * GRID)
    occupied = psi[:, None] * if_occupied(site, p)
    return occupied + (1 - psi[:, None]) * (site["y"].sum() == 0), occupied


def by_brute_force(data, params, of_psi, of_p, inverse=expit):
    sites = {key: on_grid(site, params, inverse)[0] for key, site in data.groupby(["plot", "year"])}
    region, total = data.groupby("plot")["region"].first(), 0.0
    keys = {"region": lambda key: region[key[0]], "plot": lambda key: key[0], "site": tuple}
    flip = list(keys).index(of_p) < list(keys).index(of_psi)
    outer, inner = (keys[n] for n in ((of_p, of_psi) if flip else (of_psi, of_p)))
    for _, members in itertools.groupby(sites, outer):
        groups = (
            np.prod([sites[k] for k in own], axis=0) for _, own in itertools.groupby(members, inner)
        )
        total += np.log(WEIGHTS @ np.prod([(g.T if flip else g) @ WEIGHTS for g in groups], axis=0))
    return total


@pytest.mark.parametrize("sd", [0.6, 2.5])
@pytest.mark.parametrize(
    ("name", "of_psi", "of_p"),
    [
        ("cloglog", "site", "site"),
        ("psi", "region", "site"),
        ("cameras", "site", "site"),
        ("cameras by area", "site", "site"),
        ("p", "site", "region"),
        ("psi and cameras", "region", "site"),
        ("same groups", "region", "region"),
        ("p within psi", "region", "plot"),
        ("psi within p", "plot", "region"),
    ],
)
def test_quadrature_agrees_with_a_dense_grid(name, of_psi, of_p, sd):
    data = draw(**RICH | {"plots": 18})
    params = point(model := MODELS[name](data))
    params[params.index.str.contains("sd")] *= sd / 0.7
    inverse = cloglog if name in ("cloglog", "cameras by area") else expit
    expected = by_brute_force(data, params, of_psi, of_p, inverse)
    assert model.loglike(params) == pytest.approx(expected, abs=2e-5 if sd < 1 else 1e-3)


@pytest.mark.parametrize("sd", [4.0, 8.0])
def test_quadrature_follows_groups_that_are_all_or_nothing(sd):
    data = draw(plots=80, regions=16, sd_psi=3.0, p=0.2)
    params = point(model := MODELS["psi"](data))
    params.iloc[[2, -1]] = -1.5, sd
    assert model.loglike(params) == pytest.approx(
        by_brute_force(data, params, "region", "site"), abs=1e-4
    )


def test_heterogeneity_with_weights_is_the_running_model_averaged_over_offsets():
    data = draw(b=1.5, cameras=1.0, visits=6, plots=8)
    model, fixed = MODELS["cameras, running"](data), mixed(weights=LastTrial())(data)
    params = point(model)
    moved = (
        params.iloc[:-1].to_numpy()
        + np.outer(GRID, params.index[:-1] == "p:Intercept") * params.iloc[-1]
    )
    by_site = WEIGHTS @ np.exp([fixed.loglikeobs(row) for row in moved])
    assert_allclose(model.loglikeobs(params), np.log(by_site), atol=1e-6)


def test_the_pieces_of_a_large_survey_add_up(monkeypatch):
    monkeypatch.setattr("binaryseq.likelihood.mixed.quadrature.BLOCK", 4000)
    data = draw(plots=600, regions=60, sd_psi=1.0, missing=0.3).dropna()
    for name in ("psi and cameras", "cameras, running"):
        params = point(whole := MODELS[name](data))
        halves = [MODELS[name](part) for _, part in data.groupby(data["region"] // 30)]
        likelihood = whole.parts.likelihood
        logits = next(likelihood.logits(params.to_numpy()[None]))
        assert len(list(likelihood.latent.integrate(logits))) > 1
        assert_allclose(whole.hessian(params), sum(m.hessian(params) for m in halves), atol=2e-3)
        assert_allclose(
            whole.loglikeobs(params), np.hstack([m.loglikeobs(params) for m in halves]), atol=1e-5
        )


def test_predictions_with_random_intercepts_are_the_integrals():
    data = draw(**RICH | {"plots": 80, "regions": 16, "sd_psi": 1.5})
    res = MODELS["psi and cameras"](data).fit()
    params, (sd_psi, sd_p) = res.params, res.params.iloc[-2:]
    assert min(sd_psi, sd_p) > 0.3
    new = pd.DataFrame({"x": [0.7], "wind": [-1.0]})
    for which, eta, sd in (
        ("psi", params.iloc[:2] @ [1, 0.7], sd_psi),
        ("p", params.iloc[2:4] @ [1, -1], sd_p),
    ):
        found = res.get_prediction(new, which=which)
        assert found.predicted[0] == pytest.approx(WEIGHTS @ expit(eta + sd * GRID))
        slope = approx_fprime(
            params.to_numpy(), lambda v, w=which: res.model.predict(v, new, which=w)[0]
        )
        assert found.se[0] == pytest.approx(np.sqrt(slope @ res.cov_params() @ slope), rel=1e-4)
    first = {
        k: [v @ WEIGHTS for v in on_grid(s, params)]
        for k, s in data[data["region"] == 0].groupby(["plot", "year"])
    }
    posterior = WEIGHTS * np.prod([whole for whole, _ in first.values()], axis=0)
    posterior /= posterior.sum()
    expected = [posterior @ (occupied / whole) for whole, occupied in first.values()]
    assert_allclose(res.predict(which="conditional")[: len(first)], expected, atol=1e-6)
    assert_allclose(
        res.predict(data[data["region"] == 0], which="conditional"), expected, atol=1e-6
    )
    assert res.random_effects[0]["psi:Intercept"] == pytest.approx(
        posterior @ GRID * sd_psi, abs=1e-6
    )
    assert_allclose(np.diag(res.cov_re), [sd_psi**2, sd_p**2])


@pytest.mark.parametrize("level", [-1.0, 1.5, 5.0, 8.0])
def test_abundance_does_not_depend_on_an_upper_limit(level):
    data = draw(years=1, abundance=2.0, visits=12, p=0.2)
    params, numbers = np.array([level, 0.1, -1.5 - max(level - 1, 0), 0.3]), np.arange(6000)
    model, values, means, empty = abundance()(data), [], [], []
    for _, site in data.groupby("plot"):
        p = 1 - expit(-params[2] - params[3] * site["wind"].to_numpy()) ** numbers[:, None]
        prior = stats.poisson.pmf(numbers, np.exp(level + 0.1 * site["x"].iloc[0]))
        joint = prior * if_occupied(site, p)
        values.append(np.log(joint.sum()))
        means.append(joint @ numbers / joint.sum())
        empty.append(joint[0] / joint.sum())
    assert_allclose(model.loglikeobs(params), values, atol=1e-7)
    assert_allclose(model.predict(params, which="conditional_abundance"), means, rtol=1e-7)
    assert_allclose(1 - model.predict(params, which="conditional"), empty, atol=1e-12)
    seen = prior[1:] @ p[1:] / prior[1:].sum()
    assert_allclose(model.predict(params, site, which="p"), seen)
    assert model.predict(params, site, which="psi").iloc[0] == pytest.approx(1 - prior[0])


def paths(plot, params, inverse=expit):
    """List each course of a plot's states, with its prior chance and that of the visits."""
    x, years = plot["x"].iloc[0], plot["year"].max() + 1
    first = inverse(params["psi:Intercept"] + params["psi:x"] * x)
    after = expit(params["col:Intercept"]), expit(-params["ext:Intercept"] - params["ext:x"] * x)
    given = np.ones((years, 2))
    for year, rows in plot.groupby("year"):
        p = inverse(params["p:Intercept"] + params["p:wind"] * rows["wind"].to_numpy())
        given[year] = rows["y"].sum() == 0, if_occupied(rows, p)
    states = np.array(list(itertools.product((0, 1), repeat=years)))
    chance = np.c_[np.full(len(states), first), np.array(after)[states[:, :-1]]]
    prior = np.where(states, chance, 1 - chance).prod(axis=1)
    return states, prior, given[np.arange(years), states].prod(axis=1)


@pytest.mark.parametrize(("name", "inverse"), [("dynamic", expit), ("dynamic, cloglog", cloglog)])
def test_seasons_agree_with_a_sum_over_all_paths(name, inverse):
    data = draw(years=5, plots=12, visits=2, persistence=0.8)
    data = data[(data["year"] != 2) & ((data["plot"] + data["year"]) % 5 > 0) | (data["year"] == 4)]
    model = MODELS[name](data.sample(frac=1, random_state=0))
    params = point(model)
    found = [paths(plot, params, inverse) for _, plot in data.groupby("plot")]
    assert_allclose(model.loglikeobs(params), [np.log(a @ b) for _, a, b in found])
    projected = np.ravel([prior @ states for states, prior, _ in found])
    assert_allclose(model.predict(params), projected)
    smoothed = np.ravel([(a * b) @ states / (a @ b) for states, a, b in found])
    assert_allclose(model.predict(params, which="conditional"), smoothed)
    assert_allclose(model.predict(params, data, which="conditional"), smoothed)
    new = {"x": data["x"].iloc[0], "year": [4, 0, 2]}
    assert_allclose(model.predict(params, new), projected[[4, 0, 2]])


@pytest.mark.parametrize("name", ["dynamic", "dynamic, cloglog", "cloglog", "abundance", "cameras"])
def test_the_expected_information_is_the_mean_over_all_histories(name):
    shape = {"years": 3, "visits": 2} if "dynamic" in name else {"years": 1, "visits": 4}
    data = draw(plots=2, regions=1, missing=0, **shape)
    params = point(model := MODELS[name](data))
    histories = np.array(list(itertools.product((0.0, 1.0), repeat=len(data) // 2)))
    copies = [
        data.assign(y=np.tile(y, 2), plot=data["plot"] + 2 * j) for j, y in enumerate(histories)
    ]
    every = MODELS[name](pd.concat(copies, ignore_index=True))
    scores, chances = every.score_obs(params), np.exp(every.loglikeobs(params))
    expected = (scores.T * chances) @ scores
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    simulated = name in ("abundance", "cameras")
    assert_allclose(
        model.information(params) / scale, expected / scale, atol=0.06 if simulated else 1e-9
    )


def test_seasonal_errors_are_the_delta_methods():
    res = dynamic()(draw(years=4, plots=60, persistence=0.8)).fit()
    for which in ("psi", "conditional", "ext"):
        slope = approx_fprime(
            res.params.to_numpy(),
            lambda v, w=which: res.model.predict(v, which=w).to_numpy(),
            centered=True,
        )
        errors = np.sqrt(((slope @ res.cov_params().to_numpy()) * slope).sum(axis=1))
        assert_allclose(res.get_prediction(which=which).se, errors, atol=1e-6)
    means = res.mean_occupancy(by="year")
    assert_allclose(means["predicted"], res.predict().groupby("year").mean())
    change = res.difference(levels=(3, 0))["estimate"]
    assert change == pytest.approx(means["predicted"][3] - means["predicted"][0])


@pytest.mark.parametrize("name", [name for name in MODELS if "within" not in name])
def test_simulations_have_a_mean_score_of_zero(name):
    """Only draws from the very model that the likelihood describes do."""
    model = MODELS[name](draw(years=3, plots=12))
    likelihood, params = model.parts.likelihood, model.parts.scaling.inward @ point(model)
    drawn = likelihood.like(likelihood.simulate(params, 250, np.random.default_rng(0)))
    scores = drawn.contributions(np.tile(params, (250, 1)))[1].sum(axis=1)
    assert np.abs(scores.mean(axis=0) / stats.sem(scores)).max() < 3.7


def test_the_reference_fits():
    bears, rabbits = public("occupancy/black_bear"), public("occupancy/marsh_rabbit")
    given = "y ~ elev_z", bears.assign(elev_z=(bears["elev"] - 1500) / 500)
    keys = {"detection": "~ period", "site": "station", "season": "period"}
    models = {
        "bear_royle_nichols": RoyleNichols(*given, "~ land_type", site="site"),
        "bear_cloglog": Occupancy(*given, "~ land_type", site="site", link="cloglog"),
        "bear_heterogeneity": Occupancy(*given, "~ (1 | site)", site="site"),
        "rabbit_dynamic": DynamicOccupancy("y ~ hectares_z", rabbits, **keys),
    }
    for name, model in models.items():
        res, known = model.fit(), reference("extensions")[name]
        assert_allclose(
            res.params, [*known["params"].values(), *filter(None, [known.get("sd")])], atol=1e-4
        )
        assert res.llf == pytest.approx(known["llf"], abs=1e-6)
        if "bse" in known:
            assert_allclose(res.bse, list(known["bse"].values()), atol=1e-4)


@pytest.mark.parametrize("name", ["cloglog", "psi", "cameras", "abundance", "dynamic"])
def test_a_wider_model_joins_the_whole_interface(name):
    data = draw(**RICH | {"years": 3, "plots": 36}, seed=2)
    res = MODELS[name](data).fit()
    tests = [test(method="asymptotic") for test in (res.score_test, res.wald_test, res.lr_test)]
    assert max(t.statistic for t in tests) < 2 * min(t.statistic for t in tests)
    assert res.score_test(information="observed", rule="modified").statistic > 0
    assert res.score_test(method="resample", n_resamples=9).pvalue >= 0.1
    assert res.simulate(2, rng=0).isna().eq(data["y"].isna(), axis=0).all(axis=None)
    assert 0 < res.goodness_of_fit(n_resamples=9).c_hat < 10
    assert res.independence_test(n_resamples=19).statistic > 0
    assert res.bootstrap(3).iloc[:, -1].nunique() == 3
    assert len(compare([res, mixed()(data).fit()])) == 2
    assert res.plot_effect("wind").axes[0].get_xlabel() == "wind"
    new, text = data[:3], res.summary().as_text()
    expected = res.get_prediction(new).summary_frame()
    assert pickle.loads(pickle.dumps(res)).lr_test(method="asymptotic").pvalue == pytest.approx(
        tests[2].pvalue
    )
    res.remove_data()
    loaded = pickle.loads(pickle.dumps(res))
    assert loaded.summary().as_text() == text
    assert len(loaded.random_effects) == {"psi": 6, "cameras": 108}.get(name, 0)
    assert_allclose(loaded.get_prediction(new).summary_frame(), expected)


def test_a_model_without_a_random_term_is_nested_in_one_with_it():
    data = draw(**RICH)
    large, small = MODELS["cameras"](data).fit(), mixed()(data).fit()
    test = large.lr_test(small)
    assert (test.null, test.alternative) == ("p:sd(Intercept | site) = 0", "greater")
    assert test.statistic == pytest.approx(2 * (large.llf - small.llf))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)
    with pytest.raises(ValueError, match="links differ"):
        large.lr_test(mixed(**CLOGLOG)(data).fit())


def test_an_effort_offset_is_a_rate_under_the_cloglog():
    data = draw(effort=True, missing=0, plots=200)
    options = {"detection_link": "cloglog", **STACKED}
    days, hours = (
        Occupancy("y ~ x", data, f"~ offset(np.log({k} * effort))", **options).fit()
        for k in (1, 24)
    )
    assert days.params["p:Intercept"] - hours.params["p:Intercept"] == pytest.approx(np.log(24))
    one, two = days.predict({"effort": [1, 2]}, which="p")
    assert 1 - two == pytest.approx((1 - one) ** 2)
    lower, upper = days.get_prediction({"effort": [1]}, which="p").conf_int(0.01).iloc[0]
    assert lower < 0.4 < upper


def histories(*rows, times=6):
    return to_long({"y": list(rows) * times}, history="y").eval("year = (visit - 1) // 3")


def test_boundaries_are_named():
    alike = histories("110", "010", "001", "101", "100")
    with pytest.warns(BoundaryWarning, match="psi is fitted as 1 at 30 sites"):
        res = Occupancy("y ~ 1", alike, "~ (1 | site)", site="site", **CLOGLOG).fit()
    assert res.params.iloc[[0, 2]].tolist() == [np.inf, 0]
    assert res.predict(which="p").iloc[0] == pytest.approx(7 / 15)
    with pytest.warns(BoundaryWarning, match="lambda is fitted as infinite at 30|r is fitted as 0"):
        res = RoyleNichols("y ~ 1", alike, site="site").fit()
    assert res.params.tolist() == [np.inf, -np.inf]
    assert res.llf == pytest.approx(42 * np.log(7 / 15) + 48 * np.log(8 / 15), abs=0.005)
    assert 0.5 < res.mean_occupancy()["ci_lower"].item() < 1


def test_a_season_after_a_rate_on_its_boundary_allows_for_that_rate():
    declining = histories("111110", "011000", "000000", "111000", "000000", "101111")
    with pytest.warns(BoundaryWarning, match="col is fitted as 0 at 36 sites"):
        res = DynamicOccupancy("y ~ 1", declining, site="site", season="year").fit()
    assert res.params["col:Intercept"] == -np.inf
    known = res.model.fit(constraints="col:Intercept = -15").difference()
    assert res.difference()["ci_lower"] < known["ci_lower"] + 0.05
    most = res.get_prediction(which="col").conf_int()["ci_upper"].iloc[0]
    assert 0.1 < most < 0.2  # none of 12 empty sites: about 1.92 / 12
    assert res.mean_occupancy()["ci_upper"][1] > res.mean_occupancy()["predicted"][1] + most / 3


@pytest.mark.parametrize("model", [RoyleNichols, DynamicOccupancy, Occupancy])
def test_a_group_without_detections_is_not_identified(model):
    data = draw(**RICH).eval("y = y * area")
    options = {"site": "plot", "season": "year"} if model is DynamicOccupancy else STACKED
    detection = "~ 0 + C(area)" + " + (1 | site)" * (model is Occupancy)
    more = {"colonization": "~ 0 + C(area)"} if model is DynamicOccupancy else {}
    with pytest.warns(IdentificationWarning) as caught:
        res = model("y ~ 0 + C(area)", data, detection=detection, **options, **more).fit()
    assert any("has no detections" in str(warning.message) for warning in caught)
    assert np.isnan(res.params.iloc[0])
    assert np.isfinite(res.bse.iloc[1])


@pytest.mark.parametrize("seasons", [2, 4])
def test_sites_that_never_change_have_no_colonisation_or_extinction(seasons):
    counts = [(site, year, site < 12) for site in range(30) for year in range(seasons)]
    rows = [(site, year, held * y) for site, year, held in counts for y in (1, 0, 1, 1)]
    data = pd.DataFrame(rows, columns=["plot", "year", "y"])
    with pytest.warns(BoundaryWarning):
        res = DynamicOccupancy("y ~ 1", data, site="plot", season="year").fit()
    for name, chances in (("col", 18), ("ext", 12)):
        assert (res.predict(which=name) == 0).all()
        # The profile likelihood of no change in so many chances, but for those that go unseen.
        upper = 1 - np.exp(-stats.chi2.isf(0.05, 1) / 2 / (chances * (seasons - 1)))
        ends = res.conf_int(method="profile").loc[f"{name}:Intercept"]
        assert_allclose(expit(ends), [0, upper], rtol=0.02)


@pytest.mark.filterwarnings("ignore::binaryseq.InferenceWarning")
@pytest.mark.parametrize(("seed", "years", "gaps"), [(40, 3, 0), (44, 4, 0), (48, 2, 3)])
def test_past_a_step_occupancy_is_known_wherever_its_rates_are(seed, years, gaps):
    rng = np.random.default_rng(seed)
    data = survey(rng, 24, years=years, visits=3, psi=0.9, p=0.5, persistence=0.95)
    res = DynamicOccupancy("y ~ 1", data, "~ x", "~ x", site="plot", season="year").fit()
    psi, col, ext = (res.predict(which=w).unstack().to_numpy() for w in ("psi", "col", "ext"))
    assert np.isinf(res.params).any()
    assert_allclose(psi[:, 1:], psi[:, :-1] * (1 - ext) + (1 - psi[:, :-1]) * col, atol=1e-3)
    assert np.isnan(psi).sum() == gaps
    assert any(f"At {gaps} sites, col is undetermined" in n for n in res.notes) == bool(gaps)


def test_infinite_abundance_leaves_p_the_rate_of_detection():
    for hits in (1, 2, 3):
        data = to_long(np.tile(np.arange(4) < hits, (30, 1)) * 1)
        with pytest.warns(BoundaryWarning):
            res = RoyleNichols("y ~ 1", data, site="site").fit()
        assert np.isinf(res.params).all()
        found = res.get_prediction(which="p")
        assert_allclose(found.predicted, hits / 4, atol=1e-3)
        assert_allclose(found.logit_se, 1 / np.sqrt(120 * hits / 4 * (1 - hits / 4)), rtol=0.01)


@pytest.mark.parametrize(
    ("psi", "p", "message"),
    [
        ("+ (1 | site)", "", "one site in each group"),
        ("+ (1 | visit)", "", "'visit' varies within site .* belongs in detection="),
        ("+ (wind | region)", "", "'wind' varies within site"),
        ("", "+ (1 | plot:year:visit)", "one visit in each group"),
        ("+ (1 | region) + (x | region)", "", "'Intercept' varies twice"),
        ("", "+ (1 | observer)", "no column 'observer'"),
    ],
)
def test_random_terms_that_cannot_be_fitted_are_refused(psi, p, message):
    for model in (Occupancy, RoyleNichols):
        with pytest.raises(ValueError, match=message):
            model(f"y ~ 1 {psi}", draw(), f"~ 1 {p}", **STACKED)


def test_seasons_may_be_written_in_many_ways():
    data = draw(years=3, plots=40, persistence=0.7)
    expected = dynamic()(data).fit().params
    ordered = pd.CategoricalDtype(["spring", "summer", "autumn"], ordered=True)
    for labels in (
        [2001, 2004, 2007],
        ["S9", "S10", "S11"],
        pd.to_datetime(["2020-05-01", "2020-11-03", "2021-05-09"]),
        pd.Categorical(ordered.categories, dtype=ordered),
    ):
        res = dynamic()(data.assign(year=pd.Series(labels)[data["year"]].array)).fit()
        assert_allclose(res.params, expected, atol=1e-7)
        assert res.mean_occupancy().index.tolist() == list(labels)
    dated = data.assign(
        date=pd.Timestamp("2011") + pd.to_timedelta(data.eval("99 * year + visit"), "D")
    )
    named = dated.assign(year=np.array(["WI11", "SP11", "FA11"])[data["year"]])
    assert_allclose(dynamic()(named).fit().params, expected, atol=1e-7)
    for labels, message in (
        (["pre", "mid", "post"], "not clear"),
        ([200111, 200112, 200201], "codes"),
    ):
        with pytest.raises(ValueError, match=message):
            dynamic()(data.assign(year=np.array(labels)[data["year"]]))
    with pytest.raises(ValueError, match="no site has visits in two"):
        dynamic()(data.eval("plot = plot + 100 * year"))


def test_covariates_of_change_are_those_of_the_season_before():
    data = draw(years=4, plots=40, persistence=0.7, missing=0)
    data["rain"] = data["year"].map({0: 1.0, 1: 4.0, 2: 2.0, 3: 99.0})
    data["cut"] = (data["plot"] * (data["year"] + 1)) % 3
    keys, gap = {"site": "plot", "season": "year"}, (data["plot"] == 7) & (data["year"] == 1)
    absent, blank = data[~gap], data.assign(y=data["y"].mask(gap))
    one, two = (
        DynamicOccupancy("y ~ x", d, "~ rain", "~ C(year)", **keys).fit() for d in (absent, blank)
    )
    assert_allclose(one.params, two.params, atol=1e-7)
    assert one.predict(which="col")[7, 1] == pytest.approx(
        one.predict({"rain": [4]}, which="col")[0]
    )
    with pytest.warns(MissingDataWarning) as caught:
        res = DynamicOccupancy("y ~ x", absent, "~ cut", **keys).fit()
    assert "'cut' leave out 8 visits" in str(caught[0].message)
    assert res.predict()[7].isna().tolist() == [False, False, True, True]


def test_a_presence_file_with_seasons_fits_directly(tmp_path):
    data = draw(years=3, plots=30, visits=2, persistence=0.8, missing=0)
    rows = ["\t".join(f"{y:.0f}" for y in plot["y"]) for _, plot in data.groupby("plot")]
    (tmp_path / "a.pao").write_text("\n".join(["30\t6", *rows, "0", "0", "2,2,2", "title"]))
    table = read_presence(tmp_path / "a.pao")
    found = DynamicOccupancy.from_formula("y ~ 1", table, site="site", season="season").fit()
    assert found.llf == pytest.approx(
        DynamicOccupancy("y ~ 1", data, site="plot", season="year").fit().llf
    )
