"""The natural size of each field, term and unknown, so that a problem's units do not matter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.engine.jacobian import Block, Residuals
from pinnlib.pinn.engine.residuals import rows_of
from pinnlib.pinn.engine.taylor import MultiIndices
from pinnlib.pinn.network import assign
from pinnlib.pinn.problem.domains import Box, Columns
from pinnlib.pinn.problem.penalty import PENALTY
from pinnlib.pinn.problem.problem import Positive, Problem
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.problem.validation import amplitude
from pinnlib.pinn.solve.grading import needs_box_taper, singular_taper
from pinnlib.pinn.solve.settings import DEFAULTS, SolverSettings
from pinnlib.pinn.solve.thin import variation_along_axes
from pinnlib.pinn.solve.validation_points import draw_validation


class Errors(NamedTuple):
    """Three measures of each block of residuals. A block is one tensor that a term returns."""

    absolute: Tensor  # the root mean square on the validation points
    relative: Tensor  # that, divided by the term's magnitude
    typical: Tensor  # the mean absolute value, tapered at corners and relative: it shows progress


class Scales(NamedTuple):
    """What counts as large, for some state of the fields."""

    derivatives: Tensor  # (fields, rows); the first row holds each field's spread
    term_magnitude: Tensor  # for each block, the sum of the absolute values of its summands
    unknown_scale: Tensor  # for each unknown, the change that would alter some term by that much
    level_scale: Tensor  # for each field, the constant that would do so, but at least its spread


class ResidualScaler:
    """Measures a problem's scales and errors on fixed validation points.

    Three first guesses need no training: each field's `level` and `spread`, and `first_scales`.
    `variation` holds the fraction of the spread that lies along each axis: 1, unless it is thin.
    `terms` holds the term of each block of residuals, so a term that returns a pair comes twice.
    """

    def __init__(
        self,
        problem: Problem,
        network: nn.Module,
        theta: Tensor,
        seed: int,
        settings: SolverSettings = DEFAULTS,
    ) -> None:
        self.problem, self.settings, self.rows = problem, settings, rows_of(problem.terms)
        self.corners = getattr(network, "corners", [])
        rng = np.random.default_rng([seed, 2])
        equation, condition = settings.validation_points
        counts = [
            2**15 if term.observed else equation if term.loss == "residual" else condition
            for term in problem.terms
        ]
        pairs = zip(problem.terms, counts, strict=True)
        self.drawn, weights = zip(*(draw_validation(problem, *p, rng) for p in pairs), strict=True)
        columns = [self.drawn[0][name][:1024] for name in problem.coordinates]
        self.interior = torch.tensor(np.stack(columns, -1))
        residuals = Residuals(problem, network, self.drawn)
        self.level = theta.new_zeros(len(problem.fields))
        self.least_spread = torch.zeros_like(self.level)
        self.variation = np.ones(len(problem.coordinates))
        at_zero = residuals.blocks(theta, constant=self.level)
        self.is_eigenproblem = not any(b.residual.any() for b in at_zero if b.part.term.nodes == 1)
        self.level = self._first_level(at_zero)
        for name, field in problem.unknown_fields.items():
            self.level[problem.fields.index(name)] = field.guess
        blocks = residuals.blocks(theta, constant=self.level)
        self.terms = [block.part for block in blocks]
        self.weights = self.by_block([weight / weight.sum() for weight in weights])
        found = variation_along_axes(problem, blocks, [*map(self._summands, blocks)], self.drawn)
        self.variation = np.where(found < settings.thin_below, found, 1)
        self.spread = self._first_spread(blocks)
        smooth = self.spread[:, None] * self.smooth_derivatives(self.rows)
        self.first_scales = self._scales(blocks, smooth, theta)

    def measure(self, network: nn.Module, theta: Tensor, step: int) -> tuple[Scales, Errors]:
        """The scales and errors at `theta`, to which the network's parameters are set.

        The first guess of each spread is a lower bound on it, which fades as `step` grows.
        """
        problem, settings, tapers = self.problem, self.settings, self.tapers(self.drawn)
        assign(network, theta[: len(theta) - len(problem.unknowns)])
        jet = derivatives(network, self.interior, self.rows)
        fading = max(settings.min_spread, settings.spread_decay**step)
        spread = jet[:, 0].std(1, correction=0).maximum(self.spread * fading)
        spread = spread.maximum(self.least_spread)
        sizes = (jet.abs() * tapers[0][:1024]).mean(-1)
        sizes += spread[:, None] * self.smooth_derivatives(self.rows)
        sizes[:, 0] = spread

        blocks = Residuals(problem, network, self.drawn).blocks(theta)
        scales = self._scales(blocks, sizes, theta)
        if self.is_eigenproblem and step < settings.hold_eigenvalue:
            scales.unknown_scale.zero_()
        errors = []
        for i, block in enumerate(blocks):
            r, weight, magnitude = block.residual, self.weights[i], scales.term_magnitude[i]
            r = 0 * r if block.part.loss == PENALTY else r  # a curved field is not an error
            absolute = (weight @ r.square()).sqrt()
            typical = absolute if block.part.observed else weight @ (tapers[i] * r).abs()
            errors.append(torch.stack([absolute, absolute / magnitude, typical / magnitude]))
        return scales, Errors(*torch.stack(errors, 1).nan_to_num(math.inf, math.inf))

    def tapers(self, drawn: Sequence[Columns], least: float = 0) -> list[Tensor]:
        """Each block's `corner_taper`, but at least `least`, times its `singular_taper`."""
        problem, settings = self.problem, self.settings
        radius = settings.corner_radius * needs_box_taper(problem, self.corners)
        pairs = list(zip(problem.terms, drawn, strict=True))
        tapers = [corner_taper(problem, *pair, radius).clip(least) for pair in pairs]
        for taper, pair in zip(tapers, pairs, strict=True) if self.corners else ():
            taper *= singular_taper(problem, self.corners, *pair, settings.singular_radius)
        return self.by_block(tapers)

    def by_block(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        """One array for each term, repeated for each of its blocks."""
        return [self.level.new_tensor(arrays[self.problem.terms.index(t)]) for t in self.terms]

    def _magnitude(self, block: Block, sizes: Tensor) -> Tensor:
        """The sum of a term's mean slopes, each times the size of its derivative."""
        own = sizes[:, [self.rows.index(row) for row in block.rows]]
        return (block.by_jet.abs().mean(-1) * own).sum()

    def _scales(self, blocks: list[Block], sizes: Tensor, theta: Tensor) -> Scales:
        magnitude = torch.stack([self._magnitude(block, sizes) for block in blocks])
        slopes = torch.stack([block.by_unknown.abs().mean(0) for block in blocks])
        values = theta[len(theta) - len(self.problem.unknowns) :].abs()
        logarithms = theta.new_tensor([type(g) is Positive for g in self.problem.unknowns.values()])
        unknown = (magnitude[:, None] / slopes).where(magnitude[:, None] * slopes > 0, math.inf)
        unknown = unknown.amin(0)
        unknown = unknown.where(unknown.isfinite(), values.where(values > 0, 1))
        unknown = unknown.where(logarithms == 0, 1)
        magnitude = magnitude.where(magnitude > 0, slopes @ unknown)  # a term of unknowns alone
        by_level = torch.stack([block.by_jet[:, 0].abs().mean(-1) for block in blocks])
        level = (magnitude[:, None] / by_level).nan_to_num(math.inf, math.inf).amin(0)
        level = level.nan_to_num(posinf=0).maximum(sizes[:, 0])
        return Scales(sizes, magnitude.where(magnitude > 0, 1), unknown, level)

    def smooth_derivatives(self, rows: MultiIndices, thin: bool = True) -> Tensor:
        """The size of each derivative of a unit field that makes half a wave over the domain."""
        rates = [math.pi / (high - low) for low, high in self.problem.ranges.values()]
        fractions = [self.variation[list(row)].min(initial=1) if thin else 1 for row in rows]
        sizes = [math.prod(rates[axis] for axis in row) for row in rows]
        return self.level.new_tensor(np.multiply(sizes, fractions))

    def _summands(self, block: Block) -> Tensor:
        """The parts of `_response`, by field and derivative."""
        slopes = block.by_jet.nan_to_num(0, 0, 0).abs().mean(-1)
        return slopes * self.smooth_derivatives(block.rows)

    def _response(self, block: Block) -> Tensor:
        """How much a smooth change of one unit in each field would change this block."""
        return self._summands(block).sum(1)

    def _first_level(self, blocks: list[Block]) -> Tensor:
        """The constants that best satisfy the conditions on single fields, Dirichlet ones first.

        A field with no such condition takes its level from another, as across an interface.
        """
        level, missing = torch.zeros_like(self.level), torch.ones_like(self.level)
        conditions = [b for b in blocks if b.part.loss != "residual" and b.part.term.group == 1]
        for _ in self.problem.fields:
            total, votes = torch.zeros_like(level), torch.zeros_like(level)
            for block in conditions:
                response, slopes = missing * self._response(block), block.by_jet[:, 0]
                slope = slopes[field := response.argmax()]
                root = -slope @ (block.residual + level @ slopes) / (slope @ slope)
                if response.count_nonzero() == 1 and root.isfinite():
                    vote = slope.abs().mean() / response[field]
                    total[field] += vote * root
                    votes[field] += vote
            level, missing = level + (total / votes).nan_to_num(0, 0, 0), missing * (votes == 0)
        return level

    def _first_spread(self, blocks: list[Block]) -> Tensor:
        """How much each field must vary to cancel a boundary value, a source or another field."""
        response = torch.stack([self._response(block) for block in blocks])  # (blocks, fields)
        left = torch.stack([b.residual.nan_to_num(0, 0, 0).square().mean().sqrt() for b in blocks])
        spread, level = torch.zeros_like(self.level), self.level.abs()
        for _ in self.problem.fields:
            needed = ((left + response @ spread)[:, None] / response).nan_to_num(0, 0, 0)
            needed *= (spread == 0) & (needed > 1e-10 * needed.amax(0).maximum(level))
            if needed.any():  # use the terms with the fewest fields whose spread is still unknown
                choices = needed.count_nonzero(1)
                spread += needed[choices == choices[choices > 0].min()].amax(0)
        return spread.where(spread > 0, level.where(level > 0, amplitude(self.problem.terms)))


def corner_taper(problem: Problem, term: BoundTerm, columns: Columns, radius: float) -> np.ndarray:
    """A factor for each residual: 1, but falling to 0 at the corners and edges of a box.

    Where two conditions meet, the true solution is often singular. Unless the residuals there
    count for less, least squares loses accuracy in the whole domain in order to reduce them.
    """
    where, factor = term.term.where, np.ones(len(columns[problem.coordinates[0]]))
    if isinstance(where, Box) and radius and term.term.nodes == 1:
        gaps = [
            np.minimum(columns[name] - low, high - columns[name]) / (high - low)
            for name, (low, high) in where.ranges.items()
            if name not in problem.periodic
        ]
        fixed = max(sum(low == high for low, high in part.values()) for part in where.parts)
        if len(gaps) > 1 and fixed < 2:
            distance = np.hypot(*np.sort(gaps, axis=0)[:2])
            factor = np.minimum(1, distance / radius) ** (2 if term.loss == "residual" else 1)
    return factor[:: term.term.group]
