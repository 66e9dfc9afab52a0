"""The saved form of models and results: a numbered format of built-in types.

A saved file names only `load_model` and `load_results`, so those two must stay here. A model's
parts describe themselves with ``state()``, and are rebuilt by ``restore(state)``.
"""

import importlib
from typing import Any

from binaryseq.inference.fitting import Parts
from binaryseq.inference.migration import from_format_1, from_format_4
from binaryseq.inference.testing import Fitted
from binaryseq.tables import decode, encode

FORMAT = 5


def saved(
    kind: type, parts: Parts[Any, Any], results: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Give what `load_model` and `load_results` take, for a model of this `kind`."""
    # Our models are saved under their public names, which outlive the layout of the modules.
    package = kind.__module__.partition(".")[0]
    name = f"{package}.{kind.__name__}" if package in ("binaryseq", "occupancy") else kind
    return {"format": FORMAT, "state": encode({"model": name, **parts.state(), "results": results})}


def _opened(file: dict[str, Any]) -> dict[str, Any]:
    if file["format"] > FORMAT:
        raise ValueError(
            f"this file has format {file['format']}, and this release reads up to format "
            f"{FORMAT}; upgrade binaryseq-occupancy"
        )
    if file["format"] in (2, 3):
        raise ValueError(
            f"this file has format {file['format']}, which no release wrote; fit again"
        )
    state = from_format_1(file) if file["format"] == 1 else decode(file["state"])
    return from_format_4(state) if file["format"] <= 4 else state


def _model(state: dict[str, Any]) -> Any:
    kind = state["model"]
    if isinstance(kind, str):
        package, _, name = kind.partition(".")
        kind = getattr(importlib.import_module(package), name)
    return kind.from_parts(kind._parts_class.restore(state))


def load_model(file: dict[str, Any]) -> Any:
    return _model(_opened(file))


def load_results(file: dict[str, Any]) -> Any:
    model = _model(state := _opened(file))
    results = state["results"]
    fitted = Fitted.restore(model.parts, results)
    return model._results_class(model, fitted, list(results["notes"]), dict(results["known"]))
