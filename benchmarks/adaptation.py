"""The figures of docs/adaptation.md: python -m benchmarks.adaptation EMBEDDINGS [PART...]"""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.dense_adapter import DenseAdapter
from uniadapter_ros import make_adapter
from uniadapter_ros.adapters import uni_adapter
from uniadapter_ros.adapters.evidence import EVIDENCE
from uniadapter_ros.adapters.robust import gate_weights
from uniadapter_ros.cli.printing import print_table
from uniadapter_ros.evaluation.orders import ORDERS, stream_order
from uniadapter_ros.training import gate
from uniadapter_ros.training.streams import Stream, with_view_noise

GATE_SOURCES = Path("out/gate")  # as written by uniadapter_ros.training.gate_sources
METHODS = ("robust", "uni-adapter", "tda", "t3a")
ABLATIONS = {
    "bias and spread": EVIDENCE[:2],
    "repeats and neighbours": EVIDENCE[2:8],
    "the recent prior": EVIDENCE[10:11],
    "all priors": EVIDENCE[8:11],
    "prototype similarity": EVIDENCE[11:],
}


def labels_of(adapter: Any, embeddings: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([adapter.step(embedding).argmax() for embedding in embeddings])


def gains(method: str, stream: Stream) -> np.ndarray:
    """+100, 0 or -100 for each step, against no adaptation."""
    plain = (stream.embeddings @ stream.class_embeddings.T).argmax(1) == stream.labels
    return (
        100.0 * (labels_of(make_adapter(method, stream.class_embeddings), stream.embeddings) == stream.labels)
        - 100 * plain
    )


def ordered(source: Stream, order: str, seed: int, noise: float = 0) -> Stream:
    rows = stream_order(order, source.labels, seed)
    embeddings = with_view_noise(
        source.embeddings[rows], source.embeddings, noise, np.random.default_rng(seed)
    )
    return Stream(embeddings, source.labels[rows], source.class_embeddings)


def _cells(files: list[Path]) -> list[list[Stream]]:
    """The runs of each of the 30 cells, order by order."""
    sources = [Stream.load(file) for file in files]
    return [
        [ordered(s, order, seed) for seed in range(10 if order in ("six", "two") else 3)]
        for order in ORDERS[:5]
        for s in sources
    ]


def _line(title: str, cells: Iterable[float]) -> list[str]:
    table = np.reshape(list(cells), (5, -1))
    return [title, *(f"{x:+.1f}" for x in (*table.mean(1), table.mean(), table.min()))]


def cells(files: list[Path]) -> None:
    runs = _cells(files)
    lines = [
        _line(method, (np.mean([gains(method, run).mean() for run in cell]) for cell in runs))
        for method in METHODS
    ]
    print_table([["method", *ORDERS[:5], "mean", "worst cell"], *lines])
    noisy = [
        gains("robust", ordered(Stream.load(file), "dwell", seed, 0.2)).mean()
        for file in files
        for seed in range(3)
    ]
    worst = np.reshape(noisy, (-1, 3)).mean(1).min()
    print(f"robust, dwell with noisy repeats: mean {np.mean(noisy):+.1f}, worst cell {worst:+.1f}")


def ablation(files: list[Path]) -> None:
    """The gate is fitted again without each kind of evidence, and without each encoder."""
    everything = [*files, *GATE_SOURCES.glob("*.npz")]
    encoders = sorted({file.name.partition("_")[0] for file in everything})
    runs, training = _cells(files), gate.training_samples(everything, gate.STREAMS)
    tests = gate.record([run for cell in runs for run in cell], 10**6, np.random.default_rng(0))
    cell_of = np.repeat(np.arange(len(runs)), [len(cell) for cell in runs])

    def table(fitted: dict[str, np.ndarray]) -> np.ndarray:
        logits, labels = tests.logits.numpy(), tests.labels.numpy()
        scores = logits + np.einsum(
            "ne,nek->nk", gate_weights(fitted, tests.statistics.numpy())[:, :-1], tests.evidence
        )
        change = 100.0 * (scores.argmax(1) == labels) - 100 * (logits.argmax(1) == labels)
        return np.bincount(
            cell_of, np.bincount(tests.streams, change) / np.bincount(tests.streams)
        ) / np.bincount(cell_of)

    lines = [
        _line(f"without {title}", table(gate.fit(training, without=kinds)))
        for title, kinds in ABLATIONS.items()
    ]
    unseen = np.zeros(len(runs))
    owners = np.tile([encoders.index(file.name.partition("_")[0]) for file in files], 5)
    for owner in np.unique(owners):
        others = gate.Samples(*(column[training.streams % len(encoders) != owner] for column in training))
        unseen[owners == owner] = table(gate.fit(others))[owners == owner]
    print_table(
        [
            ["gate", *ORDERS[:5], "mean", "worst cell"],
            *lines,
            _line("fitted without the cell's encoder", unseen),
        ]
    )


def long_run(files: list[Path]) -> None:
    """100,000 noisy steps of one encoder, with no reset."""
    sources, rng = (
        {f.stem.partition("_")[2]: Stream.load(f) for f in files if "pointnet" in f.name},
        np.random.default_rng(0),
    )
    every, two = np.arange(2468), np.flatnonzero(np.isin(sources["clean"].labels, [8, 33]))
    phases = [
        ("clean", "all classes", every, 10_000),
        ("clean", "one object", every[700:701], 30_000),
        ("clean", "all classes", every, 10_000),
        ("rotation", "all classes", every, 10_000),
        ("occlusion", "two classes", two, 20_000),
        ("occlusion", "all classes", every, 10_000),
        ("clean", "all classes", every, 10_000),
    ]
    drawn = [(sources[shift], rng.choice(rows, steps)) for shift, _, rows, steps in phases]
    embeddings = np.concatenate(
        [with_view_noise(s.embeddings[rows], s.embeddings, 0.1, rng) for s, rows in drawn]
    )
    stream = Stream(
        embeddings, np.concatenate([s.labels[rows] for s, rows in drawn]), sources["clean"].class_embeddings
    )
    results = [
        np.split(gains(method, stream), np.cumsum([phase[3] for phase in phases])[:-1])
        for method in METHODS[:2]
    ]
    lines = [
        [
            f"{shift}, {what}",
            steps,
            *(f"{x:+.1f}" for own in results for x in (own[n][:1000].mean(), own[n][1000:].mean())),
        ]
        for n, (shift, what, _, steps) in enumerate(phases)
    ]
    print_table(
        [["phase", "steps", "robust, first 1,000", "after", "uni-adapter, first 1,000", "after"], *lines]
    )


def strangers(files: list[Path]) -> None:
    """Thirty classes are the vocabulary. The gain on them, without and with the other ten in the stream."""
    lines = []
    for file in files:
        whole = ordered(Stream.load(file), "shuffled", 0)
        known = np.flatnonzero(np.arange(40) % 4)
        inside, labels = np.isin(whole.labels, known), np.searchsorted(known, whole.labels)
        alone = gains(
            "robust", Stream(whole.embeddings[inside], labels[inside], whole.class_embeddings[known])
        ).mean()
        mixed = gains("robust", Stream(whole.embeddings, labels, whole.class_embeddings[known]))[
            inside
        ].mean()
        lines.append([file.stem, f"{alone:+.1f}", f"{mixed:+.1f}"])
    print_table([["file", "alone", "with strangers"], *lines])


def agreement(files: list[Path]) -> None:
    """Labels of the exact and the first-order graph, against the float64 oracle on every tenth step."""
    lines = []
    for file in files:
        stream = ordered(Stream.load(file), "shuffled", 0)
        exact, oracle = (
            labels_of(make_adapter("uni-adapter", stream.class_embeddings), stream.embeddings),
            DenseAdapter(stream.class_embeddings),
        )
        with patch.object(uni_adapter, "MAX_EXACT", 0):
            first_order = labels_of(make_adapter("uni-adapter", stream.class_embeddings), stream.embeddings)
        expected = [
            (oracle.learn if n % 10 else oracle.step)(x).argmax() for n, x in enumerate(stream.embeddings)
        ][::10]
        lines.append(
            [file.stem, f"{np.mean(exact[::10] == expected):.2%}", f"{np.mean(first_order == exact):.2%}"]
        )
    print_table([["file", "exact = oracle", "first order = exact"], *lines])


PARTS: dict[str, Callable[[list[Path]], None]] = {
    part.__name__: part for part in (cells, ablation, long_run, strangers, agreement)
}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](sorted(Path(sys.argv[1]).glob("*.npz")))
        print(flush=True)
