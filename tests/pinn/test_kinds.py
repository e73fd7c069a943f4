"""Integral conditions, eigenstates and many coordinates, against closed forms."""

import numpy as np
import pytest
import torch
from torch import exp, pi, sin

import pinnlib as pl
from pinnlib import Box, Fault, Integral, Problem, Term
from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.engine.losses import Losses
from pinnlib.pinn.network import MLP, flatten
from tests.pinn.test_verdict import Given, verdict
from tests.solve.examples import ENDS, LINE, X

PLATE = Box(x=(0, 2), y=(0, 1))


def integral_of(condition, function):
    """The residuals of an integral condition, for a given function in place of the network."""
    problem = Problem(Term(Box(**condition.where.ranges), lambda u: u), {"integral": condition})
    result = pl.evaluate(problem, Given(function).double(), 4)
    return result.residuals["integral"][0].detach(), result.points["integral"][0]


@pytest.mark.parametrize(
    "condition, exact",
    [
        (Integral(PLATE, lambda u: u**2), 8 / 3 * (np.e**2 - 1) / 2),
        (Integral(PLATE, lambda u_x, y: u_x * y, 0.5), 2 - 0.5),
        (Integral(PLATE.at(x=2), lambda u: u), 2 * (np.e - 1)),
        (Integral(PLATE.at(x=(0, 1.5)) | PLATE.at(x=(1, 2)), lambda u: u), 2 * (np.e - 1)),
        (Integral(PLATE.faces(), lambda u_y, normal_y: u_y * normal_y), 2 * (np.e - 1)),
    ],
    ids=["norm", "moment", "face", "overlapping parts", "flux"],
)
def test_an_integral_is_exact_for_a_smooth_function(condition, exact):
    assert integral_of(condition, lambda x, y: x * exp(y))[0].item() == pytest.approx(exact, 1e-12)


def test_an_integral_over_one_coordinate_holds_at_each_value_of_the_other():
    found, points = integral_of(Integral(PLATE, lambda u: u, over="x"), lambda x, y: x * exp(y))
    y = points["y"].view(len(found), -1)[:, 0]
    assert len(y.unique()) > 16 and torch.allclose(found, 2 * exp(y))


def test_an_integral_in_six_dimensions():
    cube = Box(**dict.fromkeys("abcdef", (0, 2)))
    found, _ = integral_of(Integral(cube, lambda u: u**2), lambda *x: sum(x))
    assert found.item() == pytest.approx(64 * (36 + 2), rel=1e-3)


def test_the_gradient_and_the_jacobian_of_integrals_are_those_of_autograd():
    many = Integral(PLATE, lambda u, u_xx, k: k * u * u_xx, 1, over="x", points=700)  # in 2 passes
    problem = Problem(Term(PLATE, lambda u: u), {"many": many}, unknowns={"k": 0.7})
    network, drawn = MLP(PLATE.ranges, (3,), 1).double(), problem.draw(4, np.random.default_rng(0))
    k = torch.tensor([0.7], dtype=torch.float64, requires_grad=True)
    loss = pl.evaluate(problem, network, drawn, unknowns={"k": k}).losses["many"]
    expected = torch.cat(
        [g.flatten() for g in torch.autograd.grad(loss, [*network.parameters(), k])]
    )
    theta = torch.cat([flatten(network), k.detach()])
    losses, gradients = Losses(problem, [network], [drawn])(theta[None])
    assert torch.allclose(losses[0, 1], loss) and torch.allclose(gradients[0, 1], expected)
    residuals = Residuals(problem, network, drawn)
    r, J = residuals(theta)[4:], residuals.jacobian(theta)[4:]
    assert len(residuals.shared_passes) > 1 and torch.allclose(2 * r @ J / len(r), expected)


def well(guess, width=1.0, factor=1.0):
    line = Box(x=(0, width))
    return Problem(
        Term(line, lambda u, u_xx, E: factor * u_xx + E * u),
        {"walls": Term(line.faces(), lambda u: u), "norm": Integral(line, lambda u: u**2, 1)},
        unknowns={"E": guess * factor / width**2},
    )


