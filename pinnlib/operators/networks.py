"""Choosing an operator's network, by name or as a user's own module, and reading a saved one."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.monitor import Status
from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.inputs import UNNAMED, Layout
from pinnlib.operators.local import LocalDeepONet
from pinnlib.operators.model import ATTRIBUTES, Operator

Network = str | nn.Module | Callable[[], nn.Module]
NETWORKS = {network.kind: network for network in (DeepONet, LocalDeepONet)}


class ModuleOperator(Operator):
    """An operator whose network is a user's module: ``network(x, xi)``, in scaled numbers."""

    kind = "module"

    def __init__(self, network: nn.Module, **sizes: Any) -> None:
        super().__init__(**sizes)
        self.network = copy.deepcopy(network).cpu().eval()

    def scaled(self, x: Tensor, xi: Tensor, factor: Tensor) -> Tensor:
        y, expected = self.network(x, xi), (len(x), xi.shape[-2], *self.components)
        if not isinstance(y, Tensor) or y.shape != expected:
            raise ValueError(
                f"for inputs {tuple(x.shape)} and points {tuple(xi.shape)}, the network must "
                f"return a tensor of shape {expected}, not {tuple(getattr(y, 'shape', ()))}"
            )
        return y * (factor[..., None] if self.components else factor)

    def parts(self) -> dict[str, nn.Module]:
        return dict(self.network.named_children())


def build(
    network: Network, width: int | None, basis: int | None, seed: int = 0, **sizes: Any
) -> Operator:
    """An untrained operator: a named network, a new module from a factory, or a module's copy."""
    if isinstance(network, str) and (kind := NETWORKS.get(network)):
        width, basis = (
            kind.width if width is None else width,
            kind.basis if basis is None else basis,
        )
        return kind(width=width, basis=basis, seed=seed, **sizes)
    if callable(network) and not isinstance(network, nn.Module):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(seed))
            network = network()
    if not isinstance(network, nn.Module) or not any(p.requires_grad for p in network.parameters()):
        raise ValueError(
            f"network must be one of {list(NETWORKS)}, a torch module with parameters that are "
            f"not frozen, or a function that returns such a module, not {network!r}"
        )
    if width or basis:
        raise ValueError("width and basis are sizes of a DeepONet, not of your own network")
    return ModuleOperator(network, **sizes)


def restore(content: dict[str, Any], network: Network | None = None) -> Operator:
    """Rebuild a model from what ``save`` wrote."""
    if (kind := content.get("network", "deeponet")) == "module" and network is None:
        raise ValueError("this operator has your own network: pass one like it as network=")
    model = build(network if network is not None and kind == "module" else kind, **content["sizes"])
    for name in "boundary", "input_shift", "input_scale":  # their shapes depend on the data
        setattr(model, name, content["state"].get(name))
    try:
        model.load_state_dict(content["state"])
    except RuntimeError as error:
        raise ValueError(f"the network differs from the one that was saved: {error}") from None
    vars(model).update({name: content[name] for name in ATTRIBUTES if name in content})
    one_array = {"shapes": {UNNAMED: content.get("sensors", model.grid)}}  # as in earlier files
    model.layout = Layout(**content.get("layout", one_array))
    model.status = Status[content.get("status", "STEP_LIMIT")]
    return model
