"""How much an object resembles the taught examples: by embedding, shape, real size and colour.

Encoders see every object at one scale, yet size is much of what tells a user's parts apart.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.support.numerics import dots, softmax, unit
from uniadapter_ros.vocabulary.classes import class_key

# Tuned on restaurant_sim, simulated views of ycb, and the ModelNet40 training split.
LOOK = 1.0  # weights of the terms of a distance
SHAPE = 0.8
SIZE = 3.0
REACH = 1.0  # the distance up to which an example names an object
SOFTNESS = 0.06
STRETCH = 2.0  # a class's reach, over the typical gap between its examples
MAX_REACH = 1.8

COLOUR = 1.5
_LIGHTING = 0.08  # a difference in a colour channel that may be the light's doing
_SAME_VIEW = 0.2  # examples closer than this show one object from one side
_COMPARED = 20  # newest examples of a class, for its reach
_UNITS = np.log([1e-3, 1, 1e3])  # a thousandfold difference in size is millimetres against metres


class Traits(NamedTuple):
    """What objects are compared by, a row an object."""

    looks: np.ndarray  # [n, d] unit embeddings without what all embeddings share
    log_sizes: np.ndarray  # [n]
    profiles: np.ndarray  # [n, 24]
    colours: np.ndarray  # [n, 3]; NaN where there is none

    @classmethod
    def of(
        cls, vectors: Sequence[np.ndarray], samples: Sequence[Sample], background: np.ndarray | float
    ) -> "Traits":
        """`background` is what the vectors of all objects share."""
        return cls(
            looks=unit(np.array(vectors, np.float32) - background),
            log_sizes=np.log([sample.size for sample in samples]),
            profiles=np.array([sample.profile for sample in samples]),
            colours=np.array([sample.colour for sample in samples]),
        )

    def select(self, rows: np.ndarray | Sequence[int]) -> "Traits":
        return Traits(*(column.take(rows, 0) for column in self))

    def form_distances(self, one: "Traits") -> np.ndarray:
        """From each row to a single object, in all but colour."""
        looks = np.sqrt((2 - 2 * dots(self.looks, one.looks[0])).clip(0))
        shapes = np.linalg.norm(self.profiles - one.profiles, axis=1)
        sizes = np.abs(self.log_sizes - one.log_sizes - _UNITS[:, None]).min(0)
        return LOOK * looks + SHAPE * shapes + SIZE * sizes

    def colour_distances(self, one: "Traits") -> np.ndarray:
        """From each row to a single object; 0 where either has no colour."""
        differences = np.abs(self.colours - one.colours).max(1)
        return COLOUR * np.fmax(differences - _LIGHTING, 0)

    def distances(self, one: "Traits") -> np.ndarray:
        return self.form_distances(one) + self.colour_distances(one)


class Matcher:
    """The examples, ready to be compared with. It takes over from `before` what has not changed."""

    def __init__(
        self,
        examples: TaughtExamples,
        listed: Sequence[str],
        encoder: Encoder,
        before: "Matcher | None" = None,
    ) -> None:
        self._encoder = encoder
        self._rows = {id: row for row, id in enumerate(examples.ids)}
        self._traits: Traits = self._gather(examples, before) if examples else Traits(*np.zeros((4, 0)))

        spellings = {class_key(name): name for name in listed}
        keys = {name: class_key(name) for name in dict.fromkeys(examples.names.values())}
        for name, key in keys.items():
            spellings.setdefault(key, name)
        self.names = list(spellings.values())  # those listed, then those that are only taught
        numbers = {key: number for number, key in enumerate(spellings)}
        self._owners = np.array([numbers[keys[name]] for name in examples.names.values()], int)

        self._members: defaultdict[int, list[str]] = defaultdict(list)
        for id, owner in zip(examples.ids, self._owners.tolist(), strict=True):
            self._members[owner].append(id)
        self._reaches: dict[int, float] = {}  # worked out when first needed

    def shares(self, vector: np.ndarray, sample: Sample, sureness: float) -> np.ndarray:
        """[len(names) + 1]: the chance that the examples give each name, and last that they give none.

        `sureness` is the highest probability that the vocabulary gives the object.
        """
        one = Traits.of([vector], [sample], self._encoder.background)
        forms = self._traits.form_distances(one)
        distances = forms + self._traits.colour_distances(one)
        best = int(distances.argmin())
        nearest = np.full(len(self.names), np.inf)
        np.minimum.at(nearest, self._corrected_owners(distances, best), distances)
        # "None" competes as if it lay at the edge of the nearest class's reach, which stretches
        # less towards an object that the vocabulary is sure of.
        stretch = (self._reach(int(nearest.argmin())) - REACH) * (1 - sureness**4)
        # Colour chooses among the examples, but a taught part in another colour is still that part.
        edge = REACH + stretch + distances[best] - forms[best]
        return softmax(-np.append(nearest, edge) / SOFTNESS)

    def _gather(self, examples: TaughtExamples, before: "Matcher | None") -> Traits:
        known = before._rows if before else {}
        new = [example for example in examples if example.id not in known]
        parts = [before._traits] if before and known else []
        if new:
            vectors = [example.vectors[self._encoder.fingerprint] for example in new]
            parts.append(Traits.of(vectors, [example.sample for example in new], self._encoder.background))
        rows = known | {example.id: len(known) + n for n, example in enumerate(new)}
        return Traits(*map(np.concatenate, zip(*parts, strict=True))).select(
            [rows[id] for id in examples.ids]
        )

    def _corrected_owners(self, distances: np.ndarray, best: int) -> np.ndarray:
        """One view taught twice, under different names, was corrected: the later name holds."""
        candidates = np.flatnonzero(distances < distances[best] + 2 * _SAME_VIEW)
        gaps = self._traits.select(candidates).distances(self._traits.select([best]))
        twins = candidates[gaps < _SAME_VIEW]
        owners = self._owners.copy()
        if len(twins):
            owners[twins] = owners[twins[-1]]
        return owners

    def _reach(self, owner: int) -> float:
        """A class whose own examples differ widely, as with a noisy sensor, must reach further."""
        if owner not in self._reaches:
            distinct = self._distinct([self._rows[id] for id in self._members[owner]])
            own = self._traits.select(distinct)
            self._reaches[owner] = REACH
            if len(distinct) > 1:
                gaps = [np.sort(own.form_distances(own.select([n])))[1] for n in range(len(distinct))]
                self._reaches[owner] = float(np.clip(STRETCH * np.mean(gaps), REACH, MAX_REACH))
        return self._reaches[owner]

    def _distinct(self, rows: Sequence[int]) -> list[int]:
        """The newest rows, each view once: a repeat says nothing of how much a class varies."""
        chosen = [rows[-1]]
        for row in reversed(rows[-5 * _COMPARED : -1]):
            if self._traits.select(chosen).form_distances(self._traits.select([row])).min() >= _SAME_VIEW:
                chosen.append(row)
        return chosen[:_COMPARED]
