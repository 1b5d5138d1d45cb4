"""The three targets of `robust`, and what it gains from a teacher.

    python -m benchmarks.adaptation_targets --real FILE... --shapes FILE... [--gate FILE]

Files are FAMILY_SHIFT.npz, as benchmarks.adaptation_sets writes them. The shifts `tilted` and `junk` only
fill a cache before a restart. For a figure that means something, the gate must not be fitted on them.
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from uniadapter_ros import make_adapter
from uniadapter_ros.adapters import robust
from uniadapter_ros.adapters.base import Adapter
from uniadapter_ros.adapters.gate import GATE, Gate
from uniadapter_ros.evaluation.orders import DRAWN_ORDERS, stream_order
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.training.streams import OUTSIDE, Stream, simulated_teacher

METHODS = ("robust", "uni-adapter")
FIVE_ORDERS = DRAWN_ORDERS[:5]
NEWCOMER_TARGET = -2.0  # points, at least
REAL_TARGET = 1.5  # times the paper's mean gain, at least
ORDERS_TARGET = 5.8  # points on average, at least
WORST_CELL_TARGET = -1.0
TEACHER_ACCURACY = 0.75
_OTHER_SENSORS = ("tilted", "junk")
_TRIALS = 12
_HISTORY = 600  # objects, at most
_NEWCOMERS = 150  # in a trial


def labels_of(adapter: Any, embeddings: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([adapter.step(embedding).argmax() for embedding in embeddings])


def _over_none(labels: np.ndarray, stream: Stream) -> np.ndarray:
    return 100.0 * (labels == stream.labels) - 100.0 * (stream.logits.argmax(1) == stream.labels)


def gains(method: str, stream: Stream) -> np.ndarray:
    """+100, 0 or -100 for each step, against no adaptation."""
    return _over_none(labels_of(make_adapter(method, stream.class_embeddings), stream.embeddings), stream)


def ordered(source: Stream, order: str, seed: int) -> Stream:
    return source[stream_order(order, source.labels, seed)]


def restarted(history: Stream, opinions: np.ndarray | None = None) -> Adapter:
    """`robust`, restored from a cache that `history` filled. A zero opinion is none."""
    first = make_adapter("robust", history.class_embeddings)
    for n, embedding in enumerate(history.embeddings):
        first.step(embedding)
        if opinions is not None and opinions[n].any():
            first.teach(embedding, opinions[n])
    second = make_adapter("robust", history.class_embeddings)
    second.restore(first.state())
    return second


def gain_on(adapter: Adapter, objects: Stream) -> float:
    """In points, when each object meets the adapter as it is now."""
    labels = np.array([adapter.score(embedding).argmax() for embedding in objects.embeddings])
    return float(_over_none(labels, objects).mean())


def _some(source: Stream, among: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.arange(len(source))[among])[:count]


def newcomer_gain(source: Stream, sizes: Sequence[int], trials: int, taught: bool = False) -> float:
    """After a history of each of these numbers of classes in turn, on objects of the others."""
    rng = np.random.default_rng(0)
    results = []
    for trial in range(trials):
        room = rng.permutation(np.unique(source.labels))[: sizes[trial % len(sizes)]]
        resident = np.isin(source.labels, room)
        rows = _some(source, resident, _HISTORY, rng)
        opinions = simulated_teacher(source, TEACHER_ACCURACY, rng)[rows] if taught else None
        newcomers = source[_some(source, ~resident, _NEWCOMERS, rng)]
        results.append(gain_on(restarted(source[rows], opinions), newcomers))
    return float(np.mean(results))


def restart_gain(source: Stream, other: Stream, trials: int) -> float:
    """After a restart from a cache that `other` filled, on physical objects that it did not show."""
    rng = np.random.default_rng(0)
    results = []
    for _ in range(trials):
        earlier = rng.permutation(np.unique(other.instances))[::2]
        history = other[_some(other, np.isin(other.instances, earlier), _HISTORY, rng)]
        unseen = ~np.isin(source.instances, history.instances[history.labels != OUTSIDE])
        results.append(gain_on(restarted(history), source[_some(source, unseen, _NEWCOMERS, rng)]))
    return float(np.mean(results))


def random_vectors(like: Stream) -> Stream:
    vectors = unit(np.random.default_rng(0).standard_normal((600, like.embeddings.shape[1]), np.float32))
    return Stream(vectors, np.full(len(vectors), OUTSIDE), like.class_embeddings)


def teaching_gains(source: Stream, trials: int) -> tuple[float, float]:
    """On other views of the taught objects, and on other objects. Half the views of half are taught."""
    rng = np.random.default_rng(0)
    views = []
    others = []
    for _ in range(trials):
        met = np.isin(source.instances, rng.permutation(np.unique(source.instances))[::2])
        rows = _some(source, met, min(met.sum() // 2, _HISTORY), rng)
        adapter = restarted(source[rows], simulated_teacher(source, TEACHER_ACCURACY, rng)[rows])
        seen = np.isin(source.instances, source.instances[rows])
        others.append(gain_on(adapter, source[_some(source, ~seen, _NEWCOMERS, rng)]))
        seen[rows] = False
        if seen.any():
            views.append(gain_on(adapter, source[_some(source, seen, _NEWCOMERS, rng)]))
    return float(np.mean(views)) if views else np.nan, float(np.mean(others))


def cell(method: str, source: Stream, order: str) -> float:
    """The mean gain over the seeds. Orders that show few classes vary most."""
    seeds = {"recorded": 1, "shuffled": 3, "sorted": 3, "dwell": 3}.get(order, 10)
    return float(np.mean([gains(method, ordered(source, order, seed)).mean() for seed in range(seeds)]))


def _points(values: Iterable[float]) -> list[str]:
    return ["" if np.isnan(value) else f"{value:+.1f}" for value in values]


def _verdict(text: str, met: bool) -> None:
    print(f"{text}: {'met' if met else 'MISSED'}\n", flush=True)


def _scored(sources: Mapping[str, Stream]) -> Iterator[tuple[str, Stream]]:
    for name, source in sources.items():
        if not name.endswith(_OTHER_SENSORS):
            yield name, source[source.labels != OUTSIDE]


def newcomers(sources: Mapping[str, Stream]) -> None:
    columns = ["1 to 3 classes", "the same, taught", "another room", *_OTHER_SENSORS, "random vectors"]
    table = {}
    for name, source in _scored(sources):
        others = [sources.get(f"{name.partition('_')[0]}_{shift}") for shift in _OTHER_SENSORS]
        room = min(len(np.unique(source.labels)) // 2, 10)
        table[name] = [
            newcomer_gain(source, (1, 2, 3), 2 * _TRIALS),
            newcomer_gain(source, (1, 2, 3), 2 * _TRIALS, taught=True),
            newcomer_gain(source, (room,), _TRIALS),
            *(restart_gain(source, other, _TRIALS) if other else np.nan for other in others),
            restart_gain(source, random_vectors(source), _TRIALS // 2),
        ]
    means = np.ma.masked_invalid(list(table.values())).mean(0).filled(np.nan)
    print_table([["history", *columns], *([n, *_points(row)] for n, row in {**table, "mean": means}.items())])
    worst = np.nanmin(means)
    _verdict(f"1. Newcomers, worst mean {worst:+.1f} against {NEWCOMER_TARGET:+}", worst >= NEWCOMER_TARGET)


def real_streams(sources: Mapping[str, Stream]) -> None:
    table = {
        f"{name}, {order}": [cell(method, source, order) for method in METHODS]
        for name, source in _scored(sources)
        for order in ("shuffled", "recorded")
    }
    means = np.mean(list(table.values()), 0)
    print_table([["stream", *METHODS], *([n, *_points(row)] for n, row in {**table, "mean": means}.items())])
    worst = min(row[0] for row in table.values())
    text = f"2. Real streams, {means[0]:+.1f} against {REAL_TARGET} x {means[1]:+.1f}, worst {worst:+.1f}"
    _verdict(text, means[0] >= REAL_TARGET * means[1] and worst >= 0)


def orders(sources: Mapping[str, Stream]) -> None:
    table = {n: [cell("robust", source, order) for order in DRAWN_ORDERS] for n, source in _scored(sources)}
    cells = np.array(list(table.values()))
    rows = {**table, "mean": cells.mean(0)}
    print_table([["file", *DRAWN_ORDERS], *([name, *_points(row)] for name, row in rows.items())])
    five = cells[:, : len(FIVE_ORDERS)]
    text = f"3. Five orders, {five.mean():+.1f} against {ORDERS_TARGET:+}, worst cell {five.min():+.1f}"
    _verdict(text, five.mean() >= ORDERS_TARGET and five.min() >= WORST_CELL_TARGET)


def teaching(sources: Mapping[str, Stream]) -> None:
    rows = [[name, *_points(teaching_gains(source, _TRIALS))] for name, source in _scored(sources)]
    print_table([["taught", "other views", "other objects"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, nargs="+", default=[])
    parser.add_argument("--shapes", type=Path, nargs="+", default=[])
    parser.add_argument("--gate", type=Path, default=GATE)
    args = parser.parse_args()
    real = {path.stem: Stream.load(path) for path in args.real}
    shapes = {path.stem: Stream.load(path) for path in args.shapes}
    gate = Gate.read(args.gate)
    with patch.object(robust, "shipped_gate", lambda: gate):
        for report, sources in (
            (newcomers, real | shapes),
            (real_streams, real),
            (orders, shapes),
            (teaching, real),
        ):
            if sources:
                report(sources)


if __name__ == "__main__":
    main()
