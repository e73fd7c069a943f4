"""The region in which a fit is valid: which points lie in it, and a mesh of it for pictures."""

from collections.abc import Sequence

import numpy as np

from pinnlib.pinn.problem.domains import Box
from pinnlib.pinn.problem.pieces import sobol
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.solids import Block, Columns, Ranges, Tree, inside, stack

Mesh = tuple[Columns, np.ndarray]  # nodes, and a row of their numbers for each simplex


def region_of(problem: Problem) -> Tree | None:
    """The solid on which the equations hold, unless that is one box, a line or given points."""
    domains = [term.term.where for term in problem.terms if term.loss == "residual"]
    boxes = [where for where in domains if isinstance(where, Box) and where.is_solid]
    is_plain = any(type(box) is Box and problem.ranges in box.parts for box in boxes)
    if len(boxes) < len(domains) or is_plain or len(problem.coordinates) == 1:
        return None
    return ("|", *(box.solid for box in {id(box): box for box in boxes}.values()))


def contains(region: Tree | None, ranges: Ranges, points: Columns) -> np.ndarray:
    """Whether each point lies in the region, or within about a thousandth of its size from it."""
    region, found = region or Block(ranges), np.zeros(len(stack(points, ranges)), bool)
    nearby = 2e-3 * (sobol(64, len(ranges), np.random.default_rng(0)) - 0.5)
    for shift in np.vstack([0 * nearby[0], nearby]) * np.ptp(list(ranges.values()), axis=1):
        if len(rest := np.flatnonzero(~found)):
            moved = {name: points[name][rest] + s for name, s in zip(ranges, shift, strict=True)}
            found[rest] = inside(region, moved)
    return found


def mesh_of_region(region: Tree | None, ranges: Ranges, fixed: dict[str, float]) -> Mesh:
    """Triangles or tetrahedra on a grid, with more nodes where its lines cross the boundary."""
    names = [name for name in ranges if name not in fixed]
    low, high = stack(ranges, names)

    def columns(unit: np.ndarray) -> Columns:
        return dict(zip(names, (low + unit * (high - low)).T, strict=True))

    def holds(unit: np.ndarray) -> np.ndarray:
        others = {name: np.full(len(unit), value) for name, value in fixed.items()}
        return inside(region or Block(ranges), columns(unit) | others)

    ticks = np.linspace(1e-9, 1 - 1e-9, 128 if len(names) == 2 else 24)
    grid = np.stack(np.meshgrid(*[ticks] * len(names), indexing="ij"), -1)
    mask = holds(grid.reshape(-1, len(names))).reshape(grid.shape[:-1])
    if not mask.any():
        raise ValueError(f"the slice {fixed} lies outside the domain, which spans {ranges}")
    nodes = [grid[mask]]
    for axis in range(len(names)):
        g, m = grid.swapaxes(0, axis), mask.swapaxes(0, axis)
        leaves, enters = m[:-1] > m[1:], m[:-1] < m[1:]
        inner = np.vstack([g[:-1][leaves], g[1:][enters]])
        outer = np.vstack([g[1:][leaves], g[:-1][enters]])
        for _ in range(12):  # bisection
            is_in = holds(middle := (inner + outer) / 2)[:, None]
            inner, outer = np.where(is_in, middle, inner), np.where(is_in, outer, middle)
        nodes.append(inner)
    points = np.vstack(nodes)
    cells = _delaunay(points)
    return columns(points), cells[holds(points[cells].mean(1))]


def mesh_of_points(cloud: Columns, names: Sequence[str]) -> Mesh:
    """The simplices between given points, without those that are long enough to span a hole."""
    from scipy.spatial import KDTree

    points = np.unique(stack(cloud, names), axis=0)
    unit = (points - points.min(0)) / np.ptp(points, axis=0)
    cells = _delaunay(unit)
    spacing = KDTree(unit).query(unit, min(9, len(unit)))[0][:, -1]
    longest = np.linalg.norm(unit[cells][:, None] - unit[cells][:, :, None], axis=-1).max((1, 2))
    return dict(zip(names, points.T, strict=True)), cells[longest < 1.5 * spacing[cells].max(1)]


def _delaunay(points: np.ndarray) -> np.ndarray:
    """The Delaunay simplices that are not flat, all with the same orientation."""
    from scipy.spatial import Delaunay

    cells = Delaunay(points).simplices
    volumes = np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])
    cells[volumes < 0, :2] = cells[volumes < 0, 1::-1]
    return cells[abs(volumes) > 1e-14]


def given_points(problem: Problem | None, fixed: dict[str, float]) -> Columns | None:
    """For equations on `Points`: up to 5,000 of each, or the 15 % that are nearest to a slice."""
    domains = [t.term.where for t in problem.terms if t.loss == "residual"] if problem else []
    if not problem or all(isinstance(where, Box) for where in domains):
        return None
    drawn = [where.draw(5000, np.random.default_rng(0)) for where in domains]
    cloud = {name: np.concatenate([each[name] for each in drawn]) for name in problem.coordinates}
    distance = np.zeros(len(cloud[problem.coordinates[0]]))
    for name, value in fixed.items():
        distance += ((cloud[name] - value) / np.ptp(problem.ranges[name])) ** 2
    near = distance <= np.quantile(distance, 0.15)
    return {name: column[near] for name, column in cloud.items() if name not in fixed}
