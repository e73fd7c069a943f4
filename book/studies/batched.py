"""The Adam stage of `pinnlib.train_many`, arranged to keep a GPU busy with many small runs.

The points, networks, losses and balancers are the package's own. A step is recorded once as a CUDA
graph, and the host waits for the GPU only when a balancer is due. Several batches can run at once,
each in its own thread. tests/test_studies.py compares the result with `pinnlib.train`.
"""

import copy
import math
import threading
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch

import pinnlib as pl
from pinnlib.balancing.statistics import pool_flat
from pinnlib.pinn.engine.losses import Losses
from pinnlib.pinn.plan import Plan
from pinnlib.pinn.start import start_run

PRODUCTS = 200  # about how many matrix products it takes to fill a GPU
RECORDING = threading.Lock()


class Batch:
    """Runs that take their steps together. `options` are keywords of `train`."""

    def __init__(self, problem, balancers, seeds, device, *, network, steps, **options):
        plan = Plan.make(problem, None, steps, None, False, scale=False, **options)
        self.problem, self.plan, self.device = problem, plan, torch.device(device)
        self.runs = [
            start_run(problem, plan, balancer, seed, network, torch.float32, "cpu")
            for balancer, seed in zip(balancers, seeds, strict=True)
        ]
        self.balancers = [run.state.balancer for run in self.runs]
        self.sizes = [parameter.numel() for parameter in self.runs[0].fit.network.parameters()]
        self.pieces = self.count_pieces() if self.device.type == "cuda" else 1
        self.adaptive = {}  # self-adaptive weights, for each group of runs that share a pass

        self.theta = torch.stack([run.state.theta for run in self.runs]).to(device)
        self.m, self.v = torch.zeros_like(self.theta), torch.zeros_like(self.theta)
        self.weights = torch.stack([run.weights for run in self.runs]).to(device)
        self.losses = torch.zeros_like(self.weights)
        self.gradients = self.theta.new_zeros(*self.weights.shape, self.theta.shape[1])
        (beta_1, beta_2), self.step = plan.betas, torch.zeros(1, dtype=torch.long, device=device)
        self.schedule = self.theta.new_tensor(
            [(plan.rate_at(t - 1) / (1 - beta_1**t), 1 - beta_2**t) for t in range(1, steps + 1)]
        )
        self.sets = [self.losses_on(index) for index in range(plan.sets)]

    def count_pieces(self):
        """Into how many equal pieces a run's points are cut, each with a product of its own."""
        drawn = zip(self.problem.terms, self.runs[0].draw(0), strict=True)
        common = math.gcd(*(len(c[self.problem.coordinates[0]]) // p.term.group for p, c in drawn))
        most = max(1, min(PRODUCTS // len(self.runs), self.plan.points["residual"] // 100))
        return max(count for count in range(1, most + 1) if common % count == 0)

    def losses_on(self, index):
        drawn = [
            [{name: np.split(c, self.pieces)[i] for name, c in term.items()} for term in terms]
            for terms in (run.draw(index) for run in self.runs)
            for i in range(self.pieces)
        ]
        network = copy.deepcopy(self.runs[0].fit.network).to(self.device)
        return Losses(self.problem, [network] * len(drawn), drawn)

    def evaluate(self, losses, weights=None, ascend=True):
        """Each run's losses and gradients: the means over its pieces."""

        def weigh(runs, loss, block, r):
            if runs.start not in self.adaptive:
                shared = self.adaptive[runs.start] = pl.SelfAdaptive(self.balancers[0].rate)
                shared.start = repeat(r.new_tensor([[b.start] for b in self.balancers]))[runs]
            return self.adaptive[runs.start].weigh(loss, block, r, ascend)

        def repeat(rows):
            return rows[:, None].expand(-1, self.pieces, -1).flatten(0, 1).contiguous()

        adaptive = weigh if isinstance(self.balancers[0], pl.SelfAdaptive) else None
        found = losses(repeat(self.theta), None if weights is None else repeat(weights), adaptive)
        return [each.unflatten(0, (-1, self.pieces)).mean(1) for each in found]

    def separate(self, losses):
        values, gradients = self.evaluate(losses)
        self.losses.copy_(values)
        self.gradients.copy_(gradients)

    def adam(self, gradient):
        rate, correction = self.schedule.index_select(0, self.step)[0]
        self.m.lerp_(gradient, 1 - self.plan.betas[0])
        self.v.lerp_(gradient * gradient, 1 - self.plan.betas[1])
        self.theta.sub_(rate * self.m / ((self.v / correction).sqrt() + 1e-8))
        self.step += 1

    def recorded(self, function):
        """On a GPU, a function that replays the kernels of `function`."""
        if self.device.type != "cuda":
            return function
        state = self.theta, self.m, self.v, self.step
        before = [tensor.clone() for tensor in state]
        function()  # The first call compiles kernels and allocates memory.
        for tensor, value in zip(state, before, strict=True):
            tensor.copy_(value)
        self.adaptive.clear()
        self.evaluate(self.sets[0], ascend=False)  # creates the point weights anew, if any
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            function()
        return graph.replay

    def balance(self, due, passes):
        """Update the weights of the runs that are `due`, from the mean of these passes."""
        losses, gradients, names = 0, 0, self.problem.losses
        wanted = any(self.balancers[i].needs_gradients for i in due)
        for separate in passes:
            separate()
            losses += self.losses.cpu().numpy() / len(passes)
            gradients += self.gradients.cpu().numpy() / len(passes) if wanted else 0
        for i in due:
            run, balancer = self.runs[i], self.balancers[i]
            if not np.isfinite(losses[i].sum() + (gradients[i].sum() if wanted else 0)):
                continue  # This run has diverged, and its error will be NaN.
            pooled = [pool_flat(g, self.sizes) for g in gradients[i]] if wanted else 0 * losses[i]
            balancer.observe(
                *(dict(zip(names, v, strict=True)) for v in (losses[i].tolist(), pooled))
            )
            if isinstance(balancer, pl.NTKWeighting):
                run.state = run.state._replace(theta=self.theta[i].cpu())
                balancer.observe_traces(run.kernel_traces(balancer.points))
        self.weights.copy_(torch.tensor(np.stack([b.all_weights for b in self.balancers])))

    def point_weights(self):
        """For each run, the self-adaptive weights by the name of the loss."""
        groups, found = list(self.adaptive.values()), [{} for _ in self.runs]
        for loss, blocks in groups[0].blocks.items() if groups else ():
            each = [torch.cat([g.blocks[loss][block][0] for g in groups]) for block in blocks]
            rows = torch.cat([block.view(len(self.runs), -1) for block in each], 1)
            for own, row in zip(found, rows.cpu().numpy(), strict=True):
                own[loss] = row
        return found

    def train(self, marks, balance_on_all_sets=False):
        """Take all the steps. Return the parameters and loss weights at each step in `marks`."""
        fixed = pl.FixedWeights, pl.SelfAdaptive
        changing = [(i, b.every) for i, b in enumerate(self.balancers) if not isinstance(b, fixed)]
        with RECORDING:
            separate = [self.recorded(lambda s=s: self.separate(s)) for s in self.sets]
            finish = self.recorded(
                lambda: self.adam((self.weights[..., None] * self.gradients).sum(1))
            )
            whole_step = [
                self.recorded(lambda s=s: self.adam(self.evaluate(s, self.weights)[1][:, 0]))
                for s in self.sets
            ]
        kept = {}
        for step in range(self.plan.last):
            index = step % len(self.sets)
            if due := [i for i, every in changing if step % every == 0]:
                others = separate[:index] + separate[index + 1 :] if balance_on_all_sets else []
                self.balance(due, [*others, separate[index]])
                finish()
            else:
                whole_step[index]()
            if step + 1 in marks:
                kept[step + 1] = self.theta.cpu().numpy().copy(), self.weights.cpu().numpy().copy()
            if step % 20 == 0:
                self.step.item()  # Wait, so that no batch fills the GPU's queue.
        return kept


@cache
def stream_of(thread):
    """A stream for each thread. Torch has only 32, so a new one for each batch could be shared."""
    return torch.cuda.Stream()


def train_batch(problem, balancers, seeds, device, marks, balance_on_all_sets=False, **options):
    """The result of `Batch.train`, and the point weights, on a CUDA stream of its own."""
    on_gpu = torch.device(device).type == "cuda"
    with (
        torch.cuda.stream(stream_of(threading.get_ident())) if on_gpu else nullcontext(),
        torch.autograd.set_multithreading_enabled(False),
    ):
        batch = Batch(problem, balancers, seeds, device, **options)
        return batch.train(marks, balance_on_all_sets), batch.point_weights()
