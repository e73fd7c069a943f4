"""The Brusselator, a reaction-diffusion system: from the initial ``v`` to ``v`` at later times.

``u_t = lap u + 1 - (1 + b) u + u^2 v`` and ``v_t = 0.5 lap v + b u - u^2 v``, on a square with
no flux through its boundary, and the initial condition ``u = 1``.
"""

import numpy as np

from pinnlib.progress import progress
from pinnlib.tasks.family import Family, gaussian_field
from pinnlib.tasks.meshes import square

SIDE = 28
TIMES = np.arange(1.0, 11.0)


class Brusselator(Family):
    """The reaction in a square of side 28. It is damped if ``b < 2``; else it oscillates.

    ``v`` starts as a Gaussian field of mean 1.5 and variance 0.15. Outputs are ``v`` at the points
    ``(x, y, t)``, in ten frames of 15 by 15 at ``t = 1, ..., 10``. ``triangles`` tiles one frame.

    >>> from pinnlib.tasks import Brusselator
    >>> Brusselator("a damped reaction", b=1.7).sample(2)
    OperatorData(inputs (2, 29, 29), points (2250, 3), outputs (2, 2250))
    """

    grid = (SIDE + 1, SIDE + 1)
    extent = ((0, SIDE), (0, SIDE))

    def __init__(self, name: str, b: float) -> None:
        frame = square(SIDE // 2)
        self.name, self.b, self.triangles = name, b, frame.t.T
        self.points = np.array([(x, y, t) for t in TIMES for x, y in SIDE * frame.p.T])

    def _draw(self, n: int, seed: list[int]) -> np.ndarray:
        return 1.5 + np.sqrt(0.15) * gaussian_field(n, self.grid, (0.3, 0.4), seed)

    def _solve(self, inputs: np.ndarray) -> np.ndarray:
        if not 0 <= self.b <= 3.5 or np.abs(inputs).max() > 4:
            raise ValueError(
                f"{self.name} is unstable at its time step: keep 0 <= b <= 3.5, |v| <= 4"
            )
        starts = progress(range(0, len(inputs), 16), self.name)  # Small batches stay in the cache.
        frames = [evolve(inputs[i : i + 16], self.b)[..., ::2, ::2].copy() for i in starts]
        return np.concatenate(frames).reshape(len(inputs), -1)


def evolve(v: np.ndarray, b: float, steps: int = 12) -> np.ndarray:
    """Take ``v`` of shape ``(N, n, n)`` to ``(N, 10, n, n)``, by ``steps`` in each unit of time.

    Diffusion is exact on a series of cosines, and alternates with a Runge-Kutta step of the
    reaction. Half a step of diffusion at each end (Strang splitting) makes this second order.
    """
    dt, k = 1 / steps, np.pi * np.arange(v.shape[-1])
    cosines = np.cos(np.linspace(0, 1, len(k))[:, None] * k)
    decay = np.exp(-np.array([1.0, 0.5])[:, None, None, None] * (k / SIDE) ** 2 * dt / 2)
    half = cosines * decay @ np.linalg.inv(cosines)  # one matrix for u, and one for v
    whole = half @ half

    def diffuse(state: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        return matrices @ state @ matrices.swapaxes(-1, -2).copy()

    def react(state: np.ndarray) -> np.ndarray:
        u, v = state
        v_t = u * (b - u * v)
        return np.stack([1 - u - v_t, v_t])

    state, frames = np.stack([np.ones_like(v), v]), []
    for _ in TIMES:
        for step in range(steps):
            state = diffuse(state, whole if step else half)
            k1 = react(state)
            k2 = react(state + dt / 2 * k1)
            k3 = react(state + dt / 2 * k2)
            k4 = react(state + dt * k3)
            state = state + dt / 6 * (k1 + 2 * (k2 + k3) + k4)
        state = diffuse(state, half)
        frames.append(state[1])
    return np.stack(frames, axis=1)
