"""neuraloperator's Fourier neural operator, as a ``network=`` of `pinnlib.train_operator`."""

import numpy as np
import torch
from matplotlib.tri import Triangulation
from neuralop.models import FNO
from torch import nn

from pinnlib.operators import boundary_factor, interpolate
from pinnlib.operators.inputs import nodes, resize


def geometry(family, n):
    """On an n by n grid: the mask of the domain, and the local branch's two boundary channels."""
    if family is None:
        return torch.zeros(0, n, n)
    points, boundary = (nodes((n, n)) + 1) / 2, torch.tensor(family.boundary)
    find = Triangulation(*family.points.T, family.triangles).get_trifinder()
    mask = torch.tensor(find(*np.array(points.T)) >= 0)
    size = boundary_factor(torch.tensor(family.points), boundary).square().mean().sqrt()
    factor = boundary_factor(points, boundary) / size
    return (
        torch.stack([mask, 2 * (-factor).exp() - 1, 2 * (-4 * factor).exp()]).view(3, n, n).float()
    )


class Peer(nn.Module):
    """An FNO on an n by n grid, whose output is interpolated at the query points."""

    def __init__(self, family, n, size, padding):
        super().__init__()
        self.n, (modes, channels, layers) = n, size
        self.register_buffer("geometry", geometry(family, n))
        inputs = 1 + len(self.geometry)
        self.fno = FNO((modes, modes), inputs, 1, channels, layers, domain_padding=padding or None)

    def forward(self, x, xi):
        x = resize(x, (self.n, self.n))
        x = torch.cat([x, self.geometry.expand(len(x), -1, -1, -1)], 1)
        return interpolate(self.fno(x), xi)[:, 0]
