"""The high frequencies of a problem, found from its terms alone, for use as Fourier features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import torch

from pinnlib.checks import as_numbers
from pinnlib.pinn.problem.domains import Points
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.problem.validation import dummy_arguments

Frequencies = dict[str, tuple[float, ...]]  # angular, by coordinate
Fourier = bool | Mapping[str, float | Sequence[float]]
SAMPLES = 4096  # on each line through the domain
LOWEST = 3.5  # periods in the domain: a tanh network needs no help with fewer
RESOLUTION = 4  # in periods: half the width of a peak in the spectrum
MOST = 12  # frequencies along one coordinate


@torch.no_grad()
def find_frequencies(problem: Problem, fourier: Fourier = True) -> Frequencies:
    """The given frequencies, checked; or for True, those at which the solution may oscillate."""
    if isinstance(fourier, Mapping) and fourier.keys() <= problem.ranges.keys():
        return {name: tuple(as_numbers(name, w).ravel().tolist()) for name, w in fourier.items()}
    if not isinstance(fourier, bool):
        raise ValueError(
            f"fourier must be True, False, or angular frequencies for some of the coordinates "
            f"{problem.coordinates}, as in {{{problem.coordinates[0]!r}: [50.0]}}, not {fourier!r}"
        )
    if not fourier:
        return {}
    found: dict[str, list[float]] = {name: [] for name in problem.coordinates}
    for part, name in product(problem.terms, problem.coordinates):
        for lines in _lines(problem, part, name):
            found[name] += [
                2 * math.pi * n / np.ptp(part.term.where.extent(name)) for n in _peaks(lines)
            ]
    for name, frequency in natural_frequencies(problem, found):
        found[name].append(frequency)
    kept = {name: _distinct(each, np.ptp(problem.ranges[name])) for name, each in found.items()}
    return {name: each for name, each in kept.items() if each}


def _arguments(problem: Problem, part: BoundTerm, count: int) -> dict[str, torch.Tensor]:
    """A term's arguments at some points: arbitrary fields, and the guesses of the unknowns."""
    guesses, values = problem.decode(problem.encode({})), dummy_arguments(part, count)
    return {n: (0 * v + guesses[n] if n in guesses else v)[:count] for n, v in values.items()}


def _lines(problem: Problem, part: BoundTerm, name: str) -> Iterator[np.ndarray]:
    """A term on lines along a coordinate, for constant fields: its sources and coefficients."""
    term, where = part.term, part.term.where
    given = where.columns if isinstance(where, Points) and len(problem.coordinates) == 1 else {}
    unordered = isinstance(where, Points) and part.loss != "residual"
    if term.group > 1 or not given and (unordered or name not in term.arguments):
        return
    normal = term.draw(8, np.random.default_rng(0)).get(f"normal_{name}", 0)
    tangent = np.resize(normal, 8) == 0  # a line must not leave a boundary
    x = np.linspace(*where.extent(name), min(SAMPLES, len(given[name])) if given else SAMPLES)
    if x[0] == x[-1] or not tangent.any():
        return
    values = {
        n: v[tangent].repeat_interleave(len(x)) for n, v in _arguments(problem, part, 8).items()
    }
    order = np.argsort(given.get(name, 0))
    along = {n: np.interp(x, given[name][order], c[order]) for n, c in given.items()} | {name: x}
    values |= {
        n: v.new_tensor(along[n]).repeat(tangent.sum()) for n, v in values.items() if n in along
    }
    with suppress(ValueError):  # the term may be undefined where a line leaves its domain
        yield from (r.nan_to_num(0, 0, 0).view(-1, len(x)).numpy() for r in part(values))


def _peaks(lines: np.ndarray) -> Iterator[float]:
    """The peaks of the lines' spectrum, in periods for each line, if the lines oscillate."""
    count, padding = lines.shape[1], 8
    rounding = 10 * count * np.finfo(lines.dtype).eps * abs(lines).max() + 1e-300
    # A period adds twice the range to the total variation. A step or a bump does not repeat.
    # Differences show a ripple on a steep trend.
    differences = (np.diff(lines, order) for order in range(3))
    periods = (abs(np.diff(v)).sum(1) / (2 * np.ptp(v, axis=1) + rounding) for v in differences)
    if count < 16 or max(map(np.max, periods)) < LOWEST - 0.1:
        return
    window = np.kaiser(count, 12)
    centred = lines - (lines @ window / window.sum())[:, None]
    size = np.linalg.norm(np.fft.rfft(window * centred, padding * (count - 1)), axis=0)
    side_lobes = size.max() * np.maximum(1e-4, 1e-2 * padding / np.arange(1, len(size) + 1))
    first = int(padding * (LOWEST - 0.25))
    left = size * (size > side_lobes) * (size > 10 * np.median(size))  # the median is the noise
    left[: first + np.argmax(np.diff(size[first:]) > 0) + 1] = 0  # the flank of a slow trend
    while left[k := left[:-1].argmax()]:
        a, b, c = np.log(size[k - 1 : k + 2])  # a parabola through these gives the exact peak
        yield (k + ((a - c) / (a - 2 * b + c) / 2 if b > max(a, c) else 0)) / padding
        left[max(0, k - padding * RESOLUTION) : k + padding * RESOLUTION] = 0


def natural_frequencies(
    problem: Problem, known: Mapping[str, Sequence[float]]
) -> list[tuple[str, float]]:
    """The frequencies of free waves, from the dispersion relation of ``a u_xx + ... + c u = f``.

    Along each coordinate in turn, the wave has the `known` frequency along the others.
    """
    found = []
    for part in (part for part in problem.terms if part.loss == "residual"):
        values = _arguments(problem, part, 32)
        rows = {name: row for name, (_, row) in part.derivatives.items()}
        zero = values | {name: 0 * values[name] for name in rows}
        once, twice = (
            {row: (part(zero | {n: zero[n] + k})[0] - part(zero)[0]) / k for n, row in rows.items()}
            for k in (1, 2)
        )
        second = {row[0]: once[row] for row in once if len(row) == 2 and row[0] == row[1]}
        linear = all(torch.allclose(once[row], twice[row], 1e-3, 0) for row in once)
        if linear and len(problem.fields) == 1 and all({*row} <= second.keys() for row in once):
            names = problem.coordinates
            for axis, a in second.items():
                c = once.get((), 0) - sum(
                    b * [*known.get(names[i], ()), 0][0] ** 2
                    for i, b in second.items()
                    if i != axis
                )
                squares = c / a - (once.get((axis,), 0) / a) ** 2  # strong damping stops a wave
                found += [(names[axis], w**0.5) for w in squares.tolist() if 0 < w < math.inf]
    return found


def _distinct(frequencies: list[float], length: float) -> tuple[float, ...]:
    """The high frequencies that are not close to an earlier one."""
    kept: list[float] = []
    for frequency in frequencies:
        periods = np.abs(frequency - np.array([0, *kept])) * length / (2 * math.pi)
        if LOWEST < periods[0] < SAMPLES and (periods[1:] > RESOLUTION / 2).all():
            kept.append(float(frequency))
    return tuple(kept[:MOST])
