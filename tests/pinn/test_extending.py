"""What a researcher builds on: own balancers, loops, modules, optimisers and callbacks."""

import numpy as np
import pytest
import torch
from torch import nn

import pinnlib as pl
from tests.fixtures.released import LINE, SLOPE, module

OPTIONS = {"network": (8, 8), "dtype": torch.float64, "rate": 0.01, "scale": False}
DECAY = pl.Problem(
    pl.Term(LINE, lambda u, u_x: u_x + u, 32), {"ic": pl.Term(LINE.at(x=0), lambda u: u - 1)}
)


class Counting(pl.Balancer):
    """Keeps state of its own, some of it created only during training."""

    def __init__(self, growth=2.0):
        super().__init__(every=3)
        self.growth, self.count, self.first = growth, 0, None

    def rebalance(self, losses, g_r, g):
        self.count += 1
        self.first = losses if self.first is None else self.first
        self.lambdas = self.growth * self.count * self.first / self.first.sum()


class OwnUpdate(pl.Balancer):
    def update(self, losses, parameters):
        def norm(loss):
            found = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
            return torch.cat([g.flatten() for g in found]).norm().item()

        parameters = list(parameters)
        self.lambdas = np.array([1 / norm(losses[name]) for name in self.names])
        self.residual_weight = 1 / norm(losses["residual"])
        return self.weights


class OwnTotal(pl.Balancer):
    def forward(self, losses, parameters):
        return sum(loss.log() for loss in losses.values())


@pytest.mark.parametrize(
    "make",
    [
        Counting,
        lambda: OwnUpdate(every=4),
        OwnTotal,
        lambda: pl.FixedWeights(residual=0.1, left=3),
        lambda: pl.DualBalance("mean", 4),
    ],
)
def test_train_equals_a_loop_over_evaluate_with_any_balancer(make):
    betas = (0.99, 0.9)
    fit = pl.train(SLOPE, make(), steps=12, betas=betas, **OPTIONS)
    network, balancer = pl.train(SLOPE, steps=0, **OPTIONS).network, make()
    log_k = torch.tensor(np.log(0.7), requires_grad=True)
    optimiser = torch.optim.Adam([*network.parameters(), log_k], 0.01, betas)
    for _ in range(12):
        losses = pl.evaluate(SLOPE, network, unknowns={"k": log_k.exp()}).losses
        optimiser.zero_grad()
        balancer(losses, network.parameters()).backward()
        optimiser.step()
    torch.testing.assert_close(fit.network.state_dict(), network.state_dict(), rtol=1e-7, atol=1e-9)
    assert fit.unknowns["k"] == pytest.approx(log_k.exp().item(), rel=1e-7)


def test_evaluate_gives_the_residuals_of_a_known_function():
    class Square(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = nn.Parameter(torch.tensor(3.0))

        def forward(self, x):
            return self.a * x**2

    losses, residuals, points = pl.evaluate(DECAY, network := Square(), 10)
    x = points["residual"][0]["x"]
    torch.testing.assert_close(residuals["residual"][0], 6 * x + 3 * x**2)
    assert len(x) == 10 and losses["ic"] == 1
    (slope,) = torch.autograd.grad(losses["residual"], network.a)
    torch.testing.assert_close(slope, 2 * losses["residual"] / 3)
    with pytest.raises(ValueError, match=r"a tensor for each of \['k'\]"):
        pl.evaluate(SLOPE, network)


@pytest.mark.parametrize("stop", [4, 6, 12, 16], ids=["adam", "update", "switch", "lbfgs"])
def test_a_checkpoint_from_a_callback_resumes_to_the_same_result(tmp_path, stop):
    def save(fit):
        if fit.records[-1]["step"] == stop:
            fit.save(tmp_path / "fit.pt")

    whole = pl.train(SLOPE, Counting(), steps=12, lbfgs=8, record=2, callback=save, **OPTIONS)
    resumed = pl.train(SLOPE, Counting(), start=pl.load(tmp_path / "fit.pt"), record=2)
    torch.testing.assert_close(resumed.theta(), whole.theta(), rtol=1e-12, atol=0)
    assert resumed.balancer.count == 4 and list(resumed.history.step) == list(range(0, 21, 2))


def test_a_balancer_with_other_settings_starts_afresh():
    fit = pl.train(SLOPE, Counting(), steps=6, **OPTIONS)
    assert pl.train(SLOPE, Counting(), start=fit, steps=3).balancer.count == 3
    assert pl.train(SLOPE, Counting(5.0), start=fit, steps=3).balancer.count == 1


def test_a_balancer_is_saved_with_the_module_that_holds_it(tmp_path):
    def model():
        return nn.ModuleDict({"network": module(), "balancer": pl.DualBalance(every=2)})

    def total(m):
        return m.balancer(pl.evaluate(DECAY, m.network).losses, m.network.parameters())

    first, second = model(), model()
    for _ in range(3):
        total(first)
    torch.save(first.state_dict(), tmp_path / "model.pt")
    second.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))
    assert second.balancer.weights == first.balancer.weights != {"ic": 1}
    assert [total(second) for _ in range(3)] == [total(first) for _ in range(3)]
    assert second.balancer.k == 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lbfgs_goes_far_beyond_adam(dtype):
    def error(**options):
        fit = pl.train(DECAY, pl.FixedWeights(), **OPTIONS | {"dtype": dtype} | options)
        return abs(fit.predict(x=1)["u"] - np.exp(-1))

    assert error(steps=100, lbfgs=200) < min(1e-4, error(steps=300) / 5)


