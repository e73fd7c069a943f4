"""Integral conditions, and the quadrature rules by which they are evaluated."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from pinnlib.checks import as_numbers
from pinnlib.pinn.problem.domains import Box, Columns, Points, Shape, _difference
from pinnlib.pinn.problem.terms import QUADRATURE_WEIGHT, Term

MAX_INTEGRALS = 32  # values of the remaining coordinates in one draw


class Integral(Term):
    """The condition that the integral of a function over a domain `equals` a number.

    The function is written as for a `Term`. `over` names the coordinates of integration, by default
    all; the condition then holds at each value of the others. `points` is the number of quadrature
    nodes. The verdict uses other nodes, so its estimate includes the error of the quadrature.

    >>> import pinnlib as pl
    >>> well = pl.Box(x=(0, 1))
    >>> walls, norm = pl.Term(well.faces(), lambda u: u), pl.Integral(well, lambda u: u**2, 1)
    >>> equation = pl.Term(well, lambda u, u_xx, E: u_xx + E * u)
    >>> problem = pl.Problem(equation, {"walls": walls, "norm": norm}, unknowns={"E": 35})
    >>> round(pl.solve(problem, tolerance=1e-5).unknowns["E"], 2)  # (2 pi)^2
    39.48
    """

    def __init__(
        self,
        where: Box,
        function: Callable[..., Any],
        equals: float = 0,
        *,
        over: Sequence[str] = (),
        points: int | None = None,
    ) -> None:
        super().__init__(where, function, points)
        if isinstance(where, Points):
            raise ValueError("Points do not tell the size of a domain, which an Integral needs")
        if as_numbers("equals", equals).ndim:
            raise ValueError(f"equals must be one number, not {equals!r}")
        over = (over,) if isinstance(over, str) else tuple(over or where.ranges)
        if not set(over) <= set(where.ranges):
            raise ValueError(f"over names {over}, but the domain has {tuple(where.ranges)}")
        self.others = [name for name in where.ranges if name not in over]
        self.rules = [quadrature(where, self.others, points, seed) for seed in (0, 1)]
        self.group = self.nodes = len(self.rules[0][QUADRATURE_WEIGHT])
        self.integrand, self.equals = Term(where, function), float(equals)
        self.function, self.points = self._residuals, None
        self.arguments += (QUADRATURE_WEIGHT,)

    def draw(self, count: int, rng: np.random.Generator, rule: int = 0) -> Columns:
        """The nodes of one integral, at each of up to `count` values of the other coordinates."""
        varies = any(np.ptp(self.where.extent(name)) for name in self.others)
        count = min(count, MAX_INTEGRALS) if varies else 1
        drawn = self.where.draw(count, rng)
        columns = {name: np.tile(column, count) for name, column in self.rules[rule].items()}
        return columns | {name: drawn[name][:count].repeat(self.nodes) for name in self.others}

    def _residuals(self, **values: Tensor) -> tuple[Tensor, ...]:
        weights = values.pop(QUADRATURE_WEIGHT)
        returned = self.integrand.function(**values)
        each = returned if isinstance(returned, tuple | list) else (returned,)
        return tuple((weights * f).view(-1, self.nodes).sum(1) - self.equals for f in each)


def quadrature(where: Box, others: Sequence[str], count: int | None, seed: int) -> Columns:
    """Nodes and weights: Gauss-Legendre rules; Sobol points on a shape or above four dimensions.

    A seed other than 0 gives another rule of the same size and about the same accuracy.
    """
    from scipy.special import roots_legendre

    rules, rng = [], np.random.default_rng(seed)
    differ = any(part[name] != where.extent(name) for part in where.parts for name in others)
    if differ or set(others) & set(getattr(where, "space", ())):
        raise ValueError(f"the domain changes along {others}: integrate over those too")
    if isinstance(where, Shape):
        rule = where.draw(count or 4096, rng)
        size = where.measure / math.prod(np.ptp(where.extent(name)) or 1 for name in others)
        count = len(rule[where.names[0]])
        return rule | {QUADRATURE_WEIGHT: np.full(count, size / count)}
    for index, (part, normal) in enumerate(zip(where.parts, where.normals, strict=True)):
        free = [name for name, (low, high) in part.items() if low < high and name not in others]
        pieces = [part]
        for earlier in where.parts[:index]:  # an overlap counts once
            pieces = [rest for piece in pieces for rest in _difference(piece, earlier)]
        wanted = count or {1: 128, 2: 1024}.get(len(free), 4096)
        each = math.ceil(wanted ** (1 / max(1, len(free))) - 1e-9)
        s, w = roots_legendre(each if 0 < len(free) < 5 else 1)
        s, w = s + seed * (1 - s**2) / 16, w * (1 - seed * s / 8)
        grid = np.indices([len(s)] * len(free)).reshape(len(free), len(s) ** len(free))
        for piece in pieces:
            size = grid.shape[1] if len(free) < 5 else wanted
            rule = where._with([(piece, normal)]).draw(size, rng)
            rule = {name: np.resize(rule[name], size) for name in where.names}
            if len(free) < 5:
                nodes = zip(free, s[grid], strict=True)
                rule |= {name: np.interp(z, (-1, 1), piece[name]) for name, z in nodes}
            weights = np.resize(w[grid].prod(0), size)
            measure = math.prod(np.ptp(piece[name]) for name in free)
            rules.append(rule | {QUADRATURE_WEIGHT: measure * weights / weights.sum()})
    return {name: np.hstack([rule[name] for rule in rules]) for name in rules[0]}
