"""Long, stiff and badly scaled problems, each with a reference solution.

A name maps to a problem and to a function of the coordinates that gives the true fields.
`PROBLEMS` were used to develop time marching. `RELATIVES` were first run after that.
"""

# ruff: noqa: E501
# The tables have one problem on each line.

import numpy as np
import torch
from scipy.special import ellipj
from torch import cos, exp, pi, sin
from verdict_problems import DESIGN, HARD, HELD_OUT, initial, system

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


def swing(t):
    return torch.tensor(2 * np.arcsin(0.9 * ellipj(t.numpy(), 0.81)[0]))


def doses(t):
    since = (t[:, None] - torch.arange(1, 48, 8)).clamp(min=0)
    return 250 * (exp(-0.2 * (since - 0.1).clamp(min=0)) - exp(-0.2 * since)).sum(1)


def heated_plate():
    """Steel of 2 mm receives 2 kW/m^2 on one face for half an hour, and the other is in air."""
    box, k, capacity, h = Box(x=(0, 2e-3), t=(0, 1800)), 45, 3.8e6, 15
    conditions = {
        "heater": Term(box.at(x=0), lambda u_x: k * u_x + 2000),
        "air": Term(box.at(x=2e-3), lambda u, u_x: k * u_x + h * (u - 20)),
        "ic": Term(box.at(t=0), lambda u: u - 20),
    }
    problem = Problem(Term(box, lambda u_t, u_xx: capacity * u_t - k * u_xx), conditions)
    return problem, lambda x, t: 20 + 2000 / h * (1 - exp(-h * t / (capacity * 2e-3)))


def growing_mode():
    """A reaction-diffusion equation whose solution grows by a factor of 8,000."""
    box = Box(x=(0, pi), t=(0, 9))
    conditions = {
        "bc": Term(box.faces("x"), lambda u: u),
        "ic": Term(box.at(t=0), lambda u, x: u - sin(x)),
    }
    problem = Problem(Term(box, lambda u, u_t, u_xx: u_t - u_xx - 2 * u), conditions)
    return problem, lambda x, t: exp(t) * sin(x)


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
}

RELATIVES = {
    "predator and prey": system(HARD, 60, lambda t, y: [y[0] * (1.1 - 0.4 * y[1]), y[1] * (0.1 * y[0] - 0.4)], [10, 10])[1:],
    "Lorenz": system(HARD, 15, lambda t, y: [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]], [1, 1, 1])[1:],
    "Brusselator": system(HARD, 30, lambda t, y: [1 + y[0] ** 2 * y[1] - 4 * y[0], 3 * y[0] - y[0] ** 2 * y[1]], [1.5, 3])[1:],
    "pendulum": initial(HARD, 200, lambda u, u_tt: u_tt + sin(u), swing, lambda u, u_t: (u, u_t - 1.8))[1:],
    "repeated doses": initial(HARD, 48, lambda u, u_t, t: u_t + 0.2 * u - 50 * (t % 8 > 1) * (t % 8 < 1.1), doses)[1:],
    "smooth pulse": initial(HARD, 100, lambda u_t, t: u_t - 100 * exp(-((t - 37) / 0.01) ** 2), lambda t: 1 + pi**0.5 / 2 * (1 + torch.erf((t - 37) / 0.01)))[1:],
    "heated plate": heated_plate(),
    "growing mode": growing_mode(),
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
