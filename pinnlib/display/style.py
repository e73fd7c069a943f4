"""The colours and the Matplotlib style that all the book's figures share."""

import matplotlib
from cycler import cycler

BLUE, ORANGE, GREEN, PURPLE, RED = "#0072b2", "#d55e00", "#009e73", "#8e5bb5", "#b2182b"
GOLD, SKY, NAVY, GREY, BLACK = "#e69f00", "#56b4e9", "#20306e", "#808080", "#222222"

COLORS = {
    # Part I: gradient weighting is warm, dual balancing is blue.
    "Equal": GREY,
    "Fixed": GREEN,
    "GW": ORANGE,
    "GW mean": ORANGE,
    "GW std": GOLD,
    "GW kurtosis": RED,
    "DB": BLUE,
    "DB mean": BLUE,
    "DB std": SKY,
    "DB kurtosis": NAVY,
    "EMA": ORANGE,
    "Running mean": BLUE,
    "residual": BLACK,
    "bc": PURPLE,
    "ic": GREEN,
    "data": GOLD,
    # Part II.
    "source": PURPLE,
    "target": GREEN,
    "covariate": BLUE,
    "conditional": ORANGE,
    "MMD": GOLD,
    "CEOD": BLUE,
    "Scratch": GREY,
    "Ridge": GOLD,
    "Fine-tuning": ORANGE,
    "TL-DeepONet": BLUE,
    # Part III.
    "Physics": GREEN,
    "NTK": PURPLE,
    "GradNorm": RED,
    "ReLoBRaLo": GOLD,
    "Self-adaptive": BLACK,
    "Adam": GREY,
    "Gauss-Newton": PURPLE,
    "exact": BLACK,
}


def use_style() -> None:
    """Give later Matplotlib figures the book's size, colours and layout.

    Figures have an opaque white background, so that they are legible in light and dark themes.

    >>> import matplotlib
    >>> from pinnlib.display import use_style
    >>> with matplotlib.rc_context():
    ...     use_style()
    ...     print(matplotlib.rcParams["image.cmap"])
    viridis
    """
    matplotlib.rcParams.update(
        {
            "figure.figsize": (7.0, 3.2),
            "figure.dpi": 110,
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "font.size": 10,
            "axes.titlesize": 10.5,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PURPLE, GOLD, SKY, RED, GREY]),
            "lines.linewidth": 1.8,
            "grid.alpha": 0.3,
            "legend.frameon": False,
            "legend.fontsize": 9,
            "image.cmap": "viridis",
        }
    )
