"""Selecting a method of transfer by cross-validation on the target's labels."""

import math
from collections.abc import Callable

import torch

from pinnlib.metrics import error_of_known
from pinnlib.operators.data import OperatorData
from pinnlib.operators.deeponet import DeepONet
from pinnlib.operators.model import Operator
from pinnlib.operators.training import SMALLEST_OUTPUT
from pinnlib.progress import progress

CANDIDATES = DeepONet.defaults.candidates
FOLDS = 5
HELD_OUT = 10  # no further fold is run once this many labels have been held out
CLOSE = 1.5  # a method stays for the next fold if it is within this factor of the best
MARGIN = 1.25  # the factor by which a method that is seldom the best must be better


def select(
    train: Callable[[str, OperatorData, int], Operator],
    labelled: OperatorData,
    steps: int,
    seed: int,
    candidates: tuple[str, ...] = CANDIDATES,
) -> tuple[str, dict[str, float]]:
    """The selected method, and each method's error on the labels that were held out from it.

    ``train(method, data, steps)`` runs one method. Each fold gets half the steps of the final run:
    a much shorter run would not show that full fine-tuning overfits.
    """
    if len(labelled) == 1:  # nothing can be held out
        return candidates[1], {}
    order = torch.randperm(len(labelled), generator=torch.Generator().manual_seed(int(seed)))
    size = labelled.outputs.double().square().nanmean((0, 1)).sqrt().clamp(min=1e-300)
    errors, remaining, count = dict.fromkeys(candidates, 0.0), list(candidates), 0
    for fold in progress(order.tensor_split(min(FOLDS, len(labelled))), "Selecting a method"):
        held_out, training = labelled[fold], labelled[order[~torch.isin(order, fold)]]
        count += len(fold)
        for method in remaining:
            model = train(method, training, math.ceil(steps / 2))
            with torch.no_grad():
                predicted = model(held_out.inputs, held_out.points).cpu()
            error = error_of_known(
                predicted / size, held_out.outputs.double() / size, SMALLEST_OUTPUT
            )
            errors[method] += (error.nan_to_num(1e30).item() - errors[method]) * len(fold) / count
        scores = _scores({method: errors[method] for method in remaining})
        remaining = [m for m in remaining if scores[m] <= CLOSE * min(scores.values())]
        if len(remaining) == 1 or count >= HELD_OUT:
            break
    return min(remaining, key=lambda method: scores[method]), errors


def _scores(errors: dict[str, float]) -> dict[str, float]:
    """The errors, with a margin against unlikely methods, because a few labels rank them poorly.

    If the source model is nearly the best, the task has changed little, and full fine-tuning tends
    to overfit. Otherwise it tends to be more accurate than fine-tuning with frozen layers.
    """
    changed_little = errors.get("source", math.inf) <= CLOSE * min(errors.values())
    unlikely = ("scratch", "full fine-tuning" if changed_little else "fine-tuning")
    return {m: error * (MARGIN if m in unlikely else 1) for m, error in errors.items()}
