"""An operator's inputs, on grids, at scattered sensors or as parameters, as channels of a grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.checks import as_array, check_finite

Inputs = Tensor | dict[str, Tensor]
UNNAMED = "inputs"  # the name of inputs that are given as one array
NODES_PER_SENSOR = 4  # so that interpolation onto the grid loses little
NEIGHBOURS = 12  # the number of scattered sensors from which a node's value is interpolated


def as_tensor(values: Any, name: str) -> Tensor:
    """Return finite numbers as a CPU tensor: float32 stays so, and all else becomes float64."""
    return torch.from_numpy(check_finite(name, as_array(name, values)))


def named(inputs: Any) -> dict[str, Any]:
    """The inputs as a dictionary, even if they are one array."""
    return dict(inputs) if isinstance(inputs, Mapping) else {UNNAMED: inputs}


def as_inputs(inputs: Any) -> Inputs:
    """One array, or a dictionary of arrays with a row for each sample, as tensors."""
    if not isinstance(inputs, Mapping):
        return as_tensor(inputs, UNNAMED)
    tensors = {str(name): as_tensor(values, name) for name, values in inputs.items()}
    shapes = {name: tuple(values.shape) for name, values in tensors.items()}
    if len({shape[:1] for shape in shapes.values()}) != 1 or () in shapes.values():
        raise ValueError(f"the inputs have shapes {shapes}: each needs one row for each sample")
    return tensors


def count(inputs: Inputs) -> int:
    """The number of samples."""
    return len(next(iter(named(inputs).values())))


def take(inputs: Inputs, rows: Tensor | slice, like: Tensor | None = None) -> Inputs:
    """Some samples of the inputs, with the dtype and device of `like` if that is given."""
    if isinstance(inputs, dict):
        return {name: take(values, rows, like) for name, values in inputs.items()}  # type: ignore
    return inputs[rows] if like is None else inputs[rows].to(like)


@dataclass(frozen=True)
class Layout:
    """Where the values of each input are.

    Attributes:
        shapes: for each name, the shape of one sample. A scalar parameter has the shape `()`.
        sensors: for each input that is not on a grid, the `(n, d)` positions of its values.
        extent: `(d, 2)`, the coordinates of the grid's first and last nodes, if they are known.
    """

    shapes: dict[str, tuple[int, ...]]
    sensors: dict[str, Tensor] = field(default_factory=dict)
    extent: Tensor | None = None

    @property
    def grid(self) -> tuple[int, ...]:
        """The coarsest grid that is fine enough for every input."""
        grids = [shape for name, shape in self.shapes.items() if name not in self.sensors]
        for n, d in (positions.shape for positions in self.sensors.values()):
            grids.append((math.ceil((NODES_PER_SENSOR * n) ** (1 / d)),) * d)
        axes = max(1, *map(len, grids))
        return tuple(max([g[i] for g in grids if len(g) > i], default=1) for i in range(axes))

    def stack(self, inputs: Any, grid: tuple[int, ...], extent: Tensor | None) -> Tensor:
        """Interpolate a batch of inputs onto a grid with this extent: `(N, names, *grid)`."""
        given = named(as_inputs(inputs))
        if given.keys() != self.shapes.keys():
            wanted = "one array" if list(self.shapes) == [UNNAMED] else list(self.shapes)
            raise ValueError(f"the inputs are named {list(given)}, but this model takes {wanted}")
        channels = [self._channel(name, given[name], grid, extent) for name in self.shapes]
        return torch.stack(channels, 1) if len(channels) > 1 else channels[0][:, None]

    def _channel(
        self, name: str, values: Tensor, grid: tuple[int, ...], extent: Tensor | None
    ) -> Tensor:
        shape, positions = self.shapes[name], self.sensors.get(name)
        least = (1, *(min(n, 2) for n in shape))  # one value cannot be interpolated
        fits = values.ndim == len(least) and all(map(int.__ge__, values.shape, least))
        if not fits or (positions is not None and values.shape[1:] != shape):
            raise ValueError(
                f"{name} has shape {tuple(values.shape)}, but this model takes a batch such as "
                f"{(5, *shape)}; for a single input, write {name}[None]"
            )
        extent = self.extent if extent is None else extent
        if extent is not None and positions is not None:
            positions = normalise(positions, extent)
            return _from_sensors(values, positions, nodes(grid)).unflatten(1, grid)
        values = values.reshape(*values.shape, *[1] * (len(grid) - len(shape)))
        if extent is None or self.extent is None or extent.equal(self.extent):
            return resample(values, grid)
        points = normalise(extent[:, 0] + extent.diff()[:, 0] * (nodes(grid) + 1) / 2, self.extent)
        return interpolate(values[:, None].double(), points)[:, 0].unflatten(1, grid)


def nodes(grid: tuple[int, ...]) -> Tensor:
    """The nodes of a grid on `[-1, 1]^d`, one in each row."""
    axes = [torch.linspace(-1, 1, n, dtype=torch.float64) for n in grid]
    return torch.cartesian_prod(*axes).reshape(-1, len(grid))


def normalise(points: Tensor, extent: Tensor) -> Tensor:
    """The points, in coordinates in which the extent is `[-1, 1]^d`."""
    return (points - extent.mean(1)) / (extent.diff()[:, 0] / 2)


def resample(values: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Interpolate a batch of functions linearly onto another grid over the same domain."""
    if values.shape[1:] == grid:
        return values
    return resize(values[:, None].double(), grid)[:, 0]


