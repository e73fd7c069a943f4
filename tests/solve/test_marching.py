"""Time marching: its answers, its verdict, and how its runs end and resume."""

import numpy as np
import pytest
import torch
from marching_problems import PROBLEMS, true_error
from torch import exp, pi, sin

import pinnlib as pl
from pinnlib import Box, Periodic, Points, Problem, Term
from pinnlib.pinn.solve.policy import window_continues
from pinnlib.pinn.solve.windows import switching_times, time_coordinate, window_problem

AT_ONCE = pl.SolverSettings(trial_steps=4, march_above=0)
STRIP, T = Box(x=(0, 1), t=(0, 1)), np.linspace(0, 8, 201)


def growth(end=8, rate=1):
    time = Box(t=(0, end))
    start = {"ic": Term(time.at(t=0), lambda u: u - 1)}
    return Problem(Term(time, lambda u, u_t: u_t - rate * u), start)


def march(problem, **options):
    return pl.solve(problem, **{"settings": AT_ONCE, "tolerance": 1e-5} | options)


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def heat(*conditions):
    named = {str(i): term for i, term in enumerate(conditions)}
    return Problem(Term(STRIP, lambda u_t, u_xx: u_t - u_xx), named)


@pytest.fixture(scope="module")
def fit():
    return march(growth())


def test_the_windows_form_one_fit_with_derivatives_and_a_true_estimate(fit):
    found = fit.predict("u", "u_t", t=T[::-1])
    assert fit.status is pl.Status.MARCHED and fit.converged and len(fit.network.joins) > 1
    assert np.allclose([found["u"], found["u_t"]], np.exp(T[::-1]), rtol=1e-3, atol=0)
    error = true_error(fit.problem, lambda t: exp(t), fit)
    assert fit.error_estimate == pytest.approx(error, rel=0.1) and error < 1e-5
    assert (fit.history.step.diff().dropna() > 0).all() and fit.residuals()["ic"] < 1e-4
    assert np.allclose(fit.plot().axes[0].lines[0].get_ydata()[-1], np.exp(8))


def test_it_is_saved_and_loaded_and_extended_to_a_later_time(fit, tmp_path):
    fit.save(tmp_path / "fit.pt")
    loaded = pl.load(tmp_path / "fit.pt")
    assert np.array_equal(loaded.predict(t=T)["u"], fit.predict(t=T)["u"]) and loaded.converged
    longer = march(growth(end=9), start=loaded)
    assert np.array_equal(longer.predict(t=T)["u"], fit.predict(t=T)["u"])
    assert longer.converged and longer.predict(t=9)["u"] == pytest.approx(np.exp(9), rel=1e-4)


@pytest.mark.slow
def test_the_windows_of_another_problem_are_not_kept(fit):
    other = march(growth(rate=0.1), start=fit)
    assert other.converged and np.allclose(other.predict(t=T)["u"], np.exp(T / 10), rtol=1e-4)
    with pytest.raises(ValueError, match="only by solve"):
        pl.train(growth(), steps=1, start=fit)


@pytest.mark.parametrize("how", [slow("steps"), slow("callback"), "interrupt"])
def test_a_run_that_ends_inside_a_window_says_so_and_resumes_exactly(fit, how, tmp_path):
    step = fit.history.step[fit.history.window_end > fit.network.joins[0]].iloc[1]

    def stop(fit):
        if fit.records[-1]["step"] == step and how == "interrupt":
            raise KeyboardInterrupt
        return pl.Status.STOPPED if fit.records[-1]["step"] == step else None

    if how == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            march(growth(), callback=stop)
        part = pl.recover()
    else:
        with pytest.warns(pl.ConvergenceWarning, match="reach only t = 2. To continue"):
            part = march(growth(), **({"steps": step} if how == "steps" else {"callback": stop}))
    assert not part.converged and part.records[-1]["step"] == step
    part.save(tmp_path / "fit.pt")
    resumed = pl.solve(growth(), start=pl.load(tmp_path / "fit.pt"), tolerance=1e-5)
    assert torch.equal(resumed.theta(), fit.theta()) and resumed.records == fit.records


