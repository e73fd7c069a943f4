"""What every training loop shares: its history, its callback, and the ways in which it can end."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import Any, Protocol


class Status(Enum):
    """Why a training run ended. A callback returns ``Status.STOPPED`` to end the run.

    >>> import pinnlib as pl
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u: u - 1), {})
    >>> pl.train(problem, steps=1000, callback=lambda fit: pl.Status.STOPPED).status.name
    'STOPPED'
    """

    RUNNING = "still running"
    STEP_LIMIT = "took all its steps"
    TIME_LIMIT = "ran out of time"
    WORK_LIMIT = "reached the limit on its work"
    TOLERANCE = "reached the tolerance"
    MARCHED = "solved its last time window"
    STALLED = "progress stalled"
    STOPPED = "stopped by the callback"
    INTERRUPTED = "interrupted"
    NOT_FINITE = "met NaN or infinity"


class ConvergenceWarning(RuntimeWarning):
    """A run ended with a result that should not be trusted.

    >>> import warnings
    >>> import pinnlib as pl
    >>> with warnings.catch_warnings():  # for runs that are short on purpose
    ...     warnings.simplefilter("ignore", pl.ConvergenceWarning)
    """


class Result(Protocol):
    """What a training loop returns: a `Fit` or an `Operator`."""

    records: list[dict[str, float]]
    status: Status


Callback = Callable[[Any], Mapping[str, float] | Status | None]
_partial: list[Any] = []


def record(result: Result, row: dict[str, float], callback: Callback | None) -> bool:
    """Add a row to the history and call the callback. Return whether it asks to stop.

    The caller first brings `result` up to date, so that the callback can save it as a checkpoint.
    """
    result.records.append(row)
    answer = callback(result) if callback else None
    if isinstance(answer, Mapping):
        row |= {name: float(value) for name, value in answer.items()}
    return answer is Status.STOPPED


def report_not_finite(result: Result, cause: str, step: int, kept: int) -> str:
    """Mark a run that met NaN and was put back to its last finite state. Return the warning."""
    result.status = Status.NOT_FINITE
    message = f"{cause} became NaN or infinite at step {step}; the result is that of step {kept}"
    warn(message, RuntimeWarning)
    return message


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points to the user's call, however deep in the package it arises."""
    modules = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    ]
    inside = [i for i, name in enumerate(modules) if name.startswith("pinnlib.")]
    caller = inside[-1] + 1
    while modules[caller:] and modules[caller].startswith("torch."):  # such as its decorators
        caller += 1
    warnings.warn(message, category, stacklevel=caller + 1)


@contextmanager
def recoverable(partial_result: Callable[[], Any]) -> Iterator[None]:
    """Let an interrupt or an error propagate, but keep ``partial_result()`` for `recover`."""
    _partial.clear()
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not _partial:  # else a run inside this one has added the note
            error.add_note("The partial result is kept: get it with pinnlib.recover().")
        _partial[:] = [partial_result()]
        raise


def recover() -> Any:
    """The partial result of the last training run, if an interrupt or an error ended it.

    An interrupt (Stop in JupyterLab, or Ctrl-C) stops the program as usual. To resume, pass the
    partial result as ``start=`` to the function that was interrupted.

    >>> import pinnlib as pl
    >>> problem = pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u: u - 1), {})
    >>> def press_stop(fit):
    ...     raise KeyboardInterrupt
    >>> try:
    ...     pl.train(problem, steps=200, callback=press_stop)
    ... except KeyboardInterrupt:
    ...     fit = pl.train(problem, start=pl.recover())
    >>> fit.status.name
    'STEP_LIMIT'
    """
    if not _partial:
        raise ValueError("there is no partial result: the last training run was not interrupted")
    return _partial[0]
