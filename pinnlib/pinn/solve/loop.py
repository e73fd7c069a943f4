"""`solve`: rounds of Levenberg-Marquardt steps, with automatic scaling, sampling and growth."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from pinnlib.checks import check_positive
from pinnlib.monitor import Callback, Status, record, recoverable, report_not_finite
from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import Network
from pinnlib.pinn.problem.penalty import PENALTY
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.solve import growth, levenberg_marquardt
from pinnlib.pinn.solve.limits import Budget, step_work
from pinnlib.pinn.solve.policy import Action, decide
from pinnlib.pinn.solve.report import advice, ended, snapshot
from pinnlib.pinn.solve.sampling import resample
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.settings import SolverSettings
from pinnlib.pinn.solve.setup import begin
from pinnlib.pinn.solve.state import Objective, Run, State
from pinnlib.pinn.solve.weighting import parameter_scales, residual_weights
from pinnlib.pinn.solve.widening import can_widen, widen
from pinnlib.pinn.verdict.assess import give_verdict
from pinnlib.progress import progress


def solve(
    problem: Problem,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    tolerance: float = 1e-8,
    points: Counts = None,
    network: Network | None = None,
    seed: int | None = None,
    dtype: torch.dtype = torch.float64,
    device: str | torch.device = "cpu",
    callback: Callback | None = None,
    start: Fit | None = None,
    settings: SolverSettings | None = None,
) -> Fit:
    """Solve a problem by the Levenberg-Marquardt method, with nothing to tune and in any units.

    A term's *relative residual* is its root mean square on validation points, divided by the
    magnitude of its summands. The run stops when all are below `tolerance`, when progress stalls,
    or after `steps` steps or `seconds` seconds. With neither limit, it stops at the latest after
    a fixed amount of work, which takes about two minutes on two cores. It returns its best iterate,
    and ``fit.status`` says why it stopped.

    The run ends with a verdict (see `Fit`), and warns if it is not converged. A `tolerance` above
    0.003 becomes the verdict's limit too. Noisy observations are fitted as well as the equations
    allow.

    - `network`: hidden widths, or a torch module as for `train`. Without one, a small network
      is widened whenever progress slows, and replaced, twice at most, if it stalls far from a
      solution. A step's cost grows as the cube of the number of parameters.
    - `points`: the number of collocation points, or a number for each loss by name.
    - `callback(fit)`: called at each fourth step, with the best fit so far. It may save the fit,
      return a dictionary to add to the history, or return ``Status.STOPPED`` to end the run.
    - `start`: a fit from `train` to refine, a fit of a similar problem, or a run to resume. After
      an interrupt, `recover` gives the fit so far.
    - `settings`: the method's constants, as `SolverSettings`.

    >>> import pinnlib as pl
    >>> line = pl.Box(t=(0, 1))
    >>> decay = pl.Problem(
    ...     pl.Term(line, lambda u, u_t: u_t + u), {"ic": pl.Term(line.at(t=0), lambda u: u - 1)}
    ... )
    >>> fit = pl.solve(decay, tolerance=1e-6)
    >>> fit.converged, round(float(fit.predict(t=1)["u"]), 5)
    (True, 0.36788)
    """
    check_positive("tolerance", tolerance)
    run, state, fit = begin(problem, network, start, points, seed, settings, dtype, device)
    budget, cause = Budget(steps, seconds, run.settings.max_work), ""
    with recoverable(lambda: ended(fit, Status.INTERRUPTED)):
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
        fit = ended(fit, status)
        if cause:
            fit.stop_reason = report_not_finite(fit, cause, state.step, state.step)
        give_verdict(fit, run.scaler.spread, tolerance, advice(status))
    return fit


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
