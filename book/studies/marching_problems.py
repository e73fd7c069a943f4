"""Long, stiff and badly scaled problems, each with a reference solution.

A name maps to a problem and to a function of the coordinates that gives the true fields.
"""

# ruff: noqa: E501
# The table has one problem on each line.

from functools import cache

import numpy as np
import torch
from scipy.integrate import solve_ivp
from torch import cos, exp, pi, sin

from book.studies.verdict_problems import DESIGN, HARD, HELD_OUT, initial, system
from pinnlib import Box, Problem, Term


def duffing(t, y):
    force = 0.37 * cos(1.2 * torch.as_tensor(t, dtype=torch.float64))
    return [y[1], force - 0.3 * y[1] + y[0] - y[0] ** 3]


def two_layers():
    """Glass under copper, each 0.5 m thick: 293.15 K below, and a flux of 200 W/m^2 above."""
    wall, glass, copper = Box(x=(0, 1)), 1.38, 400

    def interface(a, b, a_x, b_x):
        return a - b, glass * a_x - copper * b_x

    def exact(x):
        a, b = 200 * x / glass, 100 / glass + 200 * (x - 0.5) / copper
        return {"a": 293.15 + a.where(x < 0.5, np.nan), "b": 293.15 + b.where(x > 0.5, np.nan)}

    equations = [
        Term(wall.at(x=(0, 0.5)), lambda a_xx: glass * a_xx),
        Term(wall.at(x=(0.5, 1)), lambda b_xx: copper * b_xx),
    ]
    conditions = {
        "below": Term(wall.at(x=0), lambda a: a - 293.15),
        "interface": Term(wall.at(x=0.5), interface),
        "above": Term(wall.at(x=1), lambda b_x: copper * b_x - 200),
    }
    return Problem(equations, conditions, fields=("a", "b")), exact


def copper_sheet():
    """A sheet of 1 mm cools in air. Its Biot number is 1e-5, so its temperature is uniform."""
    box, k, capacity, h = Box(x=(0, 1e-3), t=(0, 600)), 400, 3.45e6, 10
    conditions = {
        "air": Term(box.faces("x"), lambda u, u_x, normal_x: k * u_x * normal_x + h * (u - 293)),
        "ic": Term(box.at(t=0), lambda u: u - 373),
    }
    problem = Problem(Term(box, lambda u_t, u_xx: capacity * u_t - k * u_xx), conditions)
    return problem, lambda x, t: 293 + 80 * exp(-2 * h * t / (capacity * 1e-3))


def kuramoto_sivashinsky():
    """The chaotic case of PINNacle, to t = 0.5. The reference is a Fourier spectral solution."""
    box, a, b, c = Box(x=(0, 2 * pi), t=(0, 0.5)), 100 / 16, 100 / 16**2, 100 / 16**4
    nodes, k = np.arange(256) * 2 * pi / 256, np.arange(129)

    def slopes(t, u):
        linear = (b * k**2 - c * k**4) * np.fft.rfft(u)
        return np.fft.irfft(linear - 0.5j * a * k * np.fft.rfft(u * u))

    @cache
    def reference():
        first = np.cos(nodes) * (1 + np.sin(nodes))
        return solve_ivp(slopes, (0, 0.5), first, "BDF", dense_output=True, rtol=1e-9, atol=1e-11)

    def exact(x, t):
        modes = np.fft.rfft(reference().sol(t.numpy()).T) * np.where(k, 2, 1) / 256
        return torch.tensor((modes * np.exp(1j * k * x.numpy()[:, None])).real.sum(1))

    equation = Term(
        box, lambda u, u_t, u_x, u_xx, u_xxxx: u_t + a * u * u_x + b * u_xx + c * u_xxxx
    )
    start = Term(box.at(t=0), lambda u, x: u - cos(x) * (1 + sin(x)))
    return Problem(equation, {"ic": start}, periodic="x"), exact


# fmt: off
PROBLEMS = {
    "epidemic": HELD_OUT["epidemic"][1:],
    "growth": initial(HARD, 8, lambda u, u_t: u_t - u, lambda t: exp(t))[1:],
    "logistic growth": initial(HARD, 10, lambda u, u_t: u_t - 2 * u * (1 - u), lambda t: 1 / (1 + 99 * exp(-2 * t)))[1:],
    "Duffing": system(HARD, 50, duffing, [1, 0])[1:],
    "135 periods": initial(HARD, 135, lambda u, u_tt: u_tt + 4 * pi**2 * u, lambda t: cos(2 * pi * t), lambda u, u_t: (u - 1, u_t))[1:],
    "Robertson": DESIGN["Robertson"][1:],
    "competition": DESIGN["competition"][1:],
    "short dose": DESIGN["short dose"][1:],
    "unstable": DESIGN["unstable"][1:],
    "two layers": two_layers(),
    "copper sheet": copper_sheet(),
    "Kuramoto-Sivashinsky": kuramoto_sivashinsky(),
}
# fmt: on


def true_error(problem, exact, fit):
    """The largest relative L2 error of any field, where its true value is not NaN."""
    terms = [term.term for term in problem.terms if term.loss == "residual"]
    drawn = [term.draw(4096, np.random.default_rng(7)) for term in terms]
    columns = {name: np.hstack([each[name] for each in drawn]) for name in problem.coordinates}
    true = exact(**{name: torch.tensor(column) for name, column in columns.items()})
    found, errors = fit.predict(**columns), []
    for name, u in (true if isinstance(true, dict) else {"u": true}).items():
        known = ~u.isnan().numpy()
        errors.append(np.linalg.norm((found[name] - u.numpy())[known]) / np.linalg.norm(u[known]))
    return max(errors)
