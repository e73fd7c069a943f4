"""The verdict, on problems whose answers or faults are known."""

import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import pinnlib as pl
from book.studies.verdict_problems import DESIGN, LINE, STRIP, true_error
from pinnlib import Fault

TIME = pl.Box(t=(0, 1))


class Given(nn.Module):
    """A fixed function in place of a network, so that its error is known without any training."""

    def __init__(self, function):
        super().__init__()
        self.function, self.offset = function, nn.Parameter(torch.zeros(()))

    def forward(self, points):
        return self.function(*points.T)[:, None] + self.offset * points.sum(1, keepdim=True).exp()


def verdict(problem, function):
    options = {"steps": 1, "rate": 1e-300, "dtype": torch.float64}
    return pl.train(problem, pl.FixedWeights(), network=Given(function), **options)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-7, -1), st.floats(0, 9), st.floats(0, 9))
def test_the_estimate_is_the_true_error_of_a_perturbed_solution(exponent, a, b):
    _, problem, exact = DESIGN["heat"]
    fit = verdict(problem, lambda x, t: exact(x, t) + 10**exponent * torch.cos(a * x + b * t))
    error = true_error(problem, exact, fit)
    assert fit.error_estimate == pytest.approx(error, rel=0.1)
    assert fit.converged == (fit.error_estimate < 3e-3)


@pytest.mark.parametrize("place", [1e-7, 0.3712])
def test_a_jump_between_all_ordinary_points_is_found(place):
    problem = pl.Problem(
        pl.Term(TIME, lambda u_t: u_t), {"ic": pl.Term(TIME.at(t=0), lambda u: u - 1)}
    )
    with pytest.warns(pl.ConvergenceWarning, match="not converged"):
        fit = verdict(
            problem, lambda t: 0.9 - 0.1 * torch.tanh((t - place) / min(1e-6, place / 20))
        )
    assert fit.faults == (Fault.INACCURATE,) and fit.error_estimate > 0.02


@pytest.mark.parametrize(
    "name, fault, words",
    [
        ("wave with no velocity", Fault.NOT_UNIQUE, "a condition may be missing"),
        ("beam with two conditions", Fault.NOT_UNIQUE, "a condition may be missing"),
        ("advection with no inflow", Fault.NOT_UNIQUE, "a condition may be missing"),
        ("twelve rim points", Fault.NOT_UNIQUE, "too few points"),
        ("unstable", Fault.NOT_UNIQUE, "extremely sensitive"),
        ("unknown field", Fault.NOISE, "limit the accuracy of q"),
        ("eigenvalue", Fault.TRIVIAL, "trivial"),
        ("ratio of unknowns", Fault.UNDETERMINED, "do not determine h or c"),
        ("small heater", Fault.MISSED_SOURCE, r"near x = 0\.[45]"),
        ("short dose", Fault.MISSED_SOURCE, "near t = 360"),
        ("frequency", Fault.MISFIT, "is not fitted"),
        ("seven points", Fault.INACCURATE, "estimated relative error"),
        ("Robertson", Fault.INACCURATE, "estimated relative error"),
        ("competition", Fault.INACCURATE, "estimated relative error"),
    ],
)
def test_solve_names_the_fault(name, fault, words):
    with pytest.warns(pl.ConvergenceWarning, match=words):
        fit = pl.solve(DESIGN[name][1], steps=4 if name == "small heater" else 40, seed=1)
    assert fault in fit.faults and not fit.converged


def test_a_source_in_a_millionth_of_the_domain_is_found():
    def equation(u_xx, u_yy, u_zz, x, y, z):
        inside = (abs(x - 0.3) < 0.005) & (abs(y - 0.6) < 0.005) & (abs(z - 0.5) < 0.005)
        return u_xx + u_yy + u_zz + 1e8 * inside

    cube = pl.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    problem = pl.Problem(pl.Term(cube, equation), {"bc": pl.Term(cube.faces(), lambda u: u - 20)})
    assert Fault.MISSED_SOURCE in verdict(problem, lambda x, y, z: 20 + 0 * x).faults


def test_a_narrow_inclusion_in_a_coefficient_is_found():
    def equation(u, u_x, x):
        return u_x - 1e4 * (abs(x - 0.61) < 3e-5) * u

    problem = pl.Problem(pl.Term(LINE, equation), {"bc": pl.Term(LINE.at(x=0), lambda u: u - 1)})
    assert Fault.MISSED_SOURCE in verdict(problem, lambda x: x**0).faults


@pytest.mark.parametrize(
    "equation",
    [
        lambda u, u_t, k: u_t + k * u,
        lambda u, u_t, k: u_t + k.detach() * u,
        lambda u, u_t, k, t: u_t + u * (1 + (k - 1) * (t > 0.5)),
    ],
    ids=["no data", "detached", "after the data"],
)
def test_an_unknown_that_nothing_determines_is_named(equation):
    conditions = {"ic": pl.Term(TIME.at(t=0), lambda u: u - 1)}
    if "t" in equation.__code__.co_varnames:
        conditions["data"] = pl.Observations({"t": [0.1, 0.3], "u": np.exp([-0.1, -0.3])})
    problem = pl.Problem(pl.Term(TIME, equation), conditions, unknowns={"k": 1})
    fit = verdict(problem, lambda t: torch.exp(-t))
    assert Fault.UNDETERMINED in fit.faults and fit.standard_errors["k"] > 0.5


