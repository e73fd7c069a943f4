"""Terms: a function that must be zero, and the domain on which it must."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from pinnlib.checks import check_count
from pinnlib.pinn.problem.domains import Box, Columns, Points
from pinnlib.pinn.problem.names import MultiIndex

QUADRATURE_WEIGHT = "quadrature weight"  # a column of the points of an `Integral`


def argument_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's arguments that have no default."""
    return tuple(
        p.name if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) else f"*{p.name}"
        for p in inspect.signature(function).parameters.values()
        if p.default is p.empty
    )


class Term:
    """A function that must be zero at each point of a domain: an equation or a condition.

    The function's argument names say what it needs: coordinates and other columns of the
    domain, fields, their derivatives up to the fourth (``u_x``, ``u_xt``, ``u_theta_theta``),
    and unknowns. Each arrives as a tensor of shape ``(N,)``; an argument with a default is left
    alone. The function works point by point, and returns a tensor of that shape or a tuple of
    such. `points` is how many points to draw, in all.

    >>> import pinnlib as pl
    >>> box = pl.Box(x=(0, 1), t=(0, 1))
    >>> pl.Term(box, lambda u_t, u_xx, k=0.1: u_t - k * u_xx).arguments
    ('u_t', 'u_xx')
    """

    group = 1  # how many consecutive points make one residual
    nodes = 1  # for an integral: how many quadrature nodes it has, which are then its `group`
    noise: float | None = None  # for observations: the standard deviation of their noise, if known

    def __init__(
        self, where: Box | Points, function: Callable[..., Any], points: int | None = None
    ) -> None:
        if not isinstance(where, Box | Points) or not callable(function):
            raise ValueError("a Term takes a Box or Points, and then a function")
        if points is not None:
            check_count("points", points)
        self.where, self.function, self.points = where, function, points
        self.arguments = argument_names(function)

    def bind(
        self, coordinates: Sequence[str], fields: Sequence[str], earlier: Sequence["BoundTerm"]
    ) -> list["Term"]:
        """The terms that this one stands for, in a problem with these names and `earlier` terms."""
        return [self]

    def draw(self, count: int, rng: np.random.Generator) -> Columns:
        """The columns of `count` points."""
        return self.where.draw(count, rng)


class Periodic(Term):
    """A periodic boundary condition, as a penalty on the difference between two opposite faces.

    By default it matches each field, and its derivatives along `along` up to one order below the
    equation's. `names` gives other quantities to match, and `points` counts pairs of points.
    To build periodicity into the network instead, see `Problem`.

    >>> import pinnlib as pl
    >>> box = pl.Box(x=(-1, 1), t=(0, 1))
    >>> heat = pl.Term(box, lambda u_t, u_xx: u_t - u_xx)
    >>> pl.Problem(heat, {"bc": pl.Periodic(box, "x")}).terms[1].term.arguments
    ('u', 'u_x')
    """

    group = 2

    def __init__(
        self, box: Box, along: str, names: Sequence[str] = (), points: int | None = None
    ) -> None:
        if not isinstance(box, Box):
            raise ValueError("Periodic takes a Box, a coordinate's name and the names to match")
        super().__init__(box.faces(along), self._jumps, points)
        self.along, self.ends = along, box.extent(along)
        self.low_face = box.at(**{along: self.ends[0]})
        self.arguments = (names,) if isinstance(names, str) else tuple(names)

    def bind(
        self, coordinates: Sequence[str], fields: Sequence[str], earlier: Sequence["BoundTerm"]
    ) -> list[Term]:
        """This term, with the quantities to match taken from the equation unless they are given."""
        axis, term = coordinates.index(self.along), copy.copy(self)
        used = [d for t in earlier if t.loss == "residual" for d in t.derivatives.values()]
        term.arguments = self.arguments or tuple(
            field + f"_{self.along}" * order
            for i, field in enumerate(fields)
            for order in range(max([1, *(row.count(axis) for f, row in used if f == i)]))
        )
        return [term]

    def draw(self, count: int, rng: np.random.Generator) -> Columns:
        """Each point of the low face, followed by its image on the high face."""
        pairs = {name: c.repeat(2) for name, c in self.low_face.draw(count, rng).items()}
        pairs[self.along][1::2] = self.ends[1]
        return pairs

    @staticmethod
    def _jumps(**values: Tensor) -> tuple[Tensor, ...]:
        return tuple(value[1::2] - value[::2] for value in values.values())


@dataclass(frozen=True, eq=False)
class BoundTerm:
    """A term inside a problem: the loss that it adds to, and the derivatives that it needs."""

    loss: str
    label: str
    term: Term
    derivatives: dict[str, tuple[int, MultiIndex]]
    observed: bool

    @property
    def is_on_given_points(self) -> bool:
        """Whether the term stands for a curve or a region of which only some points are known."""
        where = self.term.where
        return isinstance(where, Points) and where.count > 2 and not self.observed

    def __call__(self, values: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        """The term's residuals, given a tensor of shape ``(N,)`` for each of its arguments."""
        shape = (len(values[self.term.arguments[0]]) // self.term.group,)
        try:
            returned = self.term.function(**{name: values[name] for name in self.term.arguments})
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            cause = str(error).split(" Use tensor.detach()")[0]  # that advice would not help
            raise ValueError(
                f"{self.label} failed: {cause}\nIts arguments are tensors of shape (N,), for any "
                "N: use torch's functions on them. Wrap a NumPy function of the coordinates, as in "
                "torch.as_tensor(np.interp(t, times, values)), or give arrays as columns of Points."
            ) from error
        residuals = tuple(returned) if isinstance(returned, tuple | list) else (returned,)
        for residual in residuals or (None,):
            if not isinstance(residual, Tensor) or not residual.is_floating_point():
                kind = getattr(residual, "dtype", type(residual).__name__)
                raise ValueError(f"{self.label} must return a tensor of real numbers, not {kind}")
            if residual.shape != shape:
                raise ValueError(
                    f"{self.label} must return one value a point, of shape {shape}, "
                    f"but returned shape {tuple(residual.shape)}"
                )
        return residuals
