"""Thin directions, along which a field can hardly vary: across a metal sheet that cools in air."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pinnlib.pinn.engine.jacobian import Block
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.problem import Problem


def variation_along_axes(
    problem: Problem, blocks: list[Block], summands: list[Tensor], drawn: Sequence[Columns]
) -> np.ndarray:
    """For each axis, the fraction of a field's spread by which it can vary along that axis.

    `summands` holds each block's response to a half wave, by field and derivative. If those with a
    derivative along an axis far exceed the others in every term, only a small variation can balance
    them; the Biot number is such a ratio. A condition on the values across an axis excludes this.
    """
    names, ratios = problem.coordinates, np.zeros(len(problem.coordinates))
    thin = {axis for axis, name in enumerate(names) if name not in problem.periodic}
    for block, sizes in zip(blocks, summands, strict=True):
        if problem.unknowns or sizes[:, 1:].sum(1).count_nonzero() > 1:  # units are not comparable
            return ratios + 1
        if block.part.loss != "residual":
            columns = drawn[problem.terms.index(block.part)]
            across = {a for a in thin if np.any(columns.get(f"normal_{names[a]}", 1))}
            thin -= across.difference(*block.rows)
    for block, sizes in zip(blocks, summands, strict=True):
        for field in sizes.tolist():
            by_row = list(zip(block.rows, field, strict=True))
            others = sum(size for row, size in by_row if not thin.intersection(row))
            for axis in thin:
                if along := sum(size for row, size in by_row if axis in row):
                    ratios[axis] = max(ratios[axis], others / along)
    return np.where((ratios > 0) & (len(names) > 1), ratios, 1)
