"""The recipe of TL-DeepONet's released code at full length, with several forms of the CEOD term.

python book/studies/recipe.py [--device cuda] [--no-graph] [--trial]

It is meant for a GPU. --trial takes a few steps, stores nothing, and prints the time that the
whole study would need.
"""

import argparse
import itertools
import time
from functools import cache

import pandas as pd
import torch
from operator_runs import SEEDS, target
from recipe_loop import WARM_UP, Loop, advance, draw_batches
from recipe_network import RECIPES, Discrepancy, Network, compress, forward, label_loss
from ridge import ridge
from store import run_study

import pinnlib as pl

SETTINGS = {
    "source steps": 25000,
    "source samples": 2000,
    "source batch": 100,
    "steps": [100, 500, 2000, 5000, 10000, 15000, 20000],  # at which the test error is measured
    "batch": 50,
    "labels": [5, 20, 100],
    "tuning seed": 100,
    "ascent": 0.01,  # the rate of ascent of "described", as a fraction of its initial weight
}
SOURCE_RATES = {0: 1e-3, 0.2: 5e-4, 0.4: 1e-4, 0.8: 5e-5}  # from each fraction of the run on
RELEASED = [("fine-tuning", 0.0), ("released", 10.0)]  # each method with the weight of its CEOD
METHODS = [
    *RELEASED,
    ("source statistics", 0.0),  # fine-tuning, with the inputs standardised as for the source
    *[("described", weight) for weight in (0.01, 0.1, 1.0)],
    *[("no diagonal", weight) for weight in (0.01, 0.1, 1.0)],
    *[("matched", weight) for weight in (1.0, 10.0, 100.0)],
]
# For each task: whether the logarithm of the outputs is fitted, and by which methods.
PLAN = {"TL1": {True: METHODS, False: RELEASED}, "TL5": {False: METHODS}, "TL7": {False: METHODS}}


class Scaling:
    """Standardisation point by point, after a logarithm if asked. A constant becomes 0."""

    def __init__(self, values, logarithm=False):
        self.logarithm, self.interior = logarithm, (values != 0).any(-2, keepdim=True)
        self.spread, self.mean = torch.std_mean(self.log(values), -2, correction=0, keepdim=True)

    def log(self, values):
        return values.where(self.interior, 1).log() if self.logarithm else values

    def __call__(self, values):
        return (self.log(values) - self.mean) / self.spread.where(self.spread > 0, 1)

    def error(self, predicted, outputs):
        """The relative L2 error of standardised predictions, measured in the original units."""
        values = self.mean + self.spread * predicted
        values = values.exp() * self.interior if self.logarithm else values
        return ((values - outputs).norm(dim=-1) / outputs.norm(dim=-1)).mean((-2, -1))


def arrays(data, device):
    """The inputs as (samples, sensors), and the outputs as (components, samples, points)."""
    outputs = data.outputs.reshape(len(data), len(data.points), -1).permute(2, 0, 1)
    return data.inputs.flatten(1).to(device), outputs.contiguous().to(device)


@cache
def source_data(task):
    family = pl.tasks.get(task).source
    return family.sample(SETTINGS["source samples"], seed=0), family.sample(100, seed=99)


class Source:
    """A source model, and the loop that trains it."""

    def __init__(self, task, logarithm, device, graph):
        data, self.test = source_data(task)
        self.recipe, self.device, self.grid = RECIPES[task], device, data.inputs.shape[1:]
        (x, y), self.points = arrays(data, device), data.points.to(device)
        self.network = Network(self.recipe, self.grid, self.points, len(y)).to(device)
        self.scale_x, self.scale_y = Scaling(x), Scaling(y, logarithm)
        self.x, self.y = self.scale_x(x), self.scale_y(y)
        steps = SETTINGS["source steps"]
        batches = draw_batches(steps, len(x), SETTINGS["source batch"], 0, device)
        rates = {round(fraction * steps): rate for fraction, rate in SOURCE_RATES.items()}
        self.loop = Loop(self.loss, self.network.parameters(), batches, rates, 0.9, graph)

    def features(self, x):
        return self.network.convolutions(x.unflatten(1, self.grid))

    def predict(self, x):
        hidden = self.network.hidden(self.points)
        return forward(self.network.head, self.features(x)[None], hidden)[1]

    def loss(self, i):
        predicted, labels = self.predict(self.x.index_select(0, i)), self.y.index_select(1, i)
        return label_loss(self.recipe, predicted, labels[None], len(self.points)).sum()

    @torch.no_grad()
    def error(self):
        x, y = arrays(self.test, self.device)
        return self.scale_y.error(self.predict(self.scale_x(x)), y).item()


