"""The DeepONet: a convolutional branch network for the input, and a trunk network for the point."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.operators import checks
from pinnlib.operators.data import as_points
from pinnlib.operators.layers import Sine, convolutions, initialise
from pinnlib.operators.model import Defaults, Operator
from pinnlib.operators.sensors import CHUNK

GENERAL_LAYERS = ("convolutions", "trunk_hidden")  # the parts that the article freezes


class DeepONet(Operator):
    """``G(x)(xi) = shift + sum_j branch_j(x) trunk_j(xi)``, in the data's own units.

    ``train_operator`` builds and trains one. The branch is ``convolutions`` then ``dense``, and
    the trunk is ``trunk_hidden`` then ``trunk_last``. These four see only scaled numbers. It has
    the methods of ``Operator``, such as ``predict``, ``error`` and ``save``.

    Args:
        grid: the shape of one input. Inputs on another grid are interpolated onto this one.
        dimension: how many coordinates a point has.
        components: ``()`` for outputs of shape ``(N, M)``, or ``(C,)`` for ``(N, M, C)``.
        width: of the hidden layers.
        basis: ``J``, the number of basis functions.
        channels: the number of named inputs.

    >>> import torch
    >>> import pinnlib as pl
    >>> model = pl.DeepONet(grid=(16, 16), dimension=2)
    >>> model.predict(torch.zeros(3, 16, 16), [[0.5, 0.5], [0.1, 0.2]]).shape
    (3, 2)
    """

    kind, width, basis = "deeponet", 128, 64
    defaults = Defaults(
        steps=8000,
        rate=5e-3,
        batch=32,
        transfer_steps=500,
        transfer_batch=50,
        label_share=1.0,
        frozen=GENERAL_LAYERS,
        candidates=("source", "fine-tuning", "full fine-tuning", "scratch"),
    )

    def __init__(
        self,
        grid: tuple[int, ...],
        dimension: int,
        components: tuple[int, ...] = (),
        width: int = width,
        basis: int = basis,
        seed: int = 0,
        channels: int = 1,
    ) -> None:
        checks.check_network(width, basis, math.prod(components))
        super().__init__(grid, dimension, components, channels)
        self.width, self.basis = int(width), int(basis)
        with torch.random.fork_rng(devices=[]):  # leave the caller's random state unchanged
            self.convolutions, features, hidden = self.build_convolutions()
            self.dense = nn.Sequential(
                nn.Linear(features, hidden), nn.GELU(), nn.Linear(hidden, basis)
            )
            self.trunk_hidden = nn.Sequential(
                nn.Linear(dimension, width), Sine(), nn.Linear(width, width), nn.GELU()
            )
            self.trunk_last = nn.Linear(width, math.prod(components) * basis)
        for part in self.children():
            part.float()
        initialise(self, before_sine=self.trunk_hidden[0], seed=seed)

    def build_convolutions(self) -> tuple[Any, int, int]:
        # The layers, their number of outputs, and the width of the dense layer that follows.
        return *convolutions(self.grid, self.channels), self.width

    def scaled(self, x: Tensor, xi: Tensor, factor: Tensor) -> Tensor:
        trunk = self.basis_functions(self.trunk_hidden(xi), factor)
        return self.combine(self.dense(self.convolutions(x)), trunk, xi)

    def combine(self, branch: Tensor, trunk: Tensor, xi: Tensor) -> Tensor:
        if xi.ndim == 3:  # each sample has its own points
            return torch.einsum("nj,nm...j->nm...", branch, trunk)
        return torch.inner(branch, trunk)

    def outputs(self, on_grid: Tensor, points: Any) -> Tensor:
        if as_points(points).ndim == 3:
            return super().outputs(on_grid, points)
        return self.output_shift + torch.inner(self._branch(on_grid).double(), self.trunk(points))

    def branch(self, inputs: Any) -> Tensor:
        """The coefficients of each input: ``(N, J)``, or ``(N, *nodes, J)`` for a local branch."""
        return self._branch(self.on_grid(inputs))

    def _branch(self, on_grid: Tensor) -> Tensor:
        chunks = map(self.standardise, on_grid.split(CHUNK))
        return torch.cat([self.dense(self.convolutions(chunk)) for chunk in chunks])

    def trunk(self, points: Any) -> Tensor:
        """The basis functions at each point, in the outputs' units: ``(M, J)`` or ``(M, C, J)``."""
        hidden = self.trunk_hidden(self.scale_points(points))
        scaled = self.basis_functions(hidden, self.factor(points))
        return scaled.double() * self.output_scale[..., None]

    def basis_functions(self, hidden: Tensor, factor: Tensor) -> Tensor:
        """The scaled basis functions, from the trunk's hidden values and the boundary factor."""
        last = self.trunk_last(hidden) * (factor[..., None] / math.sqrt(self.basis))
        return last.unflatten(-1, (*self.components, self.basis))

    shapes = basis_functions  # its name in release 0.2
