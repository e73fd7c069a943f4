"""What the studies of Part II share: data, source models, timing and the command line."""

import argparse
import time
from functools import cache

import torch
from store import run_study

import pinnlib as pl

SEEDS = (0, 1, 2, 3, 4)  # Defaults and settings were chosen on seeds from 100 up.
LABELS = (5, 20, 50, 100, 250)
SETTINGS = {"source steps": 2500, "source samples": 2000, "unlabelled": 2000, "tests": 400}


@cache
def source(task):
    return pl.tasks.source_model(task, steps=SETTINGS["source steps"])


@cache
def tests(task, tuning):
    return pl.tasks.get(task).target.sample(SETTINGS["tests"], seed=199 if tuning else 99)


@cache
def target(task, seed):
    """A pool of labels, of which each run takes the first few; unlabelled inputs; test data."""
    family = pl.tasks.get(task).target
    unlabelled = family.inputs(SETTINGS["unlabelled"], seed)
    return family.sample(250, seed), unlabelled, tests(task, seed not in SEEDS)


@cache
def warm_up():
    """Use one thread, and load what the first training run would otherwise be charged for."""
    torch.set_num_threads(1)
    pl.train_operator(pl.OperatorData([[0, 1]], [0, 1], [[0, 1]]), steps=1)


def measure(train, test, labelled):
    """Train a model, and give its errors and the processor time that the training took."""
    warm_up()
    start = time.process_time()
    model = train()
    seconds = round(time.process_time() - start, 3)
    error, label_error = (model.error(data, relative_to="outputs") for data in (test, labelled))
    return {"error": error, "label_error": label_error, "seconds": seconds}


def run(name, job, cases, settings):
    """Run a study's cases on the device and workers that the command line names."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    cases = [case | {"device": options.device} for case in cases]
    run_study(name, job, cases, settings=SETTINGS | settings, workers=options.workers)
