"""Labelled embeddings as a stream, and what can be simulated on them: other views, and a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE
from uniadapter_ros.support.numerics import fit_temperature, softmax, unit

OUTSIDE = -1  # the label of an object that is in no class


@dataclass(frozen=True)
class Stream:
    """[n, d] unit embeddings, their [n] labels, [K, d] classes, and which [n] physical objects they show."""

    embeddings: np.ndarray
    labels: np.ndarray
    class_embeddings: np.ndarray
    instances: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # by default, all differ

    def __post_init__(self) -> None:
        if not len(self.instances):
            object.__setattr__(self, "instances", np.arange(len(self.labels)))

    @classmethod
    def load(cls, path: Path) -> "Stream":
        data = np.load(path)
        labels = data["labels"].astype(int)
        return cls(
            unit(data["embeddings"].astype(np.float32)),
            labels,
            unit(data["class_embeddings"].astype(np.float32)),
            data.get("instances", np.arange(len(labels))),
        )

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Stream":
        return Stream(self.embeddings[rows], self.labels[rows], self.class_embeddings, self.instances[rows])

    @property
    def logits(self) -> np.ndarray:
        """[n, K], with no adaptation."""
        return LOGIT_SCALE * self.embeddings @ self.class_embeddings.T


def joined(streams: Sequence[Stream]) -> Stream:
    """One after another, under the first one's class embeddings."""
    return replace(
        streams[0],
        embeddings=np.concatenate([stream.embeddings for stream in streams]),
        labels=np.concatenate([stream.labels for stream in streams]),
        instances=np.concatenate([stream.instances for stream in streams]),
    )


def with_view_noise(
    embeddings: np.ndarray, population: np.ndarray, amount: float, rng: np.random.Generator
) -> np.ndarray:
    """Other views of the same objects: noise that lies along the differences between objects."""
    if not amount:
        return embeddings
    first, second = population[rng.integers(len(population), size=(2, len(embeddings)))]
    white = unit(rng.standard_normal(embeddings.shape, np.float32))
    white *= np.linalg.norm(first - second, axis=1, keepdims=True)
    return unit(embeddings + amount * (0.7 * (first - second) + 0.7 * white)).astype(np.float32)


def simulated_teacher(stream: Stream, accuracy: float, rng: np.random.Generator) -> np.ndarray:
    """[n, K] calibrated probabilities, right about that often.

    Like fused evidence, it shares some of the encoder's errors, and most of its own are the same for
    every view of a physical object, or for a whole class.
    """
    classes = len(stream.class_embeddings)
    known = stream.labels != OUTSIDE
    by_class = rng.normal(size=(classes + 1, classes))[stream.labels]
    by_object = rng.normal(size=(stream.instances.max() + 1, classes))[stream.instances]
    by_view = rng.normal(size=by_object.shape)
    own = stream.logits - stream.logits.mean(1, keepdims=True)
    errors = 0.4 * by_class + 0.8 * by_object + 0.3 * by_view + 0.5 * own / (own.std() + 1e-9)
    truth = stream.labels[:, None] == np.arange(classes)
    if not known.any():
        return softmax(errors)
    shortfalls = np.where(truth, -np.inf, errors)[known].max(1) - errors[truth]
    logits = errors + max(np.quantile(shortfalls, accuracy), 0.0) * truth
    temperature = fit_temperature(logits[known], stream.labels[known])
    return softmax(logits / np.clip(temperature, 0.25, 1.5))
