"""The study's networks, and the ways in which it trains them."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

Points = tuple[Tensor, Tensor]  # inputs and targets
Loss = Callable[[Tensor, Tensor], Tensor]

BATCH = 32
EPOCHS = 300
PATIENCE = 10  # epochs with no gain, before training stops early
DROPOUT = 0.1
CONVERGING_STEPS = 800
CONVERGING_RATE = 0.01


def two_layers(
    inputs: int, width: int, unit: type[nn.Module], outputs: int = 1
) -> nn.Module:
    """Return a plain network with two hidden layers."""
    return nn.Sequential(
        nn.Linear(inputs, width),
        unit(),
        nn.Linear(width, width),
        unit(),
        nn.Linear(width, outputs),
    )


def regularised(inputs: int, width: int, outputs: int) -> nn.Module:
    """Return a network with two hidden layers, each with layer norm and dropout."""
    layers = []
    for size in (inputs, width):
        layers += [
            nn.Linear(size, width),
            nn.LayerNorm(width),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
        ]
    return nn.Sequential(*layers, nn.Linear(width, outputs))


def _epochs(
    model: nn.Module, training: Points, loss: Loss, epochs: int
) -> Iterator[int]:
    """Train by AdamW with PyTorch's defaults, pausing with dropout off after each epoch."""
    x, y = training
    adam = torch.optim.AdamW(model.parameters(), fused=True)
    for epoch in range(epochs):
        model.train()
        for rows in torch.randperm(len(y)).split(BATCH):
            adam.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            adam.step()
        model.eval()
        yield epoch


def overtrain(
    model: nn.Module, training: Points, loss: Loss, epochs: int | None = None
) -> None:
    """Train for a fixed number of epochs, which is `EPOCHS` by default."""
    for _ in _epochs(model, training, loss, epochs or EPOCHS):
        pass


def stop_early(
    model: nn.Module, training: Points, loss: Loss, held_out: Points
) -> None:
    """Train until the held-out loss stops falling, and go back to its best epoch."""
    x, y = held_out
    lowest_loss = np.inf
    best_epoch = 0
    best_weights = {}
    for epoch in _epochs(model, training, loss, EPOCHS):
        held_out_loss = loss(model(x), y).item()
        if held_out_loss < lowest_loss:
            lowest_loss = held_out_loss
            best_epoch = epoch
            best_weights = deepcopy(model.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            break
    model.load_state_dict(best_weights)


def converge(
    model: nn.Module, training: Points, loss: Loss, decay: float
) -> None:
    """Minimise the loss, summed over the points, plus `decay`/2 times the squared weights."""
    x, y = training
    adam = torch.optim.Adam(
        model.parameters(),
        CONVERGING_RATE,
        weight_decay=decay / len(y),
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        adam, CONVERGING_STEPS
    )
    for _ in range(CONVERGING_STEPS):
        adam.zero_grad()
        loss(model(x), y).backward()
        adam.step()
        schedule.step()
