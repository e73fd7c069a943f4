"""`transfer`: one call for every method of adapting a trained operator to a new task."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from pinnlib.balancing.base import Balancer
from pinnlib.balancing.methods import DualBalance
from pinnlib.monitor import Callback, Status, recoverable
from pinnlib.operators.checks import check_data
from pinnlib.operators.data import OperatorData
from pinnlib.operators.deeponet import GENERAL_LAYERS
from pinnlib.operators.hybrid import Hybrid
from pinnlib.operators.inputs import as_inputs
from pinnlib.operators.loop import Run, Settings, resume
from pinnlib.operators.model import Defaults, Operator
from pinnlib.operators.selection import CANDIDATES, select
from pinnlib.operators.tl_deeponet import Physics, copy_and_freeze, hybrid_loss
from pinnlib.operators.training import label_loss
from pinnlib.operators.units import fit_target_units, new_model

METHODS = (*CANDIDATES, "tl-deeponet")


def transfer(
    model: Operator,
    labelled: OperatorData,
    unlabelled: Any = None,
    *,
    method: str | None = None,
    physics: Physics | None = None,
    frozen: Sequence[str] | None = None,
    hybrid: Hybrid | None = None,
    balancer: Balancer | None = None,
    steps: int | None = None,
    rate: float | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    callback: Callback | None = None,
    record: int = 10,
    start: Operator | None = None,
) -> Operator:
    """Adapt a trained model to a new task. It is left as it is, and a new one is returned.

    By default the method is selected by cross-validation on the labels, among the first four
    below, and is then run on all the labels. The result reports it in ``method``. Nothing is
    selected if ``method``, ``frozen``, ``hybrid`` or ``physics`` is given, or if ``steps`` is 0.
    For ``network="local"`` and your own module, the selection leaves out ``"fine-tuning"``, and
    ``hybrid`` freezes nothing. Your own module is never trained from scratch.

    Args:
        labelled: the target's samples. Their grid, sensors, extent, points, boundary and units may
            be new. If they have no ``boundary``, neither has an adapted model.
        unlabelled: more target inputs, like the labelled ones. Only CEOD and ``physics`` use them.
        method: ``"source"`` (an unchanged copy), ``"fine-tuning"`` (the article's layers frozen),
            ``"full fine-tuning"``, ``"scratch"`` (a new network), or ``"tl-deeponet"``
            (fine-tuning with the CEOD term ``Hybrid()``, as the article describes it).
        physics: ``physics(inputs, outputs)``, a differentiable loss that is never negative. It
            gets a batch of unlabelled inputs and their predictions at ``labelled.points``, as
            tensors in raw units, with the dtype of ``labelled.outputs``.
        frozen: any of ``"convolutions"``, ``"dense"``, ``"trunk_hidden"`` and ``"trunk_last"``,
            or of the submodules of your own module. Fine-tuning freezes the first and third. With
            ``physics`` the default is none.
        hybrid: adds a CEOD term with these settings.
        balancer: weighs the labels, named ``"data"``, against the physics, the ``"residual"``.
            It is copied, and is ``DualBalance("std")`` by default. Networks other than
            ``"deeponet"`` fit a few labels very quickly, and take a tenth of that default's weight.
        steps: 500, or 2,000 with ``physics``. Networks other than ``"deeponet"`` take half as many.
        rate: the peak learning rate: 0.003, less for under 50 labels and no physics, and for
            training from scratch 0.4 times the default of ``train_operator``.
        batch: the number of samples of each kind in each step: 50. Automatic selection takes half
            of the labels, but from 20 to 50, because a batch of all labels overfits more.
            Networks other than ``"deeponet"`` take 10.
        callback, record, start: as in ``train_operator``, and so are interrupts and NaN. The
            callback and the history cover the final run, not the selection. To resume, pass the
            same data, ``physics`` and ``balancer`` again.

    >>> import torch
    >>> import pinnlib as pl
    >>> x = torch.linspace(0, 1, 16)
    >>> inputs = torch.linspace(1, 2, 20)[:, None] * x
    >>> source = pl.train_operator(pl.OperatorData(inputs, x, inputs), steps=100, width=32)
    >>> target = pl.OperatorData(inputs, x, 1000 * inputs * x)
    >>> model = pl.transfer(source, target[::2], steps=100)
    >>> model.error(target) < 0.1 and model.method != "source"
    True
    """
    if start is not None:
        model, settings = resume(start, steps, rate)
        method = model.method
    elif isinstance(model, Operator):
        steps = model.defaults.transfer_steps * (4 if physics else 1) if steps is None else steps
        size = model.defaults.transfer_batch if batch is None else batch
        share = model.defaults.label_share if balancer is None else 1.0
        settings = Settings(steps, rate, size, seed, record, physics=physics is not None)
        settings = replace(settings, optimiser=model.optimiser, label_share=share)
        method, settings = _interpret(method, frozen, hybrid, settings, model.defaults)
    else:
        raise ValueError(f"model is a {type(model).__name__}: give one from train_operator or load")
    _check(model, labelled, unlabelled, physics, balancer, settings)
    inputs = labelled[0].inputs if unlabelled is None else as_inputs(unlabelled)
    model.layout_for(labelled).stack(inputs, model.grid, None)  # check the shapes
    balancer = (balancer or DualBalance("std")) if physics else None

    def train(new: Operator, own: Settings, data: OperatorData, callback: Any = None) -> Operator:
        run = Run(new.to(device), own, balancer)
        if new.method == "source":
            return new
        if new.method == "scratch" or data.points.ndim == 3:
            return run.minimise(label_loss(run, data), callback)
        return run.minimise(hybrid_loss(run, data, inputs, physics), callback)

    def trial(method: str, data: OperatorData, steps: int) -> Operator:
        return train(*_prepare(model, method, data, replace(settings, steps=steps)), data)

    if start is not None and method != "automatic":
        return train(copy_and_freeze(model, settings.frozen), settings, labelled, callback)
    errors: dict[str, float] = {}
    candidates = model.defaults.candidates
    if method == "automatic":
        if batch is None and start is None:
            settings = replace(settings, batch=min(max(len(labelled) // 2, 20), settings.batch))
        with recoverable(lambda: _before_selection(model, settings)):
            method, errors = select(trial, labelled, settings.steps, settings.seed, candidates)
    new, settings = _prepare(model, method, labelled, settings)
    new.validation_errors = errors
    return train(new, settings, labelled, callback)


def _interpret(
    method: str | None,
    frozen: Sequence[str] | None,
    hybrid: Hybrid | None,
    settings: Settings,
    defaults: Defaults,
) -> tuple[str, Settings]:
    """The method that a combination of arguments asks for, by name, and its settings."""
    if method not in (None, *METHODS):
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    if not isinstance(hybrid, Hybrid | None):
        raise ValueError(f"hybrid must be a Hybrid, such as Hybrid(), not {hybrid!r}")
    if frozen is None and not (hybrid or settings.physics) and method != "tl-deeponet":
        return method or ("automatic" if settings.steps else defaults.candidates[1]), settings
    if method in ("source", "scratch") or (method == "full fine-tuning" and frozen):
        raise ValueError(f"frozen, hybrid and physics modify fine-tuning, not {method!r}")
    if frozen is None:
        unfrozen = method == "full fine-tuning" or (settings.physics and not method)
        frozen = () if unfrozen else GENERAL_LAYERS if method else defaults.frozen
    frozen = (frozen,) if isinstance(frozen, str) else tuple(sorted(frozen))
    hybrid = hybrid or (Hybrid() if method == "tl-deeponet" else None)
    terms = ["physics"] * settings.physics + ["CEOD"] * bool(hybrid)
    name = "fine-tuning" if frozen else "full fine-tuning"
    if (frozen, hybrid, terms) == (GENERAL_LAYERS, Hybrid(), ["CEOD"]):
        name = "tl-deeponet"
    elif terms:
        name += " with " + " and ".join(terms)
    return name, replace(settings, frozen=frozen, hybrid=hybrid)


def _prepare(
    source: Operator, method: str, labelled: OperatorData, settings: Settings
) -> tuple[Operator, Settings]:
    """The model from which a method starts, and the settings with that method's defaults."""
    if method == "scratch":
        if source.kind == "module":
            raise ValueError("to train your own module from scratch, call train_operator")
        labelled = copy.copy(labelled)  # if it has no extent, it takes the source's
        labelled.layout = source.layout_for(labelled)
        labelled.extent = labelled.layout.extent
        model = new_model(labelled, source.kind, source.width, source.basis, settings.seed)
        model.optimiser = source.optimiser
        return model, replace(settings, rate=settings.rate or 0.4 * source.defaults.rate)
    frozen = settings.frozen or (GENERAL_LAYERS if method == "fine-tuning" else ())
    model = copy_and_freeze(source, frozen)
    model.method, model.status = method, Status.STEP_LIMIT
    model.records, model.checkpoint = [], {}
    if method != "source":
        fit_target_units(model, labelled)
    elif labelled.layout.sensors or source.layout.sensors:  # it must read the target's inputs
        model.layout = replace(source.layout_for(labelled), extent=source.layout.extent)
    # With few labels, large steps would erase what the source model has learned.
    rate = 3e-3 if settings.physics else 3e-3 * math.sqrt(min(len(labelled), 50) / 50)
    return model, replace(settings, frozen=frozen, rate=settings.rate or rate)


def _before_selection(source: Operator, settings: Settings) -> Operator:
    """The partial result of an interrupted selection: the source model, which repeats it."""
    model = copy_and_freeze(source, ())
    model.method, model.status = "automatic", Status.INTERRUPTED
    model.records, model.checkpoint = [], {"settings": settings.saved()}
    return model


def _check(
    model: Any, labelled: Any, unlabelled: Any, physics: Any, balancer: Any, settings: Settings
) -> None:
    check_data("labelled", labelled, model)
    if isinstance(unlabelled, OperatorData):
        raise ValueError("unlabelled takes inputs alone: pass data.inputs")
    if unlabelled is None and (settings.physics or settings.hybrid):
        raise ValueError("physics and CEOD work on unlabelled inputs: pass those as well")
    if (settings.physics or settings.hybrid) and labelled.points.ndim == 3:
        raise ValueError("physics and CEOD need the same points for all samples")
    if settings.hybrid and labelled.outputs.isnan().any():
        raise ValueError("CEOD compares whole outputs, so the labels must have no missing values")
    if settings.hybrid and settings.hybrid.features != "inputs" and model.kind == "module":
        raise ValueError("with your own module, CEOD needs Hybrid(features='inputs')")
    if settings.physics != (physics is not None):
        raise ValueError("pass physics= if, and only if, start was trained with it")
    if physics is not None and not callable(physics):
        raise ValueError("physics must be a function of a batch of inputs and their outputs")
    if balancer is not None and not (physics and isinstance(balancer, Balancer)):
        raise ValueError("balancer, such as DualBalance(), weighs the labels against physics=")
