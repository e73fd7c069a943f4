"""Unknown fields, such as a conductivity that varies in space."""

from collections.abc import Sequence

from pinnlib.checks import as_numbers
from pinnlib.pinn.problem.domains import Box, Points
from pinnlib.pinn.problem.names import MultiIndex
from pinnlib.pinn.problem.terms import BoundTerm, Term


class UnknownField:
    """An unknown that is a function of the named coordinates, or of all, and starts as a constant.

    It becomes the last of the problem's fields, so terms may ask for its derivatives, and `predict`
    returns it. An added equation makes it constant along the other coordinates. With observations,
    `solve` penalises its third derivatives, more strongly for more noise, and the verdict's error
    estimate assumes that it is smooth. `train` does not smooth it.

    >>> import pinnlib as pl
    >>> box = pl.Box(x=(0, 1), t=(0, 1))
    >>> heat = pl.Term(box, lambda u_t, u_x, u_xx, k, k_x: u_t - k * u_xx - k_x * u_x)
    >>> data = pl.Observations({"x": [0.3, 0.6], "t": 0.5, "u": [0.2, 0.1]}, noise=0.01)
    >>> pl.Problem(heat, {"data": data}, unknowns={"k": pl.UnknownField("x", guess=1)}).fields
    ('u', 'k')
    """

    def __init__(self, *coordinates: str, guess: float) -> None:
        if as_numbers("guess", guess).ndim:
            raise ValueError(f"the guess of an UnknownField must be one number, not {guess!r}")
        self.coordinates, self.guess = coordinates, float(guess)

    def constancy(
        self, name: str, fields: Sequence[str], coordinates: Sequence[str], terms: list[BoundTerm]
    ) -> list[BoundTerm]:
        """The equations that make the field constant along the other coordinates."""
        if not set(self.coordinates) <= set(coordinates):
            raise ValueError(f"{name!r} can depend on {coordinates}, but not on {self.coordinates}")
        where, label = (
            domain_of(name, field := fields.index(name), terms),
            f"the constancy of {name}",
        )
        return [
            BoundTerm("residual", label, *derivative_term(where, field, (axis,)), False)
            for axis, coordinate in enumerate(coordinates)
            if self.coordinates and coordinate not in self.coordinates
        ]


def domain_of(name: str, field: int, terms: list[BoundTerm]) -> Box | Points:
    """The domain of the first term that asks for this field."""
    for part in terms:
        if any(index == field for index, _ in part.derivatives.values()):
            return part.term.where
    raise ValueError(f"no term asks for the unknown {name!r}, so it cannot be learned")


def derivative_term(where: Box | Points, field: int, row: MultiIndex) -> tuple[Term, dict]:
    """The term that sets one derivative of a field to zero, and the meaning of its argument."""
    term = Term(where, lambda **values: values["the derivative"])
    term.arguments = ("the derivative",)
    return term, {"the derivative": (field, row)}
