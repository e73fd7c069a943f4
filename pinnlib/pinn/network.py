"""The tanh network that `train` and `solve` build, and the setting up of any other."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import pairwise, product

import torch
from torch import Tensor, nn

from pinnlib.checks import check_count
from pinnlib.pinn.engine.taylor import Layers, MultiIndices
from pinnlib.pinn.problem.domains import Ranges
from pinnlib.pinn.problem.problem import Problem
from pinnlib.pinn.problem.singular import Singularities, singular_jets
from pinnlib.pinn.problem.spectrum import Frequencies

Network = Sequence[int] | nn.Module | Callable[[], nn.Module]
MAX_PARAMETERS = 50_000_000


class MLP(nn.Module):
    """A tanh network from raw coordinates, ``(N, coordinates)``, to ``(N, fields)``.

    Each coordinate is standardised over its range; a periodic one enters as the cosine and sine
    of its phase. Each of a coordinate's angular `frequencies` adds a sine and a cosine, which are
    called Fourier features, and `corners` adds singular features. Weights start Xavier-normal with
    gain 5/3. Biases, and the weights of both kinds of feature, start at zero.
    """

    def __init__(
        self,
        ranges: Ranges,
        widths: Sequence[int],
        fields: int,
        periodic: Sequence[str] = (),
        seed: int = 0,
        frequencies: Frequencies | None = None,
        corners: Singularities | None = None,
    ) -> None:
        super().__init__()
        for width in widths:
            check_count("a hidden width", width)
        self.ranges, self.periodic, self.fields = dict(ranges), tuple(periodic), fields
        self.widths = tuple(map(int, widths))
        self.frequencies, self.corners = dict(frequencies or {}), corners or []
        self.plain_inputs = len(ranges) + len(periodic)  # the Fourier features follow these
        inputs = self.plain_inputs + 2 * sum(map(len, self.frequencies.values()))
        inputs += sum(len(corner["exponents"]) for corner in self.corners)
        generator = torch.Generator().manual_seed(int(seed))
        self.layers = nn.ModuleList()
        self.shapes = list(pairwise([inputs, *self.widths, fields]))
        if (size := sum((a + 1) * b for a, b in self.shapes)) > MAX_PARAMETERS:
            raise ValueError(
                f"the widths {self.widths} give {size:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}: use a smaller network"
            )
        for fan_in, fan_out in self.shapes:
            weight = torch.zeros(fan_out, fan_in, dtype=torch.float32)
            random = weight if self.layers else weight[:, : self.plain_inputs]
            random[:] = nn.init.xavier_normal_(random.contiguous(), 5 / 3, generator)
            layer = nn.Linear(fan_in, fan_out, device="meta")  # so as to draw no random numbers
            layer.weight = nn.Parameter(weight)
            layer.bias = nn.Parameter(weight.new_zeros(fan_out))
            self.layers.append(layer)

    def input_jet(self, points: Tensor, rows: MultiIndices) -> Tensor:
        """The first layer's inputs with their derivatives: (..., inputs, rows, N)."""
        plain, fourier = [], []
        for axis, (name, (low, high)) in enumerate(self.ranges.items()):
            x = points[..., axis] - (low + high) / 2
            k, frequencies = 2 * math.pi / (high - low), self.frequencies.get(name, ())
            if name in self.periodic:
                plain += waves(x, [k], axis, rows)
                frequencies = tuple(k * round(each / k) for each in frequencies)
            else:
                zero = torch.zeros_like(x)
                line = {(): x, (axis,): zero + 1}
                spread = (high - low) / math.sqrt(12)  # of a uniform distribution
                plain.append(torch.stack([line.get(row, zero) for row in rows], -2) / spread)
            fourier += waves(x, frequencies, axis, rows)
        return torch.stack(plain + fourier + singular_jets(self.corners, points, rows), dim=-3)

    def resized(self, widths: Sequence[int], seed: int = 0) -> "MLP":
        """A new network with the same inputs and outputs, and these hidden widths."""
        features = self.frequencies, self.corners
        return MLP(self.ranges, widths, self.fields, self.periodic, seed, *features)

    def unflatten(self, theta: Tensor) -> Layers:
        """Weights and biases, as views of one row of parameters for each run."""
        pieces = theta.split_with_sizes([n for a, b in self.shapes for n in (a * b, b)], 1)
        return [
            (pieces[2 * i].view(-1, b, a), pieces[2 * i + 1])
            for i, (a, b) in enumerate(self.shapes)
        ]

    def forward(self, points: Tensor) -> Tensor:
        a = self.input_jet(points, ((),))[..., 0, :].mT.to(next(self.parameters()))
        for layer in self.layers[:-1]:
            a = torch.tanh(layer(a))
        return self.layers[-1](a)


def waves(x: Tensor, frequencies: Sequence[float], axis: int, rows: MultiIndices) -> list[Tensor]:
    """The jets, (..., rows, N), of a sine and a cosine of unit variance for each frequency."""
    jets, zero = [], torch.zeros_like(x)
    for k, quarter in product(frequencies, (0, 1)):  # each derivative turns the phase by a quarter
        wave = [
            k ** len(row) * torch.sin(k * x + (quarter + len(row)) * math.pi / 2)
            if set(row) <= {axis}
            else zero
            for row in rows
        ]
        jets.append(math.sqrt(2) * torch.stack(wave, dim=-2))
    return jets


def trainable(network: nn.Module) -> list[Tensor]:
    """The parameters that are not frozen."""
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def flatten(network: nn.Module) -> Tensor:
    """A copy of the trainable parameters, as one vector."""
    return torch.cat([parameter.detach().flatten() for parameter in trainable(network)])


@torch.no_grad()
def assign(network: nn.Module, theta: Tensor) -> None:
    """Set the trainable parameters from one vector."""
    parameters = trainable(network)
    for parameter, piece in zip(
        parameters, theta.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.copy_(piece.view_as(parameter))


def with_features(
    network: nn.Module, frequencies: Frequencies, seed: int, corners: Singularities | None = None
) -> MLP:
    """A new `MLP` like this one, with Fourier features and singular features."""
    if type(network) is not MLP:
        raise ValueError("Fourier features need hidden widths as network=, not a module")
    arguments = network.ranges, network.widths, network.fields, network.periodic
    return MLP(*arguments, seed, frequencies, corners).to(trainable(network)[0])


def build(network: Network, problem: Problem, seed: int) -> nn.Module:
    """A new `MLP` with these hidden widths, a new module from a factory, or a copy of a module."""
    if isinstance(network, Sequence):
        return MLP(problem.ranges, network, len(problem.fields), problem.periodic, seed)
    if hasattr(network, "joins"):
        raise ValueError("a fit that was found in time windows can be continued only by solve")
    if callable(network) and not isinstance(network, nn.Module):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = network()
    if not isinstance(network, nn.Module) or not trainable(network):
        raise ValueError(
            "network must be hidden widths, such as (50, 50, 50), a torch module with parameters "
            "that are not frozen, or a function that returns such a module"
        )
    if set(problem.periodic) != set(network.periodic if isinstance(network, MLP) else ()):
        raise ValueError(
            f"periodic={problem.periodic} is not what this network was built with: "
            "give hidden widths, or state periodicity with a Periodic term"
        )
    # A term needs a function of the point alone: no dropout, and no statistics of the batch.
    module = copy.deepcopy(network).eval()
    if isinstance(module, MLP):  # the period is the new problem's
        module.ranges |= {name: problem.ranges[name] for name in problem.periodic}
    return module
