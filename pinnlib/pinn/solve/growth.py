"""The network that `solve` starts from."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.network import MLP, flatten
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.solve.scaling import ResidualScaler
from pinnlib.pinn.solve.settings import SolverSettings


class Model(NamedTuple):
    """An architecture, and the values of its parameters followed by those of the unknowns."""

    network: nn.Module
    theta: Tensor


def first_widths(problem: Problem, settings: SolverSettings) -> tuple[int, ...]:
    """The hidden widths with which `solve` starts."""
    coordinates = min(len(problem.coordinates), 4)  # a wider start would leave no room to grow
    width = settings.width_per_coordinate * (coordinates + 1) + len(problem.fields)
    return (width,) * settings.depth


def next_widths(network: nn.Module, settings: SolverSettings) -> tuple[int, ...]:
    """The hidden widths after one more widening."""
    assert isinstance(network, MLP)
    return tuple(round(settings.growth * width) for width in network.widths)


def parameter_count(like: nn.Module, widths: Sequence[int]) -> int:
    """The number of parameters of a network like this one, with these hidden widths."""
    assert isinstance(like, MLP)
    layers = [like.shapes[0][0], *widths, like.fields]
    return sum((int(inputs) + 1) * int(outputs) for inputs, outputs in itertools.pairwise(layers))


def linear_layers(network: MLP) -> list[nn.Linear]:
    """The network's layers, from the first to the last."""
    return [layer for layer in network.layers if isinstance(layer, nn.Linear)]


@torch.no_grad()
def initialise(like: MLP, widths: Sequence[int], seed: int, settings: SolverSettings) -> MLP:
    """A network whose first layer's units are spread over the domain, and whose output is small."""
    network = like.resized(widths, seed).double()
    first, *_, last = linear_layers(network)
    # Xavier's weights shrink as a layer widens; the square root undoes that.
    first.weight *= settings.input_gain * math.sqrt((len(first.bias) + like.plain_inputs) / 13)
    offsets = settings.bias_spread * np.random.default_rng(seed).standard_normal(len(first.bias))
    first.bias.add_(torch.tensor(offsets) * first.weight.norm(dim=1))
    last.weight *= settings.output_gain
    return network.to(linear_layers(like)[0].weight)


@torch.no_grad()
def new_model(like: nn.Module, widths: Sequence[int], scaler: ResidualScaler, seed: int) -> Model:
    """A new network whose fields have their guessed level and spread, and the guessed unknowns."""
    assert isinstance(like, MLP)
    network = initialise(like, widths, seed, scaler.settings)
    *hidden, last = linear_layers(network)
    # High derivatives magnify small oscillations, and the first steps would only remove those.
    while roughness(network, scaler) > scaler.settings.max_roughness:
        for layer in hidden:
            layer.weight.mul_(0.9)
            layer.bias.mul_(0.9)
    last.weight.mul_(scaler.spread[:, None])
    last.bias.add_(scaler.level)
    parameters = flatten(network)
    return Model(network, torch.cat([parameters, scaler.problem.encode({}).to(parameters)]))


def roughness(network: MLP, scaler: ResidualScaler) -> float:
    """The largest ratio of a derivative's size to that of a half wave of unit amplitude."""
    jet = derivatives(network, scaler.interior, scaler.rows)
    return float((jet.abs().mean(-1) / scaler.smooth_derivatives(scaler.rows, thin=False)).max())
