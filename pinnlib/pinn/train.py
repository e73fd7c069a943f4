"""The training loop of a PINN: compute the losses, call the balancer, and take a step."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from pinnlib.balancing.base import Balancer
from pinnlib.monitor import Callback
from pinnlib.pinn.engine.losses import Losses
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import Network
from pinnlib.pinn.optimisers import adam_step, lbfgs_steps
from pinnlib.pinn.plan import Plan, Rate
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.problem.spectrum import Fourier
from pinnlib.pinn.run import Run, point_weights
from pinnlib.pinn.start import start_run, training
from pinnlib.progress import progress


def adam(runs: list[Run], losses_at: Callable[[int], Losses], plan: Plan) -> None:
    """Adam on the weighted losses, for one run or for several side by side."""
    for step in progress(range(runs[0].state.step, plan.last), "Adam"):
        # A balancer needs each loss's own gradient. Other steps need only that of the total.
        separate = any(run.is_due(step) for run in runs)
        theta = torch.stack([run.state.theta for run in runs])
        weights = None if separate else torch.stack([run.weights for run in runs])
        all_losses, all_gradients = losses_at(step)(theta, weights, point_weights(runs, True))
        rate = plan.rate_at(step)

        for run, losses, gradients in zip(runs, all_losses, all_gradients, strict=True):
            if not run.can_continue(losses, gradients):
                continue
            gradients = gradients * run.units
            if run.is_due(step):
                run.balance(losses, gradients)
            gradient = (run.weights[:, None] * gradients).sum(0) if separate else gradients[0]
            if step % plan.record == 0 and run.record(losses):
                continue  # the callback has ended this run
            run.advance(adam_step(run.state, gradient, rate, plan.betas, run.units))
        if not any(run.active for run in runs):
            return


def l_bfgs(run: Run, plan: Plan) -> None:
    """L-BFGS on the points of all sets, with the loss weights held at their last values."""
    while run.active and (step := run.state.step) < plan.end:
        if run.record_if_finite():
            steps = min(plan.record - step % plan.record, plan.end - step)
            run.advance(lbfgs_steps(run.state, run.total, steps, plan.lbfgs_rate, run.units))


def train(
    problem: Problem,
    balancer: Balancer | None = None,
    *,
    steps: int | None = None,
    points: Counts = None,
    sets: int | None = None,
    rate: Rate = None,
    betas: tuple[float, float] | None = None,
    lbfgs: int | None = None,
    lbfgs_rate: float | None = None,
    scale: bool | None = None,
    warm_up: int | None = None,
    network: Network | None = None,
    fourier: Fourier = False,
    seed: int | None = None,
    dtype: torch.dtype | None = None,
    device: str | torch.device = "cpu",
    callback: Callback | None = None,
    record: int = 100,
    check: bool = True,
    start: Fit | None = None,
) -> Fit:
    """Take `steps` steps of Adam, with the losses weighed by a copy of `balancer`.

    With a `balancer`, a nondimensional problem is trained exactly as in that method's paper. With
    none, the losses are nondimensionalised and get equal weights, the first quarter of the run is
    a `warm_up`, and `betas` is (0.99, 0.99). The other defaults are hidden widths (50, 50, 50),
    float32, seed 0, and a learning rate of 0.001 that drops tenfold for the last fifth of the run.
    The run ends with a verdict (see `Fit`), and warns if it is not converged.

    - `points`: the number of collocation points, or a number for each loss by name.
    - `sets`: how many sets of that many points are drawn; 1 by default. The steps take the sets
      in turn, which reduces overfitting at no extra cost for a step.
    - `rate`: the learning rate, as a number or a function of the step. `betas` are Adam's.
    - `lbfgs`: the number of L-BFGS iterations after Adam, with the loss weights held fixed.
      `lbfgs_rate` is the first trial step of its line search: 1 by default, and 0.1 in the paper.
    - `scale`: whether to nondimensionalise the fields, terms and unknowns; the history then holds
      relative losses. A problem whose sizes are far from 1 is scaled, in float64, by default.
    - `warm_up`: for an initial-value problem, the number of steps during which residuals at early
      times weigh more than later ones. This avoids minima that ignore the initial condition.
    - `check`: False skips the verdict, which takes about 0.1 s, and its warning.
    - `network`: hidden widths, a torch module from raw ``(N, coordinates)`` to ``(N, fields)``,
      or a function that returns a new module, which is called with torch's generator set to
      `seed`. A module is copied; the trained one is ``fit.network``.
    - `fourier`: gives a new network Fourier features, which are inputs ``sin(w x)`` and
      ``cos(w x)``. True takes the high frequencies w from the problem's terms, and a dictionary
      such as ``{"x": [50, 100]}`` states them. They are kept in ``fit.network.frequencies``.
    - `callback(fit)`: called each `record` steps. A dictionary that it returns joins the history,
      and ``Status.STOPPED`` ends the run. ``fit.save`` in a callback writes a checkpoint.
    - `start`: a fit to continue from, with its own settings and balancer unless others are given.
      Without `steps`, the run that made it is finished. After an interrupt, use `recover`.

    >>> import pinnlib as pl
    >>> line = pl.Box(t=(0, 1))
    >>> decay = pl.Problem(
    ...     pl.Term(line, lambda u, u_t: u_t + u), {"ic": pl.Term(line.at(t=0), lambda u: u - 1)}
    ... )
    >>> fit = pl.train(decay, pl.DualBalance("std"), steps=300, lbfgs=50, points=32)
    >>> round(float(fit.predict(t=1)["u"]), 2)
    0.37
    """
    plan = Plan.make(
        problem, start, steps, lbfgs, safeguards=balancer is None and start is None,
        points=points, sets=sets, rate=rate, betas=betas, lbfgs_rate=lbfgs_rate, scale=scale,
        warm_up=warm_up, callback=callback, record=record, check=check, fourier=fourier,
    )  # fmt: skip
    run = start_run(problem, plan, balancer, seed, network, dtype, device, start)
    with training([run], plan, run.fit) as losses_at:
        adam([run], losses_at, plan)
        l_bfgs(run, plan)
    return run.fit


def train_many(
    problem: Problem,
    balancers: Sequence[Balancer],
    seeds: Sequence[int],
    *,
    steps: int,
    lbfgs: int | None = None,
    network: Network | None = None,
    dtype: torch.dtype | None = None,
    device: str | torch.device = "cpu",
    **options: Any,
) -> list[Fit]:
    """One run of `train` for each pair of a balancer and a seed, all in one batch.

    `options` are the other keywords of `train`, such as `points`, `rate` and `callback`.
    No run affects another. Runs share a pass through the network as far as the processor's cache
    allows, so on a CPU the gain is for small networks and few points. To use more cores, give each
    a process of its own. After an interrupt, `recover` gives the list of fits.

    >>> import pinnlib as pl
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u, x: u - x), {})
    >>> len(pl.train_many(problem, [pl.FixedWeights()] * 3, range(3), steps=5, points=32))
    3
    """
    if not len(seeds) or len(balancers) != len(seeds):
        raise ValueError(f"give one seed a balancer, not {len(seeds)} for {len(balancers)}")
    if isinstance(network, torch.nn.Module) and len(set(seeds)) > 1:
        raise ValueError(
            "with one module, all seeds would start from the same parameters: pass a function "
            "that builds a new module, as in network=lambda: MyNetwork()"
        )
    plan = Plan.make(problem, None, steps, lbfgs, safeguards=False, **options)
    pairs = zip(balancers, seeds, strict=True)
    runs = [start_run(problem, plan, *pair, network, dtype, device) for pair in pairs]
    fits = [run.fit for run in runs]
    with training(runs, plan, fits) as losses_at:
        adam(runs, losses_at, plan)
        for run in runs:
            l_bfgs(run, plan)
    return fits
