"""The local DeepONet, whose coefficients vary in space (chapter 19)."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.inputs import interpolate, nodes, resize
from pinnlib.operators.layers import CONVOLUTIONS
from pinnlib.operators.model import Defaults, Operator

CHANNELS = (16, 24, 32)  # on the finest level, on the second, and on all coarser ones
FULL_RESOLUTION = 512  # on a grid with more nodes, the coefficients have half its resolution


class LocalDeepONet(DeepONet):
    """``G(x)(xi) = shift + sum_j branch_j(x)(xi) trunk_j(xi)``, on the extent ``[-1, 1]^d``.

    ``convolutions`` is a U-Net, and ``dense`` acts on its features at each node. The result is a
    field of coefficients, which is interpolated at the query point.
    """

    kind, width, basis = "local", 64, 16
    defaults = Defaults(
        steps=4000,
        rate=1e-2,
        decay=0.2,
        optimiser="muon",
        candidates=("source", "full fine-tuning", "scratch"),
    )

    outputs = Operator.outputs  # it is not one product of matrices

    def build_convolutions(self) -> tuple[Any, int, int]:
        return UNet(self.grid, self.channels), CHANNELS[0], 2 * CHANNELS[0]

    def combine(self, branch: Tensor, trunk: Tensor, xi: Tensor) -> Tensor:
        coefficients = interpolate(branch.movedim(-1, 1), xi).mT  # (N, M, J)
        return ((coefficients[:, :, None] if self.components else coefficients) * trunk).sum(-1)

    def mark_boundary(self) -> None:
        """Give the U-Net two channels that are largest on the boundary, and fall off from it."""
        d, geometry = len(self.grid), self.convolutions.geometry
        geometry[d:] = 0
        if self.boundary is not None and self.boundary.shape[2] <= d:
            points = self.point_shift[:d] + self.point_scale[:d] * nodes(self.grid)
            factor = self.factor(points).view(self.grid)
            geometry[d:] = 2 * torch.stack([(-factor).exp() - 0.5, (-4 * factor).exp()])


class UNet(nn.Module):
    """From inputs, ``(N, channels, *grid)``, to features at each node, ``(N, *nodes, 16)``.

    The encoder halves the grid until no axis has more than four nodes. The decoder returns through
    the same levels, and adds the encoder's features on each: these are the skip connections.
    """

    geometry: Tensor

    def __init__(self, grid: tuple[int, ...], channels: int) -> None:
        super().__init__()
        d, convolution = len(grid), CONVOLUTIONS[len(grid) - 1]
        # Further input channels: the coordinates of the nodes, and two that mark the boundary.
        geometry = nn.functional.pad(nodes(grid), (0, 2)).T.unflatten(1, grid)
        self.register_buffer("geometry", geometry.float())
        strides = [2 if math.prod(grid) > FULL_RESOLUTION else 1]
        while max(grid) > 4 * math.prod(strides):
            strides.append(2)
        widths = [CHANNELS[min(level, 2)] for level in range(len(strides))]
        self.encoder = nn.ModuleList(
            nn.Sequential(convolution(old, new, 3, stride, 1), nn.GELU(), Residual(new, d))
            for (old, new), stride in zip(
                pairwise([channels + d + 2, *widths]), strides, strict=True
            )
        )
        self.coarsest = Residual(widths[-1], d)
        self.reduce = nn.ModuleList(convolution(a, b, 1) for a, b in pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(Residual(width, d) for width in widths[-2::-1])

    def forward(self, x: Tensor) -> Tensor:
        v, skips = torch.cat([x, self.geometry.expand(len(x), *self.geometry.shape)], 1), []
        v = v.movedim(1, -1).contiguous().movedim(-1, 1)  # this memory layout is faster
        for level in self.encoder:
            skips.append(v := level(v))
        v = self.coarsest(v)
        for reduce, block, skip in zip(self.reduce, self.decoder, skips[-2::-1], strict=True):
            v = block(skip + resize(reduce(v), skip.shape[2:]))
        return v.movedim(1, -1)


class Residual(nn.Module):
    """``v + GELU(convolution(v))``."""

    def __init__(self, channels: int, dimension: int) -> None:
        super().__init__()
        self.convolution = CONVOLUTIONS[dimension - 1](channels, channels, 3, padding=1)

    def forward(self, v: Tensor) -> Tensor:
        return v + nn.functional.gelu(self.convolution(v))
