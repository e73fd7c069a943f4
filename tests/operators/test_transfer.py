"""Transfer from -u'' = f to -u'' + 30 u = f."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import pinnlib as pl
from pinnlib.operators import relative_error
from pinnlib.operators.selection import CANDIDATES, select

PARTS = ("convolutions", "dense", "trunk_hidden", "trunk_last")
X = np.linspace(0, 1, 17)
ENDS = [[[0.0], [0.0]], [[1.0], [1.0]]]


def samples(n, seed, reaction=30.0, grid=X):
    """Exact solutions of the three-point finite-difference equations."""
    k = np.pi * np.arange(1, 4)[:, None]
    stiffness = (2 - 2 * np.cos(k / 16)) * 16**2 + reaction
    amounts = np.random.default_rng(seed).normal([3, 0, 0], [0.5, 2, 2], (n, 3))
    return pl.OperatorData(
        amounts @ np.sin(k * grid), X, amounts @ (np.sin(k * X) / stiffness), ENDS
    )


def physics(f, u):
    return (-u.diff(2) * 16**2 + 30 * u[:, 1:-1] - f[:, 1:-1]).square().mean().sqrt()


LABELS, UNLABELLED, TEST = samples(8, 1), samples(30, 2).inputs, samples(40, 3)


@pytest.fixture(scope="module")
def source():
    return pl.train_operator(samples(64, 0, reaction=0), steps=250, width=32, basis=8)


def moved(before, after):
    return {
        part
        for part in PARTS
        for old, new in zip(*(getattr(m, part).parameters() for m in (before, after)), strict=True)
        if not torch.equal(old, new)
    }


def test_fine_tuning_learns_the_target(source):
    start = pl.transfer(source, LABELS, steps=0).error(TEST)
    assert (
        pl.transfer(source, LABELS, method="fine-tuning", steps=200).error(TEST)
        < start / 3
        < source.error(TEST)
    )


@pytest.mark.parametrize(
    ("frozen", "trained"),
    [
        (("convolutions", "trunk_hidden"), {"dense", "trunk_last"}),
        ((), set(PARTS)),
        ("dense", set(PARTS) - {"dense"}),
    ],
)
def test_frozen_layers_and_the_source_stay_bit_identical(source, frozen, trained):
    before = copy.deepcopy(source.state_dict())
    assert moved(source, pl.transfer(source, LABELS, UNLABELLED, frozen=frozen, steps=3)) == trained
    assert all(torch.equal(before[name], value) for name, value in source.state_dict().items())
    assert all(weight.requires_grad for weight in source.parameters())


def test_frozen_layers_are_not_run_again_at_each_step(source):
    def calls(steps):
        model, seen = copy.deepcopy(source), []
        for part in model.convolutions, model.trunk_hidden:
            part.register_forward_hook(lambda *_: seen.append(1))
        pl.transfer(model, LABELS, UNLABELLED, method="tl-deeponet", steps=steps)
        return len(seen)

    assert calls(1) == calls(5) > 0


def test_the_steps_are_those_of_the_hybrid_loss_written_out(source):
    hybrid = pl.Hybrid(weight=0.5, ascent=10, limit=100, regularizer=0.1)
    history = pl.transfer(
        source, LABELS, UNLABELLED, hybrid=hybrid, steps=4, rate=1e-3, record=1
    ).history

    model, lambda_2 = pl.transfer(source, LABELS, steps=0), 0.5
    adam = torch.optim.Adam([w for w in model.parameters() if w.requires_grad], betas=(0.9, 0.99))
    for step, row in history.iterrows():
        label = relative_error(model(LABELS.inputs, X), LABELS.outputs)
        ceod = pl.ceod(
            LABELS.inputs, LABELS.outputs, UNLABELLED, model(UNLABELLED, X), regularizer=0.1
        )
        expected = [label.item(), ceod.item(), lambda_2]
        np.testing.assert_allclose(
            row[["loss_label", "loss_ceod", "lambda_2"]], expected, rtol=2e-3
        )
        adam.param_groups[0]["lr"] = 1e-3 * (1 - step / 4)
        adam.zero_grad()
        (label + lambda_2 * ceod).backward()
        adam.step()
        lambda_2 += 10 * ceod.item()


def test_the_ascent_stops_at_its_limit(source):
    hybrid = pl.Hybrid(weight=0.01, ascent=1.0, limit=0.05)
    weights = pl.transfer(
        source, LABELS, UNLABELLED, hybrid=hybrid, steps=20, record=1
    ).history.lambda_2
    assert weights.is_monotonic_increasing and (weights.iloc[0], weights.iloc[-1]) == (0.01, 0.05)


def test_ceod_acts_through_the_unlabelled_predictions(source):
    plain = pl.transfer(source, LABELS, method="fine-tuning", steps=5, batch=4)
    heavy = pl.Hybrid(weight=1.0, ascent=0, batch=10)
    for hybrid, acts in (heavy, True), (replace(heavy, gradient=False), False):
        model = pl.transfer(source, LABELS, UNLABELLED, hybrid=hybrid, steps=5, batch=4)
        assert bool(moved(plain, model)) == acts


def test_the_released_variant_acts_through_the_labelled_features(source):
    model = pl.transfer(source, LABELS, UNLABELLED, hybrid=pl.Hybrid.released(), steps=1)
    assert "trunk_last" not in moved(
        pl.transfer(source, LABELS, method="fine-tuning", steps=1), model
    )
    assert "dense" in moved(pl.transfer(source, LABELS, method="fine-tuning", steps=1), model)


def test_tl_deeponet_is_fine_tuning_plus_a_ceod_term_whose_weight_rises_without_limit(source):
    model = pl.transfer(source, LABELS[:2], UNLABELLED, method="tl-deeponet", steps=60, record=1)
    weight, ceod = model.history.lambda_2, model.history.loss_ceod
    np.testing.assert_allclose(weight, 0.01 + 0.05 * (ceod.cumsum() - ceod))

    plain = pl.transfer(source, LABELS[:2], UNLABELLED, method="fine-tuning", steps=60)
    pairs = LABELS.inputs[:2], LABELS.outputs[:2], UNLABELLED
    with_term, without = (pl.ceod(*pairs, m(UNLABELLED, X), regularizer=1) for m in (model, plain))
    assert with_term < without


@pytest.mark.parametrize(
    ("options", "method", "trained"),
    [
        ({"method": "source"}, "source", set()),
        ({"method": "fine-tuning"}, "fine-tuning", {"dense", "trunk_last"}),
        ({"method": "full fine-tuning"}, "full fine-tuning", set(PARTS)),
        ({"method": "tl-deeponet"}, "tl-deeponet", {"dense", "trunk_last"}),
        ({"hybrid": pl.Hybrid()}, "tl-deeponet", {"dense", "trunk_last"}),
        ({"hybrid": pl.Hybrid(limit=1)}, "fine-tuning with CEOD", {"dense", "trunk_last"}),
        ({"frozen": ()}, "full fine-tuning", set(PARTS)),
        ({"physics": physics}, "full fine-tuning with physics", set(PARTS)),
        ({"steps": 0}, "fine-tuning", set()),
    ],
)
def test_explicit_arguments_name_the_method_and_select_nothing(source, options, method, trained):
    model = pl.transfer(source, LABELS, UNLABELLED, **{"steps": 2} | options)
    assert (model.method, moved(source, model), model.validation_errors) == (method, trained, {})


def test_the_baselines_are_the_source_and_a_new_network(source):
    assert pl.transfer(source, LABELS, method="source").error(TEST) == source.error(TEST)
    new = pl.train_operator(LABELS, steps=5, rate=2e-3, batch=50, width=32, basis=8)
    assert pl.transfer(source, LABELS, method="scratch", steps=5).error(TEST) == new.error(TEST)


def test_the_default_keeps_the_source_for_an_unchanged_task():
    source = pl.train_operator(samples(200, 0), steps=500, validation=0, width=32, basis=8)
    model = pl.transfer(source, samples(10, 1), steps=100)
    assert model.method == "source" and model.error(TEST) == source.error(TEST)


def test_the_default_is_within_a_tenth_of_the_best_method_for_a_changed_task(source):
    labels = samples(10, 1)
    model = pl.transfer(source, labels, steps=100)
    errors = {m: pl.transfer(source, labels, method=m, steps=100).error(TEST) for m in CANDIDATES}
    assert model.error(TEST) == errors[model.method] < 1.1 * min(errors.values())
    assert list(model.validation_errors) == list(CANDIDATES)


@pytest.mark.parametrize(("count", "given", "used"), [(50, None, 25), (120, None, 50), (50, 7, 7)])
def test_the_default_uses_batches_of_half_the_labels(source, count, given, used):
    labels = samples(count, 1)
    model = pl.transfer(source, labels, steps=6, batch=given)
    named = pl.transfer(source, labels, method=model.method, steps=6, batch=used)
    assert moved(source, model) and not moved(named, model)


def test_the_default_trains_from_scratch_if_the_source_is_useless(source):
    useless = copy.deepcopy(source)
    useless.convolutions[0].bias.data.fill_(-1e3)  # no input reaches the later layers
    assert pl.transfer(useless, samples(20, 1), steps=100).method == "scratch"


def selected_with(true_errors, count):
    """Select among models that have the given errors. Also give the labels that each predicted."""
    data = pl.OperatorData(np.arange(count)[:, None], [0, 1], np.ones((count, 2)))
    true = dict(zip(CANDIDATES, true_errors, strict=True))
    scored = {method: [] for method in CANDIDATES}

    def train(method, training, steps):
        def model(inputs, points):
            assert not torch.isin(inputs, training.inputs).any()
            assert len(inputs) + len(training) == count
            scored[method] += inputs.flatten().tolist()
            return torch.full((len(inputs), 2), 1 + true[method], dtype=torch.float64)

        return model

    method, errors = select(train, data, 10, 0)
    assert errors == pytest.approx(true)
    return method, scored


@pytest.mark.parametrize(("count", "held_out"), [(2, 2), (7, 7), (10, 10), (20, 12), (100, 20)])
def test_selection_scores_each_method_on_unseen_labels(count, held_out):
    _, scored = selected_with((0.2, 0.1, 0.1, 0.11), count)
    assert len(set(scored["scratch"])) == held_out
    assert len(scored["source"]) == -(-count // 5)  # it is eliminated after one fold


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((1.0, 0.09, 0.1, 0.09), "full fine-tuning"),
        ((1.0, 0.07, 0.1, 0.09), "fine-tuning"),
        ((1.0, 0.09, 0.1, 0.07), "scratch"),
        ((0.1, 0.11, 0.09, 0.09), "source"),
        ((0.11, 0.1, 0.09, 0.09), "fine-tuning"),
        ((0.1, 0.1, 0.07, 0.5), "full fine-tuning"),
    ],
)
def test_an_unlikely_method_is_selected_only_if_it_is_clearly_better(errors, expected):
    assert selected_with(errors, 10)[0] == expected


def test_one_label_leaves_nothing_to_hold_out(source):
    assert pl.transfer(source, LABELS[:1], steps=2).method == "fine-tuning"


def test_physics_can_replace_labels(source):
    balancer = pl.DualBalance("std")
    model = pl.transfer(
        source, LABELS[:1], UNLABELLED, physics=physics, balancer=balancer, steps=200
    )
    assert (
        model.error(TEST)
        < pl.transfer(source, LABELS[:1], method="fine-tuning", steps=200).error(TEST) / 3
    )
    assert model.history.weight_label.nunique() == 2 and balancer.calls == 0


def test_a_target_may_have_another_grid_and_other_units(source):
    def convert(data):
        return pl.OperatorData(
            1e6 * data.inputs, 50 + 3 * X, 1e-8 * data.outputs, 50 + 3 * np.array(ENDS)
        )

    grid = np.linspace(0, 1, 40)
    model = pl.transfer(source, convert(samples(12, 1, grid=grid)), method="fine-tuning", steps=200)
    assert model.error(convert(samples(40, 3, grid=grid))) < 0.1


def test_a_target_without_a_boundary_drops_it_and_survives_saving(source, tmp_path):
    data = pl.OperatorData(LABELS.inputs, X, 300 + LABELS.outputs)
    pl.transfer(source, data, method="fine-tuning", steps=5).save(tmp_path / "model.pt")
    assert pl.load(tmp_path / "model.pt").predict(data.inputs, [0.0]) == pytest.approx(300, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": ["branch"]}, "name some, but not all"),
        ({"frozen": PARTS}, "name some, but not all"),
        ({"steps": -1}, "steps must be"),
        ({"unlabelled": TEST}, "data.inputs"),
        ({"unlabelled": np.ones((3, 4, 4)), "method": "tl-deeponet"}, r"\(3, 4, 4\)"),
        ({"unlabelled": None, "physics": physics}, "unlabelled inputs"),
        ({"balancer": pl.DualBalance()}, "physics="),
        ({"physics": lambda f, u: -u.square().mean()}, "never be negative"),
        ({"method": "finetune"}, "method must be one of"),
        ({"method": "tl-deeponet", "unlabelled": None}, "unlabelled inputs"),
        ({"method": "scratch", "frozen": ["dense"]}, "modify fine-tuning, not 'scratch'"),
        ({"method": "full fine-tuning", "frozen": ["dense"]}, "modify fine-tuning"),
        ({"hybrid": 0.1}, "must be a Hybrid"),
        ({"device": "mps"}, "no float64"),
        ({"physics": lambda f, u: u}, "one number"),
        ({"physics": lambda f, u: u.detach().norm()}, "has a gradient"),
    ],
)
def test_bad_calls_are_explained(source, options, message):
    with pytest.raises(ValueError, match=message):
        pl.transfer(source, LABELS, **{"unlabelled": UNLABELLED, "steps": 1} | options)


@pytest.mark.parametrize(
    "options", [{"weight": 1.0, "limit": 0.1}, {"ascent": -1}, {"features": "trunk"}]
)
def test_bad_hybrid_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pl.Hybrid(**options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_answer_and_its_file_loads_anywhere(source, tmp_path):
    options = {"physics": physics, "hybrid": pl.Hybrid(), "steps": 5}
    pl.transfer(source, LABELS, UNLABELLED, device="cuda", **options).save(tmp_path / "model.pt")
    expected = pl.transfer(source, LABELS, UNLABELLED, **options).error(TEST)
    assert pl.load(tmp_path / "model.pt").error(TEST) == pytest.approx(expected, rel=0.02)
