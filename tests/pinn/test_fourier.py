"""Fourier features: their derivatives, their choice, and the problems that need them."""

import numpy as np
import pytest
import torch
from torch import cos, exp, pi, sin

import pinnlib as pl
from pinnlib import Box, Fault, Problem, Term
from pinnlib.pinn.engine.derivatives import by_autograd, derivatives
from pinnlib.pinn.engine.taylor import closure
from pinnlib.pinn.network import MLP
from pinnlib.pinn.problem.spectrum import find_frequencies
from tests.pinn.test_verdict import verdict
from tests.solve.examples import ENDS, LINE, own_network

X = np.linspace(0, 1, 4001)
STRIP = Box(x=(0, 1), t=(0, 1))
TWO_SCALES = Problem(
    Term(LINE, lambda u_xx, x: u_xx + pi**2 * (4 * sin(2 * pi * x) + 250 * sin(50 * pi * x))), ENDS
)


def two_scales(x):
    return sin(2 * pi * x) + 0.1 * sin(50 * pi * x)


def error(fit, exact):
    u = exact(torch.tensor(X)).numpy()
    return np.linalg.norm(fit.predict(x=X)["u"] - u) / np.linalg.norm(u)


def periods(problem):
    found = find_frequencies(problem)
    return {n: [w * np.ptp(problem.ranges[n]) / (2 * pi) for w in found[n]] for n in found}


def test_the_derivatives_are_those_of_autograd_and_a_period_is_kept():
    network = MLP(STRIP.ranges, (4, 4), 2, ["x"], 0, {"x": (20.0,), "t": (7.0, 30.0)}).double()
    torch.nn.init.normal_(network.layers[0].weight, 0, 0.3, torch.Generator().manual_seed(0))
    points = torch.linspace(0, 1, 14, dtype=torch.float64).view(7, 2)
    rows = closure([(0, 0, 0, 0), (0, 1), (1, 1, 1)])
    assert torch.allclose(derivatives(network, points, rows), by_autograd(network, points, rows))
    assert torch.allclose(network(points), network(points + torch.tensor([1, 0])))


@pytest.mark.parametrize(
    "equation, expected",
    [
        (lambda u, x: u - cos(270.6 * pi * x), [135.3]),
        (lambda u, x: u - 300 * x**2 - sin(40 * pi * x) - 0.03 * sin(180 * pi * x), [20, 90]),
        (lambda u_x, x: (2 + sin(60 * pi * x)) * u_x - 1, [30]),
        (lambda u, u_xx: u_xx + (41 * pi) ** 2 * u, [20.5]),
        (lambda u, u_xx: u_xx - (41 * pi) ** 2 * u, []),
        (lambda u, u_xx: 1e-4 * u_xx + u - u**3, []),
        (lambda u, x: u - sin(5 * pi * x), []),
        (lambda u, x: u - 1.0 * (abs(x - 0.4) < 0.1), []),
        (lambda u, x: u - exp(-1e4 * (x - 0.3) ** 2) - exp(-1e4 * (x - 0.6) ** 2), []),
    ],
    ids=["wave", "ripples", "coefficient", "free", "layer", "nonlinear", "slow", "step", "bumps"],
)
def test_the_frequencies_of_an_equation(equation, expected):
    found = periods(Problem(Term(LINE, equation), ENDS)).get("x", [])
    assert found == pytest.approx(expected, abs=0.01)


def test_a_wave_takes_its_frequency_in_time_from_its_initial_condition():
    def found(equation):
        start = Term(STRIP.at(t=0), lambda u, x: u - sin(20 * pi * x))
        return {
            n: round(*p, 2)
            for n, p in periods(Problem(Term(STRIP, equation), {"ic": start})).items()
        }

    assert found(lambda u_tt, u_xx: u_tt - 4 * u_xx) == {"x": 10, "t": 20}
    assert found(lambda u, u_t, u_xx: u_t - 1e-4 * u_xx - u) == {"x": 10}


