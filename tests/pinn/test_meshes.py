"""Mesh files, and a fit on a shape: its derived quantities, its points outside, and its export."""

import warnings

import meshio
import numpy as np
import pytest
from numpy import pi

import pinnlib as pl

GMSH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
4
1 1 "inlet"
1 2 "wall"
2 1 "steel"
2 2 "wool"
$EndPhysicalNames
$Nodes
6
1 0 0 0
2 1 0 0
3 3 0 0
4 3 1 0
5 1 1 0
6 0 1 0
$EndNodes
$Elements
7
1 1 2 1 1 6 1
2 1 2 2 2 1 2
3 1 2 2 2 2 3
4 1 2 7 3 3 4
5 2 2 1 1 1 2 5
6 2 2 1 1 1 5 6
7 3 2 2 2 2 3 4 5
$EndElements
"""
PLATE = pl.Box(x=(-1, 1), y=(-1, 1)) - pl.Disc(x=0, y=0, radius=0.5)


def written(path, points, cells, **sets):
    meshio.Mesh(points, cells, **sets).write(path)
    return path


def annulus(n=24):
    z = np.outer([1, 2], np.exp(2j * pi * np.arange(n) / n)).ravel()
    quads = [[i, (i + 1) % n, n + (i + 1) % n, n + i] for i in range(n)]
    return np.column_stack([z.real, z.imag, 0 * z.real]), {"quad": quads}


def fit_on(where):
    problem = pl.Problem(pl.Term(where, lambda u, k: u - k), {}, unknowns={"k": 2.0})
    return pl.train(problem, steps=0, network=(4,))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_physical_groups_name_boundaries_and_regions(tmp_path, newline):
    (path := tmp_path / "duct.msh").write_text(GMSH, encoding="utf-8", newline=newline)
    duct = pl.read_mesh(path)
    lengths = [duct.boundary(name).measure for name in ("inlet", "wall", "7")]
    assert lengths == pytest.approx([1, 3, 1])
    assert (duct.measure, duct.boundary().measure) == pytest.approx((3, 8))
    assert set(duct.boundary("inlet").draw(5, np.random.default_rng(0))["normal_x"]) == {-1}
    assert pl.read_mesh(path, ("r", "z"), region="wool").ranges == {"r": (1, 3), "z": (0, 1)}


def test_the_facets_of_a_hole_become_its_circle(tmp_path):
    path = written(tmp_path / "ring.inp", *annulus(), point_sets={"bore": np.arange(24)})
    p = pl.read_mesh(path).boundary("bore").draw(500, np.random.default_rng(0))
    assert abs(np.hypot(p["x"], p["y"]) - 1).max() < 1e-4
    assert abs(p["normal_x"] + p["x"]).max() < 1e-4
    faceted = pl.read_mesh(path, smooth=0).boundary("bore")
    assert faceted.measure == pytest.approx(48 * np.sin(pi / 24))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a.vtu", {"tetra": [[0, 1, 2, 3]]}),
        ("a.stl", {"triangle": [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]}),
    ],
)
def test_a_solid_is_read_from_its_cells_or_from_its_surface(tmp_path, name, cells):
    solid = pl.read_mesh(written(tmp_path / name, np.eye(4, 3), cells))
    assert (solid.measure, solid.boundary().measure) == pytest.approx(
        (1 / 6, 1.5 + 0.75**0.5), 5e-3
    )
    p = solid.boundary().draw(4096, np.random.default_rng(0))
    assert np.mean(p["z"] * p["normal_z"]) * (1.5 + 0.75**0.5) == pytest.approx(1 / 6, 5e-3)


def test_a_bad_file_names_its_cause(tmp_path):
    (tmp_path / "cut.msh").write_text(GMSH[:200], encoding="utf-8")
    (tmp_path / "text.vtu").write_text("not a mesh", encoding="utf-8")
    ring = written(tmp_path / "ring.vtu", *annulus())
    shell = written(tmp_path / "shell.vtu", np.eye(4, 3), {"triangle": [[0, 1, 2], [0, 1, 3]]})
    for path, options, message in [
        (tmp_path / "cut.msh", {}, "cannot read"),
        (tmp_path / "text.vtu", {}, "damaged"),
        (written(tmp_path / "line.vtu", np.eye(3), {"line": [[0, 1]]}), {}, "no cells of two"),
        (shell, {}, "do not enclose"),
        (ring, {"region": "steel"}, "no region 'steel'"),
        (ring, {"coordinates": "xyz"}, "has 2 dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            pl.read_mesh(path, **options)
    with pytest.raises(FileNotFoundError):
        pl.read_mesh(tmp_path / "missing.msh")


def test_a_derived_quantity_gets_derivatives_unknowns_and_columns():
    def flux(u_x, u_y, k):
        return -k * u_x, -k * u_y

    fit, at = fit_on(PLATE), {"x": [[0.6], [0.7]], "y": [0, 0.1, 0.2]}
    found = fit.predict("u_y", flux, along=lambda u_y, normal_y: u_y * normal_y, normal_y=-1, **at)
    assert found["flux"].shape == (2, 2, 3) and found["u_y"].any()
    np.testing.assert_allclose(
        [found["flux"][1], found["along"]], [-2 * found["u_y"], -found["u_y"]]
    )
    for quantity, message in (lambda u: u, "as a keyword"), (np.mean, "asks for 'a'"):
        with pytest.raises(ValueError, match=message):
            fit.predict(quantity, **at)
    with pytest.raises(ValueError, match="one value for each point"):
        fit.predict(mean=lambda u: u.mean(), **at)


def test_points_outside_are_flagged_before_and_after_saving(tmp_path):
    wedge = pl.Polygon(x=[0.5, 4, 0.5], y=[0.6, 0.6, 1])
    fit = fit_on((PLATE | wedge) * pl.Box(t=(0, 1)))
    fit.save(tmp_path / "fit.pt")
    rim = PLATE.boundary().draw(200, np.random.default_rng(0))
    for each in fit, pl.load(tmp_path / "fit.pt"):
        inside = each.contains(x=[0, 0.49, 0.5, 4, 2], y=[0, 0, 0, 0.6, 0], t=1)
        assert inside.tolist() == [False, False, True, True, False]
        with pytest.warns(UserWarning, match="1 of the points, such as x = 0.2, y = 0, t = 0"):
            each.predict(x=[0.7, 0.2], y=0, t=0)
        with warnings.catch_warnings(action="error"):
            each.predict(x=rim["x"], y=rim["y"], t=0)


@pytest.mark.parametrize("fixed", [{"z": 1}, {}])
def test_the_exported_mesh_fills_the_shape_and_holds_the_values(tmp_path, fixed):
    fit = fit_on(PLATE * pl.Box(z=(0, 1)))
    fit.export(tmp_path / "result.vtu", gradient=lambda u_x, u_y: (u_x, u_y), **fixed)
    mesh = meshio.read(tmp_path / "result.vtu")
    corners = mesh.points[mesh.cells[0].data][..., : 3 - len(fixed)]
    sizes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / (2 if fixed else 6)
    assert sizes.sum() == pytest.approx(4 - pi / 4, rel=2e-3)
    expected = fit.predict("u", "u_y", **dict(zip("xyz", mesh.points.T, strict=True)) | fixed)
    np.testing.assert_allclose(mesh.point_data["u"], expected["u"], atol=1e-6)
    np.testing.assert_allclose(mesh.point_data["gradient"][:, 1], expected["u_y"], atol=1e-6)
    with pytest.raises(ValueError, match="two or three"):
        fit.export(tmp_path / "result.vtu", x=0, y=1)
