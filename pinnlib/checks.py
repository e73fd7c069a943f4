"""Checks of a user's numbers that both halves of the package need."""

import math
from numbers import Real
from typing import Any

import numpy as np
import torch

from pinnlib.monitor import warn

MEMORY_LIMIT = 8e9  # bytes, for the arrays of one call


def as_array(name: str, values: Any) -> np.ndarray:
    """A copy of a number, list, array or tensor, in float64 unless it is float32.

    Missing and masked values become NaN.
    """
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
    try:
        array = np.asanyarray(values)
        if np.iscomplexobj(array):
            raise TypeError("they are complex, so give their real and imaginary parts separately")
        array = array.astype(np.float32 if array.dtype == np.float32 else float, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name!r} must hold numbers: {error}") from None
    return np.asarray(np.ma.filled(array, np.nan))


def as_numbers(name: str, values: Any) -> np.ndarray:
    """A float64 copy of a number, list, array or tensor; all of it must be finite."""
    return check_finite(name, as_array(name, values).astype(float, copy=False))


def check_finite(name: str, array: np.ndarray) -> np.ndarray:
    """Return the array, if it holds no NaN or infinity."""
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name!r} holds NaN or infinity" + (f" at {index}" if index else ""))
    return array


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_range(name: str, value: Any, low: float, high: float) -> float:
    """The value as a float, if it is a finite number from `low` to `high`."""
    if not isinstance(value, int | float | np.number) or not low <= value <= min(high, 1e308):
        limits = f"from {low:g} to {high:g}" if high < np.inf else f"of at least {low:g}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def check_positive(name: str, value: Any, least: float = 0) -> float:
    """The value as a float, if it is one positive, finite number, and not below `least`."""
    number = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not (isinstance(number, Real) and 0 < float(number) < math.inf):
        raise ValueError(f"{name} must be one positive, finite number, not {value!r}")
    if float(number) < least:
        raise ValueError(f"with {name}={value}, rounding errors dominate: use at least {least}")
    return float(number)


def check_memory(numbers: float, request: str, advice: str) -> None:
    """Refuse a request, before it allocates, if this many float64 numbers exceed the limit."""
    if (needed := 8 * numbers) > MEMORY_LIMIT:
        raise ValueError(
            f"{request} needs about {needed / 1e9:,.0f} GB of memory, and the limit is "
            f"{MEMORY_LIMIT / 1e9:.0f} GB: {advice}"
        )


def warn_outside(name: str, values: np.ndarray, low: float, high: float) -> None:
    """Warn of values that lie more than a tenth of the range beyond it."""
    if (far := values[abs(values - (low + high) / 2) > 0.6 * (high - low)]).size:
        warn(
            f"{name} = {far[0]:g} lies outside ({low:g}, {high:g}), where the network was trained, "
            "so the answer is an extrapolation. Are the units the same?"
        )
