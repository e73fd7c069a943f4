"""The weight of the smoothness penalty on unknown fields, chosen from the noise."""

import torch
from torch import Tensor

from pinnlib.pinn.problem.penalty import PENALTY
from pinnlib.pinn.problem.terms import BoundTerm
from pinnlib.pinn.solve.scaling import Scales
from pinnlib.pinn.solve.state import Run, State


def penalty_weight(run: Run, state: State, scales: Scales, penalty: BoundTerm) -> Tensor:
    """The weight of a penalty's relative residual, if that of the observations is 1.

    This is MacKay's rule for the most probable weight. If the fit spends g degrees of freedom on N
    observations whose noise is s, the penalties should add up to g s^2 / N. The leverages of the
    observations add up to g. Unless s is stated, the misfit gives it, so exact data stay exact.
    """
    terms, variances = run.scaler.terms, []
    for i, term in enumerate(terms):
        if term.observed and term.loss != PENALTY:
            count, freedom = len(run.scaler.weights[i]), 1.0
            if state.objective and state.leverage is not None:
                leverages = state.leverage.split(state.objective.residuals.lengths)
                freedom = max(freedom, float(leverages[i].sum()))
            estimate = state.history.latest.absolute[i] * (count / max(1, count - freedom)) ** 0.5
            noise = (term.term.noise or estimate) / scales.term_magnitude[i]
            variances.append(freedom * noise**2 / count)
    share = torch.stack(variances).sum() / sum(term.loss == PENALTY for term in terms)

    # The penalty's magnitude includes the derivative of a half wave. That part is faded out late,
    # since a field that is still flat would get so large a weight that it stayed flat.
    ((field, row),) = penalty.derivatives.values()
    half_wave = scales.derivatives[field, 0] * run.scaler.smooth_derivatives((row,))[0]
    kept = max(0.03, run.settings.spread_decay**state.step, 1e3 * state.history.worst_typical)
    magnitude = scales.term_magnitude[terms.index(penalty)]
    roughness = magnitude - (1 - min(kept, 1)) * half_wave
    return run.settings.smoothing * share.sqrt() * magnitude / roughness
