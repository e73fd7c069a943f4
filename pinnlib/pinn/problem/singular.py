"""Singular features: the functions r^a f(theta) that a solution contains near its corners.

Close to a corner, only the highest derivatives of each term matter. Substituting r^a f(theta) then
gives an eigenvalue problem for a and f. For a small exponent a, the derivatives are unbounded, so
a smooth network approximates the function badly, unless it receives the function as an input.
Boundary data that disagree at the corner add a function such as theta or r log r.

Each f is a Fourier series, which is accurate in the wedge and smooth on the rest of the circle.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.problem.corners import Corner, Operator, find_corners, plane_axes
from pinnlib.pinn.problem.names import MultiIndex
from pinnlib.pinn.problem.problem import Problem

K = np.arange(-28, 29)  # the harmonics; the outer four are kept free for derivatives
ANGLES = 80  # at which the equations are imposed
MAX_CORNERS, MAX_FEATURES = 64, 48
# For each corner: "axes", "tip", "size" (the unit of r), "exponents" and Fourier "coefficients".
# A feature is the sum of two such functions: two nearly equal exponents give a logarithm.
Singularities = list[dict[str, Any]]


def find_singularities(problem: Problem) -> Singularities:
    """The singular features of an elliptic problem in a plane, the strongest first."""
    axes, found = plane_axes(problem), []
    for corner in itertools.islice(find_corners(problem, axes), MAX_CORNERS if axes else 0):
        found += [(*mode, corner.tip) for mode in features(corner, len(problem.fields))]
    found = sorted(found, key=lambda mode: mode[0])[:MAX_FEATURES]
    return [
        {
            "axes": axes,
            "tip": torch.tensor(tip, dtype=torch.complex128),
            "size": float(min(np.ptp(problem.ranges[problem.coordinates[i]]) for i in axes)),
            "exponents": torch.tensor(np.array([a for _, a, _, at in found if at == tip])),
            "coefficients": torch.tensor(np.array([c for _, _, c, at in found if at == tip])),
        }
        for tip in dict.fromkeys(tip for *_, tip in found)
    ]


def differentiate(a: Any, c: np.ndarray, row: MultiIndex) -> np.ndarray:
    """The Fourier coefficients of a derivative of r^a f(theta), from those of f (the last axis)."""
    for done, axis in enumerate(row):
        down, up = np.roll(c * (a - done + K), -1, -1), np.roll(c * (a - done - K), 1, -1)
        c = 0.5j * (down - up) if axis else 0.5 * (down + up)
    return c


def singular_jets(corners: Singularities, points: Tensor, rows: tuple) -> list[Tensor]:
    """The jet, (..., rows, N), of each feature: the real part of r^a f(theta)."""
    jets: list[Tensor] = []
    for corner in corners:
        axes, size, a, c = (corner[key] for key in ("axes", "size", "exponents", "coefficients"))
        z = (torch.complex(*points[..., axes].double().unbind(-1)) - complex(corner["tip"])) / size
        r = z.abs().clamp(min=1e-12)[..., None]
        turns = (z[..., None] / r).expand(*z.shape, K[-1]).cumprod(-1)
        harmonics = torch.cat([turns.flip(-1).conj(), torch.ones_like(turns[..., :1]), turns], -1)
        powers, each = (a.flatten().to(z) * r.log()).exp(), []
        for row in rows:
            own = tuple(axes.index(axis) for axis in row if axis in axes)
            series = differentiate(a.numpy()[..., None], c.numpy(), own) * (len(own) == len(row))
            values = (harmonics @ z.new_tensor(series).flatten(0, 1).T * powers).real
            each.append((values[..., ::2] + values[..., 1::2]) / (size * r) ** len(row))
        jets += torch.stack(each, -3).to(points).unbind(-1)
    return jets


def features(corner: Corner, fields: int) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """A corner's independent features, each with the exponent of the solution that it is from."""
    shifts = _shifts(corner.equations, fields)
    coefficients = [v for edge in corner.conditions for each in edge for v in each.values()]
    if shifts is None or not np.isfinite(coefficients).all():
        return
    wedge = Wedge(corner, shifts)
    earlier: list[tuple[np.ndarray, ...]] = []
    for a, series in wedge.solutions():
        for f, phase in itertools.product(range(fields), (1, 1j)):
            own, c = a - shifts[f], phase * series[:, f]
            on_arcs = np.array([[0.1], [0.3], [1]]) ** own
            values = (on_arcs @ c @ wedge.waves).real.ravel()
            for exponents, other, unit in earlier:  # Gram-Schmidt among those of one exponent
                if abs(exponents - own).max() < 1e-4:
                    c, values = c - (values @ unit) * other, values - (values @ unit) * unit
            if (size := np.linalg.norm(values)) > 3e-3:
                earlier.append((own, c / size, values / size))
                yield a.real.mean(), own, c / size


