"""Validation during training: which samples are held out, and which parameters are kept."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from pinnlib.operators.model import Operator

FEWEST, MOST = 20, 64  # by default: the samples needed to hold any out, and the most held out
VALIDATIONS = 50  # in a run
HORIZON = 15  # the running average covers about the last 1 / HORIZON of the steps so far


def held_out_count(share: float | None, samples: int) -> int:
    """How many of the samples to hold out for validation."""
    if share is None:
        return min(samples // 10, MOST) if samples >= FEWEST else 0
    if not isinstance(share, Real) or not 0 <= share < 1 or (share and samples == 1):
        raise ValueError(
            f"validation must be a share of the {samples} samples, from 0 to below 1, that leaves "
            f"some for training, not {share!r}"
        )
    return min(max(round(share * samples), 1), samples - 1) if share else 0


class Validation:
    """Keeps the parameters with the smallest ``loss()``, which is that of the held-out samples.

    The candidates are running averages of the parameters, and those of the last step. While the
    learning rate is high, the parameters of a single step are too noisy to be the best.
    """

    def __init__(self, model: Operator, loss: Callable[[], Tensor], steps: int) -> None:
        self.model, self.loss, self.steps = model, loss, steps
        self.free = {name: p for name, p in model.named_parameters() if p.requires_grad}
        saved = model.checkpoint.get("validation") or {"average": self.free}
        self.average = {n: saved["average"][n].detach().to(p).clone() for n, p in self.free.items()}
        self.best: dict[str, Tensor] = saved.get("best", {})
        self.lowest, self.latest = saved.get("lowest", math.inf), saved.get("latest", math.nan)

    @torch.no_grad()
    def update(self, step: int) -> None:
        """After this many steps, update the average, and validate it if that is due."""
        weight = 1.0 if step == self.steps else min(HORIZON / step, 1.0)
        for name, parameter in self.free.items():
            self.average[name].lerp_(parameter, weight)
        if (step - 1) % max(self.steps // VALIDATIONS, 10) and step < self.steps:
            return
        current = self.model.tensors()
        self.model.load_state_dict(self.average, strict=False)
        self.model.eval()
        self.latest = self.loss().item()
        if self.latest < self.lowest:
            self.lowest, self.best = self.latest, self.model.tensors()
        self.model.train().load_state_dict(current)

    def saved(self) -> dict[str, Any]:
        """The state, for a checkpoint."""
        average = {name: values.clone() for name, values in self.average.items()}
        return {"average": average, "best": self.best, "lowest": self.lowest, "latest": self.latest}
