"""Kernel ridge regression on the labels of the study "transfer", without a logarithm.

python book/studies/ridge.py [--workers 2]

The networks of that study fit the outputs themselves, so this is the baseline on equal terms.
"""

import itertools

import torch
from operator_runs import LABELS, SEEDS, run, target

import pinnlib as pl
from pinnlib.operators import gaussian_kernel, median_bandwidth, relative_error


def ridge(labelled, inputs, logarithms=(False, True)):
    """Kernel ridge regression. Leave-one-out errors select its settings, and any logarithm."""
    x, shape = labelled.inputs.double(), (-1, *labelled.outputs.shape[1:])
    y = labelled.outputs.double().flatten(1)
    interior = (y != 0).any(0)  # the other outputs are on the boundary
    forms = [(y, lambda z: z)] if False in logarithms else []
    if True in logarithms and (y[:, interior] > 0).all():
        forms.append((y.where(interior, 1).log(), lambda z: z.exp() * interior))
    best, median = (torch.inf,), median_bandwidth(x)
    for width, penalty in itertools.product((1, 3, 10, 30), (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)):
        gram = 100 + gaussian_kernel(x, x, width * median)  # the 100 allows a constant offset
        inverse = torch.linalg.inv(gram + penalty * torch.eye(len(x)))
        for z, undo in forms:
            weights = inverse @ z
            left_out = undo(z - weights / inverse.diag()[:, None])
            score = relative_error(left_out.reshape(shape), labelled.outputs)
            if score < best[0]:
                best = score, width, weights, undo
    _, width, weights, undo = best
    return undo((100 + gaussian_kernel(inputs.double(), x, width * median)) @ weights).reshape(
        shape
    )


def job(task, device):
    rows = []
    for seed, labels in itertools.product(SEEDS, LABELS):
        pool, _, test = target(task, seed)
        error = relative_error(ridge(pool[:labels], test.inputs, [False]), test.outputs).item()
        rows.append({"task": task, "labels": labels, "seed": seed, "error": error})
    return rows


if __name__ == "__main__":
    run("ridge", job, [{"task": task} for task in pl.tasks.names()], {})
