"""Time marching: an initial-value problem is solved in windows of adaptive length."""

import copy
import itertools
import math
from dataclasses import replace

from pinnlib.monitor import Callback, Status, record
from pinnlib.pinn import checkpoint
from pinnlib.pinn.fit import Fit
from pinnlib.pinn.piecewise import Piecewise
from pinnlib.pinn.solve.limits import Budget
from pinnlib.pinn.solve.loop import iterate
from pinnlib.pinn.solve.policy import length_factor, window_continues
from pinnlib.pinn.solve.report import ended
from pinnlib.pinn.solve.setup import begin, continued
from pinnlib.pinn.solve.state import Run, State, options
from pinnlib.pinn.solve.windows import switching_times, window_problem
from pinnlib.pinn.verdict.accumulation import Window, check_window
from pinnlib.progress import progress


class March:
    """The windows that are solved so far. `fit` holds them, followed by the first network."""

    def __init__(
        self, run: Run, fit: Fit, time: str, budget: Budget, tolerance: float, callback: Callback
    ) -> None:
        self.run, self.fit, self.first, self.time = run, fit, fit.network, time
        self.budget, self.tolerance, self.callback = budget, tolerance, callback
        self.windows: list[Window] = []
        self.times, self.status = switching_times(run.problem, time), Status.RUNNING
        self.length, self.failures = (self.times[-1] - self.times[0]) / 4, 0
        self.unfinished: Fit | None = None  # the fit of the current window

    @property
    def reached(self) -> float:
        """The time up to which the problem is solved."""
        return self.windows[-1].end if self.windows else self.times[0]

    def solve(self) -> Fit:
        """Solve one window after another. A window that fails is shortened and tried again."""
        settings = self.run.settings
        for _ in progress(itertools.count(), "Time windows"):
            if self.reached == self.times[-1] or self.status is not Status.RUNNING:
                break
            start, stop = self.reached, next(t for t in self.times if t > self.reached)
            count = math.ceil((stop - start) / self.length - 0.2)  # equal windows up to `stop`
            end = stop if count <= 1 else start + (stop - start) / count
            window, factor = self.attempt(end)
            if window and window.is_within(settings.window_error):
                self.windows.append(window)
                self.length = (end - start) * (min(factor, 1) if self.failures else factor)
                self.failures, self.unfinished = 0, None
            elif self.status is Status.RUNNING:
                # In a very short window, a missing boundary condition would have no visible effect.
                in_space = len(self.fit.coordinates) > 1 and self.failures and not self.windows
                hopeless = window and (window.lacks_conditions or window.is_free and in_space)
                self.failures, self.unfinished = self.failures + 1, None
                self.length = (end - start) / 2**self.failures / (1.5 if self.windows else 2)
                if hopeless or self.failures >= settings.window_attempts:
                    self.status = Status.STALLED
            if self.length < 1e-9 * (start - self.times[0]) + 1e-13 * abs(start):
                self.status = Status.STALLED
        complete = self.reached == self.times[-1] and self.status is not Status.STOPPED
        return ended(self.snapshot(), Status.MARCHED if complete else self.status)

    def attempt(self, end: float) -> tuple[Window | None, float]:
        """Train a network up to `end`. Return its estimates, and a factor for the next length."""
        run, state, fit = self.begin(end, self.unfinished)
        settings, seen, start = run.settings, state.step, self.reached
        limit = settings.window_error
        aim = max(self.tolerance, min(100 * self.tolerance, settings.window_aim))
        reserve = self.budget.left * (1 - 0.8 * (end - start) / (self.times[-1] - start))

        def watch(fit: Fit) -> Status | None:
            nonlocal seen
            self.unfinished, row = fit, fit.records[-1]
            if row["step"] > seen:
                step, seen = self.fit.records[-1]["step"] + row["step"] - seen, int(row["step"])
                self.fit = self.snapshot()
                if record(self.fit, row | {"step": step, "window_end": end}, self.callback):
                    self.status = Status.STOPPED
            residuals = [row["typical_residual"] for row in fit.records]
            has_time = bool((self.budget.left >= reserve).all())
            go_on = window_continues(residuals, aim, has_time, settings)
            if go_on and row["step"] == 2 * settings.window_steps and residuals[-1] < limit:
                # In a stiff equation, a small residual can hide a wrong solution.
                go_on = self.check(run, fit).local_error < settings.march_above
            return None if go_on and self.status is Status.RUNNING else Status.STOPPED

        # Only a few long windows can afford the full tolerance.
        tolerance = self.tolerance if run.problem.fraction > 0.08 else aim
        fit = iterate(run, state, fit, self.budget, tolerance, watch)
        if self.status is Status.RUNNING:
            self.status = self.budget.status
        found = [r["step"] for r in fit.records if r["typical_residual"] < limit]
        if not found or self.status is not Status.RUNNING and end < self.times[-1]:
            return None, 1
        is_accurate = fit.records[-1]["typical_residual"] < aim
        return self.check(run, fit), length_factor(found[0], is_accurate, run.problem, settings)

    def begin(self, end: float, start: Fit | None) -> tuple[Run, State, Fit]:
        """The run of the next window, which resumes `start` if that is given."""
        outer, previous, like = self.run, self.previous, next(self.first.parameters())
        problem = window_problem(outer.problem, self.time, self.reached, end, previous)
        settings = replace(
            outer.settings,
            causal_rate=(0, 0),  # the end of a window matters as much as its start
            corner_radius=outer.settings.corner_radius * (self.reached in self.times),
            damping_decrease=outer.settings.damping_decrease**2,
            validation_points=(1024, 256),
            restarts=0,
        )
        points = outer.points and {n: c for n, c in outer.points.items() if n in problem.losses}
        run, state, fit = begin(
            problem, None, start, points, outer.seed, settings, like.dtype, like.device
        )
        # A field that has decayed needs no further digits, or its windows could never grow.
        if previous:
            run.scaler.least_spread = settings.min_spread * previous.spread.to(like)
        if previous and not start and len(problem.coordinates) > 1:
            state = continued(state, previous.network, self.time, previous.end)
        return run, state, fit

    @property
    def previous(self) -> Window | None:
        return self.windows[-1] if self.windows else None

    def check(self, run: Run, fit: Fit) -> Window:
        """The estimates for the fit of the next window."""
        guess = run.settings.min_spread * run.scaler.spread
        least = run.scaler.least_spread if self.windows else guess
        return check_window(fit, self.time, self.previous, least)

    def snapshot(self) -> Fit:
        """A new fit of all windows so far. The keys of its state belong to the file format."""
        pieces = [w.network for w in self.windows] + [self.first] * (self.reached < self.times[-1])
        axis, ends = self.fit.coordinates.index(self.time), [w.end for w in self.windows]
        saved = options(self.run) | {
            "tolerance": self.tolerance,
            "windows": [(window.end, window.local_error) for window in self.windows],
            "length": self.length,
            "failures": self.failures,
            "unfinished": self.unfinished and checkpoint.encode(self.unfinished),
        }
        network = Piecewise(pieces, axis, ends[: len(pieces) - 1]) if self.windows else self.first
        state, records = {"march": saved}, list(self.fit.records)
        return replace(self.fit, network=network, state=state, records=records)

    def resume(self, fit: Fit) -> None:
        """Take over the windows of a fit, as far as they are as accurate for this problem."""
        saved, self.fit = fit.state["march"], replace(self.fit, records=list(fit.records))
        for k, (end, error) in enumerate(saved["windows"]):
            if self.tolerance < saved["tolerance"] or not self.reached < end <= self.times[-1]:
                return
            run, _, first = self.begin(end, None)
            network = copy.deepcopy(fit.network.get_submodule(f"pieces.{k}")).to(first.theta())
            window = self.check(run, replace(first, network=network))
            if not window.is_within(2 * error):
                return
            self.windows.append(window)
        self.length = saved["length"]
        self.failures = saved["failures"] % self.run.settings.window_attempts
        if saved["unfinished"]:
            self.unfinished = Fit(**checkpoint.decode(saved["unfinished"], None))
