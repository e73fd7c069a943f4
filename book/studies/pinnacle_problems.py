"""Eight cases of the benchmark suite PINNacle (Hao et al., NeurIPS 2024), as `pinnlib` problems.

Two differ from the suite's code, as their docstrings say. Each takes the seed of any noise.
"""

import numpy as np
from torch import cos, pi, sin

import pinnlib as pl
from pinnlib import Box, Disc, Term

HOLES_C = [(x, y, 0.1) for x in (-0.3, 0.3) for y in (-0.3, 0.3)]  # centre and radius
HOLES_CG = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
VISCOSITY = 0.01
KS = 100 / 16, 100 / 16**2, 100 / 16**4  # the coefficients of u u_x, u_xx and u_xxxx


def plate(half_width, holes, equation, outside, on_holes):
    square = Box(x=(-half_width, half_width), y=(-half_width, half_width))
    shape = square - [Disc(x=x, y=y, radius=r, name="holes") for x, y, r in holes]
    conditions = {
        "outside": Term(shape.boundary(square), lambda u: u - outside),
        "holes": Term(shape.boundary("holes"), lambda u: u - on_holes),
    }
    return pl.Problem(Term(shape, equation), conditions)


def poisson_c(seed=0):
    return plate(0.5, HOLES_C, lambda u_xx, u_yy: u_xx + u_yy, outside=1, on_holes=0)


def poisson_cg(seed=0):
    def equation(u, u_xx, u_yy, x, y):
        return 64 * u - u_xx - u_yy - 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y)

    return plate(1, HOLES_CG, equation, outside=0.2, on_holes=1)


def navier_stokes(u, v, u_x, u_y, v_x, v_y, p_x, p_y, u_xx, u_yy, v_xx, v_yy):
    return (
        u * u_x + v * u_y + p_x - VISCOSITY * (u_xx + u_yy),
        u * v_x + v * v_y + p_y - VISCOSITY * (v_xx + v_yy),
        u_x + v_y,
    )


def cavity(seed=0):
    box = Box(x=(0, 1), y=(0, 1))
    conditions = {
        "lid": Term(box.at(y=1), lambda u, v, x: (u - 4 * x * (1 - x), v)),
        "walls": Term(box.faces("x") | box.at(y=0), lambda u, v: (u, v)),
        "level": Term(box.at(x=0, y=0), lambda p: p),
    }
    return pl.Problem(Term(box, navier_stokes), conditions, fields=("u", "v", "p"))


def step(seed=0, outflow=lambda p: p):
    """Flow past a step. The suite gives one condition at the outlet, where a flow needs two."""
    channel = Box(x=(0, 4), y=(0, 2)) - Box(x=(0, 2), y=(1, 2))
    inlet, outlet = channel.boundary().at(x=0), channel.boundary().at(x=4)
    conditions = {
        "inlet": Term(inlet, lambda u, v, y: (u - 4 * y * (1 - y), v)),
        "walls": Term(channel.boundary() - inlet - outlet, lambda u, v: (u, v)),
        "outlet": Term(outlet, outflow),
    }
    return pl.Problem(Term(channel, navier_stokes), conditions, fields=("u", "v", "p"))


def heat(seed=0):
    box = Box(x=(0, 1), y=(0, 1), t=(0, 5))
    return pl.Problem(
        Term(box, lambda u_t, u_xx, u_yy: u_t - u_xx / (500 * pi) ** 2 - u_yy / pi**2),
        {
            "ic": Term(box.at(t=0), lambda u, x, y: u - sin(20 * pi * x) * sin(pi * y)),
            "bc": Term(box.faces("x", "y"), lambda u: u),
        },
    )


def poisson_5d(seed=0):
    def sines(*coordinates):
        return sum(sin(pi * x / 2) for x in coordinates)

    def equation(u_aa, u_bb, u_cc, u_dd, u_ee, a, b, c, d, e):
        return u_aa + u_bb + u_cc + u_dd + u_ee + pi**2 / 4 * sines(a, b, c, d, e)

    cube = Box(**dict.fromkeys("abcde", (0, 1)))
    values = Term(cube.faces(), lambda u, a, b, c, d, e: u - sines(a, b, c, d, e))
    return pl.Problem(Term(cube, equation), {"bc": values})


def conductivity(x, y):
    return 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2)


def poisson_inverse(seed=0):
    """Find `a` from noisy values of `u`. The suite's source has 2x + 1 in place of 2x - 1."""

    def equation(a, a_x, a_y, u_x, u_y, u_xx, u_yy, x, y):
        true = conductivity(x, y)
        slopes = (2 * x - 1) * cos(pi * x) * sin(pi * y) + (2 * y - 1) * sin(pi * x) * cos(pi * y)
        source = 2 * pi**2 * true * sin(pi * x) * sin(pi * y) + 2 * pi * true**2 * slopes
        return a * (u_xx + u_yy) + a_x * u_x + a_y * u_y + source

    box, (x, y) = Box(x=(0, 1), y=(0, 1)), np.mgrid[0:1:50j, 0:1:50j].reshape(2, -1)
    u = np.sin(pi * x) * np.sin(pi * y) + np.random.default_rng(seed).normal(0, 0.1, len(x))
    conditions = {
        "bc": Term(box.faces(), lambda a, x, y: a - conductivity(x, y)),
        "data": pl.Observations({"x": x, "y": y, "u": u}, noise=0.1),
    }
    return pl.Problem(Term(box, equation), conditions, unknowns={"a": pl.UnknownField(guess=1)})


def kuramoto_sivashinsky(seed=0):
    """Periodic, and up to t = 0.5. The suite states no boundary condition, and ends at t = 1."""
    box, (a, b, c) = Box(x=(0, 2 * pi), t=(0, 0.5)), KS
    return pl.Problem(
        Term(box, lambda u, u_t, u_x, u_xx, u_xxxx: u_t + a * u * u_x + b * u_xx + c * u_xxxx),
        {"ic": Term(box.at(t=0), lambda u, x: u - cos(x) * (1 + sin(x)))},
        periodic="x",
    )
