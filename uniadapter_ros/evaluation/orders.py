"""The orders in which a set of objects can reach a robot."""

import numpy as np

DRAWN_ORDERS = ("shuffled", "sorted", "six", "two", "dwell", "visitors", "moved")
ORDERS = (*DRAWN_ORDERS, "recorded")
_FEW_CLASSES = {"six": 6, "two": 2}
DWELL_OBJECTS = 160
DWELL_FRAMES = 12
ROOM_CLASSES = 3  # in `visitors` and `moved`
VISITOR_EVERY = 10  # objects of the room


def stream_order(order: str, labels: np.ndarray, seed: int) -> np.ndarray:
    """Indices into `labels`.

    `sorted` is class by class; `six` and `two` show only that many classes; `dwell` shows 160
    objects 12 times running each; `visitors` shows three classes and, after every tenth object, one
    of any other; `moved` shows three classes and then three others; `recorded` is the order of the source.
    """
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(labels))
    classes = rng.permutation(np.unique(labels))

    def only(chosen: np.ndarray) -> np.ndarray:
        return shuffled[np.isin(labels[shuffled], chosen)]

    if order == "sorted":
        return np.concatenate([only(label) for label in classes])
    if order in _FEW_CLASSES:
        return only(classes[: _FEW_CLASSES[order]])
    if order == "dwell":
        return shuffled[:DWELL_OBJECTS].repeat(DWELL_FRAMES)
    room = int(np.clip(len(classes) // 2, 1, ROOM_CLASSES))  # a small set keeps classes for the outside
    if order == "visitors":
        residents = only(classes[:room])
        visitors = only(classes[room:])[: len(residents) // VISITOR_EVERY]
        return np.insert(residents, VISITOR_EVERY * np.arange(1, len(visitors) + 1), visitors)
    if order == "moved":
        return np.concatenate([only(classes[:room]), only(classes[room : 2 * room])])
    return {"shuffled": shuffled, "recorded": np.arange(len(labels))}[order]
