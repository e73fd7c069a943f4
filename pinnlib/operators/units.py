"""The shifts and scales between the data's own units and the numbers that a network sees."""

import math

import torch
from torch import Tensor

from pinnlib.operators.data import OperatorData, boundary_factor
from pinnlib.operators.local import LocalDeepONet
from pinnlib.operators.model import Operator
from pinnlib.operators.networks import Network, build
from pinnlib.operators.sensors import centred, find_groups, group_rms, groups_of, measure

ENOUGH = 10  # values, from which to estimate how much a sensor varies


def new_model(
    data: OperatorData, network: Network, width: int | None, basis: int | None, seed: int
) -> Operator:
    """An untrained operator that standardises the inputs, points and outputs of the data."""
    layout, dimension = data.layout, data.points.shape[-1]
    if network == "local" and (data.extent is None or len(layout.grid) > dimension):
        raise ValueError(
            "network='local' needs inputs and outputs on the same domain: give OperatorData "
            "extent=((x0, x1), ...), the points' coordinates at the grid's first and last nodes"
        )
    sizes = {"grid": layout.grid, "dimension": dimension, "channels": len(layout.shapes)}
    model = build(network, width, basis, seed, components=data.outputs.shape[2:], **sizes)
    model.layout = layout
    (_fit_named_inputs if model.named else _fit_inputs)(model, model.on_grid(data.inputs).double())
    _fit_points(model, data)
    _fit_boundary(model, data)
    shifted = _is_shifted(model, data)
    model.output_shift, model.output_scale = _centre_and_spread(data.outputs, shifted)
    return model


def fit_target_units(model: Operator, labelled: OperatorData) -> None:
    """Give a copy of the source model the target's boundary, and the mean and size of its outputs.

    Inputs and points keep the scaling that the layers were trained with, unless the target's are
    very different in size.
    """
    model.layout = model.layout_for(labelled)
    inputs, groups = model.on_grid(labelled.inputs).double(), groups_of(model)
    scaled = model.standardise(inputs).double()
    changed = torch.tensor([_is_unlike(scaled[:, groups == group]) for group in groups.unique()])
    if not changed.any():
        old, new = model.input_limits, _input_limits(model, inputs)
        model.input_limits = torch.stack([old[0].minimum(new[0]), old[1].maximum(new[1])])
    elif model.named:
        _fit_named_inputs(model, inputs, keep=~changed)
    else:
        _fit_inputs(model, inputs)
    points = model.scale_points(labelled.points).flatten(0, -2)
    moved = points.abs().max() > 1.25 or (points - points[0]).abs().max() < 0.1
    _fit_points(model, labelled, rescale=bool(moved))
    _fit_boundary(model, labelled)

    # Match the predictions to the labels of the same inputs, because the mean of a few labels
    # would be a poor estimate of the mean of all outputs.
    model.output_shift.zero_()
    model.output_scale.fill_(1)
    with torch.no_grad():
        predicted = model(labelled.inputs, labelled.points)
    predicted = predicted.masked_fill(labelled.outputs.isnan(), torch.nan)
    shifted = _is_shifted(model, labelled)
    own_centre, own_spread = _centre_and_spread(predicted, shifted)
    centre, spread = _centre_and_spread(labelled.outputs, shifted)
    model.output_scale = spread / own_spread.where(own_spread > 0, 1)
    model.output_shift = centre - model.output_scale * own_centre


def _is_unlike(scaled: Tensor) -> bool:
    """Whether standardised values are much larger, or vary much less, than those of the source."""
    too_small = scaled.numel() >= ENOUGH and 0 < scaled.std() < 1 / 50
    return bool(scaled.square().mean().sqrt() > 5 or too_small)


def _is_shifted(model: Operator, data: OperatorData) -> Tensor:
    """Whether each component's mean is subtracted. A boundary, where it is zero, rules that out.

    Networks other than the paper's subtract only a large offset, so that their loss is usually
    the error that is reported.
    """
    mean, spread = _centre_and_spread(data.outputs, torch.tensor(True))
    return ((mean.abs() > 3 * spread) | (model.kind == "deeponet")) & (data.boundary is None)


