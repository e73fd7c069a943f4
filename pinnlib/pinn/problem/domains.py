"""The domains on which a term holds: boxes, other shapes, their parts, and given points."""

import copy
from typing import Any

import numpy as np

from pinnlib.checks import as_numbers
from pinnlib.pinn.problem.pieces import Piece, clip, sample, sobol, surfaces
from pinnlib.pinn.problem.solids import Block, Columns, Ranges, Tree, primitives

MAX_POINTS = 10_000_000  # for one term


class Box:
    """A range for each of one to ten coordinates.

    `faces` and `at` give parts of the box; ``a | b`` is the union of two parts, and ``a - b`` their
    difference. On a boundary, a term may ask for the outward normal, as ``normal_x`` and so on.
    Boxes combine with each other, and with discs and polygons, to a `Shape`.

    >>> import pinnlib as pl
    >>> box = pl.Box(x=(-1, 1), t=(0, 1))
    >>> box.faces("x") | box.at(t=0)
    Box(x=-1, t=(0, 1)) | Box(x=1, t=(0, 1)) | Box(x=(-1, 1), t=0)
    """

    def __init__(self, **ranges: tuple[float, float]) -> None:
        if not 1 <= len(ranges) <= 10:
            raise ValueError(f"a Box has one to ten coordinates, not {len(ranges)}")
        self.ranges: Ranges = {}
        for name, given in ranges.items():
            ends = as_numbers(name, given)
            if ends.shape != (2,) or ends[0] >= ends[1]:
                raise ValueError(f"{name!r} must be (low, high) with low < high, not {given!r}")
            self.ranges[name] = (float(ends[0]), float(ends[1]))
        self.parts = [self.ranges]  # in a part, a fixed coordinate has low == high
        self.normals: list[Any] = [{}]  # 1 or -1 by axis, for parts made by `faces`

    def at(self, **fixed: float | tuple[float, float]) -> "Box":
        """The slice or point where these coordinates have a value, or lie in (low, high)."""
        narrowed = {}
        for name, given in fixed.items():
            ends = as_numbers(name, given)
            if ends.shape not in ((), (2,)) or ends.flat[0] > ends.flat[-1]:
                raise ValueError(f"{name!r} must be a number or (low, high), not {given!r}")
            low, high = self._range(name)
            if ends.min() < low - 1e-9 * (high - low) or ends.max() > high + 1e-9 * (high - low):
                raise ValueError(f"{name} = {given} lies outside the box's ({low:g}, {high:g})")
            narrowed[name] = tuple(ends.clip(low, high).flat[[0, -1]].tolist())
        return self._with(self._narrow(narrowed), f"{fixed} selects no points of {self}")

    def faces(self, *names: str) -> "Box":
        """The boundary along each named coordinate, or along all that vary.

        Where two parts of a union touch or overlap, their common faces are left out.
        """
        for name in names:
            self._range(name)
        parts = []
        for part, normal in self._pairs:
            for name in (n for n in dict.fromkeys(names or part) if part[n][0] < part[n][1]):
                for sign, end in zip((-1, 1), part[name], strict=True):
                    pieces, beyond = [part | {name: (end, end)}], np.nextafter(end, sign * np.inf)
                    for other in (p for p in self.parts if p[name][0] <= beyond <= p[name][1]):
                        pieces = [rest for piece in pieces for rest in _difference(piece, other)]
                    parts += [(piece, normal | {name: sign}) for piece in pieces]
        return self._with(parts, f"{self} has no faces along {', '.join(names or self.ranges)}")

    def __or__(self, other: "Box") -> "Box":
        if type(other) is type(self) is Box and other.ranges == self.ranges:
            return self._with(self._pairs + other._pairs)
        return combine("|", self, other)

    def __and__(self, other: "Box") -> "Box":
        return combine("&", self, other)

    def __sub__(self, other: "Box | list[Box]") -> "Box":
        if type(other) is type(self) is Box and not self.is_solid and other.ranges == self.ranges:
            parts = self._pairs
            for removed in other.parts:  # type: ignore[union-attr]
                parts = [(rest, n) for part, n in parts for rest in _difference(part, removed)]
            return self._with(parts, f"nothing is left of {self} without {other}")
        return combine("-", self, *(other if isinstance(other, list | tuple) else [other]))

    def __mul__(self, other: "Box") -> "Box":
        if isinstance(other, Shape) and not isinstance(self, Shape):
            return other * self
        if type(other) is not Box or self.ranges.keys() & other.ranges.keys():
            raise ValueError(f"{self} can be multiplied by a Box of other coordinates, not {other}")
        product = copy.copy(self)
        product.ranges = Box(**self.ranges, **other.ranges).ranges
        if isinstance(product, Shape):
            product.tree = ("&", product.tree, Block(other.ranges))
            product.space += tuple(name for name in other.ranges if name in ("x", "y", "z"))
            return product._with([(a | b, m) for a, m in self._pairs for b in other.parts])
        return product._with([(a | b, m | n) for a, m in self._pairs for b, n in other._pairs])

    @property
    def is_solid(self) -> bool:
        """Whether this is a region of full dimension, and not a boundary or a slice."""
        return all(low < high for part in self.parts for low, high in part.values())

    @property
    def solid(self) -> Tree:
        """The region, as a tree of primitives."""
        return ("|", *map(Block, self.parts))

    @property
    def names(self) -> list[str]:
        """The columns that `draw` gives: the coordinates and, on a boundary, the normal."""
        on_boundary = all(self._normal(index).any() for index in range(len(self.parts)))
        return [*self.ranges, *(f"normal_{name}" for name in self.ranges if on_boundary)]

    def extent(self, name: str) -> tuple[float, float]:
        """The lowest and highest value of a coordinate."""
        return min(p[name][0] for p in self.parts), max(p[name][1] for p in self.parts)

    def draw(self, count: int, rng: np.random.Generator) -> Columns:
        """`count` scrambled Sobol points, shared equally among the parts; a point comes once."""
        _check_limit(count)
        blocks = []
        for index, part in enumerate(self.parts):
            low, high = np.array(list(part.values())).T
            free = low < high
            share = max(1, len(range(index, count, len(self.parts)))) if free.any() else 1
            points = np.tile(low, (share, 1))
            if free.any():
                points[:, free] += sobol(share, free.sum(), rng) * (high - low)[free]
            blocks.append(np.hstack([points, np.tile(self._normal(index), (share, 1))]))
        return dict(zip(self.names, np.vstack(blocks).T, strict=False))

    def _normal(self, index: int) -> np.ndarray:
        part = self.parts[index]
        outer = {n: (part[n] == (b, b)) - (part[n] == (a, a)) for n, (a, b) in self.ranges.items()}
        signs = list((outer | self.normals[index]).values())
        return np.array(signs) / max(1.0, float(np.linalg.norm(signs)))

    def _range(self, name: str) -> tuple[float, float]:
        if name not in self.ranges:
            raise ValueError(f"the box has no {name!r}: it has {', '.join(self.ranges)}")
        return self.ranges[name]

    @property
    def _pairs(self) -> list[tuple[Ranges, Any]]:
        return list(zip(self.parts, self.normals, strict=True))

    def _narrow(self, limits: Ranges) -> list[tuple[Ranges, Any]]:
        return [
            (part | limits, normal)
            for part, normal in self._pairs
            if all(part[n][0] <= a and b <= part[n][1] for n, (a, b) in limits.items())
        ]

    def _with(self, parts: list[tuple[Ranges, Any]], if_empty: str = "no points") -> "Box":
        if not parts:
            raise ValueError(if_empty)
        box = copy.copy(self)
        box.parts, box.normals = map(list, zip(*parts, strict=True))
        return box

    def __repr__(self) -> str:
        def show(name: str, low: float, high: float) -> str:
            return f"{name}={low:g}" if low == high else f"{name}=({low:g}, {high:g})"

        shown = (", ".join(show(name, *part[name]) for name in part) for part in self.parts)
        return " | ".join(f"Box({text})" for text in shown)


