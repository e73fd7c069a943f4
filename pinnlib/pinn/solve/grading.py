"""Collocation points and weights around singular corners.

A network can form a point source at a corner, at a scale that uniform points do not resolve. In
elasticity, such a force can carry the whole load. So each decade of the distance r from a singular
corner gets equally many points, whose weights fall more slowly than that source's residuals grow.
"""

import numpy as np

from pinnlib.pinn.problem.domains import Box, Columns, Shape
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.singular import Singularities
from pinnlib.pinn.problem.solids import inside
from pinnlib.pinn.problem.terms import BoundTerm

NEAREST, FARTHEST = 1e-3, 0.1  # the range of r for these points, in units of the domain's size


def needs_box_taper(problem: Problem, corners: Singularities) -> bool:
    """Not in a steady problem with singular features, or in which a corner could carry a load."""
    conditions = [term for term in problem.terms if term.loss != "residual"]
    fluxes = any(row for term in conditions for _, row in term.derivatives.values())
    loaded = fluxes and (len(problem.fields) > 1 or isinstance(problem.terms[0].term.where, Shape))
    return bool({"t", "time"} & set(problem.coordinates)) or not (corners or loaded)


def singular_taper(
    problem: Problem, corners: Singularities, term: BoundTerm, columns: Columns, radius: float
) -> np.ndarray:
    """A factor for each residual, which offsets its growth as r^(a - order) for a = 0.7."""
    order = max((len(row) for _, row in term.derivatives.values()), default=0)
    r = abs(_offsets(problem, corners, columns))[:: term.term.group]
    applies = radius and term.term.group == 1
    return np.minimum(1, r / radius) ** max(0, order - 0.7) if applies else np.ones(len(r))


def draw_near_corners(
    problem: Problem, corners: Singularities, where: Box, count: int, rng: np.random.Generator
) -> Columns:
    """Up to `count` points of a box or a shape, with the logarithm of r uniform."""
    pool = where.draw(16 * count if where.is_solid else 64 * count, rng)
    z = _offsets(problem, corners, pool)
    weights = 1.0 * (abs(z) < FARTHEST)
    if where.is_solid:  # move each point along its line to the corner
        r = FARTHEST * (NEAREST / FARTHEST) ** rng.random(len(z))
        step = corners[0]["size"] * z * (r / abs(z) - 1)
        for axis, change in zip(corners[0]["axes"], (step.real, step.imag), strict=True):
            pool[problem.coordinates[axis]] += change
        weights *= inside(where.solid, pool)
    else:
        weights /= abs(z) + NEAREST
    # The largest priorities are a sample without replacement, with probabilities as the weights.
    order = np.argsort(-weights / rng.exponential(size=len(z)))
    rows = order[: min(count, np.count_nonzero(weights) // 2)]
    return {name: column[rows] for name, column in pool.items()}


def _offsets(problem: Problem, corners: Singularities, columns: Columns) -> np.ndarray:
    """From the nearest corner to each point, as a complex number in units of the domain's size."""
    x, y = (columns[problem.coordinates[axis]] for axis in corners[0]["axes"])
    z = (x + 1j * y)[:, None] - [complex(corner["tip"]) for corner in corners]
    return z[np.arange(len(z)), abs(z).argmin(1)] / corners[0]["size"]
