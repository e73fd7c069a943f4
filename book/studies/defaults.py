"""The default of `train` beside each balancer, in short runs on four small problems.

    python book/studies/defaults.py

These are the problems that a newcomer tries first, on `train`'s own network and rate. Unlike the
paper's benchmarks, three of them have conditions at single points, which can be met exactly.
"""

import numpy as np
import torch
from methods import DB, GW, UNTUNED, balancer
from store import run_study
from torch import cos, exp, pi, sin

import pinnlib as pl
from pinnlib.metrics import relative_error

STEPS, SEEDS = 3000, range(5)
TIME, LINE, ROD = pl.Box(t=(0, 1)), pl.Box(x=(0, 1)), pl.Box(x=(0, 1), t=(0, 1))

# Each entry is a problem's residual, its conditions, and its exact solution.
PROBLEMS = {
    "logistic growth": (
        pl.Term(TIME, lambda u, u_t: u_t - 6 * u * (1 - u), 64),
        {"ic": pl.Term(TIME.at(t=0), lambda u: u - 0.2)},
        lambda t: 1 / (1 + 4 * exp(-6 * t)),
    ),
    "oscillator": (
        pl.Term(TIME, lambda u, u_tt: u_tt + 100 * u, 64),
        {"ic": pl.Term(TIME.at(t=0), lambda u, u_t: (u - 1, u_t))},
        lambda t: cos(10 * t),
    ),
    "Poisson, 1-D": (
        pl.Term(LINE, lambda u_xx, x: u_xx + 9 * pi**2 * sin(3 * pi * x), 64),
        {"bc": pl.Term(LINE.faces(), lambda u: u)},
        lambda x: sin(3 * pi * x),
    ),
    "heat": (
        pl.Term(ROD, lambda u_t, u_xx: u_t - 0.2 * u_xx, 128),
        {
            "bc": pl.Term(ROD.faces("x"), lambda u: u, 32),
            "ic": pl.Term(ROD.at(t=0), lambda u, x: u - sin(pi * x), 32),
        },
        lambda x, t: exp(-0.2 * pi**2 * t) * sin(pi * x),
    ),
}


def run(name, method):
    *terms, exact = PROBLEMS[name]
    problem = pl.Problem(*terms)
    if method == "Default":
        fits = [pl.train(problem, steps=STEPS, seed=seed, check=False) for seed in SEEDS]
    else:
        balancers = [balancer(method, problem)] * len(SEEDS)
        fits = pl.train_many(problem, balancers, SEEDS, steps=STEPS, check=False)
    axes = torch.meshgrid(*[torch.linspace(0, 1, 101)] * len(problem.coordinates), indexing="ij")
    grid = dict(zip(problem.coordinates, axes, strict=True))
    truth, rows = exact(**grid).numpy(), []
    for seed, fit in zip(SEEDS, fits, strict=True):
        error = relative_error(fit.predict(**grid)["u"].ravel(), np.ravel(truth)).item()
        weight = max(fit.balancer.lambdas) / fit.balancer.residual_weight
        rows.append(
            {"problem": name, "method": method, "seed": seed, "error": error, "weight": weight}
        )
    return rows


if __name__ == "__main__":
    methods = ["Equal", "Fixed 100", *GW, *DB, *UNTUNED, "Default"]
    cases = [{"name": name, "method": method} for name in PROBLEMS for method in methods]
    run_study("defaults", run, cases, settings={"seeds": list(SEEDS), "steps": STEPS})
