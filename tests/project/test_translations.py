"""Each row of the two "Coming from" pages, run as it is written in R and in Python."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import occupancy
from binaryseq import SequentialLogit, compare
from tests.data import ROOT, experiment
from tests.occupancy.surveys import survey

pytestmark = pytest.mark.r


def cells(page):
    """Pair the code in a table's two columns."""
    for line in (ROOT / "docs" / f"{page}.md").read_text().splitlines():
        if line.startswith("| `"):
            left, right = (
                re.findall(r"`(.+?)`", part.replace(r"\|", "|")) for part in line.split(" | ")
            )
            yield from zip(left, right[: len(left)], strict=True)


def in_r(page, data, folder):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    data.to_csv(folder / "data.csv", index=False)
    (folder / "cells.json").write_text(json.dumps([code for code, _ in cells(page)]))
    script = ROOT / "tests" / "reference" / "translations.R"
    return json.loads(subprocess.check_output(["Rscript", script, page, folder]))


@pytest.fixture(scope="module")
def unmarked(tmp_path_factory):
    world = {"slope": 0.5, "wind": 0.5, "regions": 15, "sd_psi": 0.9, "persistence": 0.75}
    visits = survey(np.random.default_rng(0), 300, 2, 3, **world).rename(columns={"wind": "date"})
    wide = visits.eval("visit = 1 + visit + 3 * year").pivot(
        index="plot", columns="visit", values=["y", "date"]
    )
    wide.columns = [f"{name}{visit}" for name, visit in wide.columns]
    sites = visits.groupby("plot").first()
    wide = wide.assign(elev=sites["x"], region=sites["region"], area=1 + sites["area"])
    wide.loc[::10, "y2"] = np.nan
    dates = {"visit_covariates": {"date": "date"}}
    data, seasonal = (occupancy.to_long(wide, "y", seasons=n, **dates) for n in (None, 2))
    names = {
        "wide": wide,
        "data": data,
        "seasonal": seasonal,
        "new": {"elev": [-1, 0.5], "date": [0, 1]},
    }
    given = {"detection": "~ date", "site": "site"}
    names["res"], names["small"] = (
        occupancy.Occupancy(f, data, **given).fit() for f in ("y ~ elev", "y ~ 1")
    )
    names["rn"] = occupancy.RoyleNichols("y ~ elev", data, **given).fit()
    names["dyn"] = occupancy.DynamicOccupancy("y ~ elev", seasonal, season="season", **given).fit()
    return vars(occupancy) | names, in_r("unmarked", wide, tmp_path_factory.mktemp("unmarked"))


@pytest.fixture(scope="module")
def lme4(tmp_path_factory):
    data = experiment(14, 3, 40).rename(columns={"y": "response", "x": "stimulus"})
    data["condition"] = np.where(data["session"] % 2, "hard", "easy")

    def fit(right):
        model = SequentialLogit.from_formula(f"response {right}", data, groups="subject")
        return model.fit(nodes=1)

    names = {"fit": fit, "compare": compare, "res": fit("~ stimulus + (1 + b | subject)")}
    names["small"] = fit("~ stimulus + (1 | subject)")
    return names, in_r("lme4", data, tmp_path_factory.mktemp("lme4"))


def curve(figure):
    return np.interp([-1, 0, 1], *figure.axes[0].lines[0].get_data())


def fit_of(res):
    return [res.llf, *res.params]


# By the R function: the numbers in our result, and how far from R's they may be. Where R's own
# optimiser is the only difference, that is 0.002. Simulations may differ by three standard errors.
OCCUPANCY = {
    "unmarked": (lambda table: [*table["y"], *table["date"]], 1e-9),
    r"occu.*region": (lambda res: res.params[:3], 0.01),  # R's likelihood is only Laplace's
    "occu|colext": (fit_of, 0.002),
    "summary": (lambda table: table[["estimate", "se"]], 0.002),
    "linearComb": (lambda row: [*row.effect, *row.sd], 0.002),
    "backTransform": (lambda table: table[["predicted", "se"]], 0.002),
    "modSel": (lambda table: table["aic"], 0.002),
    ".*aictab": (lambda table: table["qaicc"], 0.002),
    "LRT": (lambda test: test.statistic, 0.002),
    "nonparboot": (lambda draws: draws.std(), 0.025),
    "simulate": (lambda draws: draws.mean().mean(), 0.005),
    r".*gof": (lambda test: [test.statistic, test.c_hat], [0.2, 0.15]),
    "plotEffects": (curve, 0.002),
    "powerAnalysis": (float, 0.1),
    "projected|smoothed": (lambda table: table["predicted"], 0.002),
    "": (np.asarray, 0.002),
}
SEQUENCES = {
    "~": (lambda res: res.llf, 0.002),
    "fixef": (lambda params: params[:3], 0.002),
    "vcov": (lambda table: table.iloc[:3, :3], 0.0005),
    r"coef\(summary": (lambda table: table["estimate"][:3], 0.002),
    "coef": (lambda table: table.query("effect == 'b'")["estimate"], 0.002),
    "ranef": (lambda effects: list(effects.values()), 0.002),
    "lattice": (lambda figure: figure.axes[0].lines[1].get_xdata(), 0.002),
    "confint": (lambda table: table[:3], 0.01),
    "anova": (lambda test: test.statistic, 0.1),
    "AIC": (lambda table: table["aic"], 0.1),
    "simulate": (lambda draws: draws.mean().mean(), 0.01),
    "": (np.asarray, 0.002),
}


@pytest.mark.parametrize(
    ("page", "theirs", "ours"),
    [
        pytest.param(page, *pair, id=pair[0])
        for page in ("unmarked", "lme4")
        for pair in cells(page)
    ],
)
def test_a_row(request, page, theirs, ours):
    pytest.importorskip("matplotlib").use("Agg")
    names, values = request.getfixturevalue(page)
    if theirs not in values:
        pytest.skip("AICcmodavg is not installed")
    readers = OCCUPANCY if page == "unmarked" else SEQUENCES
    read, tolerance = next(readers[key] for key in readers if re.match(key, theirs))
    found = np.ravel(read(names["fit"](ours) if ours.startswith("~") else eval(ours, names)))
    expected = np.array(values[theirs], dtype=float)
    expected = np.sort(expected) if theirs.startswith("lattice") else expected
    assert_allclose(found / tolerance, expected / tolerance, rtol=0, atol=1)
