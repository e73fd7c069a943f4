"""The relative L2 error, by which both PINNs and operators are measured."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def relative_error(
    predicted: Tensor | ArrayLike, exact: Tensor | ArrayLike, floor: float = 1e-30
) -> Tensor:
    """``|predicted - exact| / |exact|`` over the points, averaged over samples and components.

    The arrays are ``(N, M)`` or ``(N, M, C)``, or ``(M,)`` for one function. If the root mean
    square of a sample is below ``floor``, its error is relative to ``floor`` instead.

    >>> from pinnlib.operators import relative_error
    >>> relative_error([3.0, 3.0], [3.0, 4.0])
    tensor(0.2000)
    """
    y_hat, y = (torch.atleast_2d(torch.as_tensor(values)) for values in (predicted, exact))
    size = y.norm(dim=1).clamp(min=floor * math.sqrt(y.shape[1]))
    return ((y_hat - y).norm(dim=1) / size).mean()


def error_of_known(predicted: Tensor, exact: Tensor, floor: float = 1e-30) -> Tensor:
    """As `relative_error`, but without the points at which `exact` is NaN."""
    if not exact.sum().isnan():
        return relative_error(predicted, exact, floor)
    known = ~exact.isnan()
    counts = known.sum(1)
    size = exact.nan_to_num().norm(dim=1).maximum(floor * counts.clamp(min=1).sqrt())
    errors = (predicted - exact).where(known, 0).norm(dim=1) / size
    return errors.sum() / counts.count_nonzero().clamp(min=1)
