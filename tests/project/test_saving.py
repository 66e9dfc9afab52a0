"""Saving, loading and removing data."""

import json
import pickle
import subprocess
import sys
from io import BytesIO

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.iolib.smpickle import load_pickle

import binaryseq
from binaryseq import Exponential, Kernel, MissingDataWarning, SequentialLogit
from binaryseq.inference import DataRemovedError
from tests.data import ROOT, in_dateutil_zone, trials
from tests.project.models import KINDS, build, frame
from tests.saved import awkward
from tests.saved.make import TERMS, facts

PREDICT = """
import json, pickle, sys
for path in sys.argv[1:]:
    res, new = pickle.load(open(path, "rb"))
    print(json.dumps(res.predict(new).tolist()))
"""


def test_prediction_in_a_new_process(tmp_path):
    expected = []
    for kind in KINDS:
        data = frame(kind)
        res = build(kind, data, "year + bs(x, df=3)" if kind == "regression" else TERMS).fit()
        (tmp_path / kind).write_bytes(pickle.dumps((res, data[:9])))
        expected.append(res.predict(data[:9]))
    lines = subprocess.check_output(
        [sys.executable, "-c", PREDICT, *(tmp_path / kind for kind in KINDS)], cwd=ROOT
    )
    assert_allclose(list(map(json.loads, lines.splitlines())), expected)


# The stored 1.4354401 has its release's error of quadrature. Rules of 25 and 41 nodes give this.
MORE_EXACT = {("format4", "groups"): {"p:sd(C(area)[0] | site)": 1.4354377}}


