"""How `solve` widens its network, without changing the network's output."""

import numpy as np
import torch
from torch import Tensor

from pinnlib.pinn.engine.jacobian import Residuals
from pinnlib.pinn.network import MLP, flatten
from pinnlib.pinn.solve.growth import Model, initialise, linear_layers, next_widths, parameter_count
from pinnlib.pinn.solve.levenberg_marquardt import bounded_damping, damped_inverse
from pinnlib.pinn.solve.limits import jacobian_bytes
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.state import Run, State
from pinnlib.pinn.solve.weighting import parameter_scales, residual_weights


def can_widen(run: Run, model: Model) -> bool:
    """Whether the next network is wider, and within the limits on parameters and memory."""
    size = parameter_count(model.network, next_widths(model.network, run.settings))
    total = size + len(run.problem.unknowns)
    fits = jacobian_bytes(run, total, model.theta.itemsize) <= run.settings.max_memory
    return fits and len(model.theta) < total and size <= run.settings.max_parameters


@torch.no_grad()
def widen(run: Run, state: State, scales: Scales) -> Model:
    """A wider model. Its new first-layer units are the candidates that would help the most."""
    network, settings, seed = state.model.network, run.settings, run.seed + state.step
    assert isinstance(network, MLP)
    wider = initialise(network, next_widths(network, settings), seed, settings)
    old, new = network.widths[0], wider.widths[0]
    if settings.candidate_units > new - old:
        widths = (old + settings.candidate_units, *network.widths[1:])
        pool = with_steep_units(run, state, initialise(network, widths, seed, settings))
        gains = predicted_gains(run, state, scales, embed(state.model, pool))
        best = old + gains.argsort(descending=True)[: new - old]
        first, candidates = linear_layers(wider)[0], linear_layers(pool)[0]
        first.weight[old:], first.bias[old:] = candidates.weight[best], candidates.bias[best]
    return embed(state.model, wider)


def with_steep_units(run: Run, state: State, pool: MLP) -> MLP:
    """Give most candidates a shorter length scale, and put each at a point of some condition.

    A boundary layer cannot form gradually, since a thick one has a larger residual than none. Such
    a unit varies along the axis on which its point is nearest to the edge of the domain.
    """
    pairs = zip(run.problem.terms, run.scaler.drawn, strict=True)
    conditions = [
        columns for term, columns in pairs if term.loss != "residual" and not term.observed
    ]
    count = int(run.settings.steep_fraction * run.settings.candidate_units) if conditions else 0
    rng, first = np.random.default_rng([run.seed, 5, state.step]), linear_layers(pool)[0]
    points = [np.stack([c[n] for n in run.problem.coordinates], -1) for c in conditions]
    for unit in range(len(first.bias) - count, len(first.bias)):
        centre = torch.tensor(rng.choice(points[rng.integers(len(points))]))
        inputs = pool.input_jet(centre[None], ((),)).flatten().to(first.bias)
        inputs[pool.plain_inputs :] = 0
        normal = inputs.sign() * (inputs.abs() == inputs.abs().max())
        first.weight[unit] = normal * run.settings.max_steepness ** rng.random()
        first.bias[unit] = -first.weight[unit] @ inputs - 0.5
    return pool


def predicted_gains(run: Run, state: State, scales: Scales, pool: Model) -> Tensor:
    """For each candidate unit, how much more loss a step would remove with its outgoing weights.

    This uses the validation points. A steep unit can lie between the fewer collocation points, and
    would then seem to satisfy a condition at no cost to the equation.
    """
    assert isinstance(pool.network, MLP)
    network, theta = state.model
    residuals = Residuals(run.problem, network, run.scaler.drawn)
    weights = residual_weights(run, state, residuals.drawn, scales)
    units = parameter_scales(state.model, scales, run.settings)
    r = weights * residuals(theta)
    J = residuals.jacobian(theta).mul_(weights[:, None]).mul_(units)
    indices = torch.arange(len(flatten(pool.network)), device=r.device)
    second_layer = pool.network.unflatten(indices[None])[1][0][0]
    outgoing = second_layer.T[-run.settings.candidate_units :]
    A = Residuals(run.problem, pool.network, residuals.drawn).jacobian(pool.theta)
    A = weights[:, None] * A[:, outgoing.flatten()]
    damping = bounded_damping(state.damping, J)
    novel = A - J @ damped_inverse(J, damping)(A)  # what the old parameters cannot imitate
    A, novel = (columns.T.unflatten(0, outgoing.shape) for columns in (A, novel))
    gram = A @ novel.mT + damping * torch.eye(outgoing.shape[1]).to(r)
    return (novel @ r * torch.linalg.solve_ex(gram, novel @ r).result).sum(1).nan_to_num(0, 0, 0)


def embed(model: Model, wider: MLP) -> Model:
    """A wider model with the same output: the weights from new units to old ones are zero."""
    network, theta = model
    assert isinstance(network, MLP)
    count = len(flatten(network))
    old_layers = network.unflatten(theta[None, :count])
    for (weight, bias), layer in zip(old_layers, linear_layers(wider), strict=True):
        _, outputs, inputs = weight.shape
        layer.weight[:outputs] = 0
        layer.weight[:outputs, :inputs], layer.bias[:outputs] = weight[0], bias[0]
    return Model(wider, torch.cat([flatten(wider), theta[count:]]))
