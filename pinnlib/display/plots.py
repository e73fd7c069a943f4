"""Plots of a trained PINN: its solution fields, and its training history."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from pinnlib.display.style import COLORS
from pinnlib.pinn.quantities import Quantity, compute, split
from pinnlib.pinn.region import given_points

Fit = Any  # `pinnlib.Fit`, which imports this module for its `plot`
LEGEND = {"columnspacing": 0.8, "handlelength": 1.0, "handletextpad": 0.4, "borderaxespad": 0}


def plot_fit(fit: Fit, /, *quantities: Quantity, **fixed: Any) -> Figure:
    """Draw each field, or each quantity as for `Fit.predict`, on the domain of the equation.

    One free coordinate gives curves, and two give filled colour maps. Fix others by name:
    ``t=0.5``. If more are free, the last is shown at three values and the others at their middle.
    A loaded fit whose domain was ``Points`` is drawn on its bounding box until ``fit.problem`` is
    set.

    >>> import pinnlib as pl
    >>> from pinnlib.display import plot_fit
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1), t=(0, 1)), lambda u, x: u - x), {})
    >>> figure = plot_fit(pl.train(problem, steps=1, points=8), "u", "u_x", t=0.5)
    >>> [axes.get_title() for axes in figure.axes]
    ['u at t = 0.5', 'u_x at t = 0.5']
    """
    named, fixed = split(quantities, fixed)
    free = [name for name in fit.coordinates if name not in fixed]
    if not free or not set(fixed) <= set(fit.coordinates):
        raise ValueError(f"plot can fix some of {fit.coordinates}, but not {tuple(fixed)}")
    if len(free) > 2:
        free.sort(key=lambda name: name == "t")
    shown, rest = free[:2], free[2:]
    slices = [{name: float(np.mean(fit.ranges[name])) for name in rest} | fixed]
    if rest:
        low, high = fit.ranges[rest[-1]]
        inset = (high - low) / 4 * (bool(fit.region) and rest[-1] != "t")  # a ball ends in a point
        slices = [slices[0] | {rest[-1]: v} for v in np.linspace(low + inset, high - inset, 3)]
    named = named or {name: name for name in fit.fields}
    samples = [_slice_points(fit, shown, at) for at in slices]
    found = [
        compute(fit, named, fit._points(nodes | at)[0])
        for (nodes, _), at in zip(samples, slices, strict=True)
    ]
    panels = {}
    for name in named:  # a quantity with several components has a panel for each
        arrays = [np.atleast_2d(each[name]) for each in found]
        for k, component in enumerate(zip(*arrays, strict=True)):
            panels[name + f"[{k}]" * (len(arrays[0]) > 1)] = component
    figure, axes = _panels(len(panels), 3) if rest else _panels(1, len(panels))
    for (name, values), row in zip(panels.items(), axes.reshape(len(panels), -1), strict=True):
        tail = 1e-3 if getattr(fit.network, "corners", None) else 0  # such values are unbounded
        low, high = np.nanquantile(np.hstack(values), [tail, 1 - tail])
        for ax, at, (nodes, cells), value in zip(row, slices, samples, values, strict=True):
            title = ", ".join(f"{key} = {number:.3g}" for key, number in at.items())
            ax.set(title=f"{name} at {title}" if at else name, xlabel=shown[0])
            ax.set_ylabel(shown[1] if shown[1:] else name)
            place = [nodes[key] for key in shown]
            if len(shown) == 1:
                ax.plot(*place, np.where(cells, value, np.nan))
            elif cells is None:
                image = ax.pcolormesh(*place, value.reshape(place[0].shape), vmin=low, vmax=high)
            else:
                image = ax.tripcolor(*place, cells, value, shading="gouraud", vmin=low, vmax=high)
                ax.set_aspect("equal" if set(shown) <= {"x", "y", "z"} else "auto")
        if len(shown) == 2:
            figure.colorbar(image, ax=row, extend="both" if tail else "neither")
    return figure


def _slice_points(fit: Fit, shown: list[str], at: dict[str, float]) -> tuple[dict[str, Any], Any]:
    """A slice's nodes, with its triangles; for a curve, with its mask; for a box, with None."""
    if len(shown) == 2 and (fit.region or given_points(fit.problem, at)):
        return fit._mesh(at)
    ticks = np.meshgrid(*(np.linspace(a, b, 161) for a, b in map(fit.ranges.get, shown)))
    grid = dict(zip(shown, ticks, strict=True))
    if not (inside := fit.contains(**grid, **at)).any():
        raise ValueError(f"the slice {at} lies outside the domain, which spans {fit.ranges}")
    return grid, inside if len(shown) == 1 else None


def plot_history(fit: Fit) -> Figure:
    """Plot the losses against the step, and any loss weights and unknown coefficients.

    >>> import pinnlib as pl
    >>> from pinnlib.display import plot_history
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u, x: u - x), {})
    >>> plot_history(pl.train(problem, steps=5, points=8)).axes[0].get_ylabel()
    'loss'
    """
    history = fit.history.set_index("step")
    panels = {
        kind: {c.removeprefix(f"{kind}_"): history[c] for c in history if c.startswith(f"{kind}_")}
        for kind in ("loss", "weight")
    }
    panels |= {name: {name: history[name]} for name in fit.unknowns}
    panels = {label: curves for label, curves in panels.items() if curves}
    figure, axes = _panels((len(panels) + 1) // 2, min(len(panels), 2))
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    for ax, (label, curves) in zip(axes.flat, panels.items(), strict=False):
        for name, curve in curves.items():
            ax.plot(curve, color=COLORS.get(name), label=name)
        ax.set(xlabel="step", ylabel=label)
        if label not in fit.unknowns:
            ax.set_yscale("log")
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, **LEGEND)
    return figure


def _panels(rows: int, columns: int) -> tuple[Any, Any]:
    size = (3 * columns + 1, 3 * rows)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    # A notebook shows a returned figure, and would then show it again if it were still open.
    vars(figure)["_repr_mimebundle_"] = lambda **_: plt.close(figure)
    return figure, axes