class Runs:
    """Fine-tuning of one source model by each method, for each draw of the target's data.

    A draw is (labelled data, unlabelled inputs, test data). Runs are ordered by method, then draw.
    """

    def __init__(self, source, methods, draws, graph):
        device, self.recipe = source.device, source.recipe
        self.labels, self.size = len(draws[0][0]), min(len(draws[0][0]), SETTINGS["batch"])
        self.prepare(source, [name for name, _ in methods], draws)

        def having(name):
            return torch.tensor([m == name for m, _ in methods for _ in draws], device=device)

        # Except in the released form, a weight is relative to the mean loss of one label.
        unit = self.size if self.recipe.loss == "relative" else 1
        weights = [w * (1 if m == "released" else unit) for m, w in methods for _ in draws]
        self.lambda_2 = torch.tensor(weights, device=device)
        self.ascent = SETTINGS["ascent"] * self.lambda_2 * having("described")
        self.matched = having("matched")[:, None]
        self.ceod = Discrepancy(self.size, having("released"), having("no diagonal"))
        self.head = [
            torch.cat([parameter.detach()] * len(weights)).requires_grad_()
            for parameter in source.network.head
        ]
        W_1, b_1, W_2, *others = self.head
        groups = [{"params": [W_1, W_2], "weight_decay": self.recipe.penalty}]
        groups.append({"params": [b_1, *others]})
        steps = SETTINGS["steps"][-1]
        i = draw_batches(steps, self.labels, self.size, 1, device)
        j = self.labels + draw_batches(steps, len(source.x), self.size, 2, device)
        batches = torch.stack([torch.cat([i, j], dim=1), torch.cat([i, i], dim=1)], dim=1)
        self.loop = Loop(self.loss, groups, batches, self.recipe.rates, 0.99, graph)

    @torch.no_grad()
    def prepare(self, source, names, draws):
        """Standardise the data, and evaluate the frozen layers once."""
        x, self.y, x_test, self.y_test = (
            torch.stack(each)
            for part in (0, 2)
            for each in zip(*(arrays(draw[part], source.device) for draw in draws), strict=True)
        )
        unlabelled = torch.stack([draw[1].flatten(1).to(source.device) for draw in draws])
        scale_x, self.scale_y = Scaling(x), Scaling(self.y, source.scale_y.logarithm)
        inputs = torch.cat([x, unlabelled, x_test], dim=1)
        own, as_source = (
            torch.stack([source.features(each) for each in scale(inputs)])
            for scale in (scale_x, source.scale_x)
        )
        released = own.clone()  # its unlabelled inputs are those of the source
        released[:, self.labels : self.labels + len(source.x)] = source.features(source.x)
        special = {"released": released, "source statistics": as_source}
        self.features = torch.cat([special.get(name, own) for name in names])
        self.hidden = source.network.hidden(draws[0][0].points.to(source.device))
        self.basis, coordinates = compress(self.hidden, self.scale_y(self.y))
        self.coordinates = torch.cat([coordinates] * len(names))

    def loss(self, batch):
        rows, size = torch.where(self.matched, batch[1], batch[0]), self.size
        features = self.features.gather(1, rows[..., None].expand(-1, -1, self.features.shape[2]))
        first, predicted = forward(self.head, features, self.basis)
        at_labelled, at_unlabelled = predicted.split(size, dim=2)
        labels = self.coordinates.index_select(2, batch[0, :size])
        ceod = self.ceod(first, torch.cat([labels, at_unlabelled], dim=2))
        total = label_loss(self.recipe, at_labelled, labels, len(self.hidden))
        total = total + self.lambda_2.clone() * ceod
        self.lambda_2.addcmul_(self.ascent, ceod.detach())
        return total.sum()

    @torch.no_grad()
    def errors(self, test=True):
        """The error of each run on its test data, or on its labels."""
        count, y = self.y_test.shape[2], self.y_test if test else self.y
        features = self.features[:, -count:] if test else self.features[:, : self.labels]
        predicted = forward(self.head, features, self.hidden)[1].unflatten(0, (-1, len(y)))
        return self.scale_y.error(predicted, y).flatten().tolist()


