"""The layers of a DeepONet, and their initialisation."""

import math

import torch
from torch import Tensor, nn

FREQUENCY = 4.0  # the standard deviation of the initial frequencies of the trunk's sines
CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d


class Sine(nn.Module):
    """The trunk's first activation, with which it can represent fine detail early in training."""

    def forward(self, values: Tensor) -> Tensor:
        return values.sin()


def convolutions(grid: tuple[int, ...], channels: int) -> tuple[nn.Sequential, int]:
    """Layers that halve the grid until 16 cells or fewer are left, and their number of outputs."""
    convolution = CONVOLUTIONS[len(grid) - 1]
    layers: list[nn.Module] = []
    while not layers or math.prod(grid) > 16:
        more = 32 if layers else 16
        layers += [convolution(channels, more, kernel_size=3, stride=2, padding=1), nn.GELU()]
        channels, grid = more, tuple((n + 1) // 2 for n in grid)
    return nn.Sequential(*layers, nn.Flatten()), channels * math.prod(grid)


def initialise(network: nn.Module, before_sine: nn.Module, seed: int) -> None:
    """Draw the parameters of each layer with variance 1 / (its number of inputs)."""
    generator = torch.Generator().manual_seed(int(seed))
    for layer in network.modules():
        if isinstance(layer, (nn.Linear, *CONVOLUTIONS)):
            spread = FREQUENCY if layer is before_sine else 1 / math.sqrt(layer.weight[0].numel())
            nn.init.normal_(layer.weight, 0, spread, generator)
            nn.init.normal_(layer.get_parameter("bias"), 0, spread / 2, generator)
