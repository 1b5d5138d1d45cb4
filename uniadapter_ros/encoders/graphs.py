"""CUDA graphs: a whole forward pass replayed with one launch, on a few fixed batch sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

_WARM_UP_PASSES = 3


class FixedBatches:
    """Runs `network` from fixed buffers. On the CPU the same buffers feed an ordinary call."""

    def __init__(
        self, network: Callable[..., Tensor], examples: Sequence[Tensor], largest: int, device: torch.device
    ) -> None:
        """`examples` are a valid batch for each of the network's inputs. Its first row fills the buffers."""
        self._inputs = [
            x[:1].expand(largest, *x.shape[1:]).to(device, copy=True).contiguous() for x in examples
        ]
        self._staging = [torch.empty(x.shape, pin_memory=device.type == "cuda") for x in self._inputs]
        bind = Recorder(device).capture if device.type == "cuda" else partial
        # Largest first, so that the smaller graphs fit in its memory.
        sizes = sorted({largest, *(n for n in (1, 2, 4, 8) if n < largest)}, reverse=True)
        self._runs = {size: bind(network, *(x[:size] for x in self._inputs)) for size in sizes}

    @property
    def sizes(self) -> list[int]:
        return sorted(self._runs)

    def __call__(self, *batch: Tensor) -> Tensor:
        """The output, on the CPU. Unused rows of the buffers keep earlier, valid inputs."""
        count = len(batch[0])
        for source, staging, target in zip(batch, self._staging, self._inputs, strict=True):
            target[:count].copy_(staging[:count].copy_(source), non_blocking=True)
        return self._runs[min(size for size in self._runs if size >= count)]()[:count].cpu()


class Recorder:
    """Captures graphs that share their memory. torch reuses a pool's blocks only on their own stream."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    def capture(self, network: Callable[..., Tensor], *inputs: Tensor) -> Callable[[], Tensor]:
        """A function that runs the network on whatever is then in `inputs`."""
        with torch.cuda.device(self._device):
            # Libraries set themselves up on first use, which must not be recorded.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                for _ in range(_WARM_UP_PASSES):
                    network(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            graph = torch.cuda.CUDAGraph()
            # Another thread may be answering frames on this GPU, and must not be refused meanwhile.
            with torch.cuda.graph(
                graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"
            ):
                output = network(*inputs)

        def replay() -> Tensor:
            with torch.cuda.device(self._device):
                graph.replay()
            return output

        return replay
