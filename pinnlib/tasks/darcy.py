"""Darcy flow: ``-div(kappa grad h) = 1``, from ``log kappa`` to the head ``h``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib.operators.data import boundary_factor
from pinnlib.progress import progress
from pinnlib.tasks.elements import ElementFamily
from pinnlib.tasks.family import gaussian_field


class Darcy(ElementFamily):
    """Darcy flow on a scikit-fem mesh inside the unit square, with linear elements.

    The head is zero on the ``boundary`` segments, which may lie inside the mesh, as a notch does.
    There is no flux through any other edge. The logarithm of the conductivity ``kappa`` is a
    Gaussian field of variance 1 on ``grid``.

    >>> from skfem import MeshTri
    >>> from pinnlib.tasks import Darcy
    >>> strip = Darcy("a strip", MeshTri().refined(3), boundary=[[(0, 0), (0, 1)]], length=0.1)
    >>> strip.sample(2)
    OperatorData(inputs (2, 32, 32), points (81, 2), outputs (2, 81))
    """

    extent = ((0, 1), (0, 1))

    def __init__(
        self,
        name: str,
        mesh: Any,
        boundary: Any,
        *,
        mean: float = 0.0,
        length: float = 0.25,
        grid: tuple[int, int] = (32, 32),
    ) -> None:
        from skfem import Basis, ElementTriP1
        from skfem.models import laplace, unit_load

        self.name, self.grid, self.mean, self.length = name, grid, mean, length
        self.points, self.triangles, self.output_shape = mesh.p.T, mesh.t.T, (mesh.p.shape[1],)
        self.boundary = np.array(boundary, dtype=float)
        if np.abs(self.points - 0.5).max() > 0.5 + 1e-6:
            raise ValueError(
                f"the mesh of {name} leaves the unit square, where kappa is defined: scale it"
            )
        if self.boundary.shape[1:] != (2, 2):
            raise ValueError(
                f"the boundary of {name} must be segments: [[(x0, y0), (x1, y1)], ...]"
            )
        nodes, segments = torch.tensor(self.points), torch.tensor(self.boundary)
        on = torch.stack([boundary_factor(nodes, segment[None]) < 1e-6 for segment in segments])
        if (missed := on.sum(dim=1) < 2).any():
            raise ValueError(
                f"{name}: put the segment {segments[missed][0].tolist()} on mesh lines"
            )
        basis = Basis(mesh, ElementTriP1())
        super().__init__(laplace, basis, fixed=on.any(dim=0).numpy())
        self.load = unit_load.assemble(basis)
        self.centres = self.points[self.triangles].mean(axis=1)

    def _draw(self, n: int, seed: list[int]) -> np.ndarray:
        return self.mean + gaussian_field(n, self.grid, self.length, seed)

    def _coefficients_and_load(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        # Each triangle takes log kappa at its centre. grid_sample takes (y, x), from -1 to 1.
        centres = 2 * self._tensor("centres", inputs).flip(1)[None, None] - 1
        log_k = torch.nn.functional.grid_sample(inputs[None], centres, align_corners=True)
        return log_k[0, :, 0].T.contiguous().exp(), self._tensor("load", inputs)[:, None]

    def _solve(self, inputs: np.ndarray) -> np.ndarray:
        from scipy.linalg import solveh_banded

        if np.abs(inputs).max() > 50:
            raise ValueError(
                f"inputs reach {np.abs(inputs).max():.3g} in size: give log kappa, not kappa"
            )
        bands, f = self._bands(), self.load[self.free]
        conductivity = self._coefficients_and_load(torch.from_numpy(inputs))[0].T.numpy()
        head = np.zeros((len(inputs), len(self.points)))
        for i in progress(range(len(inputs)), self.name):
            matrix = (bands @ conductivity[i]).reshape(-1, len(f))
            head[i, self.free] = solveh_banded(matrix, f, lower=True)
        return head

    def _bands(self) -> Any:
        """The sparse matrix that takes ``kappa`` to the lower diagonals of ``B``."""
        from scipy.sparse import csc_array

        size = len(self.free)
        position = np.full(len(self.points), -1)
        position[self.free] = np.arange(size)
        triangle, a, b = np.indices(self.blocks.shape)
        i, j = position[self.unknowns[triangle, a]], position[self.unknowns[triangle, b]]
        keep = (i >= j) & (j >= 0)
        band = (i - j)[keep]
        where = band * size + j[keep], triangle[keep]
        return csc_array((self.blocks[keep], where), ((band.max() + 1) * size, len(self.blocks)))
