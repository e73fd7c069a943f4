"""The network of a fit that was found by time marching."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Piecewise(nn.Module):
    """One network for each window of time. `joins` holds the times between the windows."""

    def __init__(self, pieces: Sequence[nn.Module], axis: int, joins: Sequence[float]) -> None:
        super().__init__()
        self.pieces, self.axis, self.joins = nn.ModuleList(pieces), axis, tuple(joins)
        self.periodic = pieces[0].periodic

    def forward(self, points: Tensor) -> Tensor:
        times = points[:, self.axis].detach().contiguous()
        window = torch.bucketize(times, times.new_tensor(self.joins))
        values = [self.pieces[k](points[window == k]) for k in window.unique().tolist() or [0]]
        return torch.cat(values)[window.argsort(stable=True).argsort()]
