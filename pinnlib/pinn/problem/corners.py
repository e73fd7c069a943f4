"""The corners of a plane domain, each with the equations and conditions that hold around it.

A point at which one boundary condition gives way to another counts as a corner too.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from pinnlib.pinn.problem.domains import Box, Shape
from pinnlib.pinn.problem.names import MultiIndex
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.solids import Columns, inside, stack
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.problem.validation import dummy_arguments

Operator = dict[tuple[int, MultiIndex], float]  # a coefficient for each field and derivative
LEAST_TURN = np.radians(10)  # of the normal, at a corner


class Corner(NamedTuple):
    """A wedge. Points of the plane are complex numbers, and its axes are numbered 0 and 1."""

    tip: complex
    angles: tuple[float, float]  # of its two edges; the domain lies between them
    equations: list[Operator]
    conditions: list[list[Operator]]  # on each edge
    data: list[float]  # the residual of each condition at the tip, for fields of zero


def plane_axes(problem: Problem) -> list[int]:
    """The two coordinates, other than time, along which the equations differentiate; or none."""
    equations = [term for term in problem.terms if term.loss == "residual"]
    used = {axis for term in equations for _, row in term.derivatives.values() for axis in row}
    axes = sorted(axis for axis in used if problem.coordinates[axis] not in ("t", "time"))
    regions = all(isinstance(t.term.where, Box) and t.term.where.is_solid for t in equations)
    periodic = any(problem.coordinates[axis] in problem.periodic for axis in axes)
    space = {name for t in equations for name in getattr(t.term.where, "space", ())}
    return axes if len(axes) == 2 >= len(space) and regions and not periodic else []


def find_corners(problem: Problem, axes: list[int]) -> Iterator[Corner]:
    """Each corner in the plane of these axes, at the middle of any other coordinate's range."""
    plane, rng = [problem.coordinates[axis] for axis in axes], np.random.default_rng(0)
    size = min(np.ptp(problem.ranges[name]) for name in plane)
    middle = {name: np.mean(ends) for name, ends in problem.ranges.items()}
    equations = [term for term in problem.terms if term.loss == "residual"]
    solid = ("|", *(term.term.where.solid for term in equations))  # type: ignore[union-attr]
    conditions = {
        bound: bound.term.draw(4096, rng)
        for bound in problem.terms
        if bound not in equations and not bound.observed and bound.term.group == 1
        if all(np.ptp(bound.term.where.extent(name)) for name in middle.keys() - plane)
    }

    def columns(z: np.ndarray) -> Columns:
        others = {name: np.full(z.shape, value) for name, value in middle.items()}
        return others | dict(zip(plane, (z.real, z.imag), strict=True))

    boxes = [b.term.where for b in conditions if isinstance(b.term.where, Box)]
    ends = [itertools.product(*(p[name] for name in plane)) for box in boxes for p in box.parts]
    tips = [complex(*end) for each in ends for end in each]
    tips += _kinks(Shape(solid, problem.ranges, plane).boundary().draw(8192, rng), plane)
    for i, tip in enumerate(tips):
        if i and abs(np.array(tips[:i]) - tip).min() < 1e-3 * size:
            continue
        # The edges are where a small circle around the tip enters and leaves the domain.
        circle = np.linspace(0, 2 * np.pi, 2**14, endpoint=False) + np.pi / 2**14
        holds = inside(solid, columns(tip + 3e-4 * size * np.exp(1j * circle)))
        first, last = circle[holds > np.roll(holds, 1)], circle[holds < np.roll(holds, 1)]
        if len(first) != 1:
            continue
        start = first[0] - np.pi / 2**14
        angles = start, start + (last[0] - first[0]) % (2 * np.pi)
        edges: list[dict[BoundTerm, list[tuple[Operator, float]]]] = [{}, {}]
        for (bound, drawn), side in itertools.product(conditions.items(), (0, 1)):
            z = (stack(drawn, plane) @ [1, 1j] - tip) * np.exp(-1j * angles[side])
            (rows,) = np.nonzero((abs(z.imag) < 0.08 * z.real) & (abs(z) < 0.02 * size))
            if len(rows):
                rows = np.append(rows[abs(z[rows]).argmin()], rng.choice(len(z), 63))
                points = {name: column[rows] for name, column in drawn.items()}
                points[plane[0]][0], points[plane[1]][0] = tip.real, tip.imag
                edges[side][bound] = _linearised(problem, bound, points, axes)
        if abs(np.ptp(angles) - np.pi) > LEAST_TURN or edges[0].keys() != edges[1].keys():
            points = columns(np.full(64, tip + 3e-4 * size * np.exp(1j * np.mean(angles))))
            within = [a for term in equations for a, _ in _linearised(problem, term, points, axes)]
            left, right = (sum(edge.values(), []) for edge in edges)
            operators = [[a for a, _ in left], [a for a, _ in right]]
            yield Corner(tip, angles, within, operators, [datum for _, datum in left + right])


def _kinks(boundary: Columns, plane: list[str]) -> list[complex]:
    """Where the tangents at two neighbouring boundary points meet at an angle; nearest first."""
    from scipy.spatial import KDTree

    points, normals = stack(boundary, plane), stack(boundary, [f"normal_{n}" for n in plane])
    distances, nearest = KDTree(points).query(points, 4)
    pairs = np.stack(np.broadcast_arrays(nearest[:, :1], nearest), -1).reshape(-1, 2)
    pairs = pairs[distances.argsort(axis=None)]
    pairs = pairs[abs(normals[pairs].prod(1).sum(1)) < np.cos(LEAST_TURN)]
    heights = (points[pairs] * normals[pairs]).sum(2, keepdims=True)
    return list(np.linalg.solve(normals[pairs], heights)[..., 0] @ [1, 1j])


@torch.enable_grad()
def _linearised(
    problem: Problem, bound: BoundTerm, points: Columns, axes: list[int]
) -> list[tuple[Operator, float]]:
    """At the first of 64 points: each residual's coefficients, and its value for fields of zero."""
    known = problem.decode(problem.encode({})) | points
    values = {
        name: torch.zeros_like(like) + torch.as_tensor(known.get(name, 0)).to(like)
        for name, like in dummy_arguments(bound, 32).items()
    }
    # The coefficients are those for fields of 1, since a factor such as u^2 vanishes at zero.
    leaves = {
        n: (values[n] + (not row)).requires_grad_() for n, (_, row) in bound.derivatives.items()
    }
    found = []
    for at_zero, residual in zip(bound(values), bound(values | leaves), strict=True):
        if residual.requires_grad:
            slopes = torch.autograd.grad(
                residual[0], [*leaves.values()], None, True, materialize_grads=True
            )
            operator = {
                (field, tuple(map(axes.index, row))): float(slope[0])
                for (field, row), slope in zip(bound.derivatives.values(), slopes, strict=True)
                if set(row) <= set(axes) and slope[0] != 0
            }
            is_datum = at_zero[0].abs() > 1e-4 * at_zero.abs().max()
            found += [(operator, float(at_zero[0]) if is_datum else 0)] if operator else []
    return found
