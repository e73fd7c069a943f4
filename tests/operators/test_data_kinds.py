"""Named inputs and parameters, scattered sensors, each sample's own points, and missing values."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import pinnlib as pl
from pinnlib.metrics import error_of_known
from pinnlib.operators import relative_error

pytestmark = pytest.mark.filterwarnings("error")
X = np.linspace(0, 1, 9)
SMALL = {"width": 16, "basis": 8}
each_network = pytest.mark.parametrize("network", ["deeponet", "local"])


def lines(n, seed=0):
    """Random straight lines, as a function of the points."""
    a, b = np.random.default_rng(seed).uniform(1, 2, (2, n, 1))
    return lambda x: a + b * x


def with_parameter(n, seed=0, unit=1e-9, points=X):
    f, k = lines(n, seed), np.random.default_rng(seed + 50).uniform(1, 3, n)
    inputs = {"pressure": 1e5 + 100 * f(X), "viscosity": unit * k}
    return pl.OperatorData(inputs, points, k[:, None] * f(points), extent=(0, 1))


@pytest.fixture(scope="module")
def model():
    return pl.train_operator(with_parameter(60), steps=150, rate=0.02, **SMALL)


def test_a_function_and_a_parameter_in_unlike_units_are_both_learned(model):
    assert model.error(with_parameter(30, 1)) < 0.04


@pytest.mark.parametrize("n", [2, 5, 30])
def test_each_named_input_is_standardised_however_few_the_samples(n):
    rng = np.random.default_rng(0)
    inputs = {
        "field": 293 + rng.random((n, 6, 5)),
        "coarser": 1e-8 * rng.random((n, 3, 3)),
        "profile": 1e6 * rng.random((n, 4)),
        "parameter": 1e-3 * rng.random(n),
        "constant": np.full(n, 0.1),
    }
    model = pl.train_operator(pl.OperatorData(inputs, X, lines(n)(X)), steps=0, **SMALL)
    x = model.scale_inputs(inputs)
    assert x.shape == (n, 5, 6, 5)
    np.testing.assert_allclose(x.std((0, 2, 3), correction=0), [1, 1, 1, 1, 0], atol=1e-5)
    np.testing.assert_allclose(x.mean((0, 2, 3)), 0, atol=1e-5)


def test_parameters_alone_are_inputs():
    data = with_parameter(40)
    ends = data.inputs["pressure"][:, [0, -1]].T
    inputs = {"left": ends[0], "right": ends[1], "viscosity": data.inputs["viscosity"]}
    data = pl.OperatorData(inputs, X, data.outputs)
    assert pl.train_operator(data[:30], steps=100, rate=0.02, **SMALL).error(data[30:]) < 0.06


def test_names_survive_saving_and_their_order_does_not_matter(model, tmp_path):
    model.save(tmp_path / "model.pt")
    data, loaded = with_parameter(3, 1), pl.load(tmp_path / "model.pt")
    backwards = dict(reversed(data.inputs.items()))
    np.testing.assert_array_equal(loaded.predict(backwards, X), model.predict(data.inputs, X))
    assert loaded.error(pl.OperatorData(backwards, X, data.outputs)) == model.error(data)
    with pytest.warns(UserWarning, match=r"\['viscosity'\] lie far outside"):
        loaded.predict(with_parameter(3, 1, unit=1e-6).inputs, X)
    with pytest.raises(ValueError, match=r"takes \['pressure', 'viscosity'\]"):
        loaded.predict(data.inputs["pressure"], X)


def test_transfer_rescales_only_the_input_whose_unit_changed_and_physics_gets_names(model):
    target, given = with_parameter(10, 1, unit=1.0), []

    def physics(inputs, outputs):
        given.append({name: tuple(values.shape) for name, values in inputs.items()})
        return outputs.norm()

    new = pl.transfer(model, target, target.inputs, physics=physics, steps=1, batch=4, rate=1e-9)
    assert given == [{"pressure": (4, 9), "viscosity": (4,)}]
    assert new.input_scale[0].equal(model.input_scale[0]) and new.error(target) < 0.15


@pytest.mark.parametrize("d", [1, 2, 3])
def test_scattered_values_are_interpolated_onto_the_grid(d):
    def f(x):
        return np.sin(1 + x @ [2, -1, 0.5][:d])

    unit = np.array([1e-3, 50, 1])[:d]
    sensors = np.random.default_rng(0).random((40 * d**2, d))
    extent = np.c_[0 * unit, unit]
    data = pl.OperatorData([f(sensors)], X, [X], sensors=sensors * unit, extent=extent)
    grid = data.layout.grid
    nodes = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in grid), indexing="ij"), -1)
    on_grid = pl.train_operator(data, steps=0, **SMALL).on_grid(data.inputs)
    exact, nearest = f(nodes).flatten(), KDTree(sensors).query(nodes)[1].flatten()
    baseline = relative_error(f(sensors)[nearest], exact)
    assert relative_error(on_grid.flatten(), exact) < 0.6 * baseline


@each_network
def test_scattered_sensors_and_own_points_give_the_operator_everywhere(network, tmp_path):
    rng, f = np.random.default_rng(0), lines(40)
    sensors = np.r_[1, rng.random(3), 0]
    points = [rng.random(rng.integers(3, 7)) for _ in range(40)]
    outputs = [f(own)[i] ** 2 for i, own in enumerate(points)]
    data = pl.OperatorData(f(sensors), points, outputs, sensors=sensors, extent=(0, 1))
    pl.train_operator(data, network=network, steps=80, rate=0.02, **SMALL).save(tmp_path / "m.pt")
    model, g = pl.load(tmp_path / "m.pt"), lines(20, 1)
    assert relative_error(model.predict(g(sensors), X), g(X) ** 2) < 0.08
    shared = model.predict(f(sensors), points[3])[3]
    np.testing.assert_allclose(model.predict(f(sensors), points)[3, : len(shared)], shared, 1e-5)

    others = np.array([0, 0.3, 1])  # linear interpolation from any sensors gives the same lines
    moved = pl.OperatorData(g(others), X, g(X) ** 2, sensors=others)
    same = relative_error(model.predict(g(sensors), X), moved.outputs).item()
    assert model.error(moved) == pytest.approx(same, rel=1e-4)
    assert pl.transfer(model, moved, method="source").error(moved) == model.error(moved)
    assert pl.transfer(model, data[:10], steps=2).error(data) < 0.1


def test_inputs_over_a_larger_extent_are_cropped(model):
    data, f = with_parameter(5), lines(5)
    wider = data.inputs | {"pressure": 1e5 + 100 * f(np.linspace(-1, 2, 7))}
    moved = pl.OperatorData(wider, X, data.outputs, extent=(-1, 2))
    assert model.error(moved) == pytest.approx(model.error(data), rel=1e-4)


def test_missing_values_count_in_no_error_and_no_gradient():
    exact = torch.tensor([[[3.0, np.nan], [np.nan, np.nan], [4, np.nan]], [[1, 2], [1, 2], [1, 2]]])
    predicted = torch.tensor(
        [[[3.0, 9], [9, 9], [3, 9]], [[1, 2], [1, 2], [1, 2]]]
    ).requires_grad_()
    error = error_of_known(predicted, exact)
    error.backward()
    assert error.item() == pytest.approx(0.2 / 3)
    assert predicted.grad.isfinite().all() and not predicted.grad[exact.isnan()].any()


def test_training_and_transfer_work_with_half_of_the_values_missing():
    data = with_parameter(60)
    missing = np.random.default_rng(0).random((60, 9)) < 0.5
    missing[np.arange(60), np.arange(60) % 9] = False
    gaps = pl.OperatorData(data.inputs, X, np.ma.array(data.outputs, mask=missing))
    model = pl.train_operator(gaps, steps=150, rate=0.02, **SMALL)
    assert model.error(with_parameter(30, 1)) < 0.05
    doubled = pl.OperatorData(gaps.inputs, X, 2 * gaps.outputs)
    assert pl.transfer(model, doubled[:10], steps=4).error(doubled) < 0.06
    with pytest.raises(ValueError, match="no missing values"):
        pl.transfer(model, gaps, gaps.inputs, method="tl-deeponet")


ONES = np.ones((2, 9))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": {"a": ONES, "b": [1, 2, 3]}}, "one row for each sample"),
        ({"inputs": {"a": ONES, "b": 1.0}}, "one row for each sample"),
        ({"inputs": {}}, "one row for each sample"),
        ({"inputs": {"a": ONES, "b": [1, np.nan]}}, "'b' holds NaN"),
        ({"outputs": ONES * [[1], [np.nan]]}, "sample 1 are all NaN"),
        ({"outputs": np.stack([ONES, np.nan * ONES], 2)}, "component 1 are all NaN"),
        ({"outputs": ONES * np.inf}, "infinity"),
        ({"points": np.ones((3, 9, 1))}, "do not fit"),
        ({"points": [X, X[:4]], "outputs": [X, X[:5]]}, "same length for each sample"),
        ({"extent": [(0, 1), (0, 1)]}, "each of the 1 axes"),
        ({"extent": (1, 1)}, "two different coordinates"),
        ({"sensors": X[:5]}, r"have shape \(5, 1\)"),
        ({"sensors": {"other": X}}, "sensors of 'other'"),
        ({"sensors": X.round()}, "same position"),
        ({"inputs": {"a": ONES, "b": np.ones((2, 3, 3))}, "sensors": {"a": X}}, r"be \(n, 2\)"),
    ],
)
def test_bad_data_is_explained(changes, message):
    with pytest.raises(ValueError, match=message):
        pl.OperatorData(**{"inputs": ONES, "points": X, "outputs": ONES} | changes)
