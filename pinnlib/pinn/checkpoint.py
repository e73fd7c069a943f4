"""The content of a saved fit.

======================  ==========================================================================
Key                     Content
======================  ==========================================================================
coordinates, fields     names
ranges, unknowns        each coordinate's (low, high), and each unknown's value, by name
records                 the rows of the history
status, stop_reason     the name of the `Status`, and the message
converged, faults       the verdict, and the name of each `Fault`
error_estimate          the estimated relative error
standard_errors         each unknown's, by name
parameters, frozen      the network's `state_dict`, and the names of its frozen parameters
mlp                     (widths, periodic coordinates, ranges, frequencies, corners), or None
windows                 after time marching: (the axis of time, the joins, each window's "mlp")
region                  the shape of the domain (see `solids.encode`), or None for a box or Points
balancer                the balancer's `state_dict`, or None
state                   what is needed to resume: "adam" (`run.py`), "solve" or "march" (`solve/`)
======================  ==========================================================================

Format 1 has no status and no verdict but `converged`, and its balancer and its "adam" have fewer
keys; `migrate` adds them.
"""

import copy
from typing import Any

from torch import nn

from pinnlib.balancing.base import Balancer, settings_of
from pinnlib.balancing.methods import DualBalance, FixedWeights, GradientWeighting
from pinnlib.balancing.multitask import GradNorm, ReLoBRaLo
from pinnlib.balancing.pointwise import NTKWeighting, SelfAdaptive
from pinnlib.monitor import Status
from pinnlib.pinn.network import MLP
from pinnlib.pinn.piecewise import Piecewise
from pinnlib.pinn.problem import solids
from pinnlib.pinn.verdict.faults import Fault

PLAIN = ("coordinates", "fields", "ranges", "unknowns", "records", "stop_reason")
VERDICT = ("converged", "error_estimate", "standard_errors")
OTHERS = (GradNorm, ReLoBRaLo, NTKWeighting, SelfAdaptive)
BALANCERS = {
    k.__name__: k for k in (Balancer, FixedWeights, GradientWeighting, DualBalance, *OTHERS)
}


def encode(fit: Any) -> dict[str, Any]:
    """A `Fit` as tensors and plain values."""
    net, is_marched = fit.network, isinstance(fit.network, Piecewise)
    return {name: getattr(fit, name) for name in (*PLAIN, *VERDICT)} | {
        "faults": [fault.name for fault in fit.faults],
        "status": fit.status.name,
        "parameters": net.state_dict(),
        "frozen": [name for name, p in net.named_parameters() if not p.requires_grad],
        "mlp": describe(net),
        "windows": (net.axis, net.joins, [*map(describe, net.pieces)]) if is_marched else None,
        "balancer": fit.balancer.state_dict() if fit.balancer else fit.state.get("balancer"),
        "region": fit.region and solids.encode(fit.region),
        "state": fit.state,
    }


def decode(content: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
    """The arguments of the `Fit` that `encode` was given."""
    if "status" not in content:
        migrate(content)
    if network is not None:
        network = copy.deepcopy(network).eval()
    elif content["mlp"]:
        network = rebuild(content["mlp"], len(content["fields"]))
    elif content.get("windows"):
        axis, joins, pieces = content["windows"]
        network = Piecewise([rebuild(mlp, len(content["fields"])) for mlp in pieces], axis, joins)
    else:
        raise ValueError("this fit used your own module: pass one like it, as network=")
    try:
        dtype = next(p.dtype for p in content["parameters"].values() if p.is_floating_point())
        network.to(dtype).load_state_dict(content["parameters"])
    except RuntimeError as error:
        raise ValueError(f"the network is not like the one that was saved: {error}") from None
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in content["frozen"])

    balancer, saved = None, content["balancer"]
    if saved and saved["kind"] in BALANCERS:
        balancer = BALANCERS[saved["kind"]]()
        balancer.load_state_dict(saved)
    elif saved:  # a user's own class: `train` restores this state into a new instance
        content["state"]["balancer"] = saved
    status = Status[content["status"]]
    arguments = {name: content[name] for name in (*PLAIN, *VERDICT, "state")}
    arguments["faults"] = tuple(Fault[name] for name in content["faults"])
    arguments["region"] = content.get("region") and solids.decode(content["region"])
    return arguments | {"network": network, "balancer": balancer, "status": status}


def describe(net: nn.Module) -> tuple | None:
    """What `rebuild` needs, if the network is an `MLP`."""
    if type(net) is not MLP:
        return None
    return net.widths, net.periodic, net.ranges, net.frequencies, net.corners


def rebuild(description: tuple, fields: int) -> MLP:
    """A network of the architecture that was described."""
    widths, periodic, ranges, *features = description  # which older files lack
    return MLP(ranges, widths, fields, periodic, 0, *features)


def migrate(content: dict[str, Any]) -> None:
    """Bring the content of a format-1 file up to date, in place."""
    beginnings = {
        "reached step": Status.STEP_LIMIT,
        "reached the tolerance": Status.TOLERANCE,
        "ran out of time": Status.TIME_LIMIT,
        "progress stalled": Status.STALLED,
        "interrupted": Status.INTERRUPTED,
        "not finished": Status.RUNNING,
    }
    found = (s for words, s in beginnings.items() if content["stop_reason"].startswith(words))
    content["status"] = next(found, Status.NOT_FINITE).name
    content |= {"faults": [], "error_estimate": float("nan"), "standard_errors": {}}
    if balancer := content["balancer"]:
        balancer["initial"] = settings_of(balancer)
    if adam := content["state"].get("adam"):
        added = {"sets": 1, "betas": (0.9, 0.999), "lbfgs_rate": 1.0, "scale": False}
        content["state"]["adam"] = added | adam | {"end": adam["last"]}
        content["state"]["adam"] |= {"balanced": False, "memory": None}
