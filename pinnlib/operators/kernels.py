"""Distances between samples, through the Gaussian kernel: MMD and CEOD (chapters 10 and 11).

A sample has shape ``(N, ...)``: N points, each flattened to a vector. Results are differentiable
and keep the samples' dtype and device. The arithmetic is always in float64, because CEOD is a
small difference of large traces. A sample too large for its Gram matrices is refused.
"""

from operator import length_hint

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pinnlib.checks import check_memory, check_positive
from pinnlib.operators.checks import as_pairs, as_rows

Sample = Tensor | ArrayLike


def ceod(
    x_p: Sample,
    y_p: Sample,
    x_q: Sample,
    y_q: Sample,
    *,
    regularizer: float = 1e-2,
    x_bandwidth: float | None = None,
    y_bandwidth: float | None = None,
) -> Tensor:
    """How differently y depends on x in the pairs ``(x_p, y_p)`` and the pairs ``(x_q, y_q)``.

    This is the conditional embedding operator discrepancy: the squared Hilbert-Schmidt distance
    between the two samples' ridge regressions of the features of y on the features of x.

    With a small regularisation parameter, CEOD depends less on the distribution of the inputs, and
    needs more points. A bandwidth that is not given is :func:`median_bandwidth` of the p sample,
    and has no gradient; if the points of p all coincide, it is that of both samples together.

    >>> import torch
    >>> import pinnlib as pl
    >>> x = torch.linspace(-1, 1, 50)
    >>> print(f"{pl.ceod(x, x**2, x, x**2):.2f} {pl.ceod(x, x, x, -x):.2f}")
    0.00 5.61
    """
    (x_p, y_p, x_q, y_q), dtype = as_pairs(x_p, y_p, x_q, y_q)
    regularizer = check_positive("regularizer", regularizer, least=1e-9)
    sigma_x = _bandwidth("x_bandwidth", x_bandwidth, x_p, x_q)
    sigma_y = _bandwidth("y_bandwidth", y_bandwidth, y_p, y_q)

    K_XpXp, K_XqXq, K_XqXp = (_gram(a, b, sigma_x) for a, b in [(x_p, x_p), (x_q, x_q), (x_q, x_p)])
    K_YpYp, K_YqYq, K_YpYq = (_gram(a, b, sigma_y) for a, b in [(y_p, y_p), (y_q, y_q), (y_p, y_q)])
    A_p, A_q = _ridge_inverse(K_XpXp, regularizer), _ridge_inverse(K_XqXq, regularizer)
    discrepancy = (
        _trace(A_p @ K_YpYp, A_p @ K_XpXp)
        + _trace(A_q @ K_YqYq, A_q @ K_XqXq)
        - 2 * _trace(A_p @ K_YpYq, A_q @ K_XqXp)
    )
    return discrepancy.clamp(min=0).to(dtype)


def mmd(x_p: Sample, x_q: Sample, *, bandwidth: float | None = None) -> Tensor:
    """The squared maximum mean discrepancy: the distance between two samples' mean embeddings.

    Like :func:`ceod` it is a *squared* distance, and chooses a missing bandwidth in the same way.
    Each point is also paired with itself, so the estimate is biased upwards but never negative.

    >>> import pinnlib as pl
    >>> print(f"{pl.mmd([0.0], [1.0], bandwidth=1.0):.4f}")  # 1 + 1 - 2 exp(-1/2)
    0.7869
    """
    (x_p, x_q), dtype = as_rows(matrices=6, x_p=x_p, x_q=x_q)
    sigma = _bandwidth("bandwidth", bandwidth, x_p, x_q)
    K_pp, K_qq, K_pq = (_gram(a, b, sigma) for a, b in [(x_p, x_p), (x_q, x_q), (x_p, x_q)])
    return (K_pp.mean() + K_qq.mean() - 2 * K_pq.mean()).clamp(min=0).to(dtype)


def gaussian_kernel(a: Sample, b: Sample, bandwidth: float) -> Tensor:
    """The matrix of ``exp(-|a_i - b_j|^2 / (2 bandwidth^2))``, with a row for each point of a.

    >>> import torch
    >>> from pinnlib.operators import gaussian_kernel
    >>> gaussian_kernel(torch.tensor([0.0]), torch.tensor([0.0, 1.0, 2.0]), bandwidth=1.0)
    tensor([[1.0000, 0.6065, 0.1353]])
    """
    check_memory(4 * length_hint(a) * length_hint(b), "this kernel matrix", "use a random subset")
    (a, b), dtype = as_rows(matrices=0, a=a, b=b)
    return _gram(a, b, check_positive("bandwidth", bandwidth)).to(dtype)


def median_bandwidth(sample: Sample) -> float:
    """The median distance between distinct points of a sample, or 1 if they all coincide.

    >>> from pinnlib.operators import median_bandwidth
    >>> median_bandwidth([0.0, 1.0, 5.0])  # the distances are 1, 4 and 5
    4.0
    """
    (rows,), _ = as_rows(matrices=2, sample=sample)
    return _median_distance(rows) or 1.0


def _gram(a: Tensor, b: Tensor, bandwidth: float) -> Tensor:
    # |a - b|^2 = |a|^2 + |b|^2 - 2 a.b needs one matrix product and no (N, N, D) array. It would
    # lose digits far from the origin, so move the origin to the data.
    origin = a.detach().mean(0)
    a, b = a - origin, b - origin
    squared = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T)
    return torch.exp(squared.clamp(min=0) / (-2 * bandwidth**2))


def _ridge_inverse(K: Tensor, regularizer: float) -> Tensor:
    """A = (K + regularizer N I)^-1."""
    identity = torch.eye(len(K), dtype=K.dtype, device=K.device)
    return torch.linalg.inv(K + regularizer * len(K) * identity)


def _trace(left: Tensor, right: Tensor) -> Tensor:
    """tr(left @ right), without forming the product."""
    return (left * right.T).sum()


def _median_distance(rows: Tensor) -> float | None:
    distances = torch.pdist(rows.detach()).cpu().numpy()
    return float(np.median(distances[distances > 0])) if distances.any() else None


def _bandwidth(name: str, given: float | None, p: Tensor, q: Tensor) -> float:
    if given is not None:
        return check_positive(name, given)
    return _median_distance(p) or _median_distance(torch.cat([p, q])) or 1.0
