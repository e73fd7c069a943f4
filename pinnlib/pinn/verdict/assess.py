"""The verdict on a fit: from the estimates of the linearised problem to a list of faults."""

import math

import torch
from torch import Tensor

from pinnlib.monitor import ConvergenceWarning, Status, warn
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.problem import Positive, Problem
from pinnlib.pinn.verdict.counting import axes_without_enough_conditions
from pinnlib.pinn.verdict.estimates import Estimates, estimate
from pinnlib.pinn.verdict.faults import Fault
from pinnlib.pinn.verdict.linearisation import LinearBlock, Linearisation
from pinnlib.pinn.verdict.observations import misfit
from pinnlib.pinn.verdict.probing import can_interpolate

MAX_ERROR = 3e-3  # for the estimate: this leaves a factor of three below an error of 1 %
MAX_RESIDUAL = 3e-2  # above this relative residual, the linearisation cannot be trusted
# By dimension. In more dimensions the basis is coarser, so it holds a second solution less exactly.
MAX_AMPLIFICATION = {1: 1e7, 2: 1e5, 3: 1e4, 4: 1e3}
Faults = dict[Fault, str]  # each with its explanation


@torch.no_grad()
def give_verdict(
    fit: Fit, spread: Tensor, tolerance: float = 0, advice: str = "", quiet: bool = False
) -> None:
    """Store the verdict in the fit, and warn if it is not converged.

    `spread` is a first guess of each field's variation, which is the scale for a field of zero.
    `advice` says how to make an inaccurate fit more accurate.
    """
    assert fit.problem is not None
    if fit.status is Status.NOT_FINITE:  # the run has warned of this already
        fit.stop_reason += "; not converged"
        return
    faults = find_faults(fit.problem, fit, spread.double().cpu(), max(MAX_ERROR, tolerance))
    fit.faults, fit.converged = tuple(faults), not faults
    if fit.converged:
        fit.stop_reason += f"; converged, with an estimated error of {_shown(fit.error_estimate)}"
        for term in fit.problem.terms:
            if term.is_on_given_points and not can_interpolate(fit.problem, term):
                fit.stop_reason += f"; {term.label} was checked only at its given points"
        return
    fit.stop_reason += f"; not converged: {'; '.join(faults.values())}"
    if advice and Fault.INACCURATE in faults:
        fit.stop_reason += f". {advice}"
        if fit.status is not Status.STALLED and fit.error_estimate > 0.3:
            fit.stop_reason += ". If that does not help, check the conditions or shorten the domain"
    if not quiet:
        warn(fit.stop_reason, ConvergenceWarning)


def find_faults(problem: Problem, fit: Fit, guess: Tensor, limit: float) -> Faults:
    """All faults of the fit, which also gets its error estimate and its standard errors."""
    linear, count = Linearisation(problem, fit, 0 * guess), len(problem.fields)
    if bad := [b.term.label for b in linear.blocks if not (b.A.sum() + b.r.sum()).isfinite()]:
        return {Fault.INACCURATE: f"{bad[0]} is NaN or infinite at some points"}
    size = torch.stack([field.values.norm() for field in linear.fields])
    zero_solves = linear.zero_is_a_solution(fit)
    if zero_solves and (size < 1e-2 * guess).all():
        fit.error_estimate = 1.0
        return {
            Fault.TRIVIAL: "the solution is trivial, that is, zero everywhere: add a condition "
            "that excludes zero, such as the value at one point"
        }

    # A field that is zero cannot be its own scale. One that is only small must be.
    found = estimate(linear)
    is_zero = (size < 1e-3 * guess) & (found.corrected < size / 4 + 1e-9 * guess)
    # Too few points can hide a residual between them, so a free direction is checked on more.
    if is_zero.any() or found.amplification.isinf().any():
        found = estimate(linear := Linearisation(problem, fit, is_zero * guess, density=4))
    size = size.where(~is_zero, guess)
    spread = size.new_tensor([field.spread for field in linear.fields])
    error, noise = found.error[:count], found.deviation[:count]
    fit.error_estimate = min(1.0, float((error.hypot(noise) / size).max()))

    worst = max((b for b in linear.blocks if not b.term.observed), key=_relative_residual)
    holds = _relative_residual(worst) < max(limit, MAX_RESIDUAL)
    faults = _missed_sources(linear) | _misfits(linear, fit)
    faults |= _ambiguities(linear, fit, found, zero_solves, holds)
    if faults:
        return faults
    # A small variation on a large offset, as of a temperature in kelvin, must be resolved too.
    if not holds or (error > (limit * size.minimum(3 * spread)).maximum(3 * noise)).any():
        name = worst.term.label.replace("the residual", "the equation")
        return {
            Fault.INACCURATE: f"the estimated relative error is {_shown(fit.error_estimate)}, and "
            f"the largest relative residual is {_shown(_relative_residual(worst))}, in {name}"
        }
    if fit.error_estimate > limit and linear.penalties:
        sought = {fit.fields[f] for b in linear.penalties for f, _ in b.term.derivatives.values()}
        return {
            Fault.NOISE if fit.error_estimate < 0.5 else Fault.UNDETERMINED: "the observations "
            f"limit the accuracy of {' and '.join(sorted(sought))}: assuming smoothness, the "
            f"estimated relative error is {_shown(fit.error_estimate)}"
        }
    if fit.error_estimate > limit:
        fault = Fault.NOISE if noise.any() else Fault.INACCURATE
        return {
            fault: f"{fault.value}: the estimated relative error is {_shown(fit.error_estimate)}"
        }
    return {}


