"""What every neural operator has, whatever its network: units, predictions, errors and files."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pinnlib import storage
from pinnlib.metrics import error_of_known
from pinnlib.monitor import Status
from pinnlib.operators import checks
from pinnlib.operators.data import OperatorData, as_points, boundary_factor
from pinnlib.operators.inputs import UNNAMED, Layout
from pinnlib.operators.sensors import CHUNK

if TYPE_CHECKING:
    from pandas import DataFrame

# The keys of a saved file. A file of format 1 has only the sizes and the parameters.
SIZES = ("grid", "dimension", "components", "width", "basis", "channels")
ATTRIBUTES = ("input_limits", "method", "optimiser", "validation_errors", "records", "checkpoint")


@dataclass(frozen=True)
class Defaults:
    """The settings that suit a kind of network, for ``train_operator`` and then ``transfer``."""

    steps: int = 2500
    rate: float = 3e-3
    batch: int = 16
    decay: float = 0.0
    optimiser: str = "adam"
    transfer_steps: int = 250
    transfer_batch: int = 10
    label_share: float = 0.1  # multiplies the weight that the default balancer gives the labels
    frozen: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ("source", "full fine-tuning")


class Operator(nn.Module):
    """A neural operator in the data's own units: what ``train_operator`` and ``transfer`` return.

    It standardises the inputs and points, applies a network, multiplies by the boundary factor,
    and restores the outputs' units.

    Attributes:
        grid: the shape of the grid onto which all inputs are interpolated.
        method: how it was trained: ``"scratch"``, or the method that ``transfer`` used.
        validation_errors: after automatic selection, each method's error on held-out labels.
        status: why the training ended.
        records: the rows of ``history``, as dictionaries.

    >>> import pinnlib as pl
    >>> model = pl.train_operator(pl.OperatorData([[0, 1]], [0, 1], [[0, 2]]), steps=0)
    >>> isinstance(model, pl.operators.Operator), model.predict([[0, 1]], [0, 0.5, 1]).shape
    (True, (1, 3))
    """

    kind: str  # the name of the network in a saved file
    defaults = Defaults()
    width = basis = 0  # of a DeepONet
    input_shift: Tensor
    input_scale: Tensor
    point_shift: Tensor
    point_scale: Tensor
    output_shift: Tensor
    output_scale: Tensor
    factor_scale: Tensor
    boundary: Tensor | None

    def __init__(
        self, grid: tuple[int, ...], dimension: int, components: tuple[int, ...], channels: int
    ) -> None:
        super().__init__()
        self.grid, self.dimension, self.components = tuple(grid), dimension, tuple(components)
        self.channels, self.layout = channels, Layout({UNNAMED: self.grid})
        # Raw units are kept in float64, so that a small signal on a large offset is not lost.
        for name, shape in ("input", ()), ("point", (dimension,)), ("output", self.components):
            self.register_buffer(f"{name}_shift", torch.zeros(shape, dtype=torch.float64))
            self.register_buffer(f"{name}_scale", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("factor_scale", torch.ones((), dtype=torch.float64))
        self.register_buffer("boundary", None)
        # The range of the training inputs, with which `predict` compares new ones.
        self.input_limits = torch.tensor([[0.0], [10.0]]).double()

        self.method, self.status = "scratch", Status.STEP_LIMIT
        self.optimiser = self.defaults.optimiser
        self.validation_errors: dict[str, float] = {}
        self.records: list[dict[str, float]] = []
        self.checkpoint: dict[str, Any] = {}  # what an unfinished run needs in order to resume

    def scaled(self, x: Tensor, xi: Tensor, factor: Tensor) -> Tensor:
        raise NotImplementedError  # the network, from scaled inputs and points to scaled outputs

    def forward(self, inputs: Any, points: Any) -> Tensor:
        """The outputs as a tensor, with gradients to the network parameters."""
        checks.check_prediction(self, inputs, points)
        return self.outputs(self.on_grid(inputs), points)

    def outputs(self, on_grid: Tensor, points: Any) -> Tensor:
        points = checks.as_model_points(points, self.dimension, len(on_grid))
        xi, factor, results = self.scale_points(points), self.factor(points), []
        size = min(CHUNK, 2**17 // max(xi.shape[-2], math.prod(self.grid)) + 1)
        for rows in torch.arange(len(on_grid)).split(size):
            own = (xi[rows], factor[rows]) if xi.ndim == 3 else (xi, factor)
            results.append(self.scaled(self.standardise(on_grid[rows]), *own))
        return self.output_shift + self.output_scale * torch.cat(results).double()

    @torch.no_grad()
    def predict(self, inputs: Any, points: Any) -> np.ndarray:
        """The outputs for a batch of inputs, at any points: ``(N, M)`` or ``(N, M, C)``.

        The inputs have the names, the extent and any scattered sensors of the training data. A
        grid may have another resolution. The points are as in ``OperatorData``. It warns of inputs
        or points far outside the range of the training data, and of inputs that seem to be
        transposed or to lack sensors.
        """
        outputs = self(inputs, points).cpu().numpy()
        checks.warn_of_extrapolation(self, inputs, points)
        return outputs

    @torch.no_grad()
    def error(self, data: OperatorData, relative_to: str | None = None) -> float:
        """The relative L2 error on labelled data, averaged over samples and components.

        It is ``relative_to`` the ``"outputs"``, or to their ``"variation"`` about their mean. The
        default is the first. For outputs with a large offset, such as temperatures in kelvin, the
        first is misleadingly small, and the default then gives the second too, in a warning. The
        data may have another extent, or other sensors, than the training data.
        """
        checks.check_data("data", data, self)
        on_grid = self.layout_for(data).stack(data.inputs, self.grid, self.layout.extent)
        predicted = self.outputs(on_grid, data.points).cpu()
        mean = data.outputs.double().nanmean((0, 1))
        errors = {
            "outputs": error_of_known(predicted, data.outputs).item(),
            "variation": error_of_known(predicted - mean, data.outputs - mean).item(),
        }
        return errors[checks.choose_error(relative_to, errors, data)]

    @property
    def history(self) -> "DataFrame":
        """The losses and their weights during training, as a table."""
        import pandas as pd

        return pd.DataFrame(self.records)

    @property
    def named(self) -> bool:
        return list(self.layout.shapes) != [UNNAMED]

    @property
    def like(self) -> Tensor:
        return next(self.parameters()).real  # it has the network's dtype and device

    def parts(self) -> dict[str, nn.Module]:
        return dict(self.named_children())

    def tensors(self) -> dict[str, Tensor]:
        return {n: v.clone() for n, v in self.state_dict().items() if isinstance(v, Tensor)}

    def layout_for(self, data: OperatorData) -> Layout:
        # The data's layout, with the inputs in the order of this model's channels.
        new, old = data.layout, self.layout
        if new.shapes.keys() != old.shapes.keys() or len(new.grid) != len(self.grid):
            raise ValueError(f"one sample has {new.shapes}, but this model takes {old.shapes}")
        extent = old.extent if new.extent is None else new.extent
        return Layout({name: new.shapes[name] for name in old.shapes}, new.sensors, extent)

    def factor(self, points: Any) -> Tensor:
        """The boundary factor, scaled to be about 1 inside. It is all ones with no boundary."""
        points = as_points(points).to(self.factor_scale)
        if self.boundary is None:
            return self.like.new_ones(points.shape[:-1])
        return (boundary_factor(points, self.boundary) / self.factor_scale).to(self.like)

    def on_grid(self, inputs: Any) -> Tensor:
        return self.layout.stack(inputs, self.grid, self.layout.extent)

    def standardise(self, on_grid: Tensor) -> Tensor:
        return ((on_grid.to(self.input_shift) - self.input_shift) / self.input_scale).to(self.like)

    def scale_inputs(self, inputs: Any) -> Tensor:
        """Raw inputs as the network takes them: standardised, and ``(N, channels, *grid)``."""
        return self.standardise(self.on_grid(inputs))

    def scale_points(self, points: Any) -> Tensor:
        """Raw points as the network takes them, in ``[-1, 1]^d``."""
        points = checks.as_model_points(points, self.dimension).to(self.point_shift)
        return ((points - self.point_shift) / self.point_scale).to(self.like)

    def to(self, *args: Any, **options: Any) -> Any:
        checks.check_device(*args, *options.values())
        return super().to(*args, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, its history and the state of an unfinished run, for ``pinnlib.load``."""
        content = {name: getattr(self, name) for name in ATTRIBUTES}
        content["sizes"] = {name: getattr(self, name) for name in SIZES}
        content |= {"network": self.kind, "layout": vars(self.layout)}
        content |= {"state": self.tensors(), "status": self.status.name}
        storage.write(path, "operator", content)
