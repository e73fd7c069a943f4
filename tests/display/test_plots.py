import matplotlib.pyplot as plt
import numpy as np
import pytest

import pinnlib as pl
from pinnlib.display import plot_field, plot_fit, plot_history


def fit_on(place, function=lambda u, x: u - x, conditions=None, **options):
    problem = pl.Problem(pl.Term(place, function), conditions or {}, **options)
    return pl.train(problem, steps=2, points=8, network=(4,), record=1)


def ring(count=2000):
    radius, angle = np.random.default_rng(0).uniform([0.5, 0], [1, 2 * np.pi], (count, 2)).T
    return {"x": radius * np.cos(angle), "y": radius * np.sin(angle)}


def titles(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


def painted(figure, *points):
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    places = figure.axes[0].transData.transform(points).astype(int)
    return [bool(pixels[j, i].min() < 255) for i, j in places]


def test_each_field_gets_its_own_curve():
    fit = fit_on(pl.Box(x=(0, 2)), lambda u, v, x: (u - x, v + x), fields=("u", "v"))
    for name, axes in zip("uv", fit.plot().axes, strict=True):
        x, values = axes.lines[0].get_data()
        np.testing.assert_allclose(values, fit.predict(x=x)[name])


def test_a_map_is_the_right_way_round_and_leaves_a_notch_blank():
    box = pl.Box(x=(0, 1), y=(0, 4))
    fit = fit_on(box)
    axes = plot_fit(fit).axes[0]
    values = axes.collections[0].get_array()  # A row for each y.
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")
    assert values[-1, 0] == pytest.approx(fit.predict(x=0, y=4)["u"], abs=1e-6)
    notched = fit_on(box.at(x=(0, 0.5)) | box.at(y=(0, 2))).plot()
    assert painted(notched, (0.25, 3), (0.75, 1), (0.75, 3)) == [True, True, False]


def test_a_derived_quantity_fills_a_shape_but_not_its_hole():
    plate = pl.Box(x=(-1, 1), y=(-1, 1)) - pl.Disc(x=0, y=0, radius=0.5)
    figure = fit_on(plate).plot(position=lambda x, y: (x, 3 * y))
    assert titles(figure) == ["position[0]", "position[1]"]
    assert figure.axes[1].collections[0].get_clim() == pytest.approx((-3, 3))
    assert painted(figure, (0, 0.55), (0, 0.45)) == [True, False]
    x, values = fit_on(plate).plot(y=0).axes[0].lines[0].get_data()
    assert np.isnan(values[abs(x) < 0.49]).all() and np.isfinite(values[abs(x) >= 0.5]).all()


def test_further_coordinates_are_sliced_on_one_colour_scale():
    figure = plot_fit(fit_on(pl.Box(t=(0, 2), x=(0, 1), y=(0, 1), z=(0, 6))))
    assert titles(figure) == [f"u at z = 3, t = {t}" for t in (0, 1, 2)]
    assert len({axes.collections[0].get_clim() for axes in figure.axes[:3]}) == 1


@pytest.mark.parametrize("time", [{}, {"t": np.linspace(0, 1, 2000)}])
def test_a_domain_of_points_keeps_its_hole(time):
    figure = plot_fit(fit_on(pl.Points(**ring(), **time)))
    assert len(titles(figure)) == (3 if time else 1)
    assert painted(figure, (0, 0), (0.3, 0), (0.75, 0), (0, -0.75)) == [False, False, True, True]


@pytest.mark.parametrize("fixed", [{"z": 0}, {"x": 0, "t": 0}, {"t": 7}])
def test_a_bad_slice_is_refused(fixed):
    with pytest.raises(ValueError, match="can fix some of|outside the domain"):
        plot_fit(fit_on(pl.Box(x=(0, 1), t=(0, 1))), **fixed)


def test_the_history_shows_losses_weights_and_unknowns():
    line = pl.Box(x=(0, 1))
    bc = {"bc": pl.Term(line.faces(), lambda u: u)}
    fit = fit_on(line, lambda u, c: u - c, bc, unknowns={"c": 1.0})
    figure = plot_history(fit)
    assert [axes.get_ylabel() for axes in figure.axes] == ["loss", "weight", "c"]
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_ydata(), fit.history["loss_bc"])


@pytest.mark.parametrize("filled", [False, True])
def test_a_field_leaves_its_hole_unpainted(filled):
    from skfem import MeshTri

    ticks = np.linspace(-1, 1, 13)
    mesh = MeshTri.init_tensor(ticks, ticks).restrict(lambda x: abs(x).max(axis=0) > 1 / 3)
    figure, axes = plt.subplots()
    plot_field(mesh.p.T, mesh.p[0], mesh.t.T if filled else None, ax=axes)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    hole, solid = axes.transData.transform([(0, 0), (2 / 3, 2 / 3)]).astype(int)
    assert pixels[hole[1], hole[0]].min() == 255 > pixels[solid[1], solid[0]].min()


def test_a_field_of_the_wrong_shape_shows_the_shapes():
    with pytest.raises(ValueError, match=r"\(5, 2\) and \(3, 5\)"):
        plot_field(np.zeros((5, 2)), np.zeros((3, 5)))


def test_a_figure_stays_open_for_a_script_and_is_shown_once_in_a_notebook():
    from IPython.core.formatters import DisplayFormatter

    figure = fit_on(pl.Box(x=(0, 1))).plot()
    assert plt.fignum_exists(figure.number)
    DisplayFormatter().format(figure)
    assert not plt.fignum_exists(figure.number)
