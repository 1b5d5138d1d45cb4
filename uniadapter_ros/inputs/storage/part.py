"""One file of a bag, whatever its storage, and the merging of files into recorded order."""

import heapq
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAX_RECORD = 2**30  # bytes of a chunk or a message, also when decompressed
_STRIDE = 2**20  # bytes that are searched at once for a file's end


class Stored(NamedTuple):
    """A message that is still serialized. `time` is when it was recorded, in nanoseconds."""

    time: int
    topic: str
    encoding: str
    data: bytes


class Run(NamedTuple):
    """Messages in recorded order, none of them before `start`, that are read only when they are due."""

    start: int
    read: Callable[[], Iterable[Stored]]


class Part:
    """A file of a bag. Opening it lists its topics. `report` is told of damage; what is whole is given."""

    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        self.path = path
        self.report = report
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()

    def runs(self, topics: Collection[str]) -> Iterable[Run]:
        raise NotImplementedError


def written_size(file: BinaryIO) -> int:
    """A file's size without the zeros that a loss of power can leave. They may begin inside a message."""
    end = os.fstat(file.fileno()).st_size
    while end:
        start = max(end - _STRIDE, 0)
        if written := os.pread(file.fileno(), end - start, start).rstrip(b"\0"):
            return start + len(written)
        end = start
    return 0


def in_recorded_order(runs: Iterable[Run]) -> Iterator[Stored]:
    """All the runs' messages. Only runs that overlap in time are open at once. Ties keep the runs' order."""
    waiting = sorted(enumerate(runs), key=lambda pair: (pair[1].start, pair[0]), reverse=True)
    heads: list[tuple[int, int, Stored, Iterator[Stored]]] = []

    def advance(rank: int, messages: Iterator[Stored]) -> None:
        if message := next(messages, None):
            heapq.heappush(heads, (message.time, rank, message, messages))

    while waiting or heads:
        if waiting and (not heads or waiting[-1][1].start <= heads[0][0]):
            rank, run = waiting.pop()
            advance(rank, iter(run.read()))
        else:
            _, rank, message, messages = heapq.heappop(heads)
            yield message
            advance(rank, messages)
