"""The limits on a run of `solve`: its steps, time, work and its memory."""

import math
import time

import numpy as np
from torch import Tensor, nn

from pinnlib.checks import check_count, check_positive
from pinnlib.monitor import Status
from pinnlib.pinn.engine.derivatives import supports_taylor_mode
from pinnlib.pinn.solve.sampling import point_counts
from pinnlib.pinn.solve.state import Run


class Budget:
    """What one call of `solve` may still spend. With no other limit, its work is limited."""

    def __init__(self, steps: int | None, seconds: float | None, work: float) -> None:
        if steps is not None:
            check_count("steps", steps, least=0)
        if seconds not in (None, math.inf):
            check_positive("seconds", seconds)
        self.steps = math.inf if steps is None else steps
        self.deadline = math.inf if seconds is None else time.monotonic() + seconds
        self.work = work if steps is None and seconds is None else math.inf

    def spend(self, work: float) -> None:
        """Count one step."""
        self.steps, self.work = self.steps - 1, self.work - work

    @property
    def left(self) -> np.ndarray:
        """The steps, the work and the seconds that remain."""
        return np.array([self.steps, self.work, self.deadline - time.monotonic()])

    @property
    def status(self) -> Status:
        """The limit that has been reached, if any."""
        if self.steps <= 0:
            return Status.STEP_LIMIT
        if self.work <= 0:
            return Status.WORK_LIMIT
        return Status.TIME_LIMIT if time.monotonic() > self.deadline else Status.RUNNING


def step_work(run: Run, network: nn.Module, J: Tensor, evaluations: int) -> float:
    """A count of a step's operations, in units that take about a second on one core of a laptop.

    Unlike a clock, it gives the same number on any machine, so a run that it ends is repeatable.
    """
    evaluation = 6e-4 + 4e-10 * len(run.scaler.rows) * J.numel()
    evaluation *= 1 if supports_taylor_mode(network) else 5
    # The Jacobian, the validation and the sampling cost about as much as eight evaluations.
    return (evaluations + 8) * evaluation + 3.2e-11 * J.numel() * min(J.shape)


def jacobian_bytes(run: Run, parameters: int, itemsize: int) -> int:
    """The memory that a step needs: for the Jacobian, its Gram matrix, and copies of both."""
    counts = point_counts(run, parameters)
    rows = sum(counts[run.problem.terms.index(term)] for term in run.scaler.terms)
    return 3 * itemsize * (rows * parameters + min(rows, parameters) ** 2)


def check_memory(run: Run, theta: Tensor) -> None:
    """Refuse a Jacobian that would not fit in memory."""
    needed, limit = jacobian_bytes(run, len(theta), theta.itemsize), run.settings.max_memory
    if needed > limit:
        raise ValueError(
            f"the Jacobian for {len(theta):,} parameters needs {needed / 2**30:,.1f} GiB of "
            f"memory, and the limit is {limit / 2**30:g} GiB: use a smaller network "
            "or fewer points (see points=), or use train"
        )
