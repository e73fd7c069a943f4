"""The weight of each residual, and the unit in which each parameter is damped."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.derivatives import supports_taylor_mode
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.penalty import PENALTY
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.solve.growth import Model
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.settings import SolverSettings
from pinnlib.pinn.solve.smoothing import penalty_weight
from pinnlib.pinn.solve.state import Run, State


def residual_weights(run: Run, state: State, drawn: Sequence[Columns], scales: Scales) -> Tensor:
    """Each residual's weight: one over the magnitude of its term, with three changes.

    Early times count for more than late ones, the corners of a box for less than the rest, and
    the conditions for more at first than later. All three fade as the errors fall.
    """
    settings, scaler, error = run.settings, run.scaler, state.history.worst_typical
    causal_rate = faded(settings.causal_rate, error / settings.causal_fade_below)
    condition_weight = faded(settings.condition_weight, error / settings.condition_fade_below)
    if scaler.corners:  # a boundary residual there is an error in the load, which bending amplifies
        condition_weight = settings.condition_weight[1]
    times = scaler.by_block(normalised_time(run.problem, drawn))
    tapers = corner_weights(run, state, drawn)
    weights = []
    for i, term in enumerate(scaler.terms):
        weight = state.history.weights[i]
        if term.loss != "residual" and not term.observed:
            weight = weight * condition_weight
        if term.loss == PENALTY:
            weight = weight * penalty_weight(run, state, scales, term)
        weight = weight * (tapers[i] * torch.exp(-causal_rate * times[i]))
        weight = weight / scales.term_magnitude[i] if settings.scale_residuals else weight
        weights.append(weight / math.sqrt(len(weight)))
    return torch.cat(weights)


def faded(limits: tuple[float, float], error: float) -> float:
    """The upper limit for an error above 1. Below that, it falls to the lower limit as a root."""
    low, high = limits
    return max(low, high * math.sqrt(min(error, 1)))


def corner_weights(run: Run, state: State, drawn: Sequence[Columns]) -> list[Tensor]:
    """Each block's taper towards the corners. It is deep only while some residual is large."""
    singular, worst = run.settings.singular_above, state.history.worst_residual
    return run.scaler.tapers(drawn, run.settings.corner_weight * singular / max(singular, worst))


def normalised_time(problem: Problem, drawn: Sequence[Columns]) -> list[np.ndarray]:
    """From 0 to 1 along time: a coordinate with a condition at its start, but none at its end.

    With an inflow condition, a space coordinate is of that kind too. Time is then the one called
    `t` or `time`, or else their mean. With observations, no time is later: the result is zero.
    """
    one_sided = []
    for name, ends in problem.ranges.items():
        start, end = (any(np.mean(c[name] == at) > 0.1 for c in drawn) for at in ends)
        in_space = any(name in getattr(term.term.where, "space", ()) for term in problem.terms)
        if start and not end and name not in problem.periodic and not in_space:
            one_sided.append(name)
    names = [name for name in one_sided if name in ("t", "time")] or one_sided
    times = []
    for term, columns in zip(problem.terms, drawn, strict=True):
        time = np.zeros(len(columns[problem.coordinates[0]]))
        for name in [] if any(term.observed for term in problem.terms) else names:
            time += np.interp(columns[name], problem.ranges[name], (0, 1 / len(names)))
        times.append(time[:: term.term.group])
    return times


def parameter_scales(model: Model, scales: Scales, settings: SolverSettings) -> Tensor:
    """One for a hidden parameter, its field's spread in the last layer, and an unknown's scale."""
    units = torch.ones_like(model.theta)
    if settings.scale_parameters:
        first_unknown = len(units) - len(scales.unknown_scale)
        units[first_unknown:] = scales.unknown_scale
        if supports_taylor_mode(model.network):
            weight, bias = model.network.unflatten(units[None, :first_unknown])[-1]
            weight[:], bias[:] = scales.derivatives[:, :1], scales.level_scale
    return units
