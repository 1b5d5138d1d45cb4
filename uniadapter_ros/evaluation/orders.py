"""The orders in which a set of objects can reach a robot."""

import numpy as np

ORDERS = ("shuffled", "sorted", "six", "two", "dwell", "recorded")
DWELL_OBJECTS, DWELL_FRAMES = 160, 12


def stream_order(order: str, labels: np.ndarray, seed: int) -> np.ndarray:
    """Indices into `labels`.

    `sorted` is class by class; `six` and `two` show only that many classes; `dwell` shows 160
    objects 12 times running each; `recorded` is the order of the source.
    """
    rng = np.random.default_rng(seed)
    shuffled, classes = rng.permutation(len(labels)), rng.permutation(np.unique(labels))
    if order == "sorted":
        return np.concatenate([shuffled[labels[shuffled] == label] for label in classes])
    if order in ("six", "two"):
        return shuffled[np.isin(labels[shuffled], classes[: 6 if order == "six" else 2])]
    if order == "dwell":
        return shuffled[:DWELL_OBJECTS].repeat(DWELL_FRAMES)
    return {"shuffled": shuffled, "recorded": np.arange(len(labels))}[order]