class Shape(Box):
    """A region made of boxes, discs, balls, polygons and meshes, or a part of such a region.

    ``a | b``, ``a & b`` and ``a - b`` are the union, the intersection and the difference; after
    ``-``, `b` may be a list. ``shape * Box(t=(0, 1))`` adds time, a parameter or a third dimension.
    `boundary`, `faces` and `at` give parts, which combine with ``|`` and ``-``. On a boundary, a
    term may ask for the outward normal. Points are drawn uniformly.

    >>> import pinnlib as pl
    >>> holes = [pl.Disc(x=x, y=0.5, radius=0.2, name="holes") for x in (0.5, 1.5)]
    >>> plate = pl.Box(x=(0, 2), y=(0, 1)) - holes
    >>> round(plate.measure, 2), round(plate.boundary("holes").measure, 3)
    (1.75, 2.513)
    >>> (plate * pl.Box(t=(0, 5))).at(t=0)
    Shape(x=(0, 2), y=(0, 1), t=0)
    """

    shares: np.ndarray  # for each part: its measure, relative to a box around the shape,
    _rates: list[float]  # and the fraction of trial points that it accepts
    _on_boundary: bool

    def __init__(self, tree: Tree, ranges: Ranges, space: Any) -> None:
        super().__init__(**ranges)
        self.tree, self.space = tree, tuple(space)  # the other coordinates are time or parameters
        self.normals = [Piece()]  # in a shape, these say which points of each part belong to it
        vars(self).update(vars(self._with(self._pairs, "the shape is empty, or extremely thin")))

    def boundary(self, *which: str | Box) -> Box:
        """The boundary in space, or its parts that have these names or come from these shapes.

        ``boundary().at(x=0)`` is its flat part in that plane. Time and parameters have no part in
        it: a factor's coordinates count as space only if they are called x, y or z.
        """
        whole = self.faces(*self.space)
        groups = [getattr(piece.primitive, "groups", {}) for piece in whole.normals]
        chosen = []
        for one in which:
            sources = primitives(one.solid) if isinstance(one, Box) else []
            found = [pair for pair in whole._pairs if pair[1].primitive in sources]
            for (part, piece), named in zip(whole._pairs, groups, strict=True):
                if isinstance(one, str) and one in named:
                    facets = np.intersect1d(piece.facets, named[one])
                    found += clip(part, piece._replace(facets=facets), {})
            if not found:
                known = sorted({name for named in groups for name in named})
                raise ValueError(f"{one!r} is no part of the boundary, whose names are {known}")
            chosen += found
        return whole._with(chosen, f"{which} is no part of the boundary") if which else whole

    def faces(self, *names: str) -> Box:
        """The boundary along these coordinates, or along all. A curved part needs all its own."""
        if not self.is_solid:
            raise ValueError(f"{self} is a boundary or a slice: take the boundary first, then at()")
        asked = {name: self._range(name) for name in names or self.ranges}
        whole, parts = copy.copy(self), []
        whole.tree = self.solid
        for part, piece in surfaces(whole.tree, self.ranges):
            if asked.keys() >= set(piece.axes or [piece.facets]):
                parts += clip(part, piece, {name: self.extent(name) for name in self.ranges})
        return whole._with(parts, f"{self} has no faces along {', '.join(asked)}")

    @property
    def measure(self) -> float:
        """The length, area or volume, from 32,768 points on each part: three or four digits."""
        unit = sobol(2**15, len(self.ranges), np.random.default_rng(0))
        return sum(sample(self.tree, self.ranges, *pair, unit)[2] for pair in self._pairs)

    @property
    def is_solid(self) -> bool:
        return super().is_solid and all(piece.primitive is None for piece in self.normals)

    @property
    def solid(self) -> Tree:
        return self.tree if self.parts == [self.ranges] else ("&", self.tree, super().solid)

    @property
    def names(self) -> list[str]:
        return [*self.ranges, *(f"normal_{name}" for name in self.ranges if self._on_boundary)]

    def draw(self, count: int, rng: np.random.Generator) -> Columns:
        """`count` uniform points; a part that is one point comes once."""
        _check_limit(count)
        ends = count * self.shares.cumsum() / self.shares.sum() + rng.uniform(1e-6, 1 - 1e-6)
        shares, blocks = np.diff(ends.astype(int), prepend=0), []
        for (part, piece), share, rate in zip(self._pairs, shares, self._rates, strict=True):
            share = share if any(low < high for low, high in part.values()) else 1
            while share > 0:
                unit = sobol(min(int(1.1 * share / rate) + 8, 2**20), len(part), rng)
                points, normals, _ = sample(self.tree, self.ranges, part, piece, unit)
                blocks.append(np.hstack([points, normals])[:share])
                share -= len(blocks[-1])
        return dict(zip(self.names, np.vstack(blocks).T, strict=False))

    def _narrow(self, limits: Ranges) -> list[tuple[Ranges, Any]]:
        return [new for pair in self._pairs for new in clip(*pair, limits, self.space)]

    def _with(self, parts: list[tuple[Ranges, Any]], if_empty: str = "no points") -> "Shape":
        """The shape with those of these parts on which a trial sample finds points."""
        unit = sobol(8192, len(self.ranges), np.random.default_rng(0))
        trials = [(pair, *sample(self.tree, self.ranges, *pair, unit)[1:]) for pair in parts]
        trials = [trial for trial in trials if trial[2] > 0]
        shape: Any = super()._with([trial[0] for trial in trials], if_empty)
        shape.shares = np.array([measure / self._unit(*pair) for pair, _, measure in trials])
        shape._rates = [len(normals) / len(unit) for _, normals, _ in trials]
        shape._on_boundary = all(normals.any(1).all() for _, normals, _ in trials)
        return shape

    def _unit(self, part: Ranges, piece: Piece) -> float:
        """A unit for a part's measure, in which a wall and an initial state can be compared."""
        size = max(np.ptp(self.ranges[name]) for name in self.space or self.ranges)
        free = [name for name, (a, b) in part.items() if a < b and name not in piece.axes]
        units = [size if name in self.space else np.ptp(self.ranges[name]) for name in free]
        return np.prod(units) * size ** len(piece.axes[1:])

    def __repr__(self) -> str:
        bounds = Box.__repr__(Box._with(self, [({n: self.extent(n) for n in self.ranges}, {})]))
        on_surface = any(piece.primitive for piece in self.normals)
        return "the boundary of a " * on_surface + bounds.replace("Box", "Shape", 1)


