"""The tuning constants of `solve`."""

import dataclasses
from dataclasses import dataclass

import numpy as np

POSITIVE = ("steps_per_round", "depth", "min_points", "candidates", "window", "max_roughness")


@dataclass(frozen=True, kw_only=True)
class SolverSettings:
    """The constants of `solve`. The defaults need no tuning; change one to study its effect.

    The source explains each field, and gives the value that switches its heuristic off. Errors
    and residuals in these explanations are relative to the magnitude of their terms.

    >>> import pinnlib as pl
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u, x: u - x**2), {})
    >>> plain = pl.SolverSettings(corrections=0)  # Levenberg-Marquardt steps with no corrections
    >>> pl.solve(problem, tolerance=1e-5, settings=plain).converged
    True
    """

    # Rounds and limits.
    steps_per_round: int = 4  # steps on the same collocation points and weights
    converged_below: float = 1e-4  # the residual below which a term counts as satisfied
    max_work: float = 90  # with no `steps` or `seconds`; a unit takes about a second
    max_memory: float = 4 * 2**30  # bytes for the Jacobian and its factors

    # The Levenberg-Marquardt step.
    corrections: int = 10  # most corrections of a step for the residuals' curvature; off: 0
    anderson_mixing: bool = True  # extrapolate from all corrections so far
    sufficient_gain: float = 0.9  # stop correcting at this fraction of the predicted decrease
    step_fractions: tuple[float, ...] = (1, 1 / 3, 1 / 9)  # tried in turn; off: (1,)
    good_gain: float = 0.5  # above this fraction of the predicted decrease, the damping falls
    poor_gain: float = 0.2  # below this fraction, the damping rises
    damping_decrease: float = 1 / 3  # the damping's factor after a good step
    damping_increase: float = 2  # after a poor step
    damping_after_shortening: float = 1.5  # after a shortened step, divided by its fraction
    damping_after_failure: float = 100  # after a step that did not lower the loss

    # Scaling.
    scale_residuals: bool = True  # divide each residual by the magnitude of its term
    scale_parameters: bool = True  # damp the last layer and the unknowns in their own units
    spread_decay: float = 0.95  # the factor by which a field's guessed spread fades at each step
    min_spread: float = 1e-3  # the fraction of the guessed spread that always remains
    thin_below: float = 1e-3  # an axis is thin if a field varies by less of its spread; off: 0
    validation_points: tuple[int, int] = (4096, 512)  # for each equation, and for each condition
    hold_eigenvalue: int = 32  # steps at its guess, which select the nearest eigenstate; off: 0

    # Sampling.
    equation_points: float = 1.4  # collocation points for each parameter, with one equation
    face_points: float = 0.12  # the same on each face of a condition
    min_points: int = 32  # for any term
    resample: bool = True  # choose new collocation points in each round
    keep_by_leverage: float = 0.55  # the fraction that is kept for its high leverage; off: 0
    add_by_residual: float = 0.15  # the fraction that is drawn where residuals are large; off: 0
    near_corners: float = 0.4  # the fraction of new points that surround singular corners; off: 0
    candidates: int = 2  # candidates searched for large residuals, for each collocation point

    # Weighting. A pair holds the weight or rate for small errors, and that for large errors.
    condition_weight: tuple[float, float] = (0.2, 1)  # the conditions' weight; off: (1, 1)
    condition_fade_below: float = 1e-3  # the error below which that weight falls
    causal_rate: tuple[float, float] = (1.5, 4)  # weights fall as exp(-rate t / T); off: (0, 0)
    causal_fade_below: float = 1e-2  # the error below which that rate falls
    corner_radius: float = 0.3  # weights taper to a corner within this part of the box; off: 0
    corner_weight: float = 0.3  # the smallest such weight, unless the corner is singular
    singular_radius: float = 0.03  # the radius of the taper at a singular corner; off: 0
    singular_above: float = 3e-3  # the residual above which that bound is lowered in proportion
    smoothing: float = 1  # a factor on the smoothness penalty of unknown fields; off: 0

    # The network.
    fourier_features: bool = True  # add inputs at the high frequencies that the terms contain
    singular_features: bool = True  # add inputs that behave as the solution does at corners
    depth: int = 5  # hidden layers
    width_per_coordinate: int = 3  # the first width is this times (coordinates + 1), plus fields
    input_gain: float = 1.6  # a factor on the initial weights of the first layer
    output_gain: float = 0.1  # of the last layer
    bias_spread: float = 1.0  # scatters the first layer's units over the domain; off: 0
    max_roughness: float = 3  # of its initial derivatives, against those of a half wave; off: inf
    growth: float = 1.3  # the factor by which the layers are widened; off: 1
    max_parameters: int = 2600  # beyond which the network is not widened
    candidate_units: int = 64  # from which the new units of the first layer are chosen; off: 0
    steep_fraction: float = 0.75  # of the candidates, those with a short length scale; off: 0
    max_steepness: float = 200  # their weights are log-uniform from 1 to this

    # The policy. A gain is the factor by which the validation error fell over some rounds.
    window: int = 10  # the fewest rounds between changes of the network
    patience_parameters: int = 400  # a larger network waits longer in proportion,
    max_patience: int = 3  # up to this many windows
    widen_below_gain: float = 1.7  # the gain in that time below which the network is widened
    min_gain: float = 1.25  # an unconverged run has stalled below this gain in four windows
    min_gain_converged: float = 2  # a converged run, below this gain since two windows earlier
    restarts: int = 2  # the most times that a stalled run starts with a new network; off: 0
    restart_above: float = 0.03  # the error above which a stalled run does so
    data_weight_divisor: float = 3  # lowers the weight of noisy observations; off: 1
    noisy_ratio: tuple[float, float] = (0.1, 30)  # misfit over other errors: at first, and at most
    noisy_below_gain: float = 1.1  # observations count as noisy only below this gain in two rounds
    settled_below_gain: float = 1.01  # their misfit has settled below this gain in three rounds

    # Time marching, for initial-value problems.
    trial_steps: int = 96  # on the whole interval, before its error is first estimated; off: 0
    march_above: float = 0.1  # the estimate above which it is then divided into windows
    window_steps: int = 24  # a window's length is adapted so that it takes so many steps
    window_error: float = 1e-3  # to reach this residual; it is rejected above this error
    window_aim: float = 1e-6  # the residual to which it is then trained, if the budget allows
    window_attempts: int = 8  # the most windows that are rejected in a row

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, default = getattr(self, field.name), field.default
            kinds = {int: "i", bool: "b"}.get(field.type, "if")  # type: ignore[arg-type]
            numbers = np.asarray(value)
            like = numbers.dtype.kind in kinds and numbers.ndim == np.ndim(default)  # type: ignore[arg-type]
            if not (like and numbers.size and (numbers >= 0).all()):
                raise ValueError(
                    f"{field.name} must be like {default!r} and not negative, but is {value!r}"
                )
        for name in (*POSITIVE, "window_steps", "window_attempts"):
            if not getattr(self, name):
                raise ValueError(f"{name} must be above zero")
        if self.keep_by_leverage + self.add_by_residual >= 1:
            raise ValueError("keep_by_leverage and add_by_residual must add up to less than 1")


DEFAULTS = SolverSettings()
