"""Counting conditions, which finds a missing one even if the basis is too coarse to show it."""

from pinnlib.pinn.problem.domains import Box
from pinnlib.pinn.verdict.linearisation import Linearisation
from pinnlib.pinn.verdict.probing import is_interior


def axes_without_enough_conditions(linear: Linearisation) -> list[str]:
    """The coordinates along which an equation of order k has fewer than k conditions.

    Only conditions on the faces or slices of a box can be counted. If there are others, or
    observations, the result is empty.
    """
    problem = linear.problem
    given = dict.fromkeys(problem.coordinates, 0)
    needed = dict(given)
    for block in linear.blocks:
        where = block.term.term.where
        if linear.constraints or not isinstance(where, Box) or block.term.term.nodes > 1:
            return []
        is_equation = is_interior(problem, block.term)
        if is_equation and block.term.loss != "residual":  # a condition on a whole region
            return []
        for axis, name in enumerate(problem.coordinates):
            slices = {part[name] for part in where.parts if part[name][0] == part[name][1]}
            given[name] += len(slices) + 4 * (name in getattr(where, "space", ()))  # not countable
            if is_equation:
                needed[name] = max(needed[name], block.orders[axis])
    return [name for name in given if name not in problem.periodic and given[name] < needed[name]]