def _centre_and_spread(outputs: Tensor, shifted: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's mean, or 0 if it is not shifted, and root-mean-square distance to that."""
    centre = outputs.double().nanmean((0, 1)).nan_to_num() * shifted
    return centre, (outputs.double() - centre).square().nanmean((0, 1)).nan_to_num().sqrt()


def scale_outputs(model: Operator, outputs: Tensor) -> Tensor:
    """Raw outputs in the network's units. A constant component becomes 0."""
    scaled = (outputs.to(model.output_shift) - model.output_shift) / model.output_scale
    return scaled.where((model.output_scale > 0) | outputs.to(scaled).isnan(), 0).to(model.like)


def _fit_named_inputs(model: Operator, inputs: Tensor, keep: Tensor | None = None) -> None:
    """Give each named input mean 0 and variance 1, except those that ``keep`` their scaling.

    If a function hardly varies about a fixed profile, that profile is its shift.
    """
    axes = (0, *range(2, inputs.ndim))
    spread, mean = (v[0] for v in torch.std_mean(inputs, axes, correction=0, keepdim=True))
    variation = centred(inputs).square().mean(axes, keepdim=True).sqrt()[0]
    profile = (variation > 0) & (variation < spread / 4) & (len(inputs) >= ENOUGH)
    spread = spread.where(spread > 1e-12 * mean.abs(), mean.abs().where(mean != 0, 1))  # constants
    shift, scale = inputs.mean(0).where(profile, mean), variation.where(profile, spread)
    if keep is not None:
        keep = keep.view(mean.shape)
        shift, scale = model.input_shift.where(keep, shift), model.input_scale.where(keep, scale)
    model.input_shift, model.input_scale = shift, scale
    model.input_limits = _input_limits(model, inputs)


def _fit_inputs(model: Operator, inputs: Tensor) -> None:
    """Give one array of inputs mean 0 and variance 1, with one shift and scale if that is enough.

    It is not enough if some function or parameter would then hardly vary, as when the units
    differ. Then each sensor has its own shift, and each function or parameter its own scale.
    """
    spread, model.input_shift = torch.std_mean(inputs, correction=0)
    on_grid = inputs[:, 0]
    groups, ratio = groups_of(model)[0], 4.0
    if len(inputs) >= ENOUGH:
        groups = find_groups(on_grid)
    elif not groups.any():  # few samples, and no source model's groups: trust only a clear case
        groups, ratio = find_groups(on_grid), 50 if len(inputs) > 5 else math.inf
    model.input_scale = torch.where(spread > 0, spread, 1)
    variation = group_rms(centred(on_grid), groups).square().mean(0).sqrt()
    varies = variation > 0
    if (variation[varies] < spread / ratio).any():
        model.input_shift = on_grid.mean(0)
        model.input_scale = variation.where(varies, spread)[groups]
    model.input_limits = _input_limits(model, inputs)


def _input_limits(model: Operator, inputs: Tensor) -> Tensor:
    """The smallest size and the largest distance that `predict` accepts without a warning."""
    size, distance = measure(model, inputs)
    small = size.kthvalue(len(size) // 50 + 1, dim=0).values
    margin = 2 + 10 / len(inputs)  # a few samples understate the range of their distribution
    return torch.stack([small / 5, margin * distance.amax(0).clamp(min=3)])


def _fit_points(model: Operator, data: OperatorData, rescale: bool = True) -> None:
    """Map the points' bounding box onto ``[-1, 1]^d``, or the extent if the network needs that."""
    if rescale:
        low, high = data.points.double().flatten(0, -2).aminmax(dim=0)
        model.point_shift = (high + low) / 2
        model.point_scale = torch.where(high > low, (high - low) / 2, 1)
    extent = model.layout.extent
    if model.kind != "deeponet" and extent is not None and len(extent) <= model.dimension:
        model.point_shift[: len(extent)] = extent.mean(1)
        model.point_scale[: len(extent)] = extent.diff()[:, 0] / 2
        if model.kind == "local" and model.scale_points(data.points).abs().max() > 1.5:
            raise ValueError(
                f"some points lie far outside the extent {extent.tolist()}: give OperatorData "
                "its extent in the units of the points, with the axes in the same order"
            )


def _fit_boundary(model: Operator, data: OperatorData) -> None:
    """Copy the data's boundary, and give its factor a mean square of 1."""
    model.boundary = None if data.boundary is None else data.boundary.double().clone()
    if model.boundary is not None:
        size = boundary_factor(data.points.double(), model.boundary).square().mean().sqrt()
        model.factor_scale = torch.where(size > 0, size, 1)
    if isinstance(model, LocalDeepONet):
        model.mark_boundary()
