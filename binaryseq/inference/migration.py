"""Bringing the saved states of earlier formats up to the present one.

A field that a format lacks takes its dataclass's default, which is what the older release did.
"""

import datetime
import sys
from typing import Any

import numpy as np

from binaryseq.inference.testing import HypothesisTest
from binaryseq.report import Summary
from binaryseq.tables import zone_of_file

# Pickled tests, summaries and powers name the modules in which release 0.1.0 had their classes.
for _old, _new in (
    ("binaryseq.inference.outcome", HypothesisTest.__module__),
    ("binaryseq.inference.summary", Summary.__module__),
    ("binaryseq.planning", "binaryseq"),
):
    sys.modules.setdefault(_old, sys.modules[_new])


def from_format_1(file: dict[str, Any]) -> dict[str, Any]:
    """Give the state in format 4. A fit had no scale and no units, as with "nonrobust"."""
    state = _upgraded(file)
    if results := state.get("results"):
        results.update(scale=1.0, textbook=True)
    return state


def _upgraded(state: Any) -> Any:
    """Upgrade the designs, labels and schemes, wherever they lie in a state."""
    if not isinstance(state, dict):
        return state
    if state.keys() >= {"formula", "columns", "variables", "factors", "terms"}:
        return _design(state)
    if state.keys() == {"levels", "names"}:
        return state | {"levels": [(values, _zone(zone)) for values, zone in state["levels"]]}
    if state.keys() >= {"schemes", "source_codings"}:  # every array given as of= had the same name
        for key, scheme in state["schemes"].items():
            settings = scheme["settings"] if "settings" in scheme else vars(scheme["custom"])
            if settings.get("of") == "<array>":
                settings["of"] = f"<array of {key}>"
    return {key: _upgraded(value) for key, value in state.items()}


def from_format_4(state: dict[str, Any]) -> dict[str, Any]:
    """Restate clusters as units. The estimate keeps the covariance that it was saved with."""
    spec, known = state["spec"], (state.get("results") or {}).get("known", {})
    if "occupancy" in spec and spec.get("terms"):
        _occupancy_terms(spec, state["data"], known)
    elif "schemes" in spec:
        _sequence_effects(spec, known)
    if not (results := state.get("results")):
        return state
    estimate, units, clusters = results["estimate"], results.get("units"), results["clusters"]
    nominal, lone, _ = (estimate.pop(name, None) for name in ("nominal", "lone", "careful"))
    estimate["df"] = estimate.pop("freedom", None)
    if lone is not None and lone.size:  # what one cluster alone informs keeps the model's variance
        directions = np.linalg.qr(np.linalg.pinv(nominal) @ lone)[0]
        estimate["root"] = np.hstack([estimate["root"], nominal @ directions])
    if clusters:
        units = {"codes": clusters["codes"], "name": "clusters"}
        results["clusters"] = {name: clusters[name] for name in ("codes", "correction")}
    outline = units and {"codes": units["codes"], "name": units["name"]}
    results["units"] = outline and outline | {"crossed": [], "inner": None}
    for key, value in results["known"].items():
        if key[0] == "mean over units" and not np.isnan(value):
            results["notes"].append(
                f"As saved, the test and interval of dependence are of its mean over the units, "
                f"{value:.4f}."
            )
    return state


def _occupancy_terms(
    spec: dict[str, Any], data: dict[str, Any] | None, known: dict[Any, Any]
) -> None:
    """Each formula had at most one random intercept, of sites, with an SD for each kind."""
    blocks = {"psi_sd": "state", "p_sd": "trials"}
    spec["terms"] = {
        block: [term | {"correlated": False, "exclusive": len(term["effects"]) > 1}]
        for name, block in blocks.items()
        if (term := spec["terms"].get(name))
    }
    spec["averaged"] = True
    if ("effects",) in known:
        known["means of effects",] = known.pop(("effects",))
    if data:
        visits, saved, data["groups"] = data["visits"], data["groups"], []
        sites = visits["sequence"].repeat(visits["lengths"])[visits["position"]]
        for name in filter(saved.get, blocks):
            (labels, codes, kinds), rows = saved[name], sites if name == "p_sd" else slice(None)
            data["groups"].append((blocks[name], labels, codes[rows], kinds[rows]))


def _sequence_effects(spec: dict[str, Any], known: dict[Any, Any]) -> None:
    """Terms were nested, and all but a single intercept took Laplace's approximation.

    Only the intercept could drift.
    """
    spec["drift"] = ("Intercept",) if spec.get("drift") else ()
    names = [name for term in spec.get("terms", ()) for name, _, _ in term["effects"]]
    if names not in ([], ["Intercept"]):
        spec["nodes"] = 1
    for effects in (value for key, value in known.items() if key[0] == "effects"):
        effects["members"] = [np.arange(mean.shape[1]) for mean, _, _ in effects["paths"]]
        effects["roots"] = [0] * len(effects["paths"])


def _design(design: dict[str, Any]) -> dict[str, Any]:
    # A column of dates was "date" if the formula used .dt on it, and otherwise "days".
    dated = [name for name, about in design["variables"].items() if about["kind"] == "date"]
    variables = {
        name: about | {"kind": "date", "zone": None} if about["kind"] in ("days", "date") else about
        for name, about in design["variables"].items()
    }
    factors = {
        code: about | {"code": code, "times": any(name in code for name in dated)}
        for code, about in design["factors"].items()
    }
    return design | {"variables": variables, "factors": factors}


def _zone(text: str | None) -> str | None:
    """Read a zone of dateutil's, which was saved as its repr."""
    if text is None or not text.startswith("tz"):
        return text
    kind, _, arguments = text.rstrip(")").partition("(")
    if kind == "tzoffset":
        return str(datetime.timezone(datetime.timedelta(seconds=int(arguments.split(",")[-1]))))
    return zone_of_file(arguments.strip("'") if kind == "tzfile" else "")