class Wedge:
    """The highest derivatives of a corner's terms, for fields r^(a - shift) f(theta)."""

    def __init__(self, corner: Corner, shifts: tuple[int, ...]) -> None:
        theta = np.interp(np.cos(np.linspace(0, np.pi, ANGLES)), (-1, 1), corner.angles)
        on_arc = np.exp(1j * np.outer(K, theta))
        self.shifts, self.waves = shifts, on_arc / ANGLES**0.5
        # The rows of `basis` are the smoothest series that are orthonormal on the wedge.
        smooth = (abs(K) <= K[-1] - 4) / (1 + K**2 / 4) ** 2
        U, sigma, _ = np.linalg.svd(smooth[:, None] * self.waves, full_matrices=False)
        self.basis = (U.conj() / sigma)[:, sigma > 1e-9].T * smooth
        units = _units([_principal(each, shifts) for each in corner.equations])
        places = self.waves, on_arc[:, -1:], on_arc[:, :1]
        self.terms, sizes = [], []
        for group, place in zip((corner.equations, *corner.conditions), places, strict=True):
            for operator in group:
                top = {key: v * units[key[0]] for key, v in _principal(operator, shifts).items()}
                sizes.append(max(map(abs, top.values())))
                self.terms.append(({key: v / sizes[-1] for key, v in top.items()}, place))
        self.orders = np.array([_order(operator, shifts) for operator, _ in self.terms])
        self.data = np.divide(corner.data, sizes[len(shifts) :])

    def matrix(self, a: complex) -> np.ndarray:
        """The residuals of the equations and then of the conditions, for each field's basis."""
        blocks = []
        for operator, place in self.terms:
            blocks.append(np.zeros((len(self.shifts), len(self.basis), place.shape[1]), complex))
            for (f, row), value in operator.items():
                blocks[-1][f] += value * differentiate(a - self.shifts[f], self.basis, row) @ place
        return np.concatenate(blocks, -1).reshape(len(self.shifts) * len(self.basis), -1).T

    def solutions(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each singular solution: two exponents, and their series, (2, fields, harmonics)."""
        fields, order = len(self.shifts), self.orders.max()
        # The matrix is a polynomial in a - guess. A companion matrix has the inverses of its roots.
        guess, steps = order / 2 - 0.2 + 0.4j, np.arange(order + 1)
        samples = np.array([self.matrix(guess + step) for step in steps])
        M = np.tensordot(np.linalg.inv(np.vander(steps, increasing=True)), samples, 1)
        if not order or np.linalg.svd(M[0], compute_uv=False)[-1] < 1e-3:
            return  # a condition is missing
        A = np.linalg.lstsq(M[0], np.hstack([*M[1:]]), rcond=None)[0]
        inverses, vectors = np.linalg.eig(np.vstack([-A, np.eye(len(A) * (order - 1), A.shape[1])]))
        for inverse, v in zip(inverses, vectors[: len(A)].T, strict=True):
            a, v = guess + 1 / (inverse or 1e-9), v / (np.linalg.norm(v) or 1)
            # Below this range the energy is infinite, and above it the function is smooth enough.
            singular = -0.9 < a.real - order / 2 < 0.5 and abs(a - round(a.real)) > 0.03
            if singular and -1e-3 < a.imag < 1 and np.linalg.norm(self.matrix(a) @ v) < 3e-2:
                yield np.array([a, a]), np.array([v.reshape(fields, -1) @ self.basis] * 2) / 2
        for k in set(self.orders[fields:][self.data != 0].tolist()):
            data = np.append(np.zeros(fields * ANGLES), self.data * (self.orders[fields:] == k))
            pair = k + np.array([-1e-2, 1e-2], complex)  # the matrix can be singular at k itself
            v = [
                np.linalg.lstsq(self.matrix(a), data / abs(data).max(), rcond=None)[0] for a in pair
            ]
            series = np.reshape(v, (2, fields, -1)) @ self.basis / 2
            if k == 0:  # a jump on a large offset, as in kelvin, would be a small part of a feature
                constant = (series @ self.waves).mean((0, 2)) * ANGLES**0.5
                series[..., K[-1]] -= constant * np.equal(self.shifts, 0)
            own = (pair[:, None] - self.shifts)[..., None]
            higher = differentiate(own, series, (0,) * (k + 1)).sum(0) @ self.waves
            if np.linalg.norm(higher) > 2e-3:  # or else the solution is a polynomial
                yield pair, series / np.linalg.norm(higher)


def _order(operator: Operator, shifts: tuple[int, ...]) -> int:
    return max(len(row) + shifts[f] for f, row in operator)


def _principal(operator: Operator, shifts: tuple[int, ...]) -> Operator:
    """The summands that grow fastest towards the corner."""
    top = _order(operator, shifts)
    return {(f, row): value for (f, row), value in operator.items() if len(row) + shifts[f] == top}


def _shifts(equations: list[Operator], fields: int) -> tuple[int, ...] | None:
    """1 for each field that behaves as a derivative, as a pressure does; None unless elliptic.

    A system is elliptic if its determinant for a plane wave is not zero in any direction.
    """
    xi = [f(np.linspace(0, np.pi, 36, endpoint=False)) for f in (np.cos, np.sin)]
    candidates = sorted(itertools.product((0, 1), repeat=min(fields, 8)), key=sum)[:-1]
    for shifts in candidates if len(equations) == fields <= 8 else ():
        symbol = np.zeros((36, fields, fields))
        for i, operator in enumerate(equations):
            for (f, row), value in _principal(operator, shifts).items():
                symbol[:, i, f] += value * xi[0] ** row.count(0) * xi[1] ** row.count(1)
        if np.isfinite(symbol).all():
            determinant = np.linalg.det(symbol)
            if (determinant * np.sign(determinant[0])).min() > 1e-3 * abs(determinant).max():
                return shifts
    return None


def _units(equations: list[Operator]) -> np.ndarray:
    """A unit for each field that brings the coefficients of the equations closest to each other."""
    entries = [(i, f, abs(v)) for i, each in enumerate(equations) for (f, _), v in each.items()]
    i, f, sizes = map(np.array, zip(*entries, strict=True))
    design = np.hstack([*np.eye(len(equations))[[f, i]]])
    return np.exp(np.linalg.lstsq(design, -np.log(sizes), rcond=None)[0][: len(equations)])
