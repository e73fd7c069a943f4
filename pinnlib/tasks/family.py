"""A task is two families: each is a distribution of inputs, with the solver of an equation."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib.checks import check_count, check_memory
from pinnlib.operators.data import OperatorData
from pinnlib.operators.inputs import as_tensor


class Family(ABC):
    """A distribution of inputs, and the equation that turns each into an output.

    Attributes:
        name: what it is, in words. Families with different names draw independent inputs.
        grid: the shape of one input, whose axes run evenly from 0 to 1, in the order x, y.
        points: ``(M, d)``, where the outputs are given.
        triangles: ``(T, 3)``, rows of ``points`` that tile the domain, for plots.
        boundary: ``(S, 2, 2)``, the ends of the segments on which outputs are zero, or None.
        extent: the coordinates of the grid's first and last nodes along each axis, or None if the
            inputs and the outputs are on different domains.

    >>> from pinnlib import tasks
    >>> tasks.get("TL1").target.sample(5, seed=0)
    OperatorData(inputs (5, 32, 32), points (625, 2), outputs (5, 625))
    """

    name: str
    grid: tuple[int, ...]
    points: np.ndarray
    triangles: np.ndarray
    boundary: np.ndarray | None = None
    extent: tuple[tuple[float, float], ...] | None = None
    _frozen = False

    def inputs(self, n: int, seed: int = 0) -> Tensor:
        """The inputs of ``sample(n, seed)``, with nothing solved.

        Another ``n``, seed or family gives independent inputs, so a test set never repeats a
        training set of another size. For nested sets, slice one sample.
        """
        check_count("n", n)
        check_count("seed", seed, least=0)
        stream = [zlib.crc32(self.name.encode()), n, seed]
        return torch.from_numpy(self._draw(n, stream)).float()

    def solve(self, inputs: Any) -> OperatorData:
        """Label a batch of inputs by solving the equation. Only float32 inputs give float32."""
        inputs = as_tensor(inputs, "inputs")
        self._check(inputs)
        self._check_count(len(inputs))
        outputs = torch.from_numpy(self._solve(inputs.double().numpy())).to(inputs)
        points = torch.tensor(self.points).to(inputs)
        return OperatorData(inputs, points, outputs, self.boundary, extent=self.extent)

    def sample(self, n: int, seed: int = 0) -> OperatorData:
        """Draw ``n`` inputs and label them."""
        self._check_count(n)
        return self.solve(self.inputs(n, seed))

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen:
            raise AttributeError(
                f"cannot set {name}: {self.name} is shared by all users of tasks.get. Make a "
                f"{type(self).__name__} of your own"
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        setattr(self, name, None)  # refused if the family is read-only
        super().__delattr__(name)

    def _freeze(self) -> None:
        """Make the attributes, and the arrays among them, read-only."""
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self)["_frozen"] = True

    def _check_count(self, n: int) -> None:
        check_count("n", n)
        check_memory(2 * int(n) * self.points.size, f"solving for {n:,} inputs", "take fewer")

    def _check(self, inputs: Tensor) -> None:
        if inputs.shape[1:] != self.grid or len(inputs) == 0:
            raise ValueError(
                f"inputs have shape {tuple(inputs.shape)}, but {self.name} takes a batch of "
                f"shape (N, {', '.join(map(str, self.grid))}), with N at least 1"
            )

    @abstractmethod
    def _draw(self, n: int, seed: list[int]) -> np.ndarray: ...

    @abstractmethod
    def _solve(self, inputs: np.ndarray) -> np.ndarray: ...

    def __repr__(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True)
class Task:
    """A source, where labels are plentiful, a target, where they are few, and what differs.

    >>> from pinnlib import tasks
    >>> tasks.get("TL1")
    Task(source=<Darcy flow in a square>, target=<Darcy flow in a triangle>, change='shape')
    """

    source: Family
    target: Family
    change: str


def gaussian_field(
    n: int, grid: Sequence[int], length: float | Sequence[float], seed: int | Sequence[int] = 0
) -> np.ndarray:
    """Draw ``n`` fields of mean 0 and variance 1, as an array of shape ``(n, *grid)``.

    Each axis of the grid runs evenly from 0 to 1, both ends included. Values a distance ``d``
    apart have covariance ``exp(-d^2 / (2 length^2))``. Each axis may have its own length.

    >>> from pinnlib.tasks import gaussian_field
    >>> gaussian_field(5, (32, 32), length=0.25).shape
    (5, 32, 32)
    """
    if np.shape(length) not in ((), (len(grid),)) or not np.all(np.greater(length, 0)):
        raise ValueError(f"length must be positive, one in all or one an axis; got {length!r}")
    numbers = 3 * int(n) * math.prod(map(int, grid)) + 4 * int(max(grid)) ** 2
    check_memory(numbers, f"drawing {n:,} fields on the grid {tuple(grid)}", "take fewer")
    field = np.random.default_rng(seed).standard_normal((n, *grid))
    # The covariance is a product over the axes, so the noise is smoothed one axis at a time.
    for size, scale in zip(grid, np.broadcast_to(length, len(grid)), strict=True):
        x = np.linspace(0, 1, size)
        variances, modes = np.linalg.eigh(np.exp(-((x[:, None] - x) ** 2) / (2 * scale**2)))
        # The symmetric root is the same whichever signs a machine gives the modes.
        root = modes * np.sqrt(variances.clip(0)) @ modes.T
        field = np.tensordot(field, root, axes=(1, 0))
    return field