def test_a_boundary_condition_is_read_only_along_the_boundary():
    def found(where):
        condition = Term(where, lambda u, x, t: u - sin(20 * pi * x) - sin(30 * pi * t))
        return periods(Problem(Term(STRIP, lambda u_xx: u_xx), {"bc": condition}))

    assert list(found(STRIP.faces("x"))) == ["t"] and list(found(STRIP.faces())) == ["x", "t"]


@pytest.mark.parametrize("size, expected", [(1, [12]), (0, [])])
def test_observations_give_frequencies_but_their_noise_does_not(size, expected):
    rng = np.random.default_rng(0)
    x = rng.random(300)
    data = pl.Observations({"x": x, "u": size * np.sin(24 * pi * x) + rng.normal(0, 0.1, 300)})
    found = periods(Problem(Term(LINE, lambda u_xx: u_xx), {"data": data})).get("x", [])
    assert found == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_solve_finds_both_scales_and_resumes_from_a_file(tmp_path):
    fit = pl.solve(TWO_SCALES, steps=40)
    assert fit.converged and error(fit, two_scales) < 1e-3
    fit.save(tmp_path / "fit.pt")
    loaded = pl.load(tmp_path / "fit.pt")
    assert loaded.network.frequencies == fit.network.frequencies
    assert torch.equal(*(pl.solve(TWO_SCALES, steps=2, start=f).theta() for f in (fit, loaded)))


def test_solve_fits_135_periods_only_with_the_features():
    problem = Problem(Term(LINE, lambda u, x: u - cos(270 * pi * x)), {})
    on, off = (
        pl.solve(problem, steps=20, settings=pl.SolverSettings(fourier_features=features))
        for features in (True, False)
    )
    assert (
        error(on, lambda x: cos(270 * pi * x))
        < 1e-3
        < 0.9
        < error(off, lambda x: cos(270 * pi * x))
    )


def test_a_small_ripple_on_a_source_does_no_harm():
    fit = pl.solve(
        Problem(Term(LINE, lambda u_xx, x: u_xx + 2 + sin(800 * x) / 100), ENDS), steps=16
    )
    assert fit.network.frequencies and error(fit, lambda x: x * (1 - x)) < 1e-4


def test_the_verdict_holds_a_short_free_wave():
    def fit(w, extra):
        ends = {"bc": Term(LINE.faces(), lambda u, x: u - cos(w * x))}
        problem = Problem(Term(LINE, lambda u, u_xx: u_xx + w**2 * u), ends)
        return verdict(problem, lambda x: cos(w * x) + extra * sin(pi * x) * sin(w * x))

    assert fit(80 * pi, 0).faults == (Fault.NOT_UNIQUE,)
    assert fit(80.5 * pi, 0.01).error_estimate == pytest.approx(0.01 / 2**0.5, rel=0.05)


def test_train_takes_features_by_one_argument_and_keeps_them():
    problem = Problem(Term(LINE, lambda u, x: u - cos(60 * pi * x)), {})
    options = {"steps": 400, "points": 128, "rate": 0.01, "network": (8,), "check": False}
    plain, found = (pl.train(problem, fourier=on, **options) for on in (False, True))
    assert (
        error(found, lambda x: cos(60 * pi * x))
        < 0.1
        < 0.9
        < error(plain, lambda x: cos(60 * pi * x))
    )
    given = pl.train(problem, fourier={"x": 50}, steps=1, check=False)
    assert pl.train(problem, start=given, steps=1, check=False).network.frequencies == {"x": (50,)}


@pytest.mark.parametrize(
    "options, words",
    [
        ({"fourier": {"t": [50]}}, "fourier must be"),
        ({"fourier": 50}, "fourier must be"),
        ({"fourier": True, "network": own_network()}, "need hidden widths"),
    ],
)
def test_wrong_features_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        pl.train(TWO_SCALES, steps=1, **options)


@pytest.mark.slow
def test_a_boundary_value_problem_of_135_periods():
    w = 270 * pi
    ends = {"bc": Term(LINE.faces(), lambda u: u - 1)}
    fit = pl.solve(Problem(Term(LINE, lambda u_xx, x: u_xx + w**2 * cos(w * x)), ends))
    assert fit.converged and error(fit, lambda x: cos(w * x)) < 1e-3
