"""Checks of what an operator or a kernel is given: errors and warnings that name the cause."""

import math
from functools import reduce
from operator import length_hint
from typing import Any

import torch
from torch import Tensor

from pinnlib.checks import check_count, check_memory, warn_outside
from pinnlib.monitor import warn
from pinnlib.operators.data import OperatorData, as_points
from pinnlib.operators.inputs import as_inputs, as_tensor, named
from pinnlib.operators.sensors import measure


def check_data(name: str, data: Any, model: Any = None) -> None:
    """Refuse anything but ``OperatorData``, or outputs with other components than the model's."""
    if not isinstance(data, OperatorData):
        raise ValueError(
            f"{name} is a {type(data).__name__}: wrap it as OperatorData(inputs, points, outputs)"
        )
    if model is not None and data.outputs.shape[2:] != model.components:
        expected = (*data.outputs.shape[:2], *model.components)
        raise ValueError(
            f"outputs have shape {tuple(data.outputs.shape)}, but this model gives {expected}"
        )


def as_model_points(points: Any, dimension: int, samples: int | None = None) -> Tensor:
    """The points as a tensor, if each has the right number of coordinates."""
    points = as_points(points)
    if points.shape[-1:] != (dimension,) or points.shape[:-2] not in (
        (),
        (samples or len(points),),
    ):
        raise ValueError(
            f"points have shape {tuple(points.shape)}, but this model takes (M, {dimension}), one "
            f"row for each point, or (N, M, {dimension}) if each of the N inputs has its own"
        )
    return points


def check_network(width: int, basis: int, components: int) -> None:
    """Refuse sizes for which the parameters, with Adam's state and checkpoints, would not fit."""
    check_count("width", width)
    check_count("basis", basis)
    numbers = 5 * int(width) * (int(width) + (1 + components) * int(basis))
    check_memory(numbers, f"a network of width {width:,} and basis {basis:,}", "reduce them")


def check_prediction(model: Any, inputs: Any, points: Any) -> None:
    """Refuse a prediction whose outputs and basis functions would not fit in memory."""
    N, M = max(map(length_hint, named(inputs).values()), default=0), length_hint(points)
    numbers = 2 * M * (math.prod(model.components) * (N + model.basis) + model.width)
    check_memory(numbers, f"predicting {N:,} outputs at {M:,} points", "predict them in parts")


def check_device(*devices: Any) -> None:
    """Refuse a device that has no float64, in which units and kernels are computed."""
    if any(str(device).startswith("mps") for device in devices):
        raise ValueError(
            "the device 'mps' has no float64, which operators and kernels need: use device='cpu' "
            "and tensors on the CPU"
        )


def check_physics_loss(loss: Any) -> Tensor:
    """Return what a user's ``physics`` returned, if it can serve as a loss."""
    if not isinstance(loss, Tensor) or loss.ndim or not loss.requires_grad:
        raise ValueError(
            "physics must return one number, such as a mean square, computed from the outputs "
            "by torch alone, so that it has a gradient"
        )
    if -math.inf < loss.item() < 0:
        raise ValueError(
            f"physics returned {loss.item():g}, but must never be negative, because balancers "
            "divide by it: use the norm of a residual, not an energy"
        )
    return loss


def warn_of_extrapolation(model: Any, inputs: Any, points: Any) -> None:
    """Warn if the sensors, the size of the inputs or the points are unlike those of training."""
    for name, values in named(as_inputs(inputs)).items():
        _warn_of_other_sensors(model, name, tuple(values.shape))
    size, distance = measure(model, model.on_grid(inputs))
    smallest, farthest = model.input_limits
    too_small = (size.amax(0) > 0) & (size.amax(0) < smallest)
    if (unusual := too_small | (distance > farthest).any(0)).any():
        how = "are much smaller than" if too_small.any() else "lie far outside the range of"
        names = [n for n, u in zip(model.layout.shapes, unusual, strict=False) if u and model.named]
        warn(
            f"some inputs {f'{names} ' if names else ''}{how} the training inputs, so the "
            "prediction is an extrapolation. Are the units the same?"
        )
    centre, radius = model.point_shift.tolist(), model.point_scale.abs().tolist()
    for i, column in enumerate(as_points(points).flatten(0, -2).numpy().T):
        warn_outside(f"coordinate {i}", column, centre[i] - radius[i], centre[i] + radius[i])


