"""Chapter 19: the DeepONet, the local DeepONet, an FNO and ridge regression, at equal CPU time.

python book/studies/architectures.py FOLDER

It needs the optional package neuraloperator. FOLDER holds that project's small Darcy data set:
darcy_train_16.pt and darcy_test_16.pt, or darcy.npz with x_train_16, y_train_16, x_test_16 and
y_test_16. All networks are trained by `pinnlib.train_operator`, on one thread. The local DeepONet
takes a fixed number of steps, and each other network as many as fit in the same processor time.
"""

import argparse
import copy
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from fno_peer import Peer, geometry
from operator_runs import SEEDS, target, warm_up
from ridge import ridge
from store import run_study

import pinnlib as pl
from pinnlib.operators import relative_error

SETTINGS = {"public steps": 1800, "source steps": 2500, "source samples": 2000, "tests": 400}
TUNING = {"seed": 100, "seconds": 8, "transfer seconds": 3}
# The search starts from the first value of each setting, and varies one setting at a time.
SEARCH = {
    "optimiser": ["adam", "muon"],
    "size": [(8, 16, 3), (12, 24, 4), (12, 16, 4)],  # modes, channels and layers
    "padding": [0.125, 0],
    "rate": [1e-2, 3e-3, 3e-2],
    "decay": [0.2, 1e-4],
    "n": [16, 32],
}
TRANSFER_RATES = (5e-4, 2e-3, 6e-3)
METHODS = {  # The last two separate the effect of the optimiser from that of the network.
    "Local": {"network": "local"},
    "DeepONet": {},
    "Local, Adam": {"network": "local", "optimiser": "adam"},
    "DeepONet, Muon": {"optimiser": "muon", "decay": 0.2},
}


def public(part):
    """The public data set. Its nodes lie at i / 16."""
    if (FOLDER / "darcy.npz").exists():
        x, y = (np.load(FOLDER / "darcy.npz")[f"{name}_{part}_16"] for name in "xy")
    else:
        x, y = (torch.load(FOLDER / f"darcy_{part}_16.pt")[name] for name in "xy")
    points = torch.cartesian_prod(*[torch.arange(16) / 16] * 2)
    return pl.OperatorData(x, points, y.reshape(len(y), -1), extent=[(0, 15 / 16)] * 2)


def load(task, seed):
    """The source's family, training data and test data."""
    if task == "public":
        return None, public("train"), public("test")
    family = pl.tasks.get(task).source
    data = family.sample(SETTINGS["source samples"], seed)
    return family, data, family.sample(SETTINGS["tests"], seed=99)


def fno(family, n, size, padding, **options):
    """The arguments of `train_operator` for an FNO with these settings."""
    return {"network": partial(Peer, family, n, size, padding)} | options


def steps_in(seconds, train):
    """How many steps of a training function fit in this time, from the times of fifty steps."""
    times = []

    def note(_):
        times.append(time.process_time())
        return pl.Status.STOPPED if len(times) == 6 else None

    train(steps=10**4, callback=note)
    return int(10 * seconds / np.median(np.diff(times[1:])))


def timed(train, **options):
    start = time.process_time()
    return train(**options), time.process_time() - start


def learn(train, steps, test):
    """A trained model, and the test error of the best parameters so far at a series of times."""
    start, kept = time.process_time(), []

    def note(model):
        now, best = time.process_time() - start, model.checkpoint["validation"]["best"]
        if not kept or (best is not kept[-1][1] and now > 1.15 * kept[-1][0]):
            kept.append((now, best))

    model, seconds = timed(train, steps=steps, callback=note)
    rows, earlier = [], copy.deepcopy(model)
    for now, best in kept[1:]:
        earlier.load_state_dict(best)
        rows.append({"stage": "curve", "seconds": now, "error": earlier.error(test)})
    steps = model.records[-1]["step"]
    final = {"stage": "source", "steps": steps, "seconds": seconds, "error": model.error(test)}
    return model, [*rows, final]


def by_ridge(labelled, test):
    predicted, seconds = timed(partial(ridge, labelled, test.inputs))
    error = relative_error(predicted, test.outputs).item()
    return {"method": "Ridge", "seconds": seconds, "error": error}


def for_target(model, task):
    """The source model, or for an FNO a copy of it with the target's mask."""
    if model.kind == "module":
        model = copy.deepcopy(model)
        model.network.geometry = geometry(pl.tasks.get(task).target, model.network.n)
    return model


def tune(task):
    """The FNO's settings, on a seed that is not reported and without the reported test data."""
    seed = TUNING["seed"]
    family, data, _ = load(task, seed)
    rows, best = [], None
    changes = [{name: value} for name, values in SEARCH.items() for value in values[1:]]
    chosen = {name: values[0] for name, values in SEARCH.items()}
    for change in [{}, *changes[: -1 if task == "public" else None]]:  # its grid has 16 nodes
        trial = chosen | change
        train = partial(pl.train_operator, data, seed=seed, **fno(family, **trial))
        model = train(steps=steps_in(TUNING["seconds"], train))
        error = model.history["loss_validation"].min()
        if best is None or error < min(row["error"] for row in rows):
            best, chosen = model, trial
        size = dict(zip(("modes", "channels", "layers"), trial["size"], strict=True))
        shown = {name: value for name, value in trial.items() if name != "size"}
        rows.append({"task": task, "stage": "source", "error": error} | shown | size)
    for rate in TRANSFER_RATES if family else ():
        pool, _, test = target(task, seed)
        train = partial(pl.transfer, for_target(best, task), pool[:20], frozen=(), rate=rate)
        error = train(steps=steps_in(TUNING["transfer seconds"], train)).error(test)
        rows.append({"task": task, "stage": "transfer", "error": error, "rate": rate})
    return rows


