"""The trace of the neural tangent kernel of each loss, from the rows of the Jacobian."""

from collections import Counter
from collections.abc import Sequence

from torch import Tensor, nn

from pinnlib.checks import check_memory
from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.engine.losses import Magnitudes
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.problem import Problem


def kernel_traces(
    problem: Problem,
    network: nn.Module,
    drawn: Sequence[Columns],
    theta: Tensor,
    units: Tensor,
    magnitudes: Magnitudes | None = None,
) -> dict[str, float]:
    """Each loss's mean of |gradient of a residual|^2, by the network's part of theta / units."""
    residuals = Residuals(problem, network, drawn)
    check_memory(len(residuals(theta)) * len(theta), "NTK weighting", "give it fewer points")
    squares = residuals.jacobian(theta).mul_(units)[:, : residuals.size].square_().sum(1)
    traces, position = dict.fromkeys(problem.losses, 0.0), Counter[object]()
    for block, rows in zip(residuals.blocks(theta), squares.split(residuals.lengths), strict=True):
        size = magnitudes[block.part][position[block.part]] if magnitudes else 1.0
        traces[block.part.loss] += rows.mean().item() / size**2
        position[block.part] += 1
    return traces
