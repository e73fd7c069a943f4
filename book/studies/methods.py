"""The loss-weighting methods of the studies, by name, and the values that are searched."""

import pinnlib as pl
from pinnlib.problems.published import ABLATION, STATISTICS

GW, DB = ([f"{kind} {statistic}" for statistic in STATISTICS] for kind in ("GW", "DB"))
ABLATED = [name.replace(",", f" {statistic},") for name in ABLATION for statistic in STATISTICS]
SEARCHED = {  # one hyperparameter of each method: alpha, the temperature, and the start
    "GradNorm": (0.12, 0.5, 1.5),
    "ReLoBRaLo": (0.00001, 0.1, 1),
    "Self-adaptive": (1, 10, 100),
}
UNTUNED = ["NTK", "GradNorm 1.5", "ReLoBRaLo 0.1", "Self-adaptive 1"]  # the defaults of pinnlib


class OneCondition(pl.GradientWeighting):
    """Gradient weighting of the sum of the conditions' losses, as if that were one loss."""

    def rebalance(self, losses, g_r, g):
        super().rebalance(losses, g_r, [sum(g)] * len(g))


def balancer(method, problem, every=100, alpha=0.1, one_condition=False):
    """The balancer that a name such as "Fixed 100", "DB std" or "DB std, EMA 0.5" stands for."""
    name, _, variant = method.partition(", ")
    match name.split():
        case ["Equal"]:
            return pl.FixedWeights()
        case ["Fixed", weight]:
            weights = dict.fromkeys(problem.conditions, float(variant or weight))
            weights[problem.losses[1]] = float(weight)  # of two numbers, the first condition's
            return pl.FixedWeights(**weights)
        case ["GW", statistic]:
            kind = OneCondition if one_condition else pl.GradientWeighting
            return kind(statistic, None if variant == "running mean" else alpha, every)
        case ["DB", statistic]:
            rate = float(variant.split()[1]) if variant.startswith("EMA") else None
            return pl.DualBalance(statistic, every, allocate=variant != "equal split", alpha=rate)
        case ["NTK"]:
            return pl.NTKWeighting()
        case ["GradNorm", value]:
            return pl.GradNorm(alpha=float(value))
        case ["ReLoBRaLo", value]:
            return pl.ReLoBRaLo(temperature=float(value))
        case ["Self-adaptive", value]:
            return pl.SelfAdaptive(start=float(value))
    raise ValueError(f"there is no method {method!r}")
