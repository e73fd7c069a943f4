"""How runs of `train` begin, from nothing or from an earlier fit, and how they are closed."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from pinnlib import monitor
from pinnlib.balancing.adapters import resumed
from pinnlib.balancing.base import Balancer
from pinnlib.balancing.pointwise import SelfAdaptive
from pinnlib.monitor import Status
from pinnlib.pinn.engine.losses import Losses
from pinnlib.pinn.fit import Fit, first_fit
from pinnlib.pinn.network import MLP, Network, with_features
from pinnlib.pinn.optimisers import State
from pinnlib.pinn.plan import Plan
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.spectrum import find_frequencies
from pinnlib.pinn.run import Run
from pinnlib.pinn.units import scale_output
from pinnlib.pinn.verdict.assess import give_verdict

ADVICE = "To continue, call train(problem, start=fit) with steps= or lbfgs=, or use solve"


def start_run(
    problem: Problem,
    plan: Plan,
    balancer: Balancer | None,
    seed: int | None,
    network: Network | None,
    dtype: torch.dtype | None,
    device: str | torch.device,
    start: Fit | None = None,
) -> Run:
    """A run at its first step, or where `start` stopped."""
    saved = start.state.get("adam", {}) if start else {}
    seed = saved.get("seed", 0) if seed is None else seed
    dtype = dtype or (saved["m"].dtype if saved else plan.units.dtype)
    fit = first_fit(
        problem, network, start, widths=(50,) * 3, seed=seed, dtype=dtype, device=device
    )
    if not start and (frequencies := find_frequencies(problem, plan.fourier)):
        fit.network = with_features(fit.network, frequencies, seed)
    for name, ends in problem.ranges.items():
        if torch.finfo(dtype).eps * np.abs(ends).max() > 1e-3 * np.ptp(ends):
            raise ValueError(
                f"{dtype} cannot resolve {name} from {ends[0]} to {ends[1]}: use torch.float64, or "
                f"measure {name} from a nearer origin"
            )
    if plan.scale and not start and isinstance(network, Sequence | None):
        assert isinstance(fit.network, MLP)
        scale_output(fit.network, plan.units)
    earlier = start and (start.balancer or start.state.get("balancer"))
    balancer, continues = resumed(balancer, earlier or None)
    balancer.meet(problem.losses)
    if isinstance(balancer, SelfAdaptive) and plan.sets > 1:
        raise ValueError("SelfAdaptive has a weight for each point, so it needs sets=1")
    theta = fit.theta()
    state = State(saved.get("step", 0), theta, theta * 0, theta * 0, balancer)
    if start and saved:
        fit.records = copy.deepcopy([row for row in start.records if row["step"] < state.step])
        if len(saved["m"]) == len(theta):
            state = state._replace(m=saved["m"].to(theta), v=saved["v"].to(theta))
        if continues and (saved["end"], saved["m"].dtype) == (plan.end, dtype) and theta.is_cpu:
            state = state._replace(memory=saved["memory"])
        state = state._replace(balanced=continues and saved["balanced"])
    return Run(fit, state, plan, int(seed))


@contextmanager
def training(
    runs: list[Run], plan: Plan, result: Fit | list[Fit]
) -> Iterator[Callable[[int], Losses]]:
    """Provide the runs' losses for each step. Close the runs however the block ends."""

    @cache
    def losses(index: int, causality: float) -> Losses:
        networks, drawn = (
            [run.fit.network for run in runs],
            [run.draw(index, causality) for run in runs],
        )
        return Losses(runs[0].problem, networks, drawn, runs[0].magnitudes)

    def partial_result() -> Fit | list[Fit]:
        for run in runs:
            if run.active:
                run.finish(Status.INTERRUPTED)
        return result

    with monitor.recoverable(partial_result):
        yield lambda step: losses(step % plan.sets, plan.causality_at(step))
        for run in runs:
            if run.active and run.record_if_finite():
                run.finish(Status.STEP_LIMIT, f"reached step {run.state.step}")
            if plan.check and plan.end:
                give_verdict(run.fit, plan.units.spread, advice=ADVICE)
