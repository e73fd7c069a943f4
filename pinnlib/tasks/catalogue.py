"""The tasks by name (TL1 to TL8 of Goswami et al., 2022, and three more), with source models."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from pinnlib import storage
from pinnlib.cache import cache_folder, fingerprint
from pinnlib.operators import Operator, train_operator
from pinnlib.operators.networks import restore
from pinnlib.tasks import meshes
from pinnlib.tasks.brusselator import Brusselator
from pinnlib.tasks.darcy import Darcy
from pinnlib.tasks.elasticity import Elasticity
from pinnlib.tasks.family import Task
from pinnlib.tasks.meshes import HEIGHT, outline, square, triangle

NAMES = ("TL1", "TL2", "TL3", "TL4", "TL5", "TL6", "TL7", "TL8", "boundary", "grid", "covariate")
# Read on import, because the files may be edited while this code goes on running.
CODE = fingerprint(Path(__file__).parent, Path(__file__).parents[1] / "operators")


def names() -> list[str]:
    """The names that ``get`` takes.

    >>> from pinnlib import tasks
    >>> tasks.names()[:3]
    ['TL1', 'TL2', 'TL3']
    """
    return list(NAMES)


@cache
def get(name: str) -> Task:
    """A transfer task: ``"TL1"`` to ``"TL8"``, ``"boundary"``, ``"grid"`` or ``"covariate"``.

    Tasks whose sources have the same ``name`` draw the same source data, so they can share a model.
    A task is read-only.

    >>> from pinnlib import tasks
    >>> tasks.get("TL2").target
    <Darcy flow in a right triangle>
    """
    task = _build(name)
    task.source._freeze()
    task.target._freeze()
    return task


def source_model(
    task: str = "TL1", *, network: str = "deeponet", steps: int = 2500, seed: int = 0
) -> Operator:
    """An operator trained on all of ``get(task).source.sample(2000, seed)``, with no validation.

    The first call takes about 15 seconds, or 40 with ``network="local"``, and later ones read the
    cache. Tasks with the same source share one model.

    >>> from pinnlib.tasks import source_model
    >>> source_model("TL1", steps=2).grid
    (32, 32)
    """
    source = get(task).source
    example = source.sample(1, seed)  # it identifies the source by what it computes
    content = b"".join(v.numpy().tobytes() for v in vars(example).values() if torch.is_tensor(v))
    path = cache_folder() / f"source-{CODE}-{network}-{steps}-{fingerprint(content=content)}.pt"
    with suppress(OSError, ValueError):  # a missing or damaged file is made again
        return restore(storage.read(path)[1])
    data = source.sample(2000, seed)
    model = train_operator(data, network=network, steps=steps, validation=0, seed=seed)
    with suppress(OSError):  # a folder that cannot be written must not lose the model
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
    return model


def _build(name: str) -> Task:
    sides = outline((0, 0), (1, 0), (1, 1), (0, 1))
    slopes = outline((0, 0), (1, 0), (0.5, HEIGHT))
    source = Darcy("Darcy flow in a square", square(24), sides)
    match name:
        case "TL1":
            return Task(source, Darcy("Darcy flow in a triangle", triangle(24), slopes), "shape")
        case "TL2":
            slopes = outline((0, 0), (0.5, 0), (0.5, HEIGHT))
            target = Darcy("Darcy flow in a right triangle", meshes.right_triangle(33), slopes)
            return Task(source, target, "shape")
        case "TL3":  # A notch is a cut with no width, along which the head is zero.
            notch = [(0.5, 0), (0.5, HEIGHT / 2)]
            target = Darcy("Darcy flow in a notched triangle", triangle(24), [*slopes, notch])
            return Task(source, target, "shape")
        case "TL4":
            one, two = [[(0.5, 0), (0.5, 0.5)]], [[(0, 0.8), (0.5, 0.8)], [(0.5, 0.4), (1, 0.4)]]
            source = Darcy("Darcy flow in a square with one notch", square(30), sides + one)
            target = Darcy("Darcy flow in a square with two notches", square(30), sides + two)
            return Task(source, target, "shape")
        case "TL5" | "TL6":
            mesh = meshes.plate_with_holes(12, [(0.5, 0.5)], radius=0.25)
            plate = Elasticity("a plate with a round hole", mesh, young=300e5, poisson=0.3)
            if name == "TL5":
                mesh = meshes.plate_with_holes(12, [(0.25, 0.25), (0.75, 0.75)], radius=0.1)
                softer = Elasticity("a plate with two holes", mesh, young=410e3, poisson=0.35)
            else:
                mesh = meshes.plate_with_window(12)
                softer = Elasticity("a plate with a window", mesh, young=410e3, poisson=0.45)
            return Task(plate, softer, "material and shape")
        case "TL7" | "TL8":
            b = 1.7 if name == "TL7" else 3.0
            reaction, changed = (Brusselator(f"the Brusselator at b = {v}", v) for v in (2.2, b))
            return Task(reaction, changed, "evolution")
        case "boundary":
            target = Darcy("Darcy flow with the top and bottom sealed", square(24), sides[1::2])
            return Task(source, target, "boundary condition")
        case "grid":
            target = Darcy("Darcy flow on coarser grids", square(20), sides, grid=(20, 20))
            return Task(source, target, "sample points")
        case "covariate":
            target = Darcy("Darcy flow in more permeable ground", square(24), sides, mean=1.0)
            return Task(source, target, "input distribution")
    raise ValueError(f"there is no task {name!r}: choose from {', '.join(NAMES)}")
