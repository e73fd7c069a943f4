"""The local DeepONet, a user's own module, the Muon optimiser, and validation."""

import copy

import numpy as np
import pytest
import torch
from scipy.interpolate import RegularGridInterpolator
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import pinnlib as pl
from pinnlib.operators import interpolate
from pinnlib.operators.local import LocalDeepONet
from pinnlib.operators.muon import orthogonalise
from pinnlib.operators.validation import held_out_count
from pinnlib.tasks import gaussian_field

X = np.linspace(0, 1, 12)
ENDS = [[[0.0], [0.0]], [[1.0], [1.0]]]


def squares(n, seed=0, factor=1.0):
    """A pointwise operator of rough inputs, which few global basis functions cannot represent."""
    inputs = gaussian_field(n, (12,), 0.08, seed)
    outputs = X * (1 - X) * (1 + factor * inputs**2)
    return pl.OperatorData(inputs, X, outputs, ENDS, extent=(0, 1))


class Pointwise(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv1d(1, 8, 1), nn.Conv1d(8, 1, 1)
        self.gain = nn.Parameter(torch.ones((), dtype=torch.cfloat))  # an FNO's are complex too

    def forward(self, x, xi):
        return self.gain.real * interpolate(self.last(nn.functional.gelu(self.first(x))), xi)[:, 0]


NETWORKS = {"local": {"network": "local"}, "module": {"network": Pointwise, "rate": 0.05}}


@pytest.fixture(scope="module", params=NETWORKS)
def source(request):
    return pl.train_operator(squares(40), steps=80, **NETWORKS[request.param])


def test_a_local_network_learns_a_local_operator_from_few_labels(source):
    paper = pl.train_operator(squares(40), steps=80, width=32, basis=16)
    assert source.error(squares(30, 1)) < paper.error(squares(30, 1)) / 2


def test_saving_keeps_the_predictions_and_the_boundary(source, tmp_path):
    source.save(tmp_path / "model.pt")
    inputs, points = squares(2).inputs, [0.0, 0.37, 1.0]
    predicted = pl.load(tmp_path / "model.pt", Pointwise()).predict(inputs, points)
    np.testing.assert_array_equal(predicted, source.predict(inputs, points))
    assert (predicted[:, [0, 2]] == 0).all() and (predicted[:, 1] > 0).all()


def test_transfer_selects_full_fine_tuning_for_a_changed_task(source):
    model, test = pl.transfer(source, squares(10, 2, 0.2), steps=16, rate=0.01), squares(20, 3, 0.2)
    assert model.method == "full fine-tuning" and "fine-tuning" not in model.validation_errors
    assert model.error(test) < source.error(test) / 3


@pytest.mark.filterwarnings("error")
def test_physics_and_ceod_work_together(source):
    def physics(inputs, outputs):
        return (outputs - torch.tensor(X * (1 - X)) * (1 + 0.2 * inputs**2)).norm()

    options = {"physics": physics, "hybrid": pl.Hybrid(batch=10), "steps": 15, "rate": 0.01}
    history = pl.transfer(source, squares(3, 2, 0.2), squares(30).inputs, **options).history
    assert history.loss_physics.iloc[-1] < 0.7 * history.loss_physics.iloc[0]
    assert (history.loss_ceod > 0).all() and history.lambda_2.is_monotonic_increasing


@pytest.mark.parametrize("grid", [(7,), (5, 8), (25, 30), (4, 3, 6)])
def test_the_local_prediction_is_the_interpolated_branch_times_the_trunk(grid):
    rng, d = np.random.default_rng(0), len(grid)
    extent = np.array([(10, 12), (5, -3), (0, 1e-3)])[:d]  # the second axis runs backwards
    points = np.c_[extent[:, 0] + rng.random((9, d)) * np.diff(extent).T, rng.random(9)]
    data = pl.OperatorData(
        rng.random((3, *grid)), points, rng.normal(size=(3, 9, 2)), extent=extent
    )
    model = pl.train_operator(data, network="local", steps=1)
    field = model.branch(data.inputs).detach().double().movedim(0, -2).numpy()
    axes = [np.linspace(*ends, n) for ends, n in zip(extent, field.shape, strict=False)]
    branch = RegularGridInterpolator(axes, field)(points[:, :d])
    by_hand = np.einsum("mnj,mcj->nmc", branch, model.trunk(points).detach())
    np.testing.assert_allclose(model.predict(data.inputs, points), by_hand, atol=1e-4)


def test_transfer_follows_the_extent_and_the_boundary_of_the_target():
    source, data = pl.train_operator(squares(5), network="local", steps=2), squares(5)
    moved = pl.OperatorData(
        data.inputs, 7 + 3 * X, data.outputs, 7 + 3 * np.array(ENDS), extent=(7, 10)
    )
    errors = [pl.transfer(source, each, frozen=(), steps=2).error(each) for each in (data, moved)]
    assert errors[1] == pytest.approx(errors[0], rel=1e-4)
    free = pl.transfer(source, pl.OperatorData(data.inputs, X, data.outputs), steps=0)
    assert source.convolutions.geometry[1:].any() and not free.convolutions.geometry[1:].any()
    with pytest.raises(ValueError, match="outside the extent"):
        pl.transfer(source, pl.OperatorData(data.inputs, 7 + 3 * X, data.outputs))


def test_arithmetic_and_memory_are_linear_in_the_samples_and_the_grid():
    def cost(samples, side):
        model, kept = LocalDeepONet((side, side), 2), []
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), id)
        with FlopCounterMode(display=False) as counter, hooks:
            model(torch.zeros(samples, side, side), torch.zeros(side**2, 2))
        return np.array([counter.get_total_flops(), sum(kept)])

    usual = cost(1, 32)
    assert (cost(10, 32) < 10 * usual).all() and (cost(1, 101) < 11 * usual).all()


