"""The Adam loop that every way of training a DeepONet uses, with its batches and checkpoints."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from pinnlib.balancing.base import Balancer
from pinnlib.checks import check_count, check_positive
from pinnlib.monitor import Callback, Status, record, recoverable, report_not_finite
from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.hybrid import Hybrid
from pinnlib.progress import progress

Rows = Tensor | slice
Loss = Callable[[], tuple[Tensor, dict[str, Any]]]  # of the next batch, with numbers to record
ALL = slice(None)


@dataclass(frozen=True)
class Settings:
    """The arguments that define a run. A checkpoint stores them."""

    steps: int
    rate: float | None
    batch: int
    seed: int
    record: int
    frozen: tuple[str, ...] = ()
    hybrid: Hybrid | None = None
    physics: bool = False

    def __post_init__(self) -> None:
        for name, least in ("steps", 0), ("batch", 1), ("seed", 0), ("record", 1):
            check_count(name, getattr(self, name), least)
        if self.rate is not None:
            check_positive("rate", self.rate)

    def saved(self) -> dict[str, Any]:
        """The settings as plain Python values, because a NumPy number cannot be saved."""
        return asdict(self, dict_factory=lambda pairs: {name: _plain(v) for name, v in pairs})


class Run:
    """What changes from step to step: the model, Adam, the random batches and the loss weights."""

    def __init__(
        self, model: DeepONet, settings: Settings, balancer: Balancer | None = None
    ) -> None:
        self.model, self.settings, self.balancer = model, settings, copy.deepcopy(balancer)
        self.free = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.adam = torch.optim.Adam(self.free, betas=(0.9, 0.99), fused=True)
        self.lambda_2 = float(settings.hybrid.weight) if settings.hybrid else 0.0
        # Unlabelled inputs have their own generator, so that they do not change the other batches.
        seed = int(settings.seed)
        seeds = [seed] if model.method == "scratch" else [2 * seed, 2 * seed + 1]
        self.generators = [torch.Generator().manual_seed(each) for each in seeds]
        if saved := model.checkpoint:
            self.adam.load_state_dict(saved["adam"])
            self.lambda_2 = saved["lambda_2"]
            for generator, state in zip(self.generators, saved["generators"], strict=True):
                generator.set_state(state)
            if self.balancer:
                self.balancer.load_state_dict(saved["balancer"])

    def draw(self, total: int, count: int, unlabelled: bool = False) -> Rows:
        """Pick ``count`` rows at random, or all of them if there are no more than that."""
        if total <= count:
            return ALL
        if total > 100 * count:  # repeats are rare, and a shuffle would cost more than the step
            return torch.randint(total, (count,), generator=self.generators[unlabelled])
        return torch.randperm(total, generator=self.generators[unlabelled])[:count]

    @torch.enable_grad()
    def minimise(self, loss: Loss, callback: Callback | None = None) -> DeepONet:
        """Run Adam on the parameters that are not frozen, and return the model."""
        model, steps, rate = self.model, self.settings.steps, self.settings.rate or 0.0
        first, model.status = model.checkpoint.get("step", 0), Status.RUNNING
        latest = last_finite = self._snapshot(first)
        with recoverable(lambda: self._roll_back(*latest, Status.INTERRUPTED)):
            for step in progress(range(first, steps), "Training", steps - first):
                # The rate rises during the first twentieth of the run, then falls linearly to 0.
                self.adam.param_groups[0]["lr"] = rate * min(20 * (step + 1), steps - step) / steps
                total, numbers = loss()
                if total.isfinite():
                    last_finite = latest
                    total.backward()
                    self.adam.step()
                    self.adam.zero_grad()
                    if step % self.settings.record and step < steps - 1:
                        continue
                    latest = self._snapshot(step + 1)
                if not (total.isfinite() and latest[0].isfinite().all()):
                    report_not_finite(model, "the loss", step, last_finite[1]["step"])
                    return self._roll_back(*last_finite, Status.NOT_FINITE)
                with torch.no_grad():
                    row = {"step": step + 1} | {name: float(v) for name, v in numbers.items()}
                if record(model, row, callback):
                    return self._roll_back(*latest, Status.STOPPED)
        model.checkpoint, model.status = {}, Status.STEP_LIMIT
        return model

    def _snapshot(self, step: int) -> tuple[Tensor, dict[str, Any]]:
        """A copy of the trained parameters, and the model's new checkpoint."""
        adam = self.adam.state_dict()  # copy.deepcopy of it would cost as much as a step
        moments = {i: {n: v.clone() for n, v in own.items()} for i, own in adam["state"].items()}
        self.model.checkpoint = {
            "step": step,
            "settings": self.settings.saved(),
            "adam": {"state": moments, "param_groups": [adam["param_groups"][0] | {"lr": 0.0}]},
            "generators": [generator.get_state() for generator in self.generators],
            "lambda_2": self.lambda_2,
            "balancer": self.balancer and copy.deepcopy(self.balancer.state_dict()),
        }
        return torch.nn.utils.parameters_to_vector(self.free).detach(), self.model.checkpoint

    def _roll_back(self, theta: Tensor, checkpoint: dict[str, Any], status: Status) -> DeepONet:
        self.adam.zero_grad()
        for new, old in zip(self.free, theta.split([p.numel() for p in self.free]), strict=True):
            new.data.copy_(old.view_as(new))
        model = self.model
        model.records = [row for row in model.records if row["step"] <= checkpoint["step"]]
        model.checkpoint, model.status = checkpoint, status
        return model


def resume(start: Any, steps: int | None, rate: float | None) -> tuple[DeepONet, Settings]:
    """A copy of an unfinished model, and its settings, with any further steps or new rate."""
    if not isinstance(start, DeepONet) or not start.checkpoint:
        raise ValueError(
            "start must be a DeepONet whose training did not finish. To train a finished model "
            "further, call transfer(model, data, method='full fine-tuning')"
        )
    saved = start.checkpoint["settings"]
    if steps is not None:
        check_count("steps", steps, 0)
        steps += start.checkpoint["step"]
    changes = {name: v for name, v in {"steps": steps, "rate": rate}.items() if v is not None}
    hybrid = saved["hybrid"] and Hybrid(**saved["hybrid"])
    return copy.deepcopy(start), Settings(**saved | changes | {"hybrid": hybrid})


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
