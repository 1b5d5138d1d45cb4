"""What one view says about an object, and what all views say together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.unknown import STRANGER
from uniadapter_ros.support.numerics import weighted_mean


class Sighting(NamedTuple):
    """One view of an object through one encoder. It holds for any vocabulary."""

    embedding: Embedding
    sample: Sample
    in_metres: bool = False  # its size is evidence; only the lead's sightings carry that


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one channel makes of a sighting, over T everyday things and the recipe's K classes."""

    sighting: Sighting
    generation: int  # of the channels
    support: np.ndarray | None  # [T + K], from the channel's witness
    fits: np.ndarray | None  # [T + K], from size
    unadapted: np.ndarray  # [K] probabilities, from the encoder alone
    probabilities: np.ndarray  # [K], from the adapter
    learned: bool = False  # the adapter has taken it in

    @property
    def embedding(self) -> Embedding:
        return self.sighting.embedding

    @property
    def sample(self) -> Sample:
        return self.sighting.sample


Weighted = Sequence[tuple[Evidence, float]]  # views of one object


def pooled(views: Weighted, part: Literal["support", "fits", "unadapted", "probabilities"]) -> np.ndarray:
    """The weighted mean of one part of the evidence, which each of these views has."""
    return weighted_mean([(getattr(evidence, part), weight) for evidence, weight in views])


@dataclass(frozen=True, eq=False)
class Belief:
    """What all the evidence says about an object."""

    names: Sequence[str]
    chances: np.ndarray  # of each name, and last of its having none of them
    taught: float = 0.0  # the share of the belief that comes from examples

    @property
    def best(self) -> int:
        """The likeliest name's number, or `len(names)` if it more likely has none than any."""
        return len(self.names) if self.chances[-1] > STRANGER else int(self.chances[:-1].argmax())

    def support(self, number: int) -> float:
        """How one of the outcomes stands to the best, from 0 to 1."""
        standings = self.chances.copy()
        named = standings[:-1].sum()
        if named > 0:  # "none" competes with all the names together
            standings[-1] *= standings[:-1].max() / named
        return float(standings[number] / standings.max())
