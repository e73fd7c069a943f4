"""The batched runs of the study "recipe", against plain runs that use `pinnlib`'s CEOD."""

import importlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import pinnlib as pl
from pinnlib.operators import gaussian_kernel, median_bandwidth

STEPS, SIZE = 3, 4
METHODS = [("fine-tuning", 0.0), ("released", 10.0), ("described", 3.0), ("matched", 100.0)]


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "book" / "studies")
    study = importlib.import_module("recipe")
    small = {"source steps": 2, "source samples": 10, "source batch": 4, "steps": [STEPS]}
    monkeypatch.setattr(study, "SETTINGS", study.SETTINGS | small | {"batch": SIZE})
    return study


def plain_run(source, method, weight, draw, batches):
    """One run with all the points and no batch of runs. It returns the first step's gradients."""
    labelled, unlabelled, test = draw
    x, y = labelled.inputs.flatten(1), labelled.outputs.reshape(6, len(labelled.points), -1)
    y = y.log().nan_to_num(neginf=0) if source.scale_y.logarithm else y
    y = ((y - y.mean(0)) / y.std(0, correction=0)).nan_to_num().double()
    pool = (torch.cat([x, unlabelled.flatten(1)]) - x.mean(0)) / x.std(0, correction=0)
    if method == "released":
        pool[len(x) :] = source.x
    features = source.features(pool).detach().double()
    hidden = source.network.hidden(labelled.points).detach().double()
    head = [p.detach()[0].double().requires_grad_() for p in source.network.head]
    adam, relative = torch.optim.Adam(head, 1e-4, (0.99, 0.999)), source.recipe.loss == "relative"
    lambda_2 = weight * (SIZE if relative and method != "released" else 1)
    ascent, hybrid = 0.01 * lambda_2 * (method == "described"), pl.Hybrid()
    if method == "released":
        hybrid = replace(pl.Hybrid.released(), pointwise=False)  # y is standardised already

    def predict(rows):
        first = (features[rows] @ head[0] + head[1]).tanh()
        branch = (first @ head[2] + head[3]).tanh() @ head[4] + head[5]
        return first, torch.einsum(
            "ncj,cjh,mh->nmc", branch.view(SIZE, y.shape[2], -1), head[6], hidden
        )

    for i, j in batches[:, 0].view(STEPS, 2, SIZE):
        (x_l, at_l), (x_u, y_u) = predict(i), predict(i if method == "matched" else j)
        ceod = sum(hybrid.discrepancy(x_l, y[i, :, c], x_u, y_u[..., c]) for c in range(y.shape[2]))
        loss = (at_l - y[i]).square().mean((0, 1)).sum()
        if relative:
            loss = SIZE * pl.operators.relative_error(at_l, y[i])
        adam.zero_grad()
        (loss + lambda_2 * ceod).backward()
        gradients = [p.grad.clone() for p in head]
        for W in head[0], head[2]:
            W.grad += source.recipe.penalty * W.detach()
        adam.step()
        lambda_2 += ascent * ceod.item()
    return head, gradients, lambda_2


@pytest.mark.parametrize("task", ["TL1", "TL5"])
def test_each_batched_run_equals_a_plain_run(study, task):
    source = study.Source(task, task == "TL1", "cpu", graph=False)
    with torch.no_grad():  # as large as in a trained model, so that CEOD has an effect
        for parameter in source.network.convolutions.parameters():
            parameter *= 10
    family = pl.tasks.get(task).target
    draws = [(family.sample(6, s), family.inputs(10, s), family.sample(2)) for s in (0, 1)]
    runs = study.Runs(source, METHODS, draws, graph=False)
    study.advance([runs.loop], STEPS)
    for number, method in enumerate(METHODS):
        head, gradients, lambda_2 = plain_run(source, *method, draws[1], runs.loop.batches)
        run = 2 * number + 1
        assert runs.lambda_2[run].item() == pytest.approx(lambda_2, rel=1e-5)
        for ours, plain, gradient in zip(runs.head, head, gradients, strict=True):
            assert (ours[run] - plain).abs().mean() < 1e-6  # a step moves each by about 1e-4
            assert (ours.grad[run] - gradient).norm() < 2e-3 * gradient.norm()


def test_the_batched_discrepancy_with_and_without_the_diagonal(study):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(10, n, generator=generator) for n in (3, 7))
    flags = torch.tensor([False, False]), torch.tensor([False, True])
    biased, unbiased = study.Discrepancy(5, *flags)(x.expand(2, -1, -1), y.expand(2, 1, -1, -1))
    assert torch.isclose(biased, pl.ceod(x[:5], y[:5], x[5:], y[5:], regularizer=1), rtol=1e-4)

    K_X, K_Y = (gaussian_kernel(v, v, median_bandwidth(v[:5])) for v in (x, y))
    p, q = slice(5), slice(5, 10)

    def terms(a, b):
        A_a, A_b = (torch.linalg.inv(K_X[s, s] + 5 * torch.eye(5)) for s in (a, b))
        return A_a @ K_X[a, b] @ A_b * K_Y[a, b]

    within = sum(terms(s, s).sum() - terms(s, s).trace() for s in (p, q))
    assert torch.isclose(unbiased, within * 5 / 4 - 2 * terms(p, q).sum(), atol=1e-6)
    other = importlib.import_module("ceod_corrections").NoDiagonal()
    assert torch.isclose(unbiased, other.discrepancy(x[p], y[p], x[q], y[q]), atol=1e-6)


def test_the_error_is_measured_in_the_original_units(study):
    outputs = study.arrays(pl.tasks.get("TL1").target.sample(3), "cpu")[1]
    scaling = study.Scaling(outputs, logarithm=True)
    assert scaling.error(scaling(1.1 * outputs), outputs) == pytest.approx(0.1, rel=1e-4)
