"""Trial calls of a problem's terms, which find their faults before any training."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.problem.integrals import Integral
from pinnlib.pinn.problem.terms import QUADRATURE_WEIGHT, BoundTerm

SOME = np.array([1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0], bool)  # no shift maps this set to itself


def dummy_arguments(part: BoundTerm, count: int) -> dict[str, Tensor]:
    """Arguments for a trial call: points of the term's own place, and random other values."""
    generator = torch.Generator().manual_seed(0)
    columns = part.term.draw(count, np.random.default_rng(0))
    size = 2 * count if part.term.nodes == 1 else part.term.nodes
    values = {
        name: torch.tensor(np.resize(columns[name], size))
        if name in columns
        else torch.rand(size, generator=generator, dtype=torch.float64)
        for name in part.term.arguments
    }
    try:
        part(values)
    except ValueError:  # a term may hold float32 tensors of its own
        return {name: value.float() for name, value in values.items()}
    return values


def check_pointwise(part: BoundTerm) -> None:
    """Refuse a term of the wrong shape, or one whose points affect each other."""
    if isinstance(part.term, Integral):
        part = replace(part, term=part.term.integrand)
    values = dummy_arguments(part, 6)
    whole, tail = part(values), part({name: value[8:] for name, value in values.items()})
    pairs = zip(whole, tail, strict=True)
    same = all(torch.allclose(a[-len(b) :], b, rtol=1e-3, equal_nan=True) for a, b in pairs)
    if not same or _couples(part, values, SOME) or _couples(part, values, ~SOME):
        raise ValueError(
            f"{part.label} must work point by point, and leave its arguments unchanged: "
            "its value at one point changed with the others. To state an integral, use Integral"
        )


@torch.enable_grad()
def _couples(part: BoundTerm, values: dict[str, Tensor], chosen: np.ndarray) -> bool:
    """Whether the chosen residuals depend on other points, however large the term's other parts.

    A change at the other points must leave them exactly equal, and their gradient must be zero.
    """
    kept = torch.tensor(chosen[: len(chosen) // part.term.group])
    other = ~kept.repeat_interleave(part.term.group)
    leaves = {name: values[name].clone().requires_grad_() for name in part.derivatives}
    moved = {n: v.where(~other, 2 * v if n in leaves else v.flip(0)) for n, v in values.items()}
    before, after = (torch.stack(part(v))[:, kept] for v in (values | leaves, moved))
    if not torch.equal(before.nan_to_num(), after.nan_to_num()):
        return True
    if not before.requires_grad or not leaves:
        return False
    slopes = torch.autograd.grad(before.sum(), list(leaves.values()), materialize_grads=True)
    return any(slope[other].nan_to_num().any() for slope in slopes)


def amplitude(parts: Sequence[BoundTerm]) -> float:
    """The size of the fields that an integral such as a norm demands, or else 1.

    The integral is taken to be a power of that size, and two trial calls give the exponent.
    """
    for part in parts:
        if isinstance(part.term, Integral) and (target := part.term.equals):
            values = dummy_arguments(part, 1)
            weights, integrand = values[QUADRATURE_WEIGHT], replace(part, term=part.term.integrand)
            once, twice = (
                weights @ integrand(values | {n: k * values[n] for n in part.derivatives})[0]
                for k in (1, 2)
            )
            if 0 < (size := (target / once).abs() ** (1 / (twice / once).log2())) < np.inf:
                return float(size)
    return 1


def check_scale_is_fixed(parts: Sequence[BoundTerm], unknowns: Collection[str]) -> None:
    """Refuse unknowns that multiply every summand. Zero would then satisfy their terms."""

    def proportional(part: BoundTerm, names: set[str]) -> bool:
        values = dummy_arguments(part, 1024)
        zero, once, twice = (
            torch.cat(part({n: factor * v if n in names else v for n, v in values.items()}))
            for factor in (0, 1, 2)
        )
        return bool(once.any()) and not zero.any() and torch.equal(twice, 2 * once)

    for part in parts:
        names = set(unknowns).intersection(part.term.arguments)
        if names and all(proportional(p, names) for p in parts if names & {*p.term.arguments}):
            raise ValueError(
                f"every summand of {part.label} is multiplied by {' or '.join(sorted(names))}, and "
                "no other term fixes that scale, so only ratios can be learned: give one of these "
                "unknowns a known value"
            )