@pytest.mark.parametrize("stated", [None, 1e-3, 2e-3])
@pytest.mark.parametrize("guess", [1.0, pl.Positive(1.0)])
def test_the_standard_error_is_that_of_nonlinear_regression(stated, guess):
    t = np.linspace(0, 1, 200)
    u = np.exp(-2 * t) + 1e-3 * np.random.default_rng(0).standard_normal(len(t))
    conditions = {
        "ic": pl.Term(TIME.at(t=0), lambda u: u - 1),
        "data": pl.Observations({"t": t, "u": u}, noise=stated),
    }
    equation = pl.Term(TIME, lambda u, u_t, k: u_t + k * u)
    fit = pl.solve(pl.Problem(equation, conditions, unknowns={"k": guess}), steps=40)
    expected = (stated or 1e-3) / np.linalg.norm(t * np.exp(-2 * t))
    assert fit.standard_errors["k"] == pytest.approx(expected, rel=0.1)
    assert fit.converged and abs(fit.unknowns["k"] - 2) < 3 * expected


@pytest.mark.parametrize("viscosity", [0.1, 0.02, 0.005])
def test_the_standard_error_is_not_too_small_when_the_basis_cannot_resolve_a_front(viscosity):
    def front(x, t, speed=1.0):
        return 0.5 - 0.5 * torch.tanh((x - 0.5 * speed * t - 0.2) * speed / (4 * viscosity))

    rng = np.random.default_rng(0)
    x, t = torch.tensor(rng.random((2, 1000)))
    table = {"x": x, "t": t, "u": front(x, t) + 0.01 * torch.tensor(rng.normal(size=1000))}
    equation = pl.Term(STRIP, lambda u, u_t, u_x, u_xx, c: u_t + c * u * u_x - viscosity * u_xx)
    edges = pl.Term(STRIP.faces("x") | STRIP.at(t=0), lambda u, x, t, c: u - front(x, t, c))
    conditions = {"edges": edges, "data": pl.Observations(table, noise=0.01)}
    fit = verdict(pl.Problem(equation, conditions, unknowns={"c": 1}), front)
    sensitivity = (front(x, t, 1 + 1e-6) - front(x, t)) / 1e-6
    assert 0.8 < fit.standard_errors["c"] / (0.01 / sensitivity.norm()) < 10


def test_an_extra_condition_determines_an_unknown_with_no_observations():
    conditions = {
        "bc": pl.Term(LINE.faces(), lambda u: u),
        "slope": pl.Term(LINE.at(x=0), lambda u_x: u_x - torch.pi),
    }
    equation = pl.Term(LINE, lambda u, u_xx, lam: u_xx + lam * u)
    problem = pl.Problem(equation, conditions, unknowns={"lam": np.pi**2})
    assert verdict(problem, lambda x: torch.sin(torch.pi * x)).converged


def test_differences_above_the_stated_noise_are_a_misfit():
    t = np.linspace(0, 1, 50)
    table = {"t": t, "u": np.exp(-t) + 0.01 * np.random.default_rng(0).standard_normal(len(t))}

    def faults(noise):
        conditions = {
            "ic": pl.Term(TIME.at(t=0), lambda u: u - 1),
            "data": pl.Observations(table, noise),
        }
        problem = pl.Problem(pl.Term(TIME, lambda u, u_t: u_t + u), conditions)
        return verdict(problem, lambda t: torch.exp(-t)).faults

    assert (faults(1e-3), faults(1e-2), faults(None)) == ((Fault.MISFIT,), (), ())


def test_a_missing_condition_is_found_when_the_second_solution_has_a_kink():
    def faults(where):
        equation = pl.Term(LINE, lambda u_x, u_xx, x: u_xx + 5 * (x > 0.4) * (u_x - 1))
        problem = pl.Problem(equation, {"bc": pl.Term(where, lambda u, x: u - x)})
        return verdict(problem, lambda x: x).faults

    assert (faults(LINE.at(x=0)), faults(LINE.faces())) == ((Fault.NOT_UNIQUE,), ())


@pytest.mark.parametrize(
    "equation, start",
    [
        (lambda u_t, u_xx, u_yy: u_t - 10 * (u_xx + u_yy), lambda u, x: u - x),
        (lambda u_tt, u_xx, u_yy: u_tt - 25 * (u_xx + u_yy), lambda u, u_t, x: (u - x, u_t)),
    ],
    ids=["fast diffusion", "fast waves"],
)
def test_a_missing_initial_condition_is_found_when_the_basis_is_coarse(equation, start):
    slab = pl.Box(x=(0, 1), y=(0, 1), t=(0, 1))

    def faults(**conditions):
        conditions["bc"] = pl.Term(slab.faces("x", "y"), lambda u, x: u - x)
        return verdict(pl.Problem(pl.Term(slab, equation), conditions), lambda x, y, t: x).faults

    assert faults() == (Fault.NOT_UNIQUE,) and faults(ic=pl.Term(slab.at(t=0), start)) == ()


