"""The main calls, compared with the same calls in the last release."""

import json
from collections.abc import Iterator
from pathlib import Path

from .measure import Row, Skipped, median_pair
from .versions import ROOT, python, unpacked

RELEASE = "e2fbabc"
ROWS, ROUNDS = 4_000, 5
AT_MOST = 1.25  # this leaves room for a noisy machine


def seconds(tree: Path, n: int) -> dict[str, float]:
    return json.loads(python(tree, Path(__file__).with_name("main_calls.py"), n))


def rows(n: int = ROWS, rounds: int = ROUNDS) -> Iterator[Row | Skipped]:
    with unpacked(RELEASE) as released:
        if released is None:
            reason = f"it needs a git clone whose history includes {RELEASE}."
            yield Skipped("the main calls, compared with the last release", reason)
            return
        runs = [(seconds(ROOT, n), seconds(released, n)) for _ in range(rounds)]
    for work in runs[0][0]:
        pairs = [(ours[work], theirs[work]) for ours, theirs in runs]
        yield Row(work, f"release {RELEASE}", *median_pair(pairs), at_most=AT_MOST)
