"""Output, progress bars, workers, and the habits that users bring from statsmodels."""

import csv
import io
import pickle
import sys
import warnings

import joblib
import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import binaryseq
from binaryseq import ConvergenceWarning, InferenceWarning, SequentialLogit
from binaryseq.basics import progress
from occupancy import Occupancy, TwoSampleOccupancy
from tests.data import survey, trials
from tests.project.models import KINDS, build, frame


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1"])
def test_csv_labels_stay_text(label):
    other = 'a,"b"\nc'
    res = TwoSampleOccupancy.from_totals(1500, 3, (800, 900), (1400, 1500), labels=(label, other))
    summary = res.fit().summary(title=label)
    for text in (summary.as_csv(), summary.tables[2].as_csv()):
        rows = list(csv.reader(io.StringIO(text)))
        assert [f"'{label}", "1,500", "3", "800", "1,400", "0.5333"] in rows
        assert [other, "1,500", "3", "900", "1,500", "0.6000"] in rows
        assert not any(cell == label for row in rows for cell in row)
    rows = csv.reader(io.StringIO(summary.as_csv()))
    difference = next(row for row in rows if len(row) == 5 and "] - psi[" in row[0])
    assert float(difference[1]) == pytest.approx(res.fit().difference()["estimate"], abs=1e-4)


def test_no_numpy_warning_leaks_from_tiny_surveys():
    rng = np.random.default_rng(0)
    surveys = [(["1.", "11", "00", "0.", "11", "11"], ["00", "11", "00", "0.", "11", "1."])]
    surveys += [rng.choice([0, 1, 1, 1, np.nan], (2, 6, 2)) for _ in range(6)]
    for first, second in surveys:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", InferenceWarning)
            assert "psi[1]" in str(TwoSampleOccupancy(first, second).fit().summary())


class Terminal(io.StringIO):
    def isatty(self):
        return True


Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize(
    ("stream", "wanted", "delay", "shown"),
    [
        (Terminal, True, 0, True),
        (Notebook, True, 0, True),
        (Terminal, True, 60, False),
        (Terminal, False, 0, False),
        (io.StringIO, True, 0, False),
    ],
)
def test_progress_shows_only_where_it_is_watched(
    monkeypatch, request, stream, wanted, delay, shown
):
    monkeypatch.setattr(progress, "DELAY", delay)
    request.addfinalizer(binaryseq.show_progress)
    monkeypatch.setattr(sys, "stderr", stream())
    binaryseq.show_progress(wanted)
    SequentialLogit("0001111" * 40).score_test(method="resample")
    assert ("Resampling" in sys.stderr.getvalue()) == shown


def test_a_program_without_stderr(monkeypatch):
    expected = SequentialLogit("0001111" * 9).fit().conf_int()
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert SequentialLogit("0001111" * 9).fit().conf_int().equals(expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_any_joblib_back_end(backend):
    def null():
        test = SequentialLogit("0010111" * 40).score_test(method="resample")
        return test.distribution.values

    expected = null()
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_allclose(null(), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_disp_and_maxiter(kind, capsys):
    model = build(kind, frame(kind))
    res = model.fit(disp=0, maxiter=100)
    assert (res.llf, capsys.readouterr().out) == (model.fit().llf, "")
    res.fit(disp=True, maxiter=100)
    assert f"converged; the log-likelihood is {res.llf:.6f}" in capsys.readouterr().out
    with pytest.raises(ValueError, match="maxiter"):
        model.fit(maxiter=0)


def test_maxiter_stops_one_fit_and_not_the_next():
    model = build("sequential", frame("sequential"))
    with pytest.warns(ConvergenceWarning):
        short = model.fit(maxiter=1)
    assert not short.converged
    assert short.llf < model.fit().llf


@pytest.mark.parametrize("terms", ["x", "0 + x", "0 + C(stimulus)", "0 + condition + x"])
def test_df_model_is_that_of_statsmodels(terms):
    data = trials(2, 100)
    data["S"] = (data["y"].shift() - 0.5).fillna(0)
    data["two"] = 2.0
    res = SequentialLogit.from_formula(f"y ~ {terms}", data).fit()
    peer = smf.glm(f"y ~ {terms} + S", data).fit()
    assert (res.k_constant, res.df_resid) == (peer.k_constant, peer.df_resid)
    assert res.df_model == len(peer.params) - peer.k_constant
    assert SequentialLogit(data["y"], data[["two", "x"]]).fit().df_model == 2
    varying = SequentialLogit.from_formula("y ~ 0 + x", data, dependence="~ stimulus")
    assert varying.fit().df_model == 3


def test_df_model_does_not_depend_on_how_the_intercept_is_written():
    fits = [Occupancy(f"y ~{f}", survey(), f"~{f}", site="site").fit() for f in ("year", "0+year")]
    assert [res.df_model for res in fits] == [3, 3]


@pytest.mark.parametrize("kind", KINDS)
def test_contrasts_can_be_pickled(kind):
    res = build(kind, frame(kind)).fit()
    test = res.t_test(np.eye(len(res.params))[1])
    assert_allclose(pickle.loads(pickle.dumps(test)).conf_int(), test.conf_int())