def _ambiguities(
    linear: Linearisation, fit: Fit, found: Estimates, zero_solves: bool, holds: bool
) -> Faults:
    """Fields and unknowns that could have other values. The fit gets its standard errors."""
    problem, count, faults = linear.problem, len(fit.fields), {}
    free = found.amplification > MAX_AMPLIFICATION[min(len(problem.coordinates), 4)]
    deviations, undetermined = found.deviation.where(~free, math.inf)[count:].tolist(), []
    for (name, value), error, scale in zip(
        fit.unknowns.items(), deviations, linear.unknown_scale, strict=True
    ):
        factor = value if isinstance(problem.unknowns[name], Positive) else 1
        fit.standard_errors[name] = factor * error
        if error == math.inf or factor * error > abs(value) / 2 and error > 1e-2 * scale:
            undetermined.append(name)
    if not holds:  # far from a solution, the linearised problem says little about the real one
        return {}
    if undetermined:
        names = " or ".join(undetermined)
        faults[Fault.UNDETERMINED] = f"the equations and observations do not determine {names}"
    if fields := [name for i, name in enumerate(fit.fields) if free[i] or zero_solves]:
        fit.error_estimate = 1.0
        faults[Fault.NOT_UNIQUE] = (
            f"the solution for {' and '.join(fields)} is not unique, or is extremely sensitive to "
            "small residuals: a condition may be missing, or be given at too few points"
        )
    elif axes := axes_without_enough_conditions(linear):
        fit.error_estimate = 1.0
        faults[Fault.NOT_UNIQUE] = (
            f"the solution is not unique: a condition is missing at a fixed value of {axes[0]}"
        )
    return faults


def _misfits(linear: Linearisation, fit: Fit) -> Faults:
    for block in linear.blocks:
        if block.term.observed and (size := misfit(block, linear.problem)):
            fit.error_estimate = max(fit.error_estimate, min(1.0, size))
            return {
                Fault.MISFIT: f"{block.term.label} is not fitted: noise does not explain the "
                f"relative misfit of {_shown(size)}, so check the equation and the units, try "
                "other first guesses, or take more steps"
            }
    return {}


def _missed_sources(linear: Linearisation) -> Faults:
    """A narrow feature at which the residual is larger than all other summands of its term."""
    for block in (b for b in linear.blocks if b.sample.narrow):
        columns, weights, narrow = block.sample
        if (block.r / torch.tensor(weights).sqrt())[-narrow:].abs().mean() > 3:
            place = ", ".join(f"{n} = {columns[n][-1]:.4g}" for n in linear.problem.coordinates)
            return {
                Fault.MISSED_SOURCE: f"{block.term.label} has a narrow source near {place}, which "
                "the fit has missed: add the same term on a small part of the domain around it"
            }
    return {}


def _relative_residual(block: LinearBlock) -> float:
    """The mean absolute residual, relative to the magnitude of the term's summands."""
    return float(block.r.abs() @ torch.tensor(block.sample.weights).sqrt())


def _shown(number: float) -> str:
    return f"{number:.0e}" if number < 0.01 else f"{number:.2g}"
