"""The loop that every way of training an operator uses, with its batches and checkpoints."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from pinnlib.balancing.base import Balancer
from pinnlib.checks import check_count, check_positive
from pinnlib.monitor import Callback, Status, record, recoverable, report_not_finite
from pinnlib.operators.hybrid import Hybrid
from pinnlib.operators.model import Operator
from pinnlib.operators.muon import Muon
from pinnlib.operators.validation import Validation
from pinnlib.progress import progress

Rows = Tensor | slice
Loss = Callable[[], tuple[Tensor, dict[str, Any]]]  # of the next batch, with numbers to record
ALL = slice(None)
OPTIMISERS = {"adam": torch.optim.Adam, "muon": Muon}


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
    optimiser: str = "adam"
    decay: float = 0.0
    label_share: float = 1.0  # multiplies the weight that the balancer gives the labels
    held_out: int = 0  # the number of validation samples

    def __post_init__(self) -> None:
        for name, least in ("steps", 0), ("batch", 1), ("seed", 0), ("record", 1):
            check_count(name, getattr(self, name), least)
        if self.rate is not None:
            check_positive("rate", self.rate)
        if self.decay != 0:
            check_positive("decay", self.decay)
        if self.optimiser not in OPTIMISERS:
            raise ValueError(f"optimiser must be one of {list(OPTIMISERS)}, not {self.optimiser!r}")

    def saved(self) -> dict[str, Any]:
        """The settings as plain Python values, because a NumPy number cannot be saved."""
        return asdict(self, dict_factory=lambda pairs: {name: _plain(v) for name, v in pairs})


class Run:
    """What changes from step to step: the model, its optimiser, the batches and loss weights."""

    def __init__(
        self, model: Operator, settings: Settings, balancer: Balancer | None = None
    ) -> None:
        self.model, self.settings, self.balancer = model, settings, copy.deepcopy(balancer)
        self.free = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimiser = OPTIMISERS[settings.optimiser](
            self.free,
            betas=(0.9, 0.99),
            weight_decay=float(settings.decay),
            decoupled_weight_decay=True,
            fused=not any(parameter.is_complex() for parameter in self.free),
        )
        self.validation: Validation | None = None
        self.lambda_2 = float(settings.hybrid.weight) if settings.hybrid else 0.0
        # Unlabelled inputs have their own generator, so that they do not change the other batches.
        seed = int(settings.seed)
        seeds = [seed] if model.method == "scratch" else [2 * seed, 2 * seed + 1]
        self.generators = [torch.Generator().manual_seed(each) for each in seeds]
        if saved := model.checkpoint:
            model.load_state_dict(saved.get("tensors", {}), strict=False)
            self.optimiser.load_state_dict(copy.deepcopy(saved["adam"]))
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
    def minimise(self, loss: Loss, callback: Callback | None = None) -> Operator:
        """Run the optimiser on the parameters that are not frozen, and return the model."""
        model, steps, rate = self.model, self.settings.steps, self.settings.rate or 0.0
        first, model.status = model.checkpoint.get("step", 0), Status.RUNNING
        latest = last_finite = self._snapshot(first)
        with recoverable(lambda: self._end(latest, Status.INTERRUPTED)):
            model.train()
            for step in progress(range(first, steps), "Training", steps - first):
                # The rate rises during the first twentieth of the run, then falls linearly to 0.
                rate_now = rate * min(20 * (step + 1), steps - step) / steps
                self.optimiser.param_groups[0]["lr"] = rate_now
                total, numbers = loss()
                if total.isfinite():
                    last_finite = latest
                    total.backward()
                    self.optimiser.step()
                    self.optimiser.zero_grad()
                    if self.validation:
                        self.validation.update(step + 1)
                        numbers["loss_validation"] = self.validation.latest
                    if step % self.settings.record and step < steps - 1:
                        continue
                    latest = self._snapshot(step + 1)
                if not (total + sum(p.detach().sum() for p in self.free)).isfinite():
                    report_not_finite(model, "the loss", step, last_finite["step"])
                    return self._end(last_finite, Status.NOT_FINITE)
                with torch.no_grad():
                    row = {"step": step + 1} | {name: float(v) for name, v in numbers.items()}
                if record(model.eval(), row, callback):
                    return self._end(latest, Status.STOPPED)
                model.train()
        self._end(latest, Status.STEP_LIMIT).checkpoint = {}
        return model

    def _snapshot(self, step: int) -> dict[str, Any]:
        """Give the model a new checkpoint, and return it."""
        adam = self.optimiser.state_dict()  # copy.deepcopy of it would cost as much as a step
        moments = {i: {n: v.clone() for n, v in own.items()} for i, own in adam["state"].items()}
        self.model.checkpoint = {
            "step": step,
            "settings": self.settings.saved(),
            "tensors": self.model.tensors(),
            "adam": {"state": moments, "param_groups": [adam["param_groups"][0] | {"lr": 0.0}]},
            "generators": [generator.get_state() for generator in self.generators],
            "lambda_2": self.lambda_2,
            "balancer": self.balancer and copy.deepcopy(self.balancer.state_dict()),
            "validation": self.validation and self.validation.saved(),
        }
        return self.model.checkpoint

    def _end(self, checkpoint: dict[str, Any], status: Status) -> Operator:
        """Put the model back to a checkpoint, with the best parameters that it holds."""
        model, validation = self.model.eval(), checkpoint["validation"]
        best = validation and status is not Status.NOT_FINITE and validation["best"]
        self.optimiser.zero_grad()
        model.load_state_dict(best or checkpoint["tensors"])
        model.records = [row for row in model.records if row["step"] <= checkpoint["step"]]
        model.checkpoint, model.status = checkpoint, status
        return model


def resume(start: Any, steps: int | None, rate: float | None) -> tuple[Operator, Settings]:
    """A copy of an unfinished model, and its settings, with any further steps or new rate."""
    if not isinstance(start, Operator) or not start.checkpoint:
        raise ValueError(
            "start must be an operator whose training did not finish. To train a finished model "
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
