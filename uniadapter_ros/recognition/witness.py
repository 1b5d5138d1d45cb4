"""What an encoder says about the everyday things, whichever classes are listed."""

from typing import Protocol

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.recognition.known import pictures_the_table, shares_the_table, trained_kinds
from uniadapter_ros.support.numerics import dots, over_chance, softmax
from uniadapter_ros.vocabulary.everyday import everyday
from uniadapter_ros.vocabulary.kin import Kin


class Witness(Protocol):
    kind: str

    def support(self, vector: np.ndarray) -> np.ndarray:
        """[T + K]: how far a unit embedding puts each thing, then each class, above chance, in nats."""


class ImageWitness:
    """The image model, which knows every name."""

    kind = "image"

    def __init__(self, encoder: Encoder, kin: Kin) -> None:
        names = encoder.adjusted(np.concatenate([everyday().vectors, kin.vectors]))
        self._names = np.ascontiguousarray(LOGIT_SCALE * names, np.float32)

    def support(self, vector: np.ndarray) -> np.ndarray:
        return dots(self._names, vector)


class ShapeWitness:
    """A supervised encoder. It speaks for the names that it was trained on and their kinds, and no others."""

    kind = "shape"

    def __init__(self, encoder: Encoder, kin: Kin) -> None:
        self._trained, self._nearest = trained_kinds(encoder)
        self._temperature = encoder.temperature
        self._kin = kin

    def support(self, vector: np.ndarray) -> np.ndarray:
        ratios = over_chance(softmax(dots(self._trained, vector) / self._temperature))
        things = np.append(ratios, 1)[self._nearest]
        return np.log(np.concatenate([things, self._kin.members @ things + self._kin.doubts]))


def witness_of(encoder: Encoder, kin: Kin) -> Witness | None:
    """None for an encoder that lands in another text space than the table's."""
    if encoder.trained_on and shares_the_table(encoder):
        return ShapeWitness(encoder, kin)
    return ImageWitness(encoder, kin) if pictures_the_table(encoder) else None
