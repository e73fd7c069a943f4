"""What `solve` tells its caller: the best fit so far, its history, and why the run ended."""

from dataclasses import replace

from pinnlib.monitor import Status
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.solve.setup import with_model
from pinnlib.pinn.solve.state import Run, State, to_checkpoint
from pinnlib.pinn.verdict.accumulation import Window, accumulated_errors
from pinnlib.pinn.verdict.faults import Fault


def snapshot(fit: Fit, run: Run, state: State, validated: State) -> tuple[Fit, dict[str, float]]:
    """A new fit that holds the best model and can resume from `state`, and its row of history."""
    fit, errors = with_model(fit, validated.best), validated.history.latest
    fit.state = fit.state | {"solve": to_checkpoint(run, state, errors.absolute)}
    rounds = range(0, state.step, run.settings.steps_per_round)
    fit.records = [row for row in fit.records if row["step"] in rounds]
    columns = {}
    for name in run.problem.losses:
        own = [term.loss == name for term in run.scaler.terms]
        columns[f"loss_{name}"] = float(errors.absolute[own].square().sum())
    columns["relative_residual"] = validated.history.worst_residual
    if run.problem.fraction < 1:  # a time window is judged by this, which a singular corner spares
        columns["typical_residual"] = validated.history.worst_typical
    return fit, fit.history_row(state.step, columns | {"parameters": len(state.model.theta)})


def ended(fit: Fit, status: Status) -> Fit:
    """A copy of the fit, which says why and when its run ended."""
    step = fit.records[-1]["step"] if fit.records else 0
    reason = "reached" if status is Status.STEP_LIMIT else f"{status.value} at"
    return replace(fit, status=status, stop_reason=f"{reason} step {step}")


def advice(status: Status) -> str:
    """What to do about an inaccurate fit, given why its run ended."""
    if status is Status.STALLED:
        return (
            "The conditions may contradict each other, or the solution may be singular or too "
            "hard for this network and these points"
        )
    return "To continue, call solve(problem, start=fit)"


def give_marching_verdict(fit: Fit, windows: list[Window], time: str, limit: float) -> None:
    """Store the verdict on a fit that was found in windows."""
    is_complete = windows[-1].end == fit.ranges[time][1]
    fit.error_estimate, of_spread = accumulated_errors(windows) if is_complete else (1.0, 1.0)
    fit.converged = max(fit.error_estimate, of_spread) <= limit
    fit.faults = () if fit.converged else (Fault.INACCURATE,)
    found = f"an estimated error of {fit.error_estimate:.0e} over {len(windows)} time windows"
    if fit.converged:
        fit.stop_reason += f"; converged, with {found}"
    elif is_complete:
        cause = "The errors grow from one window to the next: lower the tolerance, or end earlier"
        fit.stop_reason += f"; not converged, with {found}. {cause}"
    else:
        found = f"the time windows reach only {time} = {windows[-1].end:.6g}"
        fit.stop_reason += f"; not converged: {found}. {advice(fit.status)}"