def tuned(task, stage):
    trials = pl.results("fno-tuning").query("task == @task and stage == @stage")
    return trials.loc[trials["error"].idxmin()]


def adapt(sources, task, labels, seed):
    """Full fine-tuning of each source model, and the further methods for this case."""
    pool, unlabelled, test = target(task, seed)
    few, rows = pool[:labels], []

    def add(method, model, seconds=None, **options):
        train = partial(pl.transfer, for_target(model, task), few, unlabelled, seed=seed, **options)
        steps = seconds and steps_in(seconds, train)
        model, seconds = timed(train, steps=steps)
        found = {"steps": model.records[-1]["step"], "seconds": seconds, "error": model.error(test)}
        rows.append({"method": method} | found)
        return seconds

    local = sources["Local"]
    budget = add("Local", local, frozen=())
    for method in sorted(sources.keys() - {"Local"}):
        rate = tuned("TL1", "transfer")["rate"] if method == "FNO" else None
        add(method, sources[method], budget, frozen=(), rate=rate)
    rows.append(by_ridge(few, test))
    if labels == 20:
        add("Local, CEOD", local, hybrid=pl.Hybrid(batch=10))
        if task == "TL1":
            add("Local, heavy CEOD", local, hybrid=pl.Hybrid(weight=1, ascent=0, batch=10))
        if seed == 0:
            add("Local, automatic", local)
    if (task, labels) == ("TL1", 5):
        add("Local, physics", local, physics=pl.tasks.get(task).target.physics)
    return rows


@cache
def source(task, seed, method):
    """A model trained on a source task, and the rows that describe its run."""
    family, data, test = load(task, seed)
    options = METHODS.get(method, {"network": "local"})
    if method == "Local, less decay":
        options = options | {"decay": 0.03}
    if method == "FNO":
        best = tuned("public" if task == "public" else "TL1", "source")
        size = tuple(int(best[name]) for name in ("modes", "channels", "layers"))
        options = {name: best[name] for name in ("padding", "optimiser", "rate", "decay")}
        options = fno(family, int(best["n"]), size, **options)
    train = partial(pl.train_operator, data, seed=seed, **options)
    if method == "Local, default":
        return learn(train, None, test)
    if method in ("Local", "Local, less decay"):
        return learn(train, SETTINGS["public steps" if task == "public" else "source steps"], test)
    return learn(train, steps_in(source(task, seed, "Local")[1][-1]["seconds"], train), test)


def job(task, seed, methods, labels=None):
    """With `labels`, transfer from the source models of seed 0. Without, train on the source."""
    if labels:
        shared = "TL4" if task == "TL4" else "TL1"  # TL1 to TL3 have the same source task
        rows = adapt({m: source(shared, 0, m)[0] for m in methods}, task, labels, seed)
    else:
        rows = [{"method": m} | row for m in methods for row in source(task, seed, m)[1]]
        if seed == 0 and task != "TL4" and "FNO" in methods:  # it makes no random choices
            rows.append({"stage": "source"} | by_ridge(*load(task, seed)[1:]))
    return [{"task": task, "stage": "transfer", "labels": labels, "seed": seed} | r for r in rows]


MAIN = ["Local", "DeepONet", "FNO"]
CASES = [
    {"task": "public", "seed": 0, "methods": MAIN},
    {"task": "TL1", "seed": 0, "methods": [*METHODS, "FNO"]},
    {"task": "TL4", "seed": 0, "methods": MAIN},
    *(
        {"task": task, "seed": seed, "methods": methods, "labels": labels}
        for seed in SEEDS
        for task, labels, methods in [
            ("TL1", 20, [*METHODS, "FNO"]),
            *((task, 20, MAIN) for task in ("TL2", "TL3", "TL4")),
            *(("TL1", labels, MAIN) for labels in (5, 100)),
        ]
    ),
    *({"task": task, "seed": s, "methods": MAIN} for task in ("public", "TL1") for s in SEEDS[1:]),
    {"task": "TL1", "seed": 0, "methods": ["Local, default"]},
    *({"task": "TL1", "seed": seed, "methods": ["Local, less decay"]} for seed in SEEDS),
    {"task": "public", "seed": 0, "methods": ["Local, less decay"]},
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep-tuning", action="store_true", help="use the stored FNO settings")
    arguments = parser.parse_args()
    FOLDER = arguments.folder
    warm_up()
    if not arguments.keep_tuning:
        run_study("fno-tuning", tune, [{"task": "public"}, {"task": "TL1"}], settings=TUNING)
    run_study("architectures", job, CASES, settings=SETTINGS)