def test_only_an_initial_value_problem_has_a_time_coordinate():
    start, walls = Term(STRIP.at(t=0), lambda u: u - 1), Term(STRIP.faces("x"), lambda u: u)
    assert time_coordinate(heat(start, walls)) == "t"
    assert time_coordinate(heat(start, Term(STRIP.at(x=0), lambda u: u))) == "t"
    assert time_coordinate(heat(Term(Points(x=[0, 1], t=0), lambda u: u), walls)) == "t"
    assert time_coordinate(heat(Periodic(STRIP, "t"), walls)) is None
    assert time_coordinate(heat(start, Term(Points(x=0, t=[0, 1]), lambda u: u), walls)) is None
    data = pl.Observations({"x": [0.5], "t": [0.5], "u": [1]})
    assert time_coordinate(heat(start, walls, data)) is None


def test_a_window_restricts_each_part_of_a_condition():
    both = Term(STRIP.faces("x") | STRIP.at(t=0), lambda u: u)
    late = Term(STRIP.at(x=0.5, t=(0.5, 1)), lambda u: u)
    window = window_problem(heat(both, late, Periodic(STRIP, "x")), "t", 0, 0.25, None)
    assert window.losses == ("residual", "0", "2") and window.ranges["t"] == (0, 0.25)
    drawn = window.draw(None, np.random.default_rng(0))
    assert all(0.2 < c["t"].max() <= 0.25 for c in drawn) and (drawn[1]["t"] == 0).any()


def test_the_times_at_which_a_source_is_switched_are_found():
    times = switching_times(PROBLEMS["short dose"][0], "t")
    assert times == pytest.approx([0, 3600, 3605, 86400], abs=1e-9)
    assert switching_times(PROBLEMS["Duffing"][0], "t") == [0, 50]
    heater = Term(STRIP, lambda u_t, u_xx, x, t: u_t - u_xx - 5 * (x > 0.9) * (t > 0.2))
    assert switching_times(Problem(heater, {}), "t") == pytest.approx([0, 0.2, 1], abs=1e-12)


def test_a_window_is_trained_while_it_improves_fast_or_has_time_to_reach_its_aim():
    def continues(residuals, has_time=True):
        return window_continues(residuals, 1e-6, has_time, pl.SolverSettings())

    assert continues([1] * 9) and not continues([1] * 10) and continues([1] * 9 + [0.1])
    assert continues([1e-4] * 9) and not continues([1e-4] * 9, has_time=False)
    assert continues([1e-6] * 8 + [1e-7]) and not continues([1e-7] * 9)


@pytest.mark.parametrize("name", ["two layers", slow("copper sheet")])
def test_separated_scales_need_no_windows(name):
    fit = pl.solve(PROBLEMS[name][0], steps=48, tolerance=1e-4)
    assert fit.converged and true_error(*PROBLEMS[name], fit) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic growth", "short dose"])
def test_defaults_solve_what_one_network_does_not(name):
    fit = pl.solve(PROBLEMS[name][0])
    assert fit.status is pl.Status.MARCHED and fit.converged
    assert true_error(*PROBLEMS[name], fit) < 1e-5


@pytest.mark.slow
def test_a_wave_keeps_its_velocity_and_its_periodic_condition():
    problem = Problem(
        Term(STRIP, lambda u_tt, u_xx: u_tt - u_xx),
        {
            "bc": Periodic(STRIP, "x"),
            "ic": Term(STRIP.at(t=0), lambda u, u_t, x: (u, u_t - 2 * pi * sin(2 * pi * x))),
        },
    )
    fit = march(problem, tolerance=3e-4)
    error = true_error(problem, lambda x, t: sin(2 * pi * x) * sin(2 * pi * t), fit)
    assert fit.status is pl.Status.MARCHED and fit.converged and error < 1e-3
    assert fit.error_estimate == pytest.approx(error, rel=0.5)


@pytest.mark.slow
def test_the_estimate_includes_errors_that_grow_over_the_windows():
    time = Box(t=(0, 4.5))
    unstable = Term(time, lambda u, u_t, t: u_t - 10 * (u - sin(t)) - torch.cos(t))
    with pytest.warns(pl.ConvergenceWarning, match="errors grow"):
        fit = march(Problem(unstable, {"ic": Term(time.at(t=0), lambda u: u)}), tolerance=1e-3)
    assert true_error(fit.problem, lambda t: sin(t), fit) > 1 and fit.error_estimate > 0.1


@pytest.mark.slow
def test_a_missing_boundary_condition_is_not_hidden_by_short_windows():
    problem = heat(Term(STRIP.at(t=0), lambda u, x: u - sin(pi * x)))
    with pytest.warns(pl.ConvergenceWarning, match="not unique"):
        assert march(problem, tolerance=1e-3).status is pl.Status.TOLERANCE
