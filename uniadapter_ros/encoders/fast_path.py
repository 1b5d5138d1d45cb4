"""Encoders that choose, at start-up, the fastest path that agrees with plain float32."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.spatial.distance import pdist
from torch import Tensor

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.devices import dtype_name, dtypes_to_try, is_out_of_memory
from uniadapter_ros.encoders.graphs import FixedBatches
from uniadapter_ros.encoders.int8 import check_kernels
from uniadapter_ros.encoders.layers import Network, own_buffers
from uniadapter_ros.errors import ModelError

MIN_COSINE = 0.999  # to float32, on every probe
MIN_INT8_COSINE = 0.995
# Of the distance between different probes. A model whose embeddings all lie close passes any cosine.
_MOST_ERROR = 0.25

_log = logging.getLogger(__name__)


def check_agreement(found: np.ndarray, expected: np.ndarray, least_cosine: float) -> None:
    """Raise unless the probes' [n, d] unit embeddings are near enough to those of float32."""
    cosine = float((found * expected).sum(1).min())
    if not cosine >= least_cosine:
        raise ModelError(f"its cosine to float32 is {cosine:.4f}, under {least_cosine}")
    error = np.linalg.norm(found - expected, axis=1).max()
    if len(expected) > 1 and error > _MOST_ERROR * pdist(expected).mean():
        raise ModelError("its errors are too large beside the differences between objects")


class FastEncoder(Encoder):
    """An encoder with several paths. `fast` says whether any passed; if none did, the plain one runs."""

    fast = False
    _network: Network
    _graphs: FixedBatches | None = None

    @property
    @abstractmethod
    def thinned(self) -> bool:
        """Whether it drops or merges tokens."""

    @property
    def description(self) -> str:
        parts = [super().description]
        if not self.fast:
            parts.append("plain path")
        if self.thinned:
            parts.append("thinned")
        return ", ".join(parts)

    def _choose(self, precision: str, plain: Network, probed: Callable[[], np.ndarray]) -> np.ndarray:
        """Settle on a path. `probed` embeds the probes by the present one. Returns their plain embeddings."""
        try:
            self._network = plain.to(self.device)
        except RuntimeError as error:
            self._shrink(1, error)
        expected = probed()
        for dtype in dtypes_to_try(precision, self.device):
            try:
                self._try(dtype, probed, expected)
            except (RuntimeError, ModelError) as error:
                _log.warning("%s does not run in %s: %s", self.model.name, dtype_name(dtype), error)
                self._network = plain
                self._graphs = None
                self.dtype = torch.float32
            else:
                self.fast = True
                return expected
        _log.warning("no fast path of %s passed, so the plain one is used", self.model.name)
        return expected

    def _try(self, dtype: torch.dtype, probed: Callable[[], np.ndarray], expected: np.ndarray) -> None:
        if dtype == torch.int8:
            check_kernels()
        self._network = self._network.accelerated(dtype)
        self.dtype = dtype
        if dtype == torch.int8:
            own_buffers(self._network)
        least = MIN_INT8_COSINE if dtype == torch.int8 else MIN_COSINE
        check_agreement(probed(), expected, least)
        if self.device.type == "cuda":
            self._graphs = self._captured(self._example())

    def _captured(self, example: Sequence[Tensor]) -> FixedBatches | None:
        """Graphs of the largest batch that fits. With none, the fast path still beats the plain one."""
        while True:
            try:
                with torch.inference_mode():
                    graphs = FixedBatches(self._network, example, self.batch_size, self.device)
                    _check_replays(graphs, self._network, example, self.device)
                    return graphs
            except (RuntimeError, TypeError, ModelError) as error:  # an old torch lacks an argument
                if self.batch_size == 1 or not is_out_of_memory(error):
                    _log.warning("%s runs without CUDA graphs: %s", self.model.name, error)
                    return None
                self._shrink(self.batch_size, error)

    @abstractmethod
    def _example(self) -> Sequence[Tensor]:
        """The network's inputs for two different probes, on the CPU."""


def _check_replays(
    graphs: FixedBatches, network: torch.nn.Module, example: Sequence[Tensor], device: torch.device
) -> None:
    """Raise unless every graph gives what a call does, for another input than it was recorded with."""
    other = [x[1:] for x in example]
    expected = network(*(x.to(device) for x in other)).cpu().flatten(1)
    for size in graphs.sizes:
        found = graphs(*(x.expand(size, *x.shape[1:]) for x in other)).flatten(1)
        if not torch.cosine_similarity(found.float(), expected.float()).min() >= MIN_COSINE:
            raise ModelError(f"the graph for {size} objects gives another result")
