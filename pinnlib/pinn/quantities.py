"""What `predict` can return: fields, their derivatives, and functions of these such as a stress."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from pinnlib.checks import as_array
from pinnlib.pinn.engine.derivatives import derivatives
from pinnlib.pinn.engine.taylor import closure
from pinnlib.pinn.problem.names import parse
from pinnlib.pinn.problem.solids import Columns, stack
from pinnlib.pinn.problem.terms import argument_names

Quantity = str | Callable[..., Any]


def split(given: Iterable[Quantity], keywords: Mapping[str, Any]) -> tuple[dict, dict]:
    """The quantities by name, and the keywords that are not quantities."""
    quantities: dict[str, Quantity] = {}
    for each in given:
        name = each if isinstance(each, str) else getattr(each, "__name__", "<lambda>")
        if name == "<lambda>":
            raise ValueError(
                f"{each!r} is not a name or a named function: give a lambda as a keyword, as in "
                "flux=lambda u_x: -u_x, and each coordinate too, as in x=0.5"
            )
        quantities[name] = each
    quantities |= {name: value for name, value in keywords.items() if callable(value)}
    return quantities, {name: value for name, value in keywords.items() if not callable(value)}


def needs(quantity: Quantity) -> tuple[str, ...]:
    """The names from which a quantity is computed."""
    return (quantity,) if isinstance(quantity, str) else argument_names(quantity)


def compute(fit: Any, quantities: Mapping[str, Quantity], points: Columns) -> Columns:
    """Each quantity at the points, with a row for each component if it returns several."""
    array = torch.from_numpy(stack(points, fit.coordinates))
    values = {name: array.new_tensor(v).expand(len(array)) for name, v in fit.unknowns.items()}
    values |= {name: torch.tensor(column) for name, column in points.items()}
    names = {name for each in quantities.values() for name in needs(each)} - values.keys()
    try:
        wanted = {name: parse(name, fit.coordinates, fit.fields) for name in sorted(names)}
    except ValueError as error:
        raise ValueError(f"predict {error}") from None
    rows = closure(row for _, row in wanted.values())
    jet = derivatives(fit.network, array, rows).cpu()
    values |= {name: jet[i, rows.index(row)] for name, (i, row) in wanted.items()}
    found = {}
    for name, quantity in quantities.items():
        arguments = {each: values[each].clone() for each in needs(quantity)}
        result = arguments[quantity] if isinstance(quantity, str) else quantity(**arguments)
        several = isinstance(result, tuple | list)
        parts = [as_array(name, part) for part in (result if several else [result])]
        if any(part.shape != (len(array),) for part in parts):
            raise ValueError(f"{name} must return one value for each point, or a tuple of such")
        found[name] = np.stack(parts) if several else parts[0]
    return found
