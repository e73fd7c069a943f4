"""New points on which to check a fit, with quadrature weights. They seek what training missed."""

from typing import NamedTuple

import numpy as np
import torch

from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.domains import Box, Columns, Points
from pinnlib.pinn.problem.integrals import Integral
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm

SEARCH = 2**18  # points on which an equation is searched for narrow features, with no network
MAX_OBSERVATIONS = 4096


class Sample(NamedTuple):
    """One term's points. A weight is the fraction of the domain that a residual stands for."""

    columns: Columns
    weights: np.ndarray
    narrow: int = 0  # how many of the last points lie in a narrow feature of the term


def validation_samples(problem: Problem, fit: Fit, count: int) -> list[Sample]:
    """For each term, about `count` points that were not trained on, if its domain has such."""
    rng = np.random.default_rng([0, 4])  # training uses no such seed
    maps = {name: _refined_axis(problem, fit, name, rng) for name in problem.coordinates}
    samples = []
    for bound in problem.terms:
        term, interior = bound.term, is_interior(problem, bound)
        if isinstance(term, Integral):
            columns = term.draw(count, rng, rule=1)
            size = len(columns[problem.coordinates[0]]) // term.nodes
            samples.append(Sample(columns, np.full(size, 1 / size)))
            continue
        if isinstance(term.where, Points):
            if can_interpolate(problem, bound):
                columns = _between(term.where, problem, count, rng)
            else:
                columns = term.draw(MAX_OBSERVATIONS if bound.observed else count, rng)
            size = len(columns[problem.coordinates[0]])
            samples.append(Sample(columns, np.full(size, 1 / size)))
            continue
        # In many dimensions, most polynomials are determined by their values on the boundary.
        columns = term.draw(count if interior or len(maps) > 3 else count // 5, rng)
        weights = np.ones(len(columns[problem.coordinates[0]]))
        for name, (uniform, nodes, breaks) in maps.items() if type(term.where) is Box else ():
            cell = np.searchsorted(uniform, columns[name]).clip(1, len(nodes) - 1) - 1
            stretch = (np.diff(nodes) / np.diff(uniform))[cell]
            weights *= np.where(np.isin(columns[name], breaks), 1, stretch)
            columns[name] = np.interp(columns[name], uniform, nodes)
        sample = Sample(columns, weights[:: term.group] / weights[:: term.group].sum())
        samples.append(_with_narrow_features(bound, sample, fit, interior, rng))
    return samples


def is_interior(problem: Problem, bound: BoundTerm) -> bool:
    """Whether a term holds on a region of full dimension, and not on a boundary."""
    where = bound.term.where
    if isinstance(where, Box) and bound.term.nodes == 1:
        return where.is_solid
    return bound.loss == "residual"


def can_interpolate(problem: Problem, bound: BoundTerm) -> bool:
    """Whether a term on `Points` holds between them too, and needs only the coordinates there."""
    where = bound.term.where
    data = set(bound.term.arguments).intersection(where.names) - set(problem.coordinates)
    return isinstance(where, Points) and where.count > 1 and bound.loss == "residual" and not data


def _refined_axis(
    problem: Problem, fit: Fit, name: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A monotone map of one coordinate that moves points to where the fit changes abruptly.

    It is piecewise linear, from the first array to the second, and keeps the third array fixed:
    the ends of all boxes. A cell is divided while the trapezoidal rule on the fit's derivative
    does not reproduce the fit's change across it, so a jump between two nodes is found.
    """
    axis, (low, high) = problem.coordinates.index(name), problem.ranges[name]
    boxes = [t.term.where for t in problem.terms if isinstance(t.term.where, Box)]
    breaks = np.unique([low, high, *(end for b in boxes for p in b.parts for end in p[name])])
    drawn = problem.terms[0].term.draw(1 if len(problem.coordinates) == 1 else 8, rng)
    lines = np.stack([drawn[n] for n in problem.coordinates], -1)

    def along(x: np.ndarray) -> np.ndarray:
        points = np.repeat(lines[:, None], len(x), 1)
        points[..., axis] = x
        jet = derivatives(fit.network, torch.tensor(points).flatten(0, 1), ((), (axis,)))
        return jet.unflatten(2, (len(lines), -1)).double().cpu().numpy()

    # Like Chebyshev nodes, these are denser near the ends, where a polynomial can change fastest.
    fractions = np.sin(np.linspace(0, np.pi / 2, 2 + 128 // len(breaks))[1:-1, None]) ** 2
    nodes = np.union1d(breaks, breaks[:-1] + fractions * np.diff(breaks))
    jet = along(nodes)
    size = np.ptp(jet[:, 0], axis=(1, 2)) + 1e-2 * abs(jet[:, 0]).max((1, 2)) + 1e-300
    for _ in range(10):
        trapezoid = (jet[:, 1, :, 1:] + jet[:, 1, :, :-1]) / 2 * np.diff(nodes)
        unexplained = (abs(np.diff(jet[:, 0]) - trapezoid) / size[:, None, None]).max((0, 1))
        worst = np.argsort(-unexplained)[: min(16, (unexplained > 1e-4).sum())]
        if not len(worst):
            break
        new = np.linspace(nodes[worst], nodes[worst + 1], 5)[1:-1].ravel()
        nodes, order = np.unique(np.append(nodes, new), return_index=True)
        jet = np.concatenate([jet, along(new)], -1)[..., order]
    mass = ((nodes - low) / (high - low) + np.linspace(0, 1, len(nodes))) / 2
    return np.interp(mass, mass[np.isin(nodes, breaks)], breaks), nodes, breaks


@torch.no_grad()
def _with_narrow_features(
    bound: BoundTerm, sample: Sample, fit: Fit, interior: bool, rng: np.random.Generator
) -> Sample:
    """The sample with some points added at which the term, for constant arguments, is unusual."""
    term = bound.term
    if not set(term.arguments) & set(fit.coordinates):
        return sample
    like, searched = next(fit.network.parameters()), 0
    while True:
        pool = term.draw(SEARCH if interior else SEARCH // 16, rng)
        count = len(pool[fit.coordinates[0]])
        constants = {name: rng.uniform(0.5, 1) for name in bound.derivatives} | fit.unknowns
        values = {name: like.new_tensor(c).expand(count) for name, c in constants.items()}
        values |= {name: torch.tensor(column).to(like) for name, column in pool.items()}
        value, searched = torch.stack(bound(values)).cpu().numpy(), searched + count
        low, high = np.quantile(value[:, :4096], [0.002, 0.998], axis=1, keepdims=True)
        (rows,) = np.nonzero((abs(value - (low + high) / 2) > high - low).any(0))
        if len(rows):
            break
        # An equation that takes a coordinate, but seems constant, probably has a narrower feature.
        if not interior or (low < high).any() or searched >= 64 * count * fit._problem().fraction:
            return sample
    chosen = rng.permutation(rows)[:64]
    columns = {name: np.append(c, pool[name][chosen]) for name, c in sample.columns.items()}
    weights = np.full(len(chosen), len(rows) / searched / len(chosen))
    return Sample(columns, np.append(sample.weights, weights), len(chosen))


def _between(where: Points, problem: Problem, count: int, rng: np.random.Generator) -> Columns:
    """Points on the segments between given points and their nearest neighbours."""
    from scipy.spatial import KDTree

    given = np.stack([where.columns[name] for name in problem.coordinates], -1)
    scaled = given / np.ptp(list(problem.ranges.values()), axis=1)
    first, near = rng.integers(len(given), size=count), min(2 * given.shape[1], len(given) - 1)
    neighbours = KDTree(scaled).query(scaled[first], near + 1)[1]
    second = neighbours[np.arange(count), rng.integers(1, near + 1, count)]
    points = given[first] + rng.random((count, 1)) * (given[second] - given[first])
    return dict(zip(problem.coordinates, points.T, strict=True))
