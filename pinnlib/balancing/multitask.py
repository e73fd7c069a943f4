"""Two methods from multi-task learning. They treat the residual loss like any other loss."""

from collections.abc import Mapping

import numpy as np

from pinnlib.balancing.base import Balancer
from pinnlib.balancing.methods import divide
from pinnlib.checks import check_range


class GradNorm(Balancer):
    """GradNorm (Chen, Badrinarayanan, Lee and Rabinovich, 2018).

    The weighted gradients are driven towards equal norms, except that a loss that has decreased
    less than the others gets a larger norm; `alpha` sets how much larger. The weights have the
    mean 1. The paper takes gradient steps on the weights, which can make one negative. Here each
    logarithm moves by `rate` in the direction of that step. The norms are over all parameters.

    >>> import torch
    >>> import pinnlib as pl
    >>> w = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> losses = {"residual": 9 * w.square().sum(), "bc": w.square().sum()}
    >>> balancer = pl.GradNorm()
    >>> round(balancer.update(losses, [w])["bc"], 3), round(balancer.residual_weight, 3)
    (1.025, 0.975)
    """

    def __init__(self, alpha: float = 1.5, rate: float = 0.025, every: int = 10) -> None:
        super().__init__(every)
        self.alpha = check_range("alpha", alpha, 0, np.inf)
        self.rate = check_range("rate", rate, 0, 1)
        self.first = np.zeros(0)  # the losses at the first update

    def observe(self, losses: Mapping[str, float], gradients: Mapping[str, np.ndarray]) -> None:
        super().observe(losses, gradients)
        names = ["residual", *self.names]
        L = np.array([losses[name] for name in names])
        self.first = self.first if len(self.first) else L
        w = self.all_weights
        G = w * [np.linalg.norm(gradients[name]) for name in names]
        if (i := np.flatnonzero(G)).size:  # a loss with no gradient keeps its weight
            remaining = divide(L[i], self.first[i])
            target = G[i].mean() * (remaining / remaining.mean()) ** self.alpha
            moved = w[i] * np.exp(-self.rate * np.sign(G[i] - target))
            w[i] = moved * w[i].sum() / moved.sum()
            self.all_weights = w


class ReLoBRaLo(Balancer):
    """Relative loss balancing with random lookback (Bischof and Kraus, 2025).

    The weights are a moving average, with the memory `alpha`, of a softmax of how each loss has
    changed since the last update. With the probability ``1 - rho`` that average is replaced by
    the softmax of the change since the first update. A low `temperature` makes the softmax
    sharper. The weights have the mean 1, and `seed` fixes the random choices.

    >>> import torch
    >>> import pinnlib as pl
    >>> w = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> balancer, size = pl.ReLoBRaLo(alpha=0), w.square().sum()
    >>> balancer.update({"residual": size, "bc": size}, [w])
    {'bc': 1.0}
    >>> round(balancer.update({"residual": 0.9 * size, "bc": size}, [w])["bc"], 3)
    1.462
    """

    needs_gradients = False

    def __init__(
        self,
        temperature: float = 0.1,
        alpha: float = 0.999,
        rho: float = 0.999,
        every: int = 1,
        seed: int = 0,
    ) -> None:
        super().__init__(every)
        self.temperature = check_range("temperature", temperature, 1e-12, np.inf)
        self.alpha, self.rho = check_range("alpha", alpha, 0, 1), check_range("rho", rho, 0, 1)
        self.seed, self.updates = seed, 0
        self.first = self.previous = np.zeros(0)  # the losses at the first and the last update

    def observe(self, losses: Mapping[str, float], gradients: Mapping[str, np.ndarray]) -> None:
        super().observe(losses, gradients)
        L = np.array([losses[name] for name in ("residual", *self.names)])
        if not self.updates:
            self.first = self.previous = L
        looks_back = np.random.default_rng([self.seed, self.updates]).random() >= self.rho
        history = self.balanced(L, self.first) if looks_back else self.all_weights
        self.all_weights = self.alpha * history + (1 - self.alpha) * self.balanced(L, self.previous)
        self.previous, self.updates = L, self.updates + 1

    def balanced(self, now: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """The softmax of the ratios of the losses, multiplied by their number."""
        z = divide(now, earlier) / self.temperature
        shares = np.exp(z - z.max())
        return len(now) * shares / shares.sum()
