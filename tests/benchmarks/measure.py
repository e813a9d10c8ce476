"""A benchmark's row, and the ways to measure one."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our cost beside another. A row has one of the two goals, or none."""

    work: str
    beside: str
    ours: float
    theirs: float
    unit: str = "s"
    at_most: float | None = None  # ours / theirs
    faster_by: float | None = None  # theirs / ours, at least
    note: str = ""  # anything else that was measured

    @property
    def met(self) -> bool | None:
        if self.faster_by is not None:
            return bool(self.theirs >= self.faster_by * self.ours)
        return None if self.at_most is None else bool(self.ours <= self.at_most * self.theirs)


@dataclass(frozen=True)
class Skipped:
    """A row that needs something that is absent."""

    work: str
    reason: str


def cpu_seconds(call: Callable) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def race(
    work: str,
    ours: Callable,
    beside: str,
    theirs: Callable,
    *,
    rounds: int = 5,
    clock: Callable[[Callable], float] = cpu_seconds,
    **goal,
) -> Row:
    """Run the two in turn, and keep the round whose ratio of CPU times is the median.

    A busy machine slows both halves of a round alike, and the median drops the rounds where it
    did not. The count of rounds is fixed beforehand, so a goal gets no second try.
    """
    pairs = [(clock(ours), clock(theirs)) for _ in range(rounds)]
    return Row(work, beside, *median_pair(pairs), **goal)


def median_pair(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """Return the pair of costs whose ratio is the median."""
    by_ratio = sorted(pairs, key=lambda pair: pair[0] / pair[1])
    return by_ratio[len(pairs) // 2]


def peak_bytes(call: Callable) -> int:
    """Return the most memory that Python and NumPy held during the call, beyond what they had."""
    tracemalloc.start()
    call()
    added = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return added


def peak(work: str, call: Callable, beside: str, size: int, **goal) -> Row:
    """Set the memory that a call adds beside `size` bytes."""
    return Row(work, beside, peak_bytes(call) / 1e6, size / 1e6, "MB", **goal)
