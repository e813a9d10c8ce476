"""Time a step of the study, and store its result so that a stopped run resumes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

Result = TypeVar("Result")

FIRST_SEED = 100  # the package's defaults were chosen on lower seeds


def timed(step: Callable[[], Result]) -> tuple[Result, float]:
    """Return what `step` returns, and the CPU seconds that it took."""
    started = time.process_time()
    result = step()
    return result, time.process_time() - started


def saved(path: Path, step: Callable[[], Result]) -> Result:
    """Run `step` unless its result is already at `path`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        torch.save(step(), unfinished)
        unfinished.replace(path)
    return torch.load(path)


def trained_once(
    path: Path, model: torch.nn.Module, train: Callable[[], None]
) -> torch.nn.Module:
    """Return `model` for evaluation, with the weights that `train` gives it or gave it before."""

    def weights() -> dict[str, torch.Tensor]:
        train()
        return model.state_dict()

    model.load_state_dict(saved(path, weights))
    return model.eval()
