"""Error against the number of labels, on every task, by six methods.

python book/studies/transfer.py [--device cuda] [--workers 2]
"""

import itertools
import time
from functools import partial

import torch
from operator_runs import SEEDS, measure, run, source, target

import pinnlib as pl
from pinnlib.operators import gaussian_kernel, median_bandwidth, relative_error

LABELS = (5, 20, 50, 100, 250)
SETTINGS = {"steps": 500, "batch": 50, "scratch rate": 2e-3}
METHODS = {
    "Source": {"method": "source"},
    "Scratch": {"method": "scratch", "rate": SETTINGS["scratch rate"]},
    "Fine-tuning": {"method": "fine-tuning"},
    "TL-DeepONet": {"method": "tl-deeponet"},
    "Released code": {"hybrid": pl.Hybrid.released()},
}
CASES = [
    {"task": task, "labels": labels, "seed": seed}
    for seed, task, labels in itertools.product(SEEDS, pl.tasks.names(), LABELS)
]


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


def job(task, labels, seed, device):
    pool, unlabelled, test = target(task, seed)
    model, few = source(task), pool[:labels]
    common = {
        "steps": SETTINGS["steps"],
        "batch": SETTINGS["batch"],
        "seed": seed,
        "device": device,
    }
    methods = {
        name: partial(pl.transfer, model, few, unlabelled, **common, **options)
        for name, options in METHODS.items()
    }
    found = {method: measure(train, test, few) for method, train in methods.items()}
    start = time.process_time()
    error = relative_error(ridge(few, test.inputs), test.outputs).item()
    found["Ridge"] = {"error": error, "seconds": round(time.process_time() - start, 3)}
    case = {"task": task, "labels": labels, "seed": seed, "device": device}
    return [case | {"method": method} | numbers for method, numbers in found.items()]


if __name__ == "__main__":
    run("transfer", job, CASES, SETTINGS)
