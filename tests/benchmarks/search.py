"""Work that the lengthscale search dominates, on two of the paper's data sets."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coldpost.estimator import ColdPosteriorRegressor

from .measure import Row, Skipped, race
from .versions import ROOT, python, unpacked

RELEASE = "3a684c6"
# These names work in the release as well. It prints the CPU seconds, and then the results.
STUDY = """
import os, sys, time
from pathlib import Path
from tests.benchmarks.csv_files import read_numbers
from tests.benchmarks.study import run
os.cpu_count = lambda: 1  # one worker, since two slow each other on a shared core
started = time.process_time()
results = run({"power": read_numbers(Path(sys.argv[1]))}, 15, 500)
print(time.process_time() - started)
results.to_csv(sys.stdout, index=False)
"""


def run_study(tree: Path, file: Path) -> tuple[float, pd.DataFrame]:
    """Run the code in `tree`. Return its CPU time, and each quantity's median and range."""
    seconds, _, table = python(tree, "-c", STUDY, file.resolve()).partition("\n")
    values = pd.read_csv(StringIO(table)).groupby(["rows", "quantity"]).value
    return float(seconds), values.agg(["min", "median", "max"])


def study(file: Path) -> Row | Skipped:
    work = "the study on power.csv"
    if not file.exists():
        return Skipped(work, f"{file} is absent. Name its folder with --data.")
    with unpacked(RELEASE) as released:
        if released is None:
            return Skipped(work, f"it needs a git clone whose history includes {RELEASE}.")
        ours, after = run_study(ROOT, file)
        theirs, before = run_study(released, file)
    assert after["median"].loc[before.index].between(before["min"], before["max"]).all()
    return Row(work, f"release {RELEASE}", ours, theirs, faster_by=1.5)


def gaussian_process(file: Path) -> Row | Skipped:
    work = "fit the estimator to four fifths of concrete.csv"
    if not file.exists():
        return Skipped(work, f"{file} is absent. Name its folder with --data.")
    table = np.random.default_rng(0).permutation(pd.read_csv(file).to_numpy())
    held_out, train = np.split(table, [len(table) // 5])
    kernel = ConstantKernel() * RBF() + WhiteKernel()  # one lengthscale, as the estimator has
    ours = ColdPosteriorRegressor(random_state=0)
    theirs = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    with warnings.catch_warnings(action="ignore"):
        row = race(
            work,
            lambda: ours.fit(train[:, :-1], train[:, -1]),
            "scikit-learn's Gaussian process, its kernel optimised",
            lambda: theirs.fit(train[:, :-1], train[:, -1]),
            rounds=3,
        )
    mine, other = (
        norm.logpdf(held_out[:, -1], *model.predict(held_out[:, :-1], return_std=True)).mean()
        for model in (ours, theirs)
    )
    note = (
        f"On concrete's other fifth, the estimator scores {mine:.2f} and the process {other:.2f}."
    )
    return replace(row, note=note)


def rows(data: Path) -> Iterator[Row | Skipped]:
    yield study(data / "power.csv")
    yield gaussian_process(data / "concrete.csv")
