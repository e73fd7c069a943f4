"""Where our order of the balancers is not the paper's: change one thing, and run again.

    python book/studies/rankings.py      # about fifty minutes of one core

Each run is one of `balancing.py`'s, on the same seeds, but for the change that is named.
"""

from dataclasses import replace

from balancing import SEEDS, SETTINGS, train
from store import run_study

import pinnlib as pl

CASES = [
    ("wave", "Fixed 10000, 100", "weights"),
    ("helmholtz", "GW kurtosis", "one condition"),
    ("helmholtz", "GW kurtosis", "one set of points"),
    ("wave", "GW std, running mean", "weights"),
    ("helmholtz", "GW std", "one condition"),
    ("helmholtz", "GW std", "one set of points"),
    ("cavity", "Fixed 0.2", "weights"),
    ("cavity", "DB std", "more points"),
    ("cavity", "Equal", "more points"),
    ("klein-gordon", "Fixed 400, 900", "weights"),
    ("klein-gordon", "Fixed 900, 400", "weights"),
    ("klein-gordon", "DB mean", "twenty sets"),
    ("klein-gordon", "Fixed 1000", "twenty sets"),
]


def one_condition(problem):
    """The same benchmark with all its conditions in one loss, as in the authors' runs of GW."""
    return pl.problems.Benchmark(
        problem.residual,
        {"bc": [term for terms in problem.conditions.values() for term in terms]},
        solution=lambda x, y: problem.reference(x=x, y=y),
        paper=problem.paper,
        laptop=replace(problem.laptop, points={"residual": 256, "bc": 128}),
    )


def job(name, method, change):
    problem = pl.problems.get(name)
    if change == "one condition":
        problem = one_condition(problem)
    settings = problem.laptop
    if change == "one set of points":
        settings = replace(settings, sets=1, points=settings.points | {"residual": 512})
    if change == "more points":
        settings = replace(settings, points=settings.points | {"residual": 640})
    if change == "twenty sets":  # as many residual points as the paper has, in all
        settings = replace(settings, sets=20)
    rows = train(problem, settings, [(method, seed) for seed in SEEDS])
    return [{"problem": name, "change": change} | row for row in rows if "final" in row]


if __name__ == "__main__":
    cases = [dict(zip(("name", "method", "change"), case, strict=True)) for case in CASES]
    run_study("rankings", job, cases, settings=SETTINGS, workers=-1)