@pytest.mark.parametrize(("task", "extent"), [("TL3", [[0, 1]] * 2), ("TL7", [[0, 28]] * 2)])
def test_tasks_carry_their_extent(task, extent):
    assert pl.tasks.get(task).target.sample(1).extent.tolist() == extent


def test_a_module_is_copied_a_factory_is_seeded_and_parts_can_be_frozen():
    module, data = Pointwise(), squares(5)
    before = copy.deepcopy(module.state_dict())
    model = pl.train_operator(data, network=module, steps=2)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    state = torch.get_rng_state()
    first = [
        pl.train_operator(data, network=Pointwise, steps=0, seed=s).error(data) for s in (1, 1, 2)
    ]
    assert first[0] == first[1] != first[2] and torch.equal(state, torch.get_rng_state())
    tuned = pl.transfer(model, data, frozen="first", steps=2).network
    assert tuned.first.weight.equal(model.network.first.weight)
    assert not tuned.last.weight.equal(model.network.last.weight)


def test_dropout_acts_in_training_alone():
    modes = []

    class Noting(Pointwise):
        def forward(self, x, xi):
            modes.append((self.training, torch.is_grad_enabled()))
            return super().forward(x, xi)

    data = squares(20)
    model = pl.train_operator(
        data, network=Noting, steps=12, callback=lambda m: {"e": m.error(data)}
    )
    assert set(modes) == {(True, True), (False, False)} and not model.network.training