def test_a_callback_can_stop_one_run_of_a_batch():
    def stop(fit):
        if isinstance(fit.balancer, Counting) and fit.records[-1]["step"] == 4:
            return pl.Status.STOPPED

    balancers = [Counting(), pl.FixedWeights()]
    a, b = pl.train_many(SLOPE, balancers, [0, 0], steps=10, record=2, callback=stop, **OPTIONS)
    assert (a.status, b.status) == (pl.Status.STOPPED, pl.Status.STEP_LIMIT)
    assert (a.records[-1]["step"], b.records[-1]["step"]) == (4, 10)


def test_an_error_in_a_callback_loses_nothing():
    with pytest.raises(ZeroDivisionError):
        pl.train(
            SLOPE, steps=9, record=2, callback=lambda fit: 1 / (len(fit.records) - 3), **OPTIONS
        )
    resumed = pl.train(SLOPE, start=pl.recover())
    assert torch.equal(resumed.theta(), pl.train(SLOPE, steps=9, **OPTIONS).theta())


def test_a_factory_is_seeded_and_one_module_is_refused_for_several_seeds():
    def factory():
        return nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))

    before, balancers = torch.get_rng_state(), [pl.FixedWeights()] * 3
    a, b, c = pl.train_many(DECAY, balancers, [1, 1, 2], steps=0, network=factory)
    assert torch.equal(a.theta(), b.theta()) and not torch.equal(a.theta(), c.theta())
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(ValueError, match="same parameters"):
        pl.train_many(DECAY, balancers, [0, 1, 2], steps=0, network=factory())


@pytest.mark.parametrize("name", ["G", "step", "loss_ic", "parameters"])
def test_an_unknown_keeps_its_values_in_the_history(name):
    term = pl.Term(LINE, lambda **values: values["u_x"] - values[name], 8)
    term.arguments = ("u_x", name)
    problem = pl.Problem(term, DECAY.conditions, unknowns={name: 0.25})
    history = pl.train(problem, pl.DualBalance(), steps=2, **OPTIONS).history
    assert history["step_" if name == "step" else name][0] == 0.25
    assert list(history.step) == [0, 2]


def test_a_start_with_another_period_takes_the_new_period():
    def ring(length):
        return pl.Problem(pl.Term(pl.Box(x=(0, length)), lambda u, u_x: u + u_x), {}, periodic="x")

    fit = pl.train(ring(1), steps=1, start=pl.train(ring(2), steps=1, **OPTIONS))
    left, right = fit.predict(x=[0, 1])["u"]
    assert left == pytest.approx(right, abs=1e-12)


def test_a_huge_network_is_refused_before_it_is_built():
    with pytest.raises(ValueError, match="parameters, and the limit is"):
        pl.train(DECAY, steps=1, network=(100_000,) * 3)


@pytest.mark.filterwarnings("ignore")
def test_a_balancer_resumes_from_a_checkpoint_of_lightning(tmp_path):
    lightning = pytest.importorskip("lightning", reason="Lightning is not a dependency")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.network = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
            self.balancer = pl.DualBalance("std", every=2)

        def training_step(self, batch):
            return self.balancer(pl.evaluate(DECAY, self.network, 16).losses, self.parameters())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def fit(epochs, start=None):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        model, trainer = Model(), lightning.Trainer(max_epochs=epochs, devices=1, **quiet)
        trainer.fit(model, torch.utils.data.DataLoader(range(3)), ckpt_path=start)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return model.balancer

    first, whole, resumed = fit(1), fit(2), fit(2, tmp_path / "1.ckpt")
    assert first.weights != whole.weights == pytest.approx(resumed.weights)
    assert resumed.k == 3