def combine(operation: str, first: Box, *others: Box) -> Box:
    """The union, intersection or difference of regions, or of parts of one shape's boundary."""
    for other in others:
        if not isinstance(other, Box) or other.ranges.keys() != first.ranges.keys():
            raise ValueError(
                f"{operation} needs shapes or boxes of the same coordinates, but got {first} and "
                f"{other}: add a coordinate with *, as in disc * Box(t=(0, 1))"
            )
    if not all(each.is_solid for each in (first, *others)):
        if isinstance(first, Shape) and not any(each.is_solid for each in (first, *others)):
            pairs = [(p, Piece() if type(o) is Box else n) for o in others for p, n in o._pairs]
            if operation == "|" and getattr(others[0], "tree", None) == first.tree:
                return first._with(first._pairs + pairs)
            if operation == "-":
                left = [(p, n._replace(without=(*n.without, *pairs))) for p, n in first._pairs]
                return first._with(left, f"nothing is left of {first}")
        raise ValueError(
            f"{operation} needs regions, but got {first} and {others[0]}. Boundaries and slices "
            "combine with | and - only, as parts of the same box or shape"
        )
    used = [first] if operation == "-" else [first, *others]
    lowest, highest = (max, min) if operation == "&" else (min, max)
    ends = {n: list(zip(*(each.extent(n) for each in used), strict=True)) for n in first.ranges}
    ranges = {n: (lowest(low), highest(high)) for n, (low, high) in ends.items()}
    if any(low >= high for low, high in ranges.values()):
        raise ValueError(f"the shape is empty: {first} and {others[0]} do not overlap")
    spaces = [each.space for each in (first, *others) if isinstance(each, Shape)]
    space = [n for n in ranges if n not in ("t", "time") and all(n in each for each in spaces)]
    return Shape((operation, first.solid, *(other.solid for other in others)), ranges, space)


