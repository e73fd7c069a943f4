"""Singular features against known exponents, and solutions with corners against exact ones."""

import numpy as np
import pytest
import torch
from numpy import pi

import pinnlib as pl
from pinnlib.pinn.engine.derivatives import by_autograd
from pinnlib.pinn.engine.taylor import closure
from pinnlib.pinn.network import MLP
from pinnlib.pinn.problem.singular import find_singularities

SQUARE = pl.Box(x=(-1, 1), y=(-1, 1))
ELL = SQUARE - pl.Box(x=(0, 1), y=(-1, 0))
NU = 0.3


def laplace(where, **conditions):
    return pl.Problem(pl.Term(where, lambda u_xx, u_yy: u_xx + u_yy), conditions)


def zero_on(where):
    return pl.Term(where, lambda u: u)


def stress(u_x, u_y, v_x, v_y):
    """Plane stress, for a Young's modulus of 1."""
    return (
        (u_x + NU * v_y) / (1 - NU**2),
        (v_y + NU * u_x) / (1 - NU**2),
        (u_y + v_x) / (2 + 2 * NU),
    )


def traction(u_x, u_y, v_x, v_y, normal_x, normal_y):
    xx, yy, xy = stress(u_x, u_y, v_x, v_y)
    return xx * normal_x + xy * normal_y, xy * normal_x + yy * normal_y


def elastic(where, **conditions):
    def equilibrium(u_xx, u_xy, u_yy, v_xx, v_xy, v_yy):
        along_x, along_y = stress(u_xx, u_xy, v_xx, v_xy), stress(u_xy, u_yy, v_xy, v_yy)
        return along_x[0] + along_y[2], along_x[2] + along_y[1]

    return pl.Problem(pl.Term(where, equilibrium), conditions, fields=("u", "v"))


def stokes():
    def equations(u_x, v_y, p_x, p_y, u_xx, u_yy, v_xx, v_yy):
        return p_x - 1e-6 * (u_xx + u_yy), p_y - 1e-6 * (v_xx + v_yy), u_x + v_y

    walls = {"walls": pl.Term(ELL.boundary(), lambda u, v: (u, v))}
    return pl.Problem(pl.Term(ELL, equations), walls, fields=("u", "v", "p"))


def exponents(problem):
    found = find_singularities(problem)
    return sorted({round(a, 3) for each in found for a in each["exponents"].real.mean(1).tolist()})


NOTCHED = SQUARE.at(x=(-1, 0)) | SQUARE.at(y=(0, 1))
LOBES = pl.Disc(x=0, y=0, radius=1) | pl.Disc(x=2**0.5, y=0, radius=1)
LID, HALF = SQUARE.at(y=1), SQUARE.at(y=-1, x=(0, 1))
INSULATED = pl.Term(SQUARE.at(y=-1, x=(-1, 0)), lambda u_y: u_y)


# For Laplace's equation, the exponents are multiples of pi over the angle. For elasticity and
# Stokes flow, they solve sin(3 pi a / 2) = +-a; that of the pressure is lower by 1.
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: laplace(NOTCHED, bc=zero_on(NOTCHED.faces())), [2 / 3, 4 / 3]),
        (lambda: laplace(LOBES, bc=zero_on(LOBES.boundary())), [2 / 3, 4 / 3]),
        (lambda: laplace(SQUARE, a=zero_on(HALF), b=INSULATED), [1 / 2, 3 / 2]),
        (lambda: elastic(ELL, free=pl.Term(ELL.boundary(), traction)), [0.5445, 0.9085]),
        (stokes, [-0.4555, -0.0915, 0.5445, 0.9085]),
        (
            lambda: laplace(SQUARE, a=zero_on(SQUARE.faces("x")), b=pl.Term(LID, lambda u: u - 1)),
            [0],
        ),
        (lambda: laplace(SQUARE, bc=pl.Term(SQUARE.faces(), lambda u, x: u - 300 - x)), []),
        (lambda: pl.problems.get("wave"), []),
        (lambda: pl.problems.get("cavity"), []),
    ],
)
def test_the_exponents_are_those_of_the_theory(make, expected):
    assert exponents(make()) == pytest.approx(expected, abs=2e-3)


