"""The time and memory of an adapter's step."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.dense_adapter import DenseAdapter
from benchmarks.timing import Row, side_by_side
from uniadapter_ros import make_adapter
from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.adapters.robust import MAX_PROTOTYPES
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.streams import Stream

_STEPS = 50
_LARGE = 1156 * 30  # prototypes
_SAMPLED_ROWS = 512


def synthetic(classes: int, count: int, dimension: int = 1024) -> Stream:
    """Like a CLIP space: a common direction, ten families of related classes, and unsure labels."""
    rng = np.random.default_rng(0)

    def directions(n: int) -> np.ndarray:
        return unit(rng.standard_normal((n, dimension), np.float32))

    centres, labels = (
        unit(directions(10)[np.arange(classes) % 10] + directions(classes)),
        rng.permutation(count) % classes,
    )
    mix = centres[labels] + rng.random((count, 1), np.float32) * centres[rng.integers(classes, size=count)]
    return Stream(
        unit(directions(1) + unit(mix) * 0.8 + 0.6 * directions(count)),
        labels,
        unit(directions(1) + 0.15 * centres),
    )


def _steps(name: str, stream: Stream) -> Iterator[Row]:
    warm, timed = stream.embeddings[: -6 * _STEPS], stream.embeddings[-6 * _STEPS :]
    paper, robust = (make_adapter(method, stream.class_embeddings) for method in ("uni-adapter", "robust"))
    dense = DenseAdapter(stream.class_embeddings, dtype=np.float32)
    for embedding in warm:
        paper.step(embedding), robust.step(embedding), dense.learn(embedding)
    first, second, third = iter(timed), iter(timed), iter(timed)
    ours, default, baseline = side_by_side(
        lambda: [paper.step(next(first)) for _ in range(_STEPS)],
        lambda: [robust.step(next(second)) for _ in range(_STEPS)],
        lambda: dense.step(next(third)),
    )
    yield Row(
        f"uni-adapter step, {name}, {paper.fill[0]} prototypes",
        ours / _STEPS,
        baseline,
        "dense graph, rebuilt and inverted",
    )
    yield Row(f"robust step, {name}", default / _STEPS, ours / _STEPS, "uni-adapter step")


def _full(method: str, stream: Stream) -> AdapterState:
    held = _LARGE if method == "uni-adapter" else MAX_PROTOTYPES
    return AdapterState(
        stream.labels[:held], {"vectors": stream.embeddings[:held], "counts": np.ones(held, int)}
    )


def _restoring(stream: Stream) -> Iterator[Row]:
    """Up to the first scores, so that nothing can be put off."""
    bare = _full("uni-adapter", stream)
    vectors = bare.rows["vectors"]
    adapter = make_adapter("uni-adapter", stream.class_embeddings)

    def restore(state: AdapterState) -> None:
        adapter.restore(state)
        adapter.score(stream.embeddings[-1])

    restore(bare)
    *ours, part = side_by_side(
        partial(restore, adapter.state()),
        partial(restore, bare),
        lambda: vectors @ vectors[:_SAMPLED_ROWS].T,
        rounds=2,
    )
    for how, seconds in zip(("as saved", "with no memo"), ours, strict=True):
        yield Row(
            f"uni-adapter restored {how}, 1,156 classes",
            seconds,
            part * len(vectors) / _SAMPLED_ROWS,
            f"all pairs' products alone, scaled up from {_SAMPLED_ROWS} rows",
        )


def _large(method: str, stream: Stream) -> Row:
    vectors, rest = stream.embeddings[:_LARGE], iter(stream.embeddings[_LARGE:])
    state = _full(method, stream)
    tracemalloc.start()
    adapter = make_adapter(method, stream.class_embeddings)
    adapter.restore(state)
    adapter.step(next(rest))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Not in turns: BLAS's threads spin on for a while, and would take a core from the adapter.
    (baseline,) = side_by_side(lambda: vectors @ vectors[0], rounds=40)
    time.sleep(0.5)
    (ours,) = side_by_side(lambda: adapter.step(next(rest)), rounds=40)
    return Row(
        f"{method} step, 1,156 classes, peak {peak / 1e6:.0f} MB",
        ours,
        baseline,
        "one product with 34,680 prototypes",
    )


def rows(shared: Path | None) -> Iterator[Row]:
    yield from _steps("40 classes x 1,024", synthetic(40, 3000))
    for name in ("pointnet_occlusion", "siglip_clean") if shared else ():
        source = Stream.load(Path(shared or "", f"embeddings/{name}.npz"))
        order = stream_order("shuffled", source.labels, 0)
        yield from _steps(
            name, Stream(source.embeddings[order], source.labels[order], source.class_embeddings)
        )
    large = synthetic(1156, _LARGE + 50)
    yield from (_large(method, large) for method in ("uni-adapter", "robust"))
    yield from _restoring(large)
