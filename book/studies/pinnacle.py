"""`solve` on eight cases of the benchmark suite PINNacle: its defaults, three seeds, one thread.

    python book/studies/pinnacle.py
    python book/studies/pinnacle.py --compare FOLDER

A run that has not ended by itself is ended after `SECONDS` of processor time. The error is the
relative L2 error at uniform points, with the fields of a flow pooled in one vector. Two more tables
hold the change of each reference solution under refinement, and its values for a picture.

With ``--compare``, nothing is trained or stored. The reference solutions are compared with those of
the suite, which are exports from COMSOL, in files such as ``FOLDER/ns2d-cg.dat``.
"""

import argparse
import functools
import time
import warnings
from pathlib import Path

import numpy as np
import pinnacle_problems as problems
import pinnacle_references as references
import torch
from store import run_study

import pinnlib as pl
from pinnlib.pinn.problem.solids import inside

SECONDS, SEEDS, TEST_POINTS, LEVEL = 120, 3, 8192, 3
PIXELS = 80, 48
SETTINGS = {"seconds": SECONDS, "threads": 1, "clock": "processor time"}
NAMES = {
    "Poisson2d-C": "poisson_c",
    "Poisson2d-CG": "poisson_cg",
    "NS2d-C": "cavity",
    "NS2d-CG": "step",
    "Heat2d-MS": "heat",
    "5-D Poisson": "poisson_5d",
    "Poisson inverse": "poisson_inverse",
    "Kuramoto-Sivashinsky": "kuramoto_sivashinsky",
}
# Small regions in which a case is hard: near the square's corners, the lid's ends, and the outlet.
HARD_REGIONS = {
    "Poisson2d-CG": lambda x, y: np.hypot(1 - abs(x), 1 - abs(y)) < 0.1,
    "NS2d-C": lambda x, y: np.hypot(0.5 - abs(x - 0.5), 1 - y) < 0.05,
    "NS2d-CG": lambda x, y: x > 3.9,
}


@functools.cache
def reference(case, level=LEVEL):
    return getattr(references, NAMES[case])(level)


@functools.cache
def test_set(case):
    """Uniform points of the domain, and the reference solution at them."""
    problem = getattr(problems, NAMES[case])()
    columns = problem.terms[0].term.draw(TEST_POINTS, np.random.default_rng(7))
    points = {name: columns[name] for name in problem.coordinates}
    return points, reference(case)(**points)


def relative_error(found, true):
    errors = np.concatenate([found[name] - values for name, values in true.items()])
    return float(np.linalg.norm(errors) / np.linalg.norm([*true.values()]))


def localisation(case, fit):
    """The fractions of the domain and of the squared error that lie in the case's hard region.

    After time marching: the time that the windows have reached, and the error up to that time.
    """
    points, true = test_set(case)
    found = fit.predict(**points)
    if windows := fit.state.get("march", {}).get("windows"):
        reached = windows[-1][0]
        solved = ({n: v[points["t"] <= reached] for n, v in each.items()} for each in (found, true))
        return {"reached": reached, "error_reached": relative_error(*solved)}
    if case not in HARD_REGIONS:
        return {}
    region = HARD_REGIONS[case](**points)
    squares = sum((found[name] - values) ** 2 for name, values in true.items())
    return {"region_area": region.mean(), "region_error": squares[region].sum() / squares.sum()}


def job(case, seed):
    torch.set_num_threads(1)
    problem, (points, true) = getattr(problems, NAMES[case])(seed), test_set(case)
    began, earlier = time.process_time(), {}

    def stop_in_time(fit):
        earlier[now := time.process_time() - began] = fit
        return pl.Status.STOPPED if now > SECONDS else None

    with warnings.catch_warnings(action="ignore", category=pl.ConvergenceWarning):
        fit = pl.solve(problem, seed=seed, callback=stop_in_time)
    seconds = time.process_time() - began
    halfway = earlier[min(earlier, key=lambda now: abs(now - seconds / 2))]
    row = {"case": case, "seed": seed, "seconds": seconds, "status": fit.status.name}
    row |= {name: fit.records[-1][name] for name in ("step", "parameters")}
    row["error"] = relative_error(fit.predict(**points), true)
    row["error_halfway"] = relative_error(halfway.predict(**points), true)
    faults = " ".join(fault.name for fault in fit.faults)
    row |= {"converged": fit.converged, "faults": faults, "estimate": fit.error_estimate}
    return [row | localisation(case, fit)]


def refinement(case):
    points, true = test_set(case)
    return [{"case": case, "change": relative_error(reference(case, LEVEL + 1)(**points), true)}]


def picture(case):
    """The reference solution, or a flow's speed, in the plane of its first two coordinates.

    Any others are in the middle of their ranges. Outside the domain, the values are NaN.
    """
    problem = getattr(problems, NAMES[case])()
    centres = [(np.arange(count) + 0.5) / count for count in PIXELS]
    fractions = np.meshgrid(*centres, *[0.5] * (len(problem.ranges) - 2))
    pairs = zip(problem.ranges.items(), fractions, strict=True)
    points = {name: np.interp(f.ravel(), (0, 1), ends) for (name, ends), f in pairs}
    within = inside(problem.terms[0].term.where.solid, points)
    fields = reference(case)(**{name: values[within] for name, values in points.items()})
    first, *others = fields.values()
    image = np.full(within.shape, np.nan)
    image[within] = np.hypot(first, others[0]) if others else first
    return [{"case": case} | dict(enumerate(row)) for row in image.round(3).reshape(-1, PIXELS[0])]


def compare(folder):
    for case in NAMES:
        if (path := folder / f"{case.lower()}.dat").exists():
            x, y, *fields = np.loadtxt(path, comments="%", encoding="utf-8").T
            ours = reference(case)(x, y)
            print(f"{case}: {relative_error(dict(zip(ours, fields, strict=True)), ours):.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--compare", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().compare:
        compare(folder)
    else:
        for name, task in ("references", refinement), ("pictures", picture):
            each = [{"case": case} for case in NAMES]
            run_study(f"pinnacle-{name}", task, each, settings={"level": LEVEL})
        cases = [{"case": case, "seed": seed} for case in NAMES for seed in range(SEEDS)]
        run_study("pinnacle", job, cases, settings=SETTINGS)
