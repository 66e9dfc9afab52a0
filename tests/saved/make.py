"""Save one fit of each model in the current format: ``python -m tests.saved.make``.

Run it once for each new format number. The files of earlier formats stay, and must still open.
"""

import json
from pathlib import Path

from binaryseq import SequentialLogit
from binaryseq.inference.storage import FORMAT
from tests.data import experiment
from tests.project.models import KINDS, build, frame

TERMS = "year + scale(x) + np.exp(x)"


def mixed(data):
    options = {"groups": ["subject", "session"], "lapse": True, "drift": True}
    return SequentialLogit.from_formula("y ~ x + lag(rt) + (1 + b | subject)", data, **options)


def facts(res, data):
    return {
        "params": res.params.tolist(),
        "bse": res.bse.tolist(),
        "llf": [res.llf],
        "predicted": res.predict(data[:6]).tolist(),
    }


if __name__ == "__main__":
    folder, expected = Path(__file__).parent / f"format{FORMAT}", {}
    folder.mkdir()
    for kind in [*KINDS, "mixed"]:
        data = experiment() if kind == "mixed" else frame(kind)[:240]
        res = (mixed(data) if kind == "mixed" else build(kind, data, TERMS)).fit()
        res.save(folder / f"{kind}.pickle")
        res.save(folder / f"{kind}_without_data.pickle", remove_data=True)
        expected[kind] = facts(res, data) | {"new": data[:6].to_dict("list")}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
