"""Samples of an operator: input functions, and their output functions at given points."""

import copy
from collections.abc import Mapping
from operator import length_hint
from typing import Any

import torch
from torch import Tensor, nn

from pinnlib.checks import as_array, check_memory
from pinnlib.operators.inputs import Layout, as_inputs, as_tensor, count, named, take


def as_points(points: Any, name: str = "points") -> Tensor:
    """Return points as `(M, d)`, or `(N, M, d)` for each sample's own. A flat list is on a line.

    If the samples have different numbers of points, each repeats its last point as needed.
    """
    if _is_ragged(points):
        rows, most = [as_points(row) for row in points], max(map(len, points))
        points = [row[torch.arange(most).clamp(max=len(row) - 1)].numpy() for row in rows]
    points = as_tensor(points, name)
    return points[:, None] if points.ndim == 1 else points


def boundary_factor(points: Tensor, boundary: Tensor) -> Tensor:
    """Return `1 / sum(1 / distance)` over the boundary's segments: zero on them, else positive.

    `points` is `(..., d)` and `boundary` is `(S, 2, d)`, the two ends of each segment.

    >>> import torch
    >>> from pinnlib.operators import boundary_factor
    >>> ends = torch.tensor([[[0.0], [0.0]], [[1.0], [1.0]]])  # the two ends of [0, 1]
    >>> boundary_factor(torch.tensor([[0.0], [0.5]]), ends).tolist()  # x (1 - x)
    [0.0, 0.25]
    """
    check_memory(
        2 * points[..., 0].numel() * boundary.numel(), "the boundary factor", "use fewer segments"
    )
    start, end = boundary.to(points).unbind(1)
    along, offset = end - start, points[..., None, : start.shape[1]] - start
    length = along.square().sum(-1).clamp_min(torch.finfo(points.dtype).tiny)
    nearest = ((offset * along).sum(-1) / length).clamp(0, 1)
    distance = (offset - nearest[..., None] * along).norm(dim=-1)
    return 1 / (1 / distance).sum(-1)


class OperatorData:
    """`N` samples of an operator: its inputs, and its output functions at `M` points.

    Arrays, tensors and lists are all accepted, in any units, and kept as tensors.

    Args:
        inputs: `(N, n)`, `(N, n1, n2)` or `(N, n1, n2, n3)`: values on an even grid that includes
            its edges. For several inputs, give a dictionary of such arrays and of scalar
            parameters, `(N,)`. Each is scaled on its own. Their grids may differ in resolution,
            and an input with fewer axes than another is constant along the remaining ones.
        points: `(M, d)`: where the outputs are known. `(M,)` is read as `(M, 1)`. If each sample
            has its own points, give `(N, M, d)`, or a list of `N` arrays of any lengths.
        outputs: `(N, M)`, or `(N, M, C)` for `C` components, or a list like that of the points.
            NaN marks a missing value, which counts in no loss or error.
        boundary: `(S, 2, d)`: the ends of straight segments on which every output is zero, if
            there are any. A model then vanishes there exactly. A segment with equal ends is a
            point, and one with fewer than `d` coordinates holds for all values of the others.
            Both ends of the line from 0 to 4 are `[[[0], [0]], [[4], [4]]]`.
        extent: `((x0, x1), (y0, y1))`, one pair for each axis of the grid: the coordinates of its
            first and last nodes. The axes are the first coordinates of the points, in the same
            order. `network="local"` needs it.
        sensors: `(n, d)`: the positions of the values of `(N, n)` inputs that are not on an even
            grid. For named inputs, a dictionary with the positions of those that are not. A
            model interpolates the values onto a grid over the extent, or over the sensors.

    >>> import torch
    >>> import pinnlib as pl
    >>> inputs = {"load": torch.ones(8, 16), "stiffness": torch.ones(8)}
    >>> data = pl.OperatorData(inputs, torch.linspace(0, 1, 5), torch.ones(8, 5), extent=[(0, 1)])
    >>> data[:3]
    OperatorData(load (3, 16), stiffness (3,), points (5, 1), outputs (3, 5))
    """

    def __init__(
        self,
        inputs: Any,
        points: Any,
        outputs: Any,
        boundary: Any = None,
        *,
        extent: Any = None,
        sensors: Any = None,
    ) -> None:
        self.inputs: Any = as_inputs(inputs)
        self.points, self.outputs = as_points(points), _as_outputs(outputs, points)
        if self.points.shape == self.outputs.shape[:2] and self.points.shape[-1] > 3:
            self.points = self.points[..., None]  # each sample has its own points on a line
        self.boundary = None if boundary is None else as_tensor(boundary, "boundary")
        self.extent = None if extent is None else torch.atleast_2d(as_tensor(extent, "extent"))
        self._check_shapes()
        self.layout = _layout(self.inputs, sensors, self.extent)
        if self.boundary is not None:
            self._check_boundary(self.boundary)

    def _check_shapes(self) -> None:
        arrays, shape = named(self.inputs).values(), self.outputs.shape
        least = 1 if isinstance(self.inputs, dict) else 2
        if (
            any(not least <= values.ndim <= 4 for values in arrays)
            or len(shape) not in (2, 3)
            or shape[0] != len(self)
            or self.points.shape[:-1] not in (shape[1:2], shape[:2])
            or any(0 in values.shape for values in (*arrays, self.points, self.outputs))
        ):
            raise ValueError(
                f"the shapes in {self} do not fit: they must be inputs (N, n), (N, n1, n2) or "
                "(N, n1, n2, n3), points (M, d) or (N, M, d), and outputs (N, M) or (N, M, C), "
                "with no size zero"
            )
        missing = self.outputs.isnan().reshape(*shape[:2], -1).all(1)
        for axis, kind in enumerate(("component", "sample")):
            if empty := missing.all(axis).nonzero().flatten().tolist():
                raise ValueError(f"the outputs of {kind} {empty[0]} are all NaN: leave it out")

    def _check_boundary(self, boundary: Tensor) -> None:
        shape, d = tuple(boundary.shape), self.points.shape[-1]
        if len(shape) != 3 or shape[1] != 2 or shape[2] > d or 0 in shape:
            raise ValueError(
                f"boundary has shape {shape}, but must be (S, 2, {d}): S segments. On a line, the "
                "ends 0 and 4 are [[[0], [0]], [[4], [4]]]"
            )
        factor, size = boundary_factor(self.points, boundary), self.outputs.nan_to_num().abs()
        on_boundary = size[(factor <= 1e-6 * factor.max()).expand(size.shape[:2])]
        if (on_boundary > 0.05 * size.amax(dim=(0, 1))).any():
            raise ValueError(
                f"outputs reach {on_boundary.max():.3g} on the boundary, where they must be zero: "
                "subtract the boundary values, or leave the boundary out"
            )

    def __len__(self) -> int:
        return count(self.inputs)

    def __getitem__(self, samples: Any) -> "OperatorData":
        """Select samples by a slice, an index, a list of indices or a mask."""
        rows, subset = torch.arange(len(self))[samples].reshape(-1), copy.copy(self)
        if not len(rows):
            raise ValueError(f"{samples} selects none of the {len(self)} samples")
        subset.inputs, subset.outputs = take(self.inputs, rows), self.outputs[rows]
        subset.points = self.points[rows] if self.points.ndim == 3 else self.points.clone()
        return subset

    def __repr__(self) -> str:
        arrays = [*named(self.inputs).items(), ("points", self.points), ("outputs", self.outputs)]
        return f"OperatorData({', '.join(f'{name} {tuple(v.shape)}' for name, v in arrays)})"


