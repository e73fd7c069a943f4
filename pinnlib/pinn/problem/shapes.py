"""Discs, balls and polygons, and the curve that a chain of short segments approximates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnlib.checks import as_numbers
from pinnlib.pinn.problem.domains import Shape
from pinnlib.pinn.problem.solids import Polytope, Sphere, facet_normals, normalised

SUBDIVISIONS = 16  # straight segments that stand for one curved facet


class Ball(Shape):
    """A `Shape`: the points within `radius` of a centre. `name` names its surface.

    >>> import pinnlib as pl
    >>> round(pl.Ball(x=0, y=0, z=0, radius=1).boundary().measure, 3)  # 4 pi
    12.566
    """

    def __init__(self, *, radius: float, name: str = "", **centre: float) -> None:
        numbers = {n: as_numbers(n, value) for n, value in (centre | {"radius": radius}).items()}
        if len(centre) < 2 or any(v.ndim for v in numbers.values()) or numbers["radius"] <= 0:
            raise ValueError(
                "give one number for each of two or more coordinates of the centre, and a radius "
                f"above zero, as in x=0, y=0, radius=1, not {centre} and radius={radius}"
            )
        *middle, r = map(float, numbers.values())
        sphere = Sphere(list(centre), np.array(middle), r, {name: [0]} if name else {})
        ranges = {n: (c - r, c + r) for n, c in zip(centre, middle, strict=True)}
        super().__init__(sphere, ranges, centre)


class Disc(Ball):
    """A `Ball` in two coordinates.

    >>> import pinnlib as pl
    >>> ring = pl.Disc(x=0, y=0, radius=2) - pl.Disc(x=0, y=0, radius=1, name="inner")
    >>> ring.boundary("inner").names
    ['x', 'y', 'normal_x', 'normal_y']
    """

    def __init__(self, *, radius: float, name: str = "", **centre: float) -> None:
        if len(centre) != 2:
            raise ValueError(f"a Disc has two coordinates, not {tuple(centre)}: see Ball")
        super().__init__(radius=radius, name=name, **centre)


class Polygon(Shape):
    """A `Shape` with straight edges, from two columns of vertices in either order of rotation.

    `name` names the boundary, or as a list each edge; edge i leads from vertex i to the next. If
    the vertices sample a curve, give `smooth` as for `read_mesh`.

    >>> import pinnlib as pl
    >>> wedge = pl.Polygon(x=[0, 4, 0], y=[0, 0, 3], name=["base", "slope", "wall"])
    >>> round(wedge.boundary("slope").measure, 9)
    5.0
    """

    def __init__(
        self, *, name: str | Sequence[str] = "", smooth: float = 0, **columns: Any
    ) -> None:
        arrays = [as_numbers(n, values) for n, values in columns.items()]
        if len(arrays) != 2 or arrays[0].shape != arrays[1].shape or arrays[0].ndim != 1:
            shapes = {n: array.shape for n, array in zip(columns, arrays, strict=True)}
            raise ValueError(f"a Polygon needs two flat columns of one length, not {shapes}")
        points = np.stack(arrays, -1)
        edges = np.stack([points, np.roll(points, -1, 0)], 1)
        lengths = np.linalg.norm(facet_normals(edges), axis=1)
        (kept,) = np.nonzero(lengths > 1e-12 * lengths.sum())  # a repeated vertex makes no edge
        names = np.array([name] * len(kept) if isinstance(name, str) else name)
        if len(kept) < 3 or len(names) != len(kept):
            raise ValueError(
                "a Polygon needs three or more distinct vertices, and one name or a name for each "
                f"edge, but it has {len(kept)} edges and {len(names)} names"
            )
        points, index = points[kept], np.arange(len(kept))
        _check_simple(points)
        groups = {str(n): index[names == n].tolist() for n in np.unique(names) if n}
        facets = np.column_stack([index, np.roll(index, -1)])
        super().__init__(*enclosed(list(columns), points, facets, groups, smooth))


def _check_simple(points: np.ndarray) -> None:
    """Refuse a polygon in which two edges cross or touch, unless they are neighbours."""
    z = (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-300) @ [1, 1j]
    for i in range(len(z)):
        w = np.roll(z, -i)
        w = (w[2:] - w[0]) / (w[1] - w[0])  # the other vertices, if edge i leads from 0 to 1
        with np.errstate(all="ignore"):
            crossing = w.real[:-1] - w.imag[:-1] * np.diff(w.real) / np.diff(w.imag)
        x = np.append(crossing[w.imag[:-1] * w.imag[1:] < 0], w.real[abs(w.imag) < 1e-12])
        if ((x >= 0) & (x <= 1)).any():
            raise ValueError(
                f"the polygon crosses or touches itself, on the edge from {points[i].tolist()}: "
                "give the vertices in their order along the boundary"
            )


def enclosed(
    axes: list[str], points: np.ndarray, facets: np.ndarray, groups: dict, smooth: float
) -> tuple[Polytope, dict, list[str]]:
    """The arguments of the `Shape` within these facets, each a row of numbers of `points`."""
    if not 0 <= as_numbers("smooth", smooth) < 90:
        raise ValueError(f"smooth must be an angle in degrees, from 0 to below 90, not {smooth}")
    vertices, parent = points[facets], np.arange(len(facets))
    normals = normalised(facet_normals(vertices))[:, None].repeat(len(axes), 1)
    if smooth and len(axes) == 2:
        vertices, normals, parent = _curved(points @ [1, 1j], facets, np.radians(smooth))
    groups = {name: np.flatnonzero(np.isin(parent, of)).tolist() for name, of in groups.items()}
    ends = zip(vertices.min((0, 1)), vertices.max((0, 1)), strict=True)
    return Polytope(axes, vertices, normals, groups), dict(zip(axes, ends, strict=True)), axes


def _curved(z: np.ndarray, facets: np.ndarray, limit: float) -> tuple[np.ndarray, ...]:
    """Short segments along a smooth curve through the vertices, their normals, and their facets.

    The tangent at a vertex is that of the circle through it and its two neighbours. A facet stays
    straight if it continues another in a line, or is far longer than its neighbour.
    """
    order, other = np.argsort(facets.ravel()), np.empty_like(facets)
    other.flat[order] = order.reshape(-1, 2)[:, ::-1].ravel()  # the end that meets each end
    away = z[facets[:, ::-1]] - z[facets]
    turn, ratio = np.angle(-away.flat[other] / away), abs(away / away.flat[other])
    gentle = (abs(turn) < limit) & (np.bincount(facets.ravel())[facets] == 2)
    straight = (gentle & ((abs(turn) < 1e-4) | (ratio > 4))).any(1, keepdims=True)
    # The angle from each facet to the tangent, at both its ends.
    angle = np.where(straight[other // 2, 0], turn, np.angle(1 + ratio * np.exp(1j * turn)))
    angle = np.where(gentle, angle, -(angle * gentle)[:, ::-1]) * ~straight
    parent = np.arange(len(facets)).repeat(counts := np.where(angle.any(1), SUBDIVISIONS, 1))
    rank = np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
    s, (a, b) = (rank[:, None] + [0, 1]) / counts[parent, None], angle[parent].T[..., None]
    # A cubic with these tangents; the lengths of its derivatives make it closest to a circular arc.
    a, b = (np.exp(1j * each) / np.cos(each / 2) ** 2 - 1 for each in (a, b))
    start, chord = z[facets[parent, :1]], away[parent, :1]
    curve = start + chord * (s + s * (1 - s) * (a * (1 - s) - b * s))
    normal = -1j * chord * (1 + a * (1 - s) * (1 - 3 * s) - b * s * (2 - 3 * s))
    curve, normal = (np.stack([each.real, each.imag], -1) for each in (curve, normal))
    return curve, normalised(normal), parent
