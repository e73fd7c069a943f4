"""Reference solutions of the PINNacle cases, by closed forms and classical solvers.

Each function takes a resolution, `level`, and returns the solution as a function of flat arrays.
"""

import numpy as np
import skfem
from numpy import exp, pi, sin
from pinnacle_problems import HOLES_C, HOLES_CG, KS, VISCOSITY, conductivity
from scipy.integrate import solve_ivp
from scipy.special import k0
from skfem.helpers import ddot, div, dot, grad, mul


def fundamental_solutions(half_width, holes, outside, on_holes, kernel, particular, level):
    """A particular solution plus point sources outside the domain, fitted to the boundary values.

    Points are complex numbers. The sum satisfies the equation exactly.
    """
    turns = 1j ** np.arange(4)[:, None]

    def side(count):
        return 1 - 1j * np.cos(np.linspace(0, pi, count))

    def circles(count, scale):
        circle = exp(2j * pi * np.arange(count) / count)
        return np.concatenate([x + 1j * y + scale * r * circle for x, y, r in holes])

    n = 24 * level
    near_corner = (1 + 1j) * (1 + np.geomspace(1e-3, 0.1, n // 3))
    around = np.r_[1.2 * (1 + 1j * np.linspace(-1, 1, 2 * n)[1:]), near_corner]
    sources = np.r_[half_width * (turns * around).ravel(), circles(2 * n, 0.7)]
    square, rims = half_width * (turns * side(8 * n)).ravel(), circles(4 * n, 1)

    def basis(z):
        return kernel(abs(z[:, None] - sources))

    z, values = np.r_[square, rims], np.repeat([outside, on_holes], [len(square), len(rims)])
    strengths = np.linalg.lstsq(basis(z), values - particular(z), rcond=1e-14)[0]
    return lambda x, y: {"u": basis(x + 1j * y) @ strengths + particular(x + 1j * y)}


def poisson_c(level):
    return fundamental_solutions(0.5, HOLES_C, 1, 0, np.log, lambda z: 0, level)


def poisson_cg(level):
    def wave(z, k):
        """The solution for the source (17 + |z|^2) cos(k . z), a polynomial times that wave."""
        phase, c = (z * np.conj(k)).real, 64 + abs(k) ** 2
        polynomial = 17 + abs(z) ** 2 + (4j * phase + 4) / c - 8 * abs(k) ** 2 / c**2
        return (polynomial * exp(1j * phase)).real / c

    def particular(z):
        return 5 * (wave(z, pi - 4j * pi) - wave(z, pi + 4j * pi))

    return fundamental_solutions(1, HOLES_CG, 0.2, 1, lambda r: k0(8 * r), particular, level)


def flow(mesh, given, outlet=None):
    """Steady flow by Taylor-Hood elements of degree 4, and Newton's method.

    `given(x, y)` is the horizontal velocity on the boundary. On the edge ``x = outlet``, the
    vertical velocity and the pressure are zero. Without one, the pressure is zero at the origin.
    """
    scalar = skfem.Basis(mesh, skfem.ElementTriP4(), intorder=10)
    velocity = scalar.with_element(skfem.ElementVector(scalar.elem))
    pressure = scalar.with_element(skfem.ElementTriP3())
    divergence = skfem.BilinearForm(lambda u, q, _: -div(u) * q).assemble(velocity, pressure)
    friction = skfem.BilinearForm(lambda u, v, _: ddot(grad(u), grad(v))).assemble(velocity)
    inertia = skfem.BilinearForm(lambda u, v, w: dot(mul(grad(u), w.old) + mul(grad(w.old), u), v))

    (u, v), state = velocity.split_indices(), np.zeros(velocity.N + pressure.N)
    facets = mesh.facets_satisfying(lambda x: x[0] != outlet, boundaries_only=True)
    fixed = np.intersect1d(u, velocity.get_dofs(facets).all())
    state[fixed] = given(*velocity.doflocs[:, fixed])
    fixed = np.append(fixed, np.intersect1d(v, velocity.get_dofs().all()))
    if outlet is None:
        fixed = np.append(fixed, velocity.N + np.hypot(*pressure.doflocs).argmin())
    old = np.zeros(velocity.N)
    for _ in range(20):
        convection = inertia.assemble(velocity, old=velocity.interpolate(old))
        matrix = skfem.bmat(
            [[VISCOSITY * friction + convection, divergence.T], [divergence, None]], "csr"
        )
        load = np.append(convection @ old / 2, pressure.zeros())
        state = skfem.solve(*skfem.condense(matrix, load, x=state, D=fixed))
        old, change = state[: velocity.N], abs(state[: velocity.N] - old).max()
        if change < 1e-4:  # the next change would be about its square
            break
    else:
        raise RuntimeError("Newton's method did not converge")

    def solution(x, y):
        blocks = np.array_split(np.array([x, y]), len(x) // 200 + 1, axis=1)
        at_u, at_p = ([basis.probes(b) for b in blocks] for basis in (scalar, pressure))
        parts = {"u": (at_u, state[u]), "v": (at_u, state[v]), "p": (at_p, state[velocity.N :])}
        return {n: np.concatenate([m @ dofs for m in at]) for n, (at, dofs) in parts.items()}

    return solution


def graded(cells):
    """Points from 0 to 1 that are denser near both ends."""
    return sin(np.linspace(0, pi / 2, cells + 1)) ** 2


def refined_at(mesh, corners, times):
    for _ in range(times):
        (nodes,) = np.nonzero(np.isin(([1, 1j] @ mesh.p).round(9), corners))
        mesh = mesh.refined(np.flatnonzero(np.isin(mesh.t, nodes).any(0)))
    return skfem.MeshTri(mesh.p, mesh.t)  # which sorts the nodes, as elements of degree 4 need


def cavity(level):
    mesh = skfem.MeshTri.init_tensor(*[graded(8 * level)] * 2)
    return flow(
        refined_at(mesh, [1j, 1 + 1j], 2 * level), lambda x, y: 4 * x * (1 - x) * (y > 1 - 1e-9)
    )


def step(level):
    x, y = graded(4 * level), graded(3 * level)
    mesh = skfem.MeshTri.init_tensor(2 * np.r_[x, 1 + x[1:]], np.r_[y, 1 + y[1:]])
    mesh = mesh.remove_elements(mesh.elements_satisfying(lambda x: (x[0] < 2) & (x[1] > 1)))
    mesh = refined_at(mesh, [2 + 1j, 4, 4 + 2j], 3 * level)
    return flow(mesh, lambda x, y: 4 * y * (1 - y) * (x < 1e-9), outlet=4)


def heat(level):
    return lambda x, y, t: {"u": sin(20 * pi * x) * sin(pi * y) * exp(-(1 + 1 / 25**2) * t)}


def poisson_5d(level):
    return lambda **coordinates: {"u": sum(sin(pi * x / 2) for x in coordinates.values())}


def poisson_inverse(level):
    return lambda x, y: {"a": conductivity(x, y)}


def kuramoto_sivashinsky(level):
    """A Fourier spectral method in space, and an implicit method in time."""
    n, (a, b, c) = 128 * level, KS
    x, k = 2 * pi * np.arange(n) / n, np.arange(n // 2 + 1)
    d_dx, linear = (
        np.fft.irfft(symbol * np.fft.rfft(np.eye(n))).T for symbol in (1j * k, b * k**2 - c * k**4)
    )
    path = solve_ivp(
        lambda t, u: np.fft.irfft((b * k**2 - c * k**4) * np.fft.rfft(u)) - a / 2 * d_dx @ u**2,
        (0, 0.5),
        np.cos(x) * (1 + sin(x)),
        jac=lambda t, u: linear - a * d_dx * u,
        method="LSODA",
        dense_output=True,
        rtol=10.0 ** (-7 - level),
        atol=10.0 ** (-7 - level),
    ).sol

    def solution(x, t):
        modes = np.fft.rfft(path(t).T) / n * np.where(k % (n // 2), 2, 1)
        return {"u": (modes * exp(1j * np.outer(x, k))).sum(1).real}

    return solution
