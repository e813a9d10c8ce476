"""Awkward and bad input, at every public entry point."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import coldpost as cp
from coldpost.estimator import ColdPosteriorRegressor
from coldpost.experiments import REGIMES, real_data_trial

from ..environment import require

GIVEN = {"noise_std": 0.5, "prior_variance": 1.0}
X = np.random.default_rng(0).integers(0, 2, (12, 3)).astype(float)
Y = X @ [3.0, -2.0, 1.0] + np.arange(12) % 2
FIT = cp.fit(X, Y, **GIVEN)
PREDICTION = FIT.mean_field.predict(X)
COMPARISON = cp.compare(FIT.exact, FIT.mean_field, X)


def estimator(**options):
    return ColdPosteriorRegressor(8, **{"lengthscale": 1, "random_state": 0, **GIVEN, **options})


def bumps(lengthscale):
    return cp.RadialBasis(X[:4], lengthscale)


# Each takes a table or a column, and gives numbers. The key ends in the argument's name.
TAKES_TABLE = {
    "fit features": lambda x: cp.fit(x, Y, **GIVEN).exact.variances,
    "fit by evidence features": lambda x: cp.fit(x, Y).noise_std,
    "diagnose features": lambda x: cp.diagnose(x, Y, **GIVEN).scores,
    "exact features": lambda x: FIT.exact.predict(x).variance,
    "low rank features": lambda x: FIT.low_rank(1).predict(x).variance,
    "check features": lambda x: cp.diagnose(X, Y, **GIVEN).check(x).factors,
    "marginal features": lambda x: cp.compare(FIT.exact, FIT.mean_field, x).divergence("hellinger"),
    "joint features": lambda x: cp.compare(FIT.exact, FIT.mean_field, x, joint=True).divergence(
        "hellinger"
    ),
    "fourier x": lambda x: cp.RandomFourierFeatures(4, 3, rng=0)(x),
    "radial x": lambda x: bumps(1)(x),
    "radial centres": lambda x: cp.RadialBasis(x)(X),
    "search x": lambda x: cp.search_lengthscale(bumps, x, Y, **GIVEN).lengthscale,
    "protocol x": lambda x: real_data_trial(x, Y, 0, n_centres=3).train.x,
    "estimator X": lambda x: estimator().fit(x, Y).temperature_,
    "estimator predict X": lambda x: estimator().fit(X, Y).predict(x),
}
TAKES_Y = {
    "fit": lambda y: cp.fit(X, y).exact.mean,
    "diagnose": lambda y: cp.diagnose(X, y).scores,
    "score": PREDICTION.mean_log_likelihood,
    "coverage": PREDICTION.coverage,
    "sweep": lambda y: cp.sweep_temperature(PREDICTION, y, [0.1, 1]).values,
    "optimum": lambda y: cp.optimal_temperature(PREDICTION, y),
    "estimator": lambda y: estimator().fit(X, y).predict(X),
}


def read_only(array):
    return np.broadcast_to(array, array.shape)


def changed(array, value, dtype=float):
    copy = array.astype(dtype)
    copy[(5, 2)[: array.ndim]] = value
    return copy


FORMS = {
    "float32": lambda a: a.astype(np.float32),
    "int8": lambda a: a.astype(np.int8),
    "list": lambda a: a.tolist(),
    "objects": lambda a: a.astype(object),
    "read-only": read_only,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "Fortran": np.asfortranarray,
    "unmasked": np.ma.masked_invalid,
    "frame": pd.DataFrame,
    "polars": pl.DataFrame,
    "nullable frame": lambda a: pd.DataFrame(a).astype("Int64"),
}
TABLE_FORMS = FORMS | {
    "bool": lambda a: a.astype(bool),
    "mixed frame": lambda a: pd.DataFrame(a).astype({0: bool, 1: int}),
}
Y_FORMS = FORMS | {"series": pd.Series, "column": lambda a: a[:, None]}
FAULTS = {
    "NaN": lambda a: changed(a, np.nan),
    "infinity": lambda a: changed(a, -np.inf),
    "None": lambda a: changed(a, None, object),
    "NA": lambda a: changed(a, pd.NA, object),
    "masked": lambda a: np.ma.masked_invalid(changed(a, np.nan)),
    "complex": lambda a: changed(a, 1j, complex),
    "text": lambda a: changed(a, "1.5", object),
    "text in a list": lambda a: changed(a, "n/a", object).tolist(),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("entry", TAKES_TABLE)
def test_every_form_of_a_table_gives_the_same_result(entry):
    for name, form in TABLE_FORMS.items():
        assert_allclose(TAKES_TABLE[entry](form(X)), TAKES_TABLE[entry](X), 1e-6, err_msg=name)


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize("entry", TAKES_Y)
def test_every_form_of_y_gives_the_same_result(entry):
    for name, form in Y_FORMS.items():
        assert_allclose(TAKES_Y[entry](form(Y)), TAKES_Y[entry](Y), err_msg=name)


@pytest.mark.parametrize("entry", TAKES_TABLE)
def test_a_bad_table_is_named_with_its_row_and_column(entry):
    argument = entry.split()[-1]
    for fault in FAULTS.values():
        with pytest.raises((ValueError, TypeError), match=rf"\b{argument} .*row 5, column 2"):
            TAKES_TABLE[entry](fault(X))
    frame = pd.DataFrame(X, columns=["a", "b", "<price> & $"])
    gap = frame["a"].where(frame.index != 5)
    for column in (gap, gap.astype("Int64"), "red", pd.Timestamp("2020-01-01")):
        with pytest.raises((ValueError, TypeError), match=r"column '<price> & \$'"):
            TAKES_TABLE[entry](frame.assign(**{"<price> & $": column}))
    for bad in (X[:0], [[1, 2, 3], [1]], csr_array(X), X[None]):
        with pytest.raises((ValueError, TypeError), match=rf"\b{argument}\b"):
            TAKES_TABLE[entry](bad)


@pytest.mark.parametrize("entry", TAKES_Y)
def test_a_bad_y_is_named_with_its_row(entry):
    for fault in FAULTS.values():
        with pytest.raises((ValueError, TypeError), match=r"\by .*row 5"):
            TAKES_Y[entry](fault(Y))
    with pytest.raises(ValueError, match="y has 11 values, but needs 12"):
        TAKES_Y[entry](Y[1:])


def test_dates_are_refused_with_advice_whatever_holds_them():
    days = np.datetime64("2020-01-01", "ms") + np.arange(12) * np.timedelta64(1, "D")
    columns = [days, days.astype("M8[D]"), days - days[0], days.astype(str)]
    frames = [
        library.DataFrame({"a": Y, "b": Y, "when": column})
        for library in (pd, pl)
        for column in columns
    ]
    frames += [frames[0].assign(when=pd.period_range("2020", periods=12, freq="D"))]
    for frame in frames:
        for entry in ("fit features", "fourier x", "estimator X"):
            with pytest.raises(TypeError, match=r"column 'when'\. Convert dates"):
                TAKES_TABLE[entry](frame)
    for y in [*(frame["when"] for frame in frames), days, list(days), days.tolist()]:
        with pytest.raises(TypeError, match=r"^y .*Convert dates"):
            cp.fit(X, y)


def test_long_text_is_shortened_in_messages():
    essay = "word " * 20_000
    for call in (
        lambda: cp.fit(changed(X, essay, object), Y),
        lambda: cp.fit(pd.DataFrame({essay: changed(Y, np.nan)}), Y),
        lambda: cp.fit(X, pd.Series(changed(Y, np.nan), name=essay)),
        lambda: FIT.low_rank(essay),
        lambda: COMPARISON.divergence(essay),
    ):
        with pytest.raises((ValueError, TypeError), match=r"word word.*…") as caught:
            call()
        assert len(str(caught.value)) < 300


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_are_read_even_if_they_need_a_gradient(dtype):
    require("torch")
    import torch

    def tensor(values):
        return torch.tensor(values, dtype=getattr(torch, dtype), requires_grad=True)

    for entries, values in [(TAKES_TABLE, X), (TAKES_Y, Y)]:
        for name, call in entries.items():
            assert_allclose(call(tensor(values)), call(values), 1e-6, err_msg=name)
    for prior in (2.0, [2.0], [2.0] * 3):
        fit = cp.fit(list(tensor(X)), Y, noise_std=tensor([0.5]), prior_variance=tensor(prior))
        expected = cp.fit(X, Y, noise_std=0.5, prior_variance=2)
        assert_allclose(fit.exact.variances, expected.exact.variances)


@pytest.mark.parametrize("prior", [[2], np.array([2.0]), pd.Series([2.0])])
def test_one_prior_variance_may_come_wrapped(prior):
    assert cp.fit(X, Y, prior_variance=prior).prior_variance == 2
    assert (
        cp.diagnose(X, Y, prior_variance=prior).fit.noise_std
        == cp.fit(X, Y, prior_variance=2).noise_std
    )


SETTINGS = {
    "noise_std": [
        lambda v: cp.fit(X, Y, noise_std=v),
        lambda v: cp.diagnose(X, Y, noise_std=v),
        lambda v: estimator(noise_std=v).fit(X, Y),
        lambda v: dataclasses.replace(REGIMES["A"], noise_std=v),
    ],
    "prior_variance": [
        lambda v: cp.fit(X, Y, prior_variance=v),
        lambda v: cp.diagnose(X, Y, prior_variance=[1, v, 1]),
    ],
    "lengthscale": [
        bumps,
        lambda v: cp.RandomFourierFeatures(3, lengthscale=v),
        lambda v: estimator(lengthscale=v).fit(X, Y),
    ],
    "variances": [lambda v: cp.diagnose(X, Y, variances=[1, v, 1], **GIVEN)],
    "level": [PREDICTION.interval],
    "temperature": [
        FIT.exact.at_temperature,
        PREDICTION.at_temperature,
        lambda v: cp.sweep_temperature(PREDICTION, Y, [1, v]),
        lambda v: COMPARISON.sweep("forward_kl", [1, v]),
        lambda v: estimator(temperature=v).fit(X, Y),
    ],
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_bad_setting_is_named(name):
    for call in SETTINGS[name]:
        for value in [-1, np.nan, np.inf, "1"] + ([] if name == "temperature" else [0]):
            with pytest.raises((ValueError, TypeError), match=name):
                call(value)


def huge(rows, columns):
    return np.broadcast_to(1.0, (rows, columns))


REFUSALS = [
    (lambda: FIT.exact.predict(X[:, :2]), "features has 2 columns, but 3"),
    (lambda: cp.fit(Y, Y), r"features has shape \(12,\).*reshape"),
    (lambda: cp.fit(X, np.full(12, 14.62)), "y is constant. Pass both"),
    (lambda: cp.diagnose(X[:2], Y[:2]), "too few rows.*Pass both"),
    (lambda: cp.fit(X * 1e200, Y), "features is too large"),
    (lambda: cp.fit(X, Y, prior_variance=[1, 2]), "prior_variance has 2 values, but needs 3"),
    (lambda: cp.diagnose(X, Y, variances=[1, 1, 1]), "noise_std and prior_variance"),
    (lambda: cp.sweep_temperature(PREDICTION, Y, []), "temperatures"),
    (lambda: cp.sweep_temperature(FIT.exact, Y, [1]), "prediction must be a Prediction"),
    (lambda: COMPARISON.sweep("kl", [1]), "divergence is 'kl'.*forward_kl"),
    (lambda: cp.compare(FIT.exact, cp.fit(X, -Y, **GIVEN).exact, X), "from one fit"),
    (lambda: cp.search_lengthscale(bumps, X, Y, bounds=(2, 1)), "bounds"),
    (lambda: FIT.low_rank(4), "rank is 4, but must be from 0 to 3"),
    (lambda: FIT.low_rank(-1), "rank is -1"),
    (lambda: FIT.low_rank(1.5), "rank must be a whole number"),
    (lambda: cp.compare(FIT.exact, FIT.exact, huge(200_000, 3), joint=True), "320.0 GB.*10,000"),
    (lambda: cp.fit(huge(50_000, 20_000), np.ones(50_000)), "20,000 × 20,000.*10,000"),
    (lambda: cp.fit(huge(5_000, 10**6), np.ones(5_000)), "40.0 GB.*1,000,000,000"),
    (lambda: cp.fit(huge(1, 10**5), [1], **GIVEN).exact.covariance(), "80.0 GB.*variances"),
    (lambda: cp.RandomFourierFeatures(10**5)(huge(10**5, 1)), "80.0 GB"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS)
def test_refusals_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("noise_std", [0.5, 1e-8])
@pytest.mark.parametrize("shape", [(12, 4), (4, 12)])
def test_callers_arrays_are_neither_changed_nor_kept(shape, noise_std):
    rng = np.random.default_rng(0)
    originals = rng.standard_normal(shape), rng.standard_normal(shape[0]), np.ones(shape[1])
    originals[0][:, 1] = 0

    def results(features, y, prior, spoil):
        report = cp.diagnose(
            features, y, noise_std=noise_std, prior_variance=prior, variances=prior
        )
        comparison = cp.compare(report.fit.exact, report.posterior, features, joint=True)
        for array, original in zip((features, y, prior), originals, strict=True):
            assert_array_equal(array, original)
            array *= 7 if spoil else 1
        fit = report.fit
        posteriors = fit.mean_field, fit.low_rank(2), fit.exact, report.posterior
        return [
            *(p.variances for p in posteriors),
            [comparison.divergence("reverse_kl")] * shape[1],
        ]

    kept, spoiled = (results(*(a.copy() for a in originals), spoil) for spoil in (False, True))
    assert_allclose(spoiled, kept)
    assert kept[2][1] == pytest.approx(1)  # a column of zeros keeps its prior


def test_float32_features_with_small_noise_are_fitted_in_float64():
    single = REGIMES["C"].trial(0).train.features.astype(np.float32)
    given = {"noise_std": 1e-5, "prior_variance": 1}
    a, b = (cp.diagnose(x, np.ones(120), **given) for x in (single, single.astype(float)))
    assert a.temperature == pytest.approx(b.temperature, rel=1e-9)


def test_importing_loads_neither_plotting_nor_data_libraries():
    code = "import coldpost, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "scipy" in loaded
    assert not {"matplotlib", "pandas", "sklearn"} & set(loaded)
