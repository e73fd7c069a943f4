"""Training an operator from scratch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pinnlib.checks import check_count
from pinnlib.metrics import error_of_known
from pinnlib.monitor import Callback
from pinnlib.operators.checks import check_data
from pinnlib.operators.data import OperatorData
from pinnlib.operators.loop import ALL, Loss, Rows, Run, Settings, resume
from pinnlib.operators.model import Operator
from pinnlib.operators.networks import Network
from pinnlib.operators.units import new_model, scale_outputs
from pinnlib.operators.validation import MOST, Validation, held_out_count

POINTS_PER_STEP = 1024  # with more points than this, each step uses a random subset
SMALLEST_OUTPUT = 0.1  # of the typical size; the loss of a smaller output is relative to this


def train_operator(
    data: OperatorData,
    *,
    network: Network = "deeponet",
    steps: int | None = None,
    rate: float | None = None,
    batch: int | None = None,
    validation: float | None = None,
    optimiser: str | None = None,
    decay: float | None = None,
    width: int | None = None,
    basis: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    callback: Callback | None = None,
    record: int = 10,
    start: Operator | None = None,
) -> Operator:
    """Train a new neural operator on the relative L2 error. The data may be in any units.

    Some samples are held out, and the model keeps the parameters that were best on them. In
    ``model.history``, ``loss_label`` is the loss of a training batch, and ``loss_validation`` is
    the latest of the 50 or so measurements of the same loss on the held-out samples.

    An interrupt stops the program, and ``pinnlib.recover()`` then gives the partly trained model.
    If the loss becomes NaN, the last finite model is returned with a warning. See ``model.status``.

    Args:
        network: ``"deeponet"``, the architecture of the TL-DeepONet article; ``"local"``, whose
            coefficients vary in space, and which needs data with an ``extent``; or your own
            module, which is copied, or a function that returns one. It is called as
            ``network(x, xi)`` and returns ``(N, M)`` or ``(N, M, C)``. ``x`` is ``(N, K, *grid)``
            for ``K`` standardised inputs. ``xi`` is ``(M, d)``, or ``(N, M, d)`` if each sample has
            its own points, in coordinates in which the extent is ``[-1, 1]^d``.
        steps: 8,000 for ``"deeponet"``, 4,000 for ``"local"``, and 2,500 for your own module.
        rate: the peak learning rate: 0.005, 0.01 for ``"local"``, and 0.003 for your own module.
        batch: the number of samples in each step: 32 for ``"deeponet"``, and otherwise 16.
        validation: the share of the samples to hold out. The default is a tenth, but at most 64
            samples, and none of fewer than 20. With 0, the result is that of the last step.
        optimiser: ``"adam"``, or ``"muon"``, the default for ``"local"``. ``transfer`` keeps it.
        decay: decoupled weight decay: 0.2 for ``"local"``, and otherwise 0.
        width, basis: as in ``DeepONet``: 128 and 64, or 64 and 16 for ``"local"``.
        callback: called as ``callback(model)`` after each row is added to ``model.history``. It
            may return a dictionary of numbers for that row, or ``Status.STOPPED`` to end the run.
        record: the number of steps between rows.
        start: a model whose run did not finish. The run resumes with its own settings. Only
            ``rate`` can be changed, and ``steps``, which then counts further steps as in `train`.

    >>> import torch
    >>> import pinnlib as pl
    >>> x = torch.linspace(0, 1, 16)
    >>> inputs = torch.linspace(1, 2, 20)[:, None] * x  # learn to square a straight line
    >>> data = pl.OperatorData(inputs, x, inputs**2)
    >>> pl.train_operator(data, steps=150, width=32).error(data) < 0.1
    True
    """
    check_data("data", data)
    if start is None:
        check_count("seed", seed, 0)
        model = new_model(data, network, width, basis, seed)
        given = {"steps": steps, "rate": rate, "batch": batch}
        given |= {"optimiser": optimiser, "decay": decay}  # type: ignore[dict-item]
        chosen: Any = {n: getattr(model.defaults, n) if v is None else v for n, v in given.items()}
        held_out = held_out_count(validation, len(data))
        settings = Settings(seed=seed, record=record, held_out=held_out, **chosen)
        model.optimiser = settings.optimiser
    else:
        model, settings = resume(start, steps, rate)
        check_data("data", data, model)
        if model.method != "scratch":
            raise ValueError("start comes from transfer: pass it to transfer to resume")
    run = Run(model.to(device), settings)
    if count := settings.held_out:
        order = torch.randperm(
            len(data), generator=torch.Generator().manual_seed(int(settings.seed))
        )
        error, chunks = _error(model, data[order[:count]]), torch.arange(count).split(MOST)

        def validation_loss() -> Tensor:
            return torch.stack([len(rows) * error(rows, ALL) for rows in chunks]).sum() / count

        run.validation, data = (
            Validation(model, validation_loss, settings.steps),
            data[order[count:]],
        )
    return run.minimise(label_loss(run, data), callback)


def label_loss(run: Run, data: OperatorData) -> Loss:
    """The relative L2 error on a random batch of samples and points."""
    error, (N, M) = _error(run.model, data), data.outputs.shape[:2]

    def loss() -> tuple[Tensor, dict[str, Any]]:
        value = error(run.draw(N, run.settings.batch), run.draw(M, POINTS_PER_STEP))
        return value, {"loss_label": value}

    return loss


def _error(model: Operator, data: OperatorData) -> Callable[[Rows, Rows], Tensor]:
    """The error of the samples ``i`` at the points ``m``, in the network's units."""
    x, y = model.scale_inputs(data.inputs), scale_outputs(model, data.outputs)
    xi, factor = model.scale_points(data.points), model.factor(data.points)

    def error(i: Rows, m: Rows) -> Tensor:
        at = (xi[i][:, m], factor[i][:, m]) if xi.ndim == 3 else (xi[m], factor[m])
        return error_of_known(model.scaled(x[i], *at), y[i][:, m], SMALLEST_OUTPUT)

    return error
