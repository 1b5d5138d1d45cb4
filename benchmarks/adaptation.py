"""Further figures on the adapters: python -m benchmarks.adaptation EMBEDDINGS [PART...]"""

import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.adaptation_targets import METHODS, gains, labels_of, ordered
from benchmarks.dense_adapter import DenseAdapter
from uniadapter_ros import make_adapter
from uniadapter_ros.adapters import uni_adapter
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.training.streams import Stream, with_view_noise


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
        np.split(gains(method, stream), np.cumsum([phase[3] for phase in phases])[:-1]) for method in METHODS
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
    part.__name__: part for part in (long_run, strangers, agreement)
}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](sorted(Path(sys.argv[1]).glob("*.npz")))
        print(flush=True)