@pytest.mark.parametrize("nodes", [25, 41])
def test_more_nodes_find_the_same_one_of_two_modes(nodes):
    res = load_pickle(ROOT / "tests" / "saved" / "format4" / "groups.pickle")
    again = res.model.fit(nodes=nodes)
    assert again.llf == pytest.approx(res.llf, abs=1e-6)
    for name, value in MORE_EXACT["format4", "groups"].items():
        assert again.params[name] == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize(
    "path",
    sorted((ROOT / "tests" / "saved").glob("format*/*.pickle")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_files_of_every_format_still_open(path):
    expected = json.loads((path.parent / "expected.json").read_text())[
        path.stem.removesuffix("_without_data")
    ]
    res = load_pickle(path)
    for name, values in facts(res, pd.DataFrame(expected["new"])).items():
        assert_allclose(values, expected[name], rtol=1e-9)
    if not path.stem.endswith("_without_data"):
        wanted = dict(zip(res.params.index, expected["params"], strict=True))
        wanted |= MORE_EXACT.get((path.parent.name, path.stem), {})
        assert_allclose(res.fit().params, list(wanted.values()), atol=1e-6)
    else:
        assert f"{res.llf:.3f}" in str(res.summary())


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_is_plain_and_numbered(kind):
    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module if module.startswith("binaryseq") else module.partition(".")[0])
            return super().find_class(module, name)

    res, modules = build(kind, frame(kind), TERMS).fit(cov_type="cluster"), set()
    loaded = Watcher(BytesIO(pickle.dumps(res))).load()
    assert modules == {"binaryseq.inference.storage"}
    assert_allclose(loaded.cov_params(), res.cov_params())
    assert loaded.score_test(n_resamples=19) == res.score_test(n_resamples=19)
    load, (state,) = res.__reduce__()
    assert (ROOT / "tests" / "saved" / f"format{state['format']}").is_dir()
    with pytest.raises(ValueError, match="upgrade"):
        load(state | {"format": state["format"] + 1})


@pytest.mark.parametrize("kind", KINDS)
def test_remove_data(kind):
    data = frame(kind)
    model = build(kind, data)
    res, other = model.fit(), model.fit()
    summary, predicted, size = str(res.summary()), res.predict(data), len(pickle.dumps(res))
    pvalues, intervals = res.pvalues, res.conf_int()
    res.remove_data()
    res = pickle.loads(saved := pickle.dumps(res))
    assert len(saved) < min(size, 6000)
    assert str(res.summary()) == summary
    assert_allclose(res.predict(data), predicted)
    pd.testing.assert_series_equal(res.pvalues, pvalues)
    pd.testing.assert_frame_equal(res.conf_int(), intervals)
    for action in (res.score_test, res.simulate, res.fit):
        with pytest.raises(DataRemovedError):
            action()
    assert other.fit().llf == pytest.approx(res.llf)


def test_schemes_and_local_functions_survive():
    def twice(x):
        return 2 * x

    data = trials(3, 60, sigma=2, decay=0.5)
    weights = {
        "f": lambda i, j: i - j == 4,
        "k": Kernel([0, 1, 1]),
        "e": Exponential(of=data["stimulus"]),
    }
    res = SequentialLogit.from_formula(
        "y ~ twice(x)", data, weights=weights, groups="subject"
    ).fit()
    assert_allclose(pickle.loads(pickle.dumps(res)).predict(), res.predict())

    res = SequentialLogit.from_formula("y ~ twice(x)", data, groups="subject").fit()
    loaded = pickle.loads(pickle.dumps(res))
    assert_allclose(loaded.predict(data), res.predict())
    with pytest.raises(ValueError, match="'twice', which could not be saved"):
        (lambda: loaded.predict(data))()
    assert res.random_effects.abs().min() > 0
    pd.testing.assert_series_equal(loaded.random_effects, res.random_effects)


def test_awkward_fits_of_format_1_open_as_they_were():
    saved = load_pickle(ROOT / "tests" / "saved" / "format1" / "awkward.bin")
    for name, now in awkward.fits(start="fresh").items():
        res, expected = saved[name]
        for results in (res, res.fit(), now):
            assert_allclose(awkward.facts(name, results), expected, rtol=1e-5)
    assert (saved["dates"][0].predict().index == awkward.DATES).all()
    assert len(saved["arrays"][0].kernel(1)) == 2
    light = saved["light"]
    assert "sigma" in str(light.summary())
    with pytest.warns(MissingDataWarning, match="predicted as a new one"):
        light.predict(awkward.SHOTS)


LABELS = {
    "intervals": lambda d: pd.cut(d["x"], [-9, 0, 9]),
    "dateutil": lambda d: pd.Categorical(in_dateutil_zone(awkward.DATES)[d["visit"] % 2]),
    "offsets": lambda d: pd.Categorical(awkward.DATES.tz_convert("+05:30")[d["visit"] % 2]),
    "durations": lambda d: pd.Categorical(pd.to_timedelta(d["visit"] % 2, unit="D")),
    "periods": lambda d: pd.Categorical(
        pd.period_range("2020", periods=2, freq="Y")[d["visit"] % 2]
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("labels", LABELS)
def test_labels_of_any_type_are_saved_as_built_in_types(kind, labels):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "binaryseq.inference.storage", (module, name)
            return super().find_class(module, name)

    data = frame(kind)[:120]
    data["group"] = LABELS[labels](data.assign(visit=data.index // 4))
    dates = in_dateutil_zone(awkward.DATES) if labels == "dateutil" else awkward.DATES
    data = data.set_axis(dates[: len(data)])
    res = build(kind, data, "group").fit()
    loaded = Strict(BytesIO(pickle.dumps(res))).load()
    pd.testing.assert_series_equal(loaded.params, res.params)
    assert_allclose(loaded.predict(data), res.predict(data))
    assert (loaded.simulate().index == data.index).all()


def test_other_objects_that_the_first_release_pickled_still_open():
    # The file holds these four, for the same sequence.
    test, summary, power, scheme = load_pickle(ROOT / "tests" / "saved" / "format1" / "objects.bin")
    res = SequentialLogit("0001111000").fit()
    assert (test.pvalue, test.distribution.values.size) == (res.score_test().pvalue, 210)
    assert f"{res.llf:.3f}" in summary.as_html()
    assert (power, power.method) == (pytest.approx(binaryseq.power(8, 0, 2)), "exact")
    assert repr(scheme) == "Exponential(decay=0.5)"
