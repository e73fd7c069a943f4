"""The collocation points on which `solve` trains."""

import sys
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.problem.domains import Box, Columns, Points, Shape
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.solve.grading import draw_near_corners
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.state import Run, State
from pinnlib.pinn.solve.validation_points import draw
from pinnlib.pinn.solve.weighting import corner_weights

Scored = tuple[Columns, np.ndarray]  # points, with a score for each


def length(columns: Columns) -> int:
    """The number of points."""
    return len(next(iter(columns.values())))


def point_counts(run: Run, parameters: int) -> list[int]:
    """Each term's number of points: as the user says, or about two residuals for each parameter.

    A network that is larger than any that `solve` would choose gets fewer points than parameters,
    which keeps its steps affordable.
    """
    problem, settings = run.problem, run.settings
    size = parameters if parameters <= settings.max_parameters else settings.max_parameters // 2
    equations, counts = sum(term.loss == "residual" for term in run.scaler.terms), []
    for term, asked in zip(problem.terms, problem.shares(run.points), strict=True):
        where = term.term.where
        if term.loss == "residual":
            per_parameter = settings.equation_points / equations**0.75
        else:
            faces = len(where.parts) / term.term.group if isinstance(where, Box) else 3
            if isinstance(where, Shape):  # one part can be long, and many parts can be short
                faces = min(max(faces, where.shares.sum() / term.term.group), 12)
            per_parameter = settings.face_points * faces / equations**0.5
        usual = term.term.points or max(settings.min_points, round(per_parameter * size))
        available = where.count if isinstance(where, Points) else sys.maxsize
        counts.append(int(min(asked or (available if term.observed else usual), available)))
    return counts


def new_points(run: Run, term: BoundTerm, count: int, rng: np.random.Generator) -> Columns:
    """Uniform points, and some more around each singular corner."""
    where, corners = term.term.where, run.scaler.corners
    wanted = min(int(run.settings.near_corners * count), count - 1)
    if not (corners and wanted > 0 and isinstance(where, Box) and term.term.group == 1):
        return draw(run.problem, term, count, rng)
    near = draw_near_corners(run.problem, corners, where, wanted, rng)
    uniform = draw(run.problem, term, count - length(near), rng)
    return {name: np.append(column, near[name]) for name, column in uniform.items()}


def resample(run: Run, state: State, scales: Scales) -> Sequence[Columns]:
    """The next round's points for each term."""
    problem, settings, (network, theta) = run.problem, run.settings, state.model
    rng = np.random.default_rng([run.seed, 3, state.step])
    wanted = list(zip(problem.terms, point_counts(run, len(theta)), strict=True))
    if state.objective is None or state.leverage is None:
        return [new_points(run, term, count, rng) for term, count in wanted]
    drawn = state.objective.residuals.drawn
    if not settings.resample:
        return drawn
    pool = [new_points(run, term, settings.candidates * count, rng) for term, count in wanted]
    r = Residuals(problem, network, pool)(theta) * torch.cat(corner_weights(run, state, pool))
    old = score_points(run, drawn, state.leverage, scales.term_magnitude**0)
    new = score_points(run, pool, r.square(), scales.term_magnitude**-2)
    return [select(run, *wanted[i], old[i], new[i], rng) for i in range(len(wanted))]


def score_points(
    run: Run, drawn: Sequence[Columns], values: Tensor, factors: Tensor
) -> list[Scored]:
    """Sum a value for each residual, times its block's factor, to a score for each point."""
    scores = {
        term: np.zeros(length(columns) // term.term.group)
        for term, columns in zip(run.problem.terms, drawn, strict=True)
    }
    blocks = values.split([len(scores[term]) for term in run.scaler.terms])
    for term, block, factor in zip(run.scaler.terms, blocks, factors, strict=True):
        scores[term] += (factor * block).nan_to_num(0, 0).cpu().numpy()
    return list(zip(drawn, scores.values(), strict=True))


def select(
    run: Run, term: BoundTerm, count: int, old: Scored, candidates: Scored, rng: np.random.Generator
) -> Columns:
    """The old points of highest score, candidates in proportion to their score, and new points."""
    settings = run.settings
    if length(old[0]) == length(candidates[0]) or term.observed:  # there is nothing to choose from
        return new_points(run, term, count, rng)
    # The largest priorities are a sample without replacement, with probabilities as the scores.
    priority = candidates[1] / rng.exponential(size=len(candidates[1]))
    sources = (*old, settings.keep_by_leverage), (candidates[0], priority, settings.add_by_residual)
    group, chosen = term.term.group, []
    for columns, score, fraction in sources:
        best = np.argsort(-score, kind="stable")[: int(fraction * count)]
        rows = (group * best[:, None] + np.arange(group)).ravel()
        chosen.append({name: column[rows] for name, column in columns.items()})
    chosen.append(new_points(run, term, count - sum(map(length, chosen)) // group, rng))
    return {name: np.concatenate([each[name] for each in chosen]) for name in chosen[0]}