def timed(name, loops, steps, trial):
    """Advance the loops, and print the time of a step. A trial stops early, at step ``trial``."""
    start, first = time.perf_counter(), loops[0].steps
    advance(loops, min(steps, trial or steps))
    each = (time.perf_counter() - start) / max(loops[0].steps - first, 1)
    print(f"{name}: {1000 * each:.2f} ms a step, {each * (steps - first):.1f} s to step {steps}")


@cache
def sources(device, graph, trial):
    """All the source models, trained side by side."""
    models = {(t, log): Source(t, log, device, graph) for t in PLAN for log in PLAN[t]}
    loops = [model.loop for model in models.values()]
    timed("sources", loops, SETTINGS["source steps"], 10 * trial)
    return models


def job(task, device, graph, trial=0):
    """All the runs of one task, and kernel ridge regression with the same labels and transform."""
    models, start = sources(device, graph, trial), time.perf_counter()
    seeds, parts, baselines = (*SEEDS, SETTINGS["tuning seed"]), {}, []
    for (logarithm, methods), labels in itertools.product(PLAN[task].items(), SETTINGS["labels"]):
        source = models[task, logarithm]
        draws = [(pool[:labels], *rest) for pool, *rest in (target(task, s) for s in seeds)]
        case = {"task": task, "logarithm": logarithm, "labels": labels}
        parts[Runs(source, methods, draws, graph)] = pd.DataFrame(
            case | {"seed": seed, "method": method, "weight": weight}
            for (method, weight), seed in itertools.product(methods, seeds)
        ).assign(source_error=source.error())
        for seed, (labelled, _, test) in zip(SEEDS, draws, strict=False):
            predicted = ridge(labelled, test.inputs, logarithms=[logarithm])
            error = pl.operators.relative_error(predicted, test.outputs).item()
            baselines.append(case | {"seed": seed, "method": "ridge", "weight": 0, "error": error})
    print(f"{task}: set-up in {time.perf_counter() - start:.1f} s")
    *earlier, last = SETTINGS["steps"]
    for steps in [last] if trial else [*earlier, last]:
        timed(task, [runs.loop for runs in parts], steps, trial)
        for runs, table in parts.items():
            table["error" if steps == last else f"error_{steps}"] = runs.errors()
    for runs, table in parts.items():
        table["label_error"], table["lambda_2"] = runs.errors(test=False), runs.lambda_2.tolist()
    return pd.concat(parts.values()).to_dict("records") + baselines


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-graph", action="store_true")
    parser.add_argument("--trial", action="store_true")
    options = parser.parse_args()
    graph = options.device != "cpu" and not options.no_graph
    torch.set_num_threads(min(4, torch.get_num_threads()))
    cases = [{"task": task, "device": options.device, "graph": graph} for task in PLAN]
    if options.trial:
        begin = time.perf_counter()
        for case in cases:
            found = pd.DataFrame(job(**case, trial=WARM_UP + 200))
            means = found.pivot_table("error", ["method", "weight"], ["logarithm", "labels"])
            print(means.round(4), "\nsource errors:", found.source_error.dropna().unique())
            print(f"{time.perf_counter() - begin:.0f} s so far", flush=True)
    else:
        run_study("recipe", job, cases, settings=SETTINGS)
