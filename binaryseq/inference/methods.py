"""The paragraph on methods for a paper, with its references."""

from collections.abc import Iterator

import pandas as pd

from binaryseq.inference.testing import Coefficients, Fitted

# How the text cites each, and its entry in the list.
REFERENCES = {
    "Bell and McCaffrey 2002": "Bell and McCaffrey (2002). Bias reduction in standard errors for "
    "linear regression with multi-stage samples. Survey Methodology 28, 169-181.",
    "Pinheiro and Bates 2000": "Pinheiro and Bates (2000). Mixed-Effects Models in S and S-PLUS. "
    "Springer.",
    "Clark 1973": "Clark (1973). The language-as-fixed-effect fallacy. Journal of Verbal Learning "
    "and Verbal Behavior 12, 335-359.",
    "Davies 1987": "Davies (1987). Hypothesis testing when a nuisance parameter is present only "
    "under the alternative. Biometrika 74, 33-43.",
    "Fidler and de Jonge 1983": "Fidler and de Jonge (1983). Testing for independence of binary "
    "responses. KM 12, 42-48.",
    "Firth 1993": "Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, "
    "27-38.",
    "Karavarsamis et al. 2018": "Karavarsamis, Guillera-Arroita, Huggins and Morgan (2018). How "
    "can the score test be consistent? arXiv:1805.05002.",
    "MacKenzie et al. 2002": "MacKenzie, Nichols, Lachman, Droege, Royle and Langtimm (2002). "
    "Estimating site occupancy rates when detection probabilities are less than one. Ecology 83, "
    "2248-2255.",
    "MacKenzie et al. 2003": "MacKenzie, Nichols, Hines, Knutson and Franklin (2003). Estimating "
    "site occupancy, colonization, and local extinction when a species is detected imperfectly. "
    "Ecology 84, 2200-2207.",
    "Rao 1948": "Rao (1948). Large sample tests of statistical hypotheses concerning several "
    "parameters with applications to problems of estimation. Proceedings of the Cambridge "
    "Philosophical Society 44, 50-57.",
    "Royle and Nichols 2003": "Royle and Nichols (2003). Estimating abundance from repeated "
    "presence-absence data or point counts. Ecology 84, 777-790.",
    "Self and Liang 1987": "Self and Liang (1987). Asymptotic properties of maximum likelihood "
    "estimators and likelihood ratio tests under nonstandard conditions. Journal of the American "
    "Statistical Association 82, 605-610.",
}
SUPREMUM = (
    "Without dependence the weights' own parameters are not identified, so its test is of the "
    "supremum over them (Davies 1987)."
)
_TESTS = {
    "score test": "the score test with the expected information (Rao 1948)",
    "likelihood-ratio test": "the likelihood-ratio test",
    "Wald test": "Wald's test",
    "Wald": "Wald's test",
}
_INTERVALS = {
    "profile likelihood": "the profile likelihood",
    "Wald": "the standard error",
    "Wald, on Fisher's scale": "the standard error on Fisher's scale",
}


def methods_text(model: str, source: Coefficients, rows: pd.DataFrame) -> str:
    """`model` describes the model and its data. `rows` have each ``test`` and ``interval``."""
    fitted, how = source.fitted, source.integration
    model += f" The random effects were integrated out by {how}." if how else ""
    sentences = [model, *_fitting(fitted), *_variance(fitted), *_tests(fitted, rows)]
    sentences.append(
        "Intervals of predictions and of other derived quantities are by the delta method on the "
        "scale of the link, widened where an estimate lies on a boundary."
    )
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, "", *(e for cited, e in REFERENCES.items() if cited in paragraph)])


def _fitting(fitted: Fitted) -> Iterator[str]:
    penalty = " with Firth's penalty (Firth 1993)" if fitted.firth else ""
    under = fitted.restriction.describe(fitted.parts.names)
    under = f", under the constraint {under}" if under else ""
    yield (
        f"It was fitted by maximum likelihood{penalty}{under}, with the Python library "
        "binaryseq-occupancy."
    )


def _variance(fitted: Fitted) -> Iterator[str]:
    if (units := fitted.units) is None:
        scale = f", multiplied by an overdispersion of {fitted.scale:.4g}"
        yield f"Variances are the model's own{scale if fitted.scale != 1 else ''}."
        if fitted.crossed:
            yield (
                "The random terms are crossed, so an effect that varies between the groups of one "
                "has the degrees of freedom that those leave (Pinheiro and Bates 2000)."
            )
        return
    how = (
        "the CR2 sandwich (Bell and McCaffrey 2002), with Satterthwaite's degrees of freedom"
        if fitted.corrected
        else "the plain sandwich, with no small-sample correction"
    )
    yield f"The independent units were the {units}, and variances come from {how}."
    for key in units.crossed:
        yield (
            f"The {key} were crossed with the units, and added the variance that they showed "
            "beyond the units' own, as in a quasi-F test (Clark 1973)."
        )


def _listed(names: pd.Index) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def _tests(fitted: Fitted, rows: pd.DataFrame) -> Iterator[str]:
    for (test, interval), names in rows.groupby(["test", "interval"], sort=False).groups.items():
        (kind, _, source), subject = test.partition(", "), _listed(names)
        if kind not in _TESTS:
            if interval:
                yield f"For {subject}, intervals are from {_INTERVALS.get(interval, interval)}."
            continue
        source = source or "the normal distribution"
        if kind == "likelihood-ratio test" and source in ("normal", "mixture of chi-squares"):
            source = "a mixture of chi-squares, as the null is on a boundary (Self and Liang 1987)"
        simulations = interval.partition(", ")[2]
        yield (
            f"For {subject} we used {_TESTS[kind]}, referred to {source}; intervals invert that "
            f"test{f', with {simulations}' if simulations else ''}."
        )
