"""The first network, and its widening."""

import numpy as np
import pytest
import torch

import pinnlib as pl
from pinnlib import Box, Problem, Term
from pinnlib.pinn.network import assign
from pinnlib.pinn.solve import growth
from pinnlib.pinn.solve.loop import validate
from pinnlib.pinn.solve.setup import begin
from pinnlib.pinn.solve.widening import widen
from tests.solve.examples import ENDS, LINE


def before_and_after_widening(problem, **options):
    fit = pl.solve(problem, **options)
    run, state, _ = begin(problem, None, fit, None, None, None, torch.float64, "cpu")
    return state.model, widen(run, *validate(run, state))


@pytest.mark.parametrize("seed", range(4))
def test_the_first_network_is_smoothed_only_for_high_derivatives(seed):
    def first(equation, limit):
        settings = pl.SolverSettings(max_roughness=limit)
        return pl.solve(Problem(Term(LINE, equation), ENDS), steps=0, seed=seed, settings=settings)

    assert torch.equal(*(first(lambda u_x: u_x - 1, limit).theta() for limit in (3, np.inf)))
    beam = first(lambda u_xxxx: u_xxxx - np.pi**4, 3)  # so that the guessed spread is 1
    assert np.abs(beam.predict("u_xxxx", x=np.linspace(0, 1, 2001))["u_xxxx"]).mean() < 3 * np.pi**4


@pytest.mark.parametrize("candidates", [0, 16])
def test_widening_changes_no_output(candidates):
    box = Box(x=(-1, 2), t=(0, 1))
    start = {"ic": Term(box.at(t=0), lambda u: u - 1)}
    problem = Problem(Term(box, lambda u, u_t: u_t + u), start, periodic="x")
    settings = pl.SolverSettings(candidate_units=candidates)
    (narrow, before), (wide, after) = before_and_after_widening(problem, steps=1, settings=settings)
    assign(narrow, before), assign(wide, after)
    points = torch.linspace(0, 1, 20, dtype=torch.float64).view(10, 2)
    assert wide.widths == (13,) * 5 and len(after) == growth.parameter_count(wide, wide.widths)
    assert torch.allclose(wide(points), narrow(points), atol=1e-14)


@pytest.mark.parametrize(("side", "seed"), [(-1, 0), (-1, 1), (1, 0), (1, 1)])
def test_widening_puts_steep_units_at_the_outflow_boundary(side, seed):
    problem = Problem(Term(LINE, lambda u_x, u_xx: side * u_x - 0.002 * u_xx - 1), ENDS)
    narrow, wide = before_and_after_widening(problem, steps=24, seed=seed)
    first, old = growth.linear_layers(wide.network)[0], narrow.network.widths[0]
    weight, bias = first.weight[old:, 0].detach(), first.bias[old:].detach()
    centres = 0.5 - bias / weight / 12**0.5  # the network's input has a standard deviation of 1
    assert weight.abs().min() > 20
    assert centres.tolist() == pytest.approx([(1 + side) / 2] * 2, abs=0.02)
