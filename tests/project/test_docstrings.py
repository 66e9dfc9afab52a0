"""Every public name is in the manual, with a docstring that numpydoc accepts."""

import inspect
import re

import pytest
from numpydoc.validate import validate

import binaryseq
import occupancy
from tests.data import ROOT

# The summary starts on the first line, and only the main entries need every section.
OPTIONAL = {"GL01", "GL02", "ES01", "EX01", "SA01"}
MAIN = {
    "binaryseq.SequentialLogit",
    "binaryseq.inference.Model.fit",
    "binaryseq.inference.Results.score_test",
    "binaryseq.runs_test",
    "occupancy.Occupancy",
    "occupancy.TwoSampleOccupancy",
}
# The library makes these, so they list their attributes and not their constructors' parameters.
RETURNED = re.compile(
    r".*\.(\w*Results(Base)?|HypothesisTest|GoodnessOfFit|Prediction|MarginalEffects|CrossValidation|Limit\w+"
    r"|\w*Power\w*|\w*Dataset)"
)
LISTED = re.findall(r"auto\w+:: (\S+)", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"))


def methods(owner):
    """Find a class's public methods and properties, less those that it has from statsmodels."""
    for member in (member for member in dir(owner) if not member.startswith("_")):
        value = inspect.getattr_static(owner, member)
        for wrapped in ("fget", "func", "__func__"):
            value = getattr(value, wrapped, value)
        if inspect.isfunction(value) and value.__module__.startswith(("binaryseq", "occupancy")):
            yield member, value


def public():
    """Name each function, class, method and property once."""
    found = {}
    for name in sorted(LISTED, key=lambda name: ".inference." not in name):
        found[owner := resolve(name)] = name
        # A built-in scheme's methods have the docstrings of its base.
        if inspect.isclass(owner) and binaryseq.WeightScheme not in owner.__mro__[1:]:
            for member, function in methods(owner):
                found.setdefault(function, f"{name}.{member}")
    return sorted(found.values())


def resolve(name):
    package, *path = name.split(".")
    value = {"binaryseq": binaryseq, "occupancy": occupancy}[package]
    for part in path:
        value = getattr(value, part)
    return value


def test_the_manual_lists_every_public_name():
    listed = set(map(resolve, LISTED))
    for package in (binaryseq, occupancy):
        for name in set(package.__all__) - {"__version__"}:
            assert getattr(package, name) in listed, name


def test_numpydoc_accepts_every_docstring():
    names, faults = public(), []
    assert {"binaryseq.SequentialResults.kernel", "binaryseq.inference.Results.bse", *MAIN} < set(
        names
    )
    for name in names:
        excused = OPTIONAL | ({"PR01"} if RETURNED.fullmatch(name) else set())
        faults += [(name, *error) for error in validate(name)["errors"] if error[0] not in excused]
    assert faults == []


@pytest.mark.parametrize("name", sorted(MAIN))
def test_the_main_entries_have_every_section(name):
    sections = re.findall(r"(?m)^(\w[\w ]*)\n-+$", inspect.getdoc(resolve(name)))
    assert {"Parameters", "See Also", "References", "Examples"} <= set(sections)
