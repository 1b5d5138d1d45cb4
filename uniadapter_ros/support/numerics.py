"""Unit vectors and probabilities."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from uniadapter_ros.support import compiling

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop once, to disk. It releases the GIL and its sums may be vectorised.

    The first start waits for the compiler, which is quick only on plain loops over given arrays. So let the
    caller allocate, and leave array expressions and NumPy's functions to it: each costs up to a second.
    """
    return cast(Function, compiling.on_first_use(function))


def by_axis(xyz: np.ndarray) -> np.ndarray:
    """A float32 [3, n] copy of [n, 3] points, over which a kernel's loops vectorise."""
    return np.array(xyz.T, np.float32, order="C")


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to unit length; a zero vector stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis, in float64."""
    weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(-1, keepdims=True)


def over_chance(probabilities: np.ndarray, doubt: float = 0.03) -> np.ndarray:
    """Each of [K] probabilities over 1 / K. `doubt` is the chance that they are simply wrong."""
    return (1 - doubt) * len(probabilities) * probabilities + doubt


def weighted_mean(rows: Sequence[tuple[np.ndarray, float]]) -> np.ndarray:
    """Of vectors, each with its weight."""
    if len(rows) == 1:
        return rows[0][0]
    weights = np.array([weight for _, weight in rows])
    return np.einsum("v,vk->k", weights / weights.sum(), np.array([row for row, _ in rows]))


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """Entropy along the last axis, in nats."""
    return -(probabilities * np.log(probabilities + 1e-300)).sum(-1)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The T under which softmax(logits / T) gives [n] labels their highest likelihood."""
    from scipy.optimize import minimize_scalar

    def surprise(log_temperature: float) -> float:
        chances = softmax(logits / np.exp(log_temperature))[np.arange(len(labels)), labels]
        return float(-np.log(chances + 1e-300).mean())

    return float(np.exp(minimize_scalar(surprise, bounds=(-7, 4), method="bounded").x))


def dots(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`rows @ vector` in float32.

    Unlike BLAS, it starts no threads that would fight the encoder's, and a row's result does not
    depend on its position, so a reloaded cache scores as the running one did.
    """
    result = np.empty(len(rows), np.float32)
    _dots(rows, vector, result)
    return result


@kernel
def _dots(rows: np.ndarray, vector: np.ndarray, result: np.ndarray) -> None:
    for i in range(len(rows)):
        total = np.float32(0)
        for j in range(len(vector)):
            total += rows[i, j] * vector[j]
        result[i] = total
