"""Two methods that need the residual at each point, and not only each loss."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinnlib.balancing.base import Balancer
from pinnlib.checks import check_count, check_range

Residuals = Mapping[str, Sequence[Tensor]]


class PointBalancer(Balancer):
    """A balancer that is called as ``balancer(losses, parameters, residuals)``."""

    needs_gradients = False

    def forward(
        self,
        losses: Mapping[str, Tensor],
        parameters: Iterable[Tensor],
        residuals: Residuals | None = None,
    ) -> Tensor:
        if residuals is None:
            raise ValueError(
                f"{type(self).__name__} needs the residuals that pinnlib.evaluate returns: "
                "call balancer(losses, parameters, residuals)"
            )
        self.meet(list(losses))
        free = [parameter for parameter in parameters if parameter.requires_grad]
        return super().forward(self.from_residuals(losses, free, residuals), free)

    def from_residuals(
        self, losses: Mapping[str, Tensor], parameters: Sequence[Tensor], residuals: Residuals
    ) -> Mapping[str, Tensor]:
        """Update the weights if that is due, and return the losses that are to be weighted."""
        raise NotImplementedError


class NTKWeighting(PointBalancer):
    """Weights from the neural tangent kernel, NTK (Wang, Yu and Perdikaris, 2022).

    Each weight is the sum of the kernels' traces, divided by the trace for its own loss. A trace
    is the mean squared norm of the residuals' gradients, at about `points` points. In a loop of
    your own, call ``balancer(losses, parameters, residuals)`` with the result of `evaluate`.

    >>> import torch
    >>> import pinnlib as pl
    >>> w = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> residuals = {"residual": [3 * w], "bc": [w]}
    >>> losses = {name: r.square().mean() for name, (r,) in residuals.items()}
    >>> balancer = pl.NTKWeighting()
    >>> total = balancer(losses, [w], residuals)
    >>> balancer.weights, round(balancer.residual_weight, 3)
    ({'bc': 10.0}, 1.111)
    """

    def __init__(self, every: int = 100, points: int = 64) -> None:
        super().__init__(every)
        check_count("points", points)
        self.points = int(points)

    def observe_traces(self, traces: Mapping[str, float]) -> None:
        """Set the weights. A loss that does not depend on the parameters keeps its weight."""
        trace = np.array([traces[name] for name in ("residual", *self.names)])
        usable = trace > 1e-24 * trace.sum()
        self.all_weights = np.divide(trace.sum(), trace, out=self.all_weights, where=usable)
        self.last = {"trace": dict(traces)}

    def from_residuals(
        self, losses: Mapping[str, Tensor], parameters: Sequence[Tensor], residuals: Residuals
    ) -> Mapping[str, Tensor]:
        def trace(r: Tensor) -> float:
            sample, total = r[torch.linspace(0, len(r) - 1, min(len(r), self.points)).long()], 0.0
            for value in sample if r.requires_grad else ():
                slopes = torch.autograd.grad(value, parameters, None, True, materialize_grads=True)
                total += sum(slope.square().sum().item() for slope in slopes)
            return total / len(sample)

        if self.is_due(self.calls):
            self.observe_traces({name: sum(map(trace, each)) for name, each in residuals.items()})
        return losses


class SelfAdaptive(PointBalancer):
    """Self-adaptive point weights (McClenny and Braga-Neto, 2023).

    Each residual is multiplied by a weight of its own before it is squared, and Adam with this
    `rate` *maximises* the loss over these weights. They begin at 1 for the equation, and at `start`
    for the conditions. The points must be the same at every step, and a history shows the losses
    with the point weights included. In a loop of your own, call it like `NTKWeighting`.

    >>> import torch
    >>> import pinnlib as pl
    >>> w = torch.tensor([0.0, 1.0], requires_grad=True)
    >>> balancer = pl.SelfAdaptive(rate=0.5)
    >>> total = balancer({"residual": w.square().mean()}, [w], {"residual": [w]})
    >>> balancer.point_weights["residual"]
    tensor([1.0000, 1.5000])
    """

    def __init__(self, rate: float = 5e-3, start: float = 1.0) -> None:
        super().__init__()
        self.rate = check_range("rate", rate, 0, np.inf)
        self.start = check_range("start", start, 0, np.inf)
        self.blocks: dict[str, dict[str, Tensor]] = {}  # by loss: weights, and the state of Adam

    @property
    def point_weights(self) -> dict[str, Tensor]:
        """The weights of each loss's residuals, one term after another."""
        return {n: torch.cat([b[0] for b in each.values()], -1) for n, each in self.blocks.items()}

    def weigh(self, loss: str, block: str, r: Tensor, ascend: bool) -> Tensor:
        """The weights of one block of a loss's residuals, after a step of ascent if `ascend`."""
        blocks = self.blocks.setdefault(loss, {})
        if block not in blocks or blocks[block][0].shape != r.shape:
            blocks[block] = r.new_zeros(4, *r.shape)
            blocks[block][0] = 1.0 if loss == "residual" else self.start
        blocks[block] = blocks[block].to(r)
        weights, m, v, t = blocks[block]
        if ascend:
            slope = weights * r**2  # the derivative of (weight r)^2 / 2
            t += 1
            m.lerp_(slope, 0.1)
            v.lerp_(slope**2, 0.001)
            weights += self.rate * m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + 1e-8)
        return weights.clone()

    def from_residuals(
        self, losses: Mapping[str, Tensor], parameters: Sequence[Tensor], residuals: Residuals
    ) -> Mapping[str, Tensor]:
        def loss(name: str) -> Tensor:
            blocks = enumerate(residuals[name])
            weighted = [r * self.weigh(name, str(i), r.detach(), True) for i, r in blocks]
            return torch.stack([r.square().mean() for r in weighted]).sum()

        return {name: loss(name) for name in losses}
