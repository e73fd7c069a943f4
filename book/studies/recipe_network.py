"""The networks and losses of TL-DeepONet's released code, for many runs at once.

Outputs have the shape (runs, components, samples, points). The *head* is the part that is
fine-tuned: the branch's three dense layers and the trunk's last layer. Each run has its own.
"""

import itertools
import math
from dataclasses import dataclass

import torch
from recipe_loop import precision
from torch import nn


@dataclass(frozen=True)
class Recipe:
    """What differs between the tasks in the released code."""

    kernel_size: int
    channels: tuple[int, ...]
    dense: tuple[int, ...]
    loss: str  # "relative": summed over the batch; "squared": the mean square of each component
    penalty: float  # times half the squared weights of the first two dense layers
    rates: dict[int, float]  # of fine-tuning, from each step on


RECIPES = {
    "TL1": Recipe(5, (16, 16, 16, 64), (512, 256, 150), "relative", 1e-3, {0: 1e-4, 10000: 5e-4}),
    "TL5": Recipe(5, (16, 16, 16, 64), (512, 512, 200), "squared", 0.0, {0: 1e-4}),
    "TL7": Recipe(8, (16, 16, 16, 16), (512, 512, 150), "squared", 0.0, {0: 1e-4, 10000: 5e-4}),
}
WIDTH = 128  # of the trunk's three hidden layers
SPREAD = 0.01  # of the initial weights of the branch


class Network(nn.Module):
    """A source model: convolutions, the trunk's hidden layers, and the head of one run."""

    def __init__(self, recipe, grid, points, components):
        super().__init__()
        torch.manual_seed(0)
        self.low, self.high = points.aminmax(dim=0)
        layers, before = [nn.Unflatten(1, (1, -1))], (recipe.kernel_size - 1) // 2
        if len(grid) == 1:  # a linear layer turns the traction into an image
            layers = [linear(grid[0], 100), nn.Unflatten(1, (1, 10, 10))]
        for a, b in itertools.pairwise((1, *recipe.channels)):
            if recipe.kernel_size % 2 == 0:
                layers.append(nn.ZeroPad2d((0, 1, 0, 1)))
            convolution = initialise(nn.Conv2d(a, b, recipe.kernel_size, padding=before), SPREAD)
            convolution.to(memory_format=torch.channels_last)
            layers += [convolution, nn.ReLU(), nn.AvgPool2d(2, ceil_mode=True)]
        self.convolutions = nn.Sequential(*layers, nn.Flatten())
        self.trunk = nn.Sequential()
        for size in points.shape[1], WIDTH, WIDTH:
            self.trunk.extend([linear(size, WIDTH), nn.LeakyReLU(0.2)])

        head, features = [], self.convolutions(torch.zeros(1, *grid)).shape[1]
        for a, b in itertools.pairwise((features, *recipe.dense)):
            head += [SPREAD * torch.randn(1, a, b), torch.zeros(1, 1, b)]
        last = linear(WIDTH, recipe.dense[-1])
        last = torch.cat([last.weight, last.bias[:, None]], dim=1).detach()
        self.head = nn.ParameterList([*head, last.reshape(1, components, -1, WIDTH + 1)])

    def hidden(self, points):
        """The trunk's last hidden layer, and a column of ones for the bias: (points, WIDTH + 1)."""
        scaled = 2 * (points - self.low) / (self.high - self.low) - 1
        return nn.functional.pad(self.trunk(scaled), (0, 1), value=1.0)


def initialise(layer, spread):
    nn.init.normal_(layer.weight, std=spread)
    nn.init.zeros_(layer.bias)
    return layer


def linear(a, b):
    return initialise(nn.Linear(a, b), math.sqrt(2 / (a + b)))


def forward(head, features, hidden):
    """The first dense layer's output, and the predictions."""
    W_1, b_1, W_2, b_2, W_3, b_3, trunk_last = head
    first = torch.baddbmm(b_1, features, W_1).tanh()
    branch = torch.baddbmm(b_3, torch.baddbmm(b_2, first, W_2).tanh(), W_3)
    branch = branch.unflatten(2, (trunk_last.shape[1], -1)).transpose(1, 2)
    return first, (branch @ trunk_last) @ hidden.T


