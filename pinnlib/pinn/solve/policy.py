"""What `solve` does next, decided from the history of its validation errors."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from torch import Tensor

from pinnlib.monitor import Status
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.solve.scaling import Errors
from pinnlib.pinn.solve.settings import SolverSettings


class Action(Enum):
    """The ways in which a run can go on."""

    CONTINUE = auto()
    LOWER_DATA_WEIGHT = auto()
    WIDEN = auto()
    RESTART = auto()


@dataclass(frozen=True)
class History:
    """The errors of the best model after each round, and the changes that were made."""

    errors: Tensor  # (rounds, 3, blocks): one `Errors` for each round
    observed: Tensor  # which blocks are observations
    data_weight: float = 1.0  # a factor on the observations, lowered if they prove noisy
    last_change: int = 0  # the round in which the network or the data weight last changed
    starts: tuple[int, ...] = (0,)  # the rounds in which a new network was started

    @property
    def round(self) -> int:
        """The number of the latest round."""
        return len(self.errors) - 1

    @property
    def latest(self) -> Errors:
        """The errors of the best model so far."""
        return Errors(*self.errors[-1])

    @property
    def worst_residual(self) -> float:
        """The largest relative residual, leaving out the observations."""
        return float(self.latest.relative[~self.observed].max())

    @property
    def worst_typical(self) -> float:
        """The largest typical error, leaving out the observations."""
        return float(self.latest.typical[~self.observed].max())

    @property
    def weights(self) -> Tensor:
        """How much each block's relative error counts."""
        return self.errors.new_ones(len(self.observed)).masked_fill(self.observed, self.data_weight)

    def total(self, errors: Errors, blocks: Tensor | slice = slice(None)) -> Tensor:
        """One number for the errors of these blocks."""
        return (self.weights * errors.typical)[blocks].norm()

    def gain(self, rounds: int, blocks: Tensor | slice = slice(None)) -> float:
        """The factor by which the error fell in so many rounds; infinite if it is too early."""
        if self.round - rounds < self.starts[-1]:
            return math.inf
        earlier = Errors(*self.errors[self.round - rounds])
        return float(self.total(earlier, blocks) / self.total(self.latest, blocks))


def decide(
    history: History,
    settings: SolverSettings,
    *,
    tolerance: float,
    parameters: int,
    can_widen: bool,
    can_restart: bool,
) -> Action | Status:
    """The next action, or the status with which the run ends."""
    if reached_tolerance(history, tolerance, settings):
        return Status.TOLERANCE
    if observations_look_noisy(history, settings):
        return Action.LOWER_DATA_WEIGHT

    # The larger the network, the more expensive the next size, and the longer it is postponed.
    windows = min(max(parameters / settings.patience_parameters, 1), settings.max_patience)
    patience = int(settings.window * windows)
    recent_change = history.round - history.last_change < patience
    if recent_change or history.gain(patience) > settings.widen_below_gain:
        return Action.CONTINUE

    if history.worst_residual < settings.converged_below:
        gain = history.gain(patience + 2 * settings.window)
        still_improving = can_widen and gain > settings.min_gain_converged
    else:
        still_improving = history.gain(4 * settings.window) > settings.min_gain
    if still_improving:
        return Action.WIDEN if can_widen else Action.CONTINUE
    far_from_solution = history.worst_typical > settings.restart_above
    if far_from_solution and can_restart and len(history.starts) <= settings.restarts:
        return Action.RESTART
    return Status.STALLED


def reached_tolerance(history: History, tolerance: float, settings: SolverSettings) -> bool:
    """Whether all terms hold, and the observations are matched or their misfit has settled."""
    settled = history.gain(3, history.observed) < settings.settled_below_gain
    if history.data_weight < 1 and settled:
        return history.worst_residual < tolerance
    return bool(history.latest.relative.max() < tolerance)


def observations_look_noisy(history: History, settings: SolverSettings) -> bool:
    """Whether progress has stopped because fitting the observations violates the equations.

    At first, the equations' errors are then comparable to the misfit. The lower the data weight,
    the more the misfit must exceed them.
    """
    misfit = history.total(history.latest, history.observed)
    others = history.total(history.latest, ~history.observed)
    first, most = settings.noisy_ratio
    return (
        settings.data_weight_divisor > 1
        and history.worst_residual > settings.converged_below / 3
        and bool(misfit / others > min(most, first / history.data_weight))
        and history.round - history.last_change >= 2
        and history.gain(2) < settings.noisy_below_gain
    )


def window_continues(
    residuals: list[float], aim: float, has_time: bool, settings: SolverSettings
) -> bool:
    """Whether to go on training a time window, given its typical residual after each round."""

    def falls_fast(rounds: int) -> bool:
        return len(residuals) <= rounds or residuals[-1 - rounds] > 3 * residuals[-1]

    if min(residuals) > settings.window_error:
        steps = settings.steps_per_round * (len(residuals) - 1)
        return steps < 1.5 * settings.window_steps or falls_fast(5)
    return falls_fast(3) or residuals[-1] > aim and has_time


def length_factor(
    steps: float, accurate: bool, problem: Problem, settings: SolverSettings
) -> float:
    """The factor on the next window's length, if this one took `steps` to `window_error`.

    It is at most 3. It is less if the window missed its aim, or if a rejection would be expensive.
    """
    if steps <= settings.steps_per_round or accurate and len(problem.coordinates) == 1:
        return min(max(settings.window_steps / (steps or 1), 0.5), 3)
    return min(max(settings.window_steps / steps, 0.5), 2 if accurate else 1.5)
