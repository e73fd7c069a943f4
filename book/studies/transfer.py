"""Error against the number of labels, on every task, by six methods.

python book/studies/transfer.py [--device cuda] [--workers 2]
"""

import itertools
import time
from functools import partial

from operator_runs import LABELS, SEEDS, measure, run, source, target
from ridge import ridge

import pinnlib as pl
from pinnlib.operators import relative_error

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
