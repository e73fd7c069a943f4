"""How points and runs are divided into passes through the network, to suit a processor's cache."""

import math
from collections.abc import Iterator, Sequence

from torch import nn

from pinnlib.pinn.engine.derivatives import supports_taylor_mode
from pinnlib.pinn.engine.residuals import Chunk, ChunkGroup, rows_of, whole_terms
from pinnlib.pinn.network import trainable
from pinnlib.pinn.problem.domains import Columns
from pinnlib.pinn.problem.problem import Problem

PASS_SIZE = 3_000_000  # derivatives x points x hidden units in one pass on a CPU
BATCH_SIZE = 1_500_000  # the same, summed over the runs that share a pass
OVERHEAD = 1_000  # the cost of starting a pass, in derivatives x points
GPU_FACTOR = 50  # by which both sizes are larger on a GPU


def chunk_groups(
    problem: Problem, network: nn.Module, drawn: Sequence[Sequence[Columns]]
) -> list[ChunkGroup]:
    """The passes for each run's points: large terms are split, and small ones share a pass."""
    units, factor = _hidden_units_and_factor(network)
    limit = PASS_SIZE // min(max(units, 50), 750) * factor
    taylor_mode = supports_taylor_mode(network)

    def cost(group: list[Chunk]) -> int:
        rows = len(rows_of(chunk.term for chunk in group))
        return sum(c.points * (1 if taylor_mode and len(c.rows) == 1 else rows) for c in group)

    groups: list[list[Chunk]] = [[]]
    for chunk in (c for whole in whole_terms(problem, drawn) for c in _split(whole, limit)):
        apart = cost(groups[-1]) + cost([chunk]) + OVERHEAD
        if groups[-1] and cost([*groups[-1], chunk]) > min(limit + OVERHEAD, apart):
            groups.append([])
        groups[-1].append(chunk)
    return [ChunkGroup(problem, network, chunks) for chunks in groups]


def run_batches(
    problem: Problem, network: nn.Module, drawn: Sequence[Sequence[Columns]]
) -> list[tuple[slice, list[ChunkGroup]]]:
    """The runs that share their passes, with those passes."""
    alone = chunk_groups(problem, network, drawn[:1])
    if len(drawn) == 1:
        return [(slice(1), alone)]
    units, factor = _hidden_units_and_factor(network)
    largest = max(group.inputs[0, 0].numel() for group in alone) * max(units, 1)
    size = max(1, factor * BATCH_SIZE // largest)
    batches = [slice(first, first + size) for first in range(0, len(drawn), size)]
    return [(runs, chunk_groups(problem, network, drawn[runs])) for runs in batches]


def _split(whole: Chunk, limit: int) -> Iterator[Chunk]:
    """Equal chunks of at most about `limit` derivatives x points, in multiples of 16 points."""
    unit = math.lcm(16, whole.term.term.group)  # the points of one residual stay together
    size = unit * math.ceil(whole.points / unit / math.ceil(whole.points * len(whole.rows) / limit))
    for first in range(0, whole.points, size):
        columns = {name: column[:, first : first + size] for name, column in whole.columns.items()}
        yield whole._replace(columns=columns, points=min(size, whole.points - first))


def _hidden_units_and_factor(network: nn.Module) -> tuple[int, int]:
    units = sum(network.widths) if supports_taylor_mode(network) else 150
    return units, 1 if trainable(network)[0].is_cpu else GPU_FACTOR
