"""Constructive solid geometry: three kinds of primitive, and which points lie in a tree of them.

A *tree* is a primitive, or a tuple of an operation ("|", "&" or "-") and further trees. The surface
of a ball or a polytope consists of numbered *facets*, and `groups` holds their numbers by name.
"""

import math
from dataclasses import dataclass, field, fields
from functools import reduce
from typing import Any

import numpy as np
import torch

Columns = dict[str, np.ndarray]
Ranges = dict[str, tuple[float, float]]
Tree = Any


@dataclass
class Block:
    """A box. Like each primitive, it is unbounded along the coordinates that it does not name."""

    ranges: Ranges

    def inside(self, points: Columns) -> np.ndarray:
        return np.all([(a <= points[n]) & (points[n] <= b) for n, (a, b) in self.ranges.items()], 0)


@dataclass(eq=False)
class Sphere:
    """A disc or a ball, with one facet."""

    axes: list[str]
    centre: np.ndarray
    radius: float
    groups: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        d = len(self.axes)
        self.sizes = np.array([2 * np.pi ** (d / 2) / math.gamma(d / 2) * self.radius ** (d - 1)])
        self.low, self.high = self.centre[None] - self.radius, self.centre[None] + self.radius

    def inside(self, points: Columns) -> np.ndarray:
        return np.linalg.norm(stack(points, self.axes) - self.centre, axis=1) <= self.radius

    def surface(self, facets: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Uniform points and their normals, from uniform points of the unit cube."""
        if len(self.axes) == 2:
            normals = np.column_stack([f(2 * np.pi * unit[:, 0]) for f in (np.cos, np.sin)])
        else:
            normals = normalised(torch.special.ndtri(torch.tensor(unit).clip(1e-12)).numpy())
        return self.centre + self.radius * normals, normals


@dataclass(eq=False)
class Polytope:
    """What segments enclose in a plane, or triangles in space. Normals may point either way."""

    axes: list[str]
    vertices: np.ndarray  # (facets, vertices of a facet, axes)
    normals: np.ndarray  # at each of these vertices
    groups: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sizes = np.linalg.norm(facet_normals(self.vertices), axis=1)
        self.low, self.high = self.vertices.min(1), self.vertices.max(1)
        # Rays go in an oblique direction, so that no ray from a regular grid meets a vertex.
        self.turn = np.linalg.qr(np.random.default_rng(0).normal(size=self.vertices.shape[1:]))[0]
        self.turned = (self.vertices - self.low[0]) @ self.turn
        edges = self.turned[:, 1:] - self.turned[:, :1]
        ray = np.broadcast_to(np.eye(len(self.axes))[-1], edges[:, :1].shape)
        self.to_local = np.linalg.inv(np.concatenate([edges, ray], 1))

    def inside(self, points: Columns) -> np.ndarray:
        """Whether a ray from the point crosses an odd number of facets."""
        p = (stack(points, self.axes) - self.low[0]) @ self.turn
        order, crossings = np.argsort(p[:, 0]), np.zeros(len(p), int)
        # A facet is tested only against the points within its range of the first coordinate.
        first, last = np.searchsorted(p[order, 0], np.sort(self.turned[..., 0])[:, [0, -1]].T)
        for some in np.array_split(np.arange(len(first)), 1 + (last - first).sum() // 2**18):
            counts = (last - first)[some]
            facet = some.repeat(counts)
            row = order[np.arange(len(facet)) + (last[some] - counts.cumsum()).repeat(counts)]
            local = np.einsum("ni,nij->jn", p[row] - self.turned[facet, 0], self.to_local[facet])
            hit = (local >= 0).all(0) & (local[:-1].sum(0) < 1)
            crossings += np.bincount(row[hit], minlength=len(p))
        return crossings % 2 == 1

    def surface(self, facets: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A uniform point on each of these facets, and the normal there."""
        weights = np.diff(np.sort(unit[:, :-1]), prepend=0, append=1)[..., None]
        corners = self.vertices[facets]  # differences keep a constant coordinate exact
        points = corners[:, 0] + (weights * (corners - corners[:, :1])).sum(1)
        return points, normalised((weights * self.normals[facets]).sum(1))


def facet_normals(vertices: np.ndarray) -> np.ndarray:
    """The normal of each segment or triangle, with the facet's length or area as its norm."""
    edges = vertices[:, 1:] - vertices[:, :1]
    if edges.shape[1] == 1:
        return edges[:, 0, ::-1] * [1, -1]
    return np.cross(edges[:, 0], edges[:, 1]) / 2


def inside(tree: Tree, points: Columns) -> np.ndarray:
    """Whether each point lies in the solid. On its boundary, the answer may be either."""
    if not isinstance(tree, tuple):
        return tree.inside(points)
    operation = {"|": np.logical_or, "&": np.logical_and, "-": np.greater}[tree[0]]
    return reduce(operation, (inside(branch, points) for branch in tree[1:]))


def primitives(tree: Tree) -> list[Any]:
    """The leaves of a tree, from left to right."""
    return [p for t in tree[1:] for p in primitives(t)] if isinstance(tree, tuple) else [tree]


def encode(tree: Tree) -> list[Any]:
    """A tree as tensors and plain values."""
    if isinstance(tree, tuple):
        return [tree[0], *map(encode, tree[1:])]
    values = (getattr(tree, each.name) for each in fields(tree))
    return [type(tree).__name__, *(torch.tensor(v) if hasattr(v, "shape") else v for v in values)]


def decode(saved: list[Any]) -> Tree:
    """The tree that `encode` was given."""
    if kind := {"Block": Block, "Sphere": Sphere, "Polytope": Polytope}.get(saved[0]):
        return kind(*(v.numpy() if hasattr(v, "shape") else v for v in saved[1:]))
    return (saved[0], *map(decode, saved[1:]))


def stack(points: Any, names: Any) -> np.ndarray:
    """These columns, as an array of shape (points, names)."""
    return np.stack([points[name] for name in names], -1)


def normalised(vectors: np.ndarray) -> np.ndarray:
    """Each vector divided by its norm."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