def test_bad_networks_are_explained(tmp_path):
    data = squares(3)
    for options, message in [
        ({"network": "fno"}, "must be one of"),
        ({"network": nn.Tanh()}, "not frozen"),
        ({"network": Pointwise, "width": 8}, "sizes of a DeepONet"),
        ({"optimiser": "sgd"}, "optimiser must be"),
        ({"decay": -1}, "decay must be"),
        ({"validation": 1}, "validation must be a share"),
    ]:
        with pytest.raises(ValueError, match=message):
            pl.train_operator(data, **options)
    with pytest.raises(ValueError, match="give OperatorData extent="):
        pl.train_operator(pl.OperatorData(data.inputs, X, data.outputs), network="local")
    with pytest.raises(ValueError, match=r"shape \(3, 12, 1\), not \(3, 12\)"):
        pl.train_operator(
            pl.OperatorData(data.inputs, X, data.outputs[..., None]), network=Pointwise
        )
    own = pl.train_operator(data, network=Pointwise, steps=0)
    with pytest.raises(ValueError, match="call train_operator"):
        pl.transfer(own, data, method="scratch")
    own.save(tmp_path / "own.pt")
    for network, message in (None, "pass one like it"), (nn.Linear(1, 1), "differs from"):
        with pytest.raises(ValueError, match=message):
            pl.load(tmp_path / "own.pt", network)


@pytest.mark.parametrize(("shape", "dtype"), [((8, 40), torch.float32), ((40, 8), torch.cfloat)])
def test_muon_keeps_the_singular_vectors_and_evens_out_the_singular_values(shape, dtype):
    noise = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
    U, _, Vh = torch.linalg.svd(noise, full_matrices=False)
    middle = U.mH @ orthogonalise(U * torch.logspace(0, 1.5, 8) @ Vh) @ Vh.mH
    torch.testing.assert_close(middle, middle.diag().diag(), atol=1e-4, rtol=0)
    assert ((middle.diag().real - 1).abs() < 0.35).all()


@pytest.mark.parametrize(
    ("share", "samples", "count"),
    [(None, 19, 0), (None, 20, 2), (None, 5000, 64), (0, 99, 0), (0.25, 1000, 250), (0.9, 2, 1)],
)
def test_the_number_of_validation_samples(share, samples, count):
    assert held_out_count(share, samples) == count


def test_validation_samples_are_never_trained_on_and_the_best_model_is_kept():
    rng, seen = np.random.default_rng(0), {True: set(), False: set()}
    inputs = rng.normal(size=(24, 12))
    data = pl.OperatorData(inputs, X, 1 + 0.5 * rng.normal(size=(24, 12)))  # the labels are noise

    class Linear(nn.Linear):
        def forward(self, x, xi):
            seen[torch.is_grad_enabled()] |= set(x[:, 0, 0].tolist())
            return super().forward(x[:, 0])

    def network():
        layer = Linear(12, 12)
        layer.weight.data.zero_(), layer.bias.data.fill_(0.9)
        return layer

    model = pl.train_operator(data, network=network, steps=100, rate=0.02, validation=0.25)
    assert (len(seen[True] - seen[False]), len(seen[False])) == (18, 6)
    held_out = [x in seen[False] for x in model.scale_inputs(inputs)[:, 0, 0].tolist()]
    curves = model.history
    assert model.error(data[torch.tensor(held_out)]) == pytest.approx(curves.loss_validation.min())
    assert curves.loss_validation.iloc[-1] > 1.5 * curves.loss_validation.min()
    assert curves.loss_label.iloc[-1] < 0.7 * curves.loss_label.iloc[0]


@pytest.mark.parametrize("network", ["deeponet", "local"])
def test_a_stopped_run_holds_its_best_model_and_resumes_exactly(network, tmp_path):
    def stop(model):
        return pl.Status.STOPPED if model.records[-1]["step"] == 7 else None

    data, options = squares(20), {"network": network, "width": 8, "steps": 13, "record": 3}
    whole, stopped = (pl.train_operator(data, callback=c, **options) for c in (None, stop))
    torch.testing.assert_close(stopped.tensors(), stopped.checkpoint["validation"]["best"])
    stopped.save(tmp_path / "stopped.pt")
    resumed = pl.train_operator(data, start=pl.load(tmp_path / "stopped.pt"))
    torch.testing.assert_close(resumed.tensors(), whole.tensors(), rtol=0, atol=0)
    assert resumed.records == whole.records
