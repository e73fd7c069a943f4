"""Unknown fields: their coordinates, their smoothing, and the verdict on them."""

import numpy as np
import pytest
import torch
from torch import cos, exp, pi, sin

import pinnlib as pl
from pinnlib import Box, Fault, Observations, Problem, Term, UnknownField
from pinnlib.pinn.problem.penalty import PENALTY, with_penalty
from tests.solve.examples import LINE, X

STRIP = Box(x=(0, 1), t=(0, 1))


def potential(q, noise):
    """``-u_xx + q u = f`` with the solution sin(pi x), which is observed at 101 points."""
    u = np.sin(pi * X) + noise * np.random.default_rng(0).standard_normal(len(X))
    equation = Term(
        LINE, lambda u, u_xx, q, x, true=q: q * u - u_xx - (pi**2 + true(x)) * sin(pi * x)
    )
    return Problem(equation, {"data": Observations({"x": X, "u": u})}, fields=("u", "q"))


def error(fit, name, exact, **fixed):
    true = exact(torch.tensor(X)).numpy()
    return np.linalg.norm(fit.predict(x=X, **fixed)[name] - true) / np.linalg.norm(true)


@pytest.mark.slow
@pytest.mark.parametrize(
    "q, noise, steps, bound, faults",
    [
        (torch.square, 1e-3, 64, 0.12, (Fault.NOISE,)),  # regression on 1, x and x^2 gives 0.08
        (lambda x: 5 + 3 * sin(9 * x), 1e-4, 32, 0.03, (Fault.NOISE,)),
        (torch.square, 0, 36, 2e-3, ()),
    ],
    ids=["flat", "curved", "exact data"],
)
def test_the_smoothing_follows_the_noise(q, noise, steps, bound, faults):
    fit = pl.solve(potential(q, noise), steps=steps)
    found = error(fit, "q", q)
    assert found < bound and fit.faults == faults and found / 2 < fit.error_estimate < 5 * found


@pytest.mark.slow
def test_a_field_that_the_equation_leaves_free_is_not_converged():
    """(k u')' = f determines k only up to a multiple of 1 / u', however exact the data are."""
    equation = Term(LINE, lambda u_x, u_xx, k, k_x, x: k * u_xx + k_x * u_x - 1.6 - 1.2 * x)
    data = {"data": Observations({"x": X, "u": X + 0.3 * X**2})}
    fit = pl.solve(Problem(equation, data, unknowns={"k": UnknownField(guess=3)}), steps=32)
    assert fit.faults == (Fault.UNDETERMINED,) and "accuracy of k" in fit.stop_reason


def test_a_run_with_a_penalty_resumes_exactly(tmp_path):
    problem = potential(torch.square, 1e-3)
    pl.solve(problem, steps=5).save(tmp_path / "fit.pt")
    resumed = pl.solve(problem, steps=4, start=pl.load(tmp_path / "fit.pt"))
    assert torch.equal(resumed.theta(), pl.solve(problem, steps=9).theta())
    assert resumed.problem is problem


def test_only_a_field_with_no_equation_of_its_own_is_penalised():
    def penalised(equations, fields, **unknowns):
        data = {"data": Observations({"x": X, "t": X, "u": X})}
        problem = Problem(Term(STRIP, equations), data, fields=fields, unknowns=unknowns)
        return [
            d
            for t in with_penalty(problem).terms
            if t.loss == PENALTY
            for d in t.derivatives.values()
        ]

    assert penalised(lambda u_t, v, v_t: (u_t - v, v_t), ("u", "v")) == []
    assert penalised(lambda u_t, v: u_t - v, ("u", "v")) == [(1, (0, 0, 0)), (1, (1, 1, 1))]
    assert penalised(lambda u_t, v: u_t - v, "u", v=UnknownField("t", guess=0)) == [(1, (1, 1, 1))]


@pytest.mark.parametrize(
    "name, field, words",
    [
        ("k", lambda: UnknownField("y", guess=1), "can depend on"),
        ("c", lambda: UnknownField("x", guess=1), "no term asks"),
        ("k", lambda: UnknownField(guess=[1, 2]), "one number"),
    ],
)
def test_a_wrong_unknown_field_is_refused(name, field, words):
    with pytest.raises(ValueError, match=words):
        Problem(Term(STRIP, lambda u_t, k: u_t - k), {}, unknowns={"k": 1, name: field()})


@pytest.mark.slow
def test_a_conductivity_of_x_alone_in_a_problem_in_x_and_t():
    def conductivity(x):
        return 0.5 + 0.3 * sin(4 * x)

    def heat(u_t, u_x, u_xx, k, k_x, x, t):  # whose solution is exp(x - t)
        source = -exp(x - t) * (1 + conductivity(x) + 1.2 * cos(4 * x))
        return u_t - k * u_xx - k_x * u_x - source

    rng = np.random.default_rng(0)
    x, t = rng.random((2, 400))
    conditions = {
        "bc": Term(STRIP.faces("x") | STRIP.at(t=0), lambda u, x, t: u - exp(x - t)),
        "k": Term(STRIP.at(x=0), lambda k: k - 0.5),
        "data": Observations({"x": x, "t": t, "u": np.exp(x - t) + rng.normal(0, 1e-3, 400)}),
    }
    problem = Problem(Term(STRIP, heat), conditions, unknowns={"k": UnknownField("x", guess=1)})
    fit = pl.solve(problem, steps=40)
    assert max(error(fit, "k", conductivity, t=t) for t in (0, 0.5, 1)) < 0.01
    assert np.abs(fit.predict("k_t", x=X, t=0.3)["k_t"]).max() < 1e-3
