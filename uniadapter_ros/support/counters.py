"""Counts and recent timings of the pipeline's stages."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_RECENT = 200  # timings kept of each stage


class Counters:
    """Counts of events, and the latest timings of each stage. Its size is bounded, however long it runs."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.seconds: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage].append(time.perf_counter() - start)

    def latencies(self) -> dict[str, tuple[float, float]]:
        """Each stage's recent median and 99th percentile, in milliseconds."""
        recent = {stage: list(values) for stage, values in list(self.seconds.items())}
        return {
            stage: tuple(1e3 * np.percentile(values, [50, 99])) for stage, values in recent.items() if values
        }
