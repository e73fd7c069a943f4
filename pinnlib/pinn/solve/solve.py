"""`solve`: one network for the whole domain or, if that fails, one for each window of time."""

import copy
from typing import Any

import torch

from pinnlib.checks import check_positive
from pinnlib.monitor import (
    Callback,
    ConvergenceWarning,
    Status,
    recoverable,
    report_not_finite,
    warn,
)
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import Network
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.solve.limits import Budget
from pinnlib.pinn.solve.loop import iterate
from pinnlib.pinn.solve.marching import March
from pinnlib.pinn.solve.report import advice, ended, give_marching_verdict
from pinnlib.pinn.solve.settings import SolverSettings
from pinnlib.pinn.solve.setup import begin
from pinnlib.pinn.solve.state import Run, State
from pinnlib.pinn.solve.windows import switching_times, time_coordinate
from pinnlib.pinn.verdict.assess import MAX_ERROR, give_verdict
from pinnlib.pinn.verdict.faults import Fault

ENDED_BY_ITSELF = (Status.TOLERANCE, Status.STALLED, Status.NOT_FINITE)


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

    The network gets further inputs where the problem needs them: Fourier features if the terms
    oscillate (``fit.network.frequencies``), and the singular functions at the corners of an
    elliptic problem in a plane (``fit.network.corners``). An `UnknownField` is smoothed.

    An initial-value problem that one network fails to solve is solved by *time marching*: in
    windows of adaptive length, each with its own network. The result is one fit, whose
    ``network.joins`` are the times between the windows, and whose error estimate includes the
    errors that each window inherits. This needs a problem with no unknowns or observations, on
    boxes or shapes, and no `network`.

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
    resumed = start if isinstance(start, Fit) and "march" in start.state else None
    names = isinstance(problem, Problem) and (problem.coordinates, problem.fields)
    if resumed and network is None and names == (resumed.coordinates, resumed.fields):
        start, saved = None, resumed.state["march"]
        seed, points = saved["seed"] if seed is None else seed, points or saved["points"]
        settings = settings or SolverSettings(**saved["settings"])
    run, state, latest = begin(problem, network, start, points, seed, settings, dtype, device)
    budget, stopped = Budget(steps, seconds, run.settings.max_work), False
    time = time_coordinate(problem) if run.automatic_network and run.settings.trial_steps else None

    def report(fit: Fit) -> Any:
        nonlocal latest, stopped
        latest = fit
        answer = callback(fit) if callback else None
        stopped = answer is Status.STOPPED
        return answer

    def trial(fit: Fit) -> Any:
        answer = report(fit)
        if time and not stopped and budget.status is Status.RUNNING:
            return Status.STOPPED if fails_trial(fit, run, time, tolerance) else answer
        return answer

    def judged(fit: Fit) -> Fit:
        if fit.status is not Status.NOT_FINITE:
            give_verdict(fit, run.scaler.spread, tolerance, advice(fit.status), quiet=True)
        return fit

    def whole(run: Run, state: State, fit: Fit) -> Fit:
        return judged(iterate(run, state, fit, budget, tolerance, report))

    def marched(time: str, first: Fit) -> Fit | None:
        """The fit by time marching, unless not even its first window can be solved."""
        march = March(run, first, time, budget, tolerance, report)
        if resumed:
            march.resume(resumed)
        fit = march.solve()
        if not march.windows:
            return None if fit.status is Status.STALLED else judged(fit)
        give_marching_verdict(fit, march.windows, time, max(MAX_ERROR, tolerance))
        if fit.converged or resumed:
            return fit
        first = judged(ended(first, fit.status))
        is_better = first.error_estimate < min(fit.error_estimate, run.settings.march_above)
        return first if is_better else fit

    with recoverable(lambda: ended(latest, Status.INTERRUPTED)):
        if resumed and time:
            fit, latest = latest, resumed
            fit = marched(time, fit) or whole(run, state, fit)
        else:
            fit = iterate(run, state, latest, budget, tolerance, trial)
            if time and fit.status is Status.STOPPED and not stopped:
                again = problem, None, fit, None, None, None, dtype, device
                fit = marched(time, fit) or whole(*begin(*again))
            elif not judged(fit).converged and time and fit.status in ENDED_BY_ITSELF:
                fit = Fault.TRIVIAL not in fit.faults and marched(time, fit) or fit
        if fit.status is Status.NOT_FINITE:
            step = int(fit.records[-1]["step"])
            fit.stop_reason = report_not_finite(fit, fit.stop_reason, step, step)
            fit.stop_reason += "; not converged"
        elif not fit.converged:
            warn(fit.stop_reason, ConvergenceWarning)
    return fit


def fails_trial(fit: Fit, run: Run, time: str, tolerance: float) -> bool:
    """Whether to give up on one network. This is asked after one, two and four `trial_steps`."""
    trials, fit = fit.records[-1]["step"] / run.settings.trial_steps, copy.copy(fit)
    if trials not in (1, 2, 4):
        return False
    if trials == 2 and len(fit.coordinates) == 1:  # such windows are cheaper than a slow run
        return True
    give_verdict(fit, run.scaler.spread, tolerance, quiet=True)
    if fit.converged or Fault.TRIVIAL in fit.faults:
        return False
    is_far = fit.error_estimate > run.settings.march_above / trials**2
    has_switches = len(switching_times(run.problem, time)) > 2
    return is_far or has_switches or Fault.MISSED_SOURCE in fit.faults
