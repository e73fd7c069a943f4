"""What the linearised problem says of a fit: its error, its uniqueness, and the effect of noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pinnlib.pinn.verdict.linearisation import Linearisation
from pinnlib.pinn.verdict.observations import noise_level

DATA_WEIGHT = 0.03  # small, so that a correction satisfies the equations before the observations


class Estimates(NamedTuple):
    """Each tensor has an entry for each field, and then one for each unknown."""

    amplification: Tensor  # the largest relative change that a unit relative residual allows
    error: Tensor  # the root mean square of the correction that would remove the residuals
    deviation: Tensor  # the standard deviation that the noise of the observations causes
    corrected: Tensor  # for fields only: the root mean square of the field plus its correction
    correction: Tensor  # the vector c itself


def estimate(linear: Linearisation) -> Estimates:
    """Solve ``A c = -r`` by least squares, and measure c and its sensitivity to r."""
    equations = [block for block in linear.blocks if not block.term.observed]
    observed = [block for block in linear.blocks if block.term.observed]
    rows = [torch.column_stack([block.A, block.r]) for block in equations]
    factor = _triangular(torch.cat(rows + linear.constraints))
    if linear.problem.unknowns:
        _drop_unresolved_sensitivities(linear, factor)
    data = [torch.column_stack([block.A, block.r]) for block in observed]

    def sizes(changes: Tensor) -> Tensor:
        """How much these columns of coefficients change each field and unknown, in total."""
        of_fields = [(field.basis @ changes[field.columns]).norm() for field in linear.fields]
        return torch.cat([torch.stack(of_fields), changes[linear.unknowns].norm(dim=1)])

    prior = [torch.column_stack([block.A, block.r]) for block in linear.penalties]
    S, correction = _least_squares(torch.cat([factor, *data, *(DATA_WEIGHT * p for p in prior)]))
    scales = torch.cat([S.new_tensor([f.spread for f in linear.fields]), linear.unknown_scale])
    amplification = (sizes(S) / scales).where(scales.isfinite(), math.inf)
    amplification[_only_the_basis_resists(linear, S)] = math.inf

    # Each column of a gain is the correction for noise of one standard deviation at one sensor.
    gains = [S[:, :0]]
    # With a smoothness penalty as the prior, the gain is a root of the posterior covariance.
    noise = max((b.weight.mean() * noise_level(b, len(b.r) / 10) for b in observed), default=0)
    if observed:
        rows = [*data, *(noise * p for p in prior)]
        S, correction = _least_squares(torch.cat([factor, DATA_WEIGHT * torch.cat(rows)]))
    gains += [S * DATA_WEIGHT * noise] if prior else []
    for block in [] if prior else observed:
        gain = S @ (S.T @ block.A.T) * DATA_WEIGHT**2
        gains.append(gain * block.weight * noise_level(block, float((block.A * gain.T).sum())))

    # What the basis cannot remove from the residuals is oscillatory, and causes a smaller error.
    rest = max(float((b.damping * (b.r + b.A @ correction)).norm()) for b in equations)
    rest *= linear.basis.resonance
    error = sizes(correction[:, None])
    error[: len(linear.fields)].hypot_(rest * scales[: len(linear.fields)])
    corrected = [(f.values + f.basis @ correction[f.columns]).norm() for f in linear.fields]
    deviation = sizes(torch.cat(gains, 1))
    return Estimates(amplification, error, deviation, torch.stack(corrected), correction)


def _drop_unresolved_sensitivities(linear: Linearisation, factor: Tensor) -> None:
    """Remove from A, and from its triangular factor, what would wrongly determine an unknown.

    When an unknown changes, the fields follow it so that the equations still hold. If the basis is
    too coarse for that change, an oscillatory residual remains, which says nothing about the
    unknown. A smooth residual does: it comes from a condition more than the fields need.
    """
    n = linear.unknowns.start
    for j in range(n, linear.size):
        change = _least_squares(factor[:, [*range(n), j]])[1]
        left = [(block, block.A[:, :n] @ change + block.A[:, j]) for block in linear.blocks]
        equations = [(block, r) for block, r in left if not block.term.observed]
        if _smooth_fraction([(block.smooth, r) for block, r in equations]) > 0.9:
            continue
        factor[:, j] = -factor[:, :n] @ change
        inexact = max((block.damping * r).norm() for block, r in equations)
        for block, r in left:  # nor does a change at the sensors that is within the basis's error
            if not block.term.observed or r.norm() < inexact / 3:
                block.A[:, j] -= r


def _only_the_basis_resists(linear: Linearisation, S: Tensor) -> Tensor:
    """For each field and unknown: whether it could change freely if the basis were complete.

    A second solution may have a kink, which no polynomial has. The change that costs the least
    residual is then smooth, but leaves an oscillatory residual, and none in the conditions.
    """
    directions = []
    for field in linear.fields:
        M = field.basis @ S[field.columns]
        v = M.sum(0)
        for _ in range(10):  # power iteration for the most amplified residual
            v = M.T @ (M @ (v / v.norm()))
        directions.append(v)
    changes = S @ torch.column_stack([*directions, S[linear.unknowns].T])
    hard = [(None, rows[:, :-1] @ changes) for rows in linear.constraints]
    of_residuals = _smooth_fraction([*hard, *((b.smooth, b.A @ changes) for b in linear.blocks)])
    pairs = [(f.smooth, f.basis @ changes[f.columns] / f.spread) for f in linear.fields]
    return (_smooth_fraction(pairs) > 0.7) & (of_residuals < 0.2)


def _smooth_fraction(pairs: Sequence[tuple[Tensor | None, Tensor]]) -> Tensor:
    """For each column: the fraction of its norm that lies in the given orthonormal bases."""
    smooth = [values if basis is None else basis.T @ values for basis, values in pairs]
    return torch.cat(smooth).norm(dim=0) / torch.cat([values for _, values in pairs]).norm(dim=0)


def _triangular(matrix: Tensor) -> Tensor:
    """The R of a QR factorisation, which holds the same least-squares problem in fewer rows."""
    return torch.linalg.qr(matrix, mode="r").R


def _least_squares(system: Tensor) -> tuple[Tensor, Tensor]:
    """For ``[A, r]``: an S with ``S S' = (A'A)^-1``, and the c that minimises ``|r + A c|``."""
    norms = system[:, :-1].norm(dim=0)
    ridge = torch.diag(1e-12 * norms.where(norms > 0, 1e-30))  # for directions with no effect
    R = _triangular(torch.cat([system, torch.column_stack([ridge, 0 * norms])]))[: len(norms)]
    S = torch.linalg.solve_triangular(R[:, :-1], torch.eye(len(norms)).to(R), upper=True)
    return S, -S @ R[:, -1]
