"""A problem: its terms, with every name that they use checked and resolved."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib.checks import as_numbers, check_count
from pinnlib.pinn.problem.coordinates import find_coordinates, find_periods, find_ranges
from pinnlib.pinn.problem.domains import Columns, Points, Ranges
from pinnlib.pinn.problem.integrals import Integral
from pinnlib.pinn.problem.names import MultiIndex, parse
from pinnlib.pinn.problem.observations import Observations
from pinnlib.pinn.problem.terms import QUADRATURE_WEIGHT, BoundTerm, Term
from pinnlib.pinn.problem.unknown_fields import UnknownField
from pinnlib.pinn.problem.validation import check_pointwise, check_scale_is_fixed

Terms = Term | Sequence[Term]
Counts = int | Mapping[str, int] | None


@dataclass(frozen=True)
class Positive:
    """The first guess of an unknown that must stay positive; its logarithm is what is trained.

    >>> import pinnlib as pl
    >>> pl.Positive(0.2).guess
    0.2
    """

    guess: float

    def __post_init__(self) -> None:
        if not self.guess > 0:
            raise ValueError(f"Positive needs a guess above zero, not {self.guess}")


class Problem:
    """A differential equation with its conditions.

    `residual` and each of the `conditions` is a term or a list of terms; its loss is the sum of
    the mean squares of what they return. `unknowns` maps a name to a first guess, to
    ``Positive(guess)``, or to an `UnknownField`. The network is built to be periodic along the
    coordinates in `periodic`; if the equation holds on `Points`, give each period too, as in
    ``periodic={"x": (0, 1)}``.

    The coordinates are those of the boxes. Where all domains are `Points`, they are the columns
    that a derivative names, and any of x, y, z and t that all domains have; `coordinates` says
    otherwise.

    >>> import pinnlib as pl
    >>> line = pl.Box(x=(0, 1))
    >>> problem = pl.Problem(
    ...     pl.Term(line, lambda u_xx: u_xx + 2), {"bc": pl.Term(line.faces(), lambda u: u)}
    ... )
    >>> problem.coordinates, problem.losses
    (('x',), ('residual', 'bc'))
    """

    fraction = 1.0  # of the whole time interval, if this problem is one window of it

    def __init__(
        self,
        residual: Terms,
        conditions: Mapping[str, Terms],
        *,
        fields: Sequence[str] = ("u",),
        unknowns: Mapping[str, float | Positive | UnknownField] | None = None,
        periodic: Sequence[str] | Ranges = (),
        coordinates: Sequence[str] = (),
    ) -> None:
        if not isinstance(conditions, Mapping) or "residual" in conditions:
            raise ValueError("conditions must map names other than 'residual' to terms")
        self.residual, self.conditions = residual, dict(conditions)
        sought = (unknowns or {}).items()
        self.unknowns = {n: u for n, u in sought if not isinstance(u, UnknownField)}
        self.unknown_fields = {n: u for n, u in sought if isinstance(u, UnknownField)}
        self.fields, self.periodic = (*_names(fields), *self.unknown_fields), _names(periodic)
        self.losses = ("residual", *conditions)
        terms = [
            (loss, *labelled)
            for loss, given in {"residual": residual, **conditions}.items()
            for labelled in _labelled(loss, given)
        ]
        stated = [term for _, _, term in terms if not isinstance(term, Observations)]
        self.coordinates = _names(coordinates) or find_coordinates(stated, self.fields)
        declared = [*self.coordinates, *self.fields, *self.unknowns]
        if len(set(declared)) < len(declared) or not self.fields:
            raise ValueError(f"coordinates, fields and unknowns need distinct names: {declared}")
        self.terms: list[BoundTerm] = []
        for loss, label, given in terms:
            try:
                bound = given.bind(self.coordinates, self.fields, self.terms)
            except ValueError as error:
                raise ValueError(f"{label}: {error}") from None
            observed = isinstance(given, Observations)
            self.terms += [
                BoundTerm(loss, label, t, self._resolve(label, t), observed) for t in bound
            ]
        for name, field in self.unknown_fields.items():
            self.terms += field.constancy(name, self.fields, self.coordinates, self.terms)
        if any(isinstance(term, Integral) for loss, _, term in terms if loss == "residual"):
            raise ValueError("an Integral belongs among the conditions, not in the residual")
        self.ranges = find_ranges(self.terms, self.coordinates)
        stated_periods = periodic if periodic and isinstance(periodic, Mapping) else None
        self.ranges |= find_periods(self.terms, self.ranges, stated_periods or self.periodic)
        for name, guess in self.unknowns.items():
            if as_numbers(name, getattr(guess, "guess", guess)).ndim:
                raise ValueError(f"the first guess of {name!r} must be one number")
            if not any(name in part.term.arguments for part in self.terms):
                raise ValueError(f"no term asks for the unknown {name!r}, so it cannot be learned")
        for part in self.terms:
            check_pointwise(part)
        check_scale_is_fixed(self.terms, self.unknowns)

    def counts(self, points: Counts) -> dict[str, int]:
        """A user's `points`, checked, as plain numbers by the name of the loss."""
        if not isinstance(points, Mapping):
            points = {} if points is None else {"residual": points}
        for name, count in points.items():
            if name not in self.losses:
                raise ValueError(f"points names {name!r}, but the losses are {self.losses}")
            check_count(f"points for {name!r}", count)
        return {name: int(count) for name, count in points.items()}

    def shares(self, points: Counts) -> list[int | None]:
        """Each term's equal fraction of its loss's count, where `points` gives one."""
        counts, losses = self.counts(points), [part.loss for part in self.terms]
        return [max(1, counts[n] // losses.count(n)) if n in counts else None for n in losses]

    def draw(self, points: Counts, rng: np.random.Generator) -> list[Columns]:
        """Points for each term. `points` is the residual's count, or a count for each loss.

        A loss's count is shared among its terms. Without one, a term has its own `points`; or
        else all of its `Points`; or else 1,024 in the residual and 256 in a condition.
        """
        drawn = []
        for part, asked in zip(self.terms, self.shares(points), strict=True):
            where, usual = part.term.where, 1024 if part.loss == "residual" else 256
            count = part.term.points or (where.count if isinstance(where, Points) else usual)
            drawn.append(part.term.draw(asked or count, rng))
        return drawn

    def encode(self, values: Mapping[str, float]) -> Tensor:
        """What is trained for the unknowns: these values, or else the first guesses."""
        trained = [
            np.log(values.get(n, g.guess)) if isinstance(g, Positive) else values.get(n, g)
            for n, g in self.unknowns.items()
        ]
        return torch.tensor(trained, dtype=torch.float64)

    def decode(self, trained: Tensor) -> dict[str, Tensor]:
        """The unknowns by name, from what is trained for them along the last axis."""
        return {
            name: trained[..., i].exp() if isinstance(guess, Positive) else trained[..., i]
            for i, (name, guess) in enumerate(self.unknowns.items())
        }

    def _resolve(self, label: str, term: Term) -> dict[str, tuple[int, MultiIndex]]:
        """The field and derivative that each argument means, unless a column or an unknown."""
        columns = [*term.where.names, QUADRATURE_WEIGHT]
        if isinstance(term.where, Points) and not term.where.count:
            raise ValueError(f"{label} selects no points")
        if missing := [name for name in self.coordinates if name not in columns]:
            raise ValueError(f"{label} gives no value for the coordinate {missing[0]!r}")
        derivatives = {}
        for name in term.arguments:
            if name in columns and name in (*self.fields, *self.unknowns):
                raise ValueError(f"{label} asks for {name!r}, which is a column too: rename that")
            if name not in columns and name not in self.unknowns:
                try:
                    derivatives[name] = parse(name, self.coordinates, self.fields)
                except ValueError as error:
                    advice = "Name other fields in fields=, and constants to learn in unknowns="
                    raise ValueError(f"{label} {error}. {advice}") from None
        if not derivatives and not self.unknowns.keys() & term.arguments:
            raise ValueError(f"{label} asks for no field or unknown, so training cannot change it")
        return derivatives


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _labelled(loss: str, given: Any) -> list[tuple[str, Term]]:
    """A loss's terms, each with the words by which errors name it."""
    label = "the residual" if loss == "residual" else f"condition {loss!r}"
    terms = given if isinstance(given, list | tuple) else [given]
    if not terms or not all(isinstance(term, Term) for term in terms):
        raise ValueError(f"{label} must be a Term or a list of Terms, not {given!r}")
    return [(label + f" (term {i})" * (len(terms) > 1), t) for i, t in enumerate(terms, start=1)]
