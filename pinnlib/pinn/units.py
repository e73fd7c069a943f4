"""Nondimensionalisation for `train`: units in which fields, terms and unknowns are of order one.

The network keeps its physical outputs. Instead, the optimiser measures the last layer's parameters
in units of each field's spread, and each residual is divided by the magnitude of its term.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.losses import Magnitudes
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import MLP, flatten
from pinnlib.pinn.problem.problem import Positive, Problem
from pinnlib.pinn.problem.validation import dummy_arguments
from pinnlib.pinn.solve.growth import Model
from pinnlib.pinn.solve.scaling import ResidualScaler, Scales
from pinnlib.pinn.solve.settings import DEFAULTS, SolverSettings
from pinnlib.pinn.solve.weighting import parameter_scales

OUTPUT_GAIN = 0.1  # a new network starts close to a constant at each field's level


class Units(NamedTuple):
    """First guesses of a problem's scales, which need no training."""

    level: Tensor  # of each field
    spread: Tensor  # of each field about its level
    unknowns: Tensor  # the scale of what is trained for each unknown
    magnitudes: Magnitudes
    are_order_one: bool  # whether the problem is nondimensional as it stands
    dtype: torch.dtype  # a precision that resolves the coordinates and the fields


def find_units(problem: Problem) -> Units:
    """The scales of a problem, from its terms evaluated for constant fields."""
    trials = (value for term in problem.terms for value in dummy_arguments(term, 2).values())
    dtype = torch.float32 if any(v.dtype == torch.float32 for v in trials) else torch.float64
    network = MLP(problem.ranges, (), len(problem.fields), problem.periodic).to(dtype)
    guesses = problem.encode({}).to(dtype)
    theta = torch.cat([flatten(network), guesses])
    scaler = ResidualScaler(problem, network, theta, 0, SolverSettings(thin_below=0))
    first, magnitudes = scaler.first_scales, {term: list[float]() for term in problem.terms}
    for term, magnitude in zip(scaler.terms, first.term_magnitude.tolist(), strict=True):
        magnitudes[term].append(magnitude)
    plain = torch.tensor([not isinstance(g, Positive) for g in problem.unknowns.values()]).bool()
    unknowns = guesses.abs().where(plain & (guesses != 0), first.unknown_scale)

    ends = np.array(list(problem.ranges.values()))
    lengths = ends[:, 1] - ends[:, 0]
    bands = [
        (lengths, 0.1, 20),
        (abs(ends).max(1) / lengths, 0, 100),
        (scaler.level.abs(), 0, 10),
        (scaler.spread, 0.02, 50),
        (unknowns, 1e-3, 100),
        (first.term_magnitude, 1e-3, 1e4),
    ]
    order_one = all(low <= size <= high for sizes, low, high in bands for size in sizes)
    precision = torch.float32 if order_one else dtype
    return Units(scaler.level, scaler.spread, unknowns, magnitudes, order_one, precision)


@torch.no_grad()
def scale_output(network: MLP, units: Units) -> None:
    """Give a new network's fields their level and spread."""
    weight, bias = network.layers[-1].parameters()
    weight.mul_(OUTPUT_GAIN * units.spread[:, None].to(weight))
    bias.add_(units.level.to(bias))


def parameter_units(fit: Fit, units: Units) -> Tensor:
    """The unit of each entry of theta."""
    theta = fit.theta()
    spread = units.spread.to(theta)
    scales = Scales(spread[:, None], theta[:0], units.unknowns.to(theta), spread)
    return parameter_scales(Model(fit.network, theta), scales, DEFAULTS)
