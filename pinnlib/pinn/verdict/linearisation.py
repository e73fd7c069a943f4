"""The problem linearised about a fit: how each residual responds to a change in the solution.

A change is a vector c, of basis coefficients for each field and then changes of the unknowns.
The residuals become ``r + A c``, so the c that minimises their norm estimates the fit's error.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.engine.jacobian import Block, Residuals
from pinnlib.pinn.engine.residuals import rows_of
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.problem.penalty import PENALTY, with_penalty
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.verdict.basis import Basis
from pinnlib.pinn.verdict.constraints import hard_constraints
from pinnlib.pinn.verdict.probing import Sample, is_interior, validation_samples


class LinearBlock(NamedTuple):
    """One block of residuals. `A` and `r` are multiplied by `weight`, which makes them relative."""

    term: BoundTerm
    sample: Sample
    A: Tensor
    r: Tensor
    weight: Tensor
    damping: Tensor  # the error that a unit of r causes, if it is too oscillatory for the basis
    orders: list[int]  # along each coordinate, the highest derivative whose coefficient is never 0
    smooth: Tensor | None  # for an equation: orthonormal polynomials of up to half the degree


class Field(NamedTuple):
    """A field at the points where an equation governs it, times the roots of their weights."""

    values: Tensor
    basis: Tensor
    smooth: Tensor  # orthonormal polynomials of up to half the degree
    spread: float  # the standard deviation of the field, but at least a thousandth of its size
    columns: slice  # of its coefficients in c


class Linearisation:
    """`blocks` hold the rows of A and r, and `fields` measure the size of a change.

    `penalties` hold the same rows for the smoothness penalty of each unknown field.
    """

    def __init__(self, problem: Problem, fit: Fit, least_spread: Tensor, density: int = 1) -> None:
        problem = with_penalty(problem)
        self.least_spread = least_spread.tolist()  # of each field
        self.problem, self.rows = problem, rows_of(problem.terms)
        self.basis = Basis(problem, getattr(fit.network, "corners", None))
        self.size = len(self.basis) * len(problem.fields) + len(problem.unknowns)
        count = max(2048 if len(problem.coordinates) == 1 else 1024, 3 * len(self.basis))
        samples = validation_samples(problem, fit, density * count)
        self.samples = dict(zip(problem.terms, samples, strict=True))
        self.residuals = Residuals(problem, fit.network, [sample.columns for sample in samples])
        fields, sizes = zip(*(self._field(fit, f) for f in range(len(problem.fields))), strict=True)
        self.fields: tuple[Field, ...] = fields
        found = self.residuals.blocks(fit.theta())
        blocks = [self._linearise(block, torch.stack(sizes)) for block in found]
        self.blocks = [block for block in blocks if block.term.loss != PENALTY]
        self.penalties = [block for block in blocks if block.term.loss == PENALTY]
        self.unknowns = slice(self.size - len(problem.unknowns), None)  # their columns of A
        self.unknown_scale = 1 / torch.cat([b.A[:, self.unknowns] for b in self.blocks]).norm(dim=0)
        self.constraints = []  # further rows of [A, r], for what the network satisfies exactly
        self.admits_zero = True
        for f, A, homogeneous in hard_constraints(fit, self.basis):
            self.admits_zero &= homogeneous
            self.constraints.append(A.new_zeros(len(A), self.size + 1))
            self.constraints[-1][:, fields[f].columns] = A / fields[f].spread

    def zero_is_a_solution(self, fit: Fit) -> bool:
        """Whether fields that are zero everywhere satisfy every term exactly."""
        theta = fit.theta()
        blocks = self.residuals.blocks(theta, constant=theta.new_zeros(len(fit.fields)))
        return self.admits_zero and not any(block.residual.any() for block in blocks)

    def _field(self, fit: Fit, f: int) -> tuple[Field, Tensor]:
        """A field, and the typical size of each of its derivatives."""
        problem, n = self.problem, len(self.basis)
        using = [t for t in problem.terms if any(i == f for i, _ in t.derivatives.values())]
        terms = [t for t in using if is_interior(problem, t)] or using or problem.terms[:1]
        samples = [self.samples[term] for term in terms]
        columns = {c: np.hstack([s.columns[c] for s in samples]) for c in problem.coordinates}
        each = [self.samples[t].weights.repeat(t.term.group) for t in terms]
        weights = torch.tensor(np.hstack(each) / np.hstack(each).sum())
        points = torch.tensor(np.stack(list(columns.values()), -1))
        jet = derivatives(fit.network, points, self.rows)[f].double().cpu()
        u, root = jet[0], weights.sqrt()
        spread = float((root * (u - weights @ u)).norm().clamp(min=1e-3 * (root * u).norm()))
        if any(term.loss == PENALTY for term in using):  # it could vary, however constant it is now
            spread = max(spread, float((root * u).norm()) / 3)
        spread = max(spread, self.least_spread[f]) or 1
        lengths = np.ptp(list(problem.ranges.values()), axis=1)
        smooth = [math.prod(math.pi / lengths[axis] for axis in row) for row in self.rows]
        spans = np.ptp(list(getattr(fit.network, "ranges", problem.ranges).values()), axis=1)
        thin = [
            (lengths / spans)[list(row)].min(initial=1) ** 2 for row in self.rows
        ]  # see thin.py
        sizes = spread * jet.new_tensor(np.multiply(smooth, thin))
        sizes[1:] += jet[1:].abs() @ weights
        basis = root[:, None] * self.basis.at(columns, [()])[()]
        return Field(root * u, basis, self._smooth(basis), spread, slice(f * n, f * n + n)), sizes

    def _linearise(self, block: Block, sizes: Tensor) -> LinearBlock:
        term, sample = block.part, self.samples[block.part]
        slopes, used = block.by_jet.double().cpu(), set(term.derivatives.values())
        basis = self.basis.at(sample.columns, [(), *(row for _, row in used)])
        A = slopes.new_zeros(slopes.shape[2], self.size)
        A[:, self.size - len(self.problem.unknowns) :] = block.by_unknown
        magnitude, response = slopes.new_zeros(2, len(A))
        for f, row in used:
            slope, field = slopes[f, block.rows.index(row)], self.fields[f]
            A[:, field.columns].addcmul_(slope[:, None], basis[row])
            magnitude += slope.abs() * sizes[f, self.rows.index(row)]
            response += slope.abs() * field.spread * self.basis.frequency(row)
        if not magnitude.any():  # a term of unknowns alone
            magnitude = response = A.abs().sum(1).clamp(min=1e-300)
        orders = [0] * len(self.problem.coordinates)
        for f, row in used:
            coefficient = slopes[f, block.rows.index(row)] / magnitude
            if len(set(row)) == 1 and (coefficient / coefficient.mean()).min() > 0.05:
                orders[row[0]] = max(orders[row[0]], len(row))
        A, magnitude, response = (
            x.unflatten(0, (-1, term.term.group)).sum(1) / term.term.nodes
            for x in (A, magnitude, response)
        )
        fractions = torch.tensor(sample.weights)
        magnitude = (magnitude + fractions @ magnitude) / 2
        weight = fractions.sqrt() / magnitude
        r = weight * block.residual.double().cpu()
        damping = magnitude / response.maximum(magnitude)
        interior = is_interior(self.problem, term)
        smooth = self._smooth(fractions.sqrt()[:, None] * basis[()]) if interior else None
        A *= weight[:, None]
        return LinearBlock(term, sample, A, r, weight, damping, orders, smooth)

    def _smooth(self, basis: Tensor) -> Tensor:
        return torch.linalg.qr(basis[:, self.basis.degrees.sum(1) <= self.basis.degree // 2]).Q
