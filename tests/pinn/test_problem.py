"""Places, names, and the errors that a badly stated problem gets before any training."""

from functools import reduce
from itertools import product
from operator import or_

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnlib as pl
from pinnlib.pinn.problem.names import parse

BOX = pl.Box(x=(-1, 1), t=(0, 2))
HEAT = pl.Term(BOX, lambda u_t, u_xx: u_t - u_xx)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(2, 4), st.integers(8, 60), st.floats(-1e3, 1e3), st.floats(1e-4, 1e4))
def test_faces_get_the_points_asked_for_with_outward_normals(dimension, count, low, length):
    names = "xyzt"[:dimension]
    box = pl.Box(**dict.fromkeys(names, (low, low + length)))
    drawn = box.faces().draw(count, np.random.default_rng(0))
    points = np.stack([drawn[name] for name in names], 1)
    normals = np.stack([drawn[f"normal_{name}"] for name in names], 1)
    assert points.shape == (count, dimension)
    assert ((low <= points) & (points <= low + length)).all()
    np.testing.assert_array_equal(normals, 1.0 * (points == low + length) - (points == low))
    np.testing.assert_array_equal(np.abs(normals).sum(1), 1)


def test_a_point_is_drawn_once_and_a_slice_stays_in_its_range():
    rng = np.random.default_rng(0)
    assert BOX.at(x=0.5, t=1).draw(99, rng) == {"x": [0.5], "t": [1]}
    drawn = BOX.at(t=0, x=(0.2, 0.3)).draw(64, rng)
    assert 0.2 <= drawn["x"].min() < 0.21 and 0.29 < drawn["x"].max() <= 0.3


def test_counts_are_shared_among_a_conditions_terms():
    ends = [pl.Term(BOX.at(x=end), lambda u: u) for end in (-1, 1)]
    problem = pl.Problem(HEAT, {"bc": ends, "ic": pl.Term(BOX.at(t=0), lambda u: u, points=7)})
    drawn = problem.draw({"residual": 33, "bc": 20}, np.random.default_rng(0))
    assert [len(columns["x"]) for columns in drawn] == [33, 10, 10, 7]


def test_names():
    polar = ("r", "theta", "t")
    assert (
        parse("u_theta_theta", polar, ["u"]) == parse("u_thetatheta", polar, ["u"]) == (0, (1, 1))
    )
    assert parse("T_wall_tr", polar, ["T", "T_wall"]) == (1, (0, 2))
    with pytest.raises(ValueError, match="ambiguous"):
        parse("u_xx", ("x", "xx"), ["u"])


def test_a_declared_name_wins_and_a_default_is_left_alone():
    term = pl.Term(BOX, lambda u_xx, u_x, k=2: k * u_xx - u_x)
    assert pl.Problem(term, {}, unknowns={"u_x": 1}).terms[0].derivatives == {"u_xx": (0, (0, 0))}


def test_a_measured_column_is_not_taken_for_a_coordinate():
    r = np.linspace(1, 2, 9)
    inside, edge = pl.Points(r=r, k=r**2), pl.Points(r=[1, 2], k=[1, 4])
    problem = pl.Problem(
        pl.Term(inside, lambda u_rr, k: k * u_rr), {"bc": pl.Term(edge, lambda u, k: u - k)}
    )
    assert problem.coordinates == ("r",)


