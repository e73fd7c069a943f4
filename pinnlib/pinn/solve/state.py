"""What a run of `solve` holds, and how that is stored in ``fit.state["solve"]``."""

import copy
import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.network import MLP, flatten
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.solve.growth import Model, parameter_count
from pinnlib.pinn.solve.policy import History
from pinnlib.pinn.solve.scaling import ResidualScaler
from pinnlib.pinn.solve.settings import DEFAULTS, SolverSettings


class Run(NamedTuple):
    """What stays fixed during a run."""

    problem: Problem
    scaler: ResidualScaler
    settings: SolverSettings
    seed: int
    points: dict[str, int] | None  # the user's number of points for each loss
    automatic_network: bool  # whether `solve` chose the network, and so may widen or replace it


class Objective(NamedTuple):
    """The weighted least-squares problem of one round."""

    residuals: Residuals  # on the round's collocation points
    weights: Tensor  # of each residual
    parameter_scales: Tensor  # the unit in which each parameter is damped


@dataclass(frozen=True)
class State:
    """What changes during a run. Each step makes a new state, and leaves the old one whole."""

    model: Model
    best: Model
    history: History
    step: int = 0
    damping: float = 0.0  # zero before a network's first step
    objective: Objective | None = None
    leverage: Tensor | None = None  # of each residual, in the last step


def options(run: Run) -> dict[str, Any]:
    """The arguments of `solve` that a resumed run keeps."""
    changed = {name: v for name, v in vars(run.settings).items() if v != getattr(DEFAULTS, name)}
    return {"seed": run.seed, "points": run.points, "settings": changed}


def to_checkpoint(run: Run, state: State, fit_errors: Tensor) -> dict[str, Any]:
    """A run as tensors and plain values. These keys belong to the file format.

    `fit_errors` are the absolute errors of the fit that holds this checkpoint. They show, on
    resuming, whether the problem is still the same.
    """
    history, objective = state.history, state.objective
    drawn = objective.residuals.drawn if objective else []
    return options(run) | {
        "schema": 2,
        "automatic_network": run.automatic_network,
        "fit_errors": fit_errors,
        "step": state.step,
        "theta": state.model.theta,
        "best_theta": state.best.theta,
        "damping": state.damping,
        "errors": history.errors,
        "data_weight": history.data_weight,
        "last_change": history.last_change,
        "starts": history.starts,
        "collocation_points": [{n: torch.tensor(c) for n, c in each.items()} for each in drawn],
        "residual_weights": objective.weights if objective else None,
        "parameter_scales": objective.parameter_scales if objective else None,
        "leverage": state.leverage,
    }


def from_checkpoint(saved: dict[str, Any], problem: Problem, first: State) -> State:
    """The state that was saved. `first` is a new run's state, on the network of the saved fit."""
    like = first.model
    saved = {name: v.to(like.theta) if isinstance(v, Tensor) else v for name, v in saved.items()}
    history = replace(
        first.history,
        errors=saved["errors"],
        data_weight=saved["data_weight"],
        last_change=saved["last_change"],
        starts=saved["starts"],
    )
    drawn = [{n: c.numpy() for n, c in each.items()} for each in saved["collocation_points"]]
    model, best = (with_theta(like, saved[name], problem) for name in ("theta", "best_theta"))
    residuals = Residuals(problem, model.network, drawn)
    objective = Objective(residuals, saved["residual_weights"], saved["parameter_scales"])
    step, damping, leverage = saved["step"], saved["damping"], saved["leverage"]
    return State(model, best, history, step, damping, objective if drawn else None, leverage)


def with_theta(like: Model, theta: Tensor, problem: Problem) -> Model:
    """The model of this theta: the network of `like`, at the width that theta's length implies."""
    network, size = like.network, len(theta) - len(problem.unknowns)
    if size == len(flatten(network)):
        return Model(copy.deepcopy(network), theta)
    assert isinstance(network, MLP)
    candidates = ((width,) * len(network.widths) for width in itertools.count(1))
    widths = next(each for each in candidates if parameter_count(network, each) >= size)
    return Model(network.resized(widths).to(theta), theta)


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint in the present schema. That of release 0.2.0 has no number, and other keys."""
    if not saved or "schema" in saved:
        return saved
    renamed = {
        "shown": "fit_errors",
        "best": "best_theta",
        "trust": "data_weight",
        "changed": "last_change",
        "drawn": "collocation_points",
        "weights": "residual_weights",
        "units": "parameter_scales",
    }
    new = {renamed.get(name, name): value for name, value in saved.items() if name != "width"}
    return new | {"schema": 2, "automatic_network": saved["width"] > 0, "settings": {}}
