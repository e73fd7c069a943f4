"""All of a problem's residuals as one vector r, and the Jacobian of that vector."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pinnlib.pinn.engine import taylor
from pinnlib.pinn.engine.batching import chunk_groups
from pinnlib.pinn.engine.derivatives import evaluate, supports_taylor_mode
from pinnlib.pinn.engine.residuals import ChunkGroup, whole_terms
from pinnlib.pinn.network import trainable
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm


class Block(NamedTuple):
    """One tensor that a term returns, with its partial derivatives at each of the term's points."""

    part: BoundTerm
    residual: Tensor
    by_jet: Tensor  # (fields, rows, points)
    by_unknown: Tensor  # (points, unknowns)
    rows: taylor.MultiIndices


class Residuals:
    """r as a function of theta, on given points. `lengths` holds the length of each block."""

    def __init__(self, problem: Problem, network: nn.Module, drawn: Sequence[Columns]) -> None:
        self.problem, self.network, self.drawn = problem, network, drawn
        self.size = sum(parameter.numel() for parameter in trainable(network))
        self.lengths: list[int] = []

    @cached_property
    def shared_passes(self) -> list[ChunkGroup]:
        return chunk_groups(self.problem, self.network, [self.drawn])

    @cached_property
    def term_passes(self) -> list[ChunkGroup]:
        chunks = whole_terms(self.problem, [self.drawn])
        return [ChunkGroup(self.problem, self.network, [chunk]) for chunk in chunks]

    def __call__(self, theta: Tensor) -> Tensor:
        unknowns = self.problem.decode(theta[None, None, self.size :])
        blocks: dict[tuple[BoundTerm, int], list[Tensor]] = {}
        for group in self.shared_passes:
            jet = self._jet(group, theta).flatten()
            for chunk, position, residual in group.residuals(jet, unknowns):
                blocks.setdefault((chunk.term, position), []).append(residual)
        self.lengths = [sum(map(len, block)) for block in blocks.values()]
        return torch.cat([residual for block in blocks.values() for residual in block]).to(theta)

    def blocks(self, theta: Tensor, constant: Tensor | None = None) -> list[Block]:
        """The blocks of r: for the network's fields, or for fields of these `constant` values."""
        found = []
        for group in self.term_passes:
            if constant is None:
                jet = self._jet(group, theta)
            else:
                jet = theta.new_zeros(len(constant), len(group.rows), group.chunks[0].points)
                jet[:, 0] = constant[:, None]
            # An integral's slopes are made densities, so that their mean is the integral's slope.
            n = group.chunks[0].term.term.nodes
            for block in self._blocks(group, jet, theta):
                found.append(
                    block._replace(by_jet=n * block.by_jet, by_unknown=n * block.by_unknown)
                )
        return found

    def jacobian(self, theta: Tensor) -> Tensor:
        """The derivative of each residual with respect to each entry of `theta`."""
        if not self.lengths:
            self(theta)
        J = theta.new_empty(sum(self.lengths), len(theta))
        outputs = iter(J.split(self.lengths))
        for group in self.term_passes:
            if supports_taylor_mode(self.network):
                layers = self.network.unflatten(theta[None, : self.size])
                jets, tape = taylor.forward(layers, group.inputs, group.rows)
                jet, fill = jets[0], partial(by_layers, layers, tape)
            else:
                jet, fill = self._jet(group, theta), partial(by_vmap, self.network, group.inputs[0])
            for block in self._blocks(group, jet, theta):
                out, together = next(outputs), block.part.term.group
                by_point = out if together == 1 else out.new_empty(jet.shape[2], len(theta))
                fill(block, by_point[:, : self.size])
                by_point[:, self.size :] = block.by_unknown
                if together > 1:
                    torch.sum(by_point.unflatten(0, (-1, together)), 1, out=out)
        return J

    def _jet(self, group: ChunkGroup, theta: Tensor) -> Tensor:
        parameters, points = theta[None, : self.size], group.value_only_points
        return evaluate([self.network], parameters, group.inputs, group.rows, points)[0][0]

    @torch.enable_grad()
    def _blocks(self, group: ChunkGroup, jet: Tensor, theta: Tensor) -> list[Block]:
        """A residual depends on its own point alone, so the gradient of a sum holds all slopes."""
        jet = jet.clone().requires_grad_()
        unknowns = theta[self.size :].repeat(jet.shape[2], 1).requires_grad_()
        found = []
        for chunk, _, residual in group.residuals(
            jet.flatten(), self.problem.decode(unknowns[None])
        ):
            total = residual.sum().requires_grad_()
            a, b = torch.autograd.grad(total, [jet, unknowns], None, True, materialize_grads=True)
            found.append(Block(chunk.term, residual.detach(), a, b, group.rows))
        return found


def by_layers(layers: taylor.Layers, tape: taylor.Tape, block: Block, out: Tensor) -> None:
    """One backward pass, which stops short of adding up the points as a gradient would."""
    end = out.shape[1]
    for inputs, adjoint, _ in taylor.backward(layers, tape, block.by_jet[None], block.rows):
        g = adjoint.view(-1, len(block.rows), len(out)).permute(2, 0, 1).contiguous()
        a = inputs.view(-1, len(block.rows), len(out)).permute(2, 1, 0).contiguous()
        weights, biases = g.shape[1] * a.shape[2], g.shape[1]
        out[:, end - biases : end] = g[:, :, 0]
        out[:, end - biases - weights : end - biases] = (g @ a).flatten(1)
        end -= weights + biases


def by_vmap(network: nn.Module, points: Tensor, block: Block, out: Tensor) -> None:
    """The same for any module: the gradient at one point, mapped over the points."""

    def along(function: Callable, axis: int) -> Callable:
        return lambda x: torch.func.grad(function)(x)[axis]

    def linearised(parameters: dict[str, Tensor], point: Tensor, slopes: Tensor) -> Tensor:
        def value(field: int, x: Tensor) -> Tensor:
            return torch.func.functional_call(network, parameters, x[None])[0, field]

        total = point.new_zeros(())
        for field, row in dict.fromkeys(block.part.derivatives.values()):
            function: Callable = partial(value, field)
            for axis in row:
                function = along(function, axis)
            total = total + slopes[field, block.rows.index(row)] * function(point)
        return total

    free = {name: p.detach() for name, p in network.named_parameters() if p.requires_grad}
    gradients = torch.vmap(torch.func.grad(linearised), in_dims=(None, 0, 2), chunk_size=512)
    found = gradients(free, points, block.by_jet)
    out[:] = torch.cat([gradient.reshape(len(points), -1) for gradient in found.values()], 1)