def _is_ragged(rows: Any) -> bool:
    lengths = set(map(length_hint, rows)) if isinstance(rows, list | tuple) else set()
    return len(lengths) > 1 and 0 not in lengths


def _as_outputs(outputs: Any, points: Any) -> Tensor:
    """The outputs as a tensor, in which NaN fills the rows of samples that have fewer points."""
    if _is_ragged(points) or _is_ragged(outputs):
        if list(map(length_hint, points)) != list(map(length_hint, outputs)):
            raise ValueError("points and outputs must have the same length for each sample")
        rows = [torch.from_numpy(as_array("outputs", row)) for row in outputs]
        outputs = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=torch.nan)
    outputs = torch.from_numpy(as_array("outputs", outputs))
    if outputs.isinf().any():
        raise ValueError(f"'outputs' holds infinity at {outputs.isinf().nonzero()[0].tolist()}")
    return outputs


def _layout(inputs: Any, sensors: Any, extent: Tensor | None) -> Layout:
    """Check the sensors and the extent against the inputs."""
    shapes = {name: tuple(values.shape[1:]) for name, values in named(inputs).items()}
    if not isinstance(sensors, Mapping):
        sensors = {name: sensors for name, shape in shapes.items() if shape and sensors is not None}
    sensors = {
        name: as_points(positions, "sensors").double() for name, positions in sensors.items()
    }
    for name, positions in sensors.items():
        if positions.shape[:-1] != shapes.get(name) or not 0 < positions.shape[-1] <= 3:
            raise ValueError(
                f"the sensors of {name!r} have shape {tuple(positions.shape)}, and one sample has "
                f"{shapes}: for values (N, n), give sensors (n, d) with up to three coordinates"
            )
        if len(positions.unique(dim=0)) < len(positions):
            raise ValueError(
                f"two sensors of {name!r} have the same position: average their values"
            )
    d = len(Layout(shapes, sensors).grid)
    if any(positions.shape[1:] != (d,) for positions in sensors.values()):
        raise ValueError(f"all sensors must be (n, {d}), with as many coordinates as the grid")
    if extent is None and sensors:
        low, high = torch.cat(list(sensors.values())).aminmax(dim=0)
        extent = torch.stack([low, high.where(high > low, low + 1)], 1)
    if extent is not None and (extent.shape != (d, 2) or (extent.diff() == 0).any()):
        raise ValueError(
            f"extent is {extent.tolist()}, but must have two different coordinates, those of the "
            f"first and the last node, for each of the {d} axes of the grid"
        )
    return Layout(shapes, sensors, None if extent is None else extent.double())
