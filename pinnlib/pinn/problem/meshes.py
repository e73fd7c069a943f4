"""Reading a mesh as a shape, and writing values on a mesh, through meshio."""

import contextlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pinnlib.checks import check_finite
from pinnlib.pinn.problem.domains import Shape
from pinnlib.pinn.problem.shapes import enclosed
from pinnlib.pinn.problem.solids import Columns

SIDES = {  # of each kind of cell, by the numbers of its corners; nodes of higher order are unused
    "triangle": "01 12 20",
    "quad": "01 12 23 30",
    "tetra": "012 013 023 123",
    "pyramid": "0123 014 124 234 304",
    "wedge": "012 345 0143 1254 2035",
    "hexahedron": "0123 4567 0154 1265 2376 3047",
}


def meshio() -> Any:
    """The optional library that reads and writes mesh files."""
    try:
        import meshio
    except ImportError:
        raise ImportError("mesh files need the extra 'mesh': run pip install meshio") from None
    return meshio


def read_mesh(
    path: str | os.PathLike[str],
    coordinates: Sequence[str] = (),
    *,
    region: str = "",
    smooth: float = 31,
) -> Shape:
    """The `Shape` that a mesh fills, or that a closed surface encloses, with its named boundaries.

    Any format of meshio will do, such as Gmsh's, Abaqus's, VTK or STL. Names come from physical
    groups, element sets and node sets; a group that has only a number is named by that, as "3".
    `region` keeps only the cells of one such group. `coordinates` renames those of x, y and z that
    vary. Units are not converted.

    In two dimensions, facets that turn by less than `smooth` degrees are taken to approximate a
    curve, and are replaced by it; 0 keeps them straight. In three dimensions, facets stay flat.

    >>> import pathlib, tempfile, meshio, pinnlib as pl
    >>> mesh = meshio.Mesh([[0.0, 0, 0], [2, 0, 0], [0, 1, 0]], {"triangle": [[0, 1, 2]]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mesh.write(pathlib.Path(folder, "wedge.vtu"))
    ...     pl.read_mesh(pathlib.Path(folder, "wedge.vtu"))
    Shape(x=(0, 2), y=(0, 1))
    """
    read = meshio().read
    Path(path).stat()  # so that a missing file raises the usual error
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            mesh = read(path)
    except (Exception, SystemExit) as error:  # meshio exits if it cannot parse the file
        cause = "it is damaged, or of another format" if type(error) is SystemExit else repr(error)
        raise ValueError(f"cannot read {path} as a mesh: {cause}") from error
    blocks, sets = [b for b in mesh.cells if len(b)], _cell_sets(mesh)
    if (top := max((block.dim for block in blocks), default=0)) < 2:
        raise ValueError(f"{path} has no cells of two or three dimensions: save its elements too")
    spans = np.ptp(check_finite(f"{path}", mesh.points), axis=0)
    varies = spans > 1e-9 * spans.max()
    points, node = np.unique(mesh.points[:, varies].astype(float), axis=0, return_inverse=True)
    dimension, node = points.shape[1], node.ravel()
    axes = list(coordinates) or ["xyz"[axis] for axis in np.flatnonzero(varies)]
    if len(axes) != dimension:
        raise ValueError(f"{path} has {dimension} dimensions, but coordinates is {coordinates!r}")
    if region and region not in sets:
        raise ValueError(f"{path} has no region {region!r}: its groups are {sorted(sets)}")

    sides: dict[frozenset, list[int]] = {}  # a side that two cells share is not on the boundary
    for i, block in enumerate(mesh.cells):
        if block.dim == top:
            if (kind := block.type.rstrip("0123456789")) not in SIDES:
                raise ValueError(f"{path} has cells of the type {block.type!r}: mesh it again")
            own = SIDES[kind] if top == dimension else "012" if kind == "triangle" else "0123"
            cells = np.unique(node[block.data[sets[region][i] if region else slice(None)]], axis=0)
            for side in (s for c in own.split() for s in cells[:, list(map(int, c))].tolist()):
                if len(set(side)) >= dimension and sides.pop(frozenset(side), None) is None:
                    sides[frozenset(side)] = list(dict.fromkeys(side))
    rows = [s[:1] + s[k : k + dimension - 1] for s in sides.values() for k in range(1, len(s))]
    facets = np.array([row for row in rows if len(row) == dimension]).reshape(-1, dimension)
    rims = np.sort([np.delete(facets, k, 1) for k in range(dimension)]).reshape(-1, dimension - 1)
    if not len(facets) or (np.unique(rims, axis=0, return_counts=True)[1] % 2).any():
        raise ValueError(f"the cells of {region or path} do not enclose a region: is it a shell?")

    members = {name: [set(node[nodes].tolist())] for name, nodes in mesh.point_sets.items()}
    for name, chosen in sets.items():
        for block, cells in zip(mesh.cells, chosen, strict=True):
            if block.dim == dimension - 1:
                members.setdefault(name, []).extend(map(set, node[block.data[cells]].tolist()))
    groups = {name: _contained(facets, each) for name, each in members.items()}
    return Shape(*enclosed(axes, points, facets, {n: g for n, g in groups.items() if g}, smooth))


def write_mesh(
    path: str | os.PathLike[str], nodes: Columns, cells: np.ndarray, values: Columns
) -> None:
    """Write triangles or tetrahedra. Positions and vectors get the three components of VTK."""

    def padded(rows: np.ndarray) -> np.ndarray:
        return np.vstack([rows, 0 * rows[0]]).T if rows.shape[:-1] == (2,) else rows.T

    library, kind = meshio(), "triangle" if len(nodes) == 2 else "tetra"
    data = {name: np.ascontiguousarray(padded(each)) for name, each in values.items()}
    try:
        library.Mesh(padded(np.array([*nodes.values()])), {kind: cells}, data).write(path)
    except (library.ReadError, library.WriteError) as error:
        raise ValueError(f"cannot write {path}: {error} Try the extension .vtu") from None


def _cell_sets(mesh: Any) -> dict[str, list[np.ndarray]]:
    """For each named or numbered group, the numbers of its cells in each block."""
    sets = {
        name: [np.array([] if cells is None else cells, int) for cells in blocks]
        for name, blocks in mesh.cell_sets.items()
        if not name.startswith("gmsh:")
    }
    names = {tuple(np.ravel(value).tolist()): name for name, value in mesh.field_data.items()}
    for key in {"gmsh:physical", "medit:ref", "CellEntityIds"} & mesh.cell_data.keys():
        for i, (block, tags) in enumerate(zip(mesh.cells, mesh.cell_data[key], strict=True)):
            for tag in np.unique(tags).astype(int).tolist():
                name = names.get((tag, block.dim), str(tag))
                blocks = sets.setdefault(name, [np.zeros(0, int)] * len(mesh.cells))
                blocks[i] = np.union1d(blocks[i], np.flatnonzero(tags == tag))
    return sets


def _contained(facets: np.ndarray, members: list[set[int]]) -> list[int]:
    """The facets whose nodes all belong to one of these sets."""
    at: dict[int, list[set[int]]] = {}
    for member in members:
        for node in member:
            at.setdefault(node, []).append(member)
    return [i for i, f in enumerate(facets.tolist()) if any(m >= set(f) for m in at.get(f[0], ()))]
