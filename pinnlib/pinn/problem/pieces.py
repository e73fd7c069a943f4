"""Uniform points on one piece of a solid: its interior, a slice, or part of its boundary."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch

from pinnlib.pinn.problem.solids import Block, Ranges, Tree, inside, primitives, stack


class Piece(NamedTuple):
    """Which points of some ranges belong to a part of a `Shape`. By default, all in the solid."""

    primitive: Any = None  # only those on the boundary that this primitive contributes,
    facets: Any = None  # on these of its facets; for a block, on a face across this coordinate
    without: tuple[tuple[Ranges, "Piece"], ...] = ()  # and not those of these other parts

    @property
    def axes(self) -> list[str]:
        """The coordinates that the facets determine; the others are drawn as in a box."""
        return getattr(self.primitive, "axes", [])


def sobol(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Scrambled Sobol points of the unit cube."""
    engine = torch.quasirandom.SobolEngine(dimension, True, int(rng.integers(2**31)))
    return engine.draw(count, dtype=torch.float64).numpy()


def resolution(ranges: Ranges) -> np.ndarray:
    """For each coordinate, a distance that is negligible, but larger than rounding errors."""
    return np.array([1e-8 * (b - a) + 1e-14 * max(-a, b) for a, b in ranges.values()])


def sample(
    tree: Tree, ranges: Ranges, part: Ranges, piece: Piece, unit: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Rejection sampling: the points that remain of `unit`, their normals, and the part's measure.

    A point is on the boundary if a small step along the normal enters the solid on one side only.
    That also gives the normal its sign. A point that is not on the boundary gets a normal of zero.
    """
    names, step, (primitive, facets, without) = list(ranges), resolution(ranges), piece
    low, high = stack(part, names)
    points, normals = low + unit * (high - low), np.zeros(unit.shape)
    lengths, facet = np.where(low < high, high - low, 1), np.zeros(len(unit), int)
    if piece.axes:
        own, ends = [names.index(n) for n in primitive.axes], primitive.sizes[facets].cumsum()
        position = np.interp(unit[:, own[0]], np.append(0, ends / ends[-1]), range(len(ends) + 1))
        facet, on_facet = facets[position.astype(int)], unit[:, own]
        on_facet[:, 0], lengths[own] = position % 1, ends[-1] ** (1 / len(own))
        points[:, own], normals[:, own] = primitive.surface(facet, on_facet)
    else:
        normals[:] = [name == facets for name in names] if facets else low == high

    def holds(solid: Tree, shift: Any = 0) -> np.ndarray:
        return inside(solid, dict(zip(names, (points + shift * step).T, strict=True)))

    def within(box: Ranges) -> np.ndarray:
        a, b = stack(box, names)
        return ((a - step <= points) & (points <= b + step)).all(1)

    sign = 1.0 * holds(tree, -normals) - holds(tree, normals) if normals.any() else 0 * facet
    if primitive is None:
        shifts = itertools.product(*([-1, 1] if fixed else [0] for fixed in low == high))
        keep = np.any([holds(tree, np.array(shift)) for shift in shifts], 0)
    else:
        keep = (sign != 0) & within(part)
        for earlier in itertools.takewhile(lambda p: p != primitive, primitives(tree)):
            keep &= holds(earlier, -normals) == holds(earlier, normals)  # count a surface once
    for box, other in without:
        if other.axes:
            keep &= ~(within(box) & np.isin(facet, other.facets) & (other.primitive is primitive))
        else:
            keep &= ~within(box)
    normals *= sign[:, None] / np.linalg.norm(normals, axis=1, keepdims=True).clip(0.5)
    return points[keep].clip(low, high), normals[keep] + 0.0, float(lengths.prod() * keep.mean())


def surfaces(tree: Tree, ranges: Ranges) -> list[tuple[Ranges, Piece]]:
    """The surface of each primitive, of which the boundary of the solid is a subset."""
    found, leaves = [], primitives(tree)
    for p in (p for i, p in enumerate(leaves) if p not in leaves[:i]):
        if isinstance(p, Block):
            faces = [(name, end) for name, ends in p.ranges.items() for end in ends]
            found += [(ranges | p.ranges | {n: (end, end)}, Piece(p, n)) for n, end in faces]
        else:
            found.append((ranges, Piece(p, np.arange(len(p.sizes)))))
    return found


def clip(part: Ranges, piece: Piece, limits: Ranges, space: Any = ()) -> list[tuple[Ranges, Piece]]:
    """What a part has within these limits, if anything.

    On a boundary, a single value of a coordinate in `space` selects what lies flat in that plane.
    """
    new = part | {n: (max(a, part[n][0]), min(b, part[n][1])) for n, (a, b) in limits.items()}
    for name, (a, b) in limits.items():
        is_slice = a == b and (piece.primitive is None or name not in space)
        flattened = new[name][0] == new[name][1] and part[name][0] < part[name][1]
        if new[name][0] > new[name][1] or flattened and not is_slice and name not in piece.axes:
            return []
    if piece.axes:
        low, high = piece.primitive.low[piece.facets], piece.primitive.high[piece.facets]
        (a, b), slack = stack(new, piece.axes), 1e-9 * np.ptp(piece.primitive.low, 0)
        meets = (a - slack <= high) & (low <= b + slack) & ((a < b) | (high - low <= slack))
        if not (chosen := meets.all(1)).any():
            return []
        ends = np.clip([low[chosen].min(0), high[chosen].max(0)], a, b).tolist()
        new |= dict(zip(piece.axes, zip(*ends, strict=True), strict=True))
        piece = piece._replace(facets=piece.facets[chosen])
    return [(new, piece)]