@pytest.mark.parametrize(
    "where, function, message",
    [
        (BOX.at(t=0), lambda u, x: u - x[:, None], r"one value a point.*\(12, 12\)"),
        (BOX.at(t=0), lambda u: u.mean(), "one value a point"),
        (BOX.at(t=0), lambda u: 0.0, "must return a tensor"),
        (BOX.at(t=0), lambda u: None, "must return a tensor"),
        (BOX.at(t=0), lambda u: u == 0, "must return a tensor of real numbers"),
        (BOX.at(t=0), lambda u: u - u.mean(), "point by point"),
        (BOX.at(t=0), lambda u, x: u - x.mul_(2), "leave its arguments unchanged"),
        (BOX.at(t=0), lambda u: u - torch.ones(256), "columns of Points"),
        (BOX.at(t=0), lambda u_y: u_y, "asks for 'u_y', but the coordinates are x and t"),
        (BOX.at(t=0), lambda v: v, "asks for 'v'"),
        (BOX.at(t=0), lambda u_xxxxx: u_xxxxx, "fourth order"),
        (BOX.at(t=0), lambda x: x, "no field or unknown"),
        (BOX.at(t=1), lambda u, normal_x: u, "asks for 'normal_x'"),
        (pl.Points(x=[], t=[]), lambda u: u, "selects no points"),
        (pl.Points(x=[0.5]), lambda u: u, "no value for the coordinate 't'"),
        (pl.Points(x=[0.5, 1.2], t=0), lambda u: u, "outside the domain"),
        (pl.Points(x=[0.5], t=0, u=1), lambda u: u, "a column too"),
        (pl.Box(x=(-1, 1), t=(0, 3)).at(t=3), lambda u: u, "outside the domain"),
    ],
)
def test_a_bad_condition_is_named(where, function, message):
    with pytest.raises(ValueError, match=f"(?s)condition 'ic'.*{message}"):
        pl.Problem(HEAT, {"ic": pl.Term(where, function)})


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: pl.Box(), "one to ten"),
        (lambda: pl.Box(x=(1, 0)), "low < high"),
        (lambda: pl.Box(x=(0, np.inf)), "NaN or infinity"),
        (lambda: BOX.at(t=5), "outside the box"),
        (lambda: BOX.at(t=0).at(t=1), "selects no points"),
        (lambda: BOX.faces("y"), "no 'y'"),
        (lambda: pl.Points(x=[1, 2], y=[1, 2, 3]), r"\(2,\).*\(3,\)"),
        (lambda: pl.Points(x=["a"]), "'x' must hold numbers"),
        (lambda: pl.Term(BOX, lambda u: u, points=0), "points must be"),
        (lambda: pl.Positive(0), "above zero"),
        (lambda: pl.Problem(HEAT, {"bc": []}), "condition 'bc' must be a Term"),
        (lambda: pl.Problem(HEAT, {"residual": HEAT}), "other than 'residual'"),
        (lambda: pl.Problem(HEAT, {}, unknowns={"k": 1}), "unknown 'k'"),
        (lambda: pl.Problem(HEAT, {}, fields=("u", "x")), "distinct names"),
        (lambda: pl.Problem(HEAT, {}, periodic=("y",)), "periodic names 'y'"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_unknowns_that_multiply_every_summand_are_refused_unless_a_term_fixes_their_scale():
    line, unknowns = pl.Box(x=(0, 1)), {"h": 10.0, "k": pl.Positive(100.0)}
    fin = pl.Term(line, lambda u, u_xx, h, k: k * u_xx - h * (u - 22))
    with pytest.raises(ValueError, match="multiplied by h or k.*only ratios"):
        pl.Problem(fin, {}, unknowns=unknowns)
    flux = {"flux": pl.Term(line.at(x=0), lambda u_x, k: k * u_x + 5)}
    assert pl.Problem(fin, flux, unknowns=unknowns).unknowns == unknowns
    for fixed in (
        lambda u, u_xx, E: 1e-38 * u_xx + E * u,  # a summand far below rounding still counts
        lambda u_xx, x, E: E * u_xx + ((x - 0.3).abs() < 0.005),  # and so does a narrow source
    ):
        assert pl.Problem(pl.Term(line, fixed), {}, unknowns={"E": 1}).unknowns == {"E": 1}


def test_the_advice_for_a_numpy_function_works():
    line = pl.Box(t=(0, 1))

    def train(wrap):
        term = pl.Term(line, lambda u, t: u - wrap(np.interp(t, [0, 1], [2, 3])))
        return pl.train(pl.Problem(term, {}), steps=1, points=8, network=(4,))

    with pytest.raises(ValueError, match=r"torch.as_tensor\(np.interp") as caught:
        train(lambda array: array)
    assert "detach" not in str(caught.value)
    assert train(torch.as_tensor).status is pl.Status.STEP_LIMIT


@pytest.mark.filterwarnings("error")
def test_predicting_far_outside_warns_except_along_a_periodic_coordinate():
    problem = pl.Problem(pl.Term(pl.Box(x=(0, 1), t=(0, 0.02)), lambda u: u), {}, periodic="x")
    fit = pl.train(problem, steps=0, points=8, network=(4,))
    assert fit.predict(x=7.25, t=0.021)["u"] == pytest.approx(fit.predict(x=0.25, t=0.021)["u"])
    with pytest.warns(UserWarning, match=r"t = 10 lies outside \(0, 0.02\)"):
        fit.predict(x=0.5, t=[0.01, 10])


@pytest.mark.parametrize(
    "function",
    [
        lambda u, x: 1e30 * x + u.mean(),
        lambda u, x: 1e30 * x + u.cumsum(0),
        lambda u, x: 1e30 * x + u[-1],
        lambda u, x: 1e30 * x + u.roll(2),
        lambda u, x: 1e6 * x + u - u.max().item(),
        lambda u, x: 1e6 * u + x.mean(),
    ],
)
def test_a_term_that_couples_points_is_refused_beside_a_large_source(function):
    with pytest.raises(ValueError, match="point by point"):
        pl.Problem(pl.Term(pl.Box(x=(1, 2)), function), {})


def test_periodic_matches_every_field_up_to_the_order_of_the_equation():
    box = pl.Box(x=(0, 1), t=(0, 1))
    equations = pl.Term(box, lambda u_tt, u_xxx, v_x, w: (u_tt - u_xxx, v_x - w))
    problem = pl.Problem(equations, {"bc": pl.Periodic(box, "x")}, fields=("u", "v", "w"))
    assert list(problem.terms[1].derivatives.values()) == [
        (0, ()),
        (0, (0,)),
        (0, (0, 0)),
        (1, ()),
        (2, ()),
    ]


def test_a_periodic_second_order_problem_has_its_true_solution():
    line, k = pl.Box(x=(0, 1)), 2 * np.pi
    equation = pl.Term(line, lambda u, u_xx, x: u - u_xx - (1 + k**2) * torch.sin(k * x))
    fit = pl.solve(pl.Problem(equation, {"bc": pl.Periodic(line, "x")}), tolerance=1e-5)
    np.testing.assert_allclose(fit.predict(x=[0, 0.25])["u"], [0, 1], atol=1e-3)


def test_points_need_a_stated_period():
    term = pl.Term(pl.Points(x=np.arange(8) / 4), lambda u, u_x: u + u_x)
    with pytest.raises(ValueError, match="Points do not tell the period"):
        pl.Problem(term, {}, periodic="x")
    assert pl.Problem(term, {}, periodic={"x": (0, 2)}).ranges == {"x": (0, 2)}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
def test_the_faces_of_a_union_are_its_boundary_with_outward_normals(seed, dimension, count):
    rng, names = np.random.default_rng(seed), "xyz"[:dimension]
    ends = np.sort([[rng.choice(5, 2, replace=False) for _ in names] for _ in range(count)])
    box = pl.Box(**dict.fromkeys(names, (0, 4)))
    union = reduce(or_, [box.at(**dict(zip(names, part, strict=True))) for part in ends])

    def inside(points):
        return ((ends[..., 0] < points[:, None]) & (points[:, None] < ends[..., 1])).all(2).any(1)

    faces = union.faces()
    drawn = faces.draw(200, rng)
    points, normals = (np.stack([drawn[p + n] for n in names], 1) for p in ("", "normal_"))
    assert inside(points - 1e-9 * normals).all() and not inside(points + 1e-9 * normals).any()
    # Nothing is missing: each pair of neighbouring unit cells, one in and one out, has a face.
    cells = np.array(list(product(np.arange(-1, 5) + 0.5, repeat=dimension)))
    bounds = np.array([list(part.values()) for part in faces.parts])
    for step in np.eye(dimension):
        for point in cells[inside(cells) != inside(cells + step)] + step / 2:
            assert ((bounds[..., 0] <= point) & (point <= bounds[..., 1])).all(1).any()


def test_too_many_points_are_refused_before_they_are_drawn():
    with pytest.raises(ValueError, match="the limit is 10,000,000"):
        pl.train(pl.problems.get("wave"), steps=1, points=10**12)


def test_residuals_on_given_points_say_what_was_not_checked():
    problem = pl.Problem(pl.Term(pl.Points(x=np.linspace(0, 1, 7)), lambda u_xx: u_xx + 1), {})
    with pytest.warns(UserWarning, match="between those points was not checked"):
        pl.train(problem, steps=0).residuals()
