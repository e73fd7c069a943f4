"""What `train` and `solve` return: a network that approximates the solution of a problem."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pinnlib import storage
from pinnlib.balancing.base import Balancer
from pinnlib.balancing.statistics import pool_flat
from pinnlib.checks import as_numbers, check_count, warn_outside
from pinnlib.monitor import Status, warn
from pinnlib.pinn import checkpoint
from pinnlib.pinn.engine.losses import Losses
from pinnlib.pinn.engine.smoothness import check_network
from pinnlib.pinn.network import Network, assign, build, flatten, trainable
from pinnlib.pinn.problem.meshes import write_mesh
from pinnlib.pinn.problem.problem import Counts, Problem
from pinnlib.pinn.problem.solids import Columns, Tree
from pinnlib.pinn.quantities import Quantity, compute, needs, split
from pinnlib.pinn.region import (
    Mesh,
    contains,
    given_points,
    mesh_of_points,
    mesh_of_region,
    region_of,
)
from pinnlib.pinn.verdict.faults import Fault

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(eq=False, repr=False)
class Fit:
    """A fitted network, with the unknowns that were found and the record of the run.

    `status` says why the run ended, as a `Status`, and `stop_reason` says it in words.

    The verdict needs no exact solution. `converged` means that `error_estimate`, an estimate of the
    largest relative L2 error of any field, is below 0.003, and that no nearby function solves the
    problem too. Otherwise `faults` holds each `Fault` that was found. `standard_errors` gives the
    uncertainty that the noise of the observations leaves in each of the `unknowns`. The verdict
    cannot exclude a distant second solution of a nonlinear problem. It recognises a condition that
    is built into a module only on the faces of a box; state any other as a term too. A field that
    is zero has its error measured against the size that the other terms suggest for it.

    `records` holds the rows of `history` as dictionaries, so a callback finds the current step in
    ``fit.records[-1]["step"]``.

    >>> import pinnlib as pl
    >>> line = pl.Box(x=(0, 1))
    >>> fit = pl.train(pl.Problem(pl.Term(line, lambda u, x: u - x), {}), steps=10, points=32)
    >>> fit.predict("u", "u_x", x=[0.2, 0.5, 0.8])["u_x"].shape
    (3,)
    """

    network: nn.Module
    coordinates: tuple[str, ...]
    fields: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    unknowns: dict[str, float]
    problem: Problem | None = None
    balancer: Balancer | None = None
    records: list[dict[str, float]] = field(default_factory=list)
    converged: bool = False
    status: Status = Status.RUNNING
    faults: tuple[Fault, ...] = ()
    error_estimate: float = math.nan
    standard_errors: dict[str, float] = field(default_factory=dict)
    stop_reason: str = "not finished"
    state: dict[str, Any] = field(default_factory=dict)  # what an optimiser needs to go on
    region: Tree | None = None  # the shape of the domain, unless that is a box or Points

    @property
    def history(self) -> "DataFrame":
        """A row for each recorded step: `step`, `loss_*`, `weight_*`, the unknowns, and more."""
        import pandas as pd

        return pd.DataFrame(self.records)

    def predict(self, /, *quantities: Quantity, **coordinates: Any) -> dict[str, np.ndarray]:
        """Arrays by name: the fields, or the given quantities, at coordinates that broadcast.

        A quantity is the name of a field or a derivative, or a function that is written as for a
        `Term`. A keyword names a function, as in ``flux=lambda u_x: -u_x``, or gives it a further
        column, such as ``normal_x``. Several components are stacked along a new first axis.

        Outside a shape, or well outside a box, the answer comes with a warning; see `contains`.
        """
        named, coordinates = split(quantities, coordinates)
        named = named or {name: name for name in self.fields}
        columns = {name for each in named.values() for name in needs(each)} - {*self.fields}
        points, shape = self._points(coordinates, columns)
        for name in self.ranges.keys() - getattr(self.network, "periodic", ()):
            if not self.region:
                warn_outside(name, points[name], *self.ranges[name])
        if self.region and len(outside := np.flatnonzero(~self.contains(**points))):
            place = ", ".join(f"{name} = {points[name][outside[0]]:g}" for name in self.ranges)
            warn(
                f"{len(outside)} of the points, such as {place}, lie outside the domain, where no "
                "equation was imposed: select the others with fit.contains"
            )
        found = compute(self, named, points)
        return {name: values.reshape(values.shape[:-1] + shape) for name, values in found.items()}

    def contains(self, /, **coordinates: Any) -> np.ndarray:
        """Whether each point lies in the domain or on its boundary; for `Points`, in their box."""
        points, shape = self._points(coordinates, coordinates.keys())
        for name in getattr(self.network, "periodic", ()):
            low, high = self.ranges[name]
            points[name] = low + (points[name] - low) % (high - low)
        return contains(self.region, self.ranges, points).reshape(shape)

    def residuals(self, points: Counts = None, seed: int = 0) -> dict[str, float]:
        """The square root of each loss, on new points: a check that needs no exact solution.

        A term on `Points` has no new points to draw, so its value comes with a warning.
        """
        for term in self._problem().terms:
            if term.is_on_given_points:
                warnings.warn(
                    f"{term.label} was evaluated on its own Points, which training has used: its "
                    "residual between those points was not checked",
                    stacklevel=2,
                )
        return {name: loss**0.5 for name, (loss, _) in self._measure(points, seed).items()}

    def gradients(self, points: Counts = None, seed: int = 0) -> dict[str, np.ndarray]:
        """Each loss's gradient on new points, pooled as the balancers pool it."""
        sizes = [parameter.numel() for parameter in trainable(self.network)]
        return {name: pool_flat(g, sizes) for name, (_, g) in self._measure(points, seed).items()}

    def plot(self, /, *quantities: Quantity, **fixed: Any) -> "Figure":
        """Draw the fields, or quantities as for `predict`; see `pinnlib.display.plot_fit`."""
        from pinnlib.display import plot_fit

        return plot_fit(self, *quantities, **fixed)

    def export(self, path: str | os.PathLike[str], /, *quantities: Quantity, **fixed: Any) -> None:
        """Write the fields, and any quantities as for `predict`, on a mesh of the domain.

        The extension chooses a format of meshio; ParaView reads ".vtu". Fix all but two or three
        coordinates, as in ``t=0.5``. A quantity with two or three components becomes a vector.
        """
        named, fixed = split((*self.fields, *quantities), fixed)
        if len(self.ranges.keys() - fixed) not in (2, 3) or fixed.keys() - self.ranges:
            raise ValueError(f"export needs two or three of {self.coordinates} left free")
        nodes, cells = self._mesh(fixed)
        write_mesh(path, nodes, cells, compute(self, named, self._points(nodes | fixed)[0]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit for `load`, with all that is needed to go on, but not the problem."""
        storage.write(path, "fit", checkpoint.encode(self))

    def history_row(self, step: int, columns: Mapping[str, float]) -> dict[str, float]:
        """A row of the history, with the unknowns under their own names.

        Another column with an unknown's name gets a trailing underscore, and so does an unknown
        that is called "step".
        """
        unknowns = {name + "_" * (name == "step"): v for name, v in self.unknowns.items()}
        others = {name + "_" * (name in unknowns): value for name, value in columns.items()}
        return {"step": step} | unknowns | others

    def theta(self) -> Tensor:
        """All that is trained, as one vector: the network's parameters, then the unknowns."""
        parameters = flatten(self.network)
        return torch.cat([parameters, self._problem().encode(self.unknowns).to(parameters)])

    def set_theta(self, theta: Tensor) -> None:
        """The reverse of `theta`."""
        size = len(theta) - len(self.unknowns)
        assign(self.network, theta[:size])
        found = self._problem().decode(theta[size:].cpu().double())  # so that `theta` undoes it
        self.unknowns = {name: value.item() for name, value in found.items()}

    def _points(self, given: dict[str, Any], others: Any = ()) -> tuple[Columns, tuple[int, ...]]:
        """The coordinates, and any of the `others`, as flat columns; and their common shape."""
        if not {*self.coordinates} <= given.keys() <= {*self.coordinates, *others}:
            raise ValueError(
                f"predict needs {list(self.coordinates)}, not {list(given)}: give each by "
                f"name, as in {self.coordinates[0]}=0.5"
            )
        arrays = {name: as_numbers(name, values) for name, values in given.items()}
        try:
            grids = np.broadcast_arrays(*arrays.values())
        except ValueError:
            shapes = {name: array.shape for name, array in arrays.items()}
            raise ValueError(f"the coordinates' shapes do not broadcast: {shapes}") from None
        return {name: g.flatten() for name, g in zip(arrays, grids, strict=True)}, grids[0].shape

    def _mesh(self, fixed: dict[str, float]) -> Mesh:
        cloud = given_points(self.problem, fixed)
        if cloud:
            return mesh_of_points(cloud, list(cloud))
        return mesh_of_region(self.region, self.ranges, fixed)

    def _problem(self) -> Problem:
        if self.problem is None:
            raise ValueError("a loaded fit does not hold its equations: set fit.problem first")
        return self.problem

    def _measure(self, points: Counts, seed: int) -> dict[str, tuple[float, np.ndarray]]:
        problem = self._problem()
        drawn = problem.draw(points, np.random.default_rng([seed, 1]))  # training uses no such seed
        losses, gradients = Losses(problem, [self.network], [drawn])(self.theta()[None])
        pairs = zip(losses[0].tolist(), gradients[0].cpu().numpy(), strict=True)
        return dict(zip(problem.losses, pairs, strict=True))

    def __repr__(self) -> str:
        found = "".join(f", {name} = {value:.6g}" for name, value in self.unknowns.items())
        return f"Fit({', '.join(self.fields)}{found}: {self.stop_reason})"


def first_fit(
    problem: Problem,
    network: Network | None,
    start: Fit | None,
    *,
    widths: Sequence[int],
    seed: int,
    dtype: torch.dtype,
    device: str | torch.device,
) -> Fit:
    """The fit that a run begins with: a copy of `start`, or `network`, or else new `widths`."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a Problem, not {type(problem).__name__}")
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
    check_count("seed", seed, least=0)
    names = (problem.coordinates, problem.fields)
    if start is not None:
        if not isinstance(start, Fit) or (start.coordinates, start.fields) != names:
            raise ValueError(f"start must be a Fit with the coordinates and fields {names}")
        same = isinstance(network, Sequence) and getattr(start.network, "widths", 0) == (*network,)
        if isinstance(network, Sequence) and not same:
            raise ValueError(f"start brings its own network, which is not {network}")
        network = start.network
    chosen = widths if network is None else network
    module = build(chosen, problem, int(seed))
    try:
        module.to(device=device, dtype=dtype)
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(f"cannot use {dtype} on the device {device!r}: {error}") from error
    check_network(module, problem)
    first = problem.decode(problem.encode(start.unknowns if start else {}))
    unknowns = {name: value.item() for name, value in first.items()}
    return Fit(module, *names, problem.ranges, unknowns, problem, region=region_of(problem))
