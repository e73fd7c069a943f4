"""TL-DeepONet: copy the source model, freeze its general layers, and minimise the hybrid loss."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.metrics import error_of_known
from pinnlib.operators.checks import check_physics_loss
from pinnlib.operators.data import OperatorData
from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.inputs import Inputs, count, take
from pinnlib.operators.loop import ALL, Loss, Rows, Run
from pinnlib.operators.model import Operator
from pinnlib.operators.sensors import CHUNK
from pinnlib.operators.training import SMALLEST_OUTPUT
from pinnlib.operators.units import scale_outputs

Physics = Callable[[Any, Tensor], Tensor]


def copy_and_freeze(model: Operator, frozen: Sequence[str]) -> Operator:
    """A copy of the model on the CPU, in which the named parts take no gradient.

    >>> import pinnlib as pl
    >>> model = pl.operators.copy_and_freeze(pl.DeepONet((8,), 1), ["convolutions"])
    >>> model.convolutions[0].weight.requires_grad
    False
    """
    names = {frozen} if isinstance(frozen, str) else set(frozen)
    model = copy.deepcopy(model).cpu().requires_grad_()
    for name in names & model.parts().keys():
        model.parts()[name].requires_grad_(False)
    if names - model.parts().keys() or not any(p.requires_grad for p in model.parameters()):
        raise ValueError(f"frozen is {frozen!r}: name some, but not all, of {tuple(model.parts())}")
    return model


def hybrid_loss(
    run: Run, labelled: OperatorData, unlabelled: Inputs, physics: Physics | None
) -> Loss:
    """The label loss, plus ``lambda_2 CEOD`` or a physics loss on a batch of unlabelled inputs.

    With neither of those terms, minimising it is plain fine-tuning.
    """
    model, hybrid, batch = run.model, run.settings.hybrid, run.settings.batch
    xi, labels = model.scale_points(labelled.points), scale_outputs(model, labelled.outputs)
    trunk = _trunk(model, xi, model.factor(labelled.points))
    branch_l, branch_u = _branch(model, labelled.inputs), _branch(model, unlabelled)
    raw = labels.new_empty(0, dtype=labelled.outputs.dtype)  # as physics gets its arguments

    def loss() -> tuple[Tensor, dict[str, Any]]:
        predict = trunk()
        i = run.draw(len(labels), batch)
        x_l, y_l = branch_l(i), labels[i]
        total = error_of_known(predict(x_l["branch"]), y_l, SMALLEST_OUTPUT)
        numbers: dict[str, Any] = {"loss_label": total}
        if not (hybrid or physics):
            return total, numbers

        j = run.draw(count(unlabelled), hybrid.batch if hybrid else batch, unlabelled=True)
        x_u = branch_u(j)
        y_u = predict(x_u["branch"])
        if not (overflow := total + y_u.detach().sum()).isfinite():  # this ends the run
            return overflow, numbers
        if physics and run.balancer:
            outputs = (model.output_shift + model.output_scale * y_u.double()).to(raw)
            residual = check_physics_loss(physics(take(unlabelled, j, raw), outputs))
            if not residual.isfinite():
                return residual, numbers
            total = run.balancer({"residual": residual, "data": total}, model.parameters())
            share, weight = run.settings.label_share, run.balancer.weights["data"]
            total = total if share == 1 else share * total + (1 - share) * residual
            numbers |= {"loss_physics": residual, "weight_label": share * weight}
        if hybrid:
            ceod = hybrid.discrepancy(x_l[hybrid.features], y_l, x_u[hybrid.features], y_u)
            total = total + run.lambda_2 * ceod
            numbers |= {"loss_ceod": ceod, "lambda_2": run.lambda_2}
            run.lambda_2 = float(hybrid.ascend(run.lambda_2, ceod.item()))
        return total, numbers

    return loss


def _trunk(model: Operator, xi: Tensor, factor: Tensor) -> Callable[[], Callable[[Tensor], Tensor]]:
    """The function that runs the trunk, and gives the map from a branch's results to outputs."""
    if not isinstance(model, DeepONet):
        return lambda: partial(model.scaled, xi=xi, factor=factor)
    hidden = _precomputed(model.trunk_hidden, xi)
    return lambda: partial(model.combine, trunk=model.basis_functions(hidden(ALL), factor), xi=xi)


def _branch(model: Operator, inputs: Inputs) -> Callable[[Rows], dict[str, Tensor]]:
    """The function that gives a batch of the inputs at each stage of the branch network."""
    x = model.scale_inputs(inputs)
    if not isinstance(model, DeepONet):  # a user's module has no separate branch
        return lambda rows: dict.fromkeys(("inputs", "branch"), x[rows])
    convolutions, (first, activation, last) = _precomputed(model.convolutions, x), model.dense

    def stages(rows: Rows) -> dict[str, Tensor]:
        features = convolutions(rows)
        dense = activation(first(features))
        return {"inputs": x[rows], "convolutions": features, "dense": dense, "branch": last(dense)}

    return stages


def _precomputed(layers: nn.Module, values: Tensor) -> Callable[[Rows], Tensor]:
    """The function ``rows -> layers(values[rows])``. Frozen layers are run now, on all rows."""
    if any(parameter.requires_grad for parameter in layers.parameters()):
        return lambda rows: layers(values[rows])
    outputs = torch.cat([layers(chunk) for chunk in values.split(CHUNK)])
    return lambda rows: outputs[rows]
