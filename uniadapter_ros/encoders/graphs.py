"""CUDA graphs: a whole forward pass replayed with one launch, on a few fixed batch sizes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


class FixedBatches:
    """Runs `network` from fixed buffers. On the CPU the same buffers feed an ordinary call."""

    def __init__(
        self, network: Callable[..., Tensor], examples: Sequence[Tensor], largest: int, device: torch.device
    ) -> None:
        """`examples` are one valid [1, ...] tensor for each of the network's inputs."""
        self._device = device
        self._inputs = [x.expand(largest, -1, -1).to(device, copy=True).contiguous() for x in examples]
        self._staging = [torch.empty(x.shape, pin_memory=device.type == "cuda") for x in self._inputs]
        self._pool: Any = None
        # Largest first, so that the smaller graphs fit in its memory.
        sizes = sorted({largest, *(n for n in (1, 2, 4, 8) if n < largest)}, reverse=True)
        self._runs = {size: self._capture(network, [x[:size] for x in self._inputs]) for size in sizes}

    @property
    def sizes(self) -> list[int]:
        return sorted(self._runs)

    def __call__(self, *batch: Tensor) -> Tensor:
        """The output, on the CPU. Unused rows of the buffers keep earlier, valid inputs."""
        count = len(batch[0])
        for source, staging, target in zip(batch, self._staging, self._inputs, strict=True):
            target[:count].copy_(staging[:count].copy_(source), non_blocking=True)
        return self._runs[min(size for size in self._runs if size >= count)]()[:count].cpu()

    def _capture(self, network: Callable[..., Tensor], inputs: list[Tensor]) -> Callable[[], Tensor]:
        if self._device.type != "cuda":
            return lambda: network(*inputs)
        with torch.cuda.device(self._device):
            # Libraries set themselves up on first use, which must not be recorded.
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    network(*inputs)
            torch.cuda.current_stream().wait_stream(stream)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=self._pool, stream=stream):
                output = network(*inputs)
            self._pool = graph.pool()

        def replay() -> Tensor:
            with torch.cuda.device(self._device):
                graph.replay()
            return output

        return replay
