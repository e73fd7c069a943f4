"""The error of a fit that was found window by window. Each window inherits that of the last."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pinnlib.pinn.fit import Fit
from pinnlib.pinn.network import MLP
from pinnlib.pinn.verdict.assess import MAX_AMPLIFICATION
from pinnlib.pinn.verdict.basis import Basis
from pinnlib.pinn.verdict.counting import axes_without_enough_conditions
from pinnlib.pinn.verdict.estimates import Estimates, estimate
from pinnlib.pinn.verdict.linearisation import Linearisation

JOIN = "previous_window"  # the name of a later window's initial condition
ROUNDING = 1e-15
MARGIN = 10  # on an estimate that is known only to its order of magnitude


class Window(NamedTuple):
    """A window's network, and its estimates. Each tensor has one entry, or row, for each field."""

    network: MLP
    start: float
    end: float
    is_free: bool  # whether a field can change with almost no change in any residual
    lacks_conditions: bool
    local_error: float  # relative to the spread, if the initial conditions were exact
    moments: Tensor  # the field's mean and mean square, and the mean square of its error
    unresolved: Tensor  # the part of all errors so far that the basis could not follow
    spread: Tensor  # the largest so far
    basis: Basis
    shift: Tensor  # coefficients of the correction with which the next window starts
    remainder: Tensor  # and of the error that the next window inherits all the same

    def is_within(self, limit: float) -> bool:
        """Whether the window's problem has one solution, and its local error is below a limit."""
        return not self.is_free and not self.lacks_conditions and self.local_error < limit


@torch.no_grad()
def check_window(fit: Fit, time: str, previous: Window | None, least_spread: Tensor) -> Window:
    """Solve the linearised problem twice: as it is, and with the error of the window before.

    The first solution is the local error, which the next window's initial condition leaves out.
    A fraction stays in, as large as the uncertainty of that solution, so that the second solution
    still shows how much the problem amplifies what cannot be corrected.
    """
    assert fit.problem is not None and isinstance(fit.network, MLP)
    linear = Linearisation(fit.problem, fit, least_spread := least_spread.double().cpu())
    local = total = estimate(linear)
    if previous:
        joins = [block for block in linear.blocks if block.term.loss == JOIN]
        wanted = [d for t in dict.fromkeys(b.term for b in joins) for d in t.derivatives.values()]
        for block, (field, row) in zip(joins, wanted, strict=True):
            functions = previous.basis.at(block.sample.columns, [row])[row]
            block.r.sub_(block.weight * (functions @ previous.remainder[field]))
        total = estimate(linear)

    def resolved(found: Estimates) -> Tensor:
        return torch.stack([(f.basis @ found.correction[f.columns]).norm() for f in linear.fields])

    mean = torch.stack([field.values @ field.basis[:, 0] for field in linear.fields])
    size = torch.stack([field.values.norm() for field in linear.fields])
    size = size.where(total.corrected > size / 4, size.maximum(least_spread))  # a field of zero
    spread = size.new_tensor([field.spread for field in linear.fields])
    error = float((local.error / spread).max())
    unresolved = (local.error**2 - resolved(local) ** 2).clamp(min=0).sqrt()
    rounding = max(ROUNDING, torch.finfo(fit.theta().dtype).eps) * size
    uncertainty = MARGIN * error**2 + float(((unresolved + MARGIN * rounding) / spread).max())
    shift = max(0, 1 - uncertainty / max(error, ROUNDING)) * local.correction
    # If the basis is too coarse for a field, it also damps the growth of that field's error.
    rough = [(f.values - f.smooth @ (f.smooth.T @ f.values)).norm() for f in linear.fields]
    is_coarse = bool((torch.stack(rough) > 0.1 * spread).any())
    found = resolved(total) * (MARGIN if is_coarse and previous else 1)
    if previous:
        unresolved, spread = unresolved.hypot(previous.unresolved), spread.maximum(previous.spread)
    moments = torch.stack([mean, size**2, found**2 + unresolved**2], 1)
    is_free = (local.amplification > MAX_AMPLIFICATION[min(len(fit.coordinates), 4)]).any()
    faults = bool(is_free), bool(axes_without_enough_conditions(linear))
    shift, remainder = (c.view(len(size), -1) for c in (shift, total.correction - shift))
    estimates = *faults, error, moments, unresolved, spread, linear.basis, shift, remainder
    start, end = fit.ranges[time]
    return Window(fit.network, start, end, *estimates)


def accumulated_errors(windows: Sequence[Window]) -> tuple[float, float]:
    """The largest L2 error of any field: relative to its size, and to three times its spread."""
    lengths = torch.tensor([window.end - window.start for window in windows]).double()
    moments = torch.stack([window.moments for window in windows], 2)
    mean, square, error = (moments @ lengths / lengths.sum()).T
    variance = (square - mean**2).maximum(1e-6 * square)
    ratios = torch.stack([error / square, error / (9 * variance)]).sqrt().nan_to_num(1)
    return tuple(ratios.amax(1).clamp(max=1).tolist())
