"""The first start, with nothing compiled, beside the next: python -m benchmarks.starts"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.commands import BUILTIN, command_time, python_time
from benchmarks.pipeline import Probe, as_message, crowd, running_node
from benchmarks.timing import Row, show

_ROUNDS = 3
_OBJECTS = 5  # enough for every loop of the adapter to be needed
_PROGRAM = """
import sys
import numpy as np
from uniadapter_ros import Classifier
Classifier("builtin").classify(np.load(path) for path in sys.argv[1:])
"""


def _node_time() -> float:
    message = as_message(crowd(_OBJECTS))
    began = time.perf_counter()
    with running_node("encoder:=builtin") as (node, _):
        Probe(node).round_trip(message)
        return time.perf_counter() - began


def _first_and_next(what: str, start: Callable[[], float]) -> Row:
    firsts, nexts = [], []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as kept, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=kept):
            firsts.append(start())
            nexts.append(start())
    return Row(f"first start, {what}", statistics.median(firsts), statistics.median(nexts), "the next start")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{n}.npy") for n in range(_OBJECTS)]
        for file, xyz in zip(files, np.split(crowd(_OBJECTS).xyz, _OBJECTS), strict=True):
            np.save(file, xyz)
        yield _first_and_next("Python", partial(python_time, "-c", _PROGRAM, *files))
        yield _first_and_next("classify", partial(command_time, "classify", *files, BUILTIN))
    yield _first_and_next("the node to its first label", _node_time)


if __name__ == "__main__":
    show(rows())
