"""Opening what a fit's or an operator's `save` wrote."""

import os
from typing import Any

from torch import nn

from pinnlib import storage
from pinnlib.operators.networks import restore
from pinnlib.pinn import checkpoint
from pinnlib.pinn.fit import Fit


def load(path: str | os.PathLike[str], network: nn.Module | None = None) -> Any:
    """The saved fit or operator, on the CPU. No code from the file is run.

    `network` is needed only if the network is your own module: pass one of the same shape.

    >>> import pathlib, tempfile, pinnlib as pl
    >>> fit = pl.train(pl.Problem(pl.Term(pl.Box(x=(0, 1)), lambda u: u), {}), steps=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(pathlib.Path(folder, "fit.pt"))
    ...     pl.load(pathlib.Path(folder, "fit.pt")).fields
    ('u',)
    """
    kind, content = storage.read(path)
    if kind == "fit":
        return Fit(**checkpoint.decode(content, network))
    if kind == "operator":
        return restore(content, network)
    raise ValueError(f"{path} holds a {kind!r}, which this pinnlib cannot open")