def resize(fields: Tensor, grid: tuple[int, ...]) -> Tensor:
    """As `resample`, for functions with channels: `(N, K, *old)` becomes `(N, K, *grid)`."""
    mode = ("linear", "bilinear", "trilinear")[len(grid) - 1]
    return nn.functional.interpolate(fields, grid, mode=mode, align_corners=True)


def interpolate(fields: Tensor, points: Tensor) -> Tensor:
    """Interpolate `(N, K, *grid)` fields linearly at points of `[-1, 1]^d`: `(N, K, M)`.

    The points are `(M, d)`, or `(N, M, d)` if each sample has its own. Coordinates beyond the
    grid's `d` are ignored. Outside the grid, a field has the value of the nearest edge.

    >>> import torch
    >>> from pinnlib.operators import interpolate
    >>> interpolate(torch.tensor([[[0.0, 10.0, 30.0]]]), torch.tensor([[-1.0], [0.5]]))
    tensor([[[ 0., 20.]]])
    """
    points = points[..., : fields.ndim - 2]
    if fields.ndim == 3:  # grid_sample needs two or three axes
        fields, points = fields[..., None], nn.functional.pad(points, (0, 1))
    points = points.flip(-1).expand(len(fields), -1, -1)  # and takes the last coordinate first
    points = points.unflatten(1, (*[1] * (fields.ndim - 3), -1))
    values = nn.functional.grid_sample(fields, points, padding_mode="border", align_corners=True)
    return values.flatten(2)


def _from_sensors(values: Tensor, sensors: Tensor, points: Tensor) -> Tensor:
    """Interpolate `(N, n)` values at the sensors, as a constant plus a sum of distances to them.

    This is interpolation by radial basis functions. In one dimension it is piecewise linear.
    """
    from scipy.spatial import KDTree

    k = min(NEIGHBOURS, len(sensors))
    distance, near = map(torch.from_numpy, KDTree(sensors).query(points, range(1, k + 1)))
    system = nn.functional.pad(torch.cdist(sensors[near], sensors[near]), (0, 1, 0, 1), value=1)
    system[:, k, k] = 0
    weights = torch.linalg.solve(system, nn.functional.pad(distance, (0, 1), value=1))[:, :k]
    columns = values.T.double().contiguous()
    return nn.functional.embedding_bag(near, columns, per_sample_weights=weights, mode="sum").T
