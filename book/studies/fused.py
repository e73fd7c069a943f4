"""CUDA kernels for the two elementwise stages of Taylor mode, generated from `taylor.rules`.

Torch's operations read a jet from memory many times, and these kernels read it once. CuPy compiles
them. They are used only by `batched.py`, for float32 on an NVIDIA GPU.
"""

from functools import cache

import numpy as np
import torch

from pinnlib.pinn.engine import taylor

THREADS = 128


def source(body, arrays):
    """A kernel with a thread for each run, unit and point. `NAME(r)` is row r of that array."""
    parameters = "".join(f"float* {n}_, long {n}_run, long {n}_unit, " for n in arrays)
    macros = "".join(
        f"#define {n}(r) {n}_[blockIdx.z * {n}_run + blockIdx.y * {n}_unit + j + (r) * points]\n"
        for n in arrays
    )
    return f"""{macros}
    extern "C" __global__ void stage({parameters}long extra, long points) {{
        long j = blockIdx.x * {THREADS} + threadIdx.x;
        if (j >= extra + points) return;
        {body}
    }}"""


def products(rule, left, right):
    return " + ".join(f"{times} * {left}{p} * {right}{q}" for (p, q), times in rule.items()) or "0"


def forward_source(rows):
    a_rules, s_rules, _ = taylor.rules(rows)
    body = """float a0 = tanhf(Z(0) + B_[blockIdx.z * B_run + blockIdx.y * B_unit]);
        float s0 = 1 - a0 * a0; A(0) = a0; S(0) = s0; if (j < extra) return;"""
    body += "".join(f"float z{r} = Z({r});" for r in range(1, len(rows)))
    for r in range(1, len(rows)):
        body += f"float a{r} = {products(a_rules[r], 's', 'z')}; A({r}) = a{r};"
        body += f"float s{r} = -({products(s_rules[r], 'a', 'a')}); S({r}) = s{r};"
    return source(body, "ZBAS")


def adjoint_source(rows):
    body = "if (j < extra) { G(0) *= S(0); return; }"
    body += "".join(f"float g{r} = G({r}), s{r} = S({r});" for r in range(len(rows)))
    for r, rule in enumerate(taylor.rules(rows)[2]):
        body += f"G({r}) = s0 * g{r} + {products(rule, 's', 'g')};"
    return source(body, "GS")


@cache
def compiled(make_source, rows):
    import cupy

    return cupy.RawKernel(make_source(rows), "stage")


def launch(kernel, jet, *arrays):
    import cupy

    (runs, units, columns), points = jet.values.shape, jet.rows[0].shape[2]
    numbers = [n for array in arrays for n in (array.data_ptr(), *array.stride()[:2])]
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        arguments = tuple(map(np.int64, [*numbers, columns - points, points]))
        kernel((-(-columns // THREADS), units, runs), (THREADS,), arguments)


@cache
def install():
    """Make `taylor` use the kernels for tensors on a GPU, in this process."""
    plain_jet, plain_adjoint = taylor.tanh_jet, taylor.tanh_adjoint

    def tanh_jet(z, bias, a, s, rows):
        if bias.is_cpu:
            return plain_jet(z, bias, a, s, rows)
        launch(compiled(forward_source, rows), z, z.values, bias, a.values, s.values)

    def tanh_adjoint(g, s, rows):
        if g.values.is_cpu:
            return plain_adjoint(g, s, rows)
        launch(compiled(adjoint_source, rows), g, g.values, s.values)

    taylor.tanh_jet, taylor.tanh_adjoint = tanh_jet, tanh_adjoint