def test_no_condition_is_needed_where_the_equation_is_singular_or_the_flow_leaves():
    radial = pl.Term(LINE, lambda u_x, u_xx, x: u_xx + u_x / x - 4)
    rim = {"bc": pl.Term(LINE.at(x=1), lambda u: u - 1)}
    assert verdict(pl.Problem(radial, rim), lambda x: x**2).converged
    spreading = pl.Term(STRIP, lambda u_t, u_x, x: u_t + (x - 0.5) * u_x)
    start = {"ic": pl.Term(STRIP.at(t=0), lambda u, x: u - x + 0.5)}
    assert verdict(pl.Problem(spreading, start), lambda x, t: (x - 0.5) * torch.exp(-t)).converged


def test_fast_transport_round_a_periodic_domain_is_unique():
    def wave(x, t):
        return torch.exp(torch.sin(2 * torch.pi * (x - 4 * t)))

    start = pl.Term(STRIP.at(t=0), lambda u, x, t: u - wave(x, t))
    equation = pl.Term(STRIP, lambda u_t, u_x: u_t + 4 * u_x)
    assert verdict(
        pl.Problem(equation, {"bc": pl.Periodic(STRIP, "x"), "ic": start}), wave
    ).converged


def test_a_field_of_zero_beside_another_is_converged():
    problem = pl.Problem(
        pl.Term(STRIP, lambda u_t, v_t, u, v: (u_t + u - v, v_t + v)),
        {"ic": pl.Term(STRIP.at(t=0), lambda u, v: (u - 1, v))},
        fields=("u", "v"),
    )
    assert pl.solve(problem, steps=24).converged


def test_channel_flow_with_no_cross_velocity_is_converged():
    square = pl.Box(x=(0, 1), y=(0, 1))

    def stokes(u_x, v_y, u_xx, u_yy, v_xx, v_yy, p_x, p_y):
        return u_xx + u_yy - p_x, v_xx + v_yy - p_y, u_x + v_y

    conditions = {
        "walls": pl.Term(square.faces(), lambda u, v, y: (u - y * (1 - y), v)),
        "outlet": pl.Term(square.at(x=1), lambda p: p),
    }
    problem = pl.Problem(pl.Term(square, stokes), conditions, fields=("u", "v", "p"))
    assert pl.solve(problem, steps=32).converged


class Constrained(nn.Module):
    """``form(net, x)``, for a small network `net`."""

    def __init__(self, form):
        super().__init__()
        self.form, self.net = form, nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 1))

    def forward(self, x):
        return self.form(self.net, x)


@pytest.mark.parametrize(
    "form, faults",
    [
        (lambda net, x: x * (1 - x) * net(x), ()),
        (lambda net, x: 2 * torch.pi * x + x**2 * net(x), ()),
        (lambda net, x: net(torch.sin(2 * torch.pi * x)), (Fault.NOT_UNIQUE,)),
        (lambda net, x: x * net(x), (Fault.NOT_UNIQUE,)),
    ],
    ids=["both ends", "value and slope", "periodic, so a constant is free", "one end"],
)
def test_conditions_that_are_built_into_a_module_count(form, faults):
    equation = pl.Term(LINE, lambda u_xx, x: u_xx + 4 * torch.pi**2 * torch.sin(2 * torch.pi * x))
    fit = pl.solve(pl.Problem(equation, {}), network=lambda: Constrained(form), steps=40)
    assert fit.faults == faults
    if fit.converged:
        x = np.linspace(0, 1, 1001)
        error = np.linalg.norm(fit.predict(x=x)["u"] - np.sin(2 * np.pi * x)) / 500**0.5
        assert fit.error_estimate == pytest.approx(error, rel=0.2)


def test_zero_is_trivial_only_if_the_module_admits_it():
    def faults(form):
        decay = pl.Problem(pl.Term(LINE, lambda u, u_x: u_x + u), {})
        return pl.solve(decay, network=lambda: Constrained(form), steps=20).faults

    assert faults(lambda net, x: 1 + x * net(x)) == ()
    assert faults(lambda net, x: x * net(x)) == (Fault.TRIVIAL,)


@pytest.mark.parametrize("method", [pl.train, pl.solve])
def test_the_warning_points_to_the_callers_line(method):
    with pytest.warns(pl.ConvergenceWarning) as caught:
        method(DESIGN["oscillator"][1], steps=1)
    assert caught[0].filename == __file__


def test_the_verdict_is_saved_and_can_be_skipped(tmp_path):
    problem = DESIGN["rate from noisy data"][1]
    fit = pl.train(problem, steps=3)
    fit.save(tmp_path / "fit.pt")
    loaded = pl.load(tmp_path / "fit.pt")
    assert loaded.faults == fit.faults != () and loaded.standard_errors == fit.standard_errors
    assert (loaded.error_estimate, loaded.status) == (fit.error_estimate, pl.Status.STEP_LIMIT)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not pl.train(problem, steps=3, check=False).converged
