"""The smoothness penalty on unknown fields, as further terms of a problem."""

import copy

import numpy as np

from pinnlib.pinn.problem.domains import Points
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.problem.unknown_fields import derivative_term, domain_of
from pinnlib.pinn.problem.validation import dummy_arguments

PENALTY = "smoothness penalty"  # the name of its loss


def with_penalty(problem: Problem, points: int | None = None) -> Problem:
    """A copy in which each third derivative of an unknown field is observed to be zero.

    If there are more fields than equations, and just as many are not observed, those count as
    unknown fields too. `points` fixes so many points at which the derivatives are taken.
    """
    terms, along = problem.terms, {n: f.coordinates for n, f in problem.unknown_fields.items()}
    observed = {name for part in terms if part.observed for name in part.derivatives}
    if not observed:
        return problem
    others = [name for name in problem.fields if name not in observed]
    equations = sum(len(t(dummy_arguments(t, 2))) for t in terms if t.loss == "residual")
    if not along and len(others) == len(problem.fields) - equations:
        along = dict.fromkeys(others, ())
    problem = copy.copy(problem)
    for name, coordinates in along.items():
        where = domain_of(name, field := problem.fields.index(name), terms)
        where = Points(**where.draw(points, np.random.default_rng(0))) if points else where
        for axis in map(problem.coordinates.index, coordinates or problem.coordinates):
            term, derivatives = derivative_term(where, field, (axis,) * 3)
            problem.terms = [*problem.terms, BoundTerm(PENALTY, PENALTY, term, derivatives, True)]
    return problem
