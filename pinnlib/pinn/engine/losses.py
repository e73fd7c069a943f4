"""A problem's losses at fixed points, with their gradients, for several runs at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn

from pinnlib.pinn.engine.batching import run_batches
from pinnlib.pinn.engine.derivatives import evaluate
from pinnlib.pinn.engine.residuals import ChunkGroup
from pinnlib.pinn.network import trainable
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm

Magnitudes = Mapping[BoundTerm, Sequence[float]]  # one for each tensor that a term returns
# Weights for a block of residuals, (runs, points), given the runs, the loss and the block's name.
Weigh = Callable[[slice, str, str, Tensor], Tensor]


class Losses:
    """The losses as a function of theta: each run's network parameters, then its unknowns.

    With `magnitudes`, each residual is divided by its magnitude before it is squared.
    """

    def __init__(
        self,
        problem: Problem,
        networks: Sequence[nn.Module],
        drawn: Sequence[Sequence[Columns]],
        magnitudes: Magnitudes | None = None,
    ) -> None:
        self.problem, self.networks, self.magnitudes = problem, networks, magnitudes
        self.size = sum(parameter.numel() for parameter in trainable(networks[0]))
        self.batches = run_batches(problem, networks[0], drawn)

    def __call__(
        self, theta: Tensor, weights: Tensor | None = None, weigh: Weigh | None = None
    ) -> tuple[Tensor, Tensor]:
        """The losses, (runs, losses), and gradients, (runs, totals, parameters).

        With `weights`, (runs, losses), there is one total: the weighted sum. Without, each loss
        is a total of its own. `weigh` gives each residual a weight before it is squared.
        """
        found = []
        for runs, groups in self.batches:
            own = self.networks[runs], theta[runs], None if weights is None else weights[runs]
            of_runs = weigh and partial(weigh, runs)
            each = (self.contribution(*own, g, of_runs, i) for i, g in enumerate(groups))
            found.append(reduce(lambda a, b: (a[0].add_(b[0]), a[1].add_(b[1])), each))
        losses, gradients = zip(*found, strict=True)
        return found[0] if len(found) == 1 else (torch.cat(losses), torch.cat(gradients))

    @torch.enable_grad()
    def contribution(
        self,
        networks: Sequence[nn.Module],
        theta: Tensor,
        weights: Tensor | None,
        group: ChunkGroup,
        weigh: Callable[[str, str, Tensor], Tensor] | None,
        number: int,
    ) -> tuple[Tensor, Tensor]:
        """What the pass with this `number` adds to the losses and the gradients."""
        runs, names = theta.shape[0], self.problem.losses
        losses = theta.new_zeros(runs, len(names))
        gradients = theta.new_zeros(runs, len(names) if weights is None else 1, theta.shape[1])
        jet, pullback = evaluate(
            networks, theta[:, : self.size], group.inputs, group.rows, group.value_only_points
        )
        # Autograd differentiates only the terms' own few operations, from the jet to the residuals.
        leaf = jet.reshape(runs, -1).squeeze(0).requires_grad_()
        unknowns = theta[:, None, self.size :].requires_grad_()
        each_loss = losses.unbind(1)
        factors = [2] * len(names) if weights is None else (2 * weights).split(1, dim=1)
        totals = defaultdict(list)
        blocks = group.residuals(leaf, self.problem.decode(unknowns))
        for block, (chunk, position, residual) in enumerate(blocks):
            if self.magnitudes:
                residual = residual / self.magnitudes[chunk.term][position]
            if weigh:
                r = residual.detach().reshape(runs, -1)
                residual = residual * weigh(chunk.term.loss, f"{number}.{block}", r).flatten()
            index, r = names.index(chunk.term.loss), residual.detach().reshape(runs, -1)
            weighted = r * chunk.fraction
            each_loss[index].add_(torch.linalg.vecdot(weighted, r))
            if residual.requires_grad:
                slope = weighted.mul_(factors[index]).flatten()  # of the total, by each residual
                totals[index if weights is None else 0].append((residual, slope))
        for index, pairs in totals.items():
            outputs, slopes = zip(*pairs, strict=True)
            adjoint, of_unknowns = torch.autograd.grad(
                outputs, [leaf, unknowns], slopes, retain_graph=True, materialize_grads=True
            )
            gradients[:, index] = torch.cat([pullback(adjoint.view_as(jet)), of_unknowns[:, 0]], 1)
        return losses, gradients
