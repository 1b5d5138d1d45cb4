"""The slow channels' work, done on a thread beside the frames."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import groupby

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.tracking.schedule import Job

_NICENESS = 10  # so that frames get the processor first
_POLL = 0.003  # seconds between looks for a newer frame


class Backlog:
    """Jobs run in the order given, and come back in that order, whenever they are collected."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "slow-encoder", _yield_to_frames)
        self._batches: list[tuple[Sequence[Job], Future[list[Embedding]]]] = []

    def __len__(self) -> int:
        return sum(len(jobs) for jobs, _ in list(self._batches))

    def withdraw(self) -> None:
        """Take back the jobs that have not begun. The next frame may have better ones."""
        # Last first, or the thread could take up a job just after an earlier one was cancelled.
        begun = [batch for batch in reversed(self._batches) if not batch[1].cancel()]
        self._batches = begun[::-1]

    def add(self, jobs: Sequence[Job], recognizer: Recognizer) -> None:
        """Queue these, except where a track's view is under way already."""
        under_way = {(job.spell, job.channel.encoder) for batch, _ in self._batches for job in batch}
        wanted = [job for job in jobs if (job.spell, job.channel.encoder) not in under_way]
        for channel, group in groupby(wanted, lambda job: job.channel):
            own = list(group)
            # A CPU gains nothing from a batch, and its first answer would come late.
            size = 1 if channel.encoder.device.type == "cpu" else channel.encoder.batch_size
            for start in range(0, len(own), size):
                batch = own[start : start + size]
                future = self._thread.submit(recognizer.embed, channel, [job.observation for job in batch])
                self._batches.append((batch, future))

    def wait(self, interrupted: Callable[[], bool]) -> None:
        """Until all jobs are done, or `interrupted` says that it is time to answer."""
        last = [future for _, future in self._batches[-1:]]
        while not all(future.done() for future in last) and not interrupted():
            wait(last, _POLL)

    def collect(self) -> Iterator[tuple[Job, Embedding | BaseException]]:
        """Each finished job, with its embedding or what went wrong."""
        while self._batches and self._batches[0][1].done():
            jobs, future = self._batches.pop(0)
            error = future.exception()
            for number, job in enumerate(jobs):
                job.mark_done()
                yield job, error or future.result()[number]

    def close(self, patience: float | None = None) -> bool:
        """Drop all jobs. Returns whether the one under way ended within `patience` seconds."""
        self.withdraw()
        running = wait([future for _, future in self._batches], patience).not_done
        self._batches = []
        return not running


def _yield_to_frames() -> None:
    if sys.platform == "linux":  # where a thread has a priority of its own, which its helpers inherit
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + _NICENESS)
