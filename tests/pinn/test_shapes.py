"""Shapes against areas, perimeters and the divergence theorem."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import pi

import pinnlib as pl

SQUARE, TIME = pl.Box(x=(-1, 1), y=(-1, 1)), pl.Box(t=(0, 3600))
HOLE = pl.Disc(x=0, y=0, radius=0.5, name="hole")
PLATE = SQUARE - HOLE
ELL = pl.Polygon(x=[0, 2, 2, 1, 1, 0], y=[0, 0, 1, 1, 2, 2], name=list("abcdef"))
CUBE = pl.Box(x=(-1, 1), y=(-1, 1), z=(0, 1))


def draw(where, count=4096):
    return where.draw(count, np.random.default_rng(1))


def disc(x, radius=1):
    return pl.Disc(x=x, y=0, radius=radius)


@pytest.mark.parametrize(
    ("make", "volume", "surface"),
    [
        (lambda: PLATE, 4 - pi / 4, 8 + pi),
        (lambda: ELL, 3, 8),
        (lambda: disc(0) & disc(1), 2 * pi / 3 - 3**0.5 / 2, 4 * pi / 3),
        (lambda: disc(0) | disc(1), 4 * pi / 3 + 3**0.5 / 2, 8 * pi / 3),
        (lambda: disc(0) & pl.Box(y=(0, 50), x=(0, 50)), pi / 4, 2 + pi / 2),
        (lambda: SQUARE - SQUARE.at(x=(0, 1), y=(0, 1)), 3, 8),
        (lambda: SQUARE | pl.Box(x=(0, 3), y=(-1, 1)), 8, 12),  # overlapping faces count once
        (lambda: SQUARE | pl.Box(x=(1, 2), y=(0, 1)), 5, 10),  # touching faces are no boundary
        (lambda: ELL | pl.Box(x=(1, 2), y=(1, 2)), 4, 8),
        (lambda: PLATE.at(x=(0, 1)), 2 - pi / 8, 5 + pi / 2),
        (lambda: CUBE - HOLE * pl.Box(z=(-1, 2)), 4 - pi / 4, 16 + pi / 2),
        (lambda: CUBE - pl.Ball(x=0, y=0, z=0, radius=0.5), 4 - pi / 12, 16 + pi / 4),
    ],
)
def test_volumes_and_surfaces_match_their_formulas(make, volume, surface):
    shape = make()
    boundary = shape.boundary()
    assert (shape.measure, boundary.measure) == pytest.approx((volume, surface), rel=1e-3)
    points = draw(boundary)  # the divergence of the position is the dimension
    flux = sum(points[name] * points[f"normal_{name}"] for name in shape.ranges).mean() * surface
    assert flux == pytest.approx(len(shape.ranges) * volume, rel=5e-3)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from("|&-"), st.floats(-6, 6), st.booleans())
def test_the_divergence_theorem_holds_on_random_shapes(seed, operation, power, reverse):
    rng, size = np.random.default_rng(seed), 10**power
    z = rng.uniform(0.5, 1, 7) * np.exp(2j * pi * (np.arange(7) + rng.random(7) / 2) / 7)
    z = size * (100 + (z[::-1] if reverse else z))
    star = pl.Polygon(x=z.real, y=z.imag)
    shoelace = abs((z.conj() * np.roll(z, 1)).imag.sum()) / 2
    assert star.measure == pytest.approx(shoelace, rel=1e-3, abs=0)
    other = pl.Disc(x=size * rng.uniform(100, 100.6), y=0, radius=0.4 * size)
    shape = {"|": star | other, "&": star & other, "-": star - other}[operation]
    inner, outer = draw(shape), draw(shape.boundary())
    (x, y), (a, b) = ((p["x"] / size - 100, p["y"] / size) for p in (inner, outer))
    flux = (a**3 * outer["normal_x"] + b * np.exp(a) * outer["normal_y"]).mean()
    source = (3 * x**2 + np.exp(x)).mean() * shape.measure / size
    assert flux * shape.boundary().measure == pytest.approx(source, rel=2e-2, abs=0)


def test_normals_are_exact_and_point_out_of_the_material():
    p = draw(PLATE.boundary("hole"), 100)
    np.testing.assert_allclose(
        [p["normal_x"], p["normal_y"]], [-2 * p["x"], -2 * p["y"]], atol=1e-15
    )
    p = draw(ELL.boundary("d"), 10)
    assert {*p["x"], *p["normal_x"]} == {1} and not p["normal_y"].any() and len(p["y"]) == 10


@pytest.mark.parametrize(
    ("part", "measure", "has_normals"),
    [
        (lambda: PLATE.boundary(SQUARE), 8, True),
        (lambda: PLATE.boundary(HOLE), pi, True),
        (lambda: PLATE.faces("x"), 4, True),
        (lambda: PLATE.at(x=1), 2, True),
        (lambda: PLATE.at(x=0), 1, False),
        (lambda: PLATE.at(x=1) | PLATE.boundary("hole"), 2 + pi, True),
        (lambda: PLATE.boundary() - PLATE.at(x=1) - PLATE.boundary("hole"), 6, True),
        (lambda: PLATE.boundary() - PLATE.boundary("hole").at(y=(0, 1)), 8 + pi / 2, True),
        (lambda: ELL.boundary("a", "c"), 3, True),
        (lambda: ELL.boundary().at(x=1), 1, True),
        (lambda: ELL.at(x=1), 2, False),
        (lambda: ELL.boundary() - ELL.boundary("a") - ELL.at(x=0), 4, True),
        (lambda: (ELL * TIME).boundary(), 8 * 3600, True),
        (lambda: TIME * ELL.boundary("a"), 2 * 3600, True),
        (lambda: (ELL * TIME).at(t=0), 3, True),
        (lambda: (ELL * TIME).boundary().at(t=(10, 20)), 80, True),
        (lambda: (HOLE * pl.Box(z=(0, 1))).boundary().at(z=1), pi / 4, True),
        (lambda: (HOLE * pl.Box(k=(1, 2))).boundary(), pi, True),
    ],
)
def test_parts_have_their_measure(part, measure, has_normals):
    part = part()
    assert part.measure == pytest.approx(measure, rel=1e-3)
    assert ("normal_x" in part.names) == has_normals
    assert {name: len(c) for name, c in draw(part, 37).items()} == dict.fromkeys(part.names, 37)


def test_a_wall_and_an_initial_state_share_points_whatever_the_unit_of_time():
    body = PLATE * TIME
    area, perimeter = (4 - pi / 4) / 2**2, (8 + pi) / 2  # in units of the plate's width
    at_start = draw(body.at(t=0) | body.boundary())["t"] == 0
    assert at_start.mean() == pytest.approx(area / (area + perimeter), rel=1e-2)


def test_a_point_comes_once_and_faces_of_a_box_can_be_removed():
    assert draw(ELL.at(x=2, y=0))["x"].tolist() == [2]
    assert (SQUARE.faces() - SQUARE.at(x=1)).parts == (SQUARE.at(x=-1) | SQUARE.faces("y")).parts


def test_smoothing_recovers_a_circle_from_uneven_vertices():
    angle = 2 * pi * (np.arange(24) + np.random.default_rng(0).random(24) / 2) / 24
    p = draw(pl.Polygon(x=np.cos(angle), y=np.sin(angle), smooth=30).boundary())
    assert abs(np.hypot(p["x"], p["y"]) - 1).max() < 1e-4
    assert abs(p["normal_x"] - p["x"]).max() < 2e-4


def test_smoothing_keeps_corners_and_straight_edges():
    arc = np.exp(1j * np.linspace(0, pi / 2, 7))  # a rounded corner, and then a circular notch
    z = np.hstack([3 + 3j + arc, 4j, arc[::-1], 4])
    shape = pl.Polygon(x=z.real, y=z.imag, smooth=30)
    assert shape.ranges == {"x": (0, pytest.approx(4)), "y": (0, pytest.approx(4))}
    assert shape.boundary().measure == pytest.approx(12 + pi, rel=2e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: disc(0) & disc(3), "empty.*do not overlap"),
        (lambda: disc(0) & pl.Box(x=(0.8, 1), y=(0.8, 1)), "empty"),
        (lambda: HOLE - SQUARE, "empty"),
        (lambda: pl.Polygon(x=[0, 1, 0, 1], y=[0, 0, 1, 1]), "crosses or touches itself"),
        (lambda: pl.Polygon(x=[0, 1, 2], y=[0, 1, 2]), "crosses or touches itself"),
        (lambda: pl.Polygon(x=[0, 1, 0], y=[0, 1, 0]), "three or more"),
        (lambda: pl.Polygon(x=[0, 1, 0], y=[0, 1]), "two flat columns"),
        (lambda: pl.Polygon(x=[0, 1, 0], y=[0, 0, 1], name=["a"]), "3 edges and 1 names"),
        (lambda: pl.Disc(x=0, y=0, radius=-1), "radius above zero"),
        (lambda: pl.Disc(x=(0, 1), y=0, radius=1), "one number"),
        (lambda: pl.Disc(x=0, y=0, z=0, radius=1), "two coordinates"),
        (lambda: SQUARE - pl.Disc(x=0, z=0, radius=1), "same coordinates"),
        (lambda: SQUARE * TIME - HOLE, r"add a coordinate with \*"),
        (lambda: PLATE * SQUARE, "other coordinates"),
        (lambda: PLATE.boundary("rim"), r"'rim' is no part.*\['hole'\]"),
        (lambda: PLATE.boundary() | HOLE, "needs regions"),
        (lambda: PLATE.boundary().boundary(), "boundary or a slice"),
        (lambda: PLATE.at(x=0, y=0), "selects no points"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_integral_over_a_shape_leaves_out_its_hole():
    body = PLATE * TIME
    nodes = pl.Integral(body, lambda u: u, over=("x", "y")).rules[0]
    moment = nodes["quadrature weight"] @ nodes["x"] ** 2
    assert moment == pytest.approx(4 / 3 - pi / 64, rel=2e-3)
    with pytest.raises(ValueError, match="changes along"):
        pl.Integral(body, lambda u: u, over="x")


def test_heat_in_a_disc_decays_as_a_bessel_function_and_needs_its_initial_condition():
    import torch
    from torch.special import bessel_j0

    body, k = disc(0) * pl.Box(t=(0, 0.1)), 2.404825557695773
    heat = pl.Term(body, lambda u_t, u_xx, u_yy: u_t - u_xx - u_yy)
    wall = {"bc": pl.Term(body.boundary(), lambda u: u - 1)}
    ic = pl.Term(body.at(t=0), lambda u, x, y: u - 1 - bessel_j0(k * torch.hypot(x, y)))
    fit = pl.solve(pl.Problem(heat, wall | {"ic": ic}), tolerance=1e-3, network=(8, 8))
    assert fit.converged
    assert fit.predict(x=0, y=0, t=0.1)["u"] == pytest.approx(1 + np.exp(-0.1 * k**2), abs=3e-3)
    assert pl.Fault.NOT_UNIQUE in pl.solve(pl.Problem(heat, wall), network=(4,), steps=8).faults
