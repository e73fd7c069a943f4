"""Each way of training gives on a GPU what it gives on the CPU. These tests need a GPU."""

import numpy as np
import pytest
import torch

import pinnlib as pl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
INVERSE = pl.problems.get("burgers-inverse")
SMALL = {"network": (8, 8), "points": 64, "dtype": torch.float64, "steps": 10, "lbfgs": 3}
LINE = pl.Box(x=(0, 1))
POISSON = pl.Problem(
    pl.Term(LINE, lambda u_xx, x: u_xx + 9 * torch.sin(3 * x)),
    {"bc": pl.Term(LINE.faces(), lambda u, x: u - torch.sin(3 * x))},
)


@pytest.mark.parametrize(
    "kind", [None, pl.DualBalance, pl.NTKWeighting, pl.GradNorm, pl.ReLoBRaLo, pl.SelfAdaptive]
)
def test_train_and_its_continuation_on_the_other_device(kind, tmp_path):
    ends = []
    for first, second in ("cpu", "cuda"), ("cuda", "cpu"):
        fit = pl.train(INVERSE, kind and kind(), device=first, **SMALL)
        fit.save(tmp_path / "fit.pt")
        ends.append(pl.train(INVERSE, start=pl.load(tmp_path / "fit.pt"), steps=5, device=second))
    assert ends[0].theta().is_cuda and ends[0].faults == ends[1].faults
    assert torch.allclose(ends[0].theta().cpu(), ends[1].theta(), atol=1e-6)
    assert ends[0].residuals() == pytest.approx(ends[1].residuals(), rel=1e-4)


def test_a_module_of_ones_own():
    def network():
        return torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.SiLU(), torch.nn.Linear(8, 1))

    options = SMALL | {"network": network}
    fits = [pl.train(POISSON, pl.NTKWeighting(), device=d, **options) for d in ("cpu", "cuda")]
    assert fits[0].predict(x=0.3)["u"] == pytest.approx(fits[1].predict(x=0.3)["u"], abs=1e-6)


def test_solve(tmp_path):
    fit, x = pl.solve(POISSON, device="cuda"), np.linspace(0, 1, 11)
    fit.save(tmp_path / "fit.pt")
    assert fit.converged and fit.theta().is_cuda
    assert pl.load(tmp_path / "fit.pt").predict(x=x)["u"] == pytest.approx(np.sin(3 * x), abs=1e-6)


def test_solve_finds_unknowns():
    x = np.linspace(0, 1, 20)
    data = {"data": pl.Observations({"x": x, "u": np.exp(-2 * x)})}
    problem = pl.Problem(pl.Term(LINE, lambda u, u_x, k: u_x + k * u), data, unknowns={"k": 1})
    assert pl.solve(problem, device="cuda").unknowns["k"] == pytest.approx(2, rel=1e-4)
