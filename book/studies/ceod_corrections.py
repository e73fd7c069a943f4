"""Two corrections of the finite-sample bias of CEOD, in `pinnlib`'s own network and training.

python book/studies/ceod_corrections.py [--device cuda] [--workers 2]

Each fixed weight is selected on a tuning seed, and then run on the seeds that the book reports.
"""

import torch
from operator_runs import SEEDS, run, source, target

import pinnlib as pl
from pinnlib.operators import gaussian_kernel, median_bandwidth

SETTINGS = {"steps": 500, "tuning seed": 100}
WEIGHTS = {
    "fine-tuning": [0.0],
    "described": [pl.Hybrid().weight],
    "fixed weight": [0.01, 0.1, 1.0],
    "no diagonal": [0.01, 0.1, 1.0],
    "matched": [1.0, 10.0, 100.0],
}


class NoDiagonal(pl.Hybrid):
    """CEOD without the pairs of an output with itself, rescaled as the unbiased MMD is."""

    def discrepancy(self, x_l, y_l, x_u, y_u):
        n, m = len(x_l), len(x_u)
        K_X, K_Y = (
            gaussian_kernel(both := torch.cat([a, b]).double(), both, median_bandwidth(a))
            for a, b in [(x_l, x_u), (y_l, y_u)]
        )
        eye = torch.eye(n + m).to(K_X)
        A_l = torch.linalg.inv(K_X[:n, :n] + self.regularizer * n * eye[:n, :n])
        A_u = torch.linalg.inv(K_X[n:, n:] + self.regularizer * m * eye[n:, n:])
        A = torch.block_diag(A_l, -A_u)
        terms = A @ K_X @ A * K_Y * (1 - eye)
        within = terms[:n, :n].sum() * n / (n - 1) + terms[n:, n:].sum() * m / (m - 1)
        return (within + 2 * terms[:n, n:].sum()).float()


def trial(task, labels, method, weight, seed, device):
    pool, unlabelled, test = target(task, seed)
    few, fixed = pool[:labels], pl.Hybrid(weight, ascent=0)
    options = {
        "fine-tuning": {"method": "fine-tuning"},
        "described": {"unlabelled": unlabelled, "method": "tl-deeponet"},
        "fixed weight": {"unlabelled": unlabelled, "hybrid": fixed},
        "no diagonal": {"unlabelled": unlabelled, "hybrid": NoDiagonal(weight, ascent=0)},
        "matched": {"unlabelled": few.inputs, "hybrid": fixed},
    }[method]
    options |= {"steps": SETTINGS["steps"], "seed": seed, "device": device}
    error = pl.transfer(source(task), few, **options).error(test, relative_to="outputs")
    case = {"task": task, "labels": labels, "method": method, "weight": weight, "seed": seed}
    return case | {"error": error}


def job(task, labels, method, device):
    weights, seed = WEIGHTS[method], SETTINGS["tuning seed"]
    tuning = [trial(task, labels, method, w, seed, device) for w in weights if len(weights) > 1]
    best = min(tuning, key=lambda row: row["error"])["weight"] if tuning else weights[0]
    return tuning + [trial(task, labels, method, best, s, device) for s in SEEDS]


CASES = [
    {"task": task, "labels": 20, "method": method}
    for task in ("TL1", "TL5", "TL7", "TL8")
    for method in WEIGHTS
]

if __name__ == "__main__":
    run("ceod-corrections", job, CASES, SETTINGS)