@pytest.mark.parametrize(
    "n, guess, width, factor", [(1, 14, 1, 1), (2, 33, 1, 1), (3, 80, 1e-9, 6.1e-39)]
)
def test_the_eigenstate_nearest_to_the_guess_is_found(n, guess, width, factor):
    fit = pl.solve(well(guess, width, factor), tolerance=1e-4)
    assert fit.converged and fit.unknowns["E"] * width**2 / factor == pytest.approx(
        (n * pi) ** 2, 1e-4
    )
    u = fit.predict(x=width * X)["u"] * (width / 2) ** 0.5
    assert np.abs(np.sign(u[1]) * u - np.sin(n * pi * X)).max() < 1e-4


def test_the_verdict_measures_a_wrong_norm():
    fit = verdict(well(pi**2), lambda x: 1.01 * 2**0.5 * sin(pi * x))
    assert fit.faults == (Fault.INACCURATE,) and fit.error_estimate == pytest.approx(0.01, rel=0.05)


def test_an_integral_fixes_the_constant_of_a_neumann_problem():
    def faults(**more):
        slopes = {"bc": Term(LINE.faces(), lambda u_x, x: u_x - 2 * x)}
        problem = Problem(Term(LINE, lambda u_xx: u_xx - 2), slopes | more)
        return verdict(problem, lambda x: x**2).faults

    assert faults() == (Fault.NOT_UNIQUE,)
    assert faults(mean=Integral(LINE, lambda u: u, 1 / 3)) == ()


def test_the_verdict_notices_too_few_quadrature_nodes():
    def fit(points):
        condition = Integral(LINE, lambda u, x: u * sin(9 * pi * x) ** 2, 0.25, points=points)
        return pl.solve(Problem(Term(LINE, lambda u_x: u_x - 1), {"mean": condition}), steps=12)

    assert fit(None).converged and fit(5).faults == (Fault.INACCURATE,)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: Integral(pl.Points(x=X), lambda u: u), "size of a domain"),
        (lambda: Integral(LINE, lambda u: u, [1, 2]), "one number"),
        (lambda: Integral(LINE, lambda u: u, over="t"), "over names"),
        (lambda: Integral(PLATE.faces(), lambda u: u, over="x"), "integrate over those too"),
        (lambda: Problem(Integral(LINE, lambda u: u), ENDS), "among the conditions"),
    ],
)
def test_a_wrong_integral_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def poisson(dimension, faces=()):
    """The problem whose solution is the sum of sin(pi x / 2) over all coordinates."""
    names = [f"x{i + 1}" for i in range(dimension)]
    cube, second = Box(**dict.fromkeys(names, (0, 1))), [f"u_{n}{n}" for n in names]

    def exact(*x):
        return sum(sin(pi * each / 2) for each in x)

    equation = Term(
        cube, lambda **v: sum(map(v.get, second)) + pi**2 / 4 * exact(*map(v.get, names))
    )
    boundary = Term(cube.faces(*faces), lambda **v: v["u"] - exact(*map(v.get, names)))
    equation.arguments, boundary.arguments = (*names, *second), (*names, "u")
    return Problem(equation, {"bc": boundary}), exact


def relative_error(fit, exact):
    points = np.random.default_rng(0).random((len(fit.coordinates), 4096))
    u = exact(*torch.tensor(points)).numpy()
    found = fit.predict(**dict(zip(fit.coordinates, points, strict=True)))["u"]
    return np.linalg.norm(found - u) / np.linalg.norm(u)


@pytest.mark.parametrize("dimension, size", [(5, 0.2), (10, 1e-3)])
def test_the_error_estimate_in_many_dimensions(dimension, size):
    problem, exact = poisson(dimension)
    fit = verdict(problem, lambda *x: exact(*x) + size * sin(3 * x[0] + 2 * x[1] - 2 * x[-1]))
    assert fit.error_estimate == pytest.approx(relative_error(fit, exact), rel=0.5)
    assert fit.converged == (size < 0.01)


@pytest.mark.slow
def test_missing_faces_are_found_in_many_dimensions():
    problem, exact = poisson(6, faces=("x1", "x2", "x3", "x4", "x5"))
    assert verdict(problem, exact).faults == (Fault.NOT_UNIQUE,)


@pytest.mark.slow
def test_poisson_in_five_dimensions():
    problem, exact = poisson(5)
    fit = pl.solve(problem, steps=12)
    error = relative_error(fit, exact)
    assert error < 5e-3 and error / 2 < fit.error_estimate < 3 * error
