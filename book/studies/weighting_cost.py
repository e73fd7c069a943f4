"""The CPU time of a step of `train` with each loss-weighting method, on one thread.

python book/studies/weighting_cost.py    # two minutes
"""

import time

import torch
from methods import UNTUNED, balancer
from protocol import settings_of
from store import run_study

import pinnlib as pl

METHODS = ["Equal", "GW std", "DB std", *UNTUNED]
SETTINGS = {"problem": "klein-gordon", "steps": 200, "repeats": 5}


def job(repeat):
    torch.set_num_threads(1)
    name, rows = SETTINGS["problem"], []
    problem, options = pl.problems.get(name), settings_of(name, "reduced").options
    for method in METHODS:
        seconds = []
        for steps in 0, SETTINGS["steps"]:  # the first measures the set-up
            start = time.process_time()
            given = options | {"steps": steps, "scale": False, "check": False}
            pl.train(problem, balancer(method, problem), **given)
            seconds.append(time.process_time() - start)
        rows.append({"method": method, "repeat": repeat, "step": (seconds[1] - seconds[0]) / steps})
    return rows


if __name__ == "__main__":
    cases = [{"repeat": repeat} for repeat in range(SETTINGS["repeats"])]
    run_study("weighting-cost", job, cases, settings=SETTINGS)
