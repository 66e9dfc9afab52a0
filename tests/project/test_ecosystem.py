"""All three models among statsmodels' tools, and with data frames of every kind."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col

from binaryseq import SequentialLogit
from occupancy import Occupancy, TwoSampleOccupancy
from tests.project.models import KINDS, build, frame

pytestmark = pytest.mark.parametrize("kind", KINDS)


def test_labels_stay_text(kind):
    label, data = "a<b & c_1% <i>$x^2$ {#}\\", frame(kind)
    summary = (
        build(kind, data.assign(year=data["year"].map({"a": "0", "b": label})))
        .fit()
        .summary(title=label)
    )
    assert summary.as_text().count(label) >= 2

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(summary._repr_html_() + summary.tables[1]._repr_html_())
    assert tags == {"p", "strong", "table", "tr", "th", "td"}
    assert sum(label in text for text in texts) >= 2

    latex = summary.as_latex() + summary.tables[1].as_latex_tabular()
    escaped = (
        r"a\textless{}b \& c\_1\% \textless{}i\textgreater{}"
        r"\$x\textasciicircum{}2\$ \{\#\}\textbackslash{}"
    )
    assert latex.count(escaped) >= 2
    assert not re.search(r"(?<!\\)[%_$#<>^]", latex)
    assert label in summary.as_csv()


def test_summary_col(kind):
    res = build(kind, frame(kind)).fit()
    table = summary_col([res, res.fit()]).tables[0]
    assert table.iloc[0, 0] == f"{res.params.iloc[0]:.4f}"
    assert table.iloc[1, 0] == f"({res.bse.iloc[0]:.4f})"


def test_t_f_and_term_tests(kind):
    res = build(kind, frame(kind, sites=200)).fit()
    contrast = np.zeros(len(res.params))
    contrast[[0, 2]] = 1, -1
    t, f = res.t_test(contrast), res.f_test(contrast)
    assert_allclose(
        [t.effect[0], t.sd[0] ** 2], [contrast @ res.params, contrast @ res.cov_params() @ contrast]
    )
    assert f.fvalue == pytest.approx(t.tvalue[0] ** 2)
    assert t.conf_int()[0, 0] < t.effect[0] < t.conf_int()[0, 1]
    assert "coef" in str(t)
    assert "F test" in str(f)
    terms = res.wald_test_terms(scalar=True)
    assert_allclose(terms.table["statistic"].sort_values(), (res.tvalues**2).sort_values())
    assert "chi2" in str(terms)


CHANGES = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda d: d.astype(dict.fromkeys(["y", "year", "site"], "category")),
    "bool": lambda d: d.assign(
        y=(d["y"] > 0).astype("boolean").mask(d["y"].isna()), year=d["year"] == "b"
    ),
    "object": lambda d: d.astype(object),
    "duplicate index": lambda d: d.set_axis(d.index % 7),
    "shuffled": lambda d: d.sample(frac=1, random_state=0),
    "dates": lambda d: d.assign(
        visit=pd.Timestamp("2020-02-27") + pd.to_timedelta(d["visit"], unit="D")
    ),
    "polars": lambda d: pytest.importorskip("polars").from_pandas(d),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_kind_of_frame(kind, change):
    data = frame(kind)
    data["y"] = data["y"].mask(data.index == 5)
    changed = CHANGES[change](data)
    expected, res = build(kind, data).fit(), build(kind, changed).fit()
    assert_allclose([res.params, res.bse], [expected.params, expected.bse], atol=1e-8)
    found = res.predict(changed)
    found = found.sort_index() if change == "shuffled" else found
    assert_allclose(found, expected.predict(data), atol=1e-8)
    assert len(res.simulate()) == len(data)


def test_names_with_spaces_and_accents(kind):
    data = frame(kind)
    renamed = data.rename(columns={"year": "année d'étude", "x": "höhe"})
    res = build(kind, renamed, 'Q("année d\'étude") + höhe').fit()
    assert_allclose(res.predict(renamed), build(kind, data).fit().predict(data))
    name = next(name for name in res.params.index if "année" in name or name == "p[a]")
    test = res.wald_test(f"{name} = 0.5", method="asymptotic")
    assert test.statistic == pytest.approx(((res.params[name] - 0.5) / res.bse[name]) ** 2)


def test_functions_from_the_callers_scope(kind):
    def late(year):
        return year == "b"

    data = frame(kind)
    if kind == "sequential":
        model = SequentialLogit.from_formula("y ~ late(year)", data, groups="site")
        expected = SequentialLogit.from_formula("y ~ year", data, groups="site")
    else:
        make = TwoSampleOccupancy.from_formula if kind == "two_sample" else Occupancy.from_formula
        model, expected = (
            make("y ~ late(year)", data, site="site"),
            make("y ~ year", data, site="site"),
        )
    assert_allclose(model.fit().predict(data), expected.fit().predict(data), atol=1e-8)


def test_every_inherited_name_is_right_or_refuses(kind, tmp_path):
    model = build(kind, frame(kind))
    res, k = model.fit(), model.nparams
    params, scores, cov = res.params, model.score_obs(res.params), res.cov_params().to_numpy()
    res.save(tmp_path / "saved")
    right = {
        "aic": (res.aic, 2 * k - 2 * model.loglike(params)),
        "bic": (res.bic, k * np.log(res.nobs) - 2 * res.llf),
        "bse": (res.bse, np.sqrt(np.diag(cov))),
        "bsejac": (res.bsejac, np.sqrt(np.diag(np.linalg.inv(scores.T @ scores)))),
        "bsejhj": (res.bsejhj, np.sqrt(np.diag(cov @ scores.T @ scores @ cov))),
        "cov_params": (cov, np.linalg.inv(-model.hessian(params))),
        "covjac": (res.covjac, np.linalg.inv(scores.T @ scores)),
        "covjhj": (res.covjhj, cov @ scores.T @ scores @ cov),
        "df_modelwc": (res.df_modelwc, k),
        "hessv": (res.hessv, model.hessian(params)),
        "llf": (res.llf, model.loglikeobs(params).sum()),
        "load": (type(res).load(tmp_path / "saved").params, params),
        "nloglike": (model.nloglike(params), -res.llf),
        "normalized_cov_params": (res.normalized_cov_params, cov),
        "predict": (model.predict(params), res.predict()),
        "score_obsv": (res.score_obsv.sum(axis=0), np.zeros(k)),
        "tvalues": (res.tvalues, params / res.bse),
        "use_t": (res.use_t, False),
    }
    for name, (found, expected) in right.items():
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=name)
    assert (model.exog_names, model.endog_names, len(model.endog)) == (
        params.index.tolist(),
        "y",
        len(model.exog),
    )

    refused = {
        "hessian_factor": "use hessian",
        "expandparams": r"fit\(constraints",
        "reduceparams": r"fit\(constraints",
        "get_nlfun": "conf_int",
        "t_test_pairwise": "pass them to t_test",
        "initialize": r"fit\(constraints",
    } | ({"bootstrap": "simulate"} if kind == "sequential" else {})
    for name, instead in refused.items():
        with pytest.raises(NotImplementedError, match=instead):
            getattr(res if hasattr(res, name) else model, name)(params)

    tested_elsewhere = {
        *(
            "bootstrap",
            "conf_int",
            "f_test",
            "fit",
            "from_formula",
            "get_prediction",
            "hessian",
            "information",
        ),
        *(
            "loglike",
            "loglikeobs",
            "pvalues",
            "remove_data",
            "save",
            "score",
            "score_obs",
            "summary",
            "t_test",
        ),
        *("wald_test", "wald_test_terms", "endog_names", "exog_names"),
    }
    inherited = {
        name
        for base in (GenericLikelihoodModel, GenericLikelihoodModelResults)
        for name in dir(base)
    }
    assert {name for name in inherited if name[0] != "_"} <= {*right, *refused, *tested_elsewhere}


def test_fitting_changes_neither_the_model_nor_the_data(kind):
    data = frame(kind)
    model = build(kind, data)
    first = model.fit()
    model.fit(constraints={model.exog_names[0]: 0.5}, cov_type="cluster")
    params = first.params
    params.iloc[0], model.endog[0] = 99, 99
    assert_allclose(model.endog, build(kind, frame(kind)).endog)
    pd.testing.assert_frame_equal(data, frame(kind))
    data["y"] = 0
    pd.testing.assert_series_equal(model.fit().params, first.params)
