"""NTK weighting, GradNorm, ReLoBRaLo and self-adaptive weights, against their papers' formulas."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnlib as pl

PROBLEM = pl.problems.get("klein-gordon")
SMALL = {"network": (6, 6), "points": {"residual": 16, "bc": 8, "ic": 4}, "check": False}
SMALL |= {"dtype": torch.float64, "rate": 1e-2}
METHODS = [
    pl.NTKWeighting(every=2),
    pl.GradNorm(every=2),
    pl.ReLoBRaLo(alpha=0.7, rho=0.5),
    pl.SelfAdaptive(rate=0.1, start=3),
]
each_method = pytest.mark.parametrize("balancer", METHODS, ids=lambda b: type(b).__name__)


def first_network():
    return pl.train(PROBLEM, pl.FixedWeights(), steps=0, **SMALL).network


def training_points():
    return PROBLEM.draw(SMALL["points"], np.random.default_rng([0, 0, 0]))


def traces_by_autograd(network, drawn):
    """The trace of J J^T for each block of residuals, divided by the number of its points."""
    traces = {}
    for name, blocks in pl.evaluate(PROBLEM, network, drawn).residuals.items():
        traces[name] = 0
        for r in blocks:
            rows = torch.autograd.grad(
                r, list(network.parameters()), torch.eye(len(r)).to(r), True, is_grads_batched=True
            )
            J = torch.cat([piece.flatten(1) for piece in rows], 1)
            traces[name] += (J @ J.T).trace().item() / len(r)
    return traces


def test_ntk_weights_are_ratios_of_the_kernels_traces():
    network, balancer, drawn = first_network(), pl.NTKWeighting(), training_points()
    losses, residuals, _ = pl.evaluate(PROBLEM, network, drawn)
    balancer(losses, network.parameters(), residuals)
    traces = np.array(list(traces_by_autograd(network, drawn).values()))
    assert balancer.all_weights == pytest.approx(traces.sum() / traces)


def test_train_finds_the_same_traces_as_autograd():
    row = pl.train(PROBLEM, pl.NTKWeighting(points=8), steps=1, **SMALL).records[0]
    rng = np.random.default_rng([0, 2])
    drawn = [part.term.draw(8, rng) for part in PROBLEM.terms]
    for name, trace in traces_by_autograd(first_network(), drawn).items():
        assert row[f"trace_{name}"] == pytest.approx(trace)


def test_ntk_weights_do_not_depend_on_the_units():
    def weights(size):
        line = pl.Box(x=(0, 1))
        equation = pl.Term(line, lambda u_xx: size * (u_xx + 2 * size))
        problem = pl.Problem(equation, {"bc": pl.Term(line.faces(), lambda u: u - size)})
        options = SMALL | {"points": 16, "scale": True}
        return pl.train(problem, pl.NTKWeighting(), steps=1, **options).balancer.all_weights

    assert weights(1024.0) == pytest.approx(weights(1.0), rel=1e-3)


POSITIVE = st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=3).map(np.array)
NAMES = ["residual", "bc", "ic"]


def observe(balancer, losses, norms=(1, 1, 1)):
    gradients = {name: norm * np.array([0.6, 0.8]) for name, norm in zip(NAMES, norms, strict=True)}
    balancer.observe(dict(zip(NAMES, losses, strict=True)), gradients)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(POSITIVE, POSITIVE, POSITIVE)
def test_gradnorm_descends_the_papers_gradient_loss(first, later, norms):
    balancer = pl.GradNorm(alpha=1.5, rate=0.1)
    observe(balancer, first, norms * [1, 2.1, 4.3])
    w = torch.tensor(balancer.all_weights, requires_grad=True)
    G, rates = w * torch.tensor(norms), later / first / np.mean(later / first)
    gaps = G - G.mean().detach() * torch.tensor(rates) ** 1.5
    gaps.abs().sum().backward()
    expected = (w * torch.exp(-0.1 * w.grad.sign())).detach().numpy()
    observe(balancer, later, norms)
    assert balancer.all_weights.sum() == pytest.approx(3)
    if gaps.abs().min() > 1e-9:
        assert balancer.all_weights == pytest.approx(3 * expected / expected.sum())


def test_gradnorm_equalises_the_norms_of_losses_that_fall_alike():
    balancer, norms = pl.GradNorm(rate=0.01), np.array([1000, 10, 1])
    for step in range(1500):
        observe(balancer, np.array([5, 2, 1]) / (1 + step), norms)
    G = balancer.all_weights * norms
    assert np.allclose(G, G.mean(), rtol=0.03)


@pytest.mark.parametrize("rho", [0, 1])
def test_relobralo_follows_the_papers_recurrence(rho):
    history = torch.tensor(np.random.default_rng(0).uniform(0.5, 1, (6, 3)))
    balancer, weights = pl.ReLoBRaLo(temperature=0.2, alpha=0.9, rho=rho), torch.ones(3)
    for t, losses in enumerate(history):
        recent, initial = (3 * (losses / (0.2 * history[s])).softmax(0) for s in (max(t - 1, 0), 0))
        weights = 0.9 * (rho * weights + (1 - rho) * initial) + 0.1 * recent
        observe(balancer, losses.numpy())
        assert balancer.all_weights == pytest.approx(weights.numpy())


def test_relobralo_looks_back_with_the_stated_probability():
    balancer, changes = pl.ReLoBRaLo(alpha=1, rho=0.8), 0
    for t in range(1000):
        before = balancer.all_weights if t else None
        observe(balancer, [1, 1, 1 / (1 + t / 1000)])
        changes += t > 0 and (balancer.all_weights != before).any()
    assert 160 < changes < 240


def test_self_adaptive_weights_are_those_of_adam_ascending_the_loss():
    balancer, generator = pl.SelfAdaptive(rate=0.05, start=2), torch.Generator().manual_seed(0)
    weights = torch.full((5,), 2.0, dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([weights], 0.05, maximize=True)
    for r in torch.randn(20, 5, dtype=torch.float64, generator=generator).requires_grad_():
        adam.zero_grad()
        ((weights * r.detach()).square().sum() / 2).backward()
        adam.step()
        zero = 0 * r
        total = balancer(
            {"residual": zero.sum(), "bc": r.sum()}, [r], {"residual": [zero], "bc": [r]}
        )
        assert total.item() == pytest.approx((weights * r).square().mean().item())
    assert balancer.point_weights["bc"].numpy() == pytest.approx(weights.detach().numpy())


@pytest.mark.parametrize("balancer", METHODS[1:], ids=lambda b: type(b).__name__)
def test_train_agrees_with_a_plain_loop(balancer):
    fit = pl.train(PROBLEM, balancer, steps=6, **SMALL)
    network, balancer = first_network(), copy.deepcopy(balancer)
    adam = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(6):
        losses, residuals, _ = pl.evaluate(PROBLEM, network, training_points())
        extra = [residuals] * isinstance(balancer, pl.SelfAdaptive)
        adam.zero_grad()
        balancer(losses, network.parameters(), *extra).backward()
        adam.step()
    assert torch.allclose(fit.theta(), torch.nn.utils.parameters_to_vector(network.parameters()))


@each_method
def test_a_checkpoint_resumes_exactly(balancer, tmp_path):
    def save(fit):
        if fit.records[-1]["step"] == 4:
            fit.save(tmp_path / "fit.pt")

    whole = pl.train(PROBLEM, balancer, steps=8, lbfgs=2, record=2, callback=save, **SMALL)
    saved = pl.load(tmp_path / "fit.pt")
    assert type(saved.balancer) is type(balancer)
    resumed = pl.train(PROBLEM, start=saved, record=2, check=False)
    assert torch.equal(resumed.theta(), whole.theta())


def test_runs_in_one_batch_do_not_affect_each_other():
    fits = pl.train_many(PROBLEM, METHODS, [0] * 4, steps=5, **SMALL)
    for balancer, fit in zip(METHODS, fits, strict=True):
        assert torch.allclose(fit.theta(), pl.train(PROBLEM, balancer, steps=5, **SMALL).theta())


@each_method
def test_a_condition_that_is_built_in_does_no_harm(balancer):
    class Hard(torch.nn.Linear):
        def forward(self, x):
            return x * super().forward(x)

    line = pl.Box(x=(0, 1))
    start = {"ic": pl.Term(line.at(x=0), lambda u: u)}
    problem = pl.Problem(pl.Term(line, lambda u_x: u_x - 1), start)
    options = SMALL | {"network": lambda: Hard(1, 1), "points": 8, "rate": 0.1}
    history = pl.train(problem, balancer, steps=30, **options).history
    assert history.loss_residual.iloc[-1] < history.loss_residual.iloc[0]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: pl.GradNorm(alpha=-1), "alpha must be a number of at least 0"),
        (lambda: pl.ReLoBRaLo(rho=2), "rho must be a number from 0 to 1"),
        (lambda: pl.ReLoBRaLo(temperature=0), "temperature"),
        (lambda: pl.SelfAdaptive(rate=np.inf), "rate"),
        (lambda: pl.NTKWeighting()({}, []), "needs the residuals"),
        (lambda: pl.train(PROBLEM, pl.SelfAdaptive(), steps=1, sets=2), "needs sets=1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
