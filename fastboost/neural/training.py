"""One training run, and when copies of its network are to be kept."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

SCHEDULES = "cyclic", "cosine", "constant"


class Plan(NamedTuple):
    rates: np.ndarray  # (n_epochs, n_batches): each step's learning rate
    kept: list[int]  # the numbers of epochs after which a snapshot is taken


def plan_run(schedule: str, rate: float, n_epochs: int, n_snapshots: int, n_batches: int) -> Plan:
    """Cycles end with an epoch, and differ in length by one at most."""
    n_cycles = n_snapshots if schedule == "cyclic" else 1
    edges = np.arange(n_cycles + 1) * n_epochs // n_cycles
    progress = np.concatenate([np.arange(n_steps) / n_steps for n_steps in np.diff(edges) * n_batches])
    shape = np.ones_like(progress) if schedule == "constant" else (1 + np.cos(math.pi * progress)) / 2
    kept = edges[1:].tolist() if schedule == "cyclic" else list(range(n_epochs + 1)[-n_snapshots:])
    return Plan(rate * shape.reshape(n_epochs, n_batches), kept)


def train(
    module: nn.Module,
    optimizer: Any,
    loss_of: Callable[[np.ndarray], Tensor],
    n_rows: int,
    plan: Plan,
) -> Iterator[float]:
    """Yields each epoch's mean loss at its end. `loss_of` takes a batch's row numbers."""
    multiples = [group["lr"] / plan.rates[0, 0] for group in optimizer.param_groups]
    module.train()

    def evaluate(rows: np.ndarray) -> Any:
        module.zero_grad()
        with torch.enable_grad():
            (loss := loss_of(rows)).backward()
        return loss.detach()

    for epoch, rates in enumerate(plan.rates, 1):
        total: Any = 0.0
        # Even batches: batch normalisation would refuse a last one of a single row.
        batches = np.array_split(torch.randperm(n_rows, device="cpu").numpy(), len(rates))
        for rows, rate in zip(batches, rates, strict=True):
            for group, multiple in zip(optimizer.param_groups, multiples, strict=True):
                group["lr"] = float(multiple * rate)
            total += optimizer.step(functools.partial(evaluate, rows)) * len(rows)
        if not math.isfinite(mean := float(total) / n_rows):
            raise ValueError(f"The loss was {mean} in epoch {epoch}. Lower learning_rate, or scale the data.")
        yield mean


def tabular_network(n_inputs: int, n_outputs: int) -> nn.Module:
    hidden = nn.Linear(n_inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, n_outputs))
