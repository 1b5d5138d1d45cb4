"""Objects that the user has named, and how much another object resembles them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.support.numerics import dots, softmax, unit
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key

MAX_EXAMPLES = 5000
_QUANTILES = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
# Tuned on restaurant_sim, simulated views of ycb, and the ModelNet40 training split.
LOOK, SHAPE, SIZE = 1.0, 0.8, 3.0
REACH, SOFTNESS = 1.0, 0.06
STRETCH, MAX_REACH = 2.0, 1.8
_SAME_OBJECT = 0.2
_COMPARED = 20  # examples of a class, for its reach


@dataclass(eq=False)
class Example:
    """A named object. It keeps its points, so any encoder can look at it again."""

    name: str
    item: Object
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:10])

    @classmethod
    def of(cls, item: Object, name: str) -> "Example":
        if item.problem:
            raise CloudError(f"cannot teach '{name}': {item.problem}")
        return cls(ClassSpec(" ".join(name.split())).name, item)

    @cached_property
    def measurements(self) -> np.ndarray:
        return measurements(self.item)


def measurements(item: Object) -> np.ndarray:
    """Log size, then a size-free profile of the shape that no turn about the vertical changes."""
    xyz = item.xyz[:1024].astype(np.float64)
    spread = np.sqrt((xyz * xyz).sum() / len(xyz))
    xyz = xyz / spread
    chords = np.concatenate([np.linalg.norm(xyz - np.roll(xyz, shift, 0), axis=1) for shift in (1, 2)])
    profiles = [
        np.sort(v)[(_QUANTILES * len(v)).astype(int)]
        for v in (xyz[:, 2], np.hypot(xyz[:, 0], xyz[:, 1]), chords)
    ]
    axes = np.sqrt(np.linalg.eigvalsh(xyz.T @ xyz / len(xyz)).clip(0))
    return np.concatenate([[np.log(spread * item.radius)], *profiles, axes])


class Matcher:
    """Compares objects with the examples by embedding, shape and real size.

    Encoders see every object at one scale, yet size is much of what tells a user's parts apart.
    """

    def __init__(
        self, examples: Sequence[Example], class_names: Sequence[str], background: np.ndarray
    ) -> None:
        """`background` is the [d] mean embedding of unrelated shapes, which all objects share."""
        self.names = list(class_names)
        index = {class_key(name): n for n, name in enumerate(class_names)}
        for example in examples:
            if index.setdefault(class_key(example.name), len(self.names)) == len(self.names):
                self.names.append(example.name)
        self._background = background
        self._owners = np.array([index[class_key(example.name)] for example in examples], int)
        self._looks = np.array([self._look(example.item) for example in examples])
        self._measurements = np.array([example.measurements for example in examples])

        # A class whose own examples differ widely, as with a noisy sensor, must reach further.
        self._reach = np.full(len(self.names), REACH)
        for owner in np.unique(self._owners):
            own = np.flatnonzero(self._owners == owner)[-_COMPARED:]
            if len(own) > 1:
                gaps = [np.sort(self._distances(self._looks[n], self._measurements[n], own))[1] for n in own]
                self._reach[owner] = np.clip(STRETCH * np.mean(gaps), REACH, MAX_REACH)

    def _look(self, item: Object) -> np.ndarray:
        assert item.features is not None
        return unit(item.features[0] - self._background)

    def _distances(
        self, look: np.ndarray, measured: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        difference = self._measurements[rows] - measured
        # A thousandfold difference in size is millimetres against metres.
        size = np.abs(difference[:, :1] - np.log([1e-3, 1, 1e3])).min(1)
        looks = np.sqrt((2 - 2 * dots(self._looks[rows], look)).clip(0))
        return LOOK * looks + SHAPE * np.linalg.norm(difference[:, 1:], axis=1) + SIZE * size

    def blend(self, item: Object, probabilities: np.ndarray) -> np.ndarray:
        """The vocabulary's probabilities -> probabilities over `names`, taught ones included."""
        if not len(self._owners):
            return probabilities
        distances = self._distances(self._look(item), measurements(item))
        # One object taught twice, under different names, was corrected: the later name holds.
        best = distances.argmin()
        twins = np.flatnonzero(self._distances(self._looks[best], self._measurements[best]) < _SAME_OBJECT)
        owners, nearest = self._owners.copy(), np.full(len(self.names), np.inf)
        owners[twins] = owners[twins[-1]]
        np.minimum.at(nearest, owners, distances)
        # "None of the examples" competes as if it lay at the edge of the nearest class's reach,
        # which stretches less towards an object that the vocabulary is sure of.
        reach = REACH + (self._reach[nearest.argmin()] - REACH) * (1 - probabilities.max() ** 4)
        shares = softmax(-np.append(nearest, reach) / SOFTNESS)
        shares[: len(probabilities)] += shares[-1] * probabilities
        return shares[:-1]