def _check_limit(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"{count:,} points were asked for, and the limit is {MAX_POINTS:,}")


def _difference(piece: Ranges, other: Ranges) -> list[Ranges]:
    """What is left of a rectangle outside another, as rectangles."""
    common = {n: (max(a, other[n][0]), min(b, other[n][1])) for n, (a, b) in piece.items()}
    if any(a > b or a == b and piece[n][0] < piece[n][1] for n, (a, b) in common.items()):
        return [piece]
    rest = []
    for name, (low, high) in common.items():
        sides = (piece[name][0], low), (high, piece[name][1])
        rest += [piece | {name: side} for side in sides if side[0] < side[1]]
        piece = piece | {name: (low, high)}
    return rest


class Points:
    """A domain of any shape, given as columns of equal length; a single number is repeated.

    A term may ask by name for columns beyond the coordinates, such as ``normal_x``.

    >>> import numpy as np
    >>> import pinnlib as pl
    >>> angle = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> pl.Points(x=np.cos(angle), y=np.sin(angle), t=0)
    Points(x, y, t: 100 rows)
    """

    def __init__(self, /, **columns: Any) -> None:
        arrays = {name: as_numbers(name, values) for name, values in columns.items()}
        shapes = {name: array.shape for name, array in arrays.items()}
        lengths = {shape for shape in shapes.values() if shape}
        if not arrays or len(lengths) > 1 or any(len(shape) > 1 for shape in lengths):
            raise ValueError(f"Points needs flat columns of one length, but got shapes {shapes}")
        (self.count,) = lengths.pop() if lengths else (1,)
        self.columns = {name: np.full(self.count, array) for name, array in arrays.items()}
        self.names = list(arrays)

    def extent(self, name: str) -> tuple[float, float]:
        """The lowest and highest value of a column."""
        return float(self.columns[name].min()), float(self.columns[name].max())

    def draw(self, count: int, rng: np.random.Generator) -> Columns:
        """`count` of the rows at random, or all of them if there are no more than that."""
        rows = rng.choice(self.count, count, replace=False) if count < self.count else slice(None)
        return {name: column[rows] for name, column in self.columns.items()}

    def __repr__(self) -> str:
        return f"Points({', '.join(self.names)}: {self.count} rows)"
