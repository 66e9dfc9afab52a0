"""Running the manual's examples. ``python -m tests.manual`` redraws the case studies' figures."""

import doctest
import os
import re

import pandas as pd

from tests.data import ROOT


def run(page, names):
    """Run a page's examples, and count those that were tried and those that failed."""
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        return doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)


if __name__ == "__main__":
    os.chdir(ROOT / "docs" / "figures")
    raise SystemExit(sum(run(page, {}).failed for page in ROOT.glob("docs/case-*.md")))
