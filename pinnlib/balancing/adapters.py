"""How a training loop copies, resumes and updates a balancer without changing the caller's."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pinnlib.balancing.base import Balancer
from pinnlib.balancing.methods import FixedWeights
from pinnlib.balancing.pointwise import PointBalancer
from pinnlib.balancing.statistics import pool_flat


def resumed(
    given: Balancer | None, earlier: Balancer | Mapping[str, Any] | None
) -> tuple[Balancer, bool]:
    """A copy of the balancer to use, and whether it continues an `earlier` one (or saved state).

    A new balancer continues the earlier one if it has the same class and settings.
    """
    if given is not None and not isinstance(given, Balancer):
        raise ValueError(f"balancer must be a Balancer, such as DualBalance(), not {given!r}")
    if isinstance(earlier, Balancer):
        if given in (None, earlier) or not given.names and given.settings() == earlier.settings():
            return copy.deepcopy(earlier), True
    elif earlier and given is None:
        raise ValueError(f"start was trained with your own {earlier['kind']}: pass one again")
    elif earlier and given and not given.names and given.settings() == earlier["initial"]:
        balancer = copy.deepcopy(given)
        balancer.load_state_dict(earlier)
        return balancer, True
    return copy.deepcopy(given or FixedWeights()), False


def computes_own_total(balancer: Balancer) -> bool:
    """Whether a subclass replaces the weighted sum, and so must be called at every step."""
    kind = type(balancer)
    known = kind.forward in (Balancer.forward, PointBalancer.forward)
    return not known or kind.__call__ is not Balancer.__call__


@torch.enable_grad()
def updated(
    balancer: Balancer, losses: Mapping[str, tuple[Tensor, Tensor]], parameters: Sequence[Tensor]
) -> Balancer:
    """A copy of the balancer after one update, from each loss's value and flat gradient."""
    balancer, sizes = copy.deepcopy(balancer), [parameter.numel() for parameter in parameters]
    if type(balancer).update is Balancer.update and not computes_own_total(balancer):
        gradients = {name: pool_flat(g.cpu().numpy(), sizes) for name, (_, g) in losses.items()}
        balancer.observe({name: value.item() for name, (value, _) in losses.items()}, gradients)
        return balancer
    # A subclass may differentiate the losses itself, so it gets linear ones with these gradients.
    zero = torch.cat([(parameter - parameter.detach()).flatten() for parameter in parameters])
    linear = {name: value + g[: len(zero)] @ zero for name, (value, g) in losses.items()}
    if computes_own_total(balancer):
        total = balancer(linear, parameters)
        slopes = torch.autograd.grad(total, list(linear.values()), materialize_grads=True)
        balancer.last["weight"] = dict(zip(linear, map(float, slopes), strict=True))
    else:
        balancer.update(linear, parameters)
    return balancer


def loss_weights(balancer: Balancer) -> dict[str, float]:
    """The derivative of the balancer's total with respect to each loss."""
    if computes_own_total(balancer) and "weight" in balancer.last:
        return balancer.last["weight"]
    return {"residual": balancer.residual_weight} | balancer.weights
