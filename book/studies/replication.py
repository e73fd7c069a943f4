"""Loss-weighting methods on the six benchmarks of the DB-PINN paper, with the paper's protocol.

    python book/studies/replication.py --device cuda    # needs CuPy

It is meant for a GPU: on one core it takes several days. The trial "reduced" has fewer points than
the paper, and a narrower network for the wave; "paper" has the paper's sizes. Hyperparameters are
chosen on a seed that is not reported. An interrupted study continues where it stopped.
"""

import argparse
import sys

import fused
import joblib
import protocol
import torch
from joblib.externals.loky import ProcessPoolExecutor
from methods import ABLATED, DB, GW, SEARCHED
from store import run_cases, run_study

from pinnlib.problems.published import ERRORS

TUNING_SEED = 100
FIXED = {  # the weights that are searched
    "wave": (100, 1000, 10000, 100000),
    "allen-cahn": (10, 100, 1000),
    "burgers-inverse": (10, 100, 1000),
    "helmholtz": (10, 100, 1000, 10000),
    "cavity": (10, 100, 1000),
    "klein-gordon": (10, 100, 1000, 10000),
}
QUICK = ["burgers-inverse", "helmholtz", "klein-gordon"]  # five seeds, and every method
FULL_SIZE = dict.fromkeys(QUICK, ("Equal", "Fixed", "GW", "DB"))
FULL_SIZE |= {"allen-cahn": ("DB",), "cavity": ("DB",)}
SETTINGS = {
    "points": protocol.POINTS,
    "condition_points": protocol.CONDITION_POINTS,
    "wave_width": protocol.WAVE_WIDTH,
    "mini_batches": protocol.SETS,
    "tuning_seed": TUNING_SEED,
    "precision": "float32",
}


def search(name):
    """The batches of (trial, methods, seeds) from which hyperparameters are chosen."""
    for kind, values in ({"Fixed": FIXED[name]} | (SEARCHED if name in QUICK else {})).items():
        yield "search", [f"{kind} {value:g}" for value in values], [TUNING_SEED]


def comparison(name, tuned):
    """The batches that are reported. The slow problems get the paper's best statistic only."""
    best = {"Equal": "Equal", "GW": min(GW, key=ERRORS[name].get)} | tuned
    best["DB"] = min(DB, key=ERRORS[name].get)
    if name in QUICK:
        ablated = ABLATED if name == "klein-gordon" else []
        yield "reduced", ["Equal", tuned["Fixed"], *GW, *DB, *ablated], range(5)
        for method in "NTK", *map(tuned.get, SEARCHED):
            yield "reduced", [method], range(5)
    else:
        yield "reduced", [best[kind] for kind in ("Equal", "Fixed", "GW", "DB")], range(3)
    if name == "helmholtz":
        yield "mini-batches", [tuned["Fixed"], *DB], range(5)
        yield "mini-batches, balanced on all", DB, range(5)
    if name in FULL_SIZE:
        yield "paper", [best[kind] for kind in FULL_SIZE[name]], range(3)


def cases_of(name, batches, device):
    for trial, methods, seeds in batches:
        runs = [(method, seed) for method in methods for seed in seeds]
        yield {"name": name, "trial": trial, "runs": runs, "device": device}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batches", type=int, default=12, help="how many train at once")
    parser.add_argument("--only", nargs="+", metavar="PROBLEM:TRIAL", help="run a part, and stop")
    given = parser.parse_args()
    torch.set_num_threads(1)
    sys.setswitchinterval(1e-4)  # A thread that has work for the GPU should not wait for another.
    if given.device != "cpu":
        fused.install()
    cores = ProcessPoolExecutor(joblib.cpu_count())

    def job(name, trial, runs, device):
        ends = [
            cores.submit(protocol.finish, *a) for a in protocol.train(name, trial, runs, device)
        ]
        return [row for end in ends for row in end.result()]

    def run(cases, function=run_cases):
        with joblib.parallel_config("threading"):
            return function("replication", job, cases, settings=SETTINGS, workers=given.batches)

    searches = [case for name in FIXED for case in cases_of(name, search(name), given.device)]
    tuned = {name: {} for name in FIXED}
    for case, done in zip(searches, run(searches), strict=True):
        ends = [row for row in done["rows"] if "final" in row and row["error"] >= 0]
        method = min(ends, key=lambda row: row["error"])["method"]
        tuned[case["name"]][method.split()[0]] = method
    cases = [c for n in FIXED for c in cases_of(n, comparison(n, tuned[n]), given.device)]
    if given.only:
        run([c for c in cases if f"{c['name']}:{c['trial'].split(',')[0]}" in given.only])
    else:
        run(searches + cases, run_study)


if __name__ == "__main__":
    main()
