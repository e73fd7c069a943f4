"""The domains on which a term holds: boxes, their faces and slices, and given points."""

import copy
from typing import Any

import numpy as np
import torch

from pinnlib.checks import as_numbers

Columns = dict[str, np.ndarray]
Ranges = dict[str, tuple[float, float]]
MAX_POINTS = 10_000_000  # for one term


class Box:
    """A range for each of one to ten coordinates.

    `faces` and `at` give parts of the box, and ``a | b`` is the union of two parts. On a
    boundary, a term may ask for the outward normal, as ``normal_x`` and so on.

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
        self.normals: list[dict[str, int]] = [{}]  # 1 or -1 by axis, for parts made by `faces`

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
        parts = [
            (part | narrowed, normal)
            for part, normal in zip(self.parts, self.normals, strict=True)
            if all(part[n][0] <= a and b <= part[n][1] for n, (a, b) in narrowed.items())
        ]
        if not parts:
            raise ValueError(f"{fixed} selects no points of {self}")
        return self._with(parts)

    def faces(self, *names: str) -> "Box":
        """The boundary along each named coordinate, or along all that vary.

        Where two parts of a union touch or overlap, their common faces are left out.
        """
        for name in names:
            self._range(name)
        parts = []
        for part, normal in zip(self.parts, self.normals, strict=True):
            for name in (n for n in dict.fromkeys(names or part) if part[n][0] < part[n][1]):
                for sign, end in zip((-1, 1), part[name], strict=True):
                    pieces, beyond = [part | {name: (end, end)}], np.nextafter(end, sign * np.inf)
                    for other in (p for p in self.parts if p[name][0] <= beyond <= p[name][1]):
                        pieces = [rest for piece in pieces for rest in _difference(piece, other)]
                    parts += [(piece, normal | {name: sign}) for piece in pieces]
        if not parts:
            raise ValueError(f"{self} has no faces along {', '.join(names or self.ranges)}")
        return self._with(parts)

    def __or__(self, other: "Box") -> "Box":
        if not isinstance(other, Box) or other.ranges != self.ranges:
            raise ValueError("only parts of the same box can be joined with |")
        return self._with(
            [*zip(self.parts + other.parts, self.normals + other.normals, strict=True)]
        )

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
        if count > MAX_POINTS:
            raise ValueError(f"{count:,} points were asked for, and the limit is {MAX_POINTS:,}")
        blocks = []
        for index, part in enumerate(self.parts):
            low, high = np.array(list(part.values())).T
            free = low < high
            share = max(1, len(range(index, count, len(self.parts)))) if free.any() else 1
            points = np.tile(low, (share, 1))
            if free.any():
                sobol = torch.quasirandom.SobolEngine(free.sum(), True, int(rng.integers(2**31)))
                points[:, free] += (
                    sobol.draw(share, dtype=torch.float64).numpy() * (high - low)[free]
                )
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

    def _with(self, parts: list[tuple[Ranges, dict[str, int]]]) -> "Box":
        box = copy.copy(self)
        box.parts, box.normals = map(list, zip(*parts, strict=True))
        return box

    def __repr__(self) -> str:
        def show(name: str, low: float, high: float) -> str:
            return f"{name}={low:g}" if low == high else f"{name}=({low:g}, {high:g})"

        shown = (", ".join(show(name, *part[name]) for name in part) for part in self.parts)
        return " | ".join(f"Box({text})" for text in shown)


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
