"""Save one fit of each model in the current format: ``python -m tests.saved.make``.

Run it for the format that is not yet released. Released ones stay, and must still open.
"""

import json
from pathlib import Path

import numpy as np

from binaryseq import Exponential, SequentialLogit
from binaryseq.inference.storage import FORMAT
from occupancy import CommunityOccupancy, CoOccupancy, DynamicOccupancy, Occupancy, RoyleNichols
from tests.data import experiment, trials
from tests.occupancy.surveys import misheard, several, survey
from tests.project.models import KINDS, build, frame
from tests.studies.crossed import plots

TERMS = "year + scale(x) + np.exp(x)"


def mixed(data):
    options = {"groups": ["subject", "session"], "lapse": True, "drift": True}
    return SequentialLogit.from_formula("y ~ x + lag(rt) + (1 + b | subject)", data, **options)


def wider(kind, data):
    keys = {"site": ["plot", "year"], "detection_link": "cloglog"}
    if kind == "groups":
        model = Occupancy("y ~ x + (1 | region)", data, "~ (0 + C(area) | site)", **keys)
        return model.fit()
    if kind == "crossed":
        return Occupancy("y ~ x + year", data, site=["plot", "year"]).fit()
    if kind == "abundance":
        return RoyleNichols("y ~ x", data, **keys).fit(cov_type="nonrobust", scale=1.5)
    model = DynamicOccupancy("y ~ 1", data, "~ C(year)", "~ x", site="plot", season="year")
    return model.fit(cov_type="cluster", cov_kwds={"groups": "region"})


def fits():
    for kind in KINDS:
        yield kind, (data := frame(kind)[:240]), build(kind, data, TERMS).fit()
    yield "mixed", (data := experiment()), mixed(data).fit()
    data = survey(np.random.default_rng(0), 40, 3, regions=8, sd_psi=1, cameras=1, persistence=0.7)
    for kind in ("groups", "abundance", "dynamic"):
        yield kind, data, wider(kind, data)
    yield "crossed", (data := plots(np.random.default_rng(0), 30, 6, 0.6)), wider("crossed", data)
    data, options = trials(6, 40), {"groups": "subject", "weights": Exponential(0.7)}
    yield "slopes", data, SequentialLogit.from_formula("y ~ x", data, **options).fit()
    data, keys = (
        several(rng := np.random.default_rng(0), 3, 50, slope=1),
        {"site": "site", "species": "species"},
    )
    yield "cooccurrence", data, CoOccupancy("y ~ x", data, {"a:b": "~ 1"}, "~ wind", **keys).fit()
    data = several(rng, 6, 50, slope=1)
    yield "community", data, CommunityOccupancy("y ~ x", data, **keys).fit()
    data, options = misheard(rng, survey(rng, 60, 1, 6), 0.1, 0.3), {"certain": "checked"}
    model = Occupancy("y ~ x", data, site="plot", false_positive="~ wind", **options)
    yield "false_positives", data, model.fit()


def facts(res, data):
    return {
        "params": res.params.tolist(),
        "bse": res.bse.tolist(),
        "llf": [res.llf],
        "predicted": res.predict(data[:6]).tolist(),
    }


if __name__ == "__main__":
    folder, expected = Path(__file__).parent / f"format{FORMAT}", {}
    folder.mkdir(exist_ok=True)
    for kind, data, res in fits():
        res.save(folder / f"{kind}.pickle")
        res.save(folder / f"{kind}_without_data.pickle", remove_data=True)
        expected[kind] = facts(res, data) | {"new": data[:6].to_dict("list")}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