def test_the_derivatives_of_the_features_are_those_of_autograd():
    problem, rows = stokes(), closure([(0, 0, 1), (1, 1)])
    network = MLP(problem.ranges, (), 1, corners=find_singularities(problem))
    points = torch.tensor([[0.3, 0.2], [-0.01, -0.02], [-0.7, 0.9]], dtype=torch.float64)
    expected = by_autograd(lambda p: network.input_jet(p, ((),))[2:, 0].T, points, rows)
    torch.testing.assert_close(network.input_jet(points, rows)[2:], expected)


def test_the_features_make_a_reentrant_corner_accurate_and_are_saved(tmp_path):
    def exact(x, y):
        return torch.hypot(x, y) ** (2 / 3) * torch.sin(
            2 / 3 * (torch.atan2(-x - y, y - x) + 3 * pi / 4)
        )

    edges = ELL.boundary(pl.Box(x=(0, 1), y=(-1, 0)))
    outer = pl.Term(ELL.boundary() - edges, lambda u, x, y: u - exact(x, y))
    problem = laplace(ELL, edges=zero_on(edges), outer=outer)
    fit = pl.solve(problem, steps=32, network=(8, 8))
    fit.save(tmp_path / "fit.pt")
    points = ELL.draw(500, np.random.default_rng(0))
    error = pl.load(tmp_path / "fit.pt").predict(e=lambda u, x, y: u - exact(x, y), **points)["e"]
    assert fit.converged and abs(error).max() < 1e-3


@pytest.mark.slow
def test_a_corner_does_not_carry_the_load_of_a_plate():
    """The section through the hole carries the whole load."""
    plate = pl.Box(x=(0, 1), y=(0, 1)) - pl.Disc(x=0, y=0, radius=0.3)
    left, bottom, right = plate.at(x=0), plate.at(y=0), plate.at(x=1)
    problem = elastic(
        plate,
        left=pl.Term(left, lambda u, v_x: (u, v_x)),
        bottom=pl.Term(bottom, lambda v, u_y: (v, u_y)),
        load=pl.Term(right, lambda u_x, u_y, v_x, v_y: (u_x + NU * v_y - 1 + NU**2, u_y + v_x)),
        free=pl.Term(plate.boundary() - left - bottom - right, traction),
    )
    fit = pl.solve(problem, steps=48)
    section = fit.predict(stress, x=0, y=0.3 + 0.7 * (np.arange(200) + 0.5) / 200)["stress"][0]
    assert 0.7 * section.mean() == pytest.approx(1, rel=5e-3)


@pytest.mark.slow
def test_a_bracket_with_a_sharp_corner_bends_as_finite_elements_say():
    import skfem
    from skfem.models.elasticity import linear_elasticity

    def load(u_x, u_y, v_x, v_y):
        xx, _, xy = stress(u_x, u_y, v_x, v_y)
        return xx, xy + 1

    top, tip = ELL.at(y=-1), ELL.at(x=1)
    free = pl.Term(ELL.boundary() - top - tip, traction)
    problem = elastic(
        ELL, clamp=pl.Term(top, lambda u, v: (u, v)), load=pl.Term(tip, load), free=free
    )
    fit = pl.solve(problem, steps=100)

    half = np.sin(np.linspace(0, pi / 2, 20)) ** 2
    ticks = np.union1d(-half, half) * np.abs(np.union1d(-half, half))
    mesh = skfem.MeshTri.init_tensor(ticks, ticks).restrict(lambda x: (x[0] < 0) | (x[1] > 0))
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    K = linear_elasticity(NU / (1 - NU**2), 1 / (2 + 2 * NU)).assemble(basis)
    f = skfem.LinearForm(lambda v, _: -v[1]).assemble(basis.boundary(lambda x: x[0] == 1))
    reference = skfem.solve(*skfem.condense(K, f, D=basis.get_dofs(lambda x: x[1] == -1)))
    reference = reference[basis.nodal_dofs]
    found = list(fit.predict(x=mesh.p[0], y=mesh.p[1]).values())
    assert np.linalg.norm(found - reference) < 1e-2 * np.linalg.norm(reference)
