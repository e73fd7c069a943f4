"""Long, stiff and badly scaled problems, each solved by `solve` on its defaults.

    python book/studies/marching.py

A run ends by itself, or after `SECONDS` of processor time on one thread.
"""

import time
import warnings

import torch
from marching_problems import PROBLEMS, RELATIVES, true_error
from store import run_study

import pinnlib as pl

SECONDS = 60


def job(name, seed):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pl.ConvergenceWarning)
    (problem, exact), began = (PROBLEMS | RELATIVES)[name], time.process_time()

    def stop_in_time(fit):
        return pl.Status.STOPPED if time.process_time() - began > SECONDS else None

    fit = pl.solve(problem, seed=seed, callback=stop_in_time)
    row = {
        "problem": name,
        "set": "design" if name in PROBLEMS else "held out",
        "seed": seed,
        "seconds": time.process_time() - began,
        "windows": 1 + len(getattr(fit.network, "joins", ())),
        "error": true_error(problem, exact, fit),
        "estimate": fit.error_estimate,
        "converged": fit.converged,
    }
    return [row]


if __name__ == "__main__":
    cases = [{"name": name, "seed": 1} for name in PROBLEMS | RELATIVES]
    run_study("marching", job, cases, settings={"seconds": SECONDS, "threads": 1})
