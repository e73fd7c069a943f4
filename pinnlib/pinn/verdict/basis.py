"""Polynomials in which the error of a fit is expanded. They do not depend on its network."""

import math
from functools import cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from pinnlib.pinn.problem.domains import Columns, Points
from pinnlib.pinn.problem.names import MultiIndex
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.singular import Singularities, singular_jets
from pinnlib.pinn.problem.solids import stack
from pinnlib.pinn.problem.spectrum import find_frequencies, natural_frequencies

FUNCTIONS = 500  # for one field; n fields have sqrt(n) times as many in all
MAX_DEGREE = 90


class Basis:
    """Products of Chebyshev polynomials up to a total degree; sines along periodic coordinates.

    `resonance` is the factor by which a free wave that is too short for them amplifies a residual.
    """

    def __init__(self, problem: Problem, corners: Singularities | None = None) -> None:
        self.problem, dimension = problem, len(problem.coordinates)
        most = FUNCTIONS / math.sqrt(len(problem.fields))
        degree = max(p for p in range(MAX_DEGREE + 1) if math.comb(p + dimension, p) <= most)
        # A free wave that the basis does not hold would hide a resonance.
        natural = natural_frequencies(problem, find_frequencies(problem))
        needed = max([0, *(w * np.ptp(problem.ranges[name]) / 2 for name, w in natural)])
        if dimension == 1 and not problem.periodic and degree < 1.1 * needed + 20 < 2 * most:
            degree = int(1.1 * needed + 20)
        self.resonance = max(1, needed) if needed > degree / 1.1 else 1
        given = [term.term.where for term in problem.terms if term.is_on_given_points]
        if count := sum(where.count for where in given if isinstance(where, Points)):
            degree = min(degree, max(12, count // 4 if dimension == 1 else 0))
        degrees: list[tuple[int, ...]] = [()]
        for _ in range(dimension):
            degrees = [(*p, n) for p in degrees for n in range(degree + 1 - sum(p))]
        self.corners = corners or []  # their singular features come last, and count as not smooth
        degrees += [degrees[-1] for corner in self.corners for _ in corner["exponents"]]
        self.degree, self.degrees = degree, torch.tensor(degrees)

    def __len__(self) -> int:
        return len(self.degrees)

    def at(self, columns: Columns, rows: list[MultiIndex]) -> dict[MultiIndex, Tensor]:
        """These derivatives of all basis functions, each of shape (points, functions)."""

        @cache
        def factor(axis: int, order: int) -> Tensor:
            name = self.problem.coordinates[axis]
            return torch.tensor(self._along(name, columns[name], order))[:, self.degrees[:, axis]]

        axes = range(len(self.problem.coordinates))
        found: dict = {row: math.prod(factor(a, row.count(a)) for a in axes) for row in rows}
        points = torch.tensor(stack(columns, self.problem.coordinates))
        for j, jet in enumerate(singular_jets(self.corners, points, tuple(found)), start=1):
            for values, column in zip(found.values(), jet, strict=True):
                values[:, -j] = column
        return found

    def frequency(self, row: MultiIndex) -> float:
        """The size of this derivative of a unit wave that is just too short for the basis."""
        lengths = np.ptp(list(self.problem.ranges.values()), axis=1)
        return math.prod(2 * self.degree / lengths[axis] for axis in row)

    def _along(self, name: str, x: np.ndarray, order: int) -> np.ndarray:
        (low, high), n = self.problem.ranges[name], np.arange(self.degree + 1)
        if name in self.problem.periodic:
            k = (n + 1) // 2 * 2 * np.pi / (high - low)
            return k**order * np.cos(k * (x[:, None] - low) + (order - n % 2) * np.pi / 2)
        coefficients = chebyshev.chebder(np.eye(len(n)), order, 2 / (high - low))
        z = (2 * x - low - high) / (high - low)
        return chebyshev.chebvander(z, len(coefficients) - 1) @ coefficients
