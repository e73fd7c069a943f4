"""Taylor-mode automatic differentiation of a tanh network, and its reverse pass.

A *jet* holds a layer's values together with their derivatives along the coordinates, in a tensor
of shape ``(runs, width, rows, points)``: one row for each derivative. A linear layer acts on all
rows alike, so it is one matrix product. For ``a = tanh(z)``, two identities give every row::

    a' = s z'        s = 1 - a a

and Leibniz's rule for the derivatives of a product does the rest.

Points that need no derivatives can share the pass. Then the last two axes are flattened, and those
`extra` points come first, so that they join the row of values.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from pinnlib.pinn.problem.names import MultiIndex

MultiIndices = tuple[MultiIndex, ...]
Layers = list[tuple[Tensor, Tensor]]  # weights (runs, out, in) and biases (runs, out)

# On AMD processors, torch's default product does not use AVX-512, and oneDNN's is twice as fast.
ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


class Split(NamedTuple):
    """Views of a jet: the values at all points, and each row at the points that have them all."""

    values: Tensor
    rows: tuple[Tensor, ...]


class Tape(NamedTuple):
    """What the reverse pass needs: each layer's input, and the slope s of each tanh."""

    inputs: list[Tensor]
    slopes: list[Split]
    extra: int


def splits(row: MultiIndex) -> Iterator[tuple[MultiIndex, MultiIndex]]:
    """Every way to share a derivative between two factors: the terms of Leibniz's rule."""
    for size in range(len(row) + 1):
        for left in combinations(range(len(row)), size):
            yield tuple(row[i] for i in left), tuple(a for i, a in enumerate(row) if i not in left)


def closure(wanted: Iterable[MultiIndex]) -> MultiIndices:
    """The wanted derivatives and all lower ones that they need, lowest first."""
    rows = {()} | {left for row in wanted for left, _ in splits(row)}
    return tuple(sorted(rows, key=lambda row: (len(row), row)))


@cache
def rules(rows: MultiIndices) -> tuple[list[Counter], list[Counter], list[Counter]]:
    """For each row, how often each pair of rows is multiplied: for a, for s, and going back."""
    at = rows.index
    a_rules = [Counter((at(p), at(r[:1] + q)) for p, q in splits(r[1:])) for r in rows]
    s_rules = [Counter(tuple(sorted((at(p), at(q)))) for p, q in splits(r)) for r in rows]
    back_rules = [
        Counter((at(q), at(higher)) for higher in rows for p, q in splits(higher) if p == r and q)
        for r in rows
    ]
    return a_rules, s_rules, back_rules


@cache
def constants(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """0, 1 and -1."""
    return torch.tensor([0, 1, -1], dtype=dtype, device=device).unbind()


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``, run by run."""
    suits = ONEDNN and left.is_cpu and left.dtype == torch.float32
    (_, m, k), n = left.shape, right.shape[2]
    if not suits or min(m, k, n) < 16 or m * k * n < 1_500_000:
        return torch.bmm(left, right)
    linear = torch.ops.mkldnn._linear_pointwise.default
    each = [linear(left[i], right[i].T, None, "none", [], "") for i in range(left.shape[0])]
    return torch.stack(each) if len(each) > 1 else each[0][None]


def split(jet: Tensor, rows: MultiIndices, extra: int) -> Split:
    """The views of a flattened jet."""
    points = (jet.shape[2] - extra) // len(rows)
    views = jet.split_with_sizes([extra] + [points] * len(rows), 2)
    return Split(jet.narrow(2, 0, extra + points) if extra else views[1], views[1:])


def tanh_jet(z: Split, bias: Tensor, a: Split, s: Split, rows: MultiIndices) -> None:
    """Fill in the jets of ``a = tanh(z + bias)`` and of its slope s."""
    a_rules, s_rules, _ = rules(rows)
    zero, one, minus_one = constants(bias.dtype, bias.device)
    # tanh(z) = 2 sigmoid(2 z) - 1, and torch's sigmoid is the faster by far.
    torch.add(bias + bias, z.values, alpha=2, out=a.values).sigmoid_()
    torch.add(minus_one, a.values, alpha=2, out=a.values)
    torch.addcmul(one, a.values, a.values, value=-1, out=s.values)
    for r in range(1, len(rows)):
        total = zero
        for (p, q), times in a_rules[r].items():
            total = torch.addcmul(total, s.rows[p], z.rows[q], value=times, out=a.rows[r])
        total = zero
        for (p, q), times in s_rules[r].items():
            total = torch.addcmul(total, a.rows[p], a.rows[q], value=-times, out=s.rows[r])


def tanh_adjoint(g: Split, s: Split, rows: MultiIndices) -> None:
    """Turn the adjoint g of ``a = tanh(z)`` into that of z, in place."""
    g.values.mul_(s.values)
    for r, rule in enumerate(rules(rows)[2]):  # row r reads only higher rows
        if r:
            g.rows[r].mul_(s.rows[0])
        for (q, higher), times in rule.items():
            g.rows[r].addcmul_(s.rows[q], g.rows[higher], value=times)


def forward(layers: Layers, jet: Tensor, rows: MultiIndices, extra: int = 0) -> tuple[Tensor, Tape]:
    """The output's jet from the input's, and the tape that `backward` needs."""
    *hidden, (last_weight, last_bias) = layers
    a = jet.flatten(2)
    tape = Tape([a], [], extra)
    # One block holds the whole tape: many small ones would cost page faults at every step.
    widths = [bias.shape[1] for _, bias in hidden]
    memory = a.new_empty(2, a.shape[0], sum(widths), a.shape[2])
    each_a, each_s = (half.split_with_sizes(widths, 1) for half in memory.unbind())
    for (weight, bias), a, s in zip(hidden, each_a, each_s, strict=True):
        z = split(product(weight, tape.inputs[-1]), rows, extra)
        tape.inputs.append(a)
        tape.slopes.append(split(s, rows, extra))
        tanh_jet(z, bias.unsqueeze(2), split(a, rows, extra), tape.slopes[-1], rows)
    out = product(last_weight, tape.inputs[-1])
    split(out, rows, extra).values.add_(last_bias.unsqueeze(2))
    return out.unflatten(2, jet.shape[2:]), tape


def backward(
    layers: Layers, tape: Tape, adjoint: Tensor, rows: MultiIndices
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """From the last layer to the first: its input, its output's adjoint, and that of the values.

    An adjoint is the gradient of a loss with respect to a jet; all come flattened. Row r of a
    depends on row p of z through row r - p of s, so the reverse pass of a tanh needs only s.
    """
    adjoint = adjoint.flatten(2)
    yield tape.inputs[-1], adjoint, split(adjoint, rows, tape.extra).values
    for depth in reversed(range(len(tape.slopes))):
        adjoint = product(layers[depth + 1][0].mT, adjoint)
        g = split(adjoint, rows, tape.extra)
        tanh_adjoint(g, tape.slopes[depth], rows)
        yield tape.inputs[depth], adjoint, g.values


def gradient(layers: Layers, tape: Tape, adjoint: Tensor, rows: MultiIndices) -> Tensor:
    """The loss's gradient with respect to all weights and biases, of shape (runs, parameters)."""
    pieces = []
    for a, g, of_values in backward(layers, tape, adjoint, rows):
        pieces += [of_values.sum(2), product(g, a.mT).flatten(1)]
    return torch.cat(pieces[::-1], dim=1)