def _warn_of_other_sensors(model: Any, name: str, shape: tuple[int, ...]) -> None:
    sensors = model.layout.shapes[name]
    if shape[1:] in (sensors, model.grid):
        return
    # A short row is more likely a list of parameters than a function. A grid that is only a
    # little smaller or larger is more likely a mistake than another resolution.
    doubtful = any(
        new != old and (min(new, old) < 8 or 0.75 <= new / old <= 1.25)
        for new, old in zip(shape[1:], sensors, strict=True)
    )
    if sensors in (shape[:-1], shape[:0:-1]):
        warn(f"{name} has shape {shape}, and one input has {sensors}: is it transposed?")
    elif doubtful or (model.input_shift.ndim and not model.named):
        warn(
            f"{name} has {shape[1:]} sensors, and the model was trained on {sensors}. They are "
            "interpolated as an even grid over the same domain, which is wrong if a sensor is "
            "missing or extra"
        )


def choose_error(relative_to: str | None, errors: dict[str, float], data: OperatorData) -> str:
    """Which of the errors to return. Warn if the default one is small only through an offset."""
    if relative_to not in (None, *errors):
        raise ValueError(f"relative_to must be one of {list(errors)}, not {relative_to!r}")
    mean = data.outputs.double().nanmean((0, 1))
    spread = (data.outputs - mean).square().nanmean((0, 1)).sqrt()
    if relative_to is None and ((spread > 0) & (mean.abs() > 10 * spread)).any():
        warn(
            f"the outputs are mostly a constant offset: the error is {errors['outputs']:.2%} of "
            f"the outputs, but {errors['variation']:.2%} of their variation. Choose one with "
            "relative_to='outputs' or relative_to='variation'"
        )
    return relative_to or "outputs"


def as_rows(matrices: int, **samples: Any) -> tuple[list[Tensor], torch.dtype]:
    """Samples of one kind of point as float64 matrices, and the dtype for a result of them.

    The caller needs memory for that number of Gram ``matrices``.
    """
    N = max(map(length_hint, samples.values()))
    check_memory(matrices * N**2, f"a sample of {N:,} points", "use a random subset")
    device = next((s.device for s in samples.values() if isinstance(s, Tensor)), "cpu")
    check_device(device)
    tensors = {}
    for name, sample in samples.items():
        usable = isinstance(sample, Tensor) and not sample.is_complex() and sample.sum().isfinite()
        tensor = tensors[name] = torch.as_tensor(sample) if usable else as_tensor(sample, name)
        if tensor.ndim == 0 or tensor.numel() == 0:
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}: give at least one point")
    if len({tensor[0].squeeze().shape for tensor in tensors.values()}) > 1:
        shapes = " and ".join(f"{n} has shape {tuple(t.shape)}" for n, t in tensors.items())
        raise ValueError(f"{shapes}: they may differ only in the first axis, which counts points")
    dtypes = [tensor.dtype for tensor in tensors.values() if tensor.is_floating_point()]
    rows = [t.to(device, torch.float64).reshape(len(t), -1) for t in tensors.values()]
    return rows, reduce(torch.promote_types, dtypes or [torch.float64])


def as_pairs(x_p: Any, y_p: Any, x_q: Any, y_q: Any) -> tuple[list[Tensor], torch.dtype]:
    """Two samples of input-output pairs as four matrices on one device, as in `as_rows`."""
    xs, x_dtype = as_rows(16, x_p=x_p, x_q=x_q)
    ys, y_dtype = as_rows(16, y_p=y_p, y_q=y_q)
    for name, x, y in zip("pq", xs, ys, strict=True):
        if len(x) != len(y):
            raise ValueError(
                f"x_{name} has {len(x)} points and y_{name} has {len(y)}: give one output for each "
                "input, with the points along the first axis"
            )
    device = next((s.device for s in (x_p, y_p, x_q, y_q) if isinstance(s, Tensor)), "cpu")
    rows = [matrix.to(device) for matrix in (xs[0], ys[0], xs[1], ys[1])]
    return rows, torch.promote_types(x_dtype, y_dtype)
