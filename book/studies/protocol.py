"""Runs that follow the DB-PINN paper's protocol, and the rows that a study stores of them."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from batched import train_batch
from methods import balancer

import pinnlib as pl

POINTS, CONDITION_POINTS, WAVE_WIDTH, SETS = 2000, 400, 128, 8
LBFGS = {"lbfgs": 5000, "lbfgs_rate": 0.1}  # after Adam, on Burgers
get = cache(pl.problems.get)


def settings_of(name, trial):
    """The paper's settings. All trials but "paper" have fewer points, and a narrower wave."""
    settings = get(name).paper
    if trial == "paper":
        return settings
    sets = SETS if trial.startswith("mini-batches") else 1
    points = {loss: min(count, CONDITION_POINTS) for loss, count in settings.points.items()}
    network = (WAVE_WIDTH,) * 5 if name == "wave" else settings.network
    return replace(
        settings, network=network, points=points | {"residual": POINTS // sets}, sets=sets
    )


def train(name, trial, runs, device, steps=None):
    """Adam on a batch of (method, seed) pairs. Return the arguments of `finish` for each."""
    problem, settings = get(name), settings_of(name, trial)
    steps = steps or settings.steps
    one_condition = name in ("helmholtz", "cavity")  # as in the authors' runs of GW
    kept, point_weights = train_batch(
        problem,
        [balancer(m, problem, settings.every, settings.alpha, one_condition) for m, _ in runs],
        [seed for _, seed in runs],
        device,
        marks={1, steps // 100, steps // 40, *range(steps // 10, steps + 1, steps // 10)},
        balance_on_all_sets=trial == "mini-batches, balanced on all",
        betas=(0.99, 0.999) if problem.unknowns else None,
        **settings.options | {"steps": steps},
    )
    return [
        (name, trial, *run, {step: (t[i], w[i]) for step, (t, w) in kept.items()}, point_weights[i])
        for i, run in enumerate(runs)
    ]


def finish(name, trial, method, seed, kept, point_weights, lbfgs=LBFGS):
    """One run's errors during Adam, and its L-BFGS stage if it has one, on one core."""
    torch.set_num_threads(1)
    problem, rows = get(name), []
    options = settings_of(name, trial).options | {"steps": 0, "seed": seed, "scale": False}
    options |= {"check": False}
    fit = pl.train(problem, pl.SelfAdaptive() if point_weights else pl.FixedWeights(), **options)
    for step, (theta, weights) in kept.items():
        row = {"problem": name, "trial": trial, "method": method, "seed": seed, "step": step}
        if not np.isfinite(theta).all():
            return [*rows, row | {"error": np.nan, "final": 1}]
        fit.set_theta(torch.from_numpy(theta))
        relative = zip(problem.conditions, (weights[1:] / weights[0]).tolist(), strict=True)
        row |= {"error": problem.error(fit)} | {f"weight_{n}": w for n, w in relative}
        rows.append(row | fit.unknowns)

    if problem.unknowns:
        held = pl.FixedWeights(**dict(zip(problem.losses, weights.tolist(), strict=True)))
        for loss, values in point_weights.items():
            held, blocks = fit.balancer, list(fit.balancer.blocks[loss].values())
            pieces = torch.from_numpy(values).split([block.shape[1] for block in blocks])
            for block, piece in zip(blocks, pieces, strict=True):
                block[0] = piece
        options |= {"start": fit, "record": 1000, "callback": lambda f: {"error": problem.error(f)}}
        fit = pl.train(problem, held, **options | lbfgs)
        for record in fit.records[1:]:
            values = {n: record[n] for n in ("error", *problem.unknowns)}
            rows.append(row | values | {"step": step + record["step"]})

    trained = pl.train(problem, pl.FixedWeights(), **options | {"start": fit}).records[-1]
    rows[-1] |= {
        "final": 1,
        "residual_trained": trained["loss_residual"] ** 0.5,
        "residual_fresh": fit.residuals(points=8192)["residual"],
    }
    return rows
