"""An initial-value problem, restricted to a window of time."""

import copy
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.engine.taylor import closure
from pinnlib.pinn.problem.domains import Box
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm, Term
from pinnlib.pinn.problem.validation import dummy_arguments
from pinnlib.pinn.verdict.accumulation import JOIN, Window


def time_coordinate(problem: Problem) -> str | None:
    """The coordinate at whose start, and at no other value of which, a condition is given."""
    if problem.unknowns or problem.unknown_fields or any(term.observed for term in problem.terms):
        return None
    found = []
    for axis, (name, (low, _)) in enumerate(problem.ranges.items()):
        spans = [span for term in problem.terms for span in _spans(term.term, name)]
        evolves = any(axis in row for t in problem.terms for _, row in t.derivatives.values())
        if evolves and name not in problem.periodic and {a for a, b in spans if not a < b} == {low}:
            found.append(name)
    return min(found, key=lambda name: name not in ("t", "time"), default=None)


def _spans(term: Term, name: str) -> list[tuple[float, float]]:
    """The range of a coordinate in each part of a term's domain; NaN if it cannot be divided."""
    low, high = term.where.extent(name)
    if not isinstance(term.where, Box) or name not in getattr(term, "others", [name]):
        return [(low if low == high else np.nan, high)]
    return [part[name] for part in term.where.parts]


@torch.no_grad()
def switching_times(problem: Problem, time: str) -> list[float]:
    """The times at which a term begins, ends or jumps, as when a source is switched on."""
    found = {end for term in problem.terms for span in _spans(term.term, time) for end in span}
    for term in (t for t in problem.terms if time in t.term.arguments and t.term.group == 1):
        places, cells = (1, 1_048_573) if len(problem.coordinates) == 1 else (64, 32_749)  # primes
        given = {name: v[:places, None] for name, v in dummy_arguments(term, places).items()}
        times = np.linspace(*term.term.where.extent(time), cells + 1)

        def changes(t: np.ndarray, term: BoundTerm = term, given: dict = given) -> np.ndarray:
            given = given | {time: torch.tensor(t.ravel()).expand(len(given[time]), -1)}
            values = term({n: v.expand_as(given[time]).flatten() for n, v in given.items()})
            return torch.stack(values).view(-1, *t.shape).diff().nan_to_num().abs().sum(0).numpy()

        step = changes(times)
        jumps = 1 + np.flatnonzero(step[1:-1] > 10 * (step[:-2] + step[2:]) + 1e-6 * step.max())
        if 0 < len(jumps) < 1000:
            ends = np.stack([times[jumps], times[jumps + 1]], 1)
            for _ in range(40):  # bisection, to within rounding
                halves = np.linspace(ends[:, 0], ends[:, 1], 3, axis=1)
                ends = np.take_along_axis(halves, changes(halves).argmax(1)[:, None] + [0, 1], 1)
            near = 1e-9 * np.ptp(times)
            found |= {t for t in ends[:, 1].tolist() if all(abs(t - s) > near for s in found)}
    return sorted(found)


def window_problem(
    problem: Problem, time: str, start: float, end: float, previous: Window | None
) -> Problem:
    """The problem from `start` to `end`. The `previous` window gives its initial conditions."""
    losses: dict[str, list[Term]] = {}
    for bound in problem.terms:
        spans, term = _spans(bound.term, time), copy.copy(bound.term)
        if any(a < end and start < b or b == start and not previous for a, b in spans):
            for name, where in vars(bound.term).items():
                if isinstance(where, Box):
                    setattr(term, name, _restricted(where, time, start, end, not previous))
            losses.setdefault(bound.loss, []).append(term)
            if previous and term.group == 1 and isinstance(term.where, Box):
                for joint in _continuity(problem, bound, term.where, time, previous):
                    losses.setdefault(JOIN, []).append(joint)
    periods = {name: problem.ranges[name] for name in problem.periodic}
    names: dict[str, Any] = {"fields": problem.fields, "coordinates": problem.coordinates}
    window = Problem(losses.pop("residual"), losses, periodic=periods, **names)
    window.fraction = (end - start) / np.ptp(problem.ranges[time])
    return window


def _restricted(where: Box, time: str, start: float, end: float, first: bool) -> Box:
    box = where._with(
        [
            (part | {time: (max(a, start), min(b, end))}, normal)
            for part, normal in zip(where.parts, where.normals, strict=True)
            for a, b in [part[time]]
            if a < end and start < b or b == start and first
        ]
    )
    box.ranges = where.ranges | {time: (start, end)}
    return box


def _continuity(
    problem: Problem, bound: BoundTerm, where: Box, time: str, previous: Window
) -> list[Term]:
    """For a term of order k in time: the field and its first k - 1 time derivatives continue."""
    axis, start = problem.coordinates.index(time), where.ranges[time][0]
    used = bound.derivatives.values()
    wanted = sorted({(f, order) for f, row in used for order in range(row.count(axis))})
    names = [problem.fields[f] + f"_{time}" * order for f, order in wanted]
    rows = closure((axis,) * order for _, order in wanted)

    @functools.lru_cache(maxsize=4)  # the steps of one round use the same points
    def jet(points: bytes) -> Tensor:
        array = np.frombuffer(points).reshape(-1, len(problem.coordinates))
        found = derivatives(previous.network, torch.tensor(array), rows)
        functions = previous.basis.at(dict(zip(problem.coordinates, array.T, strict=True)), [*rows])
        return found + torch.stack([previous.shift @ functions[row].T for row in rows], 1).to(found)

    def jumps(**values: Tensor) -> list[Tensor]:
        columns = [values[name].double().cpu().numpy() for name in problem.coordinates]
        before = jet(np.stack(columns, -1).tobytes())
        return [values[name] - before[at] for name, at in zip(names, wanted, strict=True)]

    term = Term(where.at(**{time: start}), jumps)
    term.arguments = (*names, *problem.coordinates)
    return [term] if wanted else []