def compress(hidden, labels):
    """The same vectors in an orthonormal basis of their span, which keeps all their distances.

    With a frozen trunk, each prediction is a combination of the columns of ``hidden``. The losses
    then need WIDTH + 1 coordinates, and one more for each label, however many points there are.
    """
    Q, R = torch.linalg.qr(hidden.double())
    inside = labels.double() @ Q
    outside = torch.linalg.qr((labels - inside @ Q.T).mT, mode="r").R.mT
    R = nn.functional.pad(R, (0, 0, 0, outside.shape[-1]))
    return R.to(hidden), torch.cat([inside, outside], dim=-1).to(labels)


def label_loss(recipe, predicted, labels, points):
    """The loss of each run, for outputs that had ``points`` values before any compression."""
    if recipe.loss == "relative":
        return ((predicted - labels).norm(dim=-1) / labels.norm(dim=-1)).sum((1, 2))
    return (predicted - labels).square().sum((1, 2, 3)) / (labels.shape[2] * points)


class Discrepancy:
    """Each run's CEOD, with lambda = 1, between the first ``size`` rows and the next ``size``.

    ``released`` marks the runs with the kernel exp(-0.4 d^2) and no gradient through the second
    sample. The others use median bandwidths. ``unbiased`` marks those that leave out the pairs of
    an output with itself, and rescale the other pairs of that sample, as the unbiased MMD does.
    """

    def __init__(self, size, released, unbiased):
        first = torch.arange(2 * size, device=released.device) < size
        self.size, self.released = size, released[:, None, None, None]
        self.gradient = first[:, None] | ~self.released
        self.identity = torch.eye(2 * size, device=released.device)
        self.within = (first[:, None] == first).float()
        off_diagonal = (1 - self.identity) * (1 + self.within / (size - 1))
        signs = 2 * self.within - 1
        self.factors = signs * torch.where(unbiased[:, None, None], off_diagonal, 1) / size**2
        i, j = torch.triu_indices(size, size, 1, device=released.device)
        self.pairs = 2 * size * i + j

    def __call__(self, x, y):
        """The sum over the components. x is (runs, rows, features), and y is an output."""
        with precision("highest"):  # CEOD is a small difference of large traces
            K_X, K_Y = self.gram(x[:, None]).squeeze(1), self.gram(y).sum(1)
            A = inverse(torch.addcmul(self.identity, K_X, self.within, value=1 / self.size))
            return (self.factors * (A @ K_X @ A) * K_Y).sum((1, 2))

    def gram(self, rows):
        rows = torch.where(self.gradient, rows, rows.detach()) - rows.detach()[:, :, :1]
        products = rows @ rows.mT
        norms = products.diagonal(dim1=-2, dim2=-1)
        squared = torch.sub(norms[..., None] + norms[..., None, :], products, alpha=2)
        ordered = squared.detach().flatten(2).index_select(2, self.pairs).sort().values
        count = len(self.pairs)
        middle = ordered[..., None, (count - 1) // 2 : count // 2 + 1]
        median = middle.clamp(min=1e-12).sqrt().mean(-1, keepdim=True)
        return torch.exp(squared * (-0.5 / median.square()).masked_fill(self.released, -0.4))


def inverse(M):
    """The inverse of matrices with eigenvalues in [1, 2], by four steps of Newton's method.

    The error starts at 1/3 and is squared by each step. The last step alone gives the derivative.
    """
    fixed = M.detach()
    A = fixed * (-4 / 9)  # with the next line, the first step from 2/3 times the identity
    A.diagonal(dim1=1, dim2=2).add_(4 / 3)
    for matrix in fixed, fixed, M:
        A = torch.baddbmm(A, A @ matrix, A, beta=2, alpha=-1)
    return A
