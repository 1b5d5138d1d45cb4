"""Uni-Adapter written straight from the paper: the graph is rebuilt and inverted at every step.

In float64 it is the tests' oracle. In float32 it is the benchmark's baseline.
"""

import numpy as np
from scipy.special import softmax
from scipy.stats import entropy


class DenseAdapter:
    """Shares no code with the package."""

    def __init__(self, class_embeddings: np.ndarray, per_class: int = 30, dtype: type = np.float64) -> None:
        self.text: np.ndarray = class_embeddings.astype(dtype)
        self.text /= np.linalg.norm(self.text, axis=1, keepdims=True)
        self.per_class = per_class
        self.prototypes: list[list[np.ndarray]] = [[] for _ in self.text]
        self.counts: list[list[int]] = [[] for _ in self.text]

    def _confidence(self, vector: np.ndarray) -> float:
        return float(np.exp(-10 * entropy(softmax(100 * self.text @ vector)) / np.log(len(self.text))))

    def learn(self, embedding: np.ndarray) -> np.ndarray:
        """Online prototyping alone. Returns the unit sample."""
        sample = embedding.astype(self.text.dtype)
        sample /= np.linalg.norm(sample)
        label = int((self.text @ sample).argmax())
        own, counts = self.prototypes[label], self.counts[label]
        if len(own) < self.per_class:
            own.append(sample)
            counts.append(1)
        else:
            n = int((np.stack(own) @ sample).argmax())
            merged = self._confidence(sample) * sample + counts[n] * self._confidence(own[n]) * own[n]
            own[n] = merged / np.linalg.norm(merged)
            counts[n] += 1
        return sample

    def step(self, embedding: np.ndarray) -> np.ndarray:
        sample = self.learn(embedding)
        stack = np.stack([vector for own in self.prototypes for vector in own])
        affinity = stack @ stack.T
        affinity[affinity < 0.5] = 0
        scale = affinity.sum(1) ** -0.5
        identity = np.eye(len(stack), dtype=stack.dtype)
        laplacian = identity - scale[:, None] * affinity * scale
        start = softmax(100 * stack @ self.text.T, axis=1)
        smoothed = np.linalg.inv(identity + 0.3 * laplacian) @ start
        votes = np.eye(len(self.text))[smoothed.argmax(1)]
        main = self.text @ sample
        cache = votes.T @ (stack @ sample) / np.maximum(votes.sum(0), 1)
        main_entropy, cache_entropy = entropy(softmax(main)), entropy(softmax(cache))
        return (cache_entropy * main + main_entropy * cache) / (cache_entropy + main_entropy)
