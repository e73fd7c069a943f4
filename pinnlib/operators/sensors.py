"""Finding which sensors of an unnamed input share a unit, and measuring the inputs by group."""

import math
from typing import Any

import torch
from torch import Tensor, nn

CHUNK = 256  # inputs taken at once outside training, which bounds the memory


def centred(inputs: Tensor) -> Tensor:
    """The inputs minus their mean over the samples. It is exactly 0 at a constant sensor."""
    differences = inputs - inputs[0]
    return differences - differences.mean(0)


def find_groups(inputs: Tensor) -> Tensor:
    """A number for each sensor, equal for the sensors of one function or parameter."""
    inputs = inputs[:: len(inputs) // 500 + 1]  # a few hundred samples are enough
    groups = torch.zeros(inputs.shape[1:], dtype=torch.long)
    for axis, size in enumerate(groups.shape):
        lines = inputs.movedim(axis + 1, -1).reshape(len(inputs), -1, size)
        along_axis = torch.cat([torch.zeros(1, dtype=torch.long), _jumps(lines).cumsum(0)])
        groups = (size * groups.movedim(axis, -1) + along_axis).movedim(-1, axis)
    return groups.unique(return_inverse=True)[1]


def group_rms(values: Tensor, groups: Tensor) -> Tensor:
    """The root mean square of each sample over each group of sensors: ``(N, groups)``."""
    counts = groups.flatten().bincount()
    sums = values.new_zeros(len(values), len(counts))
    return (sums.index_add(1, groups.flatten(), values.flatten(1).square()) / counts).sqrt()


def groups_of(model: Any) -> Tensor:
    """A number for each channel and node of a model's grid, equal where they share a scale."""
    shape = (model.channels, *model.grid)
    if model.named:
        return torch.arange(model.channels).repeat_interleave(math.prod(model.grid)).view(shape)
    return model.input_scale.cpu().expand(shape).unique(return_inverse=True)[1]


def measure(model: Any, on_grid: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's size in raw units, and its distance from the model's mean in scaled units."""
    groups, chunks = groups_of(model), on_grid.split(CHUNK)
    sizes = [group_rms(chunk.double(), groups) for chunk in chunks]
    distances = [group_rms(model.standardise(chunk).cpu().double(), groups) for chunk in chunks]
    return torch.cat(sizes), torch.cat(distances)


def _jumps(lines: Tensor) -> Tensor:
    """For ``(N, lines, n)`` values, whether a new function starts after each of ``n - 1`` sensors.

    A jump is a difference between neighbours that is large compared with their variation from
    sample to sample, or a sudden loss of rank correlation between neighbours. Two features of a
    single function look like jumps, and are excluded.
    """
    deviations = centred(lines).flatten(0, 1)
    variation = deviations.square().mean(0).sqrt()
    difference = lines.diff().square().mean((0, 1)).sqrt()
    jump = difference >= 3 * torch.minimum(variation[:-1], variation[1:])

    ranks = centred(lines.argsort(dim=0, stable=True).argsort(dim=0).double())
    correlation = (ranks[..., :-1] * ranks[..., 1:]).mean((0, 1)) / ranks.square().mean()
    adjacent = nn.functional.pad(correlation, (1, 1))
    jump |= (correlation.abs() < 0.3) & (torch.maximum(adjacent[:-2], adjacent[2:]) > 0.95)
    correlated = correlation > 0.7

    # In the tails of a localised function, a few samples hold all the variation.
    heavy_tailed = (deviations / variation).pow(4).mean(0) > min(5, len(lines) / 4)
    mostly_zero = (lines == 0).double().mean((0, 1)) > 0.5
    in_tail = correlated | (mostly_zero[:-1] & mostly_zero[1:])
    jump &= ~(in_tail & heavy_tailed[:-1] & heavy_tailed[1:])

    # Towards a zero of a smooth function, the variation was already falling one sensor earlier.
    growth = (variation[1:] / variation[:-1]).log10()
    steady = correlated & (growth.abs() > 0.1) & (growth.abs() < 1.5)
    continues = correlated | (growth.abs() > 6)  # a zero may hold rounding errors alone
    jump[1:] &= ~((steady & (growth < 0))[:-1] & (continues & (growth < 0))[1:])
    jump[:-1] &= ~((steady & (growth > 0))[1:] & (continues & (growth > 0))[:-1])
    return jump
