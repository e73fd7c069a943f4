"""How a run of `solve` begins: from a new network, from a given one, or from a checkpoint."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch

from pinnlib.pinn.fit import Fit, first_fit
from pinnlib.pinn.network import MLP, Network, flatten, with_features
from pinnlib.pinn.problem.penalty import with_penalty
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.problem.singular import find_singularities
from pinnlib.pinn.problem.spectrum import find_frequencies
from pinnlib.pinn.solve import growth
from pinnlib.pinn.solve.growth import Model
from pinnlib.pinn.solve.limits import check_memory
from pinnlib.pinn.solve.policy import History
from pinnlib.pinn.solve.scaling import ResidualScaler
from pinnlib.pinn.solve.settings import SolverSettings
from pinnlib.pinn.solve.state import Run, State, from_checkpoint, migrate


@torch.no_grad()
def begin(
    problem: Problem,
    network: Network | None,
    start: Fit | None,
    points: Counts,
    seed: int | None,
    settings: SolverSettings | None,
    dtype: torch.dtype,
    device: str | torch.device,
) -> tuple[Run, State, Fit]:
    """A run with its first state and fit. Without a seed or settings, `start` supplies them."""
    saved = migrate(start.state.get("solve", {})) if isinstance(start, Fit) else {}
    seed = saved.get("seed", 0) if seed is None else seed
    settings = SolverSettings(**saved.get("settings", {})) if settings is None else settings
    if not isinstance(settings, SolverSettings):
        raise ValueError(f"settings must be a SolverSettings, not {type(settings).__name__}")
    fit = first_fit(problem, network, start, widths=(1,), seed=seed, dtype=dtype, device=device)
    if start is None and isinstance(network, Sequence | None):
        waves = find_frequencies(problem) if settings.fourier_features else {}
        corners = find_singularities(problem) if settings.singular_features else []
        fit.network = with_features(fit.network, waves, seed, corners)
    problem = with_penalty(problem, 256 * len(problem.coordinates))
    scaler = ResidualScaler(problem, fit.network, fit.theta(), int(seed), settings)
    counts = None if points is None else problem.counts(points)
    same_points = bool(saved) and counts in (None, saved["points"])
    automatic = same_points and saved["automatic_network"] if start else network is None
    run = Run(problem, scaler, settings, int(seed), counts, automatic)
    check_memory(run, fit.theta())  # before the network is copied or evaluated
    model = Model(copy.deepcopy(fit.network), fit.theta())
    if start is None and (network is None or isinstance(network, Sequence)):
        assert isinstance(model.network, MLP)
        for (name, ends), fraction in zip(problem.ranges.items(), scaler.variation, strict=True):
            margin = (ends[1] - ends[0]) * (float(fraction) ** -0.5 - 1) / 2  # of a thin axis
            model.network.ranges[name] = (ends[0] - margin, ends[1] + margin)
        widths = network or growth.first_widths(problem, settings)
        model = growth.new_model(model.network, widths, scaler, run.seed)
    observed = model.theta.new_tensor([term.observed for term in scaler.terms]).bool()
    state = State(model, model, History(model.theta.new_empty(0, 3, len(observed)), observed))
    if start and same_points and same_problem(scaler, model, saved["fit_errors"]):
        run, state = run._replace(points=saved["points"]), from_checkpoint(saved, problem, state)
        fit.records, fit.state["solve"] = [dict(row) for row in start.records], saved
    check_memory(run, state.model.theta)
    return run, state, with_model(fit, model)


def same_problem(scaler: ResidualScaler, model: Model, errors_then: torch.Tensor) -> bool:
    """Whether a saved model has the errors now that it had when it was saved."""
    now = scaler.measure(*model, 0)[1].absolute
    return now.shape == errors_then.shape and torch.allclose(now, errors_then.to(now), 1e-4, 0)


def with_model(fit: Fit, model: Model) -> Fit:
    """A copy of the fit that holds this model."""
    fit = copy.copy(fit)
    fit.network = copy.deepcopy(model.network)
    fit.set_theta(model.theta)
    return fit


@torch.no_grad()
def continued(state: State, previous: MLP, time: str, start: float) -> State:
    """A time window's first state, with the network of the window before, at its final values."""
    network, (new, theta) = copy.deepcopy(previous), state.model
    assert isinstance(new, MLP)
    network.ranges = previous.ranges | {time: new.ranges[time]}
    if network.ranges != new.ranges:  # an axis has become thin
        return state
    point = torch.tensor([[start] * len(new.ranges)], dtype=torch.float64)
    rows = ((), (list(new.ranges).index(time),))
    before, after = (n.input_jet(point, rows)[..., 0].to(theta) for n in (previous, network))
    first = growth.linear_layers(network)[0]
    first.bias.add_(first.weight @ before[:, 0])
    first.weight[:, after[:, 1] != 0] *= 0.3  # a steep extrapolation would be far from the solution
    first.bias.sub_(first.weight @ after[:, 0])
    model = Model(network, flatten(network))
    return replace(state, model=model, best=model)
