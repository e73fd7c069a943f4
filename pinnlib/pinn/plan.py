"""The settings of a run of `train`: their defaults, their checks, and how they are resumed."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pinnlib.checks import check_count, check_positive
from pinnlib.monitor import Callback
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.problem.spectrum import Fourier
from pinnlib.pinn.units import Units, find_units

Rate = float | Callable[[int], float] | None
CAUSALITY = 4  # at first, a residual at the last time is weighted by exp(-4)


@dataclass(frozen=True)
class Plan:
    """Adam runs up to step `last`, and L-BFGS from there to step `end`."""

    units: Units
    last: int
    end: int
    points: Counts = None
    sets: int = 1
    rate: Rate = None
    betas: tuple[float, float] = (0.9, 0.999)
    lbfgs_rate: float = 1.0
    scale: bool = False
    warm_up: int = 0
    callback: Callback | None = None
    record: int = 100
    check: bool = True
    fourier: Fourier = False

    def __post_init__(self) -> None:
        check_count("sets", self.sets)
        check_count("warm_up", self.warm_up, least=0)
        check_count("record", self.record)
        if not (self.rate is None or callable(self.rate)):
            check_positive("rate", self.rate)
        check_positive("lbfgs_rate", self.lbfgs_rate)
        if np.shape(self.betas) != (2,) or not all(0 <= beta < 1 for beta in self.betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {self.betas!r}")

    @classmethod
    def make(
        cls,
        problem: Problem,
        start: Fit | None,
        steps: int | None,
        lbfgs: int | None,
        safeguards: bool,
        **given: Any,
    ) -> "Plan":
        """The given settings; for those that are None, the settings of `start` or the defaults.

        `safeguards` turns on three defaults that are not part of the papers' methods.
        """
        if not isinstance(problem, Problem):
            raise ValueError(f"problem must be a Problem, not {type(problem).__name__}")
        if start is not None and not isinstance(start, Fit):
            raise ValueError(f"start must be a Fit, not {type(start).__name__}")
        saved = start.state.get("adam", {}) if start else {}
        settings = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        settings |= {name: value for name, value in given.items() if value is not None}
        if saved and settings["rate"] == "function":
            raise ValueError("start was trained with a function as its rate: pass rate= again")
        step = saved.get("step", 0)
        if steps is not None:
            check_count("steps", steps, least=0)
            settings["last"] = settings["end"] = step + int(steps)
        elif not saved:
            raise ValueError("steps must be given, as in train(problem, steps=5000)")
        if lbfgs is not None:
            check_count("lbfgs", lbfgs, least=0)
            settings["end"] = max(step, settings["last"]) + int(lbfgs)
        settings["points"] = problem.counts(settings.get("points"))
        units = find_units(problem)
        if safeguards:
            safe = {"scale": True, "warm_up": settings["last"] // 4, "betas": (0.99, 0.99)}
            settings = safe | settings
        settings.setdefault("scale", not units.are_order_one)
        return cls(units, **settings)

    def rate_at(self, step: int) -> float:
        """Adam's learning rate at this step."""
        if callable(self.rate):
            return self.rate(step)
        return self.rate or (1e-3 if step < 0.8 * self.last else 1e-4)

    def causality_at(self, step: int) -> float:
        """The decay rate of the causal weights, which falls to zero in eight stages."""
        return CAUSALITY * max(0, 8 - 8 * step // self.warm_up) / 8 if self.warm_up else 0

    def saved(self) -> dict[str, Any]:
        """The settings as a checkpoint holds them. These keys are part of the file format."""
        return {
            "last": self.last,
            "end": self.end,
            "points": self.points,
            "sets": int(self.sets),
            "rate": "function" if callable(self.rate) else self.rate and float(self.rate),
            "betas": tuple(map(float, self.betas)),
            "lbfgs_rate": float(self.lbfgs_rate),
            "scale": bool(self.scale),
            "warm_up": int(self.warm_up),
        }
