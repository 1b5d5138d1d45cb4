"""Random robot days, made from labelled embeddings, on which `robust`'s gate is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uniadapter_ros.support.numerics import unit


@dataclass(frozen=True)
class Stream:
    """[n, d] unit embeddings, their [n] labels (-1: outside the vocabulary), and [K, d] classes."""

    embeddings: np.ndarray
    labels: np.ndarray
    class_embeddings: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Stream":
        data = np.load(path)
        return cls(
            unit(data["embeddings"].astype(np.float32)),
            data["labels"].astype(int),
            unit(data["class_embeddings"].astype(np.float32)),
        )


def with_view_noise(
    embeddings: np.ndarray, population: np.ndarray, amount: float, rng: np.random.Generator
) -> np.ndarray:
    """Other views of the same objects: noise that lies along the differences between objects."""
    first, second = population[rng.integers(len(population), size=(2, len(embeddings)))]
    white = unit(rng.normal(size=embeddings.shape)) * np.linalg.norm(first - second, axis=1, keepdims=True)
    return unit(embeddings + amount * (0.7 * (first - second) + 0.7 * white)).astype(np.float32)


def _episode(source: Stream, allowed: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One room: some of the classes, in some order, perhaps seen again and again."""
    present = rng.permutation(allowed)[: rng.choice([1, 2, 2, 2, 3, 4, 6, 6, 10, 16, 99, 99, 99, 99])]
    rows = rng.permutation(np.flatnonzero(np.isin(source.labels, present)))
    kind = rng.random()
    if kind < 0.15:
        rows = np.concatenate([rows[source.labels[rows] == label] for label in present])
    elif kind < 0.25:  # a long tail
        rows = rows[
            rng.random(len(rows))
            < (rng.permutation(source.labels.max() + 1) % 8 + 1.0)[source.labels[rows]] ** -1.5
        ]
    elif kind < 0.45:
        rows = rows[: rng.choice([1, 30, 160, 160])]
        rows = rows.repeat(rng.integers(3, 14) if len(rows) > 1 else 300)
    elif kind < 0.53:  # the same few objects, frame after frame
        rows = np.tile(rows[: rng.integers(2, 25)], 20)
    rows = rows[: rng.choice([150, 600, 2500])]
    noise = rng.choice([0, 0.05, 0.12, 0.25]) if 0.25 <= kind < 0.53 else 0
    return with_view_noise(source.embeddings[rows], source.embeddings, noise, rng), source.labels[rows]


def random_stream(sources: Sequence[Stream], rng: np.random.Generator) -> Stream:
    """`sources` are one encoder's embeddings under different shifts, with the same classes."""
    text = sources[0].class_embeddings
    vocabulary = rng.permutation(len(text))[: rng.choice([3, 5, 10, 20, 40, 40, 40, 40])]
    strangers = rng.permutation(len(text))[: len(vocabulary) // 3] if rng.random() < 0.15 else vocabulary
    episodes = [
        _episode(sources[int(rng.integers(len(sources)))], np.union1d(vocabulary, strangers), rng)
        for _ in range(rng.choice([1, 1, 1, 2, 3]))
    ]
    embeddings, labels = map(np.concatenate, zip(*episodes, strict=True))
    # Other encoders: logits that are sharper or softer, and other favourite classes.
    if rng.random() < 0.6:
        text = unit(text.mean(0) + (text - text.mean(0)) * np.exp(rng.uniform(-0.7, 0.6)))
    if rng.random() < 0.25:
        text = unit(
            text + rng.normal(0, rng.uniform(0, 0.02), (len(text), 1)) * unit(sources[0].embeddings.mean(0))
        )
    index = np.full(len(text), -1)
    index[vocabulary] = np.arange(len(vocabulary))
    return Stream(embeddings, index[labels], text[vocabulary].astype(np.float32))
