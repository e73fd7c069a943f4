"""The base class of all loss-weighting methods: the schedule, the checks and the saved state."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinnlib.balancing.statistics import pool
from pinnlib.checks import check_count

MODULE_ATTRIBUTES = frozenset(vars(nn.Module()))


class Balancer(nn.Module):
    """A method that weighs losses. A new method overrides `rebalance`.

    In any training loop, ``balancer(losses, parameters)`` returns the weighted total of a
    dictionary of losses, one of them named "residual". It updates the weights on the first call
    and on each `every`-th call after it. The conditions' weights are the array `lambdas`, in the
    order of `names`. The residual's is `residual_weight`, which is 1 unless a method sets it.

    A balancer is a torch module. As an attribute of a larger module, such as a LightningModule, it
    is saved and restored with that module's `state_dict`. Attributes of a subclass are saved too,
    if they are numbers, text, arrays, tensors, or lists and dictionaries of numbers and text.

    >>> import torch
    >>> import pinnlib as pl
    >>> w = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> losses = {"residual": (10 * w).square().sum(), "bc": w.square().sum()}
    >>> pl.Balancer()(losses, [w]).item()
    1010.0
    """

    needs_gradients = True  # whether an update needs the gradient of each loss

    def __init__(self, every: int = 100) -> None:
        super().__init__()
        check_count("every", every)
        self.every = int(every)
        self.names: list[str] = []
        self.lambdas = np.ones(0)
        self.residual_weight = 1.0
        self.k = np.zeros(0)  # the number of updates that each condition has had
        self.mean_loss = np.zeros(0)
        self.calls = 0
        self.last: dict[str, Any] = {}  # intermediate values of the last update, for the history
        self.initial: dict[str, Any] = {}  # the state before any update, which holds the settings

    @property
    def weights(self) -> dict[str, float]:
        """Each condition's weight, by name."""
        return dict(zip(self.names, self.lambdas.tolist(), strict=True))

    @property
    def all_weights(self) -> np.ndarray:
        """`residual_weight` and then `lambdas`, as one array. Assign to it to set them all."""
        return np.array([self.residual_weight, *self.lambdas])

    @all_weights.setter
    def all_weights(self, values: np.ndarray) -> None:
        self.residual_weight, self.lambdas = float(values[0]), values[1:]

    def is_due(self, step: int) -> bool:
        """Whether the weights are updated at this step of the optimiser."""
        return step % self.every == 0

    def forward(self, losses: Mapping[str, Tensor], parameters: Iterable[Tensor]) -> Tensor:
        """Update the weights if that is due, and return the weighted total."""
        self.meet(list(losses))
        if self.is_due(self.calls):
            self.update(losses, parameters)
        self.calls += 1
        residual = self.residual_weight * losses["residual"]
        return sum((weight * losses[name] for name, weight in self.weights.items()), residual)

    def update(
        self, losses: Mapping[str, Tensor], parameters: Iterable[Tensor]
    ) -> dict[str, float]:
        """Update the weights now, and return them. `.grad` and the graph are left unchanged."""
        free = [parameter for parameter in parameters if parameter.requires_grad]
        if not free:
            raise ValueError("parameters is empty or all frozen; is it a generator, used before?")
        gradients = {}
        for name, loss in losses.items():
            if not isinstance(loss, Tensor) or loss.ndim:
                raise ValueError(f"the loss {name!r} must be a scalar tensor, such as a mean")
            found: Sequence[Tensor | None] = ()
            if loss.requires_grad and self.needs_gradients:
                found = torch.autograd.grad(loss, free, retain_graph=True, allow_unused=True)
            real = [torch.view_as_real(g) if g.is_complex() else g for g in found if g is not None]
            gradients[name] = pool(g.cpu().double().numpy() for g in real)
        self.observe({name: loss.item() for name, loss in losses.items()}, gradients)
        return self.weights

    def observe(self, losses: Mapping[str, float], gradients: Mapping[str, np.ndarray]) -> None:
        """Update the weights from losses and pooled gradients that are already computed."""
        self.meet(list(losses))
        for name, loss in losses.items():
            if not np.isfinite(loss) or not np.isfinite(gradients[name]).all():
                raise ValueError(f"the loss {name!r}, or its gradient, is NaN or infinite")
        self.rebalance(
            np.array([losses[name] for name in self.names]),
            gradients["residual"],
            [gradients[name] for name in self.names],
        )

    def rebalance(self, losses: np.ndarray, g_r: np.ndarray, g: list[np.ndarray]) -> None:
        """Set `lambdas` from the conditions' losses, the residual's gradient, and theirs."""

    def meet(self, names: Sequence[str]) -> None:
        """Store the names of the losses the first time, and require the same ones afterwards."""
        if "residual" not in names:
            raise ValueError(f"one loss must be named 'residual', but they are {list(names)}")
        conditions = [name for name in names if name != "residual"]
        if not self.names:
            self.initial = self.settings()
            self.names, self.lambdas = conditions, np.ones(len(conditions))
            self.k, self.mean_loss = np.zeros((2, len(conditions)))
        if set(conditions) != set(self.names):
            raise ValueError(f"this balancer weighs {self.names}, but was given {conditions}")

    def settings(self) -> dict[str, str]:
        """The class and the attributes, as they were before the first update, as text."""
        return self.initial or settings_of(self.state_dict())

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        own = {name: v for name, v in vars(self).items() if name not in MODULE_ATTRIBUTES}
        arrays = [name for name, v in own.items() if isinstance(v, np.ndarray)]
        for name, v in (own | {"kind": type(self).__name__, "arrays": arrays}).items():
            plain = v.tolist() if isinstance(v, np.ndarray | np.generic) else copy.deepcopy(v)
            destination[prefix + name] = plain

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        own = {key.removeprefix(prefix): v for key, v in state_dict.items()}
        if (kind := own.pop("kind", None)) != type(self).__name__:
            raise ValueError(f"this is a {type(self).__name__}, but the state is that of a {kind}")
        arrays = own.pop("arrays", [])
        tensors = [*dict(self.named_parameters()), *dict(self.named_buffers())]
        for name in own.keys() - tensors:
            is_array = name in arrays or isinstance(getattr(self, name, None), np.ndarray)
            setattr(self, name, np.array(own[name]) if is_array else copy.deepcopy(own[name]))
        super()._load_from_state_dict({prefix + n: own[n] for n in tensors}, prefix, *args)


def settings_of(state: Mapping[str, Any]) -> dict[str, str]:
    """A state without the base class's learned values, as text that is free of memory addresses."""
    learned = Balancer().state_dict().keys() - {"every", "kind"}
    return {name: re.sub(r" at 0x\w+", "", repr(state[name])) for name in state.keys() - learned}
