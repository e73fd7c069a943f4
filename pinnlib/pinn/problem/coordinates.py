"""Finding a problem's coordinates, their ranges and their periods from its terms."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnlib.pinn.problem.domains import Box, Ranges
from pinnlib.pinn.problem.names import spellings
from pinnlib.pinn.problem.terms import BoundTerm, Term


def find_coordinates(terms: list[Term], fields: Sequence[str]) -> tuple[str, ...]:
    """The coordinates of the first box, or else the columns of the points that look like them."""
    for term in terms:
        if isinstance(term.where, Box):
            return tuple(term.where.ranges)
    columns = terms[0].where.names if terms else []
    differentiated = {
        columns[axis]
        for term in terms
        for name in term.arguments
        for field in fields
        if name.startswith(f"{field}_") and name not in term.where.names
        for row in spellings(name[len(field) + 1 :], columns)
        for axis in row
    }
    usual = {name for name in "xyzt" if all(name in term.where.names for term in terms)}
    found = tuple(name for name in columns if name in differentiated | usual)
    if not 1 <= len(found) <= 10:
        raise ValueError(f"say which one to ten of {columns} are coordinates, with coordinates=")
    return found


def find_ranges(terms: Sequence[BoundTerm], coordinates: Sequence[str]) -> Ranges:
    """The domain's bounding box, which no condition may leave."""
    ranges = {}
    inside = [part.term.where for part in terms if part.loss == "residual"]
    for name in coordinates:
        ends = np.array([where.extent(name) for where in inside])
        low, high = ends.min(), ends.max()
        if low == high:
            raise ValueError(f"the residual's points all have {name} = {low:g}")
        # Scattered points stop short of their boundary; a box does so only by rounding.
        slack = (high - low) * (1e-6 if all(isinstance(w, Box) for w in inside) else 0.5)
        extents = np.array([part.term.where.extent(name) for part in terms])
        for part, (first, last) in zip(terms, extents, strict=True):
            if first < low - slack or last > high + slack:
                raise ValueError(
                    f"{part.label} lies outside the domain: its {name} runs from {first:g} "
                    f"to {last:g}, and the residual's from {low:g} to {high:g}"
                )
        ranges[name] = (float(extents.min()), float(extents.max()))
    return ranges


def find_periods(
    terms: Sequence[BoundTerm], ranges: Ranges, periodic: Sequence[str] | Ranges
) -> Ranges:
    """One period of each periodic coordinate: as stated, or else as a box gives it."""
    for name in periodic:
        if name not in ranges:
            raise ValueError(f"periodic names {name!r}, which is not among {tuple(ranges)}")
    if isinstance(periodic, Mapping):
        return Box(**periodic).ranges
    if periodic and not any(isinstance(t.term.where, Box) for t in terms if t.loss == "residual"):
        raise ValueError(
            "Points do not tell the period, since they may or may not include its end: state it, "
            f"as in periodic={{{periodic[0]!r}: (0, 1)}}"
        )
    return {name: ranges[name] for name in periodic}
