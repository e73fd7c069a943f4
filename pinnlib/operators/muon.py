"""The Muon optimiser: momentum, with the singular values of each update set to about 1."""

import math

import torch
from torch import Tensor

MOMENTUM = 0.9
SMALLEST = 8  # a layer with fewer inputs or outputs than this is left to Adam


class Muon(torch.optim.Adam):
    """Muon for weight matrices and convolution kernels, and Adam for all other parameters.

    ``torch.optim.Muon`` takes no kernels, and works in bfloat16, which is slow on most CPUs.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weight in group["params"]:
            if weight.grad is None or weight.ndim < 2 or min(weight.shape[:2]) < SMALLEST:
                continue
            state = self.state[weight]
            if not state:  # Adam's load_state_dict needs a step
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalise(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
            size = 0.2 * math.sqrt(max(update.shape))  # the entries get the size of Adam's
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)
            weight.grad = None  # so Adam skips it
        super().step()


def orthogonalise(X: Tensor) -> Tensor:
    """For ``X = U S V^T``, approximately ``U V^T``, by four Newton-Schulz iterations."""
    if len(X) > X.shape[1]:
        return orthogonalise(X.mH).mH
    X = X / (X.norm() + 1e-12)
    for _ in range(4):  # each singular value s becomes 3.4445 s - 4.775 s^3 + 2.0315 s^5
        A = X @ X.mH
        X = torch.addmm(X, torch.addmm(A, A, A, beta=-4.775, alpha=2.0315), X, beta=3.4445)
    return X
