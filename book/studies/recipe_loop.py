"""An Adam loop that replays one captured step on a GPU, so that several loops can overlap."""

import gc
from contextlib import contextmanager, nullcontext

import torch

WARM_UP = 3  # steps that run before the capture, and count as steps of the run


@contextmanager
def precision(level):
    """Set the precision of float32 products: "high" allows a GPU's tensor cores, "highest" not."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(level)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def draw_batches(steps, total, size, seed, device):
    """For each step, ``size`` different rows out of ``total``."""
    generator = torch.Generator(device).manual_seed(seed)
    return torch.rand(steps, total, generator=generator, device=device).topk(size).indices


class Loop:
    """Adam on ``loss(batches[step])``. ``rates`` maps a step to the learning rate from then on.

    A step draws no random number and reads nothing back from the device. It can therefore be
    captured as a CUDA graph, which is replayed on the loop's own stream.
    """

    def __init__(self, loss, groups, batches, rates, beta_1, graph):
        self.loss, self.batches, self.rates, self.steps = loss, batches, rates, 0
        self.counter = torch.zeros(1, dtype=torch.long, device=batches.device)
        self.rate = torch.tensor(rates[0], device=batches.device)
        self.adam = torch.optim.Adam(
            groups, self.rate, betas=(beta_1, 0.999), fused=True, capturable=graph
        )
        self.graph = self.stream = None
        if graph:
            self.capture()

    def capture(self):
        gc.collect()  # an old graph must not be destroyed during the capture
        torch.cuda.synchronize()
        self.stream = torch.cuda.Stream()
        for _ in range(WARM_UP):
            self.step()
        self.adam.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.update()
        self.graph = graph

    def update(self):
        self.adam.zero_grad()
        with precision("high" if self.batches.is_cuda else "highest"):
            self.loss(self.batches.index_select(0, self.counter)[0]).backward()
        self.adam.step()
        self.counter += 1

    def step(self):
        with nullcontext() if self.stream is None else torch.cuda.stream(self.stream):
            if self.steps in self.rates:
                self.rate.fill_(self.rates[self.steps])
            if self.graph is None:
                self.update()
            else:
                self.graph.replay()
        self.steps += 1


def advance(loops, steps):
    """Run the loops side by side until each has taken ``steps`` steps, and wait for the device."""
    wait = torch.cuda.synchronize if loops[0].batches.is_cuda else lambda: None
    wait()
    for _ in range(loops[0].steps, steps):
        for loop in loops:
            loop.step()
    wait()
