"""What the summaries of all models share: facts and notes on the fit, and the second layout."""

from collections.abc import Sequence

import pandas as pd

from binaryseq.inference.testing import Coefficients, Fitted
from binaryseq.report import interval_heads

_SCALED = {
    True: "Overdispersion: variances are multiplied by {:.4g}, and statistics divided by it.",
    False: "The scale of {:.4g} enters QAICc alone: the variation between units or clusters has "
    "any overdispersion in it already. With cov_type='nonrobust' it multiplies the variances.",
}
_ADAPTIVE = (
    "{} follows from the earlier responses, as in an adaptive staircase, so nothing is resampled. "
    "A row that would need that, as with a long memory, has no p-value or interval."
)


def inference_notes(source: Coefficients, names: list[str]) -> list[str]:
    """Say how units, adaptive covariates, overdispersion and constraints bear on the table."""
    fitted, notes = source.fitted, []
    if (units := fitted.units) is not None:
        crossed = "".join(f", crossed with the {key}" for key in units.crossed)
        notes.append(
            f"The independent units are the {units}{crossed}: standard errors, tests and "
            "intervals come from the variation between them."
        )
    parts = fitted.parts
    if adaptive := source.remember(lambda: parts.stored and parts.adaptive, "adaptive"):
        notes.append(_ADAPTIVE.format(adaptive))
    if fitted.scale != 1:
        notes.append(_SCALED[not (fitted.clusters or fitted.units)].format(fitted.scale))
    if len(fitted.restriction):
        notes.append(f"Fitted under {fitted.restriction.describe(names)}.")
    return notes


def fit_facts(fitted: Fitted, aic: float, bic: float, qaicc: float) -> list[tuple[str, str]]:
    """Give the heading's lines on the likelihood and the covariance."""
    covariance = "nonrobust"
    if (units := fitted.units) is not None:
        counts = f"{units.count:,}" + "".join(f" x {key.count:,}" for key in units.crossed)
        covariance = f"{counts} {'clusters' if fitted.clusters else 'units'}"
    return [
        ("Log-likelihood:", f"{round(fitted.estimate.llf, 3) + 0.0:.3f}"),
        ("AIC:", f"{aic:.3f}"),
        ("BIC:", f"{bic:.3f}"),
        *([("QAICc:", f"{qaicc:.3f}")] if fitted.scale != 1 else []),
        ("Covariance:", covariance),
    ]


def statsmodels_columns(
    frame: pd.DataFrame, z: pd.Series, names: Sequence[str] | None, alpha: float
) -> pd.DataFrame:
    """Restate `Results.summary_frame` as the table of statsmodels' ``summary2``."""
    frame = frame.iloc[:, :5]
    frame.insert(2, "z", z)
    columns = ["Coef.", "Std.Err.", "z", "P>|z|", *interval_heads(alpha)]
    return pd.DataFrame(frame.to_numpy(), frame.index if names is None else names, columns)
