"""The loop of `solve`: rounds of Levenberg-Marquardt steps, with scaling, sampling and growth."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from pinnlib.monitor import Callback, Status, record
from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.penalty import PENALTY
from pinnlib.pinn.solve import growth, levenberg_marquardt
from pinnlib.pinn.solve.limits import Budget, step_work
from pinnlib.pinn.solve.policy import Action, decide
from pinnlib.pinn.solve.report import ended, snapshot
from pinnlib.pinn.solve.sampling import resample
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.state import Objective, Run, State
from pinnlib.pinn.solve.weighting import parameter_scales, residual_weights
from pinnlib.pinn.solve.widening import can_widen, widen
from pinnlib.progress import progress


def iterate(
    run: Run, state: State, fit: Fit, budget: Budget, tolerance: float, callback: Callback
) -> Fit:
    """Train one network until the policy, the budget or the callback ends the run.

    If NaN ends it, the fit's `stop_reason` names the terms that gave NaN.
    """
    cause = ""
    for _ in progress(itertools.count(), "Levenberg-Marquardt"):
        if (status := budget.status) is not Status.RUNNING:
            break
        if state.step % run.settings.steps_per_round == 0:
            validated, scales = validate(run, state)
            fit, row = snapshot(fit, run, state, validated)
            if record(fit, row, callback):
                status = Status.STOPPED
                break
            action = decide(
                validated.history,
                run.settings,
                tolerance=tolerance,
                parameters=len(state.model.theta),
                can_widen=run.automatic_network and can_widen(run, state.model),
                can_restart=run.automatic_network,
            )
            if isinstance(action, Status):
                status = action
                break
            state, scales = apply(action, run, validated, scales)
            state = replace(state, objective=next_objective(run, state, scales))
        try:
            state, work = levenberg_marquardt_step(run, state)
        except FloatingPointError as error:
            status, cause = Status.NOT_FINITE, str(error)
            break
        budget.spend(work)
    if not fit.records or fit.records[-1]["step"] < state.step:
        fit, row = snapshot(fit, run, state, validate(run, state)[0])
        record(fit, row, callback)
    return replace(fit, status=status, stop_reason=cause) if cause else ended(fit, status)


@torch.no_grad()
def validate(run: Run, state: State) -> tuple[State, Scales]:
    """The state with its best model and history brought up to date, and the current scales."""
    history, best = state.history, state.model
    age = state.step - run.settings.steps_per_round * history.starts[-1]
    scales, errors = run.scaler.measure(*state.model, age)
    margin = 1.1 if run.problem.terms[-1].loss == PENALTY else 1  # smoothing raises the misfit
    if len(history.errors) and margin * history.total(history.latest) <= history.total(errors):
        best, errors = state.best, history.latest
    history = replace(history, errors=torch.cat([history.errors, torch.stack(errors)[None]]))
    return replace(state, best=best, history=history), scales


@torch.no_grad()
def apply(action: Action, run: Run, state: State, scales: Scales) -> tuple[State, Scales]:
    """The state after an action, and the scales of its model. The best model is always kept."""
    settings, seed, model = run.settings, run.seed + state.step, state.model
    history = replace(state.history, last_change=state.history.round)
    match action:
        case Action.LOWER_DATA_WEIGHT:
            lower = history.data_weight / settings.data_weight_divisor
            state = replace(state, history=replace(history, data_weight=lower))
        case Action.WIDEN:
            state = replace(state, model=widen(run, state, scales), history=history)
        case Action.RESTART:
            widths = growth.first_widths(run.problem, settings)
            model = growth.new_model(model.network, widths, run.scaler, seed)
            history = replace(history, data_weight=1.0, starts=(*history.starts, history.round))
            state = State(model, state.best, history, state.step)
            scales, _ = run.scaler.measure(*model, 0)
    return state, scales


@torch.no_grad()
def next_objective(run: Run, state: State, scales: Scales) -> Objective:
    """The next round's collocation points, the residuals' weights and the parameters' units."""
    drawn = resample(run, state, scales)
    residuals = Residuals(run.problem, state.model.network, drawn)
    weights = residual_weights(run, state, drawn, scales)
    return Objective(residuals, weights, parameter_scales(state.model, scales, run.settings))


@torch.no_grad()
def levenberg_marquardt_step(run: Run, state: State) -> tuple[State, float]:
    """One step, and the work that it took. A FloatingPointError names the terms that gave NaN."""
    assert state.objective is not None
    (network, theta), (residuals, weights, units) = state.model, state.objective

    def weighted_residuals(delta: Tensor) -> Tensor:
        return weights * residuals(theta + units * delta)

    r = weights * residuals(theta)
    J = residuals.jacobian(theta).mul_(weights[:, None]).mul_(units)
    blocks = zip(run.scaler.terms, (r + J.sum(1)).split(residuals.lengths), strict=True)
    if bad := {term.label: None for term, block in blocks if not block.isfinite().all()}:
        raise FloatingPointError(" and ".join(bad))
    delta, damping, leverage, evaluations = levenberg_marquardt.step(
        weighted_residuals, r, J, state.damping or float(r @ r), run.settings
    )
    model = growth.Model(network, theta + units * delta)
    state = replace(state, model=model, step=state.step + 1, damping=damping, leverage=leverage)
    return state, step_work(run, network, J, evaluations)
