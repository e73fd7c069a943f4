"""One run of `train` apart from its loop: its points, its history, and how it ends."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib import monitor
from pinnlib.balancing.adapters import computes_own_total, loss_weights, updated
from pinnlib.balancing.pointwise import NTKWeighting, SelfAdaptive
from pinnlib.monitor import Status
from pinnlib.pinn.engine.kernel import kernel_traces
from pinnlib.pinn.engine.losses import Losses, Weigh
from pinnlib.pinn.engine.residuals import POINT_WEIGHT
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import trainable
from pinnlib.pinn.optimisers import State
from pinnlib.pinn.plan import Plan
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.solve.weighting import normalised_time
from pinnlib.pinn.units import parameter_units


class Run:
    """A fit that is being trained. `state` is current, and `fit` follows it at each record."""

    def __init__(self, fit: Fit, state: State, plan: Plan, seed: int) -> None:
        assert fit.problem is not None
        self.problem, self.fit, self.plan, self.seed = fit.problem, fit, plan, seed
        self.state = self.previous = state
        self.active, self.weights = True, self._weights()
        self.units = parameter_units(fit, plan.units) if plan.scale else state.theta**0
        self.magnitudes = plan.units.magnitudes if plan.scale else None

    def draw(self, index: int, causality: float = 0) -> list[Columns]:
        """The points of one set. Residuals of equations weigh ``exp(-causality * time)``."""
        problem = self.problem
        drawn = problem.draw(self.plan.points, np.random.default_rng([self.seed, 0, index]))
        for i, time in enumerate(normalised_time(problem, drawn) if causality else ()):
            if problem.terms[i].loss == "residual" and problem.terms[i].term.group == 1:
                weights = np.exp(-causality * time)
                drawn[i][POINT_WEIGHT] = weights / np.sqrt(np.mean(weights**2))
        return drawn

    @cached_property
    def losses(self) -> Losses:
        """This run's losses on the points of all its sets together."""
        sets = zip(*map(self.draw, range(self.plan.sets)), strict=True)
        drawn = [{name: np.hstack([c[name] for c in each]) for name in each[0]} for each in sets]
        return Losses(self.problem, [self.fit.network], [drawn], self.magnitudes)

    def total(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted total of `losses`, and its gradient with respect to ``theta / units``."""
        losses, gradients = self.losses(theta[None], self.weights[None], point_weights([self]))
        return self.weights @ losses[0], gradients[0, 0] * self.units

    def is_due(self, step: int) -> bool:
        """Whether the balancer is called at this step."""
        return self.state.balancer.is_due(step) or computes_own_total(self.state.balancer)

    def balance(self, losses: Tensor, gradients: Tensor) -> None:
        """Update the loss weights, unless the run was resumed just after this update."""
        if not self.state.balanced:
            named = dict(zip(self.problem.losses, zip(losses, gradients, strict=True), strict=True))
            balancer = updated(self.state.balancer, named, trainable(self.fit.network))
            if isinstance(balancer, NTKWeighting):
                balancer.observe_traces(self.kernel_traces(balancer.points))
            self.state = self.state._replace(balancer=balancer, balanced=True)
            self.weights = self._weights()

    def kernel_traces(self, points: int) -> dict[str, float]:
        """The trace of each loss's neural tangent kernel, from this many points of each term."""
        rng, problem = np.random.default_rng([self.seed, 2]), self.problem
        drawn = [part.term.draw(points, rng) for part in problem.terms]
        theta, network = self.state.theta, self.fit.network
        return kernel_traces(problem, network, drawn, theta, self.units, self.magnitudes)

    def advance(self, state: State) -> None:
        self.previous, self.state = self.state, state

    def can_continue(self, losses: Tensor, gradients: Tensor) -> bool:
        """Whether the run is still active. NaN or infinity ends it, at its last finite state."""
        if self.active and not (losses.sum() + gradients.sum()).isfinite():
            each, slopes = self.losses(self.state.theta[None])
            finite = (each[0] + slopes[0].sum(1)).isfinite().tolist()
            names = [repr(n) for n, ok in zip(self.problem.losses, finite, strict=True) if not ok]
            cause = f"the loss {' and '.join(names) or 'in total'}, or its gradient,"
            failed, self.state = self.state, self.previous
            message = monitor.report_not_finite(self.fit, cause, failed.step, self.state.step)
            self.finish(Status.NOT_FINITE, message)
        return self.active

    def record(self, losses: Tensor) -> bool:
        """Add a row to the history, and call the callback. Return whether that ended the run."""
        self.update_fit()
        balancer = self.state.balancer
        weights = balancer.weights
        if balancer.residual_weight != 1:
            weights["residual"] = balancer.residual_weight
        groups = {"loss": dict(zip(self.problem.losses, losses.tolist(), strict=True))}
        columns: dict[str, Any] = {}
        for label, group in (groups | {"weight": weights} | balancer.last).items():
            is_group = isinstance(group, dict)
            columns |= {f"{label}_{n}": v for n, v in group.items()} if is_group else {label: group}
        if monitor.record(
            self.fit, self.fit.history_row(self.state.step, columns), self.plan.callback
        ):
            self.finish(Status.STOPPED)
        return not self.active

    def record_if_finite(self) -> bool:
        """Evaluate the losses and record them. Return whether the run can continue."""
        theta, weigh = self.state.theta[None], point_weights([self])
        losses, gradients = self.losses(theta, self.weights[None], weigh)
        return self.can_continue(losses, gradients) and not self.record(losses[0])

    def update_fit(self) -> None:
        """Make the fit a checkpoint of the current state. The keys are part of the file format."""
        fit, state = self.fit, self.state
        fit.set_theta(state.theta)
        fit.balancer = state.balancer
        fit.state["adam"] = self.plan.saved() | {
            "seed": self.seed,
            "step": state.step,
            "m": state.m.cpu(),
            "v": state.v.cpu(),
            "balanced": state.balanced,
            "memory": state.memory,
        }

    def finish(self, status: Status, message: str = "") -> None:
        self.update_fit()
        message = message or f"{status.value} at step {self.state.step} of {self.plan.end}"
        self.fit.status, self.fit.stop_reason, self.active = status, message, False

    def _weights(self) -> Tensor:
        weights = loss_weights(self.state.balancer)
        return self.state.theta.new_tensor([weights[name] for name in self.problem.losses])


def point_weights(runs: Sequence[Run], ascend: bool = False) -> Weigh | None:
    """The weights of runs with self-adaptive weights, after this step's update if `ascend`."""
    own: list[tuple[SelfAdaptive, bool] | None] = []
    for run in runs:
        balancer, due = run.state.balancer, ascend and run.active and not run.state.balanced
        if isinstance(balancer, SelfAdaptive) and due:
            balancer = copy.deepcopy(balancer)
            run.state = run.state._replace(balancer=balancer, balanced=True)
        own.append((balancer, due) if isinstance(balancer, SelfAdaptive) else None)

    def weigh(batch: slice, loss: str, block: str, residuals: Tensor) -> Tensor:
        pairs = zip(own[batch], residuals, strict=True)
        return torch.stack([o[0].weigh(loss, block, r, o[1]) if o else r**0 for o, r in pairs])

    return weigh if any(own) else None
