"""Does dual balancing work? Ways of weighing the losses, on the benchmarks, over five seeds.

    python book/studies/balancing.py                 # about three hours of one core
    python book/studies/balancing.py --size paper    # the paper's sizes: for a GPU or a cluster

Klein-Gordon, with the ablation, is stored as "balancing", and the other five as "benchmarks".
An interrupted study goes on where it stopped. With --dask, the runs go to a Dask cluster.
"""

import argparse
import contextlib

import joblib
import numpy as np
import torch
from methods import ABLATED, DB, GW, balancer
from scipy.optimize import minimize
from store import run_study

import pinnlib as pl
from pinnlib.pinn.engine.losses import Losses

SEEDS = range(5)
FIXED = {  # the weights to try on each problem
    "klein-gordon": (10, 100, 1000, 10000),
    "wave": (100, 1000, 10000, 100000),
    "helmholtz": (100, 1000, 10000),
    "allen-cahn": (10, 100, 1000),
    "burgers-inverse": (10, 100, 1000),
    "cavity": (10, 100),
}
LBFGS_STEPS = 2000
SETTINGS = {"seeds": list(SEEDS), "precision": "float32", "lbfgs_steps": LBFGS_STEPS}


def finish_with_lbfgs(fit, points, seed):
    """L-BFGS in float64 on the CPU, on one set of points, with Adam's last weights held fixed."""
    problem = fit.problem
    fit.network.to("cpu", torch.float64)
    losses = Losses(problem, [fit.network], [problem.draw(points, np.random.default_rng(seed))])
    weights = torch.tensor([[1.0, *fit.balancer.weights.values()]], dtype=torch.float64)

    def total(theta):
        values, gradient = losses(torch.from_numpy(theta)[None], weights)
        return (weights * values).sum().item(), gradient[0, 0].numpy()

    options = {"maxiter": LBFGS_STEPS, "maxcor": 50, "ftol": 0, "gtol": 0}
    found = minimize(total, fit.theta().numpy(), jac=True, method="L-BFGS-B", options=options)
    fit.set_theta(torch.from_numpy(found.x))


def run(name, trial, runs, device):
    problem = pl.problems.get(name)
    rows = train(problem, getattr(problem, trial), runs, device)
    return [{"problem": name, "trial": trial} | row for row in rows]


def train(problem, settings, runs, device="cpu"):
    """Train a batch of (method, seed) pairs; a row for each at about fifteen steps."""
    early = [step for step in (0, 100, 200, 500, 1000, 2000) if step < settings.steps / 10]
    marks = {*early, *range(settings.steps // 10, settings.steps + 1, settings.steps // 10)}
    fits = pl.train_many(
        problem,
        [balancer(method, problem, settings.every, settings.alpha) for method, _ in runs],
        [seed for _, seed in runs],
        **settings.options,
        device=device,
        check=False,
        callback=lambda fit: (
            {"error": problem.error(fit)} if fit.records[-1]["step"] in marks else {}
        ),
    )
    rows = []
    for (method, seed), fit in zip(runs, fits, strict=True):
        label = {"method": method, "seed": seed}
        weights = [f"weight_{condition}" for condition in problem.conditions]
        for record in fit.records:
            if "error" in record:
                rows.append(
                    label | {n: record[n] for n in ("step", "error", *weights, *fit.unknowns)}
                )
        if fit.unknowns:  # the paper finishes its inverse problem so
            finish_with_lbfgs(fit, {n: settings.sets * c for n, c in settings.points.items()}, seed)
            last = {"step": settings.steps + LBFGS_STEPS, "error": problem.error(fit)}
            rows.append(rows[-1] | last | fit.unknowns)

        rows[-1] |= {
            "final": 1,
            "residual_trained": fit.records[-1]["loss_residual"] ** 0.5,
            "residual_fresh": fit.residuals(points=4096)["residual"],
        }
    return rows


def cases(trial, device):
    """Batches of runs. A method's seeds train together, unless one alone fills a CPU's cache."""
    for name, weights in FIXED.items():
        methods = ["Equal", *(f"Fixed {weight}" for weight in weights), *GW, *DB]
        methods += ABLATED * (name == "klein-gordon")
        runs = [(method, seed) for method in methods for seed in SEEDS]
        large = trial == "paper" or name == "klein-gordon"
        batch = 1 if large and device == "cpu" else len(SEEDS)
        for first in range(0, len(runs), batch):
            yield {
                "name": name,
                "trial": trial,
                "runs": runs[first : first + batch],
                "device": device,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default="laptop", choices=["laptop", "paper"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=-1, help="processes; -1 is one a core")
    parser.add_argument("--dask", metavar="ADDRESS", help="of a Dask scheduler")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if given.dask:
            from distributed import Client

            stack.enter_context(Client(given.dask))
            stack.enter_context(joblib.parallel_config("dask"))
        every = list(cases(given.size, given.device))
        for study, on_string in ("balancing", True), ("benchmarks", False):
            run_study(
                study + "-paper" * (given.size == "paper"),
                run,
                [case for case in every if (case["name"] == "klein-gordon") == on_string],
                settings=SETTINGS,
                workers=given.workers,
            )


if __name__ == "__main__":
    main()
