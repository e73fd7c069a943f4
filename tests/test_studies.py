"""Running, resuming and reading a stored study."""

import ctypes
import itertools
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import pinnlib as pl
from book.studies import fused, store
from book.studies.batched import train_batch
from book.studies.methods import OneCondition, balancer
from pinnlib import studies
from pinnlib.pinn.engine import taylor

ROOT = Path(__file__).parents[1]


def test_an_interrupted_study_resumes_and_a_finished_one_starts_afresh(tmp_path, monkeypatch):
    for module, name in (store, "FOLDER"), (studies, "FOLDER"), (store, "UNFINISHED"):
        monkeypatch.setattr(module, name, tmp_path)
    calls = []

    def job(n):
        calls.append(n)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [{"n": n, "square": n * n}]

    def run():
        store.run_study("squares", job, [{"n": n} for n in range(3)], settings={"size": 3})

    with pytest.raises(KeyboardInterrupt):
        run()
    assert not (tmp_path / "squares.csv").exists()
    run()
    assert calls == [0, 1, 2, 2]
    table = pl.results("squares")
    assert list(table.square) == [0, 1, 4]
    assert (table.attrs["size"], table.attrs["commit"]) == (3, store.commit())
    run()
    assert calls[4:] == [0, 1, 2]


@pytest.mark.parametrize("path", sorted(studies.FOLDER.glob("*.csv")), ids=lambda path: path.stem)
def test_each_stored_study_names_its_commit_and_hardware(path):
    about = pl.results(path.stem).attrs
    assert re.match(r"[0-9a-f]{7}", about["commit"]) and "torch" in about["hardware"]


def test_the_jax_peer_takes_the_same_adam_steps():
    pytest.importorskip("jax", reason="JAX is in the optional benchmark extra")
    from book.studies.jax_peer import jax_loop

    options = {"network": (8, 8), "points": 32}
    step = jax_loop(**options)
    problem = pl.problems.get("klein-gordon")
    fit = pl.train(problem, pl.FixedWeights(), steps=20, rate=1e-3, record=1, **options)
    ours = fit.history.filter(like="loss_").sum(axis=1)
    assert [step() for _ in ours] == pytest.approx(list(ours), rel=1e-5)


DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "name, methods, sets",
    [
        ("klein-gordon", ["Fixed 10", "GW mean", "DB kurtosis", "NTK"], 1),
        ("cavity", ["DB std", "GradNorm 1.5"], 1),
        ("allen-cahn", ["DB mean", "ReLoBRaLo 0.1"], 2),
        ("burgers-inverse", ["Self-adaptive 1", "Self-adaptive 10"], 1),
    ],
)
def test_the_batched_loop_takes_the_steps_of_train(name, methods, sets, device):
    if device == "cuda":
        fused.install()
    problem = pl.problems.get(name)
    balancers, seeds = [balancer(m, problem, every=3) for m in methods], range(len(methods))
    points = dict.fromkeys(problem.paper.points, 24) | {"residual": 400}
    options = {"network": (8, 8), "steps": 12, "points": points, "sets": sets, "rate": 1e-2}
    kept, point_weights = train_batch(problem, balancers, seeds, device, {12}, **options)
    for i in seeds:
        fit = pl.train(problem, balancers[i], seed=i, scale=False, check=False, **options)
        assert kept[12][0][i] == pytest.approx(fit.theta().numpy(), abs=2e-4)
        assert kept[12][1][i] == pytest.approx(fit.balancer.all_weights, rel=2e-3)
        for loss, weights in getattr(fit.balancer, "point_weights", {}).items():
            assert point_weights[i][loss] == pytest.approx(weights.numpy(), abs=2e-3)


def test_gradient_weighting_of_one_condition_is_that_of_their_sum():
    w = torch.tensor([1.0, 3.0, -2.0], requires_grad=True)
    losses = {"residual": w.exp().sum(), "a": w.square().sum(), "b": w.sin().square().sum()}
    summed = {"residual": losses["residual"], "a": losses["a"] + losses["b"]}
    weight = pl.GradientWeighting().update(summed, [w])["a"]
    assert OneCondition().update(losses, [w]) == pytest.approx({"a": weight, "b": weight})


def test_the_listing_of_dual_balancing_in_deepxde_works(monkeypatch):
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    if not find_spec("deepxde"):
        pytest.skip("DeepXDE is in the optional benchmark extra")
    chapter = json.loads((ROOT / "book/part3/17-other-weighting.ipynb").read_text("utf-8"))
    text = "".join(line for cell in chapter["cells"] for line in cell["source"])
    check = """
x = np.linspace(0, 1, 101)[:, None]
assert abs(model.predict(x) - np.sin(3 * np.pi * x)).max() < 0.05 and model.loss_weights[1] > 50
"""
    (listing,) = re.findall(r"(?s)```python\n(.*?)```", text)
    subprocess.run([sys.executable, "-c", listing + check], check=True)  # DeepXDE changes torch


ON_THE_HOST = """
#include <math.h>
#define __global__
struct { long x, y, z; } blockIdx, threadIdx;
extern "C" void place(long x, long y, long z, long i) { blockIdx = {x, y, z}; threadIdx.x = i; }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_source_of_the_cuda_kernels_computes_what_taylor_mode_does(tmp_path):
    rows, extra, points = taylor.closure([(0, 0, 1), (1, 1)]), 2, 3

    def run(source, *arrays):
        path = str(tmp_path / f"{len(arrays)}.so")
        command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
        subprocess.run(command, input=ON_THE_HOST + source, text=True, check=True)
        library = ctypes.CDLL(path)
        numbers = [n for array in arrays for n in (array.data_ptr(), *array.stride()[:2])]
        for place in itertools.product([0], range(4), range(2), range(8)):
            library.place(*map(ctypes.c_long, place))
            library.stage(*map(ctypes.c_long, [*numbers, extra, points]))

    torch.manual_seed(0)
    plain, bias = torch.randn(4, 2, 4, extra + len(rows) * points), torch.randn(2, 4, 1)
    ours = plain.clone()
    z, a, s, g = (taylor.split(jet, rows, extra) for jet in plain)
    taylor.tanh_jet(z, bias, a, s, rows)
    taylor.tanh_adjoint(g, s, rows)
    run(fused.forward_source(rows), ours[0], bias, ours[1], ours[2])
    run(fused.adjoint_source(rows), ours[3], ours[2])
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
