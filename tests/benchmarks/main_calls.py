"""Time each main call once, and print the CPU seconds as JSON.

    python main_calls.py ROWS

It is a process of its own, so that PYTHONPATH can point to another version of coldpost.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import coldpost as cp

WIDTH = 200


def calls(n: int) -> dict[str, Callable]:
    """Name the calls. Labels and counts have n rows, and the quicker regressions have 20n."""
    rng = np.random.default_rng(0)
    many = rng.standard_normal((20 * n, WIDTH)) / np.sqrt(WIDTH)
    weights = rng.standard_normal((WIDTH, 10))
    y = many @ weights[:, 0] + rng.normal(0, 0.5, len(many))
    batches = [
        (rows, rows @ weights[:, 0], targets)
        for rows, targets in zip(np.split(many, 20), np.split(y, 20), strict=True)
    ]

    features = many[:n]
    outputs = features @ weights
    counts = rng.poisson(np.exp(outputs[:, 0]))
    two_classes = 2 * outputs[:, 0] > rng.logistic(size=n)

    narrow = many[:n, :20] * np.sqrt(WIDTH / 20)
    logits = 2 * narrow @ weights[:20]
    ten_classes = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    report = cp.diagnose_classifier(narrow[100:], ten_classes[100:], prior_variance=4)

    tall, size = f"{len(many):,} × {WIDTH}", f"{n:,} × {WIDTH}"
    return {
        f"fit, {tall}": lambda: cp.fit(many, y).exact.mean,
        f"diagnose, {tall}": partial(cp.diagnose, many, y),
        f"diagnose_classifier with two classes, {size}": partial(
            cp.diagnose_classifier, features, two_classes
        ),
        f"diagnose_classifier with ten classes, {n:,} × 20": partial(
            cp.diagnose_classifier, narrow, ten_classes
        ),
        f"diagnose_counts, {size}": partial(cp.diagnose_counts, features, counts),
        f"diagnose_network on given Jacobians, {tall}": partial(
            cp.diagnose_network, batches, mean=weights[:, 0]
        ),
        "validate with ten classes, 100 held-out rows": partial(
            report.validate, narrow[:100], ten_classes[:100]
        ),
    }


def measure(n: int) -> dict[str, float]:
    seconds = {}
    for name, call in calls(n).items():  # making the calls has loaded the modules that they need
        started = time.process_time()
        call()
        seconds[name] = time.process_time() - started
    return seconds


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
